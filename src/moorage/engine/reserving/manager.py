"""The reservation manager: it holds each reservation's capacity, and hands it to claimants."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import partial

from moorage.engine.assign.decider import Decider
from moorage.engine.assign.divided import Divided
from moorage.engine.inputs.rules import Rules
from moorage.engine.reserving.building import holds_of
from moorage.engine.reserving.claims import Claims
from moorage.engine.reserving.holds import Held, Hold
from moorage.engine.reserving.timeline import Timeline
from moorage.engine.reserving.units import share_of
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import WorkloadInfo, total
from moorage.model.calendars.windows import DAY
from moorage.model.core.errors import InputError, Problem
from moorage.model.core.objects import Ref, ref_order

_NO_UNITS = Obstacle(Why.NO_RESERVED_UNITS)


def _hard_keys(decider: Decider) -> list[str]:
    return [rule.topology_key for rule in decider.rules.spec.spread if rule.when_unsatisfiable == "DoNotSchedule"]


def _precedence(hold: Hold) -> tuple[object, ...]:
    reservation = hold.reservation
    return not hold.start.layers, -reservation.spec.priority, hold.schedule.earliest, ref_order(reservation.ref)


class ReservationManager:
    def __init__(self, state: CycleState, infos: Iterable[WorkloadInfo]) -> None:
        """Raises InputError."""
        self._state, self._ledger = state, state.ledger
        self.holds: list[Hold] = []
        problems: list[Problem] = []
        for reservation in state.inputs.reservations.values():
            try:
                self.holds += holds_of(reservation, state)
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(problems)
        self.holds.sort(key=_precedence)
        self.claims = Claims(state, infos)
        self.timeline = Timeline(state.ledger, self.holds)
        self._settled_at = -1
        # Gives a hold its cap, from the units that it may keep in any case.
        self.admit: Callable[[Hold, int], tuple[int, str] | None] | None = None

    def starting_over(self, rules_of: Callable[[Rules], Rules]) -> "ReservationManager":
        """For use inside a trial: gives up all held room, to be taken again under other rules."""
        manager = copy(self)
        manager.admit = None
        manager.holds = [replace(h, rules=rules_of(h.rules), start=h.held, held=Held()) for h in self.holds]
        manager.timeline = Timeline(self._ledger, manager.holds)
        self._ledger.hold(*self.timeline.charged, sign=-1)
        return manager

    @contextmanager
    def looking_ahead(self) -> Iterator["ReservationManager | None"]:
        """Inside, the windows that are too far ahead to be held are held too. None if there are none."""
        days = {
            day
            for hold in self.holds
            for window in hold.schedule.later
            for day in range(window.start - hold.schedule.lead, min(window.end, window.start + 31 * DAY) + DAY, DAY)
        }
        if not days:
            yield None
            return
        days = {day - day % DAY for day in days}
        with self._ledger.trial():
            manager = copy(self)
            manager.admit = None
            manager.holds = [
                replace(
                    hold, schedule=hold.schedule.looking_ahead(days), start=hold.held, held=Held(), rebalancing=False
                )
                for hold in self.holds
            ]
            manager.holds.sort(key=_precedence)
            manager.timeline = Timeline(self._ledger, manager.holds)
            self._ledger.hold(*self.timeline.charged, sign=-1)
            manager.take_turn()
            yield manager

    def of(self, ref: Ref) -> list[Hold]:
        return [hold for hold in self.holds if hold.reservation.ref == ref]

    def awaited_pods(self) -> set[int]:
        """The ids of the observed groups whose pending pods will take held room, and so need none of their own."""
        active = {hold.reservation.ref: hold.reservation for hold in self.holds if hold.schedule.count}
        return {id(group) for reservation in active.values() for _, group in self.claims.pods(reservation)}

    def take_turn(self) -> None:
        """Each first takes back what it had, so that one that grows takes nothing from another."""
        for grows in (False, True):
            for hold in self.holds:
                if grows or (hold.start.layers and len(self.holds) > 1):
                    self._settle(hold, grows=grows)

    def _claimed(self, hold: Hold) -> Counts:
        return hold.whole_units(self.claims.shares(hold.reservation, hold.pieces))

    def _settle(self, hold: Hold, *, grows: bool = True) -> None:
        claimed = self._claimed(hold)
        if self.admit:  # A unit that has just been claimed is the claimant's, and no longer its own to keep.
            before = (hold.held if hold.held.layers else hold.start).claimed
            hold.cap = self.admit(hold, hold.units - max(0, sum(claimed.values()) - sum(before.values())))
        self.timeline.charge(self.timeline.peak(hold))
        hold.held = hold.settle(self._ledger, claimed, partial(self.timeline.beside, hold), grows=grows)
        hold.rebalancing &= not grows
        self.timeline.charge(self.timeline.peak())
        self._settled_at = self._ledger.version

    def catch_up(self, *, has_new_caps: bool = False) -> bool:
        """After others have moved. Says whether any hold has changed."""
        before, is_news = (
            [[layer.counts for layer in h.held.layers] for h in self.holds],
            has_new_caps or self._ledger.version != self._settled_at,
        )
        for hold in self.holds if is_news else ():
            if hold.held.unplaced or hold.held.stranded or self._claimed(hold) != hold.held.claimed:
                self._settle(hold)
        return before != [[layer.counts for layer in hold.held.layers] for hold in self.holds]

    def serve(self, decider: Decider) -> bool:
        """Lets a claimant grow into the units, the warm ones first. What exceeds them is left for its usual turn.

        Says whether it grew.
        """
        refs = dict.fromkeys(ref for member in decider.members if (ref := self.claims.claimed_by.get(member)))
        holds = [hold for ref in refs for hold in self.of(ref) if hold.held.layers]
        if not holds or any(member.rebalancing for member in decider.members):
            return False
        had = total(member.counts() for member in decider.members)
        units, claimed = total(hold.shown for hold in holds), total(hold.held.claimed for hold in holds)
        warm = {t: n for hold in holds for t, ready in hold.warm.items() if (n := min(ready, units.get(t, 0)))}
        shares, charged = self.claims.shares(holds[0].reservation, holds[0].pieces), self.timeline.charged
        self.timeline.charge(self.timeline.lending(holds))
        for among in (warm, units) if decider.rules.spec.partial and not _hard_keys(decider) else (units,):
            # A unit that earlier claims have only begun is open too.
            room = {t: count + max(0, claimed.get(t, 0) - shares.get(t, 0)) for t, count in among.items()}
            with self._confined(decider, room, had, holds[0]):
                if among:
                    decider.advance(growth=None)
        for hold in holds:
            now = self._claimed(hold)
            hold.warm = {t: max(0, n - now.get(t, 0) + hold.held.claimed.get(t, 0)) for t, n in hold.warm.items()}
        if had == total(member.counts() for member in decider.members):
            self.timeline.charge(charged)
            return False
        for hold in holds:
            self._settle(hold)
        for hold in self.holds if len(self.holds) > len(holds) else ():
            if hold not in holds and self.timeline.is_overdrawn(hold):
                self._settle(hold)
        return True

    @contextmanager
    def _confined(self, decider: Decider, units: dict[int, Fraction | int], had: Counts, hold: Hold) -> Iterator[None]:
        first, pod_set = decider.members[0], decider.members[0].pod_sets[0]
        closed, limit, has_filters = first.closed, pod_set.limit, decider.has_filters
        if isinstance(decider, Divided) and not decider.rules.spec.partial:
            yield  # It grows by all that is missing or not at all, so it must be free to take other room as well.
            return
        # A domain without units stays open, or it would no longer count in the skew.
        fleet = self._state.fleet
        domains = [fleet.domains(key).tolist() for key in _hard_keys(decider)]
        served = {tuple(domain[t] for domain in domains) for t in units}
        others = (t for t in range(fleet.size) if t not in units and tuple(d[t] for d in domains) in served)
        first.closed = dict.fromkeys(others, _NO_UNITS) | closed
        decider.has_filters = True
        if isinstance(decider, Divided):
            costs = {target: share_of(dict(pod_set.at(target).pods.shape.requests), hold.pieces) for target in units}
            most = {t: had.get(t, 0) + math.floor(units[t] / cost) for t, cost in costs.items() if cost}
            pod_set.limit = limit | {target: min(count, limit.get(target, count)) for target, count in most.items()}
        try:
            yield
        finally:
            first.closed, pod_set.limit, decider.has_filters = closed, limit, has_filters

    @contextmanager
    def trial(self) -> Iterator[None]:
        """For use around the ledger's own trial."""
        saved, charged = [(hold.held, hold.warm) for hold in self.holds], self.timeline.charged
        try:
            yield
        finally:
            self.timeline.charged = charged
            for hold, (held, warm) in zip(self.holds, saved, strict=True):
                hold.held, hold.warm = held, warm
