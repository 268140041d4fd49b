"""Objects that were taken out of a bundle on purpose, or deleted with it, whether or not a controller saw them go.

Each bundle's objects are noted in a ConfigMap before any is sent. The note holds only while the bundle's namespace and
its CRD have the same UIDs, so a hub that is emptied or restored, or loses Moorage, deletes nothing.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

import msgspec

from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.notes import write_note
from moorage.hub.cache.store import Kind, Store
from moorage.hub.kinds import BUNDLED, OWN_KINDS
from moorage.kube.client import Version
from moorage.kube.discovery import CONFIG_MAPS
from moorage.kube.errors import KubeError
from moorage.model.api.bundles import BUNDLES
from moorage.model.core import catalog
from moorage.model.core.annotations import FLEET
from moorage.model.core.objects import GROUP, HOME, Ref, dig

# A creation may still be under way to a member when its object is deleted.
_LINGER_SECONDS = 3600
# What a ConfigMap can hold. The deletion of a further object leaves its copies running.
_MOST_BYTES = 900_000


class _Note(NamedTuple):
    bundle: Ref
    uids: str
    objects: tuple[Ref, ...]


class BundleNotes:
    def __init__(self, store: Store, bundles: Bundles, check: Callable[[], None]) -> None:
        self._store, self._bundles, self._check = store, bundles, check
        self._prefix = f"{BUNDLED}{store.label}."
        # By each bundle's own UID.
        self._uids: dict[str, str] = {}
        self._absent_since: dict[Ref, float] = {}
        bundles.noted = lambda: {bundle: note.objects for bundle, note in self._notes().items()}

    def _notes(self) -> dict[Ref, _Note]:
        notes = {}
        for entry in self._store.at_home(("", "ConfigMap")):
            if entry.manifest.ref.name.startswith(self._prefix):
                with suppress(msgspec.DecodeError):
                    note = msgspec.json.decode(str(dig(entry.manifest.body, "/data/note")), type=_Note)
                    notes[note.bundle] = note
        return notes

    def noted(self) -> set[Ref]:
        return {ref for note in self._notes().values() for ref in note.objects}

    def kinds(self) -> set[Kind]:
        """Members may hold copies of these, even if no bundle has such an object any more."""
        return {ref.type for ref in self.noted()}

    async def _fetch_uids(self, bundle: Ref) -> str:
        """Empty if one of them is gone, or going."""
        definition = Ref("", f"{OWN_KINDS[bundle.kind].resource.plural}.{GROUP}", catalog.CRD[1], catalog.CRD[0])
        holders = [
            await self._store.fetch_stored(ref)
            for ref in (definition, Ref("", bundle.namespace or HOME, "Namespace", ""))
        ]
        alive = [holder.uid for holder in holders if holder and not holder.is_deleting]
        return " ".join(alive) if len(alive) == len(holders) else ""

    async def note(self) -> None:
        """Raises KubeError."""
        store, notes, held = self._store, self._notes(), dict[Ref, set[Ref]]()
        for ref, inside in store.contained.items():
            if inside.holder.type in BUNDLES and ref.type not in catalog.PRECIOUS:
                held.setdefault(inside.holder, set()).add(ref)
        for bundle in sorted(held.keys() | notes.keys()):
            earlier, entry = notes.get(bundle), store.stored(bundle)
            uids = await self._current_uids(entry) if entry and bundle in held else earlier.uids if earlier else ""
            # What has moved to another bundle, or to the hub itself, is no longer this one's to take away.
            left = (
                {ref for ref in earlier.objects if not self._is_declared(ref)}
                if earlier and earlier.uids == uids
                else set()
            )
            refs = [*sorted(held.get(bundle, ())), *sorted(left)]
            sizes = accumulate(len(msgspec.json.encode(ref)) + 1 for ref in refs)
            objects = sorted(ref for ref, size in zip(refs, sizes, strict=True) if size < _MOST_BYTES)
            await self._write(earlier, _Note(bundle, uids, tuple(objects)))

    async def _current_uids(self, bundle: Entry) -> str:
        if not self._uids.get(bundle.uid):
            self._uids[bundle.uid] = await self._fetch_uids(bundle.manifest.ref)
        return self._uids[bundle.uid]

    def _is_declared(self, ref: Ref) -> bool:
        return ref in self._store.contained or self._store.of_fleet(ref) is not None

    async def _write(self, earlier: _Note | None, note: _Note) -> None:
        ref = Ref(HOME, f"{self._prefix}{note.bundle.digest}", "ConfigMap", "")
        if note.objects and note != earlier:
            await write_note(self._store, ref, {"note": msgspec.json.encode(note).decode()}, self._check)
        elif not note.objects and (entry := self._store.stored(ref)):
            self._check()
            await self._store.client.delete(CONFIG_MAPS, HOME, ref.name, Version(entry.uid, entry.version))
            self._store.forget(ref)

    async def among(self, refs: Iterable[Ref]) -> set[Ref]:
        """Those that a bundle had, and that the hub, asked now, has nowhere."""
        notes, gone = self._notes(), set[Ref]()
        absent = {ref for ref in refs if not self._is_declared(ref)} if notes else set()
        for note in notes.values():
            if lost := absent.intersection(note.objects):
                with suppress(KubeError):
                    if await self._is_trusted(note) and await self._bundles.are_as_unpacked(note.bundle.namespace):
                        gone |= {ref for ref in sorted(lost) if not await self._is_on_hub(ref)}
        return gone

    async def _is_trusted(self, note: _Note) -> bool:
        """Not if the bundle is still there, and has left the fleet or is refused."""
        store, namespace = self._store, note.bundle.namespace
        if (namespace and not store.reads_manifests(namespace)) or not note.uids:
            return False
        is_in_effect = store.stored(note.bundle) is None or self._bundles.is_accepted(note.bundle)
        return is_in_effect and note.uids == await self._fetch_uids(note.bundle)

    async def _is_on_hub(self, ref: Ref) -> bool:
        store = self._store
        if not store.caches(ref.type) or (ref.namespace and ref.namespace not in store.namespaces):
            return False
        entry = await store.fetch_stored(ref)
        return entry is not None and (bool(ref.namespace) or entry.manifest.labels.get(FLEET) == store.label)

    async def forget(self, present: Collection[Ref], now: float) -> None:
        """`present` is all that the hub has and that every member is known to hold. Raises KubeError."""
        self._absent_since = {ref: self._absent_since.get(ref, now) for ref in self.noted() if ref not in present}
        if over := {ref for ref, since in self._absent_since.items() if now - since > _LINGER_SECONDS}:
            for note in self._notes().values():
                await self._write(note, note._replace(objects=tuple(ref for ref in note.objects if ref not in over)))
