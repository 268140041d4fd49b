"""What a Placement's status says of its rollout, and which events a change of that is worth."""

from collections.abc import Iterator

from moorage.delivery.rollouts.status import RolloutStatus
from moorage.model.api.rollout_states import Phase
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json

# An event's reason and message, and whether it is a warning.
_Event = tuple[str, str, bool]


def rollout_summary(status: RolloutStatus) -> Json:
    state = status.state
    summary = {
        "phase": status.phase.value,
        "revision": state.note(state.target).number,
        "stableRevision": state.note(state.stable).number,
        "id": state.id,
        "message": status.message,
        "waves": state.progress.waves if state.progress else [],
        "nextWaves": [list(wave.clusters) for wave in status.coming],
        "skipped": dict(status.skipped),
    }
    return {key: value for key, value in summary.items() if value}


def rollout_events(earlier: Json, summary: Json) -> Iterator[_Event]:
    """A first revision is no rollout."""
    if not (earlier and summary):
        return
    is_same_attempt = earlier.get("id") == summary.get("id")
    waves = summary.get("waves", [])
    told = len(earlier.get("waves", ())) if is_same_attempt else 0
    for number, wave in enumerate(waves[told:], told + 1):
        yield "WaveStarted", f"Wave {number} of revision {summary['revision']}: {listed(wave)}", False
    phase, message = summary["phase"], summary["message"][0].upper() + summary["message"][1:]
    if phase == earlier.get("phase") and is_same_attempt and summary["revision"] == earlier.get("revision"):
        return
    if phase in (Phase.HALTED, Phase.ROLLED_BACK):
        yield "RolloutHalted" if phase == Phase.HALTED else "RolledBack", message, True
    elif phase == Phase.COMPLETE and summary.get("id"):
        yield "RolloutCompleted", message, False
    elif phase in (Phase.AWAITING_APPROVAL, Phase.PAUSED):
        yield "ApprovalNeeded" if phase == Phase.AWAITING_APPROVAL else "RolloutPaused", message, False
