import pytest
from builders import (
    DRAINING,
    booking,
    claiming,
    cluster,
    daemon_set,
    deployment,
    fleet_quota,
    hpa,
    job,
    of_release,
    override,
    placed,
    plan,
    policy,
    record,
    records,
    reservation,
    scaled_object,
    thing,
    warnings,
)

AB = [cluster("a"), cluster("b")]
EVERYONE = policy(kind="ClusterPlacementPolicy")


def counts(*objects):
    return {p.workload.name: sum(p.targets.values()) for p in plan(*objects).placements}


def test_a_quota_is_for_the_whole_fleet_and_says_what_is_missing():
    result = plan(*AB, policy(), fleet_quota(guaranteed=4, limit=10), deployment(replicas=40))
    (web,), (use,) = result.placements, result.quotas
    assert (web.targets, web.unplaced, web.state, use.used) == ({"a": 5, "b": 5}, 30, "Partial", {"cpu": 10_000})
    assert web.reason == "FleetQuota default has 10 of its 10 cpu in use, and this needs 30 more"


def test_only_the_resources_that_it_names_are_limited():
    assert counts(*AB, policy(), fleet_quota(guaranteed={"nvidia.com/gpu": "0"}), deployment(replicas=9)) == {"web": 9}


def test_a_lowered_quota_removes_nothing_and_a_move_counts_once():
    web = deployment(replicas=9)
    found = placed(
        cluster("a", taints=DRAINING), AB[1], policy(), fleet_quota(guaranteed=4), web, record(web, {"a": 8})
    )
    assert (found.targets, found.unplaced, found.stranded) == ({"b": 8}, 1, 0)


def test_a_guarantee_comes_before_a_borrowers_priority_and_before_work_under_no_quota():
    urgent = [policy(namespace=name, priority=9) for name in ("x", "free")]
    apps = [deployment(name, 10, namespace=name) for name in ("x", "y", "free")]
    quotas = [fleet_quota("x", 2, 10), fleet_quota("y", 6)]
    assert counts(cluster("a", 10), EVERYONE, *urgent, *apps, *quotas) == {"x": 2, "y": 6, "free": 2}


def test_borrowers_share_by_weight():
    apps = [deployment(name, 1000, namespace=name) for name in "xy"]
    quotas = [fleet_quota("x", 10, 1000, weight=3), fleet_quota("y", 10, 1000)]
    assert counts(cluster("a", 100), EVERYONE, *apps, *quotas) == {"x": 70, "y": 30}


@pytest.mark.parametrize(("partial", "expected"), [(True, {"a": 3, "b": 3}), (False, {})])
def test_duplicate_makes_fewer_whole_copies(partial, expected):
    found = placed(
        *AB, cluster("c"), policy("Duplicate", partial=partial), fleet_quota(guaranteed=8), deployment(replicas=3)
    )
    assert (found.targets, found.unplaced) == (expected, 9 - sum(expected.values()))


def test_the_copies_of_duplicate_grow_alike():
    web = deployment(replicas=9)
    found = placed(*AB, policy("Duplicate"), fleet_quota(guaranteed=9), web, record(web, {"a": 2, "b": 2}))
    assert (found.targets, found.unplaced) == ({"a": 4, "b": 4}, 10)


def test_a_release_is_cut_down_in_proportion():
    release = [deployment("web", 20, **of_release()), deployment("api", 10, **of_release())]
    assert counts(*AB, policy(), fleet_quota(guaranteed=9), *release) == {"web": 6, "api": 3}


def test_a_daemon_set_counts_for_each_node():
    fleet = [cluster("a", nodes=3), policy(), daemon_set()]
    assert [counts(*fleet, fleet_quota(guaranteed=cpus)) for cpus in (2, 3)] == [{"logs": 0}, {"logs": 1}]


def test_larger_pods_are_held_rather_than_pass_the_limit(cli):
    fleet = [*AB, policy(), fleet_quota(guaranteed=8)]
    cli.render([*fleet, deployment(replicas=4)])
    done = cli.render([*fleet, deployment(replicas=4, cpu=3)])
    assert (done.json["placements"][0]["state"], done.changes, "OverQuota" in done.codes) == ("Held", set(), True)
    assert cli.render([*fleet, deployment(replicas=2, cpu=4)]).json["quotas"][0]["used"] == {"cpu": "8"}


def test_reservations_count_and_their_claimants_are_not_counted_twice():
    fleet = [*AB, policy(), fleet_quota(guaranteed=6)]
    result = plan(*fleet, reservation(count=9), deployment())
    (held,) = result.reservations
    assert (sum(held.targets.values()), held.unplaced, result.placements[0].unplaced) == (6, 3, 1)
    assert held.reason == "FleetQuota default admits no more: its limit is 6 cpu"
    result = plan(*fleet, reservation(count=6), deployment(replicas=4, **claiming()))
    assert (result.placements[0].unplaced, sum(result.reservations[0].targets.values())) == (0, 2)
    assert plan(*fleet, booking(6), deployment()).placements[0].unplaced == 1


def test_a_dry_run_is_told_that_it_would_pass_the_limit():
    web = deployment(replicas=5, annotations={"moorage.dev/dry-run": "true"})
    found = placed(cluster("a"), policy(), fleet_quota(guaranteed=3), web)
    assert (found.preview, found.reason[:41]) == ({"a": 3}, "2 would not be placed: FleetQuota default")


@pytest.mark.parametrize("divide", ["Weighted", "Duplicate"])
@pytest.mark.parametrize(
    ("scaler", "field", "more"),
    [
        (hpa(least=2, most=50), "maxReplicas", []),
        (scaled_object(minReplicaCount=2), "maxReplicaCount", []),
        (
            hpa(least=2, most=3),
            "maxReplicas",
            [override({"merge": {"spec": {"maxReplicas": 99}}}, select=[{"kind": "HorizontalPodAutoscaler"}])],
        ),
    ],
)
def test_autoscalers_ceilings_add_up_to_what_the_quota_leaves(cli, divide, scaler, field, more):
    other = [job(cpu=2), policy("Single", "jobs", select=[{"kind": "Job", "name": "migrate"}], precedence=1)]
    cli.render([*AB, policy(divide), fleet_quota(guaranteed=10), deployment(), scaler, *other, *more])
    assert [cli.rendered(name)[f"{scaler['kind']}/web"]["spec"][field] for name in "ab"] == [4, 4]


def test_an_autoscaler_on_hold_keeps_its_share_of_the_quota(cli):
    rest = [AB[0], policy(), fleet_quota(guaranteed=10), deployment(), hpa(most=50), hpa("held", most=50)]
    cli.render([*rest, deployment("held")])
    cli.render([*rest, deployment("held", annotations={"moorage.dev/hold": "true"})])
    assert [cli.rendered("a")[f"HorizontalPodAutoscaler/{n}"]["spec"]["maxReplicas"] for n in ("web", "held")] == [5, 5]


def test_guarantees_beyond_the_fleet_get_a_warning():
    result = plan(cluster("a", 10), fleet_quota("x", 6), fleet_quota("y", 6))
    assert warnings(result, "QuotaOversold") == ["the FleetQuotas guarantee 12 cpu, and the fleet has 10"]


def test_a_resource_quota_on_several_clusters_gets_a_note(cli):
    objects = [*AB, policy(), deployment(replicas=2), thing("ResourceQuota", "q", {"hard": {"cpu": "10"}}, "v1")]
    assert "QuotaPerCluster" in cli.on("plan", objects, "-o", "json").codes
    assert "QuotaPerCluster" not in cli.on("plan", [*objects, fleet_quota(guaranteed=10)], "-o", "json").codes


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (
            "namespaces: [x]\n  guaranteed: {cpu: 1}",
            "q.yaml:5: FleetQuota z: spec.namespaces[0]: the namespace x is in",
        ),
        ("namespaceSelector: {}\n  limit: {cpu: 1}", "q.yaml:5: FleetQuota z: spec.namespaceSelector: the namespace x"),
        (
            "namespaces: [z]\n  guaranteed: {cpu: 2}\n  limit: {cpu: 1}",
            "q.yaml:7: FleetQuota z: spec.limit.cpu: the limit",
        ),
        ("namespaces: [z]\n  guaranteed: {requests.cpu: 2}", 'cannot count "requests.cpu"'),
        ("namespaces: [z]\n  guaranteed: {cpus: 2}", 'Did you mean "cpu"?'),
        ("namespaces: [z]\n  limit: {cpu: 1}\n  weight: 0", "q.yaml:7"),
        ("guaranteed: {cpu: 2}", "it covers no namespace"),
    ],
)
def test_a_bad_quota_is_an_error_with_its_line(cli, spec, cause):
    (cli.path / "q.yaml").write_text(
        f"apiVersion: moorage.dev/v1alpha1\nkind: FleetQuota\nmetadata: {{name: z}}\nspec:\n  {spec}\n"
    )
    done = cli.on("plan", [*AB, fleet_quota("x", 1), deployment(namespace="x")], "-f", "q.yaml")
    assert (done.status, cause in done.err) == (1, True), done.err


def edited(before, after, *rest, **options):
    """The plan for `after`, once `before` has been placed."""
    return plan(*after, *rest, *records(*before, *rest), **options)


@pytest.mark.parametrize(
    ("before", "after"),
    [(daemon_set(), daemon_set(cpu=2)), (job(spec={"parallelism": 0}), job(spec={"parallelism": 6}))],
)
def test_any_edit_that_would_pass_the_limit_is_held(before, after):
    result = edited([before], [after], cluster("a", nodes=3), policy("Single"), fleet_quota(guaranteed=4))
    assert (result.placements[0].state, result.quotas[0].used["cpu"] <= 4000) == ("Held", True)


def test_a_daemon_set_counts_against_the_edits_of_others():
    rest = [cluster("a", nodes=3), policy(), fleet_quota(guaranteed=4), daemon_set()]
    assert [p.state for p in edited([deployment()], [deployment(cpu=2)], *rest).placements] == ["Placed", "Held"]


def test_an_edit_that_is_over_the_limit_does_not_keep_a_workload_on_a_drained_cluster():
    before, after = [AB[0], deployment(replicas=4)], [*AB, deployment(replicas=4, cpu=2)]
    result = edited(before, after, policy(), fleet_quota(guaranteed=4), drain=["a"])
    assert result.placements[0].targets == {"b": 4}


def test_copies_that_become_one_lose_no_replica_to_a_lowered_quota():
    result = edited([policy()], [policy("Single"), fleet_quota(guaranteed=4)], *AB, deployment(replicas=8))
    assert list(result.placements[0].targets.values()) == [8]


def test_a_job_is_admitted_on_all_its_clusters_or_on_none():
    found = placed(*AB, policy("Duplicate"), fleet_quota(guaranteed=3), job(cpu=2))
    assert (found.targets, found.unplaced) == ({}, 2)


def test_a_floor_that_the_quota_cannot_give_is_missed():
    floor = override({"merge": {"spec": {"minReplicas": 9}}}, select=[{"kind": "HorizontalPodAutoscaler"}])
    found = placed(AB[0], policy(), fleet_quota(guaranteed=4), deployment(), hpa(least=2), floor)
    assert (found.state, "FleetQuota" in found.reason) == ("Partial", True)


def test_fit_stops_at_the_quota(cli):
    done = cli.on("fit", [*AB, policy(), fleet_quota(guaranteed=9), deployment(replicas=2)], "deployment/web")
    assert "Room for 7 more replicas" in done.out
    assert "Room for 3 more instances" in done.out
    assert "FleetQuota default has a limit of 9 cpu" in done.out
