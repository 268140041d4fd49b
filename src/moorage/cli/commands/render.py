"""The command `moorage render`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from moorage.cli.shared import options as flag
from moorage.cli.shared import output

EXAMPLES = (
    "moorage render -f fleet.yaml -f apps/ --out rendered",
    "moorage render -f fleet.yaml -f apps/ --out rendered --drain eu-1 --grow-only",
    "moorage render -f fleet.yaml -f apps/ --out rendered --through canary",
)


def render(
    files: flag.Files,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write, and to start from.")],
    namespace: flag.Namespace = "default",
    against: flag.Against = None,
    is_live: flag.Live = False,
    kubeconfig: flag.Kubeconfig = None,
    now: flag.Now = None,
    prune: flag.Prune = False,
    rebalance: flag.Rebalance = False,
    max_moves: flag.MaxMoves = None,
    drain: flag.Drain = None,
    delete: flag.Delete = None,
    with_secrets: flag.WithSecrets = False,
    with_kustomizations: Annotated[
        bool, Option("--kustomize", help="List each cluster's files in a kustomization.yaml, from now on.")
    ] = False,
    grow_only: flag.GrowOnly = False,
    through: Annotated[
        str | None, Option(metavar="STAGE", help="Change only this stage and those before it. Later ones only scale.")
    ] = None,
    fail_on: flag.FailOn = None,
    form: flag.Output = flag.Format.TABLE,
) -> None:
    """Write each cluster's manifests to a folder, for Argo CD, Flux or kubectl."""
    from moorage.cli.shared import presenting
    from moorage.delivery.desired_objects import deliver
    from moorage.delivery.rollouts.folders import FolderRollouts
    from moorage.fleet.files.folder import Folder
    from moorage.manifests.placements import records_of
    from moorage.manifests.reserved_pods import controller_notices
    from moorage.report.gates import tripped
    from moorage.service import planning

    with output.progress() as say:
        inputs, start = planning.read(files, namespace, against or out, say, may_be_new=against is None)
        assert start is not None
        options = presenting.options_of(
            now, drain, prune=prune, rebalance=rebalance, grow_only=grow_only, max_moves=max_moves
        )
        options, named = planning.sparing(replace(options, with_nodes=True), delete, start.objects, namespace)
        decision = planning.run(planning.observe(inputs, kubeconfig, options, say) if is_live else inputs, options, say)
        delivery = deliver(decision, start.objects, with_secrets=with_secrets, delete=named)
        rollouts = FolderRollouts(decision, delivery, start.objects)
        delivery = delivery if through is None else rollouts.through(through)
        delivery.waves = rollouts.waves()
        delivery.notices += controller_notices(decision)
        report = planning.report_of(decision, delivery)
        if not tripped(fail_on or (), report, inputs.records):
            say("Writing")
            folder = start if against is None or against.resolve() == out.resolve() else Folder.read(out).fresh()
            folder.write(delivery, records_of(decision), with_kustomizations=with_kustomizations)
    presenting.present(report, form)
    presenting.check_gates(report, inputs, fail_on, then=". Nothing was written.")
    output.tell(f"Rendered to {out}")
    presenting.finish(report, fail_on)
