"""The pieces in which a preemptible workload can be evicted, and what evicting one does to it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.queueing.entries import Entry
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo, total
from moorage.model.api.placements import Eviction
from moorage.model.api.reserved_units import requests_of
from moorage.model.core import catalog
from moorage.model.core.objects import Ref, dig
from moorage.model.core.units import Time
from moorage.model.workloads.workload import runs_to_completion

# What one replica weighs: if it has yet to start, if it can move, and if it is lost.
_UNSTARTED, _MOVED, _LOST = 1, 10**3, 10**6


class Part(NamedTuple):
    info: WorkloadInfo
    pod_set: PodSet
    target: int
    spots: Spots


@dataclass(eq=False)
class Victim:
    """One pod, or if it `is_whole` all that the workloads have on the parts' targets."""

    entry: Entry
    parts: list[Part]
    is_whole: bool
    weight: int

    @cached_property
    def requests(self) -> Counter[str]:
        return requests_of(
            (p.pod_set.at(p.target).pods.shape, p.pod_set.count[p.target] if self.is_whole else 1) for p in self.parts
        )

    @cached_property
    def by_node(self) -> dict[int, Counter[int]]:
        """What it takes of each row of the ledger."""
        found: dict[int, Counter[int]] = {}
        for part in self.parts:
            for node, count in part.spots.items():
                each = part.pod_set.at(part.target).pods.each
                found.setdefault(node, Counter()).update({row: amount * count for row, amount in each})
        return found

    @cached_property
    def rank(self) -> tuple[int, int, int]:
        """The least urgent first, then the lightest, then the youngest."""
        return self.entry.rules.spec.priority, self.weight, -self.entry.since


def _is_scaled_down(info: WorkloadInfo) -> bool:
    """Otherwise its copy is deleted. An autoscaler would undo a scale-down."""
    return info.is_scalable and not (info.workload.is_gang or info.autoscaler)


def _can_be_evicted(info: WorkloadInfo) -> bool:
    """Never at the risk of its data."""
    workload = info.workload
    if not workload.stateful:
        return True
    retention = dig(workload.manifest.body, "/spec/persistentVolumeClaimRetentionPolicy") or {}
    if _is_scaled_down(info):
        return retention.get("whenScaled") != "Delete"
    return runs_to_completion(workload.kind) and not workload.claim_templates


def victims_in(entry: Entry) -> Iterator[Victim]:
    members = [member for member in entry.members if not (member.finished or member.workload.is_daemon)]
    if not members or entry.rules.for_shards or not all(map(_can_be_evicted, members)):
        return
    parts: dict[int, list[Part]] = {}
    for member, pod_set in [(m, found) for m in members for found in m.pod_sets]:
        for target in (target for target, count in pod_set.count.items() if count):
            parts.setdefault(target, []).append(Part(member, pod_set, target, pod_set.spots_on(target)))
    # Nothing can be taken from a cluster that does not answer.
    silent = parts.keys() & {*entry.rules.pinned, *entry.rules.evicts}
    if entry.is_gang and entry.rules.spec.divide != "Duplicate":
        if parts and not silent:
            yield _whole(entry, [part for some in parts.values() for part in some])
        return
    for target, some in parts.items():
        info, pod_set, _, spots = some[0]
        if target in silent or pod_set.charged.get(target, 0) > pod_set.count[target]:
            continue
        # Only a ReplicaSet can be told which of its pods to give up.
        if len(members) == 1 and _is_scaled_down(info) and info.workload.ref.type in catalog.STEERABLE:
            weight = _weight(some[0])
            for node, count in spots.items():
                yield from (
                    Victim(entry, [Part(info, pod_set, target, {node: 1})], False, weight) for _ in range(count)
                )
        else:
            yield _whole(entry, some)


def _whole(entry: Entry, parts: list[Part]) -> Victim:
    return Victim(entry, parts, True, sum(_weight(part) * part.pod_set.count[part.target] for part in parts))


def _weight(part: Part) -> int:
    info, pod_set, target, _ = part
    if not pod_set.previous.get(target):
        return _UNSTARTED
    if info.workload.is_gang or not info.movable or info.rules.spec.divide == "Duplicate":
        return _LOST
    room = pod_set.ledger.fit(pod_set.variants[0].pods).room * info.rules.eligible
    room[target] = 0
    return _MOVED if room.max() >= (1 if info.is_divided else pod_set.count[target]) else _LOST


def release(ledger: Ledger, victims: Iterable[Victim]) -> None:
    """For a trial. Only the ledger hears of it."""
    alike: dict[int, tuple[Pods, Counter[int]]] = {}
    for part in (part for victim in victims for part in victim.parts):
        pods = part.pod_set.at(part.target).pods
        alike.setdefault(id(pods), (pods, Counter()))[1].update(part.spots)
    for pods, spots in alike.values():
        ledger.charge(pods, spots, sign=-1)


def evict(victim: Victim, by: Ref, now: int) -> Iterator[tuple[WorkloadInfo, int, int]]:
    """Gives each workload, target and number of replicas."""
    for info, pod_set, target, spots in victim.parts:
        ledger, count = pod_set.ledger, pod_set.count[target] if victim.is_whole else 1
        earlier = (info.evictions or {}).get(target)
        keep = dict(earlier.keep) if earlier and not victim.is_whole else {}
        if not victim.is_whole:
            pod_set.vacate(target, spots)
            keep |= {ledger.nodes.name(node): pod_set.spots.get(node, 0) for node in spots}
        pod_set.count[target] -= count
        pod_set.trim(target, pod_set.count[target])
        has_run = target in pod_set.previous
        if not (_is_scaled_down(info) and has_run) and not pod_set.count[target]:
            for sibling in info.pod_sets:
                _forget(sibling, target, is_gang=info.workload.is_gang)
        if has_run or target in pod_set.retiring:
            evictions = (info.evictions or {}) | {target: Eviction(str(by), Time(now), keep)}
            info.note_evictions(evictions, [target], ledger.fleet.size)
            yield info, target, count


def _forget(pod_set: PodSet, target: int, *, is_gang: bool) -> None:
    """A gang is queued again, as if it had never run."""
    if not pod_set.count.get(target):
        pod_set.count.pop(target, None)
        if is_gang and target in pod_set.previous:
            pod_set.retiring = total([pod_set.retiring, {target: pod_set.previous[target]}])
            pod_set.previous = {t: n for t, n in pod_set.previous.items() if t != target}
