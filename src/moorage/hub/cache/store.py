"""The informer cache of what the hub holds for one fleet."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial

import msgspec

from moorage.hub.kinds import (
    HOME,
    INVENTORY,
    MANIFEST_KINDS,
    OWN_KINDS,
    PLACEMENTS,
    REQUEST_KINDS,
    REVISION,
    fleet_label,
)
from moorage.kube.client import Client
from moorage.kube.discovery import Discovery, Resource, discover
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer, Key, Watches
from moorage.kube.tasks import together
from moorage.manifests.cleaning import tells_authors_apart
from moorage.model.api.reservations import NAMESPACE
from moorage.model.core import annotations, catalog
from moorage.model.core.authorship import CONTROLLERS, is_count_written, is_made_by_kubernetes, without_count
from moorage.model.core.objects import GROUP, Json, Manifest, Origin, Ref

Kind = tuple[str, str]
_log = logging.getLogger(__name__)
_ALWAYS = [
    *((GROUP, kind) for kind in OWN_KINDS),
    *((g, kind) for g, kinds in MANIFEST_KINDS.items() for kind in kinds),
]


def _is_essential(kind: Kind) -> bool:
    return kind in _ALWAYS and (kind[0] == GROUP or catalog.is_kubernetes_own(kind[0]))


class Entry:
    """One object. It stays bytes until it is asked for, which those outside the fleet never are."""

    def __init__(self, resource: Resource, raw: bytes) -> None:
        self.resource, self._raw = resource, raw

    @cached_property
    def _parts(self) -> tuple[Manifest, Json, str, int, bool]:
        resource = self.resource
        body, self._raw = (
            msgspec.json.decode(self._raw) | {"apiVersion": resource.api_version, "kind": resource.kind},
            b"",
        )
        metadata, status = body["metadata"], body.pop("status", None) or {}
        version, generation = metadata.pop("resourceVersion", ""), metadata.pop("generation", 0)
        ref = Ref(metadata.get("namespace", ""), metadata["name"], resource.kind, resource.group)
        if ref.type in ((GROUP, "Shard"), (GROUP, "ShardPool")):  # The next plan starts from these.
            body["status"] = {
                key: status[key] for key in ("load", "loads", "slackSince", "compactingTo") if key in status
            }
            body["status"]["conditions"] = [c for c in status.get("conditions", ()) if c.get("type") == "Ready"]
        manifest = Manifest(ref, body, Origin(origin_of(ref)))
        is_written, is_made = is_count_written(manifest), is_made_by_kubernetes(body)
        # These are large, and change with each write, so only what is asked of them later stays.
        entries = metadata.pop("managedFields", None) or ()
        if is_made:
            metadata["managedFields"] = [{"manager": CONTROLLERS}]
        elif tells_authors_apart(ref.type):
            written = (entry for entry in entries if entry.get("subresource") != "status")
            metadata["managedFields"] = [{key: v for key, v in entry.items() if key != "time"} for entry in written]
        manifest = without_count(manifest) if is_written is False else manifest
        return manifest, status if resource.group == GROUP else {}, version, generation, is_written is None

    @property
    def manifest(self) -> Manifest:
        """Without its status, and without the fields that change whenever that does."""
        return self._parts[0]

    @property
    def status(self) -> Json:
        return self._parts[1]

    @property
    def version(self) -> str:
        return self._parts[2]

    @property
    def generation(self) -> int:
        return self._parts[3]

    @property
    def has_count_in_doubt(self) -> bool:
        return self._parts[4]

    @property
    def uid(self) -> str:
        return str(self.manifest.body["metadata"]["uid"])

    @property
    def is_deleting(self) -> bool:
        return "deletionTimestamp" in self.manifest.body["metadata"]


def origin_of(ref: Ref) -> str:
    """Stands where a file's name would, so that a problem leads back to its object."""
    return f"{ref.kind}.{ref.group}/{ref.path}"


class Store:
    """`changed` hears of each object of the fleet whose manifest is new, different or gone."""

    def __init__(self, client: Client, fleet: str, changed: Callable[[Ref, Entry | None, Entry | None], None]) -> None:
        self.client, self.label, self._changed = client, fleet_label(fleet), changed
        self.served = Discovery()
        self.namespaces: set[str] = set()
        # The objects that a watch saw being deleted since the last whole plan began.
        self.just_deleted: set[Ref] = set()
        self._local: set[str] = set()
        self._informers: dict[Kind, Informer[Entry]] = {}
        self._watches = Watches()

    @property
    def is_current(self) -> bool:
        """What was last seen of an add-on's kind stands while it cannot be listed, and holds up nothing else."""
        return all(informer.current for kind, informer in self._informers.items() if _is_essential(kind))

    @property
    def unlisted(self) -> dict[Kind, KubeError]:
        return {kind: informer.error for kind, informer in self._informers.items() if informer.error}

    async def open(self) -> None:
        """Raises KubeError."""
        self.served = await discover(self.client.transport)
        if missing := [kind for kind in OWN_KINDS if (GROUP, kind) not in self.served.preferred]:
            raise KubeError(f"the hub does not serve {missing[0]}. Run `moorage install`")
        await self.track([catalog.NAMESPACE])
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
            fields="type!=helm.sh/release.v1" if kind == catalog.SECRET else "",
            deleted=partial(self._on_deletion, kind),
        )
        try:
            await informer.refresh()
        except KubeError as error:
            if _is_essential(kind):
                raise
            _log.warning("cannot list %s.%s on the hub, so none is placed: %s", resource.plural, kind[0], error)
        self._informers[kind] = informer
        self._watches.keep(self._informers.values())

    async def rediscover(self) -> None:
        self.served = await discover(self.client.transport)
        for kind, informer in list(self._informers.items()):
            is_served = informer.resource[:2] in self.served.by_version
            if not is_served and kind[0] != GROUP and kind[0] not in self.served.failing:
                del self._informers[kind]
        self._watches.keep(self._informers.values())
        await self.track(_ALWAYS)

    def _on_change(self, kind: Kind, key: Key, old: Entry | None, new: Entry | None) -> None:
        ref = Ref(*key, kind[1], kind[0])
        if kind == catalog.NAMESPACE:
            is_ours = new and not new.is_deleting and ref.name not in (HOME, NAMESPACE)
            is_local = new and new.manifest.labels.get(annotations.INERT) == "false"
            (self._local.add if is_local else self._local.discard)(ref.name)
            (self.namespaces.add if is_ours else self.namespaces.discard)(ref.name)
        is_setting = kind in (catalog.SECRET, ("", "ConfigMap")) and ref.namespace not in self.namespaces
        if not ref.namespace or self._reads(kind, ref.namespace):
            if not (old and new and old.manifest.body == new.manifest.body):
                self._changed(ref, old, new)
        elif is_setting and ref.namespace == HOME and not ref.name.startswith((INVENTORY, REVISION)):
            self._changed(ref, old, new)

    def _on_deletion(self, kind: Kind, key: Key) -> None:
        if key[0] in self.namespaces:
            self.just_deleted.add(Ref(*key, kind[1], kind[0]))

    def _reads(self, kind: Kind, namespace: str) -> bool:
        """Where workloads run on the hub itself, ConfigMaps and Secrets are read only as sources of calendars."""
        if (namespace, kind[1]) == (HOME, PLACEMENTS.kind):
            return True
        is_manifest = kind[0] != GROUP and kind not in (catalog.SECRET, ("", "ConfigMap"))
        return namespace in self.namespaces and not (is_manifest and namespace in self._local)

    def watches(self, kind: Kind) -> bool:
        return kind in self._informers and self._informers[kind].current

    def caches(self, kind: Kind) -> bool:
        """Even if its watch is broken at this moment."""
        return kind in self._informers

    def find(self, ref: Ref) -> Entry | None:
        """Whether or not it is the fleet's."""
        return informer.items.get((ref.namespace, ref.name)) if (informer := self._informers.get(ref.type)) else None

    def of_kind(self, kind: Kind) -> Iterator[Entry]:
        for (namespace, name), entry in informer.items.items() if (informer := self._informers.get(kind)) else ():
            if kind == catalog.NAMESPACE:
                is_ours = name in self.namespaces
            else:
                is_ours = (not namespace or self._reads(kind, namespace)) and (
                    namespace not in ("", HOME) or self._is_labelled(entry)
                )
            if is_ours:
                yield entry

    def at_home(self, kind: Kind) -> list[Entry]:
        """Those in Moorage's own namespace."""
        return [entry for (namespace, _), entry in self._informers[kind].items.items() if namespace == HOME]

    def _is_labelled(self, entry: Entry) -> bool:
        return entry.manifest.labels.get(annotations.FLEET, "true") == self.label

    def manifests(self) -> dict[Ref, Manifest]:
        """All but the Placements and the requests."""
        others = {(GROUP, kind) for kind in (PLACEMENTS.kind, *REQUEST_KINDS)}
        kinds = (kind for kind in self._informers if kind not in others)
        return {entry.manifest.ref: entry.manifest for kind in kinds for entry in self.of_kind(kind)}

    def note(self, resource: Resource, raw: bytes) -> None:
        if informer := self._informers.get((resource.group, resource.kind)):
            informer.note(raw)

    def forget(self, ref: Ref) -> None:
        self._informers[ref.type].forget((ref.namespace, ref.name))

    async def fetch(self, ref: Ref) -> Entry | None:
        """The object as it is now. Raises KubeError."""
        resource = self.served.find(*ref.type)
        if resource is None:
            raise KubeError(f"the hub does not serve {ref.kind}")
        raw = await self.client.get(resource, ref.namespace, ref.name)
        return Entry(resource, raw) if raw else None

    async def close(self) -> None:
        await self._watches.close()
