import random

import pytest
from builders import cluster, deployment, policy, record, seeds, shard, tenant


def rebalanced(cli, objects, most, *args):
    done = cli.on("plan", objects, "--rebalance", "--max-moves", most, "-o", "json", *args)
    return {p["workload"]["name"]: {t["name"]: t["replicas"] for t in p["targets"]} for p in done.json["placements"]}


def standing(**counts):
    apps = [deployment(name, sum(found.values())) for name, found in counts.items()]
    return [*apps, *(record(app, found) for app, found in zip(apps, counts.values(), strict=True))]


def test_the_most_lopsided_comes_first_and_may_go_part_of_the_way(cli):
    objects = [*map(cluster, "abc"), policy(), *standing(mild={"a": 4, "b": 3, "c": 2}, wild={"a": 8, "b": 1})]
    assert rebalanced(cli, objects, 0) == {"mild": {"a": 4, "b": 3, "c": 2}, "wild": {"a": 8, "b": 1}}
    assert rebalanced(cli, objects, 3) == {"mild": {"a": 4, "b": 3, "c": 2}, "wild": {"a": 5, "b": 2, "c": 2}}
    assert rebalanced(cli, objects, 6) == {name: dict.fromkeys("abc", 3) for name in ("mild", "wild")}


def test_tenants_leave_the_busiest_shard_first(cli):
    homes = {f"t{number}": "s-1" if number < 5 else "s-2" for number in range(13)}
    objects = [shard("s-1", 10), shard("s-2", 10), shard("s-3", 10), policy("Scored"), *map(tenant, homes)]
    objects += [record(tenant(name), {home: 1}) for name, home in homes.items()]
    moved = [homes[name] for name, found in rebalanced(cli, objects, 2).items() if homes[name] not in found]
    assert moved == ["s-2", "s-2"]


def test_a_drain_is_not_held_to_the_budget(cli):
    objects = [*map(cluster, "ab"), policy(), *standing(web={"a": 4})]
    assert rebalanced(cli, objects, 1, "--drain", "a") == {"web": {"b": 4}}


def test_a_budget_needs_a_rebalance(cli):
    assert cli.on("plan", [cluster("a")], "--max-moves", 1).status == 2


@pytest.mark.parametrize("seed", seeds(30))
def test_no_more_move_than_the_budget_and_none_is_lost(cli, seed):
    dice = random.Random(seed)
    before = {f"w{n}": {name: dice.randint(1, 4) for name in dice.sample("abcd", 2)} for n in range(4)}
    objects = [*(cluster(name, 16) for name in "abcd"), policy(dice.choice(["Weighted", "Capacity", "Pack", "Scored"]))]
    after = rebalanced(cli, objects + standing(**before), most := dice.randint(1, 6))
    assert {w: sum(found.values()) for w, found in after.items()} == {w: sum(f.values()) for w, f in before.items()}
    assert sum(max(0, n - after[w].get(t, 0)) for w, found in before.items() for t, n in found.items()) <= most
