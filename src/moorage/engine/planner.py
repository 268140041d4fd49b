"""The order in which a plan is made."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from moorage.engine import reasons
from moorage.engine.collecting import without_collecting
from moorage.engine.deciding import Decider
from moorage.engine.decision import Decision
from moorage.engine.holdings import Holding, together, total, trial
from moorage.engine.hooks import hook_notices
from moorage.engine.intake import take_in
from moorage.engine.modes import decider_of
from moorage.engine.notices import notices
from moorage.engine.observed import charge_foreign, charge_foreign_pending
from moorage.engine.parts import Counts, Part, release_all
from moorage.engine.placements import is_removed, orphan_of, placement_of
from moorage.engine.queueing import Queue
from moorage.engine.reserving.keeper import Keeper
from moorage.engine.reserving.outcomes import outcomes, quota_notices
from moorage.engine.respreading import mark_lopsided
from moorage.engine.results import Explanation, Plan
from moorage.engine.room.shortage import Shortages
from moorage.engine.rules import FAILED_OVER
from moorage.engine.scene import Options, Scene
from moorage.engine.splits import split_notices
from moorage.engine.standing import charge_standing
from moorage.engine.usage import Reading, new_nodes, read_use, usage
from moorage.engine.whole import Whole
from moorage.model.inputs import Inputs
from moorage.model.objects import Ref, ref_order
from moorage.model.reservations import RESERVATION
from moorage.model.warnings import in_order

Progress = Callable[[int, int], None]


def decide(inputs: Inputs, options: Options, progress: Progress | None = None) -> Decision:
    """Raises InputError for an override that does not apply, and PluginError."""
    with without_collecting():
        return _Planner(Scene(inputs, options), progress).run()


def decide_more(scene: Scene) -> Decision:
    """For a narrowed scene, whose ledger already holds everything else. The plan says nothing of whole targets."""
    return _Planner(scene, None).run()


@dataclass(slots=True)
class _Turn:
    """Workloads that are decided as one. The paused ones only get a preview."""

    decider: Decider | None
    paused: Sequence[Holding] = ()

    @property
    def members(self) -> Sequence[Holding]:
        active = self.decider.members if self.decider else ()
        return [*active, *self.paused] if self.paused else active

    def urgency(self) -> tuple[object, ...]:
        """At equal priority: what already runs, then the largest pods, which are the hardest to fit later."""
        members, size, runs = self.members, (0, 0, 0), False
        for member in members:
            runs |= bool(member.parts[0].previous)
            for part in member.parts:
                size = max(size, part.variants[0].pods.size)
        return members[0].rules.spec.priority, runs, size


class _Planner:
    def __init__(self, scene: Scene, progress: Progress | None) -> None:
        self.scene, self.ledger, self.options, self.progress = scene, scene.ledger, scene.options, progress
        self.holdings = take_in(scene)
        self.keeper = Keeper(scene, self.holdings.values())
        self.shortages = Shortages(scene.ledger)
        self.frozen: dict[Ref, list[Part]] = {}
        self.previews: dict[Ref, Counts] = {}
        self.reasons: dict[Ref, str] = {}
        self.explanations: dict[Ref, Explanation] = {}

    def run(self) -> Decision:
        is_whole = not self.scene.is_narrowed
        if is_whole:
            charge_foreign(self.scene)
        self.frozen, uncharged = charge_standing(self.scene, self.holdings)
        if is_whole:
            charge_foreign_pending(self.scene, self.keeper.awaited_pods())
        before = self._use() if is_whole else None
        for ref, parts in self.frozen.items():
            if ref not in self.holdings and is_removed(self.scene.inputs.records[ref], self.options):
                release_all(parts)
        mark_lopsided(self.scene, self.holdings.values())
        turns = sorted(self._turns(), key=_Turn.urgency, reverse=True)
        deciders = [turn.decider for turn in turns if turn.decider]
        self._settle(turns, [decider for decider in deciders if not (self.ledger.shortcuts and decider.is_settled())])
        for decider in deciders:
            self._account_for(decider, decider.members)
        order = [member.workload.ref for turn in turns for member in turn.members]
        del turns, deciders  # The placements reuse their memory.

        holds = {ref: self.keeper.of(ref) for ref in self.scene.inputs.reservations}
        placements = {
            ref: placement_of(holding, self.scene, self.reasons.get(ref, ""), self.previews.get(ref))
            for ref, holding in self.holdings.items()
        }
        if orphans := {
            ref: orphan_of(r, self.scene)
            for ref, r in self.scene.inputs.records.items()
            if ref not in placements and ref not in holds
        }:
            placements = dict(sorted((placements | orphans).items(), key=lambda item: ref_order(item[0])))
        warnings = [*self.scene.inputs.notices, *uncharged, *notices(self.scene, self.holdings, is_whole=is_whole)]
        warnings += [*self.keeper.claims.notices, *quota_notices(self.keeper.holds, self.keeper.claims, self.scene)]
        warnings += [notice for found in holds.values() for notice in found[0].schedule.notices]
        if is_whole:
            warnings += [*split_notices(self.scene, self.holdings), *hook_notices(self.scene, self.holdings)]
        plan = Plan(
            reservations=outcomes(self.keeper, self.scene),
            placements=tuple(placements.values()),
            new_nodes=new_nodes(self.ledger) if before else (),
            usage=usage(self.scene, before, self._use()) if before else (),
            warnings=tuple(in_order(warnings)),
            node_groups=tuple(state for found in self.scene.growth.states.values() for state in found)
            if before
            else (),
        )
        return Decision(plan, self.scene, self.holdings, self.explanations, order, self.keeper)

    def _use(self) -> Reading:
        records, timeline = self.scene.inputs.records, self.keeper.timeline
        reserved = [part for holding in self.holdings.values() if holding.reserved for part in holding.parts]
        for ref, parts in self.frozen.items():
            reserved += parts * (records[ref].spec.reserved or ref.type == RESERVATION)
        return read_use(self.ledger, reserved, timeline.charged)

    def _turns(self) -> Iterable[_Turn]:
        for members in together(self.holdings.values()):
            if len(members) == 1 and not members[0].paused:
                yield _Turn(self._decider(members))
                continue
            active, paused = [m for m in members if not m.paused], [m for m in members if m.paused]
            anchors = [target for member in paused if not member.finished for target in member.parts[0].previous]
            yield _Turn(self._decider(active, anchors) if active else None, paused)

    def _decider(self, members: Sequence[Holding], anchors: Sequence[int] = ()) -> Decider:
        explain = self.options.explain
        traced = bool(explain) and any(member.workload.ref in explain for member in members)
        return decider_of(self.ledger, members, traced=traced, anchors=anchors)

    def _settle(self, turns: list[_Turn], pending: list[Decider]) -> None:
        """Scale-downs free their room at once. A move frees its source only after everyone has had a turn."""
        placed = [decider for decider in pending if decider.was_placed]
        for decider in placed:
            decider.advance(growth=0)
            self._release([decider])
        daemons = [decider for decider in pending if isinstance(decider, Whole) and decider.daemons_only]
        for decider in daemons:
            decider.advance(growth=None)
        for decider in placed:
            counts = total(member.counts() for member in decider.members) if decider.rules.spec.failover else {}
            if lost := sum(max(n, 1) for t, n in counts.items() if decider.rules.evicts.get(t) == FAILED_OVER):
                decider.advance(growth=lost)

        self.keeper.take_turn()
        for decider in pending if self.keeper.claims.claimed_by else ():
            self.keeper.serve(decider)

        waiting = {id(decider) for decider in pending}
        queue, is_crowd = Queue(self.ledger), len(pending) > 1 and self.ledger.shortcuts
        for done, turn in enumerate(turns):
            if turn.decider and id(turn.decider) in waiting and not (is_crowd and queue.place(turn.decider)):
                queue.flush()
                turn.decider.advance(growth=None)
            if turn.paused:
                queue.flush()
                self._preview(turn)
            if self.progress and not done % 256:
                self.progress(done, len(turns))
        queue.flush()
        # Going on until nothing changes is what makes a plan from this plan's records the same plan.
        changed = bool(pending)
        self._release(placed)
        while changed:
            pending = [decider for decider in pending if decider.wants_more]
            changed = self.keeper.catch_up()
            changed |= sum(self.keeper.serve(decider) for decider in pending if self.keeper.claims.claimed_by) > 0
            changed |= sum(decider.advance(growth=None) for decider in pending) > 0
            version = self.ledger.version
            self._release(pending)
            changed |= self.ledger.version != version
        for member in (member for decider in placed for member in decider.members):
            member.charge_stragglers(grow_only=self.options.grow_only)

    def _release(self, deciders: Iterable[Decider]) -> None:
        for decider in deciders:
            for member in decider.members:
                member.release(grow_only=self.options.grow_only or self._is_leaving_a_pod(member))

    def _is_leaving_a_pod(self, holding: Holding) -> bool:
        """A pool's pod serves a replica until the next has been told, so its slot is not free within this plan."""
        part, names, mailboxes = holding.parts[0], self.scene.fleet.names, self.scene.inputs.mailboxes
        return (
            bool(mailboxes)
            and any(names[target] in mailboxes for target in part.previous)
            and any(count > part.previous.get(target, 0) for target, count in part.count.items())
        )

    def _preview(self, turn: _Turn) -> None:
        members = turn.members
        recorded = [part for member in turn.paused for part in self.frozen.get(member.workload.ref, ())]
        kept = [(member.unplaced, member.stranded, member.rebalancing) for member in members]
        with (
            self.keeper.trial(),
            trial(self.ledger, [*recorded, *(part for member in members for part in member.parts)]),
        ):
            release_all(recorded)
            for part in (part for member in turn.paused for part in member.parts):
                part.ensure(part.previous)
            decider = self._decider(members)
            decider.advance(growth=0)
            self._release([decider])
            self.keeper.serve(decider)
            decider.advance(growth=None)
            self._account_for(decider, turn.paused)
            for member in turn.paused:
                ref = member.workload.ref
                self.previews[ref] = member.counts()
                if short := member.unplaced + member.stranded_count:
                    self.reasons[ref] = f"{short} would not be placed: {self.reasons[ref]}"
        for member, state in zip(members, kept, strict=True):
            member.unplaced, member.stranded, member.rebalancing = state

    def _account_for(self, decider: Decider, members: Iterable[Holding]) -> None:
        if not (decider.wants_more or decider.traced):
            return
        members = [m for m in members if m.unplaced or m.stranded or m.workload.ref in self.options.explain]
        obstacles = decider.obstacles(self.shortages) if members else {}
        for member in members:
            ref = member.workload.ref
            if member.unplaced or member.stranded:
                self.reasons[ref] = reasons.shortfall(member, obstacles, self.scene.fleet)
            if ref in self.options.explain and (
                found := reasons.explanation(decider, member, obstacles, self.scene.fleet)
            ):
                self.explanations[ref] = found
