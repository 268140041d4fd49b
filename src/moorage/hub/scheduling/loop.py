"""The controller's scheduling loop: it plans when its queue says so, delivers, and tells the other loops."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from moorage.delivery.change_sets import Course, Round
from moorage.engine.result.assignments import ReservationAssignment
from moorage.hub.metrics import Metrics
from moorage.hub.scheduling import brakes
from moorage.hub.scheduling.capturing import Capturer
from moorage.hub.scheduling.delivering import Delivered, HubDelivery
from moorage.hub.scheduling.full_plan import Outcome, frees_slots, plan_fleet
from moorage.hub.scheduling.incremental_plan import amended
from moorage.hub.scheduling.placement_service import Desk
from moorage.hub.scheduling.shard_loads import is_pin
from moorage.hub.scheduling.work_queue import LEISURELY, PROMPT, Agenda
from moorage.hub.settings import Settings
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import Ref, dig

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1


class PlanListener(Protocol):
    def planned(self, delivered: Delivered) -> None: ...
    def amended(self, course: Course, found: Round, generations: Mapping[Ref, int]) -> None: ...
    def paused(self) -> None: ...


@dataclass
class SchedulingLoop:
    settings: Settings
    metrics: Metrics
    agenda: Agenda
    capturer: Capturer
    delivery: HubDelivery
    desk: Desk
    listener: PlanListener
    # That of the last full plan.
    outcome: Outcome | None = None
    is_paused: bool = False

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            is_whole, started = await self.agenda.next_is_whole(), clock()
            try:
                if is_whole:
                    await self._plan_in_full()
                elif not await self._amend():
                    await self.desk.shut()  # The ledger may hold a part of the amendment.
                    self.agenda.upset()
                    continue
                self.metrics.plans.labels("whole" if is_whole else "amended").observe(clock() - started)
            except DeposedError:
                raise
            except Exception as error:
                is_expected = isinstance(error, KubeError | MoorageError)
                _log.warning(
                    "the plan failed: %s", error if is_expected else "a fault in Moorage", exc_info=not is_expected
                )
                self.metrics.failures.inc()
                await self.desk.shut()
                self.agenda.upset()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _plan_in_full(self) -> None:
        """Requests go on being placed on the last plan's ledger meanwhile, and are then replayed on the new one."""
        clock, store = asyncio.get_running_loop().time, self.capturer.store
        await self.capturer.refresh(has_planned=self.outcome is not None)
        switches = brakes.switches(store, self.settings.fleet)
        self.is_paused = switches.is_paused
        self.metrics.paused.set(self.is_paused)
        if self.is_paused:
            await self._pause()
            return
        self.desk.begin_plan()
        capture = await self.capturer.capture(self.outcome.workloads if self.outcome else {}, self.agenda.begin)
        if capture is None:
            self.agenda.upset()
            return
        started = clock()
        outcome: Outcome = await self.settings.offload(partial(plan_fleet, capture))
        await self.capturer.remember(outcome.course.decision)
        # What was planned for a namespace that has left could not be recorded.
        requested = await self.desk.take_over(outcome) if capture.namespaces <= store.namespaces else None
        if requested is None:
            self.agenda.upset()
            return
        self.outcome, took = outcome, clock() - started
        delivered = await self.delivery.deliver(capture, outcome, switches.deletion_budget, requested)
        self.agenda.end(took)
        if delivered.unrecorded.isdisjoint(outcome.shrinking):
            self.desk.open(outcome)
        self.listener.planned(delivered)
        self._ask_again(delivered, took)

    async def _pause(self) -> None:
        await self.desk.shut()
        self.agenda.begin()
        self.agenda.may_amend = False
        self.delivery.pause()
        self.listener.paused()
        self.agenda.end(0)

    def _retry(self) -> None:
        self.agenda.may_amend = False
        self.agenda.ask_at(asyncio.get_running_loop().time() + _RETRY_SECONDS)

    def _ask_again(self, delivered: Delivered, took: float) -> None:
        """For what changes with time alone, of which no watch tells."""
        capture, outcome, now = delivered.capture, delivered.outcome, asyncio.get_running_loop().time()
        decision = outcome.course.decision
        if delivered.unrecorded:
            self._retry()
        if delivered.is_lingering:
            self.agenda.ask_at(now + _RETRY_SECONDS)
        if capture.arriving:
            self.agenda.ask_at(min(capture.arriving.values()))
        for held in decision.reservations.values():
            if moment := _next_moment(held, capture.now):
                self.agenda.ask_at(now + moment - self.settings.now())
        was_moving = (ref for ref, record in capture.records.items() if record.spec.retiring)
        if decision.inputs.mailboxes and any(
            not dig(outcome.round.records.get(ref), "/spec/retiring") for ref in was_moving
        ):
            self.agenda.ask(PROMPT)  # The slots that a move has left are free only in the next plan.
        is_timed = (
            any("slackSince" in status for status in outcome.shards.statuses.values())
            or any(map(is_pin, capture.records))
            or any(load.trouble for load in capture.readings.loads.values())
            or any(view.holdings is None or view.holdings.unknown or view.taints for view in capture.clusters.values())
        )
        if is_timed:
            self.agenda.ask_at(now + max(self.settings.probe_seconds, LEISURELY * took))

    async def _amend(self) -> bool:
        """Decides only the objects that have changed. False if that takes a full plan."""
        touched, capturer = self.agenda.take_touched(), self.capturer
        if not (self.outcome and capturer.store.is_current):
            return False
        now = int(self.settings.now())
        result = amended(touched, self.outcome, capturer.store, capturer.placements, capturer.roster, now)
        if result is None:
            return False
        course, found = result
        generations = {ref: entry.generation for ref in touched if (entry := capturer.store.find(ref))}
        if is_shrinking := any(map(frees_slots, course.decision.plan.placements)):
            await self.desk.shut()  # They are free in the ledger, and not yet on the hub.
        await capturer.remember(course.decision)
        if await self.delivery.deliver_amended(course.decision, found):
            self._retry()
        elif is_shrinking:
            self.desk.open(self.outcome)
        self.listener.amended(course, found, generations)
        # What else goes with them, and what a new follower means for others, is for the next full plan.
        self.agenda.ask(LEISURELY if touched.keys() <= course.decision.assignments.keys() else PROMPT)
        return True


def _next_moment(held: ReservationAssignment, now: int) -> int | None:
    """When the clock alone next changes something."""
    edges = (edge for w in held.windows for edge in (w.start - held.lead, w.start - held.lead // 3, w.end))
    return min((edge for edge in edges if edge > now), default=None)
