"""A plan as a table."""

from collections.abc import Iterator, Sequence

from moorage.report import summary
from moorage.report.quotas import preemption_line, quota_table
from moorage.report.summary import Report
from moorage.report.text import Line, Span, columns, counted

STYLES = {"+": "green", "~": "yellow", "-": "red", "!": "bold red", "?": "cyan"}
_MOST_UNCHANGED = 30
_MOST_CREATED = 30


def plan_lines(report: Report) -> Iterator[Line]:
    for section in (
        _workloads(report),
        _preemptions(report),
        _reservations(report),
        _objects(report),
        _differences(report),
        _rollouts(report),
        *_targets(report),
    ):
        if lines := list(section):
            yield from lines
            yield []
    yield [Span(summary.total(report), "bold")]


def _workloads(report: Report) -> Iterator[Line]:
    rows = summary.rows(report)
    quiet = sum(not (row.sign or row.note) for row in rows)
    if quiet > _MOST_UNCHANGED:
        rows = [row for row in rows if row.sign or row.note]
    if report.plan.placements:
        yield [Span("Workloads", "bold")]
    cells = [
        [
            Span(f"{row.sign or ' '} {row.workload}", STYLES.get(row.sign, "")),
            Span(row.targets + (f"  ({row.note})" if row.note else "")),
        ]
        for row in rows
    ]
    for row, line in zip(rows, columns(cells), strict=True):
        yield line
        if row.reason:
            yield [Span(f"      {row.reason}", "red" if row.sign == "!" else "dim")]
    if quiet > _MOST_UNCHANGED:
        yield [Span(f"    and {counted(quiet, 'workload')} unchanged", "dim")]


def _preemptions(report: Report) -> Iterator[Line]:
    if report.plan.preemptions:
        yield [Span("Preemptions", "bold")]
    yield from ([Span(f"  - {preemption_line(found)}", STYLES["-"])] for found in report.plan.preemptions)


def _reservations(report: Report) -> Iterator[Line]:
    if report.plan.reservations:
        yield [Span("Reservations", "bold")]
    for row, details in map(summary.reservation_row, report.plan.reservations):
        yield [
            Span(f"  {row.sign or ' '} {row.workload}", STYLES.get(row.sign, "")),
            Span(f"  {row.targets}  ({row.note})"),
        ]
        yield from ([[Span(f"      {row.reason}", "red")]] if row.reason else [])
        yield from ([Span(f"      {detail}", "dim")] for detail in details)


def _objects(report: Report) -> Iterator[Line]:
    """Every deletion and update is shown. A long list of new objects is not."""
    changes = list(summary.object_changes(report))
    created = sum(sign == "+" for sign, _, _ in changes)
    shown = changes if created <= _MOST_CREATED else [change for change in changes if change[0] != "+"]
    if changes:
        yield [Span("Objects", "bold")]
    yield from columns([[Span(f"{sign} {name}", STYLES[sign]), Span(targets)] for sign, name, targets in shown])
    if len(shown) < len(changes):
        yield [Span(f"  + {counted(created, 'other object')}; -o json lists them", STYLES["+"])]


def _differences(report: Report) -> Iterator[Line]:
    for number, (title, lines) in enumerate(summary.differences(report)):
        if not number:
            yield [Span("Differences", "bold")]
        yield [Span(f"  {title}")]
        yield from ([Span(f"    {line}", STYLES.get(line[0], "dim"))] for line in lines)


def _rollouts(report: Report) -> Iterator[Line]:
    for number, (title, waves) in enumerate(summary.rollouts(report)):
        if not number:
            yield [Span("Waves", "bold")]
        yield [Span(f"  {title}")]
        yield from ([Span(f"    {wave}")] for wave in waves)


def _targets(report: Report) -> Iterator[Iterator[Line]]:
    for is_shard in (False, True):
        if usages := [usage for usage in report.plan.usage if usage.is_shard == is_shard]:
            yield table_lines(summary.usage_table(usages), indent=0)
    if report.plan.quotas:
        yield table_lines(quota_table(report.plan.quotas), indent=0)
    if cost := summary.fleet_cost(report.plan.usage):
        yield iter([[Span(cost)]])
    if table := summary.node_group_table(report):
        yield table_lines(table, indent=0)
    if added := summary.new_nodes(report.plan.new_nodes):
        yield iter([[Span("New nodes", "bold")], *([Span(f"  + {entry}", STYLES["+"])] for entry in added)])


def table_lines(table: Sequence[Sequence[str]], *, indent: int) -> Iterator[Line]:
    return columns(
        [[Span(cell, "" if number else "bold") for cell in row] for number, row in enumerate(table)], indent=indent
    )
