"""Planning from Snapshots."""

import pytest
from builders import (
    NOW,
    ZONE,
    cluster,
    daemon_set,
    deployment,
    group,
    hpa,
    placed,
    plan,
    policy,
    record,
    records,
    warnings,
    where,
)
from observations import node, pods, seen

LONG_AGO, JUST_NOW = "2027-03-01T11:00:00Z", "2027-03-01T11:59:00Z"


def own(count, on="n1", **fields):
    return pods(count, on, owner="ReplicaSet/web-h", **fields)


def room(*objects, declared=None, cpu=1):
    return sum(
        placed(declared or cluster("a", 10), seen("a", *objects), policy(), deployment("new", 99, cpu)).targets.values()
    )


def test_finished_pods_free_their_room_and_pending_and_terminating_ones_do_not():
    assert room(node("n1"), *pods(3), *pods(2, phase="Succeeded"), *pods(1, phase="Failed")) == 7
    assert room(node("n1"), *pods(3, "", phase="Pending")) == 7
    assert room(node("n1"), *pods(3, "", phase="Pending", nodeSelector={"gpu": "yes"})) == 10
    assert room(node("n1"), *pods(3, metadata={"deletionTimestamp": JUST_NOW})) == 7


def test_nodes_that_are_declared_and_not_seen_are_room_only_under_an_autoscaler():
    assert room(node("n1"), declared=cluster("a", 10, 3)) == 10
    assert room(node("n1"), declared=cluster("a", 10, 3, maxNodes=3)) == 30


def test_room_is_counted_on_each_observed_node():
    assert room(node("n1"), node("n2"), *pods(7), *pods(7, "n2"), cpu=2) == 2
    assert room(node("n1"), node("n2", spec={"unschedulable": True}), node("n3", ready="Unknown")) == 10


@pytest.mark.parametrize(
    "label", ["eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "karpenter.sh/nodepool"]
)
def test_groups_are_recognised_and_new_nodes_carry_the_measured_overhead(label):
    groups = [group(10, 0, "small", maxNodes=3, overhead={"cpu": 1}), group(10, 0, "other", maxNodes=0)]
    objects = [
        node("n1", labels={label: "small"}),
        node("n2", labels={label: "other"}),
        *pods(1, cpu=4, owner="DaemonSet/d"),
    ]
    assert room(*objects, declared=cluster("a", groups=groups)) == 6 + 10 + 2 * 6


def test_new_nodes_come_in_the_zones_of_their_group():
    nodes = [node(f"n{zone}", 1, {ZONE: zone}) for zone in "xy"]
    result = plan(
        cluster("a", 1, maxNodes=6),
        seen("a", *nodes),
        policy(),
        deployment(replicas=9, pod={"nodeSelector": {ZONE: "y"}}),
    )
    assert (result.placements[0].targets, [new.nodes for new in result.new_nodes]) == ({"a": 3}, [2])


def test_a_workloads_own_pods_are_charged_once():
    web = deployment(replicas=10)
    objects = [cluster("a", 10), seen("a", node("n1"), *own(6)), policy(), web]
    for earlier in ([], [record(web, {"a": 6})], records(*objects)):
        assert (placed(*objects, *earlier).targets, plan(*objects, *earlier).usage[0].after["cpu"].used) == (
            {"a": 10},
            10_000,
        )
    assert placed(*objects[:3], deployment(replicas=5, cpu=2), record(web, {"a": 6})).targets == {"a": 5}


def test_an_observed_daemon_set_is_not_charged_twice():
    objects = [cluster("a", 10), seen("a", node("n1"), *pods(1, cpu=2, owner="DaemonSet/logs")), policy()]
    assert where(*objects, daemon_set(cpu=2), deployment(replicas=99))["web"] == {"a": 8}


def test_an_injected_sidecar_takes_room():
    objects = [cluster("a", 10), policy(), deployment(replicas=2)]
    injected = seen("a", node("n1"), *own(2, cpu=3))
    assert where(*objects, *records(*objects), injected, deployment("new", 99)) == {"new": {"a": 4}, "web": {"a": 2}}


def test_a_workload_without_a_record_starts_from_where_it_is_seen():
    objects = [cluster("a"), cluster("b"), seen("b", node("n1"), *own(4)), policy(), deployment(replicas=4)]
    assert (placed(*objects).previous, placed(*objects).targets) == ({"b": 4}, {"b": 4})


def test_the_count_of_an_autoscaled_workload_is_the_observed_one():
    web = deployment(replicas=2)
    objects = [cluster("a"), cluster("b"), seen("a", node("n1"), *own(7)), policy(), web, hpa(), record(web, {"a": 2})]
    assert (placed(*objects).targets, placed(*objects, drain=["a"]).targets) == ({"a": 7}, {"b": 7})


@pytest.mark.parametrize(("since", "expected"), [(JUST_NOW, {"a": 5}), (LONG_AGO, {"a": 3, "b": 2})])
@pytest.mark.parametrize("cpu", [3, 100], ids=["full", "seems to have room"])
def test_replicas_move_only_after_minutes_without_a_node(since, expected, cpu):
    web = deployment(replicas=5)
    snapshot = seen("a", node("n1", cpu), *own(3), *own(2, "", phase="Pending", since=since))
    assert placed(cluster("a", cpu), cluster("b"), snapshot, policy(), web, record(web, {"a": 5})).targets == expected


def test_a_snapshots_age_is_shown_and_an_old_one_is_warned_about():
    for hours, told in ((0, []), (3, ["the Snapshot of a is 3h old"])):
        result = plan(seen("a", node("n1"), time=NOW.replace(hour=12 - hours)))
        assert (result.usage[0].age, warnings(result, "StaleSnapshot")) == (hours * 3600, told)


def test_a_snapshot_does_not_bring_back_a_cluster_that_was_taken_out():
    assert placed(cluster("a", 1), seen("b", node("n1")), policy(), deployment(replicas=2)).targets == {"a": 1}
