"""Any Kubernetes object: its identity, its content, and the file that it came from."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from moorage.model.core.errors import FieldError, FieldPath, InvalidFieldsError, Problem, dotted, faults_of

GROUP = "moorage.dev"
API_VERSION = f"{GROUP}/v1alpha1"
MAX_DEPTH = 100
# The fields of metadata that an export has, and that nobody writes.
SET_BY_CLUSTERS = (
    "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
    "managedFields", "ownerReferences", "finalizers", "selfLink", "generateName",
)  # fmt: skip

# Moorage's own namespace on a hub.
HOME = "moorage-system"

Json = dict[str, Any]


class Ref(NamedTuple):
    """An object's identity. The namespace of a cluster-scoped object is empty."""

    namespace: str
    name: str
    kind: str
    group: str

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def digest(self) -> str:
        """Tells apart objects whose names had to be shortened or simplified."""
        return hashlib.sha256("/".join(self).encode()).hexdigest()[:10]

    @property
    def type(self) -> tuple[str, str]:
        return self.group, self.kind


class Origin(Struct, frozen=True):
    """Where an object was read. Lines are looked up only for errors, which keeps reading fast."""

    file: str
    find_line: Callable[[FieldPath], int] | None = None
    prefix: FieldPath = ()

    def line(self, path: FieldPath = ()) -> int:
        return self.find_line((*self.prefix, *path)) if self.find_line else 0

    def problem(self, subject: str, fault: FieldError) -> Problem:
        cause = f"{dotted(fault.path)}: {fault.cause}" if fault.path else fault.cause
        return Problem(self.file, self.line(fault.path), subject, cause, fault.remedy)


class Manifest(Struct, frozen=True):
    ref: Ref
    body: Json
    origin: Origin

    @property
    def api_version(self) -> str:
        return str(self.body["apiVersion"])

    @property
    def labels(self) -> dict[str, str]:
        return self.body["metadata"].get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.body["metadata"].get("annotations") or {}

    def problems(self, error: FieldError | InvalidFieldsError) -> list[Problem]:
        return [self.origin.problem(str(self.ref), fault) for fault in faults_of(error)]


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            entry
            for holder in level
            for entry in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(entry, dict | list)
        ]
        if not level:
            return False
    return True


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


@lru_cache(maxsize=4096)
def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts s-2 before s-10."""
    parts: list[str | int] = list(re.split(r"([0-9]{1,18})", name))
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def ref_order(ref: Ref) -> tuple[object, ...]:
    return ref.namespace, natural(ref.name), ref.kind, ref.group


@lru_cache(maxsize=1024)
def steps_of(pointer: str) -> tuple[str, ...]:
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def dig(value: Any, pointer: str) -> Any:
    """The value at a JSON Pointer, or None."""
    for step in steps_of(pointer):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and len(step) < 19 and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def dig_all(value: Any, pointer: str) -> Iterator[Any]:
    """The values at a JSON Pointer in which `*` stands for each entry of a list or a map."""
    head, star, tail = pointer.partition("/*")
    found = dig(value, head)
    if not star:
        if found is not None:
            yield found
    elif isinstance(found, list | dict):
        for entry in found.values() if isinstance(found, dict) else found:
            yield from dig_all(entry, tail)


def dig_maps(value: Any, pointer: str) -> Iterator[Json]:
    return (found for found in dig_all(value, pointer) if isinstance(found, dict))


def with_value(value: Any, pointer: str, new: object) -> Any:
    """A copy with `new` at the pointer, or with nothing there if it is None. Untouched parts are shared."""

    def rebuild(node: Any, steps: tuple[str, ...]) -> Any:
        if not steps:
            return new
        if isinstance(node, list):
            return [rebuild(entry, steps[1:]) if str(i) == steps[0] else entry for i, entry in enumerate(node)]
        node = dict(node) if isinstance(node, dict) else {}
        node[steps[0]] = rebuild(node.get(steps[0]), steps[1:])
        if node[steps[0]] is None:
            del node[steps[0]]
        return node

    return value if dig(value, pointer) == new else rebuild(value, steps_of(pointer))
