"""One member cluster: what it serves, what runs there, and which of its objects are the fleet's."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import msgspec

from moorage.delivery.copies import Copy, Kind, Unknown, read_copy
from moorage.fleet.observe.member_cache import MemberCache
from moorage.fleet.observe.observer import Observer
from moorage.kube.client import Client
from moorage.kube.discovery import NAMESPACES, Resource, discover
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.informer import Informer, Key, Watches
from moorage.kube.tasks import together
from moorage.manifests.placeholders import FIXTURES
from moorage.model.core import catalog
from moorage.model.core.annotations import MANAGED_BY
from moorage.model.core.objects import Ref
from moorage.model.pods.failures import PodFailure

# Past this many names of one kind in one namespace, listing is cheaper than asking for each.
_FEW = 8
_PROBES_PER_DISCOVERY = 12


class Member(MemberCache):
    """One that this process reaches itself. Methods raise KubeError."""

    def __init__(self, name: str, client: Client, fleet: str = "") -> None:
        super().__init__(name, fleet)
        self.client = client
        self.error: KubeError | None = KubeError("it has not been contacted")
        self.observer = Observer(client, self.served)
        self.on_fact: Callable[[str, Key, Any, Any], None] = lambda kind, key, old, new: None
        self._informers: dict[Kind, Informer[Copy]] = {}
        self._watches: Watches | None = None
        self._with_facts = False
        self._probes = 0

    @property
    def trouble(self) -> KubeError | None:
        namespaces = self._informers.get(catalog.NAMESPACE)
        return self.error or self.observer.trouble or (namespaces.error if namespaces else None)

    @property
    def unknown(self) -> dict[Kind, Unknown]:
        errors: dict[Kind, KubeError | str | None] = {
            kind: m.error for kind, m in self._informers.items() if not m.current
        }
        for kind in self.kinds - self._informers.keys():
            if kind[0] in self.served.failing or kind in self.served.managed:
                errors[kind] = "its API does not answer" if kind[0] in self.served.failing else None
        return {
            kind: Unknown(
                f"its {kind[1]} objects cannot be listed: {error or 'not yet'}",
                is_forbidden=isinstance(error, ApiError) and error.status == 403,
                is_pending=error is None,
            )
            for kind, error in errors.items()
        }

    def is_listed(self, kind: Kind) -> bool:
        return kind in self._informers and self._informers[kind].current

    @property
    def node_count(self) -> int:
        return len(self.observer.informers["Node"].items)

    @property
    def tracked(self) -> Collection[Kind]:
        return self._informers.keys()

    def newest_failure(self, owner: str) -> PodFailure | None:
        return max(self.observer.failures(owner), key=lambda found: (found.created, found.pod), default=None)

    async def probe(self) -> None:
        self._probes += 1
        try:
            if self.error:
                await self.connect()
                await self.look_up(() if self.error else FIXTURES)
                return
            await self.client.probe()
            if not self.tracks(self.kinds):
                await self.track(())
            if not self._probes % _PROBES_PER_DISCOVERY or ((self.trouble or self.unknown) and self._probes % 2):
                await self.rediscover()
                await self.look_up(list(self.foreign))
        except KubeError as error:
            self.error = error

    async def connect(self) -> None:
        """Reads its nodes and use. A failure is kept in `error`."""
        try:
            await self.client.probe()
            self.served = await discover(self.client.transport)
            observer = Observer(self.client, self.served, lambda *change: self.on_fact(*change))
            self._drop_unserved()
            await together([observer.refresh(), *(_listed(*pair) for pair in list(self._informers.items()))])
            if self.fleet:
                await self.track(())
            self.observer, self.error = observer, None
            self._follow_new()
        except KubeError as error:
            self.error = error

    async def track(self, kinds: Iterable[Kind]) -> None:
        """Lists the fleet's objects of these kinds, and of those that were not served when they were asked for."""
        self.kinds |= {catalog.NAMESPACE, *kinds}
        await together(map(self._track, sorted(self.kinds - self._informers.keys())))

    def tracks(self, kinds: Collection[Kind]) -> bool:
        return all(kind in self._informers or kind not in self.served.managed for kind in kinds)

    async def _track(self, kind: Kind) -> None:
        if (resource := self.served.preferred.get(kind)) and kind in self.served.managed:
            labels = "" if kind == catalog.NAMESPACE else f"{MANAGED_BY}={self.fleet}"
            read = partial(read_copy, resource.api_version, resource.kind)
            # It is unknown from now until it is listed, and not merely empty.
            informer = self._informers[kind] = Informer(self.client, resource, read, self._changed, labels=labels)
            await _listed(kind, informer)
            self._follow_new()

    async def rediscover(self) -> None:
        self.served = await discover(self.client.transport)
        self._drop_unserved()
        self.observer.adapt(self.served)
        self._follow_new()
        await self.track(())

    def _drop_unserved(self) -> None:
        """A kind may be gone with its definition, or be served in other versions only, in which it is listed anew."""
        for kind, informer in list(self._informers.items()):
            if informer.resource[:2] not in self.served.by_version and kind[0] not in self.served.failing:
                del self._informers[kind]
                for key in list(informer.items):
                    informer.forget(key)

    def _changed(self, key: Key, old: Copy | None, new: Copy | None) -> None:
        if copy := new or old:
            self._replace(copy.ref, old, new)

    def note(self, resource: Resource, raw: bytes) -> Copy:
        """Takes in the answer to a read or a write, ahead of the watch."""
        copy = read_copy(resource.api_version, resource.kind, raw)
        informer = self._informers.get(copy.ref.type)
        if informer and (copy.labels.get(MANAGED_BY) == self.fleet or copy.ref.type == catalog.NAMESPACE):
            informer.note(raw)
        elif not copy.is_like(old := self.find(copy.ref)):
            self._forget(copy.ref)
            self.foreign[copy.ref] = copy
            self.on_copy(copy.ref, old, copy)
        return copy

    def _forget(self, ref: Ref) -> None:
        if informer := self._informers.get(ref.type):
            informer.forget((ref.namespace, ref.name))
        if old := self.foreign.pop(ref, None):
            self.on_copy(ref, old, None)

    async def fetch(self, ref: Ref) -> Copy | None:
        """The object as it is now, whoever's it is."""
        before, resource = self.find(ref), self.served.find(*ref.type)
        if resource and (raw := await self.client.get(resource, ref.namespace, ref.name)):
            return self.note(resource, raw)
        if self.find(ref) is before:
            self._forget(ref)
        return None

    async def look_up(self, refs: Iterable[Ref]) -> None:
        """Finds out which of these objects are there already."""
        wanted, unknown = dict[tuple[Kind, str], list[Ref]](), self.unknown
        for ref in refs:
            if ref.type != catalog.NAMESPACE and ref.type in self.served.preferred and ref.type not in unknown:
                wanted.setdefault((ref.type, ref.namespace), []).append(ref)

        async def present(kind: Kind, namespace: str, among: list[Ref]) -> list[Ref]:
            if namespace and not self.find(Ref("", namespace, NAMESPACES.kind, "")):
                return []
            if len(among) <= _FEW:
                return among
            found = await self.client.list(self.served.preferred[kind], namespace, metadata_only=True)
            names = {msgspec.json.decode(raw)["metadata"]["name"] for raw in found}
            return [ref for ref in among if ref.name in names]

        groups = await together(present(kind, namespace, among) for (kind, namespace), among in wanted.items())
        await together(self.fetch(ref) for group in groups for ref in group)

    async def fleets_present(self, needed: Collection[Kind]) -> list[Copy]:
        """Every object that any fleet has here, without its content. Only the `needed` kinds must be readable."""

        async def of_kind(kind: Kind) -> list[Copy]:
            resource = self.served.preferred[kind]
            try:
                found = await self.client.list(resource, labels=MANAGED_BY, metadata_only=True)
            except ApiError as error:
                if kind in needed or (catalog.is_kubernetes_own(kind[0]) and error.status not in (403, 404, 405)):
                    raise
                return []
            return [read_copy(resource.api_version, resource.kind, raw) for raw in found]

        kinds = sorted(kind for kind in self.served.managed if kind[1] != "Event")
        return [copy for found in await together(map(of_kind, kinds)) for copy in found if copy.fleet]

    def follow(self, *, with_facts: bool) -> None:
        """Keeps what it knows current, until it is closed."""
        self._watches, self._with_facts = self._watches or Watches(), with_facts
        self._follow_new()

    def _follow_new(self) -> None:
        if self._watches:
            self._watches.keep(
                [*self._informers.values(), *(self.observer.informers.values() if self._with_facts else ())]
            )

    async def close(self) -> None:
        if self._watches:
            await self._watches.close()
        await self.client.transport.close()


async def _listed(kind: Kind, informer: Informer[Copy]) -> None:
    """A failure that concerns only this kind stays in the informer. An extension's API may also time out by itself."""
    try:
        await informer.refresh()
    except KubeError as error:
        is_refused = isinstance(error, ApiError) and error.status in (403, 404)
        if kind == catalog.NAMESPACE or (catalog.is_kubernetes_own(kind[0]) and not is_refused):
            raise
