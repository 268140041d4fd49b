"""Rollouts under what else people do meanwhile: renames, holds, scaling to zero, drains, and lost records."""

from builders import DRAINING, job, of_release, service, thing
from simulation.rollouts import RECREATE, app, conf, on_fleet, staged
from simulation.test_rollouts import CANARY, QUICK, check, edit, without_revisions
from simulation.world import SHOP

from moorage.model.core.objects import dig, with_value

PROD = {"name": "prod", "approval": True}
HOLD = {"annotations": {"moorage.dev/hold": "true"}}
REL = of_release()


def ready(fleet, name="web"):
    found = ((c, s.get("deployments", "shop", name)) for c, s in fleet.members.items())
    return {c: dig(body, "/status/availableReplicas") for c, body in found if body}


def history(fleet, name="web"):
    return [
        (n["number"], n.get("outcome"), n.get("images")) for n in dig(fleet.placement(name), "/spec/rollout/revisions")
    ]


@on_fleet()
async def test_a_hold_in_a_release_does_not_complete_its_rollout(fleet):
    rules = staged(CANARY, PROD)
    await fleet.declare(rules, app("1", spec=RECREATE, **REL), app("1", "api", **REL))
    await fleet.declare(app("bad", spec=RECREATE, **REL), seconds=20)
    assert fleet.on("bad") == "d"
    await fleet.declare(app("bad", spec=RECREATE, **REL, **HOLD))
    await fleet.declare(app("bad", spec=RECREATE, **REL), seconds=700)
    assert fleet.reached("bad") == "d", (ready(fleet), history(fleet))


@on_fleet()
async def test_a_renamed_workload_runs_until_its_successor_has_rolled_out(fleet):
    await fleet.declare(staged(CANARY, PROD), app("1", **REL), app("1", "api", **REL))
    fleet.world.remove(fleet.hub, app("1"))
    await fleet.declare(app("1", "web2", **REL), seconds=120)
    assert (fleet.on("1"), fleet.on("1", "web2")) == ("abcd", "d")
    await fleet.ask("Approve", "api", stage="prod", seconds=120)
    assert (fleet.on("1"), fleet.on("1", "web2"), fleet.placement()) == ("", "abcd", None)


@on_fleet()
async def test_the_only_workload_of_a_release_is_renamed_in_waves_too(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1", **REL))
    fleet.world.remove(fleet.hub, app("1"))
    await fleet.declare(app("bad", "web2", **REL), seconds=120)
    assert (fleet.on("1"), fleet.reached("bad")) == ("abcd", "a")
    await fleet.declare(app("3", "web2", **REL), seconds=120)
    assert (fleet.tags(), fleet.on("3", "web2")) == ({}, "abcd")


@on_fleet()
async def test_a_workload_that_only_leaves_its_release_goes_at_once(fleet):
    await fleet.declare(staged(CANARY, PROD), app("1", **REL), app("1", "api", **REL))
    fleet.world.remove(fleet.hub, app("1"))
    await fleet.wait(60)
    assert (fleet.tags(), fleet.rollout("api")["phase"]) == ({}, "Complete")


@on_fleet()
async def test_a_canary_that_falls_silent_does_not_pass_its_soak(fleet):
    query = "errors{cluster='d'}"
    await fleet.declare(staged(CANARY | {"soak": "5m", "checks": check()}), app("1"))
    await fleet.declare(app("2"), seconds=15)  # The check has never had an answer.
    fleet.world.partitioned = {"d"}
    await fleet.wait(90)
    fleet.world.metrics[query] = [1.0]
    await fleet.wait(300)
    assert fleet.reached("2") == "d", fleet.rollout()


@on_fleet()
async def test_each_workload_of_a_release_must_stay_healthy_by_itself(fleet):
    await fleet.declare(staged(CANARY | {"soak": "5m"}), app("1", replicas=6, **REL), app("x1", "api", **REL))
    await fleet.declare(app("x2", "api", **REL), seconds=30)
    fleet.break_images("d", "app:x2")
    await fleet.wait(330)
    assert fleet.reached("x2") == "d", (ready(fleet, "api"), fleet.rollout("api"))


@on_fleet()
async def test_scaling_to_zero_proves_nothing(fleet):
    await fleet.declare(staged(), app("1"))
    await fleet.declare(app("bad"), seconds=120)
    await fleet.declare(app("bad", replicas=0))
    await fleet.declare(app("bad"), seconds=700)
    assert fleet.reached("bad") == "a", (ready(fleet), history(fleet))


@on_fleet()
async def test_a_halted_change_does_not_spread_when_its_placement_is_lost(fleet):
    await fleet.declare(staged(rollout=QUICK | {"onFailure": "Halt"}), app("1", spec=RECREATE))
    await fleet.declare(app("bad", spec=RECREATE), seconds=60)
    fleet.world.remove(fleet.hub, fleet.placement())
    await fleet.wait(120)
    assert fleet.reached("bad") == "a", (ready(fleet), history(fleet))


@on_fleet()
async def test_a_canary_goes_back_though_its_placement_was_lost(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1", spec=RECREATE))
    await fleet.declare(app("bad", spec=RECREATE), seconds=10)
    fleet.world.remove(fleet.hub, fleet.placement())
    await fleet.wait(200)
    assert (fleet.reached("bad"), fleet.on("1")) == ("a", "abcd"), (ready(fleet), history(fleet), fleet.rollout())


@on_fleet()
async def test_silent_clusters_are_not_taken_to_have_the_first_revision(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1", spec=RECREATE))
    without_revisions(fleet)
    fleet.world.partitioned = set("abcd")
    fleet.world.put(fleet.hub, app("bad", spec=RECREATE))
    fleet.world.start(1)
    await fleet.wait(90)
    fleet.world.partitioned = set()
    await fleet.wait(200)
    assert len(fleet.reached("bad")) == 1, (ready(fleet), history(fleet))


@on_fleet("a")
async def test_a_cluster_that_is_still_going_back_is_not_excused(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1", spec=RECREATE))
    await fleet.declare(app("bad", spec=RECREATE), seconds=5)
    await fleet.world.until(lambda: fleet.rollout()["phase"] == "RolledBack")
    await fleet.ask("Retry", seconds=200)
    assert fleet.on("1") == "a", (ready(fleet), history(fleet), fleet.rollout())


@on_fleet()
async def test_an_overridden_count_does_not_cancel_an_undo(fleet):
    await fleet.declare(staged(), app("1"), edit("b", merge={"spec": {"replicas": 3}}))
    await fleet.declare(app("2"))
    await fleet.ask("Undo")
    assert fleet.on("1") == "abcd"
    await fleet.declare(edit("b", merge={"spec": {"replicas": 5}}), seconds=60)
    assert (fleet.on("1"), fleet.counts()["b"]) == ("abcd", 5)


@on_fleet()
async def test_all_at_once_does_not_send_a_revision_that_has_failed(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1"))
    await fleet.declare(app("bad"), seconds=70)
    await fleet.declare(staged(rollout={"strategy": "AllAtOnce"}))
    assert fleet.reached("bad") == "a", history(fleet)


@on_fleet()
async def test_hand_edited_placement_stops_no_other_workload(fleet):
    await fleet.declare(staged(), app("1"), app("1", "api"))
    fleet.world.put(fleet.hub, with_value(fleet.placement(), "/spec/rollout/stable", "0" * 16))
    await fleet.declare(app("1", "api", 5), seconds=90)
    assert set(fleet.counts("api").values()) == {5}


@on_fleet()
async def test_a_lost_stable_revision_is_read_from_the_running_copies(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1", spec=RECREATE))
    await fleet.declare(app("bad", spec=RECREATE), seconds=10)
    for (_, name), body in list(fleet.hub.objects["configmaps"].items()):
        if name.startswith("moorage-revision-"):
            fleet.world.remove(fleet.hub, body)
    await fleet.wait(60)
    await fleet.declare(app("bad", replicas=4, spec=RECREATE))
    assert (fleet.on("1"), set(fleet.counts().values())) == ("abcd", {4}), (
        fleet.rollout(),
        fleet.placement()["status"]["conditions"],
    )


@on_fleet()
async def test_a_drained_stage_still_needs_its_approval(fleet):
    await fleet.declare(staged(CANARY, PROD, divide="Weighted"), app("1", replicas=8))
    await fleet.declare(app("2", replicas=8))
    assert fleet.rollout()["phase"] == "AwaitingApproval"
    await fleet.declare(*(thing("Cluster", n, {"taints": DRAINING}) for n in "abc"), seconds=60)
    await fleet.declare(*(thing("Cluster", n, {}) for n in "abc"), app("2", replicas=16), seconds=60)
    assert fleet.reached("2") == "d", history(fleet)


@on_fleet("ab")
async def test_a_stage_that_failed_over_still_needs_its_approval(fleet):
    stages = ({"name": "canary", "names": ["a"]}, PROD)
    await fleet.declare(staged(*stages, divide="Weighted", failover={"after": "10s"}), app("1", replicas=4))
    await fleet.declare(app("2", replicas=4))
    fleet.world.partitioned = {"b"}
    await fleet.wait(120)
    fleet.world.partitioned = set()
    await fleet.wait(120)
    await fleet.declare(app("2", replicas=8), seconds=60)
    assert fleet.reached("2") == "a", history(fleet)


@on_fleet()
async def test_the_approver_of_an_overtaken_revision_is_remembered(fleet):
    await fleet.declare(staged(CANARY, PROD | {"soak": "10m"}), app("1"))
    await fleet.declare(app("2"))
    await fleet.ask("Approve", stage="prod")
    assert fleet.on("2") == "abcd"
    await fleet.declare(app("3"))
    assert "ann" in repr(fleet.placement()["spec"]["rollout"])


@on_fleet()
async def test_a_job_that_fails_stops_its_release(fleet):
    def release(tag, job_tag):
        j = with_value(job(f"seed-{job_tag}", **REL, **SHOP), "/spec/template/spec/containers/0/image", f"db:{job_tag}")
        return j, app(tag, **REL)

    await fleet.declare(staged(rollout=QUICK), *release("1", "1"))
    await fleet.declare(*release("2", "failing"), seconds=100)
    assert len(fleet.holders("jobs", "seed-failing")) == 1, (fleet.rollout(), history(fleet))


@on_fleet()
async def test_a_rename_that_fails_removes_nothing(fleet):
    await fleet.declare(staged(), app("1", **REL), app("1", "api", **REL))
    fleet.world.remove(fleet.hub, app("1"))
    await fleet.declare(app("bad", "web2", **REL), seconds=700)
    assert fleet.on("1") == "abcd", (fleet.tags(), fleet.tags("web2"), fleet.rollout("api"))


@on_fleet()
async def test_time_on_hold_is_no_soak(fleet):
    await fleet.declare(staged(CANARY | {"soak": "5m"}), app("1"))
    await fleet.declare(app("2"), seconds=20)
    await fleet.declare(app("2", **HOLD))
    fleet.break_images("d", "app:2")
    await fleet.wait(400)
    fleet.break_images("d")
    await fleet.wait(5)
    await fleet.declare(app("2"), seconds=20)
    assert fleet.reached("2") == "d"


@on_fleet()
async def test_pause_survives_joining_a_release(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1", **REL), app("1", "api"))
    await fleet.ask("Pause")
    await fleet.declare(app("2", **REL), app("1", "api", **REL), seconds=60)
    assert fleet.on("2") == "", history(fleet)


@on_fleet()
async def test_a_bad_change_just_after_a_rollback_reaches_one_cluster(fleet):
    await fleet.declare(staged(CANARY, {"name": "prod", "soak": "5m", "checks": check("e")}), app("1", spec=RECREATE))
    fleet.world.metrics["e"] = [0]
    await fleet.declare(app("2", spec=RECREATE), seconds=60)
    fleet.world.metrics["e"] = [1]
    await fleet.world.until(lambda: fleet.rollout()["phase"] == "RolledBack")
    fleet.world.metrics["e"] = [0]
    await fleet.declare(app("bad", spec=RECREATE), seconds=900)
    assert (fleet.reached("bad"), fleet.on("1")) == ("d", "abcd"), (ready(fleet), history(fleet))


@on_fleet()
async def test_a_service_stays_while_any_workload_has_it_in_its_revision(fleet):
    """A Service selects the pods of both. One's rollout fails, and the other's completes."""

    def both(tag, name):
        return with_value(app(tag, name), "/spec/template/metadata/labels/tier", "front")

    front = service("front", spec={"selector": {"tier": "front"}}, **SHOP)
    await fleet.declare(staged(rollout=QUICK), both("1", "web"), both("1", "api"))
    await fleet.declare(front, both("bad", "web"), seconds=90)
    assert (fleet.rollout()["phase"], fleet.rollout("api")["phase"], fleet.holders("services", "front")) == (
        "RolledBack",
        "Complete",
        "abcd",
    )
    await fleet.declare(both("bad", "api"), seconds=120)
    assert (fleet.on("1", "api"), fleet.holders("services", "front")) == ("abcd", "abcd")


@on_fleet()
async def test_shared_config_map_is_still_repaired(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1"), app("1", "api"))
    await fleet.declare(conf("1"), app("bad", uses=["conf"]), app("2", "api", uses=["conf"]), seconds=90)
    await fleet.declare(app("bad", "api", uses=["conf"]), seconds=120)
    fleet.world.remove(fleet.members["c"], conf("1"))
    await fleet.wait(60)
    assert fleet.holders("configmaps", "conf") == "abcd"
