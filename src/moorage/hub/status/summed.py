"""The status of a hub's own workload, summed from its copies, in the form that its kind's controller would write."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from moorage.hub.cache.entries import Entry
from moorage.hub.status.placement_status import Told, conditions
from moorage.model.core.objects import Json, Manifest, dig, dig_maps
from moorage.model.core.units import format_time

# The labels of the tools that wait until the counts are exactly `spec.replicas`.
_EXACT_TOOLS = ("kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name")
_HELM = "meta.helm.sh/release-name"
_COUNTS = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
_OF_NODES = (
    "desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable",
    "numberUnavailable", "numberMisscheduled",
)  # fmt: skip


class Seen(NamedTuple):
    """One member's copy. It `is_current` if it is the hub's present spec, and its controller has seen that."""

    copy: Manifest
    is_current: bool


class Verdict(NamedTuple):
    """What the Placement says. `wanted` counts all replicas, placed or not."""

    generation: int
    wanted: int
    is_ready: bool
    has_failed: bool
    is_finished: bool
    is_available: bool
    reason: str
    message: str


def summed_status(entry: Entry, copies: Sequence[Seen], verdict: Verdict, now: int) -> Json:
    """Zeros are left out, as the API server leaves them out."""
    match entry.manifest.ref.kind:
        case "Job":
            return job_status(entry, [seen.copy for seen in copies], verdict, now)
        case "CronJob":
            return _of_cron_job([seen.copy for seen in copies])
        case "DaemonSet":
            status = _sums(copies, _OF_NODES)
            looks_done = min(status["updatedNumberScheduled"], status["numberAvailable"]) >= status[_OF_NODES[0]]
            always = {"desiredNumberScheduled", "currentNumberScheduled", "numberReady", "numberMisscheduled"}
            told = _readiness(verdict)
        case "StatefulSet":
            status = _counts(entry, copies, verdict)
            looks_done, always = status["readyReplicas"] >= (entry.replicas or 0), {"replicas", "availableReplicas"}
            status |= _revisions(status, copies)
            told = _readiness(verdict)
        case _:
            status = _counts(entry, copies, verdict)
            least = max(entry.replicas or 0, status["replicas"])
            looks_done = min(status["updatedReplicas"], status["availableReplicas"]) >= least
            status["unavailableReplicas"] = max(0, least - status["availableReplicas"])
            always, told = set(), _of_deployment(copies, verdict)
    # Tools take matching counts for success. They cannot see a hook that is still to run, or a cluster without a copy.
    would_mislead = (
        looks_done and not verdict.is_ready and not (verdict.has_failed and entry.manifest.ref.kind == "Deployment")
    )
    earlier, before = entry.status.get("observedGeneration", 0), max(0, verdict.generation - 1)
    status["observedGeneration"] = min(earlier, before) if would_mislead else max(earlier, verdict.generation)
    status["conditions"] = _conditions(entry, now, told)
    return {key: value for key, value in status.items() if value or key in always}


def _sums(copies: Sequence[Seen], fields: Iterable[str]) -> Json:
    def total(field: str) -> int:
        counted = (seen for seen in copies if seen.is_current or not field.startswith("updated"))
        return sum(dig(seen.copy.body, f"/status/{field}") or 0 for seen in counted)

    return {field: total(field) for field in fields}


def _counts(entry: Entry, copies: Sequence[Seen], verdict: Verdict) -> Json:
    """Where a tool would wait for ever on the plain sums, they are scaled to the hub's own `replicas`."""
    sums, manifest, replicas, wanted = _sums(copies, _COUNTS), entry.manifest, entry.replicas or 0, verdict.wanted
    is_exact = _HELM in manifest.annotations or any(label in manifest.labels for label in _EXACT_TOOLS)
    if not wanted and verdict.is_ready:
        return dict.fromkeys(sums, replicas)
    if not wanted or wanted == replicas or (wanted > replicas and not is_exact):
        return sums
    return {field: count * replicas // wanted for field, count in sums.items()} | {
        "replicas": -(-sums["replicas"] * replicas // wanted)
    }


def _revisions(counts: Json, copies: Sequence[Seen]) -> Json:
    def first(field: str, among: Iterable[Seen]) -> str:
        return min(filter(None, (dig(seen.copy.body, f"/status/{field}") for seen in among)), default="")

    update = first("updateRevision", (seen for seen in copies if seen.is_current))
    if counts["updatedReplicas"] >= counts["replicas"]:
        return {"currentRevision": update, "updateRevision": update, "currentReplicas": counts["replicas"]}
    behind = (seen for seen in copies if dig(seen.copy.body, "/status/currentRevision") != update)
    old = counts["replicas"] - counts["updatedReplicas"]
    return {"currentRevision": first("currentRevision", behind), "updateRevision": update, "currentReplicas": old}


def _of_deployment(copies: Sequence[Seen], verdict: Verdict) -> list[Told]:
    available = "MinimumReplicasAvailable" if verdict.is_available else "MinimumReplicasUnavailable"
    # Only these two reasons tell kubectl, Helm and Argo CD that a rollout is over.
    progress = (
        "NewReplicaSetAvailable"
        if verdict.is_ready
        else "ProgressDeadlineExceeded"
        if verdict.has_failed
        else verdict.reason
    )
    told = [
        ("Available", verdict.is_available, available, "" if verdict.is_available else verdict.message),
        ("Progressing", not verdict.has_failed, progress, verdict.message),
    ]
    all_conditions = (found for seen in copies for found in dig_maps(seen.copy.body, "/status/conditions/*"))
    failure = next((c for c in all_conditions if (c.get("type"), c.get("status")) == ("ReplicaFailure", "True")), None)
    return told + ([("ReplicaFailure", True, failure.get("reason", ""), failure.get("message", ""))] if failure else [])


def _readiness(verdict: Verdict) -> list[Told]:
    """Helm and Flux stop waiting on Stalled."""
    stalled = [("Stalled", True, verdict.reason, verdict.message)] if verdict.has_failed else []
    return [("Ready", verdict.is_ready, verdict.reason, verdict.message), *stalled]


def _conditions(entry: Entry, now: int, told: Sequence[Told]) -> list[Json]:
    found = [{k: v for k, v in condition.items() if v} for condition in conditions(entry.status, now, *told)]
    match entry.manifest.ref.kind:
        case "Deployment":
            return [condition | {"lastUpdateTime": condition["lastTransitionTime"]} for condition in found]
        case "Job":
            return [condition | {"lastProbeTime": condition["lastTransitionTime"]} for condition in found]
    return found


def job_status(entry: Entry, copies: Sequence[Manifest], verdict: Verdict, now: int) -> Json:
    """The API server lets no count fall, no start move and no end be taken back."""
    earlier = entry.status
    if any(c.get("type") in ("Complete", "Failed") for c in earlier.get("conditions", ())):
        return earlier
    status = _sums([Seen(copy, is_current=True) for copy in copies], ("active", "ready", "succeeded", "failed"))
    status |= {field: max(status[field], earlier.get(field, 0)) for field in ("succeeded", "failed")}
    starts = [start for copy in copies if (start := dig(copy.body, "/status/startTime"))]
    status["startTime"] = earlier.get("startTime") or min(
        starts, default=format_time(now) if verdict.is_finished else ""
    )
    told: list[Told] = []
    if verdict.is_finished:
        status |= {"active": 0, "ready": 0}
        kinds = ("FailureTarget", "Failed") if verdict.has_failed else ("SuccessCriteriaMet", "Complete")
        told = [(kind, True, verdict.reason, verdict.message) for kind in kinds]
        if not verdict.has_failed:
            ends = (dig(copy.body, "/status/completionTime") or "" for copy in copies)
            status["completionTime"] = max(status["startTime"], max(ends, default="") or format_time(now))
    elif dig(entry.manifest.body, "/spec/suspend") and copies and not status["active"]:
        told = [("Suspended", True, "JobSuspended", "")]
    status["conditions"] = _conditions(entry, now, told)
    return {key: value for key, value in status.items() if value}


def _of_cron_job(copies: Sequence[Manifest]) -> Json:
    status: Json = {"active": [job for copy in copies for job in dig_maps(copy.body, "/status/active/*")]}
    for field in ("lastScheduleTime", "lastSuccessfulTime"):
        status[field] = max((dig(copy.body, f"/status/{field}") or "" for copy in copies), default="")
    return {key: value for key, value in status.items() if value}
