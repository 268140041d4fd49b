"""Every node that the fleet has or may buy, in one row of numbers. A shard is one node made of slots."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, Mask
from moorage.engine.fleet import Fleet
from moorage.model.pods import NodeTerm
from moorage.model.selectors import Labels, Taint, barring
from moorage.model.shapes import HOSTNAME, SLOTS, NodeNeeds
from moorage.model.targets import DEFAULT_PODS, NodeGroup, ShardSpec, Target
from moorage.model.units import amounts

UNCHECKED = 2**60
STORAGE = "ephemeral-storage"
_IMPLIED_LABELS = {
    f"{prefix}kubernetes.io/{key}": value
    for prefix in ("", "beta.")
    for key, value in (("os", "linux"), ("arch", "amd64"))
}


class Pool(NamedTuple):
    """A run of like nodes. The first `existing` are there; the rest can be bought."""

    target: int
    group: str
    size: int
    existing: int
    usable: dict[str, int]
    labels: Labels
    taints: tuple[Taint, ...] = ()
    hourly_cost: float | None = None

    def node_name(self, offset: int) -> str:
        return f"{self.group}-{offset}"

    def labels_of(self, offset: int) -> Labels:
        return {HOSTNAME: self.node_name(offset), **self.labels}


class Nodes:
    def __init__(self, fleet: Fleet) -> None:
        self.pools = [pool for number, target in enumerate(fleet.targets) for pool in _pools(number, target)]
        self._sizes = np.array([pool.size for pool in self.pools], np.int64)
        self.first_of_pool: list[int] = [0, *self._sizes.cumsum().tolist()]
        self.size = self.first_of_pool[-1]
        self.pool_of = self.per_node(list(range(len(self.pools))))
        self.target_of = self.per_node([pool.target for pool in self.pools])
        self.bounds: list[int] = self.target_of.searchsorted(np.arange(fleet.size + 1)).tolist()
        self.nodeless = {target for target in range(fleet.size) if self.bounds[target] == self.bounds[target + 1]}
        offsets = np.arange(self.size) - self.per_node(self.first_of_pool[:-1])
        self.existing: Mask = offsets < self.per_node([pool.existing for pool in self.pools])
        self._by_group = {(pool.target, pool.group): number for number, pool in enumerate(self.pools)}
        self._selected: dict[NodeNeeds, Mask] = {}
        self._tolerated: dict[object, Mask] = {}
        self._domains: dict[str, Ints] = {}

    def per_node(self, per_pool: list[int] | list[bool]) -> Ints:
        return np.repeat(np.array(per_pool, np.int64), self._sizes)

    def of(self, target: int) -> slice:
        return slice(self.bounds[target], self.bounds[target + 1])

    def name(self, node: int) -> str:
        number = int(self.pool_of[node])
        return self.pools[number].node_name(node - self.first_of_pool[number])

    def find(self, target: int, name: str) -> int | None:
        group, _, offset = name.rpartition("-")
        number = self._by_group.get((target, group))
        if number is None or not offset.isdecimal() or len(offset) > 9 or int(offset) >= self.pools[number].size:
            return None
        return self.first_of_pool[number] + int(offset)

    def selected(self, needs: NodeNeeds) -> Mask:
        """The nodes whose labels suit the pod. Unless it asks for a host, one answer serves a whole pool."""
        needs = needs._replace(tolerations=())
        if needs not in self._selected:
            if _names_hosts(needs):
                answers = (
                    _suits(needs, pool.labels_of(i), pool.node_name(i)) for pool in self.pools for i in range(pool.size)
                )
                self._selected[needs] = np.fromiter(answers, np.bool_, self.size)
            else:
                self._selected[needs] = self.per_node([_suits(needs, pool.labels_of(0), "") for pool in self.pools]) > 0
        return self._selected[needs]

    def tolerated(self, needs: NodeNeeds) -> Mask:
        if needs.tolerations not in self._tolerated:
            answers = [not barring(pool.taints, needs.tolerations) for pool in self.pools]
            self._tolerated[needs.tolerations] = self.per_node(answers) > 0
        return self._tolerated[needs.tolerations]

    def domains(self, key: str) -> Ints:
        """Each node's domain, or -1 where it lacks the label."""
        if key not in self._domains:
            numbers: dict[str | None, int] = {None: -1}
            by_pool = [numbers.setdefault(pool.labels.get(key), len(numbers) - 1) for pool in self.pools]
            self._domains[key] = np.arange(self.size) if key == HOSTNAME else self.per_node(by_pool)
        return self._domains[key]


def _pools(number: int, target: Target) -> Iterator[Pool]:
    if isinstance(target.spec, ShardSpec):
        yield Pool(number, "shard", 1, 1, {SLOTS: target.spec.capacity}, target.labels)
        return
    for group in sorted(target.spec.node_groups, key=_buying_order):
        overhead = amounts(group.overhead)
        allocatable = {"pods": DEFAULT_PODS} | amounts(group.allocatable)
        usable = {name: max(0, amount - overhead.get(name, 0)) for name, amount in allocatable.items()}
        labels = _IMPLIED_LABELS | target.labels | group.labels
        yield Pool(number, group.name, group.ceiling, group.nodes, usable, labels, group.taints, group.hourly_cost)


def _buying_order(group: NodeGroup) -> tuple[bool, bool, float]:
    """Plain nodes before those with accelerators, then the cheaper, then as declared."""
    return any("/" in name for name in group.allocatable), group.hourly_cost is None, group.hourly_cost or 0


def _names_hosts(needs: NodeNeeds) -> bool:
    return (
        bool(needs.name)
        or HOSTNAME in dict(needs.selector)
        or any(
            term.match_fields or any(r.key == HOSTNAME for r in term.match_expressions) for term in needs.terms or ()
        )
    )


def _suits(needs: NodeNeeds, labels: Labels, name: str) -> bool:
    return (
        needs.name in ("", name)
        and all(labels.get(key) == value for key, value in needs.selector)
        and all(key in labels for key in needs.keys)
        and (needs.terms is None or any(_term_suits(term, labels, name) for term in needs.terms))
    )


def _term_suits(term: NodeTerm, labels: Labels, name: str) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(requirement.matches(labels) for requirement in term.match_expressions)
        and all(requirement.matches({"metadata.name": name}) for requirement in term.match_fields)
    )
