"""Workloads that stay together."""

import random

import pytest
from builders import (
    DRAINING,
    ZONE,
    cluster,
    config_map,
    container,
    daemon_set,
    database,
    deployment,
    hook,
    hpa,
    of_release,
    on,
    plan,
    policy,
    record,
    records,
    seeds,
    service,
    thing,
    warnings,
    where,
)

SHOP = of_release()
ABC = [cluster(name) for name in "abc"]
DIVIDING = ("Weighted", "Capacity", "Pack", "Scored")


def app(web=6, api=2, **fields):
    return [deployment("web", web, **SHOP), deployment("api", api, **SHOP, **fields)]


def test_a_release_uses_no_more_targets_than_its_smallest_workload_has_replicas():
    assert where(*ABC, policy(), *app(), daemon_set(**SHOP)) == {
        "web": {"a": 3, "b": 3},
        "api": {"a": 1, "b": 1},
        "logs": {"a": 1, "b": 1},
    }
    assert where(*ABC, policy(together="None"), *app())["web"] == {"a": 2, "b": 2, "c": 2}


def test_what_cannot_be_divided_keeps_its_release_on_one_target():
    assert where(*ABC, policy(), *app(), database(**SHOP)) == {"web": {"a": 6}, "api": {"a": 2}, "db": {"a": 3}}


def test_releases_of_one_name_in_two_namespaces_are_two():
    twins = [deployment(name, namespace=name, **SHOP) for name in ("one", "two")]
    assert where(*ABC, policy("Single", kind="ClusterPlacementPolicy"), *twins) == {"one": {"a": 1}, "two": {"b": 1}}


@pytest.mark.parametrize("mode", DIVIDING)
def test_targets_that_cannot_take_all_of_it_are_passed_over(mode):
    fleet = [cluster("a", 7), cluster("b", 7), cluster("c", 40), cluster("d", 40)]
    found = where(*fleet, policy(mode), *app(6, 2, cpu=10))
    assert found["web"].keys() == found["api"].keys() <= {"c", "d"}
    assert (sum(found["web"].values()), sum(found["api"].values())) == (6, 2)


def test_a_release_that_fits_nowhere_sends_none_of_itself():
    result = plan(*ABC, policy(), *app(cpu=200))
    assert [(dict(p.targets), p.unplaced) for p in result.placements] == [({}, 2), ({}, 6)]
    assert "api: needs 200" in result.placements[0].reason


def test_growth_opens_a_target_only_if_every_workload_grows():
    before = records(*ABC, policy(), *app(4, 2))
    assert where(*ABC, policy(), *app(9, 2), *before) == {"web": {"a": 5, "b": 4}, "api": {"a": 1, "b": 1}}
    assert where(*ABC, policy(), *app(6, 3), *before) == {
        "web": dict.fromkeys("abc", 2),
        "api": dict.fromkeys("abc", 1),
    }


def test_a_workload_that_shrinks_or_joins_takes_the_others_along():
    before = records(*ABC, policy(), *app(6, 3))
    for changed in (app(6, 1), [*app(6, 3), deployment("cache", **SHOP)]):
        found = where(*ABC, policy(), *changed, *before)
        assert [len(targets) for targets in found.values()] == [1] * len(changed)
        assert len({name for targets in found.values() for name in targets}) == 1


def test_one_that_is_scaled_to_zero_or_autoscaled_moves_nothing():
    before = records(*ABC, policy(), *app(6, 3))
    assert where(*ABC, policy(), *app(6, 0), *before) == {
        "web": dict.fromkeys("abc", 2),
        "api": dict.fromkeys("abc", 0),
    }
    assert where(*ABC, policy(), *app(6, 1), hpa("api"), *before)["api"] == dict.fromkeys("abc", 1)


def test_a_drain_moves_all_of_it_or_leaves_it_whole():
    before = records(*ABC, policy(), *app())
    assert where(*ABC, policy(), *app(), *before, drain=["a"]) == {"web": {"b": 3, "c": 3}, "api": {"b": 1, "c": 1}}
    tight = [cluster("a"), cluster("b", 6)]
    found = where(*tight, policy(), *app(), *records(*tight, policy(), *app()), drain=["a"])
    assert found["web"].keys() == found["api"].keys() == {"a", "b"}


@pytest.mark.parametrize("mode", ["Single", "Weighted"])
def test_a_scattered_release_stays_put_until_a_rebalance(mode):
    web, api = app(2, 1)
    world = [*ABC, policy(mode), web, api, record(web, {"a": 2}), record(api, {"b": 1})]
    assert where(*world) == {"web": {"a": 2}, "api": {"b": 1}}
    assert where(*world[:-2], *records(*world)) == where(*world)
    (warning,) = warnings(plan(*world), "SplitApplication")
    assert "--rebalance" in warning
    gathered = where(*world, rebalance=True)
    assert gathered["web"].keys() == gathered["api"].keys()


def test_records_that_were_stored_in_part_do_not_make_a_release_scattered():
    before = records(*ABC, policy(), *app())
    drained = [cluster("a", taints=DRAINING), *ABC[1:]]
    after = records(*drained, policy(), *app(), *before)
    assert where(*drained, policy(), *app(), before[0], after[1]) == where(*drained, policy(), *app(), *before)


def test_a_release_that_policies_split_is_named():
    policies = [on(target, name=name, select=[{"name": name}]) for target, name in (("a", "web"), ("b", "api"))]
    (warning,) = warnings(plan(*ABC, *policies, *app()), "SplitApplication")
    assert "PlacementPolicy default/api, PlacementPolicy default/web" in warning


@pytest.mark.parametrize(
    ("fields", "is_named"),
    [
        ({"env": [{"name": "API", "value": "http://api:8080/v1"}]}, True),
        ({"env": [{"name": "API", "value": "api"}]}, True),
        ({"args": ["--upstream=api.default.svc.cluster.local:80"]}, True),
        ({"envFrom": [{"configMapRef": {"name": "conf"}}]}, True),
        ({"args": ["--prefix=/api", "the api is slow", "https://api.example.com", "api.other:80"]}, False),
    ],
)
def test_a_service_that_will_not_be_beside_its_client_is_named(fields, is_named):
    web = deployment(replicas=3, pod={"containers": [container(**fields)]})
    world = [*ABC, web, deployment("api"), service("api", "api"), config_map(value="redis://me@api:6379")]
    assert bool(warnings(plan(policy(), *world), "SplitApplication")) == is_named
    assert warnings(plan(policy(together="Namespace"), *world), "SplitApplication") == []


def test_a_hook_holds_no_room_but_needs_a_node():
    fleet = [cluster("a", 2, 2), cluster("b", 4)]
    result = plan(*fleet, policy("Single"), deployment(replicas=2), hook(cpu=3))
    assert [(p.workload.name, dict(p.targets)) for p in result.placements] == [("web", {"b": 2})]
    assert len(warnings(result, "HookShort")) == 1
    assert (
        warnings(plan(*fleet, policy("Single"), deployment(replicas=2), hook(cpu=3, events="pre-install")), "HookShort")
        == []
    )


def random_release(dice):
    members = [
        deployment(f"w{n}", dice.choice([0, 2, 2, 3, 5, 9]), dice.randint(1, 3), **SHOP)
        for n in range(dice.randint(2, 4))
    ]
    return members + [daemon_set(**SHOP)] * (dice.random() < 0.3)


@pytest.mark.parametrize("seed", seeds(100))
def test_whatever_changes_a_release_stays_whole_and_its_records_are_a_fixed_point(seed):
    dice = random.Random(seed)
    fleet = [
        cluster(f"c{n}", dice.choice([3, 6, 12, 40]), dice.randint(1, 2), labels={ZONE: f"z{n % 2}"}) for n in range(5)
    ]
    preferences = [{"names": [f"c{n}"], "weight": dice.randint(1, 4), "tier": dice.choice([0, 0, 1])} for n in range(5)]
    rules = policy(
        dice.choice(DIVIDING),
        preferences=preferences,
        spread=[{}] * dice.randint(0, 1),
        targets={"max": dice.choice([None, None, 2])},
    )
    members, stored = random_release(dice), []
    for _ in range(4):
        drain = dice.sample([f"c{n}" for n in range(5)], dice.choice([0, 0, 1, 2]))
        world = [*fleet, rules, *members]
        result = plan(*world, *stored, drain=drain, rebalance=dice.random() < 0.2)
        assert len({frozenset(p.targets) for p in result.placements}) == 1
        for placement, member in zip(
            result.placements, sorted(members, key=lambda m: m["metadata"]["name"]), strict=True
        ):
            if (wanted := member["spec"].get("replicas")) is not None and result.fits:
                assert sum(placement.targets.values()) == wanted
                assert all(placement.targets.values()) or not wanted or warnings(result, "SplitApplication")
                assert placement.targets.keys().isdisjoint(drain) or not any(m["spec"].get("replicas") for m in members)
        assert all(use.used <= use.capacity for usage in result.usage for use in usage.after.values())
        stored = records(*world, *stored, drain=drain)
        expected = {
            body["spec"]["workload"]["name"]: {t["name"]: t["replicas"] for t in body["spec"]["targets"]}
            for body in stored
        }
        if not any(body["spec"].get(key) for body in stored for key in ("unplaced", "stranded")):
            assert where(*world, *stored, drain=drain) == expected
        scaled = dice.choice([member for member in members if member["kind"] == "Deployment"])
        scaled["spec"]["replicas"] = dice.choice([1, 2, 3, 4, 8])


@pytest.mark.parametrize("fields", [{"cpu": 500}, {"cpu": 99}, {"pod": {"nodeSelector": {"gpu": "yes"}}}])
def test_a_new_workload_that_does_not_fit_moves_nothing(fields):
    before = records(*ABC, policy(), *app(6, 3))
    result = plan(*ABC, policy(), *app(6, 3), deployment("new", **SHOP, **fields), *before)
    assert [(len(p.targets), p.unplaced) for p in result.placements] == [(3, 0), (0, 1), (3, 0)]
    assert result.placements[1].reason.startswith("0/3 clusters fit")


def test_a_held_workload_keeps_its_siblings_beside_it():
    held = deployment("web", 6, **SHOP, annotations={"moorage.dev/hold": "true"})
    assert where(*ABC, policy(), held, app(6, 1)[1], *records(*ABC, policy(), *app(6, 3)))["api"] == dict.fromkeys(
        "abc", 1
    )


@pytest.mark.parametrize("mode", DIVIDING)
@pytest.mark.parametrize("least", [1, 2])
def test_a_second_rebalance_moves_nothing(mode, least):
    world = [*ABC, policy(mode), *app(5, least), deployment("jobs", 3, **SHOP)]
    once = records(*world, *records(*world), rebalance=True)
    assert where(*world, *once, rebalance=True) == where(*world, *once)


def test_a_release_with_cluster_scoped_objects_spans_namespaces():
    parts = [deployment(name, namespace=name, **SHOP) for name in ("one", "two")]
    role = thing("ClusterRole", "reader", api="rbac.authorization.k8s.io/v1", **SHOP)
    assert where(*ABC, policy("Single", kind="ClusterPlacementPolicy"), *parts, role) == {
        "one": {"a": 1},
        "two": {"a": 1},
    }
