"""`moorage agent`: counts a shard's objects, and serves the count."""

import asyncio
import logging
from typing import NamedTuple

import msgspec
from aiohttp import web

from moorage.fleet.shards.load_sources import Index
from moorage.kube.client import Client, Version
from moorage.kube.discovery import discover
from moorage.kube.errors import KubeError
from moorage.kube.tasks import until
from moorage.model.core.objects import dig, with_value

_RECHECK_SECONDS = 60


class Field(NamedTuple):
    """A field in the status of one object."""

    api_version: str
    kind: str
    namespace: str
    name: str
    path: str


class Agent:
    def __init__(self, client: Client, api_version: str, kind: str) -> None:
        self._wake = asyncio.Event()
        self.index = Index(client, (api_version, kind), self._wake.set)

    def application(self) -> web.Application:
        async def count() -> int:
            try:
                return await self.index.read()
            except KubeError as error:
                raise web.HTTPServiceUnavailable(text=f"the count is not known: {error}\n") from None

        async def as_json(request: web.Request) -> web.Response:
            return web.json_response({"count": await count()})

        async def as_metric(request: web.Request) -> web.Response:
            return web.Response(text=f"# TYPE moorage_shard_objects gauge\nmoorage_shard_objects {await count()}\n")

        app = web.Application()
        app.add_routes([web.get("/count", as_json), web.get("/metrics", as_metric)])
        return app

    async def publish(self, client: Client, field: Field, pause: float) -> None:
        """Writes at most once in `pause` seconds, and only what differs."""
        while True:
            try:
                resource = (await discover(client.transport)).exact(field.api_version, field.kind)
                while True:
                    text, raw = str(await self.index.read()), await client.get(resource, field.namespace, field.name)
                    if str(dig(msgspec.json.decode(raw or b"{}"), field.path)) != text:
                        await client.merge(
                            resource, field.namespace, field.name, with_value({}, field.path, text), Version(), "status"
                        )
                    await asyncio.sleep(pause)
                    await until(self._wake, _RECHECK_SECONDS)
            except KubeError as error:
                logging.getLogger(__name__).warning("cannot publish the count: %s", error)
                await asyncio.sleep(pause)
