"""One workload's decision, target by target."""

from collections.abc import Iterator

from moorage.engine.result.plan import Explanation, Placement, Verdict
from moorage.model.core.errors import listed
from moorage.report.summary import row_of
from moorage.report.terminal import table_lines
from moorage.report.text import Line, Span

_CHOICES = {"add": "FIRST ADDED", "remove": "FIRST REMOVED", "next": "IF ONE MORE"}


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
        header = ["TARGET", "REPLICAS", "HOLDS", "LOAD", _CHOICES[explanation.choice], "SCORES", "NO MORE, BECAUSE"]
        table = [header, *(_cells(verdict, explanation) for verdict in explanation.verdicts)]
        used = [index for index in range(len(header)) if any(row[index] for row in table[1:])]
        yield []
        yield from table_lines([[row[index] for index in used] for row in table], indent=2)


def _cells(verdict: Verdict, explanation: Explanation) -> list[str]:
    before, after = ("-" if count is None else str(count) for count in (verdict.before, verdict.after))
    outcome = "chosen" if verdict.target == explanation.winner else verdict.lost_at
    no_more = verdict.no_more
    if not outcome and (verdict.excluded or (no_more and verdict.after == verdict.before)):
        outcome, no_more = f"excluded: {verdict.excluded or no_more}", ""
    return [
        verdict.target,
        after if before in (after, "-") else f"{before} → {verdict.after or 0}",
        "" if verdict.capacity is None else f"{verdict.capacity:,}",
        f"{verdict.load:.0%}",
        outcome or ("has its copy" if verdict.after and explanation.choice != "remove" else "-"),
        ", ".join(f"{name} {score:g}" for name, score in verdict.scores.items()),
        no_more,
    ]
