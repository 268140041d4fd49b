"""The `moorage` command. Each subcommand imports its machinery only when it runs."""

import errno
import faulthandler
import gc
import os
import sys
from typing import Annotated

import typer

from moorage.cli.commands import (
    agent,
    apply,
    bundle,
    console,
    controller,
    drill,
    explain,
    fit,
    import_,
    init,
    inspecting,
    install,
    join,
    member,
    moving,
    plan,
    render,
    rollout,
    sandbox,
    schema,
    snapshot,
    status,
)
from moorage.cli.shared.output import fail
from moorage.kube.errors import KubeError
from moorage.model.core.errors import MoorageError

_OUT_OF_MEMORY = b"error: Moorage ran out of memory. Give it more, or give it fewer inputs at a time.\n"
_EXIT_STATUS = (
    "Exit status: 0 all fits, 1 error, 2 usage, 3 something is unplaced or stranded, 4 --fail-on, "
    "5 a rollout waits for a person."
)

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
_COMMANDS = (
    init.init, plan.plan, explain.explain, drill.drill, fit.fit, render.render, snapshot.snapshot, apply.apply,
    import_.import_, schema.schema, install.install, controller.controller, join.join, member.member,
    status.status, console.console,
    inspecting.get, inspecting.logs, inspecting.events, moving.drain, moving.cordon, moving.uncordon, moving.rebalance,
    bundle.bundle, agent.agent,
)  # fmt: skip
for command in _COMMANDS:
    name, examples = command.__name__.rstrip("_"), sys.modules[command.__module__].EXAMPLES
    lines = examples[name] if isinstance(examples, dict) else examples
    app.command(name, epilog="\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines))(command)
app.add_typer(rollout.app, name="rollout")
app.add_typer(sandbox.app, name="sandbox")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"moorage {version('moorage')}")
        raise typer.Exit


@app.callback(epilog=_EXIT_STATUS)
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Decide where workloads run in a fleet of Kubernetes clusters or shards, and see it before it happens."""


def main() -> None:
    # A library in C may crash where it is refused memory, and that must not be silent.
    faulthandler.enable(2)
    # Moorage does no linear algebra, and starting the thread pool for it costs more than a small plan.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Inputs are millions of small objects without cycles, which the collector would scan again and again.
    gc.set_threshold(200_000, 50, 50)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except (MoorageError, KubeError) as error:
        fail(error)
        sys.exit(1)
    except (MemoryError, OSError, ImportError, SystemError) as error:
        if not _is_lack_of_memory(error):
            raise
        # Whatever else would be done on the way out needs memory too.
        os.write(2, _OUT_OF_MEMORY)
        os._exit(1)


def _is_lack_of_memory(error: Exception) -> bool:
    """The loader of libraries and numpy each have their own way to say it."""
    if isinstance(error, ImportError | SystemError):
        return any(sign in str(error) for sign in ("failed to map segment", "NULL without setting an exception"))
    return not isinstance(error, OSError) or error.errno == errno.ENOMEM
