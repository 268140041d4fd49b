"""Takes up the evictions of earlier plans. Evicted pods may still run, but their room is the newcomer's."""

from collections.abc import Mapping

from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.placements import Record
from moorage.model.core.objects import Ref


def recall_evictions(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> None:
    victims = [info for info in infos.values() if info.record and info.record.spec.preemption]
    wanting = {str(ref) for ref, info in infos.items() if not info.finished and info.whole(None)} if victims else set()
    for info in victims:
        assert info.record
        evictions, stopping = {}, []
        for name, eviction in info.record.spec.evictions.items():
            if (target := state.fleet.index.get(name)) is None:
                continue
            evictions[target] = eviction
            # Where pods are not observed, only time tells: none is gone in the second in which it was evicted.
            is_fresh = name not in state.inputs.snapshots and eviction.time == state.options.now
            is_seen = target in info.pod_sets[0].retiring or (info.workload.ref, name) in state.pod_owners.stopping
            if is_seen or (is_fresh and eviction.by in wanting):
                stopping.append(target)
        if evictions:
            info.note_evictions(evictions, stopping, state.fleet.size)


def release_evicted(state: CycleState, record: Record, pod_set: PodSet) -> None:
    """For pods that have been charged because they are seen."""
    for name, eviction in record.spec.evictions.items():
        if (target := state.fleet.index.get(name)) is None:
            continue
        staying = pod_set.previous.get(target, 0)
        for node_name, keep in eviction.keep.items():
            node = state.ledger.nodes.find(target, node_name)
            there = 0 if node is None else pod_set.spots.get(node, 0)
            if node is not None and (excess := min(there - keep, pod_set.charged.get(target, 0) - staying)) > 0:
                pod_set.vacate(target, {node: excess})
        pod_set.trim(target, staying)
