"""A cluster's node groups as they were observed: which nodes belong to each, and what its next node will be like."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from moorage.model.api.targets import NODE_GROUP, ZONE
from moorage.model.core.decoding import Lenient, encode
from moorage.model.core.objects import Json
from moorage.model.core.selectors import Labels, Taint
from moorage.model.core.units import Count, Duration, Quantity, Time
from moorage.model.pods.shapes import HOSTNAME

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
KARPENTER_POOL = "karpenter.sh/nodepool"
# The labels by which clouds name a node's group.
GROUP_LABELS = (
    NODE_GROUP,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    KARPENTER_POOL,
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "hcloud/node-group",
)
# Taints that tell of a node's state, and so are not on the next node of its group.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cluster.x-k8s.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "NodeWithImpairedVolumes",
    "karpenter.sh/",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
)
_NOT_READY = "node.kubernetes.io/not-ready"
# The labels that come with a size of machine.
_CAPACITY_TYPE = "karpenter.sh/capacity-type"
_SIZE_LABELS = ("instance", "machine-family", "kubernetes.io/arch", "accelerator", "gpu", _CAPACITY_TYPE)
# Machines of one type report memory and disk that differ a little.
_SAME_SIZE = 0.02
# What is declared for a machine is often its nominal size, before the system's share.
_SAME_MACHINE = 0.25

Resources = Mapping[str, Quantity]


class NodeSet(Lenient, frozen=True):
    """Nodes that differ only by name. A cordon, and not being Ready, show as taints. `group` is an autoscaler's id."""

    names: tuple[str, ...]
    allocatable: dict[str, Quantity]
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    group: str = ""
    # Only where an autoscaler's limits count it.
    capacity: dict[str, Quantity] = {}


class NodeTemplate(Lenient, frozen=True, omit_defaults=True):
    """One size of a group's nodes."""

    allocatable: dict[str, Quantity]
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    zones: tuple[str, ...] = ()
    capacity: dict[str, Quantity] = {}


class Timing(Lenient, frozen=True):
    """The longest that something was lately seen to take."""

    took: Duration
    at: Time


class ObservedGroup(Lenient, frozen=True, omit_defaults=True):
    """`id` is the autoscaler's name for it. Without a `source`, nothing says that it can grow."""

    id: str
    name: str
    source: str = ""
    # When the source last reported, if it says.
    reported: Time | None = None
    max_nodes: Count | None = None
    # How many nodes the source says that it has, if none could be told to be its own.
    unmatched: Count = 0
    # What is left of Karpenter's limits.
    remaining: dict[str, Quantity] = {}
    # Why it does not grow now.
    paused: str = ""
    # What the source says of its nodes.
    described: NodeTemplate | None = None
    startup_taints: tuple[str, ...] = ()
    # What its nodes were last seen to be like. This and the rest are carried from one Snapshot to the next.
    templates: tuple[NodeTemplate, ...] = ()
    empty_since: Time | None = None
    node_start: Timing | None = None
    image_pull: Timing | None = None


def lasting(groups: Iterable[ObservedGroup]) -> list[Json]:
    """To be stored: without what changes all the time."""
    return [encode(replace(group, reported=None, unmatched=0, remaining={}, described=None)) for group in groups]


def group_label(labels: Labels) -> str:
    return next((labels[key] for key in GROUP_LABELS if key in labels), "")


def group_id(nodes: NodeSet) -> str:
    """Empty for nodes that show no sign of a group."""
    return nodes.group or group_label(nodes.labels) or nodes.labels.get(INSTANCE_TYPE, "")


def is_near(one: int, other: int, tolerance: float) -> bool:
    return abs(one - other) <= tolerance * max(one, other)


def is_same_machine(declared: Resources, seen: Resources) -> bool:
    return all(
        is_near(amount, seen.get(name, 0), _SAME_MACHINE)
        for name, amount in declared.items()
        if name in ("cpu", "memory") or "/" in name
    )


def templates_of(members: Sequence[NodeSet], startup_taints: Collection[str] = ()) -> list[NodeTemplate]:
    """One for each size, the largest first. A label or a taint that only some of the nodes have is in none."""
    # A node that is starting has yet to report its devices.
    members = [like for like in members if all(taint.key != _NOT_READY for taint in like.taints)] or members
    members = [like for like in members if not _has_lost_devices(like, members)] or members
    if not members:
        return []
    labels = _common_labels(members)
    taints = tuple(
        taint
        for taint in members[0].taints
        if not (taint.key.startswith(_PASSING_TAINTS) or taint.key in startup_taints)
        if all(taint in like.taints for like in members)
    )
    templates = []
    for alike in _by_size(members):
        of_size = {key: value for key, value in _common_labels(alike).items() if any(w in key for w in _SIZE_LABELS)}
        templates.append(
            NodeTemplate(
                allocatable={name: min(like.allocatable[name] for like in alike) for name in alike[0].allocatable},
                labels=dict(sorted((labels | of_size).items())),
                taints=taints,
                zones=tuple(sorted({like.labels[ZONE] for like in alike if ZONE in like.labels})),
                capacity=alike[0].capacity,
            )
        )
    return templates


def _has_lost_devices(like: NodeSet, members: Sequence[NodeSet]) -> bool:
    """Whether another machine of its type offers a device that it does not."""
    kind = like.labels.get(INSTANCE_TYPE)
    twins = (other for other in members if kind and other.labels.get(INSTANCE_TYPE) == kind)
    return any("/" in name and name not in like.allocatable for other in twins for name in other.allocatable)


def _common_labels(members: Sequence[NodeSet]) -> dict[str, str]:
    common = set.intersection(*(set(like.labels.items()) for like in members))
    return {key: value for key, value in common if key != HOSTNAME}


def _by_size(members: Sequence[NodeSet]) -> list[list[NodeSet]]:
    def size(like: NodeSet) -> tuple[object, ...]:
        has = like.allocatable
        devices = sum(amount for name, amount in has.items() if "/" in name)
        return has.get("cpu", 0), has.get("memory", 0), devices, sorted(has.items())

    def is_like(first: NodeSet, second: NodeSet) -> bool:
        one, other = first.allocatable, second.allocatable
        if one.keys() != other.keys() or first.labels.get(_CAPACITY_TYPE) != second.labels.get(_CAPACITY_TYPE):
            return False
        return all(is_near(one[name], other[name], _SAME_SIZE) for name in one)

    sizes: list[list[NodeSet]] = []
    for like in sorted(members, key=size, reverse=True):
        if same := next((found for found in sizes if is_like(found[0], like)), None):
            same.append(like)
        else:
            sizes.append([like])
    return sizes
