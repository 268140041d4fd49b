"""The nodes that will really come."""

import json

import pytest
import yaml
from builders import (
    HOST,
    NOW,
    ZONE,
    booking,
    cluster,
    container,
    cycle,
    daemon_set,
    day,
    deployment,
    even,
    group,
    job,
    placed,
    plan,
    policy,
    records,
    reservation,
    thing,
    warnings,
)
from engine.test_observed import node, pods

from moorage.engine.rehearsing.drill import lose_each
from moorage.model.api.node_groups import ObservedGroup
from moorage.model.core.decoding import decode
from moorage.sources.observation import READERS, snapshot_of

POOL = "eks.amazonaws.com/nodegroup"
UUID = "0ac6c1f2-77aa-4b0c-8d3e-5f6a7b8c9d0e"
BARE = thing("Cluster", "a", {})
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
SECONDS = int(NOW.timestamp())


def seen(*objects, earlier=None, later=0, **options):
    facts, readers = {}, {kind: read for (_, kind), read in READERS.items()}
    for body in objects:
        body["metadata"].setdefault("namespace", "" if body["kind"] in ("Node", "NodePool") else "default")
        key = body["metadata"]["namespace"], body["metadata"]["name"]
        facts.setdefault(body["kind"], {})[key] = readers[body["kind"]](json.dumps(body).encode())
    known = decode(list[ObservedGroup], earlier["spec"]["nodeGroups"]) if earlier else ()
    return snapshot_of("a", facts, SECONDS + later, earlier=known, **options)


def member(name, cpu=4, pool="general", labels=None, taints=(), **more):
    found = node(name, cpu, ({POOL: pool} if pool else {}) | (labels or {}), {"taints": list(taints)})
    found["status"]["allocatable"] |= more
    return found


def status(*groups, time="2027-03-01 11:59:50.5 +0000 UTC", namespace="kube-system", is_text=False):
    """Each group is a name, a ceiling and perhaps the state of its scale-up."""
    groups = [(*entry, "NoActivity")[:3] for entry in groups]
    listed = [
        {"name": n, "health": {"status": "Healthy", "maxSize": m}, "scaleUp": {"status": s}} for n, m, s in groups
    ]
    text = yaml.safe_dump({"time": time, "autoscalerStatus": "Running", "nodeGroups": listed})
    if is_text:
        text = f"Cluster-autoscaler status at {time}:\nCluster-wide:\n  Health:      Healthy (ready=1)\n\nNodeGroups:\n"
        for name, most, state in groups:
            text += f"  Name:        {name}\n  Health:      Healthy (ready=1 cloudProviderTarget=1 (minSize=0, maxSize={most}))\n"  # noqa: E501
            text += f"               LastProbeTime:      {time} m=+1.0\n  ScaleUp:     {state} (ready=1)\n\n"
    return thing("ConfigMap", "cluster-autoscaler-status", api="v1", namespace=namespace, data={"status": text})


def room(snapshot, declared=BARE, cpu=4, **pod):
    """How many such pods the cluster holds, with the nodes that it may add."""
    return placed(declared, snapshot, policy(), deployment(replicas=1000, cpu=cpu, pod=pod)).targets.get("a", 0)


def growing(most=3, cpu=4, **fields):
    return cluster("a", cpu, maxNodes=most, **fields)


def test_new_nodes_are_like_the_observed_ones_and_a_contradiction_is_told():
    declared = growing(cpu=16, extra={"nvidia.com/gpu": 1}, labels=None)
    declared["spec"]["nodeGroups"][0] |= {"labels": {"disk": "ssd"}, "taints": [{"key": "x", "effect": "NoSchedule"}]}
    snapshot = seen(member("n1", pods="2"))
    assert (room(snapshot, declared), room(snapshot, declared, cpu=1)) == (3, 6)
    assert room(snapshot, declared, nodeSelector={"disk": "ssd"}) == 0
    (told,) = warnings(plan(declared, snapshot), "NodeGroupDiffers")
    assert "cpu 4, not 16, nvidia.com/gpu 0, not 1, no label disk=ssd, no taint x:NoSchedule" in told
    assert not warnings(plan(growing(), seen(member("n1", "3920m"))), "NodeGroupDiffers")


@pytest.mark.parametrize("sizes", [(4, 16), (16, 4)])
def test_a_mixed_group_offers_each_size_under_one_ceiling(sizes):
    snapshot = seen(member("n1", sizes[0]), member("n2", sizes[1]))
    assert (room(snapshot, growing(4), cpu=16), room(snapshot, growing(4)), room(snapshot, growing(3), cpu=16)) == (
        2,
        10,
        2,
    )


@pytest.mark.parametrize("key", ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "maintenance"])
def test_one_nodes_taint_is_not_on_the_next(key):
    snapshot = seen(member("n1", taints=[{"key": key, "effect": "NoSchedule"}]), member("n2"))
    assert room(snapshot, growing(5)) == 4


def test_a_node_that_is_starting_does_not_define_its_group():
    starting = member("n2")
    starting["status"]["conditions"][0]["status"] = "False"
    snapshot = seen(member("n1", **{"nvidia.com/gpu": "1"}), starting)
    asking = [container(0, resources={"limits": {"nvidia.com/gpu": 1}})]
    assert room(snapshot, growing(4), containers=asking) == 3


def test_another_pools_nodes_do_not_become_a_declared_groups():
    declared = cluster("a", groups=[group(64, 0, "big", maxNodes=2)])
    assert room(seen(member("n1", pool="system")), declared, cpu=64) == 2


EMPTY = cluster("a", groups=[group(4, 2), group(4, 0, "gpu", maxNodes=1, labels={"gpu": "x"})])


@pytest.mark.parametrize(
    ("daemons", "left"),
    [
        ([*pods(1, "n1", owner="DaemonSet/d"), *pods(1, "n2", owner="DaemonSet/d")], 3),
        (pods(1, "n1", owner="DaemonSet/d"), 4),  # It has an affinity that its pods do not show.
        ([p for n in ("n1", "n2") for p in pods(1, n, owner="DaemonSet/d", nodeSelector={POOL: "general"})], 4),
        ([daemon_set("d", pod={"nodeSelector": {"gpu": "x"}})], 3),
        ([daemon_set("d", pod={"nodeSelector": {"gpu": "y"}})], 4),
    ],
)
def test_daemons_come_to_an_empty_group_if_it_suits_them(daemons, left):
    assert room(seen(member("n1"), member("n2"), *daemons), EMPTY, cpu=1, nodeSelector={"gpu": "x"}) == left


def test_a_daemon_set_among_the_inputs_is_not_counted_twice_on_new_nodes():
    snapshot = seen(member("n1"), daemon_set("d"), *pods(1, owner="DaemonSet/d"))
    result = plan(growing(2), snapshot, policy(), daemon_set("d"), deployment(replicas=100))
    assert [dict(p.targets) for p in result.placements] == [{"a": 1}, {"a": 6}]


def test_daemons_take_their_host_ports_on_new_nodes():
    def on_port(number):
        return [container(0, ports=[{"containerPort": 1, "hostPort": number}])]

    snapshot = seen(member("n1"), *pods(1, owner="DaemonSet/d", containers=on_port(80)))
    assert [room(snapshot, growing(), containers=on_port(number)) for number in (80, 81)] == [0, 3]


GATES = {"schedulingGates": [{"name": "example.com/queue"}]}


@pytest.mark.parametrize("waiting", [GATES, {"nodeSelector": {"absent": "x"}}])
def test_a_pod_without_a_node_uses_quota_and_no_room(waiting):
    others = pods(2, "", phase="Pending", **waiting)
    quota = thing("ResourceQuota", "q", {"hard": {"pods": "3"}}, "v1")
    assert (room(seen(member("n1"), *others), cpu=1), room(seen(member("n1"), quota, *others), cpu=1)) == (4, 1)


def test_suspended_and_gated_workloads_take_no_node_until_they_start():
    def result(waiting, *before):
        found = plan(growing(2), policy("Single"), waiting, deployment(replicas=4), *before)
        return [p.state for p in found.placements], sum(new.nodes for new in found.new_nodes)

    suspended = job(cpu=4, spec={"suspend": True, "parallelism": 9})
    assert result(suspended) == result(deployment("gated", 9, 4, pod=GATES)) == (["Placed", "Placed"], 0)
    assert result(job(cpu=5, spec={"suspend": True}))[0] == ["Unplaced", "Placed"]
    before = records(growing(2), policy("Single"), job(cpu=4, spec={"suspend": True}), deployment(replicas=4))
    assert result(job(cpu=4, spec={"suspend": False}), *before) == (["Placed", "Placed"], 1)


@pytest.mark.parametrize("nodes", [3, 1])
def test_a_record_adds_no_node_to_a_group_that_has_changed(nodes):
    world = policy("Duplicate"), deployment(replicas=3, cpu=3)
    before = records(cluster("a", 4, nodes, maxNodes=4), *world)
    assert plan(cluster("a", 16, 1, maxNodes=4), *world, *before).new_nodes == ()
    assert records(cluster("a", 4, nodes, maxNodes=4), *world, *before) == before


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize(
    ("id_", "joined"),
    [
        (f"eks-general-{UUID}", member("ip-10-0-0-1.ec2.internal")),
        (
            "eksctl-prod-nodegroup-general-NodeGroup-1A2B",
            member("n", pool="", labels={"alpha.eksctl.io/nodegroup-name": "general"}),
        ),
        ("aks-general-12345678-vmss", member("aks-general-12345678-vmss00000a", pool="")),
        (
            "https://example.com/projects/p/zones/z/instanceGroups/gke-prod-gen-1a2b3c4d-grp",
            member("gke-prod-gen-1a2b3c4d-x9z8"),
        ),
        ("MachineDeployment/default/general", member("general-7d9f8-abcde", pool="")),
        ("general.prod.example.com", member("i-0abc", pool="", labels={"kops.k8s.io/instancegroup": "general"})),
    ],
)
def test_ceilings_come_from_the_autoscalers_status(id_, joined, is_text):
    snapshot = seen(joined, member("other", 1, "fixed"), status((id_, 5), is_text=is_text))
    (state,) = plan(BARE, snapshot).node_groups
    assert (room(snapshot), state.name, state.source) == (5, "general", "cluster-autoscaler")


@pytest.mark.parametrize(
    ("reported", "declared", "expected"),
    [
        (status(("general", 5)), growing(2), 2),
        (status(("general", 5)), cluster("a", 4), 5),
        (status(("general", 5, "Backoff")), BARE, 1),
        (status(("general", 5, "Backoff"), is_text=True), growing(9), 1),
        (status(("general", 5), time="2027-03-01 10:00:00 +0000 UTC"), BARE, 1),
        (status(("general", 5), namespace="tenant"), BARE, 1),
    ],
)
def test_a_declared_ceiling_wins_and_a_group_in_trouble_does_not_grow(reported, declared, expected):
    assert room(seen(member("n1"), reported), declared) == expected


def test_one_scaling_group_that_is_declared_zone_by_zone_has_one_ceiling():
    declared = cluster("a", groups=[group(4, 1, zone, labels={ZONE: zone}) for zone in "xy"])
    snapshot = seen(*(member(zone, labels={ZONE: zone}) for zone in "xy"), status(("general", 7)))
    assert room(snapshot, declared) == 7


def test_a_group_that_has_gone_to_zero_is_remembered_until_its_autoscaler_drops_it():
    core, listed = member("c", 1, "core"), status((f"eks-general-{UUID}", 3))
    unknown = seen(core, listed)
    assert (room(unknown), len(warnings(plan(BARE, unknown), "UnknownNodeShape"))) == (0, 1)
    assert room(unknown, cluster("a", 4, 0)) == 3
    empty = seen(core, listed, earlier=seen(core, member("n1"), listed))
    assert (room(empty), room(seen(core, listed, earlier=empty))) == (3, 3)
    assert room(empty, cluster("a", "4500m", 0), cpu="4200m") == 0  # The remembered size is the exact one.
    assert room(empty, cluster("a", 16, 0)) == 12  # The machines have been replaced.
    assert room(seen(core, status(("core", 1)), earlier=empty)) == 0
    assert [room(seen(core, earlier=empty, later=later)) for later in (60, 3600)] == [3, 0]


def test_an_empty_zone_of_a_regional_pool_is_like_the_others():
    def url(zone, digest):
        return f"https://example.com/projects/p/zones/{zone}/instanceGroups/gke-prod-user-{digest}-grp"

    listed = status((url("x", "1111aaaa"), 1), (url("y", "2222bbbb"), 2))
    snapshot = seen(member("gke-prod-user-1111aaaa-abcd", labels={ZONE: "x"}), listed)
    assert room(snapshot, nodeSelector={ZONE: "y"}) == 2


def node_pool(limits=None, used=None, **template):
    spec = {"template": {"spec": template}, "limits": limits}
    return thing("NodePool", "default", spec, "karpenter.sh/v1", status={"resources": used})


def test_karpenters_limits_count_capacity_and_its_startup_taints_pass():
    starting = [{"key": "example.com/starting", "effect": "NoSchedule"}]
    joined = member("n1", "3900m", "", {"karpenter.sh/nodepool": "default"}, starting)
    joined["status"]["capacity"] = {"cpu": "4", "memory": "1Ti"}

    def added(limits):
        return room(seen(joined, node_pool(limits, {"cpu": "4", "nodes": "1"}, startupTaints=starting)), cpu=3)

    assert [added(limits) for limits in ({"cpu": "15900m"}, {"nodes": "2"}, {"cpu": "2"}, None)] == [2, 1, 0, 1000]


def machine_deployment(of="a", **capacity):
    notes = {"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "2"}
    notes |= {f"{CAPACITY}{key}": value for key, value in ({"cpu": "8", "memory": "32Gi"} | capacity).items()}
    return thing("MachineDeployment", "gpu", {"clusterName": of}, "cluster.x-k8s.io/v1beta2", annotations=notes)


def test_cluster_apis_annotations_describe_a_group_at_zero():
    described = machine_deployment(labels="pool=gpu,a=b", taints="gpu=yes:NoSchedule", maxPods="3")
    snapshot, tolerant = seen(member("c", 1), described), [{"key": "gpu", "value": "yes"}]
    assert (room(snapshot), room(snapshot, cpu=2, tolerations=tolerant, nodeSelector={"pool": "gpu"})) == (0, 6)


def test_another_clusters_machines_are_no_room_unless_they_were_dumped_for_this_one():
    objects = member("c", 1), machine_deployment("workload")
    assert (room(seen(*objects)), room(seen(*objects, last_heard=0))) == (0, 4)


def slow_node(minutes, pulling=0):
    def at(minute):
        return f"2027-03-01T10:{minute:02}:00Z"

    def waited(pod, made, **times):
        pod["metadata"]["creationTimestamp"] = at(made)
        pod["status"]["conditions"] = [
            {"type": k, "status": "True", "lastTransitionTime": at(t)} for k, t in times.items()
        ]
        return pod

    joined = member("n1")
    joined["metadata"]["creationTimestamp"] = at(minutes - 1)
    marks = {"namespace": "moorage-reserved", "labels": {"moorage.dev/component": "pull"}}
    (puller,) = pods(1, cpu=0, owner="DaemonSet/pull", metadata=marks)
    waited(puller, minutes, PodScheduled=minutes, Initialized=minutes + pulling)
    return joined, waited(pods(1)[0], 0, PodScheduled=minutes), puller, status(("general", 9))


def test_the_lead_time_is_learnt_from_nodes_and_pulls():
    def result(snapshot, **spec):
        found = plan(BARE, snapshot, booking(1, "r", day(2), **spec))
        return found.reservations[0].lead // 60, warnings(found, "ShortLeadTime")

    slow = seen(*slow_node(30, 10))
    assert [(state.node_seconds, state.pull_seconds) for state in plan(BARE, slow).node_groups] == [(1800, 600)]
    assert [result(seen(*slow_node(5))), result(slow), result(slow, prePull=["big"])] == [(30, []), (45, []), (60, [])]
    assert result(slow, nodeSelector={POOL: "other"}) == (30, [])
    assert result(seen(*slow_node(5), earlier=slow)) == (45, [])
    lead, (told,) = result(slow, leadTime="10m")
    assert (lead, "is 10m, and the nodes of a/general have taken 30m" in told) == (10, True)


def test_a_snapshot_keeps_what_the_one_before_it_knew(cli):
    for objects in ([member("n1")], []):
        dump = {"items": [member("c", 1, "core"), status(("general", 3)), *objects]}
        cli.run("snapshot", "--from-dump", "-", "--cluster", "a", "--out", "seen", stdin=json.dumps(dump))
    shown = cli.on("plan", [BARE, reservation(count=3, cpu=4)], "-f", "seen").out
    assert "a/general   0 of 3  cluster-autoscaler  4 cpu + 1Ti" in shown
    assert "a: 3 in general" in shown


ZONES = cluster("a", groups=[group(8, 1, zone, labels={ZONE: zone}) for zone in "xyz"])
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists"}


@pytest.mark.parametrize(
    ("pod", "homeless", "stranded"),
    [
        (even(ZONE), 2, 0),
        (even(ZONE, nodeTaintsPolicy="Honor"), 0, 0),
        (even(HOST, nodeTaintsPolicy="Honor") | {"tolerations": [UNREACHABLE | {"effect": "NoSchedule"}]}, 2, 0),
        ({"tolerations": [UNREACHABLE]}, 0, 2),
        ({"tolerations": [UNREACHABLE | {"effect": "NoExecute", "tolerationSeconds": 60}]}, 0, 0),
    ],
)
def test_a_drill_taints_the_nodes_that_it_loses(pod, homeless, stranded):
    outcome = lose_each(cycle(ZONES, policy(), deployment(replicas=6, pod=pod)), "zone")[0]
    assert [sum(s.amount for s in found) for found in (outcome.homeless, outcome.stranded)] == [homeless, stranded]


def test_a_full_scaling_group_whose_nodes_do_not_show_it_adds_none():
    listed = status(("prod-general-asg", 1), is_text=True)
    assert room(seen(member("n1", pool=""), listed), cluster("a", 4, 1)) == 1


def test_a_pool_at_zero_has_the_taints_that_its_autoscaler_names_now():
    taint, core = {"key": "ml", "effect": "NoSchedule"}, member("c", 1)

    def after(had, has):
        joined = member("n1", 4, "", {"karpenter.sh/nodepool": "default"}, had)
        before = seen(core, joined, node_pool({"nodes": "2"}, taints=had))
        return room(seen(core, node_pool({"nodes": "2"}, taints=has), earlier=before))

    assert (after([], [taint]), after([taint], [])) == (0, 2)


def test_a_machine_set_with_a_longer_name_is_not_in_the_group():
    other = member("n1", 16, "")
    other["metadata"]["annotations"] = {"cluster.x-k8s.io/owner-name": "gpu-large-5d8b2"}
    assert room(seen(other, machine_deployment()), cpu=16) == 1


def test_each_zone_of_a_declared_regional_pool_grows_unless_it_backs_off():
    def url(zone, digest):
        return f"https://example.com/projects/p/zones/{zone}/instanceGroups/gke-prod-general-{digest}-grp"

    listed = status((url("x", "1111aaaa"), 5, "Backoff"), (url("y", "2222bbbb"), 5))
    snapshot = seen(member("gke-prod-general-1111aaaa-abcd", labels={ZONE: "x"}), listed)
    assert [room(snapshot, growing(4), nodeSelector={ZONE: zone}) for zone in "xy"] == [1, 3]


def test_karpenter_adds_nodes_of_each_capacity_type_that_was_seen():
    key = "karpenter.sh/capacity-type"
    nodes = [member(kind, 4, "", {"karpenter.sh/nodepool": "default", key: kind}) for kind in ("spot", "on-demand")]
    assert room(seen(*nodes, node_pool({"nodes": "6"})), nodeSelector={key: "on-demand"}) == 3


def test_neither_one_nodes_daemon_nor_its_broken_device_is_on_the_next():
    debugging = daemon_set("d", pod={"nodeSelector": {"debug": "yes"}})
    nodes = member("n1", labels={"debug": "yes"}), member("n2")
    assert room(seen(*nodes, debugging, *pods(1, "n1", owner="DaemonSet/d")), growing(4)) == 3
    nodes = [
        member(f"n{gpus}", labels={"node.kubernetes.io/instance-type": "g5"}, **{"nvidia.com/gpu": gpus})
        for gpus in "01"
    ]
    assert plan(growing(4), seen(*nodes)).node_groups[0].sizes[0]["nvidia.com/gpu"] == 1
    assert len(plan(growing(4), seen(*nodes)).node_groups[0].sizes) == 1
