"""The constraint of one line of a ResourceQuota."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints
from moorage.engine.fit.constraints.base import Constraint, Request, Scope, partly
from moorage.engine.fit.quotas import Allowance
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.core.units import approximate_amount, format_amount


class ResourceQuota(Constraint):
    scope = Scope.CLUSTER

    def __init__(self, allowance: Allowance, amount: int | None) -> None:
        """`amount` is what one pod takes of it. None: the quota demands a value that the pod does not set."""
        self.allowance, self._amount = allowance, amount

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(*draw) for draw in request.quotas.draws(request.namespace, request.shape)]

    def capacity(self) -> Ints:
        fits = np.maximum(self.allowance.left, 0) // self._amount if self._amount else 0
        return np.where(self.allowance.applies, fits, UNLIMITED)

    def add(self, pods: Ints) -> None:
        np.subtract(self.allowance.left, pods * (self._amount or 0), out=self.allowance.left)

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        quota, key = self.allowance.quota, self.allowance.key
        if self._amount is None:
            return Obstacle(Why.QUOTA_NEEDS_VALUE, f"{quota} needs {key} on every container")
        left = approximate_amount(key, max(0, int(self.allowance.left[target])))
        detail = partly(room, wanted) or f"needs {format_amount(key, self._amount)}, {left} left"
        return Obstacle(Why.OVER_QUOTA, f"{key} in {quota}: {detail}", room)
