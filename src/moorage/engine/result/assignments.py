"""What a plan decided for each workload and reservation, in the detail that delivery needs. Targets are names."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import Struct

from moorage.model.api.placements import Eviction, Record
from moorage.model.api.policies import Policy
from moorage.model.api.reservations import Reservation
from moorage.model.api.reserved_units import Piece
from moorage.model.calendars.windows import Occurrence
from moorage.model.core.objects import Ref
from moorage.model.pods.shapes import Shape
from moorage.model.workloads.autoscalers import Autoscaler
from moorage.model.workloads.workload import Workload

# Replicas by target.
Replicas = Mapping[str, int]
# Most mappings here are empty, and a hundred thousand workloads can share one.
NOTHING: Mapping[str, Any] = MappingProxyType({})


def summed(counts: Iterable[Replicas]) -> dict[str, int]:
    found: dict[str, int] = {}
    for more in counts:
        found.update({target: found.get(target, 0) + count for target, count in more.items()} if found else more)
    return found


class AssignedPods(Struct, frozen=True, kw_only=True, gc=False):
    """The pods of one component."""

    name: str
    counts: Replicas
    # As the Placement had them before this plan.
    previous: Replicas
    was_retiring: Replicas = NOTHING
    # Those that the plan takes away, and the part of them that stays on for now.
    surplus: Replicas = NOTHING
    retiring: Replicas = NOTHING
    shape: Shape
    # Where overrides or admission make it another.
    other_shapes: Mapping[str, Shape] = NOTHING
    # By target and node, if the options ask for that.
    nodes: Mapping[str, Mapping[str, int]] = NOTHING

    def shape_at(self, target: str) -> Shape:
        return self.other_shapes.get(target, self.shape)


class Assignment(Struct, frozen=True, kw_only=True, eq=False, gc=False):
    """One workload that a policy selects."""

    workload: Workload
    policy: Policy
    # That of the policy, as Placements store it.
    digest: str
    record: Record | None
    pod_sets: tuple[AssignedPods, ...]
    counts: Replicas
    # The size of a whole copy, or all the replicas of a divided workload.
    wanted: int
    unplaced: int = 0
    stranded: frozenset[str] = frozenset()
    # The first of the workloads that it stays together with, if it does.
    group: Ref | None = None
    for_shards: bool
    is_divided: bool
    # A dry run, or on hold: its counts are the recorded ones.
    paused: bool = False
    reserved: bool = False
    finished: bool = False
    has_data: bool = False
    # A rebalance fell short, or replicas that it gives up still take room.
    rebalancing: bool = False
    is_moving: bool = False
    # Where a rolling update of it could not start.
    without_surge: frozenset[str] = frozenset()
    # Its pods are charged with more than they ask for, since those of the revision before ask for more.
    counts_two_revisions: bool = False
    autoscaler: Autoscaler | None = None
    has_hpa: bool = False
    foreign_hpa: bool = False
    # The counts that somebody else was seen to have set.
    autoscaled: Replicas = NOTHING
    # The most that its FleetQuota lets its autoscaler run on each target.
    ceilings: Replicas = NOTHING
    evictions: Mapping[str, Eviction] = NOTHING
    queued_at: int | None = None

    @property
    def previous(self) -> Replicas:
        return summed(pods.previous for pods in self.pod_sets)

    @property
    def surplus(self) -> Replicas:
        return summed(pods.surplus for pods in self.pod_sets)


class HeldLevel(NamedTuple):
    """What one target holds at the times when the reservation needs `level` units. `nodes` is by component."""

    level: int
    units: int
    nodes: Mapping[str, Mapping[str, int]]


class HeldUnits(NamedTuple):
    """On one target. The levels ascend."""

    units: int
    claimed: int
    levels: Sequence[HeldLevel]


# So many units, each with the time at which they end.
Tranches = Sequence[tuple[int, int | None]]


class ReservationAssignment(Struct, frozen=True, kw_only=True, eq=False):
    reservation: Reservation
    digest: str
    pieces: Sequence[Piece]
    targets: Mapping[str, HeldUnits]
    unplaced: int
    stranded: int
    # Its placeholders on each target: as planned, and as its Placement had them.
    placeholders: Mapping[str, Tranches]
    recorded_placeholders: Mapping[str, Tranches]
    # The targets that keep units warm with CapacityBuffers, and those that it must leave.
    buffered: frozenset[str]
    evicts: frozenset[str]
    # The windows that have not ended, the seconds by which each is warmed ahead, and the units needed now.
    windows: Sequence[Occurrence]
    lead: int
    needed: int
    is_active: bool
    # Whether some placeholder is seen to find no node.
    is_stuck: bool
    # The units that claimants' pending pods are about to take. Placeholders are evicted before those are bound.
    arriving: int
