"""What /metrics shows."""

from collections import Counter as Tally
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from moorage.engine.results import Placement


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"moorage_{name}", meaning, labels, registry=registry)

        self.leader = gauge("leader", "Whether this process leads.")
        self.paused = gauge("paused", "Whether the pause switch is on.")
        self.cut_off = gauge("cut_off", "Whether failover is held because most clusters vanished at once.")
        self.withheld = gauge("deletions_withheld", "Objects whose deletion waits for the budget.")
        self.invalid = gauge("objects_not_accepted", "Objects that are invalid or not granted.")
        self.cluster_ready = gauge("cluster_ready", "Whether a cluster answers.", "cluster")
        self.workloads = gauge("workloads", "Workloads by state.", "state")
        self.short = gauge("replicas_short", "Replicas that are unplaced or stranded.", "cause")
        self.writes = Counter("moorage_writes", "Steps taken on members.", ["cluster", "verb"], registry=registry)
        self.failures = Counter("moorage_plan_failures", "Plans that ended in an error.", registry=registry)
        self.plans = Histogram("moorage_plan_seconds", "Time to plan.", ["scope"], registry=registry)

    def show_plan(self, placements: Iterable[Placement], ready: Mapping[str, bool]) -> None:
        placements = list(placements)
        show(self.workloads, Tally(placement.state for placement in placements))
        show(self.short, {cause: sum(getattr(p, cause) for p in placements) for cause in ("unplaced", "stranded")})
        show(self.cluster_ready, ready)


def show(gauge: Gauge, values: Mapping[Any, float]) -> None:
    """Series that are not among the values go."""
    gauge.clear()
    for labels, value in values.items():
        gauge.labels(*(labels if isinstance(labels, tuple) else [labels])).set(value)
