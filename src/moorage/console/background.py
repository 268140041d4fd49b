"""Work that takes too long for a request. A page shows the last result, and gets the next when it asks again."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from cachetools import LRUCache

from moorage.kube.errors import KubeError
from moorage.kube.tasks import stop
from moorage.model.core.errors import MoorageError

T = TypeVar("T")
_MOST_RESULTS = 16
_PATIENCE_SECONDS = 0.8
# So that the work takes at most a fifth of a core.
_REST = 4


class NotYetError(MoorageError):
    pass


@dataclass
class _Job:
    task: "asyncio.Task[None] | None" = None
    version: Hashable = None
    result: Any = None
    has_ended: bool = False
    rests_until: float = 0


class Background:
    def __init__(self) -> None:
        self._jobs = LRUCache[Hashable, _Job](_MOST_RESULTS)
        self._tasks: set[asyncio.Task[None]] = set()

    async def get(self, key: Hashable, version: Hashable, work: Callable[[], Awaitable[T]], *, rest: float = 0) -> T:
        """It is done again once the `version` is another. Raises what the work raised, or NotYetError."""
        job, clock = self._jobs.setdefault(key, _Job()), asyncio.get_running_loop().time

        async def run() -> None:
            started = clock()
            try:
                job.result = await work()
            except (MoorageError, KubeError) as error:
                job.result = error
            job.has_ended, job.rests_until = True, clock() + max(rest, _REST * (clock() - started))

        if job.task is None or (job.task.done() and job.version != version and clock() >= job.rests_until):
            job.task, job.version = asyncio.create_task(run()), version
            self._tasks.add(job.task)
            job.task.add_done_callback(self._tasks.discard)
            await asyncio.wait([job.task], timeout=_PATIENCE_SECONDS)
        if job.task.done():
            job.task.result()
        if not job.has_ended:
            raise NotYetError("Moorage is working this out.")
        if isinstance(job.result, Exception):
            raise job.result.with_traceback(None)
        result: T = job.result
        return result

    async def close(self) -> None:
        await stop(list(self._tasks))
