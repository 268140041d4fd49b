"""Copies the working state of one reservation into its immutable `ReservationAssignment`."""

from collections.abc import Sequence

from moorage.engine.reserving.holds import Hold, Layer
from moorage.engine.reserving.manager import ReservationManager
from moorage.engine.reserving.units import uses_buffers
from moorage.engine.result.assignments import HeldLevel, HeldUnits, ReservationAssignment, Tranches
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import total
from moorage.model.core.objects import Ref


def reservation_assignment(ref: Ref, manager: ReservationManager, state: CycleState) -> ReservationAssignment:
    holds, fleet, record = manager.of(ref), state.fleet, state.inputs.records.get(ref)
    first, schedule = holds[0], holds[0].schedule
    planned = total([*(h.shown for h in holds), *(_probing(h, state) for h in holds)]) if schedule.is_active else {}
    entries = record.spec.targets if record and record.spec.reserved else ()
    recorded = {fleet.index[entry.name]: entry.replicas for entry in entries}
    held = {
        target: _held_on(hold, target, state)
        for hold in holds
        for layer in hold.held.layers
        for target in layer.counts.keys() | hold.held.claimed.keys()
    }

    def placeholders(counts: Counts) -> dict[str, Tranches]:
        return {fleet.names[target]: tranches for target, tranches in _tranches(holds, counts).items()}

    return ReservationAssignment(
        reservation=first.reservation,
        digest=first.rules.digest,
        pieces=first.pieces,
        targets={fleet.names[target]: held[target] for target in sorted(held)},
        unplaced=sum(hold.held.unplaced for hold in holds),
        stranded=sum(hold.held.stranded for hold in holds),
        placeholders=placeholders(planned),
        recorded_placeholders=placeholders(recorded),
        buffered=frozenset(fleet.names[t] for t in planned | recorded if uses_buffers(first.reservation, t, state)),
        evicts=frozenset(fleet.names[t] for t in first.rules.evicts if all(t in hold.rules.evicts for hold in holds)),
        windows=tuple(schedule.windows),
        lead=schedule.lead,
        needed=schedule.count,
        is_active=schedule.is_active,
        is_stuck=any(hold.limit for hold in holds),
        arriving=manager.claims.arriving(first.reservation, first.pieces),
    )


def _held_on(hold: Hold, target: int, state: CycleState) -> HeldUnits:
    nodes = state.ledger.nodes

    def named(layer: Layer, component: str) -> dict[str, int]:
        spots = sorted(layer.spots[component].items())
        return {nodes.name(node): count for node, count in spots if nodes.target_of[node] == target}

    pieces = hold.pieces if state.options.with_nodes else ()
    levels = [
        HeldLevel(layer.level, layer.counts.get(target, 0), {piece.name: named(layer, piece.name) for piece in pieces})
        for layer in hold.held.layers
    ]
    return HeldUnits(hold.shown.get(target, 0), hold.held.claimed.get(target, 0), levels)


def _probing(hold: Hold, state: CycleState) -> Counts:
    """Units that lack room still ask a group whose nodes were never seen. Its first node shows how many fit.

    Where known nodes suit them too, only one asks: more could take the room that another reservation holds.
    """
    for target, states in state.growth.states.items() if hold.held.unplaced else ():
        if hold.rules.eligible[target] and any(group.may_add_unknown_nodes for group in states):
            nodes = state.ledger.nodes
            has_suited = any(nodes.allowed(piece.shape.needs)[nodes.of(target)].any() for piece in hold.pieces)
            return {target: 1 if has_suited else hold.held.unplaced}
    return {}


def _tranches(holds: Sequence[Hold], counts: Counts) -> dict[int, list[tuple[int, int | None]]]:
    """Claims come out of the longest-lived units, since they outlast the windows."""
    found: dict[int, list[tuple[int, int | None]]] = {}
    for hold in holds:
        ends = [end for _, end in hold.schedule.tranches]
        left = [units for units, _ in hold.schedule.tranches]
        for target, count in counts.items():
            if count and target not in found and (target in hold.shown or hold is holds[-1]):
                shares = [0] * len(ends)
                for rank in reversed(range(1, len(ends))):
                    shares[rank] = min(left[rank], count - sum(shares))
                    left[rank] -= shares[rank]
                shares[0] = count - sum(shares)
                found[target] = list(zip(shares, ends, strict=True))
    return found
