import random

import pytest
from builders import (
    DRAINING,
    ZONE,
    apart,
    booking,
    claiming,
    cluster,
    container,
    cycle,
    day,
    deployment,
    plan,
    policy,
    record,
    records,
    reservation,
    seeds,
    thing,
    warnings,
)
from engine.test_observed import LONG_AGO, node, pods, seen

from moorage import InputError
from moorage.model.api.reservations import component_label
from moorage.model.core.objects import GROUP, Ref

USERS = {"claimants": {"podSelector": {"matchLabels": {"user": "yes"}}}}


def summary(*objects, **options):
    result = plan(*objects, **options)
    held = {r.reservation.name: (dict(r.targets), r.claimed, r.unplaced) for r in result.reservations}
    return held | {p.workload.name: dict(p.targets) for p in result.placements}


def reserved_pods(count, on="n1", ready=True, **fields):
    labels = {
        "moorage.dev/owner": Ref("default", "r", "Reservation", GROUP).digest,
        "moorage.dev/component": component_label(""),
    }
    found = pods(
        count, on, owner=f"ReplicaSet/r{ready}", metadata={"namespace": "moorage-reserved", "labels": labels}, **fields
    )
    for pod in found:
        pod["status"]["conditions"] += [{"type": "Ready", "status": "True"}] * (ready and bool(on))
    return found


def test_a_claim_beyond_the_booking_is_placed_as_usual():
    objects = [cluster("a", 4), cluster("b"), booking(targets={"names": ["a"]}), policy("Scored")]
    assert summary(*objects, deployment(replicas=7, **claiming())) == {"r": ({}, 4, 0), "web": {"a": 4, "b": 3}}


def test_claims_count_by_their_dominant_resource_summed_and_rounded_up():
    unit = {"unit": {"requests": {"cpu": 2, "memory": "2Gi"}}}
    hungry = {"containers": [container(0, resources={"requests": {"cpu": "100m", "memory": "3Gi"}})]}
    claimants = [deployment(pod=hungry, **claiming()), deployment("small", 3, "200m", **claiming())]
    assert summary(cluster("a"), booking(10, **unit), policy(), *claimants)["r"] == ({"a": 8}, 2, 0)


def test_a_claim_from_another_namespace_must_be_allowed():
    objects = [
        cluster("a", 4),
        policy(kind="ClusterPlacementPolicy", claim="default/r"),
        deployment(replicas=2, namespace="x"),
    ]
    assert warnings(plan(*objects, booking()), "ClaimRefused")
    assert summary(*objects, booking())["web"] == {}
    for claimants in ({"namespaces": ["x"]}, {"namespaceSelector": {"matchLabels": {"plan": "gold"}}}):
        home = thing("Namespace", "x", api="v1", labels={"plan": "gold"})
        assert summary(*objects, home, booking(claimants=claimants))["web"] == {"a": 2}
    assert (
        'did you mean "launch"'
        in warnings(plan(booking(4, "launch"), policy(), deployment(**claiming("lanch"))), "UnknownReservation")[0]
    )


def test_a_dry_run_previews_its_claim_and_takes_nothing():
    trial = deployment(replicas=2, annotations={"moorage.dev/claim": "r", "moorage.dev/dry-run": "true"})
    result = plan(cluster("a", 4), booking(), policy(), trial)
    assert (result.placements[0].preview, result.reservations[0].targets, result.reservations[0].claimed) == (
        {"a": 2},
        {"a": 4},
        0,
    )


def test_only_a_failover_goes_into_held_room_and_the_reservation_says_so():
    web, held = deployment(replicas=6), [cluster("b", 10), reservation(count=8)]
    earlier = [*records(*held), record(web, {"a": 6})]
    down = cluster("a", down_since=LONG_AGO)
    assert summary(*held, down, policy(failover={"after": "5m"}), web, *earlier) == {
        "r": ({"b": 4}, 0, 4),
        "web": {"b": 6},
    }
    assert summary(*held, cluster("a", taints=DRAINING), policy(), web, *earlier) == {
        "r": ({"b": 8}, 0, 0),
        "web": {"a": 4, "b": 2},
    }


def test_the_recorded_booking_wins_then_priority_then_the_earlier():
    early, late = booking(8, "early", day(2, 9)), booking(8, "late", day(2, 10))
    assert summary(cluster("a", 10), early, late)["early"][0] == {"a": 8}
    urgent = booking(8, "late", day(2, 10), priority=1)
    assert summary(cluster("a", 10), early, urgent)["late"][0] == {"a": 8}
    assert summary(cluster("a", 10), early, urgent, *records(cluster("a", 10), early))["early"][0] == {"a": 8}


def test_room_is_shared_in_time_window_by_window_and_lead_time_counts():
    def short(*objects):
        return sum(r.unplaced for r in plan(cluster("a", 10), *objects).reservations)

    assert short(booking(8, "s", day(3), priority=1), booking(8, "r", day(2), day(3, count=2))) == 0
    assert short(booking(5, "r", day(2, 9, 12)), booking(5, "s", day(2, 14, 17)), booking(5, "t", day(2, 9, 17))) == 0
    assert short(booking(8, "r", day(2, 9, 12)), booking(8, "s", day(2, 12, 17))) == 6
    assert short(booking(8, "r", day(2, 9, 12)), booking(8, "s", day(2, 12, 17), leadTime="0")) == 0
    assert short(booking(8, "r", day(2)), reservation(count=3, name="always")) == 1


def test_an_active_booking_shows_its_present_count_and_holds_its_highest():
    objects = [
        cluster("a", 10),
        booking(2, "r", day(1), day(1, 10, 13, count=3), day(9, count=8)),
        policy(),
        deployment(replicas=9),
    ]
    assert summary(*objects) == {"r": ({"a": 3}, 0, 0), "web": {"a": 2}}


@pytest.mark.parametrize(
    ("mode", "window", "held"), [("Booking", day(31, 12), 4), ("Booking", day(31, 13), 0), ("Headroom", day(2), 0)]
)
def test_only_a_booking_holds_ahead_and_only_for_thirty_days(mode, window, held):
    assert sum(summary(cluster("a"), reservation(mode, windows=[window]))["r"][0].values()) == held


def test_per_holds_the_count_for_each_value():
    clusters = [
        cluster(name, cpu, labels={ZONE: zone}) for name, cpu, zone in (("a", 2, "x"), ("b", 2, "x"), ("c", 1, "y"))
    ]
    assert summary(*clusters, cluster("unlabelled"), reservation(count=3, per=ZONE))["r"] == (
        {"a": 2, "b": 1, "c": 1},
        0,
        2,
    )


def test_node_floors_add_up_and_cost_whole_nodes():
    result = plan(
        cluster("a", 4, maxNodes=6, hourlyCost=2),
        reservation("Nodes", 3),
        reservation("Nodes", 4, "s", windows=[day(1)]),
    )
    assert [(dict(r.targets), r.unplaced, r.hourly_cost, r.idle_cost) for r in result.reservations] == [
        ({"a": 3}, 0, 6, None),
        ({"a": 3}, 1, 6, 30),
    ]


def test_rules_among_a_units_pods_hold_inside_each_unit():
    brokers, mirror = (
        deployment("broker", 3, pod=apart("broker")),
        reservation(count=2, unit={"workloads": [{"name": "broker"}]}),
    )
    assert summary(cluster("a", 2, 3), cluster("b", 100, 2), brokers, mirror)["r"] == ({"a": 2}, 0, 0)
    assert not warnings(plan(cluster("a", 2, 3), brokers, mirror), "Unselected")
    with pytest.raises(InputError, match="no workload in its namespace matches"):
        plan(mirror)


def test_a_reserved_workload_becomes_real_in_place_and_a_running_one_stays_real():
    reserved, fleet = (
        deployment(replicas=3, annotations={"moorage.dev/reserved": "true"}),
        [cluster("b", 4), policy("Single")],
    )
    result = plan(*fleet, reserved)
    assert (result.placements[0].state, result.usage[0].after["cpu"]) == ("Reserved", (0, 4000, 3000))
    assert summary(*fleet, cluster("a"), deployment(replicas=3), *records(*fleet, reserved))["web"] == {"b": 3}
    result = plan(*fleet, reserved, *records(*fleet, deployment(replicas=3)))
    assert (result.placements[0].state, len(warnings(result, "ReservedSkipped"))) == ("Placed", 1)


def test_observed_claimants_shrink_a_booking_and_reserved_pods_are_not_use():
    users = {"owner": "Pod/u", "metadata": {"labels": {"user": "yes"}}}
    snapshot = seen(
        "a",
        node("n1"),
        *pods(3, **users),
        *pods(2, "", phase="Pending", **users),
        *reserved_pods(6),
        *reserved_pods(4, ""),
    )
    result = plan(cluster("a", 10), snapshot, booking(10, **USERS))
    (held,) = result.reservations
    assert (held.targets, held.claimed, held.warm, held.unplaced, result.usage[0].after["cpu"]) == (
        {"a": 7},
        3,
        6,
        0,
        (3000, 10_000, 7000),
    )


def test_a_claim_goes_to_warm_units_first():
    objects = [cluster("a", 10), cluster("b", 10), reservation(count=4, divide="Weighted")]
    snapshots = [seen("a", node("n1"), *reserved_pods(2, ready=False)), seen("b", node("n1"), *reserved_pods(2))]
    assert summary(*objects, *snapshots, policy("Single"), deployment(replicas=2, **claiming()))["web"] == {"b": 2}


def test_units_that_find_no_node_for_minutes_go_elsewhere_or_go_on_asking():
    snapshot = seen("a", node("n1"), *reserved_pods(1), *reserved_pods(3, "", phase="Pending", since=LONG_AGO))
    assert summary(cluster("a", 10), cluster("b"), snapshot, reservation())["r"][0] == {"a": 1, "b": 3}
    (held,) = plan(cluster("a", 10), snapshot, reservation()).reservations
    assert (held.targets, held.stranded) == ({"a": 4}, 3)


def test_units_on_a_cluster_that_is_down_are_not_refilled_elsewhere():
    earlier = records(cluster("a"), reservation())
    assert summary(cluster("a", down_since=LONG_AGO), cluster("b"), reservation(), *earlier)["r"] == ({"a": 4}, 0, 0)


def test_a_quota_that_would_refuse_the_claimants_is_warned_about():
    quota = thing("ResourceQuota", "q", {"hard": {"requests.cpu": 3}}, "v1")
    result = plan(cluster("a"), quota, booking(**USERS))
    assert (result.reservations[0].targets, "only 3 of the 4" in warnings(result, "ClaimantQuota")[0]) == (
        {"a": 4},
        True,
    )


def test_a_missing_reservation_keeps_its_room_until_it_is_pruned():
    objects = [cluster("a", 10), policy(), deployment(replicas=10), *records(cluster("a", 10), reservation())]
    assert (summary(*objects)["web"], summary(*objects, prune=True)["web"]) == ({"a": 6}, {"a": 10})


def random_world(dice):
    objects = [
        cluster(f"c{n}", dice.choice([4, 6, 9]), dice.randint(1, 3), maxNodes=4, labels={ZONE: "xy"[n % 2]})
        for n in range(3)
    ]
    for name in "rst":
        mode = dice.choice(["Booking", "Booking", "Headroom", "Nodes"])
        spec = {
            "divide": dice.choice(["Pack", "Weighted", "Capacity", "Single"]),
            "per": dice.choice([None, None, ZONE]),
        }
        spec["windows"] = [
            day(dice.randint(1, 3), count=dice.choice([None, 2, 9])) for _ in range(dice.randint(mode == "Booking", 2))
        ]
        if dice.random() < 0.3:
            spec["unit"] = {
                "components": [
                    {"name": n, "replicas": 2, "template": {"spec": {"containers": [container()]}}} for n in "pq"
                ]
            }
        objects.append(reservation(mode, dice.randint(1, 8), name, cpu=dice.randint(1, 3), **spec))
    for number in range(4):
        marks = claiming(dice.choice("rst")) if dice.random() < 0.5 else {}
        objects.append(deployment(f"w{number}", dice.randint(1, 12), dice.randint(1, 3), **marks))
    return [*objects, policy(dice.choice(["Weighted", "Single", "Pack"]))]


@pytest.mark.parametrize("seed", seeds(80))
def test_no_node_is_overcommitted_and_a_plans_own_records_are_a_fixed_point(seed):
    objects = random_world(random.Random(seed))
    assert (cycle(*objects).ledger.free >= 0).all()
    assert summary(*objects, *records(*objects)) == summary(*objects) == summary(*reversed(objects))


def test_a_claimant_gets_its_booking_though_a_later_one_shares_the_room():
    objects = [cluster("a", 10), booking(10, "r", day(2)), booking(10, "s", day(20)), policy()]
    assert summary(*objects) == {"r": ({"a": 10}, 0, 0), "s": ({"a": 10}, 0, 0)}
    objects.append(deployment(replicas=8, **claiming()))
    expected = {"r": ({"a": 2}, 8, 0), "s": ({"a": 2}, 0, 8), "web": {"a": 8}}
    assert summary(*objects) == summary(*objects, *records(*objects)) == expected


def test_a_claim_takes_no_more_of_a_later_booking_than_its_own_units():
    objects = [cluster("a", 10), booking(4, "r", day(2)), booking(10, "s", day(20)), policy("Single")]
    assert summary(*objects, deployment(replicas=5, **claiming()))["web"] == {}


def test_a_claim_keeps_hard_spread():
    clusters = [cluster(name, 10, labels={ZONE: zone}) for name, zone in ("ax", "bx", "cy")]
    spread = policy(spread=[{"whenUnsatisfiable": "DoNotSchedule"}])
    found = summary(*clusters, booking(10, targets={"names": ["b"]}), spread, deployment(replicas=8, **claiming()))
    assert (found["web"], found["r"]) == ({"b": 4, "c": 4}, ({"b": 6}, 4, 0))


def test_a_unit_without_pods_is_an_error():
    with pytest.raises(InputError, match="the unit has no pods"):
        plan(cluster("a"), deployment(replicas=0), reservation(unit={"workloads": [{"name": "web"}]}))
