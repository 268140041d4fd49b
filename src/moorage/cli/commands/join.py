"""The command `moorage join`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output

EXAMPLES = (
    "moorage join edge-1 --context edge-1 --hub-context hub --image registry.example.com/moorage:0.1.0",
    "moorage join edge-1 --hub-context hub --print > agent.yaml",
    "moorage join edge-1 --hub-context hub --kubeconfig-out hub.kubeconfig",
)
_NAME = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"


def join(
    cluster: Annotated[str, typer.Argument(metavar="CLUSTER", help="The Cluster's name. It is made if it is new.")],
    context: Annotated[str | None, typer.Option(metavar="NAME", help="The member's context.")] = None,
    hub_context: Annotated[
        str | None, typer.Option(metavar="NAME", help="The hub's context. Default: the current one.")
    ] = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    hub_server: Annotated[
        str | None, typer.Option(metavar="URL", help="The hub's address as the member reaches it, if not as you do.")
    ] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The agent's image: the controller's.")] = None,
    all_kinds: Annotated[
        bool, typer.Option("--all-kinds", help="Give the agent every right, as charts with webhooks and roles need.")
    ] = False,
    only_print: Annotated[
        bool, typer.Option("--print", help="Prepare the hub, and write the member's YAML, which holds a token.")
    ] = False,
    kubeconfig_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Prepare the hub, and write only the agent's credential."),
    ] = None,
) -> None:
    """Add a member that pulls: its agent dials the hub, and the hub holds no credential for it."""
    import asyncio
    from contextlib import AsyncExitStack
    from importlib.metadata import version

    from moorage.install import agent_objects, joining
    from moorage.install.applying import MANAGER, apply_objects
    from moorage.kube.client import Client
    from moorage.kube.config import Kubeconfig
    from moorage.sources.yaml_writer import write_documents

    if len(cluster) > 253 or not re.fullmatch(_NAME, cluster):
        raise typer.BadParameter("use lower-case letters, digits, dashes and dots", param_hint="CLUSTER")
    if only_print and kubeconfig_out:
        raise typer.BadParameter("give --print or --kubeconfig-out, not both")
    installs = not (only_print or kubeconfig_out)
    if installs and not context:
        raise typer.BadParameter("name the member's context, or use --print", param_hint="--context")
    config = Kubeconfig.load(kubeconfig)
    if kubeconfig_out and any(kubeconfig_out.resolve() == Path(file).resolve() for file in config.files):
        raise typer.BadParameter("that is your own kubeconfig: name a new file", param_hint="--kubeconfig-out")
    server = joining.server_of(config.access(hub_context), hub_server)

    async def run() -> joining.Invitation:
        async with AsyncExitStack() as stack:
            hub = await stack.enter_async_context(Client.to(config.access(hub_context), manager=MANAGER))
            member = None
            if installs:
                member = await stack.enter_async_context(Client.to(config.access(context), manager=MANAGER))
            uid = await joining.cluster_uid(member) if member else ""
            invited = await joining.invite(hub, cluster, fleet, server, uid)
            name = image or f"moorage:{version('moorage')}"
            objects = agent_objects.on_member(cluster, invited.fleet, name, invited.kubeconfig, all_kinds=all_kinds)
            if member:
                await apply_objects(member, objects)
            elif kubeconfig_out:
                _write_private(kubeconfig_out, invited.kubeconfig)
            else:
                sys.stdout.write(write_documents(objects))
            if invited.was_pushed:
                await joining.switch_to_pull(hub, cluster)
            return invited

    invited, minutes = asyncio.run(run()), joining.FIRST_TOKEN_SECONDS // 60
    start = "Its agent is installed, and must start" if installs else "Start its agent"
    output.tell(f"The Cluster {cluster} pulls. {start} within {minutes} minutes, while its first token lasts.")
    if invited.was_pushed:
        output.tell("The hub no longer needs a credential for it. Revoke that once the Cluster is Ready.")
    if not kubeconfig_out and re.match(r"https://(localhost|127\.[0-9.]+|\[::1])([:/]|$)", server["server"]):
        output.tell(f"A pod cannot reach the hub at {server['server']}. Join again with --hub-server.")


def _write_private(path: Path, text: str) -> None:
    from moorage.model.core.errors import InputError, Problem

    try:
        path.touch(mode=0o600)
        if path.is_file():
            path.chmod(0o600)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        cause = f"cannot write it: {(error.strerror or '').lower()}"
        raise InputError([Problem(str(path), 0, "", cause, "Check the path and its permissions.")]) from None
