"""What a Placement's status says, and which events a change of it is worth."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from moorage.delivery.rollouts.status import RolloutStatus
from moorage.engine.result.plan import Placement, is_move
from moorage.hub.status.rollout_status import rollout_events, rollout_summary
from moorage.hub.tenancy.grants import Fault
from moorage.model.api.rollout_states import Phase
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json
from moorage.model.core.units import format_time
from moorage.model.core.warnings import Notice


class PlannedWorkload(NamedTuple):
    """What the last plan made of one workload. `generation` is the workload's, as it was planned."""

    placement: Placement | None
    fault: Fault | None
    generation: int
    warnings: Sequence[Notice] = ()
    rollout: RolloutStatus | None = None


class TargetReadiness(NamedTuple):
    """One target as it is now. `blocker` is empty if the copy there is as planned and ready."""

    ready: int
    blocker: str = ""
    is_conflict: bool = False
    has_failed: bool = False
    is_finished: bool = False
    # Whether all that the plan has for it there has been written.
    is_written: bool = False


class Event(NamedTuple):
    reason: str
    message: str
    is_warning: bool = False


# A condition's type, truth, reason and message.
Told = tuple[str, bool, str, str]
# Kubernetes' own limit for a condition.
_LONGEST_MESSAGE = 32_768
_OWN_CONDITIONS = ("Accepted", "AtRisk", "Listed", "Ready", "RolledOut", "Scheduled")
_MOST_MOVES = 5


def conditions(earlier: Json, now: int, *told: Told) -> list[Json]:
    """A condition's time changes only with its truth."""
    times = {(c.get("type"), c.get("status")): c.get("lastTransitionTime") for c in earlier.get("conditions") or ()}
    return [
        {"type": kind, "status": str(truth), "reason": reason, "message": message[:_LONGEST_MESSAGE]}
        | {"lastTransitionTime": times.get((kind, str(truth))) or format_time(now)}
        for kind, truth, reason, message in told
    ]


def condition_in(status: Json, kind: str) -> Json:
    return next((found for found in status.get("conditions") or () if found.get("type") == kind), {})


def with_others_conditions(status: Json, earlier: Json) -> Json:
    """Any controller may add a condition of its own type."""
    if (told := status.get("conditions")) is None:
        return earlier | status
    others = [c for c in earlier.get("conditions") or () if c.get("type") not in _OWN_CONDITIONS and c not in told]
    return status | {"conditions": told + others}


def where(counts: Mapping[str, int]) -> str:
    return listed([f"{name}: {count}" for name, count in counts.items()], most=12)


def reason_on_hub(placement: Placement) -> str:
    orphan = placement.orphan
    return orphan.reason("until its Placement has spec.removed: true") if orphan else placement.reason


def status_of(
    planned: PlannedWorkload,
    readiness_by_target: Mapping[str, TargetReadiness],
    earlier: Json,
    renames: Mapping[str, str],
    now: int,
) -> Json:
    placement, fault = planned.placement, planned.fault
    targets = placement.targets if placement else {}
    state: str = fault.reason.value if fault else placement.state if placement else "Unselected"
    reason = fault.message if fault else reason_on_hub(placement) if placement else ""
    is_scheduled = state in ("Placed", "Reserved") and not (placement and placement.stranded)
    blockers = [f"{name}: {target.blocker}" for name, target in readiness_by_target.items() if target.blocker]
    rollout = planned.rollout
    if rollout and rollout.phase is not Phase.COMPLETE:
        blockers.insert(0, rollout.message)
    has_conflict = any(target.is_conflict for target in readiness_by_target.values())
    why = "Progressing" if blockers else "Ready" if is_scheduled else state
    has_failed = any(target.has_failed for target in readiness_by_target.values())
    if has_conflict or has_failed or (rollout and rollout.state.failure):
        why = "Conflict" if has_conflict else "Failed"
    scheduled = "Stranded" if state == "Placed" and not is_scheduled else state
    if state == "Placed" and readiness_by_target and all(target.is_finished for target in readiness_by_target.values()):
        state = "Failed" if why == "Failed" else "Completed"
    wanted = sum(targets.values()) + (placement.unplaced if placement else 0)
    status = {
        "state": state,
        "reason": reason,
        "where": where(targets),
        "ready": f"{sum(readiness_by_target[name].ready for name in targets)}/{wanted}",
        "targets": [
            {"name": name, "replicas": count, "ready": readiness_by_target[name].ready}
            for name, count in targets.items()
        ],
        "preview": [{"name": n, "replicas": c} for n, c in ((placement and placement.preview) or {}).items()],
        "queue": placement and placement.queue and {"position": placement.queue.position, "blockedBy": reason},
        "preemptedBy": placement and dict(placement.preempted),
        "warnings": [warning_line(notice) for notice in planned.warnings],
        "rollout": rollout and rollout_summary(rollout),
        "moves": _moves(earlier, targets if state in ("Placed", "Partial", "Reserved") else {}, renames, now),
        "workloadGeneration": planned.generation,
        "conditions": conditions(
            earlier,
            now,
            ("Scheduled", is_scheduled, scheduled, reason),
            (
                "Ready",
                why == "Ready",
                scheduled if why == state and not blockers else why,
                listed(blockers) or ("" if is_scheduled else reason),
            ),
            *([("RolledOut", rollout.state.is_settled, _rollout_reason(rollout), rollout.message)] if rollout else []),
        ),
    }
    # Argo CD needs this list even when it is empty. It has the retiring targets too, lest Argo empty them early.
    # Its generator takes every value for text, and panics on a number.
    decisions = [{"clusterName": name, "replicas": str(targets.get(name, 0))} for name in readiness_by_target]
    return {key: value for key, value in status.items() if value} | {"decisions": decisions}


def _before(earlier: Json, after: Mapping[str, int], renames: Mapping[str, str]) -> dict[str, int]:
    counts = {target["name"]: target["replicas"] for target in earlier.get("targets", ())}
    return {name if name in after else renames.get(name, name): count for name, count in counts.items()}


def _moves(earlier: Json, after: Mapping[str, int], renames: Mapping[str, str], now: int) -> list[Json]:
    """The last few, since events are gone after an hour."""
    moves, before = list(earlier.get("moves", ())), _before(earlier, after, renames)
    if is_move(before, after):
        moves.append({"time": format_time(now), "from": where(before), "to": where(after)})
    return moves[-_MOST_MOVES:]


def _rollout_reason(rollout: RolloutStatus) -> str:
    return "Undone" if rollout.phase is Phase.COMPLETE and not rollout.state.is_settled else rollout.phase.value


def with_generation(status: Json, generation: int | None) -> Json:
    """That of the Placement itself, by which `kubectl wait` tells a condition of before the last change."""
    if generation is None:
        return status
    observed = {"observedGeneration": generation}
    return status | observed | {"conditions": [condition | observed for condition in status["conditions"]]}


def events_of(earlier: Json, status: Json, renames: Mapping[str, str]) -> Iterator[Event]:
    after = {target["name"]: target["replicas"] for target in status.get("targets", ())}
    before = _before(earlier, after, renames)
    state, reason = status["state"], status.get("reason", "")
    (scheduled, ready, *_), was = status["conditions"], {c["type"]: c for c in earlier.get("conditions", ())}
    if after != before and after and state in ("Placed", "Partial", "Reserved"):
        yield (
            Event("Moved", f"From {where(before)} to {where(after)}")
            if is_move(before, after)
            else Event("Scheduled", where(after))
        )
    for target, by in status.get("preemptedBy", {}).items():
        if by != earlier.get("preemptedBy", {}).get(target):
            yield Event("Preempted", f"It makes way for {by} on {target}", is_warning=True)
    is_news = scheduled["reason"] != was.get("Scheduled", {}).get("reason")
    if is_news and scheduled["reason"] in ("Partial", "Unplaced", "Stranded"):
        yield Event("FailedScheduling", reason, is_warning=True)
    if state == "DryRun" and (is_news or status.get("preview") != earlier.get("preview")):
        preview = where({target["name"]: target["replicas"] for target in status.get("preview", ())})
        yield (
            Event("FailedScheduling", reason, is_warning=True)
            if reason
            else Event("DryRunWorked", f"It would run on {preview}")
        )
    if ready["reason"] in ("Conflict", "Failed") and ready["reason"] != was.get("Ready", {}).get("reason"):
        yield Event(ready["reason"], ready["message"], is_warning=True)
    yield from map(Event._make, rollout_events(earlier.get("rollout", {}), status.get("rollout", {})))


def warning_line(notice: Notice) -> str:
    return f"{notice.code}: {notice.message}"


def warning_events(earlier: Json, notices: Iterable[Notice]) -> Iterator[Event]:
    """For the warnings that the status did not have before."""
    for notice in notices:
        if warning_line(notice) not in earlier.get("warnings", ()):
            yield Event(notice.code, notice.message, is_warning=True)
