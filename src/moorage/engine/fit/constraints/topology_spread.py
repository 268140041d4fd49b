"""The constraint of one hard topology spread."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, in_turn, level_out, sums
from moorage.engine.fit.constraints.base import Constraint, Request, Scope, Site, Tracker, partly
from moorage.engine.fit.locations import Locations
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.model.core.selectors import UNREACHABLE, barring
from moorage.model.pods.shapes import HOSTNAME, Even, NodeNeeds


class PodTopologySpread(Constraint):
    scope = Scope.PODS

    def __init__(
        self, rule: Even, needs: NodeNeeds, others: Locations | None = None, *, selects_itself: bool = True
    ) -> None:
        """With `others`, those pods count in place of the rule's peers."""
        self._rule, self._needs, self._others, self._selects_itself = rule, needs, others, selects_itself

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        return [cls(rule, request.shape.needs) for rule in request.shape.even]

    def on_site(self, site: Site) -> Tracker | None:
        rule, needs, topology = self._rule, self._needs, site.topology(self._rule.key)
        counted = site.nodes.selected(needs if rule.honors_affinity else NodeNeeds(keys=needs.keys))[site.here]
        if rule.honors_taints:
            counted = counted & site.nodes.tolerated(needs)[site.here]
            # Admission lets every pod tolerate the NoExecute taint for a while.
            if site.lost is not None and barring(UNREACHABLE[:1], needs.tolerations):
                counted &= ~site.lost
        count = site.count(topology, site.pods(rule.peers, self._others), counted)
        skew = _Skew(site, rule, topology.domain, topology.target_of, count, counted)
        if self._selects_itself:
            return skew
        site.capacity *= (count - skew.lowest(count)[topology.target_of] <= rule.max_skew)[topology.domain]
        return None

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.TOPOLOGY_SPREAD, partly(room, wanted), room)


@dataclass
class _Skew(Tracker):
    """`domain` is each node's. `target_of` and `pods` are each domain's, which counts if one of its nodes does."""

    site: Site
    rule: Even
    domain: Ints
    target_of: Ints
    pods: Ints
    counted: Mask
    can_pack_alone = True

    def allowed_nodes(self, is_open: Mask) -> Mask:
        present = np.unique(self.domain[self.counted & is_open])
        lowest = self.pods[present].min() if len(present) >= max(1, self.rule.min_domains) else 0
        allowed: Mask = self.pods[self.domain] + 1 - lowest <= self.rule.max_skew
        return allowed

    def add(self, node: int) -> None:
        self.pods[self.domain[node]] += 1

    def copy(self) -> Self:
        return replace(self, pods=self.pods.copy())

    def most(self, capacity: Ints) -> int:
        return int(self._allowance(capacity, self.pods)[0].sum())

    @cached_property
    def _present(self) -> Mask:
        return np.bincount(self.domain[self.counted & self.site.is_open], minlength=len(self.pods)) > 0

    def lowest(self, levels: Ints) -> Ints:
        """For each target, the level of its lowest domain. It is 0 where there are fewer than `minDomains`."""
        size, targets = len(self.site.nodes.bounds) - 1, self.target_of[self._present]
        lowest = np.full(size, UNLIMITED)
        np.minimum.at(lowest, targets, levels[self._present])
        lowest[np.bincount(targets, minlength=size) < max(1, self.rule.min_domains)] = 0
        return lowest

    def room_alone(self, capacity: Ints) -> tuple[Ints, Mask]:
        room = np.bincount(self.domain, capacity, len(self.pods)).astype(np.int64)
        lowest = self.lowest(self.pods + room)
        allowance = np.minimum(np.maximum(lowest[self.target_of] + self.rule.max_skew - self.pods, 0), room)
        gains_domains = sums(self.target_of, ~self._present & (room > 0), len(lowest)) > 0
        return sums(self.target_of, allowance, len(lowest)), gains_domains

    def pack_alone(self, wanted: int) -> Ints:
        site = self.site
        shares = np.zeros_like(site.capacity)
        for capacity in (site.capacity * site.is_open, site.capacity):
            count = self.pods + sums(self.domain, shares, len(self.pods))
            allowance, present = self._allowance(capacity - shares, count)
            rest = wanted - int(shares.sum())
            merit = np.full(len(count), -1, np.float32)
            np.maximum.at(merit, self.domain, site.merit)
            per_domain = level_out(count, allowance * present, rest, merit)
            per_domain += in_turn(allowance * ~present, rest - int(per_domain.sum()))
            if self.rule.key == HOSTNAME:
                shares += per_domain
                continue
            for domain in per_domain.nonzero()[0].tolist():
                members = (self.domain == domain).nonzero()[0]
                shares[members] += site.deal(members, (capacity - shares)[members], int(per_domain[domain]))
        return shares

    def _allowance(self, capacity: Ints, count: Ints) -> tuple[Ints, Mask]:
        """How many more each domain takes, and which domains have a node now. The others appear one at a time."""
        room = sums(self.domain, capacity, len(count))
        present = sums(self.domain, self.counted & self.site.is_open, len(count)) > 0
        later = (~present & (room > 0)).nonzero()[0]
        lacking = max(0, self.rule.min_domains - int(present.sum()))
        present[later[:lacking]] = True
        enough_domains, later = lacking <= len(later), later[lacking:]
        lowest = int((count + room)[present].min(initial=UNLIMITED)) if enough_domains else 0
        allowance = np.clip(lowest + self.rule.max_skew - count, 0, room)
        lowest_so_far = np.minimum.accumulate(np.concatenate([[lowest], room[later]]))[:-1]
        allowance[later] = np.minimum(room[later], lowest_so_far + self.rule.max_skew)
        return allowance, present
