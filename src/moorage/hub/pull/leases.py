"""One watch on the Leases of all the agents. It starts with the first Cluster that pulls."""

from collections.abc import Callable

import msgspec

from moorage.fleet.pull.heartbeat import Beat
from moorage.fleet.pull.names import AGENT, MEMBER
from moorage.kube.client import Client
from moorage.kube.informer import Informer, Key, Watches
from moorage.kube.lease import LEASES


class AgentLeases:
    """`renewed` has, by namespace, who hears that a Lease has changed since it was first listed."""

    def __init__(self, hub: Client) -> None:
        self.informer = Informer(
            hub, LEASES, lambda raw: Beat.of(msgspec.json.decode(raw)), self._changed, labels=MEMBER
        )
        self.renewed: dict[str, Callable[[], None]] = {}
        self._watches = Watches()

    def follow(self) -> None:
        self._watches.keep([self.informer])

    def of(self, namespace: str) -> Beat | None:
        return self.informer.items.get((namespace, AGENT))

    def _changed(self, key: Key, old: Beat | None, new: Beat | None) -> None:
        if old and new and old.renewed != new.renewed and key[1] == AGENT and key[0] in self.renewed:
            self.renewed[key[0]]()

    async def close(self) -> None:
        await self._watches.close()
