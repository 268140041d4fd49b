"""Takes the last turns of a division again, one by one, to tell at which step each target last lost."""

from typing import NamedTuple

from msgspec.structs import replace

from moorage.engine.assign.division.batches import advance
from moorage.engine.assign.division.steps import Narrowing, Step, narrowing
from moorage.engine.assign.division.tally import Tally

_MOST_TURNS = 16


class Lost(NamedTuple):
    step: Step
    turn: Narrowing


def last_losses(tally: Tally, steps: int) -> dict[int, Lost]:
    """Losing to a spread is left out, since the counts by domain say all of that. The tally stays as it is."""
    tally, losses = replace(tally, outlook=replace(tally.outlook, count=tally.count.copy())), dict[int, Lost]()
    if steps > _MOST_TURNS and not tally.packs:  # Pack chooses by how many are left.
        steps -= advance(tally, steps - _MOST_TURNS)
    for rest in range(steps, max(0, steps - _MOST_TURNS), -1):
        if (turn := narrowing(tally, rest)).winner is None:
            break
        losses |= {
            t: Lost(step, turn) for t, (step, _) in turn.dropped.items() if step not in (Step.SPREAD, Step.MAX_SKEW)
        }
        tally.move(turn.winner, 1)
    return losses
