import random

import pytest
from builders import (
    ZONE,
    apart,
    cluster,
    cycle,
    daemon_set,
    database,
    deployment,
    group,
    on,
    plan,
    policy,
    record,
    records,
    reservation,
    seeds,
    shard,
    tenant,
)
from engine.test_observed import LONG_AGO, node, pods, seen

from moorage.engine.rehearsing.drill import lose_each

REGION = "topology.kubernetes.io/region"


def losses(cli, objects, key="cluster"):
    """For each loss: the homeless, the stranded, the short reservations and the remedy."""
    done = cli.on("drill", objects, "--lose", key, "-o", "json")
    assert done.status == (0 if all(loss["survivable"] for loss in done.json["losses"]) else 3)
    return {
        loss["name"]: {
            field: {
                entry.get("name") or f"{entry['cluster']}/{entry['group']}": entry["count"] for entry in loss[field]
            }
            for field in ("homeless", "stranded", "reservations", "remedy")
            if loss[field]
        }
        for loss in done.json["losses"]
    }


def zonal(name, cpu=4):
    return cluster(name, groups=[group(cpu, name=zone, labels={ZONE: zone}) for zone in "xy"])


def test_surviving_room_is_counted_once_and_the_remedy_is_enough(cli):
    apps = [policy(), deployment("one", 8), deployment("two", 8)]
    assert losses(cli, [cluster("a", 4, 3), cluster("b", 4, 4), *apps]) == {
        "a": {},
        "b": {"homeless": {"two": 4}, "remedy": {"a/general": 1}},
    }
    assert losses(cli, [cluster("a", 4, 3, maxNodes=4), cluster("b", 4, 4), *apps]) == {"a": {}, "b": {}}


def test_the_remedy_leaves_room_for_daemons_and_names_the_group_that_suits(cli):
    groups = [group(4, name="plain"), group(4, 0, name="fast", labels={"disk": "ssd"})]
    fast = deployment(replicas=4, pod={"nodeSelector": {"disk": "ssd"}})
    objects = [cluster("a", groups=[group(8, labels={"disk": "ssd"})]), cluster("b", groups=groups), policy()]
    assert losses(cli, [*objects, fast, daemon_set()])["a"] == {"homeless": {"web": 4}, "remedy": {"b/fast": 2}}


def test_no_nodes_are_proposed_where_the_policy_is_the_limit(cli):
    assert losses(cli, [cluster("a"), cluster("b"), on("a"), deployment()])["a"] == {"homeless": {"web": 1}}


def test_a_zone_takes_its_nodes_out_of_clusters_that_span_zones(cli):
    assert losses(cli, [zonal("a"), policy(), deployment(replicas=4)], "zone") == {"x": {}, "y": {}}
    found = losses(cli, [zonal("a"), policy(), deployment(replicas=6)], ZONE)
    assert found["x"] == {"homeless": {"web": 2}, "remedy": {"a/y": 1}}
    assert losses(cli, [zonal("a"), cluster("b", 2), policy("Pack"), deployment(replicas=6)], ZONE)["x"] == {}


def test_others_pods_in_a_lost_zone_take_room_too(cli):
    nodes = [node(f"n{zone}", 4, labels={ZONE: zone}) for zone in "xy"]
    snapshot = seen("a", *nodes, *pods(3, "nx", owner="StatefulSet/theirs"), *pods(2, "ny", owner="Deployment/web"))
    found = losses(cli, [snapshot, policy(), deployment(replicas=2)], ZONE)
    assert found["y"]["homeless"] == {"web": 1}


def test_what_cannot_move_is_stranded(cli):
    fleet = [cluster("a"), cluster("b"), policy("Single")]
    held = deployment(annotations={"moorage.dev/hold": "true"})
    assert losses(cli, [*fleet, database(), held, record(held, {"a": 1})]) == {
        "a": {"stranded": {"web": 1}},
        "b": {"stranded": {"db": 3}},
    }
    assert losses(cli, [*fleet, database(annotations={"moorage.dev/movable": "true"})]) == {"a": {}, "b": {}}
    assert losses(cli, [zonal("a"), policy(), database(replicas=2)], ZONE)["x"] == {"stranded": {"db": 1}}


def test_a_failover_takes_held_room_and_the_reservation_falls_short(cli):
    objects = [
        cluster("a", 4),
        cluster("b", 4),
        policy(),
        deployment(replicas=2),
        reservation(count=3, targets={"names": ["b"]}),
    ]
    assert losses(cli, objects)["a"] == {"reservations": {"r": 1}, "remedy": {"b/general": 1}}


def test_what_was_held_for_a_lost_region_is_not_missed(cli):
    fleet = [cluster(name, labels={REGION: name}) for name in "ab"]
    assert losses(cli, [*fleet, reservation(per=REGION)], "region") == {"a": {}, "b": {}}


def test_shards_are_lost_too(cli):
    objects = [shard("s-1", 3), shard("s-2", 4), policy("Scored"), tenant(replicas=4)]
    assert losses(cli, objects) == {"s-1": {}, "s-2": {"homeless": {"t": 1}}}


def test_a_label_that_nothing_has_is_an_error(cli):
    done = cli.on("drill", [cluster("a", labels={"site": "x"})], "--lose", "sight")
    assert (done.status, 'Did you mean "site"?' in done.err) == (1, True)


def test_a_fleet_that_is_short_already_fails_the_drill(cli):
    done = cli.on("drill", [cluster("a"), policy(), deployment(cpu=500)], "--lose", "cluster", "-o", "markdown")
    assert (done.status, "short before any loss" in done.out) == (3, True)


@pytest.mark.parametrize("seed", seeds(40))
def test_a_drill_says_what_a_plan_after_that_failure_says_and_changes_nothing(seed):
    dice = random.Random(seed)
    sizes = {name: (dice.randint(2, 8), dice.randint(1, 3)) for name in "abc"}
    mode = dice.choice(["Weighted", "Capacity", "Pack", "Scored"])
    apps = [policy(mode, failover={"after": "1m"}), *(deployment(f"w{n}", dice.randint(1, 4)) for n in range(4))]
    fleet = [cluster(name, *size) for name, size in sizes.items()]
    decided, stored = cycle(*fleet, *apps), records(*fleet, *apps)
    outcomes = lose_each(decided, "cluster")
    for outcome in outcomes:
        down = [cluster(n, *size, down_since=LONG_AGO if n == outcome.name else None) for n, size in sizes.items()]
        after, before = (
            sum(p.unplaced + p.stranded for p in found.placements)
            for found in (plan(*down, *apps, *stored), decided.plan)
        )
        assert sum(found.amount for found in outcome.homeless) == after - before
    assert lose_each(decided, "cluster") == outcomes


def fitting(cli, objects, name="web"):
    found = cli.on("fit", objects, name, "-o", "json").json
    return [
        room and (room["count"], {t["name"]: t["replicas"] for t in room["targets"] if t["replicas"]})
        for room in (found["replicas"], found["instances"])
    ]


def test_fit_counts_what_others_and_reservations_leave(cli):
    objects = [cluster("a", 10), cluster("b", 4, maxNodes=2), policy(), deployment(replicas=4), deployment("other", 2)]
    objects.append(reservation(count=3, targets={"names": ["a"]}))
    assert fitting(cli, objects)[0] == (9, {"a": 4, "b": 5})
    assert fitting(cli, objects)[1][0] == 2
    for replicas, fits in ((13, True), (14, False)):
        assert plan(*objects[:3], deployment(replicas=replicas), *objects[4:]).fits == fits


def test_whole_copies_grow_alike_where_they_are(cli):
    objects = [cluster("a", 10), cluster("b", 5), policy("Duplicate"), deployment(replicas=2)]
    assert fitting(cli, objects) == [(3, {"a": 3, "b": 3}), (1, {"a": 2, "b": 2})]


def test_an_instance_is_all_that_stays_together(cli):
    objects = [
        cluster("a", 10),
        cluster("b", 9),
        policy("Single", together="Namespace"),
        deployment(replicas=2),
        database(),
    ]
    assert fitting(cli, objects)[1] == (2, {"a": 5, "b": 5})


def test_fit_names_what_runs_out_and_takes_a_dry_run(cli):
    trial = deployment(pod=apart(), annotations={"moorage.dev/dry-run": "true"})
    done = cli.on("fit", [cluster("a", nodes=3), policy(), trial], "web")
    assert ("Room for 3 more replicas" in done.out, "limited by pod anti-affinity" in done.out) == (True, True)


def test_fit_refuses_what_has_no_count_or_no_policy(cli):
    assert "once on each node" in cli.on("fit", [cluster("a"), policy(), daemon_set()], "logs").err
    assert "no policy selects it" in cli.on("fit", [cluster("a"), deployment()], "web").err
