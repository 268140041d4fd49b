"""Tells the fields that a user wrote from those that a cluster filled in, by `managedFields`."""

import json
import re
from contextlib import suppress
from typing import Any

from moorage.model.core.objects import Json, Manifest, dig, dig_maps, steps_of, with_value

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
CONTROLLERS = "kube-controller-manager"
_CLIENT_SIDE = "kubectl-client-side-apply"
_REPLICAS = "/spec/replicas"
_CLIENTS = re.compile(r"kubectl|helm|argocd|kustomize-controller|terraform|pulumi|before-first-apply", re.IGNORECASE)


def is_written(manifest: Manifest, pointer: str) -> bool | None:
    """None if the object has neither managedFields nor a last-applied annotation."""
    entries = [entry for entry in dig_maps(manifest.body, "/metadata/managedFields/*") if entry.get("fieldsV1")]
    applied = _last_applied(manifest)
    if applied is not None and _has(applied, manifest.body, steps_of(pointer)):
        return True
    if not entries:
        return None if applied is None else False
    creator = _creator(entries)
    authors = [entry for entry in entries if entry is creator or _CLIENTS.match(str(entry.get("manager")))]
    if applied is not None:  # A client-side apply also comes to own the defaults, so its annotation knows better.
        authors = [entry for entry in authors if entry.get("manager") != _CLIENT_SIDE]
    return any(_owns(entry["fieldsV1"], manifest.body, steps_of(pointer)) for entry in authors)


def _creator(entries: list[Json]) -> Json:
    """The entry that owns the most."""
    return max(entries, key=lambda entry: 0 if entry.get("subresource") else len(str(entry.get("fieldsV1"))))


def is_made_by_kubernetes(body: Json) -> bool:
    """As a CronJob's Jobs and a StatefulSet's claims are, even once they have lost their owner."""
    entries = list(dig_maps(body, "/metadata/managedFields/*"))
    return any(e.get("manager") == CONTROLLERS for e in entries) and _creator(entries).get("manager") == CONTROLLERS


def is_count_written(manifest: Manifest) -> bool | None:
    """Whether a person set `replicas`, and not a default or an HPA. None: a 1 that a plain create may have left out.

    Whoever creates an object without server-side apply comes to own its defaults too.
    """
    count = dig(manifest.body, _REPLICAS)
    if manifest.ref.group != "apps" or count is None:
        return True
    entries = [entry for entry in dig_maps(manifest.body, "/metadata/managedFields/*") if entry.get("fieldsV1")]
    owners = [
        e for e in entries if e.get("manager") != CONTROLLERS and dig(e, "/fieldsV1/f:spec/f:replicas") is not None
    ]
    if entries and not owners:
        return False
    if count != 1 or any(owner.get("operation") == "Apply" or owner.get("subresource") for owner in owners):
        return True
    if (applied := _last_applied(manifest)) is None:
        return None
    if dig(applied, _REPLICAS) is not None:
        return True
    return False if all(owner.get("manager") == _CLIENT_SIDE for owner in owners) else None


def without_count(manifest: Manifest) -> Manifest:
    return Manifest(manifest.ref, with_value(manifest.body, _REPLICAS, None), manifest.origin)


def _last_applied(manifest: Manifest) -> Json | None:
    with suppress(KeyError, ValueError, RecursionError):
        if isinstance(applied := json.loads(manifest.annotations[LAST_APPLIED]), dict):
            return applied
    return None


def _has(applied: Any, live: Any, steps: tuple[str, ...]) -> bool:
    """The entries of a list may stand in another order."""
    if not steps:
        return bool(applied == live)
    there = _child(live, steps[0])
    if isinstance(applied, list):
        return any(_has(entry, there, steps[1:]) for entry in applied)
    return isinstance(applied, dict) and steps[0] in applied and _has(applied[steps[0]], there, steps[1:])


def _owns(fields: Any, live: Any, steps: tuple[str, ...]) -> bool:
    """A field without entries of its own is owned as one value."""
    if not (steps and fields and isinstance(fields, dict)):
        return isinstance(fields, dict)
    there = _child(live, steps[0])
    if isinstance(live, list):
        return any(_is_key_of(key, there) and _owns(inner, there, steps[1:]) for key, inner in fields.items())
    return f"f:{steps[0]}" in fields and _owns(fields[f"f:{steps[0]}"], there, steps[1:])


def _child(value: Any, step: str) -> Any:
    return value.get(step) if isinstance(value, dict) else dig(value, f"/{step}")


def _is_key_of(key: str, entry: Any) -> bool:
    with suppress(ValueError, AttributeError, RecursionError):
        return key.startswith("k:") and all(entry.get(name, v) == v for name, v in json.loads(key[2:]).items())
    return False
