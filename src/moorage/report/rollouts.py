"""One workload's rollout and its revisions, as `moorage rollout` shows them."""

from collections.abc import Iterator

from moorage.model.api.rollout_states import Approval, RolloutState
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json, Ref
from moorage.model.core.units import format_time
from moorage.report.summary import MOST_TARGETS
from moorage.report.terminal import table_lines
from moorage.report.text import Line, Span


def _approved(approval: Approval) -> str:
    return f"{approval.stage} by {approval.user} at {format_time(approval.time)}"


def status_lines(workload: Ref, state: RolloutState, summary: Json) -> Iterator[Line]:
    """`summary` is as in a Placement's status."""
    yield [Span(f"{workload}: {summary['phase']}", "bold red" if state.failure else "bold")]
    yield [Span(f"  {summary['message'][0].upper()}{summary['message'][1:]}.")]
    waves = [(wave, "started") for wave in summary.get("waves", ())]
    waves += [(wave, "to come") for wave in summary.get("nextWaves", ())]
    for number, (wave, when) in enumerate(waves, 1):
        yield [Span(f"  Wave {number}, {when}: {listed(wave, most=MOST_TARGETS)}")]
    yield from ([Span(f"  Not waited for: {name}, since {why}")] for name, why in summary.get("skipped", {}).items())
    yield from ([Span(f"  Approved: {_approved(approval)}")] for approval in state.approvals)
    if state.paused_by and state.target == state.stable:
        yield [Span(f"  {state.paused_by} has paused it, so the next change will wait.")]


def history_data(state: RolloutState) -> list[Json]:
    return [
        {
            "revision": note.number,
            "digest": note.digest,
            "time": format_time(note.time),
            "state": _word(state, note.digest),
            "images": list(note.images),
            "approvals": [approval.body() for approval in note.approvals],
        }
        for note in state.revisions
    ]


def _word(state: RolloutState, digest: str) -> str:
    if digest == state.stable:
        return "Current"
    if digest == state.target:
        return "Failed" if state.failure else "RollingOut"
    outcome = state.note(digest).outcome
    return {"Stable": "Good", "New": "Overtaken", "Started": "Overtaken"}.get(outcome, outcome)


def history_lines(state: RolloutState) -> Iterator[Line]:
    rows = [
        [
            str(note.number),
            _word(state, note.digest),
            format_time(note.time),
            listed(list(note.images), most=3),
            "; ".join(
                map(_approved, state.approvals if note.digest == state.target != state.stable else note.approvals)
            ),
        ]
        for note in state.revisions
    ]
    columns = 5 if any(row[4] for row in rows) else 4
    return table_lines(
        [row[:columns] for row in (["REVISION", "STATE", "SINCE", "IMAGES", "APPROVED"], *rows)], indent=0
    )
