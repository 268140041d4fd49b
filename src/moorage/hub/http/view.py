"""Serves /view: the last full plan as a page."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from aiohttp import BasicAuth, web
from msgspec import structs

from moorage.engine.decision import Decision
from moorage.engine.result.plan import Placement, Usage
from moorage.hub.controller import Controller
from moorage.hub.http.callers import Action, Callers
from moorage.hub.scheduling.placement_service import RefusedError
from moorage.hub.status.placement_status import reason_on_hub
from moorage.hub.tenancy.grants import Fault
from moorage.kube.errors import KubeError
from moorage.model.core.objects import Ref
from moorage.model.core.warnings import Warn
from moorage.report.page import plan_page
from moorage.report.page.grounds import allowances, retraced
from moorage.report.summary import Report

# Verdicts take a second plan, whose memory a large fleet's controller may not have to spare.
_MOST_NODES_AND_WORKLOADS = 50_000


def _as_bearer(authorization: str) -> str:
    """A browser can send a token only as a password. It then resends it unasked, so no route that writes takes one."""
    with suppress(ValueError):
        return f"Bearer {BasicAuth.decode(authorization).password}"
    return authorization


class Situation(NamedTuple):
    """What the plan does not know. `troubles` are the clusters that do not answer now, and `age` is the plan's."""

    faults: Mapping[Ref, Fault] = {}
    troubles: Mapping[str, str] = {}
    age: int = 0
    is_paused: bool = False


def page_of(decision: Decision, shown: Situation) -> str:
    is_small = (
        sum(usage.max_nodes for usage in decision.plan.usage) + len(decision.plan.placements)
        <= _MOST_NODES_AND_WORKLOADS
    )
    explanations = retraced(decision) if is_small else {}

    def as_on_hub(placement: Placement) -> Placement:
        """The planner knows a workload that was set aside only by its record, as it does an orphan."""
        if fault := shown.faults.get(placement.workload):
            return structs.replace(placement, state="Held", reason=f"{fault.reason}: {fault.message}")
        return structs.replace(placement, reason=reason_on_hub(placement))

    def as_now(usage: Usage) -> Usage:
        if trouble := shown.troubles.get(usage.target):
            usage = usage._replace(note=f"not Ready: {trouble}")
        return usage if usage.age is None else usage._replace(age=None if trouble else usage.age + shown.age)

    plan = decision.plan
    plan = replace(plan, placements=tuple(map(as_on_hub, plan.placements)), usage=tuple(map(as_now, plan.usage)))
    warnings = [
        *plan.warnings,
        *([Warn.PAUSED.about()] if shown.is_paused else []),
    ]
    return plan_page(Report(plan, (), warnings, decision.options.now, explanations, allowances(decision)), is_live=True)


def view_route(controller: Controller, callers: Callers) -> web.RouteDef:
    one_at_a_time = asyncio.Lock()
    shown: tuple[object, ...] = ()
    page = ""

    async def view(request: web.Request) -> web.Response:
        nonlocal shown, page
        try:
            user = await callers.identify(_as_bearer(request.headers.get("Authorization", "")))
            await callers.authorize(user, Action("list", "placements"))
        except RefusedError as error:
            asking = {"WWW-Authenticate": 'Basic realm="A token of the hub as the password"'}
            return web.Response(status=error.status, text=f"{error}\n", headers=asking if error.status == 401 else {})
        except KubeError:
            return web.Response(status=503, text="the hub does not answer\n")
        if not ((term := controller.term) and term.full_plan):
            return web.Response(status=503, text="this replica does not lead, or has not planned yet\n")
        troubles = {
            name: connection.trouble for name, connection in term.registry.connections.items() if connection.trouble
        }
        minutes = (int(controller.settings.now()) - term.full_plan.sync_plan.decision.options.now) // 60
        decision, now = (
            term.full_plan.sync_plan.decision,
            Situation(term.full_plan.faults, troubles, 60 * minutes, term.scheduling.is_paused),
        )
        async with one_at_a_time:
            if not shown or shown[0] is not decision or shown[1] != now:
                page, shown = await asyncio.to_thread(page_of, decision, now), (decision, now)
            return web.Response(text=page, content_type="text/html", headers={"Cache-Control": "no-store"})

    return web.get("/view", view)
