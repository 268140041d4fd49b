"""The command `moorage explain`."""

from dataclasses import replace
from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import InputError, MoorageError, Problem, suggest
from moorage.model.core.warnings import Warn

EXAMPLES = (
    "moorage explain Deployment/web -f fleet.yaml -f apps/",
    "moorage explain shop/deploy/web -f fleet.yaml -f apps/ --against rendered --target eu-1",
    "moorage explain Deployment/web -n shop --hub",
)


def explain(
    workload: flag.Workload,
    files: flag.OptionalFiles = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Show only this target.")] = None,
    namespace: flag.Namespace = "default",
    against: flag.Against = None,
    is_live: flag.Live = False,
    on_hub: flag.OnHub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    state: flag.State = flag.STATE,
    fleet: flag.Fleet = None,
    now: flag.Now = None,
    prune: flag.Prune = False,
    rebalance: flag.Rebalance = False,
    drain: flag.Drain = None,
    form: flag.PlainOutput = flag.PlainFormat.TABLE,
) -> None:
    """Show why one workload is where it is: the rule that set each target's count, and what would make the rest fit."""
    from moorage.cli.shared import presenting
    from moorage.cli.shared.starting import Source
    from moorage.report.data import explanation_data
    from moorage.report.explanation import explanation_lines
    from moorage.service import planning

    with output.progress() as say:
        options = presenting.options_of(now, drain, prune=prune, rebalance=rebalance)
        source = Source(files or (), namespace, against, is_live, on_hub, context, kubeconfig, state, fleet)
        inputs, options, _ = start = source.start(options, say)
        faults = start.hub.faults if start.hub else {}
        ref = planning.find(workload, {*inputs.workloads, *inputs.records, *faults}, namespace)
        decision = start.as_told(planning.run(inputs, replace(options, explain=frozenset([ref])), say))
    placement = next((found for found in decision.plan.placements if found.workload == ref), None)
    if placement is None and ref in faults:
        raise MoorageError(f"{ref} is {faults[ref].reason}: {faults[ref].message}")
    if placement is None:
        raise planning.unselected(inputs, ref)
    explanation = decision.explanations.get(ref)
    if explanation and target is not None:
        names = [verdict.target for verdict in explanation.verdicts]
        if target not in names:
            raise InputError(
                [Problem("--target", 0, "", f'"{target}" is no target for a {ref.kind}', suggest(target, names))]
            )
        explanation = explanation._replace(verdicts=(explanation.verdicts[names.index(target)],))
    if form is flag.PlainFormat.TABLE:
        output.warn(
            notice
            for notice in decision.plan.warnings
            if notice.reason in (Warn.NOT_OBSERVED, Warn.UNREACHABLE, Warn.NOT_OF_FLEET)
        )
        output.show(explanation_lines(placement, explanation))
    else:
        output.show_data(explanation_data(placement, explanation), as_yaml=form is flag.PlainFormat.YAML)
    if placement.unplaced or placement.stranded:
        raise typer.Exit(3)
