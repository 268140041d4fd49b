"""What the agent of a pulling member puts back by itself, and the steps that do so."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from moorage.delivery.copies import Inventory, Listing
from moorage.delivery.deletion_costs import spread_keys
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.differences import differs
from moorage.delivery.sending import with_later_restart, with_live_count
from moorage.delivery.steps import Stage, Step
from moorage.engine.decision import Decision
from moorage.model.core import catalog
from moorage.model.core.annotations import DIGEST
from moorage.model.core.objects import Json, Ref, with_value
from moorage.model.workloads.workload import runs_to_completion


class Declared(NamedTuple):
    """An object as a cluster is to have it."""

    body: Json
    stage: Stage
    # A count that is not Moorage's, and is not in the body: its pointer, and its value for a new copy.
    free_count: tuple[str, int] | None = None
    # If an autoscaler scales it: the node labels over which its pods should stay spread.
    spread: tuple[str, ...] | None = None

    @property
    def digest(self) -> str:
        return str(self.body["metadata"]["annotations"][DIGEST])


def declared_objects(decision: Decision, delivery: Delivery, cluster: str) -> dict[Ref, Declared]:
    """Not hooks, Jobs or reserved pods: only the hub can tell whether one of those should run again."""
    found, kinds = {}, decision.inputs.kinds
    for ref, shipment in delivery.sent[cluster].items():
        kind, assignment = kinds.get(ref.type), decision.assignments.get(ref)
        if shipment.is_made or shipment.hook or (kind and runs_to_completion(kind)):
            continue
        body, stage = delivery.objects[cluster][ref], Stage.WORKLOAD if assignment else Stage.FOLLOWER
        is_steered = assignment and assignment.autoscaler and ref.type in catalog.STEERABLE
        found[ref] = Declared(
            with_value(body, shipment.free_count[0], None) if shipment.free_count else body,
            Stage.FOUNDATION if ref.type in (catalog.NAMESPACE, catalog.CRD) else stage,
            shipment.free_count,
            spread_keys(assignment.policy.spec) if assignment and is_steered else None,
        )
    return found


def repairs(applied: Mapping[Ref, Declared], inventory: Inventory) -> Iterator[Step]:
    """They only put back what the cluster has had. What has since been given another body, or marked, is left."""
    absent: list[Ref] = []
    for ref, declared in sorted(applied.items(), key=lambda item: (item[1].stage, item[0])):
        if not isinstance(held := inventory.of([ref.type]), Listing) or ref in held.foreign:
            continue
        body, count = declared.body, declared.free_count
        needs = [other for other in absent if applied[other].stage < declared.stage and _may_need(ref, other)]
        if (copy := held.own.get(ref)) is None:
            absent.append(ref)
            yield Step(declared.stage, "create", ref, None, with_value(body, *count) if count else body, needs)
        elif copy.annotations.get(DIGEST) in (declared.digest, None) and not (copy.is_deleting or copy.is_retiring):
            body = with_later_restart(body, copy)
            if differs(copy, body):
                body = with_live_count(body, count[0], copy) if count else body
                yield Step(declared.stage, "update", ref, copy, body, needs)


def _may_need(ref: Ref, other: Ref) -> bool:
    return other.name == ref.namespace if other.type == catalog.NAMESPACE else other.namespace == ref.namespace
