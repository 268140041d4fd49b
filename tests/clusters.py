"""A sandbox's clusters, for tests that are not asynchronous."""

import asyncio
import json
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

from moorage.kube.client import Client, Version
from moorage.kube.config import Kubeconfig
from moorage.kube.discovery import Resource, discover
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.http import HttpTransport
from moorage.kube.informer import Informer
from moorage.model.core.objects import dig

_LOOP = asyncio.new_event_loop()
threading.Thread(target=_LOOP.run_forever, daemon=True).start()


def run(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _LOOP).result()


def eventually(condition, seconds=60):
    """Returns the first true result."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(KubeError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


class _Unwatched(HttpTransport):
    """Tests that tap HttpTransport must not see their own requests."""

    send = HttpTransport.send


class Api:
    def __init__(self, kubeconfig, context, namespace="default"):
        self.access = Kubeconfig.load(kubeconfig).access(context)
        self.client = Client(_Unwatched(self.access), manager="kubectl")
        self.namespace, self._resources = namespace, {}

    def close(self):
        run(self.client.transport.close())

    def resource(self, kind) -> Resource:
        if kind not in self._resources:
            found = reversed(run(discover(self.client.transport)).preferred.values())
            self._resources = {resource.kind: resource for resource in found}
        return self._resources[kind]

    def serves(self, kind):
        with suppress(KeyError):
            return self.resource(kind)

    def get(self, kind, name, namespace=None):
        raw = run(self.client.get(self.resource(kind), namespace or self.namespace, name))
        return raw and json.loads(raw)

    def list(self, kind, namespace=None, **narrowing):
        namespace = self.namespace if namespace is None else namespace
        return [json.loads(raw) for raw in run(self.client.list(self.resource(kind), namespace, **narrowing))]

    def names(self, kind, namespace=None, **narrowing):
        return sorted(body["metadata"]["name"] for body in self.list(kind, namespace, **narrowing))

    def create(self, *bodies):
        async def create_all():
            return await asyncio.gather(*(self.client.create(resource, body) for resource, body in prepared))

        prepared = [(self.resource(body["kind"]), self._placed(body)) for body in bodies]
        return json.loads(run(create_all())[-1])

    def _placed(self, body):
        is_namespaced = self.resource(body["kind"]).namespaced
        return body | {"metadata": {"namespace": self.namespace} | body["metadata"]} if is_namespaced else body

    def patch(self, kind, name, patch, part="", namespace=None):
        merging = self.client.merge(self.resource(kind), namespace or self.namespace, name, patch, Version(), part)
        return json.loads(run(merging))

    def delete(self, kind, name, namespace=None, **options):
        if body := self.get(kind, name, namespace):
            version = Version(body["metadata"]["uid"])
            run(self.client.delete(self.resource(kind), namespace or self.namespace, name, version, **options))

    def enter(self):
        """Makes its namespace, and waits until that takes pods."""
        with suppress(ApiError):
            self.create({"kind": "Namespace", "metadata": {"name": self.namespace}})
        eventually(lambda: self.get("ServiceAccount", "default"))

    def replicas(self, name="web", kind="Deployment"):
        return dig(self.get(kind, name), "/spec/replicas")

    def pods(self, namespace=None, **narrowing):
        return [pod for pod in self.list("Pod", namespace, **narrowing) if "deletionTimestamp" not in pod["metadata"]]

    def ready(self, namespace=None, **narrowing):
        return [pod for pod in self.pods(namespace, **narrowing) if is_ready(pod)]

    @contextmanager
    def watching(self, kind, changed, namespace=None):
        """Calls `changed` with all objects of the kind, at the start and after each change."""

        def tell(*_):
            if mirror.current and is_started:
                changed(list(mirror.items.values()))

        is_started = False
        mirror = Informer(self.client, self.resource(kind), json.loads, tell, namespace=namespace or self.namespace)
        run(mirror.refresh())
        is_started = True
        tell()
        following = asyncio.run_coroutine_threadsafe(mirror.follow(), _LOOP)
        try:
            yield
        finally:
            following.cancel()


def is_ready(pod):
    conditions = dig(pod, "/status/conditions") or ()
    return "deletionTimestamp" not in pod["metadata"] and any(
        (condition["type"], condition["status"]) == ("Ready", "True") for condition in conditions
    )


@contextmanager
def ready_counts(fleet):
    """Every count of ready pods, over both clusters, that the block goes through."""
    counts, latest = [], {}

    def note(api, pods):
        latest[api] = sum(map(is_ready, pods))
        if len(latest) == 2:
            counts.append(sum(latest.values()))

    with ExitStack() as stack:
        for api in (fleet.a, fleet.b):
            stack.enter_context(api.watching("Pod", lambda pods, api=api: note(api, pods)))
        yield counts
