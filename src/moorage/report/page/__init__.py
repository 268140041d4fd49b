"""A plan or a drill as one HTML file that loads nothing."""

from collections import Counter
from collections.abc import Sequence

from moorage.engine.rehearsing.drill import DrillResult
from moorage.engine.result.plan import Plan
from moorage.model.core.errors import listed
from moorage.report import rehearsals, summary
from moorage.report.data import reservation_data
from moorage.report.page import parts
from moorage.report.page.rendering import PACKAGE, environment, script
from moorage.report.quotas import preemption_line, quota_data
from moorage.report.summary import Report

_STATES = ("removed", "short", "changed", "new", "preview", "unchanged")
_OF_OBJECTS = {"+": "create", "~": "update", "-": "delete"}
_MOST_SHORTFALLS = 10_000


def plan_page(report: Report) -> str:
    plan, updated = report.plan, {change.object for change in report.changes} | report.waves.keys()
    workloads = [(p, parts.states_of(p, is_updated=p.workload in updated)) for p in plan.placements]
    workloads.sort(key=lambda entry: _STATES.index(entry[1][0]))
    reservations = [parts.booked(r.reservation.path, r.mode, reservation_data(r)) for r in plan.reservations]
    objects = [
        (_OF_OBJECTS[sign], name, listed(targets, most=summary.MOST_TARGETS), parts.uncut(targets))
        for sign, name, targets in summary.changed_objects(report)
    ]
    counts = Counter(state for _, states in workloads for state in states)
    counts.update([*(action for action, *_ in objects), *("short" for found in reservations if found.trouble)])
    warnings = list(summary.shown_warnings(report.warnings))
    return _render(
        "plan.html",
        title="Moorage plan",
        now=report.now,
        source=report.source,
        report=report,
        counts=counts + Counter(warning=len(warnings)),
        workloads=workloads,
        reservations=reservations,
        quotas=list(map(quota_data, plan.quotas)),
        preemptions=list(map(preemption_line, plan.preemptions)),
        objects=objects,
        warnings=warnings,
    )


def drill_page(outcomes: Sequence[DrillResult], plan: Plan, now: int, source: str) -> str:
    failing = sum(not outcome.is_survivable for outcome in outcomes)
    return _render(
        "drill.html",
        title="Moorage drill",
        now=now,
        source=source,
        total=rehearsals.drill_total(outcomes, plan),
        failing=failing,
        losses=sorted(outcomes, key=lambda outcome: (-outcome.shortfall, outcome.is_survivable, -outcome.displaced)),
        most=max(10, _MOST_SHORTFALLS // max(1, failing)),
    )


def _render(template: str, **values: object) -> str:
    return environment().get_template(template).render(script=script(PACKAGE, "search.js"), **values)
