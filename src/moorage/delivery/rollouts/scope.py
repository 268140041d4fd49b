"""What one rollout covers: the applications that change together, their clusters, and the rules that hold for all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from moorage.delivery.copies import Inventory, Listing
from moorage.delivery.hook_progress import Progress as HookProgress
from moorage.delivery.hook_progress import progress_ref
from moorage.delivery.rollouts.applications import Application
from moorage.delivery.rollouts.health import has_pods, health_before, unready_before
from moorage.delivery.rollouts.revisions import UNKNOWN, RevisionStore, digest_of
from moorage.delivery.rollouts.waves import Candidate, Health, projected
from moorage.engine.result.assignments import Assignment
from moorage.model.api.rollout_specs import RolloutSpec, StageSpec
from moorage.model.api.rollout_states import Progress
from moorage.model.api.snapshots import scale_key
from moorage.model.core import catalog
from moorage.model.core.objects import Ref
from moorage.model.core.units import Time


class Scope:
    """It is made anew for each look at the members."""

    def __init__(
        self, applications: Sequence[Application], store: RevisionStore, members: Mapping[str, Inventory]
    ) -> None:
        self.applications, self._store, self._members = applications, store, members
        self._resolver = applications[0].decision.resolver
        self.policies = list({a.policy.ref: a.policy for app in applications for a in app.workloads}.values())
        self.workloads_on: dict[str, list[Assignment]] = {}
        for application in applications:
            for name, workloads in application.clusters.items():
                self.workloads_on.setdefault(name, []).extend(workloads)
        self._differing: dict[tuple[Ref, str, str, str], bool] = {}
        self._stages: dict[str, StageSpec] = {}
        self._candidates: dict[str, Candidate | None] = {}
        self._changed: dict[str, frozenset[str]] = {}

    def start(self, now: int) -> None:
        """Begins a new attempt, unless all are in the same one. Otherwise all take the state that is furthest on."""
        states = [application.state for application in self.applications]
        newest = max(states, key=lambda state: state.serial)
        if all(state.id and state.id == newest.id for state in states):
            for application in self.applications:
                clusters = {
                    n: application.state.target for n, found in newest.clusters.items() if found == newest.target
                }
                is_back = newest.failure and newest.failure.rolled_back
                application.state = replace(
                    application.state,
                    progress=newest.progress,
                    failure=newest.failure,
                    clusters={} if is_back else application.state.clusters | clusters,
                )
            return
        rollout_id = digest_of([[state.target for state in states], newest.serial, now])[:10]
        # What an attempt has broken is no reason to expect less of the next.
        before = {
            name: unready
            for state in states
            for name, entry in (state.progress.opened if state.progress else {}).items()
            if (unready := entry.unready)
        }
        inherited = {name: found for state in states if state.progress for name, found in state.progress.before.items()}
        recent = (state.went_back for state in states if state.went_back and now < state.went_back.time + self.deadline)
        recovering = {name: unready for went_back in recent for name, unready in went_back.clusters.items()}
        before = {name: unready for name, unready in (inherited | before | recovering).items() if unready}
        progress = Progress(Time(now), before=before, recovering=tuple(recovering))
        for application in self.applications:
            fresh = {"id": rollout_id, "progress": progress, "failure": None, "awaiting": ""}
            application.state = replace(application.state, **fresh, gated_stages=(), approvals=())

    @property
    def progress(self) -> Progress:
        progress = self.applications[0].state.progress
        assert progress
        return progress

    @cached_property
    def spec(self) -> RolloutSpec:
        """The one that orders the clusters: one with stages first, and an administrator's before a namespace's."""
        staged = [policy for policy in self.policies if policy.spec.rollout.is_staged] or self.policies
        return min(staged, key=lambda policy: (not policy.spec.rollout.stages, policy.ref)).spec.rollout

    @property
    def deadline(self) -> int:
        return max(
            p.spec.rollout.deadline for p in self.policies if p.spec.rollout.is_staged or not self.spec.is_staged
        )

    @property
    def paused_by(self) -> str:
        return max(application.state.paused_by for application in self.applications)

    @cached_property
    def on_hold(self) -> Ref | None:
        """A workload that is part of the change. Its copies are left as they are, so they can show nothing."""
        for application in self.applications:
            state = application.state
            for assignment in application.held:
                if any(
                    self._differs(assignment.workload.ref, name, state.stable, state.target)
                    for name in assignment.previous
                ):
                    return assignment.workload.ref
        return None

    @cached_property
    def objects(self) -> frozenset[Ref]:
        """Those of the new revision and of the stable one."""
        states = [application.state for application in self.applications]
        revisions = (self._store.get(digest) for state in states for digest in (state.target, state.stable))
        return frozenset(
            ref for found in revisions for part in (found, *found.by_cluster.values()) for ref in part.items
        )

    @cached_property
    def _kinds(self) -> set[tuple[str, str]]:
        return {ref.type for ref in self.objects}

    def listing(self, cluster: str) -> Listing | None:
        """None if it does not answer, does not list one of the kinds, or has none of the workloads any more."""
        if cluster not in self._members or cluster not in self.workloads_on:
            return None
        return held if isinstance(held := self._members[cluster].of(self._kinds), Listing) else None

    def stage(self, cluster: str) -> StageSpec:
        if cluster not in self._stages:
            self._stages[cluster] = self.spec.stage_of(self._resolver.targets[cluster])
        return self._stages[cluster]

    def own_stages(self, clusters: Iterable[str]) -> Iterator[tuple[Application, StageSpec]]:
        """By each application's own policies, whose soaks, checks and approvals all count."""
        for name in clusters if self.spec.stages else ():
            for application in self.applications:
                for assignment in application.clusters.get(name, ()):
                    yield application, assignment.policy.spec.rollout.stage_of(self._resolver.targets[name])

    def stages_that_are_away(self, application: Application) -> Iterator[StageSpec]:
        """Those of the selected clusters that are down or drained, and so may get the workloads back later."""
        for policy in {a.policy.ref: a.policy for a in application.workloads}.values() if self.spec.stages else ():
            eligibility = self._resolver.eligibility(policy)
            for name in eligibility.selected - eligibility.reachable if policy.spec.divide != "Single" else ():
                yield policy.spec.rollout.stage_of(self._resolver.targets[name])

    def _differs(self, workload: Ref, cluster: str, digest: str, other: str) -> bool:
        if digest == other:
            return False
        revisions = self._store.get(digest), self._store.get(other)
        key = (workload, "" if all(found.is_alike_everywhere for found in revisions) else cluster, digest, other)
        if key not in self._differing:
            target, kinds = self._resolver.targets[cluster], self._resolver.inputs.kinds
            one, two = (found.content(workload, target, kinds) for found in revisions)
            self._differing[key] = one != two
        return self._differing[key]

    def _behind(self, cluster: str, *, from_stable: bool = False) -> list[Assignment]:
        """The workloads for which the new revision is not what the cluster has, or what the stable one is there."""
        return [
            assignment
            for application in self.applications
            for state in [application.state]
            for assignment in application.clusters.get(cluster, ())
            if self._differs(
                assignment.workload.ref,
                cluster,
                state.stable if from_stable else state.revision_on(cluster),
                state.target,
            )
        ]

    def changed_on(self, cluster: str) -> frozenset[str]:
        """The workloads with pods whose readiness there says something of the new revision."""
        if cluster not in self._changed:
            changed = (found for found in self._behind(cluster, from_stable=True) if has_pods(found, cluster))
            self._changed[cluster] = frozenset(scale_key(found.workload.ref) for found in changed)
        return self._changed[cluster]

    def changed_jobs_on(self, cluster: str) -> list[Assignment]:
        return [a for a in self._behind(cluster, from_stable=True) if a.workload.ref.type == catalog.JOB]

    def pending(self) -> list[Candidate]:
        """The clusters that have yet to have their turn. One that an overtaken attempt has changed needs a new one."""
        opened = self.progress.opened
        for name in self.workloads_on.keys() - opened.keys() - self._candidates.keys():
            self._candidates[name] = self._candidate(name)
        return [found for name in self.workloads_on if name not in opened and (found := self._candidates[name])]

    def _candidate(self, name: str) -> Candidate | None:
        is_touched = any(name in found.state.clusters for found in self.applications if name in found.clusters)
        behind = self._behind(name) or (self._behind(name, from_stable=True) if is_touched else [])
        if not behind:
            return None
        changed, held = self.changed_on(name), self.listing(name)
        health = Health.SILENT if held is None else health_before([a for a in behind if has_pods(a, name)], held)
        is_touched |= name in self.progress.recovering and health is not Health.READY
        if is_touched and changed and health not in (Health.SILENT, Health.IDLE):
            was_failing = any(self.progress.before.get(name, {}).get(key) == 0 for key in changed)
            health = health if was_failing else Health.TOUCHED
        replicas = sum(assignment.counts[name] for assignment in self.workloads_on[name])
        return Candidate(name, self.stage(name), health, replicas, changed)

    def unready_on(self, candidate: Candidate) -> dict[str, int]:
        """What to expect there of the workloads that are not ready as its turn comes."""
        name, held = candidate.name, self.listing(candidate.name)
        assert held
        workloads = {scale_key(a.workload.ref): a for a in self.workloads_on[name] if has_pods(a, name)}
        unready = unready_before(list(workloads.values()), held)
        if candidate.health is not Health.TOUCHED:
            return unready
        before = self.progress.before.get(name, {})
        return {key: before.get(key, workloads[key].counts[name]) for key in unready}

    def failed_runs_on(self, cluster: str) -> dict[str, int]:
        own = self._members[cluster].seen_by_ref
        notes = (own.get(progress_ref(release)) for found in self.applications for release in found.releases)
        runs = ((note.uid, HookProgress.of(note)) for note in notes if note)
        return {uid: progress.run for uid, progress in runs if progress and progress.failed}

    def coming_waves(self) -> list[list[Candidate]]:
        progress, pending = self.progress, self.pending()
        if not self.spec.is_staged:
            return [pending] if pending else []
        opened = [name for name in progress.opened if name in self.workloads_on]
        running = [name for name in opened if progress.opened[name].ready is None and not progress.opened[name].skipped]
        proof = {key for name in running for key in self.changed_on(name)}
        waves = progress.proving_waves + 1 if proof else progress.proving_waves
        return list(projected(self.spec, pending, map(self.stage, opened), {*progress.proven, *proof}, waves))

    def may_roll_back(self) -> bool:
        """By default, not what may have changed data that the old revision cannot read."""
        for application in self.applications:
            target, stable = self._store.get(application.state.target), self._store.get(application.state.stable)
            if stable is UNKNOWN:
                return False
            has_hooks = any(hook.on_upgrade for release in application.releases for hook in release.hooks)
            is_risky = has_hooks or any(ref.type in catalog.PRECIOUS for ref in target.changed_from(stable))
            changed = {a.workload.ref for name in application.clusters for a in self._behind(name, from_stable=True)}
            for assignment in application.workloads:
                holds_data = assignment.workload.stateful and assignment.workload.ref in changed
                default = "Halt" if is_risky or holds_data else "Rollback"
                if (assignment.policy.spec.rollout.on_failure or default) == "Halt":
                    return False
        return True
