"""The clusters and shards of one plan, numbered in natural order of their names."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

from moorage.engine.arrays import Ints, Mask
from moorage.model.api.policies import TARGET_KEY
from moorage.model.api.target_selectors import TargetSelector
from moorage.model.api.targets import ClusterSpec, Target
from moorage.model.core.objects import natural
from moorage.model.core.selectors import LabelSelector


class Fleet:
    """A target that only a record names is in the fleet too, as `unknown` and without nodes."""

    def __init__(self, targets: Iterable[Target], recorded: Collection[str]) -> None:
        known = {target.name: target for target in targets}
        self.names = sorted(known.keys() | recorded, key=natural)
        self.targets = [known.get(name) or Target(name=name, labels={}, spec=ClusterSpec()) for name in self.names]
        self.index = {name: number for number, name in enumerate(self.names)}
        self.size = len(self.names)
        self.unknown = self.mask(name not in known for name in self.names)
        self.by_name = dict(zip(self.names, self.targets, strict=True))
        self.missing = frozenset(self.by_name.keys() - known.keys())
        self.is_shard = self.mask(target.is_shard for target in self.targets)
        self._domains: dict[str, Ints] = {}
        self._matches: dict[str, Mask] = {}

    def mask(self, answers: Iterable[bool]) -> Mask:
        return np.fromiter(answers, np.bool_, self.size)

    def named(self, counts: Mapping[int, int]) -> dict[str, int]:
        names = self.names
        return {names[target]: counts[target] for target in sorted(counts)}

    def names_in(self, mask: Mask) -> frozenset[str]:
        return frozenset(self.names[target] for target in mask.nonzero()[0].tolist())

    def labelled(self, selector: LabelSelector) -> Mask:
        key = repr(selector)
        if key not in self._matches:
            self._matches[key] = self.mask(selector.matches(target.labels) for target in self.targets)
        return self._matches[key]

    def matching(self, selector: TargetSelector) -> Mask:
        if not (selector.names or selector.exclude):
            return self.labelled(selector.selector)
        named: Mask = np.full(self.size, not selector.names)
        named[[self.index[name] for name in selector.names or () if name in self.index]] = True
        named[[self.index[name] for name in selector.exclude if name in self.index]] = False
        return named & self.labelled(selector.selector)

    def domains(self, key: str) -> Ints:
        """Each target's domain. Those without the label share domain 0."""
        if key not in self._domains:
            values = self.names if key == TARGET_KEY else [target.labels.get(key) for target in self.targets]
            numbers: dict[str | None, int] = {None: 0}
            self._domains[key] = np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)
        return self._domains[key]

    @cached_property
    def ordinals(self) -> Ints:
        """The last number in each name, as in a StatefulSet's pods. Names without one rank by their order."""
        numbers = [[pod_set for pod_set in natural(name)[0] if isinstance(pod_set, int)] for name in self.names]
        return np.array([found[-1] if found else rank for rank, found in enumerate(numbers)], np.int64)
