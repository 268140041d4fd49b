import pytest
from builders import (
    CORDONED,
    DRAINING,
    ZONE,
    cluster,
    daemon_set,
    database,
    decision,
    deployment,
    hpa,
    job,
    override,
    placed,
    plan,
    policy,
    record,
    records,
    shard,
    tenant,
    thing,
    warnings,
    where,
)  # fmt: skip

import moorage
from moorage.manifests.placements import records_of

A, B, C = (cluster(name) for name in "abc")
DOWN = cluster("a", down_since="2027-03-01T11:50:00Z")
WEB, DB = deployment(replicas=4), database()
MOVABLE = {"moorage.dev/movable": "true"}


def outcome(*objects, **options):
    found = placed(*objects, **options)
    return found.targets, found.unplaced, found.stranded


@pytest.mark.parametrize("mode", ["Single", "Weighted", "Capacity", "Pack", "Scored"])
@pytest.mark.parametrize(
    ("fleet", "settings", "expected"),
    [
        ([A, B], {}, ({"a": 4}, 0, 0)),
        ([cluster("a", taints=CORDONED), B], {}, ({"a": 4}, 0, 0)),
        ([cluster("a", taints=DRAINING), B], {}, ({"b": 4}, 0, 0)),
        ([cluster("a", taints=DRAINING), B], {"targets": {"tolerations": [{"operator": "Exists"}]}}, ({"a": 4}, 0, 0)),
        ([cluster("a", taints=DRAINING), cluster("b", "500m")], {}, ({"a": 4}, 0, 4)),
        ([A, B], {"targets": {"names": ["b"]}}, ({"b": 4}, 0, 0)),
        ([DOWN, B], {}, ({"a": 4}, 0, 0)),
        ([DOWN, B], {"targets": {"names": ["b"]}}, ({"a": 4}, 0, 0)),
        ([DOWN, B], {"failover": {"after": "11m"}}, ({"a": 4}, 0, 0)),
        ([DOWN, B], {"failover": {"after": "10m"}}, ({"b": 4}, 0, 0)),
        ([cluster("a", 3)], {}, ({"a": 4}, 0, 1)),
        ([B], {}, ({"a": 4}, 0, 0)),
    ],
)
def test_when_replicas_leave(mode, fleet, settings, expected):
    assert outcome(*fleet, policy(mode, **settings), WEB, record(WEB, {"a": 4})) == expected


@pytest.mark.parametrize("doubtful", [[DOWN], []], ids=["not Ready", "unknown"])
def test_a_copy_that_may_not_be_running_is_never_the_only_one_kept(doubtful):
    world = [B, C, policy("Single"), WEB]
    found = placed(*doubtful, *world, record(WEB, dict.fromkeys("abc", 4)))
    assert (found.targets, found.stranded) == ({"a": 4, "b": 4}, 4)
    assert "b is the only holder that is known to be Ready" in found.reason
    assert outcome(*doubtful, *world, record(WEB, found.targets)) == (found.targets, 0, 4)
    assert outcome(A, *world, record(WEB, found.targets)) == ({"a": 4}, 0, 0)


def test_only_a_drain_empties_a_target_that_is_missing_from_the_inputs():
    world = [B, policy(), deployment(replicas=0), record(WEB, {"a": 4})]
    assert placed(*world).targets == {"a": 4}
    assert len(warnings(plan(*world), "UnknownTarget")) == 1
    assert placed(B, policy(), WEB, record(WEB, {"a": 4}), drain=["a"]).targets == {"b": 4}


def test_a_misspelt_drain_is_an_error():
    with pytest.raises(moorage.InputError, match='Did you mean "eu-1"'):
        plan(cluster("eu-1"), drain=["eu1"])


@pytest.mark.parametrize(
    ("settings", "targets"),
    [
        ({"priority": 3, "partial": False, "preferences": []}, {"a": 4}),
        ({"divide": "Scored"}, {"a": 2, "b": 2}),
        ({"preferences": [{"names": ["b"], "weight": 3}]}, {"a": 1, "b": 3}),
        ({"preferences": [{"names": ["a"], "weight": 0}]}, {"b": 4}),
        ({"spread": [{}]}, {"a": 2, "b": 2}),
        ({"divide": "Single", "preferences": [{"names": ["a"], "tier": 1}]}, {"b": 4}),
        ({"divide": "Duplicate"}, {"a": 4, "b": 4}),
    ],
)
def test_only_a_change_to_the_division_divides_anew(settings, targets):
    assert placed(A, B, policy(**settings), WEB, *records(A, policy(), WEB)).targets == targets


def test_the_digest_of_a_policy_is_the_same_in_every_release():
    the_policy = policy(preferences=[{"names": ["b", "a"], "weight": 2}], spread=[{}])
    assert records(A, the_policy, WEB)[0]["spec"]["policy"]["digest"] == "adbd19cdfd7f12a2"


def test_a_rebalance_that_fell_short_goes_on_when_room_comes():
    avoid_a = policy(preferences=[{"names": ["a"], "weight": 0}])
    first = decision(A, cluster("b", 1), avoid_a, WEB, *records(A, policy(), WEB))
    assert (first.plan.placements[0].targets, first.plan.placements[0].stranded) == ({"a": 3, "b": 1}, 3)
    assert placed(A, B, avoid_a, WEB, *records_of(first)).targets == {"b": 4}


def test_a_rebalance_moves_nothing_for_a_tie():
    web = deployment(replicas=3)
    assert placed(A, B, policy(), web, record(web, {"a": 1, "b": 2}), rebalance=True).targets == {"a": 1, "b": 2}
    assert placed(A, B, policy("Single"), web, record(web, {"b": 3}), rebalance=True).targets == {"b": 3}


def test_own_replicas_do_not_count_against_a_rebalance():
    fleet = [cluster("a", 4), cluster("b", 2)]
    assert placed(*fleet, policy(), deployment(replicas=6), record(WEB, {"a": 4, "b": 2}), rebalance=True).stranded == 0


def test_a_lower_limit_on_targets_empties_the_smallest():
    found = placed(A, B, C, policy(targets={"max": 2}), deployment(replicas=6), record(WEB, {"a": 1, "b": 3, "c": 2}))
    assert found.targets == {"b": 3, "c": 3}


def test_a_holder_that_cannot_grow_all_the_way_stays():
    assert outcome(cluster("a", 3), B, policy("Single"), WEB, record(WEB, {"a": 2})) == ({"a": 3}, 1, 0)
    assert outcome(cluster("a", 3), B, policy("Single", partial=False), WEB, record(WEB, {"a": 2})) == ({"a": 2}, 2, 0)


def test_from_divided_to_single_keeps_the_replicas_until_one_target_has_them_all():
    was = record(WEB, {"a": 2, "b": 2})
    assert outcome(cluster("a", 2), B, policy("Single"), WEB, was) == ({"b": 4}, 0, 0)
    assert outcome(cluster("a", 3), cluster("b", 3), policy("Single"), WEB, was) == ({"a": 3, "b": 1}, 0, 1)


def test_a_duplicate_leaves_a_drained_cluster_but_never_its_last():
    was = record(WEB, {"a": 4, "b": 4})
    assert outcome(A, B, policy("Duplicate"), WEB, was, drain=["a"]) == ({"b": 4}, 0, 0)
    assert outcome(A, B, policy("Duplicate"), WEB, was, drain=["a", "b"]) == ({"a": 4}, 0, 4)


def test_an_override_sets_the_size_of_a_duplicate():
    smaller = override({"targets": {"names": ["b"]}, "merge": {"spec": {"replicas": 1}}})
    assert outcome(A, cluster("b", 1), policy("Duplicate"), smaller, WEB) == ({"a": 4, "b": 1}, 0, 0)


@pytest.mark.parametrize("mode", ["Single", "Weighted"])
def test_a_workload_scaled_to_zero_keeps_its_targets(mode):
    zero = deployment(replicas=0)
    assert outcome(A, B, policy(mode), zero, record(WEB, {"b": 4})) == ({"b": 0}, 0, 0)
    assert outcome(A, B, policy(mode), zero, record(WEB, {"b": 0}), drain=["b"]) == ({"a": 0}, 0, 0)
    assert outcome(cluster("b", "1m"), policy(mode), WEB, record(WEB, {"b": 0})) == ({"b": 0}, 4, 0)


def test_a_stateful_workload_moves_only_when_allowed_and_leaves_only_when_released():
    was, world = record(DB, {"a": 3}), [A, B, policy("Single")]
    assert outcome(*world, DB, was, drain=["a"]) == ({"a": 3}, 0, 3)
    moved = records(*world, database(annotations=MOVABLE), was, drain=["a"])
    waiting = placed(*world, database(annotations=MOVABLE), *moved)
    assert (waiting.targets, waiting.retiring) == ({"b": 3}, {"a": 3})
    assert placed(*world, database(annotations=MOVABLE | {"moorage.dev/release": "a"}), *moved).retiring == {}


def test_a_claim_makes_a_deployment_stateful():
    web = deployment(pod={"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]})
    assert outcome(A, B, policy(), web, record(web, {"a": 1}), drain=["a"]) == ({"a": 1}, 0, 1)


def test_extra_stateful_copies_are_never_dropped():
    assert outcome(A, B, policy("Single"), DB, record(DB, {"a": 3, "b": 3})) == ({"a": 3, "b": 3}, 0, 3)


def test_retiring_replicas_keep_their_room():
    world = [cluster("a", 4), cluster("b", 4), policy()]
    was = record(WEB, {"b": 4}, retiring=[{"name": "a", "replicas": 4}])
    assert where(*world, WEB, was, deployment("new")) == {"new": {}, "web": {"b": 4}}


def test_a_scale_down_frees_room_in_the_same_plan():
    found = where(cluster("a", 4), policy(), deployment(replicas=1), record(WEB, {"a": 4}), deployment("api", 3))
    assert found == {"api": {"a": 3}, "web": {"a": 1}}


def test_room_freed_by_a_move_goes_to_the_highest_priority():
    def only(name, target, priority):
        return policy(name=name, select=[{"name": name}], targets={"names": [target]}, priority=priority)

    policies = [only("high", "a", 9), only("web", "b", 5), only("low", "a", 1)]
    found = where(
        cluster("a", 4), B, *policies, WEB, record(WEB, {"a": 4}), deployment("high", 4), deployment("low", 4)
    )
    assert found == {"high": {"a": 4}, "low": {}, "web": {"b": 4}}


def test_a_failover_comes_before_new_work_but_its_growth_does_not():
    urgent = policy(name="urgent", select=[{"name": "new"}], priority=9)
    found = where(
        DOWN,
        cluster("b", 3),
        policy(failover={"after": "1m"}),
        urgent,
        WEB,
        record(WEB, {"a": 2}),
        deployment("new", 3),
    )
    assert found == {"new": {"b": 1}, "web": {"b": 2}}


def test_an_orphan_keeps_its_room_until_it_is_pruned():
    world = [cluster("a", 4), policy()]
    kept = [*world, *records(*world, WEB), deployment("new")]
    assert where(*kept) == {"new": {}, "web": {"a": 4}}
    assert where(*kept, prune=True) == {"new": {"a": 1}, "web": {}}


def test_a_record_is_of_one_api_group():
    stranger = record(thing("Deployment", "web", api="example.com/v1"), {"b": 2})
    assert [(p.state, p.targets) for p in plan(A, B, policy("Single"), WEB, stranger).placements] == [
        ("Placed", {"a": 4}),
        ("Orphaned", {"b": 2}),
    ]


def test_unknown_fields_of_a_record_are_kept():
    was = record(WEB, {"a": 3}, future=1) | {"status": {"seen": True}}
    was["spec"]["targets"][0]["later"] = "x"
    (now,) = records(A, policy(), WEB, was)
    assert (now["spec"]["future"], now["spec"]["targets"][0]["later"], now["status"]) == (1, "x", {"seen": True})


def test_a_finished_job_is_never_started_again_and_takes_no_room():
    done = job(cpu=4, status={"conditions": [{"type": "Complete", "status": "True"}]})
    world = [cluster("a", 4), cluster("b", 4), policy("Duplicate")]
    assert placed(*world, done).targets == {}
    assert where(*world, done, record(done, {"a": 1}), WEB) == {"migrate": {"a": 1}, "web": {"a": 4, "b": 4}}
    assert placed(*world, job(), *records(*world, done, record(done, {"a": 1})), drain=["a"]).targets == {"a": 1}


def test_a_job_runs_no_more_pods_than_its_completions():
    assert placed(A, B, policy(), job(spec={"parallelism": 5, "completions": 2})).targets == {"a": 2}


def test_an_hpa_plans_the_recorded_count_and_at_least_its_minimum():
    assert placed(A, B, policy(), WEB, hpa(least=2)).targets == {"a": 1, "b": 1}
    assert placed(A, B, policy(), WEB, hpa(least=2), record(WEB, {"a": 7}), drain=["a"]).targets == {"b": 7}
    assert placed(A, B, policy("Single"), WEB, hpa(least=2), record(WEB, {"a": 7}), drain=["a"]).targets == {"b": 7}
    assert placed(A, B, policy("Duplicate"), WEB, hpa(least=2), record(WEB, {"a": 7, "b": 1})).targets == {
        "a": 7,
        "b": 2,
    }


def test_together_moves_as_one_with_its_daemon_and_is_held_back_by_its_data():
    together, api = policy("Single", together="Policy"), deployment("api", 2)
    world = [cluster("a", 9), cluster("b", 6), cluster("c", 7), together, WEB, api, daemon_set()]
    assert where(*world, *records(*world), drain=["a"]) == {"api": {"c": 2}, "logs": {"c": 1}, "web": {"c": 4}}
    world = [A, B, together, WEB, DB]
    assert where(*world, *records(*world), drain=["a"]) == {"db": {"a": 3}, "web": {"a": 4}}


def test_together_is_all_or_none_and_a_newcomer_joins_its_group():
    together = policy("Single", together="Namespace")
    assert where(cluster("a", 5), together, WEB, deployment("api", 2)) == {"api": {}, "web": {}}
    assert where(A, B, together, WEB, record(WEB, {"b": 4}), deployment("api"))["api"] == {"b": 1}


def test_together_by_namespace_makes_one_group_of_each():
    everywhere = policy("Single", kind="ClusterPlacementPolicy", together="Namespace")
    found = where(A, B, everywhere, *(deployment(f"{space}{n}", namespace=space) for space in "xy" for n in (1, 2)))
    assert found == {"x1": {"a": 1}, "x2": {"a": 1}, "y1": {"b": 1}, "y2": {"b": 1}}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"precedence": 1, "kind": "ClusterPlacementPolicy"}, {"select": [{"name": "web"}]}),
        ({}, {"select": [{"name": "web"}], "kind": "ClusterPlacementPolicy"}),
        ({"select": [{}, {"name": "web"}]}, {"select": [{"labelSelector": {"matchLabels": {"a": "b"}}}]}),
        ({"select": [{"labelSelector": {"matchLabels": {"a": "b"}}}]}, {"select": [{"kind": "Deployment"}]}),
        ({"select": [{"kind": "Deployment"}]}, {}),
        ({"name": "p-2"}, {"name": "p-10"}),
    ],
)
def test_which_policy_wins(one, other):
    winner, loser = {"name": "z", "targets": {"names": ["b"]}} | one, {"targets": {"names": ["a"]}} | other
    assert placed(A, B, policy(**winner), policy(**loser), deployment(labels={"a": "b"})).targets == {"b": 1}


def test_tenants_go_to_shards_and_workloads_to_clusters():
    assert where(A, shard("s"), policy("Scored"), WEB, tenant()) == {"t": {"s": 1}, "web": {"a": 4}}


@pytest.mark.parametrize("how", [{"spread": [{}]}, {"plugins": {"remove": [{"name": "EvenSpread"}]}}])
@pytest.mark.parametrize(
    ("before", "after"), [((1, 2, 5), (1, 2, 4)), ((5, 1, 1, 1), (4, 1, 1, 1)), ((4, 3, 3), (1, 1, 1))]
)
def test_removal_takes_from_the_fullest_domain(how, before, after):
    fleet = [
        shard(f"s-{n}", 1000 if count == max(before) else 5, labels={ZONE: f"z{n}"}) for n, count in enumerate(before)
    ]
    was = record(tenant(), {f"s-{n}": count for n, count in enumerate(before)})
    assert tuple(placed(*fleet, policy("Scored", **how), tenant("t", sum(after)), was).targets.values()) == after


def test_a_dry_run_takes_no_room_and_fails_no_plan():
    trying = deployment("a-try", 5, annotations={"moorage.dev/dry-run": "true"})
    result = plan(cluster("a", 4), policy(), trying, WEB)
    assert [(p.state, p.targets, p.preview) for p in result.placements] == [
        ("DryRun", {}, {"a": 4}),
        ("Placed", {"a": 4}, None),
    ]
    assert result.fits
    assert result.placements[0].reason.startswith("1 would not be placed")


def test_a_held_workload_is_charged_as_it_runs_and_previewed_as_it_would():
    world = [cluster("a", 8), policy()]
    held = deployment(replicas=4, cpu=2, annotations={"moorage.dev/hold": "true"})
    before = records(*world, WEB)
    decided = decision(*world, held, *before, deployment("new", 9))
    new, web = decided.plan.placements
    assert (new.targets, web.state, web.targets, web.preview) == ({"a": 4}, "Held", {"a": 4}, {"a": 4})
    assert records_of(decided)[1] == before[0]
