"""When a reservation is needed: by date, by cron, or by calendar."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from moorage.model.calendars.cron import split_zone, starts, starts_a_day
from moorage.model.calendars.time_zones import zone_of
from moorage.model.calendars.title_patterns import check_pattern
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.units import Count, Duration, Moment

DAY = 86_400
# A Booking holds its room for the windows that begin within this time.
HORIZON = 30 * DAY
MOST_WINDOWS = 5_000
MOST_ENTRIES = 1_000
MOST_CALENDARS = 20
LONGEST_LEAD = 365 * DAY


class Occurrence(NamedTuple):
    """`window` is the number of the entry that gave it, and `event` a digest of a calendar's event.

    `offset` is the seconds by which the clock that it was written in is ahead of UTC.
    """

    start: int
    end: int
    units: int
    window: int = 0
    event: str = ""
    offset: int = 0


class AddressRef(Strict, frozen=True):
    name: str
    key: str = "url"
    namespace: str | None = None


class Window(Strict, frozen=True):
    start: Moment | None = None
    end: Moment | None = None
    cron: str | None = None
    duration: Duration | None = None
    calendar: str | None = None
    url_secret_ref: AddressRef | None = None
    time_zone: str | None = None
    match: str | None = None
    count: Count | None = None
    max_count: Count | None = None

    def __post_init__(self) -> None:
        ways = [self.start is not None, self.cron is not None, bool(self.calendar), bool(self.url_secret_ref)]
        if sum(ways) != 1:
            raise FieldError(
                "a window is given in exactly one way", "Use one of start, cron, calendar and urlSecretRef."
            )
        if self.time_zone and self.cron and zone_of(split_zone(self.cron)[0] or self.time_zone) != self.zone:
            raise FieldError("cron and timeZone name different zones", "Keep one.", "timeZone")
        zone = self.zone
        if self.is_calendar:
            self._refuse("end", "duration")
            check_pattern(self.match or "")
        elif self.cron is not None:
            self._refuse("end", "match", "max_count")
            if not self.duration:
                raise FieldError("a cron window needs a duration", "Add one, such as 8h.", "cron")
            starts_a_day(self.cron)
        else:
            self._refuse("match", "max_count")
            if (self.end is None) == (self.duration is None):
                raise FieldError("a window needs an end", "Give it either end or duration.", "start")
            self._check_dates(zone)

    def _check_dates(self, zone: tzinfo) -> None:
        for name, moment in (("start", self.start), ("end", self.end)):
            if moment is None:
                continue
            written = moment.written
            local = written.replace(tzinfo=None).isoformat()
            if not 1970 <= written.year < 9000:
                raise FieldError(f"the {name} passes the limit of the years 1970 to 8999", "Check the year.", name)
            if written.tzinfo is None and not self.time_zone:
                raise FieldError(f'"{moment}" has no time zone', f"Add timeZone, Z or an offset: {local}Z.", name)
            if written.tzinfo and self.time_zone and written.utcoffset() != written.astimezone(zone).utcoffset():
                cause = f'"{moment}" has an offset that is not that of {self.time_zone}'
                raise FieldError(cause, f'For that hour in {self.time_zone}, write "{local}". Or drop timeZone.', name)
        if self.start and self.end and self.end.seconds(zone) <= self.start.seconds(zone):
            raise FieldError("the window's end is not after its start", "Correct one of them.", "end")

    @property
    def zone(self) -> tzinfo:
        return zone_of(self.time_zone or split_zone(self.cron or "")[0])

    def zone_name(self, occurrence: Occurrence) -> str:
        """Empty if the zone has no name, or if a calendar's event is in another."""
        return str(getattr(self.zone, "key", "")) if offset_at(occurrence.start, self.zone) == occurrence.offset else ""

    @property
    def is_calendar(self) -> bool:
        return bool(self.calendar or self.url_secret_ref)

    def _refuse(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field) is not None:
                name = field.replace("_c", "C")
                raise FieldError(f"{name} has no meaning in this kind of window", "Remove it.", name)

    def most_starts(self, lead: int) -> int:
        """How many of a cron's windows a plan may have to look at, if it fires every day."""
        return starts_a_day(self.cron) * (max(HORIZON, lead) + (self.duration or 0)) // DAY if self.cron else 0

    def occurrences(self, since: int, until: int) -> Iterator[Occurrence]:
        """Of a window by date: its one. Of a cron: those that run between two days' starts, and the next after."""
        zone = self.zone
        if self.start is not None:
            start = self.start.seconds(zone)
            end = self.end.seconds(zone) if self.end else start + (self.duration or 0)
            yield Occurrence(start, end, 0, offset=offset_at(start, self.start.written.tzinfo or zone))
        elif self.cron is not None and self.duration:
            for start in starts(self.cron, zone, since - self.duration - 60, until):
                yield Occurrence(start, start + self.duration, 0, offset=offset_at(start, zone))


def offset_at(moment: int, zone: tzinfo) -> int:
    return int((datetime.fromtimestamp(moment, zone).utcoffset() or timedelta()).total_seconds())


def check_windows(windows: Sequence[Window], lead: int) -> None:
    """The limits on one reservation's windows together. Raises FieldError."""
    if lead > LONGEST_LEAD:
        raise FieldError(f"it passes the limit of {LONGEST_LEAD // DAY} days", "Shorten it.", "leadTime")
    if len(windows) > MOST_ENTRIES or sum(window.is_calendar for window in windows) > MOST_CALENDARS:
        cause = f"they pass the limit of {MOST_ENTRIES:,} entries, or of {MOST_CALENDARS} calendars"
        raise FieldError(cause, "Use cron, or one calendar for many events.", "windows")
    if sum(window.most_starts(lead) for window in windows) > MOST_WINDOWS:
        cause = f"cron passes the limit of {MOST_WINDOWS:,} windows in 30 days, or in leadTime if that is longer"
        raise FieldError(cause, "Use fewer, longer windows.", "windows")
