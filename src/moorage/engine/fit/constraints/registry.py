"""The list of all constraints."""

from moorage.engine.fit.constraints.anti_affinity import PodAntiAffinity
from moorage.engine.fit.constraints.base import Constraint, Request
from moorage.engine.fit.constraints.cluster_limits import AutoscalerLimits
from moorage.engine.fit.constraints.node_filters import LimitRange, NodeAffinity, TaintToleration
from moorage.engine.fit.constraints.resource_quota import ResourceQuota
from moorage.engine.fit.constraints.topology_spread import PodTopologySpread
from moorage.engine.fit.constraints.volumes import ClaimBinding, ReadWriteOncePod

# Where several rule a cluster out, the first is named.
CONSTRAINTS: list[type[Constraint]] = [
    LimitRange,
    ResourceQuota,
    NodeAffinity,
    TaintToleration,
    ClaimBinding,
    ReadWriteOncePod,
    PodAntiAffinity,
    PodTopologySpread,
    AutoscalerLimits,
]


def constraints_for(request: Request) -> tuple[Constraint, ...]:
    return tuple(constraint for kind in CONSTRAINTS for constraint in kind.prepare(request))
