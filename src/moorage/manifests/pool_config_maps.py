"""Renders the ConfigMaps that tell a ShardPool's pods their Tenants."""

from collections.abc import Iterator

import msgspec

from moorage.engine.decision import Decision
from moorage.model.api.shard_pools import POOL
from moorage.model.api.targets import ShardSpec
from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Origin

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
