"""How many units a reservation needs, and when."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection
from copy import copy
from functools import cached_property

from moorage.model.api.inputs import Inputs
from moorage.model.api.reservations import MOST_UNITS, Reservation
from moorage.model.calendars.feeds import Booked, booked
from moorage.model.calendars.windows import DAY, HORIZON, Occurrence, Window, offset_at
from moorage.model.core.errors import FieldError, InputError
from moorage.model.core.warnings import Notice, Warn

# How far a calendar's repeating events are followed, to check a Booking.
_YEAR = 366 * DAY
# A cron with no more windows than this in a month may first meet another cron much later.
_RARE = 3


class Schedule:
    """`windows` are those that have not ended, by their start. One is active from `lead` before that.

    A Booking's `later` windows are too far ahead to be held, and are only checked.
    """

    def __init__(self, reservation: Reservation, inputs: Inputs, now: int, lead: int) -> None:
        """Raises InputError."""
        spec, today = reservation.spec, now - now % DAY
        self._reservation, self._inputs, self.now, self.lead = reservation, inputs, now, lead
        self.notices: list[Notice] = []
        self.is_always = not spec.windows
        self._span = today, today + DAY + max(HORIZON, lead)
        found = [o for index, window in enumerate(spec.windows) for o in self._occurrences(index, window)]
        found = sorted(o for o in found if o.end > now and o.units)
        self.windows = [o for o in found if o.start <= self._span[1] or spec.windows[o.window].start]
        self._last_start = now + (max(HORIZON, lead) if spec.mode == "Booking" else lead)
        self._held = [o for o in found if o.start <= self._last_start]
        self.later = self._later(found) if spec.mode == "Booking" else []
        # What the ledger holds for it: from each of these times on, so many units.
        self.steps = [(now, spec.count)] if self.is_always else _steps(self._held, now, lead)
        self.count = self.steps[0][1]
        self.is_active = self.is_always or self.count > 0
        self.earliest = self._held[0].start if self._held else -1

    def _units(self, window: Window) -> int:
        return self._reservation.spec.count if window.count is None else window.count

    def _booked(self, index: int, window: Window, since: int, until: int, *, ahead: bool = False) -> Booked:
        """Raises FieldError."""
        ref = self._reservation.ref
        feed = self._inputs.calendars.get((ref, index), "it has not been fetched")
        if isinstance(feed, str):
            raise FieldError(feed, "Check its address, and try again.")
        found = booked(feed, window, ref.name, self._units(window), since, until, ahead=ahead)
        self.notices += [Warn.BAD_EVENT.about(ref, fault=fault) for fault in found.faults]
        return found._replace(windows=[o._replace(units=min(o.units, MOST_UNITS), window=index) for o in found.windows])

    def _occurrences(self, index: int, window: Window) -> list[Occurrence]:
        if not window.is_calendar:
            return [o._replace(units=self._units(window), window=index) for o in window.occurrences(*self._span)]
        record = self._inputs.records.get(self._reservation.ref)
        recorded = [
            Occurrence(int(w.start), int(w.end), w.count, index, w.event, offset_at(w.start, window.zone))
            for w in (record.spec.calendar if record else None) or ()
            if w.window == index
        ]
        try:
            return _with_last_good(self._booked(index, window, *self._span), recorded)
        except FieldError as fault:
            reservation, cause = self._reservation, f"the calendar cannot be read: {fault.cause}"
            if record is None or record.spec.calendar is None:
                problems = reservation.manifest.problems(FieldError(cause, fault.remedy, "spec", "windows", index))
                raise InputError(problems) from None
            self.notices.append(Warn.CALENDAR_FAILED.about(reservation.ref, cause=cause))
            return recorded

    def _later(self, found: list[Occurrence]) -> list[Occurrence]:
        later = {o for o in found if o.start > self._last_start}
        has_failed = any(notice.reason is Warn.CALENDAR_FAILED for notice in self.notices)
        for index, window in enumerate(self._reservation.spec.windows):
            if window.is_calendar and not has_failed:
                since = self._span[1] - 2 * DAY
                try:
                    ahead = self._booked(index, window, since, self._span[0] + _YEAR, ahead=True).windows
                    later.update(o for o in ahead if o.start > self._last_start and o.units)
                except FieldError as fault:
                    self.notices.append(Warn.LATER_EVENTS_UNCHECKED.about(self._reservation.ref, cause=fault.cause))
            elif window.cron and sum(o.window == index for o in found) <= _RARE:
                ahead = list(window.occurrences(self._span[1], self._span[0] + _YEAR))
                dated = (o._replace(units=self._units(window), window=index) for o in ahead)
                later.update(o for o in dated if o.start > self._last_start and o.units)
        self.notices = list(dict.fromkeys(self.notices))
        return sorted(later)

    def looking_ahead(self, days: Collection[int]) -> "Schedule":
        """As if its later windows were held too, with a cron's on the days that begin at these times."""
        spec, ahead = self._reservation.spec, copy(self)
        if spec.mode == "Booking":
            windows = {*self._held, *self.later}
            for index, window in enumerate(spec.windows):
                for day in days if window.cron else ():
                    found = window.occurrences(day, day + DAY + self.lead)
                    windows.update(o._replace(units=self._units(window), window=index) for o in found)
            ahead.windows = sorted(o for o in windows if o.end > self.now and o.units)
            ahead.steps = _steps(ahead.windows, self.now, self.lead)
            ahead.earliest = ahead.windows[0].start if ahead.windows else -1
        return ahead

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


def _with_last_good(found: Booked, recorded: list[Occurrence]) -> list[Occurrence]:
    """An event that can no longer be read keeps what it had booked."""
    # Some records do not say which event booked a window.
    unreadable = found.unreadable | {""} if found.unreadable else set()
    spans, counts = {o[:2] for o in found.windows}, {o[:2]: o.units for o in recorded}
    kept = [o for o in recorded if o.event in unreadable and (o.event or o[:2] not in spans)]
    return kept + [
        o._replace(units=counts.get(o[:2], o.units)) if o.event in found.uncounted else o for o in found.windows
    ]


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
