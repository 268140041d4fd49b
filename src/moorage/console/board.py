"""What the console lists, and what it counts as wrong: from a hub's statuses, or from a plan of files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from moorage.engine.decision import Decision
from moorage.hub.status.overview import Overview, condition, workload_of
from moorage.hub.status.placement_status import where
from moorage.model.api.rollout_states import Phase
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Json, Ref, dig, natural
from moorage.model.core.units import parse_duration, parse_time
from moorage.model.pods.shapes import SLOTS
from moorage.report.data import reservation_data
from moorage.report.page.parts import Booked, booked
from moorage.report.quotas import quota_data

_REGIONS = ("topology.kubernetes.io/region", "region")
# Each state of a workload with its colour, the gravest first.
STATES = {
    "halted": "bad", "short": "bad", "unhealthy": "bad", "refused": "bad", "awaiting approval": "notable",
    "paused": "notable", "rolling out": "notable", "pending": "notable", "held": "quiet", "orphaned": "quiet",
    "preview": "quiet", "ready": "good", "placed": "good",
}  # fmt: skip
_BY_STATE = {
    "Unselected": "refused", "Invalid": "refused", "NotGranted": "refused", "Held": "held", "Orphaned": "orphaned",
    "DryRun": "preview", "Pending": "pending", "Removed": "pending",
}  # fmt: skip
_BY_PHASE = {
    Phase.HALTED: "halted", Phase.ROLLED_BACK: "halted", Phase.AWAITING_APPROVAL: "awaiting approval",
    Phase.PAUSED: "paused", Phase.PROGRESSING: "rolling out", Phase.SOAKING: "rolling out",
}  # fmt: skip


class WorkloadRow(NamedTuple):
    ref: Ref
    states: Sequence[str]
    # As `moorage status` has them.
    state: str
    ready: str
    where: str
    message: str
    # By target: its replicas, and those that are ready.
    targets: Mapping[str, tuple[int, int | None]]
    placement: Json = {}


class ClusterRow(NamedTuple):
    name: str
    labels: Mapping[str, str]
    state: str
    message: str
    nodes: int | None
    lost_since: int | None = None
    # When workloads fail over from it, each time with how many do. None is never.
    failovers: Mapping[int | None, int] = {}

    @property
    def region(self) -> str:
        return next((self.labels[key] for key in _REGIONS if key in self.labels), "")

    @property
    def tone(self) -> str:
        return {"Ready": "good", "Cordoned": "notable", "Draining": "notable", "Drained": "quiet"}.get(
            self.state, "bad"
        )


class ShardRow(NamedTuple):
    name: str
    used: int
    capacity: int
    reported: str = "-"
    read: str = "-"
    doubt: str = ""

    @property
    def share(self) -> float:
        return min(100, round(100 * self.used / self.capacity, 1)) if self.capacity else 0


class Move(NamedTuple):
    time: int
    workload: Ref
    before: str
    after: str


@dataclass
class Board:
    """`total` is the last line of `moorage status`, and `warning` its first. `refused` objects come with the cause."""

    total: str
    warning: str = ""
    clusters: Sequence[ClusterRow] = ()
    workloads: Sequence[WorkloadRow] = ()
    reservations: Sequence[Booked] = ()
    shards: Sequence[ShardRow] = ()
    refused: Sequence[tuple[str, str]] = ()
    moves: Sequence[Move] = field(default_factory=list)
    has_pending: bool = False
    quotas: Mapping[str, Json] = field(default_factory=dict)

    @cached_property
    def by_state(self) -> dict[str, list[WorkloadRow]]:
        found: dict[str, list[WorkloadRow]] = {state: [] for state in STATES}
        for row in self.workloads:
            for state in row.states:
                found[state].append(row)
        return found

    @cached_property
    def by_target(self) -> dict[str, list[WorkloadRow]]:
        found: dict[str, list[WorkloadRow]] = {}
        for row in self.workloads:
            for name in row.targets:
                found.setdefault(name, []).append(row)
        return found

    @cached_property
    def regions(self) -> dict[str, list[ClusterRow]]:
        found: dict[str, list[ClusterRow]] = {}
        for row in sorted(self.clusters, key=lambda row: (not row.region, natural(row.region), natural(row.name))):
            found.setdefault(row.region, []).append(row)
        return found

    @property
    def ailing(self) -> list[ClusterRow]:
        return [row for row in self.clusters if row.tone == "bad"]

    @property
    def at_risk(self) -> list[Booked]:
        return [found for found in self.reservations if found.trouble]

    @property
    def is_well(self) -> bool:
        unwell = (rows for state, rows in self.by_state.items() if STATES[state] in ("bad", "notable"))
        return not (self.warning or self.has_pending or self.ailing or self.at_risk or self.refused or any(unwell))


def _gravest_first(rows: Iterator[WorkloadRow]) -> list[WorkloadRow]:
    ranks = {state: rank for rank, state in enumerate(STATES)}
    return sorted(rows, key=lambda row: ranks[row.states[0]])


def board_of_hub(overview: Overview) -> Board:
    objects, pending = overview.objects, set(overview.pending())
    placements = [body for body in objects["Placement"] if dig(body, "/spec/workload/kind") != "Reservation"]
    rows = [_of_placement(body, pending) for body in placements]
    known = {str(row.ref) for row in rows}
    rows += [_unplanned(name) for name in overview.generations if name not in known]
    refused = [
        (f"{kind} {_path(body)}", accepted.get("message", ""))
        for kind, found in objects.items()
        for body in found
        if (accepted := condition(body, "Accepted")).get("status") == "False"
    ]
    bundles = ((body, condition(body, "Ready")) for body in overview.bundles())
    refused += [
        (f"Bundle {_path(b)}", c["message"]) for b, c in bundles if c.get("reason") in ("Progressing", "Failed")
    ]
    moves = (
        Move(parse_time(m["time"]), row.ref, m["from"], m["to"])
        for row in rows
        for m in dig(row.placement, "/status/moves") or ()
    )
    board = Board(
        total=overview.total(),
        warning=overview.warning,
        workloads=_gravest_first(iter(rows)),
        reservations=[_of_reservation(body) for body in objects["Reservation"]],
        shards=[ShardRow(name, *_slots(slots), *load) for name, slots, *load in overview.shards()],
        refused=refused,
        has_pending=bool(pending),
        quotas={_path(body): body["status"] for body in objects["FleetQuota"] if dig(body, "/status/limit")},
        moves=sorted(moves, reverse=True),
    )
    waits = _failover_times(objects)
    board.clusters = [_of_cluster(body, board, waits) for body in objects["Cluster"]]
    return board


def _path(body: Json) -> str:
    return Ref(body["metadata"].get("namespace", ""), body["metadata"]["name"], "", "").path


def _slots(text: str) -> tuple[int, int]:
    used, _, capacity = text.partition("/")
    return int(used), int(capacity) if capacity.isdecimal() else 0


def _unplanned(name: str) -> WorkloadRow:
    kind, _, path = name.partition(" ")
    namespace, _, name = path.partition("/")
    return WorkloadRow(Ref(namespace, name, kind, ""), ["pending"], "-", "-", "-", "it has not been planned yet", {})


def _of_placement(body: Json, pending: set[str]) -> WorkloadRow:
    ref, status, ready = workload_of(body), body.get("status") or {}, condition(body, "Ready")
    states = {_BY_STATE.get(status.get("state", "")), _BY_PHASE.get(dig(status, "/rollout/phase"))}
    if condition(body, "Scheduled").get("reason") in ("Partial", "Unplaced", "Stranded"):
        states.add("short")
    targets = {
        t["name"]: (t["replicas"], t.get("ready")) for t in status.get("targets") or dig(body, "/spec/targets") or ()
    }
    lacks_pods = any(found is not None and found < wanted for wanted, found in targets.values())
    if (
        ready.get("status") == "False"
        and states.isdisjoint(("halted", "rolling out", "pending"))
        and (lacks_pods or ready.get("reason") in ("Failed", "Conflict"))
    ):
        states.add("unhealthy")
    named = [state for state in STATES if state in states] or ["pending" if str(ref) in pending else "ready"]
    shown = [str(status.get(key) or "-") for key in ("state", "ready", "where")]
    return WorkloadRow(ref, named, shown[0], shown[1], shown[2], ready.get("message", ""), targets, body)


def _of_reservation(body: Json) -> Booked:
    risk = condition(body, "AtRisk")
    told = risk.get("message", "") if risk.get("status") == "True" else ""
    return booked(_path(body), str(dig(body, "/spec/mode")), body.get("status") or {}, told)


def _failover_times(objects: Mapping[str, list[Json]]) -> dict[tuple[str, str], int]:
    """By each policy's kind and path."""
    waits = {}
    for kind in ("PlacementPolicy", "ClusterPlacementPolicy"):
        for body in objects[kind]:
            with suppress(FieldError):
                waits[kind, _path(body)] = int(parse_duration(dig(body, "/spec/failover/after")))
    return waits


def _of_cluster(body: Json, board: Board, waits: Mapping[tuple[str, str], int]) -> ClusterRow:
    name, ready, listing = _path(body), condition(body, "Ready"), condition(body, "Listed")
    scheduling = str(dig(body, "/status/scheduling") or "Open")
    state = "Ready" if scheduling == "Open" else scheduling
    row = ClusterRow(name, body["metadata"].get("labels", {}), state, "", dig(body, "/status/nodes"))
    if ready.get("status") == "True":
        return (
            row._replace(state="Partly listed", message=listing["message"]) if listing.get("status") == "False" else row
        )
    if ready.get("reason") != "Unreachable":
        cut_off = (
            "Most clusters are silent, so the hub may be cut off, and nothing fails over. "
            if ready.get("reason") == "HubCutOff"
            else ""
        )
        return row._replace(state="Not ready", message=cut_off + ready.get("message", "it has not been contacted"))
    since, failovers = parse_time(ready["lastTransitionTime"]), Counter[int | None]()
    for workload in board.by_target.get(name, ()):
        kind, policy = (dig(workload.placement, f"/spec/policy/{key}") or "" for key in ("kind", "name"))
        wait = waits.get((kind, policy if kind.startswith("Cluster") else f"{workload.ref.namespace}/{policy}"))
        failovers[None if wait is None else since + wait] += 1
    ordered = dict(sorted(failovers.items(), key=lambda item: item[0] or float("inf")))
    return row._replace(state="Lost", message=ready.get("message", ""), lost_since=since, failovers=ordered)


def board_of_plan(decision: Decision) -> Board:
    plan, targets = decision.plan, {target.name: target for target in decision.inputs.targets}

    def workloads() -> Iterator[WorkloadRow]:
        for p in plan.placements:
            states = ["short"] if p.unplaced or p.stranded or (p.preview is not None and p.reason) else []
            states += [_BY_STATE[p.state]] if p.state in _BY_STATE else []
            counts = p.targets if p.preview is None else p.preview
            shares = {name: (count, None) for name, count in counts.items()}
            yield WorkloadRow(p.workload, states or ["placed"], p.state, "", where(counts) or "-", p.reason, shares)

    def clusters() -> Iterator[ClusterRow]:
        for usage in (usage for usage in plan.usage if not usage.is_shard and usage.target in targets):
            target = targets[usage.target]
            effects = {taint.effect for taint in target.spec.taints}
            state = "Drained" if "NoExecute" in effects else "Cordoned" if "NoSchedule" in effects else "Ready"
            yield ClusterRow(
                target.name,
                target.labels,
                "Not ready" if target.status.outage else state,
                usage.note,
                usage.nodes_after,
            )

    shards = ((usage.target, usage.after[SLOTS]) for usage in plan.usage if usage.is_shard and SLOTS in usage.after)
    return Board(
        total="Everything fits." if plan.fits else "Not everything fits.",
        clusters=list(clusters()),
        quotas={use.name: quota_data(use) for use in plan.quotas},
        workloads=_gravest_first(workloads()),
        reservations=[booked(r.reservation.path, r.mode, reservation_data(r)) for r in plan.reservations],
        shards=[ShardRow(name, use.used, use.capacity) for name, use in shards],
    )
