"""The desired states and reports on the hub, as the controller's cache has them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from moorage.fleet.pull.desired import Desired, DesiredEncoder, Header, header_of
from moorage.fleet.pull.names import DESIRED, REPORT, REPORT_PARTS, namespace_of
from moorage.fleet.pull.parts import Document, Parts, Stored, UnreadableError, data_of
from moorage.hub.cache.store import Store
from moorage.hub.pull.reports import status_in
from moorage.kube.discovery import CONFIG_MAPS, SECRETS, Resource
from moorage.model.core.objects import Ref


def desired_parts(store: Store, cluster: str) -> Parts:
    return _parts(store, SECRETS, namespace_of(cluster), DESIRED, 256)


def report_parts(store: Store, cluster: str) -> Parts:
    return _parts(store, CONFIG_MAPS, namespace_of(cluster), REPORT, REPORT_PARTS)


def _parts(store: Store, resource: Resource, namespace: str, head: str, most: int) -> Parts:
    def find(name: str) -> Stored | None:
        entry = store.stored(Ref(namespace, name, resource.kind, ""))
        return Stored(entry.version, data_of(entry.manifest.body)) if entry else None

    note = partial(store.note, resource)
    return Parts(store.client, resource, (namespace, head), find=find, note=note, label=namespace, most=most)


def stored_desired(parts: Parts) -> tuple[Document, Header]:
    """One that is damaged is like none."""
    with suppress(UnreadableError):
        if document := parts.read():
            return document, header_of(document)
    return Document(), Header()


async def release(store: Store, cluster: str, check: Callable[[], None]) -> None:
    """Tells the agent of a cluster that once pulled to do nothing more. It would put back what the hub now deletes.

    Raises KubeError.
    """
    parts = desired_parts(store, cluster)
    if not parts.exists:
        return
    header, held = stored_desired(parts)[1], 0
    with suppress(UnreadableError):
        if report := report_parts(store, cluster).read():
            held = status_in(report).generation
    if header.fleet or held > header.generation:
        await parts.write(DesiredEncoder()(Desired(Header(max(header.generation, held) + 1), (), {})), check)
    await parts.empty_unused(check)
