"""Cron expressions, as a CronJob's schedule has them."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING

from moorage.model.core.errors import FieldError

if TYPE_CHECKING:
    from cronsim import CronSim

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_REMEDY = 'Write it like "0 9 * * MON-FRI".'
_FIRST_DAY = 86_400


def split_zone(cron: str) -> tuple[str, str]:
    """The zone that CRON_TZ= or TZ= names, and the five fields."""
    prefix = re.match(r"\s*(?:CRON_)?TZ=(\S+)\s", cron)
    fields = cron[prefix.end() if prefix else 0 :].strip()
    return prefix[1] if prefix else "", _MACROS.get(fields.lower(), fields.replace("?", "*"))


def _rule(cron: str, since: datetime) -> "CronSim":
    from cronsim import CronSim, CronSimError

    fields = split_zone(cron)[1]
    if len(fields.split()) == 6:
        raise FieldError("the cron expression has a field for seconds", _REMEDY, "cron")
    if fields.startswith("@every"):
        raise FieldError("@every names no time of day at which to start", _REMEDY, "cron")
    parts = fields.split()
    # To Kubernetes a step restricts a day field, so that either of the two may match.
    for index, whole in ((2, "1-31"), (4, "0-6")) if len(parts) == 5 else ():
        parts[index] = re.sub(r"^\*(?=/(?!0*1$))", whole, parts[index])
    try:
        return CronSim(" ".join(parts), since)
    except (CronSimError, ValueError) as error:
        raise FieldError(f"cannot read the cron expression: {error}", _REMEDY, "cron") from None


@lru_cache(maxsize=256)
def starts_a_day(cron: str) -> int:
    """On the days that it names. Raises FieldError."""
    rule = _rule(cron, datetime(2000, 1, 1, tzinfo=UTC))
    return len(rule.minutes) * len(rule.hours)


@lru_cache(maxsize=1024)
def starts(cron: str, zone: tzinfo, since: int, until: int) -> tuple[int, ...]:
    """Those up to `until`, and the next one. In local time, so nine o'clock stays nine when the clocks change."""
    found: list[int] = []
    for moment in _rule(cron, datetime.fromtimestamp(max(since, _FIRST_DAY), zone)):
        found.append(int(moment.timestamp()))
        if found[-1] > until:
            break
    return tuple(found)
