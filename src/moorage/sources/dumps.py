"""Reads the output of `kubectl get nodes,pods -A -o json`."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw, Struct

from moorage.model.core.errors import (
    MOST_PROBLEMS,
    FieldError,
    InputError,
    InvalidFieldsError,
    Problem,
    faults_of,
    listed,
)
from moorage.model.core.objects import Origin, group_of
from moorage.model.core.warnings import Notice, Warn
from moorage.sources.documents import MAX_VALUES, decode_text, most_values, parse
from moorage.sources.files import MAX_FILE_BYTES
from moorage.sources.node_facts import last_heard
from moorage.sources.observation import READERS
from moorage.sources.streams import screened
from moorage.sources.yaml_reader import TextError

MAX_DUMP_BYTES = 2**30
MAX_DUMP_OBJECTS = 1_000_000
_CHUNK = 2**20
_SPLIT = "Split it by namespace, and repeat --from-dump."
_HOW = "Make it with `kubectl get nodes,pods -A -o json`."


class _Name(Struct):
    name: str
    namespace: str = ""


class _Signs(Struct, rename="camel"):
    containers: Raw = Raw()
    allocatable: Raw = Raw()
    node_info: Raw = Raw()


class _Head(Struct, rename="camel"):
    metadata: _Name
    api_version: str = ""
    kind: str = ""
    spec: _Signs = msgspec.field(default_factory=_Signs)
    status: _Signs = msgspec.field(default_factory=_Signs)

    @property
    def type(self) -> tuple[str, str]:
        """The items of a list that came straight from the API do not say what they are."""
        guess = "Pod" if self.spec.containers else "Node" if self.status.allocatable or self.status.node_info else ""
        return group_of(self.api_version), self.kind or guess


class _Page(Struct):
    rest: str | None = msgspec.field(default=None, name="continue")


class _Heads(Struct):
    items: list[_Head]
    metadata: _Page = msgspec.field(default_factory=_Page)


class _Items(Struct):
    items: list[Raw]


@dataclass
class Dumps:
    """`last_heard` is the latest heartbeat of any node, which is about when the dump was made."""

    facts: dict[str, dict[tuple[str, str], Any]] = field(default_factory=dict)
    last_heard: float = 0

    def add(self, stream: BinaryIO, file: str) -> None:
        """Raises InputError."""
        try:
            data = _without_indentation(stream, file)
        except TextError as error:
            raise InputError([Problem(file, error.line, "", error.cause, _HOW)]) from None
        if data.count(b'"metadata"') > MAX_DUMP_OBJECTS:
            cause = f"the dump passes the limit of {MAX_DUMP_OBJECTS:,} objects and templates"
            raise InputError([Problem(file, 0, "", cause, _SPLIT)])
        try:
            # The heads come first, since they stop at the first item that is no object.
            heads = msgspec.json.decode(data, type=_Heads)
            if heads.metadata.rest:
                raise InputError([Problem(file, 0, "", "this is one page of a longer list", _HOW)])
            for head, item in zip(heads.items, msgspec.json.decode(data, type=_Items).items, strict=True):
                self._add_item(head, item)
        except (ValueError, RecursionError, InvalidFieldsError):
            # The general reader takes YAML and UTF-16 too, and knows lines.
            if len(data) > MAX_FILE_BYTES or most_values(bytes(data)) > MAX_VALUES:
                cause = (
                    f"the dump is not sound JSON in UTF-8, and passes the limit of {MAX_FILE_BYTES // 2**20} MiB"
                    f" or {MAX_VALUES:,} values for any other form"
                )
                raise InputError([Problem(file, 0, "", cause, _HOW)]) from None
            if problems := list(islice(self._add_slowly(bytes(data), file), MOST_PROBLEMS)):
                raise InputError(problems) from None

    def _add_item(self, head: _Head, raw: bytes | Raw) -> None:
        if read := READERS.get(head.type):
            self.facts.setdefault(head.type[1], {})[head.metadata.namespace, head.metadata.name] = read(raw)
        if head.type == ("", "Node"):
            self.last_heard = max(self.last_heard, last_heard(raw))

    def _add_slowly(self, data: bytes, file: str) -> Iterator[Problem]:
        try:
            documents = parse(decode_text(data), file)
        except TextError as error:
            yield Problem(file, error.line, "", error.cause, error.remedy)
            return
        if not documents:
            yield Origin(file).problem("", FieldError("the dump is empty", _HOW))
        for body, origin in documents:
            try:
                raw = msgspec.json.encode(body)
                self._add_item(msgspec.json.decode(raw, type=_Head), raw)
            except msgspec.DecodeError as error:
                yield origin.problem("", FieldError(f"this is not an object as a cluster gives it ({error})", _HOW))
            except (FieldError, InvalidFieldsError) as error:
                yield from (origin.problem("", fault) for fault in faults_of(error))

    def check(self, files: str) -> list[Notice]:
        """A partial dump must not pass for an empty cluster."""
        nodes, pods = self.facts.get("Node", {}), self.facts.get("Pod", {})
        if not nodes:
            raise InputError([Problem(files, 0, "", "the dump holds no nodes", _HOW)])
        if not pods:
            return [Warn.DUMP_WITHOUT_PODS.about()]
        unknown = sorted({pod.node for pod in pods.values() if pod and pod.node and ("", pod.node) not in nodes})
        return [Warn.DUMP_LACKS_NODES.about(nodes=listed(unknown))] if unknown else []


def _without_indentation(stream: BinaryIO, file: str) -> bytearray:
    """Half of kubectl's JSON is indentation. No JSON string spans lines, so it can go while the file is read."""
    data, size, is_json = bytearray(), 0, None
    known = 0
    with suppress(OSError):  # A file is refused unread. A pipe has no size.
        known = os.fstat(stream.fileno()).st_size
    for chunk in screened(iter(lambda: stream.read(_CHUNK) + stream.readline(_CHUNK), b"")):
        chunk = chunk if size else chunk.removeprefix(BOM_UTF8)
        is_json = chunk.startswith((b"{\n", b"{\r\n")) if is_json is None else is_json
        if max(known, size := size + len(chunk)) > MAX_DUMP_BYTES:
            cause = f"the dump passes the limit of {MAX_DUMP_BYTES // 2**30} GiB"
            raise InputError([Problem(file, 0, "", cause, _SPLIT)])
        first, *lines = chunk.split(b"\n") if is_json else [chunk]
        data += b"\n".join([first, *map(bytes.lstrip, lines)])
    return data
