"""A window's `match`: a regular expression that is given only so much time."""

import math
import re
import time
from functools import lru_cache

from moorage.model.core.errors import FieldError

LONGEST = 200
# The library writes out counted repeats when it compiles them.
_MOST_REPEATS = 10_000
_SECONDS = 2
_SIMPLIFY = "Simplify it. It need only be found somewhere in the title."


def check_pattern(pattern: str) -> None:
    """Raises FieldError."""
    if not pattern:
        return
    import regex

    counts = re.findall(r"\{\s*0*([1-9][0-9]*)", pattern)
    if len(pattern) > LONGEST or math.prod(map(int, counts)) > _MOST_REPEATS:
        cause = f"match passes a limit: {LONGEST} characters, or counts in {{}} that multiply to {_MOST_REPEATS:,}"
        raise FieldError(cause, _SIMPLIFY, "match")
    try:
        regex.compile(pattern)
    except (regex.error, ValueError, OverflowError) as error:
        raise FieldError(f"match is not a regular expression: {error}", "Correct it.", "match") from None


def fitting(pattern: str, titles: frozenset[str]) -> frozenset[str]:
    """The titles in whose start a checked pattern is found. Raises FieldError."""
    if (found := _search(pattern, titles) if pattern else titles) is None:
        raise FieldError(f"match passes the limit of {_SECONDS} seconds on these titles", _SIMPLIFY)
    return found


@lru_cache(maxsize=128)
def _search(pattern: str, titles: frozenset[str]) -> frozenset[str] | None:
    import regex

    search, deadline = regex.compile(pattern).search, time.monotonic() + _SECONDS
    try:
        return frozenset(t for t in titles if search(t[:LONGEST], timeout=max(1e-6, deadline - time.monotonic())))
    except TimeoutError:
        return None
