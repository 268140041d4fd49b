"""With every shortcut turned off, a plan and its records come out the same."""

import random

import pytest
from builders import HOST, ZONE, apart, cluster, decision, deployment, even, group, near, policy, seeds, thing

from moorage.engine.fit.constraints import registry
from moorage.engine.fit.constraints.node_filters import TaintToleration
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.manifests.placements import records_of

MODES = ["Weighted", "Capacity", "Pack", "Scored", "Single", "Duplicate"]


def random_world(dice):
    def groups():
        sizes = [(dice.choice([2, 4, 8]), dice.randint(0, 4)) for _ in "xy"]
        return [
            group(cpu, n, z, maxNodes=n + dice.choice([0, 2]), labels={ZONE: z})
            for z, (cpu, n) in zip("xy", sizes, strict=True)
        ]

    fleet = [
        cluster(f"c-{n}", groups=groups(), labels={"region": dice.choice("ab")}) for n in range(dice.randint(1, 5))
    ]
    rules = policy(dice.choice(MODES), spread=dice.choice([[], [{"topologyKey": "region"}]]))
    quota = thing("ResourceQuota", "q", {"hard": {"requests.cpu": "9"}}, "v1")
    return [*fleet, rules, *([quota] if dice.random() < 0.2 else [])]


def random_workloads(dice):
    def pod(name):
        other, key = f"w-{dice.randrange(6)}", dice.choice([HOST, ZONE])
        own = [apart(name), even(ZONE, app=name), {"nodeSelector": {ZONE: "x"}}]
        return dice.choice([{}] * 5 + own + [apart(other, key), near(other, key), even(key, app=other)])

    return [
        deployment(f"w-{n}", dice.randint(0, 9), cpu=dice.choice(["250m", 1, 3]), pod=pod(f"w-{n}")) for n in range(6)
    ]


def test_shortcuts_change_no_plan():
    for seed in seeds(120):
        dice = random.Random(seed)
        world, stored = random_world(dice), []
        for _ in range(2):
            objects = [*world, *random_workloads(dice), *stored]
            fast, plain = decision(*objects), decision(*objects, shortcuts=False)
            assert fast.plan == plain.plan, f"seed {seed}"
            stored = records_of(fast)
            assert stored == records_of(plain), f"seed {seed}"


def test_a_new_constraint_needs_only_its_class(monkeypatch):
    class FirstClusterOnly(TaintToleration):
        def allowed_nodes(self):
            return super().allowed_nodes() & (self._nodes.target_of == 0)

        def explain(self, target, room, wanted):
            return Obstacle(Why.PLUGIN, subject="the test")

    monkeypatch.setattr(registry, "CONSTRAINTS", [*registry.CONSTRAINTS, FirstClusterOnly])
    (found,) = decision(cluster("a", 4, 1), cluster("b", 4, 1), policy(), deployment(replicas=8)).plan.placements
    assert (found.targets, "1 refused by the test" in found.reason) == ({"a": 4}, True)


@pytest.mark.parametrize("mode", MODES)
def test_a_batch_of_like_workloads_gets_the_nodes_that_each_would_get_alone(mode):
    for seed in seeds(12):
        dice = random.Random(seed)
        width = dice.choice([None, 6])

        def groups(dice=dice, width=width):
            first, nodes = group(dice.choice([4, 16]), 3, "first", "8Gi"), width or dice.randint(0, 9)
            return [first, group(dice.choice([8, 32]), nodes, maxNodes=nodes + dice.choice([0, 0, 2]))]

        fleet = [cluster(f"c-{n}", groups=groups(), labels={"region": dice.choice("abc")}) for n in range(9)]
        spread = {"topologyKey": "region", "whenUnsatisfiable": dice.choice(["ScheduleAnyway", "DoNotSchedule"])}
        rules = policy(
            mode,
            spread=dice.choice([[], [spread]]),
            targets=dice.choice([{}, {"max": 2}, {"max": 4}]),
            preferences=[{"names": [f"c-{n}"], "weight": dice.choice([1, 1, 3, 5])} for n in range(9)],
        )
        sizes = dice.sample([0, "100m", "250m", 1, 3], 2)
        work = [deployment(f"w-{n}", dice.randint(1, 16), dice.choice(sizes)) for n in range(40)]
        objects = [*fleet, rules, *work, deployment("last", 5, "10m", pod=apart("w-1"))]
        assert records_of(decision(*objects)) == records_of(decision(*objects, shortcuts=False)), f"seed {seed}"
