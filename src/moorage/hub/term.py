"""One leader's term: builds the controller's loops, connects them, and runs them side by side."""

import asyncio
from collections.abc import Callable, Mapping

from moorage.delivery.change_sets import ChangeSet, SyncPlan
from moorage.delivery.steps import Step
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.fleet.observe.prometheus import Checks
from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.deletions import Deletions
from moorage.hub.cache.node_groups import NodeGroups
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.renames import Renames
from moorage.hub.cache.revisions import Revisions
from moorage.hub.cache.store import Store
from moorage.hub.event_handlers import EventHandlers
from moorage.hub.loops.calendars import Calendars
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.loops.deletion_costs import DeletionCostController
from moorage.hub.loops.shards import ShardWatch
from moorage.hub.metrics import Metrics
from moorage.hub.scheduling.capturing import Capturer
from moorage.hub.scheduling.delivering import Delivered, HubDelivery, objection
from moorage.hub.scheduling.full_plan import FullPlan
from moorage.hub.scheduling.loop import SchedulingLoop
from moorage.hub.scheduling.placement_service import PlacementService
from moorage.hub.scheduling.work_queue import LEISURELY, PROMPT, WorkQueue
from moorage.hub.settings import Settings
from moorage.hub.status.backlog import Backlog
from moorage.hub.status.reports import Reports, lasting_faults
from moorage.hub.status.writer import StatusWriter
from moorage.kube.client import Client
from moorage.kube.tasks import alongside
from moorage.model.core.objects import Ref


class Term:
    """It decides nothing itself. `check` raises once this process no longer leads, and is called before every write."""

    def __init__(self, hub: Client, settings: Settings, metrics: Metrics, check: Callable[[], None]) -> None:
        self._settings, self._metrics = settings, metrics
        self.backlog = Backlog(settings.now)
        queue = WorkQueue(settings.resync_seconds, self.backlog.captured)
        handlers = EventHandlers(self, queue, settings, metrics)
        self.store = store = Store(hub, settings.fleet, handlers.hub_changed, handlers.release_changed)
        bundles = Bundles(store)
        self.placements = placements = Placements(store, check, settings.now)
        node_groups = NodeGroups(store, check)

        delivery = DeliveryLoop(handlers, objection=self._objection, check=check)
        self.registry = registry = ClusterRegistry(store, settings, handlers, delivery)
        self.reports = Reports(store, placements, registry, node_groups, settings)
        self.status_writer = StatusWriter(
            store, settings, check, self.reports, self.backlog.written, handlers.release_changed
        )
        self._deletion_costs = DeletionCostController(registry)
        self._calendars = Calendars(settings, queue.upset)
        self._shards = ShardWatch(registry, settings, check, lambda is_big: queue.ask(PROMPT if is_big else LEISURELY))
        self.placement_service = PlacementService(placements, settings.now, handlers.placement_written)
        self._checks = Checks(
            settings.now, lambda: queue.ask(PROMPT), ask=settings.ask, is_allowed=settings.check_hosts.__contains__
        )
        revisions = Revisions(store, check)
        capturer = Capturer(
            settings=settings,
            store=store,
            placements=placements,
            registry=registry,
            shards=self._shards,
            calendars=self._calendars,
            arrivals=handlers.arrivals,
            bundles=bundles,
            deletions=Deletions(store, bundles, check),
            renames=Renames(store, check),
            node_groups=node_groups,
            revisions=revisions,
            checks=self._checks,
        )
        self.scheduling = SchedulingLoop(
            settings,
            metrics,
            queue,
            capturer,
            HubDelivery(store, placements, revisions, registry, delivery, check),
            self.placement_service,
            self,
        )

    @property
    def full_plan(self) -> FullPlan | None:
        return self.scheduling.full_plan

    async def run(self) -> None:
        try:
            await self.store.open()
            loops = [self.status_writer.run(), self._calendars.run(), self._shards.run(), self._shards.run_resizing()]
            await alongside(self.scheduling.run(), [*loops, self._checks.run(), self.registry.failure])
        finally:
            await self._deletion_costs.close()
            await self.registry.close()
            await self.store.close()

    def _objection(self, target: str, step: Step) -> str:
        tenancy = self.full_plan.tenancy if self.full_plan else None
        return objection(self.store, self._settings.fleet, self.registry.connections.get(target), tenancy, step)

    def planned(self, delivered: Delivered) -> None:
        capture, full_plan = delivered.capture, delivered.full_plan
        self.status_writer.look_at_plan(self.reports.take_plan(capture, full_plan, delivered.withheld))
        self.status_writer.warn(lasting_faults(capture, full_plan))
        if not (delivered.unrecorded or capture.arriving):
            self.backlog.planned()
        self._deletion_costs.assign(full_plan.sync_plan.decision)
        self._shards.resize({} if delivered.unrecorded else full_plan.shards.sizes)
        self._calendars.want(full_plan.feeds)
        self._checks.want(full_plan.change_set.rollouts.queries)
        self._measure(full_plan, len(delivered.withheld))

    def amended(self, sync_plan: SyncPlan, found: ChangeSet, generations: Mapping[Ref, int]) -> None:
        self.reports.take_amendment(sync_plan, found, generations)
        self.status_writer.look_at(sync_plan.decision.assignments)

    def paused(self) -> None:
        self.status_writer.look_at(self.reports.planned_workloads)
        self._deletion_costs.assign(None)
        self._shards.resize({})
        self._checks.want(())

    def _measure(self, full_plan: FullPlan, withheld: int) -> None:
        metrics, plan = self._metrics, full_plan.sync_plan.decision.plan
        metrics.show_plan(
            plan.placements, {name: not connection.trouble for name, connection in self.registry.connections.items()}
        )
        metrics.show_reservations(plan.reservations, asyncio.get_running_loop().time())
        metrics.show_quotas(plan.quotas)
        metrics.show_shards(plan.usage, self._shards.loads, self._settings.now)
        metrics.show_rollouts(status.phase for status in full_plan.change_set.rollouts.statuses.values())
        metrics.cut_off.set(self.registry.is_cut_off)
        metrics.invalid.set(len(full_plan.faults))
        metrics.withheld.set(withheld)
