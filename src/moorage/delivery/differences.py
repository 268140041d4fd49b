"""Finds the fields in which a live object differs from what Moorage declares.

Comparing values alone would never settle: servers fill in defaults and respell quantities, and webhooks edit.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from moorage.delivery.copies import Copy, is_our_entry
from moorage.engine.result.plan import Difference
from moorage.model.core import catalog
from moorage.model.core.annotations import MANAGED_BY, MARKS
from moorage.model.core.errors import FieldError, FieldPath, dotted
from moorage.model.core.objects import Json, dig, steps_of
from moorage.model.core.units import parse_quantity

_UNOWNED = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))
_STAMPS = (*(("metadata", "annotations", mark) for mark in MARKS), ("metadata", "labels", MANAGED_BY))
_MOST_CHARACTERS = 200


def differs(copy: Copy, body: Json) -> bool:
    """Whether Moorage declares something else by now, or somebody has changed or removed a field that it declares."""
    if not copy.is_of(body):
        return True
    return _has_drifted(body, copy.body, msgspec.json.decode(copy.owned), ())


def owns_all(copy: Copy, body: Json) -> bool:
    """Whoever changes or removes a field takes it from Moorage, so such a copy cannot have drifted."""
    return _is_owned(body, msgspec.json.decode(copy.owned), ())


def _is_owned(wanted: Any, owned: Json | None, path: FieldPath) -> bool:
    if not owned:
        return owned is not None or path in _UNOWNED
    if isinstance(wanted, dict):
        return all(_is_owned(value, owned.get(f"f:{key}"), (*path, key)) for key, value in wanted.items())
    pairs = _paired(wanted, None, owned) if isinstance(wanted, list) else ()
    return all(_is_owned(item, entry, path) for item, _, entry in pairs if item is not None)


def _has_drifted(wanted: Any, live: Any, owned: Json | None, path: FieldPath) -> bool:
    if owned is None:
        return path not in _UNOWNED and next(_compare(wanted, live, None, path), None) is not None
    if not owned:
        return False  # Owned as one value.
    if isinstance(wanted, dict):
        live = live if isinstance(live, dict) else {}
        return any(_has_drifted(v, live.get(k), owned.get(f"f:{k}"), (*path, k)) for k, v in wanted.items())
    pairs = _paired(wanted, live, owned) if isinstance(wanted, list) else ()
    return any(_has_drifted(item, there, entry, path) for item, there, entry in pairs if item is not None)


def _paired(wanted: list[Any], live: Any, owned: Json) -> Iterator[tuple[Any, Any, Json | None]]:
    """Each wanted item with its live twin and its entry in the set, and then the owned items that are not wanted."""
    entries = [(msgspec.json.decode(key[2:]), entry) for key, entry in owned.items() if key[:2] in ("k:", "v:")]
    live = live if isinstance(live, list) else []

    def twin(key: Any) -> Any:
        return next((item for item in live if has_key(item, key)), None)

    for item in wanted:
        if found := next((pair for pair in entries if has_key(item, pair[0])), None):
            entries.remove(found)
            yield item, twin(found[0]), found[1]
        else:
            yield item, next((other for other in live if not any(_compare(item, other, None, ()))), None), None
    yield from ((None, twin(key), entry) for key, entry in entries)


def has_key(item: Any, key: Any) -> bool:
    """A part of the key that the item leaves out is one that the server fills in, as a port's protocol."""
    if isinstance(item, dict) and isinstance(key, dict):
        return all(item.get(name, value) == value for name, value in key.items())
    return bool(item == key)


def _compare(wanted: Any, live: Any, owned: Json | None, path: FieldPath) -> Iterator[tuple[FieldPath, Any, Any]]:
    if isinstance(wanted, dict) and isinstance(live, dict | None):
        live, owned = live or {}, owned or {}
        for key, value in wanted.items():
            yield from _compare(value, live.get(key), owned.get(f"f:{key}"), (*path, key))
        yield from (((*path, key), live[key], None) for key in live if key not in wanted and f"f:{key}" in owned)
    elif isinstance(wanted, list) and isinstance(live, list) and owned:
        for index, (item, there, entry) in enumerate(_paired(wanted, live, owned)):
            if item is None or there is None:
                yield (*path, index), there, item
            else:
                yield from _compare(item, there, entry, (*path, index))
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, (item, there) in enumerate(zip(wanted, live, strict=True)):
            yield from _compare(item, there, None, (*path, index))
    elif not _is_same(wanted, live, path):
        yield path, live, wanted


def _is_same(wanted: Any, live: Any, path: FieldPath) -> bool:
    if wanted == live or wanted is None or not (wanted or live):
        return True
    with suppress(FieldError):
        if {"resources", "hard", "limits", "capacity"} & set(path):
            return parse_quantity(wanted) == parse_quantity(live)
    return False


def differences(copy: Copy, body: Json) -> tuple[Difference, ...]:
    """For people. Of a Secret, only the names of fields leave this function."""

    def shown(value: Any) -> str | None:
        if value is None or copy.ref.type == catalog.SECRET:
            return None if value is None else "(hidden)"
        text = msgspec.json.encode(value).decode()
        return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"

    found = _compare(body, copy.body, msgspec.json.decode(copy.owned or b"{}"), ())
    return tuple(
        Difference(dotted(at), shown(old), shown(new)) for at, old, new in found if at not in _STAMPS + _UNOWNED
    )


def owns(copy: Copy, pointer: str) -> bool:
    path = "".join(f"/f:{step}" for step in steps_of(pointer))
    return dig(msgspec.json.decode(copy.owned or b"{}"), path) is not None


def without_co_owners(entries: list[Json]) -> list[Json]:
    """Whoever made an adopted object still owns its fields too, so none that Moorage stops declaring would go."""
    ours = next((entry.get("fieldsV1") or {} for entry in entries if is_our_entry(entry)), {})
    return [
        entry if is_our_entry(entry) or entry.get("subresource") else entry | {"fieldsV1": left}
        for entry in entries
        if (left := _minus(entry.get("fieldsV1") or {}, ours)) or is_our_entry(entry) or entry.get("subresource")
    ]


def _minus(theirs: Json, ours: Json) -> Json:
    left = {}
    for key, fields in theirs.items():
        if key not in ours:
            left[key] = fields
        elif (rest := _minus(fields, ours[key])) and rest != {".": {}}:
            left[key] = rest
    return left
