"""Keeps track of all the rollouts of one decision: their states, what each cluster gets, and what to store."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from moorage.delivery.copies import Inventory, listings
from moorage.delivery.hook_progress import Progress, progress_ref
from moorage.delivery.rollouts import history
from moorage.delivery.rollouts.applications import Application, applications_of, connected
from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.gates import Delivered, Gates
from moorage.delivery.rollouts.health import is_serving
from moorage.delivery.rollouts.revisions import UNKNOWN, RevisionStore
from moorage.delivery.rollouts.running_copies import running_revision, unseen_holders
from moorage.delivery.rollouts.scope import Scope
from moorage.delivery.rollouts.status import Rollouts, RolloutStatus, statuses_in
from moorage.delivery.rollouts.views import Staging, Views
from moorage.engine.decision import Decision
from moorage.model.api.rollout_requests import RequestSpec
from moorage.model.api.rollout_states import Phase, RolloutState
from moorage.model.core import annotations
from moorage.model.core.objects import Ref


class Tracker:
    """It starts from the Placements, and takes in the requests and the inputs' revisions at once."""

    def __init__(
        self,
        decision: Decision,
        members: Mapping[str, Inventory],
        stored: Mapping[str, str],
        evidence: Evidence,
        *,
        adopts: bool,
    ) -> None:
        self._store, self._now, self._adopts = RevisionStore(stored), evidence.now, adopts
        self._applications = applications_of(decision)
        self._saved: dict[Application, RolloutState | None] = {}
        for application in self._applications:
            self._saved[application] = state = application.stored_state()
            self._take_in(application, state or application.replaced_state(self._store), members, evidence)
        changing = [found for found in self._applications if found.state.target != found.state.stable]
        self._groups = connected(changing, self._links)
        for group in self._groups:
            Scope(group, self._store, members).start(evidence.now)
        self._views = Views(decision, self._applications, self._store)

    def _take_in(
        self, application: Application, state: RolloutState | None, members: Mapping[str, Inventory], evidence: Evidence
    ) -> None:
        store, now = self._store, evidence.now
        revision = application.current = application.revision(lambda: store.get(state.inputs) if state else UNKNOWN)
        store.add(revision)
        refs = [assignment.workload.ref for assignment in application.workloads]
        for request in evidence.requests:
            if state and history.concerns(request, refs, state):
                state = history.with_request(state, request, now)
        if state and state.phase is Phase.HALTED and evidence.retries_hooks and _has_failed_hook(application, members):
            state = history.after_request(state, RequestSpec("", "Retry", "", state.id), now)
        is_new = state is None or state.inputs != revision.digest
        if state is None or (is_new and state.is_settled and store.get(state.stable) is UNKNOWN):
            state = self._first_state(application, members)
        elif not state.is_settled and store.get(state.stable) is UNKNOWN:
            if found := running_revision(application, members):
                store.add(found[0])
                state = history.with_stable(state, found[0])
        elif is_new and self._is_still_arriving(application, state, members):
            state = replace(history.first_state(revision, now, state.serial), origin=state.origin)
        if state.inputs != revision.digest:
            state = history.with_inputs(state, revision, now)
            state = replace(state, added=tuple(sorted(self._added(application, state, members))))
        application.state = replace(state, clusters={n: d for n, d in state.clusters.items() if d != state.stable})

    def _first_state(self, application: Application, members: Mapping[str, Inventory]) -> RolloutState:
        records = (assignment.record for assignment in application.workloads)
        states = [record.spec.rollout for record in records if record and record.spec.rollout]
        serial = max((state.serial for state in states), default=0)
        paused_by = max((state.paused_by for state in states), default="")
        if (found := running_revision(application, members)) is None:
            application.unseen = set() if states else unseen_holders(application, members)
            return replace(history.first_state(application.current, self._now, serial), paused_by=paused_by)
        running, up_to_date = found
        self._store.add(running)
        clusters = dict.fromkeys(up_to_date, application.current.digest)
        return replace(history.first_state(running, self._now, serial), clusters=clusters, paused_by=paused_by)

    def _is_still_arriving(
        self, application: Application, state: RolloutState, members: Mapping[str, Inventory]
    ) -> bool:
        """A change to what has only just been placed, and serves nowhere yet, is a part of its first arrival."""
        if len(state.revisions) > 1 or state.paused_by:
            return False
        if not application.absent.keys().isdisjoint(self._store.get(state.stable).uses):
            return False
        held = listings(members, {assignment.workload.ref.type for assignment in application.workloads})
        if not application.present_on <= held.keys():
            return False
        copies = [(a, held[name]) for a in application.workloads for name in held if a.workload.ref in held[name].own]
        deadline = max(assignment.policy.spec.rollout.deadline for assignment in application.workloads)
        is_young = self._now < state.revisions[0].time + deadline
        return not copies or (is_young and not any(is_serving(*copy) for copy in copies))

    def _added(self, application: Application, state: RolloutState, members: Mapping[str, Inventory]) -> Iterator[str]:
        """Only what no cluster had before may be removed by going back."""
        stable = self._store.get(state.stable)
        known = {ref for part in (stable, *stable.by_cluster.values()) for ref in part.items}
        for ref, item in application.current.items.items():
            if ref.digest in state.added:
                yield ref.digest
            elif not (ref in known or self._adopts or annotations.switch(item.manifest, annotations.ADOPT)):
                held = listings(members, [ref.type])
                if application.present_on <= held.keys() and not any(found.find(ref) for found in held.values()):
                    yield ref.digest

    def _links(self, application: Application) -> Iterator[object]:
        """Applications roll out together if they stay `together`, or if an object that they share changes."""
        state = application.state
        yield from (("group", a.group) for a in application.workloads if a.group)
        for digest in {state.stable, *state.clusters.values()} - {state.target}:
            yield from sorted(self._store.get(state.target).changed_from(self._store.get(digest)))

    def views(self) -> Staging:
        return self._views.current()

    def final_views(self) -> Staging:
        """Once the rollouts that have not failed are complete."""
        states = {found: found.state for group in self._groups for found in group if not found.state.failure}
        try:
            for application, state in states.items():
                application.state = history.completed(state)
            return self._views.current()
        finally:
            for application, state in states.items():
                application.state = state

    def assigned(self) -> object:
        """Equal as long as every cluster is to have the same."""
        revisions = [(found.state.stable, found.state.clusters) for group in self._groups for found in group]
        return revisions, self.retried_runs()

    def retried_runs(self) -> set[tuple[str, int]]:
        attempts = (progress for group in self._groups if (progress := group[0].state.progress))
        return {run for progress in attempts for entry in progress.opened.values() for run in entry.failed_runs.items()}

    def _open_scopes(self, members: Mapping[str, Inventory]) -> Iterator[Scope]:
        for group in self._groups:
            if group[0].state.target != group[0].state.stable:
                yield Scope(group, self._store, members)

    def look(self, members: Mapping[str, Inventory]) -> Rollouts:
        """How they stand, with no step taken."""
        return self._rollouts({tuple(scope.applications): (scope, "") for scope in self._open_scopes(members)})

    def advance(
        self, members: Mapping[str, Inventory], evidence: Evidence, delivered: Callable[[str], Delivered]
    ) -> Rollouts:
        """`delivered` tells of a cluster as the views were before this call."""
        scopes, all_gates = {}, []
        for scope in self._open_scopes(members):
            waiting = ""
            is_open = not scope.applications[0].state.failure
            if is_open and not (scope.spec.is_staged or scope.paused_by):
                for application in scope.applications:
                    application.state = history.completed(application.state)
            elif is_open:
                all_gates.append(gates := Gates(scope, evidence, delivered))
                gates.advance()
                waiting = gates.waiting
            scopes[tuple(scope.applications)] = scope, waiting
        self._number_changes()
        rollouts = self._rollouts(scopes)
        for gates in all_gates:
            rollouts.queries += gates.queries
            rollouts.look_again_at(gates.due)
            rollouts.is_timed |= bool(gates.due or gates.queries)
        return rollouts

    def _number_changes(self) -> None:
        grouped = {application for group in self._groups for application in group}
        for group in (*self._groups, *([found] for found in self._applications if found not in grouped)):
            if any(application.state != self._saved[application] for application in group):
                serial = max(application.state.serial for application in group) + 1
                for application in group:
                    self._saved[application] = application.state = replace(application.state, serial=serial)

    def _rollouts(self, scopes: Mapping[tuple[Application, ...], tuple[Scope, str]]) -> Rollouts:
        rollouts = Rollouts(revisions=self._store.new)
        for application in self._applications:
            status = RolloutStatus(application.state, application.state.phase)
            rollouts.statuses |= {assignment.workload.ref: status for assignment in application.workloads}
            if application.unseen:
                rollouts.provisional |= {assignment.workload.ref for assignment in application.workloads}
        for group, (scope, waiting) in scopes.items():
            refs = frozenset(assignment.workload.ref for found in group for assignment in found.workloads)
            rollouts.guarded.append((refs, scope.objects))
            if not (group[0].state.failure or group[0].state.progress is None):
                rollouts.statuses |= statuses_in(scope, waiting)
        return rollouts

    @cached_property
    def _secrets(self) -> dict[str, list[Application]]:
        found: dict[str, list[Application]] = {}
        for application in self._applications:
            for path in {path for note in application.state.revisions for path in note.secrets}:
                found.setdefault(path, []).append(application)
        return found

    def needs_secret(self, ref: Ref, cluster: str, *, is_revoked: bool) -> bool:
        """Whether a kept revision names it. One that was deleted on purpose stays only to end a rollout either way."""
        for application in self._secrets.get(ref.path, ()):
            state = application.state
            in_use = () if state.is_settled else (state.stable, state.revision_on(cluster))
            notes = [state.note(digest) for digest in in_use] if is_revoked else state.revisions
            if cluster in application.clusters and any(ref.path in note.secrets for note in notes):
                return True
        return False


def _has_failed_hook(application: Application, members: Mapping[str, Inventory]) -> bool:
    notes = (held.seen_by_ref.get(progress_ref(found)) for held in members.values() for found in application.releases)
    return any(progress and progress.failed for progress in map(Progress.of, notes))
