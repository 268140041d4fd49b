import pytest
from builders import (
    apart,
    as_list,
    cluster,
    config_map,
    database,
    deployment,
    fleet_quota,
    governing,
    hpa,
    job,
    of_class,
    plan,
    policy,
    record,
    records,
    using,
)

import moorage
from moorage.delivery.copies import Inventory
from moorage.delivery.recovery import recovered

LOW, HIGH = of_class("low"), of_class("high")
POLICIES = [governing("low", preemptible=True), governing("high", "Single", priority=10, targets={"names": ["a"]})]


def after(before, *more, **options):
    """`more` comes to a fleet in which `before` has been placed."""
    result = plan(*before, *records(*before), *more, **options)
    evicted = [(p.workload.name, p.target, p.replicas) for p in result.preemptions]
    return {p.workload.name: dict(p.targets) for p in result.placements}, evicted


def test_only_as_many_replicas_go_as_make_room_on_one_node():
    found = after([cluster("a", 4, 2), *POLICIES, deployment("batch", 8, **LOW)], deployment(cpu=2, **HIGH))
    assert found == ({"batch": {"a": 6}, "web": {"a": 1}}, [("batch", "a", 2)])


def test_nothing_goes_for_a_pod_that_would_still_fit_no_node():
    found = after([cluster("a", 4, 2), *POLICIES, deployment("batch", 8, **LOW)], deployment(cpu=5, **HIGH))
    assert found == ({"batch": {"a": 8}, "web": {}}, [])


@pytest.mark.parametrize("low", [governing("low"), governing("low", preemptible=True, priority=10)])
def test_it_takes_consent_and_a_higher_priority(low):
    assert after([cluster("a", 4), low, POLICIES[1], deployment("batch", 4, **LOW)], deployment(**HIGH))[1] == []


def test_one_large_victim_goes_before_several_small_ones():
    before = [cluster("a", 8), *POLICIES, deployment("small", 4, **LOW), deployment("large", cpu=4, **LOW)]
    assert after(before, deployment(cpu=3, **HIGH))[1] == [("large", "a", 1)]


@pytest.mark.parametrize(("divide", "expected"), [("Weighted", {"a": 2, "b": 2}), ("Single", {"b": 4})])
def test_victims_move_if_they_can(divide, expected):
    before = [cluster("a", 4), governing("low", divide, preemptible=True), POLICIES[1], deployment("batch", 4, **LOW)]
    assert after(before, cluster("b", 4), deployment(cpu=2, **HIGH)) == ({"batch": expected, "web": {"a": 1}}, [])


def test_the_least_urgent_goes_first():
    middle = [governing("middle", priority=5, preemptible=True), deployment("middle", cpu=2, **of_class("middle"))]
    before = [cluster("a", 4), *POLICIES, *middle, deployment("batch", 2, **LOW)]
    assert after(before, deployment(cpu=2, **HIGH))[1] == [("batch", "a", 2)]


def test_a_pod_that_could_run_on_another_node_is_really_stopped_and_comes_back_later():
    before = [cluster("a", 4, 2), *POLICIES, deployment("batch", 2, **LOW)]
    objects = [*before, deployment(cpu=4, **HIGH)]
    stored = records(*objects, *records(*before))
    assert plan(*objects, *stored).placements[0].targets == {"a": 1}
    stored[0]["spec"]["preemption"]["targets"]["a"]["time"] = "2027-03-01T11:59:00Z"
    assert [p.targets for p in plan(*objects, *stored).placements] == [{"a": 2}, {"a": 1}]


def test_a_pod_that_only_anti_affinity_keeps_out_evicts_just_its_rival():
    before = [cluster("a", 9), *POLICIES, deployment("other", 3, **LOW), deployment("rival", **LOW)]
    assert after(before, deployment(pod=apart("rival"), **HIGH))[1] == [("rival", "a", 1)]


def test_a_guarantee_is_reclaimed_from_a_borrower_and_no_further():
    quotas = [fleet_quota("x", 3, 10), fleet_quota("y", 9)]
    before = [cluster("a", 10), *quotas, policy(namespace="x", preemptible=True, priority=99), policy(namespace="y")]
    found = after([*before, deployment("batch", 10, namespace="x")], deployment(replicas=9, namespace="y"))
    assert found == ({"batch": {"a": 3}, "web": {"a": 7}}, [("batch", "a", 7)])


def test_a_priority_frees_quota_within_its_own_and_reaches_into_no_other():
    before = [cluster("a"), cluster("b"), *POLICIES, fleet_quota(guaranteed=4), deployment("batch", 4, **LOW)]
    where, _ = after(before, deployment(cpu=3, **HIGH))
    assert (sum(where["batch"].values()), where["web"]) == (1, {"a": 1})
    before = [cluster("a", 4), *POLICIES, fleet_quota(guaranteed=4), deployment("batch", 4, **LOW)]
    assert after(before, policy(namespace="x", priority=99), deployment(namespace="x"))[1] == []


@pytest.mark.parametrize(
    "more",
    [
        [job("batch", 2, {"parallelism": 2}, pod=using("conf", cpu=2), **LOW)],
        [deployment("batch", pod=using("conf", cpu=4), **LOW), hpa("batch")],
    ],
)
def test_a_copy_that_is_taken_away_keeps_its_followers_and_comes_back(cli, more):
    before = [cluster("a", 4), *POLICIES, config_map(), *more]
    cli.render(before)
    done = cli.render([*before, deployment(**HIGH)])
    kind = more[0]["kind"]
    assert done.changes == {f"delete {kind}/batch a", "create Deployment/web a"}
    assert done.json["preemptions"][0]["by"] == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "namespace": "default",
        "name": "web",
    }
    assert done.json["placements"][0]["reason"].startswith("preempted on a by Deployment default/web")
    assert cli.render([*before, deployment(**HIGH)]).changes == set()
    assert f"create {kind}/batch a" in cli.render([*before, deployment(replicas=0, **HIGH)]).changes
    assert "preemption" not in cli.files()["out/placements.yaml"].decode()


def test_a_stateful_set_comes_back_only_to_its_data():
    before = [cluster("a", 3), *POLICIES, database(**LOW)]
    assert after(before, cluster("b"), deployment(cpu=3, **HIGH)) == (
        {"db": {"a": 0}, "web": {"a": 1}},
        [("db", "a", 3)],
    )
    before[-1]["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
    assert after(before, deployment(cpu=3, **HIGH))[1] == []


def test_a_pipeline_can_fail_on_it_and_every_format_names_the_victim(cli):
    batch = deployment("batch", 4, **LOW)
    objects = [cluster("a", 4), *POLICIES, fleet_quota(limit=9), batch, record(batch, {"a": 4}), deployment(**HIGH)]
    for form in ("table", "markdown", "html"):
        done = cli.on("plan", objects, "--fail-on", "preemption", "-o", form)
        assert "Deployment default/batch: 1 replica on a, for Deployment default/web" in done.out
        assert (done.status, "--fail-on preemption: Deployment default/batch" in done.err) == (4, True)
    assert cli.on("plan", objects[:-1], "--fail-on", "preemption").status == 0


def test_a_drill_preempts_as_a_real_loss_would(cli):
    web, batch = deployment(replicas=2, **HIGH), deployment("batch", 4, **LOW)
    objects = [cluster("a", 4), cluster("b", 4), POLICIES[0], governing("high", priority=10), web, batch]
    done = cli.on("drill", [*objects, record(web, {"a": 2}), record(batch, {"b": 4})], "--lose", "cluster")
    assert "Deployment default/batch: 2 homeless; preempted by Deployment default/web" in done.out
    assert "default/web: 2 homeless" not in done.out


def test_a_job_has_not_finished_while_an_evicted_copy_waits():
    def is_finished(**spec):
        batch = job("batch")
        inputs = moorage.load(
            as_list([cluster("a"), cluster("b"), batch, record(batch, {"b": 1}, started=["b"], **spec)])
        )
        (found,) = recovered(inputs, {"a": Inventory({}), "b": Inventory({})}).records.values()
        return found.spec.finished

    assert is_finished()
    assert not is_finished(unplaced=1, preemption={"targets": {"a": {"by": "Job default/urgent"}}})


def test_an_autoscaled_victim_that_is_partly_back_cannot_scale_into_the_room_that_it_lost(cli):
    before = [cluster("a", 4), *POLICIES, deployment("batch", **LOW), hpa("batch", least=4)]
    cli.render(before)
    cli.render([*before, deployment(cpu=2, **HIGH)])
    cli.render([*before, deployment(cpu=2, **HIGH)], "--now", "2027-03-01T13:00:00Z")
    scaler = cli.rendered("a")["HorizontalPodAutoscaler/batch"]["spec"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (2, 2)
