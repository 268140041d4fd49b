"""Counts how many more pods of one shape each node holds, and ranks the nodes as kube-scheduler does."""

import numpy as np

from moorage.engine.arrays import Ints, Mask, Numbers
from moorage.engine.fit.free_resources import CPU, MEMORY, PODS, FreeResources, Pods, Some

_NOMINAL_SHARE = 0.005
NO_MERIT = -(2.0**70)


class Fit:
    """It catches up only when asked, and only on the nodes that changed, so unused shapes cost nothing.

    `room` counts by target, and `warm` what needs no new node. Merit is worked out only where pods go.
    """

    def __init__(self, resources: FreeResources, pods: Pods, allowed: Mask) -> None:
        nodes, targets = resources.nodes, len(resources.nodes.bounds) - 1
        self._resources, self._pods, self.allowed = resources, pods, allowed
        self._allows_all = bool(allowed.all())
        self._asks: list[int] = pods.load[:2, 0].tolist()
        self.seen = -1
        self.per_node = np.empty(nodes.size, np.int32)
        self.room = np.zeros(targets, np.int64)
        self.per_open_node = np.empty(nodes.size, np.int32) if resources.can_add_nodes else self.per_node
        self.warm = np.zeros(targets, np.int64) if resources.can_add_nodes else self.room
        # How many of the nodes that are still to be added can take one.
        self.addable = np.zeros(targets, np.int64)
        self._merit = np.zeros(nodes.size + nodes.widest, np.float32)
        self._merits: dict[int, Numbers] = {}

    def catch_up(self) -> None:
        resources = self._resources
        is_changed = resources.changed > self.seen if self.seen >= 0 else None
        self.seen = resources.version
        if is_changed is None or 8 * np.count_nonzero(is_changed) > resources.nodes.size > 1000:
            self._count_all()
            return
        nodes = is_changed.nonzero()[0]
        counts, before, targets = self._count(nodes), self.per_node[nodes], resources.nodes.target_of[nodes]
        np.add.at(self.room, targets, counts - before)
        if resources.can_add_nodes:
            is_open, open_before = resources.occupants[nodes] > 0, self.per_open_node[nodes]
            np.add.at(self.addable, targets, ((counts > 0) & ~is_open).astype(np.int64) - (before > open_before))
            self.per_node[nodes] = counts
            counts *= is_open
            np.add.at(self.warm, targets, counts - open_before)
        self.per_open_node[nodes] = counts
        self._rank(nodes, counts)

    def _count(self, nodes: Some) -> Ints:
        counts = self._resources.holds(self._pods, nodes)
        return counts if self._allows_all else counts * self.allowed[nodes]

    def _count_all(self) -> None:
        self._merits = {}
        for block in self._resources.nodes.blocks:
            counts = self.per_node[block.nodes] = self._count(block.nodes)
            self.room[block.targets] = np.add.reduceat(counts, block.starts)
            if self._resources.can_add_nodes:
                is_open = self._resources.occupants[block.nodes] > 0
                self.addable[block.targets] = np.add.reduceat((counts > 0) & ~is_open, block.starts)
                counts = self.per_open_node[block.nodes] = counts * is_open
                self.warm[block.targets] = np.add.reduceat(counts, block.starts)

    def _rank(self, nodes: Some | int, counts: Numbers) -> None:
        """kube-scheduler's LeastAllocated and BalancedAllocation scores add up to the smaller share left free."""
        rows, per_unit, asks = self._resources.rows, self._resources.per_unit, self._asks
        cpu = (rows[CPU][nodes] - asks[CPU]) * per_unit[CPU][nodes]
        memory = (rows[MEMORY][nodes] - asks[MEMORY]) * per_unit[MEMORY][nodes]
        merit = min(cpu, memory) if isinstance(nodes, int) else np.minimum(cpu, memory)
        if not (asks[CPU] or asks[MEMORY]):  # It weighs pods without requests as if each asked for a little.
            merit -= (self._resources.usable[PODS][nodes] - rows[PODS][nodes]) * _NOMINAL_SHARE
        has_room = counts if isinstance(nodes, int) else np.count_nonzero(counts) == len(counts)
        self._merit[nodes] = merit if has_room else np.where(counts, merit, NO_MERIT)

    def merit(self, target: int) -> Numbers:
        """How well kube-scheduler likes each of the target's nodes. Those not open, or without room, come last."""
        if target not in self._merits:
            nodes = self._resources.nodes
            if block := nodes.block_of.get(target):
                self._rank(block.nodes, self.per_open_node[block.nodes])
                self._merits |= {other: self._merit[nodes.of(other)] for other in block.targets.tolist()}
        return self._merits.get(target, self._merit[:0])

    def merits(self, targets: list[int]) -> Numbers:
        """Of all nodes, and right for these targets. It is padded, so that a window on any target lies inside."""
        for target in set(targets).difference(self._merits):
            self.merit(target)
        return self._merit

    def best_nodes(self, wants: dict[int, int]) -> list[int] | None:
        """An open node of its own for each pod, the best liked first. None if a target has too few."""
        bounds, merits, best = self._resources.nodes.bounds, self._merits, []
        for target, count in wants.items():
            if target not in merits and not len(self.merit(target)):
                return None
            merit = merits[target]
            if count == 1:
                best.append(bounds[target] + int(merit.argmax()))
            elif not 0 < count <= len(merit):
                return None
            elif count <= 4 + len(merit) // 25:
                merit = merit.copy()
                for _ in range(count):
                    best.append(bounds[target] + (node := int(merit.argmax())))
                    merit[node] = -np.inf
            else:
                best += ((-merit).argsort(kind="stable")[:count] + bounds[target]).tolist()
        return best

    def take(self, nodes: Ints | int, pods: Ints | int) -> None:
        """For pods of this shape that have just been charged to these open nodes."""
        self.seen = self._resources.version
        counts = self.per_open_node[nodes] = self.per_open_node[nodes] - pods
        if self._resources.can_add_nodes:
            self.per_node[nodes] = counts
        self._rank(nodes, counts)

    def lose_room(self, targets: slice | int, counts: Ints | int) -> None:
        self.room[targets] -= counts
        if self._resources.can_add_nodes:
            self.warm[targets] -= counts
