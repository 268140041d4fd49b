"""What kubelets and a volume provisioner would report. No container runs."""

import asyncio
import time
from contextlib import suppress

from moorage.kube.client import Client, Version
from moorage.kube.discovery import PODS, Resource
from moorage.kube.errors import ApiError, KubeError
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.core.units import format_time, parse_duration
from moorage.sandbox.provisioner import provision, selected_node

CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
_NEVER = float("inf")
_JOB_SECONDS = 2
_FAILURES = ("ImagePullBackOff", "CrashLoopBackOff", "OOMKilled")
_MOST_RESTARTS = 5


def seconds_of(pod: Json, name: str, default: float = 0) -> float:
    """A pod's annotations `ready-after`, `run-for`, `fail-after` and `stop-after`: a duration, or never."""
    given = (pod["metadata"].get("annotations") or {}).get(f"sandbox.moorage.dev/{name}")
    with suppress(FieldError):
        return default if given is None else _NEVER if given == "never" else parse_duration(given)
    return default


def failure_of(pod: Json) -> str:
    """By the annotation `fail-with`, or by an image's tag, so that a change of image alone can go wrong."""
    tags = (str(container.get("image")).rpartition(":")[2] for container in pod["spec"]["containers"])
    given = (pod["metadata"].get("annotations") or {}).get("sandbox.moorage.dev/fail-with")
    return next((reason for word in (given, *tags) for reason in _FAILURES if str(word).lower() == reason.lower()), "")


class Kubelet:
    def __init__(self, client: Client, pull_delay: float) -> None:
        self._client, self._pull_delay = client, pull_delay
        # When each node has, or will have, each image of an init container.
        self._pulled: dict[str, dict[str, float]] = {}
        self._tasks: dict[str, tuple[str, asyncio.Task[None]]] = {}

    def pod_changed(self, old: Json | None, pod: Json | None) -> None:
        if old and (not pod or pod["metadata"]["uid"] != old["metadata"]["uid"]):
            self._switch(old["metadata"]["uid"], "", old)
        if pod and pod["spec"].get("nodeName"):
            self._switch(pod["metadata"]["uid"], "stop" if "deletionTimestamp" in pod["metadata"] else "run", pod)

    def node_lost(self, name: str, pods: list[Json]) -> None:
        self._pulled.pop(name, None)
        for pod in pods:
            self._switch(pod["metadata"]["uid"], "vanish", pod)

    def claim_changed(self, claim: Json | None) -> None:
        if claim and not claim["spec"].get("volumeName"):
            self._switch(claim["metadata"]["uid"] + selected_node(claim), "provision", claim)

    def _switch(self, uid: str, duty: str, body: Json) -> None:
        current, task = self._tasks.get(uid, ("", None))
        if duty != current:
            if task:
                task.cancel()
                del self._tasks[uid]
            if duty:
                self._tasks[uid] = duty, asyncio.create_task(self._persist(duty, body))

    async def _persist(self, duty: str, body: Json) -> None:
        while True:
            try:
                if duty == "run":
                    return await self._run(body)
                if duty == "provision":
                    return await provision(self._client, body)
                return await self._stop(body, seconds_of(body, "stop-after") if duty == "stop" else 0)
            except KubeError as error:
                if isinstance(error, ApiError) and error.status in (404, 409, 422):
                    return None
                await asyncio.sleep(0.5)

    async def _run(self, pod: Json) -> None:
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            return
        if reason := failure_of(pod):
            await self._fail(pod, reason)
            return
        if not any(c["type"] == "Ready" and c["status"] == "True" for c in dig_maps(pod, "/status/conditions/*")):
            await self._pull(pod)
            if delay := seconds_of(pod, "ready-after"):
                await self._report(pod, "Running", ready=False)
                await asyncio.sleep(delay)
            await self._report(pod, "Running", ready=True)
        if (lifetime := seconds_of(pod, "fail-after", _NEVER)) < _NEVER:
            await asyncio.sleep(lifetime)
            await self._report(pod, "Failed", ready=False)
            return
        of_job = dig(pod, "/metadata/ownerReferences/0/kind") == "Job"
        if (lifetime := seconds_of(pod, "run-for", _JOB_SECONDS if of_job else _NEVER)) < _NEVER:
            await asyncio.sleep(lifetime)
            await self._report(pod, "Succeeded", ready=False)

    async def _fail(self, pod: Json, reason: str) -> None:
        """A container that crashes is started again every second, where a kubelet would back off for longer."""
        if reason == "ImagePullBackOff":
            waiting = {"reason": reason, "message": f'Back-off pulling image "{pod["spec"]["containers"][0]["image"]}"'}
            await self._report(pod, "Pending", ready=False, state={"waiting": waiting})
            return
        ended = {"reason": reason, "exitCode": 137} if reason == "OOMKilled" else {"reason": "Error", "exitCode": 1}
        for restarts in range(1, _MOST_RESTARTS + 1):
            crashing = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ended}}
            await self._report(pod, "Running", ready=False, restartCount=restarts, **crashing)
            await asyncio.sleep(1)

    async def _pull(self, pod: Json) -> None:
        pulled, now = self._pulled.setdefault(pod["spec"]["nodeName"], {}), time.monotonic()
        for container in pod["spec"].get("initContainers", ()) if self._pull_delay else ():
            await asyncio.sleep(pulled.setdefault(container["image"], now + self._pull_delay) - time.monotonic())

    async def _stop(self, pod: Json, delay: float) -> None:
        metadata = pod["metadata"]
        await asyncio.sleep(min(delay, metadata.get("deletionGracePeriodSeconds", 0)))
        if metadata.get("finalizers") and pod["status"].get("phase") != "Succeeded":
            await self._report(pod, "Failed", ready=False)
        version = Version(metadata["uid"])
        await self._client.delete(PODS, metadata["namespace"], metadata["name"], version, gracePeriodSeconds=0)

    async def _report(self, pod: Json, phase: str, *, ready: bool, **of_containers: object) -> None:
        metadata, now = pod["metadata"], format_time(int(time.time()))
        facts = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
        since = {c["type"]: c.get("lastTransitionTime") for c in dig_maps(pod, "/status/conditions/*")}
        times = dict.fromkeys(facts, now) | {"PodScheduled": since.get("PodScheduled") or now}
        state = (
            {"running": {"startedAt": now}}
            if phase == "Running"
            else {"terminated": {"exitCode": int(phase == "Failed")}}
        )
        status = {
            "phase": phase,
            "startTime": now,
            "conditions": [{"type": k, "status": str(v), "lastTransitionTime": times[k]} for k, v in facts.items()],
            "containerStatuses": [
                {
                    "name": c["name"],
                    "image": c["image"],
                    "imageID": "",
                    "ready": ready,
                    "restartCount": 0,
                    "state": state,
                }
                | of_containers
                for c in pod["spec"]["containers"]
            ],
        }
        version = Version(metadata["uid"])
        await self._client.merge(PODS, metadata["namespace"], metadata["name"], {"status": status}, version, "status")
