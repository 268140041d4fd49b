"""The informer cache of what the hub holds for one fleet."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from moorage.fleet.pull.names import PREFIX
from moorage.hub.cache.entries import Contained, Entry
from moorage.hub.kinds import (
    BUNDLED,
    INVENTORY,
    MANIFEST_KINDS,
    OWN_KINDS,
    PLACEMENTS,
    REQUEST_KINDS,
    REVISION,
    fleet_label,
)
from moorage.kube.client import Client
from moorage.kube.discovery import SECRETS, Discovery, Resource, discover
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer, Key, Watches
from moorage.kube.tasks import together
from moorage.model.api.bundles import BUNDLES, is_secret_part
from moorage.model.api.reservations import NAMESPACE
from moorage.model.core import annotations, catalog
from moorage.model.core.objects import GROUP, HOME, Manifest, Ref, with_value
from moorage.sources.helm_releases import HELM_RELEASE, HelmRelease, read_helm_release

Kind = tuple[str, str]
_log = logging.getLogger(__name__)
_ALWAYS = [
    *((GROUP, kind) for kind in OWN_KINDS),
    *((g, kind) for g, kinds in MANIFEST_KINDS.items() for kind in kinds),
]


def _is_essential(kind: Kind) -> bool:
    return kind in _ALWAYS and (kind[0] == GROUP or catalog.is_kubernetes_own(kind[0]))


class Store:
    """`changed` hears of each object of the fleet whose manifest is new, different or gone.

    `released` hears of each namespace and name in which Helm has begun or removed a release that has hooks.
    """

    def __init__(
        self,
        client: Client,
        fleet: str,
        changed: Callable[[Ref, Entry | None, Entry | None], None],
        released: Callable[[str, str], None] = lambda namespace, name: None,
    ) -> None:
        self.client, self.label, self._changed = client, fleet_label(fleet), changed
        self.served = Discovery()
        self.namespaces: set[str] = set()
        # The objects that a watch saw being deleted since the last whole plan began.
        self.just_deleted: set[Ref] = set()
        self._local: set[str] = set()
        # By the namespace of a pulling member: who hears of changes to its Secrets and ConfigMaps.
        self.of_members: dict[str, Callable[[Ref], None]] = {}
        self._informers: dict[Kind, Informer[Entry]] = {}
        self._watches, self._released = Watches(), released
        # What the bundles and Helm's releases hold. It counts as if it stood on the hub.
        self.contained: dict[Ref, Contained] = {}
        self.helm_releases = Informer(
            client,
            SECRETS,
            read_helm_release,
            self._on_release,
            labels="owner=helm,status notin (superseded,uninstalled)",
            fields=f"type={HELM_RELEASE}",
        )

    @property
    def is_current(self) -> bool:
        """What was last seen of an add-on's kind stands while it cannot be listed, and holds up nothing else."""
        essential = (informer for kind, informer in self._informers.items() if _is_essential(kind))
        return self.helm_releases.current and all(informer.current for informer in essential)

    @property
    def unlisted(self) -> dict[Kind, KubeError]:
        return {kind: informer.error for kind, informer in self._informers.items() if informer.error}

    async def open(self) -> None:
        """Raises KubeError."""
        self.served = await discover(self.client.transport)
        if missing := [kind for kind in OWN_KINDS if (GROUP, kind) not in self.served.preferred]:
            raise KubeError(f"the hub does not serve {missing[0]}. Run `moorage install`")
        await self.track([catalog.NAMESPACE])
        await self.helm_releases.refresh()
        await self.track(_ALWAYS)

    async def track(self, kinds: Iterable[Kind]) -> None:
        wanted = {kind for kind in kinds if kind in self.served.managed} - self._informers.keys()
        await together(map(self._track, sorted(wanted)))

    async def _track(self, kind: Kind) -> None:
        resource = self.served.preferred[kind]
        informer = Informer(
            self.client,
            resource,
            partial(Entry, resource),
            partial(self._on_change, kind),
            labels="" if resource.namespaced or kind[0] == GROUP else f"{annotations.FLEET}={self.label}",
            fields=f"type!={HELM_RELEASE}" if kind == catalog.SECRET else "",
            deleted=partial(self._on_deletion, kind),
        )
        try:
            await informer.refresh()
        except KubeError as error:
            if _is_essential(kind):
                raise
            _log.warning("cannot list %s.%s on the hub, so none is placed: %s", resource.plural, kind[0], error)
        self._informers[kind] = informer
        self._watches.keep([self.helm_releases, *self._informers.values()])

    async def rediscover(self) -> None:
        self.served = await discover(self.client.transport)
        for kind, informer in list(self._informers.items()):
            is_served = informer.resource[:2] in self.served.by_version
            if not is_served and kind[0] != GROUP and kind[0] not in self.served.failing:
                del self._informers[kind]
        self._watches.keep([self.helm_releases, *self._informers.values()])
        await self.track(_ALWAYS)

    def _on_change(self, kind: Kind, key: Key, old: Entry | None, new: Entry | None) -> None:
        ref = Ref(*key, kind[1], kind[0])
        if kind == catalog.NAMESPACE:
            is_ours = (
                new and not new.is_deleting and ref.name not in (HOME, NAMESPACE) and not ref.name.startswith(PREFIX)
            )
            is_local = new and new.manifest.labels.get(annotations.INERT) == "false"
            (self._local.add if is_local else self._local.discard)(ref.name)
            (self.namespaces.add if is_ours else self.namespaces.discard)(ref.name)
        is_setting = kind in (catalog.SECRET, ("", "ConfigMap")) and ref.namespace not in self.namespaces
        if is_setting and ref.namespace in self.of_members:
            self.of_members[ref.namespace](ref)
        elif not ref.namespace or self._reads(kind, ref.namespace):
            if not (old and new and old.manifest.body == new.manifest.body):
                self._changed(ref, old, new)
        elif is_setting and ref.namespace == HOME and not ref.name.startswith((INVENTORY, REVISION, BUNDLED)):
            self._changed(ref, old, new)

    def _on_release(self, key: Key, old: HelmRelease | None, new: HelmRelease | None) -> None:
        is_ending = old and new and not new.status.startswith(("pending", "uninstalling"))
        if old != new and not is_ending and key[0] in self.namespaces and (release := new or old) and release.hooks:
            self._released(key[0], release.name)

    def _on_deletion(self, kind: Kind, key: Key) -> None:
        if key[0] in self.namespaces:
            self.just_deleted.add(Ref(*key, kind[1], kind[0]))

    def _reads(self, kind: Kind, namespace: str) -> bool:
        """Where workloads run on the hub itself, ConfigMaps and Secrets are read only as sources of calendars."""
        if namespace == HOME and kind[0] == GROUP and kind[1] in (PLACEMENTS.kind, *REQUEST_KINDS):
            return True
        is_manifest = (kind[0] != GROUP or kind in BUNDLES) and kind not in (catalog.SECRET, ("", "ConfigMap"))
        return namespace in self.namespaces and not (is_manifest and namespace in self._local)

    def reads_manifests(self, namespace: str) -> bool:
        return namespace in self.namespaces and namespace not in self._local

    def watches(self, kind: Kind) -> bool:
        return kind in self._informers and self._informers[kind].current

    def caches(self, kind: Kind) -> bool:
        """Even if its watch is broken at this moment."""
        return kind in self._informers

    def find(self, ref: Ref) -> Entry | None:
        """Whether or not it is the fleet's."""
        return self.contained.get(ref) or self.stored(ref)

    def stored(self, ref: Ref) -> Entry | None:
        """The object that the hub itself has under this name."""
        return informer.items.get((ref.namespace, ref.name)) if (informer := self._informers.get(ref.type)) else None

    def of_fleet(self, ref: Ref) -> Entry | None:
        """The same, if it is the fleet's."""
        entry = self.stored(ref)
        return entry if entry and self._is_ours(ref.type, ref.namespace, ref.name, entry) else None

    def of_kind(self, kind: Kind) -> Iterator[Entry]:
        items = informer.items.items() if (informer := self._informers.get(kind)) else ()
        return (entry for (namespace, name), entry in items if self._is_ours(kind, namespace, name, entry))

    def of_any_fleet(self, kind: Kind, namespace: str) -> list[Entry]:
        return [entry for key, entry in self._informers[kind].items.items() if key[0] == namespace]

    def _is_ours(self, kind: Kind, namespace: str, name: str, entry: Entry) -> bool:
        if kind == catalog.NAMESPACE:
            return name in self.namespaces
        is_read = not namespace or self._reads(kind, namespace)
        return is_read and (namespace not in ("", HOME) or self._is_labelled(entry))

    def at_home(self, kind: Kind) -> list[Entry]:
        """Those in Moorage's own namespace."""
        return self.of_any_fleet(kind, HOME)

    def _is_labelled(self, entry: Entry) -> bool:
        return entry.manifest.labels.get(annotations.FLEET, "true") == self.label

    def manifests(self) -> dict[Ref, Manifest]:
        """All but the Placements and the requests. A bundle's manifests stand beside it, and no longer inside."""
        others = {(GROUP, kind) for kind in (PLACEMENTS.kind, *REQUEST_KINDS)}
        stored = (entry.manifest for kind in self._informers if kind not in others for entry in self.of_kind(kind))
        found = {manifest.ref: _emptied(manifest) for manifest in stored if not is_secret_part(manifest)}
        return found | {ref: entry.manifest for ref, entry in self.contained.items()}

    def note(self, resource: Resource, raw: bytes) -> None:
        if informer := self._informers.get((resource.group, resource.kind)):
            informer.note(raw)

    def suppose(self, entry: Entry) -> None:
        """For a plan that is only shown: as if the hub had this object."""
        ref = entry.manifest.ref
        if informer := self._informers.get(ref.type):
            key = (ref.namespace, ref.name)
            old, informer.items[key] = informer.items.get(key), entry
            self._on_change(ref.type, key, old, entry)

    def forget(self, ref: Ref) -> None:
        self._informers[ref.type].forget((ref.namespace, ref.name))

    async def fetch(self, ref: Ref) -> Entry | None:
        """The object as it is now. One inside a bundle that has changed is not known, and None. Raises KubeError."""
        if (inside := self.contained.get(ref)) is None:
            return await self.fetch_stored(ref)
        if inside.holder.type not in BUNDLES:
            return inside
        known, fresh = self.stored(inside.holder), await self.fetch_stored(inside.holder)
        return inside if known and fresh and (known.uid, known.generation) == (fresh.uid, fresh.generation) else None

    async def fetch_stored(self, ref: Ref) -> Entry | None:
        resource = self.served.find(*ref.type)
        if resource is None:
            raise KubeError(f"the hub does not serve {ref.kind}")
        raw = await self.client.get(resource, ref.namespace, ref.name)
        return Entry(resource, raw) if raw else None

    async def close(self) -> None:
        await self._watches.close()


def _emptied(manifest: Manifest) -> Manifest:
    if manifest.ref.type not in BUNDLES:
        return manifest
    return Manifest(manifest.ref, with_value(manifest.body, "/spec/manifests", None), manifest.origin)
