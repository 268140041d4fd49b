"""Plans that only the console shows: why a workload is where it is, and what a change would do. Nothing is written."""

from dataclasses import replace
from typing import NamedTuple

from moorage.console.sources import Planned
from moorage.engine.cycle.planner import decide
from moorage.engine.inputs.rules import DRAIN
from moorage.engine.rehearsing.drill import DrillResult, lose_one
from moorage.engine.result.plan import Explanation, Placement, Plan, Usage
from moorage.model.api.inputs import Inputs
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import Manifest, Ref, with_value
from moorage.model.core.units import MAX_COUNT
from moorage.model.workloads.workload import read_workload
from moorage.service.hub_plans import with_taints
from moorage.service.planning import find


class Outcome(NamedTuple):
    """Only what differs from the plan without the change."""

    plan: Plan
    placements: list[Placement]
    usage: list[Usage]


def explained(planned: Planned, ref: Ref) -> Explanation | None:
    decision = planned.decision
    return decide(decision.inputs, replace(decision.options, explain=frozenset([ref]))).explanations.get(ref)


def _outcome(planned: Planned, inputs: Inputs) -> Outcome:
    plan = decide(inputs, planned.decision.options).plan
    earlier = {p.workload: (p.targets, p.preview, p.unplaced, p.stranded) for p in planned.decision.plan.placements}
    differing = [
        p for p in plan.placements if earlier.get(p.workload) != (p.targets, p.preview, p.unplaced, p.stranded)
    ]
    differing.sort(key=lambda placement: not (placement.unplaced or placement.stranded))
    return Outcome(plan, differing, [usage for usage in plan.usage if usage.before != usage.after])


def _check_target(planned: Planned, name: str) -> None:
    if all(target.name != name for target in planned.inputs.targets):
        raise MoorageError(f'no cluster is named "{name}"')


def drained(planned: Planned, name: str) -> Outcome:
    _check_target(planned, name)
    return _outcome(planned, with_taints(planned.inputs, name, lambda taints: [*taints, DRAIN]))


def lost(planned: Planned, name: str) -> DrillResult:
    _check_target(planned, name)
    return lose_one(planned.inputs, planned.decision.options, name)


def scaled(planned: Planned, given: str, replicas: str) -> Outcome:
    inputs = planned.inputs
    if not (replicas.isascii() and replicas.isdecimal() and int(replicas[:20]) <= MAX_COUNT):
        raise MoorageError(f"the replicas must be a whole number from 0 to {MAX_COUNT:,}")
    ref = find(given.strip(), inputs.workloads, "")
    workload, assignment = inputs.workloads[ref], planned.decision.assignments.get(ref)
    pointer = workload.components[0].pointer if len(workload.components) == 1 else None
    if not pointer or workload.is_daemon:
        raise MoorageError(f"{ref} has no single count of replicas")
    if assignment and assignment.has_hpa:
        raise MoorageError(f"an autoscaler sets the replicas of {ref}. `moorage fit` says how many more would fit")
    manifest = Manifest(ref, with_value(workload.manifest.body, pointer, int(replicas)), workload.manifest.origin)
    changed = read_workload(manifest, workload.kind, workload.members)
    reverted = {other: found for other, found in inputs.reverted.items() if other != ref}
    return _outcome(planned, replace(inputs, workloads=inputs.workloads | {ref: changed}, reverted=reverted))
