"""What cluster-autoscaler's status, Karpenter's NodePools and Cluster API's MachineDeployments say of node groups.

The readers raise msgspec.DecodeError, FieldError or InvalidFieldsError.
"""

import re
from typing import NamedTuple

import msgspec
from msgspec import Raw

from moorage.model.api.node_groups import KARPENTER_POOL, NodeTemplate, ObservedGroup
from moorage.model.api.targets import ZONE
from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.core.selectors import Taint
from moorage.model.core.units import MAX_COUNT, Count, Quantity, Time, parse_time
from moorage.sources.facts import capped
from moorage.sources.yaml_reader import TextError, read_documents

AUTOSCALER, KARPENTER, CLUSTER_API = "cluster-autoscaler", "Karpenter", "Cluster API"
STATUS_NAME = "cluster-autoscaler-status"
# Whoever may write to some other namespace must not be able to invent room.
STATUS_NAMESPACES = ("kube-system", "openshift-machine-api", "cluster-autoscaler", "autoscaler")
# The status is rewritten every ten seconds. With its time rounded, that is no news.
_ROUNDING_SECONDS = 600
_CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
_CAPACITIES = {"cpu": "cpu", "memory": "memory", "ephemeral-disk": "ephemeral-storage", "maxPods": "pods"}
_MAX_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"


class _Health(Lenient, frozen=True):
    status: str = ""
    max_size: Count = 0
    cloud_provider_target: Count = 0


class _Backoff(Lenient, frozen=True):
    error_code: str | int = ""


class _ScaleUp(Lenient, frozen=True):
    status: str = ""
    backoff_info: _Backoff = _Backoff()


class _Conditions(Lenient, frozen=True):
    name: str | int = ""
    health: _Health = _Health()
    scale_up: _ScaleUp = _ScaleUp()


class _Status(Lenient, frozen=True):
    time: str = ""
    cluster_wide: _Conditions = _Conditions()
    node_groups: tuple[_Conditions, ...] = ()


def status_fact(raw: bytes | Raw) -> tuple[ObservedGroup, ...] | None:
    """None for any other ConfigMap, and while the autoscaler is starting."""
    body = msgspec.json.decode(raw)
    if dig(body, "/metadata/name") != STATUS_NAME or dig(body, "/metadata/namespace") not in STATUS_NAMESPACES:
        return None
    text = decode(str, dig(body, "/data/status") or "", "data", "status")
    status = _from_text(text) if text.lstrip().startswith("Cluster-autoscaler status") else _from_yaml(text)
    reported = _time_of(status.time)
    return (
        tuple(
            ObservedGroup(
                id=str(group.name),
                name="",
                source=AUTOSCALER,
                reported=reported,
                max_nodes=group.health.max_size,
                unmatched=group.health.cloud_provider_target,
                paused=_why_paused(group, status.cluster_wide),
            )
            for group in status.node_groups
        )
        or None
    )


def _from_yaml(text: str) -> _Status:
    try:
        return decode(_Status, next(iter(read_documents(text)), None), "data", "status")
    except TextError as error:
        raise FieldError(error.cause, "Leave the autoscaler's status as it is written.", "data", "status") from None


def _from_text(text: str) -> _Status:
    """The form of releases up to 1.29."""

    def conditions(block: str, name: str = "") -> _Conditions:
        words = dict(re.findall(r"^\s*(Health|ScaleUp):\s+(\w+)", block, re.MULTILINE))
        sizes = dict(re.findall(r"(maxSize|cloudProviderTarget)=(\d{1,9})", block))
        health = _Health(
            words.get("Health", ""), int(sizes.get("maxSize", 0)), int(sizes.get("cloudProviderTarget", 0))
        )
        return _Conditions(name, health, _ScaleUp(words.get("ScaleUp", "")))

    head, *groups = re.split(r"^[ \t]*Name:[ \t]+", text, flags=re.MULTILINE)
    found = tuple(conditions(block, block.split()[0]) for block in groups if block.strip())
    return _Status(head, conditions(head), found)


def _time_of(text: str) -> Time | None:
    """As Go prints it: 2026-03-01 09:00:00.5 +0000 UTC."""
    if not (found := re.search(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)[.\d]* ([+-]\d{4})", text)):
        return None
    seconds = parse_time(f"{found[1]}T{found[2]}{found[3]}")
    return Time(seconds - seconds % _ROUNDING_SECONDS)


def _why_paused(group: _Conditions, cluster: _Conditions) -> str:
    if group.scale_up.status == "Backoff":
        code = group.scale_up.backoff_info.error_code
        return f"backing off ({code})" if code else "backing off"
    if "Unhealthy" in (group.health.status, group.scale_up.status):
        return "unhealthy"
    return "in an unhealthy cluster" if cluster.health.status == "Unhealthy" else ""


def node_pool_fact(raw: bytes | Raw) -> ObservedGroup:
    """Of Karpenter's NodePool."""
    body = msgspec.json.decode(raw)
    name, template = str(dig(body, "/metadata/name")), dig(body, "/spec/template") or {}
    limits = decode(dict[str, Quantity], capped(dig(body, "/spec/limits") or {}), "spec", "limits")
    used = decode(dict[str, Quantity], dig(body, "/status/resources"), "status", "resources")
    most = limits.pop("nodes", None)
    most_nodes = None if most is None else min(most // 1000, MAX_COUNT)
    fixed = dig(body, "/spec/replicas")
    allowed = {
        str(rule.get("key")): [str(value) for value in rule.get("values") or ()]
        for rule in dig_maps(template, "/spec/requirements/*")
        if rule.get("operator") == "In"
    }
    labels = decode(dict[str, str], dig(template, "/metadata/labels"), "spec", "template", "metadata", "labels")
    labels |= {key: values[0] for key, values in allowed.items() if len(values) == 1} | {KARPENTER_POOL: name}
    taints = decode(tuple[Taint, ...], dig(template, "/spec/taints") or [], "spec", "template", "spec", "taints")
    is_unready = any(
        (condition.get("type"), condition.get("status")) == ("Ready", "False")
        for condition in dig_maps(body, "/status/conditions/*")
    )
    return ObservedGroup(
        id=name,
        name=name,
        source=KARPENTER,
        # A static pool adds no node for a pod.
        max_nodes=most_nodes if fixed is None else decode(int, fixed, "spec", "replicas"),
        remaining={key: Quantity(max(0, limit - used.get(key, 0))) for key, limit in limits.items()},
        paused="not Ready" if is_unready or dig(body, "/metadata/deletionTimestamp") else "",
        described=NodeTemplate({}, labels, taints, tuple(sorted(allowed.get(ZONE, ())))),
        startup_taints=tuple(str(taint.get("key")) for taint in dig_maps(template, "/spec/startupTaints/*")),
    )


class MachineDeployment(NamedTuple):
    cluster: str
    group: ObservedGroup


def machine_deployment_fact(raw: bytes | Raw) -> MachineDeployment | None:
    """None for one that the autoscaler does not manage."""
    body = msgspec.json.decode(raw)
    notes = decode(dict[str, str], dig(body, "/metadata/annotations"), "metadata", "annotations")
    if not re.fullmatch("[0-9]{1,9}", most := notes.get(_MAX_SIZE, "").strip()):
        return None
    name = str(dig(body, "/metadata/name"))
    is_paused = dig(body, "/spec/paused") is True or "cluster.x-k8s.io/paused" in notes
    group = ObservedGroup(
        id=f"MachineDeployment/{dig(body, '/metadata/namespace') or 'default'}/{name}",
        name=name,
        source=CLUSTER_API,
        max_nodes=int(most),
        paused="paused" if is_paused else "",
        described=_annotated({k.removeprefix(_CAPACITY): v for k, v in notes.items() if k.startswith(_CAPACITY)}, body),
    )
    return MachineDeployment(str(dig(body, "/spec/clusterName") or ""), group)


def _annotated(notes: dict[str, str], body: Json) -> NodeTemplate:
    at = ("metadata", "annotations")
    size = {resource: notes[key] for key, resource in _CAPACITIES.items() if key in notes}
    if "gpu-count" in notes and "gpu-type" in notes:
        size[notes["gpu-type"]] = notes["gpu-count"]
    labels = dict(re.findall(r"([^,=\s]+)=([^,\s]*)", notes.get("labels", "")))
    taints = [
        {"key": key, "value": value, "effect": effect}
        for key, value, effect in re.findall(r"([^,=:\s]+)(?:=([^,:]*))?:(\w+)", notes.get("taints", ""))
    ]
    zone = dig(body, "/spec/template/spec/failureDomain")
    return NodeTemplate(
        allocatable=decode(dict[str, Quantity], size, *at) if {"cpu", "memory"} <= size.keys() else {},
        labels=labels,
        taints=decode(tuple[Taint, ...], taints, *at),
        zones=(str(zone),) if zone else (),
    )
