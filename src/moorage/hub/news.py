"""What each change on the hub or on a member means: how soon to plan, and whose status to look at."""

import asyncio
import logging
from typing import Any, Protocol

from moorage.hub.agenda import LEISURELY, PROMPT, Agenda
from moorage.hub.arrivals import Arrivals
from moorage.hub.backlog import Backlog
from moorage.hub.kinds import HOME
from moorage.hub.metrics import Metrics
from moorage.hub.passes import Outcome
from moorage.hub.placements import KIND, Placements
from moorage.hub.reports import Reports
from moorage.hub.roster import CLUSTER
from moorage.hub.settings import Settings
from moorage.hub.status_writer import StatusWriter
from moorage.hub.store import Entry
from moorage.kube.mirror import Key
from moorage.manifests.copies import Copy
from moorage.manifests.progress import is_progress
from moorage.manifests.steps import Step
from moorage.model import catalog
from moorage.model.annotations import DIGEST
from moorage.model.hooks import is_hook
from moorage.model.objects import GROUP, Ref
from moorage.model.reservations import NAMESPACE
from moorage.model.shard_pools import POOL
from moorage.model.workloads import is_finished

_log = logging.getLogger(__name__)


class Term(Protocol):
    placements: Placements
    reports: Reports
    status_writer: StatusWriter
    backlog: Backlog

    @property
    def outcome(self) -> Outcome | None: ...


class News:
    def __init__(self, term: Term, agenda: Agenda, settings: Settings, metrics: Metrics) -> None:
        self._term, self._agenda, self._settings, self._metrics = term, agenda, settings, metrics
        self.arrivals = Arrivals()

    def desk_wrote(self, is_sure: bool) -> None:
        if not is_sure:
            self._agenda.upset()
        elif self._term.outcome and self._term.outcome.course.decision.inputs.pools:
            self._agenda.ask(PROMPT if self._term.outcome.course.decision.inputs.mailboxes else LEISURELY)

    def hub_changed(self, ref: Ref, old: Entry | None, new: Entry | None) -> None:
        for entry in filter(None, (old, new)) if ref.group != GROUP else ():
            self.arrivals.note(entry.manifest, asyncio.get_running_loop().time())
        if ref.type == KIND and self._term.placements.is_as_written(ref, new):
            return
        self._term.placements.mark_stale()
        self._term.backlog.changed()
        if new and ref.namespace not in ("", HOME) and (ref.group != GROUP or ref.type == catalog.TENANT):
            self._agenda.touch(ref)
        else:
            self._agenda.upset()

    def copy_changed(self, ref: Ref, old: Copy | None, new: Copy | None) -> None:
        if ref in self._term.reports.verdicts:
            self._term.status_writer.look_at([ref])
        is_awaited = self._term.outcome is not None and ref in self._term.outcome.round.awaited
        if (
            is_awaited
            or ref.namespace == NAMESPACE
            or (new and (POOL in new.labels or is_hook(new) or is_progress(new)))
        ):
            self._agenda.ask(PROMPT)
        if new and new.is_like(old):
            if self._term.outcome and ref in self._term.outcome.round.moves:
                self._agenda.ask(PROMPT)
            elif is_finished(new) or ref.type == catalog.JOB:
                self._agenda.ask(LEISURELY)
            return
        is_sent = (
            new
            and new.fleet == self._settings.fleet
            and (not old or old.annotations.get(DIGEST) != new.annotations.get(DIGEST))
        )
        is_moving = self._term.outcome and ref in self._term.outcome.round.moves
        self._agenda.ask(LEISURELY if is_sent and not is_moving else PROMPT)

    def fact_changed(self, kind: str, key: Key, old: Any, new: Any) -> None:
        """A Booking must shrink before the reserved pod that a claimant has evicted makes the autoscaler buy a node."""
        if old != new:
            holds = self._term.outcome.course.decision.reservations if self._term.outcome and kind == "Pod" else {}
            is_urgent = any(
                found.is_active and key[0] in (NAMESPACE, *found.reservation.pod_namespaces) for found in holds.values()
            )
            pools = self._term.outcome.course.decision.inputs.pools if self._term.outcome else ()
            is_urgent |= any(
                pool.spec.stateful_set and key[0] in ("", pool.spec.stateful_set.namespace) for pool in pools
            )
            self._agenda.ask(PROMPT if is_urgent else LEISURELY)

    def step_done(self, target: str, step: Step) -> None:
        self._metrics.writes.labels(target, step.verb).inc()
        _log.info("%s %s", step.verb, step.ref, extra={"cluster": target})
        self._term.status_writer.look_at(self._term.reports.concerned_with(step.ref))

    def step_stirred(self, step: Step) -> None:
        self._term.status_writer.look_at(self._term.reports.concerned_with(step.ref))
        self._agenda.ask(LEISURELY)

    def health_changed(self, name: str) -> None:
        self._term.status_writer.look_at([Ref("", name, CLUSTER[1], GROUP), *self._term.reports.on(name)])
        self._agenda.upset()
