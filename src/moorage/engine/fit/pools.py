"""Pools: runs of identical nodes, which are declared, observed, or still to be added."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from moorage.model.api.targets import DEFAULT_PODS, IMPLIED_LABELS, NodeGroup, Target
from moorage.model.core.selectors import Labels, Taint
from moorage.model.core.units import amounts
from moorage.model.pods.shapes import HOSTNAME


class Pool(NamedTuple):
    """The first `existing` nodes are there; the rest can be added. Without `names`, they are numbered."""

    target: int
    group: str
    size: int
    existing: int
    usable: dict[str, int]
    labels: Labels
    taints: tuple[Taint, ...] = ()
    hourly_cost: float | None = None
    names: Sequence[str] = ()
    # The host ports that others' DaemonSets will take on each new node.
    ports: Mapping[str, int] = {}

    def node_name(self, offset: int) -> str:
        return self.names[offset] if self.names else f"{self.group}-{offset}"

    def labels_of(self, offset: int) -> Labels:
        return {HOSTNAME: self.node_name(offset), **self.labels}

    @property
    def digest(self) -> str:
        """Of what decides how many nodes some pods would add."""
        return hashlib.sha256(repr((self.existing, sorted(self.usable.items()))).encode()).hexdigest()[:4]


def declared_pools(number: int, target: Target, groups: Sequence[NodeGroup]) -> list[Pool]:
    return [
        Pool(
            target=number,
            group=group.name,
            size=group.ceiling,
            existing=group.nodes,
            usable=usable(amounts(group.allocatable), amounts(group.overhead)),
            labels=IMPLIED_LABELS | target.labels | group.labels,
            taints=group.taints,
            hourly_cost=group.hourly_cost,
        )
        for group in sorted(groups, key=lambda group: growth_order(group.allocatable, group.hourly_cost))
    ]


def growth_order(resources: Mapping[str, int], hourly_cost: float | None) -> tuple[bool, bool, float]:
    """Plain nodes before those with accelerators, then the cheaper."""
    return any("/" in name for name in resources), hourly_cost is None, hourly_cost or 0


def usable(allocatable: Mapping[str, int], overhead: Mapping[str, int]) -> dict[str, int]:
    offered = {"pods": DEFAULT_PODS, **allocatable}
    return {name: max(0, amount - overhead.get(name, 0)) for name, amount in offered.items()}
