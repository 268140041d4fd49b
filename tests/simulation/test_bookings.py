"""When a Booking is at risk, and what the controller remembers of node groups."""

import pytest
from builders import bare_pod, booking, claiming, deployment, on, thing
from simulation.test_behaviour import declare, simulated
from simulation.world import SHOP, now

from moorage.model.core.objects import dig
from moorage.model.core.units import format_time


def booked(name, count, hours, **spec):
    window = {"start": format_time(int(now()) + int(hours * 3600)), "duration": "2h"}
    return booking(count, name, window, cpu=100, targets={"names": ["a"]}, **spec, **SHOP)


def risk(world, name):
    found = dig(world.hub.get("reservations", "shop", name), "/status/conditions")
    return next(c["message"] for c in found if c["type"] == "AtRisk")


@pytest.mark.parametrize("hours", [24, 24 * 90])
@pytest.mark.parametrize("is_placed", [True, False])
def test_a_later_booking_is_at_risk_as_soon_as_a_claimant_takes_its_room(is_placed, hours):
    @simulated
    async def story(world):
        await declare(
            world, on("a", **SHOP), booked("now", 8, 0.4, claimants={"podSelector": {}}), booked("next", 8, hours)
        )
        assert (risk(world, "now"), risk(world, "next")) == ("", "")
        if is_placed:
            world.put(world.hub, deployment(replicas=5, cpu=100, **claiming("now"), **SHOP))
        else:
            pod = bare_pod("user", 500, {"owner": "x"}, nodeName="node")
            world.members["a"].changed = lambda plural: None  # Its simple controller would collect the pod.
            world.put(
                world.members["a"], thing("Namespace", "shop", api="v1"), pod | {"metadata": pod["metadata"] | SHOP}
            )
        await world.pass_time(3)
        assert "3 units lack room" in risk(world, "next")

    story()


@simulated
async def test_a_booking_whose_cluster_is_deleted_is_at_risk(world):
    await declare(world, booked("next", 8, 24))
    world.remove(world.hub, thing("Cluster", "a"))
    await world.pass_time(3)
    assert "a, which is no longer in the fleet" in risk(world, "next")


@simulated
async def test_a_groups_shape_outlives_its_nodes_and_the_controller(world):
    offered = {"allocatable": {"cpu": "2000", "memory": "1Ti", "pods": "99"}}
    node = thing("Node", "big-0", {}, "v1", labels={"moorage.dev/node-group": "big"}, status=offered)
    text = "nodeGroups: [{name: big, health: {status: Healthy, maxSize: 2}}]"
    status = thing("ConfigMap", "cluster-autoscaler-status", api="v1", namespace="kube-system", data={"status": text})
    world.put(world.members["a"], node, status)
    await world.pass_time(30)
    world.stop()
    world.remove(world.members["a"], node)
    world.start(1)
    await declare(world, booked("next", 51, 24), seconds=60)
    assert "1 units lack room" in risk(world, "next")
    world.writes.clear()
    await world.pass_time(120)
    assert world.writes == []
