"""Asks every member of a hub's fleet at once, with the caller's own kubeconfig."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from moorage.hub.kinds import OWN_KINDS, PLACEMENTS, fleet_label
from moorage.hub.loops.access import own_access
from moorage.kube.client import Client
from moorage.kube.config import Kubeconfig
from moorage.kube.discovery import Discovery, discover
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import together
from moorage.model.core.annotations import FLEET
from moorage.model.core.errors import InputError, MoorageError, Problem, suggest
from moorage.model.core.objects import Json, dig_all, natural
from moorage.service.hub_plans import Hub

T = TypeVar("T")


class Answers(NamedTuple, Generic[T]):
    """Both are by cluster, in the order of their names."""

    found: dict[str, T]
    failures: dict[str, KubeError]


async def _clusters(client: Client, fleet: str, namespace: str) -> dict[str, Json]:
    """Whoever may not list Clusters learns of those that their namespace's Placements name."""
    try:
        bodies = map(msgspec.json.decode, await client.list(OWN_KINDS["Cluster"].resource))
    except ApiError as error:
        if error.status == 404:
            raise MoorageError("this cluster is not a hub. Check --context") from None
        if error.status != 403:
            raise
        placements = map(msgspec.json.decode, await client.list(PLACEMENTS, namespace))
        return {name: {} for body in placements for name in dig_all(body, "/status/decisions/*/clusterName")}
    label = fleet_label(fleet)
    return {b["metadata"]["name"]: b for b in bodies if b["metadata"].get("labels", {}).get(FLEET, "true") == label}


async def ask_members(
    hub: Hub,
    namespace: str,
    only: Sequence[str],
    ask: Callable[[str, Client, Discovery], Awaitable[T]],
    failed: Callable[[str, KubeError], None] = lambda name, error: None,
) -> Answers[T]:
    """`failed` hears at once of each member that fails, for a command that never ends."""
    config, access = Kubeconfig.load(hub.kubeconfig), hub.access()
    async with Client.to(access) as client:
        clusters = await _clusters(client, hub.fleet, namespace)
    if unknown := sorted(set(only) - clusters.keys()):
        raise InputError(
            Problem("--cluster", 0, "", f'no Cluster is named "{n}"', suggest(n, clusters)) for n in unknown
        )
    if not clusters:
        raise MoorageError("the hub has no Cluster that you can see. Check --context and --fleet")

    async def answer(name: str) -> T | KubeError:
        try:
            async with Client.to(own_access(config, access, name, clusters[name])) as member:
                await member.probe()
                return await ask(name, member, await discover(member.transport))
        except KubeError as error:
            failed(name, error)
            return error

    names = sorted(set(only) or clusters, key=natural)
    answers = dict(zip(names, await together(map(answer, names)), strict=True))
    return Answers(
        {name: found for name, found in answers.items() if not isinstance(found, KubeError)},
        {name: found for name, found in answers.items() if isinstance(found, KubeError)},
    )
