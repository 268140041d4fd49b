"""Reading one cluster's nodes and use. It takes only the right to list."""

import logging
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import msgspec

from moorage.kube.client import Client
from moorage.kube.discovery import Discovery
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.informer import Informer, Key
from moorage.kube.tasks import together
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.pods.failures import PodFailure
from moorage.sources.autoscalers import STATUS_NAME
from moorage.sources.facts import PodFact, failures_by_owner
from moorage.sources.observation import GROWTH_READERS, OPTIONAL_READERS, READERS, Facts

_log = logging.getLogger(__name__)
_ESSENTIAL = ("Node", "Pod")
_FIELDS = {"Pod": "status.phase!=Succeeded,status.phase!=Failed", "ConfigMap": f"metadata.name={STATUS_NAME}"}
# An autoscaler's API may be broken or removed, and the cluster is none the worse for it.
_OF_GROWTH = {kind for _, kind in GROWTH_READERS}
_OPTIONAL = {kind for _, kind in OPTIONAL_READERS}


class Observer:
    def __init__(
        self, client: Client, served: Discovery, changed: Callable[[str, Key, Any, Any], None] = lambda *change: None
    ) -> None:
        self._client, self._changed = client, changed
        self.informers: dict[str, Informer[Any]] = {}
        # By NAMESPACE/KIND/NAME of each of a pod's owners.
        self._failures: dict[str, dict[Key, PodFailure]] = {}
        self.adapt(served)

    def adapt(self, served: Discovery) -> None:
        """To the kinds and versions that are served now. A new informer is empty until it is refreshed or follows."""
        for (group, kind), read in READERS.items():
            resource, informer = served.preferred.get((group, kind)), self.informers.get(kind)
            if group in served.failing or (informer and informer.resource[:2] in served.by_version):
                continue
            self.informers.pop(kind, None)
            if resource:
                changed = self._pod_changed if kind == "Pod" else partial(self._changed, kind)
                fields = _FIELDS.get(kind, "")
                self.informers[kind] = Informer(self._client, resource, _checked(kind, read), changed, fields=fields)

    def _pod_changed(self, key: Key, old: PodFact | None, new: PodFact | None) -> None:
        for owner in failures_by_owner([old]):
            self._failures[owner].pop(key, None)
            if not self._failures[owner]:
                del self._failures[owner]
        for owner, (failure, *_) in failures_by_owner([new]).items():
            self._failures.setdefault(owner, {})[key] = failure
        self._changed("Pod", key, old, new)

    def failures(self, owner: str) -> Collection[PodFailure]:
        return self._failures.get(owner, {}).values()

    @property
    def forbidden(self) -> list[str]:
        """The lesser kinds that cannot be listed now. What was last seen of them stands."""
        return [
            informer.resource.plural
            for kind, informer in self.informers.items()
            if kind not in _OPTIONAL and _is_excused(kind, informer.error)
        ]

    @property
    def trouble(self) -> KubeError | None:
        return next((m.error for kind, m in self.informers.items() if m.error and not _is_excused(kind, m.error)), None)

    async def refresh(self) -> None:
        await together(map(self._refresh, list(self.informers)))

    async def _refresh(self, kind: str) -> None:
        try:
            await self.informers[kind].refresh()
        except KubeError as error:
            if not _is_excused(kind, error):
                raise

    def facts(self) -> Facts:
        """A copy, which watches leave alone. An optional kind is left out unless it is known."""
        return {kind: dict(m.items) for kind, m in self.informers.items() if kind not in _OPTIONAL or m.has_listed}


def _is_excused(kind: str, error: KubeError | None) -> bool:
    if kind in _OF_GROWTH or kind in _OPTIONAL:
        return error is not None
    return isinstance(error, ApiError) and error.status == 403 and kind not in _ESSENTIAL


def _checked(kind: str, read: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    def checked(raw: bytes) -> Any:
        try:
            return read(raw)
        except (msgspec.DecodeError, FieldError, InvalidFieldsError) as error:
            if kind == "Pod" and b'"nodeName"' not in raw:
                return None  # It asks for more than any node has. Anyone can make such a pod.
            if kind in _OF_GROWTH or kind in _OPTIONAL:
                _log.warning("a %s cannot be read, and is left out: %s", kind, error)
                return None
            raise KubeError(f"cannot read a {kind}: {error}") from None

    return checked
