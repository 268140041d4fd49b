"""One leader's term: plan, store the records, and only then hand the steps to the couriers."""

import asyncio
import logging
from collections.abc import Callable, Collection
from functools import partial

from moorage.engine.amending import Amender
from moorage.engine.decision import Decision
from moorage.engine.results import Placement
from moorage.hub import brakes
from moorage.hub.agenda import LEISURELY, PROMPT, Agenda
from moorage.hub.amendments import amended
from moorage.hub.backlog import Backlog
from moorage.hub.calendars import Calendars
from moorage.hub.confirming import ahead_of_followers, ahead_of_hooks, may_linger
from moorage.hub.deletions import Deletions
from moorage.hub.desk import Desk
from moorage.hub.metrics import Metrics
from moorage.hub.news import News
from moorage.hub.node_groups import NodeGroups
from moorage.hub.own_cluster import OWN_CLUSTER
from moorage.hub.passes import Capture, Outcome, plan_fleet
from moorage.hub.placements import Placements
from moorage.hub.renames import Renames
from moorage.hub.reports import Reports
from moorage.hub.reservation_status import next_moment
from moorage.hub.roster import Roster, Seat
from moorage.hub.settings import Settings
from moorage.hub.shard_status import is_pin
from moorage.hub.shard_watch import ShardWatch
from moorage.hub.status import Event
from moorage.hub.status_writer import StatusWriter
from moorage.hub.steering import Steering
from moorage.hub.store import Store
from moorage.hub.tenancy import Accepted, Fault, Refusal
from moorage.hub.wanted_kinds import member_kinds, wanted_kinds
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError
from moorage.kube.tasks import alongside
from moorage.manifests.rounds import Round
from moorage.manifests.steps import Stage, Step
from moorage.model import catalog
from moorage.model.errors import MoorageError, listed
from moorage.model.hooks import is_hook
from moorage.model.inputs import assemble
from moorage.model.objects import GROUP, Json, Ref, dig
from moorage.model.records import presumed_record

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1
_DISCOVERY_SECONDS = 30


def _frees_slots(placement: Placement) -> bool:
    is_smaller = (placement.targets.get(name, 0) < count for name, count in placement.previous.items())
    return placement.workload.type == catalog.TENANT and any(is_smaller)


class Reconciler:
    """`check` raises once this process no longer leads. It is called before every write."""

    def __init__(self, hub: Client, settings: Settings, metrics: Metrics, check: Callable[[], None]) -> None:
        self._settings, self._metrics, self._clock = settings, metrics, asyncio.get_running_loop().time
        self._agenda = Agenda(settings.resync_seconds)
        self.backlog = Backlog(settings.now)
        news = News(self, self._agenda, settings, metrics)
        self._arrivals = news.arrivals
        self.store = Store(hub, settings.fleet, news.hub_changed)
        self.placements = Placements(self.store, check, settings.now)
        self.roster = Roster(self.store, settings, news, check)
        self._node_groups = NodeGroups(self.store, check)
        self.reports = Reports(self.store, self.placements, self.roster, self._node_groups, settings)
        self.status_writer = StatusWriter(self.store, settings, check, self.reports, self.backlog.written)
        self._steering = Steering(self.roster)
        self._calendars = Calendars(settings, self._agenda.upset)
        self._shards = ShardWatch(
            self.roster, settings, check, lambda is_big: self._agenda.ask(PROMPT if is_big else LEISURELY)
        )
        self.desk = Desk(self.placements, settings.now, news.desk_wrote)
        self._budget = brakes.DeletionBudget()
        self.outcome: Outcome | None = None
        self.is_paused = False
        self._amender: Amender | None = None
        self._deletions = Deletions(self.store, check)
        self._renames = Renames(self.store, check)
        self._discovered = self._clock()

    @property
    def decision(self) -> Decision | None:
        """That of the last whole plan."""
        return self.outcome.course.decision if self.outcome else None

    async def run(self) -> None:
        try:
            await self.store.open()
            await alongside(
                self._loop(),
                [
                    self.status_writer.run(),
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
                if not is_whole:  # It may have left the ledger half changed.
                    await self.desk.shut()
                self._agenda.upset()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _plan_whole(self) -> None:
        store, settings = self.store, self._settings
        if self._clock() > self._discovered + (_RETRY_SECONDS * 5 if store.unlisted else _DISCOVERY_SECONDS):
            await store.rediscover()
            await self._forget_deletions()
            self._discovered = self._clock()
        await store.track(wanted_kinds(store))
        await self.roster.sync()
        if not store.is_current:
            raise KubeError("the hub's objects cannot be read")
        switches = brakes.switches(store, settings.fleet)
        self._metrics.paused.set(switches.is_paused)
        self.is_paused = switches.is_paused
        if switches.is_paused:
            await self.desk.shut()
            self._pause()
            return
        self.placements.reindex()
        await self.placements.record_removals()
        await self.roster.prepare(member_kinds(store.manifests(), self.placements.reindex()) | self._deletions.kinds())
        deleted = await self._deletions.among(ref for ref in self._held() if not self.placements.record(ref))
        uids = {name: seat.member.uid if seat.member else "" for name, seat in self.roster.seats.items()}
        renames = await self._renames.find(uids, self.placements.reindex())

        declared = assemble(
            entry.manifest for kind in ("Shard", "ShardPool") for entry in store.of_kind((GROUP, kind))
        )[0]
        readings = await self._shards.readings_of(declared.targets, declared.pools)
        await self.desk.shut()
        await self.placements.settle()

        self._agenda.begin()
        self.backlog.captured()
        self._amender, now, started = None, int(settings.now()), self._clock()
        objects, known = store.manifests(), self.outcome.workloads if self.outcome else {}
        if not (store.is_current and self.roster.is_in_sync) or not self.roster.tracks(member_kinds(objects, {})):
            self._agenda.upset()
            return
        generations = {ref: entry.generation for ref in objects if (entry := store.find(ref))}
        records, views = self.placements.reindex(), self.roster.views(now)
        if renames:
            self.reports.renames |= renames
            records = {ref: record.renamed(renames) for ref, record in records.items()}
        objects = self.placements.tenants() | objects
        if self.roster.is_own_fleet:
            objects[OWN_CLUSTER.ref] = OWN_CLUSTER
        deleted, calendars = frozenset(ref for ref in deleted if ref not in objects), dict(self._calendars.fetched)
        own = (entry for ref in objects if ref.group == GROUP and (entry := store.find(ref)))
        accepted = {entry.manifest.ref: Accepted.of(entry.status, entry.generation) for entry in own}
        arriving = self._arrivals.unsettled(self._clock())
        in_doubt = {ref for ref in objects if (entry := store.find(ref)) and entry.has_count_in_doubt}
        capture = Capture(
            fleet=settings.fleet,
            now=now,
            objects=objects,
            records=records,
            clusters=views,
            deleted=deleted,
            known=known,
            readings=readings,
            calendars=calendars,
            accepted=accepted,
            arriving=set(arriving),
            counts_in_doubt=in_doubt,
            node_groups=self._node_groups.of(views),
        )
        namespaces = set(store.namespaces)
        outcome: Outcome = await settings.offload(partial(plan_fleet, capture))
        await self._note_objects(outcome.course.decision)
        snapshots = outcome.course.decision.inputs.snapshots
        await self._node_groups.take(snapshots, is_own_fleet=self.roster.is_own_fleet)
        if not namespaces <= store.namespaces:  # What was planned for one that has left could not be recorded.
            self._agenda.upset()
            return
        self.outcome, self._amender, took = outcome, outcome.amender, self._clock() - started
        failed = await self._carry_out(outcome, capture, generations, switches.deletion_budget)
        self._agenda.end(took)
        if not any(_frees_slots(p) for p in outcome.course.decision.plan.placements if p.workload in failed):
            self.desk.open(outcome, self._amender)
        self._calendars.want(outcome.feeds)
        self._plan_ahead(outcome, capture, took)
        if arriving:
            self._agenda.ask_at(min(arriving.values()))

    def _held(self) -> set[Ref]:
        return {ref for seat in self.roster.seats.values() if seat.member for ref in seat.member.own}

    async def _note_objects(self, decision: Decision) -> None:
        await self._deletions.note([*decision.inputs.passive, *decision.inputs.hooks])

    async def _forget_deletions(self) -> None:
        seats = self.roster.seats.values()
        if self.outcome and self.store.is_current and all(seat.member and not seat.member.unknown for seat in seats):
            await self._deletions.forget({*self.store.manifests(), *self._held()}, self._clock())

    def _plan_ahead(self, outcome: Outcome, capture: Capture, took: float) -> None:
        """For what changes with time alone, of which no watch tells."""
        settings, records, readings, views = self._settings, capture.records, capture.readings, capture.clusters
        for held in outcome.course.decision.reservations.values():
            if moment := next_moment(held, capture.now):
                self._agenda.ask_at(self._clock() + moment - settings.now())
        if outcome.course.decision.inputs.mailboxes and any(
            record.spec.retiring and not dig(outcome.round.records.get(ref), "/spec/retiring")
            for ref, record in records.items()
        ):
            self._agenda.ask(PROMPT)  # The slots that a move has left are free only in the next plan.
        is_timed = any("slackSince" in status for status in outcome.shards.statuses.values()) or any(
            map(is_pin, records)
        )
        is_timed |= any(load.trouble for load in readings.loads.values())
        if is_timed or any(view.holdings is None or view.holdings.unknown or view.taints for view in views.values()):
            self._agenda.ask_at(self._clock() + max(settings.probe_seconds, LEISURELY * took))

    def _pause(self) -> None:
        self._agenda.begin()
        self._agenda.may_amend, self._amender = False, None
        self.status_writer.look_at(self.reports.verdicts)
        self._steering.assign(None)
        self._shards.resize({})
        for seat in self.roster.seats.values():
            if seat.courier:
                seat.courier.assign(())
        self._agenda.end(0)

    async def _carry_out(
        self, outcome: Outcome, capture: Capture, generations: dict[Ref, int], budget: int
    ) -> set[Ref]:
        """Gives the workloads whose records are not stored."""
        decision, found = outcome.course.decision, outcome.round
        kinds = decision.inputs.kinds
        runs_pods = {
            ref
            for ref in outcome.faults
            if ref.type in kinds and kinds[ref.type].components and not is_hook(capture.objects[ref])
        }
        unplaced = {*outcome.workloads, *runs_pods} - decision.assignments.keys()
        # A workload that has no record still gets a Placement, to say why.
        wanted: dict[Ref, Json | None] = dict.fromkeys(capture.records)
        wanted |= self._blank({*unplaced, *decision.assignments} - found.records.keys())
        wanted |= {
            ref: body for ref, body in found.records.items() if ref.namespace in self.store.namespaces or is_pin(ref)
        }
        ending = (record for ref, record in capture.records.items() if wanted[ref] is None)
        if lingering := await may_linger(ending, self.roster.seats):
            wanted = {ref: body for ref, body in wanted.items() if ref not in lingering}
            self._agenda.ask_at(self._clock() + _RETRY_SECONDS)
        failed = await self.placements.save(wanted) | await ahead_of_followers(
            self.store, decision, found, capture.objects
        )
        failed |= await ahead_of_hooks(self.store, decision, found, capture.objects)

        steps = [step for steps in found.steps.values() for step in steps]
        withheld = self._budget.withheld(outcome.course, steps, budget, self._clock())
        if withheld and withheld != self.reports.withheld:
            names = listed([str(ref) for ref in sorted(withheld)])
            _log.warning("the deletion budget of %d is exceeded, so none of these is deleted: %s", budget, names)
        self._hand_out(found, failed, withheld, lambda ref: True)
        reports = self.reports
        reports.verdicts, reports.faults, reports.generations, reports.withheld = (
            {},
            outcome.faults,
            generations,
            withheld,
        )
        reports.never_granted = set(filter(outcome.tenancy.is_idle, outcome.faults))
        reports.take(outcome.course, found, unplaced)
        reports.take_reservations(decision, found)
        reports.of_shards = outcome.shards.statuses
        reports.clusters.take_leftovers(decision, found)
        self.status_writer.look_at_plan([*reports.verdicts, *(ref for ref in capture.objects if ref.group == GROUP)])
        if not (failed or capture.arriving):
            self.backlog.planned()
        unsettled = {ref.namespace for ref in runs_pods} | ({""} if runs_pods else set())
        told = {
            ref: Fault(Refusal.NOT_SENT, why) for ref, why in found.unsent.items() if ref.namespace not in unsettled
        }
        told |= {
            ref: fault for ref, fault in outcome.faults.items() if fault.reason not in (Refusal.HELD, Refusal.PENDING)
        }
        self.status_writer.warn((capture.objects[ref], Event(*fault, is_warning=True)) for ref, fault in told.items())
        self._steering.assign(decision)
        self._shards.resize({} if failed else outcome.shards.sizes)
        self._show(outcome, withheld)
        return failed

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
            return step.ref not in withheld and step.leader not in withheld

        assert self.outcome
        for name, seat in self.roster.seats.items():
            if seat.courier:
                seat.courier.kinds = self.outcome.course.decision.inputs.kinds
                seat.courier.objection = partial(self._objection, seat)
                seat.courier.assign(filter(is_cleared, found.steps.get(name, ())), instead_of=scope)

    def _objection(self, seat: Seat, step: Step) -> str:
        if brakes.switches(self.store, self._settings.fleet).is_paused:
            return "the fleet is paused"
        if not (seat.member and self.outcome):
            return seat.trouble
        if step.is_made:
            return ""
        home = Ref("", step.ref.namespace, "Namespace", "")
        return (
            self.outcome.tenancy.step_objection(step.ref, step.body, home in seat.member.foreign) if step.body else ""
        )

    def _show(self, outcome: Outcome, withheld: Collection[Ref]) -> None:
        metrics, seats = self._metrics, self.roster.seats
        metrics.show_plan(
            outcome.course.decision.plan.placements, {name: not seat.trouble for name, seat in seats.items()}
        )
        metrics.show_reservations(outcome.course.decision.plan.reservations, self._clock())
        metrics.show_shards(outcome.course.decision.plan.usage, self._shards.loads, self._settings.now)
        metrics.cut_off.set(self.roster.is_cut_off)
        metrics.invalid.set(len(outcome.faults))
        metrics.withheld.set(len(withheld))

    async def _amend(self) -> bool:
        touched, self._agenda.touched = self._agenda.touched, {}
        if not (self.outcome and self._amender and self.store.is_current):
            return False
        now = int(self._settings.now())
        result = amended(touched, self.outcome, self._amender, self.store, self.placements, self.roster, now)
        if result is None:
            return False
        course, found = result
        await self._note_objects(course.decision)
        placed = course.decision.assignments.keys()
        self.reports.generations |= {ref: entry.generation for ref in placed if (entry := self.store.find(ref))}
        if frees_slots := any(map(_frees_slots, course.decision.plan.placements)):
            await self.desk.shut()  # They are free in the ledger, and not yet on the hub.
        failed = await self.placements.save(self._blank(placed - found.records.keys()) | found.records)
        if frees_slots and not failed:
            self.desk.open(self.outcome, self._amender)
        failed |= await ahead_of_followers(self.store, course.decision, found, ())
        self._hand_out(found, failed, (), placed.__contains__)
        self.reports.take(course, found)
        self.status_writer.look_at(placed)
        # What else goes with them, and what a new follower means for others, is for the next whole plan.
        self._agenda.ask(LEISURELY if touched.keys() <= placed else PROMPT)
        return True
