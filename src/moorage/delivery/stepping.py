"""Turns each change to a cluster into steps, with their stages and what they wait for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby

from moorage.delivery.copies import Copy
from moorage.delivery.deletion_costs import spread_keys
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.moves import Awaited, Move
from moorage.delivery.steps import Stage, Step
from moorage.engine.decision import Decision
from moorage.engine.result.plan import Change
from moorage.manifests.placeholders import FIXTURES
from moorage.model.api.reservations import NAMESPACE
from moorage.model.core import catalog
from moorage.model.core.catalog import STEERABLE
from moorage.model.core.objects import Json, Ref, dig

_CROWDED = 0.6


class Stepper:
    def __init__(self, decision: Decision, delivery: Delivery, moves: Mapping[Ref, Move]) -> None:
        self._decision, self._resolver, self._delivery, self._moves = decision, decision.resolver, delivery, moves

    @cached_property
    def _owner_of(self) -> dict[Ref, Ref]:
        return {m.ref: ref for ref, found in self._decision.assignments.items() for m in found.workload.members}

    @cached_property
    def _crowded(self) -> set[str]:
        return {
            usage.target
            for usage in self._decision.plan.usage
            if any(use.used > _CROWDED * use.capacity for use in usage.after.values())
        }

    @cached_property
    def _waves(self) -> dict[Ref, int]:
        """Where room is tight, pods fit as planned only if they come as planned: large ones before small."""
        assignments = self._decision.assignments
        runs = groupby(
            filter(assignments.__contains__, self._decision.order),
            lambda ref: max(pods.shape.size for pods in assignments[ref].pod_sets),
        )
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
            keep = assignment.evictions[target].keep if target in assignment.evictions else {}
            return step._replace(stage=Stage.SHRINK, awaits=awaits, spread=spread, keep=keep)
        if change.target in self._crowded and not assignment.workload.is_daemon:
            return step._replace(wave=self._waves[owner])
        return step


def _count(body: Json, pointer: str) -> int:
    return count if isinstance(count := dig(body, pointer), int) else -1
