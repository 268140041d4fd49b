"""How long before a window a reservation starts to warm its nodes."""

import math
from collections.abc import Sequence

from moorage.engine.arrays import Mask
from moorage.engine.state.cycle_state import CycleState
from moorage.model.api.reservations import DEFAULT_LEAD, Reservation
from moorage.model.api.reserved_units import Piece
from moorage.model.core.selectors import barring
from moorage.model.core.units import format_duration
from moorage.model.core.warnings import Notice, Warn

# A reservation is late when two thirds of its lead time are gone, so what was seen must fit into those.
_MARGIN = 1.5


def lead_time(
    reservation: Reservation, pieces: Sequence[Piece], selected: Mask, state: CycleState
) -> tuple[int, list[Notice]]:
    spec = reservation.spec
    seconds, group = _slowest_group(pieces, selected, state, with_pull=bool(spec.pre_pull)) if spec.windows else (0, "")
    if spec.lead_time is None:
        return max(DEFAULT_LEAD, math.ceil(seconds * _MARGIN / 60) * 60), []
    if spec.lead_time >= seconds:
        return int(spec.lead_time), []
    given, seen = format_duration(spec.lead_time), format_duration(seconds)
    return int(spec.lead_time), [Warn.SHORT_LEAD_TIME.about(reservation.ref, given=given, group=group, seen=seen)]


def _slowest_group(pieces: Sequence[Piece], selected: Mask, state: CycleState, *, with_pull: bool) -> tuple[int, str]:
    """Among those whose nodes suit its pods."""
    times = {
        (target, group.name): seconds
        for target, states in state.growth.states.items()
        for group in sorted(states, key=lambda group: group.node_seconds or 0)
        if selected[target] and (seconds := (group.node_seconds or 0) + (group.pull_seconds or 0 if with_pull else 0))
    }
    needs = [piece.shape.needs for piece in pieces]
    found = (
        (times[pool.target, pool.group], f"{state.fleet.names[pool.target]}/{pool.group}")
        for pool in (state.growth.pools if times else ())
        if (pool.target, pool.group) in times
        if any(need.suits(pool.labels, "") and not barring(pool.taints, need.tolerations) for need in needs)
    )
    return max(found, default=(0, ""))
