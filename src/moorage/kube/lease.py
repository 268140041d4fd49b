"""One leader among several processes, by a Lease."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from moorage.kube.client import Client
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError, KubeError

LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases")


def micro_time(seconds: float) -> str:
    """Of one width, so that two can be compared as text."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class DeposedError(Exception):
    """This process can no longer be sure that it leads."""


class Elector:
    """No two machines' clocks are compared. A rival waits until the Lease has stood still for its whole duration,
    and the leader gives up after two thirds of it.
    """

    def __init__(
        self, client: Client, namespace: str, name: str, identity: str, seconds: int, now: Callable[[], float]
    ) -> None:
        self._client, self._namespace, self._name, self.identity = client, namespace, name, identity
        self._seconds, self._now, self._clock = seconds, now, asyncio.get_running_loop().time
        self._safe_until = self._vacant_from = 0.0
        self._seen: tuple[object, float] = (None, 0.0)
        self._held: dict[str, Any] | None = None
        # For the time of each renewal, the annotations that go with it.
        self.annotations: Callable[[float], dict[str, str]] = lambda now: {}
        self.error: KubeError | None = KubeError("the hub has not been contacted")

    @property
    def is_leader(self) -> bool:
        return self._clock() < self._safe_until

    def check(self) -> None:
        if not self.is_leader:
            raise DeposedError

    async def acquire(self) -> None:
        self._safe_until = 0
        while not await self._try():
            await asyncio.sleep(self._seconds / 7)

    async def hold(self) -> None:
        """Raises DeposedError in the end.

        A lead that has lapsed is not taken up again: a rival may have led meanwhile.
        """
        while True:
            await asyncio.sleep(self._seconds / 7)
            self.check()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._safe_until):
                    await self._try(renewing=True)

    async def release(self) -> None:
        """Lets a rival take over at once."""
        if self._held and self.is_leader:
            self._safe_until = 0
            with suppress(KubeError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._client.replace(
                        LEASES, self._held | {"spec": self._held["spec"] | {"holderIdentity": ""}}
                    )

    async def _try(self, *, renewing: bool = False) -> bool:
        started = self._clock()
        try:
            raw = await self._client.get(LEASES, self._namespace, self._name)
            lease = (
                msgspec.json.decode(raw) if raw else {"metadata": {"namespace": self._namespace, "name": self._name}}
            )
            spec: dict[str, Any] = lease.get("spec") or {}
            if renewing and spec.get("holderIdentity") != self.identity:
                self._safe_until = 0
                raise DeposedError
            if not self._is_free(spec):
                self.error = None
                return False
            stamp = micro_time(now := self._now())
            metadata: dict[str, Any] = lease["metadata"]
            metadata["annotations"] = (metadata.get("annotations") or {}) | self.annotations(now)
            if not renewing:
                spec |= {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
            spec |= {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": stamp}
            write = self._client.replace if raw else self._client.create
            self._held = msgspec.json.decode(await write(LEASES, lease | {"spec": spec}))
        except KubeError as error:
            if str(error) != str(self.error) and not (isinstance(error, ApiError) and error.status == 409):
                logging.getLogger(__name__).warning(
                    "cannot hold the Lease %s/%s: %s", self._namespace, self._name, error
                )
            self.error = error
            return False
        self.error = None
        if renewing:
            self.check()
        self._safe_until = started + self._seconds * 2 / 3
        return self.is_leader

    def _is_free(self, spec: dict[str, Any]) -> bool:
        if self._seen[0] != spec:
            was_held, self._seen = self._seen[0], (dict(spec), self._clock())
            if was_held and not spec:  # It was deleted under a leader that has yet to find out.
                self._vacant_from = self._clock() + self._seconds
        if not spec:
            return self._clock() >= self._vacant_from
        has_lapsed = self._clock() - self._seen[1] > spec.get("leaseDurationSeconds", self._seconds)
        return bool(has_lapsed or spec.get("holderIdentity") in (None, "", self.identity))
