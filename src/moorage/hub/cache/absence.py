"""Confirms with the hub itself that an object was deleted, since a watch may be behind."""

from collections.abc import Iterable
from contextlib import suppress

from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.store import Store
from moorage.kube.errors import KubeError
from moorage.kube.tasks import together
from moorage.model.core import catalog
from moorage.model.core.objects import HOME, Ref


async def were_deleted(store: Store, bundles: Bundles, refs: Iterable[Ref]) -> list[Ref]:
    """Those that the hub itself, asked now, says are gone from a namespace and a kind that live on.

    Nor may they have moved into a bundle.
    """

    async def is_gone(ref: Ref) -> bool:
        with suppress(KubeError):
            if await store.fetch(ref) is None:
                holders = [Ref("", ref.namespace or HOME, "Namespace", "")]
                if not catalog.is_kubernetes_own(ref.group):
                    plural = store.served.preferred[ref.type].plural
                    holders.append(Ref("", f"{plural}.{ref.group}", catalog.CRD[1], catalog.CRD[0]))
                return all(
                    holder and not holder.is_deleting for holder in await together(map(store.fetch_stored, holders))
                )
        return False

    async def is_settled(namespace: str) -> bool:
        with suppress(KubeError):
            return await bundles.are_as_unpacked(namespace)
        return False

    refs = list(refs)
    gone = [ref for ref, found in zip(refs, await together(map(is_gone, refs)), strict=True) if found]
    settled = {namespace for namespace in sorted({ref.namespace for ref in gone}) if await is_settled(namespace)}
    return [ref for ref in gone if ref.namespace in settled and ref not in store.contained]
