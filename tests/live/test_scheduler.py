import random
from collections import Counter

import pytest
from builders import ZONE, apart, container, even, policy, seeds, thing
from clusters import eventually
from differential import single_pods, whole_plan
from scheduling import KEY, nodes_for, settled, trial, workload


@pytest.mark.parametrize("seed", seeds(2))
def test_what_the_plan_places_gets_bound_and_what_it_refuses_stays_pending(fleet, seed):
    def run(command, objects):
        flags = "--yes --timeout 0" if command == "apply" else "--live"
        return fleet.run(f"{command} {flags} -o json", objects, clusters=fleet.clusters[:1]).json

    planned, bound, fits, forced = trial(seed, fleet.a, run, load=0.75)
    assert bound == planned > 20
    assert forced == fits < 40


def test_each_constraint_lets_through_as_many_pods_as_kube_scheduler_does(fleet):
    api, mark = fleet.a, fleet.a.namespace
    rules = {
        "selector": {"nodeSelector": {KEY: mark, ZONE: "nowhere"}},
        "affinity": apart("affinity") | {"nodeSelector": {KEY: mark, ZONE: "x"}},
        "taint": {"tolerations": []},
        "host": apart("host"),
        "zone": apart("zone", ZONE),
        "spread": even(ZONE, app="spread", minDomains=4, skew=2),
        "port": {"containers": [container(0, ports=[{"containerPort": 80, "hostPort": 8099}])]},
    }
    nodes = list(nodes_for(random.Random(0), mark))[:5]
    objects = [workload(name, 8, 10, 10, mark, rule) for name, rule in rules.items()]
    api.create(thing("Namespace", mark, api="v1"), *nodes)
    try:
        eventually(lambda: all(len(node["spec"]["taints"]) == 1 for node in api.list("Node", labels=f"{KEY}={mark}")))
        found = fleet.run("plan --live -o json", [policy(), *objects], clusters=fleet.clusters[:1]).json["placements"]
        api.create(*objects)
        bound = Counter(pod["metadata"]["labels"]["app"] for pod in settled(api, 56) if "nodeName" in pod["spec"])
        planned = {placement["workload"]["name"]: 8 - placement["unplaced"] for placement in found}
        assert planned == {name: bound[name] for name in rules}
        assert planned == {"selector": 0, "affinity": 2, "taint": 0, "host": 5, "zone": 3, "spread": 6, "port": 5}
    finally:
        for name in api.names("Deployment"):
            api.delete("Deployment", name)
        for node in nodes:
            api.delete("Node", node["metadata"]["name"])


@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.slow
def test_a_single_pod_with_any_mix_of_rules_is_placed_exactly_if_kube_scheduler_binds_it(fleet, seed):
    verdicts = single_pods(seed, fleet.a)
    assert [(pod, placed.reason) for pod, placed, is_bound in verdicts if is_bound == bool(placed.unplaced)] == []
    assert {is_bound for *_, is_bound in verdicts} == {True, False}


def test_a_plan_with_every_rule_is_bound(fleet):
    def apply(objects):
        return fleet.run("apply --yes --timeout 0 -o json", objects, clusters=fleet.clusters[:1]).json

    planned, pending = whole_plan(1, fleet.a, apply, load=0.7)
    # The scheduler breaks ties by chance, which may strand the odd pod.
    assert (planned > 20, pending.total() <= planned // 10) == (True, True), pending
