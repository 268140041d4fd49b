"""Handles each change on the hub or on a member: queues a plan, or a status update."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any, Protocol

from moorage.delivery.copies import Copy
from moorage.delivery.hook_progress import is_progress
from moorage.delivery.readiness import readiness
from moorage.delivery.steps import Step
from moorage.hub.cache.arrivals import Arrivals
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.placements import KIND, Placements
from moorage.hub.loops.cluster_registry import CLUSTER
from moorage.hub.metrics import Metrics
from moorage.hub.pull.member import PullingMember
from moorage.hub.scheduling.full_plan import FullPlan
from moorage.hub.scheduling.work_queue import LEISURELY, PROMPT, WorkQueue
from moorage.hub.settings import Settings
from moorage.hub.status.backlog import Backlog
from moorage.hub.status.reports import Reports
from moorage.hub.status.writer import StatusWriter
from moorage.kube.informer import Key
from moorage.model.api.reservations import NAMESPACE
from moorage.model.api.shard_pools import POOL
from moorage.model.core import catalog
from moorage.model.core.annotations import DIGEST
from moorage.model.core.objects import GROUP, HOME, Ref
from moorage.model.workloads.hooks import is_hook
from moorage.model.workloads.workload import is_finished
from moorage.sources.facts import failures_by_owner

_log = logging.getLogger(__name__)


class TermView(Protocol):
    placements: Placements
    reports: Reports
    status_writer: StatusWriter
    backlog: Backlog

    @property
    def full_plan(self) -> FullPlan | None: ...


class EventHandlers:
    def __init__(self, term: TermView, queue: WorkQueue, settings: Settings, metrics: Metrics) -> None:
        self._term, self._queue, self._settings, self._metrics = term, queue, settings, metrics
        self.arrivals = Arrivals()
        self._failures: dict[str, Mapping[str, object]] = {}

    def placement_written(self, is_sure: bool) -> None:
        if not is_sure:
            self._queue.upset()
        elif self._term.full_plan and self._term.full_plan.sync_plan.decision.inputs.pools:
            self._queue.ask(PROMPT if self._term.full_plan.sync_plan.decision.inputs.mailboxes else LEISURELY)

    def hub_changed(self, ref: Ref, old: Entry | None, new: Entry | None) -> None:
        for entry in filter(None, (old, new)) if ref.group != GROUP else ():
            self.arrivals.note(entry.manifest, asyncio.get_running_loop().time())
        if ref.type == KIND and self._term.placements.is_as_written(ref, new):
            return
        self._term.placements.mark_stale()
        self._term.backlog.changed()
        if new and ref.type == catalog.JOB and is_hook(new.manifest):
            self._term.status_writer.look_at([ref])
        if new and ref.namespace not in ("", HOME) and (ref.group != GROUP or ref.type == catalog.TENANT):
            self._queue.touch(ref)
        else:
            self._queue.upset()

    def release_changed(self, namespace: str, name: str) -> None:
        """Helm is about to write, or has been told to go on. Its hooks may have no release label."""
        for key in (name, ""):
            self.arrivals.note_release(namespace, key, asyncio.get_running_loop().time())
        self._term.backlog.changed()
        self._queue.upset()

    def copy_changed(self, ref: Ref, old: Copy | None, new: Copy | None) -> None:
        if ref in self._term.reports.planned_workloads:
            self._term.status_writer.look_at([ref])
        is_awaited = self._term.full_plan is not None and ref in self._term.full_plan.change_set.awaited
        if (
            is_awaited
            or ref.namespace == NAMESPACE
            or (new and (POOL in new.labels or is_hook(new) or is_progress(new)))
        ):
            self._queue.ask(PROMPT)
        if new and self._may_open_a_gate(old, new):
            self._queue.ask(PROMPT)
        if new and new.is_like(old):
            if self._term.full_plan and ref in self._term.full_plan.change_set.moves:
                self._queue.ask(PROMPT)
            elif is_finished(new) or ref.type == catalog.JOB:
                has_freed_room = is_finished(new) and self._term.full_plan and self._term.full_plan.planner.has_queue
                self._queue.ask(PROMPT if has_freed_room else LEISURELY)
            return
        is_sent = (
            new
            and new.fleet == self._settings.fleet
            and (not old or old.annotations.get(DIGEST) != new.annotations.get(DIGEST))
        )
        is_moving = self._term.full_plan and ref in self._term.full_plan.change_set.moves
        self._queue.ask(LEISURELY if is_sent and not is_moving else PROMPT)

    def _may_open_a_gate(self, old: Copy | None, new: Copy) -> bool:
        """Whether a rollout or an application failover may decide otherwise for this change of a copy."""
        if (full_plan := self._term.full_plan) is None:
            return False
        rollouts = full_plan.change_set.rollouts
        if (assignment := full_plan.sync_plan.decision.assignments.get(new.ref)) is None:
            return new.ref in rollouts.running and not new.is_like(old)
        failover = assignment.policy.spec.failover
        if not (new.ref in rollouts.running or (failover and failover.unhealthy_after)):
            return False
        before, after = (readiness(copy, assignment.workload.kind) for copy in (old, new))
        is_done = new.ref in rollouts.running and (not after.blocker or after.has_failed or after.is_updated)
        # One that has just been written is not ready, and that is no news.
        return is_done or (bool(before.blocker) != bool(after.blocker) and new.is_like(old))

    def fact_changed(self, kind: str, key: Key, old: Any, new: Any) -> None:
        """A Booking must shrink before the reserved pod that a claimant has evicted makes the autoscaler add a node."""
        if kind == "Pod" and (old and old.failure) != (new and new.failure):
            for owner in failures_by_owner([old, new]):
                self._term.status_writer.look_at(self._term.reports.owning(owner))
        if old != new:
            holds = (
                self._term.full_plan.sync_plan.decision.reservations if self._term.full_plan and kind == "Pod" else {}
            )
            is_urgent = any(
                found.is_active and key[0] in (NAMESPACE, *found.reservation.pod_namespaces) for found in holds.values()
            )
            pools = self._term.full_plan.sync_plan.decision.inputs.pools if self._term.full_plan else ()
            is_urgent |= any(
                pool.spec.stateful_set and key[0] in ("", pool.spec.stateful_set.namespace) for pool in pools
            )
            self._queue.ask(PROMPT if is_urgent else LEISURELY)

    def snapshot_changed(self, member: PullingMember) -> None:
        """It does not say which pods have changed, so any active reservation there makes it urgent."""
        failures = member.status.failures if member.status else {}
        before = self._failures.pop(member.name, {})
        self._failures |= {member.name: failures} if failures else {}
        for owner in (owner for owner in failures.keys() | before.keys() if failures.get(owner) != before.get(owner)):
            self._term.status_writer.look_at(self._term.reports.owning(owner))
        holds = self._term.full_plan.sync_plan.decision.plan.reservations if self._term.full_plan else ()
        self._queue.ask(PROMPT if any(found.active and member.name in found.targets for found in holds) else LEISURELY)

    def step_done(self, target: str, step: Step) -> None:
        self._metrics.writes.labels(target, step.verb).inc()
        _log.info("%s %s", step.verb, step.ref, extra={"cluster": target})
        self._term.status_writer.look_at(self._term.reports.concerned_with(step.ref))

    def step_stirred(self, step: Step) -> None:
        self._term.status_writer.look_at(self._term.reports.concerned_with(step.ref))
        self._queue.ask(LEISURELY)

    def health_changed(self, name: str) -> None:
        self._term.status_writer.look_at([Ref("", name, CLUSTER[1], GROUP), *self._term.reports.on(name)])
        self._queue.upset()
