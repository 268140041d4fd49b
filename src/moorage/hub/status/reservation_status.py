"""What a Reservation's status says, and when it is at risk."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from moorage.delivery.placeholder_readiness import ReadyPlaceholders
from moorage.engine.result.assignments import ReservationAssignment
from moorage.engine.result.plan import Reserved
from moorage.hub.status.placement_status import Event, Told, conditions, warning_line, where
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json
from moorage.model.core.units import format_time, parse_time
from moorage.model.core.warnings import Notice
from moorage.report.data import reservation_data

# A shrink that meets an eviction takes one reserved pod too many, and its replacement needs a moment.
_SETTLING_SECONDS = 15


class Situation(NamedTuple):
    reserved: Reserved
    assignment: ReservationAssignment
    placeholder_readiness: Mapping[str, ReadyPlaceholders]
    notices: Sequence[Notice]


def late_from(held: ReservationAssignment, now: int) -> int | None:
    """Warming is late once two thirds of the lead time are gone."""
    begun = [w.start for w in held.windows if w.start - held.lead <= now and w.units == held.needed]
    return min(begun) - held.lead // 3 if begun else None


def _was_just_warm(earlier: Json, now: int) -> bool:
    ready = next((condition for condition in earlier.get("conditions", ()) if condition["type"] == "Ready"), None)
    if ready is None or not earlier.get("mostSecured"):
        return False
    return ready["status"] == "True" or now - parse_time(ready["lastTransitionTime"]) < _SETTLING_SECONDS


def reservation_status(situation: Situation, earlier: Json, accepted: Sequence[Told], now: int) -> Json:
    reserved, assignment, arriving = situation.reserved, situation.assignment, situation.assignment.arriving
    held = sum(reserved.targets.values())
    warm = (reserved.warm or 0) if reserved.active else 0
    silent = [
        f"{name}: it does not answer"
        for name in reserved.targets
        if name not in situation.placeholder_readiness and reserved.active
    ]
    blockers = listed(
        [f"{name}: {found.blocker}" for name, found in situation.placeholder_readiness.items() if found.blocker]
        + silent
    )
    is_short = bool(reserved.unplaced or reserved.stranded)
    is_warm = reserved.active and not blockers and warm >= held
    # Units that were warm or claimed, and are neither any more, went to pods that did not claim them.
    secured = warm + reserved.claimed
    peak = 0
    if reserved.active:
        peak = secured if is_warm else max(secured, earlier.get("mostSecured", 0))
    is_settling = reserved.claimed + arriving > 0 and _was_just_warm(earlier, now)
    lost = 0 if silent or is_settling else max(0, min(held - warm, peak - secured) - arriving)
    late = late_from(assignment, now)
    is_due = assignment.is_stuck or (late is not None and now >= late)
    is_handing_over = reserved.claimed + arriving > 0 and warm + arriving >= held
    is_late = reserved.active and not is_warm and is_due and not (is_handing_over or is_settling)
    if is_short:
        risk = "Short", f"{reserved.unplaced + reserved.stranded} units lack room: {reserved.reason}"
    elif lost:
        risk = "Lost", f"{lost} units were taken by pods that did not claim them, or lost their nodes"
    else:
        risk = ("Late", f"{warm} of {held} units are warm. {blockers}") if is_late else ("OnTime", "")
    is_short_now = assignment.unplaced or assignment.stranded
    readiness = "Inactive" if not reserved.active else "Short" if is_short_now else "Warm" if is_warm else "Warming"
    shown = {
        k: v
        for k, v in reservation_data(reserved).items()
        if k not in ("namespace", "name", "mode", "idleNodeHours", "idleCost")
    }
    window = reserved.windows[0] if reserved.windows else None
    hours = window and (window.end - window.start + assignment.lead) / 3600
    status = shown | {
        "held": held,
        "warm": warm,
        "lost": lost,
        "mostSecured": peak,
        "where": where(reserved.targets),
        "next": window and format_time(window.start, window.offset),
        # For a whole window, since figures for what is left of one would be rewritten all the time.
        "idleNodeHours": hours and round(reserved.idle_nodes * hours, 1),
        "idleCost": hours and reserved.hourly_cost and round(reserved.hourly_cost * hours, 2),
        "warnings": [warning_line(notice) for notice in situation.notices],
        "conditions": conditions(
            earlier,
            now,
            *accepted,
            ("Ready", readiness == "Warm", readiness, blockers),
            ("AtRisk", risk[0] != "OnTime", *risk),
        ),
    }
    return {key: value for key, value in status.items() if value not in (None, "", [])}


def reservation_events(earlier: Json, status: Json) -> Iterator[Event]:
    was = {condition["type"]: condition.get("reason") for condition in earlier.get("conditions", ())}
    ready, risk = status["conditions"][-2:]
    if risk["status"] == "True" and was.get("AtRisk") != risk["reason"]:
        yield Event("AtRisk", risk["message"], is_warning=True)
    if ready["reason"] == "Warm" != was.get("Ready"):
        yield Event("Warm", status.get("where", "All units are claimed"))
    if ready["reason"] == "Inactive" and was.get("Ready", "Inactive") != "Inactive":
        yield Event("Released", "Its window has ended")
