"""Divides workloads that stay together, so that each has a replica on every target of the group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Floats, Mask, ints
from moorage.engine.assign.decider import NO_ROOM, REBALANCED, TOO_MANY, Decider, Trace
from moorage.engine.assign.divided import Divided
from moorage.engine.assign.division.batches import advance
from moorage.engine.assign.division.tally import Tally
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.grouping import most_targets
from moorage.engine.state.pod_sets import Counts, release_all
from moorage.engine.state.workload_info import WorkloadInfo, trial

Targets = frozenset[int]


class _Cost(NamedTuple):
    """`gaps` are the targets that have some of the group and not all. `short` are the replicas without a place."""

    gaps: Targets
    short: int

    def rank(self) -> tuple[int, int]:
        return len(self.gaps), self.short


class DividedGroup(Decider):
    """Chooses the group's targets, and then divides each workload over them by the usual rule.

    The targets that its largest workload would choose are tried first. If they leave something out, roomier ones are.
    """

    def __init__(
        self, ledger: Ledger, members: Sequence[WorkloadInfo], *, traced: bool, anchors: Sequence[int]
    ) -> None:
        super().__init__(ledger, members, traced=traced)
        self._anchors, self._limit = frozenset(anchors), most_targets(members)
        self._daemons = [member for member in members if member.workload.is_daemon]
        divided = [Divided(ledger, member, traced=False) for member in members if not member.workload.is_daemon]
        self._divided = sorted(divided, key=lambda one: one.pod_set.precedence(), reverse=True)
        for one in divided:
            one.has_filters = True  # A reservation may close targets after this.
            if one.wanted:  # A workload that is held keeps a replica of each of the others beside it.
                one.wanted = max(one.wanted, len(self._anchors & one.pod_set.count.keys()))
        self._leader = max(self._divided, key=lambda one: one.wanted)
        self._rebalances = any(member.rebalancing for member in members) and not anchors
        self._chosen = self._holders()
        self._reached: tuple[int, int] | None = None

    def _holders(self) -> Targets:
        return self._anchors.union(*(member.pod_sets[0].count for member in self.members))

    def _mask(self, targets: Targets) -> Mask:
        return ints(self.ledger.fleet.size, dict.fromkeys(targets, 1)) > 0

    def is_settled(self) -> bool:
        holders = self._holders()
        return (
            len(holders) <= self._limit
            and not self.traced
            and all(member.pod_sets[0].count.keys() == holders for member in self.members)
            and all(one.is_settled() for one in self._divided)
        )

    def trace_of(self, member: WorkloadInfo) -> Trace | None:
        return next((one.trace for one in self._divided if one.info is member), self._leader.trace)

    def advance(self, *, growth: int | None) -> bool:
        before = [dict(member.pod_sets[0].count) for member in self.members]
        if growth == 0:
            for one in self._divided:
                self._confine(one, self._holders(), {})  # What leaves a target is decided for all at once.
                one.advance(growth=0)
        else:
            chosen, cost, rebalances = self._choose()
            if self._reached is not None and cost.rank() >= self._reached:
                return False  # Otherwise a group that is short could trade its places for ever.
            self._chosen, self._reached = chosen, cost.rank()
            for one in self._divided:
                one.traced = self.traced
            self.wants_more = self._divide(self._chosen, rebalances=rebalances).rank() != (0, 0)
            for one in self._divided:
                one.traced = False
            for member in self.members:  # A rebalance that fell short is taken up again by the next plan.
                member.rebalancing &= not rebalances
            self._rebalances = False
        return before != [member.pod_sets[0].count for member in self.members]

    @contextmanager
    def _trial(self) -> Iterator[None]:
        saved = [(member, member.unplaced, member.stranded, member.rebalancing) for member in self.members]
        wanted = [one.wanted for one in self._divided]
        with trial(self.ledger, [member.pod_sets[0] for member in self.members]):
            yield
        for member, unplaced, stranded, rebalancing in saved:
            member.unplaced, member.stranded, member.rebalancing = unplaced, stranded, rebalancing
        for one, count in zip(self._divided, wanted, strict=True):
            one.wanted = count

    @contextmanager
    def _beside_partners(self) -> Iterator[None]:
        """A workload that must be near another of the group has room only where that one would be."""
        pod_sets = sorted((member.pod_sets[0] for member in self.members), key=lambda pod_set: pod_set.depth)
        partners = [pod_set for pod_set in pod_sets if pod_set.depth < pod_sets[-1].depth]
        with trial(self.ledger, partners):
            for pod_set in partners:
                pod_set.ensure(dict.fromkeys(self.rules.eligible.nonzero()[0].tolist(), 1))
            yield

    def _choose(self) -> tuple[Targets, _Cost, bool]:
        """The best targets, what they leave out, and whether to divide anew over them."""
        holders, rules = self._holders(), self.rules
        with_data = (member.pod_sets[0].count for member in self.members if not member.movable)
        fixed = self._anchors.union(holders & rules.pinned, *with_data)
        staying = self._without_surplus(holders.difference(rules.evicts) | fixed, fixed)
        if self._anchors:
            return staying, self._cost(staying, rebalances=False), False
        room = self._room()
        if self._rebalances:
            closed = fixed | {target for target in staying if not rules.reachable[target]}
            best, cost = self._best(self._candidates(closed, closed, room, rebalances=True), rebalances=True)
            if cost.rank() == (0, 0):
                return best, cost, True
        return *self._best(self._candidates(staying, fixed, room, rebalances=False), rebalances=False), False

    def _without_surplus(self, staying: Targets, fixed: Targets) -> Targets:
        """If a workload has become too small for them all, those stay that have most of the group."""
        if len(staying) <= self._limit:
            return staying

        def worth(target: int) -> tuple[bool, int, int, int]:
            counts = [member.pod_sets[0].count.get(target, 0) for member in self.members]
            return target in fixed, sum(map(bool, counts)), sum(counts), -target

        return fixed.union(sorted(staying, key=worth, reverse=True)[: self._limit])

    def _best(self, candidates: Iterator[Targets], *, rebalances: bool) -> tuple[Targets, _Cost]:
        holders, costs = self._holders(), dict[Targets, _Cost]()
        for targets in candidates:
            if targets in costs:
                continue
            costs[targets] = cost = self._cost(targets, rebalances=rebalances)
            if cost.rank() == (0, 0):
                return targets, cost
        # A new target takes all of the group or none. The last candidate opens none.
        allowed = [
            (targets, cost)
            for targets, cost in costs.items()
            if targets <= holders or (cost.gaps <= holders and self.rules.spec.partial)
        ]
        return min(allowed, key=lambda pair: (pair[1].rank(), len(pair[0] ^ holders)))

    def _cost(self, targets: Targets, *, rebalances: bool) -> _Cost:
        with self._trial():
            return self._divide(targets, rebalances=rebalances)

    def _candidates(self, staying: Targets, fixed: Targets, room: Floats, *, rebalances: bool) -> Iterator[Targets]:
        yield self._natural(staying, room > 0, rebalances=rebalances)
        yield staying
        gaps = self._cost(staying, rebalances=rebalances).gaps
        for base in dict.fromkeys((staying, staying - (gaps - fixed))):
            if base:
                yield base
            others = room * ~self._mask(staying)
            enough = int(np.searchsorted(np.cumsum(np.sort(others)[::-1]), 1 - room[list(base)].sum())) + 1
            most = min(self._limit - len(base), int(np.count_nonzero(others)))
            for more in sorted({min(count, most) for count in (enough, enough + 1, 2 * enough, most)}):
                yield base | self._roomiest(base, others, more, by_tier=True)
            yield base | self._roomiest(base, others, most, by_tier=False)

    def _room(self) -> Floats:
        """For each target that takes all of them: the least part of any one workload that it could hold."""
        room = np.ones(self.ledger.fleet.size)
        with self._beside_partners():
            for one in self._divided:
                one.rules = self.rules
                outlook, capacity = one.look()
                room = np.minimum(
                    room, np.minimum(capacity, self.rules.ceiling) * outlook.eligible / max(one.wanted, 1)
                )
        for daemon in self._daemons:
            room[list(daemon.closed)] = 0
        return room

    def _natural(self, staying: Targets, has_room: Mask, *, rebalances: bool) -> Targets:
        """Growth only adds, so it opens no more targets than every workload has new replicas for."""
        most, leader = self._limit, self._leader
        if not (rebalances or self.rules.has_floors):
            kept = ((one, sum(one.pod_set.count.get(target, 0) for target in staying)) for one in self._divided)
            most = min(most, len(staying) + min((max(0, one.wanted - n) for one, n in kept if one.wanted), default=1))
        if most <= len(staying):
            return staying
        evicts = {} if rebalances else self._leaving(staying)
        with self._trial():
            release_all(member.pod_sets[0] for member in self.members if rebalances)
            leader.rules = self.rules.within(has_room | self._mask(staying), self._mask(staying), evicts, most)
            leader.info.rebalancing, leader.info.most_moves = rebalances, None
            with self._beside_partners() if leader.pod_set.depth else nullcontext():
                leader.advance(growth=None)
                return staying.union(
                    leader.pod_set.count.keys() - leader.info.stranded.keys() - self.rules.evicts.keys()
                )

    def _roomiest(self, base: Targets, room: Floats, count: int, *, by_tier: bool) -> Targets:
        rules = self._leader.rules = self.rules
        outlook, _ = self._leader.look()
        outlook.count, outlook.per_new_node = self._mask(base).astype(np.int64), None
        tally = Tally(
            outlook=outlook,
            scorer=rules.adding,
            sign=1,
            is_whole=True,
            bound=(room > 0).astype(np.int64),
            spreads=rules.spreads,
            tier=rules.tier if by_tier else None,
            weight=room,
        )
        advance(tally, max(count, 0))
        return frozenset(tally.count.nonzero()[0].tolist())

    def _leaving(self, targets: Targets) -> dict[int, str]:
        why = REBALANCED if self._rebalances else TOO_MANY if len(self._holders()) > self._limit else NO_ROOM
        return {target: self.rules.evicts.get(target, why) for target in self._holders() - targets}

    def _confine(self, one: Divided, targets: Targets, evicts: dict[int, str]) -> None:
        idle = {t for t, n in one.pod_set.count.items() if not n} if one.info.autoscaler else set()
        one.rules = self.rules.within(self._mask(targets), self._mask(targets - idle), evicts)

    def _divide(self, targets: Targets, *, rebalances: bool) -> _Cost:
        before = [member.pod_sets[0].previous | member.pod_sets[0].count for member in self.members]
        charged = [dict(member.pod_sets[0].charged) for member in self.members]
        leaving = self._leaving(targets)
        # A new division must not depend on where the others are now, or each rebalance would undo the last.
        release_all(member.pod_sets[0] for member in self.members if rebalances)
        open_targets = [target for target in targets if self.rules.eligible[target]]
        # Each gets its first replica on every target before any gets its second.
        for member in sorted(self.members, key=lambda member: member.pod_sets[0].depth):
            if member.workload.is_daemon or member.wanted():
                member.pod_sets[0].ensure(dict.fromkeys(open_targets, 1))
        for one in self._divided:
            self._confine(one, targets, leaving)
            was_rebalancing, one.info.most_moves = one.info.rebalancing, None
            one.info.rebalancing = rebalances
            one.advance(growth=None)
            one.info.rebalancing = was_rebalancing
            if not one.wanted:
                one.pod_set.count = {
                    t: one.pod_set.count.get(t, 0) for t in targets if t in one.pod_set.count or t in open_targets
                }
        for daemon in self._daemons:
            pod_set, daemon.stranded = daemon.pod_sets[0], {}
            pod_set.count = {t: 1 for t in targets if t in pod_set.count or t in open_targets}
            daemon.unplaced = 0 if pod_set.count else 1
        self._strand_together(before, leaving)
        for member, had in zip(self.members, charged, strict=True):
            pod_set = member.pod_sets[0]
            for target in list(pod_set.charged):
                pod_set.trim(target, max(pod_set.count.get(target, 0), had.get(target, 0)))
        for member, had in zip(self.members, charged, strict=True) if rebalances else ():
            member.pod_sets[0].ensure(had)  # A move holds its source.
        holders = self._holders()
        gaps = frozenset(t for t in holders if not all(member.is_on(t) for member in self.members))
        return _Cost(gaps, sum(member.unplaced + member.stranded_count for member in self.members))

    def _strand_together(self, before: Sequence[Counts], leaving: dict[int, str]) -> None:
        """Where one cannot leave, each of the others keeps a replica, since it would be of no use without them."""
        for target in self._holders():
            why = leaving.get(target) or self.rules.evicts.get(target)
            for member, had in zip(self.members, before, strict=True):
                count = member.pod_sets[0].count
                if target not in count and target in had and (why or not had[target]):
                    count[target] = min(1, had[target])
                    grown = [t for t, n in count.items() if n > max(1, had.get(t, 0))]
                    if grown and count[target] and not member.workload.is_daemon:
                        count[max(grown, key=count.__getitem__)] -= 1
                if why and count.get(target):
                    member.stranded = {**member.stranded, target: (count[target], why)}

    def obstacles(self, shortages: Shortages) -> dict[int, Obstacle]:
        found: dict[int, Obstacle] = {}
        is_full = len(self._chosen) >= self._limit
        for one in sorted(
            self._divided, key=lambda one: (-one.pod_set.depth, one.info.unplaced + one.info.stranded_count)
        ):
            one.rules = self.rules.within(np.ones_like(self.rules.eligible), self._mask(frozenset()), self.rules.evicts)
            name = one.info.workload.ref.name
            for target, why in one.obstacles(shortages).items():
                is_own = target not in self.rules.barred
                found[target] = why._replace(detail=": ".join(filter(None, (name, why.detail)))) if is_own else why
        beyond = Obstacle(Why.BEYOND_GROUP if is_full else Why.NO_ROOM_FOR_GROUP)
        others = set(self.rules.eligible.nonzero()[0].tolist()) - self._chosen
        return dict.fromkeys(others, beyond) | found
