"""The constraints of a pod's claims: the nodes that can reach them, and that a claim is for one pod only."""

from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np

from moorage.engine.arrays import Ints, Mask
from moorage.engine.fit.constraints.base import Constraint, Request, Scope
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.pods.shapes import NodeNeeds


class ClaimBinding(Constraint):
    scope = Scope.NODE

    def __init__(self, request: Request) -> None:
        self._shape, self._nodes = request.shape, request.nodes

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(request)] if request.shape.claimed_nodes or request.shape.unbound else []

    @property
    def key(self) -> Hashable:
        return None if self._shape.unbound else self._shape.claimed_nodes

    def allowed_nodes(self) -> Mask:
        allowed = np.full(self._nodes.size, not self._shape.unbound)
        for terms in self._shape.claimed_nodes:
            allowed &= self._nodes.selected(NodeNeeds(terms=terms))
        return allowed

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        if self._shape.unbound:
            return Obstacle(Why.UNBOUND_CLAIM, self._shape.unbound)
        terms = (term for terms in self._shape.claimed_nodes for term in terms)
        places = {value for t in terms for found in (*t.match_expressions, *t.match_fields) for value in found.values}
        return Obstacle(Why.CLAIM_AFFINITY, f"they need {', '.join(sorted(places)[:5])}" if places else "")


class ReadWriteOncePod(Constraint):
    scope = Scope.CLUSTER

    def __init__(self, claim: str, users: Ints) -> None:
        self._claim, self._users = claim, users

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(claim, request.quotas.users_of(claim)) for claim in request.shape.exclusive]

    def capacity(self) -> Ints:
        return np.maximum(1 - self._users, 0)

    def add(self, pods: Ints) -> None:
        self._users += pods

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.CLAIM_IN_USE, f"{self._claim} is ReadWriteOncePod", room)
