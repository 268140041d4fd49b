"""The console's routes. Each page has its own address, and asks for itself again every second."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote, urlencode

from aiohttp import web

from moorage.console import what_if
from moorage.console.background import Background, NotYetError
from moorage.console.board import STATES, Board, WorkloadRow
from moorage.console.sources import Planned, Source
from moorage.hub.kinds import PLACEMENTS
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.model.api.placements import read_record
from moorage.model.api.rollout_requests import Action, ApprovalSpec, RequestSpec
from moorage.model.api.rollout_states import RolloutState
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import Ref
from moorage.model.core.units import format_duration
from moorage.report.page.rendering import environment, script
from moorage.report.rollouts import history_data
from moorage.service.rollouts import record_of, requested

T = TypeVar("T")
_PACKAGE = "moorage.console"
PAGE_ROWS = 100
# A second plan costs as much as the first, so its result stands for this long.
_SECOND_PLAN_SECONDS = 15
_ACTIONS: dict[str, Action] = {"pause": "Pause", "resume": "Resume", "retry": "Retry", "undo": "Undo"}
_ONLY_HERE = "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
Values = dict[str, Any]


class Viewer(NamedTuple):
    """`name` is of one who has signed in. `connect` reaches the hub with the viewer's own rights."""

    name: str = ""
    connect: Callable[[], Client] | None = None


class Gate(Protocol):
    async def __call__(self, request: web.Request) -> Viewer | web.Response:
        """A response is a refusal."""


class Maybe(NamedTuple):
    """A part of a page, or why that is missing."""

    value: Any = None
    problem: str = ""
    is_pending: bool = False


def _ago(now: int, moment: int) -> str:
    seconds = abs(now - moment)
    span = format_duration(seconds if seconds < 120 else seconds - seconds % 60)
    return f"{span} ago" if moment <= now else f"in {span}"


def respond(request: web.Request, base: str, template: str, values: Values, status: int = 200) -> web.Response:
    live, now = script(_PACKAGE, "live.js"), values.get("now") or int(time.time())

    def link(*steps: str, **query: object) -> str:
        given = {key: value for key, value in query.items() if value}
        return "/".join([base, *(quote(step, safe="") for step in steps or [""])]) + (
            f"?{urlencode(given)}" if given else ""
        )

    def link_to(ref: Ref) -> str:
        return link("workloads", ref.namespace or "-", ref.kind, ref.name)

    text = (
        environment(_PACKAGE)
        .get_template(f"templates/{template}.html")
        .render(
            {"viewer": Viewer(), "source": "", "section": "", "now": now} | values,
            script=live,
            link=link,
            link_to=link_to,
            query=request.query,
            states=STATES,
            ago=partial(_ago, now),
        )
    )
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{live.digest}'"
    headers = {
        "Content-Security-Policy": f"{policy}; {_ONLY_HERE}",
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "ETag": f'"{hashlib.sha256(text.encode()).hexdigest()[:20]}"',
    }
    if status == 200 and request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    return web.Response(status=status, text=text, content_type="text/html", headers=headers)


def check_origin(request: web.Request) -> None:
    """A browser says where a form came from. A proxy may have changed the Host, and leaves Sec-Fetch-Site alone."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin", "")
    if site != "same-origin" and (site or origin.partition("://")[2] != request.host):
        raise web.HTTPForbidden(text="this form did not come from the console\n")


class Console:
    def __init__(self, source: Source, base: str, gate: Gate, now: int | None = None) -> None:
        self._source, self._base, self._gate, self._now = source, base, gate, now
        self._background, self._one_plan = Background(), asyncio.Lock()

    def add_to(self, app: web.Application) -> None:
        pages: dict[str, tuple[str, Callable[[web.Request, Board], Awaitable[Values]]]] = {
            "": ("fleet", self._fleet),
            "/": ("fleet", self._fleet),
            "/clusters/{name}": ("cluster", self._cluster),
            "/workloads": ("workloads", self._workloads),
            "/workloads/{namespace}/{kind}/{name}": ("workload", self._workload),
            "/reservations": ("reservations", _nothing_more),
            "/shards": ("shards", _nothing_more),
            "/what-if": ("what_if", self._what_if),
        }
        app.add_routes(web.get(self._base + path, partial(self._show, *page)) for path, page in pages.items())
        app.add_routes([web.post(f"{self._base}/rollouts/{{namespace}}/{{placement}}", self._steer)])
        app.on_cleanup.append(self._close)

    async def _close(self, app: web.Application) -> None:
        await self._background.close()
        await self._source.close()

    async def _show(
        self, template: str, gather: Callable[[web.Request, Board], Awaitable[Values]], request: web.Request
    ) -> web.Response:
        if isinstance(viewer := await self._gate(request), web.Response):
            return viewer
        values: Values = {
            "viewer": viewer,
            "source": self._source.name,
            "section": template,
            "now": self._now or int(time.time()),
        }
        try:
            board = await self._source.board()
            return respond(request, self._base, template, values | {"board": board} | await gather(request, board))
        except (MoorageError, KubeError) as error:
            status = 404 if isinstance(error, _AbsentError) else 200 if isinstance(error, NotYetError) else 503
            return respond(request, self._base, "message", values | {"message": str(error), "back": ""}, status)

    async def _planned(self) -> Maybe:
        return await _maybe(self._source.planned())

    async def _second_plan(self, key: Hashable, work: Callable[[Planned], T]) -> T:
        planned = await self._source.planned()
        if planned.too_large:
            raise MoorageError(planned.too_large)

        async def run() -> T:
            async with self._one_plan:
                return await asyncio.to_thread(work, planned)

        return await self._background.get(key, id(planned.decision), run, rest=_SECOND_PLAN_SECONDS)

    async def _fleet(self, request: web.Request, board: Board) -> Values:
        planned = (await self._planned()).value
        usage = planned.decision.plan.usage if planned else ()
        return {"usage": {found.target: found for found in usage if found.target not in planned.unread}}

    async def _cluster(self, request: web.Request, board: Board) -> Values:
        name = request.match_info["name"]
        if (cluster := next((row for row in board.clusters if row.name == name), None)) is None:
            raise _AbsentError(f'no cluster is named "{name}"')
        return {"cluster": cluster, "rows": board.by_target.get(name, []), "planned": await self._planned()}

    async def _workloads(self, request: web.Request, board: Board) -> Values:
        query = request.query
        rows = board.by_state.get(query.get("state", ""), board.workloads)
        if target := query.get("target"):
            rows = [row for row in rows if target in row.targets]
        for word in query.get("q", "").lower().split():
            rows = [row for row in rows if word in str(row.ref).lower() or word in row.targets]
        pages, asked = max(1, -(-len(rows) // PAGE_ROWS)), query.get("page", "")[:9]
        page = min(max(1, int(asked)), pages) if asked.isascii() and asked.isdecimal() else 1
        return {
            "rows": rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS],
            "found": len(rows),
            "page": page,
            "pages": pages,
        }

    async def _workload(self, request: web.Request, board: Board) -> Values:
        namespace, kind, name = (request.match_info[key] for key in ("namespace", "kind", "name"))
        wanted = ("" if namespace == "-" else namespace, name, kind)
        if (row := next((row for row in board.workloads if row.ref[:3] == wanted), None)) is None:
            raise _AbsentError(f"there is no {kind} {namespace}/{name}")
        planned = await self._planned()
        placements = planned.value.decision.plan.placements if planned.value else ()
        placement = next((found for found in placements if found.workload == row.ref), None)
        key = row.ref, repr(placement)
        why = (
            await _maybe(self._second_plan(key, partial(what_if.explained, ref=row.ref)))
            if placement
            else planned._replace(value=None)
        )
        rollout = _rollout_of(row)
        return {
            "row": row,
            "placement": placement,
            "why": why,
            "unread": planned.value.unread if planned.value else {},
            "rollout": rollout,
            "history": history_data(rollout) if rollout else [],
            "moves": [move for move in board.moves if move.workload == row.ref],
        }

    async def _what_if(self, request: web.Request, board: Board) -> Values:
        query = request.query
        works: dict[str, Callable[[Planned], object]] = {
            "drain": partial(what_if.drained, name=query.get("cluster", "")),
            "lose": partial(what_if.lost, name=query.get("cluster", "")),
            "scale": partial(what_if.scaled, given=query.get("workload", ""), replicas=query.get("replicas", "")),
        }
        if (work := works.get(query.get("do", ""))) is None:
            return {"answer": None}
        planned = (await self._planned()).value
        return {
            "answer": await _maybe(self._second_plan(request.query_string, work)),
            "unread": planned.unread if planned else {},
        }

    async def _steer(self, request: web.Request) -> web.Response:
        check_origin(request)
        if isinstance(viewer := await self._gate(request), web.Response):
            return viewer
        form = {key: str(value) for key, value in (await request.post()).items()}
        action, back = form.get("action", ""), request.headers.get("Referer", f"{self._base}/")

        def ask(state: RolloutState, placement: str, user: str) -> ApprovalSpec | RequestSpec:
            if (form.get("id", ""), form.get("revision")) != (state.id, state.target):
                raise MoorageError("the rollout has changed since that page was shown. Nothing was done")
            if action == "approve":
                return ApprovalSpec(placement, state.id, form.get("stage", ""), user)
            return RequestSpec(placement, _ACTIONS[action], user, state.id)

        if viewer.connect is None or action not in ("approve", *_ACTIONS):
            raise web.HTTPBadRequest
        try:
            async with viewer.connect() as client:
                raw = await client.get(PLACEMENTS, request.match_info["namespace"], request.match_info["placement"])
                if raw is None:
                    raise MoorageError("its Placement is gone")
                ref = (await requested(client, record_of(raw), ask)).workload
        except (MoorageError, KubeError) as error:
            values = {"viewer": viewer, "source": self._source.name, "message": str(error), "back": back}
            return respond(request, self._base, "message", values, 409)
        raise web.HTTPSeeOther(
            "/".join([self._base, "workloads", *(quote(s) for s in (ref.namespace, ref.kind, ref.name))])
        )


class _AbsentError(MoorageError):
    pass


async def _nothing_more(request: web.Request, board: Board) -> Values:
    return {}


async def _maybe(work: Awaitable[object]) -> Maybe:
    try:
        return Maybe(await work)
    except (MoorageError, KubeError) as error:
        return Maybe(None, str(error), isinstance(error, NotYetError))


def _rollout_of(row: WorkloadRow) -> RolloutState | None:
    return read_record(row.placement).spec.rollout if row.placement else None
