"""The constraint of one required pod anti-affinity term: the pods' own, or that of pods which repel them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from moorage.engine.arrays import Ints, Mask, sums
from moorage.engine.fit.constraints.base import Constraint, Request, Scope, Site, Tracker, partly
from moorage.engine.fit.locations import Locations
from moorage.engine.fit.nodes import Topology
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.pods.shapes import HOSTNAME, Apart


class PodAntiAffinity(Constraint):
    scope = Scope.PODS

    def __init__(self, term: Apart, others: Locations | None = None, about: str = "") -> None:
        """With `others`, those pods count in place of the term's peers, and `about` says which they are."""
        self._term, self._others, self._about = term, others, about

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return map(cls, request.shape.apart)

    def on_site(self, site: Site) -> Tracker | None:
        term, pods = self._term, site.pods(self._term.peers, self._others)
        if term.key == HOSTNAME:
            for nodes in site.nodes_of(pods):
                site.capacity[nodes] = 0
            if term.from_itself:
                np.minimum(site.capacity, 1, out=site.capacity)
            return None
        topology = site.topology(term.key)
        if (count := site.count(topology, pods)).any():
            site.capacity *= ~(topology.labelled & (count > 0)[topology.domain])
        return _Occupied(site, topology, count) if term.from_itself and topology.labelled.any() else None

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.ANTI_AFFINITY, partly(room, wanted) or self._about, room)


@dataclass
class _Occupied(Tracker):
    """`pods` are each domain's."""

    site: Site
    topology: Topology
    pods: Ints

    def allowed_nodes(self, is_open: Mask) -> Mask:
        allowed: Mask = ~self.topology.labelled | (self.pods[self.topology.domain] == 0)
        return allowed

    def add(self, node: int) -> None:
        self.pods[self.topology.domain[node]] += 1

    def copy(self) -> Self:
        return replace(self, pods=self.pods.copy())

    def room_alone(self, capacity: Ints) -> tuple[Ints, Mask]:
        topology = self.topology
        room = self.site.nodes.per_target(capacity * ~topology.labelled)
        room += sums(topology.target_of, topology.sums(capacity * topology.labelled) > 0, len(room))
        return room, np.zeros(len(room), np.bool_)
