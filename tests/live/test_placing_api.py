import gzip
import json
import subprocess
from base64 import b64encode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml
from builders import API, hpa, policy, shard, tenant, thing
from callers import account, call
from clusters import eventually
from hubs import token_of

from moorage.model.core.objects import dig

RIGHTS = {"tenants": ["create", "delete"], "placements": ["get"]}


class Client:
    def __init__(self, hub):
        self.hub, self.token = hub, account(hub.api, "caller", RIGHTS)

    def call(self, method, path, body=None, token=None):
        return call(self.hub.controllers[-1].port, method, path, body, token or self.token)

    def place(self, name, replicas=1, query="", token=None, namespace=None):
        body = tenant(name, replicas, namespace=namespace or self.hub.namespace)
        return self.call("POST", f"/v1/place{query}", body, token)

    def about(self, method, name, token=None):
        return self.call(method, f"/v1/place/{self.hub.namespace}/{name}", token=token)

    def wait(self):
        eventually(lambda: self.place("probe", query="?dryRun=true").status in (200, 409))

    def stored(self):
        return {
            body["spec"]["workload"]["name"]: {t["name"]: t["replicas"] for t in body["spec"].get("targets", ())}
            for body in self.hub.api.list("Placement")
        }


@pytest.fixture
def client(hub):
    hub.put(shard("s-1", 10, used=4), shard("s-2", 10), policy("Scored"))
    hub.grant()
    hub.start()
    found = Client(hub)
    found.wait()
    return found


def test_a_tenant_is_placed_once_looked_up_and_released(client, hub):
    trial = client.place("acme", 2, "?dryRun=true")
    assert (trial.status, trial.where, client.stored()) == (200, {"s-2": 2}, {})
    assert client.about("GET", "acme").status == 404
    first = client.place("acme", 2)
    assert (first.status, first.where, client.stored()) == (201, {"s-2": 2}, {"acme": {"s-2": 2}})
    for again in (client.place("acme", 2), client.place("acme", 5), client.about("GET", "acme")):
        assert (again.status, again.where) == (200, {"s-2": 2})

    refused = client.place("large", 15)
    assert (refused.status, "slots" in refused.json["reason"]) == (409, True), refused.text
    assert client.place("rest", 14).where == {"s-1": 6, "s-2": 8}
    assert client.place("late").status == 409
    assert [client.about(method, "acme").status for method in ("DELETE", "DELETE", "GET")] == [204, 204, 404]
    assert client.place("late", 2).where == {"s-2": 2}
    assert client.stored() == {"rest": {"s-1": 6, "s-2": 8}, "late": {"s-2": 2}}

    leader, standby = hub.controllers[0], hub.start()
    assert client.place("late")[::2] == (503, "1")
    assert call(standby.port, "GET", "/readyz?leader").status == 503
    leader.process.terminate()
    client.wait()
    assert standby.page("/readyz?leader") == "ok\n"
    assert (client.place("late").where, client.place("later").status) == ({"s-2": 2}, 409)
    eventually(lambda: dig(hub.api.get("Shard", "s-2"), "/status/used") == 10)


def test_callers_at_once_never_share_a_slot(client, hub):
    def ask(number):
        if number % 10 == 0:  # Whole plans come in between.
            hub.api.patch("Shard", "s-1", {"metadata": {"labels": {"round": str(number)}}})
        return f"t-{number // 2}", client.place(f"t-{number // 2}")

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(ask, range(60)))
    stored = client.stored()
    assert Counter(reply.status for _, reply in replies) == {201: 16, 200: 16, 409: 28}
    assert all(reply.where == stored[name] for name, reply in replies if reply.status != 409)
    assert sum(map(Counter, stored.values()), Counter()) == {"s-1": 6, "s-2": 10}


def test_what_is_not_allowed_or_malformed_is_refused(client, hub):
    port, nobody = hub.controllers[0].port, account(hub.api, "nobody")
    assert client.place("mine").status == 201
    assert call(port, "POST", "/v1/place", tenant()).status == 401
    assert client.place("t", token="unknown").status == 401
    assert client.place("t", namespace="default").status == 403
    denied = [client.place("t", token=nobody), *(client.about(method, "mine", nobody) for method in ("GET", "DELETE"))]
    assert [(reply.status, reply.json["reason"].split()[3]) for reply in denied] == [
        (403, "create"),
        (403, "get"),
        (403, "delete"),
    ]

    good = tenant(namespace=hub.namespace)
    bodies = ["{", [], {}, good | {"sepc": {}}, good | {"spec": {"replicas": -1}}, tenant("Not/a name"), " " * 300_000]
    assert [client.call("POST", "/v1/place", body).status for body in bodies] == [400, 400, 422, 422, 422, 422, 413]
    assert client.place("t", query="?dryrun=true").status == 400
    assert client.place("t", 0).status == 422
    assert client.stored() == {"mine": {"s-2": 1}}

    hub.put(tenant("declared"))
    eventually(lambda: client.about("GET", "declared").status == 200)
    assert (client.place("declared").status, client.about("DELETE", "declared").status) == (200, 409)
    described = yaml.safe_load(client.call("GET", f"/v1/openapi.yaml?namespace={hub.namespace}").text)
    assert "/v1/place" in described["paths"]


def test_the_view_is_for_those_who_may_list_every_placement(client, hub):
    def view(token):
        request = Request(f"http://127.0.0.1:{hub.controllers[-1].port}/view/workloads")
        request.add_header("Authorization", "Basic " + b64encode(f"anyone:{token}".encode()).decode())
        try:
            return 200, build_opener(ProxyHandler({})).open(request).read().decode()
        except HTTPError as error:
            return error.code, ""

    assert (view("wrong"), view(client.token)) == ((401, ""), (403, ""))
    hub.put(tenant("acme", 2))
    token = token_of(hub.api, "moorage")
    eventually(lambda: "/acme" in view(token)[1])
    eventually(lambda: "s-2: 2" in view(token)[1])


@pytest.mark.slow
def test_kubectl_scale_and_an_hpa_drive_a_tenant(hub, fleet, programs):
    hub.put(shard("scaled", 20), policy("Scored"), thing("Tenant", "t"))
    hub.grant()
    hub.start()
    hub.ready("scaled: 1", "t", kind="tenant")
    where = ["--kubeconfig", fleet.sandbox.kubeconfig, "--context", "hub", "-n", hub.namespace]
    subprocess.run(
        [programs["kubectl"], "scale", "tenant/t", "--current-replicas=1", "--replicas=3", *where], check=True
    )
    hub.ready("scaled: 3", "t", kind="tenant")
    if hub.runs_controllers:
        scaler = hpa("t", least=5)
        scaler["spec"]["scaleTargetRef"] |= {"apiVersion": API, "kind": "Tenant"}
        hub.put(scaler)
        eventually(lambda: hub.api.get("Tenant", "t")["status"]["replicas"] == 5)
        hub.api.patch("Tenant", "t", {"spec": {"replicas": 7}})
        hub.ready("scaled: 7", "t", kind="tenant")
        assert "NotSent" not in {reason for reason, _ in hub.events()}


def test_limits_of_a_request(client, hub):
    asked = json.dumps(tenant("large", namespace=hub.namespace)).encode()
    for data, headers, status, words in (
        (asked.ljust(2**18 - 1), {}, 201, "s-2"),
        (asked.ljust(2**18 + 1), {}, 413, "256 KiB"),
        (gzip.compress(asked.ljust(2**22)), {"Content-Encoding": "gzip"}, 413, "256 KiB"),
        (b'{"a":' * 101 + b"1" + b"}" * 101, {}, 400, "100 levels"),
        (b'{"a":' * 50_000, {}, 400, "100 levels"),
        (b"[]", {}, 400, "not a JSON object"),
        (asked, {"Authorization": "Bearer é"}, 401, "bearer token"),
        (b"{", {"Content-Length": "9"}, 408, "seconds"),
    ):
        found = call(hub.controllers[-1].port, "POST", "/v1/place", data, client.token, headers=headers)
        assert (found.status, words in found[1]) == (status, True), found
    assert client.stored() == {"large": {"s-2": 1}}
    pinner = account(hub.api, "pinner", {"shardpools/pins": ["create"]}, everywhere=True)
    for spec in ("text", {"location": [1]}, {"location": {"selector": 1}}):
        review = {"request": {"operation": "CREATE", "object": {"spec": spec}}}
        response = client.call("POST", "/v1/kcp/pool", review, pinner).json["response"]
        assert (response["allowed"], "expected a mapping" in response["status"]["message"]) == (False, True)
