"""The command `moorage drill`."""

from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output

EXAMPLES = (
    "moorage drill -f fleet.yaml -f apps/ --lose cluster",
    "moorage drill -f fleet.yaml -f apps/ --live --lose topology.kubernetes.io/zone -o markdown",
    "moorage drill --hub --lose region",
)


def drill(
    lose: Annotated[
        str,
        typer.Option(
            metavar="LABEL|cluster", help="What to lose in turn: cluster, region, zone, or each value of a label."
        ),
    ],
    files: flag.OptionalFiles = None,
    namespace: flag.Namespace = "default",
    against: flag.Against = None,
    is_live: flag.Live = False,
    on_hub: flag.OnHub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    state: flag.State = flag.STATE,
    fleet: flag.Fleet = None,
    now: flag.Now = None,
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """Show what losing each region, zone or cluster would leave without a home. Writes nothing."""
    from moorage.cli.shared import presenting
    from moorage.cli.shared.starting import Source
    from moorage.engine.rehearsing import drill as rehearsing
    from moorage.report import rehearsals, summary
    from moorage.service import planning

    with output.progress() as say:
        options = presenting.options_of(now)
        source = Source(files or (), namespace, against, is_live, on_hub, context, kubeconfig, state, fleet)
        inputs, options, _ = source.start(options, say)
        plan, outcomes = rehearsing.drill(inputs, options, lose, planning.progress_to(say))
    output.warn(summary.shown_warnings(plan.warnings))
    if form is flag.Format.TABLE:
        output.show(rehearsals.drill_lines(outcomes, plan))
    elif form is flag.Format.MARKDOWN:
        print(rehearsals.drill_markdown(outcomes, plan), end="")
    elif form is flag.Format.HTML:
        from moorage.report.page import drill_page

        print(drill_page(outcomes, plan, options.now, source.told()), end="")
    else:
        output.show_data(rehearsals.drill_data(outcomes, plan), as_yaml=form is flag.Format.YAML)
    if not (plan.fits and all(outcome.is_survivable for outcome in outcomes)):
        raise typer.Exit(3)
