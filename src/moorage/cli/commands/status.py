"""The command `moorage status`."""

from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import MoorageError, listed

EXAMPLES = ("moorage status --context hub", "kubectl apply -f apps/ && moorage status --wait -n shop")
_PAUSE_SECONDS = 0.5


def status(
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    namespace: Annotated[str, typer.Option("-n", "--namespace", metavar="NAME", help="Only this namespace.")] = "",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Show it again whenever it changes.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="End only when everything is ready.")] = False,
    timeout: Annotated[int, flag.duration("How long --wait waits.")] = flag.seconds("5m"),
) -> None:
    """Show a hub's clusters and workloads as its controller sees them."""
    import asyncio

    from moorage.hub.status.heartbeat import Heartbeat
    from moorage.hub.status.listing import Listing
    from moorage.kube.client import Client
    from moorage.kube.config import Kubeconfig
    from moorage.kube.discovery import discover

    async def run() -> None:
        clock, shown = asyncio.get_running_loop().time, None
        deadline = clock() + timeout
        async with Client.to(Kubeconfig.load(kubeconfig).access(context)) as client:
            listing = Listing(client, await discover(client.transport), fleet, namespace)
            heartbeat = Heartbeat(client, fleet)
            while True:
                doubt = await heartbeat.doubt()  # Before the statuses, so that they are no older than its answer.
                started, overview = clock(), await listing.read()
                overview.doubt = doubt
                lines, pending = list(overview.lines()), [*filter(None, [overview.warning]), *overview.pending()]
                is_over = (not pending or clock() > deadline) if wait else not watch
                if (watch or is_over) and lines != shown:
                    output.show(([[]] if shown else []) + lines)
                    shown = lines
                if is_over and wait and pending:
                    raise MoorageError(f"not ready in time: {listed(pending)}")
                if is_over:
                    return
                await asyncio.sleep(max(_PAUSE_SECONDS, 5 * (clock() - started)))

    asyncio.run(run())
