"""The cluster registry: a connection, an applier and a health probe for each Cluster."""

import asyncio
import base64
import logging
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, Protocol

from moorage.delivery.copies import Copy, Inventory, Kind, Unknown
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.fleet.apply.desired_state import Recipient
from moorage.fleet.observe.member import Member
from moorage.fleet.observe.member_cache import MemberCache
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.own_cluster import LOCAL
from moorage.hub.cache.store import Store
from moorage.hub.loops.access import own_access
from moorage.hub.pull.documents import release
from moorage.hub.pull.leases import AgentLeases
from moorage.hub.pull.member import MisconfiguredError, PullingMember
from moorage.hub.pull.remote_applier import RemoteApplier, Turns
from moorage.hub.settings import Settings
from moorage.kube.client import Client
from moorage.kube.config import Access, untrusted_access
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.informer import Key
from moorage.kube.tasks import alongside, stop, until
from moorage.model.api.connections import Connection, MemberConnection
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.api.targets import Condition, TargetStatus
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import GROUP, Ref, dig
from moorage.model.core.selectors import Taint
from moorage.model.core.units import Time
from moorage.model.pods.failures import PodFailure
from moorage.sources.facts import failures_by_owner
from moorage.sources.observation import Facts

CLUSTER = (GROUP, "Cluster")
_log = logging.getLogger(__name__)
_COMMON_KINDS = {("apps", "Deployment"), ("", "ConfigMap"), ("", "Secret"), ("", "Service")}
_RECOVERING = Taint(key="moorage.dev/recovering", effect="NoSchedule")
# Outages that begin within this many seconds of each other count as one.
_AT_ONCE = 120
_LISTING_SECONDS = 2.0
# An agent hears of a new kind through the hub.
_PULLED_LISTING_SECONDS = 10.0


class Pull(Enum):
    """In place of a way to the cluster."""

    PULL = "its agent dials the hub"


@dataclass(frozen=True)
class ClusterView:
    """All but its status is there only while it answers: `facts` and `served`, or what its agent makes of them."""

    status: TargetStatus
    taints: tuple[Taint, ...] = ()
    facts: Facts | None = None
    served: Iterable[tuple[str, str]] = ()
    inventory: Inventory | None = None
    snapshot: SnapshotSpec | None = None
    failures: Mapping[str, Sequence[PodFailure]] | None = None

    def pod_failures(self) -> Mapping[str, Sequence[PodFailure]]:
        return self.failures or failures_by_owner((self.facts or {}).get("Pod", {}).values())


class Listener(Protocol):
    def copy_changed(self, ref: Ref, old: Copy | None, new: Copy | None) -> None: ...
    def fact_changed(self, kind: str, key: Key, old: Any, new: Any) -> None: ...
    def snapshot_changed(self, member: PullingMember) -> None: ...
    def health_changed(self, name: str) -> None: ...


class ClusterConnection:
    """`down_since` is set from the second failed probe on, and dates from the first."""

    def __init__(self, name: str, access: Access | Pull | KubeError, stored: Entry | None) -> None:
        self.name, self.access = name, access
        self.applier: Recipient | None = None
        self.task: asyncio.Task[None] | None = None
        self.wake, self.tried = asyncio.Event(), asyncio.Event()
        self.trouble = str(access) if isinstance(access, KubeError) else "it has not been contacted"
        self.down_since: int | None = None
        self.up_since, self.uid = 0, ""
        self.unknown: dict[Kind, Unknown] = {}
        self.was_waited_for = False
        self.failing_since: int | None = None
        with suppress(FieldError, InvalidFieldsError):
            if stored and (outage := decode(TargetStatus, stored.status).outage) and stored.status.get("uid"):
                self.down_since = outage.last_transition_time

    @property
    def pulls(self) -> bool:
        return self.access is Pull.PULL

    @property
    def member(self) -> MemberCache | None:
        """Only while what it shows can be trusted."""
        return self.applier.member if self.applier and self.applier.member.is_current and not self.trouble else None


class ClusterRegistry:
    def __init__(self, store: Store, settings: Settings, listener: Listener, delivery: DeliveryLoop) -> None:
        self.store, self._settings, self._listener, self._delivery = store, settings, listener, delivery
        self.connections: dict[str, ClusterConnection] = {}
        self._leases, self._turns = AgentLeases(store.client), Turns()
        # For each cluster's UID: the Cluster that keeps it.
        self._first: dict[str, str] = {}
        self._kinds = set(_COMMON_KINDS)
        self._held_until = 0
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.is_cut_off = self.is_own_fleet = False

    async def sync(self) -> None:
        """Follows the Cluster objects and their credentials."""
        entries = {entry.manifest.ref.name: entry for entry in self.store.of_kind(CLUSTER)}
        wanted = {name: self._access(entry) for name, entry in entries.items()}
        self.is_own_fleet = not entries and self._settings.hub is not None
        if self.is_own_fleet and self._settings.hub:
            wanted = {LOCAL: self._settings.hub}
        for name, connection in list(self.connections.items()):
            now = wanted.get(name)
            if now != connection.access and not (isinstance(now, KubeError) and str(now) == str(connection.access)):
                del self.connections[name]
                self._delivery.remove(name)
                await stop([connection.task] if connection.task else [])
        for name in sorted(wanted.keys() - self.connections.keys()):
            connection = self.connections[name] = ClusterConnection(name, wanted[name], entries.get(name))
            connection.task = asyncio.create_task(
                self._occupy(connection, entries[name].status.get("kinds", ()) if entries else ())
            )
            connection.task.add_done_callback(self._pass_on)
        self._index_uids()

    @property
    def is_in_sync(self) -> bool:
        names = {entry.manifest.ref.name for entry in self.store.of_kind(CLUSTER)}
        return not names if self.is_own_fleet else names == self.connections.keys()

    def _pass_on(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)

    def _access(self, cluster: Entry) -> Access | Pull | KubeError:
        try:
            connection = decode(MemberConnection, dig(cluster.manifest.body, "/spec/connection") or {})
            if connection.pull:
                return Pull.PULL
            settings, name = self._settings, cluster.manifest.ref.name
            if (
                settings.is_personal
                and settings.hub
                and (not connection.secret_ref or name in settings.kubeconfig().contexts)
            ):
                return own_access(settings.kubeconfig(), settings.hub, name, cluster.manifest.body)
            return self.access_to(connection, cluster.manifest.ref.name)
        except KubeError as error:
            return error
        except (FieldError, InvalidFieldsError):
            return KubeError("its connection is not valid")

    def access_to(self, connection: Connection, default_context: str = "") -> Access:
        """Raises KubeError."""
        if named := connection.secret_ref:
            secret = self.store.find(Ref(named.namespace, named.name, "Secret", ""))
            data = (secret.manifest.body.get("data") or {}) if secret else {}
            if not (text := data.get("kubeconfig") or data.get("value")):
                raise KubeError(f'there is no Secret {named.namespace}/{named.name} with the key "kubeconfig"')
            return untrusted_access(base64.b64decode(text), f"Secret {named.namespace}/{named.name}")
        context = "" if connection.local else connection.context or default_context
        return self._settings.hub if self._settings.hub and not context else self._settings.kubeconfig().access(context)

    async def _occupy(self, connection: ClusterConnection, kinds: Iterable[str]) -> None:
        known = {(group, kind) for kind, _, group in (k.partition(".") for k in kinds)}
        if connection.access is Pull.PULL:
            await self._hear(connection, known)
            return
        await self._release(connection)
        try:
            if isinstance(connection.access, KubeError):
                raise connection.access
            client = Client(self._settings.dial(connection.access))
        except KubeError as error:
            connection.trouble = str(error)  # A mistake in its credentials is no outage, so nothing fails over for it.
            connection.tried.set()
            self._listener.health_changed(connection.name)
            return
        member, listener = Member(connection.name, client, self._settings.fleet), self._listener
        member.on_copy, member.on_fact, member.kinds = listener.copy_changed, listener.fact_changed, known
        member.follow(with_facts=True)
        connection.applier = self._delivery.add(member)
        try:
            await alongside(self._tend(connection, member), [connection.applier.run(), self._keep_released(connection)])
        finally:
            await member.close()

    async def _release(self, connection: ClusterConnection) -> None:
        while not self._settings.is_personal:
            try:
                await release(self.store, connection.name, self._delivery.check)
                return
            except KubeError as error:
                if isinstance(error, ApiError) and error.is_lasting:
                    connection.trouble = f"its agent cannot be told to stop: {error}"
                    connection.tried.set()
                await asyncio.sleep(self._settings.probe_seconds)

    async def _keep_released(self, connection: ClusterConnection) -> None:
        """After a restore, an agent may hold a later generation than the one that released it."""
        while True:
            await asyncio.sleep(self._settings.resync_seconds)
            with suppress(KubeError):
                await release(self.store, connection.name, self._delivery.check)

    async def _hear(self, connection: ClusterConnection, kinds: set[Kind]) -> None:
        member, listener = PullingMember(connection.name, self._leases, self._settings), self._listener
        member.on_copy, member.on_snapshot = listener.copy_changed, partial(listener.snapshot_changed, member)
        member.on_health, member.kinds = connection.wake.set, kinds | self._kinds
        connection.applier = applier = RemoteApplier(member, self.store, self._settings, self._delivery, self._turns)
        self._delivery.add_remote(applier)
        self._leases.renewed[member.namespace] = member.lease_renewed
        self.store.of_members[member.namespace] = applier.stored_changed
        self._leases.follow()
        try:
            await alongside(applier.run(), [self._tend(connection, member)])
        finally:
            del self._leases.renewed[member.namespace], self.store.of_members[member.namespace]

    async def _tend(self, connection: ClusterConnection, member: MemberCache) -> None:
        while True:
            started = int(self._settings.now())
            member.kinds |= self._kinds
            await member.probe()
            if member.is_current and not member.kinds >= self._kinds:
                continue
            self._judge(connection, member, started)
            connection.tried.set()
            await until(connection.wake, self._settings.probe_seconds)

    def _judge(self, connection: ClusterConnection, member: MemberCache, started: int) -> None:
        before = (connection.trouble, connection.down_since, connection.unknown)
        connection.unknown = {} if member.trouble else member.unknown
        if member.uid != connection.uid:
            connection.uid = member.uid
            if self._first.setdefault(member.uid, connection.name) != connection.name:
                self._index_uids()
        twin = self._twin(connection, member)
        connection.trouble = f"it is the same cluster as {twin}" if twin else str(member.trouble or "")
        if twin or not connection.trouble or isinstance(member.trouble, MisconfiguredError):
            connection.up_since = int(self._settings.now()) if connection.down_since else connection.up_since
            connection.down_since = connection.failing_since = None
        elif connection.failing_since is None:
            connection.failing_since = started
        else:
            connection.down_since = connection.down_since or connection.failing_since
        if before != (connection.trouble, connection.down_since, connection.unknown):
            _log.info(
                "a cluster's health has changed", extra={"cluster": connection.name, "trouble": connection.trouble}
            )
            self._listener.health_changed(connection.name)

    def _index_uids(self) -> None:
        found = []
        for name, connection in self.connections.items():
            entry = self.store.find(Ref("", name, CLUSTER[1], GROUP))
            known = entry and entry.status.get("uid")
            uid = (connection.applier and connection.applier.member.uid) or known
            made = str(entry and entry.manifest.body["metadata"].get("creationTimestamp"))
            found.append((uid != known, made, name, str(uid)))
        self._first = {uid: name for *_, name, uid in sorted(found, reverse=True)}

    def _twin(self, connection: ClusterConnection, member: MemberCache) -> str:
        """A move between two names of one cluster would delete its only copy.

        The Cluster that had it keeps it, or else the older one.
        """
        first = self._first.get(member.uid, connection.name) if member.uid else connection.name
        return "" if first == connection.name else first

    async def prepare(self, kinds: Collection[Kind]) -> None:
        """Gives members a moment to list new kinds, and new members a moment to answer.

        A dead one is not waited for.
        """
        self._kinds |= set(kinds)
        waits, patience = [], _LISTING_SECONDS
        for connection in self.connections.values():
            if connection.member and not connection.member.tracks(self._kinds):
                connection.tried.clear()
                connection.wake.set()
                patience = max(patience, _PULLED_LISTING_SECONDS if connection.pulls else 0)
                waits.append(asyncio.create_task(connection.tried.wait()))
            elif not (connection.tried.is_set() or connection.down_since or connection.was_waited_for):
                connection.was_waited_for, patience = True, self._settings.contact_seconds
                waits.append(asyncio.create_task(connection.tried.wait()))
        if waits:
            try:
                await asyncio.wait(waits, timeout=patience)
            finally:
                await stop(waits)

    def tracks(self, kinds: Collection[Kind]) -> bool:
        return self._kinds.issuperset(kinds)

    def views(self, now: int) -> dict[str, ClusterView]:
        self._index_uids()
        outages = sorted(connection.down_since for connection in self.connections.values() if connection.down_since)
        most_at_once = max((bisect_right(outages, one + _AT_ONCE) - at for at, one in enumerate(outages)), default=0)
        # If most of several clusters vanish at once, it is likelier that the hub is cut off.
        self.is_cut_off = most_at_once > max(1, len(self.connections) / 2)
        self._held_until = now if self.is_cut_off else self._held_until
        return {name: self._view(connection, now) for name, connection in self.connections.items()}

    def _view(self, connection: ClusterConnection, now: int) -> ClusterView:
        member = connection.member
        if member and member.tracks(self._kinds) and not self._twin(connection, member):
            taints = (_RECOVERING,) if now - connection.up_since < self._settings.recovery_seconds else ()
            view = ClusterView(TargetStatus(), taints, inventory=member.inventory())
            if isinstance(member, Member):
                return replace(view, facts=member.observer.facts(), served=list(member.served.by_version))
            if isinstance(member, PullingMember) and member.snapshot and member.status:
                return replace(view, snapshot=member.snapshot, failures=member.status.failures)
        counts = connection.down_since and connection.tried.is_set() and not self.is_cut_off
        since = Time(max(connection.down_since or 0, self._held_until)) if counts else None
        return ClusterView(TargetStatus((Condition("Ready", "False", since),)))

    async def close(self) -> None:
        self.failure.cancel()
        await stop(connection.task for connection in self.connections.values() if connection.task)
        await self._leases.close()
