"""Reads each target's use and new nodes from the ledger."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from moorage.engine.arrays import Ints, Mask, sums
from moorage.engine.fit.ledger import Ledger
from moorage.engine.result.plan import NewNodes, Usage, Use
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import PodSet
from moorage.model.core.selectors import barring

Reading = tuple[list[int], list[dict[str, Use]]]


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
    return sums(targets, is_open, size).tolist(), uses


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
            nodes = before[0][number], after[0][number], most[number]
            found.append(Usage(target.name, target.is_shard, note, *nodes, before[1][number], after[1][number], age))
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
