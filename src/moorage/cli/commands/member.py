"""The command `moorage member`."""

from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.shared import options as flag

EXAMPLES = ("moorage member --cluster edge-1 --hub-kubeconfig hub.kubeconfig --context edge-1",)


def member(
    cluster: Annotated[str, typer.Option(metavar="NAME", help="The name of this cluster's Cluster on the hub.")],
    hub_kubeconfig: Annotated[Path, typer.Option(metavar="FILE", help="The credential that `moorage join` made.")],
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="The member's context. Default: the cluster of this pod.")
    ] = None,
    kubeconfig: flag.Kubeconfig = None,
    log_level: flag.LogLevel = flag.Level.INFO,
) -> None:
    """Run the agent of a member that pulls."""
    import asyncio
    import time

    from moorage.cli.shared.serving import until_stopped
    from moorage.fleet.pull.agent import Agent
    from moorage.fleet.pull.credential import CredentialKeeper, account_uid
    from moorage.fleet.pull.names import PREFIX, namespace_of
    from moorage.hub.logs import log_as_json
    from moorage.kube import config
    from moorage.kube.client import Client
    from moorage.kube.errors import ConfigError
    from moorage.kube.http import HttpTransport
    from moorage.kube.tasks import alongside

    # A current context may be any cluster, and may be another at the next start.
    own = config.Kubeconfig.load(kubeconfig)
    if not (context or kubeconfig) and own.current:
        raise typer.BadParameter("outside a pod, name the member's context", param_hint="--context")
    access, of_hub = own.access(context), config.reloading(hub_kubeconfig)

    def given() -> config.Access:
        if not of_hub().current:
            raise ConfigError(str(hub_kubeconfig), "it has no current context", "Make it with `moorage join`.")
        return of_hub().access()

    if given().namespace.startswith(PREFIX) and given().namespace != namespace_of(cluster):
        raise ConfigError(str(hub_kubeconfig), f"it is not for the Cluster {cluster}", "Check --cluster.")

    async def run() -> None:
        transport = HttpTransport(given())
        async with Client(transport) as hub, Client.to(access) as client:
            agent = Agent(cluster, hub, lambda: Client.to(access), time.time, lambda: account_uid(given()))
            keeper = CredentialKeeper(agent.hub, client, given=given, use=transport.use, now=time.time)
            await keeper.load()
            await alongside(agent.run(), [keeper.run()])

    log_as_json(log_level)
    asyncio.run(until_stopped(run()))
