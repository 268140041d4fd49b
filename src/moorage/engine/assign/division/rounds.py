"""A batch for a new workload that is divided by weight under one spread of skew 1. Only ties need scores."""

from bisect import bisect_right, insort

import numpy as np

from moorage.engine.arrays import Ints, Numbers
from moorage.engine.assign.division.tally import Tally
from moorage.engine.inputs.rules import Spreading

# One domain's targets in order: each one's next quotient, negated, and its number.
_Queue = list[tuple[float, int]]


def by_rounds(tally: Tally, group: Ints, room: Ints, rest: int, spread: Spreading, openings: int | None) -> int:
    """Takes all the steps, or none if a target would fill up. In a round, each domain takes one."""
    if tally.weight is None or tally.is_whole or tally.sign < 0 or np.count_nonzero(tally.count):
        return 0
    if np.count_nonzero(weights := tally.weight[group]) < len(group):
        return 0
    rounds = _Rounds(tally, _queues(group, -weights, spread, min(rest, openings or rest)))
    rounds.divide(rest, openings or len(group))
    if any(map(int.__lt__, map(room.item, rounds.steps), rounds.steps.values())):
        return 0
    if spread.hard and len(rounds.queues) < len(set(spread.domain[tally.outlook.eligible].tolist())):
        return 0  # A domain that takes none holds back the others.
    for target, count in rounds.steps.items():
        tally.count[target] = count
    return rest


def _queues(group: Ints, firsts: Numbers, spread: Spreading, most: int) -> list[_Queue]:
    """Without the targets that cannot be among the `most` that are used."""
    domains = spread.domain[group]
    order = np.lexsort([firsts, domains])
    targets, quotients = group[order].tolist(), firsts[order].tolist()
    sizes = list(filter(None, np.bincount(domains).tolist()))
    depth, start, queues = max(1, most - len(sizes) + 1), 0, []
    for size in sizes:
        end = bisect_right(quotients, quotients[start + min(depth, size) - 1], start, start + size)
        queues.append(list(zip(quotients[start:end], targets[start:end], strict=True)))
        start += size
    return queues


class _Rounds:
    def __init__(self, tally: Tally, queues: list[_Queue]) -> None:
        assert tally.weight is not None
        self._tally, self._weight, self.queues = tally, tally.weight.item, queues
        self.steps: dict[int, int] = {}

    def divide(self, rest: int, openings: int) -> None:
        steps, due = self.steps, list[_Queue]()
        while rest and len(steps) < openings:
            due = due or self.queues
            # So many steps are taken whichever domains take them.
            taking, due = self._first(due, min(rest, openings - len(steps)))
            for queue in taking:
                self._take(queue, 1)
            rest -= len(taking)
        if not rest:
            return
        for queue in self.queues:
            queue[:] = [seat for seat in queue if seat[1] in steps]
        self.queues, due = list(filter(None, self.queues)), list(filter(None, due))
        if rest > len(due):
            rounds, rest = divmod(rest - len(due), len(self.queues))
            for queue in self.queues:
                self._take(queue, rounds + (queue in due))
            due = self.queues
        for queue in self._first(due, rest)[0] if rest else ():
            self._take(queue, 1)

    def _take(self, queue: _Queue, count: int) -> None:
        steps = self.steps
        while count:
            stride = count if len(queue) == 1 else 1
            # If all that tie will get a turn, their order does not matter.
            if count < len(queue) and queue[0][0] == queue[count][0]:
                target = self._by_score(self._tied(queue))[0]
                queue.remove((queue[0][0], target))
            else:
                target = queue.pop(0)[1]
            made = steps[target] = steps.get(target, 0) + stride
            insort(queue, (-self._weight(target) / (2 * made + 1), target))
            count -= stride

    def _first(self, queues: list[_Queue], count: int) -> tuple[list[_Queue], list[_Queue]]:
        """Those whose turns come first, and the others."""
        if count >= len(queues):
            return queues, []
        queues = sorted(queues)
        if (last := queues[count - 1][0][0]) == queues[count][0][0]:
            queue_of = {target: queue for queue in queues if queue[0][0] == last for target in self._tied(queue)}
            tied = list({id(queue_of[t]): queue_of[t] for t in self._by_score(list(queue_of))}.values())
            start = sum(queue[0][0] < last for queue in queues)
            queues[start : start + len(tied)] = tied
        return queues[:count], queues[count:]

    def _tied(self, queue: _Queue) -> list[int]:
        return [target for _, target in queue[: bisect_right(queue, (queue[0][0], len(self._tally.count)))]]

    def _by_score(self, targets: list[int]) -> list[int]:
        counts = np.array([self.steps.get(target, 0) for target in targets])
        keys = [key.tolist() for key in self._tally.score_keys(np.array(targets), counts)]
        return [entry[-1] for entry in sorted(zip(*keys, targets, strict=True))]
