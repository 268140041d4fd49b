"""Judges a rollout's workloads on one cluster: before its turn, and after."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from moorage.delivery.copies import Listing
from moorage.delivery.readiness import Readiness, readiness
from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.waves import Health
from moorage.delivery.steps import Blocker, Prospect
from moorage.engine.result.assignments import Assignment
from moorage.model.api.rollout_states import OpenedCluster, Progress
from moorage.model.api.snapshots import scale_key
from moorage.model.core.objects import Manifest, Ref, dig
from moorage.model.pods.failures import GRACE_SECONDS
from moorage.model.workloads.workload import is_finished, runs_to_completion

# A cluster that has passed may lose this share of its ready pods, as to a node's drain, and still count as healthy.
_CHURN = 0.25
# By how much a member's clock may be behind, for its pods to be known as new.
_SKEW_SECONDS = 5


def has_pods(assignment: Assignment, cluster: str) -> bool:
    """Whether it has pods there that are meant to stay ready."""
    workload = assignment.workload
    comes_and_goes = workload.ref.group == "batch" or runs_to_completion(workload.kind) or workload.is_suspended
    return bool(assignment.counts.get(cluster)) and not comes_and_goes


def _readiness(assignment: Assignment, held: Listing) -> Readiness:
    """With a DaemonSet's pods counted one by one."""
    copy = held.own.get(assignment.workload.ref)
    found = readiness(copy, assignment.workload.kind)
    if copy and assignment.workload.is_daemon:
        return found._replace(replicas=dig(copy.body, "/status/numberAvailable") or 0)
    return found


def _wanted(assignment: Assignment, cluster: str, held: Listing) -> int:
    if assignment.workload.is_daemon and (copy := held.own.get(assignment.workload.ref)):
        return int(dig(copy.body, "/status/desiredNumberScheduled") or 0)
    return assignment.counts[cluster]


def _why_untried(copy: Manifest | None) -> str:
    """A copy that leaves the replacing of its pods to a person is ready with none of the new ones."""
    if copy is None or copy.ref.group != "apps" or copy.ref.kind == "ReplicaSet":
        return ""
    status = copy.body.get("status") or {}
    has_pods = status.get("replicas") or status.get("currentNumberScheduled")
    if not has_pods or status.get("updatedReplicas") or status.get("updatedNumberScheduled"):
        return ""
    if dig(copy.body, "/spec/updateStrategy/type") == "OnDelete":
        return "its updateStrategy is OnDelete, so delete one of its pods to try the change"
    return "it is paused, or its partition covers every pod, so none has the change"


def is_serving(assignment: Assignment, held: Listing) -> bool:
    return _readiness(assignment, held).replicas > 0


def health_before(changed: Sequence[Assignment], held: Listing) -> Health:
    """`changed` have pods there."""
    found = [_readiness(assignment, held) for assignment in changed if assignment.workload.ref in held.own]
    if not changed or (found and not any(one.replicas or one.blocker for one in found)):
        return Health.IDLE
    if not found:
        return Health.ARRIVING
    if not any(one.replicas for one in found):
        return Health.FAILING
    return Health.DEGRADED if any(one.blocker for one in found) else Health.READY


def unready_before(workloads: Sequence[Assignment], held: Listing) -> dict[str, int]:
    """Those whose copies are not ready, each with its ready replicas."""
    there = (a for a in workloads if a.workload.ref in held.own)
    found = {scale_key(assignment.workload.ref): _readiness(assignment, held) for assignment in there}
    return {key: one.replicas for key, one in found.items() if one.blocker}


class Verdict(NamedTuple):
    """`waiting` and `failure` are empty if the cluster holds nothing up."""

    waiting: str = ""
    failure: str = ""
    ready: dict[str, int] = {}
    # The changed workloads whose new pods are ready.
    proven: frozenset[str] = frozenset()
    # It was degraded before, and is no worse.
    is_excusable: bool = False


class Judge:
    """For clusters whose copies are those of the new revision."""

    def __init__(self, evidence: Evidence, progress: Progress) -> None:
        self._evidence, self._started, self._proven = evidence, progress.started, progress.proven
        self._waited = evidence.now - (progress.waiting_since or evidence.now)

    def verdict(
        self,
        cluster: str,
        entry: OpenedCluster,
        workloads: Sequence[Assignment],
        changed: Collection[str],
        held: Listing,
        blockers: Mapping[Ref, Blocker],
    ) -> Verdict:
        waiting, proven, ready, is_excusable = "", set[str](), dict[str, int](), True
        for assignment in workloads:
            ref, key = assignment.workload.ref, scale_key(assignment.workload.ref)
            had, blocker = entry.unready.get(key), blockers.get(ref)
            if blocker and blocker.has_failed:
                return Verdict(failure=f"{ref} on {cluster}: {blocker.message}")
            if blocker and (had != 0 or blocker.prospect is Prospect.WAITING):
                waiting, is_excusable = waiting or f"{ref} on {cluster}: {blocker.message}", False
            if not has_pods(assignment, cluster):
                continue
            found = _readiness(assignment, held)
            is_recovered = bool(had) and found.is_updated and found.replicas >= (had or 0)
            ready[key], untried = found.replicas, key in changed and _why_untried(held.own.get(ref))
            if untried and not found.blocker:
                waiting = waiting or ("" if key in self._proven else f"{ref} on {cluster}: {untried}")
            elif not found.blocker or is_recovered:
                proven |= {key} if key in changed and found.replicas and not blocker else set()
            elif had != 0:
                told, is_lasting = self._pods_words(cluster, key)
                why = f"{ref} on {cluster}: {found.blocker}{told}"
                # Where pods were failing before, what they say now may still be of that.
                if had is None and (found.has_failed or is_lasting):
                    return Verdict(failure=why)
                passed_with = min((entry.ready or {}).get(key, 0), _wanted(assignment, cluster, held))
                if entry.ready is None or found.replicas < (1 - _CHURN) * passed_with:
                    waiting = waiting or why
                    is_excusable &= had is not None and found.replicas >= had
        return Verdict(waiting, "", ready, frozenset(proven), is_excusable)

    def of_jobs(self, cluster: str, entry: OpenedCluster, jobs: Sequence[Assignment], held: Listing) -> Verdict:
        """A Job may run for days, so one that has not ended holds up its wave only for a moment."""
        waiting = ""
        for job in (job for job in jobs if job.workload.ref in held.own and not job.workload.is_suspended):
            ref = job.workload.ref
            told, is_lasting = self._pods_words(cluster, scale_key(ref))
            if (found := _readiness(job, held)).has_failed or is_lasting:
                return Verdict(failure=f"{ref} on {cluster}: {found.blocker or 'it is failing'}{told}")
            if not is_finished(held.own[ref]) and self._evidence.now < entry.since + GRACE_SECONDS:
                waiting = f"{ref} on {cluster} is still running"
        return Verdict(waiting, is_excusable=True)

    def _pods_words(self, cluster: str, key: str) -> tuple[str, bool]:
        """What the newest troubled pod says, and whether a pod of this rollout has failed for good."""
        failures = sorted(self._evidence.pod_failures(cluster).get(key, ()), key=lambda one: (-one.created, one.pod))
        new = (one for one in failures if one.created >= self._started - _SKEW_SECONDS)
        lasting = next((one for one in new if one.is_lasting(self._waited)), None)
        return f"; {lasting or failures[0]}" if failures else "", lasting is not None
