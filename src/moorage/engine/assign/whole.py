"""Places whole copies of a workload or a group, for the modes Single and Duplicate."""

import numpy as np

from moorage.engine.arrays import Ints, Mask, nonzero
from moorage.engine.assign.decider import LAST_READY, NO_ROOM, OVER_MAX, REBALANCED, TOO_MANY
from moorage.engine.assign.division.batches import advance
from moorage.engine.assign.whole_choice import WholeChoice
from moorage.engine.inputs.rules import FAILED_OVER
from moorage.engine.plugins.candidates import Outlook
from moorage.engine.state.workload_info import WorkloadInfo, trial


class Whole(WholeChoice):
    """Adds, grows and takes away copies."""

    _kept: frozenset[int] = frozenset()

    def is_settled(self) -> bool:
        if not (self.was_placed or self.anchors):
            return not self.pod_sets
        holders, rules = self._holders(), self.rules
        return not self.pod_sets or (
            len(holders) == self.limit
            and not (self.traced or rules.has_maxima or any(member.rebalancing for member in self.members))
            and holders.isdisjoint(rules.evicts)
            and all(
                pod_set.count.get(t) == m.whole_at(pod_set, t) <= pod_set.charged.get(t, 0)
                for m, pod_set in self.pod_sets
                for t in holders
            )
        )

    def _can_leave(self, target: int) -> bool:
        return target not in self.anchors and all(
            member.movable for member, pod_set in self.pod_sets if target in pod_set.count
        )

    def advance(self, *, growth: int | None) -> bool:
        if not self.pod_sets:
            return False
        if growth is None and self.ledger.shortcuts and self._arrive():
            return True
        rules, unknown = self.rules, self.ledger.fleet.unknown
        before = [dict(pod_set.count) for _, pod_set in self.pod_sets]
        holders = self._holders()
        for member, pod_set in self.pod_sets if holders else ():
            pod_set.count = {
                t: n if unknown[t] else min(n, member.whole_at(pod_set, t)) for t, n in pod_set.count.items()
            }
            if growth != 0:
                pod_set.ensure(
                    {t: n for t, n in pod_set.count.items() if t not in rules.evicts and t not in rules.pinned}
                )
        if growth != 0:
            self._place(holders)
        return before != [pod_set.count for _, pod_set in self.pod_sets]

    def _arrive(self) -> bool:
        """The short way for one new component that is alike everywhere and finds all its targets."""
        member, pod_set = self.pod_sets[0]
        if len(self.pod_sets) > 1 or len(pod_set.variants) > 1 or member.floors or pod_set.count or pod_set.charged:
            return False
        if self.daemons_only or self.traced or not (size := self._first_size()):
            return False
        outlook = self._look()
        if (counts := self._first_copies(outlook, size, *pod_set.capacity(outlook.eligible, size))) is None:
            return False
        count = nonzero(counts)
        pod_set.ensure(count)
        if pod_set.charged != count:
            pod_set.release_all()
            return False
        pod_set.count, member.unplaced, self.wants_more = count, 0, False
        return True

    def first_counts(self, room: Ints, warm: Ints) -> Ints | None:
        size = self._first_size()
        return self._first_copies(self._look(), size, room, warm) if size else None

    def _first_size(self) -> int:
        """0 if there is no short way."""
        member, pod_set = self.pod_sets[0]
        return 0 if self.anchors or self.rules.has_maxima else member.whole_at(pod_set, None)

    def _first_copies(self, outlook: Outlook, size: int, room: Ints, warm: Ints) -> Ints | None:
        wanted = 1 if self.limit == 1 else max(1, min(self.limit, int(np.count_nonzero(outlook.eligible))))
        if self.ledger.can_add_nodes or not self.rules.adding.is_default:
            outlook.warm = (warm >= size).astype(np.int64)
        outlook.per_new_node = np.ones_like(room) if self.ledger.can_add_nodes else None
        tally = self._tally(outlook, outlook.eligible & (room >= size), room)
        return outlook.count * size if advance(tally, wanted) == wanted else None

    def _place(self, holders: set[int]) -> None:
        outlook = self._look()
        eligible = outlook.eligible
        if not holders and self.rules.spec.partial:
            wanted = max(1, min(self.limit, int(np.count_nonzero(eligible))))
            chosen = self._choose(outlook, set(), eligible, wanted, set())
            was_short = self.wants_more or any(member.unplaced for member in self.members)
            if not self._grow(chosen, eligible) or len(chosen) < wanted or was_short:
                self._leave(chosen, {}, set(), absent=wanted - len(chosen))
            return
        displaced = {target: why for target in holders if (why := self._why_leave(target))}
        staying = holders - displaced.keys()
        if len(staying) > self.limit:
            displaced |= self._too_many(outlook, staying)
            staying -= displaced.keys()
        stuck = {target for target, why in displaced.items() if why == LAST_READY or not self._can_leave(target)}
        wanted = max(1, min(self.limit, int(eligible.sum()) + sum(not eligible[t] for t in staying | stuck)))

        loose = set()
        if any(member.rebalancing for member in self.members):
            loose = {t for t in staying if (eligible[t] or self.rules.reachable[t]) and self._can_leave(t)}
        fixed = (staying | stuck) - loose
        missing = wanted - len(fixed)
        chosen = set()
        if missing > 0 or self.traced:
            among = eligible & ~self._mask(fixed) if fixed else eligible
            chosen = self._choose(outlook, fixed, among, max(missing, 0), loose)
        spare = sorted(loose - chosen, key=lambda t: (not eligible[t], t))[: max(0, missing - len(chosen))]
        displaced |= dict.fromkeys(loose - chosen - set(spare), REBALANCED)
        displaced = {target: why for target, why in displaced.items() if target not in chosen}
        staying = (staying - displaced.keys()) | chosen
        for member in self.members:
            member.rebalancing = False

        saved = [pod_set.save() for _, pod_set in self.pod_sets] if not self.rules.spec.partial else None
        if saved is not None:
            with trial(self.ledger, [pod_set for _, pod_set in self.pod_sets]):
                complete = self._grow(staying, eligible) and len(staying | stuck) >= wanted
        if saved is None or complete:
            self._grow(staying, eligible)
        else:
            staying &= holders
        self._leave(staying, displaced, stuck, absent=max(0, wanted - len(staying | stuck)))

    def _too_many(self, outlook: Outlook, holders: set[int]) -> dict[int, str]:
        """Pinned copies cannot leave, and may not be running: one other stays even if they alone fill the limit."""
        eligible, pinned = outlook.eligible, holders & self.rules.pinned
        kept, most = set(pinned), max(self.limit, len(pinned) + 1)
        # The choice of an earlier turn stands, or copies that fit nowhere whole would trade places for ever.
        for tier in (self._kept & holders, {t for t in holders if not self._can_leave(t)}, holders):
            outlook.eligible = eligible | self._mask(holders)
            kept |= self._choose(outlook, kept, self._mask(set(tier) - kept), most - len(kept), set(), must_fit=False)
        outlook.eligible, self._kept = eligible, frozenset(kept)
        return dict.fromkeys(holders - kept, TOO_MANY) | dict.fromkeys(
            kept - pinned if most > self.limit else (), LAST_READY
        )

    def _why_leave(self, target: int) -> str:
        rules = self.rules
        if target in rules.evicts or target in rules.pinned:
            return rules.evicts.get(target, "")
        if any(pod_set.count.get(target, 0) > pod_set.charged.get(target, 0) for _, pod_set in self.pod_sets):
            return NO_ROOM
        too_large = rules.has_maxima and any(self._excess(member, target) for member in self.members)
        return OVER_MAX if too_large else ""

    def _excess(self, member: WorkloadInfo, target: int) -> int:
        return 0 if member.workload.is_daemon else max(0, member.counts().get(target, 0) - int(self.rules.most[target]))

    def _grow(self, targets: set[int], eligible: Mask) -> bool:
        """A copy that is there grows as far as it can. One that is not comes whole or not at all."""
        most, complete = self.rules.most, True
        for member, pod_set in self.pod_sets:
            sizes = {t: member.whole_at(pod_set, t) for t in sorted(targets)}
            wants = {t: n for t, n in sizes.items() if eligible[t] and pod_set.count.get(t, -1) < n}
            if self.rules.has_maxima and not member.workload.is_daemon:
                counts = member.counts()
                wants = {
                    t: min(n, pod_set.count.get(t, 0) + max(0, int(most[t]) - counts.get(t, 0)))
                    for t, n in wants.items()
                }
            had = dict(pod_set.charged)
            pod_set.ensure(wants)
            for target, size in wants.items():
                reached = min(size, pod_set.charged.get(target, 0))
                if reached == sizes[target] or any(target in sibling.count for sibling in member.pod_sets):
                    pod_set.count[target] = max(reached, pod_set.count.get(target, 0))
                else:
                    pod_set.trim(target, had.get(target, 0))
            complete &= all(pod_set.count.get(t, -1) >= n for t, n in sizes.items() if eligible[t])
        return complete

    def _leave(self, staying: set[int], displaced: dict[int, str], stuck: set[int], *, absent: int) -> None:
        """A copy leaves only when the ones that remain make up for it."""
        leaving = sorted(displaced.keys() - stuck, key=lambda t: (displaced[t] == FAILED_OVER, t))
        kept, leaving = stuck | set(leaving[:absent]), leaving[absent:]
        absent -= len(kept - stuck)
        self.wants_more = False
        members = [member for member in self.members if not member.finished]
        before = [dict(pod_set.count) for _, pod_set in self.pod_sets]
        for member in members:
            counts = member.counts()
            member.stranded = {
                t: (self._at_fault(member, t, displaced[t]), displaced[t]) for t in kept if counts.get(t)
            }
            short = sum(max(0, member.whole(t) - counts.get(t, 0)) for t in staying | kept) + absent * member.whole(
                None
            )
            for target in leaving:
                needed = counts.get(target, 0) if short else 0
                needed = min(needed, short) if member.workload.divisible else needed
                for pod_set in member.pod_sets:
                    if not needed:
                        pod_set.count.pop(target, None)
                    elif member.workload.divisible:
                        pod_set.count[target] = needed
                if needed:
                    member.stranded[target] = needed, displaced[target]
                    short = max(0, short - needed)
            member.stranded = {target: entry for target, entry in member.stranded.items() if entry[0]}
            member.unplaced = short
            self.wants_more |= bool(short or member.stranded or absent or kept)
        # Where one of a group cannot leave, it would be of no use without the others.
        for target in self._holders().intersection(leaving) if len(members) > 1 else ():
            for (member, pod_set), had in zip(self.pod_sets, before, strict=True):
                if target in had and target not in pod_set.count:
                    pod_set.count[target] = min(1, had[target]) if member.is_divided else had[target]
                    member.stranded |= {target: (member.counts()[target], displaced[target])} if had[target] else {}

    def _at_fault(self, member: WorkloadInfo, target: int, why: str) -> int:
        if why == NO_ROOM:
            return sum(
                max(0, pod_set.count.get(target, 0) - pod_set.charged.get(target, 0)) for pod_set in member.pod_sets
            )
        return self._excess(member, target) if why == OVER_MAX else member.counts()[target]
