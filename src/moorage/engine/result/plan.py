"""The plan that users see: placements, reservations, usage, new nodes and explanations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from moorage.model.core.objects import Ref
from moorage.model.core.warnings import Notice

Action = Literal["create", "update", "delete"]
State = Literal["Placed", "Partial", "Unplaced", "Reserved", "DryRun", "Held", "Orphaned", "Removed"]


class Orphan(NamedTuple):
    """A workload that has a Placement and no policy."""

    is_among_inputs: bool
    holds_data: bool

    @property
    def cause(self) -> str:
        return "no policy selects it" if self.is_among_inputs else "it is not among the inputs"

    def reason(self, until: str) -> str:
        """`until` says how its user removes it."""
        if self.holds_data:
            until = "since its claims would go with it; apply and render remove it with --prune and --delete"
        return f"{self.cause}; it is left as it is {until}"


class Queued(NamedTuple):
    """The first of its quota's waiting workloads has the position 1."""

    position: int
    blocked_by: str


class Placement(Struct, frozen=True, kw_only=True):
    """Where one workload is. Counts are replicas by target name, in natural order."""

    workload: Ref
    api_version: str
    state: State
    targets: Mapping[str, int]
    previous: Mapping[str, int] = {}
    preview: Mapping[str, int] | None = None
    retiring: Mapping[str, int] = {}
    unplaced: int = 0
    stranded: int = 0
    reason: str = ""
    policy: Ref | None = None
    orphan: Orphan | None = None
    queue: Queued | None = None
    # Where it has made way, and for what.
    preempted: Mapping[str, str] = {}


def is_move(before: Mapping[str, int], after: Mapping[str, int]) -> bool:
    """Whether one target loses replicas and another gains some."""
    lost = any(name not in after or after[name] < count for name, count in before.items())
    return lost and any(name not in before or before[name] < count for name, count in after.items())


class Wave(NamedTuple):
    """The clusters that get a change at the same time."""

    clusters: tuple[str, ...]
    stage: str = ""
    needs_approval: bool = False


class Window(NamedTuple):
    """Times are in seconds since 1970. `offset` is the seconds by which its own clock is ahead of UTC."""

    start: int
    end: int
    units: int
    offset: int = 0
    # The name of that clock's time zone, if it was given by one.
    zone: str = ""


class Reserved(Struct, frozen=True, kw_only=True):
    """What one reservation holds. `targets` are the units that are held and not claimed; `warm` is None if unobserved.

    The `idle_` figures are for the present or next window, if nothing more is claimed.
    """

    reservation: Ref
    mode: str
    active: bool
    targets: Mapping[str, int]
    claimed: int
    unplaced: int
    stranded: int
    reason: str
    warm: int | None
    new_nodes: int
    idle_nodes: float
    hourly_cost: float | None
    idle_node_hours: float | None
    idle_cost: float | None
    windows: tuple[Window, ...]
    # Its lead time in seconds, as given or learnt.
    lead: int = 0
    # Where a Booking would go, if all its windows are too far ahead to be held.
    preview: Mapping[str, int] = {}


class NewNodes(NamedTuple):
    cluster: str
    group: str
    nodes: int
    hourly_cost: float | None


class NodeGroupState(NamedTuple):
    """An observed cluster's group that has a ceiling, and its source. `remaining` is of Karpenter's limits."""

    cluster: str
    name: str
    nodes: int
    max_nodes: int | None
    remaining: Mapping[str, int]
    source: str
    reported: int | None
    paused: str
    # What its next nodes offer. Empty if that is not known.
    sizes: tuple[Mapping[str, int], ...]
    # How long its nodes were seen to take to come, and a reservation's images to be pulled.
    node_seconds: int | None
    pull_seconds: int | None

    @property
    def may_add_unknown_nodes(self) -> bool:
        return not (self.sizes or self.paused) and self.max_nodes != 0


class Use(NamedTuple):
    used: int
    capacity: int
    reserved: int = 0


class Usage(NamedTuple):
    """One target's nodes and resources, counting only the nodes that it has or must add."""

    target: str
    is_shard: bool
    note: str
    nodes_before: int
    nodes_after: int
    max_nodes: int
    before: Mapping[str, Use]
    after: Mapping[str, Use]
    # Seconds since its Snapshot was taken. None if its nodes are the declared ones.
    age: int | None = None
    # What its nodes cost in an hour, and how many of them have no price. None if none has one.
    cost_before: float | None = None
    cost_after: float | None = None
    unpriced: int = 0


class Verdict(NamedTuple):
    """What one decision made of one target. `lost_at` is the step at which it dropped out of the first choice."""

    target: str
    before: int | None
    after: int | None
    capacity: int | None
    load: float
    excluded: str
    lost_at: str
    scores: Mapping[str, float]
    no_more: str
    # The rule that set its count.
    because: str = ""


class Explanation(NamedTuple):
    mode: str
    # What the first choice was about: "add", "remove", or "next" where nothing had to be chosen.
    choice: str
    winner: str | None
    verdicts: tuple[Verdict, ...]
    together: tuple[Ref, ...]
    pods: tuple[str, ...]
    # Each says what would make room for the replicas that have none.
    remedies: tuple[str, ...] = ()


class Preemption(NamedTuple):
    """Replicas that this plan evicts, and that find no room elsewhere or must start again."""

    workload: Ref
    target: str
    replicas: int
    by: Ref


class QuotaUse(NamedTuple):
    """One FleetQuota after the plan. `limit` and `used` have every resource that it names."""

    name: str
    namespaces: tuple[str, ...]
    guaranteed: Mapping[str, int]
    limit: Mapping[str, int]
    used: Mapping[str, int]
    # Its workloads that lack some replicas.
    waiting: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    placements: tuple[Placement, ...]
    new_nodes: tuple[NewNodes, ...]
    usage: tuple[Usage, ...]
    warnings: tuple[Notice, ...]
    reservations: tuple[Reserved, ...] = ()
    node_groups: tuple[NodeGroupState, ...] = ()
    preemptions: tuple[Preemption, ...] = ()
    quotas: tuple[QuotaUse, ...] = ()

    @property
    def fits(self) -> bool:
        """Whether nothing is unplaced or stranded."""
        return not any(
            entry.unplaced or entry.stranded for entries in (self.placements, self.reservations) for entry in entries
        )


class Difference(NamedTuple):
    """One field's values as JSON, cut short or hidden. None: the field is absent."""

    path: str
    old: str | None
    new: str | None


class Change(Struct, frozen=True, gc=False):
    """`remains` says of a deleted object that some other target still has it."""

    target: str
    action: Action
    object: Ref
    remains: bool = True
    fields: tuple[Difference, ...] = ()
    adopts: bool = False
