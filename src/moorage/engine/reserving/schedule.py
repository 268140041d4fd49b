"""How many units a reservation needs, and when."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from moorage.model.calendars import booked
from moorage.model.errors import FieldError, InputError, Notice
from moorage.model.inputs import Inputs
from moorage.model.records import Record
from moorage.model.reservations import MOST_UNITS, Reservation
from moorage.model.windows import HORIZON, Occurrence, Window


class Schedule:
    """`windows` are those that have not ended, by their start. One is active from `lead` before that."""

    def __init__(self, reservation: Reservation, inputs: Inputs, now: int) -> None:
        """Raises InputError."""
        spec = reservation.spec
        self._reservation, self._inputs, self.now, self.lead = reservation, inputs, now, spec.lead
        self.notices: list[Notice] = []
        self.is_always = not spec.windows
        found = (o for index, window in enumerate(spec.windows) for o in self._occurrences(index, window))
        self.windows = sorted(o for o in found if o.end > now and o.units)
        ahead = HORIZON if spec.mode == "Booking" else 0
        held = [o for o in self.windows if o.start <= now + max(ahead, self.lead)]
        # What the ledger holds for it: from each of these times on, so many units.
        self.steps = [(now, spec.count)] if self.is_always else _steps(held, now, self.lead)
        self.count = self.steps[0][1]
        self.is_active = self.is_always or self.count > 0
        self.earliest = held[0].start if held else -1

    def _occurrences(self, index: int, window: Window) -> Iterator[Occurrence]:
        reservation = self._reservation
        count = reservation.spec.count if window.count is None else window.count
        if not window.is_calendar:
            yield from (Occurrence(start, end, count, index) for start, end in window.occurrences(self.now, self.lead))
            return
        feed = self._inputs.calendars.get((reservation.ref, index), "it has not been fetched")
        try:
            if isinstance(feed, str):
                raise FieldError(feed, "Check its address, and try again.")
            found, faults = booked(feed, window, reservation.ref.name, count, self.now, self.lead)
            self.notices += [Notice("BadEvent", f"{reservation.ref}: {fault}") for fault in faults]
            yield from (o._replace(units=min(o.units, MOST_UNITS), window=index) for o in found)
        except FieldError as fault:
            yield from self._last_good(index, fault, self._inputs.records.get(reservation.ref))

    def _last_good(self, index: int, fault: FieldError, record: Record | None) -> Iterator[Occurrence]:
        reservation, cause = self._reservation, f"the calendar cannot be read: {fault.cause}"
        if record is None or record.spec.calendar is None:
            raise InputError(reservation.manifest.problems(FieldError(cause, fault.remedy, "spec", "windows", index)))
        self.notices.append(Notice("CalendarFailed", f"{reservation.ref}: {cause}. Its last good windows are kept"))
        yield from (
            Occurrence(int(w.start), int(w.end), w.count, index) for w in record.spec.calendar if w.window == index
        )

    def count_at(self, moment: int) -> int:
        return self.steps[bisect_right(self.steps, (moment, MOST_UNITS + 1)) - 1][1]

    @cached_property
    def tranches(self) -> list[tuple[int, int | None]]:
        """The units that are needed now, by when they cease to be: the longest-lived first, each with its end."""
        tranches: list[tuple[int, int | None]] = []
        level = self.count
        for moment, count in _steps(self.windows, self.now, self.lead):
            if count < level and not self.is_always:
                tranches.insert(0, (level - count, moment))
                level = count
        return tranches or [(self.count, None)]


def _steps(windows: list[Occurrence], now: int, lead: int) -> list[tuple[int, int]]:
    """Windows that overlap take the highest count."""
    changes: dict[int, Counter[int]] = {now: Counter()}
    for window in windows:
        changes.setdefault(max(now, window.start - lead), Counter())[window.units] += 1
        changes.setdefault(window.end, Counter())[window.units] -= 1
    steps, open_now = [], Counter[int]()
    for moment in sorted(changes):
        open_now += changes[moment]
        steps.append((moment, max(open_now, default=0)))
    return steps
