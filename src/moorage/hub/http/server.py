"""The controller's HTTP routes."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from moorage.hub.controller import Controller
from moorage.hub.http.callers import Callers
from moorage.hub.http.placing_api import MAX_BODY_BYTES, PlacingApi


def application(controller: Controller, callers: Callers) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        """One that stands by is ready too, or a rolling update of two would never end. ?leader asks for more."""
        is_ready = controller.elector.is_leader if "leader" in request.query else controller.elector.error is None
        return web.Response(status=200 if is_ready else 503, text="ok\n" if is_ready else "not ready\n")

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(controller.metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(PlacingApi(controller, callers).routes())
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", metrics)])
    return app
