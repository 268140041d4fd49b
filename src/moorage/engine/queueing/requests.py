"""What a workload counts for in a FleetQuota, and sums of such amounts."""

from collections import Counter
from collections.abc import Mapping, MutableMapping, Sequence
from fractions import Fraction

import numpy as np

from moorage.engine.state.pod_sets import DaemonPodSet, PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.placements import Record
from moorage.model.api.reserved_units import requests_of
from moorage.model.core.units import MAX_COUNT, amounts

Requests = Mapping[str, int]
# What is left of each resource that is limited.
Room = Mapping[str, int]


def used_by(info: WorkloadInfo) -> Counter[str]:
    """By the plan's counts, so a replica that moves counts once. A copy that cannot be cut down counts whole."""
    pods = []
    for pod_set in () if info.finished else info.pod_sets:
        for target, count in pod_set.count.items():
            if isinstance(pod_set, DaemonPodSet):
                count = int(pod_set.ledger.nodes.existing[list(pod_set.spots_on(target))].sum())
            elif not info.is_scalable:
                count = max(count, info.whole_at(pod_set, target))
            pods.append((pod_set.at(target).pods.shape, count))
    return requests_of(pods)


def recorded_use(record: Record) -> Counter[str]:
    used = Counter[str]()
    for pods in (pods for entry in record.spec.targets for pods in entry.pods):
        used.update(times(amounts(pods.requests), pods.replicas))
    return used


def at_both_sizes(info: WorkloadInfo) -> tuple[Counter[str], Counter[str]]:
    """Where nodes or an autoscaler set the count: what the pods that it has now request, as recorded and as edited."""
    pod_set, before, after = info.pod_sets[0], Counter[str](), Counter[str]()
    ledger, entries = pod_set.ledger, info.record.spec.targets if info.record else ()
    recorded = {ledger.fleet.index[entry.name]: entry.pods[0].requests for entry in entries if entry.pods}
    for target, count in pod_set.count.items():
        pods = pod_set.at(target).pods
        if info.workload.is_daemon:
            count = int(np.count_nonzero((ledger.fit(pods).allowed & ledger.nodes.existing)[ledger.nodes.of(target)]))
        each = dict(pods.shape.requests)
        before.update(times(amounts(recorded[target]) if target in recorded else each, count))
        after.update(times(each, count))
    return before, after


def replica_of(pod_set: PodSet) -> Counter[str]:
    """Where overrides make its pods differ, the largest."""
    largest = Counter[str]()
    for variant in pod_set.variants:
        largest |= Counter(dict(variant.pods.shape.requests))
    return largest


def copy_of(info: WorkloadInfo) -> Counter[str]:
    """One whole copy. For a DaemonSet, all its copies."""
    needed = Counter[str]()
    for pod_set in info.pod_sets:
        if isinstance(pod_set, DaemonPodSet):
            nodes = pod_set.ledger.nodes
            suited = pod_set.ledger.fit(pod_set.variants[0].pods).allowed & nodes.existing
            count = int(np.count_nonzero(suited & info.rules.reachable[nodes.target_of]))
        else:
            edited = () if info.is_divided else (variant.replicas for variant in pod_set.variants[1:])
            count = max(info.whole_at(pod_set, None), *edited, 0)
        needed.update(times(replica_of(pod_set), count))
    return needed


def times(requests: Requests, count: int) -> dict[str, int]:
    return {name: amount * count for name, amount in requests.items()}


def lacking(needed: Requests, room: Room) -> str:
    """The first resource of which there is too little, if any."""
    for name, left in room.items():
        if needed.get(name, 0) > max(left, 0):
            return name
    return ""


def affordable(each: Requests, room: Room) -> int:
    return min((max(left, 0) // each[name] for name, left in room.items() if each.get(name)), default=MAX_COUNT)


def spend(room: MutableMapping[str, int], requests: Requests) -> None:
    for name in room:
        room[name] -= requests.get(name, 0)


def share_out(wanted: Sequence[int], costs: Sequence[Requests], room: MutableMapping[str, int]) -> list[int]:
    """Each gets the same part of what it wants, and the largest what is left over. It is taken from `room`."""
    totals = {name: sum(n * cost.get(name, 0) for n, cost in zip(wanted, costs, strict=True)) for name in room}
    parts = {
        name: Fraction(max(room[name], 0), total) for name, total in totals.items() if total > room[name] and total
    }
    granted = [
        int(n * min((part for name, part in parts.items() if cost.get(name)), default=1))
        for n, cost in zip(wanted, costs, strict=True)
    ]
    for count, cost in zip(granted, costs, strict=True):
        spend(room, times(cost, count))
    for index, cost in sorted(enumerate(costs), key=lambda item: -wanted[item[0]]):
        more = min(wanted[index] - granted[index], affordable(cost, room))
        granted[index] += more
        spend(room, times(cost, more))
    return granted
