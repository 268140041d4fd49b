"""A plan with its workings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from moorage.engine.holdings import Holding, total
from moorage.engine.parts import Counts, Part
from moorage.engine.reserving.holds import Hold
from moorage.engine.reserving.keeper import Keeper
from moorage.engine.results import Explanation, Placement, Plan
from moorage.engine.scene import Scene
from moorage.model.objects import Ref
from moorage.model.warnings import Notice


@dataclass(frozen=True)
class Decision:
    """A plan with its workings, from which copies and records are made. `order` is the order of charging."""

    plan: Plan
    scene: Scene
    holdings: Mapping[Ref, Holding]
    explanations: Mapping[Ref, Explanation]
    order: Sequence[Ref]
    keeper: Keeper
    # Owners of reserved pods, each with a target that they are leaving and on which they stay for now.
    warming: Collection[tuple[str, str]] = ()
    # For each workload, the targets on which replicas that the plan takes away are to stay for now.
    kept: Mapping[Ref, Collection[int]] = field(default_factory=dict)

    @cached_property
    def _warnings(self) -> Mapping[object, list[Notice]]:
        found: dict[object, list[Notice]] = {}
        for notice in self.plan.warnings:
            found.setdefault(notice.subject, []).append(notice)
        return found

    def warnings_about(self, subject: Ref) -> Sequence[Notice]:
        return self._warnings.get(subject, ())

    @cached_property
    def holds(self) -> Mapping[Ref, Sequence[Hold]]:
        return {ref: self.keeper.of(ref) for ref in self.scene.inputs.reservations}

    def lingering(self, holding: Holding, part: Part) -> Counts:
        """The replicas that are `retiring`."""
        lingering = holding.lingering(part, grow_only=self.scene.options.grow_only)
        if kept := self.kept.get(holding.workload.ref):
            return lingering | {t: n for t, n in holding.lingering(part, grow_only=True).items() if t in kept}
        return lingering

    def keeping(self, kept: Mapping[Ref, Collection[int]]) -> "Decision":
        decision = replace(self, kept=kept)

        def updated(placement: Placement) -> Placement:
            holding = self.holdings[placement.workload]
            counts = total(decision.lingering(holding, part) for part in holding.parts)
            return structs.replace(placement, retiring=self.scene.fleet.named(counts))

        placements = tuple(updated(p) if p.workload in kept else p for p in self.plan.placements) if kept else None
        return replace(decision, plan=replace(self.plan, placements=placements)) if placements else decision
