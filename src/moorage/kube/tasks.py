"""Running coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """The first failure is raised as it is, after the other jobs have been stopped."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(tasks)


async def in_batches(jobs: Iterable[Awaitable[object]], *, at_once: int = 16) -> None:
    """Takes the next job only when one of so many is done, so that each sees the world as it is by then."""
    queue = iter(jobs)

    async def work() -> None:
        for job in queue:
            await job

    await together(work() for _ in range(at_once))


async def stop(tasks: Iterable["asyncio.Future[T]"]) -> None:
    running = [task for task in tasks if task.cancel()]
    if running:
        await asyncio.gather(*running, return_exceptions=True)


async def alongside(main: Awaitable[T], helpers: Iterable[Awaitable[object]]) -> T:
    """Runs endless helpers for as long as `main` takes. If one fails, so does the whole, at once."""
    first = asyncio.ensure_future(main)
    tasks: list[asyncio.Future[Any]] = [first, *map(asyncio.ensure_future, helpers)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
        return first.result()
    finally:
        await stop(tasks)


async def until(event: asyncio.Event, seconds: float) -> bool:
    """Waits for the event, for so long at most, and clears it. Says whether it came."""
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        return False
    event.clear()
    return True
