"""`failover.unhealthyAfter`, in virtual time."""

from builders import of_release
from simulation.rollouts import RECREATE, app, on_fleet, staged

FAILOVER = {"failover": {"unhealthyAfter": "1m"}}


@on_fleet("abc")
async def test_replicas_leave_a_cluster_where_they_stay_unhealthy_and_do_not_come_back(fleet):
    await fleet.declare(staged(divide="Weighted", **FAILOVER), app("1", replicas=6))
    fleet.break_images("a", "app")
    await fleet.wait(55)
    assert fleet.counts() == {"a": 2, "b": 2, "c": 2}
    await fleet.wait(6.5)
    assert fleet.counts() == {"a": 2, "b": 3, "c": 3}  # The old copy stays until the new pods are ready.
    await fleet.declare(app("1", replicas=8))
    assert (fleet.counts(), "FailedOver" in fleet.events()) == ({"b": 4, "c": 4}, True)
    fleet.break_images("a")
    await fleet.wait(400)
    assert fleet.counts() == {"b": 4, "c": 4}


@on_fleet("abc")
async def test_a_short_illness_moves_nothing(fleet):
    await fleet.declare(staged(divide="Weighted", **FAILOVER), app("1", replicas=6))
    for _ in range(3):
        fleet.break_images("a", "app")
        await fleet.wait(45)
        fleet.break_images("a")
        await fleet.wait(10)
    assert fleet.counts() == {"a": 2, "b": 2, "c": 2}


@on_fleet()
async def test_a_revision_that_is_healthy_nowhere_is_not_chased_round_the_fleet(fleet):
    await fleet.declare(staged(targets={"max": 2}, **FAILOVER), app("bad"), seconds=400)
    assert fleet.reached("bad") in ("ab", "ba")


@on_fleet()
async def test_a_failed_canary_is_not_failed_over(fleet):
    rollout = {"deadline": "2m", "onFailure": "Halt"}
    await fleet.declare(staged(targets={"max": 2}, rollout=rollout, **FAILOVER), app("1", spec=RECREATE))
    await fleet.declare(app("bad", spec=RECREATE), seconds=400)
    assert fleet.tags() == {"a": "bad", "b": "1"}


@on_fleet("abcde")
async def test_a_whole_copy_moves_with_back_off_and_stays_until_the_next_is_ready(fleet):
    await fleet.declare(staged(targets={"max": 2}, **FAILOVER), app("1"))
    fleet.break_images("a", "app")
    fleet.break_images("c", "app")
    await fleet.wait(170)
    assert fleet.on("1") == "abc"
    await fleet.wait(30)
    assert fleet.on("1") == "bd"


@on_fleet("abc")
async def test_a_release_leaves_together(fleet):
    release = (app("web", replicas=4, **of_release()), app("api", "api", 4, **of_release()))
    await fleet.declare(staged(divide="Weighted", targets={"max": 2}, **FAILOVER), *release)
    fleet.break_images("a", "app:web")
    await fleet.wait(100)
    assert fleet.counts().keys() == fleet.counts("api").keys()
    assert ("a" in fleet.counts(), sum(fleet.counts().values())) == (False, 4)
