"""Constraints that allow a node or not: node selectors and affinity, taints, and a LimitRange's refusal."""

from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np

from moorage.engine.arrays import Mask
from moorage.engine.fit.constraints.base import Constraint, Request, Scope
from moorage.engine.result.obstacles import Obstacle, Why


class _NodeFilter(Constraint):
    scope = Scope.NODE

    def __init__(self, request: Request) -> None:
        self._shape, self._nodes = request.shape, request.nodes

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(request)]


class NodeAffinity(_NodeFilter):
    """With nodeSelector, nodeName, and the labels that a hard spread needs."""

    @property
    def key(self) -> Hashable:
        return self._shape.needs._replace(tolerations=())

    def allowed_nodes(self) -> Mask:
        return self._nodes.selected(self._shape.needs)

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        needs = self._shape.needs
        demands = [f"{key}={value}" for key, value in needs.selector] + [f"the label {key}" for key in needs.keys]
        if needs.terms is not None:
            demands.append("its node affinity")
        if needs.name:
            demands.append(f"the node {needs.name}")
        return Obstacle(Why.NODE_AFFINITY, "needs " + ", ".join(demands))


class TaintToleration(_NodeFilter):
    @property
    def key(self) -> Hashable:
        return self._shape.needs.tolerations

    def allowed_nodes(self) -> Mask:
        return self._nodes.tolerated(self._shape.needs)

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.NODE_TAINTS)


class LimitRange(_NodeFilter):
    """A pod that admission refuses reaches no node."""

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(request)] if request.shape.refusal else []

    @property
    def key(self) -> Hashable:
        return None

    def allowed_nodes(self) -> Mask:
        return np.zeros(self._nodes.size, np.bool_)

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.LIMIT_RANGE, self._shape.refusal)
