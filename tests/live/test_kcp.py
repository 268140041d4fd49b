"""Cluster b stands in for kcp's root: it has kinds with kcp's groups and fields, and it calls the webhook."""

import base64
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from builders import policy, tenant, thing
from callers import account, admin_of, call, certify, define, trusting, website
from clusters import eventually, run

from moorage.kube.errors import ApiError
from moorage.kube.transport import Request
from moorage.model.core.objects import dig

HOME = "moorage-system"
FOR_SHARDS = {"moorage.dev/shard-credentials": "true"}
CORDON = "experimental.core.kcp.io/unschedulable"
WORKSPACES = "/apis/tenancy.kcp.io/v1alpha1/workspaces"


class Kcp:
    def __init__(self, hub):
        self.hub, self.api, self.pool = hub, hub.fleet.b, hub.namespace
        define(self.api, "core.kcp.io", "Shard")
        spec = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        spec["properties"] = {"type": {"type": "string", "enum": ["universal"]}}
        define(self.api, "tenancy.kcp.io", "Workspace", schema={"properties": {"spec": spec}})

    def add_shard(self, name, used, limits=None, url="", **metadata):
        limited = {kind: {"workspaces": str(count)} for kind, count in (limits or {}).items()}
        self.api.create(
            thing("Shard", name, {"baseURL": url, "resourceLimits": limited}, "core.kcp.io/v1alpha1", **metadata)
        )
        self.hub.fleet.cleanup.callback(self.api.delete, "Shard", name)
        self.report(name, used)

    def report(self, name, used):
        self.api.patch("Shard", name, {"status": {"used": {"workspaces": str(used)}}}, "status")

    def start(self, hosts="", **options):
        hub, api = self.hub, self.api
        config = {"kubeconfig": admin_of(hub.fleet, "b"), "hosts": hosts}
        hub.api.create(thing("Secret", self.pool, api="v1", namespace=HOME, labels=FOR_SHARDS, stringData=config))
        kcp = {"connection": {"secretRef": {"namespace": HOME, "name": self.pool}}, **options}
        hub.put(thing("ShardPool", self.pool, {"capacity": 100, "kcp": kcp}))
        authority = certify("ca", "server")
        controller = hub.start(more=("--tls-cert", "server.crt", "--tls-key", "server.key"))
        self.token = account(hub.api, "kcp", {"shardpools/pins": ["create"]}, everywhere=True)
        (hub.fleet.sandbox.folder / ".keys/webhook-token").write_text(self.token)
        eventually(lambda: self.status.get("loads"))
        url = f"https://127.0.0.1:{controller.port}/v1/kcp/{self.pool}"
        rule = {"apiGroups": ["tenancy.kcp.io"], "apiVersions": ["v1alpha1"], "resources": ["workspaces"]}
        hook = {
            "name": "pins.moorage.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "rules": [rule | {"operations": ["CREATE"]}],
            "clientConfig": {"url": url, "caBundle": base64.b64encode(authority).decode()},
        }
        kind = "MutatingWebhookConfiguration"
        api.create(thing(kind, self.pool, api="admissionregistration.k8s.io/v1", webhooks=[hook]))
        hub.fleet.cleanup.callback(api.delete, kind, self.pool)
        eventually(lambda: self.pin(dry_run=True))

    def create(self, spec=None, *, dry_run=False):
        body = thing("Workspace", "", spec, "tenancy.kcp.io/v1alpha1") | {"metadata": {"generateName": "w-"}}
        request = Request("POST", WORKSPACES, {"dryRun": "All"} if dry_run else {}, json.dumps(body).encode())
        return json.loads(run(self.api.client.transport.send(request)))

    def pin(self, selector=None, **options):
        made = self.create(selector and {"location": {"selector": selector}}, **options)
        return dig(made, "/spec/location/selector/matchLabels/name")

    @property
    def status(self):
        return self.hub.api.get("ShardPool", self.pool).get("status", {})

    @property
    def pins(self):
        found = self.hub.api.list("Placement", HOME)
        ours = (body for body in found if body["metadata"]["labels"]["moorage.dev/fleet"] == self.pool)
        return Counter(target["name"] for body in ours for target in body["spec"]["targets"])


@pytest.fixture
def kcp(hub):
    return Kcp(hub)


@pytest.mark.slow
def test_workspaces_are_pinned_within_cordons_limits_and_selectors(kcp):
    kcp.add_shard("eu-1", 10, labels={"region": "eu"})
    kcp.add_shard("eu-2", 4, labels={"region": "eu"})
    kcp.add_shard("us-1", 1, {"hard": 3}, labels={"region": "us"})
    kcp.add_shard("closed", 0, labels={"region": "eu"}, annotations={CORDON: ""})
    kcp.add_shard("refusing", 0, labels={"region": "eu"})
    kcp.api.patch(
        "Shard", "refusing", {"status": {"conditions": [{"type": "Schedulable", "status": "False"}]}}, "status"
    )
    kcp.start()
    in_eu = {"matchExpressions": [{"key": "region", "operator": "In", "values": ["eu"]}]}
    assert (kcp.pin(in_eu, dry_run=True), kcp.pins) == ("eu-2", {})
    assert kcp.create({"mount": {"ref": {"name": "m"}}})["spec"] == {"mount": {"ref": {"name": "m"}}}

    made = kcp.create({"type": "universal", "location": {"selector": in_eu}})
    assert made["spec"] == {"type": "universal", "location": {"selector": in_eu | {"matchLabels": {"name": "eu-2"}}}}
    with ThreadPoolExecutor(8) as pool:
        assert Counter(pool.map(kcp.pin, [in_eu] * 11)) == {"eu-1": 3, "eu-2": 8}
    assert [kcp.pin({"matchLabels": {"region": "us"}}) for _ in range(2)] == ["us-1"] * 2
    for labels, why in (({"region": "us"}, "1 full"), ({"name": "closed"}, "1 tainted"), ({"a": "b"}, "5 not")):
        with pytest.raises(ApiError, match=f"no shard has room.*{why}"):
            kcp.pin({"matchLabels": labels})
    with pytest.raises(ApiError, match=r"denied the request.*operator"):
        kcp.pin({"matchExpressions": [{"key": "region", "operator": "Near"}]})
    review = {"request": {"uid": "1", "operation": "CREATE", "object": {}}}
    port, nobody = kcp.hub.controllers[0].port, account(kcp.hub.api, "nobody")
    assert call(port, "POST", f"/v1/kcp/{kcp.pool}", review, nobody, trusting()).status == 403
    assert call(port, "POST", "/v1/kcp/unknown", review, kcp.token, trusting()).status == 503
    assert kcp.pins == {"eu-1": 3, "eu-2": 9, "us-1": 2}

    kcp.api.patch("Shard", "eu-2", {"metadata": {"annotations": {CORDON: "true"}}})
    eventually(lambda: kcp.status["shards"] == 2)
    assert (kcp.pin(), kcp.pins) == ("eu-1", {"eu-1": 4, "eu-2": 9, "us-1": 2})

    kcp.hub.controllers[0].end()
    kcp.hub.start()
    kcp.report("eu-2", 13)
    eventually(lambda: kcp.status["loads"]["eu-2"]["reported"] == 13)
    assert (kcp.status["used"], kcp.pins) == (30, {"eu-1": 4, "eu-2": 9, "us-1": 2})


@pytest.mark.slow
def test_a_creation_that_fails_after_admission_gives_its_slot_back(kcp):
    kcp.add_shard("only", 5, {"hard": 7})
    kcp.start(staleAfter="4s")
    assert kcp.pin() == "only"
    kcp.report("only", 6)
    with pytest.raises(ApiError, match="Unsupported value"):
        kcp.create({"type": "unknown"})
    assert kcp.pins
    eventually(lambda: not kcp.pins and kcp.status["used"] == 6)
    assert kcp.pin() == "only"
    kcp.report("only", 7)
    eventually(lambda: not kcp.pins)
    with pytest.raises(ApiError, match="no shard has room"):
        kcp.pin()


def pages_of(name, used):
    items = [{"metadata": {"name": "cluster", "annotations": {"kcp.io/cluster": f"c{n}"}}} for n in range(used)]
    listing = {"metadata": {"resourceVersion": str(used + 1)}, "items": items}
    return {
        f"/{name}/metrics": f'kcp_logicalcluster_count{{shard="{name}",phase="Ready"}} {used}\n',
        f"/{name}/clusters/*/apis/core.kcp.io/v1alpha1/logicalclusters": json.dumps(listing),
    }


@pytest.mark.parametrize("load", ["metrics", "index"])
def test_the_controller_reads_each_shards_own_load_and_shows_its_age(kcp, fleet, load):
    def shown():
        return fleet.cli.run("status", "--context", "hub", "--fleet", kcp.pool).out

    with website(fleet.sandbox.folder / ".keys") as (url, pages):
        for name, used in (("s-1", 6), ("s-2", 2)):
            kcp.add_shard(name, 0, url=f"{url}/{name}/")
            pages |= pages_of(name, used)
        kcp.start(url.removeprefix("https://"), load=load)
        eventually(lambda: kcp.status["used"] == 8)
        assert kcp.pin() == "s-2"
        pages |= pages_of("s-2", 20)
        eventually(lambda: kcp.status["loads"]["s-2"].get("reported") == 20)
        assert kcp.pin() == "s-1"
        eventually(lambda: re.search(r"s-2 +2[01]/100 +20 +just now", shown()))

    def metric(name):
        page = call(kcp.hub.controllers[0].port, "GET", "/metrics", tls=trusting()).text
        return float(re.search(rf"moorage_{re.escape(name)} (\S+)", page)[1])

    assert metric('shard_slots{shard="s-2",state="reported"}') == 20
    eventually(lambda: metric('shard_report_age_seconds{shard="s-2"}') > 3)
    eventually(lambda: re.search(r"s-2 +2[01]/100 +20 +under a minute ago", shown()))


@pytest.mark.parametrize("load", ["status", "metrics", "index"])
def test_a_plan_reads_each_shard_and_honours_soft_limits(kcp, fleet, load):
    with website(fleet.sandbox.folder / ".keys") as (url, pages):
        for name, used, limits in (("s-1", 2, {"soft": 3, "hard": -1}), ("s-2", 6, {"hard": 0})):
            kcp.add_shard(name, used if load == "status" else 0, limits, f"{url}/{name}/")
            pages |= pages_of(name, used)
        pool = thing("ShardPool", "kcp", {"capacity": 10, "kcp": {"connection": {"context": "b"}, "load": load}})
        objects = [policy("Scored"), tenant(replicas=5)]
        done = fleet.plan([*objects, tenant("z", 8)], clusters=[pool])
        assert (done.status, done.codes) == (3, set()), done
        placed = fleet.plan(objects, clusters=[pool]).json["placements"][0]["targets"]
    assert placed == [{"name": "s-1", "replicas": 1}, {"name": "s-2", "replicas": 4}]
