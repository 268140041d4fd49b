"""A pulling member, as its agent reports it.

A stored report may come from a backup, or from an agent that is long gone. It counts only once the agent's Lease has
been seen to change and to name it, so no two machines' clocks are compared.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from moorage.delivery.copies import Copy, Kind, Unknown
from moorage.fleet.observe.member_cache import MemberCache
from moorage.fleet.pull.names import namespace_of
from moorage.fleet.pull.parts import Document, Packed, UnreadableError
from moorage.fleet.pull.report import COPIES, SNAPSHOT, Status
from moorage.hub.pull.leases import AgentLeases
from moorage.hub.pull.reports import copies_in, served_in, snapshot_in, status_in
from moorage.hub.settings import Settings
from moorage.kube.errors import KubeError
from moorage.kube.tasks import until
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Ref
from moorage.model.core.units import parse_time
from moorage.model.pods.failures import PodFailure

_NEVER = float("-inf")
_LISTING_SECONDS = 10


class MisconfiguredError(KubeError):
    """A trouble that says nothing of the cluster's pods, so nothing fails over for it."""


class PullingMember(MemberCache):
    """`on_health` hears when its trouble or its kinds have changed, and `on_probe` of each probe."""

    def __init__(self, name: str, leases: AgentLeases, settings: Settings) -> None:
        super().__init__(name, settings.fleet)
        self.namespace, self._leases, self._settings = namespace_of(name), leases, settings
        self._clock = asyncio.get_running_loop().time
        self.status: Status | None = None
        # That of the desired state which its agent holds, be it from another hub.
        self.generation = 0
        self.snapshot: SnapshotSpec | None = None
        self.on_snapshot: Callable[[], None] = lambda: None
        self.on_health: Callable[[], None] = lambda: None
        self.on_probe: Callable[[], None] = lambda: None
        # Why its report cannot be used, and why its desired state cannot be written.
        self.unreadable = self.unwritable = ""
        self._snapshot: Packed = ()
        self._sections: dict[str, tuple[Packed, Collection[Ref]]] = {}
        self._trouble: KubeError | None = KubeError("its agent has not been heard from")
        self._is_decided, self._news = False, asyncio.Event()
        self._watched_from, self._renewed_at, self._heard_at, self._back_at = self._clock(), _NEVER, _NEVER, _NEVER

    @property
    def trouble(self) -> KubeError | None:
        return self._trouble

    @property
    def unknown(self) -> dict[Kind, Unknown]:
        return dict(self.status.unknown) if self.status else {}

    @property
    def node_count(self) -> int:
        return sum(len(like.names) for like in self.snapshot.nodes) if self.snapshot else 0

    def is_listed(self, kind: Kind) -> bool:
        return self.status is not None and kind in self.status.listed

    def tracks(self, kinds: Collection[Kind]) -> bool:
        """A plan that is only shown cannot ask for more kinds. The fleet has sent nothing of those."""
        tracked = self.status.tracked if self.status else ()
        return self._settings.is_personal or all(kind in tracked or kind not in self.served.managed for kind in kinds)

    def newest_failure(self, owner: str) -> PodFailure | None:
        failures = self.status.failures.get(owner, ()) if self.status else ()
        return max(failures, key=lambda found: (found.created, found.pod), default=None)

    async def probe(self) -> None:
        self.on_probe()
        patience = self._clock() + _LISTING_SECONDS
        self.judge()
        while not self._is_decided or (self.is_current and not self.tracks(self.kinds) and self._clock() < patience):
            self._news.clear()
            await until(self._news, 1 if self._leases.informer.has_listed else 0.05)
            self.judge()

    def lease_renewed(self) -> None:
        if (beat := self._leases.of(self.namespace)) and self._clock() - self._renewed_at > beat.seconds:
            self._back_at = self._clock()
        self._renewed_at = self._clock()
        self.judge()

    def take(self, document: Document) -> None:
        """All of the report, or none of it. Raises UnreadableError."""
        status, earlier = status_in(document), self.status
        if earlier and status.session == earlier.session and status.sequence < earlier.sequence:
            return
        self.generation = status.generation
        if status.fleet != self.fleet:
            raise UnreadableError("it is still about another fleet")
        served, snapshot = served_in(document), document.get(SNAPSHOT, ())
        is_new = snapshot != self._snapshot
        observed = snapshot_in(document) if is_new and snapshot else self.snapshot
        names = document.starting(COPIES)
        kept = {name: found for name, found in self._sections.items() if document.get(name) == found[0]}
        fresh = {name: copies_in(document, name) for name in names if name not in kept}
        if not (status.trouble or (snapshot and names)):
            raise UnreadableError("it has no Snapshot")

        before = {ref for name, (_, refs) in self._sections.items() if name not in kept for ref in refs}
        self._sections = kept | {name: (document[name], list(copies)) for name, copies in fresh.items()}
        self.status, self.served, self.snapshot, self._snapshot = status, served, observed, snapshot
        self._take_copies(before, {ref: copy for copies in fresh.values() for ref, copy in copies.items()})
        if is_new or status.failures != (earlier.failures if earlier else {}):
            self.on_snapshot()
        if earlier and (earlier.tracked, earlier.unknown) != (status.tracked, status.unknown):
            self.on_health()

    def _take_copies(self, before: set[Ref], copies: dict[Ref, Copy]) -> None:
        for ref in sorted(before | copies.keys()):
            if (old := self.find(ref)) != (new := copies.get(ref)):
                self._replace(ref, old, new)

    def judge(self) -> None:
        before = str(self._trouble), self._is_decided
        with suppress(_UndecidedError):
            self._trouble, self._is_decided = self._verdict(), True
        self._news.set()
        if before[1] and before[0] != str(self._trouble):
            self.on_health()

    def _verdict(self) -> KubeError | None:
        now, leases, beat = self._clock(), self._leases.informer, self._leases.of(self.namespace)
        if not leases.current:
            self._watched_from = now  # Nobody could have been heard.
            if leases.error and now - self._heard_at > (beat.seconds if beat else 0):
                return MisconfiguredError(f"the agents' Leases cannot be read: {leases.error}. Run `moorage install`")
            raise _UndecidedError
        if beat is None:
            if now - self._watched_from < self._settings.probe_seconds and not self._settings.is_personal:
                raise _UndecidedError  # An agent that was waiting for this Cluster answers within moments.
            return MisconfiguredError("its agent has not joined. Run `moorage join`, or see the agent's log")
        if self._settings.is_personal:  # A person does not wait for the next heartbeat, and deletes nothing.
            with suppress(FieldError):
                self._renewed_at = max(self._renewed_at, now - (self._settings.now() - parse_time(beat.renewed)))
            self._watched_from = _NEVER
        if now - self._renewed_at > beat.seconds:
            if now - self._watched_from <= beat.seconds:
                raise _UndecidedError
            return KubeError("its agent is silent")
        if self.unreadable:
            return MisconfiguredError(f"its report cannot be used: {self.unreadable}")
        if (status := self.status) and status.session == beat.session and status.sequence >= beat.sequence:
            self._heard_at = self._renewed_at
        is_heard = now - self._heard_at <= beat.seconds
        if is_heard and status and status.trouble:
            return KubeError(status.trouble)
        if trouble := beat.trouble or self.unwritable:
            return MisconfiguredError(trouble)
        if is_heard:
            return None
        if now - self._back_at <= beat.seconds:
            raise _UndecidedError
        return MisconfiguredError("its agent's report has not arrived")


class _UndecidedError(Exception):
    """It is too early to tell, and what was last found stands."""
