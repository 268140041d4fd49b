"""An object as a live cluster holds it, and the marks by which Moorage knows its own."""

import base64
import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from moorage.model import catalog
from moorage.model.annotations import DIGEST, FOLLOWER, MANAGED_BY, RETIRING
from moorage.model.objects import Json, Manifest, Origin, Ref, group_of

MANAGER = "moorage"
_ORIGIN = Origin("")


class Copy(Manifest, frozen=True):
    """`owned` is the set of fields that Moorage has applied, as JSON. It is empty if Moorage never has."""

    owned: bytes = b""
    # Whether some other client has written more of it than its status and scale.
    is_shared: bool = False

    @property
    def uid(self) -> str:
        return str(self.body["metadata"].get("uid", ""))

    @property
    def resource_version(self) -> str:
        return str(self.body["metadata"].get("resourceVersion", ""))

    @property
    def fleet(self) -> str | None:
        """A label alone proves nothing: operators copy labels to what they make."""
        return self.labels.get(MANAGED_BY) if self.owned else None

    @property
    def is_deleting(self) -> bool:
        return "deletionTimestamp" in self.body["metadata"]

    @property
    def is_retiring(self) -> bool:
        return RETIRING in self.annotations

    def is_of(self, body: Json) -> bool:
        """Whether this stamped body is what was last applied to it."""
        return bool(self.annotations.get(DIGEST) == body["metadata"]["annotations"][DIGEST])

    def is_like(self, other: "Copy | None") -> bool:
        """Whether the two differ in nothing but status."""
        if other is None or other.uid != self.uid:
            return False
        mine, theirs = self.body["metadata"], other.body["metadata"]
        fields = ("generation", "labels", "deletionTimestamp") if "generation" in mine else ("resourceVersion",)
        return all(mine.get(field) == theirs.get(field) for field in fields) and all(
            self.annotations.get(key) == other.annotations.get(key) for key in (DIGEST, RETIRING)
        )


class Inventory(NamedTuple):
    """What is known of one cluster that answers: the fleet's objects, and those of others that are in the way."""

    own: Mapping[Ref, Copy]
    foreign: Mapping[Ref, Copy] = {}


def read_copy(api_version: str, kind: str, raw: bytes) -> Copy:
    body = msgspec.json.decode(raw) | {"apiVersion": api_version, "kind": kind}
    metadata, owned, is_shared = body["metadata"], b"", False
    for entry in metadata.pop("managedFields", None) or ():
        if is_our_entry(entry):
            owned = msgspec.json.encode(entry.get("fieldsV1") or {})
        is_shared |= entry.get("manager") != MANAGER and not entry.get("subresource")
    ref = Ref(metadata.get("namespace", ""), metadata["name"], kind, group_of(api_version))
    return Copy(ref, body, _ORIGIN, owned, is_shared)


def is_our_entry(entry: Json) -> bool:
    return (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (MANAGER, "Apply", None)


def stamped(body: Json, fleet: str, *, is_follower: bool = False) -> Json:
    """With the fleet's label and a digest of the content. A pod template is never stamped."""
    if (group_of(body["apiVersion"]), body["kind"]) == catalog.SECRET and isinstance(body.get("stringData"), dict):
        # The server folds stringData into data, where a key that is later dropped would then stay for good.
        folded = {
            key: base64.b64encode(str(value or "").encode()).decode() for key, value in body["stringData"].items()
        }
        body = {key: value for key, value in body.items() if key != "stringData"}
        body["data"] = (body.get("data") or {}) | folded
    metadata = body["metadata"]
    digest = hashlib.sha256(msgspec.json.encode([fleet, is_follower, body], order="sorted")).hexdigest()[:16]
    marks = {
        "labels": metadata.get("labels", {}) | {MANAGED_BY: fleet},
        "annotations": metadata.get("annotations", {}) | {DIGEST: digest} | ({FOLLOWER: "true"} if is_follower else {}),
    }
    return body | {"metadata": metadata | marks}
