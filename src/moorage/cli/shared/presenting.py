"""Turns flags into options, prints a plan in the chosen form, and sets the exit code."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import typer

from moorage.cli.shared import output
from moorage.cli.shared.options import Format
from moorage.engine.options import Options
from moorage.model.api.inputs import Inputs
from moorage.model.core.errors import listed
from moorage.report import summary
from moorage.report.data import plan_data
from moorage.report.gates import tripped
from moorage.report.markdown import plan_markdown
from moorage.report.page.grounds import MOST_VERDICTS
from moorage.report.summary import Report
from moorage.report.terminal import plan_lines


def options_of(
    now: int | None,
    drain: Iterable[str] | None = None,
    *,
    prune: bool = False,
    rebalance: bool = False,
    grow_only: bool = False,
    max_moves: int | None = None,
) -> Options:
    if max_moves is not None and not rebalance:
        raise typer.BadParameter("it limits a rebalance: add --rebalance", param_hint="--max-moves")
    seconds = int(time.time()) if now is None else now
    return Options(
        now=seconds,
        prune=prune,
        rebalance=rebalance,
        max_moves=max_moves,
        grow_only=grow_only,
        drain=frozenset(drain or ()),
    )


def explaining(inputs: Inputs, options: Options, form: Format) -> Options:
    """A page has each workload's verdict on each target, as long as that makes a file that one can pass around."""
    is_small = len(inputs.workloads) * len(inputs.targets) <= MOST_VERDICTS
    return replace(options, explain=frozenset(inputs.workloads)) if form is Format.HTML and is_small else options


def present(report: Report, form: Format) -> None:
    if form is Format.TABLE:
        output.warn(summary.shown_warnings(report.warnings))
        output.show(plan_lines(report))
    elif form is Format.MARKDOWN:
        print(plan_markdown(report), end="")
    elif form is Format.HTML:
        from moorage.report.page import plan_page

        print(plan_page(report), end="")
    else:
        output.show_data(plan_data(report), as_yaml=form is Format.YAML)


def check_gates(report: Report, inputs: Inputs, gates: Sequence[str] | None, *, then: str = "") -> None:
    if found := tripped(gates or (), report, inputs.records):
        for gate, culprits in found.items():
            output.tell(f"--fail-on {gate}: {listed(culprits)}{then}", "bold red")
        raise typer.Exit(4)


def finish(report: Report, gates: Sequence[str] | None) -> None:
    if not gates and not report.plan.fits:
        raise typer.Exit(3)
