import random

import numpy as np
import pytest
from builders import (
    HOST,
    ZONE,
    apart,
    cluster,
    container,
    cycle,
    daemon_set,
    deployment,
    even,
    group,
    override,
    placed,
    plan,
    policy,
    record,
    records,
    seeds,
    thing,
    warnings,
    where,
)

from moorage import InputError
from moorage.engine.fit import ledger, nodes


def holds(pod, *objects):
    return sum(placed(policy(), deployment(replicas=1000, pod=pod), *objects).targets.values())


def sidecar(cpu):
    return container(cpu, "proxy", restartPolicy="Always")


def asking(**resources):
    return {"containers": [container(resources=resources)]}


@pytest.mark.parametrize(
    ("pod", "count"),
    [
        ({"containers": [container(1), container(2)]}, 20),
        ({"initContainers": [container(4)]}, 15),
        ({"initContainers": [sidecar(2)]}, 20),
        ({"initContainers": [sidecar(2), container(4)]}, 10),
        ({"initContainers": [container(4), sidecar(2)]}, 15),
        ({"overhead": {"cpu": "500m"}}, 40),
        ({"resources": {"requests": {"cpu": 6}}}, 10),
        ({"resources": {"limits": {"cpu": 6}}}, 60),
        ({"resources": {"limits": {"cpu": 6}}, "containers": [container(None)]}, 10),
        (asking(limits={"cpu": 5}), 12),
        (asking(limits={"cpu": 5}, requests={"cpu": 0}), 110),
        (asking(requests={"memory": "100G"}), 10),
        (asking(requests={"ephemeral-storage": "1Ti", "cpu": 30}), 2),
        (asking(limits={"example.com/fpga": 1}), 0),
        ({"containers": [container(None)]}, 110),
    ],
)
def test_effective_requests(pod, count):
    assert holds(pod, cluster("a", 60)) == count


def test_a_runtime_class_adds_its_overhead_and_its_nodes():
    fields = {"overhead": {"podFixed": {"cpu": 1}}, "scheduling": {"nodeSelector": {"vm": "yes"}}}
    fleet = cluster("a", groups=[group(8, labels={"vm": "yes"}), group(100, name="plain")])
    assert (
        holds({"runtimeClassName": "kata"}, fleet, thing("RuntimeClass", "kata", api="node.k8s.io/v1", **fields)) == 4
    )


def required(*terms):
    return {
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}}
        }
    }


def term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("pod", "count"),
    [
        ({}, 21),
        ({"nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "site": "x"}}, 20),
        ({"nodeSelector": {HOST: "big-1"}}, 10),
        ({"nodeName": "arm-0"}, 1),
        (required(term("cores", "Gt", "4")), 20),
        (required(term("cores", "DoesNotExist"), term("cores", "In", "2")), 1),
        (required({}), 0),
        ({"tolerations": [{"key": "gpu", "operator": "Exists"}]}, 121),
        ({"tolerations": [{"key": "gpu", "value": "other"}]}, 21),
    ],
)
def test_node_selectors_affinity_and_taints(pod, count):
    groups = [
        group(
            1,
            name="arm",
            labels={"kubernetes.io/arch": "arm64", "cores": "2"},
            taints=[{"key": "x", "effect": "PreferNoSchedule"}],
        ),
        group(10, 2, "big", labels={"cores": "10"}),
        group(100, name="gpu", taints=[{"key": "gpu", "value": "a100", "effect": "NoSchedule"}]),
    ]
    assert holds(pod, cluster("a", groups=groups, labels={"site": "x"})) == count


def zoned(*cpus, **fields):
    return cluster("a", groups=[group(cpu, 2, f"g{n}", labels={ZONE: f"z{n}"}, **fields) for n, cpu in enumerate(cpus)])


@pytest.mark.parametrize(
    ("pod", "fleet", "count"),
    [
        (apart(), zoned(9, 9), 4),
        (apart("other"), zoned(9, 9), 36),
        (apart(key=ZONE), zoned(9, 9, 9), 3),
        (apart(key=ZONE), cluster("a", 5), 5),
        (even(ZONE), zoned(1, 9, 9), 8),
        (even(ZONE, skew=3), zoned(1, 9, 9), 12),
        (even(ZONE, minDomains=4), zoned(9, 9, 9), 3),
        (even(ZONE), cluster("a", 5), 0),
        (even(ZONE, whenUnsatisfiable="ScheduleAnyway"), zoned(1, 9), 20),
        (even(HOST), zoned(2, 9), 10),
        (even(HOST), zoned(2, maxNodes=4), 8),
        (even(ZONE, HOST), zoned(2, 9), 9),
        (even(ZONE) | apart(), zoned(9, 9), 4),
    ],
)
def test_pods_that_constrain_each_other(pod, fleet, count):
    assert holds(pod, fleet) == count


@pytest.mark.parametrize(
    ("field", "key", "count"), [("mismatch", "app", 36), ("mismatch", "x", 4), ("match", "app", 4)]
)
def test_label_keys_narrow_anti_affinity(field, key, count):
    pod = apart()
    pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0][f"{field}LabelKeys"] = [key]
    assert holds(pod, zoned(9, 9)) == count


def test_a_zone_of_tainted_nodes_counts_for_spread_unless_the_pod_says_otherwise():
    tainted = group(9, name="t", labels={ZONE: "y"}, taints=[{"key": "k", "effect": "NoSchedule"}])
    fleet = cluster("a", groups=[group(9, labels={ZONE: "x"}), tainted])
    assert (holds(even(ZONE), fleet), holds(even(ZONE, nodeTaintsPolicy="Honor"), fleet)) == (1, 9)


def test_spread_by_host_buys_no_node_while_the_others_have_room():
    result = plan(cluster("a", 4, 2, maxNodes=9), policy(), deployment(replicas=9, pod=even(HOST)))
    assert [new.nodes for new in result.new_nodes] == [1]


@pytest.mark.parametrize(
    ("second", "fits"),
    [
        ({"hostPort": 80}, 0),
        ({"hostPort": 80, "protocol": "UDP"}, 1),
        ({"hostPort": 80, "hostIP": "127.0.0.2"}, 1),
        ({"hostPort": 80, "hostIP": "127.0.0.1"}, 0),
    ],
)
def test_host_ports_are_shared_between_workloads(second, fits):
    def on(port, name):
        return deployment(name, pod={"containers": [container(ports=[{"containerPort": 1, **port}])]})

    found = where(cluster("a"), policy(), on({"hostPort": 80, "hostIP": "127.0.0.1"}, "one"), on(second, "two"))
    assert found == {"one": {"a": 1}, "two": {"a": 1} if fits else {}}


def test_the_host_network_takes_container_ports():
    assert (
        holds({"hostNetwork": True, "containers": [container(ports=[{"containerPort": 53}])]}, cluster("a", 9, 3)) == 3
    )


def quota(hard, namespace=None, **spec):
    return thing("ResourceQuota", "q", {"hard": hard, **spec}, "v1", namespace=namespace)


def limit_range(**limit):
    return thing("LimitRange", "l", {"limits": [{"type": "Container", **limit}]}, "v1")


@pytest.mark.parametrize(
    ("pod", "objects", "count"),
    [
        ({}, [quota({"cpu": "2500m"})], 2),
        ({}, [quota({"count/pods": 4, "services": 0})], 4),
        ({}, [quota({"pods": 4}, "other")], 60),
        ({}, [quota({"pods": 4}, scopes=["BestEffort"])], 60),
        ({}, [quota({"limits.cpu": 40})], 0),
        ({}, [quota({"limits.cpu": 40}), limit_range(default={"cpu": 4})], 10),
        (
            {"priorityClassName": "hi"},
            [
                quota(
                    {"pods": 3},
                    scopeSelector={
                        "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["hi"]}]
                    },
                )
            ],
            3,
        ),
        ({"containers": [container(None)]}, [limit_range(defaultRequest={"cpu": 6})], 10),
        ({"containers": [container(None)]}, [limit_range(max={"cpu": 20})], 3),
        ({"resources": {}}, [quota({"limits.cpu": 40})], 0),
        ({"resources": {"limits": {"cpu": 4}}}, [quota({"limits.cpu": 40})], 10),
        (
            {"resources": {"limits": {"cpu": 6}}, "containers": [container(None)]},
            [limit_range(defaultRequest={"cpu": 1})],
            10,
        ),
        (
            {"containers": [container(1), container(name="b", resources={"limits": {"cpu": 1}})]},
            [limit_range(type="Pod", min={"cpu": 2})],
            0,
        ),
        ({}, [limit_range(type="openshift.io/Image", max={"storage": "1Gi"})], 60),
        ({}, [limit_range(min={"cpu": 2})], 0),
        ({}, [limit_range(default={"cpu": "500m"})], 0),
    ],
)
def test_quotas_and_limit_ranges(pod, objects, count):
    assert holds(pod, cluster("a", 60), *objects) == count


@pytest.mark.parametrize(("key", "count"), [("requests.a.io/gpu", 2), ("limits.a.io/gpu", 8), ("a.io/gpu", 8)])
def test_only_a_quota_on_requests_bounds_an_extended_resource(key, count):
    fleet = cluster("a", groups=[group(extra={"a.io/gpu": 8})])
    assert holds(asking(limits={"a.io/gpu": 1}), fleet, quota({key: 2})) == count


def test_a_pod_asks_for_all_the_huge_pages_of_its_limit():
    pod = asking(limits={"cpu": 1, "hugepages-2Mi": "2Mi"}) | {"resources": {"limits": {"hugepages-2Mi": "4Mi"}}}
    assert holds(pod, cluster("a", groups=[group(extra={"hugepages-2Mi": "8Mi"})])) == 2


def test_spread_counts_only_pods_on_nodes_that_the_newcomer_may_use():
    def template(pool, rules):
        return {
            "metadata": {"labels": {"app": "web"}},
            "spec": {"containers": [container()], "nodeSelector": {"pool": pool}, **rules},
        }

    components = [
        {"name": name, "replicas": f"/spec/{name}/replicas", "template": f"/spec/{name}/template"} for name in "ab"
    ]
    kind = thing(
        "WorkloadKind", "pairs.example.com", {"group": "example.com", "kind": "Pair", "components": components}
    )
    first, second = template("a", {}), template("b", even(ZONE))
    first["spec"]["containers"] = [container(2)]
    spec = {"a": {"replicas": 3, "template": first}, "b": {"replicas": 2, "template": second}}
    groups = [
        group(cpu, 1, f"{pool}{zone}", labels={"pool": pool, ZONE: zone})
        for cpu, pool, zone in ((6, "a", "x"), (1, "b", "x"), (1, "b", "y"))
    ]
    assert where(cluster("a", groups=groups), policy(), kind, thing("Pair", "p", spec, "example.com/v1")) == {
        "p": {"a": 5}
    }


def test_a_quota_is_shared_in_its_namespace_and_holds_on_each_cluster():
    found = where(cluster("a"), cluster("b"), policy(), quota({"pods": 3}), deployment("w1", 4), deployment("w2", 4))
    assert found == {"w1": {"a": 2, "b": 2}, "w2": {"a": 1, "b": 1}}


def test_a_daemon_set_takes_from_bought_nodes_and_buys_none():
    fleet = cluster("a", 4, 1, maxNodes=9)
    assert plan(fleet, policy(), daemon_set()).new_nodes == ()
    assert [new.nodes for new in plan(fleet, policy(), daemon_set(), deployment(replicas=7)).new_nodes] == [2]


def test_a_new_daemon_set_evicts_nothing_and_says_where_it_does_not_fit():
    web = deployment(replicas=4)
    result = plan(cluster("a", 4), cluster("b", 4), policy(), daemon_set(), web, record(web, {"a": 4}))
    assert [p.targets for p in result.placements] == [{"a": 1, "b": 1}, {"a": 4}]
    assert warnings(result, "DaemonSetShort") == ["DaemonSet default/logs does not fit on 1 of the nodes of a"]


def test_plain_nodes_are_bought_before_gpu_nodes_and_priced():
    groups = [group(8, 0, "gpu", extra={"nvidia.com/gpu": 1}, maxNodes=5), group(2, 0, maxNodes=5, hourlyCost=0.25)]
    assert plan(cluster("a", groups=groups), policy(), deployment(replicas=5)).new_nodes == (("a", "general", 3, 0.75),)


def test_a_bought_node_is_filled_before_another_is_bought():
    fleet = [cluster(name, 4, 0, maxNodes=5) for name in "abc"]
    assert placed(*fleet, policy("Scored"), deployment(replicas=6)).targets == {"a": 4, "b": 2}


def test_pods_are_dealt_round_the_nodes_as_the_scheduler_deals_them():
    world = [cluster("a", 4, 2), policy(), deployment("small", 4)]
    assert where(*world, *records(*world), deployment("large", 1, 3))["large"] == {}


def test_the_largest_pods_go_first():
    assert where(cluster("a", 4, 2), policy(), deployment("a-small", 4), deployment("large", 1, 4)) == {
        "a-small": {"a": 4},
        "large": {"a": 1},
    }


def test_running_pods_without_a_note_are_packed_tightly_before_any_is_moved():
    big, small = deployment("big", 2, 3), deployment("small", 3, 2)
    found = where(
        cluster("a", 6, 2), cluster("b"), policy(), big, small, record(big, {"a": 2}), record(small, {"a": 3})
    )
    assert found == {"big": {"a": 2}, "small": {"a": 3}}


def test_pods_that_grew_are_charged_at_their_new_size():
    fleet = [cluster("a", 4), cluster("b", 4), policy("Pack")]
    assert placed(*fleet, deployment(replicas=3, cpu=2), *records(*fleet, deployment(replicas=3))).targets == {
        "a": 2,
        "b": 1,
    }


def test_room_is_counted_after_overrides():
    path = "/spec/template/spec/containers/0/resources/requests/cpu"
    larger = override({"targets": {"names": ["b"]}, "patch": [{"op": "replace", "path": path, "value": 4}]})
    assert placed(cluster("a", 8), cluster("b", 8), policy(), larger, deployment(replicas=20)).targets == {
        "a": 8,
        "b": 2,
    }


@pytest.mark.parametrize(
    ("fleet", "workload", "reason"),
    [
        (
            [cluster("a", 8, 3), cluster("b", 4), cluster("c", taints=[{"key": "k", "effect": "NoSchedule"}])],
            deployment(cpu=12),
            "0/3 clusters fit: 2 insufficient cpu (needs 12, best node has 8), 1 tainted (k:NoSchedule)",
        ),
        ([cluster("a", 3)], deployment(replicas=5), "0/1 clusters fit: 1 insufficient cpu (room for 3 of 5)"),
        (
            [cluster("a"), quota({"cpu": 1})],
            deployment(cpu=2),
            "0/1 clusters fit: 1 over quota (cpu in q: needs 2, 1 left)",
        ),
        (
            [cluster("a")],
            deployment(pod={"nodeSelector": {"a": "b"}}),
            "0/1 clusters fit: 1 without a matching node (needs a=b)",
        ),
        (
            [cluster("a", 9, 2)],
            deployment(replicas=3, pod=apart()),
            "0/1 clusters fit: 1 limited by pod anti-affinity (room for 2 of 3)",
        ),
        ([cluster("a", 9, 0)], deployment(), "0/1 clusters fit: 1 without nodes"),
        ([], deployment(), "0/0 clusters fit: there is no Cluster among the inputs"),
    ],
)
def test_reasons(fleet, workload, reason):
    assert placed(*fleet, policy("Single"), workload).reason == reason


def test_pods_without_requests_are_dealt_round_the_nodes():
    singles = [deployment(f"a{number}", cpu=0) for number in range(6)]
    objects = [cluster("a", nodes=2, extra={"pods": 5}), policy("Single"), deployment(replicas=2, cpu=0, pod=apart())]
    assert where(*objects, *singles)["web"] == {"a": 2}


@pytest.mark.parametrize("can_add_nodes", [False, True])
def test_counts_that_are_kept_up_to_date_equal_a_recount(monkeypatch, can_add_nodes):
    monkeypatch.setattr(nodes, "_BLOCK_NODES", 7)
    for seed in seeds(20):
        dice = random.Random(seed)
        sizes = [dice.choice([0, 1, 5, 30]) for _ in range(8)]
        fleet = [cluster(f"c-{n}", 8, size, maxNodes=size + 3 * can_add_nodes) for n, size in enumerate(sizes)]
        apps = [deployment(f"w-{n}", dice.randint(1, 20), cpu=dice.choice(["100m", 1, 3])) for n in range(25)]
        made = cycle(*fleet, policy(dice.choice(["Scored", "Pack", "Single"])), *apps)
        books = made.state.ledger
        for pods in {
            id(h.pod_sets[0].variants[0].pods): h.pod_sets[0].variants[0].pods for h in made.infos.values()
        }.values():
            each = np.min(books.free[pods.rows] // pods.amounts, axis=0)
            fit, runs = books.fit(pods), [books.nodes.of(target) for target in range(len(fleet))]
            assert fit.room.tolist() == [each[run].sum() for run in runs], seed
            assert fit.warm.tolist() == [each[run][books.occupants[run] > 0].sum() for run in runs], seed


def test_host_ports_that_would_exhaust_memory_are_refused(monkeypatch):
    monkeypatch.setattr(ledger, "MAX_NODE_RESOURCES", 100)

    def binding(name, count):
        return deployment(name, 11, pod={"containers": [container(ports=[{"hostPort": 1 + n} for n in range(count)])]})

    assert [
        p.unplaced for p in plan(cluster("a", nodes=10), policy(), binding("one", 1), binding("six", 6)).placements
    ] == [1, 11]
    with pytest.raises(InputError, match="limit of 100"):
        plan(cluster("a", nodes=10), policy(), binding("many", 8))
