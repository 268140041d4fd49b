"""The hub as its own fleet, for when no Cluster is declared."""

from collections.abc import Iterable

from moorage.engine.room.pools import GROUP_LABELS
from moorage.hub.store import origin_of
from moorage.model.objects import API_VERSION, GROUP, Manifest, Origin, Ref
from moorage.model.units import quantities
from moorage.sources.facts import NodeFact

LOCAL = "local"
# The autoscaler's ceiling is unknown, so reserved pods ask it for up to so many more nodes of each group.
_ASSUMED_ROOM = 1_000


def own_cluster(nodes: Iterable[NodeFact]) -> Manifest:
    groups: dict[str, list[NodeFact]] = {}
    for node in sorted(nodes):
        labels = dict(node.labels)
        if name := next((labels[key] for key in GROUP_LABELS if key in labels), None):
            groups.setdefault(name, []).append(node)
    described = [
        {
            "name": name,
            "maxNodes": len(members) + _ASSUMED_ROOM,
            "allocatable": quantities(members[0].allocatable),
            "taints": [
                dict(taint) for taint in members[0].taints if not dict(taint)["key"].startswith("node.kubernetes.io/")
            ],
        }
        for name, members in groups.items()
    ]
    ref, spec = Ref("", LOCAL, "Cluster", GROUP), {"connection": {"local": True}, "nodeGroups": described}
    body = {"apiVersion": API_VERSION, "kind": ref.kind, "metadata": {"name": LOCAL}, "spec": spec}
    return Manifest(ref, body, Origin(origin_of(ref)))
