"""Works out, once for each policy, which targets it allows and with what weights and limits."""

from collections.abc import Collection, Mapping
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import fields, replace

from moorage.engine.arrays import UNLIMITED, Ints, Mask
from moorage.engine.fleet import Fleet
from moorage.engine.plugins.builtin import RANKERS
from moorage.engine.plugins.registry import configure
from moorage.engine.plugins.scoring import Scorer
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.api.policies import Policy, Spread
from moorage.model.api.targets import ShardSpec, Target
from moorage.model.core.objects import Ref
from moorage.model.core.selectors import Taint, barring
from moorage.model.core.units import format_time

DRAIN = Taint(key="moorage.dev/drain", effect="NoExecute")
FAILED_OVER, DRAINED, DESELECTED = "failed over", "drained", "no longer selected"
UNKNOWN = Obstacle(Why.UNKNOWN)
OTHER_KIND = Obstacle(Why.OTHER_KIND)
LOST = Obstacle(Why.LOST)
NOT_SELECTED = Obstacle(Why.NOT_SELECTED)
_LEAST_LOADED = frozenset(
    ("select", "divide", "targets", "preferences", "plugins", "together", "partial", "followers",
     "broadcast", "failover", "priority", "precedence")
)  # fmt: skip


class Spreading(NamedTuple):
    key: str
    domain: Ints
    max_skew: int
    hard: bool
    domains: int


def _spreading(spread: Spread, fleet: Fleet) -> Spreading:
    domain, is_hard = fleet.domains(spread.topology_key), spread.when_unsatisfiable == "DoNotSchedule"
    return Spreading(spread.topology_key, domain, spread.max_skew, is_hard, int(domain.max(initial=0)) + 1)


class Eligibility(NamedTuple):
    """What one policy makes of each target, by name. Replicas must leave those in `evicts`."""

    selected: frozenset[str]
    # Where daemons and broadcast objects go, whatever the weights and the spread.
    reachable: frozenset[str]
    evicts: frozenset[str]
    barred: Mapping[str, Obstacle]


class Rules:
    """`barred` targets take nothing more. Replicas must leave those in `evicts`, and never leave `pinned` ones."""

    def __init__(self, policy: Policy, fleet: Fleet, *, for_shards: bool, now: int, drain: Collection[str]) -> None:
        spec = self.spec = policy.spec
        self.policy, self.for_shards, self._fleet = policy, for_shards, fleet
        # The fields that the policy sets. A shortcut lists those that it supports, so a new one takes the long way.
        self.uses = frozenset(f.name for f in fields(spec) if getattr(spec, f.name) != f.default)
        self.digest = spec.digest()
        plugins = configure(spec)
        self.filters = plugins.filter
        self.adding, self.removing = Scorer(plugins.score, removing=False), Scorer(plugins.remove, removing=True)
        self.spreads = tuple(_spreading(spread, fleet) for spread in spec.spread)
        self._read_preferences(fleet)
        limits = (
            [t.spec.soft_limit if isinstance(t.spec, ShardSpec) else None for t in fleet.targets] if for_shards else []
        )
        soft = [UNLIMITED if limit is None else limit for limit in limits]
        self.soft_limit: Ints | None = np.array(soft, np.int64) if any(x is not None for x in limits) else None

        self.selected: Mask = fleet.matching(spec.targets) & (fleet.is_shard == for_shards) & ~fleet.unknown
        self.barred: dict[int, Obstacle] = {}
        self.evicts: dict[int, str] = {}
        self.pinned: set[int] = set()
        for number, target in enumerate(fleet.targets):
            if fleet.unknown[number]:
                self.barred[number] = UNKNOWN
                self.evicts |= {number: DRAINED} if target.name in drain else {}
                self.pinned |= {number} - self.evicts.keys()
            else:
                self._judge(number, target, now, drained=target.name in drain)
        # Daemons and broadcast objects go wherever they may, whatever the weights and the spread.
        self.reachable = fleet.mask(number not in self.barred for number in range(fleet.size))
        for number in ((self.weight == 0) & (self.floor == 0)).nonzero()[0].tolist():
            self.barred.setdefault(number, Obstacle(Why.WEIGHT_ZERO))
        for spread in self.spreads:
            for number in (spread.domain == 0).nonzero()[0].tolist() if spread.hard else ():
                self.barred.setdefault(number, Obstacle(Why.NO_SPREAD_LABEL, subject=spread.key))
        self.eligible = fleet.mask(number not in self.barred for number in range(fleet.size))
        # Whether the scores depend on no node, but only on each target's labels, room and load.
        self.reads_only_loads = self.adding.is_default or all(type(use.plugin) in RANKERS for use in plugins.score)
        is_plain = self.uses <= _LEAST_LOADED and self.adding.is_default and not (self.has_floors or self.has_maxima)
        # Whether a first slot simply goes to the least loaded shard of the lowest tier.
        self.takes_the_least_loaded = (
            for_shards and is_plain and (spec.divide == "Scored" or (spec.divide == "Weighted" and self.weighs_alike))
        )

    @cached_property
    def eligibility(self) -> Eligibility:
        fleet = self._fleet
        return Eligibility(
            selected=fleet.names_in(self.selected),
            reachable=fleet.names_in(self.reachable),
            evicts=frozenset(fleet.names[target] for target in self.evicts),
            barred={fleet.names[target]: self.barred[target] for target in sorted(self.barred)},
        )

    def without(self, lost: Collection[int]) -> "Rules":
        """As if these targets had failed over, whatever the policy says."""
        rules = copy(self)
        rules.barred = self.barred | {t: LOST for t in lost if self.barred.get(t) != OTHER_KIND}
        rules.evicts, rules.pinned = self.evicts | dict.fromkeys(lost, FAILED_OVER), self.pinned.difference(lost)
        rules.reachable, rules.eligible = self.reachable.copy(), self.eligible.copy()
        rules.reachable[list(lost)] = rules.eligible[list(lost)] = False
        return rules

    def within(
        self, targets: Mask, floors: Mask, evicts: Mapping[int, str], most_targets: int | None = None
    ) -> "Rules":
        """Only these `targets` take replicas, and each of `floors` gets at least one."""
        rules = copy(self)
        rules.floor = np.maximum(self.floor * targets, floors)
        rules.ceiling, rules.evicts = self.ceiling * targets, dict(evicts)
        rules.has_ceilings, rules.has_floors = True, bool(rules.floor.any())
        rules.takes_the_least_loaded = False
        rules.spec = replace(self.spec, targets=replace(self.spec.targets, max=most_targets))
        return rules

    def _read_preferences(self, fleet: Fleet) -> None:
        table = np.tile(np.array([[1], [0], [UNLIMITED], [0]], np.int64), fleet.size)
        for entry in reversed(self.spec.preferences):
            column = [[entry.weight], [entry.min], [UNLIMITED if entry.max is None else entry.max], [entry.tier]]
            table[:, fleet.matching(entry)] = column
        self.weight, self.floor, self.most, tier = table
        self.ceiling: Ints = np.where(self.weight == 0, self.floor, self.most)
        self.has_floors, self.has_maxima = bool(self.floor.any()), bool((self.most < UNLIMITED).any())
        self.has_ceilings = bool((self.ceiling < UNLIMITED).any())
        self.weighs_alike = len(set(self.weight.tolist())) <= 1
        if (in_doubt := fleet.mask(target.is_in_doubt for target in fleet.targets)).any():
            tier = tier + in_doubt * UNLIMITED  # Unknown load is never zero load.
        self.tier: Ints | None = tier if tier.any() else None

    def _judge(self, number: int, target: Target, now: int, *, drained: bool) -> None:
        taints = (
            barring((*target.spec.taints, *([DRAIN] if drained else [])), self.spec.targets.tolerations)
            if target.spec.taints or drained
            else []
        )
        outage, failover = target.status.outage, self.spec.failover
        since = outage.last_transition_time if outage else None
        if not self.selected[number]:
            self.barred[number] = OTHER_KIND if target.is_shard != self.for_shards else NOT_SELECTED
        elif DRAIN in taints:
            self.barred[number] = Obstacle(Why.DRAINED)
        elif taints:
            self.barred[number] = Obstacle(Why.TAINTED, str(taints[0]))
        elif outage:
            self.barred[number] = Obstacle(Why.NOT_READY, "" if since is None else f"since {format_time(since)}")

        if failover and failover.after is not None and since is not None and now - since >= failover.after:
            self.evicts[number] = FAILED_OVER
        elif any(taint.effect == "NoExecute" for taint in taints):
            self.evicts[number] = DRAINED
        elif outage:
            self.pinned.add(number)
        elif not self.selected[number]:
            self.evicts[number] = DESELECTED


class RulesCache:
    """Each policy's rules, worked out when first needed."""

    def __init__(self, fleet: Fleet, now: int, drain: Collection[str]) -> None:
        self.fleet, self._now, self._drain = fleet, now, drain
        self._found: dict[tuple[Ref, bool], Rules] = {}

    def of(self, policy: Policy, *, for_shards: bool) -> Rules:
        key = (policy.manifest.ref, for_shards)
        if (found := self._found.get(key)) is None:
            found = self._found[key] = Rules(
                policy, self.fleet, for_shards=for_shards, now=self._now, drain=self._drain
            )
        return found
