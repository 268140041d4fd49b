"""How warm each owner's reserved pods are on live clusters. They leave a cluster only once they are warm elsewhere."""

from collections.abc import Mapping
from typing import NamedTuple

from moorage.engine.decision import Decision
from moorage.manifests.copies import Inventory, Listing
from moorage.manifests.delivery import Delivery
from moorage.manifests.readiness import readiness
from moorage.model.builtin_kinds import BUILT_IN_KINDS
from moorage.model.objects import Ref, dig
from moorage.model.reservations import NAMESPACE, OWNER


class Warm(NamedTuple):
    """`lack` is empty if all the Deployments are as planned and ready, and the images are pulled."""

    pods: int = 0
    lack: str = ""


Warmth = dict[Ref, dict[str, Warm]]


def warmth_of(delivery: Delivery, members: Mapping[str, Inventory]) -> Warmth:
    warmth: Warmth = {}
    for name, sent in delivery.sent.items():
        for ref, shipment in sent.items():
            if shipment.owner and ref.kind != "Job":
                held, wanted = members[name].of([ref.type]), shipment.counts[0][1]
                copy = held.own.get(ref) if isinstance(held, Listing) else None
                found, so_far = (
                    readiness(copy, BUILT_IN_KINDS[ref.type]),
                    warmth.setdefault(shipment.owner, {}).get(name, Warm()),
                )
                if ref.kind == "DaemonSet":
                    so_far = so_far._replace(lack=so_far.lack or "images are being pulled" * bool(found.lack))
                else:
                    is_behind = copy is not None and (dig(copy.body, "/spec/replicas") or 0) < wanted
                    lack = so_far.lack or found.lack or f"{found.replicas} of {wanted} ready" * is_behind
                    so_far = so_far._replace(pods=so_far.pods + min(found.replicas, wanted), lack=lack)
                warmth[shipment.owner][name] = so_far
    return warmth


def still_warming(decision: Decision, warmth: Warmth, members: Mapping[str, Inventory]) -> set[tuple[str, str]]:
    """Each owner's digest with the clusters that it must leave, for those that are not yet warm where they go."""
    warming = set()
    for owner, clusters in warmth.items():
        if any(warm.lack for warm in clusters.values()):
            rules = [hold.rules for hold in decision.holds.get(owner, ())] or [decision.holdings[owner].rules]
            leaving = set.intersection(*(set(found.evicts) for found in rules))
            for name in (decision.scene.fleet.names[target] for target in leaving):
                copies = members[name].seen() if name in members else ()
                if any(c.ref.namespace == NAMESPACE and c.labels.get(OWNER) == owner.digest for c in copies):
                    warming.add((owner.digest, name))
    return warming
