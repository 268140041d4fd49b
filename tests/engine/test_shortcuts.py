"""With every shortcut turned off, a plan and its records come out the same."""

import random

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
