"""A batch of a few steps under one spread of skew 1, a limit on targets, or both."""

from functools import lru_cache
from heapq import heapify, heappop, heapreplace
from typing import Any

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints
from moorage.engine.assign.division.ranked_batches import contenders
from moorage.engine.assign.division.tally import Tally
from moorage.engine.inputs.rules import Spreading

_FEW_TARGETS = 60
# A turn's keys, and then its number in the table.
_Seat = tuple[Any, ...]


def by_walk(tally: Tally, group: Ints, room: Ints, rest: int, spread: Spreading | None, openings: int | None) -> int:
    """The emptiest domain is next, with its best turn. It stops where a target's listed turns run out."""
    sharers = max(1, spread.domains - 1 if spread else openings or 0)
    if tally.weight is not None and openings is None:
        sharers = max(sharers, len(group) // 2)
    depth = 1 if tally.is_whole else min(rest, -(-rest // sharers) + 1)
    if len(group) > _FEW_TARGETS:
        group = contenders(tally, group, min(rest, openings or rest), spread)
    size, counts = len(group), tally.count[group]
    owner, turn = _table(size, depth)
    keys = tally.keys(group[owner], counts[owner] + turn if tally.sign > 0 else counts[owner] - turn)
    columns = [key.item for key in keys]

    queues: dict[int, list[_Seat]] = {}
    firsts = zip(*[key[::depth].tolist() for key in keys], range(0, len(owner), depth), strict=True)
    for domain, first in zip(spread.domain[group].tolist() if spread else [0] * size, firsts, strict=True):
        queues.setdefault(domain, []).append(first)
    levels = tally.levels(spread).tolist() if spread else [0]
    # Under a hard spread, a domain that can take no more holds back all others.
    is_hard, top = spread is not None and spread.hard and tally.sign > 0, UNLIMITED
    if spread and is_hard:
        idle = set(spread.domain[tally.outlook.eligible].tolist()) - queues.keys()
        top = min([levels[domain] for domain in idle], default=top)

    def heads() -> list[tuple[int, _Seat, int]]:
        for queue in queues.values():
            heapify(queue)
        return sorted([(levels[domain], queue[0], domain) for domain, queue in queues.items() if queue])

    had, left, steps, taken = counts.tolist(), room[group].tolist(), [0] * size, 0
    next_up = heads()
    while taken < rest and next_up and next_up[0][0] <= top:
        level, seat, domain = next_up[0]
        queue, after = queues[domain], seat[-1] + 1
        target, taken, levels[domain] = seat[-1] // depth, taken + 1, level + 1
        steps[target] = made = steps[target] + 1
        if made == left[target]:
            heappop(queue)
        elif made == depth:
            break
        else:
            heapreplace(queue, (*[column(after) for column in columns], after))
        if openings and made == 1 and not had[target] and not (openings := openings - 1):
            for queue in queues.values():
                queue[:] = [seat for seat in queue if steps[seat[-1] // depth] or had[seat[-1] // depth]]
            next_up = heads()
            top = min([top, *(levels[domain] for domain, queue in queues.items() if is_hard and not queue)])
        elif queue:
            heapreplace(next_up, (level + 1, queue[0], domain))
        else:
            heappop(next_up)
            top = min(top, level + 1) if is_hard else top
    tally.count[group] = counts + np.array(steps) * tally.sign
    return taken


@lru_cache(maxsize=1024)
def _table(targets: int, depth: int) -> tuple[Ints, Ints]:
    """For each pick, whose it is, and which of that one's turns."""
    return np.divmod(np.arange(targets * depth), depth)
