"""One leader's term: builds the controller's loops, connects them, and runs them side by side."""

import asyncio
from collections.abc import Callable, Mapping

from moorage.delivery.change_sets import Course, Round
from moorage.delivery.steps import Step
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.hub.cache.deletions import Deletions
from moorage.hub.cache.node_groups import NodeGroups
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.renames import Renames
from moorage.hub.cache.store import Store
from moorage.hub.event_handlers import News
from moorage.hub.loops.calendars import Calendars
from moorage.hub.loops.cluster_registry import Roster
from moorage.hub.loops.deletion_costs import Steering
from moorage.hub.loops.shards import ShardWatch
from moorage.hub.metrics import Metrics
from moorage.hub.scheduling.capturing import Capturer
from moorage.hub.scheduling.delivering import Delivered, HubDelivery, objection
from moorage.hub.scheduling.full_plan import Outcome
from moorage.hub.scheduling.loop import SchedulingLoop
from moorage.hub.scheduling.placement_service import Desk
from moorage.hub.scheduling.work_queue import LEISURELY, PROMPT, Agenda
from moorage.hub.settings import Settings
from moorage.hub.status.backlog import Backlog
from moorage.hub.status.reports import Reports, lasting_faults
from moorage.hub.status.writer import StatusWriter
from moorage.kube.client import Client
from moorage.kube.tasks import alongside
from moorage.model.core.objects import Ref


class Reconciler:
    """It decides nothing itself. `check` raises once this process no longer leads, and is called before every write."""

    def __init__(self, hub: Client, settings: Settings, metrics: Metrics, check: Callable[[], None]) -> None:
        self._settings, self._metrics = settings, metrics
        self.backlog = Backlog(settings.now)
        agenda = Agenda(settings.resync_seconds, self.backlog.captured)
        news = News(self, agenda, settings, metrics)
        self.store = store = Store(hub, settings.fleet, news.hub_changed)
        self.placements = placements = Placements(store, check, settings.now)
        node_groups = NodeGroups(store, check)

        delivery = DeliveryLoop(news, objection=self._objection, check=check)
        self.roster = roster = Roster(store, settings, news, delivery)
        self.reports = Reports(store, placements, roster, node_groups, settings)
        self.status_writer = StatusWriter(store, settings, check, self.reports, self.backlog.written)
        self._steering = Steering(roster)
        self._calendars = Calendars(settings, agenda.upset)
        self._shards = ShardWatch(roster, settings, check, lambda is_big: agenda.ask(PROMPT if is_big else LEISURELY))
        self.desk = Desk(placements, settings.now, news.desk_wrote)
        capturer = Capturer(
            settings=settings,
            store=store,
            placements=placements,
            roster=roster,
            shards=self._shards,
            calendars=self._calendars,
            arrivals=news.arrivals,
            deletions=Deletions(store, check),
            renames=Renames(store, check),
            node_groups=node_groups,
        )
        self.scheduling = SchedulingLoop(
            settings, metrics, agenda, capturer, HubDelivery(store, placements, roster, delivery), self.desk, self
        )

    @property
    def outcome(self) -> Outcome | None:
        return self.scheduling.outcome

    async def run(self) -> None:
        try:
            await self.store.open()
            loops = [self.status_writer.run(), self._calendars.run(), self._shards.run(), self._shards.run_resizing()]
            await alongside(self.scheduling.run(), [*loops, self.roster.failure])
        finally:
            await self._steering.close()
            await self.roster.close()
            await self.store.close()

    def _objection(self, target: str, step: Step) -> str:
        tenancy = self.outcome.tenancy if self.outcome else None
        return objection(self.store, self._settings.fleet, self.roster.seats.get(target), tenancy, step)

    def planned(self, delivered: Delivered) -> None:
        capture, outcome = delivered.capture, delivered.outcome
        self.status_writer.look_at_plan(self.reports.take_plan(capture, outcome, delivered.withheld))
        self.status_writer.warn(lasting_faults(capture, outcome))
        if not (delivered.unrecorded or capture.arriving):
            self.backlog.planned()
        self._steering.assign(outcome.course.decision)
        self._shards.resize({} if delivered.unrecorded else outcome.shards.sizes)
        self._calendars.want(outcome.feeds)
        self._measure(outcome, len(delivered.withheld))

    def amended(self, course: Course, found: Round, generations: Mapping[Ref, int]) -> None:
        self.reports.take_amendment(course, found, generations)
        self.status_writer.look_at(course.decision.assignments)

    def paused(self) -> None:
        self.status_writer.look_at(self.reports.verdicts)
        self._steering.assign(None)
        self._shards.resize({})

    def _measure(self, outcome: Outcome, withheld: int) -> None:
        metrics, plan = self._metrics, outcome.course.decision.plan
        metrics.show_plan(plan.placements, {name: not seat.trouble for name, seat in self.roster.seats.items()})
        metrics.show_reservations(plan.reservations, asyncio.get_running_loop().time())
        metrics.show_shards(plan.usage, self._shards.loads, self._settings.now)
        metrics.cut_off.set(self.roster.is_cut_off)
        metrics.invalid.set(len(outcome.faults))
        metrics.withheld.set(withheld)
