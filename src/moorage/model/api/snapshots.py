"""Snapshot: one cluster's nodes and use, as they were observed. It holds no Secret and no environment value."""

from functools import lru_cache
from typing import Literal

from moorage.model.api.node_groups import NodeSet, ObservedGroup
from moorage.model.api.targets import ClusterLimits
from moorage.model.core.decoding import Lenient
from moorage.model.core.objects import Ref
from moorage.model.core.units import Count, Quantity, Time, amounts
from moorage.model.pods.admission import Added, LimitRangeSpec, QuotaSpec, RuntimeClass
from moorage.model.pods.devices import DeviceClaim
from moorage.model.pods.shapes import Amounts, Shape, shape_of
from moorage.model.pods.specs import ClaimSpec, PodSpec, PodTerm
from moorage.model.pods.storage import StorageClass, Volume

# A pod that no node has taken for this long has no room, whatever the ledger believes.
STUCK_SECONDS = 300


def scale_key(ref: Ref) -> str:
    return f"{ref.namespace}/{ref.kind}/{ref.name}"


class PodGroup(Lenient, frozen=True):
    """Like pods that have not finished. `owners` are `Kind/name`, the nearest first.

    `nodes` and `terminating` count bound pods by node, and `ready` those of `nodes` that are Ready. Of the `pending`
    pods, which ask for the nodes that `wants` describes, `stuck` have found none for minutes. `gated`
    pods ask for no node yet. A DaemonSet's pods go to the nodes that `daemon` describes: to all of those if it was
    read `from_template`, and otherwise perhaps only to some.
    """

    namespace: str
    requests: dict[str, Quantity]
    owners: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    limits: dict[str, Quantity] = {}
    scopes: dict[str, str] = {}
    nodes: dict[str, Count] = {}
    ready: Count = 0
    terminating: dict[str, Count] = {}
    pending: Count = 0
    stuck: Count = 0
    gated: Count = 0
    wants: PodSpec | None = None
    daemon: PodSpec | None = None
    from_template: bool = False
    anti_affinity: tuple[PodTerm, ...] = ()
    # Their ReadWriteOncePod claims, as `namespace/name`.
    exclusive: tuple[str, ...] = ()

    @property
    def is_daemon(self) -> bool:
        return any(owner.startswith(("DaemonSet/", "Node/")) for owner in self.owners)

    @property
    def count(self) -> int:
        return sum(self.nodes.values()) + self.pending + self.gated

    @property
    def unstuck(self) -> int:
        return self.count - self.stuck

    def shape(self) -> Shape:
        shape = _shape(tuple(self.requests.items()), tuple(self.limits.items()), tuple(self.scopes.items()))
        shape = shape._replace(exclusive=self.exclusive) if self.exclusive else shape
        return shape._replace(needs=shape_of(self.wants).needs) if self.wants else shape


_Quantities = tuple[tuple[str, Quantity], ...]


@lru_cache(maxsize=4096)
def _shape(requests: _Quantities, limits: _Quantities, scopes: tuple[tuple[str, str], ...]) -> Shape:
    return Shape(_sorted(requests), _sorted(limits), scopes=scopes)


def _sorted(resources: _Quantities) -> Amounts:
    return tuple(sorted(item for item in amounts(dict(resources)).items() if item[1]))


class Scale(Lenient, frozen=True):
    """What an object is set to run, and the lower bound of an HPA that sets it."""

    replicas: Count | None = None
    min_replicas: Count | None = None


class SnapshotSpec(Lenient, frozen=True):
    """Keys are `namespace/name`, and `namespace/Kind/name` for scales. Without `served`, every kind is."""

    time: Time
    nodes: tuple[NodeSet, ...]
    pods: tuple[PodGroup, ...]
    scales: dict[str, Scale] = {}
    quotas: dict[str, QuotaSpec] = {}
    limit_ranges: dict[str, LimitRangeSpec] = {}
    runtime_classes: dict[str, RuntimeClass] = {}
    node_groups: tuple[ObservedGroup, ...] = ()
    served: dict[str, tuple[str, ...]] | None = None
    limits: ClusterLimits | None = None
    # By namespace, and by `namespace/Kind/name` for a workload whose pods get something else.
    added: dict[str, Added] = {}
    # From here on, None says that the kind was not listed. Of namespaces, these are the labels.
    namespaces: dict[str, dict[str, str]] | None = None
    claims: dict[str, ClaimSpec] | None = None
    volumes: dict[str, Volume] | None = None
    storage_classes: dict[str, StorageClass] | None = None
    # By `namespace/Kind/name`, templates included.
    device_claims: dict[str, DeviceClaim] | None = None
    # Whether the nodes' allocatable has each class's devices, and no other class has the same ones.
    device_classes: dict[str, Literal["Counted", "Overlapping", "Uncounted"]] | None = None

    def owners(self) -> set[str]:
        """The keys of all that is seen to run."""
        return {f"{group.namespace}/{owner}" for group in self.pods for owner in group.owners}.union(self.scales)

    def serves(self, api_version: str, kind: str) -> bool:
        return self.served is None or kind in self.served.get(api_version, ())
