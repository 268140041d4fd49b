"""The command `moorage sandbox`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import MoorageError

if TYPE_CHECKING:
    from moorage.sandbox.lifecycle import Sandbox

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Run a fleet on this machine: real control planes, simulated nodes.",
)

Folder = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The sandbox's folder.")]
Cluster = Annotated[str, typer.Argument(metavar="CLUSTER", help="A cluster's name, or hub.")]


def _sandbox_class() -> "type[Sandbox]":
    try:
        from moorage.sandbox.lifecycle import Sandbox
    except ImportError as error:
        remedy = 'Install Moorage again with its extra: add "[sandbox]" to the name of the wheel, folder or package.'
        raise MoorageError(f"the sandbox needs {error.name}. {remedy}") from None
    return Sandbox


@app.command()
def up(
    files: flag.Files,
    folder: Folder,
    node_delay: Annotated[int, flag.duration("How long a new node takes to start.")] = flag.seconds("5s"),
    pull_delay: Annotated[
        int, flag.duration("How long a node takes to pull an init container's image.")
    ] = flag.seconds("0s"),
    idle_after: Annotated[int, flag.duration("How long an added node may stay empty.")] = flag.seconds("1m"),
    dense_scheduler: Annotated[
        bool, typer.Option("--dense-scheduler", help="Add the scheduler moorage-dense, which packs.")
    ] = False,
    hub_controllers: Annotated[
        bool,
        typer.Option("--hub-controllers", help="Run the workload controllers on the hub, as an ordinary cluster does."),
    ] = False,
    kubernetes: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Fetch this version, such as 1.32, whatever is on the PATH.")
    ] = None,
) -> None:
    """Start a hub, and a cluster for each Cluster among the inputs."""
    sandbox_class = _sandbox_class()
    from moorage._api import load
    from moorage.report.text import counted
    from moorage.sandbox.layout import Plane, Settings

    def started(plane: Plane) -> None:
        output.tell(f"{plane.name} is up, with {counted(sum(group.nodes for group in plane.groups), 'node')}")

    settings = Settings(
        node_delay=node_delay,
        pull_delay=pull_delay,
        idle_after=idle_after,
        dense_scheduler=dense_scheduler,
        hub_controllers=hub_controllers,
    )
    sandbox = sandbox_class.up(folder, load(*files).targets, settings, version=kubernetes, started=started)
    print(f"export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}")


@app.command()
def down(folder: Folder) -> None:
    """End every process, and delete the sandbox's data."""
    _sandbox_class()(folder).down()


@app.command()
def status(folder: Folder) -> None:
    """Show each cluster's state, address and memory."""
    from moorage.report.terminal import table_lines

    sandbox = _sandbox_class()(folder)
    rows = [["CLUSTER", "STATE", "SERVER", "MEMORY"]]
    for plane in sandbox.description.planes:
        memory = sum(process.memory_info().rss for process in sandbox.processes(plane))
        rows.append([plane.name, sandbox.state(plane), f"https://127.0.0.1:{plane.port}", f"{memory / 1e6:.0f} MB"])
    output.show(table_lines(rows, indent=0))


@app.command()
def stop(cluster: Cluster, folder: Folder) -> None:
    """Kill one cluster. It refuses connections, and keeps its data."""
    sandbox = _sandbox_class()(folder)
    sandbox.stop(sandbox.plane(cluster))


@app.command()
def freeze(cluster: Cluster, folder: Folder) -> None:
    """Suspend one cluster. Connections stay open, and nothing answers."""
    sandbox = _sandbox_class()(folder)
    sandbox.freeze(sandbox.plane(cluster))


@app.command()
def start(cluster: Cluster, folder: Folder) -> None:
    """Bring back a stopped or frozen cluster."""
    sandbox = _sandbox_class()(folder)
    sandbox.start(sandbox.plane(cluster))


@app.command()
def restart(cluster: Cluster, folder: Folder) -> None:
    """Stop one cluster, and start it again."""
    stop(cluster, folder)
    start(cluster, folder)
