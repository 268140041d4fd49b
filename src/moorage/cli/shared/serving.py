"""Serves HTTP for the commands that run until they are stopped."""

import asyncio
import gc
import logging
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import typer
from aiohttp import web

from moorage.kube.tasks import alongside
from moorage.model.core.errors import MoorageError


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


@asynccontextmanager
async def serving(app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[int]:
    """Gives the port."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise MoorageError(f"cannot listen on {host}:{port}: {error.strerror}. Give another port.") from None
        logging.getLogger("moorage").info("listening", extra={"host": host, "port": runner.addresses[0][1]})
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def tls_context(
    certificate: Path | None, key: Path | None, client_authority: Path | None = None
) -> ssl.SSLContext | None:
    if bool(certificate) != bool(key):
        raise typer.BadParameter("give --tls-cert and --tls-key together")
    if certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password=b"")
        if client_authority:
            context.load_verify_locations(client_authority)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError:
        raise MoorageError(
            "cannot read the certificates and the key. They must be PEM files that belong together."
        ) from None
    return context
