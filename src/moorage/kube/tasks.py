"""Running coroutines side by side."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

T = TypeVar("T")


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """The first failure is raised as it is, after the other jobs have been stopped."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(tasks)


async def stop(tasks: Iterable["asyncio.Future[T]"]) -> None:
    running = [task for task in tasks if task.cancel()]
    if running:
        await asyncio.gather(*running, return_exceptions=True)


@asynccontextmanager
async def alongside(jobs: Iterable[Awaitable[object]]) -> AsyncIterator[None]:
    """Runs endless jobs for the length of a block."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        yield
    finally:
        await stop(tasks)
    for task in tasks:
        if not task.cancelled():
            task.result()


async def until(event: asyncio.Event, seconds: float) -> bool:
    """Waits for the event, for so long at most, and clears it. Says whether it came."""
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        return False
    event.clear()
    return True
