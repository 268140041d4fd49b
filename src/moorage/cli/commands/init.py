"""The command `moorage init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.kube.errors import ConfigError
from moorage.model.core.errors import InputError, Problem
from moorage.model.core.warnings import Warn

EXAMPLES = ("moorage init", "moorage init staging/fleet.yaml --kubeconfig staging.kubeconfig")


def init(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="The file to write.")] = Path("fleet.yaml"),
    kubeconfig: flag.Kubeconfig = None,
) -> None:
    """Write a fleet file to start from, and a schema for editors. It overwrites nothing, and touches no cluster."""
    from moorage.cli.shared import starter
    from moorage.install.editor_schema import schema_text
    from moorage.kube.config import Kubeconfig
    from moorage.report.text import counted

    try:
        contexts, notices = starter.distinct_contexts(Kubeconfig.load(kubeconfig))
    except ConfigError as error:
        if kubeconfig:
            raise
        contexts, notices = [], [Warn.UNREADABLE_KUBECONFIG.about(error.file, cause=error.cause)]
    if not _create(file, starter.fleet_file(contexts, file.name)):
        remedy = "Name a new file: moorage init FILE."
        raise InputError([Problem(str(file), 0, "", "it exists, and init overwrites nothing", remedy)])
    output.warn(notices)
    clusters = f"{counted(len(contexts), 'cluster')} from your kubeconfig" if contexts else "two example clusters"
    output.tell(f"Wrote {file}, with {clusters}.")
    if _create(schema := file.with_name(starter.SCHEMA_FILE), schema_text()):
        output.tell(f"Wrote {schema}, for editors.")
    output.tell(f"Next: moorage plan -f {shlex.quote(str(file))}")


def _create(path: Path, text: str) -> bool:
    """False if something has that name."""
    if os.path.lexists(path):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        cause = f"cannot write it: {(error.strerror or 'unknown error').lower()}"
        raise InputError([Problem(str(path), 0, "", cause, "Check the path and its permissions.")]) from None
    return True
