"""The free amount of each resource on each node, and what pods take of it."""

from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Floats, Ints
from moorage.engine.fit.constraints.base import Constraint
from moorage.engine.fit.locations import Listing
from moorage.engine.fit.nodes import Nodes
from moorage.model.core.units import MAX_COUNT
from moorage.model.pods.shapes import Shape

CPU, MEMORY, PODS = 0, 1, 2

# How many pods are on each node.
Spots = dict[int, int]
# Some nodes: by their numbers, or a run of them.
Some = Ints | slice


class Pods(NamedTuple):
    """A shape in a namespace, for the ledger. `amounts` and `load` are columns; `each` pairs rows with amounts."""

    shape: Shape
    rows: Ints
    amounts: Ints
    load: Ints
    constraints: tuple[Constraint, ...]
    # Those of the constraints that have the scopes CLUSTER and PODS.
    cluster_limits: tuple[Constraint, ...]
    among_pods: tuple[Constraint, ...]
    each: tuple[tuple[int, int], ...]
    fit_key: int
    size: tuple[int, int, int]
    # Where other pods' terms count them.
    listings: tuple[Listing, ...] = ()


class FreeResources:
    """What is `free` of each resource on each node, and the `version` at which each node last changed."""

    def __init__(self, nodes: Nodes, usable: Ints) -> None:
        self.nodes, self.usable = nodes, usable
        self.free: Ints = usable.copy()
        # The rows of `free` and the share of a node that one unit is, since picking a row costs as much as using it.
        self.rows: list[Ints] = list(self.free)
        self.per_unit: list[Floats] = list(1 / np.maximum(usable[:2], 1))
        # Above zero for a node that exists, or that some pod has caused to be added.
        self.occupants: Ints = nodes.existing.astype(np.int64)
        self.can_add_nodes = not nodes.existing.all()
        self.version = 0
        self.changed = np.zeros(nodes.size, np.int32)

    def holds(self, pods: Pods, nodes: Some) -> Ints:
        """By resources alone: a pod that already runs stays, whatever labels and taints its node has now."""
        (row, amount), *others = pods.each or [(PODS, 1)]
        counts = self.rows[row][nodes] // amount
        for row, amount in others:
            np.minimum(counts, self.rows[row][nodes] if amount == 1 else self.rows[row][nodes] // amount, out=counts)
        # Looking costs less than clipping, which is seldom needed. A negative count looks huge here.
        if len(counts) and (unsigned := counts.view(np.uint64))[unsigned.argmax()] > MAX_COUNT:
            counts.clip(0, MAX_COUNT, out=counts)
        return counts
