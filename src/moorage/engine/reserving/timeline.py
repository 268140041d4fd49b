"""Lets reservations that are never needed at the same time share capacity.

The ledger is charged, node by node, the most of any moment.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from moorage.engine.arrays import Ints
from moorage.engine.fit.ledger import Ledger
from moorage.engine.reserving.holds import Hold

_NO_NODES = np.zeros(0, np.int64)


class Timeline:
    def __init__(self, ledger: Ledger, holds: Sequence[Hold]) -> None:
        self._ledger, self._holds = ledger, holds
        moments = {moment for hold in holds for moment, _ in hold.schedule.steps}
        # Each combination of counts that is needed at some moment.
        self._needs = sorted({tuple(hold.schedule.count_at(moment) for hold in holds) for moment in moments})
        self.charged = self.peak()

    def peak(self, without: Hold | None = None, level: int = 0) -> tuple[Ints, Ints]:
        """The nodes and the amounts. With a hold, those of the others, at the times when it needs that level."""
        layers = [layer for hold in self._holds for layer in hold.held.layers]
        if not layers:
            return _NO_NODES, np.zeros((len(self._ledger.free), 0), np.int64)
        nodes = np.unique(np.concatenate([layer.nodes for layer in layers]))
        most = np.zeros((len(self._ledger.free), len(nodes)), np.int64)
        index = self._holds.index(without) if without else 0
        below = max((lower for lower in without.levels if lower < level), default=0) if without and level else -1
        for needs in self._needs:
            if needs[index] > below:
                together = np.zeros_like(most)
                for hold, count in zip(self._holds, needs, strict=True):
                    if hold is not without and (layer := hold.held.at(count)):
                        together[: len(layer.amounts), nodes.searchsorted(layer.nodes)] += layer.amounts
                np.maximum(most, together, out=most)
        used = most.any(axis=0)
        return nodes[used], most[:, used]

    def lending(self, holds: Sequence[Hold]) -> tuple[Ints, Ints]:
        """What to charge while a claimant of these holds is placed.

        Their room is open to it, also where others share that room at other times.
        """
        nodes, amounts = self.peak()
        kept = [hold.held for hold in holds]
        for hold in holds:
            own = np.zeros_like(amounts)
            for layer in hold.held.layers:
                known = np.isin(layer.nodes, nodes)
                cells = slice(len(layer.amounts)), nodes.searchsorted(layer.nodes[known])
                own[cells] = np.maximum(own[cells], layer.amounts[:, known])
            amounts -= own
            hold.held = hold.held._replace(layers=())
        beside, needed = self.peak(holds[0], holds[0].levels[0])
        for hold, held in zip(holds, kept, strict=True):
            hold.held = held
        columns = nodes.searchsorted(beside)
        amounts[:, columns] = np.maximum(amounts[:, columns], needed)
        return nodes, np.maximum(amounts, 0)

    def is_overdrawn(self, hold: Hold) -> bool:
        """Whether some node that it is on has been promised more than it has."""
        return any((self._ledger.free[:, layer.nodes] < 0).any() for layer in hold.held.layers)

    def charge(self, peak: tuple[Ints, Ints]) -> None:
        """In place of what was charged before."""
        self._ledger.hold(*self.charged, sign=-1)
        self._ledger.hold(*peak)
        self.charged = peak

    @contextmanager
    def beside(self, hold: Hold, level: int = 0) -> Iterator[None]:
        before = self.charged
        self.charge(self.peak(hold, level))
        try:
            yield
        finally:
            self.charge(before)
