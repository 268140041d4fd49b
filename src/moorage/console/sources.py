"""Where the console's facts come from: a hub, or files. Methods raise MoorageError or KubeError."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from moorage.console.background import Background
from moorage.console.board import Board, board_of_hub, board_of_plan
from moorage.engine.cycle.planner import decide
from moorage.engine.decision import Decision
from moorage.engine.options import Options
from moorage.hub.reader import Reader
from moorage.hub.scheduling.full_plan import plan_fleet
from moorage.hub.settings import Settings
from moorage.hub.status.heartbeat import Heartbeat
from moorage.hub.status.listing import Listing
from moorage.kube.client import Client
from moorage.kube.discovery import discover
from moorage.kube.errors import KubeError
from moorage.kube.informer import Watches
from moorage.kube.tasks import stop
from moorage.manifests.placements import records_by_workload
from moorage.model.api.inputs import Inputs
from moorage.model.api.placements import read_record
from moorage.model.core.errors import MoorageError, listed
from moorage.model.core.objects import Json
from moorage.service import planning
from moorage.service.hub_plans import as_on_hub

_POLL_SECONDS = 0.5
_SILENCE_SECONDS = 3
# Watches end once nobody has looked for so long.
_IDLE_SECONDS = 300


class Planned(NamedTuple):
    """`inputs` have the Placements of what runs, so that a what-if starts from there."""

    decision: Decision
    inputs: Inputs
    # The clusters that could not be read for it, each with the cause.
    unread: dict[str, str] = {}
    # Why no second plan may be made, if none may.
    too_large: str = ""


class Source(Protocol):
    name: str

    async def board(self) -> Board: ...
    async def planned(self) -> Planned: ...
    async def close(self) -> None: ...


class Files:
    def __init__(self, files: Sequence[str], namespace: str, against: Path | None, now: int | None) -> None:
        self.name = listed([*files, *([str(against)] if against else [])], most=3)
        self._files, self._namespace, self._against, self._now = files, namespace, against, now
        self._background = Background()

    def _version(self) -> Hashable:
        given = [Path(name if Path(name).exists() else name.partition("=")[2] or name) for name in self._files]
        paths = (found for path in filter(None, (*given, self._against)) for found in (path, *path.rglob("*")))
        return hash(tuple((path, path.stat().st_mtime_ns) for path in paths if path.is_file())), int(time.time() // 60)

    def _read(self) -> tuple[Board, Planned]:
        inputs, _ = planning.read(self._files, self._namespace, self._against, lambda doing: None)
        decision = decide(inputs, Options(now=self._now or int(time.time()), with_nodes=True))
        records = {ref: read_record(body) for ref, body in records_by_workload(decision).items()}
        return board_of_plan(decision), Planned(decision, replace(inputs, records=records))

    async def _latest(self) -> tuple[Board, Planned]:
        version = await asyncio.to_thread(self._version)
        return await self._background.get("files", version, lambda: asyncio.to_thread(self._read))

    async def board(self) -> Board:
        return (await self._latest())[0]

    async def planned(self) -> Planned:
        return (await self._latest())[1]

    async def close(self) -> None:
        await self._background.close()


class Hub:
    """Its statuses are those that `moorage status` shows. Its plan is made here, from what the settings reach."""

    def __init__(self, client: Client, settings: Settings, name: str, namespace: str = "") -> None:
        self.name, self._client, self._settings, self._namespace = name, client, settings, namespace
        self._clock, self.background = asyncio.get_running_loop().time, Background()
        self._task: asyncio.Task[None] | None = None
        self._stack, self._is_started = AsyncExitStack(), asyncio.Event()
        self._listing: Listing | None = None
        self._reader: Reader | None = None
        self._doubt, self._is_paused, self._error = "", False, "it has not answered yet"
        self._heard_at = self._asked_at = self._clock()

    async def _follow(self) -> None:
        watches, heartbeat = Watches(), Heartbeat(self._client, self._settings.fleet)
        try:
            while self._clock() < self._asked_at + _IDLE_SECONDS:
                try:
                    listing = self._listing or await self._list()
                    self._is_paused, self._doubt = await listing.is_paused(), await heartbeat.doubt()
                    watches.keep(listing.informers.values())
                    self._listing, self._heard_at, self._error = listing, self._clock(), ""
                except KubeError as error:
                    self._error = str(error)
                self._is_started.set()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            self._listing = self._reader = None
            await watches.close()
            await self.background.close()
            await self._stack.aclose()
            self.background = Background()

    async def _list(self) -> Listing:
        listing = Listing(self._client, await discover(self._client.transport), self._settings.fleet, self._namespace)
        await listing.refresh()
        return listing

    async def board(self) -> Board:
        self._asked_at = self._clock()
        if self._task is None or self._task.done():
            self._is_started.clear()
            self._task = asyncio.create_task(self._follow())
        await self._is_started.wait()
        if (listing := self._listing) is None:
            raise MoorageError(f"the hub cannot be read: {self._error}")
        broken = next((str(informer.error) for informer in listing.informers.values() if informer.error), "")
        is_lost = self._error or broken or self._clock() > self._heard_at + _SILENCE_SECONDS
        doubt = (
            f"the hub does not answer, so all of this may be old ({self._error or broken or 'no reply'})"
            if is_lost
            else self._doubt
        )
        is_paused = self._is_paused and not is_lost

        def build(lists: dict[str, list[Json]]) -> Board:
            return board_of_hub(replace(listing.overview(lists, is_paused=is_paused), doubt=doubt))

        version = listing.changes, doubt, is_paused, int(time.time() // 60)
        return await self.background.get("board", version, lambda: asyncio.to_thread(build, listing.lists()))

    async def planned(self) -> Planned:
        async def plan() -> Planned:
            reader = self._reader = self._reader or await self._stack.enter_async_context(
                Reader(self._client, self._settings).opened()
            )
            full_plan = await asyncio.to_thread(plan_fleet, await reader.capture())
            decision = full_plan.sync_plan.decision
            return Planned(as_on_hub(decision, full_plan.faults), decision.inputs, reader.troubles())

        version = self._reader and self._reader.changes, int(time.time() // 60)
        return await self.background.get("plan", version, plan, rest=1)

    async def close(self) -> None:
        await stop([self._task] if self._task else [])
