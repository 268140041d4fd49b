"""The applier of one member: it carries out the desired state stage by stage, and acknowledges it.

Each member has its own applier, so none waits for another.
"""

import asyncio
from collections.abc import Callable, Container, Mapping
from itertools import groupby, zip_longest
from typing import Protocol

import msgspec

from moorage.delivery.copies import Copy, read_copy
from moorage.delivery.pruning import users_of
from moorage.delivery.steps import Stage, Step
from moorage.fleet.apply.desired_state import Acknowledgement, Cause, Delay, DesiredState
from moorage.fleet.apply.writer import ChangedError, Writer
from moorage.fleet.observe.member import Member
from moorage.kube.discovery import PODS
from moorage.kube.errors import ApiError, KubeError, NotServedError
from moorage.kube.tasks import alongside, in_batches, together, until
from moorage.model.core import catalog
from moorage.model.core.annotations import DIGEST
from moorage.model.core.objects import Manifest, Ref, dig
from moorage.sources.facts import pod_fact

# The longest that all the waves of one batch wait for their pods to be made.
_WAVES_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0
# A kind whose definition has just been applied is served within moments.
_TRIES_UNTIL_UNSERVED = 5


class _DelayError(Exception):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Listener(Protocol):
    def step_done(self, target: str, step: Step) -> None: ...
    def step_stirred(self, step: Step) -> None:
        """It is delayed, or its object has changed."""


class Authority(Protocol):
    """Whoever decides, as the applier sees it."""

    def objection(self, target: str, step: Step) -> str:
        """Why a step must not be taken after all. Empty if it may."""

    async def closed_gate(self, step: Step) -> str:
        """What a step still waits for beyond its own cluster. Empty if it may go ahead now."""


class Applier:
    """It knows only its own cluster. `check` raises if this process may no longer write."""

    def __init__(self, member: Member, authority: Authority, listener: Listener, check: Callable[[], None]) -> None:
        self.member, self.writer = member, Writer(member, check)
        self._authority, self._listener = authority, listener
        self._desired = DesiredState(0, {})
        self._steps: dict[tuple[Ref, str], Step] = {}
        self._delays: dict[Ref, Delay] = {}
        self._under_way = self._probed = 0
        self._readings: dict[Ref, Copy | str | None] = {}
        self._work, self._probing, self._acknowledged = asyncio.Event(), asyncio.Event(), asyncio.Condition()

    @property
    def acknowledgement(self) -> Acknowledgement:
        generation = self._desired.generation
        return Acknowledgement(generation, self._steps, self._delays, self._under_way, self._probed, self._readings)

    async def probed(self, generation: int) -> Acknowledgement:
        async with self._acknowledged:
            await self._acknowledged.wait_for(lambda: self._probed >= generation)
        return self.acknowledgement

    def accept(self, desired: DesiredState) -> None:
        self._desired, self._steps = desired, dict(desired.steps)
        self._delays = {
            ref: d for ref, d in self._delays.items() if _is_repeat(self._steps.get((ref, d.step.verb)), d.step)
        }
        if self._steps:
            self._work.set()
        if desired.probes:
            self._probing.set()

    async def run(self) -> None:
        """Until it is cancelled. Probes do not wait for writes, or two clusters could wait for each other."""
        await alongside(self._apply(), [self._probe()])

    async def _probe(self) -> None:
        async def read(ref: Ref) -> Copy | str | None:
            try:
                copy = await self.member.fetch(ref)
            except KubeError as error:
                return str(error)
            return copy if copy and copy.fleet == self.member.fleet else None

        while True:
            await self._probing.wait()
            self._probing.clear()
            generation, refs = self._desired.generation, sorted(self._desired.probes)
            self._readings = dict(zip(refs, await together(map(read, refs)), strict=True))
            async with self._acknowledged:
                self._probed = generation
                self._acknowledged.notify_all()

    async def _apply(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            await until(self._work, min((d.until - clock() for d in self._delays.values()), default=_LONGEST_PAUSE))
            due = [s for s in self._steps.values() if s.ref not in self._delays or self._delays[s.ref].until <= clock()]
            patience = clock() + _WAVES_SECONDS
            batches = [list(steps) for _, steps in groupby(sorted(due, key=_turn), _turn)]
            for steps, following in zip_longest(batches, batches[1:]):
                await self._take_stage(steps[0].stage, steps)
                while following and following[0].wave and clock() < patience and any(map(self._lacks_pods, steps)):
                    await asyncio.sleep(0.02)

    def _lacks_pods(self, step: Step) -> bool:
        copy = self.member.own.get(step.ref)
        if copy is None or step.ref.kind not in ("Deployment", "ReplicaSet", "DaemonSet") or step.ref in self._delays:
            return False
        wanted = dig(copy.body, "/spec/replicas") or 0
        return not dig(copy.body, "/status/observedGeneration") or (dig(copy.body, "/status/replicas") or 0) < wanted

    async def _take_stage(self, stage: Stage, steps: list[Step]) -> None:
        users: dict[Ref, Manifest] | KubeError = {}
        try:
            users = await self._users(steps) if stage >= Stage.SWEEP else {}
        except KubeError as error:
            users = error
        await in_batches(self._attempt(step, users) for step in steps)

    async def _attempt(self, planned: Step, users: Mapping[Ref, Manifest] | KubeError) -> None:
        key = (planned.ref, planned.verb)
        if (step := self._steps.get(key)) is None or step.stage != planned.stage:
            return
        self._under_way += 1
        try:
            if isinstance(users, KubeError):
                raise users
            await self._take(step, users.get(step.ref))
            self._listener.step_done(self.member.name, step)
        except ChangedError:
            self._listener.step_stirred(step)
        except (KubeError, _DelayError) as error:
            self._delay(step, error)
            self._listener.step_stirred(step)
            return
        finally:
            self._under_way -= 1
        self._delays.pop(step.ref, None)
        if self._steps.get(key) is step:
            del self._steps[key]
        for delay in self._delays.values():
            if step.ref in delay.step.needs or step.ref in delay.step.outlives:
                delay.until = 0

    def _delay(self, step: Step, error: KubeError | _DelayError) -> None:
        tries = earlier.tries + 1 if (earlier := self._delays.get(step.ref)) else 1
        cause = error.cause if isinstance(error, _DelayError) else Cause.FAILING
        if (isinstance(error, ApiError) and error.is_lasting) or (
            isinstance(error, NotServedError) and tries >= _TRIES_UNTIL_UNSERVED
        ):
            cause = Cause.REFUSED
        pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 10), 2 if cause is Cause.WAITING else _LONGEST_PAUSE)
        if _is_repeat(self._steps.get((step.ref, step.verb)), step):
            self._delays[step.ref] = Delay(step, cause, str(error), tries, asyncio.get_running_loop().time() + pause)

    async def _take(self, step: Step, user: Manifest | None) -> None:
        if trouble := self.member.trouble:
            raise _DelayError(Cause.FAILING, str(trouble))
        if objection := self._authority.objection(self.member.name, step):
            raise _DelayError(Cause.REFUSED, objection)
        unknown = self.member.unknown
        # Any workload may need what is swept away. Access that is revoked ends all the same.
        workloads = self._desired.kinds if step.stage >= Stage.SWEEP and step.ref.group != catalog.RBAC else ()
        for kind in (
            unknown.keys() & {*(ref.type for ref in (step.ref, *step.needs, *step.outlives)), *workloads}
            if unknown
            else ()
        ):
            raise _DelayError(Cause.FAILING, unknown[kind].reason)
        for ref in step.needs:
            # Somebody else's Namespace or class will do. Their ConfigMap of the same name will not.
            there = self.member.own.get(ref) if ref.namespace else self.member.find(ref)
            if there is None or there.is_deleting or (ref, "update") in self._steps:
                is_hopeless = ref in self._delays and self._delays[ref].cause is Cause.REFUSED
                raise _DelayError(Cause.REFUSED if is_hopeless else Cause.WAITING, f"it needs {ref}")
        for ref in step.outlives:
            if ref in self.member.own:
                is_hopeless = ref in self._delays and self._delays[ref].cause is Cause.REFUSED
                raise _DelayError(Cause.REFUSED if is_hopeless else Cause.WAITING, f"{ref} must go first")
        if step.given and not step.given.is_like(await self.member.fetch(step.given.ref)):
            raise ChangedError
        if user:
            raise _DelayError(
                Cause.WAITING if self._is_leaving(user, step.staying) else Cause.IN_USE, f"{user.ref} still needs it"
            )
        if step.stage is Stage.PRECIOUS and any(other.stage < step.stage for other in self._steps.values()):
            raise _DelayError(Cause.IN_USE, "other objects must go first")
        now = self.member.own.get(step.ref)
        if step.verb == "delete" and step.ref.kind == "CronJob" and now and dig(now.body, "/status/active"):
            raise _DelayError(Cause.WAITING, "one of its Jobs is running")
        if step.spread and step.seen:
            await self.writer.steer(step.seen, step.spread, step.keep)
        if closed := await self._authority.closed_gate(step):
            raise _DelayError(Cause.WAITING, closed)
        if step.body is not None:
            await self.writer.apply(step.ref, step.body, step.seen)
        elif step.seen and step.verb == "delete":
            await self.writer.delete(step.seen)
        elif step.seen:
            await self.writer.mark(step.seen, retiring=step.verb == "retire")

    def _is_leaving(self, user: Manifest, staying: Container[Ref]) -> bool:
        """A pod of the fleet's own that needs what its workload does not is an old one, on its way out."""
        if "deletionTimestamp" in user.body["metadata"] or user.ref in self.member.own:
            return "deletionTimestamp" in user.body["metadata"] or user.ref not in staying
        pod = pod_fact(msgspec.json.encode(user.body))
        ours = {f"{ref.kind}/{ref.name}" for ref in self.member.own if ref.namespace == user.ref.namespace}
        return pod is None or not ours.isdisjoint(pod.kind.owners)

    async def _users(self, steps: list[Step]) -> dict[Ref, Manifest]:
        namespaces = {step.ref.namespace for step in steps}
        lists = await together(self.member.client.list(PODS, n) for n in ({""} if "" in namespaces else namespaces))
        pods = {pod.ref: pod for found in lists for raw in found if (pod := read_copy("v1", "Pod", raw))}
        held = {ref: c for ref, c in self.member.own.items() if "" in namespaces or ref.namespace in namespaces}
        return users_of(held, pods, steps[0].staying, self._desired.kinds)


def _turn(step: Step) -> tuple[Stage, int]:
    return step.stage, step.wave


def _is_repeat(step: Step | None, earlier: Step) -> bool:
    def digest(found: Step) -> object:
        return found.body and found.body["metadata"]["annotations"][DIGEST]

    return step is not None and digest(step) == digest(earlier)
