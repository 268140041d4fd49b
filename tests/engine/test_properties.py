"""What holds for every plan, on random fleets with mixed pods, policies and faults."""

import copy
import random
from collections import Counter

import builders as make
from builders import CORDONED, DRAINING, HOST, ZONE, decision, seeds

from moorage.manifests.placements import records_of
from moorage.model.core.units import amounts, parse_quantity

MODES = ["Single", "Duplicate", "Weighted", "Capacity", "Pack", "Scored"]


def random_cluster(dice, name):
    groups = [
        make.group(
            dice.choice([2, 4, 8]),
            nodes := dice.randint(0, 3),
            f"g{number}",
            dice.choice(["4Gi", "16Gi"]),
            {"pods": dice.choice([4, 110])},
            maxNodes=nodes + dice.choice([0, 0, 2]),
            overhead={"cpu": dice.choice(["0", "100m"])},
            labels={ZONE: dice.choice("xyz"), "disk": dice.choice(["ssd", "ssd", "hdd"])},
        )
        for number in range(dice.randint(1, 3))
    ]
    return make.cluster(name, groups=groups, labels={"region": dice.choice("ab")})


def random_workload(dice, name):
    requests = {"cpu": dice.choice(["250m", "1", "1500m", "3"]), "memory": dice.choice(["128Mi", "1Gi", "3Gi"])}
    ports = [{"containerPort": 80, "hostPort": 80}] * (dice.random() < 0.1)
    rules = [make.apart(name), make.apart(name, ZONE), make.even(ZONE, app=name), make.even(ZONE, HOST, app=name)]
    other, key = f"w-{dice.randrange(4)}", dice.choice([HOST, ZONE])
    rules += [make.apart(other, key), make.near(other, key), make.even(key, app=other)]
    pod = dice.choice([{}] * 9 + rules + [{"nodeSelector": {"disk": "ssd"}}])
    pod = pod | {"containers": [make.container(resources={"requests": requests}, ports=ports)]}
    labels = {"policy": dice.choice("pq")}
    if dice.random() < 0.15:
        movable = {"moorage.dev/movable": "true"} if dice.random() < 0.5 else None
        return make.database(name, dice.randint(1, 3), pod=pod, labels=labels, annotations=movable)
    return make.deployment(name, dice.randint(0, 7), pod=pod, labels=labels)


def random_policy(dice, name, clusters):
    mode = dice.choice(MODES)
    return make.policy(
        mode,
        name,
        select=[{"labelSelector": {"matchLabels": {"policy": name}}}],
        priority=dice.randrange(2),
        partial=dice.random() < 0.85,
        together=dice.choice([None, None, "Policy"]) if mode in MODES[:2] else None,
        failover=dice.choice([None, {"after": "5m"}]),
        targets=dice.choice([{}, {}, {"max": 2}]),
        spread=dice.choice(
            [[], [], [{"topologyKey": "region", "whenUnsatisfiable": dice.choice(["ScheduleAnyway", "DoNotSchedule"])}]]
        ),
        preferences=dice.choice(
            [[], [{"names": [dice.choice(clusters)], **dice.choice([{"min": 2}, {"max": 2}, {"tier": 1}])}]]
        ),
    )


def random_world(dice):
    names = [f"c-{number}" for number in range(dice.randint(1, 4))]
    world = [random_cluster(dice, name) for name in names] + [random_policy(dice, name, names) for name in "pq"]
    world += [random_workload(dice, f"w-{number}") for number in range(dice.randint(1, 7))]
    if dice.random() < 0.2:
        world.append(make.thing("ResourceQuota", "q", {"hard": {"requests.cpu": dice.randint(2, 20)}}, "v1"))
    return world


def disturbed(dice, world):
    world = copy.deepcopy(world)
    names = [entry["metadata"]["name"] for entry in world if entry["kind"] == "Cluster"]
    for index, entry in enumerate(world):
        name, spec = entry["metadata"]["name"], entry["spec"]
        if dice.random() > 0.3:
            continue
        if entry["kind"] == "Cluster":
            fault = dice.randrange(4)
            if fault == 0:
                world[index] = random_cluster(dice, name)
            elif fault == 1:
                entry["status"] = make.cluster(name, down_since="2027-03-01T11:00:00Z")["status"]
            else:
                spec["taints"] = dice.choice([CORDONED, DRAINING, DRAINING])
        elif entry["kind"] == "PlacementPolicy":
            world[index] = random_policy(dice, name, names)
        elif "template" in spec and dice.random() < 0.6:
            spec["replicas"] = dice.randint(0, 9)
        elif "template" in spec:
            spec["template"] = random_workload(dice, name)["spec"]["template"]
    return world


def histories(count):
    """Worlds that are disturbed again and again, each with the records that it starts from and its decision."""
    for seed in seeds(count):
        dice = random.Random(seed)
        world, records = random_world(dice), []
        for step in range(3):
            decided = decision(*world, *records)
            yield (seed, step), world, records, decided
            world, records = disturbed(dice, world), records_of(decided)


def outcome(decided):
    return [(p.workload, p.state, p.targets, p.retiring, p.unplaced, p.stranded) for p in decided.plan.placements]


def test_no_node_is_overcommitted():
    charged = 0
    for case, world, _, decided in histories(150):
        groups = {
            (c["metadata"]["name"], g["name"]): g
            for c in world
            if c["kind"] == "Cluster"
            for g in c["spec"]["nodeGroups"]
        }
        taken = Counter()
        for record in records_of(decided):
            unnoted = 0
            for entry in record["spec"]["targets"] + record["spec"].get("retiring", []):
                for pods in entry.get("pods", []):
                    unnoted += pods["replicas"] - sum(pods.get("nodes", {}).values())
                    for node, count in pods.get("nodes", {}).items():
                        for resource, amount in quantities(pods["requests"]).items():
                            taken[entry["name"], node, resource] += count * amount
            out_of_reach = "retiring" in record["spec"] or any("status" in entry for entry in world)
            assert unnoted <= record["spec"].get("stranded", 0) or out_of_reach, case
        for (name, node, resource), amount in taken.items():
            group_name, number = node.partition("@")[0].split("-")
            group = groups[name, group_name]
            usable = quantities(group["allocatable"]).get(resource, 1000) - quantities(group["overhead"]).get(
                resource, 0
            )
            assert int(number) < group["maxNodes"], case
            assert amount <= usable, case
        charged += len(taken)
    assert charged > 1000


def quantities(resources):
    return amounts({name: parse_quantity(value) for name, value in resources.items()})


def test_planning_from_a_plans_own_records_changes_nothing():
    for case, world, before, decided in histories(250):
        if any("retiring" in record["spec"] for record in before):
            continue  # Their room is free only from the plan after the one that takes them away.
        records = records_of(decided)
        again = decision(*world, *records)
        assert outcome(again) == outcome(decided), case
        assert records_of(again) == records, case
        assert again.plan.new_nodes == decided.plan.new_nodes, case


def test_the_order_of_the_inputs_changes_nothing():
    for case, world, records, decided in histories(40):
        shuffled = random.Random(str(case)).sample(world + records, len(world + records))
        again = decision(*shuffled)
        assert (again.plan, records_of(again)) == (decided.plan, records_of(decided)), case


def test_growth_only_adds_and_shrinking_only_removes():
    for seed in seeds(200):
        dice = random.Random(seed)
        world, sign = random_world(dice), dice.choice([1, -1])
        for entry in world:
            entry["spec"].pop("preferences", None)  # A floor or a max may rightly demand a move.
        records = make.records(*world)
        for entry in world:
            if entry["spec"].get("replicas"):
                entry["spec"]["replicas"] = max(1, entry["spec"]["replicas"] + sign * dice.randint(0, 3))
        was_short = {record["spec"]["workload"]["name"] for record in records if "unplaced" in record["spec"]}
        for placement in make.plan(*world, *records).placements:
            before, after = Counter(placement.previous), Counter(placement.targets)
            assert after >= before if sign > 0 else (after <= before or placement.workload.name in was_short), seed


def test_a_replica_leaves_only_if_another_takes_its_place():
    for case, world, _, decided in histories(150):
        wanted = {entry["metadata"]["name"]: entry["spec"].get("replicas") for entry in world}
        for placement in decided.plan.placements:
            had, has = sum(placement.previous.values()), sum(placement.targets.values())
            assert has >= min(had, wanted[placement.workload.name]), case
            assert bool(placement.reason) or not (placement.unplaced or placement.stranded), case


def test_no_plan_of_new_workloads_breaks_a_required_affinity_or_anti_affinity():
    checked = Counter()
    for seed in seeds(300):
        world = random_world(random.Random(seed))
        zones = {
            (c["metadata"]["name"], g["name"]): g["labels"][ZONE]
            for c in world
            for g in c["spec"].get("nodeGroups", ())
        }
        domains = {}
        for record in make.records(*world):
            for entry in record["spec"]["targets"]:
                for node in Counter(entry.get("pods", [{}])[0].get("nodes")).elements():
                    name, target = record["spec"]["workload"]["name"], entry["name"]
                    domains.setdefault((name, HOST), []).append((target, node))
                    domains.setdefault((name, ZONE), []).append((target, zones[target, node.split("-")[0]]))
        for workload in (entry for entry in world if "template" in entry["spec"]):
            for rule, terms in workload["spec"]["template"]["spec"].get("affinity", {}).items():
                ((term,),) = terms.values()
                own, other = workload["metadata"]["name"], term["labelSelector"]["matchLabels"]["app"]
                here, there = (domains.get((name, term["topologyKey"]), []) for name in (own, other))
                if rule == "podAntiAffinity":
                    assert all(there.count(domain) == (own == other) for domain in here), seed
                elif own == other:
                    assert len(set(here)) == len({target for target, _ in here}), seed
                else:
                    assert set(here) <= set(there), seed
                checked[rule] += bool(here and there)
    assert min(checked.values()) > 10
