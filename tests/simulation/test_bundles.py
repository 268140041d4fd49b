"""A bundle takes effect whole, and only a deliberate deletion takes anything away."""

import pytest
from builders import config_map, deployment, policy, secret, thing, using
from simulation.test_behaviour import copies, declare, simulated
from simulation.world import SHOP

from moorage.hub.cache import bundle_notes
from moorage.model.core.objects import GROUP, Origin, Ref, dig
from moorage.sources import bundles
from moorage.sources.documents import Document
from moorage.sources.identities import identify

EVERYWHERE = policy("Duplicate", rollout={"strategy": "AllAtOnce"}, **SHOP)
WEB = deployment(pod=using("conf"))


@pytest.fixture(autouse=True)
def one_object_in_each_part(monkeypatch):
    monkeypatch.setattr(bundles, "_PART_BYTES", 1)


def packed(*bodies, name="shop", is_cluster_wide=False):
    manifests, _ = identify([(Document(body, Origin("test")), "shop") for body in bodies])
    if is_cluster_wide:
        return bundles.pack(Ref("", name, "ClusterBundle", GROUP), manifests, {"moorage.dev/fleet": "true"})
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


@pytest.mark.parametrize("refused", [deployment("next", pod={"hostNetwork": True}), config_map("taken")])
def test_a_refused_version_deletes_nothing_until_it_is_fixed(refused):
    @simulated
    async def story(world):
        await declare(world, EVERYWHERE, config_map("taken", **SHOP), *packed(WEB, config_map()))
        await declare(world, *packed(refused), seconds=120)
        assert (held(world, "deployments"), held(world)) == (["web"], ["conf", "taken"])
        await declare(world, *packed(deployment("next")), seconds=30)
        assert (held(world, "deployments"), held(world)) == (["next"], ["taken"])

    story()


@simulated
async def test_an_incomplete_bundle_keeps_its_objects_from_another_across_a_restart(world):
    parts = packed(deployment(replicas=3), config_map())
    await declare(world, EVERYWHERE, *parts)
    await declare(world, *packed(deployment(replicas=0), name="next"))
    world.remove(world.hub, parts[0])
    world.processes[-1].crash()
    await world.pass_time(120)
    assert copies(world) == {"a": 3, "b": 3, "c": 3}


@simulated
async def test_an_incomplete_bundle_delays_other_deletions_only_for_a_while(world):
    await declare(world, EVERYWHERE, web := deployment(**SHOP), packed(WEB, config_map(), is_cluster_wide=True)[-1])
    world.remove(world.hub, web)
    await world.pass_time(300)
    assert copies(world)
    await world.pass_time(900)
    assert copies(world) == {}


@simulated
async def test_nothing_looks_ready_while_a_cluster_has_not_got_the_change(world):
    everything = policy("Duplicate", broadcast=True, rollout={"strategy": "AllAtOnce"}, **SHOP)
    await declare(world, everything, deployment(**SHOP), *packed(config_map(value="1")))
    world.partitioned = {"c"}
    await world.pass_time(30)
    await declare(world, deployment(cpu=2, **SHOP), *packed(config_map(value="2")), seconds=120)
    web, bundle = world.hub.get("deployments", "shop", "web"), world.hub.get("bundles", "shop", "shop")
    assert web["status"]["observedGeneration"] < web["metadata"]["generation"]
    assert dig(bundle, "/status/conditions/1/message") == "ConfigMap shop/conf: it cannot be seen on c"


@simulated
async def test_a_bundled_namespace_that_users_write_to_keeps_its_pod_security(world):
    world.remove(world.hub, thing("Grant", "shop"))
    home = packed(thing("Namespace", "shop", api="v1"), is_cluster_wide=True)
    await declare(world, policy(kind="ClusterPlacementPolicy"), deployment(**SHOP), *home, seconds=60)
    labels = world.members["a"].get("namespaces", "", "shop")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "baseline"


@pytest.mark.parametrize("levels", [950, 3000])
def test_a_bundle_that_is_nested_too_deeply_stops_no_other_work(levels):
    def deepened(raw):
        return raw.replace(b'"DEEP"', b"[" * levels + b"]" * levels)

    @simulated
    async def story(world):
        async def deep_events(request):
            async for line in events(request):
                yield deepened(line)

        handle, events = world.hub.handle, world.hub.events
        world.hub.handle, world.hub.events = lambda *args, **more: deepened(handle(*args, **more)), deep_events
        deep = thing("Bundle", "deep", {"manifests": [config_map(value='"[') | {"x": "DEEP"}]}, **SHOP)
        await declare(world, EVERYWHERE, deployment(**SHOP))
        await declare(world, deep, deployment(replicas=2, **SHOP))
        world.processes[-1].crash()
        await declare(world, deployment(replicas=3, **SHOP), seconds=60)
        assert copies(world)["a"] == 3

    story()


def test_a_bundle_with_more_names_than_a_note_holds_stops_no_other_work(monkeypatch):
    monkeypatch.setattr(bundle_notes, "_MOST_BYTES", 100)

    @simulated
    async def story(world):
        await declare(world, EVERYWHERE, *packed(WEB, *(config_map(name) for name in ("conf", "x", "y", "z"))))
        (note,) = (body for (_, name), body in world.hub.objects["configmaps"].items() if "bundle" in name)
        assert (note["data"]["note"].count("ConfigMap"), copies(world)["a"]) == (2, 1)

    story()
