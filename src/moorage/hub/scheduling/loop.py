"""The controller's scheduling loop: it plans when its queue says so, delivers, and tells the other loops."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from moorage.delivery.change_sets import ChangeSet, SyncPlan
from moorage.engine.result.assignments import ReservationAssignment
from moorage.hub.metrics import Metrics
from moorage.hub.scheduling import brakes
from moorage.hub.scheduling.capturing import Capturer
from moorage.hub.scheduling.delivering import Delivered, HubDelivery
from moorage.hub.scheduling.full_plan import FullPlan, frees_slots, plan_fleet
from moorage.hub.scheduling.incremental_plan import amended
from moorage.hub.scheduling.placement_service import PlacementService
from moorage.hub.scheduling.shard_loads import is_pin
from moorage.hub.scheduling.work_queue import LEISURELY, PROMPT, WorkQueue
from moorage.hub.settings import Settings
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import Ref, dig

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1


class PlanListener(Protocol):
    def planned(self, delivered: Delivered) -> None: ...
    def amended(self, sync_plan: SyncPlan, found: ChangeSet, generations: Mapping[Ref, int]) -> None: ...
    def paused(self) -> None: ...


@dataclass
class SchedulingLoop:
    settings: Settings
    metrics: Metrics
    queue: WorkQueue
    capturer: Capturer
    delivery: HubDelivery
    placement_service: PlacementService
    listener: PlanListener
    # That of the last full plan.
    full_plan: FullPlan | None = None
    is_paused: bool = False
    _has_discarded: bool = False

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            is_full, started = await self.queue.next_is_full(), clock()
            try:
                if is_full:
                    await self._plan_in_full()
                elif not await self._amend():
                    await self.placement_service.shut()  # The ledger may hold a part of the amendment.
                    self.queue.upset()
                    continue
                self.metrics.plans.labels("whole" if is_full else "amended").observe(clock() - started)
            except DeposedError:
                raise
            except Exception as error:
                is_expected = isinstance(error, KubeError | MoorageError)
                _log.warning(
                    "the plan failed: %s", error if is_expected else "a fault in Moorage", exc_info=not is_expected
                )
                self.metrics.failures.inc()
                await self.placement_service.shut()
                self.queue.upset()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _plan_in_full(self) -> None:
        """Requests go on being placed on the last plan's ledger meanwhile, and are then replayed on the new one."""
        clock, store = asyncio.get_running_loop().time, self.capturer.store
        await self.capturer.refresh(has_planned=self.full_plan is not None)
        switches = brakes.switches(store, self.settings.fleet)
        self.is_paused = switches.is_paused
        self.metrics.paused.set(self.is_paused)
        if self.is_paused:
            await self._pause()
            return
        self.placement_service.begin_plan()
        capture = await self.capturer.capture(self.full_plan.workloads if self.full_plan else {}, self.queue.begin)
        if capture is None:
            self.queue.upset()
            return
        started = clock()
        full_plan: FullPlan = await self.settings.offload(partial(plan_fleet, capture))
        if self.capturer.bundles.accept(capture.contents, full_plan.faults):
            # What a bundle drops and what it brings belong in one plan. A stream of edits must not stop all delivery.
            self.queue.upset()
            if not self._has_discarded:
                self._has_discarded = True
                return
        self._has_discarded = False
        await self.capturer.remember(full_plan.sync_plan.decision)
        # What was planned for a namespace that has left could not be recorded.
        requested = (
            await self.placement_service.take_over(full_plan) if capture.namespaces <= store.namespaces else None
        )
        if requested is None:
            self.queue.upset()
            return
        self.full_plan, took = full_plan, clock() - started
        delivered = await self.delivery.deliver(capture, full_plan, switches.deletion_budget, requested)
        self.queue.end(took)
        if delivered.unrecorded.isdisjoint(full_plan.shrinking):
            self.placement_service.open(full_plan)
        self.listener.planned(delivered)
        self._ask_again(delivered, took)

    async def _pause(self) -> None:
        await self.placement_service.shut()
        self.queue.begin()
        self.queue.may_amend = False
        self.delivery.pause()
        self.capturer.watching_since = 0
        self.listener.paused()
        self.queue.end(0)

    def _retry(self) -> None:
        self.queue.may_amend = False
        self.queue.ask_at(asyncio.get_running_loop().time() + _RETRY_SECONDS)

    def _ask_again(self, delivered: Delivered, took: float) -> None:
        """For what changes with time alone, of which no watch tells."""
        capture, full_plan, now = delivered.capture, delivered.full_plan, asyncio.get_running_loop().time()
        decision = full_plan.sync_plan.decision
        if delivered.unrecorded:
            self._retry()
        if delivered.is_lingering:
            self.queue.ask_at(now + _RETRY_SECONDS)
        if capture.arriving:
            self.queue.ask_at(min(capture.arriving.values()))
        if (due := full_plan.change_set.rollouts.due) is not None:
            self.queue.ask_at(now + due - self.settings.now())
        for held in decision.reservations.values():
            if moment := _next_moment(held, capture.now):
                self.queue.ask_at(now + moment - self.settings.now())
        was_moving = (ref for ref, record in capture.records.items() if record.spec.retiring)
        if decision.inputs.mailboxes and any(
            not dig(full_plan.change_set.records.get(ref), "/spec/retiring") for ref in was_moving
        ):
            self.queue.ask(PROMPT)  # The slots that a move has left are free only in the next plan.
        is_timed = (
            any("slackSince" in status for status in full_plan.shards.statuses.values())
            or any(map(is_pin, capture.records))
            or any(load.trouble for load in capture.readings.loads.values())
            or any(
                view.inventory is None or view.inventory.unknown or view.taints for view in capture.clusters.values()
            )
        )
        if is_timed:
            self.queue.ask_at(now + max(self.settings.probe_seconds, LEISURELY * took))

    async def _amend(self) -> bool:
        """Decides only the objects that have changed. False if that takes a full plan."""
        touched, capturer = self.queue.take_touched(), self.capturer
        if not (self.full_plan and capturer.store.is_current):
            return False
        now = int(self.settings.now())
        result = amended(touched, self.full_plan, capturer.store, capturer.placements, capturer.registry, now)
        if result is None:
            return False
        sync_plan, found = result
        generations = {ref: entry.generation for ref in touched if (entry := capturer.store.find(ref))}
        if is_shrinking := any(map(frees_slots, sync_plan.decision.plan.placements)):
            await self.placement_service.shut()  # They are free in the ledger, and not yet on the hub.
        await capturer.remember(sync_plan.decision)
        if await self.delivery.deliver_amended(sync_plan.decision, found):
            self._retry()
        elif is_shrinking:
            self.placement_service.open(self.full_plan)
        self.listener.amended(sync_plan, found, generations)
        # What else goes with them, and what a new follower means for others, is for the next full plan.
        self.queue.ask(LEISURELY if touched.keys() <= sync_plan.decision.assignments.keys() else PROMPT)
        return True


def _next_moment(held: ReservationAssignment, now: int) -> int | None:
    """When the clock alone next changes something."""
    edges = (edge for w in held.windows for edge in (w.start - held.lead, w.start - held.lead // 3, w.end))
    return min((edge for edge in edges if edge > now), default=None)
