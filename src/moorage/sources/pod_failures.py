"""Reads why a pod is not ready from its status."""

from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from moorage.model.pods.failures import MANY_RESTARTS, PodFailure

_ON_THE_WAY = ("ContainerCreating", "PodInitializing")
_MOST_CHARACTERS = 300


class _Fields(Struct, rename="camel", frozen=True, gc=False):
    pass


class _Why(_Fields, frozen=True):
    type: str = ""
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _State(_Fields, frozen=True):
    waiting: _Why | None = None
    terminated: _Why | None = None


class _Container(_Fields, frozen=True):
    state: _State = _State()
    last_state: _State = _State()
    restart_count: int = 0


class _Status(_Fields, frozen=True):
    conditions: list[_Why] | None = None
    init_container_statuses: list[_Container] | None = None
    container_statuses: list[_Container] | None = None


class _Metadata(_Fields, frozen=True):
    name: str
    creation_timestamp: datetime | None = None


class _Pod(_Fields, frozen=True):
    metadata: _Metadata
    status: _Status = _Status()


_read = msgspec.json.Decoder(_Pod).decode


def pod_failure(raw: bytes | Raw) -> PodFailure | None:
    """None if it is only starting."""
    pod = _read(raw)
    name, created = pod.metadata.name, pod.metadata.creation_timestamp
    made = created.timestamp() if created else 0
    for condition in pod.status.conditions or ():
        if (condition.type, condition.reason) == ("PodScheduled", "Unschedulable"):
            return PodFailure(name, condition.reason, condition.message[:_MOST_CHARACTERS], made)
    for container in (*(pod.status.init_container_statuses or ()), *(pod.status.container_statuses or ())):
        reason, detail = _trouble(container)
        if reason:
            return PodFailure(name, reason, detail, made, min(container.restart_count, MANY_RESTARTS))
    return None


def _trouble(container: _Container) -> tuple[str, str]:
    """A terminated container's message is its own output, which may hold anything, so that is never passed on."""
    waiting, ended = container.state.waiting, container.state.terminated or container.last_state.terminated
    is_crashing = waiting.reason == "CrashLoopBackOff" if waiting else bool(container.state.terminated)
    if is_crashing and ended and (waiting or ended.exit_code):
        if ended.reason == "OOMKilled":
            return "OOMKilled", "CrashLoopBackOff" if waiting else ""
        return "CrashLoopBackOff" if waiting else ended.reason or "Error", f"exit code {ended.exit_code}"
    if waiting and waiting.reason not in _ON_THE_WAY:
        return waiting.reason, waiting.message[:_MOST_CHARACTERS]
    return "", ""
