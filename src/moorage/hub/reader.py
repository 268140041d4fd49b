"""Reads a hub and its members as the controller does, and writes nothing. For plans that are only shown."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from moorage.delivery.copies import Copy
from moorage.delivery.steps import Step
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.fleet.observe.prometheus import Checks
from moorage.hub.cache.arrivals import Arrivals
from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.deletions import Deletions
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.node_groups import NodeGroups
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.renames import Renames
from moorage.hub.cache.revisions import Revisions
from moorage.hub.cache.store import Store
from moorage.hub.loops.calendars import Calendars
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.loops.shards import ShardWatch
from moorage.hub.pull.member import PullingMember
from moorage.hub.scheduling.capturing import Capturer
from moorage.hub.scheduling.full_plan import Capture
from moorage.hub.settings import Settings
from moorage.kube.client import Client
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.informer import Key
from moorage.kube.tasks import stop, together
from moorage.model.core.objects import Ref


class _Unfetched(Mapping[str, bytes | str]):
    """The addresses come from a namespace's users, so a reader uses the windows that the controller has recorded."""

    def __getitem__(self, address: str) -> str:
        return "only the controller fetches it"

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def _refuse() -> None:
    raise KubeError("a reader of the hub writes nothing")


class Reader:
    """`changes` counts what the watches have brought."""

    def __init__(self, hub: Client, settings: Settings) -> None:
        self._settings, self.changes = settings, 0
        self.store = store = Store(hub, settings.fleet, self._hub_changed, lambda *release: self._changed())
        self._placements, bundles = Placements(store, _refuse, settings.now), Bundles(store)
        self.registry = ClusterRegistry(store, settings, self, DeliveryLoop(self, check=_refuse))
        self._shards = ShardWatch(self.registry, settings, _refuse, lambda is_big: self._changed())
        self._capturer = Capturer(
            settings=settings,
            store=store,
            placements=self._placements,
            registry=self.registry,
            shards=self._shards,
            calendars=Calendars(settings, self._changed),
            arrivals=Arrivals(),
            bundles=bundles,
            deletions=Deletions(store, bundles, _refuse),
            renames=Renames(store, _refuse),
            node_groups=NodeGroups(store, _refuse),
            revisions=Revisions(store, _refuse),
            checks=Checks(settings.now, self._changed, ask=settings.ask, is_allowed=lambda host: False),
            writes=False,
        )

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["Reader"]:
        """Raises KubeError."""
        shards = asyncio.create_task(self._shards.run())
        try:
            try:
                await self.store.open()
            except ApiError as error:
                if error.status != 403:
                    raise
                raise KubeError(
                    f"a plan of the whole fleet takes the right to list all that it holds: {error}"
                ) from None
            yield self
        finally:
            await stop([shards])
            await self.registry.close()
            await self.store.close()

    async def capture(self) -> Capture:
        """Raises KubeError."""
        while True:
            await self._capturer.refresh(has_planned=False)
            with suppress(TimeoutError):  # The controller does not wait for a cluster that it knows to be down.
                async with asyncio.timeout(self._settings.contact_seconds):
                    await together(found.tried.wait() for found in self.registry.connections.values())
            if capture := await self._capturer.capture({}, lambda: None):
                return replace(capture, calendars=_Unfetched())

    def troubles(self) -> dict[str, str]:
        return {name: found.trouble for name, found in self.registry.connections.items() if found.trouble}

    def _changed(self) -> None:
        self.changes += 1

    def _hub_changed(self, ref: Ref, old: Entry | None, new: Entry | None) -> None:
        self._placements.mark_stale()
        self._changed()

    def copy_changed(self, ref: Ref, old: Copy | None, new: Copy | None) -> None:
        self._changed()

    def fact_changed(self, kind: str, key: Key, old: Any, new: Any) -> None:
        if old != new:
            self._changed()

    def snapshot_changed(self, member: PullingMember) -> None:
        self._changed()

    def health_changed(self, name: str) -> None:
        self._changed()

    def step_done(self, target: str, step: Step) -> None: ...

    def step_stirred(self, step: Step) -> None: ...
