"""Time zones by the names that people and calendars give them."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache

from moorage.model.core.errors import FieldError, closest

# These are half a year's names, and some stand for several places.
_ABBREVIATIONS = {
    "America/Los_Angeles": "PST PDT PT",
    "America/Denver": "MDT MT",
    "America/Chicago": "CST CDT CT",
    "America/New_York": "EDT ET",
    "Europe/London": "BST",
    "Europe/Berlin": "CEST MEZ MESZ",
    "Europe/Athens": "EEST",
    "Asia/Kolkata": "IST",
    "Asia/Tokyo": "JST",
    "Australia/Sydney": "AEST AEDT",
}


@lru_cache(maxsize=256)
def zone_of(name: str | None) -> tzinfo:
    """By its IANA or Windows name, in any case, or by an offset such as UTC+2. Raises FieldError."""
    if not (name := (name or "").strip()):
        return UTC
    import zoneinfo

    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])(0?[0-9]|1[0-4])(?::?([0-5][0-9]))?", name):
        sign = -1 if offset[1] == "-" else 1
        return timezone(sign * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = zoneinfo.available_timezones()
    from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

    names = {key.lower(): key for key in known} | {key.lower(): value for key, value in WINDOWS_TO_OLSON.items()}
    if found := names.get(name.lower()) or names.get(name.lower().replace(" ", "_")):
        return zoneinfo.ZoneInfo(found)
    match = next((zone for zone, short in _ABBREVIATIONS.items() if name.upper() in short.split()), None)
    match = match or closest(name, [key for key in known if "/" in key])
    remedy = f'Did you mean "{match}"?' if match else "Use a name like Europe/Berlin."
    raise FieldError(f'unknown time zone "{name}"', remedy, "timeZone")
