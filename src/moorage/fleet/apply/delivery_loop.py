"""The one way from a round of writes to the clusters, for `apply` and the controller alike.

It stores the Placements, gives each cluster's applier its desired state, and opens the gates between clusters.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

from moorage.delivery.change_sets import ChangeSet
from moorage.delivery.copies import Copy
from moorage.delivery.drift import Declared
from moorage.delivery.moves import Awaited
from moorage.delivery.steps import Stage, Step
from moorage.fleet.apply.applier import Applier, Listener
from moorage.fleet.apply.desired_state import Acknowledgement, DesiredState, Recipient, Steps
from moorage.fleet.observe.member import Member
from moorage.model.api.inputs import Kinds
from moorage.model.core.objects import Ref
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

# An applier that was stopped never answers.
_ACKNOWLEDGING_SECONDS = 30
# Between so many, the controller gets to renew its Lease.
_MEMBERS_AT_ONCE = 20


class DeliveryLoop:
    """`objection` has the last word on each step, just before it is taken."""

    def __init__(
        self,
        listener: Listener,
        *,
        objection: Callable[[str, Step], str] = lambda target, step: "",
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self.listener, self._objection, self.check = listener, objection, check
        self.appliers: dict[str, Recipient] = {}
        self._declared: dict[str, Mapping[Ref, Declared]] = {}
        self._generation = 0
        self._kinds: Kinds = BUILT_IN_KINDS
        # By cluster: how many gates wait for a fresh reading of each object.
        self._probes: dict[str, Counter[Ref]] = {}

    def add(self, member: Member) -> Applier:
        """The caller runs the applier."""
        applier = self.appliers[member.name] = Applier(member, self, self.listener, self.check)
        return applier

    def add_remote(self, applier: Recipient) -> None:
        """The same for one that stands for an applier elsewhere."""
        self.appliers[applier.member.name] = applier

    def remove(self, name: str) -> None:
        self.appliers.pop(name, None)
        self._declared.pop(name, None)

    def acknowledgements(self) -> dict[str, Acknowledgement]:
        return {name: applier.acknowledgement for name, applier in self.appliers.items()}

    async def deliver(
        self,
        found: ChangeSet,
        kinds: Kinds,
        *,
        store: Callable[[], Awaitable[set[Ref]]],
        permits: Callable[[str, Step], bool],
        only: Collection[Ref] | None = None,
    ) -> set[Ref]:
        """Intent first: `store` records it, and gives the workloads for which it could not. They are returned.

        With `only`, what is pending for all other objects stays.
        """
        unrecorded = await store()
        doubtful = {ref.namespace for ref in unrecorded} | {""} if unrecorded else set()
        ungated = {ref for refs, objects in found.rollouts.guarded if refs & unrecorded for ref in objects}

        def is_recorded(step: Step) -> bool:
            """Nothing is done for a workload whose Placement is not stored, and nothing near it is taken away."""
            if step.ref in ungated:
                return False
            if step.stage >= Stage.MARK and step.ref.namespace in doubtful:
                return step.stage is Stage.WORKLOAD and (step.leader or step.ref) not in unrecorded
            return True

        self._kinds = kinds
        for number, (name, applier) in enumerate(list(self.appliers.items()), 1):
            if only is None and not number % _MEMBERS_AT_ONCE:
                await asyncio.sleep(0)
            pending, declared = applier.acknowledgement.pending, found.declared.get(name)
            if only is not None and not (pending or declared or found.steps.get(name)):
                continue
            if declared is not None and (only is None or name in self._declared):
                self._declared[name] = declared if only is None else {**self._declared[name], **declared}
            kept = [] if only is None else [step for step in pending.values() if step.ref not in only]
            due = (step for step in found.steps.get(name, ()) if is_recorded(step) and permits(name, step))
            self._publish(name, _by_key([*kept, *due]))
        return unrecorded

    def withdraw(self) -> None:
        """Drops every step that has not been started, and ends the repair of drift."""
        for name in self.appliers:
            self._declared[name] = {}
            self._publish(name, {})

    def _publish(self, name: str, steps: Steps) -> int:
        self._generation += 1
        probes = frozenset(self._probes.get(name, ()))
        self.appliers[name].accept(DesiredState(self._generation, steps, self._kinds, probes, self._declared.get(name)))
        return self._generation

    def objection(self, target: str, step: Step) -> str:
        return self._objection(target, step)

    async def closed_gate(self, step: Step) -> str:
        """A source shrinks only on its destinations' word, given after it has asked."""
        for goal in step.awaits:
            if goal.target not in self.appliers:
                return f"{goal.target} has left the fleet"
            if blocker := await self._blocker(goal):
                return f"{goal.target} is not ready: {blocker}"
        return ""

    async def _blocker(self, goal: Awaited) -> str:
        applier, ref = self.appliers[goal.target], goal.workload.ref
        if isinstance(reading := await self.read(goal.target, ref), str):
            return reading
        return goal.blocker(applier.member.own | {ref: reading} if reading else {})

    async def read(self, name: str, ref: Ref, seconds: float = _ACKNOWLEDGING_SECONDS) -> Copy | str | None:
        """By the word of the member's API server: the fleet's copy, none, or why that cannot be told."""
        applier, probes = self.appliers[name], self._probes.setdefault(name, Counter())
        probes[ref] += 1
        try:
            generation = self._publish(name, applier.acknowledgement.pending)
            async with asyncio.timeout(seconds):
                return (await applier.probed(generation)).readings[ref]
        except TimeoutError:
            return "it does not answer"
        finally:
            probes -= Counter([ref])


def _by_key(steps: Iterable[Step]) -> Steps:
    return {(step.ref, step.verb): step for step in steps}
