"""Divides one workload's replicas over targets, for the modes Weighted, Capacity, Pack and Scored."""

import numpy as np

from moorage.engine.arrays import Ints, ints, level_out, nonzero
from moorage.engine.assign.decider import NO_ROOM, OVER_MAX, REBALANCED, TOO_MANY, Decider
from moorage.engine.assign.division.batches import advance
from moorage.engine.assign.division.steps import pick, within_hard_skew
from moorage.engine.assign.division.tally import Tally
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.inputs.rules import FAILED_OVER
from moorage.engine.plugins.candidates import Outlook
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import WorkloadInfo


class Divided(Decider):
    def __init__(self, ledger: Ledger, info: WorkloadInfo, *, traced: bool) -> None:
        super().__init__(ledger, [info], traced=traced)
        self.info, self.pod_set = info, info.pod_sets[0]
        self.wanted = info.wanted()
        if self.pod_set.previous and info.keeps_its_work:
            held = ints(ledger.fleet.size, dict.fromkeys(self.pod_set.previous, 1)) > 0
            self.rules = self.rules.within(held, held, self.rules.evicts)
        self._best_rebalance: Ints | None = None

    @property
    def _is_partial(self) -> bool:
        return self.rules.spec.partial and (bool(self.pod_set.count) or not self.info.workload.is_gang)

    def is_settled(self) -> bool:
        rules, count, charged = self.rules, self.pod_set.count, self.pod_set.charged
        return (
            self.was_placed
            and sum(count.values()) == self.wanted > 0
            and not (self.info.rebalancing or self.traced or rules.has_floors or rules.has_maxima)
            and all(n >= self.info.floors.get(target, 0) for target, n in count.items())
            and len(count) <= (rules.spec.targets.max or len(count))
            and all(0 < n <= charged.get(target, 0) and target not in rules.evicts for target, n in count.items())
        )

    def look(self) -> tuple[Outlook, Ints]:
        pod_set, rules = self.pod_set, self.rules
        count = ints(self.ledger.fleet.size, pod_set.count)
        capacity, warm = pod_set.capacity(
            rules.eligible | (count > 0) if pod_set.count else rules.eligible, self.wanted
        )
        pods = pod_set.variants[0].pods
        outlook = Outlook(
            self.ledger, pods, self.info.demand, self._others(), pod_set.step(), warm, rules.eligible, count
        )
        if self.ledger.can_add_nodes:
            outlook.per_new_node = pod_set.per_new_node(capacity, warm)
        if self.has_filters:
            self._filter(outlook)
        return outlook, capacity

    def first_counts(self, room: Ints, warm: Ints) -> Ints | None:
        ledger, pods = self.ledger, self.pod_set.variants[0].pods
        if not self.wanted or self.rules.has_floors or self.info.rebalancing:
            return None
        count = np.zeros(len(room), np.int64)
        outlook = Outlook(ledger, pods, self.info.demand, ledger.used, pods.load, warm, self.rules.eligible, count)
        if ledger.can_add_nodes:
            outlook.per_new_node = self.pod_set.per_new_node(room, warm)
        return count if advance(self._tally(outlook, room, 1), self.wanted) == self.wanted else None

    def _tally(self, outlook: Outlook, capacity: Ints, sign: int, bound: Ints | None = None) -> Tally:
        rules, mode = self.rules, self.rules.spec.divide
        if bound is None and sign > 0:
            bound = (np.minimum(capacity, rules.ceiling) if rules.has_ceilings else capacity) * outlook.eligible
        return Tally(
            outlook=outlook,
            scorer=rules.adding if sign > 0 else rules.removing,
            sign=sign,
            bound=outlook.count * self.ledger.fleet.unknown if bound is None else bound,
            spreads=rules.spreads,
            floor=rules.floor if rules.has_floors else None,
            tier=rules.tier,
            soft=self._until_soft(outlook),
            weight=rules.weight if mode == "Weighted" else capacity if mode == "Capacity" else None,
            has_fixed_weights=mode == "Weighted",
            packs=mode == "Pack",
            max_targets=rules.spec.targets.max if sign > 0 else None,
        )

    def advance(self, *, growth: int | None) -> bool:
        info, pod_set = self.info, self.pod_set
        before = pod_set.count
        outlook, capacity = self.look()
        kept = outlook.count
        is_new = not before and growth is None and self.wanted > 0
        if is_new and self.ledger.shortcuts and not (self.rules.has_floors or info.rebalancing):
            self._grow(self._tally(outlook, capacity, 1), capacity, self.wanted, None)
            pod_set.count = count = nonzero(kept)
            pod_set.ensure(count)
            info.unplaced = self.wanted - sum(count.values())
            if info.floors:
                self._meet_overrides()
            self.wants_more = info.unplaced > 0
            return bool(count)
        displaced = self._displaced(kept, capacity) if before else {}
        for target, (allowed, _) in displaced.items() if info.movable else ():
            kept[target] = allowed
        missing = self.wanted - int(np.add.reduce(kept))
        if growth != 0 and info.rebalancing and info.movable and self.wanted:
            self._rebalance(outlook, capacity)
        elif missing < 0:
            tally = self._tally(outlook, capacity, -1)
            self._note(tally, capacity, -missing)
            advance(tally, -missing)
        elif growth != 0:
            self._grow(self._tally(outlook, capacity, 1), capacity, missing, growth)
        if growth is None and self.rules.has_floors and info.movable and kept.sum() == self.wanted:
            self._meet_floors(outlook, capacity)

        count = nonzero(kept) if self.wanted else nonzero(kept) | self._at_zero(outlook, capacity)
        if info.autoscaler:  # It has scaled these to zero, and will want them again.
            count = {t: 0 for t, n in before.items() if not n and t not in self.rules.evicts} | count
        pod_set.ensure(count)
        self._strand(count, before, displaced)
        pod_set.count = count = count or dict.fromkeys(before, 0)  # A scale-up from zero that fails deletes nothing.
        info.unplaced = max(0, self.wanted - sum(count.values()))
        if info.floors and growth is None:
            self._meet_overrides()
        below_floor = self.rules.has_floors and bool(((kept < self.rules.floor) & self.rules.eligible).any())
        self.wants_more = bool(info.unplaced or info.stranded or below_floor)
        return count != before

    def _meet_overrides(self) -> None:
        """A floor that an override sets is not divided: it adds to what its target was given."""
        pod_set, short = self.pod_set, 0
        for target, floor in self.info.floors.items() if self.info.cap is None else ():
            if pod_set.count.get(target, floor) < floor and target not in self.rules.barred:
                pod_set.ensure({target: floor})
                reached = max(pod_set.count[target], min(floor, pod_set.charged.get(target, 0)))
                self.wanted += reached - pod_set.count[target]
                pod_set.count[target], short = reached, short + floor - reached
        self.info.unplaced += short

    def _displaced(self, held: Ints, capacity: Ints) -> dict[int, tuple[int, str]]:
        """For each target that holds more than it may: how many it may, and why."""
        rules, count, displaced = self.rules, self.pod_set.count, {}
        for target in count.keys() & rules.evicts.keys():
            displaced[target] = 0, rules.evicts[target]
        most = np.minimum(capacity, rules.most) if rules.has_maxima else capacity
        for target in (held > most).nonzero()[0].tolist():
            if target not in displaced and target not in rules.pinned:
                displaced[target] = int(most[target]), NO_ROOM if held[target] > capacity[target] else OVER_MAX
        if not (limit := rules.spec.targets.max):
            return displaced
        holders = [target for target, replicas in count.items() if displaced.get(target, (replicas,))[0]]
        if len(holders) > limit:
            tiers = np.zeros_like(capacity) if rules.tier is None else rules.tier
            holders.sort(key=lambda t: (t not in rules.pinned, tiers[t], -displaced.get(t, (count[t],))[0], t))
            displaced |= {target: (0, TOO_MANY) for target in holders[limit:] if target not in rules.pinned}
        return displaced

    def _grow(self, tally: Tally, capacity: Ints, missing: int, limit: int | None) -> None:
        self._note(tally, capacity, missing)
        if self._is_partial:
            advance(tally, missing if limit is None else min(missing, limit))
            return
        before = tally.count.copy()
        if advance(tally, missing) < missing:
            tally.count[:] = before

    def _rebalance(self, outlook: Outlook, capacity: Ints) -> None:
        """Divides anew all that is on targets which could take it back. Closed targets keep what they have."""
        kept, home = outlook.count, outlook.count.copy()
        tally = self._tally(outlook, capacity, 1)
        weightless = (self.rules.weight == 0) & self.rules.reachable
        kept[outlook.eligible | weightless] = 0
        tally.home = home
        self._grow(tally, capacity, self.wanted - int(kept.sum()), None)
        reached = int(kept.sum())
        if reached >= self.wanted:
            self.info.rebalancing = False
            self._ration(kept, home)
        elif tally.max_targets:
            # Its first choices proved too small, and the rest would be stranded on one target too many.
            kept[:], tally.home, self.info.rebalancing = home, None, False
            self._grow(tally, capacity, self.wanted - int(kept.sum()), None)
        elif self._best_rebalance is not None and reached <= self._best_rebalance.sum():
            kept[:] = self._best_rebalance  # Otherwise two such workloads could trade places for ever.
        else:
            self._best_rebalance = kept.copy()

    def _ration(self, kept: Ints, home: Ints) -> None:
        """Makes only so many of the moves: from the targets furthest above their share to those furthest below."""
        lost, gained, most = np.maximum(home - kept, 0), np.maximum(kept - home, 0), self.info.most_moves
        if most is not None and (excess := int(lost.sum()) - most) > 0:
            arriving = int(gained.sum()) - excess
            kept[:] = home - level_out(-lost, lost, most, lost) + level_out(-gained, gained, arriving, gained)

    def _meet_floors(self, outlook: Outlook, capacity: Ints) -> None:
        """Moves only as many as the floors need."""
        kept, floor = outlook.count, self.rules.floor
        while True:
            lowest = np.minimum(kept, floor)
            lowest[list(self.rules.pinned)] = kept[list(self.rules.pinned)]
            bound = np.minimum(capacity, floor) * outlook.eligible
            moved = advance(self._tally(outlook, capacity, 1, bound), int((kept - lowest).sum()))
            if not moved:
                return
            advance(self._tally(outlook, capacity, -1, np.maximum(lowest, np.minimum(kept, floor))), moved)

    def _at_zero(self, outlook: Outlook, capacity: Ints) -> Counts:
        """Scaled to zero, it keeps its targets. If it must leave them all, it goes where a first replica would."""
        count = self.pod_set.count
        staying = [target for target in count if target not in self.rules.evicts or not self.info.movable]
        if count and not staying:
            target = pick(self._tally(outlook, capacity, 1), 1, self.rules.spreads)
            staying = list(count) if target is None else [target]
        return {target: count[target] if self.ledger.fleet.unknown[target] else 0 for target in staying}

    def _strand(self, count: Counts, before: Counts, displaced: dict[int, tuple[int, str]]) -> None:
        """Replicas leave only as far as others have taken their place. Those on a failed target leave first."""
        stranded = self.info.stranded = {}
        if not self.info.movable:
            for target, (allowed, why) in displaced.items():
                if count.get(target, 0) > allowed:
                    stranded[target] = count[target] - allowed, why
            return
        if (short := self.wanted - sum(count.values())) <= 0:
            return
        leaving = {target: displaced.get(target, (0, REBALANCED))[1] for target in before}
        gained = sum(max(0, held - before.get(target, 0)) for target, held in count.items())
        for target in sorted(leaving, key=lambda t: (leaving[t] == FAILED_OVER, leaving[t] == NO_ROOM, t)):
            replaced = min(gained, before[target]) if leaving[target] == FAILED_OVER else 0
            gained -= replaced
            if (staying := min(short, before[target] - count.get(target, 0) - replaced)) > 0:
                count[target] = count.get(target, 0) + staying
                stranded[target] = staying, leaving[target]
                short -= staying

    def obstacles(self, shortages: Shortages) -> dict[int, Obstacle]:
        outlook, capacity = self.look()
        for target, (count, _) in self.info.stranded.items():
            outlook.count[target] -= count
        tally, rules = self._tally(outlook, capacity, 1), self.rules
        missing = max(1, self.wanted - int(tally.count.sum()))
        if not self._is_partial and missing > 1:
            start = tally.count.copy()
            advance(tally, missing - 1)
            gained = tally.count - start
        else:
            gained = np.zeros_like(capacity)
        able = tally.able()
        skewed: dict[int, Obstacle] = {}
        for key, narrowed in within_hard_skew(tally, able, rules.spreads):
            skewed |= dict.fromkeys(np.setdiff1d(able, narrowed).tolist(), Obstacle(Why.MAX_SKEW, subject=key))
            able = narrowed
        found = rules.barred | self.refused | skewed
        for target in np.setdiff1d(outlook.eligible.nonzero()[0], [*able, *skewed]).tolist():
            if tally.count[target] >= rules.ceiling[target]:
                found[target] = Obstacle(Why.AT_MAX if rules.weight[target] else Why.WEIGHT_ZERO)
            elif tally.count[target] < capacity[target]:
                found[target] = Obstacle(Why.BEYOND_TARGETS_MAX)
            else:
                shortage = shortages.of(self.pod_set.at(target).pods)
                found[target] = shortage.at(target, int(gained[target]), missing, self.pod_set.siblings)
        return found
