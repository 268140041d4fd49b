"""The admit, place and preempt phases for a fleet with FleetQuotas, waiting gangs or preemptible workloads.

Each round serves work within its guarantee, then work under no quota, and then borrowers. Rounds go on until one
changes nothing. A round looks only at what is placed by then, so a plan from this plan's Placements is the same plan.
"""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from operator import methodcaller

from moorage.engine.cycle.placing import Placer, Progress, Turn
from moorage.engine.queueing.accounts import Account, Accounts, unit_of
from moorage.engine.queueing.entries import Entry
from moorage.engine.queueing.gathering import Gathering
from moorage.engine.queueing.preemption import Preemptor
from moorage.engine.queueing.requests import times
from moorage.engine.state.cycle_state import CycleState

# Each round but the last places or evicts something. This only ends a cycle of evictions, should there be one.
_MOST_ROUNDS = 100


def needs_queue(state: CycleState, turns: Sequence[Turn]) -> bool:
    if state.is_narrowed:
        return False
    if state.inputs.quotas or any(policy.spec.preemptible for policy in state.inputs.policies):
        return True
    if any(record.spec.preemption for record in state.inputs.records.values()):
        return True
    new = (m for turn in turns if turn.decider and not turn.decider.was_placed for m in turn.decider.members)
    return any(member.workload.is_gang and not member.finished for member in new)


class Queue:
    def __init__(
        self, placer: Placer, accounts: Accounts, turns: dict[Entry, Turn], preview: Callable[[Turn], None]
    ) -> None:
        self._placer, self._accounts, self._turns, self._preview = placer, accounts, turns, preview
        self._ledger, self._manager, self.entries = placer.ledger, placer.manager, list(turns)
        self._index = {entry: index for index, entry in enumerate(turns)}
        self._infos = [member for entry in turns for member in entry.members]
        self.preemptor = Preemptor(placer.state, self.entries)
        self.gathering = Gathering(self._ledger, self._infos)
        self._pending: set[Entry] = set()
        # For this round: the likenesses that have found no room, and the gang at the head of each queue.
        self._failed: set[Hashable] = set()
        self._heads: dict[Account | None, Entry] = {}

    def order(self, entry: Entry) -> tuple[int, bool, int, int]:
        """By priority. Then what runs already, then the oldest, and then the hardest to fit."""
        return -entry.rules.spec.priority, not entry.runs, entry.since, self._index[entry]

    def place(self, pending: Sequence[Entry], paused: Sequence[Turn], progress: Progress | None) -> None:
        """The `paused` turns get their previews when the first round is over."""
        placer, self._pending = self._placer, set(pending)
        running = [entry for entry in pending if entry.decider and entry.decider.was_placed]
        for entry in (entry for entry in running if entry.account):
            entry.admit(dict.fromkeys(entry.account.limit, 0) if entry.account else None)
        placer.scale_down(entry.decider for entry in running if entry.decider)
        self._accounts.update(self._infos)
        for entry in (entry for entry in pending if all(member.workload.is_daemon for member in entry.members)):
            entry.admit(entry.room(borrowing=True))
            entry.advance()
        placer.fail_over(entry.decider for entry in running if entry.decider)
        self._accounts.update(member for entry in running for member in entry.members)
        placer.reserve()
        for number in range(_MOST_ROUNDS):
            served = sorted(self._pending, key=self.order)
            changed = self._round(served, is_first=not number)
            for turn in () if number else paused:
                self._preview(turn)
            self.gathering.release()
            changed |= bool(self.gathering.heads) and self._evacuate(served)
            version = self._ledger.version
            placer.release_members(member for entry in {*served, *self._pending} for member in entry.members)
            if progress:
                progress(len(self.entries) - len(self._pending), len(self.entries))
            if not (changed or self._ledger.version != version):
                break
        for member in (member for entry in running for member in entry.members):
            member.charge_stragglers(grow_only=placer.options.grow_only)

    def _round(self, entries: Sequence[Entry], *, is_first: bool) -> bool:
        self.gathering, self._failed = Gathering(self._ledger, self._infos), set()
        self.preemptor.begin_round()
        changes = [self._begin(borrowing=False), *map(self._claim, entries if self._manager.claims.claimed_by else ())]
        changes += [self._serve(entry, borrowing=False) for entry in entries if entry.account]
        changes.append(self._serve_unlimited([entry for entry in entries if not entry.account], is_first=is_first))
        if self._accounts.all:
            changes.append(self._begin(borrowing=True))
            changes.append(self._lend(sorted((e for e in self._pending if e.account), key=self.order)))
        return any(changes)

    def _evacuate(self, entries: Sequence[Entry]) -> bool:
        """Replicas that must leave a cluster may take the room that is only being kept for a gang."""
        changed = False
        for entry in entries:
            stranded = (pair for member in entry.members for pair in member.stranded.items())
            if count := sum(count for target, (count, _) in stranded if target in entry.rules.evicts):
                changed |= entry.advance(methodcaller("advance", growth=count))
        return changed

    def _begin(self, *, borrowing: bool) -> bool:
        """Reservations go first in each class of work."""
        self._heads, self._accounts.may_borrow = {}, borrowing
        for account in self._accounts.all:
            account.awaited = {}
        return self._manager.catch_up(has_new_caps=bool(self._accounts.all))

    def _claim(self, entry: Entry) -> bool:
        """The units that it claims count in its quota already."""
        claimed = {self._manager.claims.claimed_by.get(member) for member in entry.members} - {None}
        if not claimed:
            return False
        holds = [h for h in (entry.account.holds if entry.account else ()) if h.reservation.ref in claimed]
        freed = sum((Counter(times(unit_of(hold), hold.units)) for hold in holds), Counter[str]())
        entry.admit(entry.room(borrowing=bool(holds), freed=freed))
        return entry.advance(self._manager.serve)

    def _serve_unlimited(self, entries: Sequence[Entry], *, is_first: bool) -> bool:
        """In the first round, each run of plain workloads takes the planner's shortcuts together."""
        changes = []
        for (_, are_gangs), some in groupby(entries, lambda entry: (entry.rules.spec.priority, entry.is_gang)):
            run = list(some)
            if is_first and not are_gangs:
                turns = [Turn(e.decider, (), self._turns[e].useful_targets) for e in run if e.decider]
                self._placer.grow_in_order(turns, [t.decider for t in turns if t.decider], self._preview, None)
                self._pending -= {entry for entry in run if not entry.wants_more}
                run = [entry for entry in run if entry.wants_more]
                changes.append(True)
            changes += [self._serve(entry, borrowing=True) for entry in run]
        return any(changes)

    def _serve(self, entry: Entry, *, borrowing: bool) -> bool:
        was_waiting, changed = entry.is_waiting, False
        entry.heads_ahead, entry.quota_head = len(self.gathering.heads), self._heads.get(entry.account, entry)
        entry.admit(entry.room(borrowing=borrowing))
        if was_waiting and entry.likeness in self._failed:
            entry.give_up()
        else:
            changed = entry.advance()
        if was_waiting and not changed and entry.decider and entry.likeness:
            self._failed.add(entry.likeness)
        while entry.wants_more and (evicted := self.preemptor.make_room(entry, borrowing=borrowing)):
            self._pending.update(evicted)
            self._failed.clear()
            self.gathering.note_eviction()
            changed, was_waiting = True, False
        if was_waiting and changed:
            self.gathering.note_started(entry.members)
        elif was_waiting and entry.account not in self._heads:
            self._wait(entry)
        if not entry.wants_more:
            self._pending.discard(entry)
        return changed

    def _wait(self, entry: Entry) -> None:
        """A gang that could not start even after all running Jobs have ended holds up nobody."""
        account, gathering = entry.account, self.gathering
        if account and not account.will_admit(entry.arrival):
            return
        if not any(head.entry is entry for head in gathering.heads):
            if (needed := gathering.need_of(entry)) is None:
                return
            if entry.decider:
                gathering.gather(entry, needed)
        self._heads[account] = entry
        if account:
            account.awaited = entry.arrival

    def _lend(self, entries: Sequence[Entry]) -> bool:
        """The quota with the lowest dominant share always has the next turn."""
        lines: dict[Account, deque[Entry]] = {}
        for entry in entries:
            assert entry.account
            lines.setdefault(entry.account, deque()).append(entry)

        def turn_of(account: Account) -> tuple[float, tuple[int, bool, int, int]]:
            return self._accounts.share_of(account), self.order(lines[account][0])

        heap = sorted((turn_of(account), account) for account in lines)
        changed, weights = False, sum(account.weight for account in lines)
        while heap:
            _, account = heapq.heappop(heap)
            line = lines[account]
            if heap and not line[0].is_gang and self._step(line[0], account.weight / weights):
                changed = True
            else:
                has_changed = False
                while line and not has_changed:  # Its share stays the lowest until it gets something.
                    has_changed = self._serve(line.popleft(), borrowing=True)
                    if line and not line[0].is_gang:
                        break
                changed |= has_changed
            if line:
                heapq.heappush(heap, (turn_of(account), account))
            else:
                weights -= account.weight
        return changed

    def _step(self, entry: Entry, share: float) -> bool:
        """Half of its share of what is left, so that the steps end in single replicas."""
        room = self._ledger.fit(entry.members[0].pod_sets[0].variants[0].pods).room[entry.rules.eligible]
        entry.admit(entry.room(borrowing=True), max(1, int(room.sum() * share / 2 / len(entry.members))))
        return entry.advance()
