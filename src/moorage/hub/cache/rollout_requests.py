"""Reads the hub's RolloutApprovals and RolloutRequests, and deletes each once its Placement has taken it in."""

from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from typing import cast

from moorage.delivery.rollouts.history import Request
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.store import Store
from moorage.hub.kinds import OWN_KINDS, REQUEST_KINDS
from moorage.kube.client import Version
from moorage.kube.errors import KubeError
from moorage.model.api.placements import Record
from moorage.model.api.rollout_requests import ApprovalSpec, RequestSpec
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import GROUP, Ref, dig


def _entries(store: Store) -> list[Entry]:
    found = (entry for kind in REQUEST_KINDS for entry in store.of_kind((GROUP, kind)))
    return sorted(
        found, key=lambda entry: (dig(entry.manifest.body, "/metadata/creationTimestamp"), entry.manifest.ref)
    )


def requests_in(store: Store, records: Mapping[Ref, Record]) -> list[Request]:
    """Oldest first. One reaches only a Placement of its own namespace; otherwise its workload is itself."""
    entries, found = _entries(store), []
    workloads = {record.manifest.ref[:2]: ref for ref, record in records.items()} if entries else {}
    for entry in entries:
        ref = entry.manifest.ref
        with suppress(FieldError, InvalidFieldsError):
            spec = cast("ApprovalSpec | RequestSpec", decode(OWN_KINDS[ref.kind].spec, entry.manifest.body.get("spec")))
            found.append(Request(entry.uid, workloads.get((ref.namespace, spec.placement), ref), spec))
    return found


async def delete_handled(
    store: Store, requests: Iterable[Request], unrecorded: Container[str], check: Callable[[], None]
) -> None:
    """Not in the `unrecorded` namespaces, where some Placement could not be stored."""
    uids = {request.uid for request in requests}
    for entry in _entries(store) if uids else ():
        ref = entry.manifest.ref
        if entry.uid in uids and ref.namespace not in unrecorded:
            check()
            with suppress(KubeError):
                await store.client.delete(entry.resource, ref.namespace, ref.name, Version(entry.uid))
                store.forget(ref)
