"""The command `moorage plan`."""

from moorage.cli.shared import options as flag
from moorage.cli.shared import output

EXAMPLES = (
    "moorage plan -f fleet.yaml -f apps/",
    "helm template shop ./chart | moorage plan -f fleet.yaml -f -",
    "moorage plan -f fleet.yaml -f apps/ --live",
    "moorage plan -f fleet.yaml -f apps/ --against rendered --drain eu-1",
    "moorage plan -f fleet.yaml -f apps/ --against rendered -o markdown --fail-on removal",
)


def plan(
    files: flag.Files,
    namespace: flag.Namespace = "default",
    against: flag.Against = None,
    is_live: flag.Live = False,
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
    from moorage.delivery.desired_objects import deliver, presumed_delivery
    from moorage.delivery.rollouts.folders import FolderRollouts
    from moorage.service import planning

    with output.progress() as say:
        inputs, folder = planning.read(files, namespace, against, say)
        options = presenting.options_of(
            now, drain, prune=prune, rebalance=rebalance, grow_only=grow_only, max_moves=max_moves
        )
        options = presenting.explaining(inputs, options, form)
        if is_live and not folder:
            from moorage.service import live

            sync_plan, delivery = live.preview(
                inputs, kubeconfig, state, options, say, fleet=fleet, adopt=adopt, delete=delete, namespace=namespace
            )
            decision = sync_plan.decision
        else:
            options, named = planning.sparing(options, delete, folder.objects if folder else {}, namespace)
            decision = planning.run(
                planning.observe(inputs, kubeconfig, options, say) if is_live else inputs, options, say
            )
            if folder:
                delivery = deliver(
                    decision, folder.objects, with_secrets=with_secrets or folder.has_secrets, delete=named
                )
                delivery.waves = FolderRollouts(decision, delivery, folder.objects).waves()
            else:
                delivery = presumed_delivery(decision)
        report = planning.report_of(decision, delivery)
        if form is flag.Format.HTML and not options.explain:
            from moorage.report.page import grounds

            say("Explaining")
            report = report._replace(explanations=grounds.retraced(decision), allowances=grounds.allowances(decision))
    presenting.present(report, form)
    presenting.check_gates(report, decision.inputs, fail_on)
    presenting.finish(report, fail_on)
