"""What a cluster adds to pods or refuses, its limits as a whole, and what a plan cannot check."""

import pytest
from builders import (
    apart,
    cluster,
    config_map,
    container,
    database,
    deployment,
    placed,
    plan,
    policy,
    records,
    service,
    thing,
    using,
    warnings,
    where,
)
from observations import claim, node, pods, seen, storage_class


def quota(used=None, **hard):
    return thing("ResourceQuota", "q", {"hard": hard}, "v1", status={"hard": hard, "used": used or {}})


def meshed(name):
    """A running Deployment whose pod has a container that its template lacks."""
    running = pods(1, owner=f"ReplicaSet/{name}-h", containers=[container(1), container(2, "proxy")])
    return [deployment(name), *running]


def fitting(*observed, **fields):
    return 99 - placed(seen("a", *observed), policy(), deployment(replicas=99, **fields)).unplaced


def test_a_new_workload_gets_the_sidecar_that_its_namespaces_pods_got():
    assert fitting(node("n1", 33), *meshed("old")) == 10


def test_one_workloads_own_sidecar_is_not_taken_for_the_namespaces():
    plain = [deployment("plain"), *pods(1, owner="ReplicaSet/plain-h")]
    assert fitting(node("n1", 34), *meshed("old"), *plain) == 30


def test_a_namespaces_node_selector_holds_new_pods():
    notes = {"scheduler.alpha.kubernetes.io/node-selector": "team=web"}
    nodes = [node("n1", labels={"team": "web"}), node("n2")]
    assert fitting(*nodes, thing("Namespace", "default", api="v1", annotations=notes)) == 10


def test_a_sidecar_that_is_asked_for_and_was_never_seen_is_unchecked():
    namespace = thing("Namespace", "default", api="v1", labels={"istio-injection": "enabled"})
    (told,) = warnings(plan(cluster("a"), policy(), namespace, deployment()), "Unchecked")
    assert "the sidecar that istio-injection asks for" in told
    assert not warnings(plan(seen("a", node("n1"), *meshed("old")), policy(), namespace, deployment()), "Unchecked")


def test_another_scheduler_is_unchecked_and_a_plain_workload_is_not():
    found = plan(cluster("a"), policy(), deployment(pod={"schedulerName": "volcano"}), deployment("plain"))
    (told,) = warnings(found, "Unchecked")
    assert "web" in told
    assert "volcano" in told


@pytest.mark.parametrize(
    "hard",
    [{"count/deployments.apps": 1}, {"services": 1}, {"services.loadbalancers": 1}, {"count/configmaps": 2}],
    ids=str,
)
def test_a_quota_on_objects_counts_a_workload_with_its_followers(hard):
    work = [
        found
        for name in ("one", "two", "three")
        for found in (
            deployment(name, pod=using(name)),
            config_map(name),
            service(name, name, {"type": "LoadBalancer"}),
        )
    ]
    found = where(cluster("a"), cluster("b", 3), policy("Single"), quota(**hard), *work)
    assert sorted(map(list, found.values())) == [[], ["a"], ["b"]]


def test_a_follower_that_two_workloads_share_counts_once():
    work = [deployment(name, pod=using("conf")) for name in ("one", "two")]
    assert plan(cluster("a"), policy(), quota(configmaps=2), config_map(), *work).fits


def test_a_quota_on_storage_counts_a_claim_for_each_replica_and_those_that_exist():
    def state(size, replicas):
        observed = seen("a", node("n1"), quota({"requests.storage": "2Gi"}, **{"requests.storage": size}))
        return placed(observed, policy("Single"), database(replicas=replicas)).state

    assert (state("5Gi", 3), state("5Gi", 4), state("6Gi", 4)) == ("Placed", "Unplaced", "Placed")


def test_a_quota_on_one_class_leaves_the_others_alone():
    limit = quota(**{"fast.storageclass.storage.k8s.io/persistentvolumeclaims": 0})
    pod = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
    world = [cluster("a"), policy(), limit, storage_class(), storage_class(name="slow"), deployment(pod=pod)]
    assert "quota" in placed(*world, claim()).reason
    assert plan(*world, claim(storageClassName="slow")).fits


def test_a_lowered_quota_on_objects_removes_nothing():
    world = [cluster("a"), cluster("b"), policy("Single"), deployment("one"), deployment("two")]
    stored = records(*world)
    assert where(*world, *stored, quota(**{"count/deployments.apps": 0})) == where(*world)


@pytest.mark.parametrize(("limits", "nodes"), [({}, 9), ({"nodes": 3}, 3), ({"cpu": 17}, 4), ({"memory": "2Ti"}, 2)])
def test_an_autoscaler_stops_at_its_limits_for_the_whole_cluster(limits, nodes):
    limited = cluster("a", 4, 1, maxNodes=9)
    limited["spec"]["limits"] = limits
    found = plan(limited, policy(), deployment(replicas=50), deployment("more", 50))
    assert sum(sum(placement.targets.values()) for placement in found.placements) == 4 * nodes
    assert sum(added.nodes for added in found.new_nodes) == nodes - 1


def updating(nodes, replicas, strategy=None, pod=None, cpu=1):
    """The warnings of a plan that gives a running Deployment larger pods."""
    before = [cluster("a", 4, nodes), policy(), deployment(replicas=replicas, cpu=cpu, pod=pod)]
    after = deployment(replicas=replicas, cpu=cpu + 0.1, pod=pod, spec={"strategy": strategy or {}})
    return warnings(plan(*before[:2], after, *records(*before)), "StuckUpdate")


def test_an_update_that_can_neither_surge_nor_make_room_is_named():
    assert len(updating(1, 3)) == len(updating(2, 2, pod=apart())) == 1
    assert len(updating(4, 4, {"rollingUpdate": {"maxUnavailable": 0}}, cpu=3)) == 1


def test_an_update_that_can_go_on_is_not_named():
    assert not updating(2, 3)
    assert not updating(4, 4, cpu=3)
    assert not updating(1, 3, {"type": "Recreate"})
    assert not updating(1, 3, {"rollingUpdate": {"maxUnavailable": 1}})
