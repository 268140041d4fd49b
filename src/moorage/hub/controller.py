"""One controller process: it stands by, leads for a term, and stands by again."""

import asyncio
import logging

from moorage.hub.kinds import object_name
from moorage.hub.metrics import Metrics
from moorage.hub.settings import Settings
from moorage.hub.status.backlog import CAUGHT_UP
from moorage.hub.term import Term
from moorage.kube.client import Client
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError, Elector, micro_time
from moorage.kube.tasks import alongside
from moorage.model.core.objects import HOME

_log = logging.getLogger(__name__)


class Controller:
    def __init__(self, hub: Client, settings: Settings) -> None:
        self.hub, self.settings, self.metrics = hub, settings, Metrics()
        self.elector = Elector(
            hub, HOME, object_name(settings.fleet), settings.identity, settings.lease_seconds, settings.now
        )
        self.metrics.leader.set_function(lambda: self.elector.is_leader)
        self.term: Term | None = None
        self.elector.annotations = lambda now: {
            CAUGHT_UP: micro_time(self.term.backlog.caught_up(now) if self.term else 0)
        }

    async def run(self) -> None:
        """Until it is cancelled. Each term starts from fresh lists, and carries nothing over from the last."""
        try:
            while True:
                await self.elector.acquire()
                _log.info("leading", extra={"identity": self.settings.identity, "fleet": self.settings.fleet})
                self.term = Term(self.hub, self.settings, self.metrics, self.elector.check)
                try:
                    await alongside(self.term.run(), [self.elector.hold()])
                except DeposedError:
                    _log.warning("no longer leading")
                except KubeError as error:
                    _log.warning("cannot read the hub: %s", error)
                    await asyncio.sleep(self.settings.probe_seconds)
                finally:
                    self.term = None
        finally:
            await self.elector.release()
