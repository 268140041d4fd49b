"""What apply keeps to when things go wrong."""

import json
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from builders import (
    cluster,
    config_map,
    database,
    deployment,
    on,
    pods_annotated,
    policy,
    secret,
    service,
    thing,
    using,
)
from clusters import eventually, ready_counts

from moorage.fleet.apply.state_file import locked

STATE = Path(".moorage-state.json")


def app(replicas=4, conf="conf", **marks):
    return [
        pods_annotated(deployment(replicas=replicas, cpu="100m", pod=using(conf, cpu="100m")), **marks),
        config_map(conf),
    ]


def held(api):
    return {kind: api.names(kind) for kind in ("Deployment", "ConfigMap")}, api.replicas()


@pytest.mark.parametrize("divide", ["Weighted", "Single"])
def test_ready_replicas_never_dip_during_a_drain(fleet, divide):
    objects = [policy(divide, preferences=[{"names": ["a"], "weight": 2}]), *app(ready_after="1s", stop_after="1s")]
    fleet.apply(objects)
    with ready_counts(fleet) as counts:
        fleet.apply(objects, "--drain", "a")
    assert min(counts) == 4 < max(counts)
    assert (held(fleet.a), fleet.a.list("Pod")) == (({"Deployment": [], "ConfigMap": []}, None), [])
    assert len(fleet.b.ready()) == 4
    assert "retiring" not in fleet.state["placements"][0]["spec"]


def test_the_source_stays_while_the_destination_is_not_ready(fleet):
    never = {"op": "add", "path": "/spec/template/spec/schedulerName", "value": "absent"}
    broken = thing(
        "OverridePolicy",
        "o",
        {"select": [{"kind": "Deployment"}], "rules": [{"targets": {"names": ["b"]}, "patch": [never]}]},
    )
    fleet.apply([on("a"), *app()])
    for _ in range(2):
        done = fleet.apply([on("b"), broken, *app()], "--timeout", "2s", status=1)
        assert f"a: Deployment {fleet.namespace}/web: it stays until b is ready" in done.err
        assert held(fleet.a) == ({"Deployment": ["web"], "ConfigMap": ["conf"]}, 4)
    with ready_counts(fleet) as counts:
        fleet.apply([on("a"), *app()])
    assert (min(counts), fleet.b.names("Deployment")) == (4, [])


def test_an_apply_that_is_killed_after_any_write_is_finished_by_the_next(fleet):
    """Each run changes the ConfigMap's name and moves all replicas, and is cut one write later than the last."""
    fleet.apply([on("a"), *app(2, "conf-0")])
    for writes in count(1):
        source, destination = (fleet.a, fleet.b) if writes % 2 else (fleet.b, fleet.a)
        objects = [on("b" if writes % 2 else "a"), *app(2, f"conf-{writes}")]
        with ready_counts(fleet) as counts:
            was_cut = fleet.killed(writes, objects)
            fleet.apply(objects)
        assert min(counts) >= 2
        assert held(source) == ({"Deployment": [], "ConfigMap": []}, None)
        assert held(destination) == ({"Deployment": ["web"], "ConfigMap": [f"conf-{writes}"]}, 2)
        if not was_cut:
            break
    assert writes > 5


@pytest.mark.parametrize("fault", ["stop", "freeze", "forbid"])
def test_a_member_that_cannot_be_read_loses_nothing_and_is_not_taken_for_empty(fleet, fault, monkeypatch):
    objects = [policy(), *app()]
    fleet.apply(objects)
    with ExitStack() as stack:
        if fault == "forbid":
            rules = [{"apiGroups": [""], "resources": ["nodes", "pods", "namespaces"], "verbs": ["list", "get"]}]
            fleet.restrict(fleet.b, rules, stack.enter_context(monkeypatch.context()))
        else:
            stack.enter_context(fleet.broken("b", fault))
        done = fleet.apply(objects, "--prune", status=1)
        assert (done.changes, fleet.writes, "Unreachable" in done.codes) == (set(), [], True)

        saved = STATE.read_text()
        STATE.unlink()
        assert "what b holds cannot be read" in fleet.apply(objects, status=1).err
        assert (fleet.writes, STATE.exists()) == ([], False)
        STATE.write_text(saved)

        fleet.apply([*objects, deployment("new")], "--drain", "b", status=1)
        assert (fleet.a.replicas(), fleet.a.replicas("new")) == (4, 1)
    assert held(fleet.b) == ({"Deployment": ["web"], "ConfigMap": ["conf"]}, 2)
    done = fleet.apply([*objects, deployment("new")])
    assert done.changes == {"delete Deployment/web b", "delete ConfigMap/conf b"}


def test_a_destination_that_refuses_leaves_the_source_alone(fleet, monkeypatch):
    fleet.apply([on("a"), *app()])
    fleet.restrict(fleet.b, [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "get", "watch"]}], monkeypatch)
    done = fleet.apply([on("b"), *app()], status=1)
    assert "forbidden" in done.err
    assert len(fleet.a.ready()) == 4


def test_a_lost_or_old_state_is_rebuilt_from_the_members(fleet):
    objects = [policy(), *app()]
    fleet.apply([*objects, deployment("extra", 2)])
    old = STATE.read_text()
    STATE.unlink()
    assert "just rebuilt" in fleet.apply(objects, "--prune", status=1).err
    done = fleet.apply(objects)
    assert (fleet.writes, done.codes, fleet.state["fleet"]) == ([], {"StateRebuilt"}, json.loads(old)["fleet"])
    assert [placement["state"] for placement in done.json["placements"]] == ["Orphaned", "Placed"]

    slow = [policy(), *app(ready_after="1s")]
    fleet.apply(slow, "--drain", "b", "--prune")
    STATE.write_text(old)
    with ready_counts(fleet) as counts:
        fleet.apply(slow, "--prune")
    assert (min(counts), fleet.a.replicas(), fleet.b.replicas()) == (4, 2, 2)


def test_an_object_that_was_replaced_under_its_name_is_not_deleted(fleet):
    fleet.apply([on("a"), *app(1)])
    labels = fleet.a.get("Deployment", "web")["metadata"]["labels"]
    fleet.a.delete("Deployment", "web")
    fleet.a.create(deployment(labels=labels))
    fleet.apply([on("a")], "--prune")
    assert fleet.a.names("Deployment") == ["web"]


def test_a_cluster_that_leaves_the_inputs_keeps_running_what_it_has(fleet):
    fleet.apply([policy(), *app()])
    done = fleet.apply([policy(), *app()], "--prune", clusters=fleet.clusters[:1])
    assert ("UnknownTarget" in done.codes, fleet.writes) == (True, [])
    eventually(lambda: len(fleet.b.ready()) == 2)


def test_clusters_are_known_by_more_than_their_names(fleet):
    def named(name, context):
        return thing("Cluster", name, {"connection": {"context": context}})

    objects = [policy(), *app(2)]
    assert "lead to the same cluster" in fleet.apply(objects, clusters=[named("a", "a"), named("b", "a")], status=1).err
    fleet.apply(objects, clusters=[named("a", "a")])
    assert "is not the cluster" in fleet.apply(objects, clusters=[named("a", "b")], status=1).err
    assert (fleet.apply(objects, clusters=[named("main", "a")]).codes, fleet.writes) == ({"Renamed"}, [])
    assert 'no context "c"' in fleet.apply(objects, clusters=[cluster("c")], status=1).err


def test_the_state_is_locked_and_a_damaged_one_is_refused(fleet):
    with locked(STATE):
        assert "another apply" in fleet.cli.process("apply", "-f", "-", stdin=json.dumps(secret())).err
    STATE.write_text('{"format": 1, "fle')
    assert "not a state file" in fleet.apply([policy(), *app()], status=1).err
    assert fleet.writes == []


def test_adopting_and_moving_at_once_keeps_the_source_until_the_destination_is_ready(fleet):
    web = pods_annotated(deployment(replicas=6), ready_after="1s")
    fleet.a.enter()
    fleet.a.create(web)
    eventually(lambda: len(fleet.a.ready()) == 6)
    assert "NotOurs" in fleet.plan([policy(), web], "--adopt", "--drain", "a").codes
    with ready_counts(fleet) as counts:
        fleet.apply([policy(), web], "--adopt", "--rebalance")
    assert (min(counts), fleet.a.replicas(), fleet.b.replicas()) == (6, 3, 3)


def test_a_count_that_the_manifest_leaves_open_moves_as_it_was_set(fleet):
    fleet.apply([on("a"), deployment(replicas=None)])
    fleet.a.patch("Deployment", "web", {"spec": {"replicas": 5}}, "scale")
    fleet.apply([on("b"), deployment(replicas=None)])
    fleet.apply([on("b"), deployment(replicas=None)])
    assert (fleet.b.replicas(), fleet.writes) == (5, [])


def test_old_pods_keep_what_selects_them(fleet):
    def release(version, **marks):
        web = pods_annotated(deployment(), **marks)
        web["spec"]["template"]["metadata"]["labels"]["version"] = version
        return [on("a"), web, service(version, spec={"selector": {"version": version}})]

    fleet.apply(release("v1"))
    fleet.apply(release("v2", ready_after="never"), "--timeout", "2s", status=1)
    assert fleet.a.names("Service") == ["v1", "v2"]
    assert "1 deleted" in fleet.apply(release("v2")).err


def test_a_group_leaves_only_when_all_of_it_is_ready(fleet):
    def group_on(name, **marks):
        return [
            on(name, divide="Single", together="Policy"),
            deployment("back"),
            pods_annotated(deployment("front"), **marks),
        ]

    fleet.apply(group_on("a"))
    fleet.apply(group_on("b", ready_after="never"), "--timeout", "3s", status=1)
    assert fleet.a.names("Deployment") == ["back", "front"]


def test_what_would_take_data_or_settings_with_it_stays(fleet):
    db = database(replicas=1)
    db["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Delete"}
    account = thing("ServiceAccount", "default", api="v1", automountServiceAccountToken=False)
    fleet.apply([on("a"), db, account])
    assert (fleet.apply([on("a")], "--prune").changes, fleet.writes) == (set(), [])
    assert fleet.apply([on("a")], "--prune", "--delete", "sts/db").changes == {"delete StatefulSet/db a"}


def test_a_change_that_the_server_would_refuse_stops_the_run_before_any_write(fleet):
    fleet.apply([on("a"), deployment(), service()])
    relabelled = deployment("other") | {"metadata": {"name": "web"}}
    assert "immutable" in fleet.apply([on("a"), relabelled, service(app="other")], status=1).err
    assert fleet.writes == []
