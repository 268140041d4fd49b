"""The kinds Cluster, which has nodes, and Shard, which has slots. Both are targets."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from moorage.model.api.connections import MemberConnection
from moorage.model.api.loads import Load, LoadStatus
from moorage.model.core.decoding import Lenient, Strict
from moorage.model.core.errors import FieldError, closest
from moorage.model.core.selectors import Taint
from moorage.model.core.units import Count, Quantity, Time, amounts

MAX_NODES = 100_000
MAX_GROUPS = 1_000
DEFAULT_PODS = 110

NodeCount = Annotated[int, Meta(ge=0, le=MAX_NODES)]

ZONE = "topology.kubernetes.io/zone"
NODE_GROUP = "moorage.dev/node-group"
IMPLIED_LABELS = {
    f"{prefix}kubernetes.io/{key}": value
    for prefix in ("", "beta.")
    for key, value in (("os", "linux"), ("arch", "amd64"))
}
_PLAIN_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage")


def check_resource_names(resources: dict[str, Quantity], *path: str | int) -> None:
    for name in resources:
        if name not in _PLAIN_RESOURCES and not re.search("/|^hugepages-|^attachable-volumes-", name):
            match = closest(name, _PLAIN_RESOURCES)
            remedy = f'Did you mean "{match}"?' if match else "An extended resource has a domain, as in nvidia.com/gpu."
            raise FieldError(f'unknown resource "{name}"', remedy, *path, name)


class NodeGroup(Strict, frozen=True):
    name: str
    allocatable: dict[str, Quantity]
    nodes: NodeCount = 0
    max_nodes: NodeCount | None = None
    overhead: dict[str, Quantity] = {}
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    hourly_cost: Annotated[float, Meta(ge=0, le=1e9)] | None = None

    def __post_init__(self) -> None:
        if self.nodes > self.ceiling:
            raise FieldError(f"nodes ({self.nodes}) is above maxNodes ({self.ceiling})", "Raise maxNodes.", "nodes")
        check_resource_names(self.allocatable, "allocatable")
        check_resource_names(self.overhead, "overhead")

    @property
    def ceiling(self) -> int:
        return self.nodes if self.max_nodes is None else self.max_nodes


class ClusterLimits(Strict, frozen=True, omit_defaults=True):
    """What an autoscaler lets all of a cluster's nodes add up to."""

    nodes: Count | None = None
    cpu: Quantity | None = None
    memory: Quantity | None = None


class ClusterSpec(Strict, frozen=True):
    connection: MemberConnection = MemberConnection()
    taints: tuple[Taint, ...] = ()
    node_groups: tuple[NodeGroup, ...] = ()
    limits: ClusterLimits | None = None
    pause_image: str = "registry.k8s.io/pause:3.10"
    kubectl_image: str = "registry.k8s.io/kubectl:v1.34.3"
    capacity_buffers: bool = False

    def __post_init__(self) -> None:
        if len(self.node_groups) > MAX_GROUPS:
            raise FieldError(f"the node groups pass the limit of {MAX_GROUPS:,}", "Merge like ones.", "nodeGroups")
        names = [group.name for group in self.node_groups]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise FieldError(f'two node groups are named "{name}"', "Rename one.", "nodeGroups", index, "name")
        total = sum(group.ceiling * max(amounts(group.allocatable).values(), default=0) for group in self.node_groups)
        if total > 2**61:
            raise FieldError("the nodes pass the limit of 2Ei of one resource", "Check the units.", "nodeGroups")


class ShardSpec(Strict, frozen=True):
    capacity: Count
    soft_limit: Count | None = None
    used: Count = 0
    taints: tuple[Taint, ...] = ()
    load: Load | None = None

    def __post_init__(self) -> None:
        if self.soft_limit is not None and self.soft_limit > self.capacity:
            cause = f"softLimit ({self.soft_limit}) is above capacity ({self.capacity})"
            raise FieldError(cause, "Lower softLimit.", "softLimit")


class Condition(Lenient, frozen=True):
    type: str
    status: Literal["True", "False", "Unknown"] | bool
    last_transition_time: Time | None = None


class TargetStatus(Lenient, frozen=True):
    conditions: tuple[Condition, ...] = ()
    load: LoadStatus = LoadStatus()

    @property
    def outage(self) -> Condition | None:
        """The Ready condition, if it is not true."""
        return next((c for c in self.conditions if c.type == "Ready" and c.status not in ("True", True)), None)


class Target(Strict, frozen=True):
    name: str
    labels: dict[str, str]
    spec: ClusterSpec | ShardSpec
    status: TargetStatus = TargetStatus()
    # Its load is not known.
    is_in_doubt: bool = False
    # Where no ceiling is declared or discovered, each of its groups is taken to have an autoscaler.
    may_grow: bool = False

    @property
    def pulls(self) -> bool:
        return isinstance(self.spec, ClusterSpec) and self.spec.connection.pull

    @property
    def is_shard(self) -> bool:
        return isinstance(self.spec, ShardSpec)
