"""What the ledger says of whole targets."""

import numpy as np

from moorage.engine.arrays import sums
from moorage.engine.results import NewNodes, Usage, Use
from moorage.engine.room.ledger import Ledger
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


def usage(ledger: Ledger, before: Reading, drain: frozenset[str]) -> tuple[Usage, ...]:
    after, most = read_use(ledger), np.diff(ledger.nodes.bounds).tolist()
    found = []
    for number, target in enumerate(ledger.fleet.targets):
        notes = ["not Ready"] * bool(target.status.outage) + ["drained"] * (target.name in drain)
        note = ", ".join(notes + [str(taint) for taint in barring(target.spec.taints, ())])
        if not ledger.fleet.unknown[number]:
            nodes = before[0][number], after[0][number], most[number]
            found.append(Usage(target.name, target.is_shard, note, *nodes, before[1][number], after[1][number]))
    return tuple(found)


def new_nodes(ledger: Ledger) -> tuple[NewNodes, ...]:
    """Moves are charged at both ends while they are decided, so the nodes open at the end are the peak."""
    nodes = ledger.nodes
    bought = sums(nodes.pool_of, (ledger.occupants > 0) & ~nodes.existing, len(nodes.pools)).tolist()
    return tuple(
        NewNodes(
            ledger.fleet.names[pool.target], pool.group, count, pool.hourly_cost and round(pool.hourly_cost * count, 6)
        )
        for pool, count in zip(nodes.pools, bought, strict=True)
        if count
    )
