"""The templates of reserved pods, and of the pods that pull images."""

from collections.abc import Iterator, Sequence
from typing import cast

import msgspec

from moorage.model.api.reservations import COMPONENT, component_label
from moorage.model.api.reserved_units import WHOLE_NODE
from moorage.model.core.objects import Json, Manifest, Origin, Ref
from moorage.model.core.units import quantities
from moorage.model.pods.shapes import HOSTNAME, PORT, NodeNeeds, Shape

PRIORITY_CLASS = Ref("", "moorage-reserved", "PriorityClass", "scheduling.k8s.io")
RESTRICTED = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
_NOT_ROOT = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def pod_security(*, assigns_users: bool) -> Json:
    """For an image that may run as root. OpenShift gives each pod a user, and refuses one that names its own."""
    return _NOT_ROOT if assigns_users else _NOT_ROOT | {"runAsUser": 65535}


def reserved_pod(shape: Shape, among: dict[str, str], image: str, scheduler: str) -> Json:
    """`among` selects the pods with which it has rules."""
    asked = quantities(item for item in shape.requests if item[0] != "pods" and not item[0].startswith(PORT))
    # Limits equal to requests suit a LimitRange, and GPUs demand them.
    pod = _pod(shape.needs, {"resources": {"requests": asked, "limits": asked}} if asked else {}, image, scheduler)
    alone = ({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {key: "true"}}} for key in exclusive(shape))
    if repelled := [*_repelling(shape, among), *alone]:
        terms = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": repelled}}
        pod["affinity"] = pod.get("affinity", {}) | terms
    if shape.even:
        pod["topologySpreadConstraints"] = list(_spreading(shape, among))
    return pod


def pulling_pod(needs: NodeNeeds, images: Sequence[str], image: str, scheduler: str, *, assigns_users: bool) -> Json:
    little = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "100m", "memory": "64Mi"}}
    pulling = {"command": ["/bin/sh", "-c", "true"], "resources": little, "securityContext": RESTRICTED}
    return _pod(needs, {"resources": little}, image, scheduler) | {
        "securityContext": pod_security(assigns_users=assigns_users),
        "initContainers": [{"name": f"pull-{i}", "image": pulled, **pulling} for i, pulled in enumerate(images)],
    }


def _pod(needs: NodeNeeds, container: Json, image: str, scheduler: str) -> Json:
    terms = [_without_defaults(term) for term in needs.terms or ()]
    if needs.name:
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [needs.name]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    optional = {
        "nodeSelector": dict(needs.selector),
        "affinity": terms and {"nodeAffinity": required},
        "tolerations": [_without_defaults(toleration) for toleration in needs.tolerations],
    }
    return {
        "priorityClassName": PRIORITY_CLASS.name,
        "schedulerName": scheduler,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": _NOT_ROOT,  # The pause image names its own user.
        "containers": [{"name": "reserved", "image": image, "securityContext": RESTRICTED, **container}],
    } | {key: value for key, value in optional.items() if value}


def _without_defaults(part: object) -> Json:
    def filled(value: object) -> object:
        if isinstance(value, dict):
            return {key: filled(entry) for key, entry in value.items() if entry not in ("", None, (), [])}
        return [filled(entry) for entry in value] if isinstance(value, list | tuple) else value

    return cast(Json, filled(msgspec.to_builtins(part)))


def _peers(peers: Sequence[str], among: dict[str, str]) -> Json:
    """Reserved pods select only each other. One that matched a real pod could keep it from its node."""
    term = {"key": COMPONENT, "operator": "In", "values": sorted(map(component_label, peers))}
    return {"matchLabels": among, "matchExpressions": [term]}


def _repelling(shape: Shape, among: dict[str, str]) -> Iterator[Json]:
    return ({"topologyKey": rule.key, "labelSelector": _peers(rule.peers, among)} for rule in shape.apart)


def _spreading(shape: Shape, among: dict[str, str]) -> Iterator[Json]:
    for rule in shape.even:
        yield {
            "topologyKey": rule.key,
            "maxSkew": rule.max_skew,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": _peers(rule.peers, among),
            "nodeAffinityPolicy": "Honor" if rule.honors_affinity else "Ignore",
            "nodeTaintsPolicy": "Honor" if rule.honors_taints else "Ignore",
        } | ({"minDomains": rule.min_domains} if rule.min_domains > 1 else {})


def exclusive(shape: Shape) -> list[str]:
    """Labels that no two reserved pods on a node share.

    They stand for host ports, which a restricted pod cannot have.
    """
    names = (name for name, _ in shape.requests if name.startswith(PORT))
    return ["moorage.dev/node" if name == WHOLE_NODE else f"moorage.dev/port-{component_label(name)}" for name in names]


def made_manifest(ref: Ref, api_version: str, labels: dict[str, str], **body: object) -> Manifest:
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels}
    head = {"apiVersion": api_version, "kind": ref.kind, "metadata": {k: v for k, v in metadata.items() if v}}
    return Manifest(ref, head | body, Origin(""))
