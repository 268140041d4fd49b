"""Writes plain data as YAML that kubectl, and YAML 1.1 and 1.2 readers, all read back the same."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from moorage.sources.scalars import resolve
from moorage.sources.yaml_reader import ODD_SPACE

# Dates, times, base-60 numbers and long digit strings, which other readers do not take for text.
_LOOKS_TYPED = re.compile(r"[+-]?[0-9.][0-9_.:+\-eE]*|[0-9]{4}-[0-9].*:.*|[+-]?0[xXob][0-9a-fA-F_]+|=|<<", re.DOTALL)
# A terminal obeys these, and the emitter leaves them raw. Double quotes let them be escaped.
_DIRECTION = re.compile("[\u202a-\u202e\u2066-\u2069]")


def write_documents(documents: Iterable[object]) -> str:
    text = str(yaml.emit(_stream(documents), Dumper=yaml.CSafeDumper, allow_unicode=True, width=2**30))
    return text if text.isascii() else _DIRECTION.sub(lambda mark: f"\\u{ord(mark[0]):04X}", text)


def _stream(documents: Iterable[object]) -> Iterator[yaml.Event]:
    yield yaml.StreamStartEvent()
    for document in documents:
        events: list[yaml.Event] = [yaml.DocumentStartEvent(explicit=False)]
        _add(document, events)
        yield from events
        yield yaml.DocumentEndEvent(explicit=False)
    yield yaml.StreamEndEvent()


_MAPPING = (yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent())
_SEQUENCE = (yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent())


def _add(value: Any, events: list[yaml.Event]) -> None:
    if isinstance(value, str):
        events.append(_text(value))
    elif isinstance(value, dict):
        events.append(_MAPPING[0])
        for key, entry in value.items():
            events.append(_text(key))
            _add(entry, events)
        events.append(_MAPPING[1])
    elif isinstance(value, list | tuple):
        events.append(_SEQUENCE[0])
        for entry in value:
            _add(entry, events)
        events.append(_SEQUENCE[1])
    else:
        word = "null" if value is None else str(value).lower()
        if isinstance(value, float) and "." not in word:
            word = word.replace("e", ".0e")
        events.append(yaml.ScalarEvent(None, None, (True, False), word))


@lru_cache(maxsize=16384)
def _text(value: str) -> yaml.Event:
    style = None
    if re.search("[\x85\u2028\u2029\ufeff]", value) or _DIRECTION.search(value):
        style = '"'
    elif "\n" in value:
        # A block that keeps several final line breaks would end in a "..." marker.
        style = '"' if value.endswith("\n\n") or not value.strip() or value[0] in "\t\n" else "|"
    elif not isinstance(resolve(value), str) or _LOOKS_TYPED.fullmatch(value) or ODD_SPACE.match(value):
        style = '"'
    return yaml.ScalarEvent(None, None, (True, True), value, style=style)
