"""Parses one file's bytes into the objects in it."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from moorage.model.core.objects import MAX_DEPTH, Origin
from moorage.sources.lines import Lines
from moorage.sources.scalars import as_json_number
from moorage.sources.yaml_reader import MAX_SCALAR_BYTES, TOO_DEEP, TOO_LONG, Aliases, TextError, read_documents

MAX_VALUES = 8_000_000
MAX_OBJECTS = 500_000

# Fields whose values come again and again. One copy of each saves a tenth of the memory.
_REPEATED = ("apiVersion", "kind", "name", "namespace")
_SPACE = re.compile(r"\s*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Document(NamedTuple):
    body: Any
    origin: Origin


def decode_text(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise TextError(
            line, f"the file is not valid {encoding[:6].rstrip('-').upper()}", "Save it as UTF-8."
        ) from None
    # Files that were joined with `cat` keep their byte-order marks.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def most_values(data: bytes) -> int:
    """Every value follows one of these signs, and counting them is a hundred times quicker than parsing."""
    return len(data) - len(data.translate(None, b":,[{?")) + sum(map(data.count, (b"- ", b"-\n", b"-\r", b"-\0")))


def parse(text: str, file: str, aliases: Aliases | None = None) -> list[Document]:
    """Raises TextError. Lists are opened, and empty documents dropped."""
    json_error = None
    if text.lstrip().startswith(("{", "[")):
        try:
            return _listed((body, Origin(file, lines.find, (0,))) for body, lines in _json_values(text))
        except json.JSONDecodeError as error:
            remedy = "Check the commas, quotes and brackets."
            if text.startswith(("//", "/*"), error.pos):
                remedy = "Remove the comment: JSON has none."
            json_error = TextError(error.lineno, f"invalid JSON: {error.msg}", remedy)
    find = Lines(text).find
    try:
        return _listed((body, Origin(file, find, (n,))) for n, body in enumerate(read_documents(text, aliases)))
    except TextError:
        if json_error and (file.lower().endswith(".json") or "comment" in json_error.remedy):
            raise json_error from None
        raise


def _listed(bodies: Iterator[tuple[Any, Origin]]) -> list[Document]:
    documents = list(islice((found for body, origin in bodies for found in _opened(body, origin)), MAX_OBJECTS + 1))
    if len(documents) > MAX_OBJECTS:
        raise TextError(0, f"the file passes the limit of {MAX_OBJECTS:,} objects", "Split it.")
    return documents


def _json_values(text: str) -> Iterator[tuple[Any, Lines]]:
    """kubectl also takes several JSON values in a row, as jq prints them."""
    decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
    end = line = 0
    while (start := end + len((_SPACE.match(text, end) or [""])[0])) < len(text):
        line += text.count("\n", end, start)
        try:
            body, end = decoder.raw_decode(text, start)
            _check_value(body, 0)
        except RecursionError:
            raise TextError(line + 1, *TOO_DEEP) from None
        except OverflowError:
            raise TextError(line + 1, *TOO_LONG) from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise TextError(
                line + 1, "the JSON holds NaN, an endless number, or half of a surrogate pair", "Correct it."
            ) from None
        yield body, Lines(text[start:end].replace("\t", " "), line)
        line += text.count("\n", start, end)


def _finite(text: str) -> int | float:
    number = float(text)
    if number - number != 0:
        raise ValueError(text)
    return as_json_number(number)


def _check_value(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    for entry in (*value, *value.values()) if type(value) is dict else value if type(value) is list else ():
        if type(entry) is not str:
            _check_value(entry, depth + 1)
        elif len(entry) > MAX_SCALAR_BYTES:
            raise OverflowError
        elif not entry.isascii() and _LONE_SURROGATE.search(entry):
            raise ValueError
    for key in _REPEATED if type(value) is dict else ():
        if type(text := value.get(key)) is str:
            value[key] = sys.intern(text)


def _opened(body: Any, origin: Origin) -> Iterator[Document]:
    def inside(*steps: str | int) -> Origin:
        return Origin(origin.file, origin.find_line, (*origin.prefix, *steps))

    if isinstance(body, list):
        for index, item in enumerate(body):
            yield from _opened(item, inside(index))
    elif isinstance(body, dict) and str(body.get("kind")).endswith("List") and _is_list(body):
        # The API leaves the type off the items of a PodList and the like.
        implied = {"apiVersion": body.get("apiVersion"), "kind": body["kind"].removesuffix("List")}
        for index, item in enumerate(body["items"] or ()):
            yield from _opened(
                implied | item if implied["kind"] and isinstance(item, dict) else item, inside("items", index)
            )
    elif body is not None and body != {}:
        yield Document(body, origin)


def _is_list(body: dict[str, Any]) -> bool:
    return "items" in body and isinstance(body["items"], list | None)
