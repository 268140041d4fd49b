import json
import subprocess
from pathlib import Path

from builders import bare_pod, config_map, container, deployment, on, secret, thing
from clusters import eventually

ELASTIC = {"nodeSelector": {"pool": "elastic"}, "tolerations": [{"key": "elastic"}]}
READING = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]


def test_a_snapshot_needs_only_the_right_to_list_and_matches_a_dump(fleet, programs, monkeypatch):
    fleet.b.enter()
    fleet.b.create(bare_pod("p", containers=[container(3, env=[{"name": "PASSWORD", "value": "hunter2"}])]))
    eventually(fleet.b.ready)
    command = [programs["kubectl"], "--context", "b", "get", "nodes,pods", "-A", "-o", "json"]
    Path("dump.json").write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    fleet.restrict(fleet.b, READING, monkeypatch)
    Path("fleet.json").write_text(json.dumps(fleet.clusters[1]))
    done = fleet.cli.run("snapshot", "-f", "fleet.json", "--out", "live")
    assert (done.status, "resourcequotas" in done.err, fleet.writes) == (0, True, [])
    assert fleet.cli.run("snapshot", "--from-dump", "dump.json", "--cluster", "b", "--out", "dumped").status == 0
    live, dumped = (json.loads(Path(folder, "b.json").read_text())["spec"] for folder in ("live", "dumped"))
    mine = [[g for g in spec["pods"] if g["namespace"] in (fleet.namespace, "kube-system")] for spec in (live, dumped)]
    assert (live["nodes"][-1], mine[0]) == (dumped["nodes"][-1], mine[1])
    assert {"cpu": "3", "pods": "1"} in [found["requests"] for found in mine[0]]
    assert "hunter2" not in json.dumps([live, dumped])


def test_a_member_that_does_not_answer_keeps_its_earlier_snapshot(fleet):
    Path("fleet.json").write_text("\n".join(map(json.dumps, fleet.clusters)))
    fleet.cli.run("snapshot", "-f", "fleet.json", "--out", "out")
    earlier = Path("out/b.json").read_text()
    Path("out/a.json").unlink()
    with fleet.broken("b", "freeze"):
        assert fleet.cli.run("snapshot", "-f", "fleet.json", "--out", "out").status == 1
    assert (Path("out/b.json").read_text(), Path("out/a.json").exists()) == (earlier, True)


def test_a_live_plan_without_the_right_to_read_secrets_says_what_it_leaves_out(fleet, monkeypatch):
    resources = ["nodes", "pods", "namespaces", "deployments", "configmaps"]
    fleet.restrict(fleet.a, [{"apiGroups": ["*"], "resources": resources, "verbs": ["list", "get"]}], monkeypatch)
    done = fleet.plan([on("a"), deployment(), config_map(), secret()])
    assert {"create Deployment/web a", "create ConfigMap/conf a"} <= done.changes
    assert "create Secret/key a" not in done.changes
    assert "changes to Secret objects on a are not shown" in done.out


def test_a_members_quota_and_limit_range_bound_the_plan_as_they_do_the_pods(fleet):
    fleet.a.enter()
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}
    fleet.a.create(thing("LimitRange", "l", limits, "v1"), thing("ResourceQuota", "q", {"hard": {"cpu": "7"}}, "v1"))
    eventually(lambda: fleet.a.get("ResourceQuota", "q")["status"])
    for _ in range(2):
        (placement,) = fleet.apply([on("a"), deployment(replicas=5, cpu=0)], status=3).json["placements"]
        assert (placement["unplaced"], "quota" in placement["reason"], len(fleet.a.ready())) == (2, True, 3)


def test_the_autoscaler_buys_the_nodes_that_the_plan_announced_and_gives_them_back(fleet):
    def elastic():
        return fleet.b.names("Node", labels="pool=elastic")

    eventually(lambda: not elastic())
    done = fleet.apply([on("b"), deployment(replicas=7, cpu=2, pod=ELASTIC)])
    assert done.json["newNodes"] == [{"cluster": "b", "group": "elastic", "count": 4, "hourlyCost": 2.0}]
    assert len(elastic()) == 4
    assert fleet.plan([on("b"), deployment(replicas=20, cpu=2, pod=ELASTIC)]).json["placements"][0]["unplaced"] == 4
    fleet.apply([on("b")], "--prune")
    eventually(lambda: not elastic())
