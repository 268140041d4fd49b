"""The command `moorage fit`."""

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import InputError, Problem

EXAMPLES = (
    "moorage fit Deployment/web -f fleet.yaml -f apps/",
    "moorage fit shop/sts/db -f fleet.yaml -f apps/ --live",
    "moorage fit Deployment/web -n shop --hub",
)


def fit(
    workload: flag.Workload,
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
    form: flag.PlainOutput = flag.PlainFormat.TABLE,
) -> None:
    """Show how many more replicas or instances of a workload fit, where, and what runs out first."""
    from moorage.cli.shared import presenting
    from moorage.cli.shared.starting import Source
    from moorage.engine.rehearsing import fitting
    from moorage.report import rehearsals, summary
    from moorage.service import planning

    with output.progress() as say:
        options = presenting.options_of(now)
        source = Source(files or (), namespace, against, is_live, on_hub, context, kubeconfig, state, fleet)
        inputs, options, _ = source.start(options, say)
        ref = planning.find(workload, inputs.workloads, namespace)
        if inputs.workloads[ref].is_daemon:
            cause = "it runs once on each node, so it has no count to raise"
            raise InputError([Problem("", 0, str(ref), cause, "`moorage plan` says whether it fits.")])
        plan, found = fitting.fit(inputs, options, ref, planning.progress_to(say))
        if found is None:
            raise planning.unselected(inputs, ref)
    output.warn(summary.shown_warnings(plan.warnings))
    if form is flag.PlainFormat.TABLE:
        output.show(rehearsals.fitting_lines(found))
    else:
        output.show_data(rehearsals.fitting_data(found), as_yaml=form is flag.PlainFormat.YAML)
