"""Finds pod fields in the wrong letter case, which a cluster would silently ignore."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from msgspec import inspect

from moorage.model.core.errors import FieldError, FieldPath
from moorage.model.core.objects import steps_of
from moorage.model.pods.specs import Container, PodSpec

# What followers and overrides read, beside the fields of these classes.
_ALSO_READ: dict[type, tuple[str, ...]] = {
    PodSpec: ("imagePullSecrets", "serviceAccountName", "serviceAccount", "subdomain"),
    Container: ("image", "env", "envFrom"),
}


class _Verdict(NamedTuple):
    """On the keys of one mapping: each wrong one with its right spelling, and those that hold further fields."""

    wrong: tuple[tuple[str, str], ...]
    nested: tuple[tuple[str, type], ...]


def check_fields(kind: type, raw: Any, path: FieldPath) -> None:
    """Raises FieldError for a key in `raw`, at any depth, that differs only by case from a field of the Struct."""
    if not isinstance(raw, dict):
        return
    wrong, nested = _verdict(kind, tuple(raw))
    if wrong:
        raise _fault(*wrong[0], path)
    for key, inner in nested:
        if isinstance(value := raw[key], list):
            for index, entry in enumerate(value):
                check_fields(inner, entry, (*path, key, index))
        else:
            check_fields(inner, value, (*path, key))


def check_absent(value: Any, pointer: str) -> None:
    """Raises FieldError if the pointer leads nowhere only because of a key's case."""
    steps = steps_of(pointer)
    for depth, step in enumerate(steps):
        if isinstance(value, list) and step.isdecimal() and len(step) < 19 and int(step) < len(value):
            value = value[int(step)]
        elif not isinstance(value, dict):
            return
        elif step in value:
            value = value[step]
        else:
            if key := _lookalike(step, tuple(value)):
                raise _fault(key, step, path_of(steps[:depth]))
            return


def path_of(steps: tuple[str, ...]) -> FieldPath:
    """Positions in lists become numbers, by which an error finds its line."""
    return tuple(int(step) if step.isdecimal() and len(step) < 19 else step for step in steps)


def _fault(key: str, right: str, path: FieldPath) -> FieldError:
    return FieldError(f'unknown field "{key}"', f'Did you mean "{right}"?', *path, key)


@lru_cache(maxsize=1024)
def _lookalike(step: str, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if str(key).lower() == step.lower()), None)


@lru_cache(maxsize=1024)  # Most objects have the same few sets of keys.
def _verdict(kind: type, keys: tuple[str, ...]) -> _Verdict:
    fields = _fields(kind)
    by_lower = {name.lower(): name for name in fields}
    return _Verdict(
        tuple((key, right) for key in keys if key not in fields and (right := by_lower.get(str(key).lower()))),
        tuple((key, inner) for key in keys if (inner := fields.get(key))),
    )


@cache
def _fields(kind: type) -> dict[str, type | None]:
    described = inspect.type_info(kind)
    fields = described.fields if isinstance(described, inspect.StructType) else ()
    return dict.fromkeys(_ALSO_READ.get(kind, ())) | {field.encode_name: _lenient(field.type) for field in fields}


def _lenient(described: inspect.Type) -> type | None:
    """The Struct inside a type, unless it refuses unknown fields by itself."""
    match described:
        case inspect.UnionType():
            return next(filter(None, map(_lenient, described.types)), None)
        case inspect.VarTupleType():
            return _lenient(described.item_type)
        case inspect.StructType() if not described.forbid_unknown_fields:
            return described.cls
    return None
