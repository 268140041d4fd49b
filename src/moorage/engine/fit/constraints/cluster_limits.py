"""The constraint of an autoscaler's limits for a whole cluster."""

from collections.abc import Iterable
from typing import Self

from moorage.engine.fit.constraints.base import Constraint, Request, Scope, Site, partly
from moorage.engine.fit.nodes import Ceilings
from moorage.engine.result.obstacles import Obstacle, Why


class AutoscalerLimits(Constraint):
    """Nodes are added in order, so the first that suit the pods get what is left."""

    scope = Scope.PODS
    spares_open_nodes = True

    def __init__(self, ceilings: Ceilings) -> None:
        self._ceilings, self.targets = ceilings, ceilings.binding

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(request.nodes.ceilings)] if request.nodes.ceilings else []

    def on_site(self, site: Site) -> None:
        sizes = self._ceilings.sizes[:, site.here]
        left = self._ceilings.most[:, site.target] - sizes[:, site.is_open].sum(axis=1)
        new = (~site.is_open & (site.capacity > 0) & (sizes <= left[:, None]).all(axis=0)).nonzero()[0]
        allowed = site.is_open.copy()
        allowed[new] = (sizes[:, new].cumsum(axis=1) <= left[:, None]).all(axis=0)
        site.capacity *= allowed

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.CLUSTER_LIMITS, partly(room, wanted), room)
