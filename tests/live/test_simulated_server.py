"""The simulation's API server answers one script as the real one does."""

import asyncio
import json

from builders import config_map, deployment, thing
from clusters import run
from simulation.server import MEMBER, Server

from moorage.delivery.copies import read_copy
from moorage.delivery.differences import owns
from moorage.kube.client import Client, Version
from moorage.kube.discovery import discover
from moorage.kube.errors import ApiError
from moorage.kube.informer import Informer


class Direct:
    def __init__(self, server):
        self.server, self.stream = server, server.events

    async def send(self, request):
        return self.server.handle(request)


async def script(client, namespace):
    served, told, heard, seen = await discover(client.transport), [], [], {}
    maps, deployments = served.find("", "ConfigMap"), served.find("apps", "Deployment")

    async def step(write):
        try:
            raw = await write
        except ApiError as error:
            told.append("refused" if error.status in (409, 422) else error.status)
            return
        if raw:
            body = json.loads(raw)
            copy, metadata = read_copy(body["apiVersion"], body["kind"], raw), body["metadata"]
            is_new = seen.get("now") != (version := Version(copy.uid, copy.resource_version))
            seen["before"], seen["now"] = seen.get("now"), version
            facts = (
                body.get("data"),
                metadata.get("generation"),
                (body.get("spec", {}).get("replicas"), owns(copy, "/spec/replicas")),
                copy.is_deleting,
                owns(copy, "/data/k"),
                bool(body.get("status", {}).get("replicas")),
            )
            told.append((is_new, *facts))

    conf, web = config_map(namespace=namespace, labels={"mine": "1"}), deployment(namespace=namespace)
    await step(client.apply(maps, conf, None))
    await client.create(served.find("", "Namespace"), thing("Namespace", namespace, api="v1"))
    mirror = Informer(
        client,
        maps,
        bytes,
        lambda key, old, new: heard.append((bool(old), bool(new))),
        namespace=namespace,
        labels="mine=1",
    )
    await mirror.refresh()
    following = asyncio.create_task(mirror.follow())
    await step(client.apply(maps, conf, None))
    await step(client.apply(maps, conf, None))
    await step(client.create(maps, conf))
    await step(client.apply(maps, conf, seen["now"]))
    await step(client.merge(maps, namespace, "conf", {"data": {"k": "theirs", "more": "1"}}, seen["now"]))
    await step(client.apply(maps, conf, seen["before"]))
    await step(client.apply(maps, conf, seen["now"]))
    await step(client.apply(maps, conf | {"data": {"other": "1"}}, seen["now"]))
    await step(client.merge(maps, namespace, "conf", {"metadata": {"labels": {"mine": None}}}, seen["now"]))
    await step(client.delete(maps, namespace, "conf", seen["before"]))
    await step(client.delete(maps, namespace, "conf", Version("another")))
    await step(client.delete(maps, namespace, "conf", seen["now"]))
    await step(client.apply(maps, conf, seen["now"]))
    await step(client.merge(maps, namespace, "conf", {}, seen["now"]))
    await step(client.apply(deployments, web, None))
    await step(client.replace(deployments, web | {"status": {"replicas": 1}}, "status"))
    await step(client.merge(deployments, namespace, "web", {"metadata": {"annotations": {"a": "1"}}}, seen["now"]))
    await step(client.merge(deployments, namespace, "web", {"metadata": {"labels": {"a": "1"}}}, seen["now"]))
    await step(client.replace(deployments, deployment(replicas=2, namespace=namespace)))
    await step(client.apply(deployments, deployment("plain", None, namespace=namespace), None))
    await step(client.apply(maps, conf, None))
    while not mirror.items or len(heard) < 6:
        await asyncio.sleep(0.01)
    following.cancel()
    return told, heard


def test_it_answers_as_the_real_server_does(fleet):
    simulated = run(asyncio.wait_for(script(Client(Direct(Server("s", MEMBER))), fleet.namespace), 30))
    assert simulated == run(asyncio.wait_for(script(Client(fleet.hub.client.transport), fleet.namespace), 30))
