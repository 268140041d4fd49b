"""How fast the engine places new workloads, each replica on a node."""

import argparse
from collections.abc import Iterable

from figures import cpu_seconds, report
from fleets import NOW, POLICIES, REGION, STORAGE_CLASS, busy_fleet, load, policies, thing, with_rules, workloads

import moorage


def seconds_for(objects: Iterable[dict], runs: int, *, may_be_short: float = 0) -> float:
    inputs = load(objects)

    def plan() -> moorage.Plan:
        made = moorage.plan(inputs, now=NOW)
        short = sum(bool(placement.unplaced) for placement in made.placements)
        assert short <= may_be_short * len(made.placements), (
            "a benchmark in which work goes unplaced measures something else"
        )
        return made

    return cpu_seconds(plan, runs)


def rates(clusters: int, names: Iterable[str], shapes: int, runs: int) -> None:
    fleet, demand = list(busy_fleet(clusters)), workloads(20 * clusters, shapes)
    for name in names:
        rate = len(demand) / seconds_for([*fleet, *policies(name), *demand], runs)
        report(f"{name}: {clusters:,} clusters, {shapes} pod shapes", f"{rate:,.0f} workloads per CPU-second")


def cost_of_rules(clusters: int, runs: int) -> None:
    fleet = list(busy_fleet(clusters, zones=3))
    for name in ("Single", "Capacity"):
        rest = [*fleet, *policies(name), STORAGE_CLASS]
        plain = seconds_for([*rest, *workloads(20 * clusters)], runs)
        ruled = seconds_for([*rest, *with_rules(workloads(20 * clusters))], runs, may_be_short=0.03)
        report(f"{name}: {clusters:,} clusters, with rules on a fifth", f"{ruled / plain:.1f} times as long", "2")


def huge_tenants(runs: int) -> None:
    shards = [
        thing("Shard", f"s-{n}", {"capacity": 10**7, "used": n * 1000}, labels={REGION: f"r{n % 5}"})
        for n in range(100)
    ]
    slowest = 0.0
    for settings in (s for s in POLICIES.values() if s["divide"] not in ("Single", "Duplicate")):
        policy = thing("PlacementPolicy", "p", {"select": [{}]} | {k: v for k, v in settings.items() if k != "max"})
        slowest = max(slowest, seconds_for([*shards, policy, thing("Tenant", "t", {"replicas": 10**8})], runs))
    report("100 million replicas on 100 shards, in the slowest mode", f"{slowest * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    for clusters in args.clusters:
        rates(clusters, POLICIES, 12, args.runs)
        rates(clusters, ["Capacity"], 300, args.runs)
        cost_of_rules(clusters, args.runs)
    huge_tenants(args.runs)


if __name__ == "__main__":
    main()
