"""ShardPool: Shards that are discovered, from a StatefulSet's pods or from a kcp installation."""

from typing import Literal, NamedTuple

from msgspec import Struct

from moorage.model.api.connections import Connection
from moorage.model.api.loads import LoadStatus
from moorage.model.core.decoding import Lenient, Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.units import Count, Duration, Positive, Time

POOL = "moorage.dev/pool"


class StatefulSetRef(Strict, frozen=True):
    namespace: str
    name: str
    cluster: str = "local"


class Autoscale(Strict, frozen=True):
    max: Positive
    min: Count = 1
    compact_after: Duration | None = None

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise FieldError(f"min ({self.min}) is above max ({self.max})", "Lower min or raise max.", "min")

    @property
    def patience(self) -> int:
        return 300 if self.compact_after is None else self.compact_after


class Kcp(Strict, frozen=True):
    connection: Connection = Connection()
    load: Literal["status", "metrics", "index"] = "status"
    stale_after: Duration | None = None


class ShardPoolSpec(Strict, frozen=True):
    capacity: Positive
    stateful_set: StatefulSetRef | None = None
    autoscale: Autoscale | None = None
    kcp: Kcp | None = None

    def __post_init__(self) -> None:
        if (self.stateful_set is None) == (self.kcp is None):
            raise FieldError("a pool has exactly one source", "Use either statefulSet or kcp.")
        if self.autoscale and self.kcp:
            raise FieldError("only a StatefulSet can be scaled", "Remove autoscale.", "autoscale")


class ShardPoolStatus(Lenient, frozen=True):
    """Since `slack_since` fewer pods would have done. Those from `compacting_to` up are being emptied."""

    slack_since: Time | None = None
    compacting_to: Count | None = None
    loads: dict[str, LoadStatus] = {}


class ShardPool(Struct, frozen=True):
    manifest: Manifest
    spec: ShardPoolSpec
    status: ShardPoolStatus

    @property
    def name(self) -> str:
        return self.manifest.ref.name


class Mailbox(NamedTuple):
    """The ConfigMap in which a pod of a pool finds its assignments."""

    cluster: str
    ref: Ref


class PoolPod(NamedTuple):
    """One ordinal. A pod that is neither usable nor coming is lost, cordoned, or has long found no node."""

    name: str
    zone: str
    is_usable: bool
    is_coming: bool
