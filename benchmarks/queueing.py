"""The cost of planning a long queue of Jobs under many FleetQuotas."""

import argparse
import random
import sys
import time
from pathlib import Path

from figures import report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builders import NOW, as_list, cluster, created, fleet_quota, governing, job, of_class

import moorage
from moorage.engine.cycle.planner import decide
from moorage.engine.options import Options
from moorage.manifests.placements import records_of


def measure(jobs: int, quotas: int, clusters: int) -> None:
    """Half of the fleet is guaranteed."""
    dice, cpus = random.Random(0), clusters * 10 * 32
    objects = [cluster(f"c-{number}", 32, 10) for number in range(clusters)]
    objects += [
        fleet_quota(f"team-{n}", cpus // quotas // 2, 4 * cpus // quotas, weight=1 + n % 3) for n in range(quotas)
    ]
    objects += [governing(name, "Single", kind="ClusterPlacementPolicy", **spec) for name, spec in CLASSES.items()]

    def some(count: int, kind: str) -> list[dict[str, object]]:
        sizes = ((dice.choice([1, 2, 4, 8]), {"parallelism": dice.choice([1, 1, 2, 6])}) for _ in range(count))
        homes = (of_class(kind) | {"namespace": f"team-{dice.randrange(quotas)}"} for _ in range(count))
        return [created(job(f"{kind}-{n}", *size, **next(homes)), n % 60) for n, size in enumerate(sizes)]

    def timed(title: str, *more: object) -> list[dict[str, object]]:
        inputs = moorage.load(as_list([*objects, *more]))
        start = time.process_time()
        decision = decide(inputs, Options(now=int(NOW.timestamp()), with_nodes=True))
        seconds, plan = time.process_time() - start, decision.plan
        waiting = sum(bool(placement.queue) for placement in plan.placements)
        report(title, f"{seconds:.1f} CPU-s; {waiting:,} wait, {len(plan.preemptions):,} are evicted")
        return records_of(decision)

    objects += some(jobs, "batch")
    records = timed(f"{jobs:,} new Jobs in {quotas} quotas on {clusters} clusters")
    timed("The same, planned again", *records)
    timed("The same, and 100 urgent Jobs", *records, *some(100, "urgent"))


CLASSES = {"batch": {"preemptible": True}, "urgent": {"priority": 1}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[10_000, 100_000])
    for jobs in parser.parse_args().jobs:
        measure(jobs, quotas=100, clusters=100)


if __name__ == "__main__":
    main()
