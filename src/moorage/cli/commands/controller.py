"""The command `moorage controller`."""

from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.shared import options as flag

EXAMPLES = (
    "moorage controller --context hub",
    "moorage controller --context hub --fleet batch --listen 127.0.0.1:9090",
)


def controller(
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    in_cluster: Annotated[
        bool, typer.Option("--in-cluster", help="The hub is the cluster that this pod runs in.")
    ] = False,
    fleet: flag.HubFleet = "default",
    listen: flag.Listen = "127.0.0.1:8080",
    tls_cert: flag.TlsCert = None,
    tls_key: flag.TlsKey = None,
    lease: Annotated[int, flag.duration("How long a silent leader keeps the lead.")] = flag.seconds("15s"),
    probe: Annotated[int, flag.duration("How often each member is probed.")] = flag.seconds("5s"),
    calendar_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST[:PORT]", help="A host that calendars may come from. Repeatable.")
    ] = None,
    check_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST[:PORT]", help="A Prometheus that the checks of rollouts may ask. Repeatable."),
    ] = None,
    shard_credentials_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="A folder of files that any Shard may send to its URL."
        ),
    ] = None,
    log_level: flag.LogLevel = flag.Level.INFO,
) -> None:
    """Keep a fleet as it is declared on a hub. Several may run: one leads."""
    import asyncio
    import secrets
    import socket
    import sys

    from moorage.cli.shared.serving import address, serving, tls_context, until_stopped
    from moorage.console.on_controller import add_view
    from moorage.hub.controller import Controller
    from moorage.hub.http.callers import Callers
    from moorage.hub.http.server import application
    from moorage.hub.logs import log_as_json
    from moorage.hub.settings import Settings
    from moorage.kube import config
    from moorage.kube.client import Client

    if lease < 2 or probe < 1:
        raise typer.BadParameter("--lease must be 2s or more, and --probe 1s or more")
    (host, port), tls = address(listen), tls_context(tls_cert, tls_key)
    access = config.in_pod() if in_cluster else config.Kubeconfig.load(kubeconfig).access(context)
    settings = Settings(
        identity=f"{socket.gethostname()}-{secrets.token_hex(4)}",
        kubeconfig=config.reloading(kubeconfig),
        fleet=fleet,
        lease_seconds=lease,
        probe_seconds=probe,
        calendar_hosts=frozenset(name.lower() for name in calendar_host or ()),
        check_hosts=frozenset(name.lower() for name in check_host or ()),
        shard_credentials_dir=shard_credentials_dir,
        hub=access,
    )

    async def run() -> None:
        async with Client.to(access) as hub:
            running = Controller(hub, settings)
            callers = Callers(hub)
            app = application(running, callers)
            add_view(app, running, callers)
            async with serving(app, host, port, tls):
                await until_stopped(running.run())

    log_as_json(log_level)
    # A full plan runs in a thread. A request needs the interpreter many times, and must not wait 5 ms each time.
    sys.setswitchinterval(0.00005)
    asyncio.run(run())
