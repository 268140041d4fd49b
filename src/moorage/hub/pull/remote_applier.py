"""Stands for a pulling member's applier in the delivery loop: writes its desired state, and reads its answers."""

import asyncio
import secrets
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from moorage.delivery.copies import Copy
from moorage.delivery.steps import Step
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.fleet.apply.desired_state import Acknowledgement, Cause, Delay, DesiredState
from moorage.fleet.pull.desired import Desired, DesiredEncoder, Header, Order, objects_in, with_header
from moorage.fleet.pull.parts import UnreadableError
from moorage.fleet.pull.report import Status
from moorage.hub.cache.node_groups import KEY
from moorage.hub.cache.store import Store
from moorage.hub.pull.documents import desired_parts, report_parts, stored_desired
from moorage.hub.pull.member import PullingMember
from moorage.hub.settings import Settings
from moorage.kube.errors import ApiError, KubeError, UnreachableError
from moorage.kube.tasks import alongside, stop
from moorage.model.core.decoding import encode
from moorage.model.core.objects import GROUP, Json, Ref
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

# So that one member's reports take only a small share of the controller's time.
_BYTES_PER_SECOND, _SHORTEST_PAUSE = 2**20, 0.05
_RETRY_SECONDS = 1


class _Ordered(NamedTuple):
    """A step keeps its id for as long as it stays the same, so that the agent takes it once."""

    id: str
    order: Order
    staying: frozenset[Ref]


class Turns:
    """All members share them, so that a thousand at once never stand between the controller and its own Lease."""

    def __init__(self) -> None:
        self.reading, self.writing = asyncio.Lock(), asyncio.Semaphore(8)


class RemoteApplier:
    def __init__(
        self, member: PullingMember, store: Store, settings: Settings, loop: DeliveryLoop, turns: Turns
    ) -> None:
        self._turns = turns
        self.member, self._store, self._settings = member, store, settings
        self._authority, self._listener, self._check = loop, loop.listener, loop.check
        self._report, self._parts = report_parts(store, member.name), desired_parts(store, member.name)
        self._encode, self._term, self._numbers = DesiredEncoder(), secrets.token_hex(4), count(1)
        self._desired = DesiredState(0, {})
        self._steps: dict[tuple[Ref, str], Step] = {}
        self._ordered: dict[tuple[Ref, str], _Ordered] = {}
        self._delays: dict[Ref, Delay] = {}
        self._objections: dict[Ref, Delay] = {}
        self._probes: dict[str, tuple[int, frozenset[Ref]]] = {}
        self._probed, self._readings = 0, dict[Ref, Copy | str | None]()
        self._answers: dict[str, asyncio.Task[str]] = {}
        self._reported, self._work, self._acknowledged = asyncio.Event(), asyncio.Event(), asyncio.Condition()
        self._settings_written: object = None
        self._written, self._planned_for = 0, ""
        member.on_probe = self._look_again

    @property
    def acknowledgement(self) -> Acknowledgement:
        delays = self._delays | self._objections if self._objections else self._delays
        return Acknowledgement(self._desired.generation, self._steps, delays, 0, self._probed, self._readings)

    def accept(self, desired: DesiredState) -> None:
        if desired.objects is not self._desired.objects and self.member.status:
            self._planned_for = self.member.status.session
        earlier, self._desired, self._steps = self._ordered, desired, dict(desired.steps)
        known = {found.staying: found.staying for found in earlier.values()}
        sets = {id(step.staying): step.staying for step in self._steps.values()}
        staying = {key: known.setdefault(refs := frozenset(found), refs) for key, found in sets.items()}
        self._ordered = {}
        for key, step in self._steps.items():
            new = _Ordered(f"{self._term}-{next(self._numbers)}", Order.of(step), staying[id(step.staying)])
            self._ordered[key] = earlier[key] if key in earlier and earlier[key][1:] == new[1:] else new
        self._note_delays()
        if desired.probes:
            self._probes[self._probe] = desired.generation, desired.probes
        else:
            self._probes.clear()
        self._work.set()

    @property
    def _probe(self) -> str:
        return f"{self._term}-{self._desired.generation}" if self._desired.probes else ""

    async def probed(self, generation: int) -> Acknowledgement:
        async with self._acknowledged:
            await self._acknowledged.wait_for(lambda: self._probed >= generation)
        return self.acknowledgement

    def stored_changed(self, ref: Ref) -> None:
        (self._work if ref.kind == "Secret" else self._reported).set()

    def _look_again(self) -> None:
        if self._steps or self._settings_written != (len(self.member.kinds), self._node_groups()):
            self._work.set()

    async def run(self) -> None:
        try:
            await alongside(self._read(), [] if self._settings.is_personal else [self._write()])
        finally:
            await stop(self._answers.values())

    async def _read(self) -> None:
        member = self.member
        while True:
            async with self._turns.reading:
                await asyncio.sleep(0)
            document, earlier = None, member.status
            try:
                if document := self._report.read():
                    member.take(document)
                    member.unreadable = ""
            except UnreadableError as error:
                member.unreadable = str(error)
            member.judge()
            if member.generation > self._written:
                self._work.set()
            if member.status and member.status is not earlier:
                await self._acknowledge(member.status, earlier)
            await asyncio.sleep(_SHORTEST_PAUSE + (document.bytes_read if document else 0) / _BYTES_PER_SECOND)
            await self._reported.wait()
            self._reported.clear()

    async def _acknowledge(self, status: Status, earlier: Status | None) -> None:
        is_restarted = earlier is not None and earlier.session != status.session
        for key, found in list(self._ordered.items()):
            if found.id in status.done or is_restarted:  # Its last run may have taken it, so it is planned anew.
                step, _ = self._steps.pop(key), self._ordered.pop(key)
                if status.done.get(found.id):
                    self._listener.step_done(self.member.name, step)
                else:
                    self._listener.step_stirred(step)
        before = self._delays
        self._note_delays()
        for ref, delay in self._delays.items():
            if ref not in before or before[ref].message != delay.message:
                self._listener.step_stirred(delay.step)
        self._answer(status, is_restarted=is_restarted)
        if is_restarted:
            self._work.set()
        if probe := self._probes.get(status.probed):
            unread = dict(status.unread)
            async with self._acknowledged:
                self._probed, self._readings = probe[0], {r: unread.get(r) or self.member.own.get(r) for r in probe[1]}
                self._acknowledged.notify_all()

    def _note_delays(self) -> None:
        told = self.member.status.delays if self.member.status else {}
        delayed = ((self._steps[key], told[found.id]) for key, found in self._ordered.items() if found.id in told)
        self._delays = {step.ref: Delay(step, *why) for step, why in delayed}

    def _answer(self, status: Status, *, is_restarted: bool) -> None:
        for name in [name for name in self._answers if is_restarted or name not in status.questions]:
            self._answers.pop(name).cancel()
        for name in sorted(status.questions.keys() - self._answers.keys()):
            self._answers[name] = asyncio.create_task(self._closed_gate(status.questions[name]))
            self._answers[name].add_done_callback(lambda task: None if task.cancelled() else self._work.set())

    async def _closed_gate(self, order: str) -> str:
        key = next((key for key, found in self._ordered.items() if found.id == order), None)
        return await self._authority.closed_gate(self._steps[key]) if key else "it has been called off"

    async def _write(self) -> None:
        member = self.member
        while True:
            try:
                async with self._turns.writing:
                    self._work.clear()
                    await asyncio.sleep(0)
                    await self._publish()
            except KubeError as error:
                if is_lasting := not _may_pass(error):
                    member.unwritable = f"its desired state cannot be written: {error}. Run `moorage join`"
                    member.judge()
                await asyncio.sleep(self._settings.probe_seconds if is_lasting else _RETRY_SECONDS)
                continue
            if member.unwritable:
                member.unwritable = ""
                member.judge()
            await self._work.wait()

    async def _publish(self) -> None:
        stored, earlier = stored_desired(self._parts)
        status, wanted = self.member.status, self._desired
        held = self.member.generation
        orders, staying = self._orders()
        answers = {name: task.result() for name, task in self._answers.items() if task.done()}
        own_kinds = (kind for key, kind in sorted(wanted.kinds.items()) if kind != BUILT_IN_KINDS.get(key))
        self._settings_written = len(self.member.kinds), self._node_groups()
        header = Header(
            generation=earlier.generation,
            fleet=self.member.fleet,
            heartbeat_seconds=2 * self._settings.probe_seconds,
            kinds=tuple(sorted({*earlier.kinds, *self.member.kinds})),
            workload_kinds=tuple(map(encode, own_kinds)) if wanted.generation else earlier.workload_kinds,
            node_groups=tuple(self._node_groups()),
            planned_for=self._planned_for or earlier.planned_for,
            session=status.session if status and (orders or answers or wanted.probes) else "",
            probes=tuple(sorted(wanted.probes)),
            probe=self._probe,
            answers=answers,
            staying=staying,
        )
        document = self._encode(Desired(header, orders, wanted.objects))
        if wanted.objects is None and earlier.generation >= held and earlier.fleet == header.fleet:
            document |= objects_in(stored)
        if document != stored or earlier.generation < held:
            header = replace(header, generation=max(earlier.generation, held) + 1)
            await self._parts.write(with_header(document, header), self._check)
        self._written = header.generation
        await self._parts.empty_unused(self._check)

    def _orders(self) -> tuple[list[Order], tuple[tuple[Ref, ...], ...]]:
        """The hub's last word on a step is said here, and again before each answer."""
        before, self._objections = self._objections, dict(self._objected())
        for ref in self._objections.keys() - before.keys():
            self._listener.step_stirred(self._objections[ref].step)
        due = [found for key, found in self._ordered.items() if key[0] not in self._objections]
        sets = {refs: number for number, refs in enumerate(dict.fromkeys(f.staying for f in due if f.staying))}
        orders = [replace(found.order, id=found.id, staying=sets.get(found.staying)) for found in due]
        return orders, tuple(tuple(sorted(refs)) for refs in sets)

    def _objected(self) -> Iterator[tuple[Ref, Delay]]:
        for step in self._steps.values():
            if objection := self._authority.objection(self.member.name, step):
                yield step.ref, Delay(step, Cause.REFUSED, objection)

    def _node_groups(self) -> list[Json]:
        entry = self._store.stored(Ref("", self.member.name, "Cluster", GROUP))
        return list(entry.status.get(KEY, ())) if entry else []


def _may_pass(error: KubeError) -> bool:
    if isinstance(error, ApiError):
        return not error.is_lasting and error.status != 404
    return isinstance(error, UnreachableError)
