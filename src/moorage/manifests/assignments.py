"""The ConfigMaps that tell a pool's pods their tenants. A replica is in the new one before it leaves the old."""

from collections.abc import Iterator, Mapping

import msgspec

from moorage.engine.decision import Decision
from moorage.manifests.copies import Inventory, Listing, listings
from moorage.manifests.moves import Move
from moorage.model import catalog
from moorage.model.objects import Manifest, Origin, Ref, dig
from moorage.model.shard_pools import POOL
from moorage.model.targets import ShardSpec

KEY = "assignments.json"


def mailboxes_of(decision: Decision) -> Iterator[tuple[str, Manifest]]:
    """Each with the cluster that it goes to."""
    resolver, mailboxes = decision.resolver, decision.inputs.mailboxes
    assigned: dict[str, dict[str, int]] = {name: {} for name in mailboxes}
    tenants = [p for p in decision.plan.placements if p.workload.type == catalog.TENANT] if mailboxes else []
    for placement in tenants:
        for name in placement.targets.keys() & assigned.keys():
            assigned[name][placement.workload.path] = placement.targets[name]
    for placement in tenants:
        for name in placement.retiring.keys() & assigned.keys():
            spec, here = resolver.targets[name].spec, assigned[name]
            room = (spec.capacity if isinstance(spec, ShardSpec) else 0) - sum(here.values())
            here[placement.workload.path] = here.get(placement.workload.path, 0) + max(
                0, min(placement.retiring[name], room)
            )
    for name, (cluster, ref) in mailboxes.items():
        labels = {POOL: resolver.targets[name].labels[POOL]}
        text = msgspec.json.encode(
            {tenant: count for tenant, count in assigned[name].items() if count}, order="sorted"
        ).decode()
        metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels}
        body = {"apiVersion": "v1", "kind": ref.kind, "metadata": metadata, "data": {KEY: text}}
        yield cluster, Manifest(ref, body, Origin(""))


def tenant_moves(decision: Decision, members: Mapping[str, Inventory]) -> dict[Ref, Move]:
    mailboxes = decision.inputs.mailboxes
    held = listings(members, [("", "ConfigMap")])
    told = {name: _told(held[cluster], ref) for name, (cluster, ref) in mailboxes.items() if cluster in held}
    moves = {}
    for ref, assignment in decision.assignments.items() if mailboxes else ():
        if assignment.for_shards and assignment.record and not assignment.paused:
            counts, surplus = (
                assignment.counts,
                assignment.surplus,
            )
            sources = frozenset(t for t in surplus if told.get(t, {}).get(ref.path, 0) > counts.get(t, 0))
            behind = (t for t, n in counts.items() if t in told and told[t].get(ref.path, 0) < n)
            if sources:
                moves[ref] = Move(sources, (), dict.fromkeys(behind, "its pod has not been told"))
    return moves


def _told(held: Listing, ref: Ref) -> dict[str, int]:
    try:
        return msgspec.json.decode(dig(held.own[ref].body, f"/data/{KEY}"), type=dict[str, int])
    except (KeyError, TypeError, msgspec.DecodeError):
        return {}
