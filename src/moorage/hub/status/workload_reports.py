"""Decides which of the hub's own workloads and hooks get a status from Moorage, and gathers what goes into it."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from moorage.delivery.rollouts.status import RolloutStatus
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.store import Store
from moorage.hub.kinds import SUMMED_KINDS
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.scheduling.full_plan import Capture, FullPlan
from moorage.hub.status.placement_status import PlannedWorkload, TargetReadiness, condition_in
from moorage.hub.status.summed import Seen, Verdict, job_status, summed_status
from moorage.hub.status.writer import Report
from moorage.model.core import catalog
from moorage.model.core.objects import Json, Manifest, Ref, dig, dig_maps
from moorage.model.workloads.hooks import helm_events, is_hook

# A controller of the hub's that has written nothing for so long is taken to be gone.
_PATIENCE_SECONDS = 30
_DEFERRED = "It runs on each cluster before the release's objects are written there. They are not ready until it has."
_SKIPPED = "Moorage runs no hook for a deletion or a rollback."


class WorkloadReports:
    def __init__(self, store: Store, registry: ClusterRegistry) -> None:
        self._store, self._registry = store, registry
        # The kinds that a controller on the hub has been seen to look after, and since when it has ignored an object.
        self._foreign: set[str] = set()
        self._ignored_since: dict[Ref, tuple[int, int]] = {}
        # For each hook's Job on the hub: its UID, and its release's workloads. Then the reverse.
        self._hooks: dict[Ref, tuple[str, Sequence[Ref]]] = {}
        self.hooks_of: dict[Ref, list[Ref]] = {}

    def take_plan(self, capture: Capture, full_plan: FullPlan) -> None:
        self._hooks, self.hooks_of = {}, {}
        self._ignored_since = {ref: since for ref, since in self._ignored_since.items() if ref in capture.objects}
        for release in full_plan.sync_plan.decision.resolver.releases if capture.hook_jobs else ():
            for ref in (hook.ref for hook in release.hooks if hook.ref in capture.hook_jobs and hook.runs):
                self._hooks[ref] = capture.hook_jobs[ref], [*self._hooks.get(ref, ("", ()))[1], *release.workloads]
                for workload in release.workloads:
                    self.hooks_of.setdefault(workload, []).append(ref)

    def _is_ours_to_write(self, entry: Entry, now: int) -> bool:
        """Whoever else writes a status keeps it, until it has fallen behind and stayed there."""
        ref = entry.manifest.ref
        if entry.has_foreign_status:
            self._foreign.add(ref.kind)
            if entry.status.get("observedGeneration", entry.generation) >= entry.generation:
                return False
        elif ref.kind == "CronJob":  # Its controller writes nothing until it has made a Job.
            return not self._foreign
        elif ref.kind not in self._foreign or entry.has_own_status:
            return True
        generation, since = self._ignored_since.get(ref, (0, now))
        self._ignored_since[ref] = entry.generation, since if generation == entry.generation else now
        return now - self._ignored_since[ref][1] >= _PATIENCE_SECONDS

    def of_workload(
        self, ref: Ref, planned: PlannedWorkload, targets: Mapping[str, TargetReadiness], status: Json, now: int
    ) -> Iterator[Report]:
        """`status` is that of its Placement."""
        entry = self._store.of_fleet(ref) if ref.type in SUMMED_KINDS and ref not in self._store.contained else None
        if entry is None or not self._is_ours_to_write(entry, now):
            return
        placement, copies = planned.placement, self._copies(ref, targets)
        counts = placement.targets if placement else {}
        ready, is_real = condition_in(status, "Ready"), status["state"] not in ("Reserved", "DryRun")
        has_pods = (_is_available(copies.get(name), targets[name]) for name, count in counts.items() if count)
        verdict = Verdict(
            generation=planned.generation,
            wanted=sum(counts.values()) + (placement.unplaced if placement else 0),
            is_ready=is_real and ready["status"] == "True",
            has_failed=ready["reason"] in ("Failed", "Conflict", "Invalid", "NotGranted"),
            is_finished=status["state"] in ("Completed", "Failed"),
            is_available=is_real
            and (
                ready["status"] == "True" or (bool(counts) and not (placement and placement.unplaced) and all(has_pods))
            ),
            reason=ready["reason"] if is_real else status["state"],
            message=ready["message"][:1000],
        )
        seen = [
            Seen(copy, not planned.fault and targets[name].is_written and _has_inputs(planned.rollout, name, copy))
            for name, copy in copies.items()
        ]
        yield entry, summed_status(entry, seen, verdict, now), []

    def _copies(self, ref: Ref, names: Mapping[str, object]) -> dict[str, Manifest]:
        """Only from the members that answer, so that nothing counts as ready which is not seen to be."""
        members = {name: found.member for name in names if (found := self._registry.connections.get(name))}
        return {
            n: member.own[ref]
            for n, member in members.items()
            if member and member.is_listed(ref.type) and ref in member.own
        }

    def of_hook(self, ref: Ref, status_of: Callable[[Ref], Json | None], now: int) -> Iterator[Report]:
        """Helm writes nothing more until its hook has ended, and a release with no workload yet runs nowhere."""
        entry = self._store.of_fleet(ref) if ref.type == catalog.JOB else None
        if entry is None or not is_hook(entry.manifest) or not self._is_ours_to_write(entry, now):
            return
        events, (uid, workloads) = helm_events(entry.manifest), self._hooks.get(ref, ("", ()))
        verdict = Verdict(
            0, 0, is_ready=False, has_failed=False, is_finished=True, is_available=False, reason="", message=""
        )
        if reason := self._why_not_awaited(ref, events):
            verdict = verdict._replace(reason=reason, message=_DEFERRED if reason == "Deferred" else _SKIPPED)
        elif uid == entry.uid and (outcome := _outcome([status_of(workload) for workload in workloads])):
            verdict = verdict._replace(has_failed=outcome[0] != "Completed", reason=outcome[0], message=outcome[1])
        else:
            return
        yield entry, job_status(entry, [], verdict, now), []

    def _why_not_awaited(self, ref: Ref, events: set[str]) -> str:
        """By the step that Helm is at. A hook may be both before an upgrade and after an install, or a deletion."""
        inside = self._store.contained.get(ref)
        releases = [r for (n, _), r in self._store.helm_releases.items.items() if r and n == ref.namespace]
        own = [release for release in releases if not inside or release.name == inside.holder.name]
        steps = {release.status.removeprefix("pending-") for release in own}
        if inside and any(f"pre-{step}" in events for step in steps & {"install", "upgrade"}):
            return "Deferred"
        is_other = (
            {"pre-rollback", "post-rollback"}
            if "rollback" in steps
            else {"pre-delete", "post-delete"}
            if "uninstalling" in steps
            else set()
        )
        return "Skipped" if events & is_other else ""


def _outcome(statuses: Sequence[Json | None]) -> tuple[str, str] | None:
    ready = [condition_in(status or {}, "Ready") for status in statuses]
    if failed := next((found for found in ready if found.get("reason") == "Failed"), None):
        return "Failed", failed["message"][:1000]
    return (
        ("Completed", "It has run on every cluster.") if all(found.get("status") == "True" for found in ready) else None
    )


def _is_available(copy: Manifest | None, target: TargetReadiness) -> bool:
    said = dig_maps(copy.body, "/status/conditions/*") if copy else ()
    return not target.blocker or any((c.get("type"), c.get("status")) == ("Available", "True") for c in said)


def _has_inputs(rollout: RolloutStatus | None, cluster: str, copy: Manifest) -> bool:
    is_seen = (dig(copy.body, "/status/observedGeneration") or 0) >= copy.body["metadata"].get("generation", 0)
    return is_seen and (rollout is None or rollout.state.revision_on(cluster) == rollout.state.inputs)
