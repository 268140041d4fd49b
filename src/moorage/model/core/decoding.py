"""Decodes plain data into typed Structs, and reports every invalid field."""

from collections.abc import Hashable
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from moorage.model.core.errors import MOST_PROBLEMS, FieldError, FieldPath, InvalidFieldsError, suggest
from moorage.model.core.units import (
    Duration,
    Moment,
    Quantity,
    Time,
    format_amount,
    format_time,
    parse_duration,
    parse_moment,
    parse_quantity,
    parse_time,
)

T = TypeVar("T")

_PARSERS = {Quantity: parse_quantity, Duration: parse_duration, Time: parse_time, Moment: parse_moment}
# A template that left one of these empty must not come to mean "everything".
NEVER_EMPTY = ("names", "select")


class Strict(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """A part of a kind that users write for Moorage: an unknown field is an error."""


class Lenient(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The few fields that Moorage reads of somebody else's object."""


def decode(kind: type[T], raw: object, *path: str | int, strict_fields: bool = False) -> T:
    """As in Kubernetes, a null field is an absent one. Quoted numbers and booleans are accepted.

    `strict_fields` is for dataclasses, whose unknown fields msgspec would pass over.
    """
    if not strict_fields:
        try:
            return _convert(raw, kind)
        except msgspec.ValidationError:
            pass
    faults: list[FieldError] = []
    repaired = _check(_describe(cast(Hashable, kind)), {} if raw is None else raw, path, faults)
    if faults:
        raise InvalidFieldsError(faults)
    return _convert(repaired, kind)


def _parse_custom(kind: type, value: object) -> object:
    return _PARSERS[kind](value)


def _convert(raw: object, kind: type[T]) -> T:
    return msgspec.convert(raw, kind, strict=False, dec_hook=_parse_custom)


@cache
def _describe(kind: Hashable) -> inspect.Type:
    return inspect.type_info(kind)


def _check(expected: inspect.Type, raw: Any, path: FieldPath, faults: list[FieldError]) -> Any:
    """Returns `raw` without its null fields, and adds what is wrong with it to `faults`."""
    if len(faults) >= MOST_PROBLEMS:
        raise InvalidFieldsError(faults)
    try:
        match expected:
            case inspect.Metadata():
                return _check(expected.type, raw, path, faults)
            case inspect.UnionType():
                return _check(_closest_member(expected, raw), raw, path, faults)
            case inspect.StructType() | inspect.DataclassType():
                return _check_fields(expected, _as(dict, raw), path, faults)
            case inspect.DictType():
                items = _as(dict, raw).items()
                return {key: _check(expected.value_type, value, (*path, key), faults) for key, value in items}
            case inspect.VarTupleType() | inspect.ListType() | inspect.FrozenSetType() | inspect.SetType():
                return [_check(expected.item_type, item, (*path, i), faults) for i, item in enumerate(_as(list, raw))]
            case _:
                return _check_scalar(expected, raw)
    except FieldError as fault:
        faults.append(fault.under(*path))
        return raw


def _closest_member(union: inspect.UnionType, raw: object) -> inspect.Type:
    by_form: dict[type, tuple[type, ...]] = {
        dict: (inspect.StructType, inspect.DictType),
        list: (inspect.VarTupleType, inspect.ListType),
        str: (inspect.StrType, inspect.LiteralType),
        bool: (inspect.BoolType,),
        type(None): (inspect.NoneType,),
    }
    forms = by_form.get(type(raw), ())
    return next((member for member in union.types if isinstance(member, forms)), union.types[0])


def _check_fields(
    expected: inspect.StructType | inspect.DataclassType, raw: dict[str, Any], path: FieldPath, faults: list[FieldError]
) -> dict[str, Any]:
    fields = {field.encode_name: field for field in expected.fields}
    strict = not isinstance(expected, inspect.StructType) or expected.forbid_unknown_fields
    kept, before = {}, len(faults)
    for key, value in raw.items():
        if key not in fields:
            if strict and len(faults) < MOST_PROBLEMS:
                faults.append(FieldError(f'unknown field "{key}"', suggest(key, fields), *path, key))
        elif value is not None:
            kept[key] = _check(fields[key].type, value, (*path, key), faults)
        elif key in NEVER_EMPTY:
            kept[key] = []
        elif getattr(expected.cls, "null_is_empty", False) and isinstance(fields[key].type, inspect.StrType):
            kept[key] = ""
    missing = [key for key, field in fields.items() if field.required and key not in kept]
    for key in missing:
        if not any(f'"{key}"?' in fault.remedy for fault in faults[before:]):
            choices = fields[key].type
            remedy = suggest("", map(str, choices.values)) if isinstance(choices, inspect.LiteralType) else "Add it."
            faults.append(FieldError(f'the required field "{key}" is missing', remedy, *path))
    if not missing and all(len(fault.path) == len(path) + 1 and "unknown" in fault.cause for fault in faults[before:]):
        _run_own_checks(expected.cls, kept)
    return kept


def _run_own_checks(kind: type, fields: dict[str, Any]) -> None:
    try:
        _convert(fields, kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, FieldError):
            raise error.__cause__ from None
        raise FieldError(str(error), "Correct it.") from None


def _check_scalar(expected: inspect.Type, raw: Any) -> Any:
    match expected:
        case inspect.CustomType():
            _parse_custom(expected.cls, raw)
        case inspect.StrType() if raw is None:
            return ""
        case inspect.StrType():
            _as(str, raw)
        case inspect.LiteralType() if raw not in expected.values:
            raise FieldError(f"{_show(raw)} is not allowed here", suggest(str(raw), map(str, expected.values)))
        case inspect.BoolType():
            _loosely(bool, raw, "true or false")
        case inspect.IntType() | inspect.FloatType():
            whole = isinstance(expected, inspect.IntType)
            number = _loosely(int, raw, "a whole number") if whole else _loosely(float, raw, "a number")
            if expected.ge is not None and not number >= expected.ge:
                raise FieldError(f"{number} is too small", f"Use {expected.ge} or more.")
            if expected.le is not None and number > expected.le:
                raise FieldError(f"{number} passes the limit of {expected.le:,}", "Use less.")
    return raw


def _loosely(kind: type[T], raw: object, wanted: str) -> T:
    try:
        return _convert(raw, kind)
    except msgspec.ValidationError:
        raise FieldError(f"expected {wanted}, found {_show(raw)}", f"Write {wanted}.") from None


def _as(form: type[T], raw: object) -> T:
    if isinstance(raw, form):
        return raw
    if form is str and isinstance(raw, bool):
        raise FieldError(
            f"expected text, found {_show(raw)}", "Quote it: YAML reads y, n, yes, no, on, off as booleans."
        )
    wanted, remedy = {
        "str": ("text", "Write text, in quotes if it looks like a number."),
        "list": ("a list", 'Start each entry with "- ", or put them in [brackets].'),
        "dict": ("a mapping", 'Write "key: value" pairs, and check the indentation.'),
    }[form.__name__]
    # Text in the wrong place may be a password or a feed's address.
    raise FieldError(f"expected {wanted}, found {'text' if isinstance(raw, str) else _show(raw)}", remedy)


def _show(raw: object) -> str:
    if isinstance(raw, dict | list):
        return "a mapping" if isinstance(raw, dict) else "a list"
    return "nothing" if raw is None else msgspec.json.encode(raw).decode()[:60]


def encode(value: object) -> Any:
    """The plain data from which `decode` would make it again."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_format_custom))


def _format_custom(value: int) -> str:
    if isinstance(value, Quantity):
        return f"{value:d}m" if value % 1000 else format_amount("memory" if value > 2**30 else "", value // 1000)
    return format_time(value) if isinstance(value, Time) else f"{value:d}s"
