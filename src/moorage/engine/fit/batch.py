"""A shortcut that finds the nodes for many workloads with like pods at once, as `Ledger.deal` would for each in turn.

Like pods take the same from their cluster's room on whichever node they go. So the clusters' counts are kept current
while the workloads are decided, and the nodes are chosen afterwards, for all clusters side by side.
"""

from collections import Counter
from functools import lru_cache
from itertools import accumulate, chain, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from moorage.engine.arrays import Ints, Mask, Numbers, level_out, nonzero, rank_in_group, stable_order
from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.node_counts import NO_MERIT

# Fewer are quicker one by one.
_LEAST_WORKLOADS = 12
# The bits of a float64 that a float32 leaves free.
_COLUMN = 2**29 - 1


class Batch:
    """The ledger's nodes are behind until `flush`, which must come before anything looks at them."""

    def __init__(self, ledger: Ledger, pods: Pods) -> None:
        self._ledger, self.pods, self.fit = ledger, pods._replace(listings=()), ledger.fit(pods)
        self._loads = list(nonzero(pods.load[:, 0]).items())
        self._waiting: list[tuple[Pods, dict[int, int], Spots]] = []

    def add(self, pods: Pods, wants: dict[int, int], counts: Ints, spots: Spots) -> bool:
        """`wants` and `counts` say the same. `flush` fills in the `spots`. False if a node would have to be added."""
        ledger, fit = self._ledger, self.fit
        if ledger.can_add_nodes:
            if np.count_nonzero(counts > fit.warm):
                return False
            fit.warm -= counts
        fit.room -= counts
        if len(wants) > 2:
            ledger.used += pods.load * counts
        else:
            for target, count in wants.items():
                for row, amount in self._loads:
                    ledger.used[row, target] += amount * count
        self._waiting.append((pods, wants, spots))
        return True

    def flush(self) -> None:
        wants = [wanted for _, wanted, _ in self._waiting]
        chosen = self._in_rounds(wants) if len(wants) >= _LEAST_WORKLOADS else map(self._alone, wants)
        for (pods, _, spots), nodes in zip(self._waiting, chosen, strict=True):
            spots.update(dict.fromkeys(nodes, 1))
            if len(spots) < len(nodes):
                spots.update(Counter(nodes))
            for listing in pods.listings:
                listing.add(spots, self._ledger.nodes.target_of)
        self._waiting = []

    def _alone(self, wants: dict[int, int]) -> list[int]:
        """A node for each pod."""
        if nodes := self._ledger.take_best(self.pods, self.fit, wants):
            return nodes
        return [node for target, count in wants.items() for node in self._crowded(target, count).tolist()]

    def _crowded(self, target: int, count: int) -> Ints:
        """The plain way, which also serves for more pods than there are nodes with room."""
        here = self._ledger.nodes.of(target)
        room = self.fit.per_open_node[here].astype(np.int64)
        shares = level_out(np.zeros_like(room), room, count, self.fit.merit(target))
        nodes = shares.nonzero()[0]
        self._ledger.take(self.pods, self.fit, nodes + here.start, shares[nodes])
        return np.repeat(nodes + here.start, shares[nodes]).astype(np.int64, copy=False)

    def _in_rounds(self, wants: list[dict[int, int]]) -> list[list[int]]:
        """The n-th round takes the n-th arrival at each target."""
        fit, arrivals = self.fit, _Arrivals(wants, self._ledger.nodes.edges)
        width, is_even = int(arrivals.sizes.max()), arrivals.sizes.min() == arrivals.sizes.max()
        windows = sliding_window_view(fit.merits(np.bincount(arrivals.targets).nonzero()[0].tolist()), width)
        chosen, columns = arrivals.starts[arrivals.owner], np.arange(width)
        for (first, end), several in zip(pairwise(arrivals.rounds), arrivals.several, strict=True):
            merit = windows[arrivals.starts[first:end]]
            if not is_even:
                merit[columns >= arrivals.sizes[first:end, None]] = NO_MERIT
            start, middle, stop = map(arrivals.pod_bounds.__getitem__, (first, first + several, end))
            nodes = chosen[start:stop]
            if middle < stop:
                chosen[middle:stop] += merit[several:].argmax(axis=1)
            if several:
                pods = slice(start, middle)
                picked = _ranked(merit[:several])[arrivals.row[pods], arrivals.turn[pods]]
                chosen[pods] += ~picked & _COLUMN
                if np.count_nonzero(is_unsure := (picked >= 0) | arrivals.is_surplus[pods]):
                    nodes = nodes[self._redo(arrivals, np.unique(arrivals.owner[pods][is_unsure]), chosen, start, stop)]
            self._ledger.take(self.pods, fit, nodes, 1)
        listed = np.empty_like(chosen)
        listed[arrivals.place] = chosen
        flat = listed.tolist()
        return [flat[start:end] for start, end in pairwise(accumulate(map(sum, map(dict.values, wants)), initial=0))]

    def _redo(self, arrivals: "_Arrivals", crowded: Ints, chosen: Ints, start: int, stop: int) -> Mask:
        """Charges these arrivals one by one. Says which of the round's pods are left."""
        left = np.ones(stop - start, np.bool_)
        for arrival in crowded.tolist():
            first, end = arrivals.pod_bounds[arrival : arrival + 2]
            chosen[first:end] = self._crowded(int(arrivals.targets[arrival]), end - first)
            left[first - start : end - start] = False
        return left


def _ranked(merit: Numbers) -> Ints:
    """Each row from its best node down, as the bits of the negated merit with the inverted column in the lowest.

    That sorts ten times as fast as a stable argsort. Ties come out right only where the number is below zero.
    """
    keys = np.negative(merit, dtype=np.float64)
    bits = keys.view(np.int64)
    bits |= _inverted_columns(merit.shape[1])
    keys.sort(axis=1)
    return bits


@lru_cache(maxsize=16)
def _inverted_columns(width: int) -> Ints:
    return ~np.arange(width) & _COLUMN


class _Arrivals:
    """Each workload's pods for one target, ordered by round, with single pods last in each.

    `starts` and `sizes` are of their targets' nodes.
    """

    def __init__(self, wants: list[dict[int, int]], bounds: Ints) -> None:
        targets = np.fromiter(chain.from_iterable(wants), np.int64)
        counts = np.fromiter(chain.from_iterable(map(dict.values, wants)), np.int64, len(targets))
        places, rounds = counts.cumsum() - counts, rank_in_group(targets)
        order = stable_order(2 * rounds + (counts == 1))
        self.targets, counts = targets[order], counts[order]
        self.starts, self.sizes = bounds[self.targets], np.diff(bounds)[self.targets]
        first_of_round = np.append(0, np.bincount(rounds).cumsum())
        first_pod = np.append(0, counts.cumsum())
        self.rounds: list[int] = first_of_round.tolist()
        self.several: list[int] = np.bincount(rounds[order][counts > 1], minlength=len(self.rounds) - 1).tolist()
        self.pod_bounds: list[int] = first_pod.tolist()
        # For each pod: its arrival, that one's number in its round, and its own place in the order of the workloads.
        self.owner = np.arange(len(counts)).repeat(counts)
        self.row = self.owner - first_of_round[rounds[order]][self.owner]
        turn, last = np.arange(len(self.owner)) - first_pod[self.owner], self.sizes[self.owner] - 1
        self.place = places[order][self.owner] + turn
        self.turn = np.minimum(turn, last)
        self.is_surplus = turn > last
