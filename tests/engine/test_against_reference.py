"""The engine, with all its shortcuts, gives what the rule gives replica by replica."""

import random
from math import inf

import pytest
import reference
from builders import CORDONED, DRAINING, cluster, deployment, placed, plan, policy, record, seeds, shard, tenant

from moorage.engine.assign.division import batches, walk

PLUGINS = ["LeastLoaded", "MostLoaded", "LowestOrdinal", "HighestOrdinal", "EvenSpread"]
TAINTS = {"open": [], "cordoned": CORDONED, "drained": DRAINING}
DIVIDING = ["Weighted", "Capacity", "Pack", "Scored"]


@pytest.fixture(autouse=True, params=["as few", "as many"])
def _targets_count(request, monkeypatch):
    """The shortcuts for large fleets are tried on small ones too."""
    for module in (batches, walk) if request.param == "as many" else ():
        monkeypatch.setattr(module, "_FEW_TARGETS", 1)


def random_fleet(dice, scale):
    on_shards, plain = dice.random() < 0.6, dice.random() < 0.4
    targets, objects = [], []
    for number in range(dice.randint(1, 12 if scale < 10 else 7)):
        zone = dice.randrange(3)
        labels = {"zone": f"z{zone}", "rack": f"z{zone}-{dice.randrange(2)}", "vendor": dice.choice("ab")}
        target = reference.Target(f"t-{number}", 0, 0, {} if dice.random() < 0.05 else labels)
        target.state = dice.choices(list(TAINTS), [12, 1, 1])[0]
        if not plain:
            target.weight, target.tier = dice.choice([0, 1, 1, 1, 2, 3, 7, 100]), dice.choice([0, 0, 0, 1])
            target.min = dice.choice([0, 0, 0, dice.randint(0, 2 * scale)])
            target.max = dice.choice([inf, inf, target.min + dice.randint(0, 4 * scale)])
        if on_shards:
            target.capacity = target.warm = dice.choice([4 * scale, 10 * scale, dice.randint(1, 10 * scale)])
            target.used = dice.choice([0, dice.randint(0, target.capacity)])
            target.soft = dice.choice([inf, inf, dice.randint(0, target.capacity)])
            soft = {} if target.soft == inf else {"softLimit": target.soft}
            taints = TAINTS[target.state]
            objects.append(
                shard(target.name, target.capacity, labels=target.labels, used=target.used, taints=taints, **soft)
            )
        else:
            cpu, nodes, more = dice.randint(1, 3 * scale), dice.randint(1, 3), dice.choice([0, 0, 2])
            target.capacity, target.warm, target.per_node = cpu * (nodes + more), cpu * nodes, cpu
            fields = {"maxNodes": nodes + more, "extra": {"pods": 10**6}, "taints": TAINTS[target.state]}
            objects.append(cluster(target.name, cpu, nodes, labels=target.labels, **fields))
        targets.append(target)
    return targets, objects, tenant if on_shards else deployment


def random_policy(dice, targets, modes):
    def plugins():
        return [(name, dice.randint(1, 3)) for name in dice.sample(PLUGINS, dice.choice([0, 0, 0, 1, 1, 2]))]

    def uses(chosen):
        return [
            {"name": n, "weight": w, "args": {"topologyKey": "zone"} if n == "EvenSpread" else {}} for n, w in chosen
        ]

    keys = dice.choice(
        [[], [], ["zone"], ["zone"], ["moorage.dev/target"], ["zone", "rack", "moorage.dev/target"], ["zone", "vendor"]]
    )
    rules = reference.Policy(
        mode=dice.choice(modes),
        spread=[(key, dice.choice([1, 1, 1, 2, 5]), dice.random() < 0.25) for key in keys],
        score=plugins(),
        remove=plugins(),
        max_targets=dice.choice([inf, inf, inf, dice.randint(1, 4)]),
        partial=dice.random() < 0.9,
    )
    when = {True: "DoNotSchedule", False: "ScheduleAnyway"}
    return rules, policy(
        rules.mode,
        partial=rules.partial,
        targets={} if rules.max_targets == inf else {"max": rules.max_targets},
        spread=[
            {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": when[hard]} for key, skew, hard in rules.spread
        ],
        plugins={"score": uses(rules.score), "remove": uses(rules.remove)},
        preferences=[
            {
                "names": [t.name],
                "weight": t.weight,
                "min": t.min,
                "tier": t.tier,
                "max": None if t.max == inf else t.max,
            }
            for t in targets
        ],
    )


@pytest.mark.parametrize(
    ("scale", "many", "count"), [(3, batches.MANY, 700), (3, 2, 500), (25, 2, 200), (80, batches.MANY, 40)]
)
def test_growing_and_shrinking(monkeypatch, scale, many, count):
    monkeypatch.setattr(batches, "MANY", many)
    for seed in seeds(count):
        dice = random.Random(f"{scale} {many} {seed}")
        targets, fleet, build = random_fleet(dice, scale)
        rules, the_policy = random_policy(dice, targets, DIVIDING)
        holders = dice.sample(targets, min(dice.randint(0, len(targets)) * dice.randrange(2), rules.max_targets))
        previous = {target.name: dice.randint(1, 6 * scale) for target in holders}
        workload = build("w", wanted := dice.randint(1, 15 * scale))

        got = placed(*fleet, the_policy, workload, record(workload, previous))

        settled, stranded = reference.divide(targets, rules, wanted, previous)
        assert (got.stranded, got.unplaced) == (stranded, wanted - sum(settled.values()) - stranded), seed
        if stranded:
            assert all(
                settled.get(t, 0) <= n <= max(settled.get(t, 0), previous.get(t, 0)) for t, n in got.targets.items()
            )
        else:
            assert got.targets == settled, seed


def test_whole_copies():
    for seed in seeds(500):
        dice = random.Random(seed)
        targets, fleet, build = random_fleet(dice, 3)
        rules, the_policy = random_policy(dice, targets, ["Single", "Duplicate"])
        replicas = dice.randint(1, 8)

        got = placed(*fleet, the_policy, build("w", replicas))

        assert (got.targets, got.unplaced) == reference.duplicate(targets, rules, replicas), seed


def test_a_burst_of_workloads_shares_one_ledger():
    for seed in seeds(150):
        dice = random.Random(seed)
        targets, fleet, build = random_fleet(dice, 4)
        rules, the_policy = random_policy(dice, targets, DIVIDING)
        rules.partial = the_policy["spec"]["partial"] = True
        sizes = [dice.randint(1, 9) for _ in range(12)]

        got = plan(*fleet, the_policy, *(build(f"w-{number}", size) for number, size in enumerate(sizes)))

        for placement, size in zip(got.placements, sizes, strict=True):
            expected, _ = reference.divide(targets, rules, size, {})
            assert placement.targets == expected, seed
            for target in targets:
                target.used += expected.get(target.name, 0)


@pytest.mark.parametrize("mode", DIVIDING)
@pytest.mark.parametrize(
    "spread",
    [
        [],
        [{"topologyKey": "zone"}],
        [{"topologyKey": "zone", "maxSkew": 3}],
        [{"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}],
        [{"topologyKey": "zone"}, {"topologyKey": "moorage.dev/target"}],
    ],
)
@pytest.mark.parametrize(
    "limits", [{}, {"targets": {"max": 7}}, {"preferences": [{"names": ["s-1", "s-2"], "tier": 1}]}]
)
def test_millions_of_replicas_cost_no_loop_over_them(mode, spread, limits):
    if (mode == "Pack" or "targets" in limits) and spread and spread[0].get("maxSkew"):
        spread = [{"topologyKey": "moorage.dev/target"}]  # A wider skew is a documented exception for these.
    # Replica by replica, these would take days.
    fleet = [shard(f"s-{n}", 10**8 + n, used=n * 10**5, labels={"zone": f"z{n % 3}"}) for n in range(20)]
    the_policy = policy(mode, spread=spread, **limits)

    grown = placed(*fleet, the_policy, tenant("t", 250_000_001))
    shrunk = placed(*fleet, the_policy, tenant("t", 7_000_000), record(tenant("t"), grown.targets))

    assert (sum(grown.targets.values()), sum(shrunk.targets.values())) == (250_000_001, 7_000_000)
