"""Reads and writes the hub's Placements. Each is written only over the version that was planned from."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from moorage.hub.cache.deletions import Deletions
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.slot_order import slot_change, turns
from moorage.hub.cache.store import Store
from moorage.hub.kinds import PLACEMENTS
from moorage.kube.client import Version
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import in_batches
from moorage.model.api.placements import WORKLOAD_NAMESPACE, Record, RecordSpec, record_name, unique_record_name
from moorage.model.core.annotations import FLEET
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import GROUP, HOME, Json, Ref
from moorage.model.core.units import format_time, parse_time

KIND = (GROUP, PLACEMENTS.kind)
# When a Placement was made for a workload that the hub had. It is the witness until a status is written.
MADE = "moorage.dev/made"
_MADE_WITHIN_SECONDS = 10


class Placements:
    def __init__(self, store: Store, check: Callable[[], None], now: Callable[[], float]) -> None:
        self._store, self._check, self._now = store, check, now
        self._records: dict[Ref, Record] = {}
        # The UID of each Placement whose workload this process has seen beside it.
        self._witnessed: dict[Ref, str] = {}
        self._writing: dict[Ref, Json | None] = {}
        # By workload, the Placements that are being written, or that a failed write may have changed all the same.
        self._in_doubt: dict[Ref, Ref] = {}
        self._is_stale = True

    def mark_stale(self) -> None:
        """Something has changed on the hub that this process did not write."""
        self._is_stale = True

    def reindex(self) -> dict[Ref, Record]:
        if not self._is_stale:
            return dict(self._records)
        self._is_stale = False
        earlier, self._records = {record.manifest.ref: record for record in self._records.values()}, {}
        for entry in sorted(self._store.of_kind(KIND), key=lambda entry: entry.manifest.ref):
            self._index(entry, earlier.get(entry.manifest.ref))
        self._witnessed = {ref: uid for ref, uid in self._witnessed.items() if ref in self._records}
        return dict(self._records)

    def _index(self, entry: Entry, earlier: Record | None = None) -> None:
        with suppress(FieldError, InvalidFieldsError):  # Its workload then starts from the copies that members hold.
            record = earlier if earlier and earlier.manifest.body == entry.manifest.body else _read(entry)
            if self._records.get(record.workload, record).manifest.ref == record.manifest.ref:
                self._records[record.workload] = record
                if self._store.find(record.workload):
                    self._witnessed[record.workload] = entry.uid

    def record(self, workload: Ref) -> Record | None:
        return self._records.get(workload)

    def is_declared(self, workload: Ref) -> bool:
        return self._store.find(workload) is not None

    def serves(self, namespace: str) -> bool:
        return namespace in self._store.namespaces

    def with_status(self) -> set[Ref]:
        return {ref for ref in self._records if (entry := self.entry(ref)) and entry.status}

    def entry(self, workload: Ref) -> Entry | None:
        return self._store.find(record.manifest.ref) if (record := self._records.get(workload)) else None

    def is_witnessed(self, workload: Ref, entry: Entry) -> bool:
        """A Placement that was restored from a backup has a new UID, and may have come back before its workload."""
        return entry.uid in (self._witnessed.get(workload), entry.status.get("witness")) or _is_as_made(entry)

    def is_as_written(self, ref: Ref, entry: Entry | None) -> bool:
        """Whether a change is only the echo of a write of this process."""
        spec = entry.manifest.body.get("spec") if entry else None
        return ref in self._writing and spec == self._writing[ref]

    async def save(self, wanted: Mapping[Ref, Json | None]) -> set[Ref]:
        """None deletes a record. Gives the workloads whose records could not be stored."""
        failed: set[Ref] = set()
        changes = {
            ref: slot_change(ref, old, body)
            for ref, body in wanted.items()
            if (body and body["spec"]) != ((old := self._records.get(ref)) and old.manifest.body["spec"])
        }

        async def save_one(ref: Ref) -> None:
            try:
                await self._save(ref, wanted[ref])
            except KubeError:
                self._is_stale = True
                failed.add(ref)

        for turn in turns(changes, failed):
            await in_batches(map(save_one, turn), at_once=min(16, len(turn)))
        return failed

    async def _save(self, ref: Ref, body: Json | None) -> None:
        old, client = self._records.get(ref), self._store.client
        own = old.manifest.ref if old else self._free_name(ref)
        for tries_left in (2, 1, 0):
            entry = self._store.find(own) if old else None
            if old and (entry is None or entry.manifest.body != old.manifest.body):
                raise KubeError("the record has changed")
            self._check()
            self._in_doubt[ref] = own
            try:
                if body is None and entry:
                    self._writing[own] = None
                    await client.delete(PLACEMENTS, own.namespace, own.name, Version(entry.uid, entry.version))
                    self._store.forget(own)
                    self._records.pop(ref, None)  # A plan may have indexed them anew meanwhile.
                elif body is not None:
                    self._writing[own] = body["spec"]
                    await (self._replace(entry, body) if entry else self._create(ref, own, body))
                self._in_doubt.pop(ref, None)
                return
            except ApiError as error:
                # Its status may have been written meanwhile.
                if error.status != 409 or not (old and tries_left and (now := await client.get(PLACEMENTS, *own[:2]))):
                    raise
                self._store.note(PLACEMENTS, now)
            finally:
                self._writing.pop(own, None)

    async def settle(self) -> None:
        """Reads what failed writes have left, since the watch may lag and a plan must not give that room away.

        Raises KubeError.
        """

        async def read(own: Ref) -> None:
            if raw := await self._store.client.get(PLACEMENTS, own.namespace, own.name):
                self._store.note(PLACEMENTS, raw)
            else:
                self._store.forget(own)

        ended = {ref: own for ref, own in self._in_doubt.items() if own not in self._writing}
        await in_batches(map(read, sorted(ended.values())), at_once=min(16, len(ended)))
        for ref in ended:
            self._in_doubt.pop(ref, None)
            self._is_stale = True

    def is_in_doubt(self, workload: Ref) -> bool:
        return workload in self._in_doubt

    async def _replace(self, entry: Entry, body: Json) -> None:
        metadata = entry.manifest.body["metadata"] | {"resourceVersion": entry.version}
        self._note(await self._store.client.replace(PLACEMENTS, body | {"metadata": metadata}))

    async def _create(self, workload: Ref, own: Ref, body: Json) -> None:
        """A workload that was deleted while it was being planned has been seen all the same."""
        metadata = {"namespace": own.namespace, "name": own.name, "labels": {FLEET: self._store.label}}
        annotations = {} if own.namespace == workload.namespace else {WORKLOAD_NAMESPACE: workload.namespace}
        if is_seen := self.is_declared(workload) or workload in self._store.just_deleted:
            annotations[MADE] = format_time(int(self._now()))
        metadata |= {"annotations": annotations} if annotations else {}
        entry = self._note(await self._store.client.create(PLACEMENTS, body | {"metadata": metadata}))
        if is_seen:
            self._witnessed[workload] = entry.uid

    def _note(self, raw: bytes) -> Entry:
        self._store.note(PLACEMENTS, raw)
        self._index(entry := Entry(PLACEMENTS, raw))
        return entry

    def _free_name(self, ref: Ref) -> Ref:
        if ref in self._store.contained and not self.serves(ref.namespace):
            return Ref(HOME, unique_record_name(ref), PLACEMENTS.kind, GROUP)
        plain = Ref(ref.namespace, record_name(ref), PLACEMENTS.kind, GROUP)
        if (entry := self._store.find(plain)) and entry.manifest.labels.get(FLEET) == self._store.label:
            with suppress(FieldError, InvalidFieldsError):
                if _read(entry).workload == ref:
                    raise KubeError("a record has been made since the plan")
        return plain._replace(name=unique_record_name(ref)) if entry or plain in self._writing else plain

    async def record_removals(self, deletions: Deletions) -> None:
        """Deleting a workload removes its copies. Its going with its namespace, its kind or its fleet does not."""
        self._store.just_deleted.clear()
        records = self._records.items()
        placed = [ref for ref, r in records if r.spec.entries and not (r.spec.removed or r.spec.tenant)]
        gone = await deletions.workloads_among(placed, self._has_witness)
        await self.save({ref: self._records[ref].with_spec(removed=True).manifest.body for ref in gone})

    def _has_witness(self, workload: Ref) -> bool:
        entry = self.entry(workload)
        return entry is not None and self.is_witnessed(workload, entry)


def _read(entry: Entry) -> Record:
    return Record(entry.manifest, decode(RecordSpec, entry.manifest.body.get("spec")))


def _is_as_made(entry: Entry) -> bool:
    """The hub dates a restored object anew. Clocks that differ only make the answer no."""
    made, created = entry.manifest.annotations.get(MADE), entry.manifest.body["metadata"].get("creationTimestamp")
    with suppress(FieldError):
        return bool(made) and abs(parse_time(created) - parse_time(made)) <= _MADE_WITHIN_SECONDS
    return False
