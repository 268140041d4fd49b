"""Quotas, queues and preemption on a hub, with crashes."""

import pytest
from builders import config_map, deployment, fleet_quota, governing, job, of_class, policy, thing, using
from simulation.server import MORE
from simulation.test_behaviour import copies, declare, simulated
from simulation.world import GPUS, SHOP

from moorage.model.core.objects import dig

ON_A = {"targets": {"names": ["a"]}, **SHOP}
GRANT = thing("Grant", "shop", {"namespaces": ["shop"], "allow": ["Priorities"]})
POLICIES = [governing("low", preemptible=True, **ON_A), governing("high", priority=1, **ON_A)]


def with_jobs(test):
    return simulated(test, [resource for resource in MORE if resource.kind == "Job"])


def with_gpus(count, image="app"):
    pod = using("conf")
    pod["containers"][0] |= {"image": image, "resources": {"limits": {"example.com/gpu": str(count)}}}
    return {"pod": pod}


def status(world, name, namespace="shop"):
    return dig(world.hub.get("placements", namespace, name), "/status") or {}


def names(world, plural):
    return sorted(name for _, name in world.members["a"].objects[plural])


@pytest.mark.parametrize("kind", ["deployments", "jobs"])
def test_a_crash_at_any_write_of_a_preemption_ends_as_no_crash_does(kind):
    def story(writes):
        @with_jobs
        async def run(world):
            def counts():
                found = world.members["a"].objects
                batch = dig(found[kind].get(("shop", "batch")), "/spec")
                return batch and batch.get("replicas", "a Job"), dig(
                    found["deployments"].get(("shop", "web")), "/spec/replicas"
                )

            low = of_class("low") | SHOP
            batch = deployment("batch", GPUS, **with_gpus(1), **low)
            batch = batch if kind == "deployments" else job("batch", **with_gpus(GPUS, "endless"), **low)
            await declare(world, GRANT, *POLICIES, config_map(**SHOP), batch)
            before, start, seen = counts(), len(world.writes), []
            world.strikes = lambda fault: fault == "crash" and len(world.writes) == start + writes
            world.put(world.hub, urgent := deployment(**with_gpus(2), **of_class("high"), **SHOP))
            for _ in range(400):
                await world.pass_time(0.25)
                seen += [] if counts() in seen[-1:] else [counts()]
            assert seen[-1] == (1 if kind == "deployments" else None, 1)
            assert (len(seen) <= 3, names(world, "configmaps")) == (True, ["conf"]), seen
            assert status(world, f"batch-{kind[:-1]}")["preemptedBy"] == {"a": "Deployment shop/web"}
            made = len(world.writes) - start
            world.remove(world.hub, urgent)
            await world.pass_time(60)
            assert (counts(), "preemptedBy" in status(world, f"batch-{kind[:-1]}")) == (before, False)
            ends.append(made)

        run()

    ends = []
    story(-1)
    for writes in range(1, ends[0] + 1):
        story(writes)
    assert len(ends) > 5


@with_jobs
async def test_the_next_job_starts_as_soon_as_one_has_finished(world):
    jobs = [job(f"j{number}", **with_gpus(GPUS), **SHOP) for number in range(4)]
    await declare(world, policy(**ON_A), config_map(**SHOP))
    await declare(world, *jobs, seconds=2)
    assert [dig(status(world, f"j{number}-job"), "/queue/position") for number in range(4)] == [None, 1, 2, 3]
    await world.pass_time(4 * 3.5)
    assert [status(world, f"j{number}-job")["state"] for number in range(4)] == ["Completed"] * 4


@simulated
async def test_a_namespace_evicts_no_other_without_a_grant_for_priorities(world):
    home = thing("Namespace", "lab", api="v1", labels={"moorage.dev/fleet": "true"})
    lab = {"namespace": "lab", "targets": {"names": ["a"]}}
    await declare(
        world, home, thing("Grant", "lab", {"namespaces": ["lab"]}), policy(priority=-1, preemptible=True, **lab)
    )
    await declare(world, deployment("batch", **with_gpus(GPUS), namespace="lab"))
    await declare(world, policy(**ON_A), deployment(**with_gpus(1), **SHOP), seconds=60)
    assert copies(world) == {}
    await declare(world, GRANT, seconds=60)
    assert copies(world) == {"a": 1}
    assert any(event["reason"] == "Preempted" for event in world.hub.objects["events"].values())


@pytest.mark.parametrize("bad", [fleet_quota("shop", 9, 1), fleet_quota("shop", 9, namespaces=["shop", "lab"])])
def test_the_last_good_quota_stands_across_a_restart(bad):
    @simulated
    async def story(world):
        await declare(
            world, fleet_quota("lab", 1), fleet_quota("shop", 4), policy(**SHOP), deployment(replicas=3, **SHOP)
        )
        await declare(world, bad)
        world.processes[-1].crash()
        await declare(world, deployment(replicas=9, **SHOP), seconds=90)
        said = world.hub.get("fleetquotas", "", "shop")["status"]
        assert (sum(copies(world).values()), said["usage"], said["conditions"][0]["reason"]) == (
            4,
            "cpu 4/4",
            "Invalid",
        )
        await declare(world, fleet_quota("shop", 9))
        assert sum(copies(world).values()) == 9
        assert world.processes[-1].controller.metrics.quotas.labels("shop", "cpu", "used")._value.get() == 9

    story()
