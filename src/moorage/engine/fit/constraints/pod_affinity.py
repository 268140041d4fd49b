"""The constraint of a pod's required pod affinity terms, which only a pod that meets them all satisfies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from moorage.engine.arrays import Ints, Mask, sums
from moorage.engine.fit.constraints.base import Constraint, Scope, Site, Tracker, partly
from moorage.engine.fit.locations import Locations, arrays_of
from moorage.engine.fit.nodes import Nodes
from moorage.engine.result.obstacles import Obstacle, Why


@dataclass(eq=False)
class PodAffinity(Constraint):
    """`leaving` gives those of the `partners` that the plan takes off their cluster. `about` says which they are."""

    nodes: Nodes
    keys: Sequence[str]
    partners: Locations
    leaving: Callable[[], dict[int, int]]
    # The first such pod may then start a cluster's group anywhere.
    selects_itself: bool
    about: str
    scope = Scope.PODS

    def _staying(self) -> list[tuple[Ints, Ints]]:
        gone = {node: -count for node, count in self.leaving().items()}
        return [self.partners.arrays(), arrays_of(gone)] if gone else [self.partners.arrays()]

    def on_site(self, site: Site) -> Tracker | None:
        topologies, pods = [site.topology(key) for key in self.keys], self._staying()
        counts = [site.count(topology, pods, topology.labelled) for topology in topologies]
        is_near = np.logical_and.reduce([(n > 0)[t.domain] for t, n in zip(topologies, counts, strict=True)])
        if not self.selects_itself:
            site.capacity *= is_near
            return None
        size, target_of = len(site.nodes.bounds) - 1, site.nodes.target_of[site.here]
        has_none = ~np.any([sums(t.target_of, n, size) for t, n in zip(topologies, counts, strict=True)], axis=0)
        is_labelled = np.logical_and.reduce([topology.labelled for topology in topologies])
        site.capacity *= is_near | (is_labelled & has_none[target_of])
        if site.target is not None and not has_none[site.target]:
            return None
        return _BesideTheFirst(site, [topology.domain for topology in topologies], has_none)

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        present = sum(int(counts[self.nodes.target_of[nodes] == target].sum()) for nodes, counts in self._staying())
        if not (present or self.selects_itself):
            return Obstacle(Why.NO_PARTNER, f"its pod affinity needs {self.about}")
        return Obstacle(Why.POD_AFFINITY, partly(room, wanted) or f"no room beside {self.about}", room)


@dataclass
class _BesideTheFirst(Tracker):
    site: Site
    domains: list[Ints]
    has_none: Mask
    first: int | None = None

    def allowed_nodes(self, is_open: Mask) -> Mask:
        if self.first is None:
            return np.ones_like(is_open)
        allowed: Mask = np.logical_and.reduce([domain == domain[self.first] for domain in self.domains])
        return allowed

    def add(self, node: int) -> None:
        self.first = node if self.first is None else self.first

    def copy(self) -> Self:
        return replace(self)

    def room_alone(self, capacity: Ints) -> tuple[Ints, Mask]:
        return self.site.nodes.per_target(capacity), self.has_none
