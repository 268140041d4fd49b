"""A bundle takes effect whole, and only a deliberate deletion takes anything away."""

import pytest
from builders import config_map, deployment, policy, secret, using
from simulation.test_behaviour import copies, declare, simulated
from simulation.world import SHOP

from moorage.model.core.objects import GROUP, Origin, Ref
from moorage.sources import bundles
from moorage.sources.documents import Document
from moorage.sources.identities import identify

EVERYWHERE = policy("Duplicate", rollout={"strategy": "AllAtOnce"}, **SHOP)
WEB = deployment(pod=using("conf"))


@pytest.fixture(autouse=True)
def one_object_in_each_part(monkeypatch):
    monkeypatch.setattr(bundles, "_PART_BYTES", 1)


def packed(*bodies, name="shop"):
    manifests, _ = identify([(Document(body, Origin("test")), "shop") for body in bodies])
    return bundles.pack(Ref("shop", name, "Bundle", GROUP), manifests, {})


def held(world, plural="configmaps"):
    return sorted(name for _, name in world.members["a"].objects[plural])


def value(world):
    return world.members["a"].get("configmaps", "shop", "conf")["data"]["k"]


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("order", [list, reversed])
def test_nothing_changes_until_every_part_is_of_one_version(order, is_restarted):
    @simulated
    async def story(world):
        await declare(world, EVERYWHERE, *packed(WEB, config_map(value="1"), deployment("old"), secret()))
        assert held(world, "deployments") == ["old", "web"]
        *most, last = order(packed(deployment(replicas=2, pod=using("conf")), config_map(value="2"), secret()))
        for part in most:
            if is_restarted:
                world.processes[-1].crash()
            await declare(world, part, seconds=90)
            assert (held(world, "deployments"), copies(world)["a"], value(world)) == (["old", "web"], 1, "1")
        await declare(world, last, seconds=90)
        assert (held(world, "deployments"), copies(world)["a"], value(world)) == (["web"], 2, "2")

    story()


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_deleted_bundle_takes_its_objects_away(is_watched):
    @simulated
    async def story(world):
        parts = packed(WEB, config_map())
        await declare(world, EVERYWHERE, *parts)
        if not is_watched:
            world.stop()
        for part in parts:
            world.remove(world.hub, part)
        world.start(0 if is_watched else 1)
        await world.pass_time(120)
        assert (copies(world), held(world)) == ({}, [])

    story()


@pytest.mark.parametrize("lost", ["a part", "its definition", "the fleet's label", "its Grant"])
def test_what_is_lost_by_accident_deletes_nothing(lost):
    @simulated
    async def story(world):
        parts, hub = packed(WEB, config_map()), world.hub
        await declare(world, EVERYWHERE, *parts)
        before = copies(world), held(world)
        if lost == "a part":
            world.remove(hub, parts[0])
        elif lost == "its definition":
            hub.store(
                "customresourcedefinitions", hub.get("customresourcedefinitions", "", "bundles.moorage.dev"), None
            )
            for part in parts:
                world.remove(hub, part)
        elif lost == "its Grant":
            hub.store("grants", hub.get("grants", "", "shop"), None)
        else:
            world.put(hub, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
        await world.pass_time(120)
        world.processes[-1].crash()
        await world.pass_time(240)
        assert (copies(world), held(world)) == before != ({}, [])

    story()


def test_an_object_moves_between_bundles_and_the_hub_without_a_restart():
    @simulated
    async def story(world):
        def uid():
            return world.members["a"].get("deployments", "shop", "web")["metadata"]["uid"]

        await declare(world, EVERYWHERE, *packed(deployment()))
        first = uid()
        await declare(world, *packed(deployment(), name="next"))
        world.remove(world.hub, packed(deployment())[-1])
        await declare(world, deployment(**SHOP))
        world.remove(world.hub, packed(deployment(), name="next")[-1])
        await world.pass_time(120)
        assert uid() == first

    story()
