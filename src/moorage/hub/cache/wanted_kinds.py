"""The kinds that the controller reads beyond the usual ones."""

from collections.abc import Iterator, Mapping

from moorage.hub.cache.store import Kind, Store
from moorage.manifests import placeholders
from moorage.model.api.placements import Record
from moorage.model.api.reservations import RESERVATION
from moorage.model.core import catalog
from moorage.model.core.annotations import RESERVED
from moorage.model.core.objects import GROUP, Manifest, Ref, dig, dig_maps, group_of
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS


def wanted_kinds(store: Store) -> Iterator[Kind]:
    """Those on the hub that Moorage knows, or that the administrator names."""
    yield catalog.CRD
    for entry in store.of_kind(catalog.CRD):
        yield str(dig(entry.manifest.body, "/spec/group")), str(dig(entry.manifest.body, "/spec/names/kind"))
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


def member_kinds(objects: Mapping[Ref, Manifest], records: Mapping[Ref, Record]) -> set[Kind]:
    """Those that members may hold copies of."""
    sendable = (
        ref
        for ref, manifest in objects.items()
        if ref.group == GROUP or not catalog.is_cluster_made(manifest, objects, on_hub=True)
    )
    kinds = {ref.type for ref in (*sendable, *records)}
    is_reserving = RESERVATION in kinds or any(RESERVED in manifest.annotations for manifest in objects.values())
    clusters = (manifest for ref, manifest in objects.items() if ref.type == (GROUP, "Cluster"))
    if is_reserving and any(dig(cluster.body, "/spec/capacityBuffers") for cluster in clusters):
        kinds |= placeholders.BUFFER_KINDS
    return {kind for kind in kinds if kind[0] != GROUP} | (placeholders.KINDS if is_reserving else set())
