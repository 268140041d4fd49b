"""When a reservation is needed: by date, by cron, or by calendar."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from moorage.model.decoding import Strict
from moorage.model.errors import FieldError, closest
from moorage.model.targets import Count
from moorage.model.units import Duration, Time

DAY = 86_400
# A Booking holds its room for the windows that begin within this time.
HORIZON = 30 * DAY
MOST_WINDOWS = 5_000
_LONGEST_MATCH = 200
_REPEATED_GROUP = re.compile(r"\)[*+{]")


class Occurrence(NamedTuple):
    """`window` is the number of the entry that gave it."""

    start: int
    end: int
    units: int
    window: int = 0


class AddressRef(Strict, frozen=True):
    name: str
    key: str = "url"
    namespace: str | None = None


class Window(Strict, frozen=True):
    start: Time | None = None
    end: Time | None = None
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
        if self.is_calendar:
            self._refuse("end", "duration")
            self._check_match()
        elif self.cron is not None:
            self._refuse("end", "match", "max_count")
            if not self.duration:
                raise FieldError("a cron window needs a duration", "Add one, such as 8h.", "cron")
            self._check_cron(self.cron, self.duration)
        else:
            self._refuse("match", "max_count")
            if (self.end is None) == (self.duration is None):
                raise FieldError("a window needs an end", "Give it either end or duration.", "start")
            if self.end is not None and self.end <= (self.start or 0):
                raise FieldError("the window's end is not after its start", "Correct one of them.", "end")
        zone_of(self.time_zone)

    @property
    def is_calendar(self) -> bool:
        return bool(self.calendar or self.url_secret_ref)

    def _refuse(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field) is not None:
                name = field.replace("_c", "C")
                raise FieldError(f"{name} has no meaning in this kind of window", "Remove it.", name)

    def _check_match(self) -> None:
        pattern = self.match or ""
        repeats = len(re.findall(r"(?<!\\)[*+{]", pattern))
        if len(pattern) > _LONGEST_MATCH or repeats > 3 or pattern.count("?") > 10 or _REPEATED_GROUP.search(pattern):
            cause = f"match passes a limit: {_LONGEST_MATCH} characters, 3 repeats, 10 options, and no repeated group"
            raise FieldError(cause, "Simplify it. It need only be found somewhere in the title.", "match")
        try:
            re.compile(pattern)
        except re.error as error:
            raise FieldError(f"match is not a regular expression: {error.msg}", "Correct it.", "match") from None

    @staticmethod
    def _check_cron(cron: str, duration: int) -> None:
        from cronsim import CronSim, CronSimError

        try:
            rule = CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC))
        except CronSimError as error:
            raise FieldError(
                f"cannot read the cron expression: {error}", 'Write it like "0 9 * * MON-FRI".', "cron"
            ) from None
        if len(cron.split()) != 5 or len(rule.minutes) * len(rule.hours) * (HORIZON + duration) > MOST_WINDOWS * DAY:
            cause = f"it passes the limit of {MOST_WINDOWS:,} windows in 30 days, or has a field for seconds"
            raise FieldError(cause, "Use fewer, longer windows.", "cron")

    def occurrences(self, now: int, lead: int) -> Iterator[tuple[int, int]]:
        """The starts and ends of a window by date or by cron, from the present ones up to the horizon."""
        if self.start is not None:
            yield int(self.start), int(self.end or self.start + (self.duration or 0))
        elif self.cron is not None and self.duration:
            today = now - now % DAY
            starts = _starts(self.cron, self.time_zone, today - self.duration - 60, today + DAY + max(HORIZON, lead))
            yield from ((start, start + self.duration) for start in starts)


@lru_cache(maxsize=256)
def _starts(cron: str, zone: str | None, since: int, until: int) -> tuple[int, ...]:
    """The rule is worked out in local time, so nine o'clock stays nine when the clocks change."""
    from cronsim import CronSim

    starts: list[int] = []
    for moment in CronSim(cron, datetime.fromtimestamp(max(since, DAY), zone_of(zone))):
        if moment.timestamp() > until or len(starts) > 2 * MOST_WINDOWS:
            break
        starts.append(int(moment.timestamp()))
    return tuple(starts)


def zone_of(name: str | None) -> tzinfo:
    if not name:
        return UTC
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        match = closest(name, zoneinfo.available_timezones())
        remedy = f'Did you mean "{match}"?' if match else "Use a name like Europe/Berlin."
        raise FieldError(f'unknown time zone "{name}"', remedy, "timeZone") from None
