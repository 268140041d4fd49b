"""The `moorage.dev/` annotations and labels, and the checks for misspelt ones."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from moorage.model.core.errors import FieldError, FieldPath, InvalidFieldsError, closest, suggest
from moorage.model.core.objects import Manifest

PREFIX = "moorage.dev/"
DRY_RUN = "moorage.dev/dry-run"
HOLD = "moorage.dev/hold"
DIVISIBLE = "moorage.dev/divisible"
MOVABLE = "moorage.dev/movable"
RELEASE = "moorage.dev/release"
FOLLOW = "moorage.dev/follow"
FOLLOWERS = "moorage.dev/followers"
RESERVED = "moorage.dev/reserved"
CLAIM = "moorage.dev/claim"
ADOPT = "moorage.dev/adopt"
# The label of a hub's namespaces and cluster-scoped objects that says which fleet they are inputs of.
FLEET = "moorage.dev/fleet"
# With "false", a namespace's workloads run on the hub itself, and only Moorage's own kinds are read from it.
INERT = "moorage.dev/inert"
# Moorage's own marks on what it applies: a label, and the annotations after it.
MANAGED_BY = "moorage.dev/managed-by"
DIGEST = "moorage.dev/digest"
FOLLOWER = "moorage.dev/follower"
RETIRING = "moorage.dev/retiring"
HOOK_RUN = "moorage.dev/hook-run"
MARKS = (DIGEST, FOLLOWER, RETIRING, HOOK_RUN)
# On a pod template, and only if the policy asks for it.
CONFIG_DIGEST = "moorage.dev/config-digest"
CLAIM_FORM = re.compile(r"(?:([^/\s]+)/)?([^/\s]+)")

_SWITCHES = (DRY_RUN, HOLD, DIVISIBLE, MOVABLE, FOLLOW, RESERVED, ADOPT)
STEERING = (*_SWITCHES, RELEASE, FOLLOWERS, CLAIM)
# Those without which an object ships for real.
SAFETY = (DRY_RUN, HOLD, RESERVED)
# Other schedulers' dry runs, which Moorage would otherwise ship.
_OF_PEERS = {"kubeadmiral.io/dry-run": DRY_RUN}


def switch(manifest: Manifest, key: str) -> bool | None:
    """None where the annotation is absent."""
    value = manifest.annotations.get(key)
    return None if value is None else str(value).strip().lower() == "true"


def entries(manifest: Manifest, key: str) -> list[str]:
    return str(manifest.annotations.get(key) or "").replace(",", " ").split()


def check_annotations(manifest: Manifest) -> None:
    """A dry run that is misspelt, or in the wrong place, must not ship for real."""
    faults = []
    for key, value in manifest.annotations.items():
        path = ("metadata", "annotations", key)
        if key.startswith(PREFIX) and key not in (*STEERING, *MARKS):
            faults.append(FieldError("unknown annotation", suggest(key, STEERING), *path))
        elif key in _SWITCHES and str(value).strip().lower() not in ("true", "false"):
            faults.append(FieldError("expected true or false", 'Write "true" or "false".', *path))
        elif key == CLAIM and not CLAIM_FORM.fullmatch(str(value or "").strip()):
            faults.append(FieldError(f'cannot read "{value}"', "Write NAME or NAMESPACE/NAME.", *path))
        elif key not in (*STEERING, *MARKS) and (meant := _meant_by(key)):
            faults.append(FieldError("Moorage does not read this annotation", f'Write "{meant}".', *path))
    for entry in entries(manifest, FOLLOWERS):
        kind, _, name = entry.partition("/")
        if not kind or not name or "/" in name:
            remedy = "Write Kind/name or Kind.group/name, separated by commas."
            faults.append(FieldError(f'cannot read "{entry}"', remedy, "metadata", "annotations", FOLLOWERS))
    encoded = msgspec.json.encode(manifest.body).lower()
    if b"moorage" in encoded or b"kubeadmiral" in encoded:
        faults += _misplaced(manifest.body, ())
    if faults:
        raise InvalidFieldsError(faults)


def _meant_by(key: str) -> str | None:
    """The annotation of Moorage's that a key is, or is a slip for."""
    if key in STEERING or key in _OF_PEERS:
        return _OF_PEERS.get(key, key)
    if "moorage" not in key.lower() or key.startswith(f"sandbox.{PREFIX}"):
        return None
    name = re.sub(r"moorage(\.[a-z]{2,3}\b)?", "", key.lower()).strip("./-_ ")
    match = closest(name, (known.removeprefix(PREFIX) for known in STEERING))
    return PREFIX + match if match else None


def _misplaced(value: Any, path: FieldPath) -> Iterator[FieldError]:
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _misplaced(entry, (*path, index))
    elif isinstance(value, dict) and path not in (("metadata", "annotations"), ("metadata", "managedFields")):
        is_annotations = path[-1:] == ("annotations",)
        for key, entry in value.items():
            meant = _meant_by(key) if "/" in key and not key.startswith("f:") else None
            if meant and (key in STEERING or is_annotations or meant in SAFETY):
                cause = "this is not a label" if path == ("metadata", "labels") else "it has no effect here"
                yield FieldError(cause, f'Put "{meant}" in the annotations at the top of the object.', *path, key)
            elif is_annotations and key.startswith(PREFIX) and key not in (*MARKS, CONFIG_DIGEST):
                yield FieldError("unknown annotation", "Remove it.", *path, key)
            else:
                yield from _misplaced(entry, (*path, key))


def refuse_safety_annotations(manifest: Manifest, cause: str, remedy: str, keys: tuple[str, ...] = SAFETY) -> None:
    """For an object on which they would do nothing. Raises FieldError."""
    for key, value in manifest.annotations.items():
        if _meant_by(key) in keys and str(value).strip().lower() != "false":
            raise FieldError(cause, remedy, "metadata", "annotations", key)


def refuse_steering_in(value: Any, *path: str | int) -> None:
    """For what an override writes into copies, where no annotation of Moorage's is read. Raises FieldError."""
    text = msgspec.json.encode(value).decode().replace("~1", "/")
    for key in STEERING:
        if f'{key}"' in text:
            raise FieldError(f"an override cannot set {key}", "Put it in the annotations of the object itself.", *path)
