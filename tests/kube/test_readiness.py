"""Ready means what it means to `kubectl rollout status` and to kstatus."""

import json

import pytest
from builders import thing

from moorage.delivery.copies import read_copy
from moorage.delivery.readiness import readiness
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS
from moorage.model.workloads.workload import is_finished


def blocker(api, kind, spec, **status):
    copy = read_copy(api, kind, json.dumps(thing(kind, "w", spec, api, status=status)).encode())
    return readiness(copy, BUILT_IN_KINDS[copy.ref.type]).blocker


@pytest.mark.parametrize(
    ("strategy", "updated", "told"),
    [
        ({}, 2, "1 not yet updated"),
        ({"rollingUpdate": {"partition": 1}}, 1, "1 not yet updated"),
        ({"rollingUpdate": {"partition": 1}}, 2, ""),
        ({"rollingUpdate": {"partition": 9}}, 0, ""),
        ({"type": "OnDelete"}, 0, ""),
    ],
)
def test_a_stateful_set_waits_for_the_pods_above_its_partition(strategy, updated, told):
    spec = {"replicas": 3, "updateStrategy": strategy}
    assert blocker("apps/v1", "StatefulSet", spec, replicas=3, availableReplicas=3, updatedReplicas=updated) == told


@pytest.mark.parametrize("other", ["Stalled", "Reconciling"])
def test_a_custom_kind_is_not_ready_while_it_says_that_it_is_not_settled(other):
    def with_other(status):
        conditions = [{"type": "Ready", "status": "True"}, {"type": other, "status": status}]
        return blocker("kafka.strimzi.io/v1beta2", "Kafka", {}, conditions=conditions)

    assert (with_other("True"), with_other("False")) == (f"its condition {other} is True", "")


def live(api, kind, spec, generation=2, **status):
    body = thing(kind, "w", spec, api, status=status)
    body["metadata"]["generation"] = generation
    return read_copy(api, kind, json.dumps(body).encode())


def verdict(copy):
    return readiness(copy, BUILT_IN_KINDS[copy.ref.type])[:3]


def true(*names):
    return {"conditions": [{"type": name, "status": "True"} for name in names]}


TOO_SLOW = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
UNSEEN = "its controller has not seen the change"


@pytest.mark.parametrize(
    ("seen", "told"), [(2, (1, "1 of 3 ready: ProgressDeadlineExceeded", True)), (1, (1, UNSEEN, False))]
)
def test_a_missed_deadline_is_a_failure_of_the_present_generation_only(seen, told):
    status = {"replicas": 3, "updatedReplicas": 3, "availableReplicas": 1, "conditions": [TOO_SLOW]}
    assert verdict(live("apps/v1", "Deployment", {"replicas": 3}, observedGeneration=seen, **status)) == told
    rollout = live("argoproj.io/v1alpha1", "Rollout", {"replicas": 3}, observedGeneration=str(seen), **status)
    assert verdict(rollout) == told


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({}, (3, "", False)),
        ({"availableReplicas": None, "phase": "Progressing"}, (0, "0 of 3 ready", False)),
        ({"updatedReplicas": None, "phase": "Progressing"}, (3, "3 not yet updated", False)),
        ({"phase": "Paused"}, (3, "its phase is Paused", False)),
        ({"phase": None, "stableRS": "old"}, (3, "its update is not promoted", False)),
        ({"abort": True, "phase": "Degraded"}, (3, "its update was aborted", True)),
        ({"abort": True, "observedGeneration": "1"}, (3, UNSEEN, False)),
    ],
)
def test_a_rollout_is_more_than_available(change, told):
    status = {"availableReplicas": 3, "updatedReplicas": 3, "stableRS": "new", "currentPodHash": "new"}
    status |= true("Available") | {"phase": "Healthy", "observedGeneration": "2"} | change
    assert verdict(live("argoproj.io/v1alpha1", "Rollout", {"replicas": 3}, **status)) == told


JOBS = {
    ("ray.io/v1", "RayJob"): [{"jobDeploymentStatus": state} for state in ("Running", "Complete", "Failed")],
    ("kubeflow.org/v1", "TFJob"): [true("Running"), true("Succeeded"), true("Running", "Failed")],
    ("jobset.x-k8s.io/v1alpha2", "JobSet"): [
        {"replicatedJobsStatus": [{"ready": 1}]},
        true("Completed"),
        true("Failed"),
    ],
    ("sparkoperator.k8s.io/v1beta2", "SparkApplication"): [
        {"applicationState": {"state": state}} for state in ("RUNNING", "COMPLETED", "FAILED")
    ],
}


@pytest.mark.parametrize("kind", JOBS)
def test_an_operators_job_starts_runs_and_ends(kind):
    copies = [live(*kind, {}, **status) for status in ({}, *JOBS[kind])]
    assert [(*verdict(copy)[1:], is_finished(copy)) for copy in copies] == [
        ("no pod runs", False, False),
        ("", False, False),
        ("", False, True),
        ("it has failed", True, True),
    ]


@pytest.mark.parametrize(("ready", "told"), [(2, ""), (1, "1 of 2 workers ready")])
def test_a_ray_cluster_is_ready_by_its_workers_whatever_its_generation(ready, told):
    status = {"state": "ready", "desiredWorkerReplicas": 2, "readyWorkerReplicas": ready, "observedGeneration": 1}
    assert verdict(live("ray.io/v1", "RayCluster", {}, **status))[1] == told


@pytest.mark.parametrize(("ready", "told"), [(3, (3, "", False)), (2, (0, "2 of 3 ready", False))])
def test_a_postgres_cluster_waits_for_new_instances(ready, told):
    copy = live("postgresql.cnpg.io/v1", "Cluster", {"instances": 3}, readyInstances=ready, **true("Ready"))
    assert verdict(copy) == told


def test_a_ready_custom_resource_has_all_its_pods_ready():
    group = {"size": 4, "workerTemplate": {"spec": {"containers": [{"name": "app"}]}}}
    spec = {"replicas": 2, "leaderWorkerTemplate": group}
    assert verdict(live("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec, **true("Available"))) == (8, "", False)
