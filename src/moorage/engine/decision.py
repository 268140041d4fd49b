"""The engine's result: a plan, and all that is needed to carry it out. Nothing in it changes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from moorage.engine.inputs.loads import ShardLoad
from moorage.engine.inputs.resolver import Resolver
from moorage.engine.options import Options
from moorage.engine.result.assignments import AssignedPods, Assignment, Replicas, ReservationAssignment, summed
from moorage.engine.result.plan import Explanation, Placement, Plan
from moorage.model.api.inputs import Inputs
from moorage.model.core.objects import Ref, natural
from moorage.model.core.warnings import Notice


@dataclass(frozen=True, kw_only=True)
class Decision:
    plan: Plan
    options: Options
    resolver: Resolver
    assignments: Mapping[Ref, Assignment]
    reservations: Mapping[Ref, ReservationAssignment]
    explanations: Mapping[Ref, Explanation]
    loads: Mapping[str, ShardLoad]
    # The order in which workloads got their room.
    order: Sequence[Ref]
    # Whether it is of a few workloads only, and says nothing of the others or of whole targets.
    is_incremental: bool
    # Owners of placeholders, each with a target that they are leaving and on which they stay for now.
    warming: Collection[tuple[str, str]] = ()
    # For each workload, the targets on which replicas that the plan takes away are to stay for now.
    kept: Mapping[Ref, Collection[str]] = field(default_factory=dict)

    @property
    def inputs(self) -> Inputs:
        return self.resolver.inputs

    @cached_property
    def _warnings(self) -> Mapping[object, list[Notice]]:
        found: dict[object, list[Notice]] = {}
        for notice in self.plan.warnings:
            found.setdefault(notice.subject, []).append(notice)
        return found

    def warnings_about(self, subject: Ref) -> Sequence[Notice]:
        return self._warnings.get(subject, ())

    def retiring(self, assignment: Assignment, pods: AssignedPods) -> Replicas:
        if kept := self.kept.get(assignment.workload.ref):
            return {**pods.retiring, **{target: count for target, count in pods.surplus.items() if target in kept}}
        return pods.retiring

    def keeping(self, kept: Mapping[Ref, Collection[str]]) -> "Decision":
        """The same, but with these workloads' surplus on these targets left running."""
        decision = replace(self, kept=kept)
        if not kept:
            return decision

        def updated(placement: Placement) -> Placement:
            assignment = self.assignments[placement.workload]
            counts = summed(decision.retiring(assignment, pods) for pods in assignment.pod_sets)
            return structs.replace(placement, retiring={name: counts[name] for name in sorted(counts, key=natural)})

        placements = tuple(updated(p) if p.workload in kept else p for p in self.plan.placements)
        return replace(decision, plan=replace(self.plan, placements=placements))
