"""The command `moorage install`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.objects import Json

EXAMPLES = (
    "moorage install --context hub --image registry.example.com/moorage:0.1.0",
    "moorage install --context eu-1 --member",
    "moorage install --print > moorage.yaml",
)


def install(
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="The controller's image, built from the Dockerfile.")
    ] = None,
    crds_only: Annotated[bool, typer.Option("--crds-only", help="Only the definitions of Moorage's kinds.")] = False,
    member: Annotated[bool, typer.Option("--member", help="On a member: only an account for the controller.")] = False,
    all_kinds: Annotated[
        bool, typer.Option("--all-kinds", help="With --member: every right, as charts with webhooks and roles need.")
    ] = False,
    only_print: Annotated[bool, typer.Option("--print", help="Write the YAML, and touch no cluster.")] = False,
) -> None:
    """Make a cluster a hub: the kinds, their access rules, the admission policies and the controller."""
    import asyncio
    from importlib.metadata import version

    from moorage.install import installation
    from moorage.install.definitions import definitions
    from moorage.sources.yaml_writer import write_documents

    if member and crds_only:
        raise typer.BadParameter("a member needs no definitions", param_hint="--crds-only")
    if all_kinds and not member:
        raise typer.BadParameter("it widens a member's account: add --member", param_hint="--all-kinds")
    objects = installation.member_objects(all_kinds=all_kinds) if member else definitions()
    if not (member or crds_only):
        objects = installation.hub_objects(fleet, image or f"moorage:{version('moorage')}")
    if only_print:
        sys.stdout.write(write_documents(objects))
    else:
        asyncio.run(_apply(objects, kubeconfig, context))
        output.tell(f"Installed {len(objects)} objects.")


async def _apply(objects: list[Json], kubeconfig: Path | None, context: str | None) -> None:
    from moorage.install.applying import MANAGER, apply_objects
    from moorage.kube.client import Client
    from moorage.kube.config import Kubeconfig

    async with Client.to(Kubeconfig.load(kubeconfig).access(context), manager=MANAGER) as client:
        await apply_objects(client, objects)
