import shutil
import signal
import subprocess
from collections import Counter
from copy import deepcopy

import pytest
from builders import (
    DRAINING,
    ZONE,
    config_map,
    container,
    deployment,
    hpa,
    on,
    override,
    pods_annotated,
    policy,
    secret,
    service,
    thing,
    using,
)
from clusters import Api, eventually, ready_counts
from hubs import also_pulling, kubeconfig_for, token_of

from moorage.kube.errors import ApiError
from moorage.model.core.objects import dig
from moorage.sandbox.layout import home_of

RBAC = "rbac.authorization.k8s.io"


def test_a_workload_is_placed_kept_and_removed(shop, fleet, programs):
    def kubectl(*words):
        return subprocess.run(
            [programs["kubectl"], "-n", fleet.namespace, *words], capture_output=True, text=True, check=True
        ).stdout

    trial = deployment("trial", pod=using("unused"), annotations={"moorage.dev/dry-run": "true"})
    shop.put(
        policy(),
        secret(),
        service(),
        config_map("unused"),
        trial,
        deployment(replicas=4, pod=using("key", kind="secretRef")),
    )
    done = fleet.cli.run("status", "--wait", "--fleet", fleet.namespace)
    assert (done.status, "Placed  4/4    a: 2, b: 2" in done.out) == (0, True), done.out
    kubectl("wait", "--for=condition=Ready", "placement/web-deployment")
    assert "a: 2, b: 2" in kubectl("get", "placements")
    assert "How replicas are shared" in kubectl("explain", "placementpolicy.spec.divide")
    assert (len(shop.status("trial")["preview"]), fleet.a.names("ConfigMap"), fleet.a.names("Secret")) == (
        1,
        [],
        ["key"],
    )
    assert [shop.controllers[0].page(path) for path in ("/healthz", "/readyz")] == ["ok\n"] * 2
    assert shop.controllers[0].metric("cluster_ready") == 2

    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 7}})
    fleet.b.delete("Secret", "key")
    eventually(lambda: fleet.a.replicas() == 2 and fleet.b.get("Secret", "key"))
    shop.api.patch("Deployment", "web", {"metadata": {"annotations": {"moorage.dev/dry-run": "true"}}})
    eventually(lambda: {("Scheduled", "web"), ("DryRunWorked", "trial"), ("DryRunSkipped", "web")} <= shop.events())

    shop.api.delete("Service", "web")
    eventually(lambda: not fleet.a.names("Service"))
    shop.api.delete("Deployment", "web")
    eventually(lambda: not (fleet.a.names("Secret") or fleet.b.names("Deployment") or shop.status()))


def test_losing_its_policy_its_cluster_or_its_namespace_leaves_a_workload_running(shop, fleet):
    shop.put(policy(), config_map(), deployment(replicas=2, pod=using("conf")))
    shop.ready("a: 1, b: 1")
    shop.api.delete("PlacementPolicy", "p")
    eventually(lambda: shop.status()["state"] == "Orphaned")
    shop.put(policy())
    shop.api.delete("Cluster", "b")
    eventually(lambda: "b: it is not in the fleet" in str(shop.status()))
    shop.api.delete("Namespace", fleet.namespace)
    eventually(lambda: not shop.api.get("Namespace", fleet.namespace))
    plans = shop.controllers[0].metric("plan_seconds_count")
    shop.put(deepcopy(fleet.clusters[1]))
    eventually(
        lambda: (
            dig(shop.api.get("Cluster", "b"), "/status/nodes")
            and shop.controllers[0].metric("plan_seconds_count") > plans
        )
    )
    assert [(len(api.ready()), api.names("ConfigMap")) for api in (fleet.a, fleet.b)] == [(1, ["conf"])] * 2


@also_pulling
def test_a_conflict_is_told_and_an_annotation_adopts(shop, fleet):
    fleet.a.enter()
    fleet.a.create(deployment())
    eventually(fleet.a.ready)
    shop.grant("ExistingNamespaces")
    shop.put(on("a"), deployment(replicas=2))
    eventually(lambda: ("Conflict", "web") in shop.events())
    assert fleet.a.replicas() == 1
    shop.put(deployment(replicas=2, annotations={"moorage.dev/adopt": "true"}))
    shop.ready("a: 2")


@also_pulling
def test_spread_survives_a_scale_down_by_an_hpa(shop, fleet):
    zones = {node["metadata"]["name"]: node["metadata"]["labels"][ZONE] for node in fleet.a.list("Node")}
    shop.put(on("a"), hpa(least=3), deployment())
    shop.ready("a: 3")
    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 10}}, "scale")
    eventually(lambda: sum("deletion-cost" in str(pod["metadata"].get("annotations")) for pod in fleet.a.ready()) == 10)
    shop.ready("a: 10")
    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 3}}, "scale")
    shop.ready("a: 3")
    eventually(lambda: len(fleet.a.pods()) == 3)
    assert Counter(zones[pod["spec"]["nodeName"]] for pod in fleet.a.pods()) == dict.fromkeys("xyz", 1)


def test_killing_the_leader_in_the_middle_of_a_move_loses_nothing(shop, fleet):
    shop.put(policy(), config_map(), pods_annotated(deployment(replicas=4, pod=using("conf")), ready_after="3s"))
    shop.ready("a: 2, b: 2")
    leader, second = shop.controllers[0], shop.start()
    assert second.metric("leader") == 0
    with ready_counts(fleet) as counts:
        shop.api.patch("Cluster", "a", {"spec": {"taints": DRAINING}})
        eventually(lambda: fleet.b.replicas() == 4)
        leader.end()
        shop.ready("b: 4")
    eventually(lambda: not fleet.a.names("ConfigMap"))
    assert min(counts) == 4
    second.process.send_signal(signal.SIGTERM)
    assert second.process.wait() == 0
    assert not dig(shop.api.get("Lease", f"moorage-{fleet.namespace}", "moorage-system"), "/spec/holderIdentity")


def test_a_frozen_member_fails_over_and_gives_up_its_copy_when_it_is_back(shop, fleet):
    shop.put(policy(failover={"after": "1s"}), deployment(replicas=4))
    shop.ready("a: 2, b: 2")
    with fleet.broken("b", "freeze"):
        eventually(lambda: len(fleet.a.ready()) == 4)
        assert dig(shop.api.get("Placement", "web-deployment"), "/spec/retiring/0/name") == "b"
    shop.ready("a: 4")
    assert fleet.b.names("Deployment") == []


@also_pulling
def test_restarting_the_hub_and_restoring_an_old_backup_lose_no_workload(shop, fleet):
    data = home_of(fleet.sandbox.folder, fleet.sandbox.plane("hub")) / "etcd"
    shop.put(on("a"), pods_annotated(deployment(replicas=2), ready_after="1s"))
    shop.ready("a: 2")
    with ready_counts(fleet) as counts:
        with fleet.broken("hub", "stop"):
            shutil.copytree(data, "backup")
        shop.put(on("b"), config_map(), deployment("later", pod=using("conf")))
        shop.ready("b: 2")
        shop.ready("b: 1", "later")
        with fleet.broken("hub", "stop"):
            shutil.rmtree(data)
            shutil.move("backup", data)
        eventually(lambda: not fleet.b.get("Deployment", "web"))
        shop.ready("a: 2")
    assert (min(counts), shop.status("later")["state"]) == (2, "Orphaned")
    assert (len(fleet.b.ready()), fleet.b.names("ConfigMap")) == (1, ["conf"])


def test_a_cluster_is_reached_through_a_secret_that_runs_no_program(hub, fleet):
    good = kubeconfig_for({"a": hub.tokens["a"]})
    for name, text in (
        ("a", good),
        ("b", good.replace("token:", "exec: {command: touch, args: [ran], apiVersion: v1}\n    x:")),
    ):
        hub.put(
            thing(
                "Secret",
                f"{fleet.namespace}-{name}",
                api="v1",
                namespace="moorage-system",
                stringData={"kubeconfig": text},
            )
        )
        hub.put(
            thing(
                "Cluster",
                name,
                {"connection": {"secretRef": {"namespace": "moorage-system", "name": f"{fleet.namespace}-{name}"}}},
            )
        )
    hub.grant()
    hub.put(policy(), deployment(replicas=2))
    hub.start(["hub"])
    hub.ready("a: 2")
    eventually(lambda: "runs a program" in str(hub.api.get("Cluster", "b").get("status")))
    assert not (fleet.cli.path / "ran").exists()


def test_a_namespaces_user_is_held_to_the_grant(hub, fleet):
    hub.put(*deepcopy(fleet.clusters), thing("ServiceAccount", "user", api="v1"))
    hub.put(thing("Role", "all", api=f"{RBAC}/v1", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))
    subjects = [{"kind": "ServiceAccount", "name": "user", "namespace": fleet.namespace}]
    hub.put(
        thing(
            "RoleBinding",
            "all",
            api=f"{RBAC}/v1",
            roleRef={"apiGroup": RBAC, "kind": "Role", "name": "all"},
            subjects=subjects,
        )
    )
    (fleet.cli.path / "user").write_text(
        kubeconfig_for({"hub": (fleet.hub, token_of(fleet.hub, "user", fleet.namespace))})
    )
    user = Api("user", "hub", fleet.namespace)
    fleet.cleanup.callback(user.close)
    fleet.b.enter()
    hub.start()

    def state_becomes(name, state):
        eventually(lambda: hub.status(name).get("state") == state)
        return hub.status(name).get("reason")

    user.create(policy(), deployment(replicas=2))
    state_becomes("web", "Unselected")
    hub.grant(targets={"names": ["b"]})
    assert "somebody else's namespace" in state_becomes("web", "Unplaced")
    hub.grant()
    hub.ready("a: 2")
    assert (
        fleet.a.get("Namespace", fleet.namespace)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"]
        == "baseline"
    )

    for name, pod in {
        "privileged": {"containers": [container(securityContext={"privileged": True})]},
        "host": {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]},
        "tolerant": {"tolerations": [{"operator": "Exists"}]},
        "urgent": {"priorityClassName": "system-cluster-critical"},
    }.items():
        user.create(deployment(name, pod=pod))
        assert "takes a Grant" in state_becomes(name, "NotGranted")
    user.create(override({"merge": {"spec": {"template": {"spec": {"hostPID": True}}}}}, select=[{"name": "web"}]))
    eventually(lambda: "hostPID takes a Grant" in str(hub.status()))
    for name, spec in (("prior", {"priority": 1}), ("reach", {"select": [{"namespace": "default"}]})):
        user.create(policy(name=name, **({"select": [{"name": "none"}]} | spec)))
        eventually(lambda n=name: dig(user.get("PlacementPolicy", n), "/status/conditions/0/status") == "False")
    assert (fleet.a.names("Deployment"), fleet.a.names("RoleBinding"), fleet.b.names("Deployment")) == (["web"], [], [])
    assert "hostPID" not in fleet.a.get("Deployment", "web")["spec"]["template"]["spec"]

    for forbidden in (
        lambda: user.patch("Placement", "web-deployment", {"spec": {"removed": True}}),
        lambda: user.patch("Placement", "web-deployment", {"status": {"state": "x"}}, "status"),
        lambda: user.delete("Placement", "web-deployment"),
        lambda: user.patch("Namespace", fleet.namespace, {"metadata": {"labels": {"trusted": "yes"}}}),
        lambda: user.create(thing("Pod", "p", {"containers": [container()], "serviceAccountName": "user"}, "v1")),
    ):
        with pytest.raises(ApiError, match="ValidatingAdmissionPolicy"):
            forbidden()


def test_the_hub_refuses_what_a_file_would(hub):
    for spec in ({"divide": "Sideways"}, {"select": []}, {"targets": {"max": 0}}):
        with pytest.raises(ApiError, match="is invalid"):
            hub.api.create(policy() | {"spec": policy()["spec"] | spec})
