"""The four ways to read how many slots of a shard are in use."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit

import msgspec

from moorage.kube.client import Client
from moorage.kube.config import Access, Server, User
from moorage.kube.discovery import Resource, discover
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer
from moorage.kube.tasks import stop
from moorage.kube.transport import Request
from moorage.model.api.loads import Load, WebSource
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import dig
from moorage.model.core.units import MAX_COUNT, parse_quantity

_SECONDS = 5
Dial = Callable[[Access], Client]


class Source(Protocol):
    client: Client

    async def read(self) -> int:
        """Raises KubeError, also for a report that is missing, malformed or negative. None of those is zero."""

    async def close(self) -> None: ...


class _Polled:
    def __init__(self, client: Client) -> None:
        self.client = client

    async def close(self) -> None:
        await self.client.transport.close()


class _OfKind(_Polled):
    def __init__(self, client: Client, kind: Resource | tuple[str, str]) -> None:
        super().__init__(client)
        self._kind = kind

    async def _resource(self) -> Resource:
        if not isinstance(self._kind, Resource):
            self._kind = (await discover(self.client.transport)).exact(*self._kind)
        return self._kind


class StatusField(_OfKind):
    def __init__(self, client: Client, kind: Resource | tuple[str, str], namespace: str, name: str, path: str) -> None:
        super().__init__(client, kind)
        self._namespace, self._name, self._path = namespace, name, path

    async def read(self) -> int:
        raw = await self.client.get(await self._resource(), self._namespace, self._name)
        if raw is None:
            raise KubeError(f"the object {self._name} is missing")
        return count_at(raw, self._path)


class Index(_OfKind):
    """The first reading lists the objects' metadata. A watch then keeps the count."""

    def __init__(
        self, client: Client, kind: Resource | tuple[str, str], changed: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(client, kind)
        self._changed = changed
        self._watching: tuple[Informer[bool], asyncio.Task[None]] | None = None

    async def read(self) -> int:
        if self._watching is None:
            resource = await self._resource()
            informer = Informer(
                self.client, resource, bool, lambda *_: self._changed(), metadata_only=True, scope_of=_scope
            )
            await informer.refresh()
            self._watching = self._watching or (informer, asyncio.create_task(informer.follow()))
        else:  # The watch of a frozen server would go on showing its last count.
            informer = self._watching[0]
            await self.client.transport.send(Request("GET", informer.resource.path(), {"limit": "1"}, seconds=_SECONDS))
        if informer.error:
            raise informer.error
        return len(informer.items)

    async def close(self) -> None:
        await stop([self._watching[1]] if self._watching else [])
        await super().close()


def _scope(raw: bytes) -> str:
    """A kcp shard lists objects of many logical clusters, and every LogicalCluster is named "cluster"."""
    metadata = dig(msgspec.json.decode(raw), "/metadata") or {}
    return f"{(metadata.get('annotations') or {}).get('kcp.io/cluster', '')}/{metadata.get('namespace', '')}"


class Endpoint(_Polled):
    def __init__(self, client: Client, request: Request, path: str) -> None:
        super().__init__(client)
        self._request, self._path = request, path

    async def read(self) -> int:
        return count_at(await self.client.transport.send(self._request), self._path)


class Metric(_Polled):
    def __init__(self, client: Client, request: Request, name: str, labels: Mapping[str, str]) -> None:
        super().__init__(client)
        self._request, self._name, self._labels = request._replace(accept="text/plain"), name, labels

    async def read(self) -> int:
        from prometheus_client.parser import text_string_to_metric_families

        page = (await self.client.transport.send(self._request)).decode(errors="replace")
        lines = "".join(f"{line}\n" for line in page.splitlines() if line.startswith(self._name))
        try:
            samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
        except (ValueError, IndexError):
            raise KubeError(f"the metric {self._name} is malformed") from None
        values = [s.value for s in samples if s.name == self._name and self._labels.items() <= s.labels.items()]
        if not values:
            raise KubeError(f"the metric {self._name} is missing")
        return sum(_whole(value) for value in values)


def count_at(answer: bytes, pointer: str) -> int:
    try:
        value: Any = msgspec.json.decode(answer)
    except msgspec.DecodeError:
        raise KubeError("the report is not JSON") from None
    if (value := dig(value, pointer) if isinstance(value, dict | list) else value) is None:
        raise KubeError(f"the report has nothing at {pointer}")
    if isinstance(value, str):
        with suppress(FieldError):
            value = -1 if value.startswith("-") else parse_quantity(value) / 1000
    return _whole(value)


def _whole(value: object) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not (value <= MAX_COUNT and math.isfinite(value))
    ):
        raise KubeError("the report is not a count")
    if value < 0:
        raise KubeError("the report is negative")
    return math.ceil(value)


def source_of(load: Load, client: Client) -> Source:
    """Raises KubeError."""
    if field := load.status:
        if (field.api_version, field.kind) == ("v1", "Secret"):  # The count is shown to those who may not read it.
            raise KubeError("a load is not read from a Secret. Publish it in another kind of object")
        return StatusField(client, (field.api_version, field.kind), field.namespace, field.name, field.path)
    if index := load.index:
        return Index(client, (index.api_version, index.kind))
    if metric := load.metrics:
        return Metric(client, _request(metric.url), metric.metric, metric.labels)
    assert load.endpoint
    return Endpoint(client, _request(load.endpoint.url), load.endpoint.path)


def access_from_files(source: WebSource) -> Access:
    """For a Shard that the administrator gave as a file, and which may name any other."""
    if source.secret_ref:
        raise KubeError("only the controller reads a secretRef. In a file, use tls, token or tokenFile")
    tls = source.tls
    user = User(token=source.token, token_file=source.token_file, client_certificate=tls.cert, client_key=tls.key)
    return Access("its load", Server(origin_of(source.url), certificate_authority=tls.ca), user)


def origin_of(address: str) -> str:
    url = _split(address)
    return f"{url.scheme}://{url.netloc}"


def _request(address: str) -> Request:
    url = _split(address)
    path = quote(url.path or "/", safe="/%:@!$&'()*+,;=", errors="replace")
    return Request("GET", path, dict(parse_qsl(url.query)), seconds=_SECONDS)


def _split(address: str) -> SplitResult:
    try:
        return urlsplit(address)
    except ValueError:
        raise KubeError("its address is not a URL") from None
