"""One leader's term: plan, store the records, and only then hand the steps to the couriers."""

import asyncio
import logging
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from moorage.engine.amending import Amender
from moorage.engine.planner import Decision
from moorage.hub import brakes
from moorage.hub.agenda import LEISURELY, PROMPT, Agenda
from moorage.hub.amendments import amended
from moorage.hub.calendars import Calendars
from moorage.hub.confirming import ahead_of_followers, may_linger, were_deleted
from moorage.hub.desk import Desk
from moorage.hub.kinds import HOME
from moorage.hub.metrics import Metrics
from moorage.hub.own_cluster import LOCAL, own_cluster
from moorage.hub.passes import Capture, Outcome, plan_fleet
from moorage.hub.placements import KIND, Placements
from moorage.hub.reporter import Reporter
from moorage.hub.reports import Reports
from moorage.hub.reservation_status import next_moment
from moorage.hub.roster import CLUSTER, Roster, Seat
from moorage.hub.settings import Settings
from moorage.hub.shard_status import is_pin
from moorage.hub.shard_watch import ShardWatch
from moorage.hub.status import Event
from moorage.hub.steering import Steering
from moorage.hub.store import Entry, Store
from moorage.hub.tenancy import Accepted
from moorage.hub.wanted_kinds import member_kinds, wanted_kinds
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError
from moorage.kube.mirror import Key
from moorage.kube.tasks import alongside
from moorage.manifests.copies import Copy
from moorage.manifests.rounds import Round, Stage, Step
from moorage.model import catalog
from moorage.model.annotations import DIGEST
from moorage.model.errors import MoorageError
from moorage.model.inputs import assemble
from moorage.model.objects import GROUP, Json, Ref, dig
from moorage.model.records import presumed_record
from moorage.model.reservations import NAMESPACE
from moorage.model.shard_pools import POOL

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1
_DISCOVERY_SECONDS = 30
# How long the deletion of an object without pods is remembered, for members that are away.
_TOMBSTONE_SECONDS = 86_400


class Reconciler:
    """`check` raises once this process no longer leads. It is called before every write."""

    def __init__(self, hub: Client, settings: Settings, metrics: Metrics, check: Callable[[], None]) -> None:
        self._settings, self._metrics, self._clock = settings, metrics, asyncio.get_running_loop().time
        self._agenda = Agenda(settings.resync_seconds)
        self.store = Store(hub, settings.fleet, self._hub_changed)
        self._placements = Placements(self.store, check)
        self.roster = Roster(self.store, settings, self, check)
        self._reports = Reports(self.store, self._placements, self.roster, settings)
        self._reporter = Reporter(self.store, settings, check, self._reports)
        self._steering = Steering(self.roster)
        self._calendars = Calendars(settings, self._agenda.upset)
        self._shards = ShardWatch(
            self.roster, settings, check, lambda is_big: self._agenda.ask(PROMPT if is_big else LEISURELY)
        )
        self.desk = Desk(self._placements, settings.now, self._desk_wrote)
        self._budget = brakes.DeletionBudget()
        self._outcome: Outcome | None = None
        self._amender: Amender | None = None
        self._tombstones: dict[Ref, float] = {}
        self._discovered = self._clock()

    @property
    def decision(self) -> Decision | None:
        """That of the last whole plan."""
        return self._outcome.course.decision if self._outcome else None

    async def run(self) -> None:
        try:
            await self.store.open()
            await alongside(
                self._loop(),
                [
                    self._reporter.run(),
                    self._calendars.run(),
                    self._shards.run(),
                    self._shards.run_resizing(),
                    self.roster.failure,
                ],
            )
        finally:
            await self._steering.close()
            await self.roster.close()
            await self.store.close()

    async def _loop(self) -> None:
        while True:
            is_whole, started = await self._agenda.next_is_whole(), self._clock()
            try:
                if is_whole:
                    await self._plan_whole()
                elif not await self._amend():
                    await self.desk.shut()
                    self._agenda.upset()
                    continue
                self._metrics.plans.labels("whole" if is_whole else "amended").observe(self._clock() - started)
            except DeposedError:
                raise
            except Exception as error:
                is_expected = isinstance(error, KubeError | MoorageError)
                _log.warning(
                    "the plan failed: %s", error if is_expected else "a fault in Moorage", exc_info=not is_expected
                )
                self._metrics.failures.inc()
                self._agenda.upset()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _plan_whole(self) -> None:
        store, settings = self.store, self._settings
        if self._clock() > self._discovered + _DISCOVERY_SECONDS:
            await store.rediscover()
            self._discovered = self._clock()
        await store.track(wanted_kinds(store))
        await self.roster.sync()
        if not store.is_current:
            raise KubeError("the hub's objects cannot be read")
        switches = brakes.switches(store, settings.fleet)
        self._metrics.paused.set(switches.is_paused)
        if switches.is_paused:
            await self.desk.shut()
            self._pause()
            return
        self._placements.reindex()
        await self._placements.record_removals()
        await self._confirm_tombstones()
        await self.roster.prepare(member_kinds(store.manifests(), self._placements.reindex()))

        declared = assemble(
            entry.manifest for kind in ("Shard", "ShardPool") for entry in store.of_kind((GROUP, kind))
        )[0]
        readings = await self._shards.readings_of(declared.targets, declared.pools)
        await self.desk.shut()

        self._agenda.begin()
        self._amender, now, started = None, int(settings.now()), self._clock()
        objects, known = store.manifests(), self._outcome.workloads if self._outcome else {}
        if not store.is_current or not self.roster.tracks(member_kinds(objects, {})):
            self._agenda.upset()
            return
        generations = {ref: entry.generation for ref in objects if (entry := store.find(ref))}
        records, views = self._placements.reindex(), self.roster.views(now)
        objects = self._placements.tenants() | objects
        if self.roster.is_own_fleet:
            local = own_cluster((views[LOCAL].facts or {}).get("Node", {}).values())
            objects[local.ref] = local
        deleted, calendars = frozenset(self._tombstones), dict(self._calendars.fetched)
        own = (entry for ref in objects if ref.group == GROUP and (entry := store.find(ref)))
        accepted = {entry.manifest.ref: Accepted.of(entry.status, entry.generation) for entry in own}
        capture = Capture(settings.fleet, now, objects, records, views, deleted, known, readings, calendars, accepted)
        outcome: Outcome = await settings.offload(partial(plan_fleet, capture))
        self._outcome, self._amender, took = outcome, Amender(outcome.course.decision), self._clock() - started
        await self._carry_out(outcome, capture, generations, switches.deletion_budget)
        self._agenda.end(took)
        self.desk.open(outcome, self._amender)
        self._calendars.want(outcome.feeds)
        for holds in outcome.course.decision.holds.values():
            if moment := next_moment(holds[0].schedule):
                self._agenda.ask_at(self._clock() + moment - settings.now())
        if outcome.course.decision.scene.inputs.mailboxes and any(
            record.spec.retiring and not dig(outcome.round.records.get(ref), "/spec/retiring")
            for ref, record in records.items()
        ):
            self._agenda.ask(PROMPT)  # The slots that a move has left are free only in the next plan.
        is_timed = any("slackSince" in status for status in outcome.shards.statuses.values()) or any(
            map(is_pin, records)
        )
        is_timed |= any(load.trouble for load in readings.loads.values())
        if is_timed or any(view.holdings is None or view.taints for view in views.values()):
            self._agenda.ask_at(self._clock() + max(settings.probe_seconds, LEISURELY * took))

    def _pause(self) -> None:
        self._agenda.begin()
        self._agenda.may_amend, self._amender = False, None
        self._steering.assign(None)
        self._shards.resize({})
        for seat in self.roster.seats.values():
            if seat.courier:
                seat.courier.assign(())
        self._agenda.end(0)

    async def _confirm_tombstones(self) -> None:
        store, now = self.store, self._clock()
        seen, store.deleted = [ref for ref in store.deleted if not self._placements.record(ref)], set()
        self._tombstones |= dict.fromkeys(await were_deleted(store, sorted(seen)), now)
        self._tombstones = {
            r: t for r, t in self._tombstones.items() if now - t < _TOMBSTONE_SECONDS and not store.find(r)
        }

    async def _carry_out(self, outcome: Outcome, capture: Capture, generations: dict[Ref, int], budget: int) -> None:
        decision, found = outcome.course.decision, outcome.round
        kinds = decision.scene.inputs.kinds
        runs_pods = {ref for ref in outcome.faults if ref.type in kinds and kinds[ref.type].components}
        unplaced = {*outcome.workloads, *runs_pods} - decision.holdings.keys()
        # A workload that has no record still gets a Placement, to say why.
        wanted: dict[Ref, Json | None] = dict.fromkeys(capture.records)
        wanted |= self._blank({*unplaced, *decision.holdings} - found.records.keys())
        wanted |= {
            ref: body for ref, body in found.records.items() if ref.namespace in self.store.namespaces or is_pin(ref)
        }
        ending = (record for ref, record in capture.records.items() if wanted[ref] is None)
        if lingering := await may_linger(ending, self.roster.seats):
            wanted = {ref: body for ref, body in wanted.items() if ref not in lingering}
            self._agenda.ask_at(self._clock() + _RETRY_SECONDS)
        failed = await self._placements.save(wanted) | await ahead_of_followers(
            self.store, decision, found, capture.objects
        )

        steps = [step for steps in found.steps.values() for step in steps]
        withheld = self._budget.withheld(outcome.course, steps, budget, self._clock())
        self._hand_out(found, failed, withheld, lambda ref: True)
        reports = self._reports
        reports.verdicts, reports.faults, reports.generations, reports.withheld = (
            {},
            outcome.faults,
            generations,
            withheld,
        )
        reports.take(outcome.course, found, unplaced)
        reports.take_reservations(decision, found)
        reports.of_shards = outcome.shards.statuses
        self._reporter.look_at([*reports.verdicts, *(ref for ref in capture.objects if ref.group == GROUP)])
        self._reporter.warn(
            (capture.objects[ref], Event(*fault, is_warning=True))
            for ref, fault in outcome.faults.items()
            if fault.reason != "Held"
        )
        self._steering.assign(decision)
        self._shards.resize({} if failed else outcome.shards.sizes)
        self._show(outcome, withheld)

    def _blank(self, refs: Collection[Ref]) -> dict[Ref, Json]:
        entries = ((ref, self.store.find(ref)) for ref in sorted(refs) if ref.namespace)
        return {
            ref: presumed_record(ref, entry.manifest.api_version, {}).manifest.body for ref, entry in entries if entry
        }

    def _hand_out(
        self, found: Round, failed: set[Ref], withheld: Collection[Ref], scope: Callable[[Ref], bool]
    ) -> None:
        """Nothing is done for a workload whose record is not stored, and nothing near it is taken away."""
        doubtful = {ref.namespace for ref in failed} | {""} if failed else set()
        if failed:
            self._agenda.may_amend = False
            self._agenda.ask_at(self._clock() + _RETRY_SECONDS)

        def is_cleared(step: Step) -> bool:
            if step.stage >= Stage.MARK and step.ref.namespace in doubtful:
                return step.stage is Stage.WORKLOAD and (step.leader or step.ref) not in failed
            return step.ref not in withheld

        assert self._outcome
        for name, seat in self.roster.seats.items():
            if seat.courier:
                seat.courier.kinds = self._outcome.course.decision.scene.inputs.kinds
                seat.courier.objection = partial(self._objection, seat)
                seat.courier.assign(filter(is_cleared, found.steps.get(name, ())), instead_of=scope)

    def _objection(self, seat: Seat, step: Step) -> str:
        if brakes.switches(self.store, self._settings.fleet).is_paused:
            return "the fleet is paused"
        if not (seat.member and self._outcome):
            return seat.trouble
        if step.is_made:
            return ""
        home = Ref("", step.ref.namespace, "Namespace", "")
        return (
            self._outcome.tenancy.step_objection(step.ref, step.body, home in seat.member.foreign) if step.body else ""
        )

    def _show(self, outcome: Outcome, withheld: Collection[Ref]) -> None:
        metrics, seats = self._metrics, self.roster.seats
        metrics.show_plan(
            outcome.course.decision.plan.placements, {name: not seat.trouble for name, seat in seats.items()}
        )
        metrics.show_reservations(outcome.course.decision.plan.reservations, self._clock())
        metrics.cut_off.set(self.roster.is_cut_off)
        metrics.invalid.set(len(outcome.faults))
        metrics.withheld.set(len(withheld))

    async def _amend(self) -> bool:
        touched, self._agenda.touched = self._agenda.touched, {}
        if not (self._outcome and self._amender and self.store.is_current):
            return False
        now = int(self._settings.now())
        result = amended(touched, self._outcome, self._amender, self.store, self._placements, self.roster, now)
        if result is None:
            return False
        course, found = result
        placed = course.decision.holdings.keys()
        self._reports.generations |= {ref: entry.generation for ref in placed if (entry := self.store.find(ref))}
        failed = await self._placements.save(self._blank(placed - found.records.keys()) | found.records)
        failed |= await ahead_of_followers(self.store, course.decision, found, ())
        self._hand_out(found, failed, (), placed.__contains__)
        self._reports.take(course, found)
        self._reporter.look_at(placed)
        # What else goes with them, and what a new follower means for others, is for the next whole plan.
        self._agenda.ask(LEISURELY if touched.keys() <= placed else PROMPT)
        return True

    def _desk_wrote(self, is_sure: bool) -> None:
        if not is_sure:
            self._agenda.upset()
        elif self._outcome and self._outcome.course.decision.scene.inputs.pools:
            self._agenda.ask(PROMPT if self._outcome.course.decision.scene.inputs.mailboxes else LEISURELY)

    def _hub_changed(self, ref: Ref, old: Entry | None, new: Entry | None) -> None:
        if ref.type == KIND:
            if not self._placements.is_as_written(ref, new):
                self._agenda.upset()
        elif new and ref.namespace not in ("", HOME) and (ref.group != GROUP or ref.type == catalog.TENANT):
            self._agenda.touch(ref)
        else:
            self._agenda.upset()

    def copy_changed(self, ref: Ref, old: Copy | None, new: Copy | None) -> None:
        if ref in self._reports.verdicts:
            self._reporter.look_at([ref])
        if ref.namespace == NAMESPACE or (new and POOL in new.labels):
            self._agenda.ask(PROMPT)
        if new and new.is_like(old):
            if self._outcome and ref in self._outcome.round.moves:
                self._agenda.ask(PROMPT)
            elif ref.type == catalog.JOB:
                self._agenda.ask(LEISURELY)
            return
        is_sent = (
            new
            and new.fleet == self._settings.fleet
            and (not old or old.annotations.get(DIGEST) != new.annotations.get(DIGEST))
        )
        is_moving = self._outcome and ref in self._outcome.round.moves
        self._agenda.ask(LEISURELY if is_sent and not is_moving else PROMPT)

    def fact_changed(self, kind: str, key: Key, old: Any, new: Any) -> None:
        """A Booking must shrink before the reserved pod that a claimant has evicted makes the autoscaler buy a node."""
        if old != new:
            holds = self._outcome.course.decision.holds if self._outcome and kind == "Pod" else {}
            is_urgent = any(
                key[0] in (NAMESPACE, ref.namespace) and found[0].schedule.is_active for ref, found in holds.items()
            )
            pools = self._outcome.course.decision.scene.inputs.pools if self._outcome else ()
            is_urgent |= any(
                pool.spec.stateful_set and key[0] in ("", pool.spec.stateful_set.namespace) for pool in pools
            )
            self._agenda.ask(PROMPT if is_urgent else LEISURELY)

    def step_done(self, target: str, step: Step) -> None:
        self._metrics.writes.labels(target, step.verb).inc()
        _log.info("%s %s", step.verb, step.ref, extra={"cluster": target})
        self._reporter.look_at([step.ref] * (step.ref in self._reports.verdicts))

    def step_stirred(self, step: Step) -> None:
        self._reporter.look_at([step.ref] * (step.ref in self._reports.verdicts))
        self._agenda.ask(LEISURELY)

    def health_changed(self, name: str) -> None:
        self._reporter.look_at([Ref("", name, CLUSTER[1], GROUP)])
        self._agenda.upset()
