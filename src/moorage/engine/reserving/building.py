"""Builds each reservation's working state from its spec, its Placement and its observed pods."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from moorage.engine.fit.free_resources import Spots
from moorage.engine.inputs.rules import Rules
from moorage.engine.reserving.holds import Held, Hold, Layer
from moorage.engine.reserving.lead_times import lead_time
from moorage.engine.reserving.schedule import Schedule
from moorage.engine.reserving.units import pieces_of
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_owners import ObservedWorkload
from moorage.model.api.placements import RecordedTarget
from moorage.model.api.policies import Policy
from moorage.model.api.reservations import (
    COMPONENT,
    MOST_COMPOUND_UNITS,
    MOST_UNITS,
    NAMESPACE,
    Reservation,
    component_label,
)
from moorage.model.api.reserved_units import Piece, is_compound
from moorage.model.api.snapshots import PodGroup
from moorage.model.core.errors import FieldError, InputError
from moorage.model.core.objects import natural
from moorage.model.core.selectors import Requirement
from moorage.model.pods.shapes import digest_of

_NOTHING = np.zeros(0, np.int64)


def holds_of(reservation: Reservation, state: CycleState) -> Iterator[Hold]:
    """Raises InputError."""
    pieces, fleet, everywhere = pieces_of(reservation, state), state.fleet, _rules(reservation.policy, state)
    lead, notices = lead_time(reservation, pieces, everywhere.selected, state)
    schedule = Schedule(reservation, state.inputs, state.options.now, lead)
    schedule.notices += notices
    if (
        is_compound(pieces)
        and max(*(count for _, count in schedule.steps), *(o.units for o in schedule.later), 0) > MOST_COMPOUND_UNITS
    ):
        cause = f"it passes the limit of {MOST_COMPOUND_UNITS:,} units of several pods"
        raise InputError(reservation.manifest.problems(FieldError(cause, "Reserve fewer.", "spec", "count")))
    for piece in pieces:
        state.ledger.pods(
            piece.shape, NAMESPACE
        )  # The ledger must know its host ports before observed pods are charged.
    record, seen = state.inputs.records.get(reservation.ref), state.pod_owners.own.get(reservation.ref, {})
    entries = {entry.name: entry for entry in record.spec.targets} if record else {}
    if record is None:
        entries = {name: RecordedTarget(name, _units(observed, pieces, "count")) for name, observed in seen.items()}
    key = reservation.spec.per

    def value_of(target: int) -> str | None:
        return fleet.targets[target].labels.get(key) if key else ""

    values = {value for t in everywhere.selected.nonzero()[0].tolist() if (value := value_of(t)) is not None} or {""}
    for value in [*sorted(values, key=natural), None]:
        names = [
            n for n in sorted(entries) if (found if (found := value_of(fleet.index[n])) in values else None) == value
        ]
        if value is None and not names:
            return
        rules = _rules(_narrowed(reservation.policy, key, value or ""), state) if key else everywhere
        hold = Hold(reservation, schedule, pieces, rules, is_wanted=value is not None)
        hold.start = _start(hold, state, [entries[name] for name in names], seen)
        hold.rebalancing = bool(names) and (
            state.options.rebalance or bool(record and record.spec.policy.digest not in ("", rules.digest))
        )
        for name in (name for name in names if name in seen):
            hold.warm[fleet.index[name]] = _units(seen[name], pieces, "ready")
            if any(group.stuck for group in seen[name].groups):
                hold.limit[fleet.index[name]] = _units(seen[name], pieces, "unstuck")
        yield hold


def _rules(policy: Policy, state: CycleState) -> Rules:
    return Rules(policy, state.fleet, for_shards=False, now=state.options.now, drain=state.options.drain)


def _narrowed(policy: Policy, key: str, value: str) -> Policy:
    targets = policy.spec.targets
    terms = (*targets.selector.match_expressions, Requirement(key, "In", (value,)))
    targets = structs.replace(targets, selector=structs.replace(targets.selector, match_expressions=terms))
    return Policy(policy.manifest, structs.replace(policy.spec, targets=targets))


def _groups(observed: ObservedWorkload | None, piece: Piece) -> list[PodGroup]:
    return [g for g in observed.groups if g.labels.get(COMPONENT) == component_label(piece.name)] if observed else []


def _units(observed: ObservedWorkload, pieces: Sequence[Piece], measure: str) -> int:
    """How many whole units the pods of some state make."""
    return min(sum(getattr(group, measure) for group in _groups(observed, piece)) // piece.replicas for piece in pieces)


def _start(hold: Hold, state: CycleState, entries: Sequence[RecordedTarget], seen: dict[str, ObservedWorkload]) -> Held:
    index, nodes = state.fleet.index, state.ledger.nodes

    def layer(count: int) -> Layer:
        notes: dict[str, Spots] = {piece.name: {} for piece in hold.pieces}
        counts = {}
        for entry in entries:
            target, level = index[entry.name], next((level for level in entry.levels if level.count == count), None)
            counts[target] = level.replicas if level else entry.replicas
            for piece in hold.pieces:
                named = [p.nodes for p in entry.pods if (p.component, p.shape) == (piece.name, digest_of(piece.shape))]
                named = [level.nodes.get(piece.name, {})] if level and named else named
                named = [group.nodes for group in _groups(seen.get(entry.name), piece)] or named
                for name, pods in (item for found in named for item in found.items()):
                    if (node := nodes.find(target, name)) is not None:
                        notes[piece.name][node] = notes[piece.name].get(node, 0) + pods
        return Layer(count, counts, notes, _NOTHING, _NOTHING)

    levels = sorted({level.count for entry in entries for level in entry.levels}) or [MOST_UNITS]
    return (
        Held(tuple(map(layer, levels)), {index[entry.name]: entry.claimed or 0 for entry in entries})
        if entries
        else Held()
    )
