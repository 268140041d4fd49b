"""How far the statuses on the hub have caught up with its objects. The leader writes that on its Lease."""

from collections.abc import Callable

# Every change that the leader had seen by this time, on its own clock, shows in the statuses.
CAUGHT_UP = "moorage.dev/caught-up"


class Backlog:
    """A change is first unplanned, then being planned, and then waits for the statuses to be written."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        # For each of those states, the time of its oldest change. A new term knows nothing yet.
        self._unplanned: float | None = 0
        self._planning: float | None = None
        self._unwritten: float | None = None

    def changed(self) -> None:
        self._unplanned = _oldest(self._unplanned, self._now())

    def captured(self) -> None:
        self._planning, self._unplanned = _oldest(self._planning, self._unplanned), None

    def planned(self) -> None:
        self._unwritten, self._planning = _oldest(self._unwritten, self._planning), None

    def written(self) -> None:
        self._unwritten = None

    def caught_up(self, now: float) -> float:
        return min(time for time in (self._unplanned, self._planning, self._unwritten, now) if time is not None)


def _oldest(*times: float | None) -> float | None:
    return min((time for time in times if time is not None), default=None)
