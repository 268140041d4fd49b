"""The command `moorage import`."""

import sys
from typing import Annotated

from typer import Exit, Option

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import InputError, Problem, listed
from moorage.model.core.warnings import Warn
from moorage.report.text import counted

EXAMPLES = (
    "moorage import -f karmada/ > policies.yaml",
    "kubectl get propagationpolicies,overridepolicies -A -o yaml | moorage import -f -",
)


def import_(
    files: flag.Files,
    namespace: Annotated[
        str, Option("-n", "--namespace", metavar="NAME", help="The namespace of policies that name none.")
    ] = "",
) -> None:
    """Convert Karmada's, KubeAdmiral's or Knative's policies. Exits 3 if something does not carry over."""
    from moorage.sources.files import Reading
    from moorage.sources.peers.conversion import convert
    from moorage.sources.yaml_writer import write_documents

    reading = Reading()
    for path in files:
        reading.add_path(path, namespace, lambda: sys.stdin.buffer)
    if reading.problems:
        raise InputError(reading.problems)
    result = convert(reading.documents)
    if not (result.policies or result.losses):
        remedy = "Give propagation or override policies, or Knative's scheduler ConfigMaps."
        raise InputError([Problem("-f", 0, "", "there is no policy of Karmada, KubeAdmiral or Knative", remedy)])
    sys.stdout.write(write_documents(result.policies))
    sys.stdout.flush()
    output.warn(reading.notices)
    if result.others:
        output.warn([Warn.NOT_A_POLICY.about(objects=listed(result.others))])
    for loss in result.losses:
        output.tell(str(loss))
    if result.losses:
        output.tell(f"Imported {len(result.policies)}, with {counted(len(result.losses), 'difference')}.", "bold")
        raise Exit(3)
