"""Whether a controller is there to keep the statuses true, by its Lease. No two machines' clocks are compared."""

import asyncio

import msgspec

from moorage.hub.kinds import object_name
from moorage.hub.status.backlog import CAUGHT_UP
from moorage.kube.client import Client
from moorage.kube.errors import ApiError
from moorage.kube.lease import LEASES
from moorage.model.core.objects import HOME, Json, dig

NO_CONTROLLER = "no controller is running, so these statuses may be old"
_BEHIND = "the controller has not caught up with the latest changes"
_PAUSE_SECONDS = 0.1


class Heartbeat:
    def __init__(self, client: Client, fleet: str) -> None:
        self._client, self._name, self._clock = client, object_name(fleet), asyncio.get_running_loop().time
        self._renewal: str | None = None
        self._renewed_at: float | None = None
        self._looking_since = self._clock()
        # The leader's own time at its first renewal after this began.
        self._started = ""

    async def doubt(self) -> str:
        """Empty if the statuses tell of all that the hub had when this began. The first call waits for a renewal."""
        while True:
            try:
                raw = await self._client.get(LEASES, HOME, self._name)
            except ApiError as error:
                if error.status != 403:
                    raise
                return "you may not read the controller's Lease, so these statuses may be old. Run `moorage install`"
            if (doubt := self._judge(msgspec.json.decode(raw) if raw else {})) is not None:
                return doubt
            await asyncio.sleep(_PAUSE_SECONDS)

    def _judge(self, lease: Json) -> str | None:
        renewal = str(dig(lease, "/spec/renewTime") or "")
        if self._renewal is not None and renewal != self._renewal:
            self._renewed_at, self._started = self._clock(), self._started or renewal
        self._renewal = renewal
        # A leader renews seven times in its duration.
        patience = (dig(lease, "/spec/leaseDurationSeconds") or 0) / 3
        if (
            not dig(lease, "/spec/holderIdentity")
            or self._clock() > (self._renewed_at or self._looking_since) + patience
        ):
            return NO_CONTROLLER
        if not self._started:
            return None
        return "" if (lease["metadata"].get("annotations") or {}).get(CAUGHT_UP, "") >= self._started else _BEHIND
