"""A plan as a comment for a pull request."""

import re
from collections.abc import Iterator, Sequence

from moorage.report import summary
from moorage.report.quotas import preemption_line, quota_table
from moorage.report.summary import Report
from moorage.report.text import counted, printable

# With these limits a comment stays below GitHub's 65,536 characters.
_SECTION_CHARACTERS = 6_500
_WORDS = {"+": "new", "~": "changed", "-": "**removed**", "!": "**short**", "?": "preview", "": ""}
_OBJECT_WORDS = {"+": "create", "~": "update", "-": "**delete**"}


def plan_markdown(report: Report) -> str:
    rows = sorted(summary.rows(report), key=lambda row: "-!~+? ".index(row.sign or " "))
    changed = [row for row in rows if row.sign or row.note]
    lines = ["### Moorage plan", "", f"**{summary.total(report)}**", ""]
    cells = [
        [_WORDS[r.sign], *map(code, (r.workload, r.targets, "; ".join(filter(None, (r.note, r.reason)))))]
        for r in changed
    ]
    lines += table(["", "Workload", "Replicas", "Note"], cells)
    if len(rows) > len(changed):
        lines += [f"{counted(len(rows) - len(changed), 'workload')} unchanged.", ""]
    lines += table(["**Preempted**"], [[code(preemption_line(found))] for found in report.plan.preemptions])
    reserved = [
        [
            _WORDS[row.sign],
            *map(code, (row.workload, row.targets, "; ".join(filter(None, (row.note, row.reason, *details))))),
        ]
        for row, details in map(summary.reservation_row, report.plan.reservations)
    ]
    lines += table(["", "Reservation", "Units", "Note"], reserved)
    objects = [[_OBJECT_WORDS[sign], code(name), code(where)] for sign, name, where in summary.object_changes(report)]
    lines += table(["", "Object", "Targets"], objects)
    fields = [[code(title), code(line)] for title, found in summary.differences(report) for line in found]
    lines += table(["Object", "Field"], fields)
    waves = [[code(title), code(wave)] for title, found in summary.rollouts(report) for wave in found]
    lines += table(["Rollout", "Wave"], waves)
    for is_shard in (False, True):
        if usages := [usage for usage in report.plan.usage if usage.is_shard == is_shard]:
            header, *body = ([code(cell) for cell in row] for row in summary.usage_table(usages))
            lines += table(header, body)
    if quotas := quota_table(report.plan.quotas):
        lines += table(quotas[0], [[code(cell) for cell in row] for row in quotas[1:]])
    if cost := summary.fleet_cost(report.plan.usage):
        lines += [cost, ""]
    if groups := summary.node_group_table(report):
        lines += table(groups[0], [[code(cell) for cell in row] for row in groups[1:]])
    lines += table(["New nodes"], [[code(entry)] for entry in summary.new_nodes(report.plan.new_nodes)])
    lines += table(["Warning", ""], [[w.code, code(w.message)] for w in summary.shown_warnings(report.warnings)])
    return "\n".join(lines).rstrip() + "\n"


def code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention."""
    text = printable(text).replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if not rows:
        return
    yield f"| {' | '.join(header)} |"
    yield "|" + "---|" * len(header)
    room = _SECTION_CHARACTERS
    for number, row in enumerate(rows):
        line = f"| {' | '.join(row)} |"
        if (room := room - len(line)) < 0:
            yield from ("", f"And {len(rows) - number:,} more. `-o json` lists them.")
            break
        yield line
    yield ""
