"""Teams share a GPU fleet: Alibaba's trace cluster-trace-gpu-v2023, replayed with its durations.

A contender admits and evicts jobs. A model of each cluster's kube-scheduler then finds a node, or none.
"""

import argparse
import csv
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gpu_trace import GPUS, Cluster, Pod, read_nodes, read_pods, split
from quality import GPU, NOW, _object, _resources, _snapshot

import moorage
from moorage.engine.cycle.planner import decide
from moorage.engine.options import Options
from moorage.manifests.placements import records_of

TEAMS, STEP, LONGEST = 4, 600, 6 * 3600


@dataclass(eq=False)
class Job:
    pod: Pod
    team: str
    arrival: float
    duration: int
    cluster: Cluster | None = None
    node: int | None = None
    start: int = 0
    first_start: int | None = None

    def stop(self) -> None:
        if self.cluster and self.node is not None:
            self.cluster.free[self.node] += self.pod.asks
        self.cluster = self.node = None


# Admits and evicts. Gives each evicted job with the one that it made way for.
Contender = Callable[[list[Cluster], list[Job], int, int], list[tuple[Job, Job]]]


def by_totals(fleet: list[Cluster], jobs: list[Job], share: int, now: int, *, lends: bool) -> list[tuple[Job, Job]]:
    """Quota, and each cluster's summed requests. The oldest job that fits goes first, and the youngest borrower out."""
    used, evicted = Counter[str](), []
    free = {cluster: cluster.size.sum(axis=0) for cluster in fleet}

    def charge(job: Job, sign: int) -> None:
        used[job.team] += sign * job.pod.asks[GPUS]
        free[job.cluster] -= sign * np.array(job.pod.asks)

    def victims_on(cluster: Cluster, job: Job) -> list[Job] | None:
        left, spare, found = free[cluster].copy(), Counter(used), []
        for other in reversed(jobs):
            if other.cluster is cluster and spare[other.team] > share and (left < job.pod.asks).any():
                left, spare[other.team] = left + other.pod.asks, spare[other.team] - other.pod.asks[GPUS]
                found.append(other)
        return found if (left >= job.pod.asks).all() else None

    for job in (job for job in jobs if job.cluster):
        charge(job, 1)
    for borrowing in (False, True) if lends else (False,):
        for job in [job for job in jobs if not job.cluster]:
            if not borrowing and used[job.team] + job.pod.asks[GPUS] > share:
                continue
            able = [cluster for cluster in fleet if (cluster.size >= job.pod.asks).all(axis=1).any()]
            offers = [(c, []) for c in able if (free[c] >= job.pod.asks).all()]
            if lends and not (offers or borrowing):
                offers = [(c, found) for c in able if (found := victims_on(c, job))]
            if offers:
                cluster, victims = min(offers, key=lambda offer: (len(offer[1]), -free[offer[0]][GPUS]))
                for victim in victims:
                    charge(victim, -1)
                    victim.stop()
                    evicted.append((victim, job))
                job.cluster = cluster
                charge(job, 1)
    return evicted


class ByMoorage:
    def __init__(self) -> None:
        self._records: list[dict[str, Any]] = []

    def __call__(self, fleet: list[Cluster], jobs: list[Job], share: int, now: int) -> list[tuple[Job, Job]]:
        by_name, moment = {job.pod.name: job for job in jobs}, NOW + timedelta(seconds=now)
        spec = {"select": [{}], "divide": "Pack", "preemptible": True}
        objects = [_object("ClusterPlacementPolicy", "all", spec)]
        quota = {"guaranteed": {GPU: str(share)}, "limit": {GPU: str(share * TEAMS)}}
        objects += [_object("FleetQuota", f"t{n}", {"namespaces": [f"t{n}"], **quota}) for n in range(TEAMS)]
        for cluster in fleet:
            snapshot = _snapshot(cluster)
            snapshot["spec"] |= {"time": moment.isoformat(), "pods": [_seen(j) for j in jobs if j.cluster is cluster]}
            objects += [_object("Cluster", cluster.name, {}), snapshot]
        objects += [*map(_manifest, jobs), *(r for r in self._records if r["spec"]["workload"]["name"] in by_name)]
        inputs = moorage.load({"apiVersion": "v1", "kind": "List", "items": objects})
        decision, clusters = decide(inputs, Options(now=int(moment.timestamp()))), {c.name: c for c in fleet}
        self._records = records_of(decision)
        for placement in decision.plan.placements:
            job, cluster = by_name[placement.workload.name], next(map(clusters.get, placement.targets), None)
            if cluster is not job.cluster:
                job.stop()
                job.cluster = cluster
        return [(by_name[found.workload.name], by_name[found.by.name]) for found in decision.plan.preemptions]


def _seen(job: Job) -> dict[str, Any]:
    assert job.cluster
    where = {"pending": 1} if job.node is None else {"nodes": {job.cluster.nodes[job.node].name: 1}}
    return {"namespace": job.team, "owners": [f"Job/{job.pod.name}"], "requests": _resources(job.pod.asks), **where}


def _manifest(job: Job) -> dict[str, Any]:
    asks = {name: amount for name, amount in _resources(job.pod.asks).items() if name != "pods"}
    pod = {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app", "resources": {"limits": asks}}]}
    body = _object("Job", job.pod.name, {"template": {"spec": pod}}, "batch/v1")
    created = NOW + timedelta(seconds=int(job.arrival))
    body["metadata"] |= {"namespace": job.team, "creationTimestamp": created.isoformat()}
    return body


def read_jobs(path: Path, fleet: list[Cluster], count: int, load: float, seed: int) -> list[Job]:
    """Jobs come in the trace's order, at an even rate. Teams take turns in bursts of about 100."""
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["scheduled_time"]]
    durations = {row["name"]: int(row["deletion_time"]) - int(row["scheduled_time"]) for row in rows}
    sizes, random = np.vstack([cluster.size for cluster in fleet]), np.random.default_rng(seed)
    pods = [p for p in read_pods(path) if p.name in durations and p.asks[GPUS] and (sizes >= p.asks).all(axis=1).any()]
    steps = [-(-min(max(durations[pod.name], 1), LONGEST) // STEP) for pod in pods[:count]]
    span = sum(n * STEP * pod.asks[GPUS] for n, pod in zip(steps, pods, strict=False)) / sizes[:, GPUS].sum() / load
    teams = np.cumsum((random.random(count) < 0.01) * random.integers(1, TEAMS, count)) % TEAMS
    return [Job(pods[i], f"t{teams[i]}", span * i / count, n * STEP) for i, n in enumerate(steps)]


def replay(contender: Contender, fleet: list[Cluster], jobs: list[Job]) -> str:
    gpus, now, busy = int(sum(cluster.size[:, GPUS].sum() for cluster in fleet)), 0, list[int]()
    coming, live, evictions, in_vain, lost = list(reversed(jobs)), list[Job](), 0, 0, 0
    while coming or live:
        for job in [job for job in live if job.node is not None and job.start + job.duration <= now]:
            job.stop()
            live.remove(job)
        while coming and coming[-1].arrival <= now:
            live.append(coming.pop())
        running = {job: job.start for job in live if job.node is not None}
        evicted = contender(fleet, live, gpus // TEAMS, now)
        for job in sorted(live, key=lambda job: -job.pod.asks[GPUS]):
            if job.cluster and job.node is None:
                before = job.cluster.free.copy()
                if job.cluster.schedule(job.pod):
                    job.node, job.start = int((before != job.cluster.free).any(axis=1).argmax()), now
                    job.first_start = now if job.first_start is None else job.first_start
        evictions, in_vain = evictions + len(evicted), in_vain + sum(by.node is None for _, by in evicted)
        lost += sum((now - running[job]) * job.pod.asks[GPUS] for job, _ in evicted if job in running)
        busy += [sum(job.pod.asks[GPUS] for job in live if job.node is not None)] if coming else []
        now += STEP
    waits = np.percentile([((job.first_start or 0) - job.arrival) / 60 for job in jobs], [50, 95, 100])
    minutes = " | ".join(f"{wait:,.0f}" for wait in waits)
    return f"{np.mean(busy) / gpus:.0%} | {minutes} | {evictions} | {in_vain} | {lost / 3600:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the trace's openb_*.csv")
    parser.add_argument("--jobs", type=int, default=3000)
    parser.add_argument("--nodes", type=int, default=16)
    parser.add_argument("--load", type=float, default=0.9)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    nodes = read_nodes(args.folder / "openb_node_list_gpu_node.csv")
    nodes = [nodes[index] for index in np.random.default_rng(args.seed).choice(len(nodes), args.nodes, replace=False)]
    contenders: dict[str, Contender] = {
        "Static shares": partial(by_totals, lends=False),
        "Admission by totals": partial(by_totals, lends=True),
        "Moorage": ByMoorage(),
    }
    print("| | GPUs in use | Wait in minutes, p50 | p95 | Longest | Evictions | In vain | GPU-hours lost |")
    for name, contender in contenders.items():
        fleet = split(nodes, 4, args.seed)
        jobs = read_jobs(args.folder / "openb_pod_list_default.csv", fleet, args.jobs, args.load, args.seed)
        print(f"| {name} | {replay(contender, fleet, jobs)} |", flush=True)


if __name__ == "__main__":
    main()
