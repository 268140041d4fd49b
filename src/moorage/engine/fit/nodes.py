"""Every node that the fleet has or may add, in one array. A shard counts as one node made of slots."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, groupby, repeat
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, Mask, Numbers, sums
from moorage.engine.fit.pools import Pool
from moorage.engine.fleet import Fleet
from moorage.model.api.targets import ClusterLimits
from moorage.model.core.selectors import barring
from moorage.model.pods.shapes import HOSTNAME, NodeNeeds
from moorage.model.pods.storage import ATTACHABLE

UNCHECKED = 2**60
_UNLIMITED_UNLESS_OFFERED = ("ephemeral-storage", ATTACHABLE)
# Arrays of about this many nodes stay in the processor's cache.
_BLOCK_NODES = 4096


def is_optional(resource: str) -> bool:
    """Whether a node that does not offer it sets no limit."""
    return resource.startswith(_UNLIMITED_UNLESS_OFFERED)


class Block(NamedTuple):
    """Some targets that follow each other, and where in the block each one's nodes start. Each has some."""

    targets: Ints
    nodes: slice
    starts: Ints


class Topology(NamedTuple):
    """The domains of one label. None spans two clusters, and a cluster's nodes without the label share one."""

    # For each node.
    domain: Ints
    labelled: Mask
    # For each domain.
    target_of: Ints
    # For each target, its first domain.
    bounds: list[int]
    # Where each run of nodes in one domain begins. None if each node is a domain.
    runs: Ints | None

    def sums(self, per_node: Numbers) -> Ints:
        """For each domain."""
        if self.runs is None:
            return per_node.astype(np.int64)
        return sums(self.domain[self.runs], np.add.reduceat(per_node, self.runs, dtype=np.int64), len(self.target_of))

    def part(self, target: int, nodes: slice) -> "Topology":
        """One target's domains, numbered from 0."""
        first, end, runs = self.bounds[target], self.bounds[target + 1], self.runs
        if runs is not None:
            runs = runs[(runs >= nodes.start) & (runs < nodes.stop)] - nodes.start
        return Topology(self.domain[nodes] - first, self.labelled[nodes], self.target_of[first:end], [], runs)


class Ceilings(NamedTuple):
    """Rows are nodes, millicores and bytes: for each node in `sizes`, and for each target in `most`."""

    sizes: Ints
    most: Ints
    binding: Mask


class Nodes:
    def __init__(self, fleet: Fleet, pools: Sequence[Pool], limits: Mapping[int, ClusterLimits] = {}) -> None:
        """`pools` are in the order of their targets. `limits` are by target."""
        self.pools, self._limits = pools, limits
        self._sizes = np.array([pool.size for pool in self.pools], np.int64)
        self.first_of_pool: list[int] = [0, *self._sizes.cumsum().tolist()]
        self.size = self.first_of_pool[-1]
        self.pool_of = self.per_node(list(range(len(self.pools))))
        self.target_of = self.per_node([pool.target for pool in self.pools])
        self.edges: Ints = self.target_of.searchsorted(np.arange(fleet.size + 1))
        self.bounds: list[int] = self.edges.tolist()
        self.widest = int(np.diff(self.bounds).max(initial=0))
        self.blocks = list(self._blocks())
        self.block_of = {target: block for block in self.blocks for target in block.targets.tolist()}
        offsets = np.arange(self.size) - self.per_node(self.first_of_pool[:-1])
        self.existing: Mask = offsets < self.per_node([pool.existing for pool in self.pools])
        self._by_group = {(pool.target, pool.group): number for number, pool in enumerate(self.pools) if not pool.names}
        self._by_name: dict[int, dict[str, int]] = {}
        for pool, first in zip(self.pools, self.first_of_pool, strict=False):
            if pool.names:
                self._by_name.setdefault(pool.target, {}).update(zip(pool.names, count(first)))
        self._digests: dict[int, str] = {}
        self._selected: dict[NodeNeeds, Mask] = {}
        self._tolerated: dict[object, Mask] = {}
        self._allowed: dict[NodeNeeds, Mask] = {}
        self._topologies: dict[tuple[str, int | None], Topology] = {}
        self._with_nodes = np.diff(self.bounds).nonzero()[0]
        self._starts = np.array(self.bounds)[self._with_nodes]

    def _blocks(self) -> Iterator[Block]:
        bounds = np.array(self.bounds)
        for _, alike in groupby(np.diff(bounds).nonzero()[0].tolist(), lambda t: self.bounds[t] // _BLOCK_NODES):
            targets = np.array(list(alike), np.int64)
            starts = bounds[targets]
            yield Block(targets, slice(int(starts[0]), self.bounds[targets[-1] + 1]), starts - starts[0])

    def per_node(self, per_pool: list[int] | list[bool]) -> Ints:
        return np.repeat(np.array(per_pool, np.int64), self._sizes)

    def of(self, target: int) -> slice:
        return slice(self.bounds[target], self.bounds[target + 1])

    def name(self, node: int) -> str:
        """For a record. A node that has yet to come carries a digest of its group, since another may not need it."""
        number = int(self.pool_of[node])
        name = self.pools[number].node_name(node - self.first_of_pool[number])
        return name if self.existing[node] else f"{name}@{self._digest(number)}"

    def _digest(self, number: int) -> str:
        if number not in self._digests:
            self._digests[number] = self.pools[number].digest
        return self._digests[number]

    def spots(self, target: int, named: Mapping[str, int]) -> dict[int, int]:
        """Counts by observed nodes' names into counts by their numbers, without the nodes that are not there."""
        numbers = self._by_name.get(target, {})
        return {numbers[name]: pods for name, pods in named.items() if name in numbers}

    def numbers(self, target: int, names: Iterable[str]) -> Iterator[int]:
        """Of observed nodes. -1 for one that is not there."""
        return map(self._by_name.get(target, {}).get, names, repeat(-1))

    def find(self, target: int, noted: str, *, outdated: bool = False) -> int | None:
        """The node that a record names. One that is not there yet counts if its group is as it was, or `outdated`."""
        name, _, digest = noted.partition("@")
        node = self._named(target, name)
        if node is None or outdated or self.existing[node]:
            return node
        return node if digest == self._digest(int(self.pool_of[node])) else None

    def _named(self, target: int, name: str) -> int | None:
        if target in self._by_name:
            return self._by_name[target].get(name)
        group, _, offset = name.rpartition("-")
        number = self._by_group.get((target, group))
        if number is None or not offset.isdecimal() or len(offset) > 9 or int(offset) >= self.pools[number].size:
            return None
        return self.first_of_pool[number] + int(offset)

    def selected(self, needs: NodeNeeds) -> Mask:
        """The nodes whose labels suit the pod. Unless it asks for a host, one answer serves a whole pool."""
        needs = needs._replace(tolerations=())
        if needs not in self._selected:
            if needs.names_hosts:
                answers = (
                    needs.suits(pool.labels_of(i), pool.node_name(i)) for pool in self.pools for i in range(pool.size)
                )
                self._selected[needs] = np.fromiter(answers, np.bool_, self.size)
            else:
                self._selected[needs] = self.per_node([needs.suits(pool.labels_of(0), "") for pool in self.pools]) > 0
        return self._selected[needs]

    def tolerated(self, needs: NodeNeeds) -> Mask:
        if needs.tolerations not in self._tolerated:
            answers = [not barring(pool.taints, needs.tolerations) for pool in self.pools]
            self._tolerated[needs.tolerations] = self.per_node(answers) > 0
        return self._tolerated[needs.tolerations]

    def allowed(self, needs: NodeNeeds) -> Mask:
        if needs not in self._allowed:
            self._allowed[needs] = self.selected(needs) & self.tolerated(needs)
        return self._allowed[needs]

    def topology(self, key: str, target: int | None = None) -> Topology:
        """Of one target's nodes, or of all."""
        if (key, target) in self._topologies:
            return self._topologies[key, target]
        if target is not None:
            found = self.topology(key).part(target, self.of(target))
        else:
            domain, labelled, target_of = np.arange(self.size), np.ones(self.size, np.bool_), self.target_of
            if key != HOSTNAME:
                numbers: dict[tuple[int, str | None], int] = {}
                by_pool = [numbers.setdefault((p.target, p.labels.get(key)), len(numbers)) for p in self.pools]
                domain, labelled = self.per_node(by_pool), self.per_node([key in p.labels for p in self.pools]) > 0
                target_of = np.array([target for target, _ in numbers], np.int64)
            bounds = target_of.searchsorted(np.arange(len(self.bounds))).tolist()
            runs = None if key == HOSTNAME else np.diff(domain, prepend=-1).nonzero()[0]
            found = Topology(domain, labelled, target_of, bounds, runs)
        self._topologies[key, target] = found
        return found

    @cached_property
    def ceilings(self) -> Ceilings | None:
        """None if every cluster may add all its nodes."""
        if not self._limits:
            return None
        # An autoscaler counts a machine's cores, of which the system keeps a part.
        cores = [-(-pool.usable.get("cpu", 0) // 1000) * 1000 for pool in self.pools]
        memory = [pool.usable.get("memory", 0) for pool in self.pools]
        sizes = np.stack([np.ones(self.size, np.int64), self.per_node(cores), self.per_node(memory)])
        most = np.full((3, len(self.bounds) - 1), 2**62)
        for target, limits in self._limits.items():
            for row, limit in enumerate((limits.nodes, limits.cpu, limits.memory and limits.memory // 1000)):
                most[row, target] = 2**62 if limit is None else limit
        binding = (np.stack([self.per_target(row) for row in sizes]) > most).any(axis=0)
        binding &= self.per_target(~self.existing) > 0
        return Ceilings(sizes, most, binding) if binding.any() else None

    def per_target(self, per_node: Numbers) -> Ints:
        """The sum over each target's nodes."""
        totals = np.zeros(len(self.bounds) - 1, np.int64)
        totals[self._with_nodes] = np.add.reduceat(per_node, self._starts, dtype=np.int64)
        return totals
