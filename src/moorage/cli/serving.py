"""What the commands that run until they are stopped do alike."""

import asyncio
import gc
import signal
from collections.abc import Awaitable
from contextlib import suppress

import typer

from moorage.kube.tasks import alongside


def address(listen: str) -> tuple[str, int]:
    host, colon, port = listen.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and int(port[:6]) < 2**16):
        raise typer.BadParameter("write it like 127.0.0.1:8080", param_hint="--listen")
    return host.strip("[]") or "127.0.0.1", int(port)


async def until_stopped(job: Awaitable[None]) -> None:
    gc.set_threshold(20_000, 20, 20)  # What suits one plan would let garbage pile up here.
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    await alongside(stopped.wait(), [job])
