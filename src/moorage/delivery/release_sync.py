"""Syncs one release on one member: hooks before and after its objects, and objects in sync waves."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import msgspec

from moorage.delivery.copies import Copy, Inventory, Listing, stamped
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.hook_progress import Progress, is_progress, progress_ref
from moorage.delivery.hook_runs import HookRuns
from moorage.delivery.readiness import readiness
from moorage.delivery.steps import Blocker, Prospect, Stage, Step
from moorage.engine.decision import Decision
from moorage.engine.inputs.releases import Release
from moorage.engine.result.plan import Change
from moorage.manifests.cleaning import portable
from moorage.manifests.shipments import Shipment, copy_of, is_paused
from moorage.model.core import catalog
from moorage.model.core.annotations import FOLLOWER
from moorage.model.core.objects import Manifest, Ref, with_value
from moorage.model.core.releases import instance_of
from moorage.model.followers.webhooks import CLIENT_CONFIGS
from moorage.model.workloads.hooks import Hook, Phase, wave_of
from moorage.model.workloads.workload import is_finished

_INSTALL = frozenset(("pre-install", "post-install"))
_UPGRADE = frozenset(("pre-upgrade", "post-upgrade"))


@dataclass
class Turn:
    """What is due now. Writes to the objects in `waiting` are not. `blocker` is None once the release is whole."""

    steps: list[Step] = field(default_factory=list)
    waiting: set[Ref] = field(default_factory=set)
    blocker: Blocker | None = None


class Sync:
    """`late` are the webhooks that wait for a ready pod, and so hold nothing up. `retry` are failed runs to repeat.

    If the release is leaving every cluster that has it, `sources` are how far it had come on those.
    """

    def __init__(
        self,
        decision: Decision,
        delivery: Delivery,
        release: Release,
        cluster: str,
        held: Listing,
        *,
        fleet: str,
        conflicts: Collection[Ref],
        late: Collection[Ref],
        retry: Collection[tuple[str, int]],
        sources: Sequence[Progress],
    ) -> None:
        self._sources = sources
        self._decision, self._resolver, self.release, self.cluster = decision, decision.resolver, release, cluster
        self._target, self._held, self._fleet = cluster, held, fleet
        self._bodies, self._sent = delivery.objects[cluster], delivery.sent[cluster]
        self._conflicts, self._late, self._retry = conflicts, late, retry
        self._ref = progress_ref(release)
        self._note = held.own.get(self._ref)
        assignments = (decision.assignments[ref] for ref in release.workloads)
        self.workloads = [h for h in assignments if self._target in h.counts and not h.reserved]

    @cached_property
    def _objects(self) -> dict[Ref, Manifest]:
        """All that the release has here, but for its hooks."""
        inputs, found = self._resolver.inputs, dict[Ref, Manifest]()
        # A webhook counts even while it is away, or a scale to zero would pass for a change.
        present = (self._bodies, self._conflicts)
        followers = {r for r in self.release.objects if r.type in CLIENT_CONFIGS or any(r in some for some in present)}
        for assignment in self.workloads:
            workload = assignment.workload
            found |= {manifest.ref: manifest for manifest in (workload.manifest, *workload.members)}
            followers |= self._resolver.following(workload, assignment.policy, self._target).found
        followers |= {
            ref
            for ref in self._sent
            if ref in inputs.passive and ref.namespace == self.release.namespace and not self._sent[ref].is_follower
            if not instance_of(inputs.passive[ref]) and (not self.release.name or wave_of(inputs.passive[ref]))
        }
        return found | {ref: inputs.passive[ref] for ref in sorted(followers) if ref.type != catalog.NAMESPACE}

    def _digest(self, *, with_overrides: bool) -> str:
        """Without replica counts, which moves change, and without the values of Secrets."""
        passive, digest = self._resolver.inputs.passive, hashlib.sha256()
        hooks = {hook.ref: hook.manifest for hook in self.release.hooks if hook.runs}
        needed = {ref: passive[ref] for found in self._needed_by_hooks.values() for ref in found}
        for ref, manifest in sorted((self._objects | needed | hooks).items()):
            body = copy_of(self._decision, Shipment(manifest), self._target) if with_overrides else portable(manifest)
            assignment = self._decision.assignments.get(ref)
            for component in assignment.workload.components if assignment else ():
                if component.pointer and component.holder == ref:
                    body = with_value(body, component.pointer, None)
            digest.update(msgspec.json.encode([ref, {} if ref.type == catalog.SECRET else body], order="sorted"))
        return digest.hexdigest()[:16]

    def _is_written(self, ref: Ref) -> bool:
        """What is not sent, as a Job that has run and is gone, is not waited for."""
        if ref not in self._sent:
            return ref not in self._conflicts
        copy = self._held.own.get(ref)
        return copy is not None and copy.is_of(self._bodies[ref])

    @cached_property
    def _needed_by_hooks(self) -> dict[Ref, frozenset[Ref]]:
        policy = min(self.release.policies.values(), key=lambda policy: policy.ref)
        return {
            hook.ref: self._resolver.following(hook.workload, policy, self._target).found
            for hook in self.release.hooks
            if hook.workload
        }

    @cached_property
    def progress(self) -> Progress:
        """The run that is due: the one that is noted, or the next."""
        noted, revision = Progress.of(self._note), self._digest(with_overrides=True)
        if noted and noted.revision == revision and not self._has_new_secret(noted):
            assert self._note
            is_retried = noted.failed and (self._note.uid, noted.run) in self._retry
            return noted._replace(run=noted.run + 1, failed="") if is_retried else noted
        manifests = self._digest(with_overrides=False)
        return Progress(
            revision, manifests, noted.run + 1 if noted else 1, Phase.PRE_SYNC, self._events(noted, manifests)
        )

    def _events(self, noted: Progress | None, manifests: str) -> frozenset[str]:
        is_there = any((found := self._held.find(ref)) and not found.is_deleting for ref in self.release.workloads)
        # What an overtaken run has left undone is still to do.
        undone = noted.events if noted and noted.phase is not Phase.DONE else frozenset()
        if is_there or (noted and (noted.phase > Phase.SYNC or "pre-install" not in noted.events)):
            return _UPGRADE | (undone & {"post-install"})
        # A release that moves as it changes would be upgraded nowhere.
        is_upgraded = not self._sources or any((p.manifests, p.phase) == (manifests, Phase.DONE) for p in self._sources)
        return _INSTALL | undone if is_upgraded else _INSTALL | _UPGRADE

    def _has_new_secret(self, noted: Progress) -> bool:
        """A Secret's own copy tells of its change, so that no digest of its values is kept anywhere else."""
        among: Iterable[Ref] = set().union(*self._needed_by_hooks.values()) if noted.failed else ()
        if noted.phase > Phase.SYNC:
            among = [*among, *self._objects]
        if noted.phase is Phase.DONE:
            among = [*among, *(hook.ref for hook in self.release.hooks if hook.on_upgrade)]
        return any(ref.type == catalog.SECRET and ref in self._held.own and not self._is_written(ref) for ref in among)

    def _hooks(self, phase: Phase) -> list[Hook]:
        events, prefix = self.progress.events, "pre" if phase is Phase.PRE_SYNC else "post"
        due = (
            hook
            for hook in self.release.hooks
            if (f"{prefix}-install" in events and phase in hook.on_install)
            or (f"{prefix}-upgrade" in events and phase in hook.on_upgrade)
        )
        return sorted(due, key=lambda hook: (hook.order, hook.ref))

    def coming(self) -> Iterator[Change]:
        """The hooks that are still to run, for the plan."""
        hooks = {hook.ref: hook for phase in Phase if phase >= self.progress.phase for hook in self._hooks(phase)}
        for ref, hook in hooks.items() if not (self._on_hold() or self.progress.failed) else ():
            if hook.runs_to_completion or ref not in self._held.own or hook.deletes_on_success:
                yield Change(self.cluster, "create", ref)
            elif not self._is_written(ref):
                yield Change(self.cluster, "update", ref)

    def _on_hold(self) -> Ref | None:
        paused = [assignment.workload.ref for assignment in self.workloads if assignment.paused]
        return min([*paused, *(hook.ref for hook in self.release.hooks if is_paused(hook.manifest))], default=None)

    def due(self) -> list[Hook]:
        return [] if self.progress.failed else self._hooks(self.progress.phase)

    def turn(self, in_use: Collection[Ref]) -> Turn:
        """`in_use` are the hooks that are due here, for this release or for another that shares them."""
        progress, noted = self.progress, Progress.of(self._note)
        is_over = progress == noted and progress.phase is Phase.DONE
        if not is_over and (paused := self._on_hold()):
            return Turn(
                [], self._all(), Blocker(Prospect.HELD, f"{self.release} is not changed while {paused} is held")
            )
        if progress != noted:
            return self._noting(progress, self._waiting(progress.phase))
        assert self._note
        runs = HookRuns(self._held, self._bodies, self._sent, self._note, progress, self._needed_by_hooks)
        named = {found.ref for assignment in self.workloads for found in assignment.workload.references}
        due = self.due()
        cleaning = runs.clean_up(
            [hook for hook in self.release.hooks if hook.ref not in in_use and hook.ref not in named]
        )
        if progress.failed:
            return Turn(
                cleaning,
                self._waiting(progress.phase),
                Blocker(Prospect.FAILED, f"its hook {progress.failed}", self._ref),
            )
        if cleaning:
            blocker = Blocker(Prospect.WAITING, f"its hook {cleaning[0].ref} is being cleaned up")
            return Turn(cleaning, self._waiting(progress.phase), blocker)
        if is_over:
            return Turn()
        turn = self._waves(runs, due) if progress.phase is Phase.SYNC else self._one_by_one(runs, due)
        if turn.blocker and turn.blocker.prospect is Prospect.FAILED and runs.failed:
            return self._noting(progress._replace(failed=runs.failed), self._waiting(progress.phase))
        if turn.blocker is None:
            return self._noting(progress._replace(phase=Phase(progress.phase + 1)), self._waiting(progress.phase))
        return turn

    def _noting(self, progress: Progress, waiting: set[Ref]) -> Turn:
        if self._ref in self._held.foreign:
            return Turn([], waiting, Blocker(Prospect.FAILED, f"{self._ref} exists and is not this fleet's"))
        body, home = stamped(progress.body(self.release), self._fleet), Ref("", self._ref.namespace, "Namespace", "")
        verb = "update" if self._note else "create"
        step = Step(Stage.HOOK, verb, self._ref, self._note, body, [home] if home in self._sent else [], is_made=True)
        return Turn([step], waiting, Blocker(Prospect.WAITING, f"{self.release} is being synced"))

    def _all(self) -> set[Ref]:
        """With what it is to lose: an old ConfigMap stays until the change that drops it is made."""
        leaving = (copy for ref, copy in self._held.own.items() if ref not in self._bodies)
        return {*self._objects, *(copy.ref for copy in leaving if self._leaves_with_change(copy))}

    def _leaves_with_change(self, copy: Copy) -> bool:
        is_revoked = copy.ref.group == catalog.RBAC and copy.ref in self._decision.options.deleted
        if is_revoked or copy.ref in self._decision.assignments:
            return False
        if name := instance_of(copy):
            return name == self.release.name
        return copy.ref.namespace == self.release.namespace and (not self.release.name or FOLLOWER in copy.annotations)

    def _waiting(self, phase: Phase, among: Iterable[Ref] | None = None) -> set[Ref]:
        """Definitions, and what a hook needs, may come early. What running workloads use does not, but for Secrets."""
        if phase > Phase.SYNC:
            return set()
        needed = set[Ref]().union(*(self._needed_by_hooks.get(hook.ref, ()) for hook in self._hooks(phase)))

        def is_early(ref: Ref) -> bool:
            if self._held.find(ref):
                return ref in needed and (ref.type == catalog.SECRET or "pre-install" in self.progress.events)
            return ref in needed or ref.type == catalog.CRD

        return {ref for ref in (self._all() if among is None else among) if not is_early(ref)}

    def _one_by_one(self, runs: HookRuns, hooks: Sequence[Hook]) -> Turn:
        for _, group in groupby(hooks, lambda hook: hook.order):
            steps, blocker = runs.run(list(group))
            if blocker:
                return Turn(steps, self._waiting(self.progress.phase), blocker)
        return Turn()

    def _waves(self, runs: HookRuns, hooks: Sequence[Hook]) -> Turn:
        """Argo CD waits until a wave is healthy. Helm goes on as soon as all is written."""
        waves = {ref: wave_of(manifest) for ref, manifest in self._objects.items()}
        numbers = sorted({*waves.values(), *(hook.weight for hook in hooks)})
        awaits_last = any(not hook.is_helms for hook in self._hooks(Phase.POST_SYNC))
        for number in numbers:
            steps, blocker = runs.run([hook for hook in hooks if hook.weight == number])
            members = [ref for ref, wave in waves.items() if wave == number and ref not in self._late]
            blocker = blocker or self._unfinished(members, awaits_health=awaits_last or number != numbers[-1])
            if blocker:
                later = self._all() - {ref for ref, wave in waves.items() if wave <= number}
                return Turn(steps, self._waiting(Phase.SYNC, later), blocker)
        return Turn()

    def _unfinished(self, refs: Sequence[Ref], *, awaits_health: bool) -> Blocker | None:
        for ref in refs:
            if not self._is_written(ref):
                return Blocker(Prospect.WAITING, f"{self.release} waits for {ref} to be written", ref)
        for ref in refs if awaits_health else ():
            assignment, copy = self._decision.assignments.get(ref), self._held.own.get(ref)
            if assignment and copy:
                found = readiness(copy, assignment.workload.kind)
                if blocker := found.blocker or (
                    "it has not finished" if ref.type == catalog.JOB and not is_finished(copy) else ""
                ):
                    prospect = Prospect.FAILED if found.has_failed else Prospect.WAITING
                    return Blocker(prospect, f"{self.release} waits for {ref}: {blocker}", ref)
        return None


def failed_runs(members: Mapping[str, Inventory]) -> frozenset[tuple[str, int]]:
    notes = ((copy, Progress.of(copy)) for held in members.values() for copy in held.seen() if is_progress(copy))
    return frozenset((copy.uid, progress.run) for copy, progress in notes if progress and progress.failed)
