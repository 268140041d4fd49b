"""Unpacks the hub's bundles, and the hooks of its Helm releases, into the cache."""

import asyncio
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from moorage.hub.cache.entries import Contained, Entry
from moorage.hub.cache.store import Store
from moorage.hub.kinds import MANIFEST_KINDS
from moorage.model.api.bundles import BUNDLE, BUNDLES, CLUSTER_BUNDLE, MOST_OBJECTS, part_ref, secret_ref
from moorage.model.core import catalog
from moorage.model.core.errors import InputError, listed
from moorage.model.core.objects import GROUP, Manifest, Ref, dig, dig_all, with_value
from moorage.model.workloads.hooks import is_hook, runs_for_helm
from moorage.sources.bundles import IncompleteError, is_part, unpack
from moorage.sources.helm_releases import HelmRelease

# The hub's RBAC does not see inside a bundle, so a Grant must allow whatever the role `edit` could not write.
_BEYOND_EDIT = ("ResourceQuota", "LimitRange", "Role", "RoleBinding")
_PLAIN_KINDS = {(group, kind) for group, kinds in MANIFEST_KINDS.items() for kind in kinds if kind not in _BEYOND_EDIT}
# An object that is deleted may be on its way into a bundle that cannot be read yet. That excuse ends after so long.
_PATIENCE_SECONDS = 600


class Contents(NamedTuple):
    """While there is a `fault`, these are the last `manifests` that this process could read."""

    manifests: Sequence[Manifest] = ()
    fault: str = ""
    is_incomplete: bool = False
    is_ungranted: bool = False
    # The name of a Helm release.
    release: str = ""
    # Whether `manifests` is all that it holds now.
    is_whole: bool = True
    version: Hashable = None
    # Since when, by the loop's clock, it has not been whole.
    unread_since: float = 0


class Bundles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unpacked: dict[Ref, Contents] = {}
        self.contents: dict[Ref, Contents] = {}
        self._accepted: dict[Ref, Hashable] = {}
        # What each bundle is noted to have held, which outlives this process.
        self.noted: Callable[[], Mapping[Ref, Collection[Ref]]] = dict

    def accept(self, planned: Mapping[Ref, Contents], refused: Container[Ref]) -> bool:
        """Takes a plan's verdicts. Says whether a version that drops objects has only now been accepted."""
        earlier = self._accepted
        self._accepted = {holder: found.version for holder, found in planned.items() if holder not in refused}
        fresh = [holder for holder, version in self._accepted.items() if earlier.get(holder) != version]
        noted = self.noted() if fresh else {}
        return any(set(noted.get(holder, ())) - {m.ref for m in planned[holder].manifests} for holder in fresh)

    def is_accepted(self, holder: Ref) -> bool:
        return holder in self.contents and self._accepted.get(holder) == self.contents[holder].version

    def unpack(self) -> bool:
        """Brings the store's `contained` up to date. Says whether anything has changed."""
        earlier, self._unpacked = self._unpacked, {}
        for holder, version, release, read in (*self._bundles(), *self._helm_releases()):
            may_hold_any = self._may_hold_any(holder.namespace)
            contents = earlier.get(holder, Contents(release=release))
            if contents.version != (version := (version, may_hold_any)):
                contents = _read(contents, read, may_hold_any=may_hold_any)._replace(version=version)
            self._unpacked[holder] = contents
        before = self.contents, self._store.contained.keys()
        self._share_out()
        return before != (self.contents, self._store.contained.keys())

    def _may_hold_any(self, namespace: str) -> bool:
        grants = (entry.manifest.body for entry in self._store.of_kind((GROUP, "Grant")))
        return not namespace or any(
            namespace in dig_all(body, "/spec/namespaces/*") and "OtherKinds" in dig_all(body, "/spec/allow/*")
            for body in grants
        )

    def _bundles(self) -> Iterator[tuple[Ref, Hashable, str, Callable[[], list[Manifest]]]]:
        """The administrator's first, and then the oldest, since the first to hold an object has it."""
        store = self._store

        def find(ref: Ref) -> Manifest | None:
            return entry.manifest if (entry := store.stored(ref)) else None

        for kind in (CLUSTER_BUNDLE, BUNDLE):
            for entry in sorted(store.of_kind(kind), key=_seniority):
                if not is_part(entry.manifest):
                    parts = map(store.stored, _parts_of(entry.manifest))
                    version = tuple(part and (part.uid, part.generation or part.version) for part in (entry, *parts))
                    yield entry.manifest.ref, version, "", partial(unpack, entry.manifest, find)

    def _helm_releases(self) -> Iterator[tuple[Ref, Hashable, str, Callable[[], list[Manifest]]]]:
        latest: dict[Ref, HelmRelease] = {}
        for (namespace, _), release in self._store.helm_releases.items.items():
            if release and self._store.reads_manifests(namespace):
                holder = Ref(namespace, release.name, "Helm release", "")
                latest[holder] = max(release, latest.get(holder, release))
        for holder, release in sorted(latest.items()):
            if release.hooks:
                yield holder, release.hooks, release.name, partial(_hooks_of, release, holder.namespace)

    def _share_out(self) -> None:
        store, contained, self.contents = self._store, dict[Ref, Contained](), {}
        unread = [
            holder for holder, contents in self._unpacked.items() if not (contents.is_whole or contents.manifests)
        ]
        noted = self.noted() if unread else {}
        kept = {ref: holder for holder in unread for ref in noted.get(holder, ())}
        for holder, contents in self._unpacked.items():
            taken = []
            for manifest in contents.manifests:
                ref, stored = manifest.ref, store.of_fleet(manifest.ref)
                if ref in kept:
                    taken.append(f"{ref} is in {kept[ref]}")
                elif ref in contained:
                    if contained[ref].manifest.body != manifest.body:
                        taken.append(f"{ref} is in {contained[ref].holder}")
                elif stored and ref.type == catalog.NAMESPACE:
                    contained[ref] = Contained(_merged(manifest, stored.manifest), holder)
                elif stored and not _gives_way(stored.manifest, holder):
                    taken.append(f"{ref} is on the hub itself")
                else:
                    contained[ref] = Contained(manifest, holder)
            if taken and not contents.fault:
                contents = contents._replace(fault=f"it holds what is already there: {listed(taken)}. Keep one.")
            self.contents[holder] = contents
        store.contained = contained

    async def are_as_unpacked(self, namespace: str) -> bool:
        """Whether the hub, asked now, has no bundle that may hold more for this namespace. Raises KubeError."""
        store, recently = self._store, asyncio.get_running_loop().time() - _PATIENCE_SECONDS
        unread = (h for h, found in self.contents.items() if not found.is_whole and found.unread_since > recently)
        if any(holder.type in BUNDLES and holder.namespace in ("", namespace) for holder in unread):
            return False
        for kind, scope in ((CLUSTER_BUNDLE, ""), (BUNDLE, namespace)) if namespace else ((CLUSTER_BUNDLE, ""),):
            resource = store.served.preferred[kind]
            fresh = (Entry(resource, raw) for raw in await store.client.list(resource, scope, metadata_only=True))
            if _versions(fresh) != _versions(store.of_any_fleet(kind, scope)):
                return False
        return not self.unpack()


def _read(earlier: Contents, read: Callable[[], list[Manifest]], *, may_hold_any: bool) -> Contents:
    since = asyncio.get_running_loop().time() if earlier.is_whole else earlier.unread_since
    unread = Contents(earlier.manifests, release=earlier.release, is_whole=False, unread_since=since)
    try:
        manifests = read()
    except InputError as error:
        told = " ".join(str(problem._replace(file="", line=0)) for problem in error.problems)
        return unread._replace(fault=told[:2000], is_incomplete=isinstance(error, IncompleteError))
    if not may_hold_any and (others := [str(m.ref) for m in manifests if m.ref.type not in _PLAIN_KINDS]):
        fault = f"it takes a Grant that allows OtherKinds (in spec.allow) to hold {listed(others)}"
        return unread._replace(fault=fault, is_ungranted=True)
    return Contents(manifests, release=earlier.release)


def _hooks_of(release: HelmRelease, namespace: str) -> list[Manifest]:
    hooks = (m for m in release.hook_manifests(namespace) if is_hook(m) and m.ref.group != GROUP)
    return [manifest for manifest in hooks if runs_for_helm(manifest)]


def _parts_of(bundle: Manifest) -> Iterator[Ref]:
    for field, ref_of in (("parts", part_ref), ("secretParts", secret_ref)):
        with suppress(TypeError):
            count = min(dig(bundle.body, f"/spec/{field}") or 0, MOST_OBJECTS)
            yield from (ref_of(bundle.ref, number) for number in range(1, count + 1))


def _seniority(entry: Entry) -> tuple[str, Ref]:
    return str(dig(entry.manifest.body, "/metadata/creationTimestamp")), entry.manifest.ref


def _versions(entries: Iterable[Entry]) -> set[tuple[str, int]]:
    return {(entry.uid, entry.generation) for entry in entries}


def _gives_way(stored: Manifest, holder: Ref) -> bool:
    """Helm makes each hook on the hub too, for a while."""
    return catalog.is_cluster_made(stored, {}, on_hub=True) or (holder.type not in BUNDLES and is_hook(stored))


def _merged(bundled: Manifest, stored: Manifest) -> Manifest:
    """A namespace of the fleet stays the hub's, and gets the bundle's labels and annotations too."""
    body = with_value(stored.body, "/metadata/labels", bundled.labels | stored.labels)
    body = with_value(body, "/metadata/annotations", (bundled.annotations | stored.annotations) or None)
    return Manifest(stored.ref, body, stored.origin)
