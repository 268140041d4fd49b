"""How warm each owner's reserved pods are on live clusters. They leave a cluster only once they are warm elsewhere."""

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


class Warm(NamedTuple):
    """`lack` is empty if all the Deployments are as planned and ready, and the images are pulled."""

    pods: int = 0
    lack: str = ""


Warmth = dict[Ref, dict[str, Warm]]


def warmth_of(delivery: Delivery, members: Mapping[str, Inventory]) -> Warmth:
    warmth: Warmth = {}
    for name, sent in delivery.sent.items():
        for ref, shipment in sent.items():
            if shipment.owner and ref.kind in ("Deployment", "DaemonSet", "CapacityBuffer"):
                held = members[name].of([ref.type])
                copy = held.own.get(ref) if isinstance(held, Listing) else None
                so_far = warmth.setdefault(shipment.owner, {}).get(name, Warm())
                found = _warmth(shipment.manifest, copy)
                warmth[shipment.owner][name] = Warm(so_far.pods + found.pods, so_far.lack or found.lack)
    return warmth


def _warmth(planned: Manifest, copy: Manifest | None) -> Warm:
    wanted = dig(planned.body, "/spec/replicas") or 0
    if planned.ref.kind == "CapacityBuffer":
        condition = condition_of(copy.body, "Provisioning") if copy else {}
        why = condition.get("message") or "no autoscaler has taken it up"
        return Warm(wanted) if condition.get("status") == "True" else Warm(0, f"its CapacityBuffer is idle: {why}")
    found = readiness(copy, BUILT_IN_KINDS[planned.ref.type])
    if planned.ref.kind == "DaemonSet":
        return Warm(0, "images are being pulled" if found.lack else "")
    is_behind = copy is not None and (dig(copy.body, "/spec/replicas") or 0) < wanted
    return Warm(min(found.replicas, wanted), found.lack or (f"{found.replicas} of {wanted} ready" if is_behind else ""))


def still_warming(decision: Decision, warmth: Warmth, members: Mapping[str, Inventory]) -> set[tuple[str, str]]:
    """Each owner's digest with the clusters that it must leave, for those that are not yet warm where they go."""
    warming = set()
    for owner, clusters in warmth.items():
        if any(warm.lack for warm in clusters.values()):
            if owner in decision.reservations:
                leaving = decision.reservations[owner].evicts
            else:
                leaving = decision.resolver.eligibility(decision.assignments[owner].policy).evicts
            for name in leaving:
                copies = members[name].seen() if name in members else ()
                if any(c.ref.namespace == NAMESPACE and c.labels.get(OWNER) == owner.digest for c in copies):
                    warming.add((owner.digest, name))
    return warming
