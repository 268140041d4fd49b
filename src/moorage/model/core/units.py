"""Reads and writes quantities, counts, durations and times."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from moorage.model.core.errors import FieldError

MAX_COUNT = 2**31 - 1
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Positive = Annotated[int, Meta(ge=1, le=MAX_COUNT)]
# Amounts stay exact as floats up to here.
MAX_AMOUNT = 2**53
MAX_DURATION_DAYS = 36_500

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(r"([+-]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30}))(?:[eE]([+-]?\d{1,3})|([A-Za-z]*))", re.ASCII)
_SECONDS: dict[str, Fraction | int] = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SECONDS |= {f"{prefix}s": Fraction(1, 10**power) for prefix, power in (("m", 3), ("u", 6), ("\xb5", 6), ("n", 9))}
_DURATION_PART = r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})([mu\xb5n]s|[smhdw])"


class Quantity(int):
    """A Kubernetes quantity in thousandths, rounded up as the API server rounds it."""


class Duration(int):
    """Whole seconds."""


class Time(int):
    """Whole seconds since 1970, UTC."""


class Moment(str):
    """A date and time as it was written, with or without an offset."""

    __slots__ = ()

    @property
    def written(self) -> datetime:
        return datetime.fromisoformat(self.upper())

    def seconds(self, zone: tzinfo) -> int:
        """`zone` is for one that has no offset."""
        written = self.written
        return int((written if written.tzinfo else written.replace(tzinfo=zone)).timestamp())


class VastQuantityError(FieldError):
    pass


@lru_cache(maxsize=4096)
def _parse_quantity(text: str) -> Quantity:
    match = _QUANTITY.fullmatch(text)
    suffix = (match and match[3]) or ""
    if not match or (suffix not in _BINARY and suffix not in _POWERS):
        raise FieldError(f'"{text}" is not a Kubernetes quantity', _quantity_remedy(text))
    scale = _BINARY.get(suffix) or Fraction(10) ** (int(match[2]) if match[2] else _POWERS[suffix])
    value = Fraction(match[1]) * scale
    if value < 0:
        raise FieldError(f'"{text}" is negative', "Use zero or more.")
    if value > MAX_AMOUNT:
        raise VastQuantityError(f'"{text}" passes the limit of 8Pi for a quantity', "Check its unit.")
    return Quantity(math.ceil(value * 1000))


def _quantity_remedy(text: str) -> str:
    if re.fullmatch(r"[0-9]+,[0-9]+[A-Za-z]*", text):
        return "Use a dot for decimals, and no comma between thousands."
    if match := re.fullmatch(r"([\d.]+)\s*([kmgtp])i?b?", text, re.IGNORECASE):
        number, unit = match[1], match[2].upper()
        return f'Did you mean "{number}{unit}i" or "{number}{unit.replace("K", "k")}"?'
    return "Write a number with an optional unit, such as 500m, 2, 512Mi or 1G."


def parse_quantity(value: object) -> Quantity:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise FieldError("expected a quantity", _quantity_remedy(""))
    return _parse_quantity(str(value).strip())


def amounts(given: Mapping[str, Quantity]) -> dict[str, int]:
    """Resources in the scheduler's units: millicores for CPU, whole units for the rest."""
    return {name: int(value) if _is_cpu(name) else -(-value // 1000) for name, value in given.items()}


def _is_cpu(resource: str) -> bool:
    return resource in ("cpu", "requests.cpu", "limits.cpu")


def _is_bytes(resource: str) -> bool:
    return resource.endswith(("memory", "storage")) or "hugepages-" in resource


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact quantity."""
    if _is_cpu(resource):
        return str(amount // 1000) if amount % 1000 == 0 else f"{amount}m"
    if amount and _is_bytes(resource):
        for suffix, size in (*reversed(_BINARY.items()), ("G", 10**9), ("M", 10**6)):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def quantities(resources: Iterable[tuple[str, int]]) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in resources}


def approximate_amount(resource: str, amount: int) -> str:
    """A quantity for people, rounded down to a tenth of its unit."""
    if _is_cpu(resource) and amount >= 1000:
        return f"{amount // 100 / 10:.1f}".removesuffix(".0")
    if _is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount >= size:
                return f"{amount * 10 // size / 10:g}{suffix}"
    return format_amount(resource, amount)


def parse_duration(value: object) -> Duration:
    text = str(value).strip()
    if text == "0":
        return Duration(0)
    if not re.fullmatch(f"(?:{_DURATION_PART} ?){{1,6}}", text, re.ASCII):
        raise FieldError(f'"{text}" is not a duration', "Write it with units, such as 90s, 5m, 1h30m or 2d.")
    parts = re.findall(_DURATION_PART, text)
    seconds = math.ceil(sum(Fraction(number) * _SECONDS[unit] for number, unit in parts))
    if seconds > MAX_DURATION_DAYS * 86400:
        raise FieldError(f'"{text}" passes the limit of {MAX_DURATION_DAYS:,} days for a duration', "Check its unit.")
    return Duration(seconds)


def format_duration(seconds: int) -> str:
    """In its two largest units, or in days alone."""
    parts, rest = list[str](), seconds
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[: 1 if seconds >= 10 * 86400 else 2]) or "0s"


def parse_time(value: object) -> Time:
    text = str(value).strip()
    try:
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo is not None:
            return Time(moment.astimezone(UTC).replace(microsecond=0).timestamp())
    except (ValueError, OverflowError):
        raise FieldError(f'"{text}" is not a time', "Write it like 2027-03-01T12:00:00Z.") from None
    raise FieldError(f'"{text}" has no time zone', f"Add Z or an offset: {moment.isoformat()}Z.")


def parse_moment(value: object) -> Moment:
    moment = Moment(str(value).strip())
    try:
        if len(moment) > len("2027-03-01") and moment.written:
            return moment
    except ValueError:
        pass
    raise FieldError(f'"{moment}" is not a time', "Write it like 2027-03-01T12:00:00Z.")


def format_time(seconds: int, offset: int = 0) -> str:
    """`offset` is in seconds ahead of UTC."""
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(seconds=offset)))
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")
