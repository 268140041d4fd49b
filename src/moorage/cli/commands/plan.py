"""The command `moorage plan`."""

from typing import TYPE_CHECKING

from moorage.cli.shared import options as flag
from moorage.cli.shared import output

if TYPE_CHECKING:
    from moorage.engine.decision import Decision
    from moorage.engine.options import Options
    from moorage.report.summary import Report

EXAMPLES = (
    "moorage plan -f fleet.yaml -f apps/",
    "helm template shop ./chart | moorage plan -f fleet.yaml -f -",
    "moorage plan -f fleet.yaml -f apps/ --live",
    "moorage plan --hub -f apps/web.yaml",
    "moorage plan -f fleet.yaml -f apps/ --against rendered --drain eu-1",
    "moorage plan -f fleet.yaml -f apps/ --against rendered -o markdown --fail-on removal",
)


def plan(
    files: flag.OptionalFiles = None,
    namespace: flag.Namespace = "default",
    against: flag.Against = None,
    is_live: flag.Live = False,
    on_hub: flag.OnHub = False,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    state: flag.State = flag.STATE,
    fleet: flag.Fleet = None,
    adopt: flag.Adopt = False,
    now: flag.Now = None,
    prune: flag.Prune = False,
    rebalance: flag.Rebalance = False,
    max_moves: flag.MaxMoves = None,
    drain: flag.Drain = None,
    delete: flag.Delete = None,
    with_secrets: flag.WithSecrets = False,
    grow_only: flag.GrowOnly = False,
    fail_on: flag.FailOn = None,
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """Show where everything would run, and what that would change. Writes nothing."""
    from moorage.cli.shared import presenting
    from moorage.cli.shared.starting import Source
    from moorage.delivery.desired_objects import deliver, presumed_delivery
    from moorage.delivery.rollouts.folders import FolderRollouts
    from moorage.service import planning

    def on_the_hub(options: "Options") -> "tuple[Decision, Report]":
        inputs, options, hub = source.start(options, say)
        assert hub
        decision = planning.run(inputs, presenting.explaining(inputs, options, form), say)
        return decision, hub.report(decision)

    def from_files(options: "Options") -> "tuple[Decision, Report]":
        inputs, folder = planning.read(source.files, namespace, against, say)
        options = presenting.explaining(inputs, options, form)
        if is_live and not folder:
            from moorage.service import live

            sync_plan, delivery = live.preview(
                inputs, kubeconfig, state, options, say, fleet=fleet, adopt=adopt, delete=delete, namespace=namespace
            )
            return sync_plan.decision, planning.report_of(sync_plan.decision, delivery)
        options, named = planning.sparing(options, delete, folder.objects if folder else {}, namespace)
        decision = planning.run(planning.observe(inputs, kubeconfig, options, say) if is_live else inputs, options, say)
        if folder:
            delivery = deliver(decision, folder.objects, with_secrets=with_secrets or folder.has_secrets, delete=named)
            delivery.waves = FolderRollouts(decision, delivery, folder.objects).waves()
        else:
            delivery = presumed_delivery(decision)
        return decision, planning.report_of(decision, delivery)

    source = Source(files or (), namespace, against, is_live, on_hub, context, kubeconfig, state, fleet)
    source.check({"--delete": delete, "--adopt": adopt, "--grow-only": grow_only})
    chosen = presenting.options_of(
        now, drain, prune=prune, rebalance=rebalance, grow_only=grow_only, max_moves=max_moves
    )
    with output.progress() as say:
        decision, report = on_the_hub(chosen) if source.is_hub else from_files(chosen)
        if form is flag.Format.HTML and not decision.options.explain:
            from moorage.report.page import grounds

            say("Explaining")
            report = report._replace(explanations=grounds.retraced(decision), allowances=grounds.allowances(decision))
    presenting.present(report._replace(source=source.told()), form)
    presenting.check_gates(report, decision.inputs, fail_on)
    presenting.finish(report, fail_on)
