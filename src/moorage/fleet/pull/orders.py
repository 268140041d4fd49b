"""The agent's part in delivery: it hands the hub's steps and its own repairs to the applier, and asks at each gate."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from moorage.delivery.steps import Step
from moorage.fleet.apply.applier import Applier
from moorage.fleet.apply.desired_state import DesiredState
from moorage.fleet.observe.member import Member
from moorage.fleet.pull.desired import Desired, Header, Order
from moorage.fleet.pull.report import LONGEST_TEXT, Status
from moorage.model.api.inputs import Kinds
from moorage.model.core.objects import Ref
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

# An answer that takes longer may no longer be true.
_ANSWER_SECONDS = 20
_log = logging.getLogger(__name__)
_Key = tuple[Ref, str]


class _Ordered(NamedTuple):
    order: Order
    step: Step


class Orders:
    """`is_heard` says whether the hub can still call a step off. `changed` hears when there is more to report."""

    def __init__(self, member: Member, is_heard: Callable[[], bool], changed: Callable[[], None]) -> None:
        self._member, self._is_heard, self._changed = member, is_heard, changed
        self.applier = Applier(member, self, self, lambda: None)
        self._ordered: dict[_Key, _Ordered] = {}
        self._repairs: dict[_Key, Step] = {}
        self._done: dict[str, bool] = {}
        self._written: set[str] = set()
        self._header, self._kinds = Header(), BUILT_IN_KINDS.copy()
        self._questions: dict[str, tuple[str, asyncio.Future[str]]] = {}
        self._numbers, self._clock, self._unanswered_until = count(1), asyncio.get_running_loop().time, 0.0
        # The name of the probe in each of the applier's generations, from the last that it has read.
        self._probes: dict[int, str] = {}
        self._probing = asyncio.Event()

    def take(self, desired: Desired, kinds: Kinds) -> None:
        self._note_done()
        header, earlier = desired.header, {found.order.id: found for found in self._ordered.values()}
        is_new = header.probe != self._header.probe
        if header.generation != self._header.generation:
            self._unanswered_until = 0
        self._header, self._kinds = header, dict(kinds)
        staying: list[Collection[Ref]] = [frozenset(refs) for refs in header.staying]
        self._ordered = {
            (order.ref, order.verb): earlier.get(order.id)
            or _Ordered(order, order.step(self._member.find(order.ref), staying))
            for order in desired.orders
            if order.id not in self._done
        }
        if header.generation:
            self._done = {order.id: self._done[order.id] for order in desired.orders if order.id in self._done}
        for name, answer in header.answers.items():
            if name in self._questions and not self._questions[name][1].done():
                self._questions[name][1].set_result(answer)
        self._hand_over(with_probes=is_new)

    def repair(self, steps: Iterable[Step]) -> None:
        self._note_done()
        ordered, earlier = {ref for ref, _ in self._ordered}, self._repairs
        self._repairs = {(step.ref, step.verb): step for step in steps if step.ref not in ordered}
        if self._repairs != earlier:
            self._hand_over(with_probes=False)

    def _note_done(self) -> None:
        pending = self.applier.acknowledgement.pending
        for key in self._ordered.keys() - pending.keys():
            name = self._ordered.pop(key).order.id
            self._done[name] = name in self._written
            self._written.discard(name)
        self._repairs = {key: step for key, step in self._repairs.items() if key in pending}

    def _hand_over(self, *, with_probes: bool) -> None:
        ordered, generation = {ref for ref, _ in self._ordered}, next(self._numbers)
        self._repairs = {key: step for key, step in self._repairs.items() if key[0] not in ordered}
        steps = self._repairs | {key: found.step for key, found in self._ordered.items()}
        is_unread = with_probes or any(number > self.applier.acknowledgement.probed for number in self._probes)
        probes = frozenset(self._header.probes if is_unread else ())
        if probes:
            self._probes[generation] = self._header.probe
            self._probing.set()
        else:
            self._probes = {n: name for n, name in self._probes.items() if n <= self.applier.acknowledgement.probed}
        self.applier.accept(DesiredState(generation, steps, self._kinds, probes))

    async def watch_probes(self) -> None:
        while True:
            await self._probing.wait()
            self._probing.clear()
            await self.applier.probed(self.applier.acknowledgement.probed + 1)
            self._changed()
            if any(number > self.applier.acknowledgement.probed for number in self._probes):
                self._probing.set()

    def acknowledged(self, status: Status) -> Status:
        self._note_done()
        ack = self.applier.acknowledgement
        self._probes = {number: name for number, name in self._probes.items() if number >= ack.probed}
        delayed = ((self._ordered.get((ref, d.step.verb)), d) for ref, d in ack.delays.items())
        readings: Mapping[Ref, object] = ack.readings
        return replace(
            status,
            done=dict(self._done),
            delays={found.order.id: (d.cause, d.message[:LONGEST_TEXT]) for found, d in delayed if found},
            questions={name: order for name, (order, _) in self._questions.items()},
            probed=self._probes.get(ack.probed, ""),
            unread=tuple((ref, why[:LONGEST_TEXT]) for ref, why in readings.items() if isinstance(why, str)),
        )

    def _order_of(self, step: Step) -> Order | None:
        found = self._ordered.get((step.ref, step.verb))
        return found.order if found and found.step is step else None

    def objection(self, target: str, step: Step) -> str:
        return ""

    async def closed_gate(self, step: Step) -> str:
        if (order := self._order_of(step)) is None:
            return "" if self._repairs.get((step.ref, step.verb)) == step else "it has been called off"
        if not self._is_heard() or (order.is_gated and self._clock() < self._unanswered_until):
            return "the hub does not answer"
        return await self._ask(order, step) if order.is_gated else ""

    async def _ask(self, order: Order, step: Step) -> str:
        name, answer = str(next(self._numbers)), asyncio.get_running_loop().create_future()
        self._questions[name] = order.id, answer
        self._changed()
        asked = self._clock()
        try:
            await asyncio.wait([answer], timeout=_ANSWER_SECONDS)
        finally:
            del self._questions[name]
        if not answer.done() or self._clock() - asked > _ANSWER_SECONDS:
            self._unanswered_until = self._clock() + 2 * _ANSWER_SECONDS  # Repairs must get their turn.
            return "the hub does not answer"
        return str(answer.result()) if self._order_of(step) else "it has been called off"

    def step_done(self, target: str, step: Step) -> None:
        if order := self._order_of(step):
            self._written.add(order.id)
        _log.info("%s %s", step.verb if order else "repair", step.ref)
        self._changed()

    def step_stirred(self, step: Step) -> None:
        self._changed()
