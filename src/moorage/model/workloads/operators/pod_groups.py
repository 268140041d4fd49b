"""JobSet and LeaderWorkerSet. Their pods work only as whole groups, so no count of pods is ever written."""

from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.core.units import MAX_COUNT
from moorage.model.pods.workload_kinds import ComponentSpec, Readiness
from moorage.model.workloads.operators.base import (
    COMPLETED,
    FAILED,
    NOT_RUNNING,
    READY,
    OperatorKind,
    Progress,
    holds,
    number,
)
from moorage.model.workloads.pod_sets import PodSet, Source, read_pod_set


def _job_set_progress(body: Json) -> Progress:
    if holds(body, "Failed"):
        return FAILED
    if holds(body, "Completed"):
        return COMPLETED
    is_running = any(number(jobs, "/ready") for jobs in dig_maps(body, "/status/replicatedJobsStatus/*"))
    return READY if is_running or dig(body, "/spec/suspend") is True else NOT_RUNNING


_JOB_SET = OperatorKind(
    group="jobset.x-k8s.io",
    kind="JobSet",
    components=(
        ComponentSpec(
            name="",
            replicas="/spec/replicatedJobs/*/template/spec/parallelism",
            times="/spec/replicatedJobs/*/replicas",
            template="/spec/replicatedJobs/*/template/spec/template",
            labels={"jobset.sigs.k8s.io/jobset-name": "{name}", "jobset.sigs.k8s.io/replicatedjob-name": "{entry}"},
        ),
    ),
    stateful=False,
    refine=lambda pods, _: pods._replace(pointer=None),
    progress=_job_set_progress,
    runs_to_completion=True,
    claim_templates="/spec/volumeClaimPolicies/*/templates/*",
)

_GROUP_AT = "/spec/leaderWorkerTemplate"
_OF_SET = {"leaderworkerset.sigs.k8s.io/name": "{name}"}
_OF_LEADER = _OF_SET | {"leaderworkerset.sigs.k8s.io/worker-index": "0"}


def _group_pods(pods: PodSet, source: Source) -> PodSet | None:
    replicas = pods.replicas
    if source.spec.name == "worker":
        workers = source.count(f"{_GROUP_AT}/size") - 1  # The size includes the leader.
        if workers < 1:
            return None
        replicas = min(replicas * workers, MAX_COUNT)
    elif source.find(f"{_GROUP_AT}/leaderTemplate") is None:
        like_worker = ComponentSpec(name="leader", template=f"{_GROUP_AT}/workerTemplate", labels=_OF_LEADER)
        pods = read_pod_set(source._replace(spec=like_worker), ())
    return pods._replace(replicas=replicas, pointer=None)


_LEADER_WORKER_SET = OperatorKind(
    group="leaderworkerset.x-k8s.io",
    kind="LeaderWorkerSet",
    components=(
        ComponentSpec(
            name="leader",
            replicas="/spec/replicas",
            pod=f"{_GROUP_AT}/leaderTemplate/spec",
            metadata=f"{_GROUP_AT}/leaderTemplate/metadata",
            labels=_OF_LEADER,
        ),
        ComponentSpec(name="worker", replicas="/spec/replicas", template=f"{_GROUP_AT}/workerTemplate", labels=_OF_SET),
    ),
    stateful=False,
    ready=Readiness(condition="Available"),
    refine=_group_pods,
    claim_templates=f"{_GROUP_AT}/volumeClaimTemplates/*",
)

KINDS = (_JOB_SET, _LEADER_WORKER_SET)
