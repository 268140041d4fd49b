"""How fast the planner is. Run with `make bench`; docs/performance.md gives the method."""

import argparse
import gc
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import moorage

API = "moorage.dev/v1alpha1"
REGION = "topology.kubernetes.io/region"
POLICIES = {
    "Single": {"divide": "Single"},
    "Duplicate to 3": {"divide": "Duplicate", "max": 3},
    "Weighted": {
        "divide": "Weighted",
        "preferences": [{"selector": {"matchLabels": {REGION: f"r{r}"}}, "weight": r + 1} for r in range(5)],
    },
    "Capacity": {"divide": "Capacity"},
    "Pack": {"divide": "Pack"},
    "Scored": {"divide": "Scored"},
    "Capacity, spread by region": {"divide": "Capacity", "spread": [{"topologyKey": REGION}]},
}


def thing(kind: str, name: str, spec: dict, api: str = API, **metadata: object) -> dict:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def cluster(number: int, nodes: int) -> dict:
    cores = 16 << number % 3
    group = {"name": "general", "nodes": nodes, "allocatable": {"cpu": cores, "memory": f"{4 * cores}Gi"}}
    labels = {REGION: f"r{number % 5}"} | {f"g{bit}": str(number >> bit & 1) for bit in range(3)}
    return thing("Cluster", f"c-{number}", {"nodeGroups": [group]}, labels=labels)


def deployment(name: str, replicas: int, shape: int, group: int) -> dict:
    millicores = (100, 250, 500, 1000, 2000, 4000)[shape % 6]
    requests = {"cpu": f"{millicores}m", "memory": f"{millicores * (2 << shape // 6 % 2) + shape // 12}Mi"}
    pod = {"containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}]}
    spec = {"replicas": replicas, "template": {"spec": pod}}
    return thing("Deployment", name, spec, "apps/v1", labels={"group": str(group)})


def policy(group: int, settings: dict) -> dict:
    spec = dict(settings)
    spec["select"] = [{"labelSelector": {"matchLabels": {"group": str(group)}}}]
    spec["targets"] = {"selector": {"matchLabels": {f"g{group // 2}": str(group % 2)}}, "max": spec.pop("max", None)}
    return thing("PlacementPolicy", f"p-{group}", spec)


def cpu_seconds(objects: list[dict], runs: int) -> float:
    inputs = moorage.load({"apiVersion": "v1", "kind": "List", "items": objects})
    times = []
    for _ in range(runs):
        gc.collect()
        start = time.process_time()
        plan = moorage.plan(inputs)
        times.append(time.process_time() - start)
        assert plan.fits, "a benchmark in which work goes unplaced measures something else"
    return statistics.median(times)


def workloads(count: int, shapes: int) -> list[dict]:
    dice = random.Random(1)
    return [deployment(f"w-{n}", dice.randint(1, 50), n % shapes, dice.randrange(6)) for n in range(count)]


def small_plan(runs: int) -> float:
    command = [sys.executable, "-m", "moorage", "plan", "-f", str(Path(__file__).parent.parent / "examples/shop")]
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--workloads", type=int, default=2000)
    parser.add_argument("--shapes", type=int, default=12)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    fleet = [cluster(number, 100) for number in range(args.clusters)]
    shards = [
        thing("Shard", f"s-{n}", {"capacity": 10**7, "used": n * 1000}, labels={REGION: f"r{n % 5}"})
        for n in range(100)
    ]
    print(f"{'Policy':<28}{'Workloads per CPU-second':>26}{'100 million replicas':>24}")
    for name, settings in POLICIES.items():
        policies = [policy(group, settings) for group in range(6)]
        rate = args.workloads / cpu_seconds(fleet + policies + workloads(args.workloads, args.shapes), args.runs)
        huge = "-"
        if settings["divide"] not in ("Single", "Duplicate"):
            tenant = [
                thing("PlacementPolicy", "p", {"select": [{}], **settings}),
                thing("Tenant", "t", {"replicas": 10**8}),
            ]
            huge = f"{cpu_seconds(shards + tenant, args.runs) * 1000:.0f} ms"
        print(f"{name:<28}{rate:>26,.0f}{huge:>24}", flush=True)
    print(f"A small plan, whole process: {small_plan(2 * args.runs + 1):.2f} s")


if __name__ == "__main__":
    main()
