"""Reads YAML into plain data, from libyaml's events."""

import base64
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from moorage.model.core.objects import MAX_DEPTH
from moorage.sources.scalars import as_key, resolve

MAX_ALIASED_VALUES = 2_000_000
TOO_DEEP = f"the nesting passes the limit of {MAX_DEPTH} levels", "Flatten it."
MAX_SCALAR_BYTES = 16 * 2**20
TOO_LONG = f"a value passes the limit of {MAX_SCALAR_BYTES // 2**20} MiB", "Keep it out of the manifests."

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_NO_KEY, _MERGE = object(), object()
# Web pages and chat programs put these where a space was. YAML takes them for letters.
_ODD_SPACES = "\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000"
ODD_SPACE = re.compile(f"[{_ODD_SPACES}]")
_ODD_SPACE_REMEDY = "Replace the non-breaking or invisible spaces with ordinary ones."


class TextError(Exception):
    """A file that cannot be parsed. The message quotes none of it, since it may hold Secrets."""

    def __init__(self, line: int, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.line, self.cause, self.remedy = line, cause, remedy


@dataclass
class Aliases:
    """How many values they have expanded to. Files share one, or many small files could do what one may not."""

    values: int = 0


def read_documents(text: str, aliases: Aliases | None = None) -> Iterator[Any]:
    """Every document, empty ones as None."""
    try:
        yield from _Builder(aliases or Aliases()).documents(text)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise TextError(
            line, "a control character is not allowed in YAML", "Remove it, or escape it in quotes."
        ) from None


def check_nesting(start: bytes) -> None:
    """Raises TextError if the start of a file, YAML or JSON, is too deep. Other faults may come of where it was cut."""
    depth = 0
    try:
        for event in yaml.parse(start, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH + 1:
                raise _at(event, *TOO_DEEP)
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and _is_too_deep(error):
            raise TextError(error.problem_mark.line + 1 if error.problem_mark else 0, *TOO_DEEP) from None


def _is_too_deep(error: yaml.MarkedYAMLError) -> bool:
    """Some builds of libyaml notice it first."""
    return "nesting depth" in (error.problem or "")


def _explained(error: yaml.MarkedYAMLError, text: str) -> TextError:
    unfinished = error.context_mark is not None and "while scanning" in (error.context or "")
    mark = error.context_mark if unfinished else error.problem_mark
    if _is_too_deep(error):
        return TextError(mark.line + 1 if mark else 0, *TOO_DEEP)
    lines = text.split("\n")
    number = min(mark.line if mark else 0, len(lines) - 1)
    found_on = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if lines[found_on].lstrip(" ").startswith("\t"):
        number, remedy = found_on, "Indent with spaces, not tabs."
    elif odd := [at for at in (number, found_on, max(number - 1, 0)) if ODD_SPACE.search(lines[at])]:
        number, remedy = odd[0], _ODD_SPACE_REMEDY
    elif "{{" in lines[number]:
        remedy = _TEMPLATE_REMEDY
    elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
        remedy = "Put text that holds a backslash in single quotes."
    else:
        remedy = 'Check the indentation, and quote values that hold ": " or start with a sign such as * or @.'
    return TextError(number + 1, f"invalid YAML: {error.problem}", remedy)


_TEMPLATE_REMEDY = "If this is a template, render it first: helm template CHART | moorage plan -f -"


class _Feed:
    """Hands libyaml the text. It gathers a value whole before it tells of it, so a huge one must be stopped here."""

    def __init__(self, text: str, last_event: Callable[[], Any]) -> None:
        self._text, self._last_event = text, last_event
        self._position = self._unanswered = 0
        self._event: Any = None

    def read(self, size: int) -> bytes:
        if (event := self._last_event()) is not self._event:
            self._event, self._unanswered = event, 0
        if self._unanswered > MAX_SCALAR_BYTES:
            raise TextError(event.end_mark.line + 1 if event else 1, *TOO_LONG)
        piece = self._text[self._position : self._position + size]
        self._position += len(piece)
        # kubectl ends the last line, so a block of text there keeps its line break.
        is_open = piece and self._position == len(self._text) and not piece.endswith("\n")
        data = (f"{piece}\n" if is_open else piece).encode()
        self._unanswered += len(data)
        return data


class _Builder:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases

    def documents(self, text: str) -> Iterator[Any]:
        """One flat loop, since it runs once for every value of every file."""
        event: Any = None
        feed: Any = _Feed(text, lambda: event)
        next_event: Callable[[], Any] = yaml.CBaseLoader(feed).get_event
        has_odd_spaces = not text.isascii() and any(space in text for space in _ODD_SPACES)
        scalar, mapping, sequence = yaml.ScalarEvent, yaml.MappingStartEvent, yaml.SequenceStartEvent
        ends = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
        anchors: dict[str, Any] = {}
        stack: list[tuple[Any, Any, str | None]] = []
        holder: Any = None
        key: Any = _NO_KEY
        while (event := next_event()) is not None:
            form = type(event)
            if form is scalar:
                value = event.value
                if event.tag:
                    value = _MERGE if key is _NO_KEY and type(holder) is dict and _is_merge(event) else _tagged(event)
                elif not event.style:
                    value = _MERGE if value == "<<" and key is _NO_KEY and type(holder) is dict else resolve(value)
                    if type(value) is float and not math.isfinite(value):
                        raise _at(event, "JSON has no infinite or undefined numbers", "Quote the value.")
                if event.anchor:
                    anchors[event.anchor] = value
            elif form is mapping or form is sequence:
                stack.append((holder, key, anchor := event.anchor))
                if anchor:
                    anchors.pop(anchor, None)
                if len(stack) > MAX_DEPTH:
                    raise _at(event, *TOO_DEEP)
                holder, key = {} if form is mapping else [], _NO_KEY
                continue
            elif form in ends:
                value = holder
                holder, key, anchor = stack.pop()
                if anchor:
                    anchors.setdefault(anchor, value)  # One of the same name inside it came later.
            elif form is yaml.AliasEvent:
                value = self._expanded(event, anchors, len(stack))
            else:
                anchors.clear()
                continue

            if holder is None:
                yield value
            elif type(holder) is list:
                holder.append(value)
            elif key is _NO_KEY:
                key = value if type(value) is str or value is _MERGE else _key(value, event)
                if has_odd_spaces and form is scalar and not event.style and ODD_SPACE.match(event.value):
                    # The field would silently land in the mapping around the one that was meant.
                    raise _at(event, "a line is indented with something other than spaces", _ODD_SPACE_REMEDY)
            else:
                if key is _MERGE:
                    _merge(holder, value, event)
                else:
                    holder[key] = value
                key = _NO_KEY

    def _expanded(self, event: Any, anchors: dict[str, Any], depth: int) -> Any:
        if anchors.get(event.anchor, _MERGE) is _MERGE:
            raise _at(event, "an alias has no anchor before it in this document", "Define it, or quote the value.")

        def copy(value: Any, level: int) -> Any:
            self._aliases.values += 1 + (len(value) // 128 if isinstance(value, str) else 0)
            if self._aliases.values > MAX_ALIASED_VALUES:
                raise _at(event, f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", "Use fewer.")
            if level > MAX_DEPTH:
                raise _at(event, *TOO_DEEP)
            if isinstance(value, dict):
                self._aliases.values += sum(map(len, value)) // 128
                return {name: copy(entry, level + 1) for name, entry in value.items()}
            return [copy(entry, level + 1) for entry in value] if isinstance(value, list) else value

        return copy(anchors[event.anchor], depth)


def _at(event: Any, cause: str, remedy: str) -> TextError:
    return TextError(event.start_mark.line + 1, cause, remedy)


def _key(value: Any, event: Any) -> str:
    if value is None:
        raise _at(event, "a key is null", "Quote it.")
    if isinstance(value, dict | list):
        raise _at(event, "a key is a mapping or a list", _TEMPLATE_REMEDY)
    return as_key(value)


def _merge(holder: dict[str, Any], value: Any, event: Any) -> None:
    for source in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(source, dict):
            raise _at(event, "<< takes a mapping or a list of mappings", "Point it at an anchor of a mapping.")
        holder.update(source)


def _is_merge(event: Any) -> bool:
    """yq writes the tag out."""
    return bool(event.value == "<<" and event.tag in (f"{_TAG}merge", "!"))


def _tagged(event: Any) -> Any:
    name = event.tag.removeprefix(_TAG)
    if name == "binary":
        try:
            return base64.b64decode("".join(event.value.split()), validate=True).decode(errors="replace")
        except ValueError:
            raise _at(event, "a !!binary value is not base64", "Encode it.") from None
    if name not in _TAGGED_TYPES:
        return event.value
    value = resolve(event.value)
    if type(value) not in _TAGGED_TYPES[name] or (isinstance(value, float) and not math.isfinite(value)):
        raise _at(event, f"a value does not fit its tag !!{name}", "Remove the tag.")
    return value
