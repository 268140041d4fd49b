"""The console at the controller's /view, for callers with a token of the hub."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from aiohttp import BasicAuth, web

from moorage.console.pages import Console, Viewer, check_origin, respond
from moorage.console.sources import Hub, Planned
from moorage.hub.controller import Controller
from moorage.hub.http.callers import Action, Callers
from moorage.hub.scheduling.placement_service import RefusedError
from moorage.kube.client import Client
from moorage.kube.config import User
from moorage.kube.errors import KubeError
from moorage.model.core.errors import MoorageError
from moorage.service.hub_plans import as_on_hub

_BASE, _COOKIE = "/view", "moorage-token"
# A second plan takes memory that a large fleet's controller may not have to spare.
_MOST_NODES_AND_WORKLOADS = 50_000
_TOO_LARGE = "this takes a second plan, which the controller of so large a fleet does not make. Use `moorage console`"


class _OfController(Hub):
    """The leader shows its own last plan. A replica that stands by reads the members itself while somebody looks."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller.hub, controller.settings, f"fleet {controller.settings.fleet}")
        self._controller = controller

    async def planned(self) -> Planned:
        board, term = await self.board(), self._controller.term
        is_large = len(board.workloads) + sum(row.nodes or 0 for row in board.clusters) > _MOST_NODES_AND_WORKLOADS
        if term and (full_plan := term.full_plan) and not term.scheduling.is_paused:
            decision = full_plan.sync_plan.decision
            shown = await self.background.get(
                "leader's", id(decision), lambda: asyncio.to_thread(as_on_hub, decision, full_plan.faults)
            )
            unread = {name: found.trouble for name, found in term.registry.connections.items() if found.trouble}
            return Planned(shown, shown.inputs, unread, _TOO_LARGE if is_large else "")
        if is_large:
            raise MoorageError(_TOO_LARGE)
        return await super().planned()


class _Tokens:
    """The cookie is the token itself, so every replica knows it, and it ends when the token does."""

    def __init__(self, controller: Controller, callers: Callers) -> None:
        self._access, self._callers = controller.settings.hub, callers

    async def _viewer(self, token: str) -> Viewer:
        """Raises RefusedError or KubeError."""
        user = await self._callers.identify(f"Bearer {token}")
        await self._callers.authorize(user, Action("list", "placements"))
        access = self._access and replace(self._access, user=User(token=token))
        return Viewer(user["username"], (lambda: Client.to(access)) if access else None)

    async def _or_refusal(self, request: web.Request, token: str) -> Viewer | web.Response:
        try:
            return await self._viewer(token) if token else _sign_in_page(request, "", 401)
        except RefusedError as error:
            return _sign_in_page(request, str(error), error.status)
        except KubeError:
            return _sign_in_page(request, "the hub does not answer, so it cannot check your token", 503)

    async def __call__(self, request: web.Request) -> Viewer | web.Response:
        header = request.headers.get("Authorization", "")
        token = header[7:] if header.lower().startswith("bearer ") else request.cookies.get(_COOKIE, "")
        with suppress(ValueError):
            token = token or (BasicAuth.decode(header).password if request.method == "GET" else "")
        return await self._or_refusal(request, token)

    async def sign_in(self, request: web.Request) -> web.Response:
        check_origin(request)
        token, then = str((await request.post()).get("token", "")).strip(), request.query.get("then", "")
        if isinstance(found := await self._or_refusal(request, token), web.Response):
            return found
        is_own = then.startswith(f"{_BASE}/") and then.isprintable() and not then.endswith(("/sign-in", "/sign-out"))
        response = web.Response(status=303, headers={"Location": then if is_own else f"{_BASE}/"})
        is_secure = request.secure or request.headers.get("Origin", "").startswith("https:")
        response.set_cookie(_COOKIE, token, path=_BASE, httponly=True, samesite="Strict", secure=is_secure)
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        check_origin(request)
        response = web.Response(status=303, headers={"Location": f"{_BASE}/"})
        response.del_cookie(_COOKIE, path=_BASE)
        return response


def _sign_in_page(request: web.Request, refusal: str, status: int) -> web.Response:
    then = request.path_qs if request.method == "GET" else request.query.get("then", "")
    return respond(request, _BASE, "sign_in", {"refusal": refusal, "is_forbidden": status == 403, "then": then}, status)


def add_view(app: web.Application, controller: Controller, callers: Callers) -> None:
    tokens = _Tokens(controller, callers)
    Console(_OfController(controller), _BASE, tokens).add_to(app)
    app.add_routes([web.post(f"{_BASE}/sign-in", tokens.sign_in), web.post(f"{_BASE}/sign-out", tokens.sign_out)])
