"""Logs each of an agent's troubles when it begins and when it ends, and not at every try."""

import logging
from collections.abc import Awaitable

from moorage.kube.errors import KubeError

_log = logging.getLogger(__name__)


class Troubles:
    def __init__(self) -> None:
        self._by_task: dict[str, str] = {}

    def of(self, task: str) -> str:
        return f"its agent cannot {task}: {trouble}" if (trouble := self._by_task.get(task)) else ""

    def note(self, task: str, error: KubeError | None) -> None:
        if self._by_task.get(task, "") != (trouble := str(error or "")):
            self._by_task[task] = trouble
            if trouble:
                _log.warning("cannot %s: %s", task, trouble)
            else:
                _log.info("it can %s again", task)

    async def attempt(self, task: str, job: Awaitable[object]) -> bool:
        try:
            await job
        except KubeError as error:
            self.note(task, error)
            return False
        self.note(task, None)
        return True
