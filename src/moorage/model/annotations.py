"""The annotations by which users steer one object."""

import re

from moorage.model.errors import FieldError, InvalidFieldsError, suggest
from moorage.model.objects import Manifest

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
MARKS = (DIGEST, FOLLOWER, RETIRING)
CLAIM_FORM = re.compile(r"(?:([^/\s]+)/)?([^/\s]+)")

_SWITCHES = (DRY_RUN, HOLD, DIVISIBLE, MOVABLE, FOLLOW, RESERVED, ADOPT)
STEERING = (*_SWITCHES, RELEASE, FOLLOWERS, CLAIM)


def switch(manifest: Manifest, key: str) -> bool | None:
    """None where the annotation is absent."""
    value = manifest.annotations.get(key)
    return None if value is None else str(value).strip().lower() == "true"


def entries(manifest: Manifest, key: str) -> list[str]:
    return str(manifest.annotations.get(key) or "").replace(",", " ").split()


def check_annotations(manifest: Manifest) -> None:
    """A misspelt dry run must not ship for real."""
    faults = []
    for key, value in manifest.annotations.items():
        path = ("metadata", "annotations", key)
        if key.startswith(PREFIX) and key not in (*STEERING, *MARKS):
            faults.append(FieldError("unknown annotation", suggest(key, STEERING), *path))
        elif key in _SWITCHES and str(value).strip().lower() not in ("true", "false"):
            faults.append(FieldError("expected true or false", 'Write "true" or "false".', *path))
        elif key == CLAIM and not CLAIM_FORM.fullmatch(str(value or "").strip()):
            faults.append(FieldError(f'cannot read "{value}"', "Write NAME or NAMESPACE/NAME.", *path))
    for entry in entries(manifest, FOLLOWERS):
        kind, _, name = entry.partition("/")
        if not kind or not name or "/" in name:
            remedy = "Write Kind/name or Kind.group/name, separated by commas."
            faults.append(FieldError(f'cannot read "{entry}"', remedy, "metadata", "annotations", FOLLOWERS))
    for key in (*_SWITCHES, CLAIM):
        if key in manifest.labels:
            faults.append(FieldError("this is not a label", "Move it to annotations.", "metadata", "labels", key))
    if faults:
        raise InvalidFieldsError(faults)
