"""The process that stands in for one cluster's machines: `python -m moorage.sandbox.simulator DIR CLUSTER`."""

import asyncio
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from moorage.kube.client import Client, Version
from moorage.kube.config import Kubeconfig
from moorage.kube.discovery import CONFIG_MAPS, NODES, PODS
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer, Key
from moorage.kube.tasks import together
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Json
from moorage.sandbox.autoscaler import Autoscaler, Pod
from moorage.sandbox.kubelet import CLAIMS, Kubelet
from moorage.sandbox.layout import Plane, Settings, home_of, read_description
from moorage.sandbox.machines import node_body
from moorage.sources.yaml_writer import write_documents

_SCAN_SECONDS = 0.25
_REPORT_SECONDS = 60


def _read(raw: bytes) -> Json:
    body: Json = msgspec.json.decode(raw)
    body["metadata"].pop("managedFields", None)
    return body


class Simulator:
    def __init__(self, client: Client, plane: Plane, settings: Settings) -> None:
        self._client, self._kubelet, self._autoscaler = (
            client,
            Kubelet(client, settings.pull_delay),
            Autoscaler(plane.groups, settings),
        )
        self._pods = Informer(client, PODS, _read, self._pod_changed)
        self._nodes = Informer(client, NODES, _read, self._node_changed)
        self._claims = Informer(client, CLAIMS, _read, lambda key, old, new: self._kubelet.claim_changed(new))
        self._published: tuple[str, float] = ("", 0)
        self._demands: dict[Key, Pod] = {}

    def _pod_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        self._kubelet.pod_changed(old, new)
        self._demands.pop(key, None)
        if new and new["status"].get("phase") not in ("Succeeded", "Failed"):
            with suppress(FieldError, InvalidFieldsError):
                self._demands[key] = Pod.of(new)

    def _node_changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        if new is None:
            self._kubelet.node_lost(
                key[1], [pod for pod in self._pods.items.values() if pod["spec"].get("nodeName") == key[1]]
            )

    async def run(self) -> None:
        await together([self._pods.follow(), self._nodes.follow(), self._claims.follow(), self._scale()])

    async def _scale(self) -> None:
        while True:
            await asyncio.sleep(_SCAN_SECONDS)
            if not (self._pods.current and self._nodes.current):
                continue
            nodes = {name: node for (_, name), node in self._nodes.items.items()}
            pods, now = list(self._demands.values()), time.monotonic()
            with suppress(KubeError):
                for group, name in self._autoscaler.due(nodes, pods, now):
                    self._nodes.note(await self._client.create(NODES, node_body(group, name)))
                for node in self._autoscaler.idle(nodes, pods, now):
                    await self._client.delete(NODES, "", node["metadata"]["name"], Version(node["metadata"]["uid"]))
                await self._publish(self._autoscaler.status(nodes), now)

    async def _publish(self, status: Json, now: float) -> None:
        text = write_documents([status])
        if not status["nodeGroups"] or (text == self._published[0] and now < self._published[1] + _REPORT_SECONDS):
            return
        metadata = {"name": "cluster-autoscaler-status", "namespace": "kube-system"}
        data = {"status": f"time: {time.strftime('%Y-%m-%d %H:%M:%S +0000 UTC', time.gmtime())}\n{text}"}
        await self._client.impose(
            CONFIG_MAPS, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        )
        self._published = text, now


async def main(folder: Path, name: str) -> None:
    description = read_description(folder)
    plane = next(plane for plane in description.planes if plane.name == name)
    async with Client.to(Kubeconfig.load(home_of(folder, plane) / "kubeconfig").access(), manager="sandbox") as client:
        await Simulator(client, plane, description.settings).run()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
