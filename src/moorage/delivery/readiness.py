"""Reads from a live workload's status whether it is ready."""

from contextlib import suppress
from typing import NamedTuple

from moorage.model.core.errors import InputError
from moorage.model.core.objects import Manifest, dig, dig_maps
from moorage.model.pods.workload_kinds import WorkloadKind
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS
from moorage.model.workloads.operators.base import UNSEEN, OperatorKind, by_condition, condition_of, is_stale, number
from moorage.model.workloads.workload import read_workload

_TOO_SLOW = "ProgressDeadlineExceeded"


class Readiness(NamedTuple):
    """`blocker` is empty once it is ready. Waiting does not help one that `has_failed`."""

    replicas: int
    blocker: str = ""
    has_failed: bool = False
    # Whether it only lacks ready or updated pods, which can then say why.
    awaits_pods: bool = False
    # Whether, though some are not ready, all its pods are of its present spec.
    is_updated: bool = False


def readiness(copy: Manifest | None, kind: WorkloadKind) -> Readiness:
    if copy is None or "deletionTimestamp" in copy.body["metadata"]:
        return Readiness(0, "it is not there")
    status = copy.body.get("status") or {}
    conditions = {c.get("type"): c for c in dig_maps(status, "/conditions/*")}

    def count(name: str) -> int:
        return value if isinstance(value := status.get(name), int) else 0

    def holds(condition: str) -> bool:
        return bool(conditions.get(condition, {}).get("status") == "True")

    match copy.ref.type:
        case ("batch", "CronJob"):
            return Readiness(1)
        case ("batch", "Job"):
            if holds("Failed"):
                return Readiness(0, "it has failed", has_failed=True)
            goes_on = holds("Complete") or count("ready") or dig(copy.body, "/spec/suspend")
            return Readiness(
                count("ready"), "" if goes_on or dig(copy.body, "/spec/parallelism") == 0 else "no pod runs"
            )
        case ("", "Pod"):
            is_well = holds("Ready") or status.get("phase") == "Succeeded"
            return Readiness(int(is_well), "" if is_well else "it is not Ready", status.get("phase") == "Failed")
        case ("apps", "DaemonSet"):
            wanted, ready = count("desiredNumberScheduled"), count("numberAvailable")
            rolls = dig(copy.body, "/spec/updateStrategy/type") != "OnDelete"
            found = _counted(wanted, ready, wanted - count("updatedNumberScheduled") if rolls else 0)
            found = found._replace(replicas=int(not found.blocker))
        case ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") | ("", "ReplicationController"):
            old = count("replicas") - count("updatedReplicas") - _left_as_they_are(copy, count("replicas"))
            found = _counted(dig(copy.body, "/spec/replicas") or 0, count("availableReplicas"), old)
            if found.blocker and holds("ReplicaFailure"):
                found = found._replace(blocker=f"{found.blocker}: {conditions['ReplicaFailure'].get('message')}")
            if found.blocker and conditions.get("Progressing", {}).get("reason") == _TOO_SLOW:
                found = found._replace(blocker=f"{found.blocker}: {_TOO_SLOW}", has_failed=True)
        case ("argoproj.io", "Rollout") if kind == BUILT_IN_KINDS[copy.ref.type]:
            return _of_rollout(copy)
        case _ if stopper := next(filter(holds, ("Stalled", "Reconciling")), None):
            return Readiness(0, f"its condition {stopper} is True")  # Ready may still tell of the spec before.
        case _:
            return _of_custom_resource(copy, kind)
    if count("observedGeneration") < copy.body["metadata"].get("generation", 0):
        return Readiness(found.replicas, UNSEEN.blocker)
    return found


def _left_as_they_are(copy: Manifest, pods: int) -> int:
    """How many of its pods an update does not replace."""
    if copy.ref.kind == "StatefulSet" and dig(copy.body, "/spec/updateStrategy/type") != "OnDelete":
        return int(dig(copy.body, "/spec/updateStrategy/rollingUpdate/partition") or 0)
    return 0 if copy.ref.kind == "Deployment" and not dig(copy.body, "/spec/paused") else pods


def _counted(wanted: int, ready: int, old: int) -> Readiness:
    if ready < wanted:
        return Readiness(ready, f"{ready} of {wanted} ready", awaits_pods=True, is_updated=old <= 0)
    return Readiness(ready, f"{old} not yet updated", awaits_pods=True) if old > 0 else Readiness(ready)


def _of_rollout(copy: Manifest) -> Readiness:
    """Its condition Available will not do: the old pods keep that True through an update, even an aborted one."""
    body, ready = copy.body, number(copy.body, "/status/availableReplicas")
    if not _is_rollout_seen(copy):
        return Readiness(ready, UNSEEN.blocker)
    reason, phase = condition_of(body, "Progressing").get("reason"), dig(body, "/status/phase")
    if reason == "RolloutAborted" or dig(body, "/status/abort") is True:
        return Readiness(ready, "its update was aborted", has_failed=True)
    wanted = number(body, "/spec/replicas", 1)
    found = _counted(wanted, ready, wanted - number(body, "/status/updatedReplicas"))
    if reason == _TOO_SLOW:
        return Readiness(ready, f"{found.blocker}: {_TOO_SLOW}" if found.blocker else _TOO_SLOW, has_failed=True)
    if found.blocker:
        return found
    if phase and phase != "Healthy":
        return Readiness(ready, f"its phase is {phase}")
    if dig(body, "/status/stableRS") != dig(body, "/status/currentPodHash"):
        return Readiness(ready, "its update is not promoted")
    return found


def _is_rollout_seen(copy: Manifest) -> bool:
    """Whether its status tells of its present spec, and of that of the Deployment in its workloadRef."""
    if not copy.body.get("status") or is_stale(copy.body):
        return False
    generation = copy.annotations.get("rollout.argoproj.io/workload-generation")
    seen = dig(copy.body, "/status/workloadObservedGeneration")
    return not (dig(copy.body, "/spec/workloadRef") and generation and seen) or str(seen) == str(generation)


def _of_custom_resource(copy: Manifest, kind: WorkloadKind) -> Readiness:
    if isinstance(kind, OperatorKind) and kind.progress:
        progress = kind.progress(copy.body)
    else:
        progress = by_condition(copy.body, kind.ready.condition)
    if progress.blocker or progress.finished:
        return Readiness(0, progress.blocker, progress.has_failed)
    wanted = _wanted(copy, kind)
    return _counted(wanted, number(copy.body, "/status/readyReplicas", wanted) if kind.divisible else wanted, 0)


def _wanted(copy: Manifest, kind: WorkloadKind) -> int:
    """All its pods, unless its status counts by its own replicas field, or they depend on its members."""
    if not (kind.divisible or kind.members):
        with suppress(InputError):
            return read_workload(copy, kind).replicas
    pointer = next((c.replicas_pointer for c in kind.components if c.replicas_pointer and not c.member), None)
    return number(copy.body, pointer, 1) if pointer else 1
