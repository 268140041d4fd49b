"""The agent's Lease on the hub. It says that the agent is alive, and which report is its newest."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from moorage.fleet.pull.names import AGENT, MEMBER
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.lease import LEASES, micro_time
from moorage.model.core.objects import GROUP, Json, dig

# After so many missed heartbeats an agent is silent.
BEATS = 4
_SEQUENCE, _CLUSTER, _TROUBLE = f"{GROUP}/report", f"{GROUP}/cluster-uid", f"{GROUP}/trouble"


class Beat(NamedTuple):
    """Times are as the Lease has them. `trouble` says why the agent's report is not on the hub."""

    session: str
    sequence: int
    cluster_uid: str
    trouble: str
    started: str
    renewed: str
    seconds: int

    @classmethod
    def of(cls, lease: Json) -> "Beat":
        spec, notes = lease.get("spec") or {}, lease["metadata"].get("annotations") or {}
        sequence = 0
        with suppress(ValueError):
            sequence = int(notes.get(_SEQUENCE, ""))
        return cls(
            session=spec.get("holderIdentity") or "",
            sequence=sequence,
            cluster_uid=notes.get(_CLUSTER, ""),
            trouble=notes.get(_TROUBLE, "")[:1000],
            started=spec.get("acquireTime") or "",
            renewed=spec.get("renewTime") or "",
            seconds=min(max(spec.get("leaseDurationSeconds") or 0, BEATS), 600),
        )


class Heartbeat:
    """Of two agents on one cluster, the later one holds it. An agent on another cluster waits until it has lapsed."""

    def __init__(self, hub: Client, namespace: str, session: str, now: Callable[[], float]) -> None:
        self._hub, self._namespace, self._session, self._now = hub, namespace, session, now
        self._clock, self._started = asyncio.get_running_loop().time, micro_time(now())
        self._version, self._held_until = "", 0.0
        self._rival: tuple[Beat | None, float] = None, 0.0

    @property
    def is_held(self) -> bool:
        return self._clock() < self._held_until

    async def renew(self, every: float, cluster_uid: str, sequence: int, trouble: str) -> None:
        """Raises KubeError, and is then not held."""
        started, version, self._version = self._clock(), self._version, ""
        notes = {_SEQUENCE: str(sequence), _CLUSTER: cluster_uid} | ({_TROUBLE: trouble} if trouble else {})
        metadata: Json = {"namespace": self._namespace, "name": AGENT, "labels": {MEMBER: self._namespace}}
        spec = {"holderIdentity": self._session, "leaseDurationSeconds": round(BEATS * every)}
        spec |= {"acquireTime": self._started, "renewTime": micro_time(self._now())}
        try:
            async with asyncio.timeout(2 * every):
                version = version or await self._vacant_version(cluster_uid)
                metadata |= {"annotations": notes} | ({"resourceVersion": version} if version else {})
                body = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata, "spec": spec}
                raw = await (self._hub.replace(LEASES, body) if version else self._hub.apply(LEASES, body, None))
        except (KubeError, TimeoutError) as error:
            self._held_until = 0
            raise error if isinstance(error, KubeError) else KubeError("the hub does not answer") from None
        self._version = dig(msgspec.json.decode(raw), "/metadata/resourceVersion")
        self._held_until = started + (BEATS - 1) * every

    async def _vacant_version(self, cluster_uid: str) -> str:
        if (raw := await self._hub.get(LEASES, self._namespace, AGENT)) is None:
            return ""
        beat = Beat.of(lease := msgspec.json.decode(raw))
        if beat != self._rival[0]:
            self._rival = beat, self._clock()
        is_earlier = beat.cluster_uid == cluster_uid and beat.started <= self._started
        if not (beat.session == self._session or is_earlier or self._clock() - self._rival[1] > beat.seconds):
            raise KubeError("another agent holds this Cluster's Lease")
        return str(lease["metadata"]["resourceVersion"])
