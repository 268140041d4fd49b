"""Judges a rollout's workloads on one cluster: before its turn, and after."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from moorage.delivery.copies import Listing
from moorage.delivery.readiness import Readiness, readiness
from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.waves import Health
from moorage.delivery.steps import Blocker, Prospect
from moorage.engine.result.assignments import Assignment
from moorage.model.api.rollout_states import OpenedCluster
from moorage.model.api.snapshots import scale_key
from moorage.model.core.objects import Ref, dig
from moorage.model.workloads.workload import runs_to_completion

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
    ready: int = 0
    # The changed workloads whose new pods are ready.
    proven: frozenset[str] = frozenset()
    # It was degraded before, and is no worse.
    is_excusable: bool = False


class Judge:
    """For clusters whose copies are those of the new revision. `waited` is for how long they have not been ready."""

    def __init__(self, evidence: Evidence, started: int, waited: int) -> None:
        self._evidence, self._started, self._waited = evidence, started, waited

    def verdict(
        self,
        cluster: str,
        entry: OpenedCluster,
        workloads: Sequence[Assignment],
        changed: Collection[str],
        held: Listing,
        blockers: Mapping[Ref, Blocker],
    ) -> Verdict:
        waiting, proven, ready, wanted, is_excusable = "", set[str](), 0, 0, True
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
            ready, wanted = ready + found.replicas, wanted + assignment.counts[cluster]
            if not found.blocker or is_recovered:
                proven |= {key} if key in changed and found.replicas and not blocker else set()
            elif had != 0:
                told, is_lasting = self._pods_words(cluster, key)
                why = f"{ref} on {cluster}: {found.blocker}{told}"
                # Where pods were failing before, what they say now may still be of that.
                if had is None and (found.has_failed or is_lasting):
                    return Verdict(failure=why)
                waiting = waiting or why
                is_excusable &= had is not None and found.replicas >= had
        if entry.ready is not None and ready >= (1 - _CHURN) * min(entry.ready, wanted):
            waiting = ""
        return Verdict(waiting, "", ready, frozenset(proven), is_excusable)

    def _pods_words(self, cluster: str, key: str) -> tuple[str, bool]:
        """What the newest troubled pod says, and whether a pod of this rollout has failed for good."""
        failures = sorted(self._evidence.pod_failures(cluster).get(key, ()), key=lambda one: (-one.created, one.pod))
        new = (one for one in failures if one.created >= self._started - _SKEW_SECONDS)
        lasting = next((one for one in new if one.is_lasting(self._waited)), None)
        return f"; {lasting or failures[0]}" if failures else "", lasting is not None
