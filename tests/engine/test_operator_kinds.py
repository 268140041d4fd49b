"""The pods that well-known operators make."""

import pytest
from builders import NOW, as_list, cluster, container, override, policy, service, thing, where

import moorage
from moorage.engine.inputs.selection import Selection
from moorage.engine.state.pod_owners import PodOwners
from moorage.model.core.errors import InputError

MIB = 2**20
RAY, SPARK, POSTGRES = "ray.io/v1", "sparkoperator.k8s.io/v1beta2", "postgresql.cnpg.io/v1"
KNATIVE = "serving.knative.dev/v1"


def template(cpu=1):
    return {"spec": {"containers": [container(cpu)]}}


def read(api, kind, spec, *others, **fields):
    inputs = moorage.load(as_list([cluster("a"), thing(kind, "w", spec, api, **fields), *others]))
    (workload,) = inputs.workloads.values()
    return workload


def pods(workload, resource="cpu"):
    return {c.name: (c.replicas, dict(c.shape.requests).get(resource)) for c in workload.components}


def named(workload):
    return {f"{found.ref.kind}/{found.ref.name}" for found in workload.references}


def ray(**group):
    workers = [{"groupName": "gpu", "template": template(2), **group}]
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": workers}


@pytest.mark.parametrize(
    ("group", "count", "is_written"),
    [
        ({"replicas": 3}, 3, True),
        ({}, 0, False),
        ({"replicas": 1, "minReplicas": 2}, 2, False),
        ({"replicas": 9, "maxReplicas": 4}, 4, False),
        ({"replicas": 3, "numOfHosts": 4}, 12, False),
        ({"replicas": 3, "suspend": True}, 0, False),
    ],
)
def test_rays_workers(group, count, is_written):
    found = read(RAY, "RayCluster", ray(**group))
    assert pods(found) == {"head": (1, 1000), "worker/gpu": (count, 2000)}
    assert bool(found.components[1].pointer) == is_written


def test_rays_autoscaler_runs_beside_the_head():
    spec = {"rayClusterConfig": ray(replicas=1) | {"enableInTreeAutoscaling": True}}
    assert pods(read(RAY, "RayService", spec))["head"] == (1, 1500)


@pytest.mark.parametrize(
    ("spec", "found"),
    [
        ({}, {"head": (1, 1000), "worker/gpu": (2, 2000), "submitter": (1, 500)}),
        ({"submissionMode": "HTTPMode"}, {"head": (1, 1000), "worker/gpu": (2, 2000)}),
        ({"submissionMode": "SidecarMode"}, {"head": (1, 1500), "worker/gpu": (2, 2000)}),
        ({"clusterSelector": {"ray.io/cluster": "c"}, "submitterPodTemplate": template(3)}, {"submitter": (1, 3000)}),
    ],
)
def test_a_ray_jobs_submitter(spec, found):
    assert pods(read(RAY, "RayJob", {"rayClusterSpec": ray(replicas=2)} | spec)) == found


def test_a_job_set_is_jobs_times_their_pods():
    jobs = [
        {"name": "lead", "template": {"spec": {"template": template()}}},
        {"name": "work", "replicas": 3, "template": {"spec": {"parallelism": 4, "template": template(2)}}},
        {"name": "few", "template": {"spec": {"parallelism": 4, "completions": 2, "template": template()}}},
    ]
    found = read("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": jobs})
    assert pods(found) == {"lead": (1, 1000), "work": (12, 2000), "few": (2, 1000)}
    assert [c.pointer for c in found.components] == [None] * 3


@pytest.mark.parametrize(
    ("group", "found"),
    [
        ({}, {"leader": (3, 2000)}),
        ({"size": 4}, {"leader": (3, 2000), "worker": (9, 2000)}),
        ({"size": 2, "leaderTemplate": template()}, {"leader": (3, 1000), "worker": (3, 2000)}),
    ],
)
def test_a_groups_size_includes_its_leader(group, found):
    spec = {"replicas": 3, "leaderWorkerTemplate": {"workerTemplate": template(2), **group}}
    assert pods(read("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)) == found


def test_a_training_job_is_never_divided():
    spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": 4, "template": template()}}}
    found = read("kubeflow.org/v1", "PyTorchJob", spec, annotations={"moorage.dev/divisible": "true"})
    assert (pods(found), found.divisible) == ({"Worker": (4, 1000)}, False)
    assert found.components[0].labels["training.kubeflow.org/replica-type"] == "worker"


@pytest.mark.parametrize(("version", "label"), [("v1", "replica-type"), ("v2beta1", "job-role")])
def test_an_mpi_job_has_no_workers_unless_it_says(version, label):
    spec = {"mpiReplicaSpecs": {"Launcher": {"template": template()}, "Worker": {"template": template(2)}}}
    found = read(f"kubeflow.org/{version}", "MPIJob", spec)
    assert pods(found) == {"Launcher": (1, 1000), "Worker": (0, 2000)}
    assert found.components[0].labels[f"training.kubeflow.org/{label}"] == "launcher"


@pytest.mark.parametrize(
    ("spec", "mebibytes"),
    [
        ({}, 1024 + 384),
        ({"executor": {"memory": "512"}}, 512 + 384),
        ({"executor": {"memory": "10G"}}, 10240 + 1024),
        ({"executor": {"memory": "10g"}, "type": "Python"}, 10240 + 4096),
        ({"executor": {"memory": "10g"}, "memoryOverheadFactor": "0.5"}, 10240 + 5120),
        ({"executor": {"memory": "2gb", "memoryOverhead": "100m"}}, 2048 + 100),
        ({"sparkConf": {"spark.executor.memory": "2g"}}, 2048 + 384),
        ({"sparkConf": {"spark.executor.pyspark.memory": "100"}, "type": "Python"}, 1024 + 409 + 100),
        ({"sparkConf": {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1g"}}, 2048 + 384),
    ],
)
def test_an_executors_memory(spec, mebibytes):
    assert pods(read(SPARK, "SparkApplication", spec), "memory")["executor"] == (1, mebibytes * MIB)


def test_spark_does_not_read_kubernetes_units():
    with pytest.raises(InputError, match=r'spec\.driver\.memory: "4Gi" is not a size that Spark reads'):
        read(SPARK, "SparkApplication", {"driver": {"memory": "4Gi"}})


def test_sparks_cores_counts_and_followers():
    application = {
        "nodeSelector": {"pool": "batch"},
        "imagePullSecrets": ["pull"],
        "volumes": [{"name": "v", "configMap": {"name": "files"}}],
        "dynamicAllocation": {"enabled": True, "minExecutors": 5},
        "driver": {"cores": 4, "coreRequest": "500m", "envSecretKeyRefs": {"KEY": {"name": "key", "key": "k"}}},
        "executor": {"instances": 2, "cores": 8, "sidecars": [container(1)], "gpu": {"name": "x/gpu", "quantity": 2}},
    }
    found = read(SPARK, "ScheduledSparkApplication", {"template": application})
    assert (pods(found), pods(found, "x/gpu")["executor"]) == ({"driver": (1, 500), "executor": (5, 9000)}, (5, 2))
    assert found.components[1].pod.node_selector == {"pool": "batch"}
    assert named(found) == {"Secret/pull", "Secret/key", "ConfigMap/files"}


def test_a_postgres_cluster_is_no_target_and_keeps_its_instances_apart():
    spec = {"instances": 3, "resources": {"requests": {"cpu": 1}}, "affinity": {"podAntiAffinityType": "required"}}
    database = thing("Cluster", "a", spec, POSTGRES)
    assert where(cluster("a", nodes=2), cluster("b", cpu=2, nodes=3), policy(), database) == {"a": {"b": 3}}


def test_a_postgres_clusters_followers_and_hibernation():
    store = {"barmanObjectStore": {"s3Credentials": {"accessKeyId": {"name": "s3", "key": "id"}}}}
    spec = {"instances": 3, "backup": store, "bootstrap": {"initdb": {"secret": {"name": "owner"}}}}
    found = read(POSTGRES, "Cluster", spec, annotations={"cnpg.io/hibernation": "on"})
    assert (found.replicas, named(found)) == (0, {"Secret/s3", "Secret/owner"})


def test_a_pooler_needs_no_template():
    assert read(POSTGRES, "Pooler", {"instances": 2}).replicas == 2


@pytest.mark.parametrize(
    ("scale", "count"),
    [({}, 1), ({"min-scale": "3"}, 3), ({"minScale": "2", "initial-scale": "4"}, 4), ({"initial-scale": "0"}, 0)],
)
def test_a_knative_services_scale(scale, count):
    metadata = {"annotations": {f"autoscaling.knative.dev/{key}": value for key, value in scale.items()}}
    found = read(KNATIVE, "Service", {"template": template() | {"metadata": metadata}}, service("w"))
    assert pods(found) == {"": (count, 1025)}


def test_overrides_reach_an_operators_images_and_nameless_containers(cli):
    hello = thing("Service", "hello", {"template": {"spec": {"containers": [{"image": "a.io/hello"}]}}}, KNATIVE)
    etl = thing("SparkApplication", "etl", {"image": "a.io/spark", "executor": {"instances": 2}}, SPARK)
    edits = override({"images": [{"registry": "b.io"}], "env": {"A": "1"}})
    cli.render([cluster("a"), policy(), edits, hello, etl])
    copies = cli.rendered("a")
    assert copies["Service/hello"]["spec"]["template"]["spec"]["containers"] == [
        {"image": "b.io/hello", "env": [{"name": "A", "value": "1"}]}
    ]
    assert copies["SparkApplication/etl"]["spec"] == {"image": "b.io/spark", "executor": {"instances": 2}}


def test_a_definition_replaces_all_of_a_built_in_kind():
    own = {"group": "sparkoperator.k8s.io", "kind": "SparkApplication", "components": [{"name": "all", "replicas": 7}]}
    done = {"applicationState": {"state": "COMPLETED"}}
    assert read(SPARK, "SparkApplication", {}, status=done).finished
    found = read(SPARK, "SparkApplication", {}, thing("WorkloadKind", "k", own), status=done)
    assert (found.replicas, found.finished) == (7, False)


def test_a_ray_jobs_pods_are_known_by_their_clusters_name():
    def heads(owner, count):
        labels = {"ray.io/node-type": "head", "ray.io/cluster": owner}
        return {
            "namespace": "default",
            "owners": [f"RayCluster/{owner}"],
            "labels": labels,
            "requests": {},
            "pending": count,
        }

    seen = [heads("w-x7k2p", 1), heads("w-raycluster-x7k2p", 2), heads("w-two-x7k2p", 4)]
    snapshot = thing("Snapshot", "a", {"time": NOW.isoformat(), "nodes": [], "pods": seen})
    job = thing("RayJob", "w", {"rayClusterSpec": ray()}, RAY)
    inputs = moorage.load(as_list([cluster("a"), policy(), job, snapshot]))
    (own,) = PodOwners(inputs, Selection(inputs.policies)).own.values()
    assert own["a"].replicas == 3
