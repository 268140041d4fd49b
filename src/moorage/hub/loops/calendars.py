"""Keeps the reservations' calendar feeds fetched, without holding up plans."""

import asyncio
from collections.abc import Callable, Collection

from moorage.fleet.observe.calendar_feeds import fetch
from moorage.hub.settings import Settings
from moorage.kube.tasks import in_batches, until


class Calendars:
    """`fetched` has, for each address, its calendar or why there is none."""

    def __init__(self, settings: Settings, changed: Callable[[], None]) -> None:
        self._settings, self._changed = settings, changed
        self.fetched: dict[str, bytes | str] = {}
        self._wanted: set[str] = set()
        self._wake = asyncio.Event()

    def want(self, addresses: Collection[str]) -> None:
        self._wanted = set(addresses)
        self.fetched = {address: found for address, found in self.fetched.items() if address in self._wanted}
        if self._wanted - self.fetched.keys():
            self._wake.set()

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        due = clock() + self._settings.calendar_seconds
        while True:
            await until(self._wake, max(0, due - clock()))
            addresses = self._wanted - self.fetched.keys()
            if clock() >= due:
                addresses, due = self._wanted, clock() + self._settings.calendar_seconds
            await in_batches(map(self._fetch, sorted(addresses)))

    async def _fetch(self, address: str) -> None:
        found = await fetch(address, lambda host: host.lower() in self._settings.calendar_hosts)
        if address in self._wanted and found != self.fetched.get(address):
            self.fetched[address] = found
            self._changed()
