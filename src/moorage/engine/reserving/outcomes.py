"""Summarises each reservation for the plan: its units, nodes, cost and windows."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import structs

from moorage.engine.fit.constraints.resource_quota import ResourceQuota
from moorage.engine.fit.ledger import Ledger
from moorage.engine.reserving.claims import Claims
from moorage.engine.reserving.holds import Hold, Layer
from moorage.engine.reserving.manager import ReservationManager
from moorage.engine.reserving.units import uses_buffers
from moorage.engine.result.plan import Reserved, Window
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import total
from moorage.model.api.reservations import NAMESPACE
from moorage.model.api.reserved_units import WHOLE_NODE, Piece
from moorage.model.core.errors import listed
from moorage.model.core.units import format_time
from moorage.model.core.warnings import Notice, Warn

_MOST_WINDOWS = 10


def outcomes(manager: ReservationManager, state: CycleState) -> tuple[Reserved, ...]:
    found = {ref: _outcome(manager.of(ref), state) for ref in state.inputs.reservations}
    with manager.looking_ahead() as ahead:
        for ref in found if ahead else ():
            if ahead and manager.of(ref)[0].schedule.later:
                found[ref] = _with_later(found[ref], manager.of(ref), ahead, state)
    return tuple(found.values())


def _with_later(held: Reserved, holds: Sequence[Hold], manager: ReservationManager, state: CycleState) -> Reserved:
    """With what its windows would come to that are too far ahead to be held."""
    ahead = manager.of(held.reservation)
    later = _outcome(ahead, state)
    if not holds[0].levels:
        held = structs.replace(later, targets={}, preview=later.targets, warm=None, unplaced=0, stranded=0, reason="")
    if later.unplaced <= held.unplaced:
        return held
    room = min(sum(hold.held.layers[-1].counts.values()) for hold in ahead if hold.held.unplaced)
    windows = holds[0].schedule.later
    windows = [window for window in windows if window.units > room] or windows
    others = [hold.schedule for hold in manager.holds if hold not in ahead and not hold.schedule.is_always]
    # One that meets another reservation's window is short for certain.
    first = next((w for w in windows if any(other.count_at(w.start) for other in others)), windows[0])
    reason = f"from {format_time(first.start, first.offset)}: {later.reason}"
    return structs.replace(held, unplaced=later.unplaced, reason=reason)


def _outcome(holds: Sequence[Hold], state: CycleState) -> Reserved:
    """Of the holds of one reservation."""
    reservation, schedule, names = holds[0].reservation, holds[0].schedule, state.fleet.names
    shown, claimed = total(hold.shown for hold in holds), 0
    for hold in holds:
        taken = sum(hold.held.claimed.values()) if hold.levels else 0
        claimed += (
            min(taken, schedule.count or max(hold.levels, default=0)) if reservation.spec.mode == "Booking" else taken
        )
    layers = [layer for hold in holds if (layer := hold.held.at(schedule.count or max(hold.levels, default=0)))]
    idle = [share for layer in layers for share in _node_shares(layer, state.ledger)]
    nodes, costs = sum(share for share, _ in idle), [share * price for share, price in idle if price is not None]
    peak = {node for hold in holds for layer in hold.held.layers[-1:] for node in layer.nodes.tolist()}
    busiest = max(
        (w for w in schedule.windows if w.units == (schedule.count or max(holds[0].levels, default=0))),
        key=lambda w: -w.start,
        default=None,
    )
    hours = (busiest.end - max(schedule.now, busiest.start - schedule.lead)) / 3600 if busiest and layers else None
    warm = total(hold.warm | _buffered(hold, state) for hold in holds)
    gone = {names[target]: count for target, count in shown.items() if state.fleet.unknown[target]}
    reason = next((hold.held.reason for hold in holds if hold.held.reason), "")
    is_observed = bool(state.inputs.snapshots) and all(names[target] in state.inputs.snapshots for target in shown)
    return Reserved(
        reservation=reservation.ref,
        mode=reservation.spec.mode,
        active=schedule.is_active,
        targets={names[target]: shown[target] for target in sorted(shown)},
        claimed=claimed,
        unplaced=sum(hold.held.unplaced for hold in holds),
        stranded=max(sum(hold.held.stranded for hold in holds), sum(gone.values())),
        reason=reason or (f"its units are on {listed(list(gone))}, which is no longer in the fleet" if gone else ""),
        lead=schedule.lead,
        warm=sum(min(count, warm.get(target, 0)) for target, count in shown.items()) if is_observed or warm else None,
        new_nodes=sum(not state.ledger.nodes.existing[node] for node in peak),
        idle_nodes=round(nodes, 2),
        hourly_cost=round(sum(costs), 2) if costs else None,
        idle_node_hours=None if hours is None else round(nodes * hours, 1),
        idle_cost=round(sum(costs) * hours, 2) if costs and hours is not None else None,
        windows=tuple(
            Window(w.start, w.end, w.units, w.offset, reservation.spec.windows[w.window].zone_name(w))
            for w in schedule.windows[:_MOST_WINDOWS]
        ),
    )


def _buffered(hold: Hold, state: CycleState) -> Counts:
    """A CapacityBuffer has no pods to be ready. Its units are warm where existing nodes have room for them."""
    nodes, layer = state.ledger.nodes, hold.held.at(hold.schedule.count)

    def on_existing(piece: Piece, target: int) -> int:
        spots = layer.spots[piece.name].items() if layer else ()
        return sum(count for node, count in spots if nodes.existing[node] and nodes.target_of[node] == target)

    return {
        target: min(on_existing(piece, target) // piece.replicas for piece in hold.pieces)
        for target in hold.shown
        if state.fleet.names[target] in state.inputs.snapshots and uses_buffers(hold.reservation, target, state)
    }


def _node_shares(layer: Layer, ledger: Ledger) -> Iterator[tuple[float, float | None]]:
    """For each node, how much of it is held, by the most held resource, and its price.

    A node added for it counts whole.
    """
    whole, rows = ledger.row_of.get(WHOLE_NODE, len(layer.amounts)), len(ledger.resources)
    for column, node in enumerate(layer.nodes.tolist()):
        usable, amounts = ledger.usable[:, node].tolist(), layer.amounts[:, column].tolist()
        share = max((amount / most for amount, most in zip(amounts[:rows], usable, strict=True) if most), default=0)
        is_its_own = not ledger.nodes.existing[node] and ledger.occupants[node] == 1
        is_whole = is_its_own or (whole < len(amounts) and amounts[whole] > 0)
        yield 1 if is_whole else min(share, 1), ledger.nodes.pools[ledger.nodes.pool_of[node]].hourly_cost


def quota_notices(holds: Sequence[Hold], claims: Claims, state: CycleState) -> Iterator[Notice]:
    """A quota refuses a claimant before it could take a reserved pod's place."""
    for hold in holds:
        ref, piece = hold.reservation.ref, hold.pieces[0]
        if hold.reservation.spec.claimants.pod_selector and ref.namespace != NAMESPACE:
            arriving = Counter[int]()
            for target, group in claims.pods(hold.reservation):
                arriving[target] += group.pending  # They have their quota already.
            shape = piece.shape._replace(scopes=(("NotBestEffort", ""), ("NotTerminating", "")))
            namespaces = hold.reservation.pod_namespaces
            # With several, nobody knows how the claimants will be shared among them.
            limits = state.ledger.pods(shape, namespaces[0]).cluster_limits if len(namespaces) == 1 else ()
            for quota in (limit for limit in limits if isinstance(limit, ResourceQuota)):
                for target, count in hold.shown.items():
                    if (room := (int(quota.capacity()[target]) + arriving[target]) // piece.replicas) < count:
                        yield Warn.CLAIMANT_QUOTA.about(
                            ref,
                            quota=quota.allowance.quota,
                            cluster=state.fleet.names[target],
                            admitted=room,
                            units=count,
                        )
