"""Keeping the shards' reports fresh, and the pools at their size."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec

from moorage.fleet.observe.member import Member
from moorage.fleet.shards.readings import Readings, ShardReader
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.loops.shard_credentials import ShardCredentials
from moorage.hub.settings import Settings
from moorage.kube.client import Client, Version
from moorage.kube.discovery import Resource
from moorage.kube.errors import KubeError
from moorage.kube.tasks import until
from moorage.model.api.loads import LoadStatus
from moorage.model.api.shard_pools import ShardPool, StatefulSetRef
from moorage.model.api.targets import ShardSpec, Target
from moorage.model.core.objects import dig

_STATEFUL_SETS = Resource("apps/v1", "StatefulSet", "statefulsets")
_log = logging.getLogger(__name__)


class ShardWatch:
    """`changed` hears whether what has changed is more than a count."""

    def __init__(
        self, registry: ClusterRegistry, settings: Settings, check: Callable[[], None], changed: Callable[[bool], None]
    ) -> None:
        self._registry, self._settings, self._check, self._changed = registry, settings, check, changed
        allowed = ShardCredentials(registry.store.find, registry.access_to, settings.shard_credentials_dir)
        self._reader = ShardReader(
            allowed.access_to,
            lambda access: Client(settings.dial(access)),
            settings.now,
            web_access=allowed.web_access,
            check_address=allowed.check_address,
        )
        self._shards: Sequence[Target] = ()
        self._pools: Sequence[ShardPool] = ()
        self._sizes: dict[StatefulSetRef, tuple[int, int]] = {}
        self._wake, self._resized, self._is_read = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def loads(self) -> Mapping[str, LoadStatus]:
        return self._reader.readings.loads

    async def readings_of(self, targets: Sequence[Target], pools: Sequence[ShardPool]) -> Readings:
        """New sources get a moment to answer, so that the first tenants do not all go to the first shard that does."""
        shards = [target for target in targets if isinstance(target.spec, ShardSpec) and target.spec.load]
        wanted = [(t.name, t.spec) for t in shards], [(p.name, p.spec) for p in pools if p.spec.kcp]
        if wanted != ([(t.name, t.spec) for t in self._shards], [(p.name, p.spec) for p in self._pools if p.spec.kcp]):
            self._shards, self._pools = shards, pools
            self._is_read.clear()
            self._wake.set()
            await until(self._is_read, self._settings.probe_seconds + 1)
        found = self._reader.readings
        return Readings(dict(found.loads), dict(found.kcp), dict(found.troubles))

    async def run(self) -> None:
        try:
            while True:
                await until(self._wake, self._settings.probe_seconds)
                before = self._summary()
                await self._reader.read(self._shards, self._pools)
                if not self._wake.is_set():
                    self._is_read.set()
                if (after := self._summary()) != before:
                    self._changed(after[0] != before[0])
        finally:
            await self._reader.close()

    def _summary(self) -> tuple[object, object]:
        found = self._reader.readings
        shards = [
            (b["metadata"].get("labels"), b["metadata"].get("annotations"), b.get("spec"), dig(b, "/status/conditions"))
            for bodies in found.kcp.values()
            for b in bodies
        ]
        troubles = {name: load.trouble for name, load in found.loads.items()}
        return (shards, troubles, dict(found.troubles)), {name: load.reported for name, load in found.loads.items()}

    def resize(self, sizes: Mapping[StatefulSetRef, tuple[int, int]]) -> None:
        """For each StatefulSet, the size that it was seen to have and the one that it should."""
        self._sizes = {pods: pair for pods, pair in sizes.items() if pair[0] != pair[1]}
        self._resized.set()

    async def run_resizing(self) -> None:
        while True:
            await until(self._resized, self._settings.probe_seconds)
            for pods in list(self._sizes):
                with suppress(KeyError):
                    await self._resize(pods)

    async def _resize(self, pods: StatefulSetRef) -> None:
        if not isinstance(member := self._registry.connections[pods.cluster].member, Member):
            return
        try:
            raw = await member.client.get(_STATEFUL_SETS, pods.namespace, pods.name)
            body, (seen, wanted) = msgspec.json.decode(raw or b"{}"), self._sizes[pods]
            if dig(body, "/spec/replicas") == seen:
                self._check()
                version = Version(body["metadata"]["uid"], body["metadata"]["resourceVersion"])
                await member.client.merge(
                    _STATEFUL_SETS, pods.namespace, pods.name, {"spec": {"replicas": wanted}}, version, "scale"
                )
                _log.info(
                    "scale StatefulSet %s/%s to %d", pods.namespace, pods.name, wanted, extra={"cluster": pods.cluster}
                )
        except KubeError as error:
            _log.warning(
                "cannot scale StatefulSet %s/%s: %s", pods.namespace, pods.name, error, extra={"cluster": pods.cluster}
            )
