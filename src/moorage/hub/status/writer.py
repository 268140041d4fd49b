"""The status loop: writes the statuses and events that say something new."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from moorage.hub.cache.entries import Entry
from moorage.hub.cache.store import Store
from moorage.hub.settings import Settings
from moorage.hub.status.placement_status import Event, with_others_conditions
from moorage.kube.client import Version
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import in_batches, until
from moorage.model.api.bundles import BUNDLES
from moorage.model.core.objects import GROUP, Json, Manifest, Ref, dig
from moorage.model.core.units import format_time

EVENTS = Resource("v1", "Event", "events")
_log = logging.getLogger(__name__)
# Gathers the many changes of a rollout into few writes.
_GATHERING_SECONDS = 0.2
_RETRY_SECONDS = 2

# For an object that needs looking at: the hub's object that carries its status, that status, and the events to tell.
Report = tuple[Entry, Json, Iterable[tuple[Manifest, Event]]]


class StatusWriter:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        check: Callable[[], None],
        report: Callable[[Ref], Iterable[Report]],
        written: Callable[[], None],
        resumed: Callable[[str, str], None],
    ) -> None:
        """`written` hears when all that was to be looked at has been.

        `resumed` hears of each Helm release that may go on.
        """
        self._written, self._resumed = written, resumed
        self._refusals: set[str] = set()
        self._store, self._settings, self._check, self._report = store, settings, check, report
        self._stale: dict[Ref, None] = {}
        self._standing: dict[tuple[Ref, Event], Manifest | None] = {}
        self._wake = asyncio.Event()
        self._is_behind = False

    def look_at(self, refs: Iterable[Ref]) -> None:
        self._stale |= dict.fromkeys(refs)
        self._wake.set()

    def look_at_plan(self, refs: Iterable[Ref]) -> None:
        """Those that are being written now are of the plan before."""
        self._is_behind = True
        self.look_at(refs)

    def warn(self, standing: Iterable[tuple[Manifest, Event]]) -> None:
        """All the lasting faults that have no status to stand in. Each is told once."""
        self._standing = {(m.ref, event): self._standing.get((m.ref, event), m) for m, event in standing}
        self._wake.set()

    async def run(self) -> None:
        while True:
            await until(self._wake, _RETRY_SECONDS)
            await asyncio.sleep(_GATHERING_SECONDS)
            stale, self._stale = self._stale, {}
            self._is_behind = False
            await in_batches(map(self._write, stale), at_once=4)
            if not self._is_behind:
                self._written()
            for key, subject in list(self._standing.items()):
                if subject:
                    self._standing[key] = None
                    await self._tell(subject, key[1], once=True)

    async def _write(self, ref: Ref) -> None:
        for entry, own, events in self._report(ref):
            if entry.resource.group != GROUP:
                await self._write_summed(ref, entry, own)
            elif (status := with_others_conditions(own, entry.status)) != entry.status:
                await self._write_one(ref, entry, status, events)

    async def _write_summed(self, ref: Ref, entry: Entry, status: Json) -> None:
        """The Placement has the same news, so a refusal holds up nothing."""
        if status == {key: value for key, value in entry.status.items() if value or key in status}:
            return
        self._check()
        try:
            await self._patch(entry, status)
        except KubeError as error:
            if not isinstance(error, ApiError) or error.status not in (403, 404, 422):
                self._stale[ref], self._is_behind = None, True
            elif error.status != 404 and (kind := f"{error.status} {entry.resource.kind}") not in self._refusals:
                self._refusals.add(kind)
                _log.warning("cannot write the status of %s: %s. Run `moorage install`", entry.manifest.ref, error)
            return
        if (inside := self._store.contained.get(entry.manifest.ref)) and dig(
            status, "/conditions/0/reason"
        ) == "Deferred":
            self._resumed(inside.holder.namespace, inside.holder.name)

    async def _patch(self, entry: Entry, status: Json) -> None:
        ref, patch = entry.manifest.ref, {"status": dict.fromkeys(entry.status) | status}
        over = Version(entry.uid, entry.version)
        raw = await self._store.client.merge(entry.resource, ref.namespace, ref.name, patch, over, "status")
        self._store.note(entry.resource, raw)

    async def _write_one(self, ref: Ref, entry: Entry, status: Json, events: Iterable[tuple[Manifest, Event]]) -> None:
        body = entry.manifest.body
        self._check()
        try:
            if entry.manifest.ref.type in BUNDLES:  # It may be a megabyte.
                await self._patch(entry, status)
            else:
                updated = body | {"metadata": body["metadata"] | {"resourceVersion": entry.version}, "status": status}
                self._store.note(entry.resource, await self._store.client.replace(entry.resource, updated, "status"))
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                self._stale[ref], self._is_behind = None, True
            return
        for subject, event in events:
            await self._tell(subject, event)

    async def _tell(self, subject: Manifest, event: Event, *, once: bool = False) -> None:
        """An event is a courtesy: one that is lost is not tried again."""
        if (inside := self._store.contained.get(subject.ref)) and (holder := self._store.stored(inside.holder)):
            subject, event = holder.manifest, event._replace(message=f"{subject.ref}: {event.message}")
        ref, now, client = subject.ref, self._settings.now(), self._store.client
        uid, namespace = subject.body["metadata"].get("uid", ""), ref.namespace or "default"
        digest = hashlib.sha256(repr((uid, event, once or now)).encode()).hexdigest()[:16]
        name, time = f"{ref.name[:200].replace(':', '-').rstrip('.-')}.{digest}", format_time(int(now))
        about = {"apiVersion": subject.api_version, "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}
        body = {
            "metadata": {"namespace": namespace, "name": name},
            "involvedObject": about | {"uid": uid},
            "type": "Warning" if event.is_warning else "Normal",
            "reason": event.reason,
            "message": event.message[:1000],
            "source": {"component": "moorage"},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        }
        with suppress(KubeError):
            if not (once and await client.get(EVENTS, namespace, name)):
                self._check()
                level = logging.WARNING if event.is_warning else logging.INFO
                _log.log(level, event.message, extra={"reason": event.reason, "object": str(ref)})
                await client.create(EVENTS, body)
