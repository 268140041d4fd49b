"""The scheduling loop's queue: the objects that have changed, and when the next full plan is due."""

import asyncio
from collections.abc import Callable

from moorage.kube.tasks import until
from moorage.model.core.objects import Ref

# A whole plan waits this many times as long as the last one took, so that a large fleet is not planned without pause.
PROMPT, LEISURELY = 3, 20
_LEAST_WAIT = {PROMPT: 0.02, LEISURELY: 1.0}


class WorkQueue:
    """`touched` objects are new or changed. If nothing else on the hub is, amending may do for now."""

    def __init__(self, resync_seconds: float, begun: Callable[[], None]) -> None:
        self._clock, self._resync_seconds = asyncio.get_running_loop().time, resync_seconds
        self._wake, self._begun = asyncio.Event(), begun
        self._due = self._ended = self._took = 0.0
        self.touched: dict[Ref, None] = {}
        self.may_amend = False

    def touch(self, ref: Ref) -> None:
        self.touched[ref] = None
        self._wake.set()

    def take_touched(self) -> dict[Ref, None]:
        touched, self.touched = self.touched, {}
        return touched

    def upset(self) -> None:
        """Something has changed that no amendment takes in."""
        self.may_amend = False
        self.ask(PROMPT)

    def ask(self, pace: int) -> None:
        self.ask_at(max(self._clock() + _LEAST_WAIT[pace], self._ended + pace * self._took))

    def ask_at(self, moment: float) -> None:
        if moment < self._due:
            self._due = moment
            self._wake.set()

    async def next_is_full(self) -> bool:
        while (left := self._due - self._clock()) > 0:
            if self.touched and self.may_amend:
                return False
            if self.touched:
                self.ask(PROMPT)
            await until(self._wake, left)
        return True

    def begin(self) -> None:
        """Called as the world is captured: whatever comes later is news again."""
        self.touched, self.may_amend, self._due = {}, True, float("inf")
        self._begun()

    def end(self, took: float) -> None:
        self._ended, self._took = self._clock(), took
        resync = self._ended + max(self._resync_seconds, LEISURELY * took)
        self._due = min(max(self._due, self._ended + took), resync)
