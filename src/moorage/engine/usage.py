"""What the ledger says of whole targets."""

from collections import Counter

import numpy as np

from moorage.engine.arrays import sums
from moorage.engine.results import NewNodes, Usage, Use
from moorage.engine.room.ledger import Ledger
from moorage.engine.scene import Scene
from moorage.model.selectors import barring

Reading = tuple[list[int], list[dict[str, Use]]]


def read_use(ledger: Ledger) -> Reading:
    """For each target, its open nodes and their use."""
    is_open, targets, size = ledger.occupants > 0, ledger.nodes.target_of, ledger.fleet.size
    uses: list[dict[str, Use]] = [{} for _ in range(size)]
    for row, name in enumerate(ledger.resources):
        counted = is_open & (ledger.usable[row] > 0)
        used = sums(targets, (ledger.usable[row] - ledger.free[row]) * counted, size).tolist()
        capacity = sums(targets, ledger.usable[row] * counted, size).tolist()
        for target in ledger.capacity[row].nonzero()[0].tolist():
            uses[target][name] = Use(used[target], capacity[target])
    return sums(targets, is_open, size).tolist(), uses


def usage(scene: Scene, before: Reading) -> tuple[Usage, ...]:
    ledger, found = scene.ledger, []
    after, most = read_use(ledger), np.diff(ledger.nodes.bounds).tolist()
    for number, target in enumerate(ledger.fleet.targets):
        notes = ["not Ready"] * bool(target.status.outage) + ["drained"] * (target.name in scene.options.drain)
        note = ", ".join(notes + [str(taint) for taint in barring(target.spec.taints, ())])
        snapshot = scene.inputs.snapshots.get(target.name)
        age = max(0, scene.options.now - snapshot.time) if snapshot else None
        if not ledger.fleet.unknown[number]:
            nodes = before[0][number], after[0][number], most[number]
            found.append(Usage(target.name, target.is_shard, note, *nodes, before[1][number], after[1][number], age))
    return tuple(found)


def new_nodes(ledger: Ledger) -> tuple[NewNodes, ...]:
    """Moves are charged at both ends while they are decided, so the nodes open at the end are the peak."""
    nodes, by_group = ledger.nodes, Counter[tuple[int, str, float | None]]()
    bought = sums(nodes.pool_of, (ledger.occupants > 0) & ~nodes.existing, len(nodes.pools)).tolist()
    for pool, count in zip(nodes.pools, bought, strict=True):
        by_group[pool.target, pool.group, pool.hourly_cost] += count
    return tuple(
        NewNodes(ledger.fleet.names[target], group, count, cost and round(cost * count, 6))
        for (target, group, cost), count in by_group.items()
        if count
    )
