"""Copies the working state of one workload into its immutable `Assignment`."""

from moorage.engine.commit.surges import without_surge
from moorage.engine.result.assignments import NOTHING, AssignedPods, Assignment, Replicas
from moorage.engine.result.plan import Placement
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import Counts, DaemonPodSet, PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.objects import Ref

_NOWHERE: frozenset[str] = frozenset()


def assignment_of(info: WorkloadInfo, placement: Placement, group: Ref | None, state: CycleState) -> Assignment:
    fleet, rules = state.fleet, info.rules
    counts = fleet.named(info.counts()) if info.paused else placement.targets
    charged = sum(info.pod_sets[0].charged.values())
    return Assignment(
        workload=info.workload,
        policy=rules.policy,
        digest=rules.digest,
        record=info.record,
        pod_sets=tuple([_pods(info, pod_set, counts, state) for pod_set in info.pod_sets]),
        counts=counts,
        wanted=info.whole(None),
        unplaced=info.unplaced + info.withheld,
        stranded=frozenset(fleet.names[target] for target in info.stranded) if info.stranded else _NOWHERE,
        group=group,
        for_shards=rules.for_shards,
        is_divided=info.is_divided,
        paused=bool(info.paused),
        reserved=info.reserved,
        finished=info.finished,
        has_data=info.has_data,
        rebalancing=info.rebalancing,
        without_surge=frozenset(fleet.names[t] for t in tight) if (tight := without_surge(info)) else _NOWHERE,
        is_moving=charged > sum(counts.values()),
        counts_two_revisions=info.counts_two_revisions,
        autoscaler=info.autoscaler,
        has_hpa=info.has_hpa,
        foreign_hpa=info.foreign_hpa,
        autoscaled=fleet.named(info.autoscaled) if info.autoscaled else NOTHING,
        ceilings=fleet.named(info.ceilings) if info.ceilings else NOTHING,
        evictions={fleet.names[t]: found for t, found in info.evictions.items()} if info.evictions else NOTHING,
        queued_at=info.queued_at,
    )


def _pods(info: WorkloadInfo, pod_set: PodSet, of_all: Replicas, state: CycleState) -> AssignedPods:
    fleet = state.fleet

    def named(counts: Counts) -> Replicas:
        return fleet.named(counts) if counts else NOTHING

    counts = of_all if len(info.pod_sets) == 1 else named(pod_set.count)
    is_unchanged = pod_set.previous == pod_set.count
    surplus = {} if is_unchanged and not pod_set.retiring else info.lingering(pod_set, grow_only=True)
    present = (*pod_set.count, *pod_set.previous, *pod_set.retiring) if len(pod_set.variants) > 1 else ()
    return AssignedPods(
        name=pod_set.name,
        counts=counts,
        previous=counts if is_unchanged else named(pod_set.previous),
        was_retiring=named(pod_set.retiring),
        surplus=named(surplus),
        retiring=named(info.lingering(pod_set, grow_only=state.options.grow_only)) if surplus else NOTHING,
        shape=pod_set.variants[0].pods.shape,
        other_shapes={fleet.names[target]: pod_set.at(target).pods.shape for target in present} or NOTHING,
        nodes=_nodes(pod_set, state) if state.options.with_nodes else NOTHING,
    )


def _nodes(pod_set: PodSet, state: CycleState) -> dict[str, dict[str, int]]:
    nodes, found = state.ledger.nodes, dict[str, dict[str, int]]()
    for node in () if isinstance(pod_set, DaemonPodSet) else sorted(pod_set.spots):
        found.setdefault(state.fleet.names[nodes.target_of[node]], {})[nodes.name(node)] = pod_set.spots[node]
    return found
