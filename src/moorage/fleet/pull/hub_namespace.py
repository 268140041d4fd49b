"""A member's namespace on the hub, as its agent sees it."""

import asyncio

from moorage.fleet.pull.desired import Desired, read_desired
from moorage.fleet.pull.names import DESIRED, REPORT, REPORT_PARTS, namespace_of
from moorage.fleet.pull.parts import Document, Parts, UnreadableError, informer_of
from moorage.fleet.pull.troubles import Troubles
from moorage.kube.client import Client
from moorage.kube.discovery import CONFIG_MAPS, SECRETS
from moorage.kube.tasks import together


class HubNamespace:
    """`ordered` is set when the desired state may have changed, and `stirred` when the report may need writing."""

    def __init__(self, cluster: str, client: Client, troubles: Troubles) -> None:
        self.client, self.name, self._troubles = client, (name := namespace_of(cluster)), troubles
        self.ordered, self.stirred = asyncio.Event(), asyncio.Event()
        self.secrets = informer_of(client, SECRETS, name, self.ordered.set)
        self.config_maps = informer_of(client, CONFIG_MAPS, name, self.stirred.set)
        self.report = Parts.watched(self.config_maps, (name, REPORT), name, REPORT_PARTS)
        self._desired = Parts.watched(self.secrets, (name, DESIRED), name)
        self._read: tuple[Document, Desired] | None = None

    async def follow(self) -> None:
        await together([self.secrets.follow(), self.config_maps.follow()])

    def authorities(self) -> str:
        """The certificates that the hub publishes in every namespace. While it changes its CA, there are both."""
        found = self.config_maps.items.get((self.name, "kube-root-ca.crt"))
        return found.text.get("ca.crt", "") if found else ""

    def desired(self) -> Desired | None:
        """None unless the hub shows a whole one."""
        try:
            document = self._desired.read()
            if document and not (self._read and self._read[0] == document):
                self._read = document, read_desired(document)
        except UnreadableError as error:
            self._troubles.note("read its desired state", error)
            return None
        self._troubles.note("read its desired state", None)
        return self._read[1] if document and self._read else None
