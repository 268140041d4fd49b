"""What apply keeps to when things go wrong."""

import json
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest
from builders import cluster, config_map, deployment, on, pods_annotated, policy, secret, thing, using
from clusters import eventually, is_ready

from moorage.fleet.state import locked

STATE = Path(".moorage-state.json")


def app(replicas=4, conf="conf", **marks):
    return [
        pods_annotated(deployment(replicas=replicas, cpu="100m", pod=using(conf, cpu="100m")), **marks),
        config_map(conf),
    ]


@contextmanager
def ready_counts(fleet):
    """Every count of ready pods, over both clusters, that the block goes through."""
    counts, latest = [], {}

    def note(api, pods):
        latest[api] = sum(map(is_ready, pods))
        if len(latest) == 2:
            counts.append(sum(latest.values()))

    with ExitStack() as stack:
        for api in (fleet.a, fleet.b):
            stack.enter_context(api.watching("Pod", lambda pods, api=api: note(api, pods)))
        yield counts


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
    assert writes > 6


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
