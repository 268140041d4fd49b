from dataclasses import dataclass

import pytest
from builders import cluster, deployment, placed, policy, record, shard, tenant

import moorage
from moorage.engine.plugins import registry


@dataclass
class Fixed:
    answers: dict[str, float]

    def score(self, demand, targets):
        return (self.answers[name] for name in targets.names)

    removal_score = score


@dataclass
class Only:
    name: str

    def admits(self, demand, targets):
        return [name == self.name and demand.name == "t" for name in targets.names]


class Mute:
    def score(self, demand, targets):
        return []


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(
        registry, "_installed", lambda: {kind.__name__: lambda k=kind: k for kind in (Fixed, Only, Mute)}
    )


SHARDS = [shard("s-1"), shard("s-2"), shard("s-10")]


def fixed(*values, weight=1):
    return {
        "name": "Fixed",
        "weight": weight,
        "args": {"answers": dict(zip(("s-1", "s-2", "s-10"), values, strict=True))},
    }


def scored(*objects, **plugins):
    return placed(*objects, policy("Scored", plugins=plugins)).targets


def test_scales_do_not_matter_and_weights_do():
    assert scored(*SHARDS, tenant(), score=[fixed(1e300, -1e308, 0), fixed(0, 0.001, 0, weight=2)]) == {"s-2": 1}
    assert scored(*SHARDS, tenant(), score=[fixed(9, 8, 0), fixed(0, 1, 2)]) == {"s-2": 1}


def test_normalising_loses_no_order():
    assert scored(*SHARDS, tenant(), score=[fixed(10**6, 10**6 + 1, 0), fixed(1, 1, 1)]) == {"s-2": 1}


def test_a_remove_plugin_names_the_target_that_loses():
    was = record(tenant(), {"s-1": 2, "s-2": 2, "s-10": 2})
    assert scored(*SHARDS, tenant("t", 3), was, remove=[fixed(2, 3, 1)]) == {"s-1": 1, "s-10": 2}


def test_a_filter_keeps_what_is_placed_and_is_named_in_the_reason():
    found = placed(
        *SHARDS,
        policy("Scored", plugins={"filter": [{"name": "Only", "args": {"name": "s-2"}}]}),
        tenant("t", 103),
        record(tenant(), {"s-1": 1}),
    )
    assert (found.targets, found.reason) == (
        {"s-1": 1, "s-2": 100},
        "0/3 shards fit: 2 refused by Only, 1 full (no free slots)",
    )


def test_the_built_in_plugins():
    fleet = [
        cluster("a", 4, hourlyCost=1), cluster("b", 16, hourlyCost=2), cluster("c", 16, labels={"tier": "gold"}),
    ]  # fmt: skip
    assert scored(*fleet, deployment(), score=[{"name": "Cheapest"}]) == {"b": 1}
    assert scored(
        *fleet, deployment(), score=[{"name": "PreferLabels", "args": {"matchLabels": {"tier": "gold"}}}]
    ) == {"c": 1}
    assert scored(*SHARDS, tenant(), score=[{"name": "HighestOrdinal"}]) == {"s-10": 1}
    busy = [shard("s-1", used=80), shard("s-2", used=79)]
    assert scored(*busy, tenant("t", 3), filter=[{"name": "MaxLoad", "args": {"percent": 80}}]) == {"s-2": 3}


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"score": [{"name": "leastloded"}]}, 'unknown plugin "leastloded". Did you mean "LeastLoaded"'),
        ({"score": [{"name": "LeastLoaded", "args": {"x": 1}}]}, 'args.x: unknown field "x"'),
        ({"score": [{"name": "Mute", "args": {"x": 1}}]}, 'args.x: unknown field "x"'),
        ({"filter": [{"name": "Only", "args": {"name": "a", "nmae": "b"}}]}, 'Did you mean "name"'),
        ({"filter": [{"name": "Only", "args": {"name": 4}}]}, "expected text"),
        ({"filter": [{"name": "Only"}]}, 'the required field "name" is missing'),
        ({"filter": [{"name": "Cheapest"}]}, "not a filter plugin. List it under score or remove"),
        ({"remove": [{"name": "EvenSpread", "args": {"maxSkew": 0}}]}, "0 is too small"),
    ],
)
def test_a_policy_is_checked_when_it_is_read(plugins, message):
    with pytest.raises(moorage.InputError, match=message):
        moorage.load(policy(plugins=plugins))


@pytest.mark.parametrize(
    ("use", "message"),
    [({"name": "Mute"}, "one finite answer"), ({"name": "Fixed", "args": {"answers": {}}}, "KeyError")],
)
def test_a_failing_plugin_is_named(use, message):
    with pytest.raises(moorage.PluginError, match=f"{use['name']}.*{message}"):
        scored(*SHARDS, tenant(), score=[use])
