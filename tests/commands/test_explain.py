"""The causes and remedies that `explain` gives, and the costs that `plan` shows."""

from pathlib import Path

import pytest
from builders import cluster, deployment, near, policy, thing

SHOP = Path(__file__).parents[2] / "examples/shop"


def explained(cli, *objects):
    return cli.on("explain Deployment/web -o json", objects).json


def causes(cli, *objects):
    return {entry["name"]: entry["because"] for entry in explained(cli, *objects)["targets"]}


def test_the_spread_over_regions_is_named_where_it_decided(cli):
    found = cli.run("explain", "Deployment/web", "-f", SHOP, "-o", "json").json["targets"]
    most = max(found, key=lambda entry: entry["after"])
    assert "the spread over region" in most["because"]
    assert "score" not in most["because"]


def test_each_target_is_told_the_rule_that_set_its_count(cli):
    preferences = [{"names": ["heavy"], "weight": 3}, {"names": ["capped"], "max": 1}]
    rules = policy(preferences=preferences, targets={"names": ["heavy", "capped", "small", "plain"]})
    fleet = [cluster("heavy"), cluster("capped"), cluster("small", 2), cluster("plain"), cluster("other")]
    found = causes(cli, *fleet, rules, deployment(replicas=23))
    for name, words in {"heavy": "weight is 3", "capped": "max", "small": "cpu", "other": "not selected"}.items():
        assert words in found[name], found


def test_the_nodes_that_a_remedy_names_are_enough_and_no_fewer_are(cli):
    work = [policy(), deployment(replicas=13)]
    assert explained(cli, cluster("a", 4), *work)["remedies"] == ["let a have at least 3 more nodes in general"]
    assert [cli.on("plan", [cluster("a", 4, nodes), *work]).status for nodes in (3, 4)] == [3, 0]


@pytest.mark.parametrize(
    ("objects", "remedy"),
    [
        ([deployment(cpu=5)], "lower its cpu request"),
        ([deployment(pod=near("cache"))], "run the pods that it must be near on a"),
        ([deployment(), thing("ResourceQuota", "q", {"hard": {"pods": 0}}, "v1")], "raise the quota on a"),
    ],
)
def test_a_remedy_suits_the_obstacle(cli, objects, remedy):
    (found,) = explained(cli, cluster("a", 4), policy(), *objects)["remedies"]
    assert found.startswith(remedy)


def test_a_plan_shows_each_clusters_cost_before_and_after(cli):
    fleet = [cluster("a", 4, 2, maxNodes=9, hourlyCost=0.5), cluster("b", 4, 1)]
    objects = [*fleet, policy(), deployment(replicas=24)]
    usage = {entry["target"]: entry for entry in cli.on("plan -o json", objects).json["usage"]}
    assert [usage["a"][when]["hourlyCost"] for when in ("before", "after")] == [1.0, 2.5]
    assert (usage["b"]["after"]["hourlyCost"], usage["b"]["unpricedNodes"]) == (None, 1)
    assert "1.00 → 2.50" in cli.on("plan", objects).out
