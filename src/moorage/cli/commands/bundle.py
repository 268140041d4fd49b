"""The command `moorage bundle`."""

import re
import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import InputError, Problem
from moorage.model.core.warnings import Warn

if TYPE_CHECKING:
    from moorage.model.core.objects import Manifest

EXAMPLES = (
    "helm template shop ./chart -n shop | moorage bundle shop -n shop -f - | kubectl apply --server-side -f -",
    "moorage bundle ingress -f manifests/ > hub/ingress.yaml",
)


def bundle(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The bundle's name.")],
    files: flag.Files,
    namespace: flag.Namespace = "default",
    is_cluster_wide: Annotated[
        bool, typer.Option("--cluster-wide", help="Make a ClusterBundle, even if one namespace has all the objects.")
    ] = False,
    fleet: flag.HubFleet = "default",
) -> None:
    """Print manifests as a Bundle, which a hub holds as inert data and sends on. Touches no cluster."""
    from moorage.engine.plugins.registry import configure
    from moorage.hub.kinds import fleet_label
    from moorage.model.api.bundles import BUNDLE, CLUSTER_BUNDLE
    from moorage.model.api.inputs import assemble
    from moorage.model.core.annotations import FLEET
    from moorage.model.core.objects import GROUP, Ref
    from moorage.report.text import counted
    from moorage.sources.bundles import pack
    from moorage.sources.manifests import read_manifests
    from moorage.sources.scopes import unscoped_among
    from moorage.sources.yaml_writer import write_documents

    if not re.fullmatch("[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?", name):
        raise typer.BadParameter("use at most 63 lower-case letters, digits and dashes", param_hint="NAME")
    read = read_manifests(files, namespace)
    inputs, invalid = assemble(read.manifests, check_policy=configure)
    beside = [manifest.body for manifest in read.manifests if manifest.ref.group == GROUP]
    inside = _as_one_release([manifest for manifest in read.manifests if manifest.ref.group != GROUP], name)
    # An empty bundle would delete all that the last one held.
    empty = (
        [] if inside or read.problems else [Problem("", 0, "", "there is nothing to bundle", "Check what -f names.")]
    )
    unread = [
        Problem("", 0, "", n.message, "Write it again, or delete it.")
        for n in read.notices
        if n.reason is Warn.EMPTY_FILE
    ]
    if problems := read.problems + invalid + empty + unread:
        raise InputError(problems)
    homes = {manifest.ref.namespace for manifest in inside}
    home = homes.pop() if len(homes) == 1 and not is_cluster_wide else ""
    ref = Ref(home, name, (BUNDLE if home else CLUSTER_BUNDLE)[1], GROUP)
    objects = pack(ref, inside, {} if home else {FLEET: fleet_label(fleet)})
    unscoped = (
        Warn.UNKNOWN_SCOPE.about(f"{kind}.{group}") for group, kind in sorted(unscoped_among(read.scopes, inputs))
    )
    output.warn([*read.notices, *unscoped])
    sys.stdout.write(write_documents([*beside, *objects]))
    output.tell(f"{ref}: {counted(len(inside), 'object')} in {counted(len(objects), 'part')}.")


def _as_one_release(manifests: "list[Manifest]", name: str) -> "list[Manifest]":
    """Charts leave their release label off some objects, such as CRDs, which would then go nowhere."""
    from moorage.model.core import catalog
    from moorage.model.core.objects import Manifest, with_value
    from moorage.model.core.releases import INSTANCE, instance_of

    names = Counter(filter(None, map(instance_of, manifests)))
    release = name if name in names or not names else names.most_common(1)[0][0]
    return [
        manifest
        if instance_of(manifest) or manifest.ref.type == catalog.NAMESPACE
        else Manifest(
            manifest.ref,
            with_value(manifest.body, "/metadata/labels", manifest.labels | {INSTANCE: release}),
            manifest.origin,
        )
        for manifest in manifests
    ]
