"""The controller's HTTP routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from moorage.hub.controller import Controller
from moorage.model.errors import MoorageError


def application(controller: Controller) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        """One that stands by is ready too, or a rolling update of two would never end."""
        is_ready = controller.elector.error is None
        return web.Response(status=200 if is_ready else 503, text="ok\n" if is_ready else "the hub does not answer\n")

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(controller.metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    return app


@asynccontextmanager
async def serving(app: web.Application, host: str, port: int, tls: SSLContext | None = None) -> AsyncIterator[int]:
    """Gives the port, which may have been left to chance with 0."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise MoorageError(
                f"cannot listen on {host}:{port}: {error.strerror}. Give another with --listen."
            ) from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
