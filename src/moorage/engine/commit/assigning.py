"""Copies the working state of one workload into its immutable `Assignment`."""

from moorage.engine.result.assignments import NOTHING, AssignedPods, Assignment, Replicas
from moorage.engine.result.plan import Placement
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.pod_sets import Counts, DaemonPart, Part
from moorage.engine.state.workload_info import Holding
from moorage.model.core.objects import Ref

_NOWHERE: frozenset[str] = frozenset()


def assignment_of(holding: Holding, placement: Placement, group: Ref | None, scene: Scene) -> Assignment:
    fleet, rules = scene.fleet, holding.rules
    counts = fleet.named(holding.counts()) if holding.paused else placement.targets
    charged = sum(holding.parts[0].charged.values())
    return Assignment(
        workload=holding.workload,
        policy=rules.policy,
        digest=rules.digest,
        record=holding.record,
        pod_sets=tuple([_pods(holding, part, counts, scene) for part in holding.parts]),
        counts=counts,
        wanted=holding.whole(None),
        unplaced=holding.unplaced,
        stranded=frozenset(fleet.names[target] for target in holding.stranded) if holding.stranded else _NOWHERE,
        group=group,
        for_shards=rules.for_shards,
        is_divided=holding.is_divided,
        paused=bool(holding.paused),
        reserved=holding.reserved,
        finished=holding.finished,
        has_data=holding.has_data,
        rebalancing=holding.rebalancing,
        is_moving=charged > sum(counts.values()),
        autoscaler=holding.autoscaler,
        has_hpa=holding.has_hpa,
        foreign_hpa=holding.foreign_hpa,
        autoscaled=fleet.named(holding.autoscaled) if holding.autoscaled else NOTHING,
    )


def _pods(holding: Holding, part: Part, of_all: Replicas, scene: Scene) -> AssignedPods:
    fleet = scene.fleet

    def named(counts: Counts) -> Replicas:
        return fleet.named(counts) if counts else NOTHING

    counts = of_all if len(holding.parts) == 1 else named(part.count)
    is_unchanged = part.previous == part.count
    surplus = {} if is_unchanged and not part.retiring else holding.lingering(part, grow_only=True)
    present = (*part.count, *part.previous, *part.retiring) if len(part.variants) > 1 else ()
    return AssignedPods(
        name=part.name,
        counts=counts,
        previous=counts if is_unchanged else named(part.previous),
        was_retiring=named(part.retiring),
        surplus=named(surplus),
        retiring=named(holding.lingering(part, grow_only=scene.options.grow_only)) if surplus else NOTHING,
        shape=part.variants[0].pods.shape,
        other_shapes={fleet.names[target]: part.at(target).pods.shape for target in present} or NOTHING,
        nodes=_nodes(part, scene) if scene.options.with_nodes else NOTHING,
    )


def _nodes(part: Part, scene: Scene) -> dict[str, dict[str, int]]:
    nodes, found = scene.ledger.nodes, dict[str, dict[str, int]]()
    for node in () if isinstance(part, DaemonPart) else sorted(part.spots):
        found.setdefault(scene.fleet.names[nodes.target_of[node]], {})[nodes.name(node)] = part.spots[node]
    return found
