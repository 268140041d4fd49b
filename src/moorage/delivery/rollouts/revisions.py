"""A revision: what a workload or a release would be on its clusters, without replica counts and without Secrets."""

import base64
import hashlib
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from moorage.manifests.cleaning import filled_in, portable, without
from moorage.model.api.inputs import Kinds
from moorage.model.api.overrides import Override, OverrideSpec
from moorage.model.api.targets import Target
from moorage.model.core import catalog
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Json, Manifest, Origin, Ref, dig, with_value
from moorage.model.workloads.autoscalers import BOUNDS

# These go to every cluster at once, and never back. A credential or a right may have been revoked, a namespace's labels
# hold its pods to a security level, and an autoscaler is a replica count.
UNSTAGED = frozenset(
    (catalog.SECRET, catalog.NAMESPACE, (catalog.RBAC, "RoleBinding"), (catalog.RBAC, "ClusterRoleBinding"), *BOUNDS)
)


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


@dataclass(eq=False)
class Item:
    """One object as it was written, the override rules that select it, and the JSON Pointers of its counts."""

    manifest: Manifest
    rules: list[Json] = field(default_factory=list)
    counts: list[str] = field(default_factory=list)
    _by_rules: dict[tuple[int, ...], str] = field(default_factory=dict)

    def _digest(self, manifest: Manifest) -> str:
        return digest_of(without(portable(manifest), *filled_in(manifest), *self.counts))

    @cached_property
    def _unedited(self) -> str:
        return self._digest(self.manifest)

    @cached_property
    def digest(self) -> str:
        rules = list(filter(None, map(self._without_counts, self.rules)))
        return digest_of([self._unedited, rules]) if rules else self._unedited

    def _without_counts(self, rule: Json) -> Json:
        """Empty if counts are all that it sets."""
        merge = rule.get("merge") or {}
        for pointer in (pointer for pointer in self.counts if dig(merge, pointer) is not None):
            merge = with_value(merge, pointer, None)
            while (pointer := pointer.rpartition("/")[0]) and dig(merge, pointer) == {}:
                merge = with_value(merge, pointer, None)
        patch = [step for step in rule.get("patch") or () if step.get("path") not in self.counts]
        edits = {key: value for key, value in (rule | {"merge": merge, "patch": patch}).items() if value}
        return edits if edits.keys() - {"targets"} else {}

    @cached_property
    def override(self) -> Override:
        """Its rules as one override. Whatever fails in them is blamed on the object."""
        spec = {"select": [{}], "rules": self.rules}
        return Override(self.manifest, decode(OverrideSpec, spec))

    def digest_on(self, target: Target, kinds: Kinds) -> str:
        """Of its copy there."""
        if not self.rules:
            return self._unedited
        rules = self.override.spec.rules
        matching = tuple(index for index, rule in enumerate(rules) if rule.targets.matches(target))
        if matching not in self._by_rules:
            edited = self.manifest
            try:
                for index in matching:
                    edited = rules[index].applied(edited, kinds.get(edited.ref.type))
                self._by_rules[matching] = self._digest(edited)
            except (FieldError, InvalidFieldsError):
                self._by_rules[matching] = self.digest  # Making the copy reports it.
        return self._by_rules[matching]


@dataclass(eq=False)
class Revision:
    """One that was read from running copies which differ has nothing of its own, and is known only `by_cluster`."""

    items: dict[Ref, Item] = field(default_factory=dict)
    # For each workload: the items that are part of it, that follow it, or that belong to its release.
    uses: dict[Ref, list[Ref]] = field(default_factory=dict)
    # The workloads whose pod templates are stamped with a digest of their ConfigMaps.
    restarting: list[Ref] = field(default_factory=list)
    secrets: list[Ref] = field(default_factory=list)
    by_cluster: dict[str, "Revision"] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        items = sorted((ref, item.digest) for ref, item in self.items.items())
        clusters = {name: revision.digest for name, revision in self.by_cluster.items()}
        return digest_of([items, sorted(self.uses.items()), self.restarting, clusters])

    @cached_property
    def is_alike_everywhere(self) -> bool:
        return not (self.by_cluster or any(item.rules for item in self.items.values()))

    def on(self, cluster: str) -> "Revision":
        """An empty one where nothing is known."""
        return self.by_cluster.get(cluster, UNKNOWN) if self.by_cluster else self

    def content(self, workload: Ref, target: Target, kinds: Kinds) -> object:
        """Equal in two revisions if the workload is the same in both on this cluster."""
        here = self.on(target.name)
        if workload not in here.uses:
            return None
        copies = [(ref, here.items[ref].digest_on(target, kinds)) for ref in here.uses[workload]]
        return copies, workload in here.restarting

    def changed_from(self, other: "Revision") -> set[Ref]:
        """The objects that both have, and that differ."""
        parts = other.by_cluster.values() or [other]
        return {
            ref
            for part in parts
            for ref, item in self.items.items()
            if ref in part.items and part.items[ref].digest != item.digest
        }

    @property
    def images(self) -> tuple[str, ...]:
        """Before overrides, for the history."""
        parts = self.by_cluster.values() or [self]
        bodies = (part.items[ref].manifest.body for part in parts for ref in part.uses if ref in part.items)
        return tuple(dict.fromkeys(image for body in bodies for image in _images(body)))

    def _data(self) -> Json:
        return {
            "items": [[ref, item.manifest.body, item.rules, item.counts] for ref, item in self.items.items()],
            "uses": list(self.uses.items()),
            "restarting": self.restarting,
            "secrets": self.secrets,
            "byCluster": {name: revision._data() for name, revision in self.by_cluster.items()},
        }

    def encoded(self) -> str:
        return base64.b64encode(zlib.compress(msgspec.json.encode(self._data()))).decode()


UNKNOWN = Revision()


def _images(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(image := value.get("image"), str):
            yield image
        value = [entry for key, entry in value.items() if key not in ("metadata", "status")]
    for entry in value if isinstance(value, list) else ():
        yield from _images(entry)


def _from_data(data: Json) -> Revision:
    items = {
        Ref(*ref): Item(Manifest(Ref(*ref), body, Origin("")), rules, counts)
        for ref, body, rules, counts in data["items"]
    }
    return Revision(
        items,
        {Ref(*workload): [Ref(*ref) for ref in refs] for workload, refs in data["uses"]},
        [Ref(*ref) for ref in data["restarting"]],
        [Ref(*ref) for ref in data["secrets"]],
        {name: _from_data(inner) for name, inner in data["byCluster"].items()},
    )


class RevisionStore:
    """Revisions by digest, as text. Those in `new` have yet to be stored."""

    def __init__(self, stored: Mapping[str, str]) -> None:
        self._stored = stored
        self._known: dict[str, Revision] = {}
        self.new: dict[str, str] = {}

    def add(self, revision: Revision) -> None:
        self._known[revision.digest] = revision
        if revision.digest not in self._stored and revision.digest not in self.new:
            self.new[revision.digest] = revision.encoded()

    def get(self, digest: str) -> Revision:
        """UNKNOWN if it is lost or damaged. The clusters that should have it are then left as they are."""
        if digest not in self._known:
            try:
                data = msgspec.json.decode(zlib.decompress(base64.b64decode(self._stored[digest])))
                self._known[digest] = _from_data(data)
            except (KeyError, TypeError, ValueError, zlib.error, msgspec.DecodeError):
                self._known[digest] = UNKNOWN
        return self._known[digest]
