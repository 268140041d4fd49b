"""What it costs to lose each of 100 clusters in turn, with 10,000 workloads."""

import time

from figures import report
from fleets import cluster, load, policies, workloads

from moorage.engine.cycle.planner import run_cycle
from moorage.engine.options import Options
from moorage.engine.rehearsing.drill import lose_each

if __name__ == "__main__":
    for name in ("Single", "Weighted"):
        inputs = load([*(cluster(number, 150) for number in range(100)), *policies(name), *workloads(10_000)])
        start = time.process_time()
        cycle = run_cycle(inputs, Options(now=0))
        assert all(outcome.is_survivable for outcome in lose_each(cycle, "cluster"))
        seconds, moved = time.process_time() - start, sum(len(p.targets) for p in cycle.plan.placements)
        report(f"Losing each of 100 clusters, {name}: {moved:,} failovers", f"{seconds:.1f} CPU-s", "30 CPU-s")
