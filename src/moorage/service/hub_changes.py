"""The two writes of the commands that move work on a hub: a Cluster's taints, and a request to rebalance."""

from collections.abc import Callable, Sequence

import msgspec

from moorage.hub.kinds import OWN_KINDS, PLACEMENTS
from moorage.kube.client import Client, Version
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError
from moorage.kube.tasks import in_batches
from moorage.model.api.placements import Record
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import Json, Manifest, dig
from moorage.model.core.selectors import Taint
from moorage.service.hub_plans import Hub

CORDON = Taint(key="moorage.dev/cordon", effect="NoSchedule")
_TRIES = 5


async def _patch_spec(client: Client, resource: Resource, seen: Manifest, pointer: str, patch: Json) -> bool:
    """False if the field at `pointer` is no longer as it was `seen`. The controller's status writes do not count."""
    namespace, name, _, _ = seen.ref
    for _ in range(_TRIES):
        body = msgspec.json.decode(await client.get(resource, namespace, name) or b"{}")
        if any(dig(body, at) != dig(seen.body, at) for at in (pointer, "/metadata/uid")):
            return False
        try:
            await client.merge(
                resource, namespace, name, {"spec": patch}, Version("", body["metadata"]["resourceVersion"])
            )
            return True
        except ApiError as error:
            if error.status != 409:
                raise
    return False


async def set_taints(hub: Hub, cluster: Manifest, keeps: Callable[[Json], bool], added: Sequence[Taint]) -> None:
    taints = [
        *filter(keeps, dig(cluster.body, "/spec/taints") or ()),
        *({"key": t.key, "effect": t.effect} for t in added),
    ]
    async with Client.to(hub.access()) as client:
        if not await _patch_spec(
            client, OWN_KINDS["Cluster"].resource, cluster, "/spec/taints", {"taints": taints or None}
        ):
            raise MoorageError(f"the taints of {cluster.ref} have changed meanwhile. Nothing was changed.")


async def ask_to_rebalance(hub: Hub, moves: Sequence[tuple[Record, int]]) -> list[Record]:
    """Gives the Placements that were left out, since they have changed since the plan."""
    changed = []

    async def ask(client: Client, record: Record, count: int) -> None:
        if not await _patch_spec(client, PLACEMENTS, record.manifest, "/spec/targets", {"rebalance": count}):
            changed.append(record)

    async with Client.to(hub.access()) as client:
        await in_batches(ask(client, record, count) for record, count in moves)
    return changed
