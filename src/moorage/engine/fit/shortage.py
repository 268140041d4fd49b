"""Finds the constraint or the resource that keeps a target from taking more pods."""

import numpy as np

from moorage.engine.arrays import Ints, sums
from moorage.engine.fit.constraints.base import Constraint, Scope, Siblings, partly
from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.pod_by_pod import PodByPod
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.core.units import approximate_amount, format_amount
from moorage.model.pods.shapes import PORT, SLOTS


class Shortage:
    """Looks at all nodes once, and then answers for any target."""

    def __init__(self, ledger: Ledger, pods: Pods) -> None:
        self._ledger, self._pods = ledger, pods
        nodes, size, fit = ledger.nodes, ledger.fleet.size, ledger.fit(pods)
        free = ledger.free[pods.rows]
        runs_out = (free - fit.per_node * pods.amounts < pods.amounts) & fit.allowed
        limiting: Ints = np.stack([sums(nodes.target_of, row, size) for row in runs_out]).argmax(axis=0)
        best = np.zeros(size, np.int64)
        np.maximum.at(best, nodes.target_of, free[limiting[nodes.target_of], np.arange(nodes.size)] * fit.allowed)
        self._limiting, self._best = limiting.tolist(), best.tolist()
        self._nodes = np.diff(nodes.bounds).tolist()
        # For each constraint, and on each target: the most pods that it allows, with the filters before it.
        self._bounds: list[list[int]] = []
        allowed = np.ones(nodes.size, np.bool_)
        for constraint in pods.constraints:
            if constraint.scope is Scope.NODE:
                allowed &= constraint.allowed_nodes()
                self._bounds.append(sums(nodes.target_of, allowed, size).tolist())
            else:
                self._bounds.append((constraint.capacity() if constraint.scope is Scope.CLUSTER else fit.room).tolist())

    def _binding(self, target: int, room: int, siblings: Siblings) -> Constraint | None:
        for constraint, bounds in zip(self._pods.constraints, self._bounds, strict=True):
            match constraint.scope:
                case Scope.NODE if self._nodes[target] and not bounds[target]:
                    return constraint
                case Scope.CLUSTER if bounds[target] <= room:
                    return constraint
                case Scope.PODS if room < bounds[target]:
                    return self._tightest(target, room, siblings)
        return None

    def _tightest(self, target: int, room: int, siblings: Siblings) -> Constraint | None:
        """Of those that depend on other pods, the one that leaves the least room by itself."""

        def alone(constraint: Constraint) -> int:
            return PodByPod(self._ledger, self._pods._replace(among_pods=(constraint,)), target, siblings).room(
                room + 1
            )[0]

        applying = [found for found in self._pods.among_pods if found.targets is None or found.targets[target]]
        return min(applying, key=alone) if len(applying) > 1 else next(iter(applying), None)

    def at(self, target: int, room: int, wanted: int, siblings: Siblings) -> Obstacle:
        """`room` is what all rules together leave on the target."""
        if constraint := self._binding(target, room, siblings):
            return constraint.explain(target, room, wanted)
        if not self._nodes[target]:
            return Obstacle(Why.NO_NODES)
        shape, some = self._pods.shape, partly(room, wanted)
        resource, amount = shape.requests[self._limiting[target]]
        if resource.startswith(PORT):
            return Obstacle(Why.HOST_PORT, some, room, resource.removeprefix(PORT))
        if resource == SLOTS:
            return Obstacle(Why.NO_SLOTS, some or "no free slots", room)
        best = self._best[target]
        detail = f"needs {format_amount(resource, amount)}, best node has {approximate_amount(resource, best)}"
        if best >= amount or resource == "pods":
            detail = "no node has a free pod slot" if resource == "pods" else "no one node has all that the pod needs"
        return Obstacle(Why.INSUFFICIENT, some or detail, room * 2**64 + best, resource)


class Shortages:
    """Many workloads that do not fit share a few shapes, so each shape is looked at once while the ledger stands."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._found: dict[int, tuple[int, Shortage]] = {}

    def of(self, pods: Pods) -> Shortage:
        version, shortage = self._found.get(id(pods), (-1, None))
        if shortage is None or version != self._ledger.version:
            shortage = Shortage(self._ledger, pods)
            self._found[id(pods)] = self._ledger.version, shortage
        return shortage
