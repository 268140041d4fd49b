"""The events of an iCalendar feed. One that cannot be read is told of, and spoils no other."""

import html
import re
import warnings
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from moorage.model.errors import FieldError
from moorage.model.windows import DAY, HORIZON, MOST_WINDOWS, Occurrence, Window, zone_of

MAX_FEED_BYTES = 5 * 2**20
# Rules are followed from their first date, so old and frequent ones cost the most.
_MOST_RECURRENCES = 500_000
_PERIODS = {"HOURLY": 3600, "DAILY": DAY, "WEEKLY": 7 * DAY, "MONTHLY": 28 * DAY, "YEARLY": 365 * DAY}
_EVENT = re.compile(r"^BEGIN:VEVENT[ \t]*\n.*?^END:VEVENT[ \t]*$\n?", re.MULTILINE | re.DOTALL | re.IGNORECASE)
_BREAK = re.compile(r"<(?:br|/?p|/?div|/?li|/?tr|/?h[1-6])\b[^<>]*>", re.IGNORECASE)


class Event(NamedTuple):
    start: int
    end: int
    title: str
    description: str


def text_of(feed: bytes) -> str:
    """Raises FieldError. A sign-in page, or half a download, must not pass for a calendar without events."""
    if len(feed) > MAX_FEED_BYTES:
        raise FieldError(
            f"the calendar passes the limit of {MAX_FEED_BYTES // 2**20} MiB", "Use one with fewer events."
        )
    if feed.startswith((b"\xff\xfe", b"\xfe\xff")):
        feed = feed.decode("utf-16", errors="replace").encode()
    # A line may be folded in the middle of a character.
    unfolded = re.sub(rb"\n[ \t]", b"", feed.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    text = re.sub(r"[ \t]+\n", "\n", unfolded.decode("utf-8-sig", errors="replace")).strip()
    if not (text[:15].upper() == "BEGIN:VCALENDAR" and text[-13:].upper() == "END:VCALENDAR"):
        raise FieldError("it is not a whole iCalendar file", "Use the calendar's .ics export, or its iCal address.")
    if len(re.findall("(?im)^BEGIN:VEVENT$", text)) != len(re.findall("(?im)^END:VEVENT$", text)):
        raise FieldError("an event in it has no end", "Export it again.")
    return text


def booked(
    feed: bytes, window: Window, name: str, count: int, now: int, lead: int
) -> tuple[list[Occurrence], list[str]]:
    """What the calendar books for the reservation `name`, and what is wrong in it. Raises FieldError."""
    today = now - now % DAY
    events, faults = events_between(feed, window.time_zone, today, today + DAY + max(HORIZON, lead))
    found, told = [], list(faults)
    for event in events:
        if re.search(window.match or "", event.title[:200]):
            lines = re.findall(rf"(?m)^[ \t]*{re.escape(name)}[ \t]*:(.*)$", event.description)
            number = re.fullmatch(r"\s*([0-9]{1,9})\s*", lines[-1]) if lines else None
            if lines and not number:
                told.append(f'the event "{event.title[:60]}" has no whole number after "{name}:", so it books {count}')
            units = int(number[1]) if number else count
            found.append(
                Occurrence(event.start, event.end, units if window.max_count is None else min(units, window.max_count))
            )
    return found, list(dict.fromkeys(told))


@lru_cache(maxsize=64)
def events_between(feed: bytes, zone: str | None, since: int, until: int) -> tuple[tuple[Event, ...], tuple[str, ...]]:
    text, series = text_of(feed), dict[str, list[str]]()
    for number, block in enumerate(_EVENT.findall(text)):
        series.setdefault(uid[1] if (uid := re.search("(?im)^UID[:;](.*)$", block)) else str(number), []).append(block)
    frame = _EVENT.sub("", text)[: -len("END:VCALENDAR")]
    if zone is None and (named := re.search("(?m)^X-WR-TIMEZONE:(.+)$", frame)):
        zone = named[1]
    local, budget = zone_of(zone), [_MOST_RECURRENCES]
    events: list[Event] = []
    faults = []
    for blocks in series.values():
        try:
            with warnings.catch_warnings(action="ignore"):
                events += list(_series(frame, blocks, local, since, until, budget))
        except Exception as error:  # The libraries raise what they meet.
            title = found[1][:60] if (found := re.search("(?im)^SUMMARY[^:]*:(.*)$", blocks[0])) else ""
            why = error.cause if isinstance(error, FieldError) else "its times or its rule cannot be read"
            faults.append(f'the event "{title}" books nothing: {why}')
    if len(events) > MOST_WINDOWS:
        raise FieldError(f"it passes the limit of {MOST_WINDOWS:,} events in 30 days", "Use a calendar with fewer.")
    return tuple(sorted(event for event in events if event.end > since and event.start < until)), tuple(faults)


def _series(frame: str, blocks: list[str], local: tzinfo, since: int, until: int, budget: list[int]) -> Iterator[Event]:
    import icalendar
    import recurring_ical_events

    text = "".join(blocks)
    years = [int(year) for year in re.findall(r"(?im)^(?:DTSTART|DTEND)[^\n]*:([0-9]{4})[0-9]{4}", text)]
    is_single = not re.search("(?im)^(RRULE|RDATE|DURATION)", text)
    if is_single and years and max(years) < datetime.fromtimestamp(since - 2 * DAY, UTC).year:
        return  # Most of a feed is history.
    calendar = icalendar.Calendar.from_ical(f"{frame}{text}END:VCALENDAR\n")
    for event in calendar.walk("VEVENT"):
        _check(event, local, until, budget)
    span = (datetime.fromtimestamp(moment, local) for moment in (since - DAY, until + DAY))
    for event in recurring_ical_events.of(calendar).between(*span):
        if str(event.get("STATUS", "")).upper() != "CANCELLED":
            start, end = (_seconds(event[field].dt, local) for field in ("DTSTART", "DTEND"))
            yield Event(start, end, str(event.get("SUMMARY", "")), _plain(str(event.get("DESCRIPTION", ""))))


def _check(event: Any, local: tzinfo, until: int, budget: list[int]) -> None:
    first = event["DTSTART"]
    if any(field in ("DTSTART", "DTEND", "DURATION", "RRULE", "EXDATE", "RECURRENCE-ID") for field, _ in event.errors):
        raise ValueError
    if "TZID" in first.params and isinstance(first.dt, datetime) and first.dt.tzinfo is None:
        raise FieldError("its time zone is unknown", "")
    rules = event.get("RRULE", [])
    for rule in rules if isinstance(rules, list) else [rules]:
        period = _PERIODS.get(rule["FREQ"][0], 0)
        if not period or (
            period < _PERIODS["MONTHLY"] and rule.keys() & {"BYMONTHDAY", "BYYEARDAY", "BYWEEKNO", "BYSETPOS"}
        ):
            raise FieldError("it repeats more often than hourly, or by a rule that is not followed", "")
        last = min([until, *(_seconds(moment, local) for moment in rule.get("UNTIL", ()))])
        periods = min([max(0, last - _seconds(first.dt, local)) // period + 1, *rule.get("COUNT", ())])
        for part in ("BYDAY", "BYHOUR", "BYMINUTE", "BYSECOND"):
            periods *= len(rule.get(part, [0]))
        if periods > budget[0]:
            raise FieldError(f"it passes the limit of {_MOST_RECURRENCES:,} recurrences in one calendar", "")
        budget[0] -= periods


def _seconds(moment: date, local: tzinfo) -> int:
    """A day without a time, and a time without a zone, are local."""
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return int((moment if moment.tzinfo else moment.replace(tzinfo=local)).timestamp())


def _plain(description: str) -> str:
    return html.unescape(re.sub("<[^<>]*>", "", _BREAK.sub("\n", description))).replace("\xa0", " ")
