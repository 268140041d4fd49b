"""One file's bytes into the objects in it."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from moorage.model.errors import FieldPath
from moorage.model.objects import Origin
from moorage.sources.scalars import as_json_number
from moorage.sources.yaml_reader import MAX_DEPTH, TextError, index_lines, read_documents

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SPACE = re.compile(r"\s*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Document(NamedTuple):
    body: Any
    origin: Origin


def decode_text(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise TextError(line, f"the file is not valid {encoding.upper()}", "Save it as UTF-8.") from None
    # Files that were joined with `cat` keep their byte-order marks.
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def parse(text: str, file: str) -> list[Document]:
    """Raises TextError. Lists are opened, and empty documents dropped."""
    json_error = None
    if text.lstrip().startswith(("{", "[")):
        try:
            return [
                found for body, lines in _json_values(text) for found in _opened(body, Origin(file, lines.find, (0,)))
            ]
        except json.JSONDecodeError as error:
            json_error = TextError(error.lineno, f"invalid JSON: {error.msg}", "Check the commas, quotes and brackets.")
    lines = _Lines(text)
    try:
        bodies = list(read_documents(text))
    except TextError:
        if json_error and file.lower().endswith(".json"):
            raise json_error from None
        raise
    return [found for number, body in enumerate(bodies) for found in _opened(body, Origin(file, lines.find, (number,)))]


class _Lines:
    def __init__(self, text: str, offset: int = 0) -> None:
        self._text, self._offset = text, offset

    @cached_property
    def _index(self) -> dict[FieldPath, int]:
        return index_lines(self._text)

    def find(self, path: FieldPath) -> int:
        """The line of the value, or of the nearest one around it."""
        found = (self._index.get(path[:end]) for end in range(len(path), 0, -1))
        return next(filter(None, found), 1) + self._offset


def _json_values(text: str) -> Iterator[tuple[Any, _Lines]]:
    """kubectl also takes several JSON values in a row, as jq prints them."""
    decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
    end = line = 0
    while (start := end + len((_SPACE.match(text, end) or [""])[0])) < len(text):
        line += text.count("\n", end, start)
        try:
            body, end = decoder.raw_decode(text, start)
            _check_value(body, 0)
        except RecursionError:
            raise TextError(line + 1, f"the nesting passes the limit of {MAX_DEPTH} levels", "Flatten it.") from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise TextError(line + 1, "the JSON holds an impossible number or character", "Correct it.") from None
        yield body, _Lines(text[start:end].replace("\t", " "), line)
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
        elif not entry.isascii() and _LONE_SURROGATE.search(entry):
            raise ValueError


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
