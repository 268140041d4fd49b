"""What apply does when nothing goes wrong."""

import base64
from collections import Counter
from pathlib import Path

from builders import (
    ZONE,
    bare_pod,
    config_map,
    container,
    daemon_set,
    database,
    deployment,
    hpa,
    job,
    on,
    pods_annotated,
    policy,
    secret,
    service,
    thing,
    using,
)
from clusters import eventually

from moorage.model.core.objects import dig


def shop(replicas=4, conf="conf", **fields):
    pod = {"containers": [container("0.5", envFrom=[{"configMapRef": {"name": conf}}, {"secretRef": {"name": "key"}}])]}
    return [deployment(replicas=replicas, pod=pod, **fields), config_map(conf), secret(), service()]


def targets(done, name="web"):
    (found,) = (p for p in done.json["placements"] if p["workload"]["name"] == name)
    return {target["name"]: target["replicas"] for target in found["targets"]}


def test_it_delivers_in_stages_waits_and_then_writes_nothing(fleet):
    objects = [policy(), *shop(), database(), daemon_set(cpu="10m")]
    done = fleet.apply(objects)
    assert targets(done) == {"a": 2, "b": 2}
    assert [len(api.ready(labels="app=web")) for api in (fleet.a, fleet.b)] == [2, 2]
    for api in (fleet.a, fleet.b):
        made = [api.get(*name) for name in (("Namespace", fleet.namespace), ("ConfigMap", "conf"), ("Secret", "key"))]
        versions = [int(body["metadata"]["resourceVersion"]) for body in made]
        first_pod = min(int(pod["metadata"]["resourceVersion"]) for pod in api.pods(labels="app=web"))
        assert versions[0] < min(versions[1:]) <= max(versions[1:]) < first_pod
        assert dig(api.get("Deployment", "web"), "/spec/template/metadata") in (
            {"labels": {"app": "web"}},
            {"labels": {"app": "web"}, "creationTimestamp": None},
        )
    written = Path(".moorage-state.json").stat().st_mtime_ns
    assert fleet.apply(objects).changes == set()
    assert (fleet.writes, Path(".moorage-state.json").stat().st_mtime_ns) == ([], written)


def test_a_live_plan_writes_nothing_and_an_unconfirmed_apply_neither(fleet):
    assert "create Deployment/web a" in fleet.plan([policy(), *shop()]).changes
    assert fleet.writes == []
    done = fleet.run("apply", [policy(), *shop()])
    assert (done.status, fleet.writes, Path(".moorage-state.json").exists()) == (1, [], False)
    assert "--yes" in done.err


def test_a_dry_run_ships_nothing(fleet):
    fleet.apply([policy(), *shop(annotations={"moorage.dev/dry-run": "true"})])
    assert fleet.writes == []


def test_drift_is_repaired_and_the_fields_of_others_are_left(fleet):
    objects = [on("a"), *shop(1)]
    fleet.apply(objects)
    fleet.a.patch("ConfigMap", "conf", {"data": {"k": None, "theirs": "x"}})
    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 3, "minReadySeconds": 1}})
    fleet.a.patch("Service", "web", {"metadata": {"annotations": {"cloud/address": "1"}}})
    assert fleet.apply(objects).changes == {"update ConfigMap/conf a", "update Deployment/web a"}
    assert fleet.a.get("ConfigMap", "conf")["data"] == {"k": "v", "theirs": "x"}
    assert (fleet.a.replicas(), fleet.a.get("Deployment", "web")["spec"]["minReadySeconds"]) == (1, 1)


def test_differences_are_shown_and_secret_values_are_not(fleet):
    fleet.apply([on("a"), *shop(1)])
    changed = [on("a"), shop(1)[0], config_map(value="new"), secret() | {"stringData": {"other": "s3cr3t"}}, service()]
    shown = [fleet.run(f"plan --live -o {form}", changed) for form in ("table", "json", "markdown")]
    assert '~ data.k: "v" → "new"' in shown[0].out
    assert "- data.k: (hidden)" in shown[0].out
    assert "+ data.other: (hidden)" in shown[0].out
    shown.append(fleet.apply(changed))
    assert list(fleet.a.get("Secret", "key")["data"]) == ["other"]
    broken = secret() | {"data": {"bad key": base64.b64encode(b"s3cr3t").decode()}}
    shown.append(fleet.apply([*changed[:3], broken], status=1))
    text = "".join(done.out + done.err for done in shown) + Path(".moorage-state.json").read_text()
    for value in (b"hunter2", b"s3cr3t"):
        assert value.decode() not in text
        assert base64.b64encode(value).decode() not in text


def test_somebody_elses_object_is_a_conflict_until_it_is_adopted(fleet):
    fleet.a.enter()
    theirs = deployment(replicas=2, spec={"minReadySeconds": 1})
    fleet.a.create(theirs)
    pods = eventually(lambda: len(ready := fleet.a.ready()) == 2 and {pod["metadata"]["uid"] for pod in ready})
    objects = [policy(), theirs, service()]
    done = fleet.apply(objects, status=1)
    assert (done.codes, targets(done), fleet.writes) == ({"Conflict"}, {"a": 2}, [])
    fleet.apply(objects, "--adopt")
    fleet.apply([policy(), deployment(replicas=2), service()])
    assert {pod["metadata"]["uid"] for pod in fleet.a.pods()} == pods
    assert "minReadySeconds" not in fleet.a.get("Deployment", "web")["spec"]


def test_another_fleet_is_neither_pruned_nor_overwritten(fleet):
    fleet.apply([on("a"), deployment()], "--state", "one.json")
    fleet.apply([on("a"), deployment("other")], "--prune")
    assert fleet.a.names("Deployment") == ["other", "web"]
    assert "belongs to the fleet" in fleet.apply([on("a"), deployment("other"), deployment()], status=1).out


def test_deletion_needs_prune_and_data_needs_its_name(fleet):
    claim = thing("PersistentVolumeClaim", "data", database()["spec"]["volumeClaimTemplates"][0]["spec"], "v1")
    volumes = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
    fleet.apply([on("a"), *shop(1), deployment("keeper", pod=volumes), claim])
    for objects in ([on("a")], shop(1)):
        assert {p["state"] for p in fleet.apply(objects).json["placements"]} == {"Orphaned"}
        assert fleet.writes == []
    done = fleet.apply([on("a"), shop(1)[0], secret(), deployment("keeper", pod=volumes)], "--prune")
    assert (fleet.a.names("Service"), fleet.a.names("ConfigMap"), "InUse" in done.err) == ([], ["conf"], True)
    fleet.apply([on("a")], "--prune")
    assert [fleet.a.names(kind) for kind in ("Deployment", "Pod", "ConfigMap", "Secret", "Service")] == [[]] * 5
    assert "deletionTimestamp" not in fleet.a.get("PersistentVolumeClaim", "data")["metadata"]
    assert fleet.state["placements"] == []
    fleet.apply([on("a")], "--delete", "pvc/data")
    assert fleet.a.names("PersistentVolumeClaim") == []
    assert fleet.a.get("Namespace", fleet.namespace)["status"]["phase"] == "Active"


def test_a_follower_stays_while_an_old_pod_needs_it(fleet):
    def release(conf, **marks):
        return [on("a"), pods_annotated(deployment(pod=using(conf)), **marks), config_map(conf)]

    fleet.apply(release("v1", stop_after="2s"))
    fleet.apply(release("v2", ready_after="never"), "--timeout", "2s", status=1)
    assert fleet.a.names("ConfigMap") == ["v1", "v2"]
    fleet.apply(release("v2"))
    assert (fleet.a.names("ConfigMap"), len(fleet.a.list("Pod"))) == (["v2"], 1)

    fleet.a.create(bare_pod("stranger", **using("v2")))
    assert f"Pod {fleet.namespace}/stranger still needs it" in fleet.apply(release("v3")).err
    assert fleet.a.names("ConfigMap") == ["v2", "v3"]


def test_the_count_is_left_to_an_hpa_and_moves_with_the_workload(fleet):
    def objects(name, cpu=1):
        return [on(name), deployment(replicas=9, cpu=cpu), hpa(least=2)]

    fleet.apply(objects("a"))
    fleet.apply(objects("a", 2))
    assert fleet.a.replicas() == 2
    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 5}}, "scale")
    assert (targets(fleet.apply(objects("a", 2))), fleet.writes) == ({"a": 5}, [])
    fleet.apply(objects("a"))
    assert fleet.a.replicas() == 5
    fleet.apply(objects("b"))
    assert (fleet.a.replicas(), fleet.b.replicas(), fleet.a.names("HorizontalPodAutoscaler")) == (None, 5, [])


def test_an_hpa_on_the_member_is_respected_too(fleet):
    fleet.apply([on("a"), deployment(replicas=2)])
    fleet.a.create(hpa())
    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 4}}, "scale")
    assert "ForeignAutoscaler" in fleet.apply([on("a"), deployment(replicas=2, cpu=2)]).codes
    assert fleet.a.replicas() == 4


def test_a_finished_job_is_never_started_again(fleet):
    objects = [on("a"), job()]
    fleet.apply(objects)
    eventually(lambda: dig(fleet.a.get("Job", "migrate"), "/status/succeeded"))
    fleet.a.delete("Job", "migrate", propagationPolicy="Background")
    for args in ((), ("--drain", "a")):
        fleet.apply([policy(), job()], *args)
        assert fleet.writes == []


def test_a_definition_arrives_before_its_objects_and_an_unserved_kind_is_not_placed(fleet):
    api_group = f"{fleet.namespace}.example.com"
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": "Queue", "plural": "queues"}
    spec = {"group": api_group, "scope": "Namespaced", "names": names, "versions": [version]}
    definition = thing("CustomResourceDefinition", f"queues.{api_group}", spec, "apiextensions.k8s.io/v1")
    fleet.cleanup.callback(fleet.a.delete, "CustomResourceDefinition", f"queues.{api_group}")
    kind = thing("WorkloadKind", "queue", {"group": api_group, "kind": "Queue", "components": [{"name": "main"}]})
    objects = [on("a", kind="ClusterPlacementPolicy"), kind, thing("Queue", "q", {"size": 1}, f"{api_group}/v1")]
    assert "not serving Queue" in fleet.plan(objects).json["placements"][0]["reason"]
    done = fleet.apply([*objects, definition], "--timeout", "5s", status=1)
    assert "its condition Ready is not True" in done.err
    fleet.a.patch("Queue", "q", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
    assert fleet.apply([*objects, definition]).changes == set()


def test_a_scale_down_keeps_one_pod_in_each_zone(fleet):
    zones = {node["metadata"]["name"]: node["metadata"]["labels"][ZONE] for node in fleet.a.list("Node")}
    fleet.apply([on("a"), deployment(replicas=10)])
    assert len({zones[pod["spec"]["nodeName"]] for pod in fleet.a.pods()}) == 3
    for count, shares in ((6, [2, 2, 2]), (3, [1, 1, 1])):
        fleet.apply([on("a"), deployment(replicas=count)])
        nodes = eventually(lambda n=count: len(pods := fleet.a.pods()) == n and [p["spec"]["nodeName"] for p in pods])
        assert sorted(Counter(zones[node] for node in nodes).values()) == shares
        assert len(set(nodes)) == count


def test_without_clusters_the_fleet_is_the_current_context(fleet):
    Path("config").write_text(
        fleet.sandbox.kubeconfig.read_text().replace("current-context: hub", "current-context: b")
    )
    assert targets(fleet.apply([policy(), deployment()], "--kubeconfig", "config", clusters=[])) == {"b": 1}
