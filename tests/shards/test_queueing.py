"""The heap that places a crowd of Tenants must agree with the whole rule, as must charging them all at once."""

import random

from builders import CORDONED, DRAINING, ZONE, decision, policy, record, records, seeds, shard, tenant

from moorage.manifests.placements import records_of


def random_fleet(dice):
    objects, names = [], [f"s-{number}" for number in range(dice.randint(1, 12))]
    for name in names:
        capacity = dice.choice([1, 3, 6, 7, 12])
        oddity = dice.choice(
            [
                *[{}] * 4,
                {"softLimit": dice.randint(1, capacity)},
                {"taints": dice.choice([CORDONED, DRAINING, [{"key": "old", "effect": "PreferNoSchedule"}]])},
                {"load": {"endpoint": {"url": "https://shard.example"}}},
            ]
        )
        used = {} if "load" in oddity else {"used": dice.randint(0, capacity) // dice.randint(1, 3)}
        objects.append(shard(name, capacity, labels={ZONE: dice.choice("xy")}, **used, **oddity))
    for team in "ab":
        some = dice.sample(names, dice.randint(1, len(names)))
        oddity = dice.choice(
            [
                *[{}] * 3,
                {"targets": {"names": some}},
                {"targets": {"max": 1}},
                {"priority": 1},
                {"partial": False},
                {"spread": [{"topologyKey": ZONE}]},
                {"plugins": {"filter": [{"name": "MaxLoad", "args": {"percent": 50}}]}},
                {"plugins": {"score": [{"name": "MostLoaded"}]}},
                *(
                    {"preferences": [{"names": some, key: n}]}
                    for key in ("tier", "weight", "min", "max")
                    for n in (0, 2)
                ),
            ]
        )
        select = [{"labelSelector": {"matchLabels": {"team": team}}}]
        objects.append(policy(dice.choice(["Scored", "Scored", "Weighted", "Capacity"]), team, select=select, **oddity))
    for number in range(dice.randint(2, 30)):
        marks = {"moorage.dev/dry-run": "true"} if dice.random() < 0.05 else None
        replicas = dice.choice([1] * 8 + [0, 3])
        objects.append(tenant(f"t-{number}", replicas, labels={"team": dice.choice("aaab")}, annotations=marks))
        if dice.random() < 0.15:
            objects.append(record(objects[-1], {dice.choice(names): dice.randint(0, 2)}))
    return objects


def test_the_queue_places_as_the_plain_path_does():
    for seed in seeds(200):
        objects = random_fleet(random.Random(seed))
        assert decision(*objects).plan == decision(*objects, shortcuts=False).plan, f"seed {seed}"


def test_charging_all_slots_at_once_is_as_charging_them_in_turn():
    for seed in seeds(60):
        dice = random.Random(seed)
        objects = [body for body in random_fleet(dice) if body["kind"] != "Placement"]
        for body in [tenant("orphan"), *(body for body in objects if body["kind"] == "Tenant")]:
            *here, old = (f"s-{number}" for number in dice.sample(range(8), 3))
            retiring = [{"name": old, "replicas": 1}] * (dice.random() < 0.2)
            objects.append(record(body, {name: dice.randint(0, 2) for name in here}, retiring=retiring))
        assert decision(*objects).plan == decision(*objects, shortcuts=False).plan, f"seed {seed}"


def test_tenants_that_stay_come_out_as_if_each_were_decided():
    for seed in seeds(100):
        dice = random.Random(seed)
        objects = [body for body in random_fleet(dice) if body["kind"] != "Placement"]
        stored = records(*objects)
        shards = [body for body in random_fleet(dice) if body["kind"] == "Shard"] if seed % 2 else []
        later = [*shards, *(body for body in objects if not (shards and body["kind"] == "Shard")), *stored]
        fast, plain = decision(*later), decision(*later, shortcuts=False)
        assert (fast.plan, records_of(fast)) == (plain.plan, records_of(plain)), f"seed {seed}"
