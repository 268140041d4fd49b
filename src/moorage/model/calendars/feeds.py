"""Reads the events of an iCalendar feed. An unreadable event is reported, and spoils no other."""

import hashlib
import json
import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import NamedTuple

from moorage.model.calendars.event_series import Event, SeriesReader
from moorage.model.calendars.recurrences import LimitError
from moorage.model.calendars.time_zones import zone_of
from moorage.model.calendars.title_patterns import fitting
from moorage.model.calendars.windows import DAY, MOST_WINDOWS, Occurrence, Window
from moorage.model.core.errors import FieldError

MAX_FEED_BYTES = 5 * 2**20
_EVENT = re.compile(r"^BEGIN:VEVENT[ \t]*\n.*?^END:VEVENT[ \t]*$\n?", re.MULTILINE | re.DOTALL | re.IGNORECASE)
_Found = tuple[tuple[Event, ...], tuple[tuple[str, str], ...]]
_YEAR_8999 = 221_813_856_000


def text_of(feed: bytes) -> str:
    """Raises FieldError. A sign-in page, or half a download, must not pass for a calendar without events."""
    if len(feed) > MAX_FEED_BYTES:
        raise FieldError(
            f"the calendar passes the limit of {MAX_FEED_BYTES // 2**20} MiB", "Use one with fewer events."
        )
    feed = re.sub(rb"\r?\n[ \t]", b"", feed)  # A line may be folded in the middle of a character.
    text = re.sub(r"\r\n?", "\n", feed.decode(json.detect_encoding(feed), errors="replace"))
    text = re.sub(r"(?<![ \t])[ \t]++\n", "\n", re.sub(r"\n[ \t]", "", text)).strip()
    if not (text[:15].upper() == "BEGIN:VCALENDAR" and text[-13:].upper() == "END:VCALENDAR"):
        raise FieldError("it is not a whole iCalendar file", "Use the calendar's .ics export, or its iCal address.")
    if "".join(re.findall("(?im)^(B|E)(?:EGIN|ND):VEVENT$", text)).upper().replace("BE", ""):
        raise FieldError("an event in it has no end", "Export it again.")
    return text


class Booked(NamedTuple):
    """`unreadable` has the digests of the events that book nothing, and `uncounted` of those whose count is unclear."""

    windows: list[Occurrence]
    faults: list[str]
    unreadable: set[str]
    uncounted: set[str]


def booked(
    feed: bytes, window: Window, name: str, count: int, since: int, until: int, *, ahead: bool = False
) -> Booked:
    """What the calendar books for the reservation `name`. Raises FieldError.

    With `ahead`, an event that does not repeat counts however far off it is.
    """
    outcome = _outcome(feed, window.time_zone, window.match or "", since, until, ahead)
    if isinstance(outcome, FieldError):
        raise FieldError(outcome.cause, outcome.remedy, *outcome.path)
    events, faults = outcome
    found, told, uncounted = [], [message for _, message in faults], set()
    titles = fitting(window.match or "", frozenset(event.title for event in events))
    count_in = cache(partial(_count_in, name, count))
    for event in (event for event in events if event.title in titles):
        if (units := count_in(event.description)) is None:
            told.append(f'the event "{event.title[:60]}" has no line like "{name}: 30", with a whole number')
            uncounted.add(event.series)
            units = count
        units = units if window.max_count is None else min(units, window.max_count)
        found.append(Occurrence(event.start, event.end, units, event=event.series, offset=event.offset))
    return Booked(found, list(dict.fromkeys(told)), {series for series, _ in faults}, uncounted)


def _count_in(name: str, default: int, description: str) -> int | None:
    """From the last line like "name: 30", after any bullet. None if it is unclear what count is meant."""
    words = "[-_ .]".join(map(re.escape, re.split("[-_.]", name)))
    bullet = r"(?:[^\w\n]|_)*+(?:[0-9]{1,3}[.)]|o(?=[ \t]))?(?:[^\w\n]|_)*+"
    if not (lines := re.findall(rf"(?im)^{bullet}{words}[*_ \t]*[:=\uff1a](.*)$", description)):
        # "Floor 3" may be a place, and "Second floor: 3" too.
        is_unclear = re.search(rf"(?im)^{bullet}{words}[ \t]+[0-9]+[ \t]*$|\s{words}[ \t]*:[ \t]*[0-9]", description)
        return None if is_unclear else default
    number = re.fullmatch(r"""[\s*_"']*([0-9]{1,9})[*_"']*(?:\.|\s+[^\W\d]+\.?)?\s*""", lines[-1][:200])
    return int(number[1]) if number else None


@lru_cache(maxsize=128)
def _outcome(feed: bytes, zone: str | None, match: str, since: int, until: int, ahead: bool) -> _Found | FieldError:
    """A refusal is remembered too, or a controller would work its way to the limit in every plan."""
    try:
        return _events_between(feed, zone, match, since, until, ahead)
    except FieldError as fault:
        return FieldError(fault.cause, fault.remedy, *fault.path)  # Without the traceback, which holds the events.


def _events_between(feed: bytes, zone: str | None, match: str, since: int, until: int, ahead: bool) -> _Found:
    text, series = text_of(feed), dict[str, list[str]]()
    for number, block in enumerate(_EVENT.findall(text)):
        series.setdefault(own[1] if (own := re.search("(?im)^UID[:;](.*)$", block)) else str(number), []).append(block)
    frame = _EVENT.sub("", text)
    own_zone = named[1] if (named := re.search("(?m)^X-WR-TIMEZONE:(.{1,100})$", frame)) else ""
    reader = SeriesReader(frame, own_zone, zone_of(zone or own_zone), since)
    last = _YEAR_8999 if ahead else until
    days = [f"{datetime.fromtimestamp(moment, UTC):%Y%m%d}" for moment in (since - 7 * DAY, last + 2 * DAY)]
    joined = {uid: "".join(blocks) for uid, blocks in series.items()}
    titles = {uid: set(map(_title_of, series[uid])) for uid, text in joined.items() if _may_fall_between(text, *days)}
    wanted = fitting(match, frozenset().union(*titles.values()))
    texts = {uid: reader.whole(joined[uid]) for uid, own in titles.items() if not wanted.isdisjoint(own)}
    events: list[Event] = []
    faults = []
    for uid, text in texts.items():
        digest = hashlib.sha256(uid.encode()).hexdigest()[:8]
        end = _followed_until(text, until) if ahead else until
        try:
            with warnings.catch_warnings(action="ignore"):
                found = reader.events(text, end)
            events += [event._replace(series=digest) for event in found if event.end > since and event.start < end]
        except Exception as error:  # The libraries raise what they meet.
            title = _title_of(text)[:60]
            if isinstance(error, LimitError):
                raise FieldError(f'the event "{title}" {error.cause}', error.remedy) from None
            why = error.cause if isinstance(error, FieldError) else "its times or its rule cannot be read"
            faults.append((digest, f'the event "{title}" books nothing new: {why}'))
        if len(events) > MOST_WINDOWS and not ahead:
            raise FieldError(f"it passes the limit of {MOST_WINDOWS:,} events in 30 days", "Use a calendar with fewer.")
    return tuple(sorted(events)), tuple(faults)


def _followed_until(series: str, until: int) -> int:
    """A rule has no end, so one that starts after `until` is followed for its first month."""
    if not re.search("(?im)^RRULE", series):
        return _YEAR_8999
    with suppress(ValueError):
        first = datetime.strptime(min(re.findall(r"(?im)^DTSTART[^\n]*:([0-9]{8})", series)) + "Z", "%Y%m%d%z")
        return max(until, min(int(first.timestamp()) + 32 * DAY, _YEAR_8999))
    return until


def _title_of(event: str) -> str:
    found = re.search(r'(?im)^SUMMARY(?:;(?:"[^"\n]*"|[^":\n])*+)?:(.*)$', event)
    return re.sub(r"\\([,;\\])", r"\1", found[1]) if found else ""


def _may_fall_between(text: str, first: str, last: str) -> bool:
    """Most of a feed is history, which is told from the text alone."""
    days: list[str] = re.findall(r"(?im)^(?:DTSTART|DTEND|RECURRENCE-ID)[^\n]*:([0-9]{8})", text)
    # A DURATION in hours alone is shorter than the margin before `first`.
    if not days or re.search("(?im)^(RRULE|RDATE|DURATION(?!:PT([0-9]{1,2}[HMS])+$))", text):
        return True
    return min(days) <= last and max(days) >= first
