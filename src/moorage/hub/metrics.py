"""What /metrics shows."""

import math
from collections import Counter as Tally
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from moorage.engine.result.plan import Placement, QuotaUse, Reserved, Usage, Use
from moorage.model.api.loads import LoadStatus
from moorage.model.api.rollout_states import Phase
from moorage.model.pods.shapes import SLOTS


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
        self.rollouts = gauge("rollouts", "Workloads by the phase of their rollout.", "phase")
        self.short = gauge("replicas_short", "Replicas that are unplaced or stranded.", "cause")
        self.slots = gauge("shard_slots", "A shard's slots: used, capacity, and as last reported.", "shard", "state")
        self.report_age = gauge("shard_report_age_seconds", "Time since a shard's load was last read.", "shard")
        self.quotas = gauge("quota", "A FleetQuota's use, guarantee and limit.", "quota", "resource", "state")
        self.queued = gauge("workloads_queued", "Jobs and custom resources that wait to start.")
        self.preempted = gauge("workloads_preempted", "Workloads that have made way, and are not back.")
        named = ("namespace", "name")
        self.units = gauge("reserved_units", "Units that are held, warm, claimed and unplaced.", *named, "state")
        self.idle_nodes = gauge("reserved_idle_nodes", "Nodes' worth of room that active reservations hold.", *named)
        self.idle_hours = Counter("moorage_reserved_idle_node_hours", "The same over time.", named, registry=registry)
        self.idle_cost = Counter("moorage_reserved_idle_cost", "What that has cost.", named, registry=registry)
        self._idle: tuple[float, list[Reserved]] = (0, [])
        self._counted: set[tuple[str, str]] = set()
        self.writes = Counter("moorage_writes", "Steps taken on members.", ["cluster", "verb"], registry=registry)
        self.failures = Counter("moorage_plan_failures", "Plans that ended in an error.", registry=registry)
        self.plans = Histogram("moorage_plan_seconds", "Time to plan.", ["scope"], registry=registry)

    def show_plan(self, placements: Iterable[Placement], ready: Mapping[str, bool]) -> None:
        placements = list(placements)
        show(self.workloads, Tally(placement.state for placement in placements))
        show(self.short, {cause: sum(getattr(p, cause) for p in placements) for cause in ("unplaced", "stranded")})
        show(self.cluster_ready, ready)
        self.queued.set(sum(1 for placement in placements if placement.queue))
        self.preempted.set(sum(1 for placement in placements if placement.preempted and placement.unplaced))

    def show_quotas(self, uses: Iterable[QuotaUse]) -> None:
        """CPU is in cores."""
        values = {
            (use.name, name, state): amount / (1000 if name == "cpu" else 1)
            for use in uses
            for state in ("used", "guaranteed", "limit")
            for name, amount in getattr(use, state).items()
        }
        show(self.quotas, values)

    def show_rollouts(self, phases: Iterable[Phase]) -> None:
        """Every phase has a series, so that an alert can wait for one to leave zero."""
        counts = Tally(phases)
        show(self.rollouts, {phase.value: counts[phase] for phase in Phase})

    def show_shards(self, usage: Iterable[Usage], loads: Mapping[str, LoadStatus], now: Callable[[], float]) -> None:
        """`loads` are kept current by whoever reads them."""
        slots: dict[tuple[str, str], int] = {}
        self.report_age.clear()
        for shard in (found for found in usage if found.is_shard):
            name, use = shard.target, shard.after.get(SLOTS, Use(0, 0))
            slots |= {(name, "used"): use.used, (name, "capacity"): use.capacity}
            if name in loads:
                self.report_age.labels(name).set_function(partial(_age, loads, name, now))
                if (reported := loads[name].reported) is not None:
                    slots[name, "reported"] = reported
        show(self.slots, slots)

    def show_reservations(self, reservations: Sequence[Reserved], now: float) -> None:
        since, idle = self._idle
        for reserved in idle:
            self.idle_hours.labels(*reserved.reservation[:2]).inc(reserved.idle_nodes * (now - since) / 3600)
            self.idle_cost.labels(*reserved.reservation[:2]).inc((reserved.hourly_cost or 0) * (now - since) / 3600)
            self._counted.add(reserved.reservation[:2])
        for deleted in self._counted - {reserved.reservation[:2] for reserved in reservations}:
            self._counted.remove(deleted)
            self.idle_hours.remove(*deleted)
            self.idle_cost.remove(*deleted)
        self._idle = now, [reserved for reserved in reservations if reserved.active]
        units: dict[tuple[str, ...], int] = {}
        for r in reservations:
            states = {
                "held": sum(r.targets.values()),
                "warm": r.warm or 0,
                "claimed": r.claimed,
                "unplaced": r.unplaced,
            }
            units |= {(*r.reservation[:2], state): count for state, count in states.items()}
        show(self.units, units)
        show(self.idle_nodes, {reserved.reservation[:2]: reserved.idle_nodes for reserved in self._idle[1]})


def _age(loads: Mapping[str, LoadStatus], name: str, now: Callable[[], float]) -> float:
    read = loads[name].time
    return math.inf if read is None else now() - read


def show(gauge: Gauge, values: Mapping[Any, float]) -> None:
    """Series that are not among the values go."""
    gauge.clear()
    for labels, value in values.items():
        gauge.labels(*(labels if isinstance(labels, tuple) else [labels])).set(value)
