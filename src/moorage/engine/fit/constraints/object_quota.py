"""The constraint of one line of a ResourceQuota that counts objects or storage, on one set of pods."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints
from moorage.engine.fit.constraints.base import Constraint, Scope
from moorage.engine.fit.quotas import Allowance
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.core.units import format_amount


class CountedObject(NamedTuple):
    """It takes `amount` once on each target where it has `users`."""

    amount: int
    users: Ints


class ObjectQuota(Constraint):
    """The `objects` come with a cluster's first pod. Each pod beyond those that it `had` takes `per_pod`."""

    scope = Scope.CLUSTER

    def __init__(self, allowance: Allowance, objects: Sequence[CountedObject], per_pod: int, had: Ints) -> None:
        self._allowance, self._objects, self._per_pod, self._had = allowance, objects, per_pod, had
        self._pods = np.zeros_like(had)

    def _lacking(self) -> Ints:
        return sum((found.amount * (found.users == 0) for found in self._objects), np.zeros_like(self._had))

    def capacity(self) -> Ints:
        lacking = self._lacking()
        left = self._allowance.left - lacking
        room = (
            np.maximum(left, 0) // self._per_pod + np.maximum(self._had - self._pods, 0) if self._per_pod else UNLIMITED
        )
        return np.where(self._allowance.applies, np.where((lacking > 0) & (left < 0), 0, room), UNLIMITED)

    def add(self, pods: Ints) -> None:
        before, after, left = self._pods, self._pods + pods, self._allowance.left
        arrived = np.sign(after) - np.sign(before)
        for amount, users in self._objects if arrived.any() else ():
            left += amount * np.sign(users)
            users += arrived
            left -= amount * np.sign(users)
        left -= self._per_pod * (np.maximum(after, self._had) - np.maximum(before, self._had))
        self._pods = after

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        quota, key = self._allowance.quota, self._allowance.key
        needs = format_amount(key, int(self._lacking()[target]) + self._per_pod)
        left = format_amount(key, max(0, int(self._allowance.left[target])))
        return Obstacle(Why.OVER_QUOTA, f"{key} in {quota}: needs {needs}, {left} left", room)
