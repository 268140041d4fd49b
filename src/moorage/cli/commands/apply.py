"""The command `moorage apply`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import MoorageError, listed
from moorage.model.core.warnings import Warn

if TYPE_CHECKING:
    from moorage.delivery.change_sets import SyncPlan
    from moorage.fleet.apply.desired_state import Cause
    from moorage.fleet.apply.survey import Survey
    from moorage.report.summary import Report

EXAMPLES = (
    "moorage apply -f fleet.yaml -f apps/",
    "moorage apply -f fleet.yaml -f apps/ --drain eu-1",
    "moorage apply -f fleet.yaml -f apps/ --state prod.json --prune --yes --timeout 15m",
)
_INCOMPLETE = (Warn.NOT_SENT, Warn.SCALES_A_TENANT, Warn.UNSELECTED, Warn.ROLLOUT_UNDONE)
_DONE = {"create": ("+", "green"), "update": ("~", "yellow"), "delete": ("-", "red")}


def apply(
    files: flag.Files,
    namespace: flag.Namespace = "default",
    kubeconfig: flag.Kubeconfig = None,
    state: flag.State = flag.STATE,
    fleet: flag.Fleet = None,
    yes: flag.Yes = False,
    adopt: flag.Adopt = False,
    timeout: Annotated[
        int | None, flag.duration("How long to wait for readiness. Default: 5m, counted from the end of any rollout.")
    ] = None,
    now: flag.Now = None,
    prune: flag.Prune = False,
    rebalance: flag.Rebalance = False,
    max_moves: flag.MaxMoves = None,
    drain: flag.Drain = None,
    delete: flag.Delete = None,
    grow_only: flag.GrowOnly = False,
    fail_on: flag.FailOn = None,
    form: flag.Output = flag.Format.TABLE,
    is_live: Annotated[bool, typer.Option("--live", hidden=True)] = True,
) -> None:
    """Show the plan, ask, and carry it out on the clusters. Changes go in waves, and moves lose no replica."""
    import asyncio

    from moorage.cli.shared import presenting
    from moorage.fleet.apply.state_file import State, locked
    from moorage.fleet.apply.survey import Survey
    from moorage.fleet.observe.contact import members_of
    from moorage.manifests.reserved_pods import controller_notices
    from moorage.service import live, planning

    async def run() -> "Report":
        async with members_of(inputs, kubeconfig) as members:
            survey = Survey(members, State.read(state), for_writing=True)
            is_new = not survey.state.fleet
            with output.progress() as say:
                sync_plan, delivery = await live.sync_plan_of(
                    survey, inputs, options, say, fleet=fleet, adopt=adopt, delete=delete, namespace=namespace
                )
            delivery.notices += controller_notices(sync_plan.decision)
            report = planning.report_of(sync_plan.decision, delivery)
            presenting.present(report._replace(source=f"{listed(files, most=6)}, and the live clusters"), form)
            presenting.check_gates(report, sync_plan.decision.inputs, fail_on, then=". Nothing was changed.")
            if conflicts := sum(
                warning.reason in (Warn.OF_ANOTHER_FLEET, Warn.OF_NO_FLEET) for warning in report.warnings
            ):
                raise MoorageError(f"{conflicts} of the objects are somebody else's. Nothing was changed. See --adopt.")
            if is_new and prune and not fleet and any(change.action == "delete" for change in report.changes):
                raise MoorageError(
                    "--prune does not delete by a state that was only just rebuilt. Apply without it first."
                )
            await survey.rehearse(delivery)
            if report.changes and not yes:
                output.confirm()
            await _carry_out(sync_plan, survey, report, timeout)
            return report

    inputs, _ = planning.read(files, namespace, None, lambda doing: None)
    options = presenting.options_of(
        now, drain, prune=prune, rebalance=rebalance, grow_only=grow_only, max_moves=max_moves
    )
    with locked(state):
        presenting.finish(asyncio.run(run()), fail_on)


async def _carry_out(sync_plan: "SyncPlan", survey: "Survey", report: "Report", timeout: int | None) -> None:
    from moorage.delivery.steps import Stage, Step
    from moorage.fleet.apply.apply_run import ApplyRun, Unfinished
    from moorage.fleet.apply.desired_state import Cause

    made = Counter[str]()

    def done(target: str, step: Step) -> None:
        if step.verb in _DONE and not (step.stage is Stage.HOOK and step.is_made):
            made[step.verb] += 1
            output.tell(f"  {_DONE[step.verb][0]} {target}: {step.ref}", _DONE[step.verb][1])

    def told(entry: Unfinished) -> str:
        return ": ".join(str(part) for part in entry[:3] if part)

    approved = {(change.target, change.object) for change in report.changes if change.action == "delete"}
    # A rollback takes away what its rollout has brought, other than workloads.
    changing = {name for waves in report.waves.values() for wave in waves for name in wave.clusters}
    created = (c for c in report.changes if c.action == "create" and c.target in changing)
    approved |= {(c.target, c.object) for c in created if c.object not in sync_plan.decision.assignments}
    with output.progress() as say:

        def waiting(left: list[Unfinished]) -> None:
            say(f"{len(left)} to go. {told(left[0])}")

        run = ApplyRun(sync_plan, survey, approved, done, waiting, lambda text: output.tell(text, "bold"))
        unfinished = await run.run(timeout)
    output.warn(
        Warn.IN_USE.about(entry.object, message=told(entry)) for entry in unfinished if entry.cause is Cause.IN_USE
    )
    output.warn(
        Warn.RELEASE_HELD.about(entry.object, message=told(entry)) for entry in unfinished if entry.cause is Cause.HELD
    )
    excused = (Cause.IN_USE, Cause.HELD, Cause.STOPPED, *([Cause.WAITING] if timeout == 0 else []))
    faults = [entry for entry in unfinished if entry.cause not in excused]
    for entry in faults:
        output.tell(f"  ! {told(entry)}", "red")
    counts = ", ".join(f"{made[verb]} {verb}d" for verb in _DONE)
    stopped = [entry for entry in unfinished if entry.cause is Cause.STOPPED]
    for entry in stopped:
        output.tell(f"  ? {told(entry)}", "cyan")
    if any(entry.is_failed_rollout for entry in faults):
        raise MoorageError(f"a rollout has failed ({counts}). Change the inputs, or use `moorage rollout retry`.")
    if faults:
        raise MoorageError(f"the apply is not finished ({counts}). The next one goes on from here.")
    if stopped:
        output.tell(f"Applied: {counts}. Use `moorage rollout approve` or `resume`, and then apply again.", "bold")
        raise typer.Exit(5)
    output.tell(f"Applied: {counts}. {_outcome(report, {entry.cause for entry in unfinished})}", "bold")


def _outcome(report: "Report", causes: "set[Cause]") -> str:
    from moorage.fleet.apply.desired_state import Cause

    if Cause.WAITING in causes:
        return "Run it again to wait for the rest."
    if not report.plan.fits:
        return "What was placed is ready, but not all was."
    if Cause.HELD in causes or any(warning.reason in _INCOMPLETE for warning in report.warnings):
        return "What was sent is ready, but not all was: see the warnings."
    return "All is ready."
