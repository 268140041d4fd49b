"""Members in memory with real agents, and a hub in memory that counts what it serves. For pulling.py."""

import asyncio
import sys
import time
from bisect import bisect_right
from collections import Counter
from contextlib import aclosing, suppress
from pathlib import Path

from aiohttp import web
from msgspec.json import encode

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builders import ZONE, container, thing
from simulation.server import HUB, MEMBER, Server, selects

from moorage.fleet.pull.agent import Agent
from moorage.hub.kinds import OWN_KINDS
from moorage.kube.client import Client
from moorage.kube.errors import ApiError
from moorage.kube.transport import Request

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class QuickServer(Server):
    """It wakes only the watches of the namespace that has changed, and keeps only recent events."""

    def __init__(self, name, resources):
        super().__init__(name, resources, time.time)
        self._recent, self._watchers = {}, {}
        self.stored = lambda plural, old, new: None
        for namespace in ("default", "kube-system", "moorage-system"):
            self.add(thing("Namespace", namespace, api="v1"))

    def add(self, body):
        plural = next(plural for plural, resource in self.resources.items() if resource.kind == body["kind"])
        return self.write(
            plural, self.get(plural, body["metadata"].get("namespace", ""), body["metadata"]["name"]), body
        )

    def store(self, plural, old, new):
        stamped = super().store(plural, old, new)
        self.log[plural].clear()
        for key in {(plural, ""), (plural, stamped["metadata"].get("namespace", ""))}:
            if key in self._recent:
                kind = "DELETED" if not new else "MODIFIED" if old else "ADDED"
                self._recent[key].append((self.version, kind, stamped))
                self._watchers.pop(key, asyncio.Event()).set()
        self.stored(plural, old, new and stamped)
        return stamped

    def _list(self, plural, namespace, selector, as_of):
        self._recent.setdefault((plural, namespace), [])
        found = self.objects[plural].items()
        items = [body for key, body in found if namespace in ("", key[0]) and selects(selector, body)]
        return {"metadata": {"resourceVersion": str(self.version)}, "items": items}

    async def events(self, request):
        key, since = self.route(request.path)[:2], int(request.query["resourceVersion"])
        recent, selector = self._recent[key], request.query.get("labelSelector", "")
        while True:
            start = bisect_right(recent, since, key=lambda event: event[0])
            if start == len(recent):
                del recent[:-2000]
                await self._watchers.setdefault(key, asyncio.Event()).wait()
                continue
            for since, kind, body in recent[start:]:  # noqa: B007
                if selects(selector, body):
                    yield encode({"type": kind, "object": body})


class Direct:
    """A transport to a server in this process. `counts` gathers requests and bytes by verb and resource."""

    def __init__(self, server, counts=None):
        self._server, self._counts = server, Counter() if counts is None else counts

    def _count(self, request, verb, size):
        with suppress(ApiError, IndexError):
            plural, _, name, _ = self._server.route(request.path)
            self._counts[("LIST" if verb == "GET" and not name else verb, plural)] += bool(verb)
        self._counts["bytes"] += size

    async def send(self, request):
        await asyncio.sleep(0)
        answer = self._server.handle(request)
        self._count(request, request.method, len(request.body or b"") + len(answer))
        return answer

    async def stream(self, request):
        self._count(request, "WATCH", 0)
        deadline = asyncio.get_running_loop().time() + int(request.query["timeoutSeconds"])
        with suppress(TimeoutError):
            async with aclosing(self._server.events(request)) as events:
                while True:
                    async with asyncio.timeout_at(deadline):
                        line = await anext(events)
                    self._counts["bytes"] += len(line)
                    yield line

    async def close(self):
        pass


def new_hub():
    hub = QuickServer("hub", HUB)
    for own in OWN_KINDS.values():
        hub.add(thing("CustomResourceDefinition", f"{own.resource.plural}.moorage.dev", api="apiextensions.k8s.io/v1"))
    return hub


async def serve(transport):
    """Over HTTP on loopback, for a program in another process. Gives the address."""

    async def answer(asked):
        request = Request(asked.method, asked.path, dict(asked.query), await asked.read(), asked.content_type)
        try:
            if "watch" not in asked.query:
                return web.Response(body=await transport.send(request))
        except ApiError as error:
            return web.Response(status=error.status, body=encode({"reason": error.reason, "message": str(error)}))
        response = web.StreamResponse()
        with suppress(ConnectionError):
            await response.prepare(asked)
            async for line in transport.stream(request):
                await response.write(line + b"\n")
        return response

    app = web.Application(client_max_size=2**22)
    app.router.add_route("*", "/{path:.*}", answer)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}"


def pod(name, owner, node, spec, namespace, labels):
    body = thing("Pod", name, spec | {"nodeName": node}, "v1", namespace=namespace, labels=labels, status=READY)
    body["metadata"]["ownerReferences"] = [dict(zip(("kind", "name"), owner.split("/"), strict=True))]
    return body


def new_member(name, nodes):
    """Each node runs a DaemonSet's pod. A Deployment's pods are ready at once."""
    server, daemon = QuickServer(name, MEMBER), {"containers": [container("100m")]}
    status = {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}, "conditions": READY["conditions"]}
    for number in range(nodes):
        node = f"ip-10-{hash(name) % 256}-{number // 7}-{number * 37 % 256}.example.internal"
        labels = {ZONE: f"zone-{number % 3}", "node.kubernetes.io/instance-type": "m", "kubernetes.io/hostname": node}
        server.add(thing("Node", node, {}, "v1", labels=labels, status=status))
        server.add(pod(f"logs-{number}", "DaemonSet/logs", node, daemon, "kube-system", {"app": "logs"}))
    names = [key[1] for key in server.objects["nodes"]]

    def run_pods(key):
        new, plural = server.get("deployments", *key), "deployments"
        if not new or new.get("status", {}).get("observedGeneration") == new["metadata"]["generation"]:
            return
        metadata, count, template = new["metadata"], new["spec"]["replicas"], new["spec"]["template"]
        labels, stem = template["metadata"]["labels"] | {"pod-template-hash": "h"}, f"{metadata['name']}-h"
        for number in range(count):
            node = names[server.version % nodes]
            server.add(
                pod(f"{stem}-{number}", f"ReplicaSet/{stem}", node, template["spec"], metadata["namespace"], labels)
            )
        counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), count)
        server.write(plural, new, new | {"status": counts | {"observedGeneration": metadata["generation"]}})

    def stored(plural, old, new):
        if plural == "deployments" and new:
            asyncio.get_running_loop().call_soon(run_pods, (new["metadata"]["namespace"], new["metadata"]["name"]))

    server.stored = stored
    return server


def start_agent(name, hub, member):
    return asyncio.create_task(Agent(name, hub, lambda: Client(Direct(member)), time.time).run())
