"""An object as a live cluster holds it, and the marks by which Moorage knows its own."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from moorage.model.core import catalog
from moorage.model.core.annotations import DIGEST, FOLLOWER, MANAGED_BY, RETIRING
from moorage.model.core.objects import Json, Manifest, Origin, Ref, group_of

MANAGER = "moorage"
_ORIGIN = Origin("")
Kind = tuple[str, str]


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


class Unknown(NamedTuple):
    """In place of the objects of a kind that could not be listed."""

    reason: str
    is_forbidden: bool = False
    # Its first list is under way.
    is_pending: bool = False


class Listing(NamedTuple):
    """The fleet's objects, and those of others that are in the way. Of the kinds asked for, what it lacks is absent."""

    own: Mapping[Ref, Copy]
    foreign: Mapping[Ref, Copy]

    def find(self, ref: Ref) -> Copy | None:
        return self.own.get(ref) or self.foreign.get(ref)


class Inventory:
    """What is known of one cluster that answers, kind by kind. Only a Listing can tell that an object is absent."""

    def __init__(
        self, own: Mapping[Ref, Copy], foreign: Mapping[Ref, Copy] = {}, unknown: Mapping[Kind, Unknown] = {}
    ) -> None:
        if unknown:  # What was last seen of these may be long gone.
            own, foreign = ({ref: c for ref, c in found.items() if ref.type not in unknown} for found in (own, foreign))
        self._listing, self.unknown = Listing(own, foreign), unknown

    def of(self, kinds: Iterable[Kind]) -> Listing | Unknown:
        missing = (self.unknown[kind] for kind in kinds if kind in self.unknown) if self.unknown else iter(())
        return next(missing, None) or self._listing

    def seen(self) -> Iterable[Copy]:
        """Those of the fleet's objects that could be listed."""
        return self._listing.own.values()

    @property
    def seen_by_ref(self) -> Mapping[Ref, Copy]:
        return self._listing.own


def listings(
    members: Mapping[str, Inventory], kinds: Collection[Kind], among: Iterable[str] | None = None
) -> dict[str, Listing]:
    """For these kinds, a member that cannot list them is like one that does not answer."""
    names = members if among is None else (name for name in among if name in members)
    return {name: found for name in names if isinstance(found := members[name].of(kinds), Listing)}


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
