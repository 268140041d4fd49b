"""What the agent has seen applied to its cluster, kept there in Secrets so that it outlives the agent and the hub."""

import asyncio
import logging
from collections.abc import Callable, Mapping

import msgspec

from moorage.delivery.copies import Copy
from moorage.delivery.drift import Declared
from moorage.fleet.pull.desired import Desired, DesiredEncoder, Header, read_desired
from moorage.fleet.pull.names import MEMBER
from moorage.fleet.pull.parts import Document, Parts, UnreadableError, informer_of, packed
from moorage.kube.client import Client
from moorage.kube.discovery import NAMESPACES, SECRETS
from moorage.model.core.objects import HOME, Ref

_ACCOUNT = "account"


class Applied:
    """`objects` are those that the agent puts back if they drift. `header` is that of the last desired state."""

    def __init__(self, client: Client, name: str, account: Callable[[], str]) -> None:
        self._account = account
        self._informer = informer_of(client, SECRETS, HOME, labels=f"{MEMBER}={name}")
        self._parts, self._encode = Parts.watched(self._informer, (HOME, f"{name}.applied"), name), DesiredEncoder()
        self.header, self._declared = Header(), dict[Ref, Declared]()
        self.objects: dict[Ref, Declared] = {}
        self._is_doubtful, self._saving = False, asyncio.Lock()

    async def load(self) -> None:
        """What was stored for an earlier Cluster of this name is left aside. Raises KubeError."""
        if not await self._informer.client.get(NAMESPACES, "", HOME):
            await self._informer.client.create(NAMESPACES, {"metadata": {"name": HOME}})
        await self._informer.refresh()
        try:
            document = self._parts.read()
            stored = read_desired(document) if document and self._is_ours(document) else Desired(Header())
        except UnreadableError as error:
            logging.getLogger(__name__).warning("the stored desired state is left aside: %s", error)
            return
        self.header, self.objects = stored.header, dict(stored.objects or {})
        self._declared = dict(self.objects)

    def _is_ours(self, document: Document) -> bool:
        return document.decoded(_ACCOUNT, str) == self._account()

    def take(self, desired: Desired) -> None:
        """What the hub no longer declares just so is forgotten. It is never deleted for that."""
        if desired.objects is not None or desired.header.fleet != self.header.fleet:
            self._declared = dict(desired.objects or {})
        for ref in desired.header.probes:  # The hub may forget a workload on hearing that it is not there.
            self._declared.pop(ref, None)
        self.header = desired.header.for_no_session()
        same = (
            ref for ref, old in self.objects.items() if (new := self._declared.get(ref)) and new.digest == old.digest
        )
        self.objects = {ref: self._declared[ref] for ref in same}

    def confirm(self, own: Mapping[Ref, Copy]) -> None:
        for ref, declared in self._declared.items():
            if (copy := own.get(ref)) and copy.is_of(declared.body) and not copy.is_retiring:
                self.objects[ref] = declared

    async def save(self) -> None:
        """Raises KubeError."""
        async with self._saving:
            document = self._encode(Desired(self.header, (), self.objects))
            document[_ACCOUNT] = packed(msgspec.json.encode(self._account()))
            if self._is_doubtful:
                await self._informer.refresh()
            self._is_doubtful = True
            if not self._parts.holds(document) and (self.header.fleet or self._parts.exists):
                await self._parts.write(document)
            await self._parts.empty_unused()
            self._is_doubtful = False
