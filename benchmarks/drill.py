"""What it costs to lose each of 100 clusters in turn, with 10,000 workloads."""

import time

from planner import POLICIES, cluster, policy, workloads

import moorage
from moorage.engine.planner import decide
from moorage.engine.rehearsing.drill import drill
from moorage.engine.scene import Options

if __name__ == "__main__":
    fleet = [cluster(number, 150) for number in range(100)]
    for name in ("Single", "Pack", "Weighted"):
        objects = fleet + [policy(group, POLICIES[name]) for group in range(6)] + workloads(10_000, 12)
        inputs = moorage.load({"apiVersion": "v1", "kind": "List", "items": objects})
        start = time.process_time()
        decision = decide(inputs, Options(now=0))
        outcomes = drill(decision, "cluster")
        seconds, survived = time.process_time() - start, sum(outcome.is_survivable for outcome in outcomes)
        moved = sum(len(placement.targets) for placement in decision.plan.placements)
        print(f"{name}: {seconds:.1f} CPU-seconds for {moved:,} failovers; {survived} of 100 survivable", flush=True)
