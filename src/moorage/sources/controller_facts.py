"""The few facts that a Snapshot needs of a cluster's workload objects, and of the rules that it sets for pods.

The readers raise msgspec.DecodeError, FieldError or InvalidFieldsError.
"""

import re
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, field

from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.pods.admission import counts_objects
from moorage.sources.autoscalers import STATUS_NAMESPACES
from moorage.sources.facts import Fields, Metadata, Pairs, capped

_NODE_SELECTORS = ("scheduler.alpha.kubernetes.io/node-selector", "openshift.io/node-selector")
_AUTOSCALER_FLAGS = {
    "nodes": (r"--max-nodes-total[= ]([1-9][0-9]{0,8})\b", ""),
    "cpu": (r"--cores-total[= ][0-9]+:([0-9]{1,8})\b", ""),
    "memory": (r"--memory-total[= ][0-9]+:([0-9]{1,6})\b", "Gi"),
}


class _Write(Fields):
    time: datetime | None = None
    subresource: str = ""


class _Written(Metadata):
    managed_fields: list[_Write] | None = None


class _Container(Fields):
    name: str = ""
    command: list[str] | None = None
    args: list[str] | None = None


class _PodSpec(Fields):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    priority_class_name: str = ""


class _Template(Fields):
    spec: _PodSpec = field(default_factory=_PodSpec)


class _Spec(Fields):
    replicas: int | None = None
    template: _Template = field(default_factory=_Template)


class _Controller(Fields):
    metadata: _Written
    spec: _Spec = field(default_factory=_Spec)


class ControllerFact(NamedTuple):
    """Of a Deployment, StatefulSet or Job. `changed` is when its spec was last written."""

    owner: str
    replicas: int | None
    changed: float
    # Of its template.
    containers: frozenset[str] = frozenset()
    priority_class: str = ""
    # If it is this cluster's cluster-autoscaler: its limits for the whole cluster.
    limits: Pairs = ()


def controller_fact(raw: bytes | Raw) -> ControllerFact:
    found = msgspec.json.decode(raw, type=_Controller)
    metadata, pod = found.metadata, found.spec.template.spec
    times = [write.time for write in metadata.managed_fields or () if write.time and not write.subresource]
    containers = (*(pod.containers or ()), *(pod.init_containers or ()))
    is_autoscaler = metadata.namespace in STATUS_NAMESPACES and "cluster-autoscaler" in metadata.name
    return ControllerFact(
        metadata.owner,
        found.spec.replicas,
        max(map(datetime.timestamp, times), default=0),
        frozenset(container.name for container in containers),
        pod.priority_class_name,
        _limits(containers) if is_autoscaler else (),
    )


def _limits(containers: tuple[_Container, ...]) -> Pairs:
    line = " ".join(word for found in containers for word in (*(found.command or ()), *(found.args or ())))
    if "--kubeconfig" in line:  # It scales another cluster.
        return ()
    matches = ((name, re.search(pattern, line), unit) for name, (pattern, unit) in _AUTOSCALER_FLAGS.items())
    return tuple((name, match[1] + unit) for name, match, unit in matches if match)


def rule_fact(raw: bytes | Raw) -> Json:
    """Of an HPA, ResourceQuota, LimitRange or RuntimeClass: the part that the planner reads."""
    body: Any = msgspec.json.decode(raw)
    fields = (body.get("spec") or body).items()
    kept = ("scaleTargetRef", "minReplicas", "hard", "scopes", "scopeSelector", "limits", "overhead", "scheduling")
    rule = {key: value for key, value in fields if key in kept}
    used = dig(body, "/status/used") or {}
    if used := {key: amount for key, amount in used.items() if counts_objects(key) or key == "count/pods"}:
        rule["used"] = used
    for bounds in (b for at in ("/hard", "/used", "/limits/*/max", "/limits/*/default") for b in dig_maps(rule, at)):
        bounds |= capped(bounds)
    return rule


class NamespaceFact(NamedTuple):
    labels: dict[str, str]
    node_selector: dict[str, str]


def namespace_fact(raw: bytes | Raw) -> NamespaceFact:
    metadata = msgspec.json.decode(raw)["metadata"]
    notes = metadata.get("annotations") or {}
    pairs = (pair.partition("=") for key in _NODE_SELECTORS for pair in str(notes.get(key, "")).split(","))
    return NamespaceFact(
        metadata.get("labels") or {}, {key.strip(): value.strip() for key, sign, value in pairs if sign}
    )
