"""The kinds that the administrator has asked the controller to read, beyond the usual ones."""

from collections.abc import Iterator

from moorage.hub.store import Kind, Store
from moorage.model.builtin_kinds import BUILT_IN_KINDS
from moorage.model.objects import GROUP, dig_maps, group_of


def wanted_kinds(store: Store) -> Iterator[Kind]:
    for kind in BUILT_IN_KINDS.values():
        if "." in kind.group:
            yield kind.group, kind.kind
            yield from ((member.group, member.kind) for member in kind.members)
    for entry in store.of_kind((GROUP, "WorkloadKind")):
        for pointer in ("/spec", "/spec/members/*", "/spec/followers/*"):
            yield from (
                (found.get("group", ""), found.get("kind", "")) for found in dig_maps(entry.manifest.body, pointer)
            )
    for entry in store.of_kind((GROUP, "ClusterPlacementPolicy")):
        for found in dig_maps(entry.manifest.body, "/spec/select/*"):
            groups = [group_of(found["apiVersion"])] if found.get("apiVersion") else None
            yield from (k for k in store.served.preferred if k[1] == found.get("kind") and k[0] in (groups or [k[0]]))
