"""Reads how many placeholders are ready. They leave a cluster only once they are ready elsewhere."""

from collections.abc import Mapping
from typing import NamedTuple

from moorage.delivery.copies import Inventory, Listing
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.readiness import readiness
from moorage.engine.decision import Decision
from moorage.model.api.reservations import NAMESPACE, OWNER
from moorage.model.core.objects import Manifest, Ref, dig
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS
from moorage.model.workloads.operators.base import condition_of


class ReadyPlaceholders(NamedTuple):
    """`blocker` is empty if all the Deployments are as planned and ready, and the images are pulled."""

    pods: int = 0
    blocker: str = ""


PlaceholderReadiness = dict[Ref, dict[str, ReadyPlaceholders]]


def placeholder_readiness_of(delivery: Delivery, members: Mapping[str, Inventory]) -> PlaceholderReadiness:
    placeholder_readiness: PlaceholderReadiness = {}
    for name, sent in delivery.sent.items():
        for ref, shipment in sent.items():
            if shipment.owner and ref.kind in ("Deployment", "DaemonSet", "CapacityBuffer"):
                held = members[name].of([ref.type])
                copy = held.own.get(ref) if isinstance(held, Listing) else None
                so_far = placeholder_readiness.setdefault(shipment.owner, {}).get(name, ReadyPlaceholders())
                found = _placeholder_readiness(shipment.manifest, copy)
                placeholder_readiness[shipment.owner][name] = ReadyPlaceholders(
                    so_far.pods + found.pods, so_far.blocker or found.blocker
                )
    return placeholder_readiness


def _placeholder_readiness(planned: Manifest, copy: Manifest | None) -> ReadyPlaceholders:
    wanted = dig(planned.body, "/spec/replicas") or 0
    if planned.ref.kind == "CapacityBuffer":
        condition = condition_of(copy.body, "Provisioning") if copy else {}
        why = condition.get("message") or "no autoscaler has taken it up"
        return (
            ReadyPlaceholders(wanted)
            if condition.get("status") == "True"
            else ReadyPlaceholders(0, f"its CapacityBuffer is idle: {why}")
        )
    found = readiness(copy, BUILT_IN_KINDS[planned.ref.type])
    if planned.ref.kind == "DaemonSet":
        return ReadyPlaceholders(0, "images are being pulled" if found.blocker else "")
    is_behind = copy is not None and (dig(copy.body, "/spec/replicas") or 0) < wanted
    return ReadyPlaceholders(
        min(found.replicas, wanted), found.blocker or (f"{found.replicas} of {wanted} ready" if is_behind else "")
    )


def still_warming(
    decision: Decision, placeholder_readiness: PlaceholderReadiness, members: Mapping[str, Inventory]
) -> set[tuple[str, str]]:
    """Each owner's digest with the clusters that it must leave, for those that are not yet warm where they go."""
    warming = set()
    for owner, clusters in placeholder_readiness.items():
        if any(warm.blocker for warm in clusters.values()):
            if owner in decision.reservations:
                leaving = decision.reservations[owner].evicts
            else:
                leaving = decision.resolver.eligibility(decision.assignments[owner].policy).evicts
            for name in leaving:
                copies = members[name].seen() if name in members else ()
                if any(c.ref.namespace == NAMESPACE and c.labels.get(OWNER) == owner.digest for c in copies):
                    warming.add((owner.digest, name))
    return warming
