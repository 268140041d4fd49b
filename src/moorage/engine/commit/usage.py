"""Reads each target's use and new nodes from the ledger."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, Mask, sums
from moorage.engine.fit.ledger import Ledger
from moorage.engine.result.plan import NewNodes, Usage, Use
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import PodSet
from moorage.model.core.selectors import barring


class Reading(NamedTuple):
    """Each list has an entry for each target."""

    nodes: list[int]
    uses: list[dict[str, Use]]
    costs: list[float | None]
    unpriced: list[int]


def read_use(ledger: Ledger, reserved: Iterable[PodSet], held: tuple[Ints, Ints]) -> Reading:
    """For each target, its open nodes and their use. Reserved pods, and room that is `held`, are no part of that."""
    is_open, targets, size = ledger.occupants > 0, ledger.nodes.target_of, ledger.fleet.size
    aside = np.zeros_like(ledger.usable)
    aside[:, held[0]] = held[1][: len(aside)]
    for pod_set in reserved:
        for node, count in pod_set.spots.items():
            aside[:, node] += pod_set.at(int(targets[node])).pods.load[:, 0] * count
    uses: list[dict[str, Use]] = [{} for _ in range(size)]
    for row, name in enumerate(ledger.resources):
        counted = is_open & (ledger.usable[row] > 0)
        amounts = (ledger.usable[row] - ledger.free[row] - aside[row], ledger.usable[row], aside[row])
        columns = [sums(targets, amount * counted, size).tolist() for amount in amounts]
        for target in ledger.capacity[row].nonzero()[0].tolist():
            uses[target][name] = Use(*(column[target] for column in columns))
    costs: list[float | None] = [None] * size
    unpriced, pools = [0] * size, ledger.nodes.pools
    for pool, count in zip(pools, sums(ledger.nodes.pool_of, is_open, len(pools)).tolist(), strict=True):
        if pool.hourly_cost is None:
            unpriced[pool.target] += count
        else:
            costs[pool.target] = round((costs[pool.target] or 0) + count * pool.hourly_cost, 6)
    return Reading(sums(targets, is_open, size).tolist(), uses, costs, unpriced)


def usage(state: CycleState, before: Reading, after: Reading) -> tuple[Usage, ...]:
    ledger, found = state.ledger, []
    most = np.diff(ledger.nodes.bounds).tolist()
    for number, target in enumerate(ledger.fleet.targets):
        notes = (["not Ready"] if target.status.outage else []) + (
            ["drained"] if target.name in state.options.drain else []
        )
        notes += ["load unknown"] if target.is_in_doubt else []
        note = ", ".join(notes + [str(taint) for taint in barring(target.spec.taints, ())])
        snapshot = state.inputs.snapshots.get(target.name)
        age = max(0, state.options.now - snapshot.time) if snapshot else None
        if not ledger.fleet.unknown[number]:
            found.append(
                Usage(
                    target=target.name,
                    is_shard=target.is_shard,
                    note=note,
                    nodes_before=before.nodes[number],
                    nodes_after=after.nodes[number],
                    max_nodes=most[number],
                    before=before.uses[number],
                    after=after.uses[number],
                    age=age,
                    cost_before=before.costs[number],
                    cost_after=after.costs[number],
                    unpriced=after.unpriced[number],
                )
            )
    return tuple(found)


def new_nodes(ledger: Ledger, but: Mask | None = None) -> tuple[NewNodes, ...]:
    """Moves are charged at both ends while they are decided, so the nodes open at the end are the peak."""
    nodes, by_group = ledger.nodes, Counter[tuple[int, str, float | None]]()
    added_nodes = sums(
        nodes.pool_of, (ledger.occupants > 0) & ~(nodes.existing if but is None else but), len(nodes.pools)
    ).tolist()
    for pool, count in zip(nodes.pools, added_nodes, strict=True):
        by_group[pool.target, pool.group, pool.hourly_cost] += count
    return tuple(
        NewNodes(ledger.fleet.names[target], group, count, cost and round(cost * count, 6))
        for (target, group, cost), count in by_group.items()
        if count
    )
