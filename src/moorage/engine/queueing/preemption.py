"""Evicts preemptible workloads for a more deserving one, where that one then fits."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, islice

from msgspec import structs

from moorage.engine.queueing.choosing import Budget, NodeSearch, cost_of, fewest
from moorage.engine.queueing.entries import Entry
from moorage.engine.queueing.victims import Victim, evict, release, victims_in
from moorage.engine.result.plan import Preemption
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.grouping import most_targets
from moorage.engine.state.workload_info import WorkloadInfo, trial
from moorage.model.core.objects import Ref

# If one of the first so many victims is enough, no choice among all of them could be better.
_SAMPLE = 32


class Preemptor:
    def __init__(self, state: CycleState, entries: Sequence[Entry]) -> None:
        self._state, self._ledger = state, state.ledger
        self._entries = [] if state.options.grow_only else [e for e in entries if e.rules.spec.preemptible]
        self._lowest = min((entry.rules.spec.priority for entry in self._entries), default=0)
        self._victims: list[Victim] | None = None
        self._failed: set[Hashable] = set()
        self._evicted: Counter[tuple[WorkloadInfo, int, Ref]] = Counter()

    def begin_round(self) -> None:
        self._victims = None
        self._failed.clear()

    def make_room(self, entry: Entry, *, borrowing: bool) -> list[Entry]:
        """Places more of it, and then tries to move the victims. Gives their entries."""
        priority, is_guaranteed = entry.rules.spec.priority, bool(entry.account) and not borrowing
        if not self._entries or entry.rules.for_shards or not (is_guaranteed or priority > self._lowest):
            return []
        withheld = sum(member.withheld for member in entry.members)
        if entry.shortfall() <= (0 if borrowing else withheld):
            return []
        key = entry.likeness and (entry.likeness, entry.members[0].workload.ref.namespace, borrowing)
        if key in self._failed:
            return []
        if not (victims := self._choose(entry, borrowing=borrowing)):
            self._failed.update([key] if key else ())
            return []
        short = next(member for member in entry.members if member.unplaced or member.withheld or member.stranded)
        by, now = short.workload.ref, self._state.options.now
        for victim in victims:
            self._evicted.update({(info, target, by): count for info, target, count in evict(victim, by, now)})
        evicted = list(dict.fromkeys(victim.entry for victim in victims))
        for other in evicted:
            other.start_over()
            self._pass_on(other, by)
        entry.start_over()
        entry.admit(entry.room(borrowing=borrowing))
        entry.advance()
        for other in evicted:
            # A gang waits for its turn. Replicas that only move need no turn.
            other.admit(other.room(borrowing=True))
            if not other.is_waiting:
                other.advance()
        kept = [victim for victim in self._victims or () if victim.entry not in evicted]
        self._victims = sorted([*kept, *(v for other in evicted for v in victims_in(other))], key=lambda v: v.rank)
        self._failed.clear()
        return evicted

    def _pass_on(self, victim: Entry, by: Ref) -> None:
        """If it has lost all that it won in this plan, its own victims have in fact made way for `by`."""
        refs = {member.workload.ref for member in victim.members}
        pod_sets = (pod_set for member in victim.members for pod_set in member.pod_sets)
        if any(count > p.previous.get(target, 0) for p in pod_sets for target, count in p.count.items()):
            return
        for info, target, ref in [key for key in self._evicted if key[2] in refs]:
            self._evicted[info, target, by] += self._evicted.pop((info, target, ref))
            if info.evictions and info.evictions[target].by == str(ref):
                info.evictions = info.evictions | {target: structs.replace(info.evictions[target], by=str(by))}

    def _candidates(self, entry: Entry, budget: Budget) -> Iterator[Victim]:
        """Borrowers come before the workloads of its own quota."""
        if self._victims is None:
            self._victims = sorted((v for other in self._entries for v in victims_in(other)), key=lambda v: v.rank)
        if entry.account:
            yield from (v for v in self._victims if v.entry.account is not entry.account and budget.allows(v))
        policy = entry.rules.policy.ref
        home = policy.namespace if policy.namespace in self._state.inputs.without_priorities else ""
        for victim in self._victims:
            other = victim.entry
            is_below = other.account is entry.account and other.rules.spec.priority < entry.rules.spec.priority
            if is_below and (not home or all(member.workload.ref.namespace == home for member in other.members)):
                yield victim

    def _choose(self, entry: Entry, *, borrowing: bool) -> list[Victim]:
        account, reclaimed = entry.account, list[str]()
        if account and not borrowing:
            borrowed = {name: amount for name, amount in account.borrowed().items() if entry.arrival.get(name)}
            reclaimed = list(borrowed) if all(amount <= 0 for amount in borrowed.values()) else []
        budget = Budget(account, reclaimed)
        sample = list(islice(self._candidates(entry, budget), _SAMPLE + 1))
        if len(sample) > _SAMPLE and entry.shortfall() == 1:
            found = self._search(entry, sample, budget, borrowing=borrowing)
            if len(found) == 1 and found[0].rank[:2] == sample[0].rank[:2]:
                return found
        # A more urgent victim would go on to evict a less urgent one, and both would suffer.
        candidates: list[Victim] = []
        for _, tier in groupby(self._candidates(entry, budget), lambda v: (v.entry.account is account, v.rank[0])):
            candidates += tier
            if found := self._search(entry, candidates, budget, borrowing=borrowing):
                return found
        return []

    def _search(self, entry: Entry, candidates: list[Victim], budget: Budget, *, borrowing: bool) -> list[Victim]:
        own = [victim for victim in candidates if victim.entry.account is entry.account]

        def shortfall(victims: Sequence[Victim]) -> int:
            same = (victim.requests for victim in victims if victim.entry.account is entry.account)
            freed = sum(same, Counter[str]()) if borrowing and entry.account else {}
            with self._ledger.trial():
                release(self._ledger, victims)
                with entry.trying(entry.room(borrowing=borrowing, freed=freed)):
                    return entry.shortfall()

        before = shortfall(())
        if shortfall(candidates) >= before:
            return []
        lacks_quota = borrowing and any(member.withheld for member in entry.members)
        for proposal in self._proposals(entry, candidates, budget, borrowing=borrowing):
            victims = list(dict.fromkeys([*proposal, *(own if lacks_quota else ())]))
            if victims and (left := shortfall(victims)) < before:
                break
        else:
            return []
        return fewest(victims, lambda some: shortfall(some) <= left)

    def _proposals(
        self, entry: Entry, candidates: list[Victim], budget: Budget, *, borrowing: bool
    ) -> Iterator[list[Victim]]:
        """The cheapest first. The last ones are for obstacles that are no node's, such as anti-affinity."""
        on_target: dict[int, dict[int, list[Victim]]] = {}
        for victim in candidates:
            for part in victim.parts:
                for node in part.spots:
                    there = on_target.setdefault(part.target, {}).setdefault(node, [])
                    there += [] if victim in there[-1:] else [victim]
        eligible = entry.rules.eligible.nonzero()[0].tolist()
        members = [member for member in entry.members if not (member.finished or member.workload.is_daemon)]
        found = []
        if len(members) == 1 and members[0].is_divided:
            on_node = {node: there for target in eligible for node, there in on_target.get(target, {}).items()}
            wanted = entry.shortfall() - (0 if borrowing else members[0].withheld)
            with self._ledger.trial():
                search = NodeSearch(self._ledger, on_node, budget)
                is_whole = search.make_room(members[0].pod_sets[0].variants[0].pods, eligible, wanted)
            found.append((not is_whole, list(search.chosen)))
        elif members and (members[0].rules.spec.divide == "Duplicate" or most_targets(members) == 1):
            found = [self._for_a_copy(members, t, on_target[t], budget) for t in eligible if t in on_target]
        yield from (victims for _, victims in sorted(found, key=lambda pair: (pair[0], cost_of(pair[1]))))
        yield budget.within(candidates)
        for target in (target for target in eligible if target in on_target):
            yield budget.within(dict.fromkeys(victim for there in on_target[target].values() for victim in there))

    def _for_a_copy(
        self, members: Sequence[WorkloadInfo], target: int, on_node: dict[int, list[Victim]], budget: Budget
    ) -> tuple[bool, list[Victim]]:
        """With whether it falls short."""
        pod_sets = [(member, pod_set) for member in members for pod_set in member.pod_sets]
        search, is_whole = NodeSearch(self._ledger, on_node, budget), True
        with trial(self._ledger, [pod_set for _, pod_set in pod_sets]):
            for member, pod_set in sorted(pod_sets, key=lambda pair: pair[1].precedence(), reverse=True):
                size = member.whole_at(pod_set, target)
                is_whole &= search.make_room(pod_set.at(target).pods, [target], size - pod_set.charged.get(target, 0))
                pod_set.ensure({target: size})
        return not is_whole, list(search.chosen)

    def evicted_from(self) -> set[tuple[WorkloadInfo, int]]:
        return {(info, target) for info, target, _ in self._evicted}

    def preemptions(self) -> Iterator[Preemption]:
        """Replicas that have found room elsewhere have only moved. A gang must start again in any case."""
        names, lost = self._state.fleet.names, dict[WorkloadInfo, int]()
        for (info, target, by), count in self._evicted.items():
            before = {entry.name: entry.replicas for entry in info.record.spec.targets} if info.record else {}
            counts = info.counts()
            count = min(count, before.get(names[target], 0) - counts.get(target, 0))
            if not info.workload.is_gang:
                count = min(count, lost.setdefault(info, sum(before.values()) - sum(counts.values())))
                lost[info] -= max(count, 0)
            if count > 0:
                yield Preemption(info.workload.ref, names[target], count, by)
