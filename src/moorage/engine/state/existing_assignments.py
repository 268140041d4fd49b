"""Charges the replicas that Placements record, before anything is decided."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moorage.engine.fit.free_resources import Spots
from moorage.engine.state.building import pod_sets_of, recall
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.evictions import release_evicted
from moorage.engine.state.observed_pods import own_pods
from moorage.engine.state.pod_sets import Counts, DaemonPodSet, GatedPodSet, PodSet, Variant
from moorage.engine.state.workload_info import WorkloadInfo, total, trial
from moorage.model.api.placements import Record, RecordedPods
from moorage.model.core import catalog
from moorage.model.core.objects import Ref, ref_order
from moorage.model.core.selectors import Toleration
from moorage.model.core.units import MAX_COUNT, amounts
from moorage.model.core.warnings import Notice, Warn
from moorage.model.pods.shapes import SLOT, SLOTS, NodeNeeds, Shape, digest_of


class _Existing(NamedTuple):
    record: Record
    pod_sets: list[PodSet]
    priority: int
    # Its pod sets were made from the record, so its notes hold whatever their digest.
    as_recorded: bool


def charge_existing(
    state: CycleState, infos: Mapping[Ref, WorkloadInfo], but: Container[Ref]
) -> tuple[dict[Ref, list[PodSet]], list[Notice]]:
    """Returns the pod sets of the held and orphaned workloads, which are charged as they were recorded."""
    existing, frozen, notices = [], {}, []
    for ref in sorted((ref for ref in state.inputs.records if ref not in but), key=ref_order):
        record, info = state.inputs.records[ref], infos.get(ref)
        if ref in state.inputs.reservations:
            continue
        if record.spec.finished or (info and info.finished):
            existing.append(_Existing(record, [], 0, as_recorded=True))
            continue
        priority = info.rules.spec.priority if info else 0
        if info and not info.paused:
            existing.append(_Existing(record, info.pod_sets, priority, as_recorded=False))
            continue
        pod_sets = frozen[ref] = _recorded_pod_sets(state, record)
        if info:
            _list_like(pod_sets, info.pod_sets)
        if not pod_sets and any(entry.name not in state.inputs.snapshots for entry in record.spec.targets):
            notices.append(Warn.UNKNOWN_SHAPE.about(ref))
        existing.append(_Existing(record, pod_sets, priority, as_recorded=True))

    _charge(state, existing)
    return frozen, notices


def _list_like(recorded: Sequence[PodSet], planned: Sequence[PodSet]) -> None:
    """Others' terms must see the pods of a workload on hold."""
    listings = {pod_set.name: pod_set.variants[0].pods.listings for pod_set in planned}
    for pod_set in recorded:
        if found := listings.get(pod_set.name):
            pod_set.variants = [v._replace(pods=v.pods._replace(listings=found)) for v in pod_set.variants]


def _charge(state: CycleState, existing: Sequence[_Existing]) -> None:
    """What is seen comes first, then what is noted on a node, then the rest."""
    observed = [own for e in existing for own in own_pods(state, e.record, e.pod_sets, as_recorded=e.as_recorded)]
    for own in observed:
        own.charge(with_extras=not state.is_narrowed)
        own.set_limits()
    for entry in (entry for entry in existing if entry.record.spec.preemption):
        for pod_set in entry.pod_sets:
            release_evicted(state, entry.record, pod_set)
    noted = [
        (entry, pod_set)
        for entry in existing
        for pod_set in entry.pod_sets
        if not isinstance(pod_set, DaemonPodSet | GatedPodSet)
    ]
    for entry, pod_set in noted:
        _charge_noted(state, entry, pod_set)
    loose = [
        (entry.priority, pod_set)
        for entry in existing
        for pod_set in entry.pod_sets
        if pod_set.charged != _running(pod_set)
    ]
    loose.sort(key=lambda e: (isinstance(e[1], DaemonPodSet), -e[1].depth, e[0], e[1].precedence()), reverse=True)
    pod_sets = [pod_set for _, pod_set in loose]
    if state.ledger.shortcuts:
        pod_sets = _fill_slots(state, pod_sets)
    tighter, short = _try_packing(state, pod_sets)
    if short and state.ledger.can_add_nodes:
        # The nodes that a changed group would have to add are better than none.
        for entry, pod_set in noted:
            _charge_noted(state, entry, pod_set, outdated_on=short)
    _pack(pod_sets, tighter)
    for own in observed:
        own.excuse(_running, with_extras=not state.is_narrowed)


def _running(pod_set: PodSet) -> Counts:
    return total([pod_set.previous, pod_set.retiring]) if pod_set.retiring else pod_set.previous


def _notes(record: Record, component: str) -> Iterator[tuple[str, RecordedPods]]:
    for entry in record.spec.entries:
        yield from ((entry.name, pods) for pods in entry.pods if pods.component == component)


def _charge_noted(state: CycleState, entry: _Existing, pod_set: PodSet, outdated_on: Container[int] = ()) -> None:
    """A note holds while the pods are the same and the node still exists and is large enough."""
    ledger, running = state.ledger, _running(pod_set)
    for variant in pod_set.variants:
        noted: Spots = {}
        digest = digest_of(variant.pods.shape)
        for name, pods in _notes(entry.record, pod_set.name):
            target = state.fleet.index[name]
            if pod_set.at(target) is variant and (entry.as_recorded or pods.shape == digest):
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
            due = min(running[target], pod_set.limit.get(target, MAX_COUNT)) - pod_set.charged.get(target, 0)
            if (taken := min(count - pod_set.spots.get(node, 0), fits, due - per_target.get(target, 0))) > 0:
                spots[node] = taken
                per_target[target] = per_target.get(target, 0) + taken
        pod_set.add(variant.pods, spots, per_target)


def _fill_slots(state: CycleState, pod_sets: Sequence[PodSet]) -> list[PodSet]:
    """Slots need no packing, so all Tenants are charged in one step. Returns the other pod sets."""
    ledger, others, taken = state.ledger, [], dict[int, int]()
    row = ledger.row_of[SLOTS] if SLOTS in ledger.resources else None
    free = [] if row is None else (ledger.capacity[row] - ledger.used[row]).tolist()
    for pod_set in pod_sets:
        if (
            not free
            or pod_set.variants[0].pods.shape is not SLOT
            or len(pod_set.variants) > 1
            or pod_set.limit
            or pod_set.charged
        ):
            others.append(pod_set)
            continue
        for target, running in _running(pod_set).items():
            if (count := min(running, free[target])) > 0:
                node = ledger.nodes.bounds[target]
                pod_set.charged[target] = pod_set.spots[node] = count
                taken[node] = taken.get(node, 0) + count
                free[target] -= count
    if taken:
        ledger.charge(ledger.pods(SLOT, ""), taken)
    return others


def _pack(pod_sets: Sequence[PodSet], dense_on: Container[int] | None) -> Counts:
    """Says how many found no room. None: densely everywhere."""
    for pod_set in pod_sets:
        running = _running(pod_set)
        for dense in (False, True):
            pod_set.ensure(
                {t: n for t, n in running.items() if (dense_on is None or t in dense_on) == dense}, dense=dense
            )
    return total({t: n - pod_set.charged.get(t, 0) for t, n in _running(pod_set).items()} for pod_set in pod_sets)


def _try_packing(state: CycleState, pod_sets: Sequence[PodSet]) -> tuple[set[int], set[int]]:
    """These pods do run somewhere. So before any is said to lack room, a tighter packing is tried on its target.

    Gives the targets on which that does better, and those on which some lack room even so.
    """
    if len(pod_sets) < 2:
        return set(), set()
    with trial(state.ledger, pod_sets):
        spread = _pack(pod_sets, ())
    if not any(spread.values()):
        return set(), set()
    with trial(state.ledger, pod_sets):
        dense = _pack(pod_sets, None)
    tighter = {target for target, count in dense.items() if count < spread[target]}
    return tighter, {target for target, count in dense.items() if count and spread[target]}


def _recorded_pod_sets(state: CycleState, record: Record) -> list[PodSet]:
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
                only = np.arange(state.fleet.size) == state.fleet.index[entry.name]
                variant, known = (
                    Variant(state.ledger.pods(shape, ref.namespace), pods.replicas),
                    variants.setdefault(pods.component, []),
                )
                if not known or known[0].pods is not variant.pods:
                    known.append(variant._replace(targets=only))
    if not variants and ref.type == catalog.TENANT:
        variants = {"": [Variant(state.ledger.pods(SLOT, ref.namespace), 0)]}
    kind = DaemonPodSet if ref.type == ("apps", "DaemonSet") else PodSet
    pod_sets: list[PodSet] = [kind(state.ledger, name, found, {}) for name, found in variants.items()]
    if not pod_sets and (workload := state.inputs.workloads.get(ref)):
        pod_sets = pod_sets_of(
            state, workload, state.fleet.mask(any(e.name == name for e in entries) for name in state.fleet.names)
        )
    if pod_sets:
        recall(state, pod_sets, record.spec.targets, record.spec.retiring)
    return pod_sets
