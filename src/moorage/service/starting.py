"""Gathers the inputs for a command that asks about a plan, from files, a folder or live clusters."""

from collections.abc import Sequence
from pathlib import Path

from moorage.engine.options import Options
from moorage.model.api.inputs import Inputs
from moorage.service.planning import Say, observe, read


def starting_point(
    files: Sequence[str],
    namespace: str,
    against: Path | None,
    is_live: bool,
    kubeconfig: Path | None,
    state: Path,
    fleet: str | None,
    options: Options,
    say: Say,
) -> Inputs:
    """For a command that asks about a plan, and not about the objects that it would change."""
    inputs, _ = read(files, namespace, against, say)
    if not is_live:
        return inputs
    if against:
        return observe(inputs, kubeconfig, options, say)
    from moorage.service import live

    return live.starting_point(inputs, kubeconfig, state, fleet, options.now, say)
