"""An informer: a local copy of one kind of object, kept current by a watch."""

import asyncio
import logging
import random
from collections.abc import Callable, Collection
from contextlib import aclosing
from typing import Any, Generic, TypeVar

import msgspec

from moorage.kube.client import Client, accepting
from moorage.kube.decoding import decoded
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import stop
from moorage.kube.transport import Request

T = TypeVar("T")
# A namespace and a name.
Key = tuple[str, str]

WATCH_SECONDS = 60
_SLACK_SECONDS = 5
_LONGEST_PAUSE = 5.0


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Head(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""


_read_head, _read_event = msgspec.json.Decoder(_Head).decode, msgspec.json.Decoder(_Event).decode


class Informer(Generic[T]):
    """`items` holds what `read` makes of each object. It is only ever replaced by a whole list.

    `changed` hears of each key with its old and new item; None stands for absence. While `error` is set, or before the
    first list, the informer is not `current`, and what it lacks may well exist.
    """

    def __init__(
        self,
        client: Client,
        resource: Resource,
        read: Callable[[bytes], T],
        changed: Callable[[Key, T | None, T | None], None] = lambda key, old, new: None,
        *,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        deleted: Callable[[Key], None] = lambda key: None,
        scope_of: Callable[[bytes], str] | None = None,
    ) -> None:
        """`deleted` hears only of the deletions that a watch reports, and not of what a list lacks.

        `scope_of` takes the place of the namespace in keys, where that does not tell objects apart.
        """
        self._deleted, self._scope_of = deleted, scope_of
        self.client, self.resource, self._read, self._changed = client, resource, read, changed
        self._namespace, self._labels, self._fields, self._metadata_only = namespace, labels, fields, metadata_only
        self.items: dict[Key, T] = {}
        self.error: KubeError | None = None
        # Also of the objects that were forgotten ahead of the watch, so that its older events do not bring them back.
        self._versions: dict[Key, str] = {}
        self._position = ""
        self._listed = False
        self._listing = asyncio.Lock()
        self._noted_meanwhile: dict[Key, bytes | None] | None = None
        self._watching: asyncio.Timeout | None = None

    @property
    def has_listed(self) -> bool:
        return self._listed

    @property
    def current(self) -> bool:
        return self._listed and self.error is None

    async def refresh(self) -> None:
        """Raises KubeError, and then changes nothing."""
        async with self._listing:
            noted = self._noted_meanwhile = {}
            try:
                fresh, position = await self._list()
            except KubeError as error:
                self.error = error
                raise
            finally:
                self._noted_meanwhile = None
            if self._watching and not self._watching.expired() and _is_later(self._position, position):
                self._watching.reschedule(0)  # The list undoes events that only a new watch will bring again.
            self._position, self._listed, self.error = position, True, None
            for key in [key for key in self._versions if key not in fresh]:
                self._drop(key)
            for key, (version, item) in fresh.items():
                if noted.get(key, b"") is not None or _is_later(version, self._versions.get(key, "0")):
                    self._put(key, version, item)
            for raw in filter(None, noted.values()):
                self.note(raw)

    async def _list(self) -> tuple[dict[Key, tuple[str, T]], str]:
        def read(raw: msgspec.Raw) -> tuple[Key, tuple[str, T]]:
            key, version = self._identify(raw)
            is_known = key in self.items and self._versions[key] == version
            return key, (version, self.items[key] if is_known else self._read(bytes(raw)))

        narrowing = {"labels": self._labels, "fields": self._fields, "metadata_only": self._metadata_only}
        fresh, position = await self.client.read_list(self.resource, self._namespace, read, **narrowing)
        return dict(fresh), position

    def _identify(self, raw: bytes | msgspec.Raw) -> tuple[Key, str]:
        head = decoded(_read_head, bytes(raw)).metadata
        return (self._scope_of(bytes(raw)) if self._scope_of else head.namespace, head.name), head.resource_version

    def note(self, raw: bytes) -> None:
        """Takes in the answer to a read or a write, ahead of the watch. An older state never replaces a newer."""
        key, version = self._identify(raw)
        if self._noted_meanwhile is not None:
            self._noted_meanwhile[key] = raw
        # Up to the watch's position, absence is news too: the object has been deleted since.
        if _is_later(version, self._versions.get(key, self._position)):
            self._put(key, version, self._read(raw))

    def forget(self, key: Key) -> None:
        """Takes in that an object is gone, ahead of the watch."""
        if self._noted_meanwhile is not None:
            self._noted_meanwhile[key] = None
        if key in self.items:
            self._changed(key, self.items.pop(key), None)

    def _drop(self, key: Key) -> None:
        self._versions.pop(key, None)
        if key in self.items:
            self._changed(key, self.items.pop(key), None)

    def _put(self, key: Key, version: str, item: T) -> None:
        old, self.items[key], self._versions[key] = self.items.get(key), item, version
        if old is not item:
            self._changed(key, old, item)

    async def follow(self) -> None:
        """Runs until it is cancelled. After any failure it lists again, which also finds what was deleted meanwhile."""
        pause = 0.1
        while True:
            try:
                if not self.current:
                    await self.refresh()
                started = asyncio.get_running_loop().time()
                await self._watch_until_rewound()
                if asyncio.get_running_loop().time() - started > 1:
                    pause = 0.1
                    continue
            except KubeError as error:
                self.error = error
            except Exception:  # An informer that has stopped following must never pass for current.
                logging.getLogger(__name__).exception("the watch of %s failed", self.resource.plural)
                self.error = KubeError(f"the {self.resource.plural} cannot be read")
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _watch_until_rewound(self) -> None:
        try:
            async with asyncio.timeout(None) as self._watching:
                await self._watch()
        except TimeoutError:
            if not (self._watching and self._watching.expired()):
                raise
        finally:
            self._watching = None

    async def _watch(self) -> None:
        seconds = max(1, round(WATCH_SECONDS * random.uniform(0.7, 1)))
        query = {"watch": "true", "resourceVersion": self._position, "allowWatchBookmarks": "true"}
        query |= {"timeoutSeconds": str(seconds), "labelSelector": self._labels, "fieldSelector": self._fields}
        request = Request(
            "GET",
            self.resource.path(self._namespace),
            {key: value for key, value in query.items() if value},
            accept=accepting(metadata_only=self._metadata_only, kind="PartialObjectMetadata"),
            seconds=seconds + _SLACK_SECONDS,
        )
        async with aclosing(self.client.transport.stream(request)) as lines:
            async for line in lines:
                try:
                    # An event that is taken during a list would be undone by it, and never come again.
                    async with self._listing:
                        self._take(decoded(_read_event, line))
                except msgspec.DecodeError:
                    raise KubeError(f"the watch of {self.resource.plural} is malformed") from None

    def _take(self, event: _Event) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=_Status)
            raise ApiError(status.code, status.reason, status.message)
        key, version = self._identify(event.object)
        if not _is_later(version, self._position):
            return  # A list has overtaken this watch.
        self._position = version
        if event.type == "DELETED" and not _is_later(self._versions.get(key, "0"), version):
            self._deleted(key)
            self._drop(key)
        elif event.type in ("ADDED", "MODIFIED") and _is_later(version, self._versions.get(key, "0")):
            self._put(key, version, self._read(bytes(event.object)))


class Watches:
    """Keeps a changing set of mirrors following."""

    def __init__(self) -> None:
        self._tasks: dict[Informer[Any], asyncio.Task[None]] = {}

    def keep(self, informers: Collection[Informer[Any]]) -> None:
        for informer in [informer for informer in self._tasks if informer not in informers]:
            self._tasks.pop(informer).cancel()
        self._tasks |= {
            informer: asyncio.create_task(informer.follow()) for informer in informers if informer not in self._tasks
        }

    async def close(self) -> None:
        await stop(self._tasks.values())


def _is_later(version: str, than: str) -> bool:
    """Versions that are not numbers, as an extension API may give, count as later whenever they differ."""
    return int(version) > int(than) if version.isdecimal() and than.isdecimal() else version != than
