"""Works out the set of writes that is safe now. `apply` and the controller ask again until it is empty."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter

from msgspec import structs

from moorage.delivery.copies import Copy, Inventory, Listing, listings
from moorage.delivery.desired_objects import Delivery, deliver
from moorage.delivery.differences import differences
from moorage.delivery.drift import Declared, declared_objects
from moorage.delivery.moves import Move, moves_of, tenant_moves
from moorage.delivery.ordering import Ordering
from moorage.delivery.placeholder_readiness import PlaceholderReadiness, placeholder_readiness_of, still_warming
from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.gates import Delivered
from moorage.delivery.rollouts.records import add_rollouts
from moorage.delivery.rollouts.status import Rollouts, rollout_notices
from moorage.delivery.rollouts.tracker import Tracker
from moorage.delivery.rollouts.views import Staging
from moorage.delivery.sending import BodyCache, Sender
from moorage.delivery.stepping import Stepper
from moorage.delivery.steps import Blocker, Prospect, Stage, Step
from moorage.engine.decision import Decision
from moorage.engine.result.plan import Change
from moorage.manifests.placeholders import KINDS
from moorage.manifests.placements import records_by_workload
from moorage.model.api.reservations import OWNER
from moorage.model.core import catalog
from moorage.model.core.objects import GROUP, Json, Ref, with_value
from moorage.model.core.warnings import Warn
from moorage.model.workloads.workload import runs_to_completion


@dataclass
class ChangeSet:
    """The records must be stored before any step is taken."""

    records: dict[Ref, Json]
    steps: dict[str, list[Step]]
    moves: dict[Ref, Move]
    conflicts: dict[str, dict[Ref, Copy]]
    placeholder_readiness: PlaceholderReadiness
    # By cluster: why each workload is not whole there, whatever its pods say.
    blockers: dict[str, dict[Ref, Blocker]]
    unsent: dict[Ref, str]
    # By cluster: the objects that are no longer sent, and stay until a person says otherwise.
    leftovers: dict[str, list[Ref]]
    rollouts: Rollouts
    # By cluster: all that it is to have.
    objects: Mapping[str, Collection[Ref]]
    # The same with their bodies, for the clusters that pull.
    declared: Mapping[str, Mapping[Ref, Declared]]

    @cached_property
    def sent(self) -> set[Ref]:
        return set[Ref]().union(*self.objects.values())

    @cached_property
    def awaited(self) -> set[Ref]:
        """The objects at whose change there may be more to do."""
        waiting = ((ref, blocker) for found in self.blockers.values() for ref, blocker in found.items())
        return {
            found
            for ref, blocker in waiting
            if blocker.prospect is Prospect.WAITING
            for found in (ref, blocker.subject or ref)
        }


@dataclass
class _Draft:
    """All that differs on the members, under one choice of revisions and of the sources that stay."""

    delivery: Delivery
    sender: Sender
    # The members, by the decision as they get it.
    parts: Sequence[tuple[Collection[str], Decision]]
    retry: Collection[tuple[str, int]]

    @cached_property
    def orderings(self) -> list[Ordering]:
        return [Ordering(view, self.delivery, self.sender, names, retry=self.retry) for names, view in self.parts]

    @cached_property
    def blockers(self) -> dict[str, dict[Ref, Blocker]]:
        found: dict[str, dict[Ref, Blocker]] = {}
        for (names, view), ordering in zip(self.parts, self.orderings, strict=True):
            withheld = _withheld(view, self.delivery, {name: self.sender.members[name] for name in names})
            found |= {name: withheld.get(name, {}) | ordering.blockers[name] for name in names}
        return found

    @cached_property
    def _unwritten(self) -> dict[str, frozenset[Ref]]:
        writes = (change for change in self.delivery.changes if change.action != "delete")
        return {name: frozenset(c.object for c in changes) for name, changes in groupby(writes, attrgetter("target"))}

    def delivered(self, cluster: str) -> Delivered:
        return Delivered(self._unwritten.get(cluster, frozenset()), self.blockers[cluster])


@dataclass
class SyncPlan:
    """A decision on its way to the members of one fleet. `delete` names the precious objects that may go."""

    decision: Decision
    fleet: str
    adopt: bool = False
    delete: Collection[Ref] = ()
    # Whether a Namespace that exists is used as it is, even if the inputs hold its manifest.
    shares_namespaces: bool = False
    # The failed runs of hooks that are tried again.
    retry: Collection[tuple[str, int]] = ()
    # The stored revisions, by digest.
    revisions: Mapping[str, str] = field(default_factory=dict)
    # It outlives one change set, since `apply` takes a rollout through all its waves on one decision.
    _tracker: Tracker | None = None
    _cache: BodyCache = field(default_factory=BodyCache)

    def _tracking(self, members: Mapping[str, Inventory], evidence: Evidence) -> Tracker:
        self._tracker = self._tracker or Tracker(self.decision, members, self.revisions, evidence, adopts=self.adopt)
        return self._tracker

    def _draft(self, decision: Decision, members: Mapping[str, Inventory], staging: Staging) -> _Draft:
        assert self._tracker
        tracker, deleted = self._tracker, decision.options.deleted
        revised = [
            (names, view.of(decision)) for view in staging.views if (names := view.clusters.intersection(members))
        ]
        decision_on = {name: view for names, view in revised for name in names}
        sender = Sender(decision, members, self.fleet, self.adopt, self.shares_namespaces, decision_on, self._cache)
        delivery = deliver(
            decision,
            {name: held.seen_by_ref for name, held in members.items()},
            with_secrets=True,
            delete=self.delete,
            send=sender,
            unlisted={name: held.unknown for name, held in members.items()},
            revised=revised,
            replaced=staging.replaced,
            keeps_secret=lambda ref, cluster: tracker.needs_secret(ref, cluster, is_revoked=ref in deleted),
        )
        others = dict.fromkeys(name for name in members if name not in decision_on)
        return _Draft(delivery, sender, [(others, decision), *revised], {*self.retry, *tracker.retried_runs()})

    def preview(self, members: Mapping[str, Inventory], evidence: Evidence) -> Delivery:
        """Every change up to the end, with the fields that differ."""
        tracker = self._tracking(members, evidence)
        draft = self._draft(self.decision, members, tracker.final_views())
        delivery = draft.delivery
        delivery.add_changes(
            change for ordering in draft.orderings for sync in ordering.syncs for change in sync.coming()
        )
        for index, change in enumerate(delivery.changes):
            if change.action == "update" and (seen := _seen(members, change)):
                body = delivery.objects[change.target][change.object]
                delivery.changes[index] = structs.replace(
                    change, fields=differences(seen, body), adopts=seen.fleet != self.fleet
                )
        for name, found in draft.sender.conflicts.items():
            for ref, copy in found.items():
                reason = Warn.OF_ANOTHER_FLEET if copy.fleet else Warn.OF_NO_FLEET
                delivery.notices.append(reason.about(ref, cluster=name, fleet=copy.fleet))
        for placement in self.decision.plan.placements:
            for name in placement.previous.keys() & members.keys() - placement.targets.keys():
                held = members[name].of([placement.workload.type])
                if isinstance(held, Listing) and placement.workload in held.foreign:
                    delivery.notices.append(Warn.NOT_OURS.about(placement.workload, cluster=name))
        statuses = tracker.look(members).statuses
        delivery.waves = {ref: status.coming for ref, status in statuses.items() if status.coming}
        delivery.notices += rollout_notices(statuses)
        return delivery

    def next_change_set(self, members: Mapping[str, Inventory], evidence: Evidence) -> ChangeSet:
        tracker, self._cache = self._tracking(members, evidence), BodyCache()
        moves = moves_of(self.decision, members) | tenant_moves(self.decision, members)
        waiting, views, assigned = self._waiting_for(moves), tracker.views(), tracker.assigned()
        before = cache(lambda: self._draft(waiting, members, views))
        rollouts = tracker.advance(members, evidence, lambda cluster: before().delivered(cluster))
        draft = before() if tracker.assigned() == assigned else self._draft(waiting, members, views := tracker.views())
        blockers = draft.blockers
        if (delayed := _until_whole(moves, blockers)) != moves:
            moves, waiting = delayed, self._waiting_for(delayed)
            draft = self._draft(waiting, members, views)
        placeholder_readiness = placeholder_readiness_of(draft.delivery, members)
        if warming := still_warming(waiting, placeholder_readiness, members):
            draft = self._draft(replace(waiting, warming=warming), members, views)
        records = self._records(moves, members)
        add_rollouts(records, self.decision, rollouts, members, evidence)
        return ChangeSet(
            records,
            _steps(draft, moves),
            moves,
            draft.sender.conflicts,
            placeholder_readiness,
            blockers,
            draft.delivery.unsent,
            draft.delivery.leftovers,
            rollouts,
            {name: list(objects) for name, objects in draft.delivery.objects.items()},
            _declared(draft),
        )

    def _waiting_for(self, moves: Mapping[Ref, Move]) -> Decision:
        return self.decision.keeping({ref: move.sources for ref, move in moves.items() if move.blockers})

    def _records(self, moves: Mapping[Ref, Move], members: Mapping[str, Inventory]) -> dict[Ref, Json]:
        decision, resolver = self.decision, self.decision.resolver
        moving = decision.keeping({ref: move.sources for ref, move in moves.items()})
        records = records_by_workload(moving)
        for ref, move in moves.items():
            own = [goal.target for goal in move.awaited if goal.workload.ref == ref]
            records[ref] = with_value(records[ref], "/spec/awaiting", own or None)
        for placement in decision.plan.placements:
            ref, earlier = placement.workload, resolver.inputs.records.get(placement.workload)
            kind = resolver.inputs.kinds.get(ref.type)
            # A Pod that is gone may have been evicted, so it is made again.
            if kind and runs_to_completion(kind) and ref.type != catalog.POD and ref in records:
                there = {n for n, held in listings(members, [ref.type], placement.targets).items() if ref in held.own}
                started = (there | set(earlier.spec.started if earlier else ())) & placement.targets.keys()
                records[ref] = with_value(records[ref], "/spec/started", sorted(started) or None)
            if placement.state == "Removed" and earlier:
                spec = earlier.manifest.body["spec"]
                entries = {entry["name"]: entry for entry in (*(spec.get("retiring") or ()), *spec["targets"])}
                if left := [entry for name, entry in entries.items() if self._may_hold(name, ref, members)]:
                    records[ref] = earlier.with_spec(
                        targets=[], retiring=left, awaiting=None, removed=True
                    ).manifest.body
        return records

    def _may_hold(self, name: str, ref: Ref, members: Mapping[str, Inventory]) -> bool:
        resolver, is_reserved = self.decision.resolver, self.decision.inputs.records[ref].spec.reserved
        kinds = [ref.type, *(KINDS if is_reserved else ())]
        if name in members and isinstance(held := members[name].of(kinds), Listing):
            own = held.own
            return ref in own or (is_reserved and any(copy.labels.get(OWNER) == ref.digest for copy in own.values()))
        if name in resolver.missing:  # Its copy runs on, and only this record tells of it.
            return ref.group != GROUP and name not in self.decision.options.drain
        return not resolver.is_shard(name)


def _steps(draft: _Draft, moves: Mapping[Ref, Move]) -> dict[str, list[Step]]:
    delivery, members = draft.delivery, draft.sender.members
    changes = {name: list(found) for name, found in groupby(delivery.changes, attrgetter("target"))}
    steps: dict[str, list[Step]] = {name: [] for name in members}
    for (names, view), ordering in zip(draft.parts, draft.orderings, strict=True):
        stepper = Stepper(view, delivery, moves)
        for name in names:
            due = [step for change in changes.get(name, ()) for step in stepper.steps(change, _seen(members, change))]
            kept = (copy for copy in members[name].seen() if copy.is_retiring and copy.ref in delivery.objects[name])
            due += [Step(Stage.MARK, "keep", copy.ref, copy) for copy in kept if not copy.is_deleting]
            steps[name] = ordering.arrange(name, due)
    return steps


def _declared(draft: _Draft) -> dict[str, Mapping[Ref, Declared]]:
    return {
        name: declared_objects(view, draft.delivery, name)
        for names, view in draft.parts
        for name in names
        if (target := view.resolver.targets.get(name)) and target.pulls
    }


def _withheld(
    decision: Decision, delivery: Delivery, members: Mapping[str, Inventory]
) -> dict[str, dict[Ref, Blocker]]:
    """The workloads that lack a follower which Moorage has and may not send."""
    blockers: dict[str, dict[Ref, Blocker]] = {}
    for ref, assignment in decision.assignments.items():
        if assignment.paused or assignment.reserved or members.keys().isdisjoint(assignment.counts):
            continue
        for follower, why in decision.resolver.withheld(assignment.workload, assignment.policy).items():
            for name in members.keys() & assignment.counts.keys():
                held = members[name].of([follower.type])
                if not (follower in delivery.sent[name] or (isinstance(held, Listing) and follower in held.foreign)):
                    blockers.setdefault(name, {})[ref] = Blocker(Prospect.FAILED, f"{follower} is withheld: {why}")
    return blockers


def _until_whole(moves: dict[Ref, Move], blockers: Mapping[str, Mapping[Ref, Blocker]]) -> dict[Ref, Move]:
    """A destination whose pods are ready may still have hooks to run."""

    def delayed(move: Move) -> Move:
        found = ((goal.target, blockers.get(goal.target, {}).get(goal.workload.ref)) for goal in move.awaited)
        return move._replace(
            blockers={target: blocker.message for target, blocker in found if blocker} | dict(move.blockers)
        )

    return {ref: delayed(move) for ref, move in moves.items()} if any(blockers.values()) else moves


def _seen(members: Mapping[str, Inventory], change: Change) -> Copy | None:
    held = members[change.target].of([change.object.type]) if change.target in members else None
    return held.find(change.object) if isinstance(held, Listing) else None
