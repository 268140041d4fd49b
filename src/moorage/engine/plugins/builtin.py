"""The plugins that ship with Moorage. They answer in arrays, and say how their scores move as a target fills."""

from enum import Enum
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from moorage.engine.arrays import Ints, Mask, Numbers, sums
from moorage.engine.fit.leftovers import leftover
from moorage.engine.plugins.candidates import Candidates
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.selectors import LabelSelector, Requirement
from moorage.model.core.units import Positive


class Trend(Enum):
    """How a target's score changes with each replica that it gains. Knowing this lets the engine skip ahead."""

    CONSTANT = 0
    FALLS = -1
    RISES = 1
    UNKNOWN = None


class Ranker(Strict, frozen=True):
    """Serves as a score and, if it `removes`, as a remove plugin: either way, the target that it names comes first."""

    removes: ClassVar[bool] = True
    trend: ClassVar[Trend] = Trend.CONSTANT

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        raise NotImplementedError


class LeastLoaded(Ranker, frozen=True):
    trend = Trend.FALLS

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        return -targets.shares()


class MostLoaded(Ranker, frozen=True):
    trend = Trend.RISES

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        return targets.shares()


class NoNewNode(Ranker, frozen=True):
    trend = Trend.UNKNOWN

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        return np.where(targets.need_new_node(), 0, 1)


class LowestOrdinal(Ranker, frozen=True):
    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        return -targets.outlook.ledger.fleet.ordinals[targets.index]


class HighestOrdinal(Ranker, frozen=True):
    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        return targets.outlook.ledger.fleet.ordinals[targets.index]


class Cheapest(Ranker, frozen=True):
    """By a replica's share of the cheapest node that can run it. Removal takes from the dearest."""

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        costs = targets.outlook.ledger.hourly_cost(targets.outlook.pods)[targets.index]
        return costs if removing else -costs


class PreferLabels(Ranker, frozen=True):
    """By how many of the terms a target meets."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        if not self.match_labels and not self.match_expressions:
            raise FieldError("there is nothing to prefer", "Give matchLabels or matchExpressions.")

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        terms = [LabelSelector(match_labels={key: value}) for key, value in self.match_labels.items()]
        terms += [LabelSelector(match_expressions=(requirement,)) for requirement in self.match_expressions]
        fleet = targets.outlook.ledger.fleet
        met: Numbers = np.sum([fleet.labelled(term)[targets.index] for term in terms], axis=0)
        return met


class EvenSpread(Ranker, frozen=True):
    """By how far a step would take the candidate's domain past maxSkew. Removal takes from the fullest domain."""

    trend = Trend.UNKNOWN
    topology_key: str = "topology.kubernetes.io/zone"
    max_skew: Positive = 1

    def _levels(self, targets: Candidates) -> tuple[Ints, Ints]:
        """The replicas in each target's domain: for the candidates, and for all that are eligible."""
        outlook = targets.outlook
        domains = outlook.ledger.fleet.domains(self.topology_key)
        per_domain = sums(domains, outlook.count, len(domains) + 1)
        return per_domain[domains[targets.index]], per_domain[domains[outlook.eligible]]

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        here, everywhere = self._levels(targets)
        if removing:
            return here
        excess: Numbers = np.maximum(here - everywhere.min() + 1 - self.max_skew, 0)
        return -excess

    def would_empty(self, targets: Candidates) -> Ints:
        """1 for each candidate that has the last replica of its domain."""
        return np.where(self._levels(targets)[0] == 1, 1, 0)


class TightestNode(Ranker, frozen=True):
    """By how little of `resource` the next replica leaves free on its node, which keeps emptier nodes whole."""

    removes = False
    trend = Trend.UNKNOWN
    resource: Annotated[str, Meta(min_length=1)]

    def values(self, targets: Candidates, *, removing: bool) -> Numbers:
        ledger, pods = targets.outlook.ledger, targets.outlook.pods
        if self.resource not in ledger.resources:
            return np.zeros(len(targets), np.int64)
        row = ledger.row_of[self.resource]
        left = [
            0 if ahead < 0 else leftover(ledger, pods, row, target, ahead)  # One that has its node breaks no other.
            for target, ahead in zip(targets.index.tolist(), targets.uncharged().tolist(), strict=True)
        ]
        worst = max((amount for amount in left if amount is not None), default=0) + 1
        return -np.array([worst if amount is None else amount for amount in left], np.int64)


class MaxLoad(Strict, frozen=True):
    """A filter: a target that other work has filled to `percent` takes no more."""

    percent: Annotated[float, Meta(ge=0, le=100)]

    def mask(self, targets: Candidates) -> Mask:
        others = Candidates(targets.outlook, targets.index, np.zeros_like(targets.counts))
        return others.shares() < self.percent / 100


RANKERS = (LeastLoaded, MostLoaded, NoNewNode, LowestOrdinal, HighestOrdinal, Cheapest, PreferLabels, EvenSpread)
BUILT_IN: dict[str, type] = {plugin.__name__: plugin for plugin in (*RANKERS, TightestNode, MaxLoad)}
