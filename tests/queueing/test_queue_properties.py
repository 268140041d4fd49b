"""Seeded fleets with quotas, gangs and preemption, to which a second wave of work comes."""

import random
from collections import Counter

import pytest
from builders import cluster, created, decision, deployment, fleet_quota, governing, job, of_class, plan, records, seeds

from moorage.manifests.placements import records_of

TEAMS = "xyz"


def waves(seed, *, is_uniform=False):
    """If it `is_uniform`, all pods are alike and preemptible, so that any free CPU is of use to anybody."""
    dice = random.Random(seed)
    fleet = [cluster(name, dice.choice([4, 6, 8]), dice.randint(1, 3)) for name in "abc"[: dice.randint(1, 3)]]
    for team in TEAMS if is_uniform else TEAMS[:2]:
        guaranteed = dice.randint(0, 12)
        fleet.append(fleet_quota(team, guaranteed, guaranteed + dice.choice([0, 3, 40]), weight=dice.randint(1, 3)))
    for priority in range(3):
        divide = "Weighted" if is_uniform else dice.choice(["Weighted", "Weighted", "Single", "Duplicate", "Pack"])
        fields = {"priority": priority, "preemptible": is_uniform or dice.random() < 0.7}
        fleet.append(governing(f"p{priority}", divide, kind="ClusterPlacementPolicy", **fields))

    def workload(number):
        name, pods, cpu = f"w{number}", dice.randint(1, 6), 1 if is_uniform else dice.choice([1, 1, 2, 3])
        fields = of_class(f"p{dice.randrange(3)}") | {"namespace": dice.choice(TEAMS)}
        if not is_uniform and dice.random() < 0.2:
            fields["labels"]["app.kubernetes.io/instance"] = "shop"
        is_job = not is_uniform and dice.random() < 0.4
        if is_job and dice.random() < 0.5:
            fields["annotations"] = {"moorage.dev/divisible": "true"}
        body = job(name, cpu, {"parallelism": pods}, **fields) if is_job else deployment(name, pods, cpu, **fields)
        return created(body, number)

    first = [*fleet, *map(workload, range(dice.randint(2, 9)))]
    return [*first, *map(workload, range(10, dice.randint(11, 16)))], records(*first)


def cpus(objects, placements, field="targets"):
    sizes = {o["metadata"]["name"]: o["spec"].get("template") for o in objects}
    used = Counter()
    for p in placements:
        each = int(sizes[p.workload.name]["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        used[p.workload.namespace] += each * sum(getattr(p, field).values())
    return used


def spec_of(objects, kind):
    return {o["metadata"]["name"]: o["spec"] for o in objects if o["kind"] == kind}


@pytest.mark.parametrize("batch", seeds(3))
def test_no_limit_is_passed_only_the_willing_lose_and_planning_again_changes_nothing(batch):
    for seed in range(batch * 50, batch * 50 + 50):
        objects, stored = waves(seed)
        decided = decision(*objects, *stored)
        result, used = decided.plan, cpus(objects, decided.plan.placements)
        for team, spec in spec_of(objects, "FleetQuota").items():
            assert used[team] <= int(spec["limit"]["cpu"]), seed
        assert all(use.used <= use.capacity for usage in result.usage for use in usage.after.values()), seed
        evicted, policies = {found.workload for found in result.preemptions}, spec_of(objects, "ClusterPlacementPolicy")
        for p in result.placements:
            if sum(p.targets.values()) < sum(p.previous.values()):
                assert (p.workload in evicted, policies[p.policy.name]["preemptible"]) == (True, True), seed
            if p.workload.kind == "Job" and policies[p.policy.name]["divide"] != "Duplicate":
                assert not (p.targets and p.unplaced), seed
        by = {p.workload: p for p in result.placements}
        assert all(by[found.by].targets != by[found.by].previous for found in result.preemptions), seed

        again = plan(*objects, *records_of(decided))
        assert [p.targets for p in again.placements] == [p.targets for p in result.placements], seed
        assert again.preemptions == (), seed
        assert decision(*objects, *stored, shortcuts=False).plan.placements == result.placements, seed


@pytest.mark.parametrize("batch", seeds(2))
def test_a_guarantee_is_met_whenever_evicting_borrowers_would_meet_it(batch):
    for seed in range(batch * 50, batch * 50 + 50):
        objects, stored = waves(seed, is_uniform=True)
        result = plan(*objects, *stored)
        used, short = cpus(objects, result.placements), {p.workload.namespace for p in result.placements if p.unplaced}
        spare = {
            team: int(spec["guaranteed"]["cpu"]) - used[team] for team, spec in spec_of(objects, "FleetQuota").items()
        }
        if any(spare[team] > 0 for team in short):
            assert min(spare.values()) >= 0, seed
            assert sum(used.values()) * 1000 == sum(usage.after["cpu"].capacity for usage in result.usage), seed
