"""A slot that a Tenant gives up goes to no caller until that is stored."""

import asyncio
from contextlib import suppress

import pytest
from builders import policy, shard, tenant
from simulation.test_behaviour import declare, simulated
from simulation.world import SHOP

import moorage
from moorage.hub.scheduling import loop as scheduling_loop
from moorage.hub.scheduling.placement_service import RefusedError
from moorage.kube.errors import ApiError

(NEWCOMER,) = moorage.load(tenant("new", **SHOP)).workloads.values()


def recorded(world):
    specs = (body["spec"] for body in world.hub.objects["placements"].values())
    return {spec["workload"]["name"]: sum(target["replicas"] for target in spec["targets"]) for spec in specs}


async def ask(world, caller=NEWCOMER):
    try:
        await world.processes[-1].controller.term.placement_service.place(caller.manifest, dry_run=False)
    except RefusedError as error:
        return error.status
    return 201


def refusing_updates(handle):
    def refusing(request, **options):
        if request.method == "PUT" and request.path.endswith("/placements/old-tenant"):
            raise ApiError(500, "InternalError", "")
        return handle(request, **options)

    return refusing


@pytest.mark.parametrize("amendment", ["is made", "is given up", "breaks"])
@pytest.mark.parametrize("delay", [0.005, 5])
def test_a_shrink_that_is_not_stored_frees_no_slot(monkeypatch, amendment, delay):
    real, asked = scheduling_loop.amended, []

    @simulated
    async def story(world):
        async def ask_soon():
            await asyncio.sleep(delay)
            return await ask(world)

        def amended(*args):
            result = real(*args)
            asked.append(world.spawn(ask_soon()))
            if amendment == "breaks":
                raise moorage.MoorageError("broken")
            return result if amendment == "is made" else None

        await declare(world, shard("s", 2), policy("Scored", **SHOP), tenant("old", 2, **SHOP))
        with monkeypatch.context() as patch:
            patch.setattr(scheduling_loop, "amended", amended)
            patch.setattr(world.hub, "handle", refusing_updates(world.hub.handle))
            await declare(world, tenant("old", 1, **SHOP))
            assert ([await answer for answer in asked], recorded(world)) == ([503], {"old": 2})
        await world.pass_time(15)
        assert (await ask(world), recorded(world)) == (201, {"old": 1, "new": 1})

    story()


@simulated
async def test_a_shrink_that_is_stored_frees_its_slot_at_once(world):
    await declare(world, shard("s", 2), policy("Scored", **SHOP), tenant("old", 2, **SHOP))
    plan = world.processes[-1].controller.term.full_plan
    await declare(world, tenant("old", 1, **SHOP), seconds=0.2)
    assert (await ask(world), recorded(world)) == (201, {"old": 1, "new": 1})
    assert world.processes[-1].controller.term.full_plan is plan


@simulated
async def test_a_slot_whose_write_was_not_confirmed_is_not_given_twice(world):
    await declare(world, shard("s", 1), policy("Scored", **SHOP))
    handle, world.hub._waiting = world.hub.handle, {}  # The watches hear nothing more.

    def unconfirmed(request, **options):
        answer = handle(request, **options)
        if request.method == "POST" and request.path.endswith("/placements"):
            world.hub.handle = handle
            raise ApiError(504, "Timeout", "")
        return answer

    world.hub.handle = unconfirmed
    (other,) = moorage.load(tenant("other", **SHOP)).workloads.values()
    assert await ask(world) == 503
    await world.pass_time(2)
    assert (await ask(world, other), recorded(world)) == (409, {"new": 1})


@simulated
async def test_a_tenant_does_not_grow_into_a_slot_whose_release_is_not_stored(world):
    await declare(world, shard("s", 3), policy("Scored", **SHOP), tenant("old", 2, **SHOP))
    await declare(world, tenant("new", 2, **SHOP))
    handle, world.hub.handle = world.hub.handle, refusing_updates(world.hub.handle)
    await declare(world, tenant("old", 1, **SHOP))
    assert recorded(world) == {"old": 2, "new": 1}
    world.hub.handle = handle
    await world.pass_time(15)
    assert recorded(world) == {"old": 1, "new": 2}


@pytest.mark.parametrize("is_confirmed", [True, False])
def test_a_released_place_is_not_confirmed_from_a_watch_that_lags(is_confirmed):
    @simulated
    async def story(world):
        await declare(world, shard("s", 1), policy("Scored", **SHOP))
        handle, waking, world.hub._waiting = world.hub.handle, world.hub._waiting, {}
        placement_service, log = world.processes[-1].controller.term.placement_service, world.hub.log["placements"]

        def deleting(request, **options):
            answer = handle(request, **options)
            if request.method == "DELETE" and not is_confirmed:
                raise ApiError(504, "Timeout", "")
            return answer

        world.hub.handle = deleting
        assert await ask(world) == 201
        with suppress(RefusedError):
            await placement_service.release(NEWCOMER.ref)
        assert is_confirmed or await ask(world) == 503
        del log[-1]  # The watch now tells of the creation, and not yet of the deletion.
        waking["placements"].set()
        await world.pass_time(2)
        assert (await ask(world), recorded(world)) == (201, {"new": 1})

    story()


def during_each_plan(world, action):
    settings = world.processes[-1].controller.settings
    offload = settings.offload

    async def interrupted(job):
        await action()
        return await offload(job)

    object.__setattr__(settings, "offload", interrupted)


def caller(name):
    (found,) = moorage.load(tenant(name, **SHOP)).workloads.values()
    return found


@simulated
async def test_requests_are_answered_during_a_full_plan_and_keep_their_slots(world):
    await declare(world, shard("s", 3), policy("Scored", **SHOP))
    assert await ask(world, caller("leaving")) == 201
    answers = []

    async def request():
        if not answers:
            answers.extend([await ask(world, caller("a")), await ask(world, caller("b"))])
            await world.processes[-1].controller.term.placement_service.release(caller("leaving").ref)

    during_each_plan(world, request)
    await declare(world, shard("other", 0), seconds=1)
    assert (answers, recorded(world)) == ([201, 201], {"a": 1, "b": 1})
    assert [await ask(world, caller(name)) for name in "cd"] == [201, 409]


@simulated
async def test_a_plan_that_gave_away_a_requested_slot_is_dropped(world):
    await declare(world, shard("s", 1), policy("Scored", **SHOP))
    answers = []

    async def request():
        if not answers:
            answers.append(await ask(world))

    during_each_plan(world, request)
    await declare(world, shard("other", 0), tenant("declared", **SHOP))
    assert (answers, recorded(world)) == ([201], {"new": 1, "declared": 0})
