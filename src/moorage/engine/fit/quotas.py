"""What is left of each ResourceQuota on each cluster, and what a pod takes of it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, Mask
from moorage.model.core.units import amounts
from moorage.model.pods.admission import QuotaSpec, counts_objects
from moorage.model.pods.shapes import Shape

# Only these have a quota on their limits, or one by their bare name. Kubernetes ignores `limits.nvidia.com/gpu`.
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_ALIASES = {name: f"requests.{name}" for name in (*_COMPUTE, "pods")} | {"count/pods": "requests.pods"}


class Allowance(NamedTuple):
    """One line of one quota: what is `left` of it on the targets where it `applies`."""

    quota: str
    key: str
    spec: QuotaSpec
    applies: Mask
    left: Ints


# What one pod takes of an allowance. None: the quota demands a value that the pod does not set.
Draw = tuple[Allowance, int | None]


class Quotas:
    def __init__(self, targets: int) -> None:
        self._targets = targets
        self._by_namespace: dict[str, list[Allowance]] = {}
        # By namespace: the lines that count objects or storage.
        self.of_objects: dict[str, list[Allowance]] = {}
        self._used: dict[tuple[str, str], Ints] = {}
        self._users: dict[str, Ints] = {}

    def add(self, namespace: str, name: str, spec: QuotaSpec, applies: Mask) -> None:
        for key, amount in sorted(amounts(spec.hard).items()):
            left = np.full(len(applies), amount, np.int64)
            lines = self.of_objects if counts_objects(key) and not spec.is_scoped else self._by_namespace
            lines.setdefault(namespace, []).append(Allowance(name, key, spec, applies, left))

    def note_use(self, namespace: str, target: int, seen: QuotaSpec) -> None:
        for key, amount in () if seen.is_scoped else amounts(seen.used).items():
            self.used(namespace, key)[target] = amount

    def used(self, namespace: str, key: str) -> Ints:
        """What each target says that the namespace uses, where a quota there counts it."""
        return self._used.setdefault((namespace, key), np.zeros(self._targets, np.int64))

    def take(self, quota: str, key: str, target: int, amount: int) -> None:
        """`quota` is NAMESPACE/NAME."""
        namespace, _, name = quota.partition("/")
        for allowance in self._by_namespace.get(namespace, ()):
            if (allowance.quota, allowance.key) == (name, key):
                allowance.left[target] -= amount

    def users_of(self, claim: str) -> Ints:
        """On each target, the pods that use a ReadWriteOncePod claim."""
        return self._users.setdefault(claim, np.zeros(self._targets, np.int64))

    def limit(self, namespace: str) -> bool:
        return namespace in self._by_namespace

    def draws(self, namespace: str, shape: Shape) -> tuple[Draw, ...]:
        allowances = self._by_namespace.get(namespace)
        return tuple(_draws(allowances, shape)) if allowances else ()


def _draws(allowances: list[Allowance], shape: Shape) -> Iterable[Draw]:
    taken = {f"requests.{name}": amount for name, amount in shape.requests}
    taken |= {f"limits.{name}": amount for name, amount in shape.limits if name in _COMPUTE}
    for allowance in allowances:
        key = _ALIASES.get(allowance.key, allowance.key)
        key = f"requests.{key}" if key.startswith("hugepages-") else key
        if allowance.spec.covers(dict(shape.scopes)):
            if key in shape.unset:
                yield allowance, None
            elif key in taken:
                yield allowance, taken[key]
