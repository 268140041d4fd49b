"""Puts what Moorage installs on a cluster."""

import asyncio
from collections.abc import Sequence

from moorage.kube.client import Client
from moorage.kube.discovery import discover
from moorage.kube.errors import KubeError
from moorage.model.core.objects import Json

MANAGER = "moorage-install"
_SERVING_SECONDS = 30


async def apply_objects(client: Client, objects: Sequence[Json]) -> None:
    """In order, and until the kinds that they define are served. Raises KubeError."""
    served = await discover(client.transport)
    resources = [served.exact(body["apiVersion"], body["kind"]) for body in objects]
    for resource, body in zip(resources, objects, strict=True):
        await client.impose(resource, body)
    specs = (body["spec"] for body in objects if body["kind"] == "CustomResourceDefinition")
    defined = {(spec["group"], spec["names"]["kind"]) for spec in specs}
    for _ in range(_SERVING_SECONDS * 5):
        if defined <= (await discover(client.transport)).preferred.keys():
            return
        await asyncio.sleep(0.2)
    raise KubeError(f"the new kinds are not served after {_SERVING_SECONDS}s")
