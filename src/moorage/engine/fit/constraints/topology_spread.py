"""The constraint of one hard topology spread."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, in_turn, level_out, sums
from moorage.engine.fit.constraints.base import Constraint, Request, Scope, Site, Tracker, partly
from moorage.engine.fit.locations import Locations
from moorage.engine.fit.nodes import Topology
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
        skew = _Skew(site, rule, topology, count, counted)
        if self._selects_itself:
            return skew
        site.capacity *= (count - skew.lowest(count)[topology.target_of] <= rule.max_skew)[topology.domain]
        return None

    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        return Obstacle(Why.TOPOLOGY_SPREAD, partly(room, wanted), room)


@dataclass
class _Skew(Tracker):
    """`pods` are each domain's. A domain counts for the skew if one of its nodes is `counted`."""

    site: Site
    rule: Even
    topology: Topology
    pods: Ints
    counted: Mask
    can_pack_alone = True

    def allowed_nodes(self, is_open: Mask) -> Mask:
        present = self._present if is_open is self.site.is_open else self._with_nodes(self.counted & is_open)
        allowed: Mask = (self.pods - self.lowest(self.pods, present)[self.topology.target_of] < self.rule.max_skew)[
            self.topology.domain
        ]
        return allowed

    def add(self, node: int) -> None:
        self.pods[self.topology.domain[node]] += 1

    def copy(self) -> Self:
        return replace(self, pods=self.pods.copy())

    def most(self, capacity: Ints) -> int:
        return int(self._allowance(capacity, self.pods)[0].sum())

    def _with_nodes(self, nodes: Mask) -> Mask:
        return self.topology.sums(nodes) > 0

    @cached_property
    def _present(self) -> Mask:
        return self._with_nodes(self.counted & self.site.is_open)

    def lowest(self, levels: Ints, present: Mask | None = None) -> Ints:
        """For each target, the level of its lowest domain. It is 0 where there are fewer than `minDomains`."""
        present = self._present if present is None else present
        size, targets = len(self.site.nodes.bounds) - 1, self.topology.target_of[present]
        lowest = np.full(size, UNLIMITED)
        np.minimum.at(lowest, targets, levels[present])
        lowest[np.bincount(targets, minlength=size) < max(1, self.rule.min_domains)] = 0
        return lowest

    def room_alone(self, capacity: Ints) -> tuple[Ints, Mask]:
        room = self.topology.sums(capacity)
        lowest = self.lowest(self.pods + room)
        allowance = np.minimum(np.maximum(lowest[self.topology.target_of] + self.rule.max_skew - self.pods, 0), room)
        gains_domains = sums(self.topology.target_of, ~self._present & (room > 0), len(lowest)) > 0
        return sums(self.topology.target_of, allowance, len(lowest)), gains_domains

    def pack_alone(self, wanted: int) -> Ints:
        site = self.site
        shares = np.zeros_like(site.capacity)
        for capacity in (site.capacity * site.is_open, site.capacity):
            count = self.pods + self.topology.sums(shares)
            allowance, present = self._allowance(capacity - shares, count)
            rest = wanted - int(shares.sum())
            merit = np.full(len(count), -1, np.float32)
            np.maximum.at(merit, self.topology.domain, site.merit)
            if not rest:
                break
            per_domain = level_out(count, allowance * present, rest, merit)
            per_domain += in_turn(allowance * ~present, rest - int(per_domain.sum()))
            if self.rule.key == HOSTNAME:
                shares += per_domain
                continue
            for domain in per_domain.nonzero()[0].tolist():
                members = (self.topology.domain == domain).nonzero()[0]
                shares[members] += site.deal(members, (capacity - shares)[members], int(per_domain[domain]))
        return shares

    def _allowance(self, capacity: Ints, count: Ints) -> tuple[Ints, Mask]:
        """How many more each domain takes, and which domains have a node now. The others appear one at a time."""
        room, present = self.topology.sums(capacity), self._present.copy()
        later = (~present & (room > 0)).nonzero()[0]
        lacking = max(0, self.rule.min_domains - int(present.sum()))
        present[later[:lacking]] = True
        enough_domains, later = lacking <= len(later), later[lacking:]
        lowest = int((count + room)[present].min(initial=UNLIMITED)) if enough_domains else 0
        allowance = np.clip(lowest + self.rule.max_skew - count, 0, room)
        lowest_so_far = np.minimum.accumulate(np.concatenate([[lowest], room[later]]))[:-1]
        allowance[later] = np.minimum(room[later], lowest_so_far + self.rule.max_skew)
        return allowance, present
