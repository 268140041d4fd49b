"""Plans against live clusters and the state file."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict, Unpack

from moorage.delivery.change_sets import SyncPlan
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.release_sync import failed_runs
from moorage.engine.options import Options
from moorage.fleet.apply.state_file import State
from moorage.fleet.apply.survey import Survey
from moorage.fleet.observe.contact import members_of
from moorage.model.api.inputs import Inputs
from moorage.service import planning
from moorage.service.planning import Say


class Choices(TypedDict):
    fleet: str | None
    adopt: bool
    delete: Iterable[str] | None
    namespace: str


def starting_point(
    inputs: Inputs, kubeconfig: Path | None, state: Path, fleet: str | None, now: int, say: Say
) -> Inputs:
    async def run() -> Inputs:
        async with members_of(inputs, kubeconfig) as members:
            survey = Survey(members, State.read(state), for_writing=False)
            return await survey.starting_point(inputs, now, fleet=fleet, adopt=False)

    say("Reading the clusters")
    return asyncio.run(run())


async def sync_plan_of(
    survey: Survey, inputs: Inputs, options: Options, say: Say, **choices: Unpack[Choices]
) -> tuple[SyncPlan, Delivery]:
    start = await survey.starting_point(inputs, options.now, fleet=choices["fleet"], adopt=choices["adopt"])
    held = {name: inventory.seen_by_ref for name, inventory in survey.inventory().items()}
    options, named = planning.sparing(options, choices["delete"], held, choices["namespace"])
    sync_plan = SyncPlan(planning.run(start, options, say), survey.state.fleet, choices["adopt"], named)
    sync_plan.retry, sync_plan.revisions = failed_runs(survey.inventory()), dict(survey.state.revisions)
    return sync_plan, await survey.preview(sync_plan)


def preview(
    inputs: Inputs, kubeconfig: Path | None, state: Path, options: Options, say: Say, **choices: Unpack[Choices]
) -> tuple[SyncPlan, Delivery]:
    async def run() -> tuple[SyncPlan, Delivery]:
        async with members_of(inputs, kubeconfig) as members:
            return await sync_plan_of(
                Survey(members, State.read(state), for_writing=False), inputs, options, say, **choices
            )

    say("Reading the clusters")
    return asyncio.run(run())
