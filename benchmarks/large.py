"""100 clusters with 500,000 nodes and 2 million pods: a whole plan from Snapshots, and then one change at a time."""

import gc
import json
import tempfile
import time
from pathlib import Path

from figures import MOORAGE, cost_of, percentiles, report
from fleets import (
    NOW,
    STORAGE_CLASS,
    TIME,
    chance,
    cluster,
    crowded_snapshot,
    deployment,
    load,
    policies,
    with_rules,
    workloads,
)

import moorage
from moorage.engine.cycle.incremental import IncrementalPlanner
from moorage.engine.options import Options
from moorage.manifests.placements import records_of
from moorage.sources.yaml_writer import write_documents

WORKLOADS, SHAPES = 10_000, 300


def write_inputs(folder: Path) -> None:
    for number in range(100):
        (folder / f"c-{number}.json").write_text(json.dumps(crowded_snapshot(number, 5000, 20_000), indent=1))
    (folder / "fleet.yaml").write_text(
        write_documents([*map(cluster, range(100)), *policies("Capacity"), STORAGE_CLASS])
    )
    (folder / "apps.yaml").write_text(write_documents(with_rules(workloads(WORKLOADS, SHAPES))))


def changes(folder: Path) -> list[float]:
    """As the controller decides them: on the ledger of the last whole plan."""
    now = int(NOW.timestamp())
    planner = IncrementalPlanner(moorage.load(folder), Options(now=now))
    stored, seconds = {r["spec"]["workload"]["name"]: r for r in records_of(planner.decision)}, []
    gc.collect()
    for number in dict.fromkeys(chance(8, turn) % WORKLOADS for turn in range(1000)):
        changed = deployment(number, SHAPES)
        changed["spec"]["replicas"] = 1 + chance(9, number) % 50
        inputs = load([changed, stored[changed["metadata"]["name"]]])
        start = time.perf_counter()
        if number % 5 == 0 or not all(map(planner.can_amend, inputs.workloads.values())):
            continue  # It has a rule about others, or is named in one, and so takes a whole plan.
        (placement,) = planner.amend(inputs.workloads, {}, inputs.records, now).plan.placements
        seconds.append(time.perf_counter() - start)
        assert sum(placement.targets.values()) == changed["spec"]["replicas"]
    return seconds


def main(folder: Path) -> None:
    write_inputs(folder)
    cost = cost_of([*MOORAGE, "plan", "-f", folder, "--now", TIME])
    work = f"`plan` of {WORKLOADS:,} workloads of {SHAPES} shapes, a fifth with rules, beside 2 million pods"
    report(work, f"{cost.wall:.0f} s, {cost.megabytes:,.0f} MB", "30 s, 1,500 MB")
    report("Deciding one changed workload, at that size", percentiles(changes(folder)), "5 ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
