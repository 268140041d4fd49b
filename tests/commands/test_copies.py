"""What is in a copy: overrides, clean-up, and the kinds that operators run."""

import json

import pytest
from builders import (
    apart,
    cluster,
    config_map,
    container,
    deployment,
    job,
    override,
    placed,
    policy,
    secret,
    service,
    thing,
)

from moorage.model.core.objects import dig

A, B = cluster("a"), cluster("b")
APP = "/spec/template/spec/containers/0"
EXPORTED = {"uid": "1", "resourceVersion": "2", "generation": 3, "finalizers": ["x"], "managedFields": [{}]}


def copy(cli, body, *others):
    done = cli.render([A, policy("Duplicate", broadcast=True), body, *others])
    assert done.status == 0, done.err
    return cli.rendered("a")[f"{body['kind']}/{body['metadata']['name']}"]


def exported(body, **annotations):
    return body | {"metadata": body["metadata"] | EXPORTED | {"annotations": annotations}, "status": {"x": 1}}


@pytest.mark.parametrize(
    ("image", "edit", "result"),
    [
        ("nginx", {"registry": "eu.example.com"}, "eu.example.com/library/nginx"),
        ("team/app:1", {"registry": "eu.example.com"}, "eu.example.com/team/app:1"),
        ("localhost:5000/app", {"tag": "2"}, "localhost:5000/app:2"),
        ("example.com/app:1@sha256:ab", {"repository": "x/y"}, "example.com/x/y:1@sha256:ab"),
        ("example.com/app:1@sha256:ab", {"tag": "2"}, "example.com/app:2"),
        ("example.com/app:1", {"digest": "sha256:cd", "registry": ""}, "app:1@sha256:cd"),
        ("example.com/app:1", {"tag": "2", "containers": ["other"]}, "example.com/app:1"),
    ],
)
def test_images(cli, image, edit, result):
    web = deployment(pod={"containers": [container(image=image)]})
    assert dig(copy(cli, web, override({"images": [edit]})), f"{APP}/image") == result


@pytest.mark.parametrize(
    ("rule", "pointer", "value"),
    [
        ({"env": {"A": "2", "B": "3"}}, f"{APP}/env", [{"name": "A", "value": "2"}, {"name": "B", "value": "3"}]),
        ({"env": [{"name": "A", "remove": True}]}, f"{APP}/env", []),
        ({"args": [{"remove": ["-v"], "append": ["-q"]}]}, f"{APP}/args", ["run", "-q"]),
        ({"args": ["serve", "-q"]}, f"{APP}/args", ["serve", "-q"]),
        ({"labels": {"site": "eu"}}, "/metadata/labels", {"site": "eu"}),
        ({"labels": {"site": "eu"}}, "/spec/template/metadata/labels", {"app": "web"}),
        ({"annotations": {"old": None, "new": "x"}}, "/metadata/annotations", {"new": "x"}),
        ({"merge": {"spec": {"strategy": {"type": "Recreate"}}}}, "/spec/strategy/type", "Recreate"),
        ({"patch": [{"op": "add", "path": "/metadata/labels/a~1b", "value": "c"}]}, "/metadata/labels", {"a/b": "c"}),
        ({"patch": [{"op": "move", "from": f"{APP}/args", "path": f"{APP}/command"}]}, f"{APP}/command", ["run", "-v"]),
    ],
)
def test_edits(cli, rule, pointer, value):
    web = deployment(
        pod={"containers": [container(env=[{"name": "A", "value": "1"}], args=["run", "-v"])]}, annotations={"old": "x"}
    )
    assert dig(copy(cli, web, override(rule)), pointer) == value


def test_a_namespaced_override_has_the_last_word(cli):
    wide = override({"labels": {"by": "cluster"}}, kind="ClusterOverridePolicy", name="z")
    assert copy(cli, config_map(), override({"labels": {"by": "team"}}), wide)["metadata"]["labels"] == {"by": "team"}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"patch": [{"op": "replace", "path": "/metadata/name", "value": "x"}]}, "would change the object's name"),
        ({"patch": [{"op": "replace", "path": "/metadata", "value": {"name": "key"}}]}, "would change the namespace"),
        ({"merge": {"kind": "ConfigMap"}}, "would change the object's kind"),
        ({"merge": {"metadata": {"namespace": "other"}}}, "would change the namespace"),
        ({"patch": [{"op": "test", "path": "/stringData/k", "value": "x"}]}, "cannot test /stringData/k in Secret"),
        ({"patch": [{"op": "remove", "path": "/stringData/k/x"}]}, "cannot remove"),
    ],
)
def test_an_override_that_cannot_apply_stops_the_run_and_shows_no_secret(cli, rule, message):
    for done in (cli.render(world := [A, policy(broadcast=True), secret(), override(rule)]), cli.on("plan", world)):
        assert (done.status, cli.files()) == (1, {})
        assert message in done.err
        assert "hunter2" not in done.err


def test_an_override_that_breaks_a_workload_is_the_one_blamed(cli):
    rule = {"patch": [{"op": "replace", "path": f"{APP}/resources/requests/cpu", "value": "lots"}]}
    assert (
        "OverridePolicy default/o: spec.rules[0]: this breaks Deployment default/web"
        in cli.render([A, policy(), deployment(), override(rule)]).err
    )


def test_an_export_loses_what_its_cluster_allocated(cli):
    applied = '{"spec": {"replicas": 1}}'
    noise = {"deployment.kubernetes.io/revision": "7", "kubectl.kubernetes.io/last-applied-configuration": applied}
    assert copy(cli, exported(deployment(), **noise)) == deployment(namespace="default")


def test_service_addresses(cli):
    ports = [{"port": 80, "nodePort": 30001}, {"port": 81, "nodePort": 31999}]
    body = service(spec={"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ports": ports})
    written = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": {"ports": ports[:1]}})}
    assert copy(cli, body)["spec"] == body["spec"]
    assert copy(cli, exported(body, **written))["spec"] == {
        "selector": {"app": "web"},
        "ports": [ports[0], {"port": 81}],
    }
    assert copy(cli, exported(service(spec={"clusterIP": "None"})))["spec"]["clusterIP"] == "None"


def test_jobs_and_claims(cli):
    ran = job(spec={"selector": {"matchLabels": {"controller-uid": "1"}}})
    ran["spec"]["template"]["metadata"] = {
        "labels": {"controller-uid": "1", "batch.kubernetes.io/job-name": "x", "a": "b"}
    }
    spec = copy(cli, exported(ran))["spec"]
    assert ("selector" in spec, spec["template"]["metadata"]["labels"]) == (False, {"a": "b"})
    claim = thing("PersistentVolumeClaim", "data", {"volumeName": "pv-1"}, "v1")
    assert (copy(cli, claim)["spec"], copy(cli, exported(claim))["spec"]) == ({"volumeName": "pv-1"}, {})


def strimzi(kind, name, spec):
    return thing(
        kind, name, spec, "kafka.strimzi.io/v1", labels=None if kind == "Kafka" else {"strimzi.io/cluster": "bus"}
    )


def cpu(amount):
    return {"resources": {"requests": {"cpu": amount}}}


def test_a_kafka_is_one_unit_with_its_pools_and_topics(cli):
    kafka = [
        strimzi("Kafka", "bus", {"kafka": cpu(2), "entityOperator": {"topicOperator": cpu(1), "userOperator": cpu(1)}}),
        strimzi("KafkaNodePool", "brokers", {"replicas": 3}),
        strimzi("KafkaNodePool", "controllers", {"replicas": 3, **cpu(1)}),
        strimzi("KafkaTopic", "orders", {}),
    ]
    done = cli.render([cluster("a", 10), cluster("b", 11), policy(select=[{"kind": "Kafka"}]), *kafka])
    assert [entry["targets"] for entry in done.json["placements"]] == [[{"name": "b", "replicas": 7}]]
    assert done.json["usage"][1]["after"]["resources"]["cpu"]["used"] == 11_000
    assert [body["spec"] for _, body in sorted(cli.rendered("b").items())] == [body["spec"] for body in kafka]

    forgotten = cli.render([cluster("b", 11), policy(), *kafka[:1], *kafka[2:]])
    assert (forgotten.changes, "Leftover" in forgotten.codes) == (set(), True)


def test_the_pools_of_a_kafka_repel_each_other():
    pod = apart()
    pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["labelSelector"] = {
        "matchLabels": {"strimzi.io/name": "bus-kafka"}
    }
    kafka = [
        strimzi("Kafka", "bus", {"kafka": {"template": {"pod": pod}}}),
        *(strimzi("KafkaNodePool", n, {"replicas": 2}) for n in "xz"),
    ]
    assert placed(cluster("a", 9, 3), cluster("b", 9, 4), policy(), *kafka).targets == {"b": 4}


def test_a_prometheus_runs_replicas_times_shards(cli):
    spec = {"replicas": 2, "shards": 3, "secrets": ["key"], "nodeSelector": {"disk": "ssd"}, **cpu(1)}
    selects_it = thing("Service", "prom", {"selector": {"prometheus": "main"}}, "v1")
    prometheus = thing("Prometheus", "main", spec, "monitoring.coreos.com/v1")
    done = cli.render(
        [A, cluster("b", labels={"disk": "ssd"}), policy(select=[{"name": "main"}]), prometheus, secret(), selects_it]
    )
    assert done.json["placements"][0]["targets"] == [{"name": "b", "replicas": 6}]
    assert cli.rendered("b").keys() == {"Prometheus/main", "Secret/key", "Service/prom"}
    assert cli.rendered("b")["Prometheus/main"]["spec"] == spec


def test_a_rollout_is_divided_and_brings_the_deployment_that_it_refers_to(cli):
    rollout = thing(
        "Rollout", "r", {"replicas": 5, "workloadRef": {"kind": "Deployment", "name": "web"}}, "argoproj.io/v1alpha1"
    )
    cli.render([cluster("a", 4), B, policy(), rollout, deployment(replicas=0, cpu=2)])
    assert [{name: body["spec"]["replicas"] for name, body in cli.rendered(c).items()} for c in "ab"] == [
        {"Rollout/r": 2, "Deployment/web": 0},
        {"Rollout/r": 3, "Deployment/web": 0},
    ]


def test_a_custom_kind_is_unknown_until_it_is_described(cli):
    orders = thing("Database", "orders", {"instances": 4, "credentials": "key", **cpu(1)}, "example.com/v1")
    assert "UnknownKind" in cli.render([A, B, policy(), orders]).codes
    spec = {
        "group": "example.com",
        "kind": "Database",
        "divisible": True,
        "followers": [{"kind": "Secret", "name": "/spec/credentials"}],
        "components": [{"name": "server", "replicas": "/spec/instances", "resources": "/spec/resources"}],
    }
    assert (
        cli.render(
            [A, B, policy(select=[{"kind": "Database"}]), orders, secret(), thing("WorkloadKind", "db", spec)]
        ).codes
        == set()
    )
    assert (cli.rendered("b")["Database/orders"]["spec"]["instances"], "Secret/key" in cli.rendered("b")) == (2, True)


def test_a_cluster_scoped_workload_is_found_again_by_its_record(cli):
    kind = thing(
        "WorkloadKind",
        "k",
        {"group": "example.com", "kind": "ClusterCache", "components": [{"name": "c", "resources": "/spec/resources"}]},
    )
    world = [A, policy(kind="ClusterPlacementPolicy"), kind, thing("ClusterCache", "c", cpu(1), "example.com/v1")]
    cli.render(world)
    assert [(p["state"], p["previous"]) for p in cli.render(world).json["placements"]] == [
        ("Placed", [{"name": "a", "replicas": 1}])
    ]


def test_many_rules_on_a_large_object_are_refused(cli):
    rules = [{"labels": {"n": str(number)}} for number in range(40)]
    world = [cluster("a"), policy(broadcast=True), override(*rules), config_map(value="x" * 2**20)]

    done = cli.render(world)

    assert (done.status, "limit of 32 MiB" in done.err) == (1, True)
