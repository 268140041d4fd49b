"""An amendment decides as a whole plan would, or declines."""

from builders import as_list, cluster, container, decision, deployment, policy, records, started, thing

import moorage
from moorage.engine.cycle.incremental import IncrementalPlanner
from moorage.manifests.placements import records_of


def seen(*pods, name="a"):
    nodes = [{"names": ["n"], "allocatable": {"cpu": 4, "memory": "32Gi", "pods": 110}}]
    return thing("Snapshot", name, {"time": "2027-03-01T12:00:00Z", "nodes": nodes, "pods": list(pods)})


def pods(owner, requests, **fields):
    return {"namespace": "default", "owners": [owner], "requests": {"pods": 1} | requests, "nodes": {"n": 1}, **fields}


def test_it_declines_a_host_port_whose_use_was_not_charged():
    planner = IncrementalPlanner(*started(cluster("a"), policy(), seen(pods("Pod/other", {"hostPort:80/TCP": 1000}))))
    plain, bound = deployment(), deployment(pod={"containers": [container(ports=[{"hostPort": 80}])]})

    assert [planner.can_amend(*moorage.load(body).workloads.values()) for body in (plain, bound)] == [True, False]


def test_it_charges_a_sidecar_only_once():
    world = [cluster("a"), policy(), deployment()]
    planner = IncrementalPlanner(*started(*world, *records(*world), seen(pods("Deployment/web", {"cpu": "1500m"}))))
    again, now = moorage.load(as_list([deployment(), *records_of(planner.decision)])), planner.decision.options.now
    for _ in range(2):
        planner.amend(again.workloads, {}, again.records, now)
    small = moorage.load(deployment("small", 100, cpu="500m")).workloads
    assert planner.amend(small, {}, {}, now).plan.placements[0].targets == {"a": 5}


def test_an_amendment_changes_nothing_in_the_decision_before_it():
    planner = IncrementalPlanner(*started(cluster("a"), policy(), deployment(replicas=2)))
    first = planner.decision
    changed = moorage.load(as_list([deployment(replicas=3), thing("ConfigMap", "c", api="v1"), *records_of(first)]))
    before = records_of(first), dict(first.inputs.passive)
    second = planner.amend(changed.workloads, changed.passive, changed.records, first.options.now)
    assert second.plan.placements[0].targets == {"a": 3}
    assert (records_of(first), first.inputs.passive) == before


def test_it_declines_what_it_does_not_list():
    planner = IncrementalPlanner(*started(cluster("a"), policy(claim="r")))
    inputs = moorage.load(as_list([deployment(), thing("Widget", "w", api="example.com/v1")]))
    assert not planner.can_amend(*inputs.workloads.values())
    assert not planner.can_add(*inputs.passive.values())


def test_a_label_that_is_added_does_not_disown_an_operators_pods():
    marks = {"strimzi.io/cluster": "k", "strimzi.io/kind": "KafkaConnect", "strimzi.io/name": "k-connect"}
    spec = {
        "replicas": 1,
        "resources": {"requests": {"cpu": 3}},
        "template": {"pod": {"metadata": {"labels": {"team": "x"}}}},
    }
    fleet = [
        cluster("a"),
        cluster("b"),
        seen(name="b"),
        seen(pods("StrimziPodSet/k-connect", {"cpu": 3}, labels=marks)),
    ]

    (placement,) = decision(
        *fleet, policy("Single"), thing("KafkaConnect", "k", spec, "kafka.strimzi.io/v1beta2")
    ).plan.placements

    assert placement.previous == placement.targets == {"a": 1}
