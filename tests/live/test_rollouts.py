"""Staged rollouts on real control planes, and their checks against a real Prometheus."""

import json
import os
import shutil
import socket
import subprocess
from copy import deepcopy
from pathlib import Path

import pytest
from builders import as_list, cluster, config_map, container, deployment, of_release, policy, thing
from callers import website
from clusters import Api, eventually, run
from hubs import kubeconfig_for, token_of

import moorage
from moorage.fleet.observe.prometheus import ask_prometheus
from moorage.kube.errors import ApiError
from moorage.model.core.objects import dig, with_value
from moorage.sandbox import binaries
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

RBAC = "rbac.authorization.k8s.io"
CANARY = {"name": "canary", "names": ["b"]}
PROD = {"name": "prod", "approval": True}


def app(tag, value="1", replicas=2, cpu="10m", **fields):
    main = container(cpu, image=f"example.com/app:{tag}", envFrom=[{"configMapRef": {"name": "conf"}}])
    return [config_map(value=value), deployment(replicas=replicas, pod={"containers": [main]}, **fields)]


def staged(*stages, **rollout):
    return policy("Duplicate", rollout=rollout | ({"stages": list(stages)} if stages else {}))


def tags(*apis):
    return [
        dig(api.get("Deployment", "web"), "/spec/template/spec/containers/0/image").partition(":")[2] for api in apis
    ]


def rollout(fleet, *args):
    return fleet.cli.run("rollout", args[0], "deploy/web", "-n", fleet.namespace, *args[1:])


@pytest.mark.slow
def test_with_default_settings_a_bad_image_touches_one_cluster_of_three_which_goes_back(cli, programs, monkeypatch):
    clusters = [cluster(name, 4) for name in "xyz"]
    monkeypatch.setattr(binaries, "programs", lambda version: programs)
    sandbox = Sandbox.up(Path("box"), moorage.load(*clusters).targets, Settings())
    apis = [Api(sandbox.kubeconfig, name) for name in "xyz"]

    def apply(*objects):
        Path("in.json").write_text(json.dumps(as_list([*clusters, policy(), *objects])))
        return cli.run("apply", "-f", "in.json", "--yes", "--kubeconfig", sandbox.kubeconfig)

    try:
        fields = {"replicas": 6, "spec": {"strategy": {"type": "Recreate"}}}
        assert apply(*app("1", **fields)).status == 0
        untouched = [api.names("Pod") for api in apis[1:]]
        done = apply(*app("OOMKilled", "2", **fields))
        assert "    1. x\n    2. y, z\n" in done.out
        assert (done.status, "Wave 1 of Deployment default/web: x" in done.err, "Wave 2" in done.err) == (
            1,
            True,
            False,
        )
        assert "OOMKilled (CrashLoopBackOff). Its clusters go back to revision 1" in done.err
        assert (tags(*apis), [len(api.ready()) for api in apis]) == (["1"] * 3, [2] * 3)
        assert [api.get("ConfigMap", "conf")["data"]["k"] for api in apis] == ["1"] * 3
        assert [api.names("Pod") for api in apis[1:]] == untouched

        again = apply(*app("OOMKilled", "2", **fields))
        assert (again.status, "No changes." in again.out, "[RolloutFailed]" in again.err) == (1, True, True)
        assert (apply(*app("3", "2", **fields)).status, tags(*apis)) == (0, ["3"] * 3)
    finally:
        for api in apis:
            api.close()
        sandbox.down()


@pytest.mark.slow
def test_apply_stops_for_an_approval_and_its_state_can_be_undone(fleet):
    rules = staged(CANARY, PROD)
    fleet.apply([rules, *app("1")])
    assert [p["waves"] for p in fleet.plan([rules, *app("2", "2")]).json["placements"]] == [[["b"], ["a"]]]
    assert "no stage of deploy/web waits" in rollout(fleet, "approve").err
    for _ in range(2):
        assert "the stage prod waits for an approval" in fleet.apply([rules, *app("2", "2", 3)], status=5).err
        assert (tags(fleet.a, fleet.b), fleet.a.replicas()) == (["1", "2"], 3)
    assert fleet.writes == []
    assert "it is revision 2 that waits" in rollout(fleet, "approve", "--revision", "1").err
    assert "Approved: prod by" in rollout(fleet, "approve", "--revision", "2").out
    fleet.apply([rules, *app("2", "2", 3)])
    history = rollout(fleet, "history", "-o", "json").json
    assert [(entry["state"], entry["images"]) for entry in history] == [
        ("Good", ["example.com/app:1"]),
        ("Current", ["example.com/app:2"]),
    ]
    assert "there is no revision 7. These are kept: 1, 2" in rollout(fleet, "undo", "--to", "7").err
    assert rollout(fleet, "undo").status == 0
    fleet.apply([staged(), *app("2", "2", 3)])
    assert "RolloutUndone" in fleet.plan([staged(), *app("2", "2", 3)]).codes
    assert (tags(fleet.a, fleet.b), fleet.a.get("ConfigMap", "conf")["data"], fleet.a.replicas()) == (
        ["1", "1"],
        {"k": "1"},
        3,
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tag": "ImagePullBackOff"}, "ImagePullBackOff (Back-off pulling"),
        ({"tag": "2", "cpu": 500}, "Unschedulable (0/"),
    ],
)
def test_the_deadline_fails_a_cluster_in_the_pods_own_words(fleet, change, words):
    fleet.apply([staged(deadline="3s"), *app("1")])
    assert words in fleet.apply([staged(deadline="3s"), *app(**change)], status=1).err
    assert (tags(fleet.a, fleet.b), rollout(fleet, "status").status) == (["1", "1"], 1)


def test_a_state_without_revisions_rolls_back_to_the_running_copies_and_changes_no_template(fleet):
    def forget_revisions():
        state = with_value(with_value(fleet.state, "/placements/0/spec/rollout", None), "/revisions", None)
        Path(".moorage-state.json").write_text(json.dumps(state))

    def with_ports(objects):
        return [objects[0], with_value(objects[1], "/spec/template/spec/containers/0/ports", [{"containerPort": 80}])]

    fleet.apply([staged(), *with_ports(app("1"))])
    forget_revisions()
    fleet.apply([staged(), *with_ports(app("1"))])
    assert (fleet.writes, len(fleet.state["revisions"])) == ([], 1)
    templates, pods = (
        [api.get("Deployment", "web")["spec"]["template"] for api in (fleet.a, fleet.b)],
        fleet.b.names("Pod"),
    )
    forget_revisions()
    assert "CrashLoopBackOff (exit code 1)" in fleet.apply([staged(), *app("CrashLoopBackOff", "2")], status=1).err
    assert [api.get("Deployment", "web")["spec"]["template"] for api in (fleet.a, fleet.b)] == templates
    assert (fleet.b.names("Pod"), fleet.a.get("ConfigMap", "conf")["data"]) == (pods, {"k": "1"})


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Its address, and a function that sets the error rate that it scrapes for cluster b."""
    if not (program := shutil.which("prometheus")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("prometheus is not on the PATH")
    folder = tmp_path_factory.mktemp("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with website() as (url, pages):
        job = {"job_name": "app", "static_configs": [{"targets": [url.removeprefix("http://")]}]}
        (folder / "config.yml").write_text(
            json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]})
        )
        flags = [
            f"--config.file={folder}/config.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={address}",
        ]
        process = subprocess.Popen([program, *flags], stderr=subprocess.DEVNULL)

        def report(rate):
            pages["/metrics"] = f'errors{{cluster="b"}} {rate}\nerrors{{cluster="a"}} 1\n'
            eventually(lambda: run(ask_prometheus(f"http://{address}", 'errors{cluster="b"}')) == [rate])

        try:
            yield address, report
        finally:
            process.kill()
            process.wait()


def checked(address):
    check = {"url": f"http://{address}", "query": 'errors{cluster="$cluster"}', "max": 0.01}
    return CANARY | {"soak": "1s", "checks": [{"prometheus": check}]}


def test_checks_against_prometheus_pass_or_roll_back(prometheus, fleet):
    address, report = prometheus
    report(0)
    answers = [
        run(ask_prometheus(f"http://{address}/", query))
        for query in ("errors", "1+1", "none", "0/0", "errors[1m]", "(")
    ]
    assert [sorted(answers[0]), *answers[1:4]] == [[0, 1], [2], "the query gives no series", "the query gives NaN"]
    assert ("not a number or an instant vector" in answers[4], "HTTP 400" in answers[5]) == (True, True)

    rules = staged(checked(address))
    fleet.apply([rules, *app("1")])
    assert "the stage canary soaks for 1s" in fleet.apply([rules, *app("2")]).err
    report(0.5)
    assert (
        'the check `errors{cluster="b"}` gave 0.5, above its max of 0.01'
        in fleet.apply([rules, *app("3")], status=1).err
    )
    assert tags(fleet.a, fleet.b) == ["2", "2"]


def test_on_a_hub_approving_takes_a_right_of_its_own_and_is_recorded(prometheus, fleet, hub):
    def user(name, role):
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": fleet.namespace}]
        bound = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
        fleet.hub.create(thing("ServiceAccount", name, api="v1"))
        fleet.hub.create(thing("RoleBinding", name, api=f"{RBAC}/v1", roleRef=bound, subjects=subjects))
        Path(name).write_text(kubeconfig_for({"hub": (fleet.hub, token_of(fleet.hub, name, fleet.namespace))}))

    address, report = prometheus
    report(0)
    user("editor", "edit")
    user("approver", "moorage-approver")
    hub.put(*deepcopy(fleet.clusters), staged(checked(address), PROD), *app("1"))
    hub.grant()
    controller = hub.start(more=["--check-host", address])
    hub.ready("a: 2, b: 2")
    hub.put(*app("2", "2"))
    eventually(lambda: dig(hub.status(), "/rollout/phase") == "AwaitingApproval")
    assert (tags(fleet.a, fleet.b), controller.metric('rollouts{phase="AwaitingApproval"}')) == (["1", "2"], 1)
    assert "Wave 2, to come: a" in rollout(fleet, "status", "--kubeconfig", "editor").out
    assert "takes the role moorage-approver" in rollout(fleet, "approve", "--kubeconfig", "editor").err
    assert "Paused" in rollout(fleet, "pause", "--kubeconfig", "editor").out

    approver = Api("approver", "hub", fleet.namespace)
    fleet.cleanup.callback(approver.close)
    spec = {"placement": "web-deployment", "rolloutId": hub.status()["rollout"]["id"], "stage": "prod", "user": "boss"}
    with pytest.raises(ApiError, match="must be the name by which the hub knows you"):
        approver.create(thing("RolloutApproval", "forged", spec))
    assert rollout(fleet, "resume", "--kubeconfig", "editor").status == 0
    done = rollout(fleet, "approve", "--kubeconfig", "approver")
    assert f"Approved: prod by system:serviceaccount:{fleet.namespace}:approver" in done.out, done.err
    eventually(lambda: tags(fleet.a) == ["2"] and hub.is_ready("a: 2, b: 2"))
    assert ":approver at" in rollout(fleet, "history", "--hub").out

    hub.put(*app("CrashLoopBackOff", "2"))
    eventually(lambda: ("RolledBack", "web") in hub.events())
    assert "CrashLoopBackOff (exit code 1)" in hub.status()["rollout"]["message"]
    eventually(lambda: tags(fleet.a, fleet.b) == ["2", "2"])


def test_old_pods_that_a_person_must_replace_prove_nothing(fleet):
    def on_delete(tag):
        fields = {"kind": "StatefulSet", "spec": {"serviceName": "web", "updateStrategy": {"type": "OnDelete"}}}
        return [policy("Duplicate", rollout={"deadline": "3s"}), *app(tag, **fields)]

    assert fleet.run("apply --yes", on_delete("1")).status == 0
    done = fleet.run("apply --yes", on_delete("2"))
    images = [
        dig(api.get("StatefulSet", "web"), "/spec/template/spec/containers/0/image") for api in (fleet.a, fleet.b)
    ]
    assert (done.status, images) == (1, ["example.com/app:1"] * 2)
    assert fleet.b.get("StatefulSet", "web")["metadata"]["generation"] == 1
    assert "delete one of its pods" in done.err


def test_a_renamed_workload_is_pruned_only_after_its_successor_has_rolled_out(fleet):
    rules = policy("Duplicate", rollout={"stages": [CANARY, PROD]})
    old, new = (deployment(name, 1, "10m", **of_release()) for name in ("web", "web2"))
    assert fleet.run("apply --yes", [rules, old]).status == 0
    assert fleet.run("apply --yes --prune", [rules, new]).status == 5
    assert (fleet.a.names("Deployment"), fleet.b.names("Deployment")) == (["web"], ["web", "web2"])
    assert fleet.cli.run("rollout", "approve", "Deployment/web2", "-n", fleet.namespace).status == 0
    assert fleet.run("apply --yes --prune", [rules, new]).status == 0
    assert fleet.a.names("Deployment") == fleet.b.names("Deployment") == ["web2"]
