"""Reading one cluster's nodes and use. It takes only the right to list."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from moorage.kube.client import Client
from moorage.kube.discovery import Served
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.mirror import Key, Mirror
from moorage.kube.tasks import together
from moorage.model.errors import FieldError, InvalidFieldsError
from moorage.sources.observation import READERS, Facts

_ESSENTIAL = ("Node", "Pod")
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Observer:
    def __init__(
        self, client: Client, served: Served, changed: Callable[[str, Key, Any, Any], None] = lambda *change: None
    ) -> None:
        self.mirrors: dict[str, Mirror[Any]] = {}
        for (group, kind), read in READERS.items():
            if resource := served.preferred.get((group, kind)):
                fields = _UNFINISHED if kind == "Pod" else ""
                self.mirrors[kind] = Mirror(
                    client, resource, _checked(kind, read), partial(changed, kind), fields=fields
                )

    @property
    def forbidden(self) -> list[str]:
        """The lesser kinds that may not be listed now. What was last seen of them stands."""
        return [mirror.resource.plural for kind, mirror in self.mirrors.items() if _is_excused(kind, mirror.error)]

    @property
    def trouble(self) -> KubeError | None:
        return next((m.error for kind, m in self.mirrors.items() if m.error and not _is_excused(kind, m.error)), None)

    async def refresh(self) -> None:
        await together(map(self._refresh, list(self.mirrors)))

    async def _refresh(self, kind: str) -> None:
        try:
            await self.mirrors[kind].refresh()
        except ApiError as error:
            if not _is_excused(kind, error):
                raise

    def facts(self) -> Facts:
        """A copy, which watches leave alone."""
        return {kind: dict(mirror.items) for kind, mirror in self.mirrors.items()}


def _is_excused(kind: str, error: KubeError | None) -> bool:
    return isinstance(error, ApiError) and error.status == 403 and kind not in _ESSENTIAL


def _checked(kind: str, read: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    def checked(raw: bytes) -> Any:
        try:
            return read(raw)
        except (msgspec.DecodeError, FieldError, InvalidFieldsError) as error:
            if kind == "Pod" and b'"nodeName"' not in raw:
                return None  # It asks for more than any node has. Anyone can make such a pod.
            raise KubeError(f"cannot read a {kind}: {error}") from None

    return checked
