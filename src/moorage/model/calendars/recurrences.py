"""A limit on the work of following recurrence rules. Some valid ones search to the year 9999 for their next date."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.model.core.errors import FieldError

# A daily rule takes about ten steps for each day since its start, and each date that is booked about a thousand.
_STEPS_OF_AN_EVENT = 4_000_000
_STEPS_OF_A_CALENDAR = 16_000_000
_SIMPLIFY = "Use simpler rules, or start old series anew."


class LimitError(FieldError):
    """It fails the whole calendar, so that the last good windows are kept."""


class _Stop(BaseException):
    """No `except Exception` in a library catches it."""


class Budget:
    """The libraries take no deadline, so their calls are counted. Unlike a clock, that gives one result everywhere."""

    def __init__(self) -> None:
        self._left = _STEPS_OF_A_CALENDAR

    @contextmanager
    def for_event(self) -> Iterator[None]:
        """Raises FieldError if the event takes too much, and LimitError if the calendar does."""
        allowed = left = min(self._left, _STEPS_OF_AN_EVENT)

        def count(*_: object) -> None:
            nonlocal left
            left -= 1
            if left < 0:
                raise _Stop

        profiler = sys.getprofile()
        sys.setprofile(count)
        try:
            yield
        except _Stop:
            if allowed < _STEPS_OF_AN_EVENT:
                raise LimitError("takes it past the limit on following rules", _SIMPLIFY) from None
            raise FieldError("its rule passes the limit on the search for dates", _SIMPLIFY) from None
        finally:
            self._left -= allowed - left
            sys.setprofile(profiler if callable(profiler) else None)
