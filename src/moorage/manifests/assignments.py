"""The ConfigMaps that tell a pool's pods their tenants. A replica is in the new one before it leaves the old."""

from collections.abc import Iterator, Mapping

import msgspec

from moorage.engine.decision import Decision
from moorage.engine.holdings import total
from moorage.manifests.copies import Inventory, Listing, listings
from moorage.manifests.moves import Move
from moorage.model import catalog
from moorage.model.objects import Manifest, Origin, Ref, dig
from moorage.model.shard_pools import POOL
from moorage.model.targets import ShardSpec

KEY = "assignments.json"


def mailboxes_of(decision: Decision) -> Iterator[tuple[int, Manifest]]:
    """Each with the cluster that it goes to."""
    scene, mailboxes = decision.scene, decision.scene.inputs.mailboxes
    assigned: dict[str, dict[str, int]] = {name: {} for name in mailboxes}
    tenants = [p for p in decision.plan.placements if p.workload.type == catalog.TENANT] if mailboxes else []
    for placement in tenants:
        for name in placement.targets.keys() & assigned.keys():
            assigned[name][placement.workload.path] = placement.targets[name]
    for placement in tenants:
        for name in placement.retiring.keys() & assigned.keys():
            spec, here = scene.fleet.targets[scene.fleet.index[name]].spec, assigned[name]
            room = (spec.capacity if isinstance(spec, ShardSpec) else 0) - sum(here.values())
            here[placement.workload.path] = here.get(placement.workload.path, 0) + max(
                0, min(placement.retiring[name], room)
            )
    for name, (cluster, ref) in mailboxes.items():
        labels = {POOL: scene.fleet.targets[scene.fleet.index[name]].labels[POOL]}
        text = msgspec.json.encode(
            {tenant: count for tenant, count in assigned[name].items() if count}, order="sorted"
        ).decode()
        metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels}
        body = {"apiVersion": "v1", "kind": ref.kind, "metadata": metadata, "data": {KEY: text}}
        yield scene.fleet.index[cluster], Manifest(ref, body, Origin(""))


def tenant_moves(decision: Decision, members: Mapping[str, Inventory]) -> dict[Ref, Move]:
    names, mailboxes = decision.scene.fleet.names, decision.scene.inputs.mailboxes
    held = listings(members, [("", "ConfigMap")])
    told = {name: _told(held[cluster], ref) for name, (cluster, ref) in mailboxes.items() if cluster in held}
    moves = {}
    for ref, holding in decision.holdings.items() if mailboxes else ():
        if holding.rules.for_shards and holding.record and not holding.paused:
            counts, surplus = holding.counts(), total(holding.lingering(part, grow_only=True) for part in holding.parts)
            sources = frozenset(t for t in surplus if told.get(names[t], {}).get(ref.path, 0) > counts.get(t, 0))
            behind = (names[t] for t, n in counts.items() if names[t] in told and told[names[t]].get(ref.path, 0) < n)
            if sources:
                moves[ref] = Move(sources, (), dict.fromkeys(behind, "its pod has not been told"))
    return moves


def _told(held: Listing, ref: Ref) -> dict[str, int]:
    try:
        return msgspec.json.decode(dig(held.own[ref].body, f"/data/{KEY}"), type=dict[str, int])
    except (KeyError, TypeError, msgspec.DecodeError):
        return {}
