"""The command `moorage console`."""

from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output

EXAMPLES = ("moorage console --context hub", "moorage console -f fleet.yaml -f apps/")


def console(
    files: flag.OptionalFiles = None,
    namespace: Annotated[
        str,
        typer.Option(
            "-n",
            "--namespace",
            metavar="NAME",
            help="On a hub, only this one. For files, that of objects that name none.",
        ),
    ] = "",
    against: flag.Against = None,
    now: flag.Now = None,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="On loopback. 0 takes any that is free.")
    ] = 0,
) -> None:
    """Serve live pages about a hub, with your own kubeconfig, or about files. Only you can open them."""
    import asyncio
    import secrets
    from contextlib import AsyncExitStack
    from functools import partial

    from aiohttp import web

    from moorage.cli.shared.serving import serving, until_stopped
    from moorage.console import sources
    from moorage.console.pages import Console, Viewer
    from moorage.kube.client import Client
    from moorage.service import planning
    from moorage.service.hub_plans import Hub

    if files and (context or "-" in files):
        raise typer.BadParameter("give either files that can be read again, or a hub", param_hint="-f")
    if (against or now) and not files:
        raise typer.BadParameter("--against and --now are for files")
    # In the path and not in a cookie, which a browser would also send to other people's ports on this machine.
    base = f"/{secrets.token_urlsafe(24)}"

    async def run() -> None:
        async with AsyncExitStack() as stack:
            source: sources.Source
            if files:
                planning.read(files, namespace or "default", against, lambda doing: None)
                source, viewer = sources.Files(files, namespace or "default", against, now), Viewer()
            else:
                hub = Hub(kubeconfig, context, fleet)
                client = await stack.enter_async_context(Client.to(hub.access()))
                source = sources.Hub(client, hub.settings(), context or hub.settings().kubeconfig().current, namespace)
                viewer = Viewer("", partial(Client.to, hub.access()))
                stack.push_async_callback(source.close)
                await source.board()

            async def gate(request: web.Request) -> Viewer:
                return viewer

            Console(source, base, gate, now).add_to(app := web.Application())
            bound = await stack.enter_async_context(serving(app, "127.0.0.1", port))
            print(f"http://127.0.0.1:{bound}{base}/", flush=True)
            output.tell(
                "Open that address, and keep it to yourself: it acts with your rights. Ctrl-C stops the console."
            )
            await until_stopped(asyncio.Future())

    asyncio.run(run())
