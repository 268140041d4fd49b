"""Objects without pods that were deleted from the hub on purpose, whether or not a controller saw them go.

They have no Placement, so each namespace's are noted in a ConfigMap before any is sent. The note holds only for that
very namespace, by UID: a hub that was emptied has none, and one that was restored has new UIDs or an older note.
"""

from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from operator import itemgetter

from moorage.hub.cache.absence import were_deleted
from moorage.hub.cache.bundle_notes import BundleNotes
from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.notes import write_note
from moorage.hub.cache.store import Kind, Store
from moorage.hub.kinds import INVENTORY
from moorage.kube.client import Version
from moorage.kube.discovery import CONFIG_MAPS
from moorage.kube.tasks import together
from moorage.model.core import catalog
from moorage.model.core.objects import GROUP, HOME, Ref

# What a ConfigMap can hold. The deletion of a further object leaves its copies as leftovers.
_MOST_OBJECTS = 80_000
# A creation may still be under way to a member when its object is deleted.
_LINGER_SECONDS = 3600


# An object's kind, as a key of the ConfigMap, and the digest of its identity.
_Item = tuple[str, str]
_UID = "namespace-uid"


def _item(ref: Ref) -> _Item:
    return f"{ref.kind}.{ref.group}".rstrip("."), ref.digest


class Deletions:
    """Cluster-scoped objects are noted under the name and the UID of Moorage's own namespace."""

    def __init__(self, store: Store, bundles: Bundles, check: Callable[[], None]) -> None:
        self._store, self._bundles, self._check = store, bundles, check
        self._bundled = BundleNotes(store, bundles, check)
        self._home_uid = ""
        self._confirmed: set[Ref] = set()
        self._absent_since: dict[_Item, float] = {}

    def _ref(self, namespace: str) -> Ref:
        return Ref(HOME, f"{INVENTORY}{self._store.label}.{namespace or HOME}", "ConfigMap", "")

    def _uid(self, namespace: str) -> str:
        if not namespace:
            return self._home_uid
        entry = self._store.stored(Ref("", namespace, "Namespace", ""))
        return entry.uid if entry and namespace in self._store.namespaces else ""

    def _noted(self, namespace: str) -> set[_Item]:
        entry, uid = self._store.find(self._ref(namespace)), self._uid(namespace)
        data = dict(entry.manifest.body.get("data") or {}) if entry else {}
        if not uid or data.pop(_UID, None) != uid:
            return set()
        return {(kind, digest) for kind, digests in data.items() for digest in digests.split()}

    def kinds(self) -> set[Kind]:
        """Members may hold copies of these, even if the hub has no such object any more."""
        keys = (key for entry in self._entries() for key in entry.manifest.body.get("data") or () if key != _UID)
        return {(group, kind) for kind, _, group in (key.partition(".") for key in keys)} | self._bundled.kinds()

    async def note(self, refs: Iterable[Ref]) -> None:
        """Raises KubeError."""
        if not self._home_uid and (home := await self._store.fetch_stored(Ref("", HOME, "Namespace", ""))):
            self._home_uid = home.uid
        await self._bundled.note()
        bundled, items = self._bundled.noted(), dict[str, set[_Item]]()
        for ref in refs:
            if ref.group != GROUP and ref.type not in catalog.PRECIOUS:
                items.setdefault(ref.namespace, set()).add(_item(ref))
        moved = set(map(_item, bundled))
        await together(self._write(name, (found | self._noted(name)) - moved) for name, found in items.items())

    async def _write(self, namespace: str, items: set[_Item]) -> None:
        ref, uid = self._ref(namespace), self._uid(namespace)
        kept = sorted(items)[:_MOST_OBJECTS]
        if not uid or set(kept) == self._noted(namespace):
            return
        data = {kind: " ".join(digest for _, digest in same) for kind, same in groupby(kept, itemgetter(0))}
        await write_note(self._store, ref, data | {_UID: uid}, self._check)

    async def among(self, held: Collection[Ref]) -> frozenset[Ref]:
        """Of the objects that members hold: those that the hub had, and says that it has no more."""
        absent = self._absent(held)
        noted = {namespace: self._noted(namespace) for namespace in {ref.namespace for ref in absent}}
        absent = {ref for ref in absent if _item(ref) in noted[ref.namespace]}
        self._confirmed &= absent
        self._confirmed.update(await were_deleted(self._store, self._bundles, sorted(absent - self._confirmed)))
        return frozenset(self._confirmed | await self._bundled.among(held))

    async def workloads_among(self, placed: Collection[Ref], is_witnessed: Callable[[Ref], bool]) -> list[Ref]:
        """The same for workloads, whose Placements stand in for the note."""
        missing = sorted(filter(is_witnessed, self._absent(placed)))
        return [*await were_deleted(self._store, self._bundles, missing), *sorted(await self._bundled.among(placed))]

    def _absent(self, refs: Iterable[Ref]) -> set[Ref]:
        store = self._store
        absent = {ref for ref in refs if not store.find(ref) and store.watches(ref.type)}
        return absent - self._bundled.noted() if absent else absent

    async def forget(self, present: Collection[Ref], now: float) -> None:
        """`present` is all that the hub has and that every member is known to hold. Raises KubeError."""
        await self._bundled.forget(present, now)
        items = set(map(_item, present))
        noted = {namespace: self._noted(namespace) for namespace in ("", *self._store.namespaces)}
        absent = {item for found in noted.values() for item in found - items}
        self._absent_since = {item: self._absent_since.get(item, now) for item in absent}
        if over := {item for item, since in self._absent_since.items() if now - since > _LINGER_SECONDS}:
            await together(self._write(namespace, found - over) for namespace, found in noted.items())
        ours = {self._ref(namespace) for namespace in noted}
        await together(self._drop_if_gone(entry) for entry in self._entries() if entry.manifest.ref not in ours)

    def _entries(self) -> list[Entry]:
        prefix = f"{INVENTORY}{self._store.label}."
        return [entry for entry in self._store.at_home(("", "ConfigMap")) if entry.manifest.ref.name.startswith(prefix)]

    async def _drop_if_gone(self, entry: Entry) -> None:
        ref = entry.manifest.ref
        if await self._store.fetch_stored(Ref("", ref.name.rpartition(".")[2], "Namespace", "")) is None:
            self._check()
            await self._store.client.delete(CONFIG_MAPS, HOME, ref.name, Version(entry.uid, entry.version))
