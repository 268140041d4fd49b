"""The constraint of one required pod anti-affinity term, among the pods of one workload."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from moorage.engine.arrays import Ints, Mask
from moorage.engine.fit.constraints.base import Constraint, Request, Scope, Site, Tracker, partly
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.pods.shapes import HOSTNAME, Apart


class PodAntiAffinity(Constraint):
    scope = Scope.PODS

    def __init__(self, term: Apart) -> None:
        self.term = term

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return map(cls, request.shape.apart)

    @property
    def is_one_per_node(self) -> bool:
        return self.term.from_itself and self.term.key == HOSTNAME

    def on_cluster(self, site: Site) -> Tracker | None:
        domain, count, labelled = site.count_by_domain(self.term.key, self.term.peers)
        site.capacity[labelled & (count[domain] > 0)] = 0
        if self.is_one_per_node:
            np.minimum(site.capacity, 1, out=site.capacity)
            return None
        return _Occupied(domain, count, labelled) if self.term.from_itself and labelled.any() else None

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.ANTI_AFFINITY, partly(room, wanted), room)


@dataclass
class _Occupied(Tracker):
    """`domain` is each node's, and `pods` each domain's."""

    domain: Ints
    pods: Ints
    labelled: Mask

    def allowed_nodes(self, is_open: Mask) -> Mask:
        allowed: Mask = ~self.labelled | (self.pods[self.domain] == 0)
        return allowed

    def add(self, node: int) -> None:
        self.pods[self.domain[node]] += 1

    def copy(self) -> Self:
        return replace(self, pods=self.pods.copy())
