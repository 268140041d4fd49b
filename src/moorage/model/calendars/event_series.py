"""The dates of one calendar event, with its recurrences and exceptions."""

import hashlib
import html
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any, NamedTuple

from moorage.model.calendars.recurrences import Budget
from moorage.model.calendars.windows import DAY, offset_at
from moorage.model.core.errors import FieldError

_MOST_ENTRIES = 50_000
_FAR_YEAR = 9000
_TIMES = ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE")
_USED = "|".join([*_TIMES, "BEGIN", "END", "UID", "SEQUENCE", "STATUS", "SUMMARY", "DESCRIPTION", "DURATION", "RRULE"])
_UNUSED = re.compile(rf"(?im)^(?!(?:{_USED}|EXRULE)[:;]).*\n")
_ZONE_NAME = re.compile(r'(?i);TZID=(?:"([^"\n]*)"|([^;:\n]*))')
# What is parsed piece by piece: all but the words of a title or a description.
_LISTS = re.compile(r"(?im)^(?:(?:SUMMARY|DESCRIPTION)[^:\n]*|.*)")
# Once parsed, a day cannot be told from 24 hours.
_IN_DAYS = re.compile(r"(?im)^DURATION[^:\n]*:\+?P0*[1-9][0-9]*[DW].*")
# Outlook leaves a cancelled meeting in its guests' calendars, under a title that says so in their language.
_CANCELLED = re.compile(
    r"(?i)\s*[\[(]?(cancell?ed( event)?|abgesagt|annul[ée]e?|annullat[oa]|cancelad[oa]|geannuleerd|inställt|aflyst"
    r"|avlyst|anulowano|отменено|已取消|キャンセル済み)\s*([:\uff1a\])]|[-\u2013]\s)"
)
_BREAK = re.compile(r"<(?:br|/?p|/?div|/?li|/?tr|/?h[1-6])\b[^<>]*>", re.IGNORECASE)


class Event(NamedTuple):
    start: int
    end: int
    title: str
    description: str
    offset: int
    series: str = ""


class SeriesReader:
    """Reads one series at a time, within limits that hold for all of them together."""

    def __init__(self, frame: str, own_zone: str, local: tzinfo, since: int) -> None:
        self._own_zone, self._local, self._since = own_zone, local, since
        self._entries, self._budget = _MOST_ENTRIES, Budget()
        self._is_outlooks = bool(re.search("(?im)^PRODID:.*Microsoft", frame))
        self._zones: dict[str, str] = {}
        self._renamed: dict[str, str] = {}
        for block in re.split("(?im)^BEGIN:VTIMEZONE$", frame)[1:]:
            body = re.split("(?im)^END:VTIMEZONE$", block)[0]
            if name := re.search("(?im)^TZID[^:\n]*:(.*)$", body):
                self._zones[name[1].replace("\\", "")] = body.replace(f"{name[0]}\n", "")

    def whole(self, events: str) -> str:
        """As a calendar of their own, without the properties that book nothing."""
        text = _UNUSED.sub("", f"BEGIN:VCALENDAR\n{events}END:VCALENDAR\n")
        self._entries -= text.count("\n") + sum(line.count(",") + line.count(";") for line in _LISTS.findall(text))
        if self._entries < 0:
            cause = f"it passes the limit of {_MOST_ENTRIES:,} lines and values in events that repeat or are near"
            raise FieldError(cause, "Use a calendar with fewer events.")
        return text

    def events(self, text: str, until: int) -> list[Event]:
        import icalendar  # noqa: F401  Loading a library is not an event's work.
        import recurring_ical_events  # noqa: F401

        with self._budget.for_event():
            return list(self._events(text, until))

    def _events(self, text: str, until: int) -> Iterator[Event]:
        import icalendar
        import recurring_ical_events

        calendar = icalendar.Calendar.from_ical(_IN_DAYS.sub(r"\g<0>\nX-IN-DAYS:1", _ZONE_NAME.sub(self._zone, text)))
        series: list[Any] = calendar.walk("VEVENT")
        for event in series:
            _check(event)
            if "RECURRENCE-ID" in event and "DTSTART" not in event:
                event.add("DTSTART", event["RECURRENCE-ID"].dt)
        # The library looks back by the length of an event, but not by that of a period.
        since = min([self._since, *self._running_periods(series)])
        main = max(series, key=lambda event: ("RECURRENCE-ID" not in event, event.get("SEQUENCE", -1)))
        is_all_day = not isinstance(main["DTSTART"].dt, datetime)
        clock = _Clock(self._zone_of(main), is_all_day, self._is_outlooks)
        for event in series:
            _inherit(event, main)
        for event in series:
            clock.rewrite(event)
        span = (clock.at(moment) for moment in (since - DAY, until + DAY))
        plain, title = cache(_plain), cache(str)  # The dates of a series share its words.
        for event in recurring_ical_events.of(calendar).between(*span):
            if not _is_cancelled(event):
                summary, description = (_all(event.get(field, ""))[0] for field in ("SUMMARY", "DESCRIPTION"))
                zone = clock.zone if isinstance(event["DTSTART"].dt, datetime) else self._local
                start, end = _span_of(event, zone)
                shown = zone if self._local is UTC else self._local
                yield Event(start, end, title(summary), plain(description), offset_at(start, shown))

    def _running_periods(self, series: list[Any]) -> Iterator[int]:
        """The starts of those that may not have ended."""
        for start, end in (v.dt for event in series for v in _values(event, "RDATE") if isinstance(v.dt, tuple)):
            if _seconds(start + end if isinstance(end, timedelta) else end, self._local) > self._since - DAY:
                yield _seconds(start, self._local)

    def _zone_of(self, event: Any) -> tzinfo:
        """A feed that names its own zone writes times in UTC that repeat by that zone's clock."""
        from icalendar.timezone import tzp

        zone: tzinfo = getattr(event["DTSTART"].dt, "tzinfo", None) or self._local
        is_utc = event["DTSTART"].to_ical().endswith(b"Z")
        return (is_utc and "RRULE" in event and self._own_zone and tzp.timezone(self._own_zone)) or zone

    def _zone(self, found: re.Match[str]) -> str:
        """The library keeps the first zone of each name for good, and two feeds may mean different ones by it."""
        import icalendar
        from icalendar.timezone import tzp

        name = (found[1] or found[2] or "").replace("\\", "")
        if (rules := self._zones.pop(name, None)) and tzp.timezone(name) is None:
            own = hashlib.sha256(rules.encode()).hexdigest()
            zone = f"BEGIN:VTIMEZONE\nTZID:{own}{rules}END:VTIMEZONE"
            icalendar.Calendar.from_ical(f"BEGIN:VCALENDAR\n{zone}\nEND:VCALENDAR\n")
            self._renamed[name] = f";TZID={own}"
        return self._renamed.get(name, found[0])


class _Clock(NamedTuple):
    """The library gets a series in the times of one clock, without a zone.

    With one, it lets an exception also hit the date whose time in UTC reads the same, and adds hours as a clock does.
    """

    zone: tzinfo
    is_all_day: bool
    is_outlooks: bool

    def at(self, seconds: int) -> datetime:
        return datetime.fromtimestamp(seconds, self.zone).replace(tzinfo=None)

    def rewrite(self, event: Any) -> None:
        if "DTEND" in event:
            event["DTEND"].dt = self._read((event["DTSTART"].dt, event["DTEND"].dt))[1]
        for field in ("DTSTART", "RDATE", "EXDATE", "RECURRENCE-ID"):
            for value in _values(event, field):
                is_day = self.is_all_day and field != "DTSTART" and isinstance(value.dt, datetime)
                value.dt = self._day(value.dt, field) if is_day else self._read(value.dt)
        for rule in _all(event.get("RRULE", [])):
            if int(rule.get("INTERVAL", [1])[0]) < 1:
                raise ValueError
            for part in ("BYHOUR", "BYMINUTE", "BYSECOND") if self.is_all_day else ():
                rule.pop(part, None)
            if "BYSECOND" in rule:  # A leap second.
                rule["BYSECOND"] = sorted({min(second, 59) for second in rule["BYSECOND"]})
            if "UNTIL" in rule:
                rule["UNTIL"] = [self._last(rule["UNTIL"][0])]

    def _day(self, moment: datetime, field: str) -> date:
        """Outlook names a date of an all-day series by its midnight in the organizer's zone, perhaps given in UTC."""
        if moment.time() == time():
            return moment.date()
        local: datetime = self._read(moment)
        if field == "RDATE":
            return local
        if local.time() == time() or moment.utcoffset() != timedelta():
            return local.date()
        return (moment + timedelta(hours=13)).date()

    def _last(self, until: date) -> date:
        if until.year >= _FAR_YEAR:
            until = date(_FAR_YEAR, 1, 1)
        if not isinstance(until, datetime):
            return until if self.is_all_day else datetime.combine(until, time(23, 59, 59))
        local = self.at(_seconds(until, self.zone))
        if not self.is_all_day:
            return local
        # Outlook ends an all-day series with the midnight that starts its last day, in its organizer's zone.
        if local.time() == time() and self.zone is not UTC:
            return local.date()
        is_east = self.is_outlooks and until.tzinfo is not None and until.hour >= 11 and not until.second
        return until.date() + timedelta(days=1 if is_east else 0)

    def _read(self, value: Any) -> Any:
        """The end of a period stays as far from its start as it really is."""
        if isinstance(value, tuple):
            start, end = map(self._read, value)
            if isinstance(start, datetime) and isinstance(end, datetime):
                end = start + timedelta(seconds=_seconds(value[1], self.zone) - _seconds(value[0], self.zone))
            return start, end
        return value.astimezone(self.zone).replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


def _span_of(event: Any, zone: tzinfo) -> tuple[int, int]:
    """Whole days follow the clock when it changes. Other lengths are exact."""
    start, length = event["DTSTART"].dt, event["DTEND"].dt - event["DTSTART"].dt
    days = timedelta(length.days if "X-IN-DAYS" in event or not isinstance(start, datetime) else 0)
    return _seconds(start, zone), _seconds(start + days, zone) + int((length - days).total_seconds())


def _is_cancelled(event: Any) -> bool:
    is_said = _CANCELLED.match(str(_all(event.get("SUMMARY", ""))[0]))
    return bool(is_said) or str(event.get("STATUS", "")).upper() in ("CANCELLED", "CANCELED")


def _inherit(event: Any, main: Any) -> None:
    """Outlook leaves out of a moved date all that is as in its series."""
    for field in ("SUMMARY", "DESCRIPTION"):
        if field in main and not str(event.get(field, "")).strip():
            event[field] = main[field]
    is_alike = type(event["DTSTART"].dt) is type(main["DTSTART"].dt)
    if is_alike and not event.keys() & {"DTEND", "DURATION"} and main.keys() & {"DTEND", "DURATION"}:
        event.add("DURATION", main.duration)


def _values(event: Any, field: str) -> list[Any]:
    return [entry for value in _all(event.get(field, [])) for entry in getattr(value, "dts", [value])]


def _check(event: Any) -> None:
    if any(field in (*_TIMES, "DURATION", "RRULE") for field, _ in event.errors):
        raise ValueError
    for value in (value for field in _TIMES for value in _all(event.get(field, []))):
        moments = [entry.dt for entry in getattr(value, "dts", [value])]
        moments = [moment[0] if isinstance(moment, tuple) else moment for moment in moments]
        if "TZID" in value.params and any(isinstance(dt, datetime) and dt.tzinfo is None for dt in moments):
            raise FieldError("its time zone is unknown", "")
    if "EXRULE" in event:
        raise FieldError("it has an EXRULE, which is not followed", "")


def _all(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _seconds(moment: date, local: tzinfo) -> int:
    """A day without a time, and a time without a zone, are local."""
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return int((moment if moment.tzinfo else moment.replace(tzinfo=local)).timestamp())


def _plain(description: str) -> str:
    return html.unescape(re.sub("<[A-Za-z/!?][^<>]*>", "", _BREAK.sub("\n", description))).replace("\xa0", " ")
