"""The commands for daily work on a hub."""

import json
import subprocess
from pathlib import Path

import pytest
from builders import as_list, container, deployment, policy
from callers import website
from clusters import eventually, ready_counts

from moorage.model.core.objects import dig


@pytest.fixture
def run(shop, fleet):
    shop.put(policy(), deployment(replicas=4))
    shop.ready("a: 2, b: 2")
    return lambda *args, **options: fleet.cli.run(*args, "--fleet", fleet.namespace, **options)


def test_get_and_events_show_every_member_and_name_the_one_that_refuses(run, fleet, monkeypatch):
    here = ("-n", fleet.namespace)
    rows = [line.split() for line in run("get", "deploy", *here).out.splitlines()]
    assert [row[:3] for row in rows] == [["CLUSTER", "NAME", "READY"], ["a", "web", "2/2"], ["b", "web", "2/2"]]
    pods = run("get", "pods", "-A", "-l", "app=web", "--cluster", "b", "-o", "json").json["items"]
    assert [pod["metadata"]["annotations"]["moorage.dev/cluster"] for pod in pods] == ["b", "b"]
    assert run("get", "deploy/none", *here).status == 1
    told = run("events", "Deployment/web", *here).out.splitlines()
    assert {line.split()[0] for line in told if "ScalingReplicaSet" in line} >= {"a", "b"}

    fleet.restrict(fleet.b, [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}], monkeypatch)
    done = run("get", "deploy", *here, "-o", "name")
    assert (done.status, done.out, "not shown: b: " in done.err) == (1, "a deployment/web\n", True)


def test_logs_come_through_each_members_server_from_its_kubelet(run, fleet):
    with website(fleet.sandbox.folder / ".keys") as (url, pages):
        for name, api in (("a", fleet.a), ("b", fleet.b)):
            status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
            status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": int(url.rpartition(":")[2])}}
            for pod in api.pods():
                api.patch("Node", pod["spec"]["nodeName"], {"status": status}, "status")
                pages[f"/containerLogs/{api.namespace}/{pod['metadata']['name']}/app"] = f"in {name}\n\x1b[2Jend"
        done = run("logs", "deploy/web", "-n", fleet.namespace)
        expected = [f"[{n}/{pod}] in {n}" for n, api in (("a", fleet.a), ("b", fleet.b)) for pod in api.names("Pod")]
        assert sorted(line for line in done.out.splitlines() if " in " in line) == expected, done.err
        assert (done.status, done.out.count("end"), "\x1b" in done.out) == (0, 4, False)
        pages.popitem()
        done = run("logs", "deploy/web", "-n", fleet.namespace)
        assert (done.status, done.out.count("end"), "not shown: b/web-" in done.err) == (1, 3, True)


def test_a_change_is_tried_against_the_live_fleet_and_nothing_is_written(run, fleet):
    here = ("--hub", "-n", fleet.namespace)
    fleet.writes.clear()
    assert run("plan", *here, "-o", "json").changes == set()
    Path("more.json").write_text(json.dumps(as_list([deployment(replicas=6), deployment("huge", cpu=99)])))
    planned = run("plan", *here, "-f", "more.json", "-o", "json").json["placements"]
    found = {p["workload"]["name"]: ([t["replicas"] for t in p["targets"]], p["unplaced"]) for p in planned}
    assert found == {"web": ([3, 3], 0), "huge": ([], 1)}
    assert "PlacementPolicy" in run("explain", "Deployment/web", *here).out
    assert run("drill", *here, "--lose", "cluster").out.splitlines()[1].split()[:3] == ["a", "2", "0"]
    assert run("fit", "Deployment/web", *here).status == 0
    assert (fleet.writes, fleet.a.replicas(), fleet.hub.replicas()) == ([], 2, 4)


def test_a_cluster_is_drained_and_gets_its_share_back_with_no_dip(run, shop, fleet, programs):
    def shown():
        return subprocess.check_output([programs["kubectl"], "get", "clusters.moorage.dev", "b"], text=True)

    assert (run("drain", "b").status, dig(shop.api.get("Cluster", "b"), "/spec/taints") or []) == (1, [])
    assert 'Did you mean "b"' in run("drain", "bb", "--yes").err
    assert run("cordon", "b", "--yes").status == 0
    eventually(lambda: "Cordoned" in shown())
    with ready_counts(fleet) as counts:
        assert "b: 2 → 0" in run("drain", "b", "--yes").out
        shop.ready("a: 4")
        eventually(lambda: "Drained" in shown())
        assert run("uncordon", "b", "--yes").status == 0
        eventually(lambda: "Open" in shown())
        assert shop.is_ready("a: 4")
        assert run("rebalance", "--max-moves", "1", "--yes").status == 0
        shop.ready("a: 3, b: 1")
        assert run("rebalance", "deploy/web", "--yes").status == 0
        shop.ready("a: 2, b: 2")
    assert min(counts) == 4
    assert "nothing to move" in run("rebalance").err
    assert [move["to"] for move in shop.status()["moves"]][-1] == "a: 2, b: 2"


def test_a_placement_gives_its_pods_own_reason_and_the_hubs_controllers_keep_their_status(shop):
    shop.put(policy(), deployment(pod={"containers": [container(1, image="example.com/app:CrashLoopBackOff")]}))
    eventually(lambda: "CrashLoopBackOff" in (dig(shop.status(), "/conditions/1/message") or ""))
    managers = shop.api.get("Deployment", "web")["metadata"]["managedFields"]
    writers = {entry["manager"] for entry in managers if entry.get("subresource") == "status"}
    assert ("kube-controller-manager" in writers, len(writers)) == (shop.runs_controllers, 1)
