"""The ConfigMaps in Moorage's own namespace in which the controller keeps what must outlive it."""

from collections.abc import Callable, Mapping

from moorage.hub.cache.store import Store
from moorage.kube.discovery import CONFIG_MAPS
from moorage.kube.errors import ApiError, KubeError
from moorage.model.core.annotations import FLEET
from moorage.model.core.objects import Json, Ref


async def write_note(store: Store, ref: Ref, data: Mapping[str, str], check: Callable[[], None]) -> None:
    """Raises KubeError, also if someone else has written it meanwhile."""
    metadata: Json = {"namespace": ref.namespace, "name": ref.name, "labels": {FLEET: store.label}}
    entry = store.find(ref)
    check()
    try:
        if entry:
            body = {"metadata": metadata | {"resourceVersion": entry.version}, "data": data}
            raw = await store.client.replace(CONFIG_MAPS, {"apiVersion": "v1", "kind": ref.kind} | body)
        else:
            raw = await store.client.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
    except ApiError as error:
        if error.status == 403:
            raise KubeError(f"cannot write {ref}: {error}. Run `moorage install`") from None
        raise
    store.note(CONFIG_MAPS, raw)
