"""The commands `moorage drain`, `cordon`, `uncordon` and `rebalance`."""

from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import InputError, MoorageError, Problem, listed, suggest

if TYPE_CHECKING:
    from collections.abc import Sequence

    from moorage.model.core.selectors import Taint
    from moorage.service.hub_plans import Hub

EXAMPLES = {
    "drain": ("moorage drain eu-2", "moorage drain eu-2 --yes && moorage status --wait"),
    "cordon": ("moorage cordon eu-2",),
    "uncordon": ("moorage uncordon eu-2 && moorage rebalance",),
    "rebalance": ("moorage rebalance", "moorage rebalance Deployment/web -n shop --max-moves 2"),
}
Cluster = Annotated[str, typer.Argument(metavar="CLUSTER", help="The name of a Cluster on the hub.")]
_FOLLOW = "Follow it with `moorage status --wait`."


def drain(
    cluster: Cluster,
    yes: flag.Yes = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """On a hub: show what leaves a cluster, ask, and move it. Replacements are ready before anything is deleted."""
    from moorage.engine.inputs.rules import DRAIN
    from moorage.service.hub_plans import Hub

    _taint(Hub(kubeconfig, context, fleet), cluster, [DRAIN], [], f"is being drained. {_FOLLOW}", form, yes=yes)


def cordon(
    cluster: Cluster,
    yes: flag.Yes = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """On a hub: let a cluster keep what it has, and take nothing more."""
    from moorage.service.hub_changes import CORDON
    from moorage.service.hub_plans import Hub

    _taint(Hub(kubeconfig, context, fleet), cluster, [CORDON], [], "is cordoned.", form, yes=yes)


def uncordon(
    cluster: Cluster,
    yes: flag.Yes = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """On a hub: end a cordon or a drain. `rebalance` then gives the cluster its share back."""
    from moorage.engine.inputs.rules import DRAIN
    from moorage.service.hub_changes import CORDON
    from moorage.service.hub_plans import Hub

    then = "is uncordoned. `moorage rebalance` gives it its share back."
    _taint(Hub(kubeconfig, context, fleet), cluster, [], [CORDON, DRAIN], then, form, yes=yes)


def _taint(
    hub: "Hub",
    name: str,
    added: "Sequence[Taint]",
    removed: "Sequence[Taint]",
    then: str,
    form: flag.Format,
    *,
    yes: bool,
) -> None:
    import asyncio

    from moorage.cli.shared import presenting
    from moorage.model.core.objects import GROUP, dig
    from moorage.service import hub_changes, hub_plans, planning

    keys = {taint.key for taint in (*added, *removed)}
    with output.progress() as say:
        options = presenting.options_of(None)
        state = hub_plans.read_hub(hub, (), "default", options.now, say)
        clusters = {
            ref.name: found
            for ref, found in state.capture.objects.items()
            if ref.type == (GROUP, "Cluster") and dig(found.body, "/metadata/uid")
        }
        if name not in clusters:
            raise InputError([Problem("", 0, "", f'no Cluster is named "{name}"', suggest(name, clusters))])
        inputs = hub_plans.with_taints(state.inputs, name, lambda old: [*(t for t in old if t.key not in keys), *added])
        report = state.report(planning.run(inputs, state.under(options), say))
    presenting.present(report, form)
    taints = dig(clusters[name].body, "/spec/taints") or ()
    others = [taint["key"] for taint in taints if taint["key"] not in keys]
    if {taint["key"] for taint in taints} & keys == {taint.key for taint in added}:
        output.tell(f"{name} is as you ask already.")
    else:
        if not yes:
            output.confirm()
        asyncio.run(hub_changes.set_taints(hub, clusters[name], lambda taint: taint["key"] not in keys, added))
        output.tell(f"{name} {then}", "bold")
    if removed and others:
        output.tell(f"It still has taints that only an edit of the Cluster removes: {listed(others)}.", "yellow")
    presenting.finish(report, None)


def rebalance(
    workload: Annotated[
        str | None, typer.Argument(metavar="[KIND/NAME]", help="Only this workload, and its release.")
    ] = None,
    namespace: Annotated[str, typer.Option("-n", "--namespace", metavar="NAME", help="Only this namespace.")] = "",
    max_moves: flag.MaxMoves = None,
    yes: flag.Yes = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """On a hub: show how placed replicas would be divided anew, ask, and move them."""
    import asyncio

    from moorage.cli.shared import presenting
    from moorage.service import hub_changes, hub_plans, planning

    hub = hub_plans.Hub(kubeconfig, context, fleet)
    with output.progress() as say:
        options = presenting.options_of(None)
        state = hub_plans.read_hub(hub, (), "default", options.now, say)
        refs = [ref for ref in state.inputs.workloads if namespace in ("", ref.namespace)]
        refs = [planning.find(workload, refs, namespace)] if workload else refs
        decision, moves = hub_plans.rebalanced(state, state.under(options), refs, max_moves, say)
        report = state.report(decision)
    presenting.present(report, form)
    if not moves:
        output.tell("There is nothing to move.")
        return
    if not yes:
        output.confirm()
    changed = asyncio.run(
        hub_changes.ask_to_rebalance(hub, [(state.capture.records[ref], n) for ref, n in moves.items()])
    )
    if changed:
        names = listed([str(record.workload) for record in changed])
        raise MoorageError(f"these have changed since the plan, and were left out: {names}. Run it again.")
    output.tell(f"The controller is moving them. {_FOLLOW}", "bold")
