"""The command `moorage agent`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.shared import options as flag

EXAMPLES = (
    "moorage agent --count core.kcp.io/v1alpha1/LogicalCluster --tls-cert tls.crt --tls-key tls.key --client-ca ca.crt",
    "moorage agent --count v1/Namespace --publish example.com/v1/Cell/s-1 --publish-path /status/used",
)
_KIND = r"((?:[a-z0-9.-]+/)?v[a-z0-9]+)/([A-Z][A-Za-z0-9]*)"


def agent(
    count: Annotated[str, typer.Option(metavar="API-VERSION/KIND", help="The objects to count.")],
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="The shard's context. Default: the current one.")
    ] = None,
    kubeconfig: flag.Kubeconfig = None,
    listen: flag.Listen = "127.0.0.1:8443",
    tls_cert: flag.TlsCert = None,
    tls_key: flag.TlsKey = None,
    client_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only holders of its certificates are answered.")
    ] = None,
    publish: Annotated[
        str | None,
        typer.Option(metavar="API-VERSION/KIND/[NAMESPACE/]NAME", help="Write the count to this object's status."),
    ] = None,
    publish_path: Annotated[str, typer.Option(metavar="POINTER", help="The field.")] = "/status/used/workspaces",
    publish_context: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where that object is. Default: --context.")
    ] = None,
    publish_every: Annotated[int, flag.duration("The least time between two writes.")] = flag.seconds("5s"),
) -> None:
    """Count a shard's objects, and serve or publish the number."""
    import asyncio
    from contextlib import AsyncExitStack

    from moorage.cli.shared.serving import address, serving, tls_context, until_stopped
    from moorage.fleet.shards.agent import Agent, Field
    from moorage.hub.logs import log_as_json
    from moorage.kube.client import Client
    from moorage.kube.config import Kubeconfig

    counted, named = re.fullmatch(_KIND, count), re.fullmatch(f"{_KIND}/(?:([^/]+)/)?([^/]+)", publish or "")
    if not counted or (publish and not named):
        raise typer.BadParameter("write --count like apps/v1/Deployment, and --publish like example.com/v1/Cell/NAME")
    if not publish_path.startswith("/status/") or publish_every < 1:
        raise typer.BadParameter("--publish-path must start with /status/, and --publish-every be 1s or more")
    if bool(tls_cert) != bool(client_ca) or not (client_ca or publish):
        raise typer.BadParameter("give --tls-cert, --tls-key and --client-ca to serve the count, or --publish, or both")
    tls, config, (host, port) = tls_context(tls_cert, tls_key, client_ca), Kubeconfig.load(kubeconfig), address(listen)

    async def run() -> None:
        async with AsyncExitStack() as stack:
            running = Agent(Client.to(config.access(context)), counted[1], counted[2])
            stack.push_async_callback(running.index.close)
            await running.index.read()
            if tls:
                await stack.enter_async_context(serving(running.application(), host, port, tls))
            if not named:
                return await until_stopped(asyncio.Future())
            client = await stack.enter_async_context(Client.to(config.access(publish_context or context)))
            field = Field(named[1], named[2], named[3] or "", named[4], publish_path)
            return await until_stopped(running.publish(client, field, publish_every))

    log_as_json("info")
    asyncio.run(run())
