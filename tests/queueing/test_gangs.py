import pytest
from builders import cluster, created, deployment, fleet_quota, job, placed, plan, policy, record, records

DIVISIBLE = {"annotations": {"moorage.dev/divisible": "true"}}


def gang(name, pods=1, cpu=1, minute=0, **fields):
    return created(job(name, cpu, {"parallelism": pods}, **fields), minute)


def outcomes(*objects):
    return {p.workload.name: p.queue.position if p.queue else p.targets for p in plan(*objects).placements}


def test_a_job_starts_whole_or_waits():
    found = placed(cluster("a", 2), cluster("b", 2), policy(), gang("big", 5, **DIVISIBLE))
    assert (found.state, found.targets, found.queue.position) == ("Unplaced", {}, 1)
    assert "its 5 pods start together or not at all" in found.queue.blocked_by
    assert placed(cluster("a", 2), cluster("b", 2), policy(), gang("big", 4, **DIVISIBLE)).targets == {"a": 2, "b": 2}


@pytest.mark.parametrize("short_of", [[cluster("a", 4)], [cluster("a"), fleet_quota(guaranteed=4)]])
def test_small_jobs_cannot_starve_a_large_one(short_of):
    running, large, small = gang("running", 2), gang("large", 4, minute=1), gang("small", minute=2)
    objects = [*short_of, policy(), large, small]
    assert outcomes(*objects, running, record(running, {"a": 2})) == {"running": {"a": 2}, "large": 1, "small": 2}
    assert "Job default/large" in plan(*objects, running, record(running, {"a": 2})).placements[2].reason
    assert outcomes(*objects, running, record(running, {"a": 2}, finished=True))["large"] == {"a": 4}


@pytest.mark.parametrize("short_of", [[cluster("a", 4)], [cluster("a"), fleet_quota(guaranteed=4)]])
def test_a_job_that_no_end_of_others_would_help_holds_up_nobody(short_of):
    web = deployment(replicas=2)
    objects = [*short_of, policy(), web, record(web, {"a": 2}), gang("large", 4), gang("small", minute=2)]
    assert outcomes(*objects) == {"web": {"a": 2}, "large": 1, "small": {"a": 1}}


def test_room_that_the_head_cannot_use_stays_open_and_what_runs_may_grow():
    running, web = gang("running", 2), created(deployment(replicas=2), 9)
    objects = [cluster("a", 8), cluster("b", 1), policy("Single"), running, record(running, {"a": 2})]
    objects += [web, record(web, {"a": 1}), gang("large", 1, cpu=6, minute=1), gang("small", minute=2)]
    assert outcomes(*objects) == {"running": {"a": 2}, "web": {"a": 2}, "large": 1, "small": {"b": 1}}


def test_the_order_is_by_priority_and_then_by_age():
    urgent = policy(name="urgent", select=[{"name": "c"}], priority=1)
    jobs = [gang(name, cpu=9, minute=minute) for name, minute in (("a", 2), ("b", 1), ("c", 3))]
    assert outcomes(cluster("x", 1), policy(), urgent, *jobs) == {"c": 1, "b": 2, "a": 3}


def test_without_a_creation_time_its_placement_keeps_its_age():
    fleet = [cluster("a", 1), policy()]
    (stored,) = records(*fleet, job("z", 2))
    stored["spec"]["queuedAt"] = stored["spec"]["queuedAt"].replace("T12", "T11")
    assert outcomes(*fleet, job("z", 2), stored, job("a", 2)) == {"z": 1, "a": 2}


def test_explain_and_json_give_the_position(cli):
    objects = [cluster("a"), policy(), fleet_quota(guaranteed=1), gang("big", 2)]
    assert "number 1 in its queue" in cli.on("explain Job/big", objects).out
    assert cli.on("plan", objects, "-o", "json").json["placements"][0]["queue"] == {
        "position": 1,
        "blockedBy": "FleetQuota default has 0 of its 1 cpu in use, and this needs 2 more",
    }


def test_room_that_is_kept_for_a_job_does_not_block_a_drain():
    running, web = gang("running", 2), deployment(replicas=2, namespace="shop")
    objects = [cluster("a", 4), cluster("b", 2), policy(priority=1), policy(namespace="shop"), gang("large", 4)]
    result = plan(*objects, running, record(running, {"a": 2}), web, record(web, {"b": 2}), drain=["b"])
    assert {p.workload.name: p.targets for p in result.placements} == {
        "large": {},
        "running": {"a": 2},
        "web": {"a": 2},
    }


def test_a_suspended_job_is_not_expected_to_end():
    suspended = job("suspended", 2, {"suspend": True})
    objects = [cluster("a"), fleet_quota(guaranteed=4), policy(), suspended, record(suspended, {"a": 1})]
    assert outcomes(*objects, gang("large", 4), gang("small", minute=2))["small"] == {"a": 1}
