"""A plan or a drill as one HTML file that loads nothing. The templates escape every value."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from moorage.engine.rehearsing.drill import DrillResult
from moorage.engine.result.plan import Placement, Plan, Usage, Window
from moorage.model.core.errors import listed
from moorage.model.core.units import approximate_amount, format_time
from moorage.model.pods.shapes import SLOTS
from moorage.report import rehearsals, summary
from moorage.report.explanation import explanation_lines
from moorage.report.summary import Report
from moorage.report.text import plain, printable

_WORDS = {"+": "new", "~": "changed", "-": "removed", "!": "short", "?": "preview", "": "unchanged"}
_ACTIONS = {"+": "create", "~": "update", "-": "delete"}
_MOST_SHORTFALLS = 10_000


class Bar(NamedTuple):
    """`shares` are percentages: used, planned and reserved."""

    resource: str
    shares: dict[str, float]
    text: str


class Stretch(NamedTuple):
    left: float
    width: float
    text: str


def plan_page(report: Report, *, is_live: bool = False) -> str:
    plan, now, rows = report.plan, report.now, summary.rows(report)
    workloads = [
        (row, _told(placement, report), _uncut(summary.shares_of(placement)))
        for row, placement in zip(rows, plan.placements, strict=True)
    ]
    workloads.sort(key=lambda entry: "-!~+? ".index(entry[0].sign or " "))
    end = max((window.end for reserved in plan.reservations for window in reserved.windows), default=now)
    reservations = [
        (
            *summary.reservation_row(reserved),
            list(_stretches(reserved.windows, reserved.active, now, end)),
            _uncut([f"{name}: {count}" for name, count in reserved.targets.items()]),
        )
        for reserved in plan.reservations
    ]
    return _render(
        "plan.html",
        title="Moorage fleet" if is_live else "Moorage plan",
        total=f"As planned at {format_time(now)}. Reload for the latest." if is_live else summary.total(report),
        span=(format_time(now), format_time(end)),
        targets=[
            (usage, summary.age_of(usage), summary.cost_of([usage], " an hour"), list(_bars(usage)))
            for usage in plan.usage
        ],
        new_nodes=summary.new_nodes(plan.new_nodes),
        workloads=workloads,
        reservations=reservations,
        is_brief=not report.allowances.keys() <= report.explanations.keys(),
        objects=[
            (sign, name, listed(targets, most=summary.MOST_TARGETS), _uncut(targets))
            for sign, name, targets in summary.changed_objects(report)
        ],
        rollouts=list(summary.rollouts(report)),
        differences=list(summary.differences(report)),
        warnings=list(summary.shown_warnings(report.warnings)),
    )


def drill_page(outcomes: Sequence[DrillResult], plan: Plan) -> str:
    header, *rows = rehearsals.drill_table(outcomes)
    most = max(10, _MOST_SHORTFALLS // max(1, sum(not outcome.is_survivable for outcome in outcomes)))
    losses = [
        (outcome, row, list(rehearsals.drill_shortfalls(outcome, most)), list(rehearsals.drill_remedies(outcome)))
        for outcome, row in zip(outcomes, rows, strict=True)
    ]
    total = rehearsals.drill_total(outcomes, plan)
    return _render("drill.html", title="Moorage drill", total=total, header=header, losses=losses)


def _told(placement: Placement, report: Report) -> str:
    ref = placement.workload
    lines = explanation_lines(placement, report.explanations.get(ref), report.allowances.get(ref, ""))
    return "\n".join(map(plain, lines))


def _uncut(targets: Sequence[str]) -> str:
    """The whole of a list that a row cuts short."""
    return ", ".join(targets) if len(targets) > summary.MOST_TARGETS else ""


def _bars(usage: Usage) -> Iterator[Bar]:
    for name, after in usage.after.items():
        if after.capacity and (name in ("cpu", "memory", "pods", SLOTS) or "/" in name):
            kept = min(after.used, before.used if (before := usage.before.get(name)) else 0)
            amounts = {"used": kept, "planned": after.used - kept, "reserved": after.reserved}
            shares = {word: round(max(0, min(100, 100 * n / after.capacity)), 2) for word, n in amounts.items()}
            free = after.capacity - after.used - after.reserved
            words = [f"{approximate_amount(name, n)} {word}" for word, n in amounts.items() if n > 0]
            words.append(f"{approximate_amount(name, abs(free))} {'over' if free < 0 else 'free'}")
            freed = (before.used if before else 0) - kept
            yield Bar(
                name, shares, ", ".join(words) + (f" ({approximate_amount(name, freed)} released)" if freed > 0 else "")
            )


def _stretches(windows: Sequence[Window], is_active: bool, now: int, end: int) -> Iterator[Stretch]:
    if is_active and not windows:
        yield Stretch(0, 100, "always")
    for window in windows:
        left, right = (100 * max(0, moment - now) / max(1, end - now) for moment in (window.start, window.end))
        text = f"{window.units} from {format_time(window.start)} to {format_time(window.end)}"
        yield Stretch(round(left, 2), round(right - left, 2), text)


def _as_text(value: object) -> object:
    return value if isinstance(value, Markup) else "\n".join(map(printable, str(value).split("\n")))


def _render(template: str, **values: object) -> str:
    script, style = (files(__name__).joinpath(name).read_text("utf-8") for name in ("search.js", "page.css"))
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(
        script=Markup(script),
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        style=Markup(style),
        words=_WORDS,
        actions=_ACTIONS,
        **values,
    )
