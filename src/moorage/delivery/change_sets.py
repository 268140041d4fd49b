"""Works out the set of writes that is safe now. `apply` and the controller ask again until it is empty."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from msgspec import structs

from moorage.delivery.copies import Copy, Inventory, Listing, listings
from moorage.delivery.deletion_costs import STEERABLE, spread_keys
from moorage.delivery.desired_objects import Delivery, deliver
from moorage.delivery.differences import differences
from moorage.delivery.moves import Awaited, Move, moves_of, tenant_moves
from moorage.delivery.ordering import Ordering
from moorage.delivery.placeholder_readiness import PlaceholderReadiness, placeholder_readiness_of, still_warming
from moorage.delivery.sending import Sender
from moorage.delivery.steps import Blocker, Prospect, Stage, Step
from moorage.engine.decision import Decision
from moorage.engine.result.plan import Change
from moorage.manifests.placeholders import FIXTURES, KINDS
from moorage.manifests.placements import records_by_workload
from moorage.model.api.reservations import NAMESPACE, OWNER
from moorage.model.core import catalog
from moorage.model.core.objects import GROUP, Json, Ref, dig, with_value
from moorage.model.core.warnings import Warn
from moorage.model.workloads.workload import runs_to_completion

_CROWDED = 0.6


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

    def _order(self, decision: Decision, delivery: Delivery, sender: Sender) -> Ordering:
        return Ordering(decision, delivery, sender, retry=self.retry)

    def _deliver(self, decision: Decision, members: Mapping[str, Inventory]) -> tuple[Delivery, Sender]:
        sender = Sender(decision, members, self.fleet, self.adopt, self.shares_namespaces)
        baseline = {name: held.seen_by_ref for name, held in members.items()}
        unlisted = {name: held.unknown for name, held in members.items()}
        return deliver(
            decision, baseline, with_secrets=True, delete=self.delete, send=sender, unlisted=unlisted
        ), sender

    def preview(self, members: Mapping[str, Inventory]) -> Delivery:
        """Every change up to the end, with the fields that differ."""
        delivery, sender = self._deliver(self.decision, members)
        delivery.add_changes(
            change for sync in self._order(self.decision, delivery, sender).syncs for change in sync.coming()
        )
        for index, change in enumerate(delivery.changes):
            if change.action == "update" and (seen := _seen(members, change)):
                body = delivery.objects[change.target][change.object]
                delivery.changes[index] = structs.replace(
                    change, fields=differences(seen, body), adopts=seen.fleet != self.fleet
                )
        for name, found in sender.conflicts.items():
            for ref, copy in found.items():
                reason = Warn.OF_ANOTHER_FLEET if copy.fleet else Warn.OF_NO_FLEET
                delivery.notices.append(reason.about(ref, cluster=name, fleet=copy.fleet))
        for placement in self.decision.plan.placements:
            for name in placement.previous.keys() & members.keys() - placement.targets.keys():
                held = members[name].of([placement.workload.type])
                if isinstance(held, Listing) and placement.workload in held.foreign:
                    delivery.notices.append(Warn.NOT_OURS.about(placement.workload, cluster=name))
        return delivery

    def next_change_set(self, members: Mapping[str, Inventory]) -> ChangeSet:
        moves = moves_of(self.decision, members) | tenant_moves(self.decision, members)
        waiting = self.decision.keeping({ref: move.sources for ref, move in moves.items() if move.blockers})
        delivery, sender = self._deliver(waiting, members)
        ordering = self._order(waiting, delivery, sender)
        blockers = self._withheld(delivery, members)
        for name, found in ordering.blockers.items():
            blockers[name] = blockers.get(name, {}) | found
        if (delayed := _until_whole(moves, blockers)) != moves:
            moves = delayed
            waiting = self.decision.keeping({ref: move.sources for ref, move in moves.items() if move.blockers})
            delivery, sender = self._deliver(waiting, members)
            ordering = self._order(waiting, delivery, sender)
        placeholder_readiness = placeholder_readiness_of(delivery, members)
        if warming := still_warming(waiting, placeholder_readiness, members):
            delivery, sender = self._deliver(waiting := replace(waiting, warming=warming), members)
        steps: dict[str, list[Step]] = {name: [] for name in members}
        stepper = _Stepper(waiting, delivery, moves)
        for change in delivery.changes:
            if change.target in members:
                steps[change.target] += stepper.steps(change, _seen(members, change))
        for name, held in members.items():
            kept = (copy for copy in held.seen() if copy.is_retiring and copy.ref in delivery.objects[name])
            steps[name] += [Step(Stage.MARK, "keep", copy.ref, copy) for copy in kept if not copy.is_deleting]
            steps[name] = ordering.arrange(name, steps[name])
        return ChangeSet(
            self._records(moves, members),
            steps,
            moves,
            sender.conflicts,
            placeholder_readiness,
            blockers,
            delivery.unsent,
            delivery.leftovers,
        )

    def _withheld(self, delivery: Delivery, members: Mapping[str, Inventory]) -> dict[str, dict[Ref, Blocker]]:
        """The workloads that lack a follower which Moorage has and may not send."""
        blockers: dict[str, dict[Ref, Blocker]] = {}
        for ref, assignment in self.decision.assignments.items():
            withheld = (
                {}
                if assignment.paused or assignment.reserved
                else self.decision.resolver.withheld(assignment.workload, assignment.policy)
            )
            for name in assignment.counts if withheld else ():
                if name in members:
                    for follower, why in withheld.items():
                        held = members[name].of([follower.type])
                        if not (
                            follower in delivery.sent[name] or (isinstance(held, Listing) and follower in held.foreign)
                        ):
                            blockers.setdefault(name, {})[ref] = Blocker(
                                Prospect.FAILED, f"{follower} is withheld: {why}"
                            )
        return blockers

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
                there = {n for n, held in listings(members, [ref.type]).items() if ref in held.own}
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


class _Stepper:
    def __init__(self, decision: Decision, delivery: Delivery, moves: Mapping[Ref, Move]) -> None:
        self._decision, self._resolver, self._delivery, self._moves = decision, decision.resolver, delivery, moves
        self._owner_of = {
            m.ref: ref for ref, assignment in decision.assignments.items() for m in assignment.workload.members
        }
        self._crowded = {
            usage.target
            for usage in decision.plan.usage
            if any(use.used > _CROWDED * use.capacity for use in usage.after.values())
        }

    @cached_property
    def _waves(self) -> dict[Ref, int]:
        """Where room is tight, pods fit as planned only if they come as planned: large ones before small."""
        assignments = self._decision.assignments
        runs = groupby(self._decision.order, lambda ref: max(pods.shape.size for pods in assignments[ref].pod_sets))
        return {ref: wave for wave, (_, refs) in enumerate(runs, 1) for ref in refs}

    def steps(self, change: Change, seen: Copy | None) -> Iterator[Step]:
        ref, target = change.object, change.target
        owner = self._owner_of.get(ref, ref)
        move, kind = self._moves.get(owner), self._resolver.inputs.kinds.get(ref.type)
        awaits = move.awaited if move and target in move.sources and not move.blockers else ()
        if seen and seen.is_deleting:
            return
        if change.action != "delete" and (shipment := self._delivery.sent[change.target][ref]).is_made:
            body = self._delivery.objects[change.target][ref]
            # It waits for the Job that is to own it: without that it could outlive its window.
            if not shipment.expiry or shipment.expiry[0] == ref or "ownerReferences" in body["metadata"]:
                needs = list(FIXTURES)[:2] if ref.namespace == NAMESPACE else []
                yield Step(
                    Stage.FOLLOWER if ref.namespace else Stage.FOUNDATION,
                    change.action,
                    ref,
                    seen,
                    body,
                    needs,
                    is_made=True,
                )
        elif change.action != "delete":
            yield self._write(change, seen, owner, awaits)
        elif move or (kind and kind.components):
            yield Step(Stage.SHRINK, "delete", ref, seen, awaits=awaits)
        elif seen and not seen.is_retiring:
            yield Step(Stage.MARK, "retire", ref, seen)
        else:
            stage = Stage.PRECIOUS if ref.type in catalog.PRECIOUS else Stage.SWEEP
            yield Step(stage, "delete", ref, seen, staying=self._delivery.objects[change.target])

    def _write(self, change: Change, seen: Copy | None, owner: Ref, awaits: tuple[Awaited, ...]) -> Step:
        ref, sent = change.object, self._delivery.sent[change.target]
        body = self._delivery.objects[change.target][ref]
        home = [Ref("", ref.namespace, "Namespace", "")] if ref.namespace else []
        step = Step(Stage.FOLLOWER, change.action, ref, seen, body, [found for found in home if found in sent])
        if ref.type == catalog.SECRET and (account := dig(body, "/metadata/annotations").get(catalog.ACCOUNT_NAME)):
            # The cluster deletes a token Secret whose account is not there.
            needed = Ref(ref.namespace, account, "ServiceAccount", "")
            return step._replace(needs=[*step.needs, needed]) if needed in sent else step
        if (assignment := self._decision.assignments.get(owner)) is None:
            return step._replace(stage=Stage.FOUNDATION) if ref.type in (catalog.NAMESPACE, catalog.CRD) else step
        policy, target = assignment.policy, change.target
        followers = self._resolver.following(assignment.workload, policy, target).found
        step = step._replace(
            stage=Stage.WORKLOAD, leader=owner, needs=[found for found in (*home, *followers) if found in sent]
        )
        pointers = [c.pointer for c in assignment.workload.components if c.pointer and c.holder == ref]
        if seen and any(0 <= _count(body, at) < _count(seen.body, at) for at in pointers):
            spread = spread_keys(policy.spec) if ref.type in STEERABLE else ()
            return step._replace(stage=Stage.SHRINK, awaits=awaits, spread=spread)
        if change.target in self._crowded and not assignment.workload.is_daemon:
            return step._replace(wave=self._waves[owner])
        return step


def _count(body: Json, pointer: str) -> int:
    return count if isinstance(count := dig(body, pointer), int) else -1
