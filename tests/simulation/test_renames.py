"""A Cluster that comes back under another name is the same cluster."""

from builders import deployment, on, policy, thing
from simulation.test_behaviour import copies, declare, reasons, simulated, status
from simulation.world import SHOP


def rename(world):
    world.remove(world.hub, thing("Cluster", "a"))
    world.put(world.hub, thing("Cluster", "z", {"connection": {"context": "a"}}))


@simulated
async def test_a_rename_is_not_a_move(world):
    await declare(world, policy(**SHOP), deployment(replicas=6, **SHOP))
    rename(world)
    await world.pass_time(30)
    assert status(world)["where"] == "b: 2, c: 2, z: 2"
    assert "Moved" not in reasons(world)


@simulated
async def test_a_removal_ends_though_its_last_copy_went_under_the_old_name(world):
    await declare(world, policy(**SHOP), deployment(replicas=6, **SHOP))
    world.partitioned = {"a"}
    await world.pass_time(30)
    world.remove(world.hub, deployment(**SHOP))
    await world.pass_time(30)
    assert copies(world) == {"a": 2}
    world.stop()
    world.partitioned = set()
    world.remove(world.members["a"], deployment(**SHOP))
    rename(world)
    world.start(1)
    await world.pass_time(60)
    assert not world.hub.objects["placements"]


@simulated
async def test_a_policy_may_get_the_new_name_before_the_cluster_does(world):
    await declare(world, on("a", "b", divide="Duplicate", **SHOP), deployment(**SHOP))
    await declare(world, on("z", "b", divide="Duplicate", **SHOP))
    assert (copies(world), "names z, which is not in the fleet" in status(world)["reason"]) == ({"a": 1, "b": 1}, True)
    world.writes.clear()
    rename(world)
    await world.pass_time(30)
    assert (status(world)["where"], [w for w in world.writes if not w.startswith("hub")]) == ("b: 1, z: 1", [])
