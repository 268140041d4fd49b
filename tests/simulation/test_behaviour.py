"""The controller over long spans of virtual time."""

import logging
import random
from contextlib import nullcontext

import pytest
from builders import DRAINING, booking, config_map, deployment, on, override, policy, reservation, thing, using
from simulation.world import SHOP, World, run, set_up

from moorage.kube.tasks import stop
from moorage.model.core.objects import dig


def simulated(test, more=(), pulling=None):
    async def story():
        def watching(server, request, is_late):
            if "/leases" not in request.path:
                world.writes.append(f"{server.name} {request.method} {request.path}")
            return nullcontext()

        world = World(random.Random(0), watching, more, pulling=pulling)
        world.writes = []
        set_up(world)
        world.start(1)
        try:
            await test(world)
        finally:
            await stop(list(world.tasks))

    def simulate():
        run(story())

    return simulate


def copies(world, name="web"):
    found = ((cluster, server.get("deployments", "shop", name)) for cluster, server in world.members.items())
    return {cluster: body["spec"]["replicas"] for cluster, body in found if body}


def status(world, name="web"):
    return dig(world.hub.get("placements", "shop", f"{name}-deployment"), "/status") or {}


def reasons(world):
    return [event["reason"] for event in world.hub.objects["events"].values()]


def switches(**data):
    return thing("ConfigMap", "moorage", api="v1", namespace="moorage-system", data=data)


async def declare(world, *objects, seconds=15):
    world.put(world.hub, *objects)
    await world.pass_time(seconds)


@simulated
async def test_failover_comes_after_its_time_and_does_not_flap_back(world):
    await declare(world, policy(failover={"after": "5m"}, **SHOP), deployment(replicas=6, **SHOP))
    world.partitioned = {"a"}
    await world.pass_time(290)
    assert copies(world) == {"a": 2, "b": 2, "c": 2}
    await world.pass_time(60)
    assert copies(world) == {"a": 2, "b": 3, "c": 3}
    world.partitioned = set()
    await world.pass_time(600)
    assert copies(world) == {"b": 3, "c": 3}
    assert {"Scheduled", "Unreachable", "Moved"} <= set(reasons(world))


@simulated
async def test_nothing_fails_over_when_most_clusters_vanish_at_once(world):
    await declare(world, policy(failover={"after": "2m"}, **SHOP), deployment(replicas=6, **SHOP))
    world.partitioned = {"a", "b"}
    await world.pass_time(900)
    assert dig(world.hub.get("clusters", "", "a"), "/status/conditions/0/reason") == "HubCutOff"
    world.partitioned = {"a"}
    await world.pass_time(90)
    assert copies(world) == {"a": 2, "b": 2, "c": 2}
    await world.pass_time(120)
    assert copies(world) == {"a": 2, "b": 3, "c": 3}


@simulated
async def test_replicas_that_find_no_node_move_after_minutes(world):
    await world.pass_time(1)
    world.members["a"].changed = lambda plural: None  # From here on, no pod starts on a.
    await declare(world, on("a", "b", **SHOP), deployment(replicas=2, **SHOP))
    template = deployment()["spec"]["template"]
    refused = {"reason": "Unschedulable", "lastTransitionTime": "2027-01-15T08:16:50Z"}
    pod = thing("Pod", "p", template["spec"], "v1", status={"conditions": [refused]}, **SHOP)
    pod["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "web"}]
    world.put(world.members["a"], pod)
    await world.pass_time(240)
    assert copies(world) == {"a": 1, "b": 1}
    await world.pass_time(120)
    assert status(world)["where"] == "b: 2"


@pytest.mark.slow
@simulated
async def test_the_budget_stops_a_mass_deletion_until_it_is_raised(world):
    logged = []
    logging.getLogger("moorage.hub.scheduling.delivering").addFilter(
        note := lambda record: logged.append(record.getMessage()) or True
    )
    apps = [deployment(f"w{number}", pod=using("conf"), **SHOP) for number in range(8)]
    await declare(world, switches(deletionBudget="5"), on("a", **SHOP), config_map(**SHOP), *apps)
    for app in apps:
        world.remove(world.hub, app)
    await world.pass_time(3600)
    assert [len(world.members["a"].objects[kind]) for kind in ("deployments", "configmaps")] == [8, 1]
    assert "deletion budget" in status(world, "w1")["conditions"][1]["message"]
    logging.getLogger("moorage.hub.scheduling.delivering").removeFilter(note)
    assert len([message for message in logged if "the deletion budget of 5 is exceeded" in message]) == 1
    await declare(world, apps[0], switches(deletionBudget="7"))
    assert list(world.members["a"].objects["deployments"]) == [("shop", "w0")]


@simulated
async def test_a_paused_fleet_is_left_as_it_is(world):
    await declare(world, on("a", **SHOP), deployment(**SHOP))
    await declare(world, switches(paused="true"))
    await declare(world, on("b", **SHOP), deployment("new", **SHOP), seconds=600)
    assert (copies(world), copies(world, "new")) == ({"a": 1}, {})
    await declare(world, switches(paused="false"))
    assert (copies(world), copies(world, "new")) == ({"b": 1}, {"b": 1})


@simulated
async def test_nothing_is_written_at_rest_or_on_a_restart(world):
    refused = thing("Secret", "s", api="v1", annotations={"moorage.dev/typo": "x"}, **SHOP)
    trial = deployment("trial", annotations={"moorage.dev/dry-run": "true"}, **SHOP)
    await declare(
        world,
        policy(**SHOP),
        deployment(replicas=5, **SHOP),
        deployment("big", 1, 5000, **SHOP),
        trial,
        refused,
        seconds=60,
    )
    assert sorted(set(reasons(world))) == ["DryRunWorked", "FailedScheduling", "Invalid", "Scheduled"]
    world.writes.clear()
    await world.pass_time(300)
    world.processes[-1].crash()
    await world.pass_time(300)
    assert (world.writes, world.processes[-1].controller.elector.is_leader) == ([], True)


@simulated
async def test_an_invalid_object_keeps_its_placement_and_stops_no_other(world):
    mine = {"select": [{"name": "web"}], **SHOP}
    await declare(world, on("a", name="mine", **mine), on("b", **SHOP), deployment(**SHOP))
    patch = override({"patch": [{"op": "replace", "path": "/absent", "value": 1}]}, select=mine["select"])
    patch["metadata"] |= SHOP
    for number, broken in enumerate(
        [on("a", name="mine", plugins={"score": [{"name": "Absent"}]}, **mine), patch, deployment(cpu="much", **SHOP)]
    ):
        await declare(world, broken, deployment(f"other{number}", **SHOP))
        assert (copies(world), copies(world, f"other{number}")) == ({"a": 1}, {"b": 1})
        assert (status(world)["state"], status(world)["where"]) == ("Invalid" if number == 2 else "Held", "a: 1")
        assert reasons(world).count("Invalid") == number + 1
        world.remove(world.hub, patch)
        await declare(world, on("a", name="mine", **mine))
    assert "is not a Kubernetes quantity" in status(world)["reason"]


@simulated
async def test_a_placement_that_is_restored_before_its_workload_removes_nothing(world):
    await declare(world, on("a", **SHOP), web := deployment(**SHOP))
    saved = world.hub.get("placements", "shop", "web-deployment")
    world.processes[-1].crash()
    world.remove(world.hub, web)
    world.remove(world.hub, saved)
    await declare(world, saved, seconds=600)
    assert (copies(world), status(world)["state"]) == ({"a": 1}, "Orphaned")


@simulated
async def test_renaming_a_cluster_or_naming_it_twice_deletes_nothing(world):
    await declare(world, policy(**SHOP), deployment(replicas=3, **SHOP))
    await declare(world, thing("Cluster", "twin", {"connection": {"context": "a"}}), seconds=60)
    assert "same cluster as a" in dig(world.hub.get("clusters", "", "twin"), "/status/conditions/0/message")
    world.remove(world.hub, thing("Cluster", "a"))
    await world.pass_time(60)
    assert (copies(world), status(world)["where"]) == ({"a": 1, "b": 1, "c": 1}, "b: 1, c: 1, twin: 1")
    await declare(world, thing("Cluster", "twin", {"connection": {"context": "a"}, "taints": DRAINING}))
    assert "a" not in copies(world)


@simulated
async def test_a_new_workload_is_placed_without_a_whole_plan(world):
    await declare(world, on("a", **SHOP), deployment(**SHOP))
    await declare(world, config_map(**SHOP), deployment("new", pod=using("conf"), **SHOP), seconds=0.5)
    amended = world.processes[-1].controller.metrics.registry.get_sample_value(
        "moorage_plan_seconds_count", {"scope": "amended"}
    )
    assert (amended >= 1, copies(world, "new")) == (True, {"a": 1})


@simulated
async def test_a_namespaces_reservations_are_held_to_its_budget_and_to_allowed_calendars(world):
    def accepted(name):
        return dig(world.hub.get("reservations", "shop", name), "/status/conditions/0/message")

    grant = thing("Grant", "shop", {"namespaces": ["shop"], "reservations": {"requests": {"cpu": 10}}})
    feed = {"calendar": "https://calendar.invalid/x.ics", "maxCount": 1}
    await declare(
        world,
        grant,
        booking(8, "a-fits", **SHOP),
        booking(3, "b-over", **SHOP),
        reservation("Nodes", 1, "c-nodes", **SHOP),
        booking(1, "d-feed", feed, **SHOP),
        booking(1, "e-file", {"calendar": "x.ics"}, **SHOP),
    )
    assert accepted("a-fits") == ""
    assert "reserve 11 cpu, and its budget is 10" in accepted("b-over")
    assert "reserve 1 nodes" in accepted("c-nodes")
    assert "not among those that the controller may ask" in accepted("d-feed")
    assert "a hub reads no files" in accepted("e-file")


def grant(name, *targets, **spec):
    return thing(
        "Grant", name, {"namespaces": ["shop"], "targets": {"names": list(targets)} if targets else {}, **spec}
    )


@simulated
async def test_a_grant_that_only_excludes_still_confines(world):
    but_b = thing("Grant", "shop", {"namespaces": ["shop"], "targets": {"exclude": ["b"]}})
    await declare(world, but_b, on("a", "b", divide="Duplicate", **SHOP), deployment(**SHOP))
    assert copies(world) == {"a": 1}


@simulated
async def test_a_grant_that_goes_takes_no_copy_with_it(world):
    both = on("a", "b", divide="Duplicate", **SHOP)
    await declare(world, grant("shop", "a"), grant("more", "b"), both, deployment(**SHOP))
    world.remove(world.hub, grant("more"))
    await world.pass_time(600)
    assert (copies(world), status(world)["state"]) == ({"a": 1, "b": 1}, "NotGranted")
    await declare(world, on("a", divide="Duplicate", **SHOP))
    assert (copies(world), status(world)["state"]) == ({"a": 1}, "Placed")


@simulated
async def test_a_deleted_policys_workloads_lose_nothing_to_another_until_they_are_handed_over(world):
    everything = on("a", name="all", kind="ClusterPlacementPolicy")
    await declare(world, everything, mine := on("a", "b", divide="Duplicate", **SHOP), deployment(**SHOP))
    world.remove(world.hub, mine)
    await world.pass_time(600)
    assert (copies(world), status(world)["state"]) == ({"a": 1, "b": 1}, "Held")
    await declare(world, on("a", select=[{"name": "other"}], **SHOP))
    assert (copies(world), status(world)["state"]) == ({"a": 1}, "Placed")


@simulated
async def test_a_policy_can_be_renamed(world):
    await declare(world, old := on("a", **SHOP), deployment(**SHOP))
    world.remove(world.hub, old)
    await declare(world, on("a", name="renamed", **SHOP))
    assert (copies(world), status(world)["state"]) == ({"a": 1}, "Placed")


@simulated
async def test_an_override_that_loses_its_grant_rolls_nothing_and_one_that_never_had_it_holds_nothing(world):
    def annotations():
        return dig(world.members["a"].get("deployments", "shop", "web"), "/spec/template/metadata/annotations")

    patch = override({"patch": [{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"k": "v"}}]})
    patch["metadata"] |= SHOP
    world.remove(world.hub, grant("shop"))
    await declare(world, on("a", kind="ClusterPlacementPolicy"), patch, deployment(**SHOP))
    assert (copies(world), annotations()) == ({"a": 1}, None)
    await declare(world, grant("shop"))
    world.remove(world.hub, grant("shop"))
    await world.pass_time(60)
    world.processes[-1].crash()
    await world.pass_time(300)
    assert (annotations(), status(world)["state"]) == ({"k": "v"}, "Held")


@simulated
async def test_no_edit_takes_a_namespace_over_its_budget(world):
    def held():
        found = (world.hub.get("placements", "shop", f"{name}-reservation") for name in ("old", "young", "third"))
        return [sum(target["replicas"] for target in dig(body or {}, "/spec/targets") or ()) for body in found]

    await declare(
        world, grant("shop", reservations={"requests": {"cpu": 10}}), reservation(count=1, name="old", **SHOP)
    )
    await declare(world, reservation(count=9, name="young", **SHOP))
    await declare(world, reservation(count=10, name="old", **SHOP))
    assert held() == [1, 9, 0]
    await declare(world, reservation(count=1, name="third", **SHOP))
    assert held() == [1, 9, 0]
    await declare(world, reservation(count=8, name="young", **SHOP), reservation(count=1, name="old", **SHOP))
    assert held() == [1, 8, 1]


@simulated
async def test_a_budget_counts_the_requests_that_a_limit_range_fills_in(world):
    limits = thing("LimitRange", "l", {"limits": [{"type": "Container", "defaultRequest": {"cpu": 6}}]}, "v1", **SHOP)
    template = {"spec": {"containers": [{"name": "c", "image": "c"}]}}
    unbounded = reservation(count=2, unit={"components": [{"name": "c", "template": template}]}, **SHOP)
    await declare(world, grant("shop", reservations={"requests": {"cpu": 10}}), limits, unbounded)
    assert "reserve 12 cpu" in dig(world.hub.get("reservations", "shop", "r"), "/status/conditions/0/message")

    unreadable = thing("LimitRange", "m", {"limits": [{"type": "Container", "max": {"cpu": "1Ei"}}]}, "v1", **SHOP)
    await declare(world, unreadable, on("a", **SHOP), deployment(**SHOP))
    assert copies(world) == {"a": 1}


@simulated
async def test_a_clusters_status_says_which_generation_it_tells_of(world):
    await declare(world)
    assert dig(world.hub.get("clusters", "", "a"), "/status/observedGeneration") == 1
    await declare(world, thing("Cluster", "a", {"taints": DRAINING}))
    assert dig(world.hub.get("clusters", "", "a"), "/status/observedGeneration") == 2


@pytest.mark.slow
@simulated
async def test_a_restored_hub_deletes_no_follower_that_has_yet_to_come_back(world):
    conf, namespace = config_map(**SHOP), thing("Namespace", "shop", api="v1", labels={"moorage.dev/fleet": "true"})
    await declare(world, on("a", **SHOP), conf, deployment(**SHOP))
    world.stop()
    for body in (conf, namespace):
        world.remove(world.hub, body)
    world.start(1)
    await declare(world, namespace, seconds=120)
    assert list(world.members["a"].objects["configmaps"]) == [("shop", "conf")]
    await declare(world, conf)
    world.stop()
    world.remove(world.hub, conf)
    world.partitioned = {"a"}
    world.start(1)
    await world.pass_time(2 * 3600)
    world.partitioned = set()
    await world.pass_time(60)
    assert list(world.members["a"].objects["configmaps"]) == []
