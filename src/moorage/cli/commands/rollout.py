"""The command `moorage rollout`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import MoorageError

if TYPE_CHECKING:
    from moorage.model.api.rollout_requests import Action, ApprovalSpec
    from moorage.model.api.rollout_states import RolloutState
    from moorage.service.rollouts import Ask, Seen

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Look at a workload's rollout and steer it: in apply's state file if there is one, and otherwise on a hub.",
)

Namespace = Annotated[str, typer.Option("-n", "--namespace", metavar="NAME", help="The workload's namespace.")]
State = Annotated[Path | None, typer.Option(metavar="FILE", help=f"The state file of apply. Default: {flag.STATE}.")]
Hub = Annotated[bool, typer.Option("--hub", help="Use the hub, even if there is a state file. --context implies it.")]


class _Place:
    """Where the rollouts are kept."""

    def __init__(self, state: Path | None, hub: bool, context: str | None, kubeconfig: Path | None) -> None:
        if state and (hub or context):
            raise typer.BadParameter("give either a state file or a hub", param_hint="--state")
        self.is_hub = hub or bool(context) or not (state or flag.STATE.exists())
        self._state, self._context, self._kubeconfig = state or flag.STATE, context, kubeconfig

    def read(self, workload: str, namespace: str, ask: "Ask | None" = None) -> "Seen":
        import asyncio

        from moorage.service import rollouts

        if self.is_hub:
            return asyncio.run(rollouts.on_hub(self._kubeconfig, self._context, workload, namespace, ask))
        return rollouts.in_state_file(self._state, workload, namespace, ask)

    def request(self, workload: str, namespace: str, ask: "Ask") -> None:
        from moorage.report.rollouts import status_lines

        output.show(status_lines(*self.read(workload, namespace, ask)))
        if not self.is_hub:
            output.tell("The next `moorage apply` acts on it.")


def _asking(action: "Action", revision: int | None = None) -> "Ask":
    from moorage.model.api.rollout_requests import RequestSpec

    return lambda state, placement, user: RequestSpec(placement, action, user, state.id, revision)


@app.command()
def status(
    workload: flag.Workload,
    namespace: Namespace = "default",
    state: State = None,
    hub: Hub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    form: flag.PlainOutput = flag.PlainFormat.TABLE,
) -> None:
    """Show how far its rollout has come. Exits with 1 if that has failed."""
    from moorage.report.rollouts import status_lines

    seen = _Place(state, hub, context, kubeconfig).read(workload, namespace)
    if form is flag.PlainFormat.TABLE:
        output.show(status_lines(*seen))
    else:
        approvals = [approval.body() for approval in seen.state.approvals]
        output.show_data(seen.summary | {"approvals": approvals}, as_yaml=form is flag.PlainFormat.YAML)
    if seen.state.failure:
        raise typer.Exit(1)


@app.command()
def history(
    workload: flag.Workload,
    namespace: Namespace = "default",
    state: State = None,
    hub: Hub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    form: flag.PlainOutput = flag.PlainFormat.TABLE,
) -> None:
    """List its last ten revisions."""
    from moorage.report.rollouts import history_data, history_lines

    seen = _Place(state, hub, context, kubeconfig).read(workload, namespace)
    if form is flag.PlainFormat.TABLE:
        output.show(history_lines(seen.state))
    else:
        output.show_data(history_data(seen.state), as_yaml=form is flag.PlainFormat.YAML)


@app.command()
def approve(
    workload: flag.Workload,
    revision: Annotated[
        int | None, typer.Option(metavar="N", help="Approve only if this is the revision that is rolling out.")
    ] = None,
    namespace: Namespace = "default",
    state: State = None,
    hub: Hub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
) -> None:
    """Let the rollout go on to the stage that waits. That holds for this revision alone."""
    from moorage.model.api.rollout_requests import ApprovalSpec

    def ask(rollout: "RolloutState", placement: str, user: str) -> "ApprovalSpec":
        number = rollout.note(rollout.target).number
        if not rollout.awaiting:
            raise MoorageError(f"no stage of {workload} waits for an approval: its rollout is {rollout.phase}")
        if revision not in (None, number):
            raise MoorageError(f"it is revision {number} that waits, not {revision}. Nothing was approved.")
        return ApprovalSpec(placement, rollout.id, rollout.awaiting, user)

    _Place(state, hub, context, kubeconfig).request(workload, namespace, ask)


def _add_request(action: "Action", meaning: str) -> None:
    @app.command(action.lower(), help=meaning)
    def request(
        workload: flag.Workload,
        namespace: Namespace = "default",
        state: State = None,
        hub: Hub = False,
        context: flag.Context = None,
        kubeconfig: flag.Kubeconfig = None,
    ) -> None:
        _Place(state, hub, context, kubeconfig).request(workload, namespace, _asking(action))


_add_request("Pause", "Start no further wave, of this change or a later one. A wave that fails is still rolled back.")
_add_request("Resume", "End a pause.")
_add_request("Retry", "Try a revision that has failed or was undone again, from its first wave.")


@app.command()
def undo(
    workload: flag.Workload,
    to: Annotated[int | None, typer.Option(metavar="REVISION", min=1, help="Default: the last good one.")] = None,
    namespace: Namespace = "default",
    state: State = None,
    hub: Hub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
) -> None:
    """Call off a rollout at once, or roll out an earlier revision. That stands until the inputs change."""
    _Place(state, hub, context, kubeconfig).request(workload, namespace, _asking("Undo", to))
