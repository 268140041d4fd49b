"""The verbs of the API. Answers are bytes, for the caller to decode into as narrow a Struct as will do."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar

import msgspec

from moorage.kube.config import Access
from moorage.kube.decoding import decoded
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.transport import ANY, JSON, Request, Transport

PAGE = 500
PROBE_SECONDS = 5.0
# No object has this resourceVersion, so an apply that carries it can only create.
_ABSENT = "1"
_APPLY = "application/apply-patch+yaml"
# JSON allows these characters bare. YAML refuses them, or takes them for line breaks.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
Body = Mapping[str, Any]
T = TypeVar("T")


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    more: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    """Both fields are required, so that an answer of another form never reads as an empty list."""

    metadata: _ListMetadata
    items: list[msgspec.Raw] | None


class Version(msgspec.Struct, frozen=True, rename="camel"):
    """The state of an object that a write is meant for."""

    uid: str = ""
    resource_version: str = ""


def accepting(*, metadata_only: bool, kind: str) -> str:
    return f"{JSON};as={kind};g=meta.k8s.io;v=v1,{JSON}" if metadata_only else JSON


class Client:
    """Raises KubeError."""

    def __init__(self, transport: Transport, *, manager: str = "moorage") -> None:
        self.transport, self._manager = transport, manager

    @classmethod
    def to(cls, access: Access, *, manager: str = "moorage") -> Self:
        from moorage.kube.http import HttpTransport  # Importing aiohttp takes as long as a small plan.

        return cls(HttpTransport(access), manager=manager)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        await self.transport.close()

    async def probe(self, seconds: float = PROBE_SECONDS) -> None:
        await self.transport.send(Request("GET", "/readyz", accept=ANY, seconds=seconds))

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        is_paged: bool = True,
    ) -> AsyncIterator[Page]:
        """Together the pages are one consistent list. If one fails, so does the whole."""
        accept, more = accepting(metadata_only=metadata_only, kind="PartialObjectMetadataList"), ""
        while True:
            query = {
                "limit": str(PAGE) if is_paged else "",
                "labelSelector": labels,
                "fieldSelector": fields,
                "continue": more,
            }
            request = Request("GET", resource.path(namespace), {k: v for k, v in query.items() if v}, accept=accept)
            try:
                page = decoded(partial(msgspec.json.decode, type=Page), await self.transport.send(request))
            except msgspec.DecodeError:
                raise KubeError(f"the list of {resource.plural} is cut short or malformed") from None
            yield page
            if not (more := page.metadata.more):
                return

    async def read_list(
        self, resource: Resource, namespace: str, read: Callable[[msgspec.Raw], T], **narrowing: Any
    ) -> tuple[list[T], str]:
        """What `read` makes of each object of one consistent list, and that list's resourceVersion."""

        async def attempt(*, is_paged: bool) -> tuple[list[T], str]:
            items, version = list[T](), ""
            async for page in self.pages(resource, namespace, is_paged=is_paged, **narrowing):
                items += map(read, page.items or ())
                version = page.metadata.resource_version
            return items, version

        try:
            return await attempt(is_paged=True)
        except ApiError as error:
            if error.status != 410:
                raise
        # The list was compacted away between two pages. As in client-go, the next is in one piece, so it cannot be.
        return await attempt(is_paged=False)

    async def list(self, resource: Resource, namespace: str = "", **narrowing: Any) -> list[bytes]:
        return (await self.read_list(resource, namespace, bytes, **narrowing))[0]

    async def get(self, resource: Resource, namespace: str, name: str) -> bytes | None:
        try:
            return await self.transport.send(Request("GET", resource.path(namespace, name)))
        except ApiError as error:
            if error.reason != "NotFound":  # A bare 404 may be a proxy's.
                raise
            return None

    async def create(self, resource: Resource, body: Body, *, dry_run: bool = False) -> bytes:
        path = resource.path(body.get("metadata", {}).get("namespace", ""))
        return await self._write("POST", path, body, JSON, **{"dryRun": "All"} if dry_run else {})

    async def replace(self, resource: Resource, body: Body, part: str = "") -> bytes:
        path = resource.path(body["metadata"].get("namespace", ""), body["metadata"]["name"], part)
        return await self._write("PUT", path, body, JSON)

    async def apply(self, resource: Resource, body: Body, over: Version | None) -> bytes:
        """Server-side apply, `over` the version that the caller saw, or None if it saw no object. Else a 409."""
        expected = {"resourceVersion": _ABSENT} if over is None else _fields_of(over)
        path = resource.path(body["metadata"].get("namespace", ""), body["metadata"]["name"])
        guarded = {**body, "metadata": body["metadata"] | expected}
        return await self._write("PATCH", path, guarded, _APPLY, force="true")

    async def impose(self, resource: Resource, body: Body, *, dry_run: bool = False) -> bytes:
        """Server-side apply over whatever is there."""
        path = resource.path(body["metadata"].get("namespace", ""), body["metadata"]["name"])
        return await self._write("PATCH", path, body, _APPLY, force="true", **{"dryRun": "All"} if dry_run else {})

    async def merge(
        self, resource: Resource, namespace: str, name: str, patch: Body, over: Version, part: str = ""
    ) -> bytes:
        guarded = {**patch, "metadata": patch.get("metadata", {}) | _fields_of(over)}
        return await self._write("PATCH", resource.path(namespace, name, part), guarded, "application/merge-patch+json")

    async def delete(self, resource: Resource, namespace: str, name: str, over: Version, **options: object) -> None:
        """There is no deleting by name alone."""
        if not over.uid:
            raise ValueError("a deletion needs a UID")
        body = msgspec.json.encode({"preconditions": _fields_of(over), **options})
        try:
            await self.transport.send(Request("DELETE", resource.path(namespace, name), body=body))
        except ApiError as error:
            if error.reason != "NotFound":
                raise

    async def _write(self, method: str, path: str, body: Body, content_type: str, **query: str) -> bytes:
        query["fieldManager"] = self._manager
        encoded = msgspec.json.encode(body)
        if content_type == _APPLY:
            encoded = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded.decode()).encode()
        return await self.transport.send(Request(method, path, query, encoded, content_type))


def _fields_of(version: Version) -> dict[str, str]:
    return {key: value for key, value in msgspec.to_builtins(version).items() if value}
