"""Cuts what workloads ask for down to what their FleetQuota admits, and never below what they have."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from moorage.engine.queueing.requests import (
    Requests,
    Room,
    affordable,
    copy_of,
    lacking,
    replica_of,
    share_out,
    spend,
    times,
)
from moorage.engine.state.workload_info import WorkloadInfo


class Refusal(NamedTuple):
    """The resource that ran out, and how much more of it the rest needs."""

    resource: str
    needed: int


def lift(members: Sequence[WorkloadInfo]) -> None:
    for member in members:
        member.cap, member.most_copies, member.withheld = None, None, 0


def admit(
    members: Sequence[WorkloadInfo], room: Room, most: int | None = None
) -> tuple[Sequence[WorkloadInfo], Refusal | None]:
    """For workloads that are decided as one. Gives those that may be placed. Each grows by at `most` so many."""
    lift(members)
    left, active, spec = dict(room), [member for member in members if not member.finished], members[0].rules.spec
    holders = {target for member in active for target in member.pod_sets[0].count}
    is_duplicate = spec.divide == "Duplicate" and not all(member.workload.is_daemon for member in members)
    copies = max(1, len(holders)) if is_duplicate else 1
    all_copies = _copies_wanted(members[0], holders) if is_duplicate else 1
    arriving = [member for member in active if not member.pod_sets[0].count]
    is_partial = spec.partial and not any(member.workload.is_gang for member in arriving)
    at_first = copies if is_partial else max(copies, all_copies)
    needed = sum((Counter(_arrival(member, at_first)) for member in arriving), Counter[str]())
    refusal = _refusal(needed, left)
    if refusal:
        for member in arriving:
            member.unplaced, member.withheld = 0, member.whole(None) * max(1, all_copies)
        members, active = ([m for m in some if m not in arriving] for some in (members, active))
    else:
        spend(left, needed)
        copies = copies if holders else at_first
    growing = [m for m in active if m.is_scalable and (m not in arriving or _is_elastic(m))]
    refusal = _cap_replicas(growing, copies, left, most) or refusal
    if active and all_copies > copies:
        each = sum((copy_of(member) for member in active if not member.workload.is_daemon), Counter[str]())
        more = 0 if any(member.withheld for member in active) else affordable(each, left)
        if copies + more < all_copies:
            more = more if spec.partial else 0
            refusal = refusal or _refusal(times(each, all_copies - copies), left)
            for member in members:
                member.most_copies = copies + more
                member.withheld += 0 if member.finished else member.whole(None) * (all_copies - copies - more)
    return (members if active or not arriving else ()), refusal


def _refusal(needed: Requests, room: Room) -> Refusal | None:
    name = lacking(needed, room)
    return Refusal(name, needed[name]) if name else None


def _copies_wanted(info: WorkloadInfo, holders: set[int]) -> int:
    rules = info.rules
    closed = sum(not rules.eligible[target] and target not in rules.evicts for target in holders)
    able = int(rules.eligible.sum()) + closed
    return min(able, rules.spec.targets.max or able)


def _is_elastic(info: WorkloadInfo) -> bool:
    return info.is_divided and info.rules.spec.partial and not info.workload.is_gang


def _arrival(info: WorkloadInfo, copies: int) -> Requests:
    """The least with which it starts."""
    if _is_elastic(info):
        return times(replica_of(info.pod_sets[0]), min(1, info.wanted()))
    return times(copy_of(info), 1 if info.workload.is_daemon else copies)


def _growth(info: WorkloadInfo) -> tuple[int, int]:
    """What it has, in all or in its smallest copy that is short, and how many more it wants."""
    pod_set = info.pod_sets[0]
    if info.is_divided:
        has = sum(pod_set.count.values()) if pod_set.count else min(1, info.wanted())
        floors = (floor - pod_set.count.get(t, floor if pod_set.count else 0) for t, floor in info.floors.items())
        return has, max(0, info.wanted() - has) + sum(max(0, short) for short in floors)
    short = [(count, size) for t, count in pod_set.count.items() if count < (size := info.whole_at(pod_set, t))]
    has = min((count for count, _ in short), default=0)
    if short and info.rules.spec.divide != "Duplicate":  # Several copies that are to become one.
        has = min(sum(pod_set.count.values()), max(size for _, size in short))
    return has, max((size for _, size in short), default=0) - has


def _cap_replicas(
    members: Sequence[WorkloadInfo], copies: int, left: dict[str, int], most: int | None
) -> Refusal | None:
    growths = [_growth(member) for member in members]
    costs = [times(replica_of(member.pod_sets[0]), copies) for member in members]
    needed = sum((Counter(times(cost, n)) for cost, (_, n) in zip(costs, growths, strict=True)), Counter[str]())
    if not (refusal := _refusal(needed, left)) and (most is None or all(n <= most for _, n in growths)):
        spend(left, needed)
        return None
    wanted = [min(n, most or n) if members[0].rules.spec.partial else 0 for _, n in growths]
    granted = share_out(wanted, costs, left)
    for member, (has, missing), more in zip(members, growths, granted, strict=True):
        if more < missing:
            targets = [None] if member.is_divided else list(member.pod_sets[0].count)
            asked = sum(map(member.whole, targets))
            member.cap = has + more
            member.withheld = max(asked - sum(map(member.whole, targets)), missing - more if member.floors else 0)
    return refusal
