"""The hub changes while a whole plan is being made."""

from builders import deployment, on, record, thing
from simulation.test_behaviour import copies, declare, simulated
from simulation.world import SHOP

WEB = deployment(**SHOP)


def during_the_next_plan(world, *objects):
    settings = world.processes[-1].controller.settings
    offload = settings.offload

    async def overtaken(job):
        object.__setattr__(settings, "offload", offload)
        await declare(world, *objects, seconds=1)
        return await offload(job)

    object.__setattr__(settings, "offload", overtaken)


@simulated
async def test_a_record_that_arrives_is_not_made_a_second_time(world):
    await declare(world, on("a", "b", **SHOP))
    late = record(WEB, {"b": 1})
    late["metadata"]["labels"] = {"moorage.dev/fleet": "true"}
    during_the_next_plan(world, late)
    await declare(world, on("a", "b", "c", **SHOP), WEB)
    assert (list(world.hub.objects["placements"]), copies(world)) == ([("shop", "web-deployment")], {"b": 1})


@simulated
async def test_a_namespace_that_leaves_the_fleet_keeps_its_copies_and_its_records(world):
    await declare(world, on("a", **SHOP), WEB)
    during_the_next_plan(world, thing("Namespace", "shop", api="v1"))
    await declare(world, on("b", **SHOP), seconds=60)
    assert (list(world.hub.objects["placements"]), copies(world)) == ([("shop", "web-deployment")], {"a": 1})
