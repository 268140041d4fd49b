"""Reading the loads of Shards, and discovering those of kcp.

`plan --live` does it once, and the controller again and again.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import structs

from moorage.fleet.shards.load_sources import Dial, Index, Metric, Source, StatusField, access_from_files, source_of
from moorage.kube.client import Client
from moorage.kube.config import Access
from moorage.kube.discovery import Resource
from moorage.kube.errors import KubeError
from moorage.kube.tasks import in_batches, together
from moorage.kube.transport import Request
from moorage.model.api.connections import Connection
from moorage.model.api.inputs import Inputs
from moorage.model.api.loads import Load, LoadStatus, WebSource
from moorage.model.api.shard_pools import Kcp, ShardPool
from moorage.model.api.targets import ShardSpec, Target
from moorage.model.core.objects import Json, dig, natural
from moorage.model.core.units import Time
from moorage.model.core.warnings import Warn
from moorage.sources.observation import Facts
from moorage.sources.pool_shards import KCP_VERSION, PodShards, kcp_shards, pod_shards

_KCP_SHARDS = Resource(KCP_VERSION, "Shard", "shards", namespaced=False)
_LOGICAL_CLUSTERS = Resource(KCP_VERSION, "LogicalCluster", "logicalclusters", namespaced=False)
_READ_SECONDS = 20


@dataclass(frozen=True)
class Readings:
    """`kcp` has each pool's Shards as they were last listed, and `troubles` why a pool's cannot be now."""

    loads: dict[str, LoadStatus] = field(default_factory=dict)
    kcp: dict[str, list[Json]] = field(default_factory=dict)
    troubles: dict[str, str] = field(default_factory=dict)


class _Recipe(NamedTuple):
    """A source is kept for as long as its `key` and its access stay the same."""

    key: object
    access: Callable[[], Access]
    source: Callable[[Client], Source]


class ShardReader:
    """The defaults trust the Shards, as those of files are. A hub's need a `web_access` and a `check_address`."""

    def __init__(
        self,
        access_to: Callable[[Connection], Access],
        dial: Dial,
        now: Callable[[], float],
        *,
        web_access: Callable[[WebSource], Access] = access_from_files,
        check_address: Callable[[Connection, str], None] = lambda connection, address: None,
    ) -> None:
        self._access_to, self._dial, self._now = access_to, dial, now
        self._web_access, self._check_address = web_access, check_address
        self.readings = Readings()
        self._sources: dict[str, tuple[object, Source]] = {}

    async def read(self, targets: Iterable[Target], pools: Collection[ShardPool]) -> None:
        """A reading that fails leaves the last good one, which then grows stale."""
        recipes: dict[str, _Recipe] = {}
        for target in targets:
            if isinstance(target.spec, ShardSpec) and (load := target.spec.load):
                recipes[target.name] = _Recipe(load, partial(self._access, load), partial(source_of, load))
        await together(self._discover(pool, pool.spec.kcp) for pool in pools if pool.spec.kcp)
        for pool in pools:
            for body in self.readings.kcp.get(pool.name, ()) if pool.spec.kcp else ():
                assert pool.spec.kcp
                name, address = body["metadata"]["name"], str(dig(body, "/spec/baseURL") or "").rstrip("/")
                access = partial(self._kcp_access, pool.spec.kcp, address)
                recipes.setdefault(name, _Recipe(pool.spec.kcp, access, partial(_kcp_source, pool.spec.kcp, name)))
        for name in sorted(self._sources.keys() - recipes.keys()):
            await self._drop(name)
        await in_batches((self._read(name, recipe) for name, recipe in recipes.items()), at_once=256)

    async def _discover(self, pool: ShardPool, kcp: Kcp) -> None:
        try:
            async with self._dial(self._access_to(kcp.connection)) as client, asyncio.timeout(_READ_SECONDS):
                self.readings.kcp[pool.name] = list(map(msgspec.json.decode, await client.list(_KCP_SHARDS)))
            self.readings.troubles.pop(pool.name, None)
        except (KubeError, TimeoutError) as error:
            self.readings.troubles[pool.name] = str(error) or "it does not answer"

    def _access(self, load: Load) -> Access:
        if of_cluster := load.status or load.index:
            return self._access_to(of_cluster.connection)
        web = load.metrics or load.endpoint
        assert web
        return self._web_access(web)

    def _kcp_access(self, kcp: Kcp, address: str) -> Access:
        access = self._access_to(kcp.connection)
        if kcp.load == "status":
            return access
        self._check_address(kcp.connection, address)
        suffix = "/clusters/*" if kcp.load == "index" else ""
        return replace(access, server=structs.replace(access.server, server=address + suffix, tls_server_name=""))

    async def _read(self, name: str, recipe: _Recipe) -> None:
        started, loads = Time(self._now()), self.readings.loads
        try:
            source = await self._source(name, recipe)
            async with asyncio.timeout(_READ_SECONDS):
                loads[name] = LoadStatus(await source.read(), started)
        except (KubeError, TimeoutError) as error:
            loads[name] = structs.replace(loads.get(name, LoadStatus()), trouble=str(error) or "it does not answer")

    async def _source(self, name: str, recipe: _Recipe) -> Source:
        """Credentials are looked up for each reading, so that none is used after it was replaced or revoked."""
        try:
            access = recipe.access()
        except KubeError:
            await self._drop(name)
            raise
        if name not in self._sources or self._sources[name][0] != (recipe.key, access):
            await self._drop(name)
            self._sources[name] = (recipe.key, access), recipe.source(self._dial(access))
        return self._sources[name][1]

    async def _drop(self, name: str) -> None:
        if name in self._sources:
            await self._sources.pop(name)[1].close()

    async def close(self) -> None:
        await together(source.close() for _, source in self._sources.values())


def _kcp_source(kcp: Kcp, name: str, client: Client) -> Source:
    if kcp.load == "status":
        return StatusField(client, _KCP_SHARDS, "", name, "/status/used/workspaces")
    if kcp.load == "index":
        return Index(client, _LOGICAL_CLUSTERS)
    return Metric(client, Request("GET", "/metrics"), "kcp_logicalcluster_count", {"shard": name})


def add_shards(inputs: Inputs, readings: Readings, facts: Mapping[str, Facts], now: int) -> dict[str, PodShards]:
    """Puts the pools' shards and all reports into the inputs. `facts` are of the clusters that answer."""
    recorded = (
        {entry.name for record in inputs.records.values() for entry in record.spec.entries} if inputs.pools else set()
    )
    targets, of_pods, inputs.mailboxes = {target.name: target for target in inputs.targets}, {}, {}
    for pool in inputs.pools:
        shards, trouble = kcp_shards(pool, readings.kcp.get(pool.name, ())), readings.troubles.get(pool.name)
        if pods := pool.spec.stateful_set:
            found = pod_shards(pool, pods, facts[pods.cluster], recorded, now) if pods.cluster in facts else None
            trouble = (
                None if found else f"the StatefulSet {pods.namespace}/{pods.name} cannot be read on {pods.cluster}"
            )
            if not found and pods.cluster in targets and targets[pods.cluster].pulls:
                trouble = f"{pods.cluster} pulls, and a pool's StatefulSet must be on a cluster that the hub reaches"
            shards = found.shards if found else []
        if taken := [shard.name for shard in shards if shard.name in targets]:
            shards, trouble = [], f"another target is named {taken[0]}"
        elif pods and found:
            of_pods[pool.name] = found
            inputs.mailboxes |= found.mailboxes
        targets |= {shard.name: shard for shard in shards}
        if trouble:
            inputs.notices = [*inputs.notices, Warn.POOL_UNREADABLE.about(pool.manifest.ref, cause=trouble)]
    inputs.targets = sorted(_reported(targets.values(), readings), key=lambda target: natural(target.name))
    inputs.are_pools_read = True
    return of_pods


def _reported(targets: Iterable[Target], readings: Readings) -> Iterator[Target]:
    for target in targets:
        if target.is_shard and (read := readings.loads.get(target.name)):
            load = structs.replace(target.status.load, reported=read.reported, time=read.time, trouble=read.trouble)
            target = structs.replace(target, status=structs.replace(target.status, load=load))
        yield target
