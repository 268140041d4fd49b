"""YAML into plain data, from libyaml's events."""

import base64
import math
from collections.abc import Iterator
from typing import Any

import yaml

from moorage.model.errors import FieldPath
from moorage.sources.scalars import as_key, resolve

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
_NO_KEY, _MERGE = object(), object()


class TextError(Exception):
    """A file that cannot be parsed. The message quotes none of it, since it may hold Secrets."""

    def __init__(self, line: int, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.line, self.cause, self.remedy = line, cause, remedy


def read_documents(text: str) -> Iterator[Any]:
    """Every document, empty ones as None."""
    try:
        yield from _Builder().documents(text)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise TextError(
            line, "a control character is not allowed in YAML", "Remove it, or escape it in quotes."
        ) from None


def _explained(error: yaml.MarkedYAMLError, text: str) -> TextError:
    unfinished = error.context_mark is not None and "while scanning" in (error.context or "")
    mark = error.context_mark if unfinished else error.problem_mark
    lines = text.split("\n")
    number = min(mark.line if mark else 0, len(lines) - 1)
    found_on = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    if lines[found_on].lstrip(" ").startswith("\t"):
        number, remedy = found_on, "Indent with spaces, not tabs."
    elif "{{" in lines[number]:
        remedy = _TEMPLATE_REMEDY
    elif lines[number].startswith(("<<<<<<<", "=======", ">>>>>>>")):
        remedy = "Resolve the merge conflict."
    else:
        remedy = 'Check the indentation, and quote values that hold ": " or start with a sign such as * or @.'
    return TextError(number + 1, f"invalid YAML: {error.problem}", remedy)


_TEMPLATE_REMEDY = "If this is a template, render it first: helm template CHART | moorage plan -f -"


class _Builder:
    def __init__(self) -> None:
        self.aliased = 0

    def documents(self, text: str) -> Iterator[Any]:
        """One flat loop, since it runs once for every value of every file."""
        next_event = _Parser(text).get_event
        anchors: dict[str, Any] = {}
        stack: list[tuple[Any, Any, str | None]] = []
        holder: Any = None
        key: Any = _NO_KEY
        while (event := next_event()) is not None:
            form = type(event)
            if form is yaml.ScalarEvent:
                value = event.value
                if event.tag:
                    value = _tagged(event)
                elif not event.style:
                    value = _MERGE if value == "<<" and key is _NO_KEY and type(holder) is dict else resolve(value)
                    if type(value) is float and not math.isfinite(value):
                        raise _at(event, "JSON has no infinite or undefined numbers", "Quote the value.")
                if event.anchor:
                    anchors[event.anchor] = value
            elif form is yaml.MappingStartEvent or form is yaml.SequenceStartEvent:
                stack.append((holder, key, event.anchor))
                if len(stack) > MAX_DEPTH:
                    raise _at(event, f"the nesting passes the limit of {MAX_DEPTH} levels", "Flatten it.")
                holder, key = {} if form is yaml.MappingStartEvent else [], _NO_KEY
                continue
            elif form is yaml.MappingEndEvent or form is yaml.SequenceEndEvent:
                value = holder
                holder, key, anchor = stack.pop()
                if anchor:
                    anchors[anchor] = value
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
            self.aliased += 1 + (len(value) // 256 if isinstance(value, str) else 0)
            if self.aliased > MAX_ALIASED_VALUES:
                cause = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values in a file"
                raise _at(event, cause, "Use fewer aliases, or split the file.")
            if level > MAX_DEPTH:
                raise _at(event, f"the nesting passes the limit of {MAX_DEPTH} levels", "Flatten it.")
            if isinstance(value, dict):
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


def _tagged(event: Any) -> Any:
    name = event.tag.removeprefix(_TAG)
    if name == "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise _at(event, "a !!binary value is not base64", "Encode it.") from None
    if name not in _TAGGED_TYPES:
        return event.value
    value = resolve(event.value)
    if type(value) not in _TAGGED_TYPES[name] or (isinstance(value, float) and not math.isfinite(value)):
        raise _at(event, f"a value does not fit its tag !!{name}", "Remove the tag.")
    return value


def index_lines(text: str) -> dict[FieldPath, int]:
    """The line of every value, by its document's number and its path."""
    lines: dict[FieldPath, int] = {}
    path: list[Any] = [-1]
    is_mapping = [False]
    wants_key = False
    try:
        for event in yaml.parse(text, _Parser):
            if isinstance(event, yaml.CollectionEndEvent):
                path.pop()
                is_mapping.pop()
                wants_key = is_mapping[-1]
            elif isinstance(event, yaml.NodeEvent) and event.start_mark:
                if wants_key:
                    word = getattr(event, "value", "")
                    path[-1] = word if getattr(event, "style", "") else as_key(resolve(word))
                elif not is_mapping[-1]:
                    path[-1] += 1
                if wants_key or not is_mapping[-1]:
                    lines[tuple(path)] = event.start_mark.line + 1
                wants_key = is_mapping[-1] and not wants_key
                if isinstance(event, yaml.CollectionStartEvent):
                    wants_key = isinstance(event, yaml.MappingStartEvent)
                    path.append(-1)
                    is_mapping.append(wants_key)
    except yaml.YAMLError:
        pass  # Some JSON is not YAML. The lines found so far still serve.
    return lines
