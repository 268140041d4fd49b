"""A place in the queue: workloads that are decided as one, under the caps of their FleetQuota."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from moorage.engine.assign.decider import NO_ROOM, Decider
from moorage.engine.assign.whole import Whole
from moorage.engine.queueing import caps
from moorage.engine.queueing.accounts import Accounts
from moorage.engine.queueing.requests import Requests, Room, copy_of, lacking
from moorage.engine.state.workload_info import WorkloadInfo, trial
from moorage.model.core.errors import FieldError
from moorage.model.core.units import parse_time

MakeDecider = Callable[[Sequence[WorkloadInfo]], Decider]


def created_at(info: WorkloadInfo) -> int | None:
    if written := info.workload.manifest.body["metadata"].get("creationTimestamp"):
        with suppress(FieldError):
            return parse_time(written)
    return None


def age_of(info: WorkloadInfo, now: int) -> int:
    """The time from which it counts as waiting."""
    return created_at(info) or (info.record and info.record.spec.queued_at) or now


class Entry:
    """`decider` is for the members that are admitted, and None while there are none."""

    def __init__(self, decider: Decider, make: MakeDecider, accounts: Accounts, now: int) -> None:
        self.members, self.ledger, self.rules = decider.members, decider.ledger, decider.rules
        self.decider: Decider | None = decider
        self._make, self._accounts = make, accounts
        self.account = next(filter(None, map(accounts.of, self.members)), None)
        self.since = min(age_of(member, now) for member in self.members)
        self.is_gang = any(member.workload.is_gang and not member.finished for member in self.members)
        self.refusal: caps.Refusal | None = None
        # The gangs ahead of it for which room, and quota, was kept when it last had its turn.
        self.heads_ahead, self.quota_head = 0, self
        # By their caps. A decider remembers what it has tried, which keeps it from going round in circles.
        self._deciders: dict[Hashable, Decider] = {self._key(self.members): decider}

    @staticmethod
    def _key(admitted: Sequence[WorkloadInfo]) -> Hashable:
        return tuple([(member.cap, member.most_copies) for member in admitted])

    @property
    def runs(self) -> bool:
        return any(any(member.pod_sets[0].count.values()) for member in self.members)

    @property
    def is_waiting(self) -> bool:
        """Whether it is a gang that has yet to start."""
        return self.is_gang and not any(pod_set.count for member in self.members for pod_set in member.pod_sets)

    @property
    def wants_more(self) -> bool:
        return self.decider is None or self.decider.wants_more or any(member.withheld for member in self.members)

    @cached_property
    def arrival(self) -> Requests:
        """What one whole copy requests."""
        kept = [member.cap for member in self.members]
        for member in self.members:
            member.cap = None
        needed = sum((copy_of(member) for member in self.members if not member.finished), Counter[str]())
        for member, cap in zip(self.members, kept, strict=True):
            member.cap = cap
        return needed

    @cached_property
    def _is_one_gang(self) -> bool:
        return self.is_gang and len(self.members) == 1 and self.rules.spec.divide != "Duplicate"

    @cached_property
    def likeness(self) -> Hashable:
        """Waiting gangs that have the same one fit or fail alike. None if it is like no other."""
        member, rules = self.members[0], self.rules
        variants = [variant for pod_set in member.pod_sets for variant in pod_set.variants]
        is_plain = self._is_one_gang and len(variants) == len(member.pod_sets) and self.ledger.shortcuts
        if not is_plain or member.closed or rules.filters or any(v.pods.among_pods for v in variants):
            return None
        if member.autoscaler or (self.decider and self.decider.traced) or member.pod_sets[0].limit:
            return None
        return (
            id(rules),
            member.is_divided,
            *((type(p), id(v.pods), v.replicas) for p in member.pod_sets for v in p.variants),
        )

    def room(self, *, borrowing: bool, freed: Requests | None = None) -> Room | None:
        return self.account.room(borrowing=borrowing, freed=freed) if self.account else None

    def admit(self, room: Room | None, most: int | None = None) -> None:
        admitted = self.members
        if room is not None and self._is_one_gang and not (member := admitted[0]).pod_sets[0].count:
            name = lacking(self.arrival, room)
            self.refusal = caps.Refusal(name, self.arrival[name]) if name else None
            member.cap, member.withheld = None, 0
            if name:
                admitted, member.unplaced, member.withheld = (), 0, member.whole(None)
        elif room is not None:
            admitted, self.refusal = caps.admit(admitted, room, most)
        if not admitted:
            self.decider = None
        elif (key := self._key(admitted)) in self._deciders:
            self.decider = self._deciders[key]
        else:
            self.decider = self._deciders[key] = self._make(admitted)

    def advance(self, step: Callable[[Decider], bool] = lambda decider: decider.advance(growth=None)) -> bool:
        if self.decider is None:
            return False
        if changed := step(self.decider) | self._move_evicted_copy():
            self._accounts.update(self.members)
        return changed

    def give_up(self) -> None:
        """For a waiting gang, in place of an advance that is known to fail."""
        if self.decider:
            self.decider.wants_more, self.members[0].unplaced = True, self.members[0].whole(None)

    def _move_evicted_copy(self) -> bool:
        """A copy that is short stays where it is. One that was made short moves if it fits elsewhere whole."""
        decider = self.decider
        if not (isinstance(decider, Whole) and decider.wants_more and any(m.evictions for m in self.members)):
            return False
        if any(member.withheld or not member.movable for member in self.members):
            return False
        before = [dict(pod_set.count) for _, pod_set in decider.pod_sets]
        for member, pod_set in decider.pod_sets:
            for target in pod_set.count.keys() & (member.evictions or {}).keys():
                pod_set.count[target] = member.whole_at(pod_set, target)
        decider.advance(growth=None)
        for (_, pod_set), had in zip(decider.pod_sets, before, strict=True):
            pod_set.count |= {t: min(pod_set.count[t], had[t]) for t in had.keys() & pod_set.count.keys()}
        decider.advance(growth=None)
        return before != [pod_set.count for _, pod_set in decider.pod_sets]

    def start_over(self) -> None:
        """After an eviction."""
        self._deciders.clear()
        self.__dict__["likeness"] = None
        self._accounts.update(self.members)

    def shortfall(self) -> int:
        """A replica that merely seems to lack room where it runs is no reason to evict anything."""
        short, is_drill = 0, self.ledger.lost is not None
        for member in self.members:
            short += member.unplaced + member.withheld
            for target, (count, why) in member.stranded.items() if member.movable else ():
                if why != NO_ROOM or is_drill or target in member.pod_sets[0].limit:
                    short += count
        return short

    @contextmanager
    def trying(self, room: Room | None) -> Iterator[None]:
        """Inside, it has been placed as far as it can be. None lifts its caps."""
        members = self.members
        saved = [(m.unplaced, m.stranded, m.rebalancing, m.cap, m.most_copies, m.withheld) for m in members]
        with trial(self.ledger, [pod_set for member in members for pod_set in member.pod_sets]):
            caps.lift(members)
            if admitted := members if room is None else caps.admit(members, room)[0]:
                self._make(admitted).advance(growth=None)
            yield
        for m, state in zip(members, saved, strict=True):
            m.unplaced, m.stranded, m.rebalancing, m.cap, m.most_copies, m.withheld = state
