"""Works out how many pods a ShardPool should have, and which of them to empty."""

from collections.abc import Sequence
from typing import NamedTuple

from moorage.engine.decision import Decision
from moorage.engine.inputs.resolver import Resolver
from moorage.engine.result.assignments import Assignment
from moorage.model.api.shard_pools import POOL, Autoscale, PoolPod, ShardPool
from moorage.model.api.targets import ZONE

# The cluster's scheduler chooses the pods' zones, and may never choose the one that is missing.
_TRIES_PER_ZONE = 2


class PoolSize(NamedTuple):
    replicas: int
    slack_since: int | None = None
    compacting_to: int | None = None


def pool_size(
    pool: ShardPool, scale: Autoscale, pods: Sequence[PoolPod], zones: int, decision: Decision, in_use: set[str]
) -> PoolSize:
    """`pods` are those that the StatefulSet is set to. `in_use` are the pods that some record still names."""
    resolver, now, size = decision.resolver, decision.options.now, len(pods)
    targets = {name for name, target in resolver.targets.items() if target.labels.get(POOL) == pool.name}
    tenants = [
        h for h in decision.assignments.values() if h.for_shards and not h.paused and _wants(h, targets, pool, resolver)
    ]
    placed = sum(n for p in decision.plan.placements for name, n in p.targets.items() if name in targets)
    demand = placed + sum(assignment.unplaced for assignment in tenants)
    spread = max(
        (min(sum(h.counts.values()) + h.unplaced, zones) for h in tenants if _spreads_over_zones(h)), default=0
    )
    least = max(scale.min, _pods_for(max(-(-demand // pool.spec.capacity), spread), pods))

    leaving = (
        {pod.name for pod in pods[pool.status.compacting_to :]} if pool.status.compacting_to is not None else set()
    )
    is_stuck = any(leaving & assignment.stranded for assignment in tenants)
    is_short = any(assignment.unplaced or assignment.stranded & targets for assignment in tenants)
    if is_short and leaving:
        return PoolSize(size, now if is_stuck and least < size else None)
    is_waiting = any(pod.is_coming for pod in pods)
    is_moving = any(h.is_moving for h in tenants)
    # An empty pod for each zone, which nobody takes, shows that more would not help.
    is_futile = sum(pod.is_usable and pod.name not in in_use for pod in pods) >= max(zones, 1)
    if is_short and not (is_waiting or is_moving or is_futile):
        least = max(least, size + 1)  # There is room enough, but not where the tenants' rules allow.
    if (covered := _zones_of(pods)) < spread:
        next_size = size if is_waiting else size + 1
        least = max(least, min(next_size, _TRIES_PER_ZONE * spread))
    while least < size and _zones_of(pods[:least]) < min(spread, covered):
        least += 1
    if (least := min(least, scale.max)) >= size or is_short:
        return PoolSize(max(least, size))
    since = now if pool.status.slack_since is None else int(pool.status.slack_since)
    if now - since < scale.patience:
        return PoolSize(size, since)
    is_emptied = pool.status.compacting_to == least and in_use.isdisjoint(pod.name for pod in pods[least:])
    return PoolSize(least if is_emptied else size, since, least)


def _wants(assignment: Assignment, targets: set[str], pool: ShardPool, resolver: Resolver) -> bool:
    """Whether it would take a new pod of the pool."""
    chosen = assignment.policy.spec.targets
    return not targets.isdisjoint(resolver.eligibility(assignment.policy, for_shards=True).selected) or (
        not chosen.names and chosen.selector.matches({POOL: pool.name})
    )


def _spreads_over_zones(assignment: Assignment) -> bool:
    spec = assignment.policy.spec
    keys = [s.topology_key for s in spec.spread] + [
        u.args.get("topologyKey", ZONE) for u in spec.plugins.score if u.name == "EvenSpread"
    ]
    return ZONE in keys


def _zones_of(pods: Sequence[PoolPod]) -> int:
    return len({pod.zone for pod in pods if pod.is_usable})


def _pods_for(usable: int, pods: Sequence[PoolPod]) -> int:
    """The shortest run of ordinals with so many good pods in it."""
    count = 0
    while usable > 0 and count < len(pods):
        if pods[count].is_usable or pods[count].is_coming:
            usable -= 1
        count += 1
    return count + usable
