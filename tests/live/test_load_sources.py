import ssl
from pathlib import Path

import pytest
from builders import policy, shard, tenant, thing
from callers import admin_of, call, certify, define, trusting, website
from clusters import eventually
from hubs import Running

from moorage.model.core.objects import dig

EXAMPLE = "shards.example.com/v1alpha1"
HOME = "moorage-system"


@pytest.fixture
def site():
    with website() as found:
        yield found


@pytest.fixture
def agent(fleet):
    """It counts the Things on a, of which there are three, and publishes the number to the Cell c."""
    for kind in ("Thing", "Cell"):
        define(fleet.a, EXAMPLE.split("/")[0], kind, scope="Namespaced")
    fleet.a.enter()
    fleet.a.create(thing("Cell", "c", api=EXAMPLE), *things(0, 3))
    certify("ca", "server", "client")
    flags = f"--count {EXAMPLE}/Thing --context a --tls-cert server.crt --tls-key server.key --client-ca ca.crt"
    flags += f" --publish {EXAMPLE}/Cell/{fleet.namespace}/c --publish-path /status/used --publish-every 2s"
    running = Running("agent", "agent", *flags.split())
    try:
        eventually(lambda: published(fleet) == "3")
        yield running
    finally:
        running.end()
        print(running.log.read_text())
        for name in fleet.a.names("Thing"):
            fleet.a.delete("Thing", name)


def things(start, end):
    return [thing("Thing", f"n-{number}", api=EXAMPLE) for number in range(start, end)]


def where(done):
    return {target["name"]: target["replicas"] for target in done.json["placements"][0]["targets"]}


def published(fleet):
    return dig(fleet.a.get("Cell", "c"), "/status/used")


def four_shards(fleet, agent, url, connection):
    tls = {"ca": "ca.crt", "cert": "client.crt", "key": "client.key"}
    cell = {"kind": "Cell", "namespace": fleet.namespace, "name": "c", "path": "/status/used"}
    loads = {
        "status": {"connection": connection, "apiVersion": EXAMPLE, **cell},
        "index": {"connection": connection, "apiVersion": EXAMPLE, "kind": "Thing"},
        "endpoint": {"url": f"https://127.0.0.1:{agent.port}/count", "tls": tls},
        "metrics": {"url": f"{url}/metrics", "metric": "held", "labels": {"shard": "m"}},
    }
    return [shard(name, 10, load={name: source}) for name, source in loads.items()]


METRICS = """# TYPE held gauge
held{shard="m",phase="Ready"} 4
held{shard="m",phase="Initializing"} 1
held{shard="other",phase="Ready"} 70
held_total{shard="m"} 900
"""


def test_the_agent_answers_only_holders_of_a_certificate_and_writes_seldom(fleet, agent):
    certify("other-ca", "stranger")
    for holder in (None, "stranger"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            call(agent.port, "GET", "/count", tls=trusting(holder))
    assert call(agent.port, "GET", "/count", tls=trusting("client")).json == {"count": 3}

    seen = []
    with fleet.a.watching("Cell", lambda cells: seen.append(dig(cells[0], "/status/used"))):
        for start in range(3, 203, 50):
            fleet.a.create(*things(start, start + 50))
        eventually(lambda: seen[-1] == "203")
    assert len(seen) <= 10, seen
    assert "\nmoorage_shard_objects 203\n" in call(agent.port, "GET", "/metrics", tls=trusting("client")).text


def test_a_plan_and_the_controller_read_all_four_sources(fleet, hub, agent, site):
    url, pages = site
    pages["/metrics"] = METRICS
    shards = four_shards(fleet, agent, url, {"context": "a"})
    done = fleet.plan([policy("Scored"), tenant(replicas=26)], clusters=shards)
    assert (done.status, done.codes) == (0, set()), done
    assert where(done) == {"endpoint": 7, "index": 7, "metrics": 5, "status": 7}

    def loads(field):
        return [dig(hub.api.get("Shard", body["metadata"]["name"]), f"/status/load/{field}") for body in shards]

    shards = four_shards(fleet, agent, url, {"secretRef": {"namespace": HOME, "name": fleet.namespace}})
    keys = {"kubeconfig": admin_of(fleet, "a"), "hosts": f"127.0.0.1:{agent.port}"}
    files = {"ca.crt": "ca.crt", "tls.crt": "client.crt", "tls.key": "client.key"}
    keys |= {key: Path(file).read_text() for key, file in files.items()}
    mark = {"moorage.dev/shard-credentials": "true"}
    hub.api.create(thing("Secret", fleet.namespace, api="v1", namespace=HOME, labels=mark, stringData=keys))
    shards[-1]["spec"]["load"]["staleAfter"] = "3s"
    hub.put(*shards, policy("Scored"))
    hub.grant()
    hub.start()
    eventually(lambda: "Use secretRef, or start it with --shard-credentials-dir" in str(loads("doubt")[2]))
    assert loads("reported")[2] is None
    named = {"tls": None, "secretRef": {"namespace": HOME, "name": fleet.namespace}}
    hub.api.patch("Shard", "endpoint", {"spec": {"load": {"endpoint": named}}})
    eventually(lambda: loads("reported") == [3, 3, 3, 5])
    fleet.a.create(*things(3, 8))
    eventually(lambda: loads("reported") == [8, 8, 8, 5])

    pages["/metrics"] = 'held{shard="m"} -1\n'
    eventually(lambda: loads("doubt") == [None] * 3 + ["its last report is over 3s old: the report is negative"])
    assert loads("reported")[-1] == 5
    hub.put(tenant(replicas=7))
    eventually(lambda: hub.status("t", "tenant").get("where") == "endpoint: 2, index: 2, metrics: 1, status: 2")
    pages["/metrics"] = METRICS
    eventually(lambda: loads("doubt") == [None] * 4)


def test_a_bad_report_is_told_and_is_not_zero(fleet, agent, site):
    url, pages = site
    pages |= {"/good": '{"count": 9}', "/empty": "{}", "/html": "<p>", "/negative": '{"count": -2}'}
    pages |= {"/word": '{"count": "many"}', "/true": '{"count": true}', "/other": "other 1\n", "/nan": "held NaN\n"}
    pages |= {"/torn": 'held{shard="m\n'}
    cell = {"connection": {"context": "a"}, "apiVersion": EXAMPLE, "kind": "Cell", "path": "/status/used"}
    expected = {
        "empty": "nothing at /count",
        "html": "not JSON",
        "negative": "negative",
        "word": "not a count",
        "true": "not a count",
        "gone": "404",
    }
    loads = {name: {"endpoint": {"url": f"{url}/{name}"}} for name in ("good", *expected)}
    of_metrics = {"other": "held is missing", "nan": "not a count", "torn": "held is malformed"}
    loads |= {name: {"metrics": {"url": f"{url}/{name}", "metric": "held"}} for name in of_metrics}
    loads["no-object"] = {"status": cell | {"namespace": fleet.namespace, "name": "absent"}}
    loads["no-kind"] = {"index": {"connection": {"context": "a"}, "apiVersion": EXAMPLE, "kind": "Absent"}}
    loads["no-context"] = {"index": {"connection": {"context": "absent"}, "apiVersion": EXAMPLE, "kind": "Thing"}}
    loads["no-cert"] = {"endpoint": {"url": f"https://127.0.0.1:{agent.port}/count", "tls": {"ca": "ca.crt"}}}
    loads["no-file"] = {"endpoint": {"url": f"https://127.0.0.1:{agent.port}/count", "tls": {"ca": "absent.crt"}}}
    expected |= of_metrics | {"no-object": "absent", "no-kind": "Absent", "no-context": "absent"}
    expected |= {"no-cert": "", "no-file": "absent.crt"}

    done = fleet.plan([policy("Scored"), tenant()], clusters=[shard(n, 10, load=load) for n, load in loads.items()])
    assert done.status == 0, done.err
    told = {w["message"].split()[0]: w["message"].partition("since ")[2] for w in done.json["warnings"]}
    assert where(done) == {"good": 1}
    assert (told.keys(), done.codes) == (expected.keys(), {"UnknownLoad"})
    assert {name: told[name] for name, words in expected.items() if words not in told[name]} == {}
