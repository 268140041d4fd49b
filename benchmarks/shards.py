"""How fairly and how fast Tenants go to Shards."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from figures import report

import moorage
from moorage.engine.cycle.planner import decide
from moorage.engine.options import Options
from moorage.manifests.placements import records_of
from moorage.model.core.units import format_time

START = 1_800_000_000
REPORT_AGE = 30
SHARDS = [f"s-{number}" for number in range(20)]
# Given the time, the size of a burst and the reports, it says how many go to each shard.
Chooser = Callable[[int, int, Counter[str]], Counter[str]]


def thing(kind: str, name: str, spec: dict, **top: object) -> dict:
    return {"apiVersion": "moorage.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec, **top}


POLICY = thing("PlacementPolicy", "p", {"select": [{}], "divide": "Scored"})


class Engine:
    """Each burst is a whole plan. It keeps only what a hub stores: the records, and each shard's `others`."""

    def __init__(self) -> None:
        self.tenants: list[dict] = []
        self.records: list[dict] = []
        self.others: dict[str, int | None] = {}

    def __call__(self, now: int, count: int, reports: Counter[str]) -> Counter[str]:
        self.tenants += [thing("Tenant", f"t-{len(self.tenants) + n}", {}) for n in range(count)]
        spec = {"capacity": 1000, "load": {"endpoint": {"url": "https://shard.example"}}}
        seen = {s: {"reported": reports[s], "time": format_time(now), "others": self.others.get(s)} for s in SHARDS}
        shards = [thing("Shard", name, spec, status={"load": seen[name]}) for name in SHARDS]
        objects = [POLICY, *shards, *self.tenants, *self.records]
        decision = decide(moorage.load({"apiVersion": "v1", "kind": "List", "items": objects}), Options(now=now))
        self.records = records_of(decision)
        self.others = {name: load.others for name, load in decision.loads.items()}
        assert decision.plan.fits
        assert all(p.previous in ({}, p.targets) for p in decision.plan.placements), "a tenant moved"
        return Counter(name for p in decision.plan.placements if not p.previous for name in p.targets)


def best_of(choices: int) -> Chooser:
    """The lowest report among so many shards, drawn anew for each tenant. Ties are random."""
    dice = random.Random(2)
    return lambda now, count, reports: Counter(
        min(dice.sample(SHARDS, choices), key=reports.__getitem__) for _ in range(count)
    )


def bursts(tenants: int, count: int) -> list[tuple[int, int]]:
    dice, now = random.Random(1), START
    ends = [*sorted(dice.sample(range(1, tenants), count - 1)), tenants]
    return [(now := now + dice.randint(1, 20), end - start) for start, end in zip([0, *ends], ends, strict=False)]


def final_loads(choose: Chooser, arrivals: list[tuple[int, int]], head_start: int) -> list[int]:
    history = [(0, Counter({name: number * head_start for number, name in enumerate(SHARDS)}))]
    for now, count in arrivals:
        reports = next(loads for moment, loads in reversed(history) if moment <= now - REPORT_AGE)
        history.append((now, history[-1][1] + choose(now, count, reports)))
    return [history[-1][1][name] for name in SHARDS]


def fairness() -> None:
    arrivals = bursts(10_000, 25)
    makers: dict[str, Callable[[], Chooser]] = {
        "Moorage": Engine,
        "Uniform random": lambda: best_of(1),
        "Least reported": lambda: best_of(len(SHARDS)),
        "Two choices": lambda: best_of(2),
    }
    for name, make in makers.items():
        ends = (final_loads(make(), arrivals, head_start) for head_start in (0, 10))
        report(
            f"Emptiest and fullest shard: {name}",
            "{} to {} from empty, {} to {} from uneven".format(*(m(end) for end in ends for m in (min, max))),
        )


def crowd(is_placed: bool) -> Iterator[dict]:
    yield POLICY
    yield from (thing("Shard", f"s-{n}", {"capacity": 200}) for n in range(1000))
    yield from (thing("Tenant", f"t-{n}", {}) for n in range(100_000))
    for n in range(100_000 * is_placed):
        workload = {"apiVersion": "moorage.dev/v1alpha1", "kind": "Tenant", "name": f"t-{n}"}
        spec = {"workload": workload, "targets": [{"name": f"s-{n % 1000}", "replicas": 1}]}
        yield thing("Placement", f"t-{n}-tenant", spec)


def scale(is_placed: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "crowd.json")
        path.write_text(f"[{','.join(map(json.dumps, crowd(is_placed)))}]")
        start = time.process_time()
        inputs = moorage.load(path)
    read = time.process_time()
    plan = moorage.plan(inputs)
    end = time.process_time()
    assert set(Counter(name for p in plan.placements for name in p.targets).values()) == {100}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    result = f"{read - start:.1f} CPU-s to load, {end - read:.1f} to plan, {peak / 1e6:.0f} MB"
    report(f"100,000 {'placed' if is_placed else 'new'} Tenants on 1,000 Shards", result, "10 CPU-s, 500 MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["fairness", "new", "placed"])
    only = parser.parse_args().only
    if only == "fairness":
        fairness()
    elif only:
        scale(only == "placed")
    else:
        for part in ("fairness", "new", "placed"):  # Each in its own process, so that the peak is its own.
            subprocess.run([sys.executable, __file__, "--only", part], check=True)


if __name__ == "__main__":
    main()
