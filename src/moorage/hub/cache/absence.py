"""Confirms with the hub itself that an object was deleted, since a watch may be behind."""

from collections.abc import Iterable
from contextlib import suppress

from moorage.hub.cache.store import Store
from moorage.hub.kinds import HOME
from moorage.kube.errors import KubeError
from moorage.kube.tasks import together
from moorage.model.core import catalog
from moorage.model.core.objects import Ref


async def were_deleted(store: Store, refs: Iterable[Ref]) -> list[Ref]:
    """Those that the hub itself, asked now, says are gone from a namespace and a kind that live on."""

    async def is_gone(ref: Ref) -> bool:
        with suppress(KubeError):
            if await store.fetch(ref) is None:
                holders = [Ref("", ref.namespace or HOME, "Namespace", "")]
                if not catalog.is_kubernetes_own(ref.group):
                    plural = store.served.preferred[ref.type].plural
                    holders.append(Ref("", f"{plural}.{ref.group}", catalog.CRD[1], catalog.CRD[0]))
                return all(holder and not holder.is_deleting for holder in await together(map(store.fetch, holders)))
        return False

    refs = list(refs)
    return [ref for ref, gone in zip(refs, await together(map(is_gone, refs)), strict=True) if gone]
