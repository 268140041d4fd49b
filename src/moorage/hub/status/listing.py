"""Lists the objects of which an Overview is made, once or by watches."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial

import msgspec

from moorage.hub.kinds import OWN_KINDS, REQUEST_KINDS, SUMMED_KINDS, fleet_label, object_name
from moorage.hub.scheduling.brakes import Switches
from moorage.hub.status.overview import Overview, workload_of
from moorage.kube.client import Client
from moorage.kube.decoding import decoded
from moorage.kube.discovery import CONFIG_MAPS, NAMESPACES, Discovery
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.informer import Informer
from moorage.kube.tasks import together
from moorage.model.core import catalog
from moorage.model.core.annotations import FLEET, INERT
from moorage.model.core.authorship import is_made_by_kubernetes
from moorage.model.core.objects import GROUP, HOME, Json, Manifest, Origin, Ref, dig_maps
from moorage.model.workloads.hooks import is_hook

_WORKLOADS = (*SUMMED_KINDS, catalog.TENANT)
_OWN = [kind for kind in OWN_KINDS if kind not in ("Tenant", *REQUEST_KINDS)]


def _slim(raw: bytes) -> Json:
    body: Json = decoded(msgspec.json.decode, raw)
    body["metadata"].pop("managedFields", None)
    (body.get("spec") or {}).pop("manifests", None)
    return body


def _head(kind: str, raw: bytes) -> Json:
    """Empty for an object that is no workload of the fleet's."""
    body = msgspec.json.decode(raw)
    is_owned = any(owner.get("controller") for owner in dig_maps(body, "/metadata/ownerReferences/*"))
    if is_owned or is_made_by_kubernetes(body) or is_hook(Manifest(Ref("", "", kind, ""), body, Origin(""))):
        return {}
    return {"metadata": {key: body["metadata"].get(key) for key in ("namespace", "name", "generation")}}


class Listing:
    """With a namespace, what its user may not read is left out. Methods raise KubeError."""

    def __init__(self, client: Client, served: Discovery, fleet: str, namespace: str) -> None:
        if (GROUP, "Placement") not in served.preferred:
            raise KubeError("this cluster is not a hub. Check --context, or run `moorage install`")
        self._client, self._fleet, self._namespace, self.changes = client, fleet, namespace, 0
        informer = partial(Informer[Json], client, changed=self._changed, namespace=namespace)
        self.informers = {
            kind: informer(OWN_KINDS[kind].resource, _slim) for kind in _OWN if (GROUP, kind) in served.preferred
        }
        self.informers[NAMESPACES.kind] = informer(NAMESPACES, _slim, labels=FLEET)
        for kind in _WORKLOADS:
            self.informers[kind[1]] = informer(served.preferred[kind], partial(_head, kind[1]), metadata_only=True)

    def _changed(self, key: object, old: Json | None, new: Json | None) -> None:
        if old != new:
            self.changes += 1

    async def refresh(self) -> None:
        async def one(kind: str) -> None:
            try:
                await self.informers[kind].refresh()
            except ApiError as error:
                if not (error.status == 403 and self._namespace and kind != "Placement"):
                    raise
                del self.informers[kind]

        await together(map(one, list(self.informers)))

    async def is_paused(self) -> bool:
        with suppress(*(ApiError,) if self._namespace else ()):
            raw = await self._client.get(CONFIG_MAPS, HOME, object_name(self._fleet))
            return Switches.of(msgspec.json.decode(raw or b"{}").get("data") or {}).is_paused
        return False

    def lists(self) -> dict[str, list[Json]]:
        """A copy, which watches leave alone."""
        return {kind: list(informer.items.values()) for kind, informer in self.informers.items()}

    def overview(self, lists: Mapping[str, Iterable[Json]], *, is_paused: bool) -> Overview:
        label = fleet_label(self._fleet)
        labels = {body["metadata"]["name"]: body["metadata"]["labels"] for body in lists.get(NAMESPACES.kind, ())}
        names = {self._namespace} if self._namespace else {name for name in labels if labels[name][FLEET] == label}
        local = {name for name in labels if labels[name].get(INERT) == "false"}

        def is_ours(kind: str, body: Json) -> bool:
            metadata = body["metadata"]
            namespace = metadata.get("namespace")
            if namespace is None or (kind == "Placement" and namespace == HOME and workload_of(body).namespace != HOME):
                return bool(metadata.get("labels", {}).get(FLEET, "true") == label)
            return namespace in names and not (kind == "Bundle" and namespace in local)

        def by_name(body: Json) -> tuple[str, str]:
            return body["metadata"].get("namespace", ""), body["metadata"]["name"]

        generations = {
            f"{kind} {'/'.join(by_name(body))}": body["metadata"]["generation"] or 0
            for _, kind in _WORKLOADS
            for body in lists.get(kind, ())
            if body and is_ours(kind, body) and (kind == "Tenant" or body["metadata"]["namespace"] not in local)
        }
        own = {kind: sorted(filter(partial(is_ours, kind), lists.get(kind, ())), key=by_name) for kind in _OWN}
        return Overview(own, generations, is_paused)

    async def read(self) -> Overview:
        await self.refresh()
        return self.overview(self.lists(), is_paused=await self.is_paused())
