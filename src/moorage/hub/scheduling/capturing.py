"""Takes the consistent picture of the hub and the members from which one full plan is made."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from moorage.engine.decision import Decision
from moorage.fleet.observe.prometheus import Checks
from moorage.hub.cache.arrivals import Arrivals
from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.deletions import Deletions
from moorage.hub.cache.node_groups import NodeGroups
from moorage.hub.cache.own_cluster import OWN_CLUSTER
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.renames import Renames
from moorage.hub.cache.revisions import Revisions
from moorage.hub.cache.rollout_requests import requests_in
from moorage.hub.cache.store import Store
from moorage.hub.cache.wanted_kinds import member_kinds, wanted_kinds
from moorage.hub.loops.calendars import Calendars
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.loops.shards import ShardWatch
from moorage.hub.scheduling.full_plan import Capture
from moorage.hub.settings import Settings
from moorage.hub.tenancy.grants import Accepted
from moorage.kube.errors import KubeError
from moorage.model.api.inputs import assemble
from moorage.model.core import catalog
from moorage.model.core.objects import GROUP, Ref
from moorage.model.workloads.hooks import is_hook
from moorage.model.workloads.workload import Workload

_DISCOVERY_SECONDS = 30
_REDISCOVERY_SECONDS = 5


@dataclass
class Capturer:
    settings: Settings
    store: Store
    placements: Placements
    registry: ClusterRegistry
    shards: ShardWatch
    calendars: Calendars
    arrivals: Arrivals
    bundles: Bundles
    deletions: Deletions
    renames: Renames
    node_groups: NodeGroups
    revisions: Revisions
    checks: Checks
    # Zero until the first capture of this term, and again after a pause.
    watching_since: int = 0
    # False for a reader of the hub, who leaves every write to the controller.
    writes: bool = True
    _discovered: float = field(default_factory=lambda: asyncio.get_running_loop().time())

    async def refresh(self, *, has_planned: bool) -> None:
        """Follows new kinds and new Clusters. Raises KubeError if the hub cannot be read."""
        store, clock = self.store, asyncio.get_running_loop().time
        if clock() > self._discovered + (_REDISCOVERY_SECONDS if store.unlisted else _DISCOVERY_SECONDS):
            await store.rediscover()
            is_all_seen = all(
                connection.member and not connection.member.unknown for connection in self.registry.connections.values()
            )
            if has_planned and store.is_current and is_all_seen:
                await self.deletions.forget({*store.manifests(), *self._copies()}, clock())
                await self.revisions.forget(self.placements.reindex().values(), clock())
            self._discovered = clock()
        self.bundles.unpack()
        await store.track(wanted_kinds(store))
        await self.registry.sync()
        if not store.is_current:
            raise KubeError("the hub's objects cannot be read")

    def _copies(self) -> set[Ref]:
        return {
            ref
            for connection in self.registry.connections.values()
            if connection.member
            for ref in connection.member.own
        }

    async def capture(self, known: Mapping[Ref, Workload], begin: Callable[[], None]) -> Capture | None:
        """`begin` hears of the moment that is captured. None if something has changed that needs a refresh first."""
        store, placements, registry = self.store, self.placements, self.registry
        self.bundles.unpack()
        placements.reindex()
        if self.writes:
            await placements.record_removals(self.deletions)
        await registry.prepare(member_kinds(store.manifests(), placements.reindex()) | self.deletions.kinds())
        deleted = await self.deletions.among([ref for ref in self._copies() if not placements.record(ref)])
        uids = {
            name: connection.member.uid if connection.member else ""
            for name, connection in registry.connections.items()
        }
        renames = await self.renames.find(uids, placements.reindex(), notes=self.writes)
        shards = assemble(entry.manifest for kind in ("Shard", "ShardPool") for entry in store.of_kind((GROUP, kind)))[
            0
        ]
        readings = await self.shards.readings_of(shards.targets, shards.pools)
        await placements.settle()

        begin()  # Nothing is awaited from here on.
        self.bundles.unpack()
        now, objects = int(self.settings.now()), store.manifests()
        if not (store.is_current and registry.is_in_sync and registry.tracks(member_kinds(objects, {}))):
            return None
        entries = {ref: entry for ref in objects if (entry := store.find(ref))}
        records, views = placements.reindex(), registry.views(now)
        renamed = {ref: record.renamed(renames) for ref, record in records.items()} if renames else {}
        if registry.is_own_fleet:
            objects[OWN_CLUSTER.ref] = OWN_CLUSTER
        self.watching_since = self.watching_since or now
        return Capture(
            fleet=self.settings.fleet,
            now=now,
            objects=objects,
            records=renamed or records,
            clusters=views,
            deleted=frozenset(ref for ref in deleted if ref not in objects),
            known=known,
            readings=readings,
            calendars=dict(self.calendars.fetched),
            generations={ref: entry.generation for ref, entry in entries.items()},
            namespaces=frozenset(store.namespaces),
            with_status=placements.with_status(),
            renames=renames,
            accepted={ref: Accepted.of(e.status, e.generation) for ref, e in entries.items() if ref.group == GROUP},
            arriving=self.arrivals.unsettled(asyncio.get_running_loop().time()),
            counts_in_doubt={ref for ref, entry in entries.items() if entry.has_count_in_doubt},
            node_groups=self.node_groups.of(views),
            revisions=self.revisions,
            requests=requests_in(store, records),
            answers=dict(self.checks.answers),
            watching_since=self.watching_since,
            contents=self.bundles.contents,
            holders={ref: inside.holder for ref, inside in store.contained.items()},
            hook_jobs={e.manifest.ref: e.uid for e in store.of_kind(catalog.JOB) if is_hook(e.manifest)},
        )

    async def remember(self, decision: Decision) -> None:
        """Stores what later plans need of this one, before anything is sent. Raises KubeError."""
        await self.deletions.note([*decision.inputs.passive, *decision.inputs.hooks])
        if not decision.is_incremental:
            await self.node_groups.take(decision.inputs.snapshots, is_own_fleet=self.registry.is_own_fleet)
