"""Simulates each loss in turn: displaced work is placed on what survives, and then all is undone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from moorage.engine.assign import explaining as reasons
from moorage.engine.assign.decider import Decider
from moorage.engine.assign.modes import decider_of
from moorage.engine.commit.usage import new_nodes
from moorage.engine.cycle.collecting import without_collecting
from moorage.engine.cycle.placing import Placer, Progress
from moorage.engine.cycle.planner import Cycle, run_cycle
from moorage.engine.fit.nodes import is_optional
from moorage.engine.fit.shortage import Shortages
from moorage.engine.inputs.rules import Rules
from moorage.engine.options import Options
from moorage.engine.queueing.entries import Entry
from moorage.engine.queueing.preemption import Preemptor
from moorage.engine.rehearsing.losses import CLUSTER, Loss, losses
from moorage.engine.rehearsing.remedy import Want, nodes_for
from moorage.engine.reserving.manager import ReservationManager
from moorage.engine.result.plan import NewNodes, Plan
from moorage.engine.state.observed_pods import reschedule_foreign
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo, together, trial
from moorage.model.api.inputs import Inputs
from moorage.model.core import annotations
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref, ref_order
from moorage.model.core.selectors import UNREACHABLE, barring

_STATEFUL = f'it is stateful, and moves only if annotated {annotations.MOVABLE}: "true"'
_TOLERANT = f"it tolerates {UNREACHABLE[1]} with no tolerationSeconds, so its pods are not replaced"
_FROZEN = {"Held": "it is on hold", "Orphaned": "it is orphaned"}


class Shortfall(NamedTuple):
    subject: Ref
    amount: int
    reason: str


class DrillResult(NamedTuple):
    """`new_nodes` are added under today's ceilings.

    `remedy` are those beyond them that would make room for the rest.
    """

    name: str
    lost: tuple[str, ...]
    degraded: tuple[str, ...]
    displaced: int
    homeless: tuple[Shortfall, ...]
    stranded: tuple[Shortfall, ...]
    reservations: tuple[Shortfall, ...]
    new_nodes: tuple[NewNodes, ...]
    remedy: tuple[NewNodes, ...]

    @property
    def shortfall(self) -> int:
        return sum(found.amount for found in (*self.homeless, *self.stranded, *self.reservations))

    @property
    def is_survivable(self) -> bool:
        return not (self.homeless or self.stranded or self.reservations)


def drill(
    inputs: Inputs, options: Options, key: str, progress: Progress | None = None
) -> tuple[Plan, list[DrillResult]]:
    """Raises InputError or PluginError."""
    cycle = run_cycle(inputs, options, progress, is_for_trials=True)
    return cycle.plan, lose_each(cycle, key)


def lose_one(inputs: Inputs, options: Options, cluster: str) -> DrillResult:
    cycle = run_cycle(inputs, options, is_for_trials=True)
    return _Rehearsal(cycle).lose(next(loss for loss in losses(cycle.ledger, CLUSTER) if loss.name == cluster))


def lose_each(cycle: Cycle, key: str) -> list[DrillResult]:
    """The cycle is left as it was."""
    with without_collecting():
        rehearsal = _Rehearsal(cycle)
        return [rehearsal.lose(loss) for loss in list(losses(cycle.ledger, key))]


def _short(info: WorkloadInfo) -> int:
    return info.unplaced + info.withheld + info.stranded_count


class _Rehearsal:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._ledger = cycle, cycle.ledger
        running = (h for ref in cycle.order if not ((h := cycle.infos[ref]).paused or h.finished))
        self._groups = together(running)
        self._groups_on: dict[int, list[int]] = {}
        for number, members in enumerate(self._groups):
            for target in {target for member in members if not member.workload.is_daemon for target in member.counts()}:
                self._groups_on.setdefault(target, []).append(number)
        self._preemptible = [n for n, members in enumerate(self._groups) if members[0].rules.spec.preemptible]
        self._frozen = [placement for placement in cycle.plan.placements if placement.state in _FROZEN]
        self._daemons = [
            pod_set for group in self._groups for m in group if m.workload.is_daemon for pod_set in m.pod_sets
        ]

    def lose(self, loss: Loss) -> DrillResult:
        ledger, names = self._ledger, self._ledger.fleet.names
        hit = loss.targets | set(np.unique(ledger.nodes.target_of[loss.nodes]).tolist())
        numbers = sorted({n for target in hit for n in self._groups_on.get(target, ())}.union(self._preemptible))
        pod_sets = [pod_set for number in numbers for member in self._groups[number] for pod_set in member.pod_sets]
        saved, was_open = [(p.limit, p.previous, p.retiring) for p in pod_sets], ledger.occupants > 0
        rules_of = cache(lambda rules: rules.without(loss.targets))
        ledger.lost = loss.nodes
        try:
            with trial(ledger, pod_sets):
                groups = [[_struck(member, rules_of(member.rules)) for member in self._groups[n]] for n in numbers]
                staying = [found for members in groups for member in members for found in _unreplaced(member, loss)]
                gone = {member: self._evict(member, loss, hit) for members in groups for member in members}
                manager = self._cycle.manager.starting_over(rules_of)
                self._close(loss)
                reschedule_foreign(self._cycle.state, loss.nodes)
                deciders = [decider_of(ledger, members) for members in groups if any(map(gone.get, members))]
                placer = Placer(self._cycle.state, manager)
                placer.grow(deciders)
                if self._preemptible and any(decider.wants_more for decider in deciders):
                    deciders = self._preempt(deciders, groups)
                placer.reserve()
                homeless, stranded, wants = self._tally(deciders, gone)
                return DrillResult(
                    name=loss.name,
                    lost=tuple(names[target] for target in sorted(loss.targets)),
                    degraded=tuple(names[target] for target in sorted(hit - loss.targets)),
                    displaced=sum(gone.values()) + sum(found.amount for found in staying),
                    homeless=_sorted(homeless),
                    stranded=_sorted([*stranded, *staying, *self._frozen_on(loss)]),
                    reservations=_sorted(list(self._reservations(manager, loss, wants))),
                    new_nodes=new_nodes(ledger, was_open | loss.nodes),
                    remedy=nodes_for(wants, ledger, loss, self._daemons),
                )
        finally:
            ledger.lost = None
            for pod_set, state in zip(pod_sets, saved, strict=True):
                pod_set.limit, pod_set.previous, pod_set.retiring = state

    def _preempt(self, deciders: list[Decider], groups: Sequence[Sequence[WorkloadInfo]]) -> list[Decider]:
        """Gives the deciders with those of the victims."""
        state, accounts = self._cycle.state, self._cycle.accounts.for_trial()
        make, displaced = partial(decider_of, self._ledger), {member for d in deciders for member in d.members}
        others = [make(members) for members in groups if displaced.isdisjoint(members)]
        entries = [Entry(decider, make, accounts, state.options.now) for decider in (*deciders, *others)]
        preemptor, changed = Preemptor(state, entries), dict.fromkeys(entries[: len(deciders)])
        for entry in list(changed):
            for borrowing in (False, True):
                while entry.wants_more and (evicted := preemptor.make_room(entry, borrowing=borrowing)):
                    changed |= dict.fromkeys(evicted)
        for entry in changed:
            entry.advance()
        return [entry.decider for entry in changed if entry.decider]

    def _evict(self, info: WorkloadInfo, loss: Loss, hit: frozenset[int]) -> int:
        """Says how many replicas were there. Volumes stay in their zone, so a stateful one is not started elsewhere."""
        gone = 0
        for pod_set in info.pod_sets if not info.workload.is_daemon else ():
            for target in loss.targets.intersection(pod_set.count):
                gone += pod_set.count[target]
                pod_set.forget(target)
            for target, count in (
                pod_set.evict(loss.nodes).items() if hit != loss.targets and not _stays(info, pod_set) else ()
            ):
                if target not in loss.targets:
                    gone += min(count, pod_set.count.get(target, 0))
                    pod_set.limit = pod_set.limit if info.movable else pod_set.limit | {target: pod_set.charged[target]}
        return gone

    def _close(self, loss: Loss) -> None:
        ledger, nodes = self._ledger, loss.nodes.nonzero()[0]
        left = np.maximum(ledger.free[: len(ledger.resources), nodes], 0)
        left[[is_optional(name) for name in ledger.resources]] = 0
        ledger.hold(nodes, left)

    def _tally(
        self, deciders: Sequence[Decider], gone: dict[WorkloadInfo, int]
    ) -> tuple[list[Shortfall], list[Shortfall], list[Want]]:
        homeless, stranded, wants = list[Shortfall](), list[Shortfall](), list[Want]()
        shortages, before = Shortages(self._ledger), self._cycle.infos
        for decider in deciders:
            stranded += [Shortfall(m.workload.ref, gone[m], _STATEFUL) for m in decider.members if not m.movable]
            if not decider.wants_more:
                continue
            lacking = {m: _short(m) - _short(before[m.workload.ref]) for m in decider.members if m.movable}
            if lacking := {member: count for member, count in lacking.items() if count > 0}:
                obstacles, is_tied = decider.obstacles(shortages), not all(m.movable for m in decider.members)
                for member, count in lacking.items():
                    reason = reasons.census(member, obstacles, self._ledger.fleet)
                    if member.evictions and member.evictions != before[member.workload.ref].evictions:
                        reason = f"preempted by {listed(sorted({e.by for e in member.evictions.values()}))}; {reason}"
                    found = Shortfall(member.workload.ref, count, "it stays with a stateful one" if is_tied else reason)
                    (stranded if is_tied else homeless).append(found)
                wants += [] if is_tied else [Want.of(decider, lacking, obstacles)]
        return homeless, [found for found in stranded if found.amount], wants

    def _frozen_on(self, loss: Loss) -> Iterator[Shortfall]:
        names = [self._ledger.fleet.names[target] for target in loss.targets]
        for placement in self._frozen:
            if count := sum(placement.targets.get(name, 0) for name in names):
                yield Shortfall(placement.workload, count, _FROZEN[placement.state])

    def _reservations(self, manager: ReservationManager, loss: Loss, wants: list[Want]) -> Iterator[Shortfall]:
        """What was held for each value of a label is not missed where all of that value is gone."""
        lacking, why = Counter[Ref](), dict[Ref, str]()
        for hold, was in zip(manager.holds, self._cycle.manager.holds, strict=True):
            is_moot = hold.reservation.spec.per and loss.targets.issuperset(hold.rules.selected.nonzero()[0].tolist())
            count = hold.held.unplaced + hold.held.stranded - was.held.unplaced - was.held.stranded
            if count > 0 and not is_moot:
                lacking[hold.reservation.ref] += count
                why[hold.reservation.ref] = hold.held.census
                wants.append(Want.of_units(hold, count))
        return (Shortfall(ref, count, why[ref]) for ref, count in lacking.items())


def _stays(info: WorkloadInfo, pod_set: PodSet) -> bool:
    """Whether its pods are never evicted from a lost node, so that their controller goes on counting them."""
    tolerations = pod_set.variants[0].pods.shape.needs.tolerations
    for_good = tuple(toleration for toleration in tolerations if toleration.toleration_seconds is None)
    return info.movable and not info.workload.is_daemon and not barring(UNREACHABLE[1:], for_good)


def _unreplaced(info: WorkloadInfo, loss: Loss) -> Iterator[Shortfall]:
    for pod_set in (pod_set for pod_set in info.pod_sets if _stays(info, pod_set)):
        targets = pod_set.ledger.nodes.target_of
        if count := sum(
            n for node, n in pod_set.spots.items() if loss.nodes[node] and targets[node] not in loss.targets
        ):
            yield Shortfall(info.workload.ref, count, _TOLERANT)


def _struck(info: WorkloadInfo, rules: Rules) -> WorkloadInfo:
    return structs.replace(info, rules=rules, stranded={}, rebalancing=False)


def _sorted(shortfalls: Sequence[Shortfall]) -> tuple[Shortfall, ...]:
    return tuple(sorted(shortfalls, key=lambda found: ref_order(found.subject)))
