"""The hub's part in `moorage join`: a Cluster that pulls, its namespace, and the first token of its agent."""

import base64
from typing import NamedTuple

import msgspec

from moorage.fleet.pull.credential import request_token
from moorage.fleet.pull.names import namespace_of
from moorage.hub.kinds import DEFAULT_FLEET, OWN_KINDS
from moorage.install import agent_objects
from moorage.install.applying import apply_objects
from moorage.kube.client import Client, Version
from moorage.kube.config import Access
from moorage.kube.credentials import Credentials
from moorage.kube.discovery import NAMESPACES, discover
from moorage.kube.errors import ApiError
from moorage.model.core.annotations import FLEET
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import API_VERSION, GROUP, Json, dig, dig_all, dig_maps
from moorage.sources.yaml_writer import write_documents

_CLUSTERS = OWN_KINDS["Cluster"].resource
_PULL = {"spec": {"connection": {"pull": True}}}
FIRST_TOKEN_SECONDS = 3600


class Invitation(NamedTuple):
    fleet: str
    kubeconfig: str
    was_pushed: bool


def server_of(hub: Access, address: str | None) -> Json:
    """How the agent reaches the hub, as a kubeconfig says it. `address` replaces the one that this machine uses."""
    if hub.server.is_unverified:
        raise MoorageError("the hub's context does not verify its certificate. Give it a certificate-authority")
    if not (address or hub.server.server).startswith("https://"):
        raise MoorageError("the hub's address must start with https://. Check --hub-server")
    server = {
        "server": address or hub.server.server,
        "certificate-authority-data": base64.b64encode(Credentials(hub).authority()).decode(),
        "tls-server-name": hub.server.tls_server_name,
    }
    return {key: value for key, value in server.items() if value}


async def cluster_uid(member: Client) -> str:
    raw = await member.get(NAMESPACES, "", "kube-system")
    return str(dig(msgspec.json.decode(raw or b"{}"), "/metadata/uid") or "")


async def invite(hub: Client, name: str, fleet: str, server: Json, member_uid: str) -> Invitation:
    """A Cluster that exists keeps its fleet and its connection for now. Raises KubeError and MoorageError."""
    if (GROUP, "Cluster") not in (await discover(hub.transport)).preferred:
        raise MoorageError("that cluster is not a hub. Check --hub-context, or run `moorage install` there")
    clusters = {body["metadata"]["name"]: body for body in map(msgspec.json.decode, await hub.list(_CLUSTERS))}
    cluster, namespace = clusters.get(name), namespace_of(name)
    fleet = _fleet_of(cluster) if cluster else fleet
    _check_identity(name, fleet, member_uid, clusters)
    await _check_namespace(hub, namespace, dig(cluster, "/metadata/uid"))
    labels = {} if fleet == DEFAULT_FLEET else {FLEET: fleet}
    new = {"apiVersion": API_VERSION, "kind": "Cluster", "metadata": {"name": name, "labels": labels}} | _PULL
    try:
        await hub.impose(_CLUSTERS, new, dry_run=True)
    except ApiError as error:
        if ".pull" not in str(error):
            raise
        raise MoorageError("the hub's kinds are older than this command. Run `moorage install` there") from None
    cluster = cluster or msgspec.json.decode(await hub.create(_CLUSTERS, new))
    await apply_objects(hub, agent_objects.on_hub(name, cluster["metadata"]["uid"]))
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "hub",
        "clusters": [{"name": "hub", "cluster": server}],
        "users": [{"name": "agent", "user": {"token": await request_token(hub, namespace, FIRST_TOKEN_SECONDS)}}],
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "agent", "namespace": namespace}}],
    }
    return Invitation(fleet, write_documents([config]), not dig(cluster, "/spec/connection/pull"))


async def switch_to_pull(hub: Client, name: str) -> None:
    await hub.merge(_CLUSTERS, "", name, _PULL, Version())


def _fleet_of(cluster: Json) -> str:
    label = str((dig(cluster, "/metadata/labels") or {}).get(FLEET, "true"))
    return DEFAULT_FLEET if label == "true" else label


def _check_identity(name: str, fleet: str, uid: str, clusters: dict[str, Json]) -> None:
    """A slip of --context must not send one cluster's workloads to another."""
    for other, body in clusters.items() if uid else ():
        known, conditions = dig(body, "/status/uid"), dig_maps(body, "/status/conditions/*")
        is_ready = any((found.get("type"), found.get("status")) == ("Ready", "True") for found in conditions)
        if other != name and known == uid and _fleet_of(body) == fleet:
            raise MoorageError(f"that cluster is in the fleet already, as {other}. Check --context")
        if other == name and known not in (None, uid) and is_ready:
            raise MoorageError(f"the Cluster {name} is Ready, and is another cluster than that one. Check --context")


async def _check_namespace(hub: Client, namespace: str, owner: str | None) -> None:
    """Whoever has rights in it reads the member's Secrets, so one that somebody else has made will not do."""
    if raw := await hub.get(NAMESPACES, "", namespace):
        body = msgspec.json.decode(raw)
        if "deletionTimestamp" in body["metadata"]:
            raise MoorageError(f"the hub is still deleting the namespace {namespace}. Try again in a moment")
        if owner not in dig_all(body, "/metadata/ownerReferences/*/uid"):
            raise MoorageError(f"the hub's namespace {namespace} is not this Cluster's. Delete it, and try again")
