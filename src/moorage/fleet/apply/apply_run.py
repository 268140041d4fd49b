"""Drives the delivery loop for `moorage apply`, until all is ready or time is up."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from moorage.delivery.change_sets import ChangeSet, SyncPlan
from moorage.delivery.readiness import readiness
from moorage.delivery.rollouts.status import Rollouts
from moorage.delivery.steps import Blocker, Prospect, Stage, Step
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.fleet.apply.desired_state import Cause
from moorage.fleet.apply.rollout_watch import RolloutWatch, pod_failures
from moorage.fleet.apply.survey import Survey
from moorage.kube.tasks import alongside, together, until
from moorage.model.api.reservations import NAMESPACE
from moorage.model.api.rollout_states import Phase
from moorage.model.api.snapshots import scale_key
from moorage.model.core.objects import Ref, natural

DEFAULT_TIMEOUT = 300
# The least time that writes get, however short the timeout: that only limits waiting.
_WRITING_SECONDS = 30


class Unfinished(NamedTuple):
    """`cause` tells whether waiting may help."""

    target: str
    object: Ref | None
    message: str
    cause: Cause
    awaits_pods: bool = False
    is_failed_rollout: bool = False


class ApplyRun:
    """Only the deletions that were `approved` are made, whatever turns up later."""

    def __init__(
        self,
        sync_plan: SyncPlan,
        survey: Survey,
        approved: Collection[tuple[str, Ref]],
        done: Callable[[str, Step], None],
        waiting: Callable[[list[Unfinished]], None],
        tell: Callable[[str], None],
    ) -> None:
        self._sync_plan, self._survey, self._approved = sync_plan, survey, approved
        self._done, self._waiting = done, waiting
        self._members = {name: member for name, member in survey.members.items() if member.is_current}
        self._unknown_at_first = {name: list(member.unknown.values()) for name, member in self._members.items()}
        self._wake = asyncio.Event()
        self._last_write, self._has_moves = 0.0, False
        self._delivery = DeliveryLoop(self)
        self._watch = RolloutWatch(self._members, self._wake.set, tell)
        self._is_rolling_out = False

    def step_stirred(self, step: Step) -> None:
        self._wake.set()

    def step_done(self, target: str, step: Step) -> None:
        self._last_write = asyncio.get_running_loop().time()
        self._wake.set()
        self._done(target, step)

    async def run(self, timeout: float | None) -> list[Unfinished]:
        """Without a `timeout`, a rollout takes the time that its deadlines and soaks need."""
        for member in self._members.values():
            member.on_copy = lambda ref, old, new: self._wake.set()
            member.follow(with_facts=False)
        appliers = [self._delivery.add(member) for member in self._members.values()]
        helpers = (self._watch.checks.run(), self._watch.read_pods())
        unfinished = await alongside(self._rounds(timeout), [*(applier.run() for applier in appliers), *helpers])
        return await together(map(self._diagnosed, unfinished))

    async def _rounds(self, timeout: float | None) -> list[Unfinished]:
        clock = asyncio.get_running_loop().time
        started = self._last_write = clock()
        while True:
            before, unfinished = clock(), await self._round()
            started = clock() if timeout is None and self._is_rolling_out else started
            is_late = clock() > started + (DEFAULT_TIMEOUT if timeout is None else timeout)
            acknowledged = self._delivery.acknowledgements().values()
            pending = [entry for entry in unfinished if entry.cause in (Cause.WAITING, Cause.FAILING)]
            is_writing = clock() < self._last_write + _WRITING_SECONDS and any(
                ref not in ack.delays for ack in acknowledged for ref, _ in ack.pending
            )
            is_idle = not any(ack.under_way for ack in acknowledged)
            if (is_idle and not pending) or (is_late and not is_writing):
                return unfinished
            if pending:
                self._waiting(pending)
            took = clock() - before
            await asyncio.sleep(max(0.05, 8 * took))  # Rounds must leave time for the writes.
            while self._is_busy() and clock() < before + 50 * took:
                await asyncio.sleep(0.05)
            await until(self._wake, 1)

    def _is_busy(self) -> bool:
        """Whether writes are under way, and no move or delay waits for what another round would find."""
        acks = self._delivery.acknowledgements().values()
        return any(ack.under_way for ack in acks) and not (self._has_moves or any(ack.delays for ack in acks))

    async def _round(self) -> list[Unfinished]:
        state = self._survey.state
        found = self._sync_plan.next_change_set(self._survey.inventory(), self._watch.evidence())
        self._is_rolling_out = found.rollouts.is_timed
        self._has_moves = bool(found.moves) or any(found.blockers.values())

        async def store() -> set[Ref]:
            state.kinds |= {step.ref.type for steps in found.steps.values() for step in steps}
            state.revisions |= found.rollouts.revisions
            state.save(list(found.records.values()))
            self._watch.take(found.rollouts)
            return set()

        await self._delivery.deliver(
            found, self._sync_plan.decision.inputs.kinds, store=store, permits=self._is_approved
        )
        return list(self._unfinished(found))

    def _is_approved(self, name: str, step: Step) -> bool:
        """A hook is deleted as a part of running it."""
        return step.verb not in ("retire", "delete") or step.stage is Stage.HOOK or (name, step.ref) in self._approved

    def _unfinished(self, found: ChangeSet) -> Iterator[Unfinished]:
        hopeless = set()
        for name, member in self._survey.members.items():
            if member.trouble:
                cause = Cause.FAILING if name in self._members else Cause.REFUSED
                yield Unfinished(name, None, f"it cannot be read: {member.trouble}", cause)
            for unknown in () if member.trouble else member.unknown.values():
                cause = Cause.REFUSED if unknown in self._unknown_at_first.get(name, ()) else Cause.FAILING
                yield Unfinished(name, None, unknown.reason, cause)
        for name, conflicts in found.conflicts.items():
            hopeless |= {(name, ref) for ref in conflicts}
            yield from (Unfinished(name, ref, "somebody else made it meanwhile", Cause.REFUSED) for ref in conflicts)
        for name, ack in self._delivery.acknowledgements().items():
            for ref, verb in ack.pending:
                delay = ack.delays.get(ref)
                hopeless |= {(name, ref)} if delay and delay.cause is Cause.REFUSED else set()
                message = f"cannot {verb} it: {delay.message}" if delay else f"to {verb}"
                yield Unfinished(name, ref, message, delay.cause if delay else Cause.WAITING)
            for ref, copy in self._members[name].own.items():
                if copy.is_deleting and (name, ref) in self._approved:
                    yield Unfinished(name, ref, "it is still being deleted", Cause.WAITING)
        refused = set(hopeless)
        lacking = [e for name, blockers in found.blockers.items() for e in self._lacking(name, blockers, refused)]
        yield from self._rolling_out(found.rollouts, refused)
        for ref, status in found.rollouts.statuses.items():
            hopeless |= {(name, ref) for name in status.state.clusters} if status.phase is Phase.HALTED else set()
        yield from self._unready(hopeless)
        yield from lacking
        hopeless |= refused
        for owner, clusters in found.placeholder_readiness.items():
            for name, warm in clusters.items():
                if warm.blocker and name in self._members:
                    is_hopeless = any(n == name and NAMESPACE in (ref.namespace, ref.name) for n, ref in hopeless)
                    yield Unfinished(
                        name, owner, f"it is not warm: {warm.blocker}", Cause.REFUSED if is_hopeless else Cause.WAITING
                    )
        for ref, move in found.moves.items():
            names = sorted(move.sources, key=natural)
            for target, blocker in move.blockers.items():
                is_hopeless = (target, ref) in hopeless or target not in self._members
                message = f"it stays until {target} is ready: {blocker}"
                yield from (
                    Unfinished(name, ref, message, Cause.REFUSED if is_hopeless else Cause.WAITING) for name in names
                )

    def _rolling_out(self, rollouts: Rollouts, refused: set[tuple[str, Ref]]) -> Iterator[Unfinished]:
        """One entry for all that roll out together."""
        told = set()
        for refs, objects in rollouts.guarded:
            ref = min(refs, key=lambda found: (not rollouts.statuses[found].state.awaiting, found))
            status = rollouts.statuses[ref]
            if status.phase is Phase.COMPLETE or status.state.id in told:
                continue
            told.add(status.state.id)
            is_stuck = any(name in status.state.clusters and other in objects for name, other in refused)
            lacks_a_member = not rollouts.is_timed and len(self._members) < len(self._survey.members)
            cause = Cause.WAITING if status.is_running else Cause.STOPPED
            if status.state.failure or (status.is_running and (is_stuck or lacks_a_member)):
                cause = Cause.REFUSED
            yield Unfinished("", ref, status.message, cause, is_failed_rollout=bool(status.state.failure))

    def _lacking(
        self, name: str, blockers: Mapping[Ref, Blocker], hopeless: set[tuple[str, Ref]]
    ) -> Iterator[Unfinished]:
        is_blocked = any(
            d.step.stage is Stage.HOOK and d.cause is Cause.REFUSED
            for d in self._delivery.appliers[name].acknowledgement.delays.values()
        )
        told = set()
        for ref, blocker in blockers.items():
            cause = {Prospect.WAITING: Cause.WAITING, Prospect.FAILED: Cause.REFUSED, Prospect.HELD: Cause.HELD}[
                blocker.prospect
            ]
            if cause is Cause.WAITING and ((name, blocker.subject) in hopeless or (is_blocked and not blocker.subject)):
                cause = Cause.REFUSED
            if cause is not Cause.WAITING:
                hopeless.add((name, ref))
            if blocker not in told:  # The workloads of a release all lack the same.
                told.add(blocker)
                yield Unfinished(name, ref, blocker.message, cause)

    def _unready(self, hopeless: set[tuple[str, Ref]]) -> Iterator[Unfinished]:
        decision = self._sync_plan.decision
        for ref, assignment in decision.assignments.items():
            for name in () if assignment.paused else assignment.counts.keys() - assignment.stranded:
                if (member := self._members.get(name)) and (name, ref) not in hopeless and ref in member.own:
                    found = readiness(member.own[ref], assignment.workload.kind)
                    if found.has_failed:
                        hopeless.add((name, ref))
                    if found.blocker and (found.has_failed or not assignment.finished):
                        cause = Cause.REFUSED if found.has_failed else Cause.WAITING
                        yield Unfinished(name, ref, found.blocker, cause, found.awaits_pods)

    async def _diagnosed(self, entry: Unfinished) -> Unfinished:
        member = self._members.get(entry.target)
        if not (member and entry.object and entry.awaits_pods):
            return entry
        failures = (await pod_failures(member, entry.object.namespace)).get(scale_key(entry.object))
        return (
            entry._replace(message=f"{entry.message}; {max(failures, key=attrgetter('created'))}")
            if failures
            else entry
        )
