"""Lines of styled text. Whatever users wrote stays text: it carries no control code and no markup."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Span(NamedTuple):
    text: str
    style: str = ""


Line = Sequence[Span]


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_json(text: str) -> str:
    """JSON allows some codes raw that a terminal would obey. The line breaks are those of its layout."""
    return _UNPRINTABLE.sub(lambda match: "\n" if match[0] == "\n" else f"\\u{ord(match[0]):04x}", text)


def plain(line: Line) -> str:
    return "".join(printable(span.text) for span in line).rstrip()


def _width(text: str) -> int:
    text = printable(text)
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def columns(rows: Sequence[Line], *, indent: int = 2) -> Iterator[Line]:
    """Aligned and never cut. One long cell pushes only its own row."""
    count = max(map(len, rows), default=0)
    widths = [max((min(_width(row[i].text), 60) for row in rows if len(row) > i + 1), default=0) for i in range(count)]
    for row in rows:
        line = [Span(" " * indent)]
        for cell, width in zip(row, widths, strict=False):
            line += [cell, Span(" " * (max(0, width - _width(cell.text)) + 2) if width else "")]
        yield line[:-1]


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
