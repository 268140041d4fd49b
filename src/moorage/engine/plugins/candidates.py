"""The targets as one workload sees them."""

from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
from msgspec import Struct

from moorage.engine.arrays import Floats, Ints, Mask
from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger
from moorage.engine.plugins.protocols import Demand


class Outlook(Struct):
    """`others` is each target's use without this workload. Each unit of `count` adds `step`, one column or one each."""

    ledger: Ledger
    pods: Pods
    demand: Callable[[], Demand]
    others: Ints
    step: Ints
    warm: Ints
    eligible: Mask
    count: Ints
    per_new_node: Ints | None = None

    def warm_now(self) -> Ints:
        """The count up to which each target needs no node beyond those that `count` has already added."""
        if self.per_new_node is None:
            return self.warm
        added_nodes: Ints = -(np.minimum(self.warm - self.count, 0) // self.per_new_node)
        return self.warm + added_nodes * self.per_new_node


class Candidates:
    """Some targets, each with a count. A target may stand here several times, to look ahead at later counts."""

    __slots__ = ("counts", "index", "outlook")

    def __init__(self, outlook: Outlook, index: Ints, counts: Ints) -> None:
        self.outlook, self.index, self.counts = outlook, index, counts

    def __len__(self) -> int:
        return len(self.index)

    @property
    def names(self) -> Sequence[str]:
        names = self.outlook.ledger.fleet.names
        return [names[number] for number in self.index.tolist()]

    @property
    def labels(self) -> Sequence[Mapping[str, str]]:
        targets = self.outlook.ledger.fleet.targets
        return [targets[number].labels for number in self.index.tolist()]

    @property
    def replicas(self) -> Sequence[int]:
        return cast(list[int], self.counts.tolist())

    @property
    def load(self) -> Sequence[float]:
        return cast(list[float], self.shares().tolist())

    def shares(self) -> Floats:
        outlook, index = self.outlook, self.index
        if len(outlook.count) <= 3 * len(index) and not np.count_nonzero(self.counts):
            everywhere: Floats = np.maximum.reduce(outlook.others / outlook.ledger.divisor)
            return everywhere[index]
        step = outlook.step if outlook.step.shape[1] == 1 else outlook.step.take(index, axis=1)
        used = outlook.others.take(index, axis=1) + step * self.counts
        shares: Floats = np.maximum.reduce(used / outlook.ledger.divisor.take(index, axis=1))
        return shares

    def uncharged(self) -> Ints:
        """How many of each count the ledger does not hold yet. Below zero, it already holds the next replica."""
        outlook = self.outlook
        own = (outlook.ledger.used - outlook.others) // np.maximum(outlook.step, 1) * (outlook.step > 0)
        beyond: Ints = self.counts - own.max(axis=0)[self.index]
        return beyond

    def need_new_node(self) -> Mask:
        beyond, per_node = self.counts - self.outlook.warm[self.index], self.outlook.per_new_node
        needs: Mask = beyond >= 0 if per_node is None else (beyond >= 0) & (beyond % per_node[self.index] == 0)
        return needs
