"""Taking the steps of a round on one member, stage by stage.

Each member has its own courier, so none waits for another.
"""

import asyncio
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import groupby, zip_longest

import msgspec

from moorage.fleet.member import Member
from moorage.fleet.writing import ChangedError, Writer
from moorage.kube.discovery import PODS
from moorage.kube.errors import ApiError, KubeError, NotServedError
from moorage.kube.tasks import in_batches, together, until
from moorage.manifests.copies import read_copy
from moorage.manifests.holdovers import users_of
from moorage.manifests.steps import Stage, Step
from moorage.model import catalog
from moorage.model.annotations import DIGEST
from moorage.model.builtin_kinds import BUILT_IN_KINDS
from moorage.model.inputs import Kinds
from moorage.model.objects import Manifest, Ref, dig
from moorage.sources.facts import pod_fact

# The longest that all the waves of one batch wait for their pods to be made.
_WAVES_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0
# A kind whose definition has just been applied is served within moments.
_TRIES_UNTIL_UNSERVED = 5


class Cause(Enum):
    WAITING = "something that is under way"
    FAILING = "an error that may pass"
    REFUSED = "an error that will not pass by itself"
    HELD = "a hold that a person has asked for"
    IN_USE = "a pod or a workload that stays"


@dataclass
class Delay:
    step: Step
    cause: Cause
    message: str
    tries: int
    until: float


class _DelayError(Exception):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Courier:
    """`fleet` holds the members that a move may wait for.

    `done` hears of each step made, and `stirred` of each that is delayed or outdated.
    """

    def __init__(
        self,
        member: Member,
        fleet: Mapping[str, Member],
        done: Callable[[str, Step], None],
        stirred: Callable[[Step], None],
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self.member, self.writer = member, Writer(member, check)
        self._fleet, self._done, self._stirred = fleet, done, stirred
        self.kinds: Kinds = BUILT_IN_KINDS
        # Says why a step must not be taken, if it must not.
        self.objection: Callable[[Step], str] = lambda step: ""
        self.steps: dict[tuple[Ref, str], Step] = {}
        self.delays: dict[Ref, Delay] = {}
        self.under_way = 0
        self._work = asyncio.Event()

    def assign(self, steps: Iterable[Step], *, instead_of: Callable[[Ref], bool] = lambda ref: True) -> None:
        """Earlier steps for the objects that `instead_of` accepts are dropped, if they have not been started."""
        self.steps = {key: step for key, step in self.steps.items() if not instead_of(step.ref)}
        self.steps |= {(step.ref, step.verb): step for step in steps}
        self.delays = {
            ref: d for ref, d in self.delays.items() if _is_repeat(self.steps.get((ref, d.step.verb)), d.step)
        }
        if self.steps:
            self._work.set()

    async def run(self) -> None:
        """Until it is cancelled."""
        clock = asyncio.get_running_loop().time
        while True:
            await until(self._work, min((d.until - clock() for d in self.delays.values()), default=_LONGEST_PAUSE))
            due = [s for s in self.steps.values() if s.ref not in self.delays or self.delays[s.ref].until <= clock()]
            patience = clock() + _WAVES_SECONDS
            batches = [list(steps) for _, steps in groupby(sorted(due, key=_turn), _turn)]
            for steps, following in zip_longest(batches, batches[1:]):
                await self._take_stage(steps[0].stage, steps)
                while following and following[0].wave and clock() < patience and any(map(self._lacks_pods, steps)):
                    await asyncio.sleep(0.02)

    def _lacks_pods(self, step: Step) -> bool:
        copy = self.member.own.get(step.ref)
        if copy is None or step.ref.kind not in ("Deployment", "ReplicaSet", "DaemonSet") or step.ref in self.delays:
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
        if (step := self.steps.get(key)) is None or step.stage != planned.stage:
            return
        self.under_way += 1
        try:
            if isinstance(users, KubeError):
                raise users
            await self._take(step, users.get(step.ref))
            self._done(self.member.name, step)
        except ChangedError:
            self._stirred(step)
        except (KubeError, _DelayError) as error:
            self._delay(step, error)
            self._stirred(step)
            return
        finally:
            self.under_way -= 1
        self.delays.pop(step.ref, None)
        if self.steps.get(key) is step:
            del self.steps[key]
        for delay in self.delays.values():
            if step.ref in delay.step.needs or step.ref in delay.step.outlives:
                delay.until = 0

    def _delay(self, step: Step, error: KubeError | _DelayError) -> None:
        tries = earlier.tries + 1 if (earlier := self.delays.get(step.ref)) else 1
        cause = error.cause if isinstance(error, _DelayError) else Cause.FAILING
        if (isinstance(error, ApiError) and error.is_lasting) or (
            isinstance(error, NotServedError) and tries >= _TRIES_UNTIL_UNSERVED
        ):
            cause = Cause.REFUSED
        pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 10), 2 if cause is Cause.WAITING else _LONGEST_PAUSE)
        if _is_repeat(self.steps.get((step.ref, step.verb)), step):
            self.delays[step.ref] = Delay(step, cause, str(error), tries, asyncio.get_running_loop().time() + pause)

    async def _take(self, step: Step, user: Manifest | None) -> None:
        if trouble := self.member.trouble:
            raise _DelayError(Cause.FAILING, str(trouble))
        if objection := self.objection(step):
            raise _DelayError(Cause.REFUSED, objection)
        unknown = self.member.unknown
        # Any workload may need what is swept away. Access that is revoked ends all the same.
        workloads = self.kinds if step.stage >= Stage.SWEEP and step.ref.group != catalog.RBAC else ()
        for kind in (
            unknown.keys() & {*(ref.type for ref in (step.ref, *step.needs, *step.outlives)), *workloads}
            if unknown
            else ()
        ):
            raise _DelayError(Cause.FAILING, unknown[kind].reason)
        for ref in step.needs:
            # Somebody else's Namespace or class will do. Their ConfigMap of the same name will not.
            there = self.member.own.get(ref) if ref.namespace else self.member.find(ref)
            if there is None or there.is_deleting or (ref, "update") in self.steps:
                is_hopeless = ref in self.delays and self.delays[ref].cause is Cause.REFUSED
                raise _DelayError(Cause.REFUSED if is_hopeless else Cause.WAITING, f"it needs {ref}")
        for ref in step.outlives:
            if ref in self.member.own:
                is_hopeless = ref in self.delays and self.delays[ref].cause is Cause.REFUSED
                raise _DelayError(Cause.REFUSED if is_hopeless else Cause.WAITING, f"{ref} must go first")
        if step.given and not step.given.is_like(await self.member.fetch(step.given.ref)):
            raise ChangedError
        if user:
            raise _DelayError(
                Cause.WAITING if self._is_leaving(user, step.staying) else Cause.IN_USE, f"{user.ref} still needs it"
            )
        if step.stage is Stage.PRECIOUS and any(other.stage < step.stage for other in self.steps.values()):
            raise _DelayError(Cause.IN_USE, "other objects must go first")
        now = self.member.own.get(step.ref)
        if step.verb == "delete" and step.ref.kind == "CronJob" and now and dig(now.body, "/status/active"):
            raise _DelayError(Cause.WAITING, "one of its Jobs is running")
        if step.spread and step.seen:
            await self.writer.steer(step.seen, step.spread)
        if step.body is not None:
            await self._confirm_destinations(step)
            await self.writer.apply(step.ref, step.body, step.seen)
        elif step.seen and step.verb == "delete":
            await self._confirm_destinations(step)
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

    async def _confirm_destinations(self, step: Step) -> None:
        """By asking them: a watch on a frozen cluster goes on showing its last good state."""
        for goal in step.awaits:
            if (member := self._fleet.get(goal.target)) is None:
                raise _DelayError(Cause.WAITING, f"{goal.target} has left the fleet")
            copy = await member.fetch(goal.workload.ref)
            if lack := goal.lack(member.own | {copy.ref: copy} if copy and copy.fleet == member.fleet else {}):
                raise _DelayError(Cause.WAITING, f"{goal.target} is not ready: {lack}")

    async def _users(self, steps: list[Step]) -> dict[Ref, Manifest]:
        namespaces = {step.ref.namespace for step in steps}
        lists = await together(self.member.client.list(PODS, n) for n in ({""} if "" in namespaces else namespaces))
        pods = {pod.ref: pod for found in lists for raw in found if (pod := read_copy("v1", "Pod", raw))}
        held = {ref: c for ref, c in self.member.own.items() if "" in namespaces or ref.namespace in namespaces}
        return users_of(held, pods, steps[0].staying, self.kinds)


def _turn(step: Step) -> tuple[Stage, int]:
    return step.stage, step.wave


def _is_repeat(step: Step | None, earlier: Step) -> bool:
    def digest(found: Step) -> object:
        return found.body and found.body["metadata"]["annotations"][DIGEST]

    return step is not None and digest(step) == digest(earlier)
