"""One workload's decision, target by target."""

from collections.abc import Iterator

from moorage.engine.result.plan import Explanation, Placement, Verdict
from moorage.model.core.errors import listed
from moorage.report.summary import row_of
from moorage.report.terminal import table_lines
from moorage.report.text import Line, Span


def explanation_lines(placement: Placement, explanation: Explanation | None, allowance: str = "") -> Iterator[Line]:
    row = row_of(placement)
    yield [Span(str(placement.workload), "bold"), Span(f" is {placement.state}")]
    facts = [("Replicas", row.targets + (f"  ({row.note})" if row.note else "")), ("Reason", placement.reason)]
    if explanation:
        facts.append(("Policy", f"{placement.policy} ({explanation.mode})"))
        facts += [("Pods", pods) for pods in explanation.pods]
        facts.append(("Together", listed([f"{ref.kind} {ref.name}" for ref in explanation.together], most=8)))
    else:
        facts += [("Policy", str(placement.policy or "")), ("Allowed", allowance)]
    yield from ([Span(f"  {name:<9} "), Span(text)] for name, text in facts if text)
    if explanation and explanation.verdicts:
        table = [["TARGET", "REPLICAS", "ROOM FOR", "LOAD BEFORE", "WHY"], *map(verdict_cells, explanation.verdicts)]
        used = [index for index in range(len(table[0])) if any(row[index] for row in table[1:])]
        yield []
        yield from table_lines([[row[index] for index in used] for row in table], indent=2)
    if explanation and explanation.remedies:
        yield from ([], [Span("  To place the rest, do one of these:", "bold")])
        yield from ([Span(f"    {remedy[0].upper()}{remedy[1:]}.")] for remedy in explanation.remedies)


def verdict_cells(verdict: Verdict) -> list[str]:
    before, after = ("-" if count is None else str(count) for count in (verdict.before, verdict.after))
    return [
        verdict.target,
        after if before in (after, "-") else f"{before} → {verdict.after or 0}",
        "" if verdict.capacity is None else f"{verdict.capacity:,}",
        f"{verdict.load:.0%}",
        verdict.because,
    ]
