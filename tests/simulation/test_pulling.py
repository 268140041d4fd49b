"""Members that pull, over long spans of virtual time. a and b pull, and c is pushed to."""

import asyncio
import base64
import random
import zlib
from functools import partial

import pytest
from builders import config_map, container, deployment, hpa, job, on, policy, service, thing, using
from simulation.server import MORE
from simulation.test_behaviour import copies, declare, simulated, status, switches
from simulation.world import SHOP, AgentProcess

from moorage.fleet.pull.names import namespace_of
from moorage.hub.scheduling.loop import SchedulingLoop
from moorage.model.core.authorship import LAST_APPLIED
from moorage.model.core.objects import dig

pulled = partial(simulated, more=MORE, pulling="ab")
A, CONF = namespace_of("a"), config_map(**SHOP)
WEB = deployment(replicas=2, pod=using("conf"), **SHOP)
WITH_KEY = {"containers": [container(envFrom=[{"secretRef": {"name": "key"}}])]}


def large_secret(value):
    """Large enough for a part of its own."""
    filler = base64.b64encode(random.Random(value).randbytes(60_000)).decode()
    return thing("Secret", "key", api="v1", data={"k": value, "filler": filler}, **SHOP)


def uids(server):
    kinds = ("deployments", "configmaps", "pods")
    return {(p, k[1]): b["metadata"]["uid"] for p in kinds for k, b in server.objects[p].items() if k[0] == "shop"}


def health(world, name="a"):
    return dig(world.hub.get("clusters", "", name), "/status/conditions/0")


def scale(server, replicas):
    body = server.get("deployments", "shop", "web")
    server.write("deployments", body, body | {"spec": body["spec"] | {"replicas": replicas}})


def backup(server):
    return {plural: dict(objects) for plural, objects in server.objects.items()}


def restore(server, saved):
    for plural, objects in server.objects.items():
        for key in sorted(objects.keys() | saved[plural].keys()):
            server.store(plural, objects.get(key), saved[plural].get(key))


def stored_text(server, plural, namespace):
    field = "data" if plural == "secrets" else "binaryData"
    found = (body.get(field) or {} for key, body in server.objects[plural].items() if key[0] == namespace)
    return b"".join(zlib.decompress(base64.b64decode(v)) for data in found for k, v in data.items() if k != "index")


@pulled
async def test_at_rest_and_on_a_restart_of_the_controller_only_leases_are_written(world):
    await declare(world, policy("Duplicate", **SHOP), CONF, WEB, seconds=120)
    assert status(world)["where"] == "a: 2, b: 2, c: 2"
    world.writes.clear()
    await world.pass_time(600)
    world.processes[-1].crash()
    await world.pass_time(120)
    assert (world.writes, health(world)["reason"]) == ([], "Ready")


@pulled
async def test_switching_between_push_and_pull_restarts_no_pod_and_the_agent_then_stands_down(world):
    member = world.members["c"]
    await declare(world, on("c", failover={"after": "10s"}, **SHOP), CONF, WEB)
    before = uids(member)
    world.join("c")
    await world.pass_time(120)
    assert (uids(member), health(world, "c")["reason"]) == (before, "Ready")
    world.pulling.remove("c")
    await declare(world, thing("Cluster", "c", {"connection": {}}), seconds=120)
    assert uids(member) == before

    world.agents["c"].crash(restart=False)
    world.remove(world.hub, WEB)
    await world.until(lambda: not copies(world))
    world.stop()
    world.partitioned = {"hub"}
    AgentProcess(world, "c")
    await world.pass_time(120)
    assert copies(world) == {}


@pulled
async def test_cut_off_it_repairs_drift_also_after_its_own_restart(world):
    member = world.members["a"]
    await declare(world, on("a", **SHOP), CONF, WEB)
    world.partitioned = {"hub"}
    await world.pass_time(3600)
    scale(member, 7)
    await world.pass_time(5)
    assert copies(world) == {"a": 2}

    world.agents["a"].crash(restart=False)
    world.remove(member, WEB)
    world.remove(member, CONF)
    world.writes.clear()
    AgentProcess(world, "a")
    await world.pass_time(40)
    assert [write.rpartition("/")[2] for write in world.writes] == ["conf", "web"]
    assert copies(world) == {"a": 2}


@pulled
async def test_cut_off_it_leaves_an_autoscalers_count_and_runs_no_job_again(world):
    member = world.members["a"]
    scaler = hpa() | {"metadata": hpa()["metadata"] | SHOP}
    await declare(world, on("a", **SHOP), CONF, WEB, scaler, once := job("once", **SHOP))
    assert member.get("jobs", "shop", "once")
    world.partitioned = {"hub"}
    scale(member, 7)
    world.remove(member, once)
    await world.pass_time(300)
    assert (copies(world), member.get("jobs", "shop", "once")) == ({"a": 7}, None)


@pulled
async def test_it_repairs_nothing_that_is_held_or_while_the_fleet_is_paused(world):
    held = deployment("held", annotations={"moorage.dev/hold": "true"}, **SHOP)
    await declare(world, on("a", **SHOP), CONF, WEB, deployment("held", **SHOP))
    await declare(world, held)
    world.remove(world.members["a"], held)
    world.partitioned = {"a"}
    await world.pass_time(60)
    assert copies(world, "held") == {}
    world.partitioned = set()
    await declare(world, switches(paused="true"), seconds=90)
    scale(world.members["a"], 7)
    await declare(world, seconds=120)
    assert copies(world) == {"a": 7}
    await declare(world, switches())
    assert copies(world) == {"a": 2}


@pulled
async def test_an_emptied_hub_deletes_nothing_and_drift_is_still_repaired(world):
    member, empty = world.members["a"], backup(world.hub)
    await declare(world, on("a", **SHOP), CONF, WEB)
    before = uids(member)
    world.stop()
    restore(world.hub, {plural: {} for plural in empty})
    world.agents["a"].crash()
    await world.pass_time(600)
    assert uids(member) == before
    scale(member, 1)
    await world.pass_time(10)
    assert copies(world) == {"a": 2}

    before = uids(member)
    restore(world.hub, empty)
    world.start(1)
    await world.pass_time(600)
    assert (uids(member), health(world)["reason"]) == (before, "Ready")


@pulled
async def test_an_order_to_delete_in_a_backup_is_not_carried_out(world):
    member = world.members["a"]
    await declare(world, on("a", **SHOP), CONF, WEB)
    async with world.agents["a"].frozen():
        world.remove(world.hub, WEB)
        await world.until(lambda: b'"delete"' in stored_text(world.hub, "secrets", A))
        saved = backup(world.hub)
        world.partitioned = {"a"}
    await world.pass_time(60)
    await declare(world, WEB)
    world.partitioned = set()
    await world.pass_time(120)
    before = uids(member)
    assert copies(world) == {"a": 2}

    world.stop()
    restore(world.hub, saved)
    await world.pass_time(300)
    world.agents["a"].crash()
    await world.pass_time(300)
    assert uids(member) == before


@pulled
async def test_a_restored_hub_loses_no_copy_that_came_later_and_delivers_again(world):
    await declare(world, on("a", **SHOP), CONF, WEB)
    saved = backup(world.hub)
    await declare(world, on("b", **SHOP), deployment("later", **SHOP), seconds=60)
    before = uids(world.members["b"])
    assert (copies(world), copies(world, "later")) == ({"b": 2}, {"b": 1})
    world.stop()
    restore(world.hub, saved)
    world.start(1)
    await world.pass_time(600)
    assert copies(world, "later") == {"b": 1}
    assert {key: uid for key, uid in uids(world.members["b"]).items() if key[1] == "later"}.items() <= before.items()
    assert copies(world)["a"] == 2


@pulled
async def test_nothing_is_taken_away_without_a_controller_to_confirm_it(world):
    await declare(world, on("a", **SHOP), CONF, WEB)
    async with world.agents["a"].frozen():
        world.remove(world.hub, WEB)
        await world.until(lambda: b'"delete"' in stored_text(world.hub, "secrets", A))
        world.stop()
    await world.pass_time(3600)
    assert copies(world) == {"a": 2}
    world.start(1)
    await world.until(lambda: not copies(world), 120)


@pulled
async def test_a_silent_agent_is_an_outage_and_one_that_never_joined_is_none(world):
    await declare(world, policy(failover={"after": "2m"}, **SHOP), CONF, deployment(replicas=6, **SHOP))
    world.pulling.add("c")
    await declare(world, thing("Cluster", "c", {}), thing("Namespace", namespace_of("c"), api="v1"), seconds=600)
    assert (copies(world), health(world, "c")["reason"]) == ({"a": 2, "b": 2, "c": 2}, "Misconfigured")
    world.join("c")
    world.agents["a"].crash(restart=False)
    await world.pass_time(150)
    assert (copies(world), health(world)["message"]) == ({"a": 2, "b": 2, "c": 2}, "its agent is silent")
    await world.pass_time(60)
    assert copies(world) == {"a": 2, "b": 3, "c": 3}
    AgentProcess(world, "a")
    await world.until(lambda: copies(world) == {"b": 3, "c": 3}, 120)


@pulled
async def test_a_large_state_goes_in_parts_and_a_crash_between_them_shows_none_of_it(world):
    def bundle(seed):
        noise = (base64.b64encode(random.Random(f"{seed} {n}").randbytes(300_000)).decode() for n in range(6))
        return [config_map(f"c{n}", **SHOP) | {"data": {"seed": str(seed), "noise": x}} for n, x in enumerate(noise)]

    def seeds():
        return {body["data"]["seed"] for body in world.members["a"].objects["configmaps"].values()}

    def crash_at_a_part(plural):
        if plural == "secrets" and world.hub.log[plural][-1][1][1] != "desired":
            world.stop()

    user = deployment(pod=using(*(f"c{n}" for n in range(6))), **SHOP)
    await declare(world, on("a", **SHOP), *bundle(1), user, seconds=60)
    assert seeds() == {"1"}
    assert sum(key[0] == A for key in world.hub.objects["secrets"]) > 2
    assert all(len(str(body)) < 2**20 * 4 / 3 for body in world.hub.objects["secrets"].values())
    world.hub.changed = crash_at_a_part
    await declare(world, *bundle(2), seconds=60)
    assert world.processes[-1].is_dead
    assert seeds() == {"1"}
    world.hub.changed = lambda plural: None
    world.start(1)
    await world.until(lambda: seeds() == {"2"}, 120)


@pulled
async def test_a_secrets_value_is_in_no_report_and_lingers_nowhere_once_it_is_replaced(world):
    member = world.members["a"]
    await declare(world, on("a", **SHOP), large_secret("aHVudGVyMg=="), deployment(pod=WITH_KEY, **SHOP))
    assert b"aHVudGVyMg" in stored_text(world.hub, "secrets", A)
    assert b"aHVudGVyMg" not in stored_text(world.hub, "configmaps", A)
    assert b"aHVudGVyMg" not in stored_text(world.hub, "secrets", namespace_of("b"))
    await declare(world, large_secret("b3RoZXI="), seconds=60)
    assert member.get("secrets", "shop", "key")["data"]["k"] == "b3RoZXI="
    assert b"aHVudGVyMg" not in stored_text(world.hub, "secrets", A) + stored_text(member, "secrets", "moorage-system")


@pulled
async def test_of_two_agents_on_one_cluster_the_later_one_reports(world):
    await declare(world, on("a", **SHOP), CONF, WEB)
    first = world.agents["a"]
    second = AgentProcess(world, "a")
    await world.pass_time(120)
    world.writes.clear()
    await world.pass_time(300)
    assert (world.writes, health(world)["reason"]) == ([], "Ready")
    second.crash(restart=False)
    await declare(world, deployment(replicas=3, pod=using("conf"), **SHOP), seconds=180)
    assert not first.is_dead
    assert copies(world) == {"a": 3}


@pytest.mark.parametrize("seconds", [0.65, 0.75, 2])
def test_an_agent_that_is_back_undoes_no_deletion_and_no_hold_that_came_meanwhile(seconds, monkeypatch):
    async def slowly(loop, plan=SchedulingLoop._plan_in_full):
        await asyncio.sleep(seconds)
        await plan(loop)

    @pulled
    async def story(world):
        member, gone = world.members["a"], deployment("gone", **SHOP)
        await declare(world, on("a", **SHOP), deployment(replicas=2, **SHOP), gone, seconds=40)
        world.agents["a"].crash(restart=False)
        await world.pass_time(60)
        world.remove(world.hub, gone)
        world.remove(member, gone)
        await declare(world, deployment(replicas=2, annotations={"moorage.dev/hold": "true"}, **SHOP))
        scale(member, 7)
        world.writes.clear()
        AgentProcess(world, "a")
        await world.pass_time(200)
        assert [write for write in world.writes if "deployments" in write and write.startswith("a ")] == []

    monkeypatch.setattr(SchedulingLoop, "_plan_in_full", slowly)
    story()


@pulled
async def test_an_agent_of_which_a_restored_hub_knows_nothing_lets_that_hub_delete(world):
    await declare(world, on("c", **SHOP), CONF, WEB, exposed := service(**SHOP))
    saved = backup(world.hub)
    world.join("c")
    await world.pass_time(60)
    world.stop()
    restore(world.hub, saved)
    world.start(1)
    await world.pass_time(60)
    world.writes.clear()
    world.remove(world.hub, exposed)
    await world.pass_time(60)
    assert [write.split()[1] for write in world.writes if "services" in write] == ["PATCH", "DELETE"]


@pulled
async def test_an_agent_stands_down_for_a_hub_that_is_restored_to_when_it_pushed(world):
    pushed = thing("Cluster", "c", {"connection": {}})
    await declare(world, on("c", **SHOP), CONF, WEB)
    world.join("c")
    await world.pass_time(120)
    world.pulling.remove("c")
    await declare(world, pushed, seconds=120)
    saved = backup(world.hub)
    world.join("c")
    await world.pass_time(120)
    assert b'"web"' in stored_text(world.members["c"], "secrets", "moorage-system")

    world.stop()
    world.pulling.remove("c")
    restore(world.hub, saved)
    world.start(1)
    await world.pass_time(900)
    world.stop()
    scale(world.members["c"], 7)
    await world.pass_time(300)
    assert copies(world) == {"c": 7}


@pytest.mark.parametrize(("is_delivered", "expected"), [(True, 2), (False, 7)])
def test_an_agent_repairs_only_what_came_under_its_present_account(is_delivered, expected):
    @pulled
    async def story(world):
        await declare(world, on("a", **SHOP), CONF, WEB, seconds=60)
        world.partitioned = set() if is_delivered else {"hub"}
        world.accounts["a"] = "joined-again"
        if is_delivered:
            await declare(world, deployment("more", **SHOP), seconds=60)
        world.agents["a"].crash(restart=False)
        world.partitioned = {"hub"}
        scale(world.members["a"], 7)
        AgentProcess(world, "a")
        await world.pass_time(300)
        assert copies(world) == {"a": expected}

    story()


@pulled
async def test_a_replaced_secret_is_cleared_also_after_a_crash_just_before_that(world):
    def crash_at_the_head(plural):
        if plural == "secrets" and world.hub.log[plural][-1][1] == (A, "desired"):
            world.stop()

    await declare(world, on("a", **SHOP), large_secret("aHVudGVyMg=="), deployment(pod=WITH_KEY, **SHOP), seconds=60)
    world.hub.changed = crash_at_the_head
    await declare(world, large_secret("b3RoZXI="), seconds=60)
    assert b"aHVudGVyMg" in stored_text(world.hub, "secrets", A)
    world.hub.changed = lambda plural: None
    world.start(1)
    await world.pass_time(120)
    assert b"aHVudGVyMg" not in stored_text(world.hub, "secrets", A)


@pytest.mark.parametrize("count", [7, 0])
@pytest.mark.parametrize("has_hpa", [True, False])
def test_a_count_that_is_set_before_the_snapshot_shows_the_workload_stays(has_hpa, count, monkeypatch):
    @pulled
    async def story(world):
        scaler = hpa(least=2) | {"metadata": hpa()["metadata"] | SHOP}
        await declare(world, on("a", **SHOP), *([scaler] if has_hpa else []))
        await declare(world, deployment(replicas=None, annotations={LAST_APPLIED: "{}"}, **SHOP))
        scale(world.members["a"], count)
        world.writes.clear()
        await world.pass_time(200)
        assert [write for write in world.writes if write.startswith("a ") and "deployments" in write] == []
        assert copies(world) == {"a": count}

    monkeypatch.setattr("moorage.fleet.pull.reporting._SHORTEST_PAUSE", 300)
    story()
