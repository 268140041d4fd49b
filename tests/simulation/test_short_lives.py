"""Workloads that are deleted just as their first record is stored."""

import random
from contextlib import contextmanager

import pytest
from builders import deployment, on
from simulation.world import SHOP, World, run, set_up

from moorage.hub.cache.placements import MADE
from moorage.kube.tasks import stop
from moorage.model.core.objects import Ref
from moorage.model.core.units import format_time, parse_time

WEB = deployment(**SHOP)


def left_of_web(crash_after):
    """Records and copies. With `crash_after`, the hub dates the record so many seconds late, and its writer dies."""

    @contextmanager
    def watching(server, request, is_late):
        yield
        if request.method == "POST" and request.path.endswith("/placements") and crash_after is not None:
            (stored,) = server.objects["placements"].values()
            sent = parse_time(stored["metadata"]["annotations"][MADE])
            stored["metadata"]["creationTimestamp"] = format_time(sent + crash_after)
            world.processes[-1].crash()
            world.remove(server, WEB)

    async def story():
        nonlocal world
        world = World(random.Random(0), watching)
        set_up(world)
        world.start(1)
        settings = world.processes[0].controller.settings
        plan = settings.offload

        async def plan_and_delete(job):
            if crash_after is None and world.processes[0].controller.term.store.find(ref):
                world.remove(world.hub, WEB)
                await world.pass_time(1)
            return await plan(job)

        object.__setattr__(settings, "offload", plan_and_delete)
        world.put(world.hub, on("a", **SHOP), WEB)
        try:
            await world.pass_time(120)
        finally:
            await stop(list(world.tasks))
        return len(world.hub.objects["placements"]), len(world.members["a"].objects["deployments"])

    world, ref = None, Ref("shop", "web", "Deployment", "apps")
    return run(story())


@pytest.mark.parametrize("crash_after", [None, 1], ids=["while it is planned", "while its controller is down"])
def test_nothing_is_left_of_one_that_is_deleted(crash_after):
    assert left_of_web(crash_after) == (0, 0)


def test_a_record_that_the_hub_dates_later_may_be_from_a_backup_and_stays():
    assert left_of_web(crash_after=60) == (1, 0)
