"""Charging what is already placed, before anything is decided."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moorage.engine.fit.free_resources import Spots
from moorage.engine.state.building import parts_of, recall
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.observed_pods import own_pods
from moorage.engine.state.pod_sets import Counts, DaemonPart, GatedPart, Part, Variant
from moorage.engine.state.workload_info import Holding, total, trial
from moorage.model.api.placements import Record, RecordedPods
from moorage.model.core import catalog
from moorage.model.core.objects import Ref, ref_order
from moorage.model.core.selectors import Toleration
from moorage.model.core.units import MAX_COUNT, amounts
from moorage.model.core.warnings import Notice, Warn
from moorage.model.pods.shapes import SLOT, SLOTS, NodeNeeds, Shape, digest_of


class _Standing(NamedTuple):
    record: Record
    parts: list[Part]
    priority: int
    # Its parts were made from the record, so its notes hold whatever their digest.
    as_recorded: bool


def charge_standing(
    scene: Scene, holdings: Mapping[Ref, Holding], but: Container[Ref]
) -> tuple[dict[Ref, list[Part]], list[Notice]]:
    """Returns the parts of the held and orphaned workloads, which are charged as they were recorded."""
    standing, frozen, notices = [], {}, []
    for ref in sorted((ref for ref in scene.inputs.records if ref not in but), key=ref_order):
        record, holding = scene.inputs.records[ref], holdings.get(ref)
        if ref in scene.inputs.reservations:
            continue
        if record.spec.finished or (holding and holding.finished):
            standing.append(_Standing(record, [], 0, as_recorded=True))
            continue
        priority = holding.rules.spec.priority if holding else 0
        if holding and not holding.paused:
            standing.append(_Standing(record, holding.parts, priority, as_recorded=False))
            continue
        parts = frozen[ref] = _recorded_parts(scene, record)
        if not parts and any(entry.name not in scene.inputs.snapshots for entry in record.spec.targets):
            notices.append(Warn.UNKNOWN_SHAPE.about(ref))
        standing.append(_Standing(record, parts, priority, as_recorded=True))

    _charge(scene, standing)
    return frozen, notices


def _charge(scene: Scene, standing: Sequence[_Standing]) -> None:
    """What is seen comes first, then what is noted on a node, then the rest."""
    observed = [own for e in standing for own in own_pods(scene, e.record, e.parts, as_recorded=e.as_recorded)]
    for own in observed:
        own.charge(with_extras=not scene.is_narrowed)
        own.set_limits()
    noted = [
        (entry, part) for entry in standing for part in entry.parts if not isinstance(part, DaemonPart | GatedPart)
    ]
    for entry, part in noted:
        _charge_noted(scene, entry, part)
    loose = [(entry.priority, part) for entry in standing for part in entry.parts if part.charged != _running(part)]
    loose.sort(key=lambda e: (isinstance(e[1], DaemonPart), e[0], e[1].variants[0].pods.size), reverse=True)
    parts = [part for _, part in loose]
    if scene.ledger.shortcuts:
        parts = _fill_slots(scene, parts)
    tighter, short = _try_packing(scene, parts)
    if short and scene.ledger.can_buy:
        # The nodes that a changed group would have to add are better than none.
        for entry, part in noted:
            _charge_noted(scene, entry, part, outdated_on=short)
    _pack(parts, tighter)
    for own in observed:
        own.excuse(_running, with_extras=not scene.is_narrowed)


def _running(part: Part) -> Counts:
    return total([part.previous, part.retiring]) if part.retiring else part.previous


def _notes(record: Record, component: str) -> Iterator[tuple[str, RecordedPods]]:
    for entry in record.spec.entries:
        yield from ((entry.name, pods) for pods in entry.pods if pods.component == component)


def _charge_noted(scene: Scene, entry: _Standing, part: Part, outdated_on: Container[int] = ()) -> None:
    """A note holds while the pods are the same and the node still exists and is large enough."""
    ledger, running = scene.ledger, _running(part)
    for variant in part.variants:
        noted: Spots = {}
        digest = digest_of(variant.pods.shape)
        for name, pods in _notes(entry.record, part.name):
            target = scene.fleet.index[name]
            if part.at(target) is variant and (entry.as_recorded or pods.shape == digest):
                for node_name, count in pods.nodes.items():
                    if (node := ledger.nodes.find(target, node_name, outdated=target in outdated_on)) is not None:
                        noted[node] = noted.get(node, 0) + count
        if not noted:
            continue
        nodes = np.fromiter(noted, np.int64, len(noted))
        spots: Spots = {}
        per_target: Counts = {}
        room, targets = ledger.holds(variant.pods, nodes).tolist(), ledger.nodes.target_of[nodes].tolist()
        for (node, count), fits, target in zip(noted.items(), room, targets, strict=True):
            due = min(running[target], part.limit.get(target, MAX_COUNT)) - part.charged.get(target, 0)
            if (taken := min(count - part.spots.get(node, 0), fits, due - per_target.get(target, 0))) > 0:
                spots[node] = taken
                per_target[target] = per_target.get(target, 0) + taken
        part.add(variant.pods, spots, per_target)


def _fill_slots(scene: Scene, parts: Sequence[Part]) -> list[Part]:
    """Slots need no packing, so all Tenants are charged in one step. Returns the other parts."""
    ledger, others, taken = scene.ledger, [], dict[int, int]()
    row = ledger.row_of[SLOTS] if SLOTS in ledger.resources else None
    free = [] if row is None else (ledger.capacity[row] - ledger.used[row]).tolist()
    for part in parts:
        if not free or part.variants[0].pods.shape is not SLOT or len(part.variants) > 1 or part.limit or part.charged:
            others.append(part)
            continue
        for target, running in _running(part).items():
            if (count := min(running, free[target])) > 0:
                node = ledger.nodes.bounds[target]
                part.charged[target] = part.spots[node] = count
                taken[node] = taken.get(node, 0) + count
                free[target] -= count
    if taken:
        ledger.charge(ledger.pods(SLOT, ""), taken)
    return others


def _pack(parts: Sequence[Part], dense_on: Container[int] | None) -> Counts:
    """Says how many found no room. None: densely everywhere."""
    for part in parts:
        running = _running(part)
        for dense in (False, True):
            part.ensure({t: n for t, n in running.items() if (dense_on is None or t in dense_on) == dense}, dense=dense)
    return total({t: n - part.charged.get(t, 0) for t, n in _running(part).items()} for part in parts)


def _try_packing(scene: Scene, parts: Sequence[Part]) -> tuple[set[int], set[int]]:
    """These pods do run somewhere. So before any is said to lack room, a tighter packing is tried on its target.

    Gives the targets on which that does better, and those on which some lack room even so.
    """
    if len(parts) < 2:
        return set(), set()
    with trial(scene.ledger, parts):
        spread = _pack(parts, ())
    if not any(spread.values()):
        return set(), set()
    with trial(scene.ledger, parts):
        dense = _pack(parts, None)
    tighter = {target for target, count in dense.items() if count < spread[target]}
    return tighter, {target for target, count in dense.items() if count and spread[target]}


def _recorded_parts(scene: Scene, record: Record) -> list[Part]:
    ref, entries = record.workload, record.spec.entries
    variants: dict[str, list[Variant]] = {}
    for entry in entries:
        for pods in entry.pods:
            if pods.requests:
                anywhere = NodeNeeds(tolerations=(Toleration(operator="Exists"),))
                requests, limits = (
                    tuple(sorted((r, n) for r, n in amounts(q).items() if n)) for q in (pods.requests, pods.limits)
                )
                shape = Shape(
                    requests,
                    limits,
                    anywhere,
                    scopes=tuple((scope, "") for scope in ("NotBestEffort", "NotTerminating")),
                )
                only = np.arange(scene.fleet.size) == scene.fleet.index[entry.name]
                variant, known = (
                    Variant(scene.ledger.pods(shape, ref.namespace), pods.replicas),
                    variants.setdefault(pods.component, []),
                )
                if not known or known[0].pods is not variant.pods:
                    known.append(variant._replace(targets=only))
    if not variants and ref.type == catalog.TENANT:
        variants = {"": [Variant(scene.ledger.pods(SLOT, ref.namespace), 0)]}
    kind = DaemonPart if ref.type == ("apps", "DaemonSet") else Part
    parts: list[Part] = [kind(scene.ledger, name, found, {}) for name, found in variants.items()]
    if not parts and (workload := scene.inputs.workloads.get(ref)):
        parts = parts_of(
            scene, workload, scene.fleet.mask(any(e.name == name for e in entries) for name in scene.fleet.names)
        )
    if parts:
        recall(scene, parts, record.spec.targets, record.spec.retiring)
    return parts
