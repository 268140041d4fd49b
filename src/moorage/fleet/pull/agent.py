"""The agent of a pulling member. It dials the hub, and runs the observer and the applier that the hub runs for others.

It takes the hub's steps only while it holds its Lease and the hub shows the generation that it holds. At all other
times it only puts back what it has seen applied.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable
from typing import Any

from moorage.delivery.copies import Copy
from moorage.delivery.drift import repairs
from moorage.fleet.observe.member import Member
from moorage.fleet.pull.applied import Applied
from moorage.fleet.pull.desired import Desired, Header
from moorage.fleet.pull.heartbeat import Heartbeat
from moorage.fleet.pull.hub_namespace import HubNamespace
from moorage.fleet.pull.orders import Orders
from moorage.fleet.pull.report import LONGEST_TEXT, Status
from moorage.fleet.pull.reporting import Reporter
from moorage.fleet.pull.troubles import Troubles
from moorage.kube.client import Client
from moorage.kube.informer import Key
from moorage.kube.tasks import alongside, until
from moorage.model.core.decoding import decode
from moorage.model.core.objects import Ref
from moorage.model.pods.workload_kinds import WorkloadKind
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

_log = logging.getLogger(__name__)
_RETRY_SECONDS, _IDLE_SECONDS, _PLANNING_SECONDS = 2, 60, 120
# Changes that come within these times go in one report, one look for drift, and one round of deletion costs.
_REPORT_SECONDS, _DRIFT_SECONDS, _STEERING_SECONDS = 0.1, 1, 3
_STORING, _REPORTING = "store its desired state", "write its report"


class Agent:
    """`dial` gives a new client of its own cluster. `account` gives the UID of its account on the hub, if known."""

    def __init__(
        self,
        cluster: str,
        hub: Client,
        dial: Callable[[], Client],
        now: Callable[[], float],
        account: Callable[[], str] = str,
    ) -> None:
        self._account = account
        self._cluster, self._dial, self._now, self.troubles = cluster, dial, now, Troubles()
        self.hub = HubNamespace(cluster, hub, self.troubles)

    async def run(self) -> None:
        """Until it is cancelled."""
        async with self._dial() as client:
            await alongside(self._serve(Applied(client, self.hub.name, self._account)), [self.hub.follow()])

    async def _serve(self, applied: Applied) -> None:
        while not await self.troubles.attempt("read its stored desired state", applied.load()):
            await asyncio.sleep(_RETRY_SECONDS)
        while True:
            if not applied.header.fleet:
                _log.info("waiting until the hub has this Cluster pull", extra={"cluster": self._cluster})
            while not applied.header.fleet:
                await until(self.hub.ordered, _RETRY_SECONDS)
                self.troubles.note("read the hub", self.hub.secrets.error)
                if desired := self.hub.desired():
                    applied.take(desired)
                await self.troubles.attempt(_STORING, applied.save())
            _log.info("pulling", extra={"cluster": self._cluster, "fleet": applied.header.fleet})
            member = Member(self._cluster, self._dial(), applied.header.fleet)
            try:
                await _Session(self.hub, member, applied, self.troubles, self._now).run()
            finally:
                await member.close()


class _Session:
    """The agent's work for one fleet. Steps that were made for another session are never taken: they may have been."""

    def __init__(
        self, hub: HubNamespace, member: Member, applied: Applied, troubles: Troubles, now: Callable[[], float]
    ) -> None:
        self._hub, self._member, self._applied, self._troubles = hub, member, applied, troubles
        self._name, self._clock = secrets.token_hex(8), asyncio.get_running_loop().time
        self._heartbeat = Heartbeat(hub.client, hub.name, self._name, now)
        self._orders = Orders(member, lambda: self._heartbeat.is_held and self._is_caught_up, hub.stirred.set)
        self._reporter = Reporter(member, hub.report, now)
        self._is_caught_up, self._taking, self._may_repair = False, asyncio.Lock(), asyncio.Event()
        self._suspects: set[Ref] = set()
        self._drifted, self._pods_changed, self._kinds_changed = asyncio.Event(), asyncio.Event(), asyncio.Event()
        member.on_copy, member.on_fact = self._copy_changed, self._fact_changed

    async def run(self) -> None:
        """Until the hub says that the member no longer pulls for this fleet."""
        self._member.follow(with_facts=True)
        await self._probe()
        loops = [self._tend(), self._beat(), self._report(), self._repair(), self._steer()]
        await alongside(self._follow(), [*loops, self._orders.applier.run(), self._orders.watch_probes()])

    def _copy_changed(self, ref: Ref, old: Copy | None, new: Copy | None) -> None:
        self._hub.stirred.set()
        if (copy := new or old) and copy.is_retiring:  # Its deletion may follow within moments, also by a push.
            self._applied.objects.pop(ref, None)
        if not (new and new.is_like(old)):
            self._suspects.add(ref)
            self._drifted.set()

    def _fact_changed(self, kind: str, key: Key, old: Any, new: Any) -> None:
        if old != new:
            self._pods_changed.set()
            if self._reporter.facts_changed():
                self._hub.stirred.set()

    async def _probe(self) -> None:
        member = self._member
        before = str(member.trouble), member.unknown, len(member.tracked), member.served
        member.kinds.update(self._applied.header.kinds)
        await member.probe()
        self._troubles.note("read its cluster", member.trouble)
        if before != (str(member.trouble), member.unknown, len(member.tracked), member.served):
            self._reporter.facts_changed()
            self._suspects.update(self._applied.objects)
            self._drifted.set()
            self._hub.stirred.set()

    async def _tend(self) -> None:
        while True:
            await until(self._kinds_changed, self._applied.header.heartbeat_seconds / 2)
            await self._probe()

    async def _follow(self) -> None:
        while self._applied.header.fleet == self._member.fleet:
            await until(self._hub.ordered, _IDLE_SECONDS if await self._take() else _RETRY_SECONDS)

    async def _take(self) -> bool:
        """What it no longer has to repair is stored first, so that a restart cannot bring back what a step deletes."""
        async with self._taking:
            desired, applied = self._hub.desired(), self._applied
            if desired is None or desired.header.generation < applied.header.generation:
                self._orders.take(Desired(Header()), BUILT_IN_KINDS)
                return True
            applied.take(desired)
            applied.confirm(self._member.own)
            self._orders.repair(())
            if desired.header.planned_for == self._name:
                self._may_repair.set()
            self._suspects.update(applied.objects)
            self._drifted.set()
            if not self._member.kinds.issuperset(desired.header.kinds):
                self._kinds_changed.set()
            is_stored = await self._troubles.attempt(_STORING, applied.save())
            is_ours = is_stored and desired.header.session == self._name and desired.header.fleet == self._member.fleet
            declared = (decode(WorkloadKind, kind) for kind in desired.header.workload_kinds)
            kinds = BUILT_IN_KINDS | {(kind.group, kind.kind): kind for kind in declared}
            self._orders.take(desired if is_ours else Desired(applied.header), kinds)
            self._hub.stirred.set()
            if desired.header.fleet != self._member.fleet:
                self._hub.ordered.set()
            return is_stored

    async def _beat(self) -> None:
        while True:
            every, was_held = self._applied.header.heartbeat_seconds, self._heartbeat.is_held
            if not was_held:
                self._is_caught_up = False
                self._reporter.outdate()
            trouble = (self._troubles.of(_REPORTING) or self._troubles.of(_STORING))[:LONGEST_TEXT]
            renewal = self._heartbeat.renew(every, self._member.uid, self._reporter.newest, trouble)
            if await self._troubles.attempt("hold its Lease on the hub", renewal) and not self._is_caught_up:
                # The hub may have called steps off meanwhile, and a watch may be slow to say so.
                if await self._troubles.attempt("read the hub", self._hub.secrets.refresh()):
                    await self._take()
                    self._is_caught_up = True
                self._hub.stirred.set()
            if not (is_held := self._heartbeat.is_held):
                self._may_repair.set()
            # The hub believes a Lease only once it has seen it change.
            await asyncio.sleep(every / 2 if not is_held else every if was_held else every / 10)

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            is_written = self._heartbeat.is_held and self._hub.config_maps.current
            if is_written:
                header = self._applied.header
                status = self._orders.acknowledged(Status(self._name, self._member.fleet, generation=header.generation))
                is_written = await self._troubles.attempt(_REPORTING, self._reporter.report(status, header.node_groups))
            is_due = is_written and self._member.is_current
            await until(self._hub.stirred, self._reporter.snapshot_due - self._clock() if is_due else _RETRY_SECONDS)

    async def _repair(self) -> None:
        member, applied = self._member, self._applied
        # Workloads may have been deleted or held while no agent ran, so a hub that answers gets the first word.
        await until(self._may_repair, _PLANNING_SECONDS)
        while True:
            await until(self._drifted, _RETRY_SECONDS if self._suspects else _IDLE_SECONDS)
            await asyncio.sleep(_DRIFT_SECONDS)
            is_wanted = applied.header.fleet == member.fleet
            if self._suspects and is_wanted and member.is_current and member.tracks(member.kinds):
                applied.confirm(member.own)
                suspects = {ref: applied.objects[ref] for ref in self._suspects if ref in applied.objects}
                steps, unknown = list(repairs(suspects, member.inventory())), member.unknown
                self._suspects = {*(step.ref for step in steps), *(ref for ref in suspects if ref.type in unknown)}
                self._orders.repair(steps)
                if not await self._troubles.attempt(_STORING, applied.save()):
                    self._hub.ordered.set()

    async def _steer(self) -> None:
        while True:
            await self._pods_changed.wait()
            await asyncio.sleep(_STEERING_SECONDS)
            self._pods_changed.clear()
            spread = {ref: found.spread for ref, found in self._applied.objects.items() if found.spread is not None}
            if spread and self._member.is_current:
                await self._troubles.attempt("set deletion costs", self._orders.applier.writer.steer_all(spread))
