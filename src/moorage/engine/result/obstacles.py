"""Why a target takes no more replicas of a workload."""

from enum import Enum
from typing import NamedTuple


class Why(Enum):
    """Each completes "3 clusters are ...". `{}` stands for the obstacle's subject."""

    # The policy and the target.
    NOT_SELECTED = "not selected"
    OTHER_KIND = "of another kind"
    UNKNOWN = "missing from the inputs"
    LOST = "lost"
    DRAINED = "drained"
    TAINTED = "tainted"
    NOT_READY = "not Ready"
    WEIGHT_ZERO = "of weight 0"
    NO_SPREAD_LABEL = "without the label {}"
    MAX_SKEW = "would pass maxSkew for {}"
    AT_MAX = "at its max"
    MAX_BELOW_COPY = "with a max below a whole copy"
    BEYOND_TARGETS_MAX = "beyond targets.max"
    PLUGIN = "refused by {}"
    # The workload and the target.
    NOT_SERVED = "not serving {}"
    NOT_LISTED = "not listing {}"
    FOREIGN_NAMESPACE = "with somebody else's namespace of that name"
    HUB = "only for reservations"
    NO_COMPLETIONS = "without a share of its completions"
    STILL_STOPPING = "still stopping its evicted pods"
    WITHOUT_ITS_DATA = "without its data"
    NO_RESERVED_UNITS = "without reserved units"
    NO_NODE_FOR_HOOK = "without a node for a hook"
    WITHOUT_GROUP = "without its group"
    WITHOUT_DEPENDANTS = "of no use to the workloads that must be near it"
    BEYOND_GROUP = "beyond the targets that its group can use"
    NO_ROOM_FOR_GROUP = "without room for all its group"
    # The pods and the nodes.
    LIMIT_RANGE = "refused by a LimitRange"
    QUOTA_NEEDS_VALUE = "refused by quota"
    OVER_QUOTA = "over quota"
    NO_NODES = "without nodes"
    NODE_AFFINITY = "without a matching node"
    NODE_TAINTS = "with only tainted nodes"
    UNBOUND_CLAIM = "unable to serve its claim"
    CLAIM_AFFINITY = "without a node for its claims"
    CLAIM_IN_USE = "with another pod on its claim"
    CLUSTER_LIMITS = "at the autoscaler's limit for the cluster"
    NO_PARTNER = "without the pods that it must be near"
    POD_AFFINITY = "limited by pod affinity"
    ANTI_AFFINITY = "limited by pod anti-affinity"
    TOPOLOGY_SPREAD = "limited by topology spread"
    HOST_PORT = "without a free host port {}"
    NO_SLOTS = "full"
    INSUFFICIENT = "insufficient {}"

    @property
    def preemption_helps(self) -> bool:
        """Whether the target is only full: taking other pods away could make room."""
        return self in (
            Why.OVER_QUOTA,
            Why.POD_AFFINITY,
            Why.ANTI_AFFINITY,
            Why.HOST_PORT,
            Why.NO_SLOTS,
            Why.INSUFFICIENT,
        )

    @property
    def nodes_help(self) -> bool:
        """Whether more nodes of some group could make room."""
        lacks_node = self in (Why.NO_NODES, Why.NODE_AFFINITY, Why.NODE_TAINTS, Why.NO_NODE_FOR_HOOK)
        return lacks_node or (self.preemption_helps and self not in (Why.OVER_QUOTA, Why.NO_SLOTS))


class Obstacle(NamedTuple):
    """Reports count targets by `label`. Of those that share one, the `nearest` miss gives the detail."""

    why: Why
    detail: str = ""
    nearest: int = 0
    subject: str = ""

    @property
    def label(self) -> str:
        return str(self.why.value).format(self.subject)

    @property
    def is_candidate(self) -> bool:
        """False for a target that is of no interest to the reader, such as a shard to a Deployment."""
        return self.why not in (Why.OTHER_KIND, Why.UNKNOWN)

    def __str__(self) -> str:
        return f"{self.label} ({self.detail})" if self.detail else self.label
