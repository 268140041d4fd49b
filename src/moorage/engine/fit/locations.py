"""The index of pods by node: where those pods are that some term is about."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, Mask


class Locations:
    """How many of some pods are on each node. The ledger keeps it current."""

    __slots__ = ("_arrays", "_spots")

    def __init__(self) -> None:
        self._spots: dict[int, int] = {}
        self._arrays: tuple[Ints, Ints] | None = None

    def add(self, spots: Mapping[int, int]) -> None:
        """Those that are removed count below zero."""
        self._arrays = None
        for node, count in spots.items():
            if left := self._spots.pop(node, 0) + count:
                self._spots[node] = left

    def arrays(self) -> tuple[Ints, Ints]:
        """The nodes, and the pods on each."""
        if self._arrays is None:
            self._arrays = arrays_of(self._spots)
        return self._arrays


def arrays_of(spots: Mapping[int, int]) -> tuple[Ints, Ints]:
    return np.fromiter(spots, np.int64, len(spots)), np.fromiter(spots.values(), np.int64, len(spots))


class Listing(NamedTuple):
    """Some pods count in these locations: on all targets, or only on some."""

    locations: Locations
    targets: Mask | None = None

    def add(self, spots: Mapping[int, int], target_of: Ints) -> None:
        if self.targets is not None:
            spots = {node: count for node, count in spots.items() if self.targets[target_of[node]]}
        self.locations.add(spots)
