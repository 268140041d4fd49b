"""The engine's entry point, and the phases of a plan: account, order, admit, place, preempt, commit."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from moorage.engine.assign import explaining as reasons
from moorage.engine.assign.decider import Decider
from moorage.engine.assign.modes import decider_of
from moorage.engine.commit.assigning import assignment_of
from moorage.engine.commit.placements import is_removed, orphan_of, placement_of
from moorage.engine.commit.split_warnings import split_notices
from moorage.engine.commit.usage import Reading, new_nodes, read_use, usage
from moorage.engine.commit.warnings import notices
from moorage.engine.cycle import placing
from moorage.engine.cycle.collecting import without_collecting
from moorage.engine.cycle.placing import Placer, Progress, Turn
from moorage.engine.cycle.queue_outcomes import explain_queue
from moorage.engine.cycle.queueing import Queue, needs_queue
from moorage.engine.cycle.respreading import mark_lopsided
from moorage.engine.decision import Decision
from moorage.engine.fit.shortage import Shortages
from moorage.engine.options import Options
from moorage.engine.queueing import caps
from moorage.engine.queueing.accounts import Accounts
from moorage.engine.queueing.ceilings import set_ceilings
from moorage.engine.queueing.entries import Entry
from moorage.engine.queueing.resizing import hold_oversized
from moorage.engine.relations.linking import link
from moorage.engine.relations.ordering import ordering_of
from moorage.engine.relations.selections import Selections
from moorage.engine.reserving.assigning import reservation_assignment
from moorage.engine.reserving.manager import ReservationManager
from moorage.engine.reserving.outcomes import outcomes, quota_notices
from moorage.engine.result.plan import Explanation, Plan, Preemption
from moorage.engine.state.building import build_infos
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.existing_assignments import charge_existing
from moorage.engine.state.hooks import hook_notices
from moorage.engine.state.object_quotas import limit_objects
from moorage.engine.state.observed_pods import charge_foreign, charge_foreign_pending
from moorage.engine.state.pod_sets import Counts, PodSet, release_all
from moorage.engine.state.settled_tenants import SettledTenants
from moorage.engine.state.workload_info import WorkloadInfo, together, trial
from moorage.model.api.inputs import Inputs
from moorage.model.api.reservations import RESERVATION
from moorage.model.core.objects import Ref, ref_order
from moorage.model.core.warnings import Notice, Warn, in_order


def decide(inputs: Inputs, options: Options, progress: Progress | None = None) -> Decision:
    """The same inputs and options give the same decision. Raises InputError or PluginError."""
    with without_collecting():
        return run_cycle(inputs, options, progress).decision()


def plan_only(inputs: Inputs, options: Options) -> Plan:
    """For a caller that delivers nothing."""
    with without_collecting():
        return run_cycle(inputs, options).plan


def run_cycle(
    inputs: Inputs, options: Options, progress: Progress | None = None, *, is_for_trials: bool = False
) -> "Cycle":
    """For the parts of the engine that go on from a plan's working state."""
    with without_collecting():
        return Cycle(CycleState(inputs, options), progress, is_for_trials=is_for_trials)


class Cycle:
    """One run of the scheduler, phase by phase. A narrowed state's ledger already holds all other workloads."""

    def __init__(self, state: CycleState, progress: Progress | None = None, *, is_for_trials: bool = False) -> None:
        """With `is_for_trials` every workload gets working state, so that it can be decided again."""
        self.state, self.ledger, self.options = state, state.ledger, state.options
        self.settled = SettledTenants(state, is_wanted=not (state.is_narrowed or is_for_trials))
        self.infos = build_infos(state, self.settled)
        self.selections = Selections(state, self.infos)
        self.linked = link(self.selections)
        limit_objects(state, self.infos.values())
        self._ordering = ordering_of(self.selections.by_key.values())
        self.manager = ReservationManager(state, self.infos.values())
        self.placer, self.shortages = Placer(state, self.manager), Shortages(state.ledger)
        self.frozen: dict[Ref, list[PodSet]] = {}
        self.warnings = list(state.inputs.notices)
        self.previews: dict[Ref, Counts] = {}
        self.reasons: dict[Ref, str] = {}
        self.explanations: dict[Ref, Explanation] = {}
        self.accounts = Accounts(state, self.infos, self.manager)
        self._positions: dict[Ref, int] = {}
        self._preemptions: tuple[Preemption, ...] = ()

        oversized = hold_oversized(self.infos.values(), self.accounts, self.options.now)
        before = self._account()
        turns = self._order()
        if needs_queue(state, turns):
            self._place_by_queue(turns, progress)
        else:
            self.placer.place(turns, self._admit(turns), self._preview, progress)
            for decider in (turn.decider for turn in turns if turn.decider):
                self._explain(decider, decider.members)
        for ref, cause in oversized.items():
            self.reasons[ref] = f"its change is held: {cause}"
            self.warnings.append(Warn.OVER_QUOTA.about(ref, cause=cause))
        self.order = [member.workload.ref for turn in turns for member in turn.members]
        del turns  # The plan reuses their memory.
        self.plan = self._commit(before)

    def _account(self) -> Reading | None:
        """Charges all that runs or is already placed. Gives the use of each target before any change."""
        is_full = not self.state.is_narrowed
        if is_full:
            charge_foreign(self.state)
        self.frozen, uncharged = charge_existing(self.state, self.infos, self.settled)
        self.warnings += uncharged
        if is_full:
            charge_foreign_pending(self.state, self.manager.awaited_pods())
        before = self._use() if is_full else None
        for ref, pod_sets in self.frozen.items():
            if ref not in self.infos and is_removed(self.state.inputs.records[ref], self.options):
                release_all(pod_sets)
        mark_lopsided(self.state, self.infos.values())
        return before

    def _order(self) -> list[Turn]:
        return placing.in_order(self._turns(), self._ordering)

    def _admit(self, turns: Iterable[Turn]) -> list[Decider]:
        """Those that have something to decide."""
        deciders = (turn.decider for turn in turns if turn.decider)
        return [decider for decider in deciders if not (self.ledger.shortcuts and decider.is_settled())]

    def _place_by_queue(self, turns: Sequence[Turn], progress: Progress | None) -> None:
        """Quota and fit are one decision here, so admitting, placing and preempting take turns."""
        entries = {
            Entry(t.decider, partial(self._decider, anchors=t.anchors), self.accounts, self.options.now): t
            for t in turns
            if t.decider
        }
        admitted = set(map(id, self._admit(turns)))
        pending = [entry for entry in entries if id(entry.decider) in admitted]
        queue = Queue(self.placer, self.accounts, entries, self._preview)
        queue.place(pending, [turn for turn in turns if turn.paused], progress)
        self._positions = explain_queue(queue, self.state, self._explain, self.reasons)
        self._preemptions = tuple(sorted(queue.preemptor.preemptions()))
        set_ceilings(self.infos.values(), self.accounts, has_overrides=bool(self.state.inputs.overrides))

    def _commit(self, before: Reading | None) -> Plan:
        state = self.state
        placements = {
            ref: placement_of(info, state, self.reasons.get(ref, ""), self.previews.get(ref), self._positions.get(ref))
            for ref, info in self.infos.items()
        }
        if self.settled:
            placements |= self.settled.placements()
            placements = {ref: placements[ref] for ref in state.inputs.workloads if ref in placements}
        if orphans := [
            ref for ref in state.inputs.records if ref not in placements and ref not in state.inputs.reservations
        ]:
            placements |= {ref: orphan_of(state.inputs.records[ref], state) for ref in orphans}
            placements = dict(sorted(placements.items(), key=lambda item: ref_order(item[0])))
        warnings = self._warnings()
        plan = Plan(
            reservations=outcomes(self.manager, state),
            placements=tuple(placements.values()),
            new_nodes=(),
            usage=(),
            warnings=tuple(in_order(warnings)),
            preemptions=self._preemptions,
            quotas=self.accounts.uses(self.infos.values()),
        )
        if before is None:
            return plan
        groups = tuple(group for found in state.growth.states.values() for group in found)
        return replace(
            plan, new_nodes=new_nodes(self.ledger), usage=usage(state, before, self._use()), node_groups=groups
        )

    def _warnings(self) -> list[Notice]:
        state, manager = self.state, self.manager
        found = [*self.warnings, *notices(state, self.infos, self.settled, is_whole=not state.is_narrowed)]
        found += [*manager.claims.notices, *quota_notices(manager.holds, manager.claims, state)]
        found += [notice for hold in manager.holds for notice in hold.schedule.notices]
        if not state.is_narrowed:
            found += [*split_notices(state, self.infos), *hook_notices(state, self.infos), *self.accounts.notices()]
        return found

    def decision(self) -> Decision:
        """An immutable copy of what was decided."""
        state, assignments, first_of = self.state, {}, dict[Hashable, Ref]()
        for placement in self.plan.placements:
            if info := self.infos.get(ref := placement.workload):
                group = first_of.setdefault(info.group, ref) if info.group else None
                assignments[ref] = assignment_of(info, placement, group, state)
            elif ref in self.settled:
                assignments[ref] = self.settled.assignment(ref)
        return Decision(
            plan=self.plan,
            options=self.options,
            resolver=state.resolver,
            assignments=assignments,
            reservations={ref: reservation_assignment(ref, self.manager, state) for ref in state.inputs.reservations},
            explanations=self.explanations,
            loads=state.loads,
            order=self.order,
            is_incremental=state.is_narrowed,
        )

    def _use(self) -> Reading:
        records, timeline = self.state.inputs.records, self.manager.timeline
        reserved = [pod_set for info in self.infos.values() if info.reserved for pod_set in info.pod_sets]
        for ref, pod_sets in self.frozen.items():
            if records[ref].spec.reserved or ref.type == RESERVATION:
                reserved += pod_sets
        return read_use(self.ledger, reserved, timeline.charged)

    def _turns(self) -> Iterable[Turn]:
        for members in together(self.infos.values()):
            if len(members) == 1 and not members[0].paused:
                yield Turn(self._decider(members))
                continue
            active, paused = [m for m in members if not m.paused], [m for m in members if m.paused]
            anchors = [target for member in paused if not member.finished for target in member.pod_sets[0].previous]
            yield Turn(self._decider(active, anchors) if active else None, paused, anchors=anchors)

    def _decider(self, members: Sequence[WorkloadInfo], anchors: Sequence[int] = ()) -> Decider:
        explain = self.options.explain
        traced = bool(explain) and any(member.workload.ref in explain for member in members)
        return decider_of(self.ledger, members, traced=traced, anchors=anchors)

    def _preview(self, turn: Turn) -> None:
        members = turn.members
        recorded = [pod_set for member in turn.paused for pod_set in self.frozen.get(member.workload.ref, ())]
        kept = [(m.unplaced, m.stranded, m.rebalancing, m.cap, m.most_copies, m.withheld) for m in members]
        with (
            self.manager.trial(),
            trial(self.ledger, [*recorded, *(pod_set for member in members for pod_set in member.pod_sets)]),
        ):
            release_all(recorded)
            for pod_set in (pod_set for member in turn.paused for pod_set in member.pod_sets):
                pod_set.ensure(pod_set.previous)
            admitted, refusal = members, None
            if account := self.accounts.of(members[0]):
                admitted, refusal = caps.admit(members, account.room(borrowing=True))
            if admitted:
                decider = self._decider(admitted)
                self.placer.scale_down([decider])
                self.placer.preempt([decider])
                self.placer.grow([decider])
                self._explain(decider, turn.paused)
            for member in turn.paused:
                ref = member.workload.ref
                self.previews[ref] = member.counts()
                if short := member.unplaced + member.stranded_count + member.withheld:
                    causes = (
                        account and refusal and member.withheld and account.refusal(*refusal),
                        self.reasons.get(ref),
                    )
                    self.reasons[ref] = f"{short} would not be placed: {'; '.join(c for c in causes if c)}"
        for m, saved in zip(members, kept, strict=True):
            m.unplaced, m.stranded, m.rebalancing, m.cap, m.most_copies, m.withheld = saved
        self.accounts.update(members)

    def _explain(self, decider: Decider, members: Iterable[WorkloadInfo]) -> Collection[int]:
        """Gives the targets that have an obstacle."""
        if not (decider.wants_more or decider.traced):
            return ()
        members = [m for m in members if m.unplaced or m.stranded or m.workload.ref in self.options.explain]
        obstacles = decider.obstacles(self.shortages) if members else {}
        for member in members:
            ref = member.workload.ref
            if member.unplaced or member.stranded:
                self.reasons[ref] = reasons.shortfall(member, obstacles, self.state.fleet)
            if ref in self.options.explain and (
                found := reasons.explanation(decider, member, obstacles, self.state.fleet)
            ):
                self.explanations[ref] = found
        return obstacles
