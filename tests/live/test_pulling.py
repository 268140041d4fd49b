"""Members that pull: real agents with their own credentials, against the real API server."""

import base64
import json
import subprocess
from copy import deepcopy
from pathlib import Path

import pytest
import yaml
from builders import config_map, container, deployment, on, pods_annotated, policy, secret, thing
from callers import account
from clusters import Api, eventually, ready_counts, run
from hubs import kubeconfig_for

from moorage.kube.client import Version
from moorage.kube.discovery import CONFIG_MAPS, SECRETS
from moorage.kube.errors import ApiError
from moorage.kube.lease import LEASES
from moorage.kube.transport import Request
from moorage.model.core.objects import dig

A, B, HOME = "moorage-member-a", "moorage-member-b", "moorage-system"
both_pull, one_pulls = (pytest.mark.parametrize("shop", [names], indirect=True) for names in ("ab", "a"))


def web(replicas=2):
    names = [{"configMapRef": {"name": "conf"}}, {"secretRef": {"name": "key"}}]
    pod = {"containers": [container("10m", envFrom=names)]}
    return config_map(), secret(), pods_annotated(deployment(replicas=replicas, pod=pod), ready_after="1s")


def pod_uids(api):
    return sorted(pod["metadata"]["uid"] for pod in api.ready())


def stored_credential(member):
    found = dig(member.get("Secret", f"{A}.credential", HOME), "/data/credential")
    return json.loads(base64.b64decode(found)) if found else {}


def refusal(request):
    try:
        run(request)
    except ApiError as error:
        return error.status
    return None


@one_pulls
def test_a_workload_moves_between_a_pulling_and_a_pushed_member_without_a_dip(shop, fleet):
    shop.put(on("a"), *web())
    shop.ready("a: 2")
    with ready_counts(fleet) as counts:
        shop.put(on("b"))
        shop.ready("b: 2")
        eventually(lambda: not (fleet.a.names("ConfigMap") or fleet.a.names("Secret")))
        shop.put(on("a"))
        shop.ready("a: 2")
    assert min(counts) == 2

    fleet.a.patch("Secret", "key", {"data": dict.fromkeys(fleet.a.get("Secret", "key")["data"], "eA==")})
    eventually(lambda: "eA==" not in fleet.a.get("Secret", "key")["data"].values())

    config = yaml.safe_load(fleet.sandbox.kubeconfig.read_text())
    config["contexts"] = [context for context in config["contexts"] if context["name"] != "a"]
    Path("without-a").write_text(yaml.safe_dump(config))
    flags = ("--kubeconfig", "without-a", "--fleet", fleet.namespace, "-n", fleet.namespace)
    planned = fleet.cli.run("plan", "--hub", "-o", "json", *flags)
    assert (planned.status, planned.changes, planned.codes) == (0, set(), set())
    assert "it pulls, so the hub has no way to it" in fleet.cli.run("logs", "deployment/web", *flags).err


@both_pull
def test_an_agent_gets_no_further_than_its_own_cluster(shop, fleet):
    shop.put(policy(), *web())
    shop.ready("a: 1, b: 1")
    agent = Api("a.hub", "hub")
    fleet.cleanup.callback(agent.close)
    client, placements, clusters = agent.client, shop.api.resource("Placement"), shop.api.resource("Cluster")

    def apply(resource, namespace, name):
        return client.impose(resource, thing(resource.kind, name, api=resource.api_version, namespace=namespace))

    def token(namespace, name):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return client.transport.send(Request("POST", path, body=b"{}"))

    allowed = [client.get(SECRETS, A, "desired"), apply(CONFIG_MAPS, A, "report-31"), token(A, "agent")]
    assert list(map(refusal, allowed)) == [None] * 3
    forbidden = {
        "another's desired state": client.get(SECRETS, B, "desired"),
        "another's report": client.get(CONFIG_MAPS, B, "report"),
        "the users' Secrets": client.get(SECRETS, fleet.namespace, "key"),
        "all Secrets": client.list(SECRETS),
        "the controller's Secrets": client.list(SECRETS, HOME),
        "the Clusters": client.list(clusters),
        "writing another's report": apply(CONFIG_MAPS, B, "report"),
        "writing another's Lease": apply(LEASES, B, "agent"),
        "writing the controller's Lease": apply(LEASES, HOME, "moorage"),
        "writing its own desired state": apply(SECRETS, A, "desired"),
        "writing a Placement": client.merge(placements, fleet.namespace, "web-deployment", {}, Version()),
        "writing its Cluster's status": client.merge(clusters, "", "a", {}, Version(), "status"),
        "one part too many": apply(CONFIG_MAPS, A, "report-32"),
        "any other ConfigMap": client.create(CONFIG_MAPS, thing("ConfigMap", "x", api="v1", namespace=A)),
        "the hub's authorities": apply(CONFIG_MAPS, A, "kube-root-ca.crt"),
        "another's token": token(B, "agent"),
        "another account's token": token(A, "default"),
    }
    assert {what: refusal(request) for what, request in forbidden.items()} == dict.fromkeys(forbidden, 403)

    shop.agents[0].end()
    run(client.merge(CONFIG_MAPS, A, "report", {"binaryData": {"index": "eA=="}}, Version()))
    shop.put(on("b", name="other", select=[{"name": "other"}]), deployment("other"))
    shop.ready("b: 1", "other")
    assert len(fleet.a.ready()) == 1


def test_only_an_administrator_makes_a_namespace_for_a_member(hub, fleet):
    rbac, name = "rbac.authorization.k8s.io", fleet.namespace
    rules = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}]
    binding = {"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name}}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "maker", "namespace": name}]
    hub.put(thing("ClusterRole", name, api=f"{rbac}/v1", rules=rules))
    hub.put(thing("ClusterRoleBinding", name, api=f"{rbac}/v1", **binding))
    Path("maker").write_text(kubeconfig_for({"hub": (hub.api, account(hub.api, "maker"))}))
    maker = Api("maker", "hub")
    fleet.cleanup.callback(maker.close)
    eventually(lambda: maker.create(thing("Namespace", f"{name}-own", api="v1")))
    with pytest.raises(ApiError, match="only `moorage join` makes one"):
        maker.create(thing("Namespace", f"moorage-member-{name}", api="v1"))

    hub.api.create(thing("Namespace", f"moorage-member-{name}", api="v1"))
    assert "is not this Cluster's" in fleet.cli.run("join", name, "--hub-context", "hub", "--print").err
    assert hub.api.get("Cluster", name) is None


@pytest.mark.slow
@one_pulls
def test_the_credential_is_renewed_and_ends_with_the_cluster_whose_pods_run_on(shop, fleet):
    shop.put(on("a"), *web())
    shop.ready("a: 2")
    pods, first = pod_uids(fleet.a), dig(yaml.safe_load(Path("a.hub").read_text()), "/users/0/user/token")
    renewed = stored_credential(fleet.a)["token"]
    claims = [json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")) for token in (first, renewed)]
    assert [found["exp"] - found["iat"] for found in claims] == [3600, 30 * 86_400]

    Path("renewed").write_text(kubeconfig_for({"hub": (shop.api, renewed)}))
    agent = Api("renewed", "hub")
    fleet.cleanup.callback(agent.close)
    assert refusal(agent.client.list(SECRETS, A)) is None
    shop.api.delete("Cluster", "a")
    eventually(lambda: refusal(agent.client.list(SECRETS, A)) in (401, 403))
    eventually(lambda: "cannot hold its Lease" in shop.agents[0].log.read_text())
    assert pod_uids(fleet.a) == pods


@pytest.mark.slow
def test_switching_to_pull_and_back_restarts_no_pod(hub, fleet):
    hub.put(*deepcopy(fleet.clusters))
    hub.grant()
    hub.start()
    hub.put(on("a", failover={"after": "1s"}), *web())
    hub.ready("a: 2")
    pods, version = pod_uids(fleet.a), dig(fleet.a.get("Deployment", "web"), "/metadata/resourceVersion")
    agent = hub.join("a")
    eventually(lambda: fleet.a.get("Secret", f"{A}.applied", HOME) and hub.api.get("ConfigMap", "report", A))
    eventually(lambda: hub.health("a")["reason"] == "Ready" and hub.is_ready("a: 2"))
    hub.api.patch("Cluster", "a", {"spec": {"connection": {"pull": None}}})
    eventually(lambda: agent.log.read_text().count("waiting until the hub has this Cluster pull") == 2)
    hub.ready("a: 2")
    assert (pod_uids(fleet.a), dig(fleet.a.get("Deployment", "web"), "/metadata/resourceVersion")) == (pods, version)


@pytest.mark.slow
@one_pulls
def test_without_its_hub_an_agent_repairs_drift_also_after_its_own_restart(shop, fleet):
    shop.put(on("a"), *web())
    shop.ready("a: 2")
    with fleet.broken("hub", "stop"):
        fleet.a.patch("Deployment", "web", {"spec": {"replicas": 5}})
        eventually(lambda: fleet.a.replicas() == 2)
        shop.agents[0].end()
        fleet.a.delete("ConfigMap", "conf")
        fleet.a.delete("Deployment", "web", propagationPolicy="Background")
        shop.start_agent("a")
        eventually(lambda: fleet.a.replicas() == 2 and fleet.a.get("ConfigMap", "conf"))
    shop.put(*web(3))
    shop.ready("a: 3")


@pytest.mark.slow
def test_join_installs_an_agent_that_the_member_admits_and_refuses_a_slip_of_the_context(shop, fleet, programs):
    def join(name, *flags):
        return fleet.cli.run("join", name, "--hub-context", "hub", "--fleet", fleet.namespace, *flags)

    eventually(lambda: shop.health("a").get("reason") == shop.health("b").get("reason") == "Ready")
    assert "in the fleet already, as b" in join("c", "--context", "b").err
    assert "is another cluster than that one" in join("a", "--context", "hub").err
    assert "is not a hub" in fleet.cli.run("join", "a", "--context", "a", "--hub-context", "a").err
    assert (shop.api.get("Cluster", "c"), dig(shop.api.get("Cluster", "a"), "/spec/connection")) == (None, None)

    printed = eventually(lambda: join("a", "--print", "--hub-server", "https://hub.example.com").out, 180)
    kubectl = [programs["kubectl"], "--context", "a", "apply", "--server-side", "--force-conflicts", "--dry-run=server"]
    subprocess.run([*kubectl, "-f", "-"], input=printed, text=True, check=True, capture_output=True)
    name = f"moorage-{fleet.namespace}-agent"
    assert fleet.a.get("Deployment", name, HOME) is None

    fleet.cleanup.callback(fleet.a.delete, "Deployment", name, HOME)
    assert "A pod cannot reach the hub at https://127.0.0.1" in join("a", "--context", "a").err
    (pod,) = eventually(lambda: fleet.a.pods(HOME, labels=f"app.kubernetes.io/instance={fleet.namespace}"))
    assert dig(pod, "/spec/containers/0/args")[:2] == ["member", "--cluster=a"]
    assert dig(shop.api.get("Cluster", "a"), "/spec/connection") == {"pull": True}
