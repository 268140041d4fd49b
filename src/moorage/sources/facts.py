"""The few facts that a Snapshot needs of each object of a cluster, read straight from its JSON.

The readers raise msgspec.DecodeError, FieldError or InvalidFieldsError.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from moorage.model.api.reservations import COMPONENT, NAMESPACE, PULLER
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.core.units import MAX_AMOUNT, VastQuantityError, parse_quantity
from moorage.model.pods.failures import PodFailure
from moorage.model.pods.shapes import Shape, shape_of
from moorage.model.pods.specs import NodeTerm, PodSpec
from moorage.sources.pod_failures import pod_failure

Pairs = tuple[tuple[str, str], ...]
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PER_POD_LABELS = {
    "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash", "controller-uid",
    "pod-template-generation", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-completion-index",
    "strimzi.io/pod-name", "hub.jupyter.org/username", "hub.jupyter.org/servername",
}  # fmt: skip
_HASH_LABELS = {"pod-template-hash": "Deployment", "rollouts-pod-template-hash": "Rollout"}


class Fields(Struct, rename="camel", omit_defaults=True, gc=False):
    """The fields that are read of some part of an object."""


class _Owner(Fields):
    kind: str
    name: str
    controller: bool = False


class _Costs(Fields):
    cost: str | None = field(default=None, name=DELETION_COST)


class Metadata(Fields):
    name: str
    namespace: str = "default"
    uid: str = ""
    labels: dict[str, str] | None = None
    annotations: _Costs | None = None
    owner_references: list[_Owner] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: str | None = None

    @property
    def owner(self) -> str:
        owners = sorted(self.owner_references or (), key=lambda owner: not owner.controller)
        return f"{owners[0].kind}/{owners[0].name}" if owners else ""


class Condition(Fields):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None
    last_heartbeat_time: datetime | None = None


class _Resources(Fields):
    requests: Json | None = None
    limits: Json | None = None


class _Container(Fields):
    name: str = ""
    resources: _Resources | None = None
    ports: list[Json] | None = None
    restart_policy: str = ""


class _ClaimName(Fields):
    claim_name: str = ""


class _Volume(Fields):
    name: str = ""
    persistent_volume_claim: _ClaimName | None = None
    ephemeral: Raw = Raw()


class _DeviceClaim(Fields):
    resource_claim_name: str | None = None


class _PodAffinities(Fields):
    pod_affinity: Json | None = None
    pod_anti_affinity: Json | None = None


class _PodSpec(Fields):
    containers: list[_Container]
    init_containers: list[_Container] | None = None
    resources: _Resources | None = None
    overhead: Json | None = None
    host_network: bool = False
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None
    node_name: str = ""
    scheduling_gates: list[Json] | None = None
    affinity: _PodAffinities | None = None
    volumes: list[_Volume] | None = None
    resource_claims: list[_DeviceClaim] | None = None


class _Affinity(Fields):
    node_affinity: Json | None = None


class _Wants(Fields):
    node_selector: dict[str, str] | None = None
    affinity: _Affinity | None = None
    tolerations: list[Json] | None = None


class _Granted(Fields):
    """What the kubelet has set aside for a container or a pod, and what it runs with."""

    name: str = ""
    resources: _Resources | None = None
    allocated_resources: Json | None = None


class _Status(_Granted):
    container_statuses: list[_Granted] | None = None
    init_container_statuses: list[_Granted] | None = None
    resource_claim_statuses: list[_DeviceClaim] | None = None
    phase: str = ""
    conditions: list[Condition] | None = None


class _Object(Fields):
    metadata: Metadata
    spec: Raw = Raw(b"{}")
    status: _Status = field(default_factory=_Status)


class PodKind(NamedTuple):
    """What pods share if they are to be counted together.

    `wants` is JSON, and only for pods that have no node or are a DaemonSet's.
    """

    namespace: str
    owners: tuple[str, ...]
    labels: Pairs
    shape: Shape
    wants: bytes
    # As JSON: the required terms, and the containers by name if there are several.
    anti_affinity: bytes = b""
    containers: bytes = b""


class PodFact(NamedTuple):
    kind: PodKind
    node: str
    is_ready: bool
    is_leaving: bool
    refused_since: float | None
    uid: str
    deletion_cost: str | None
    is_gated: bool = False
    # When it was made and when it was bound, if that was not at once.
    waited: tuple[float, float] | None = None
    # Of a pod that pulls images for a reservation.
    pull_seconds: float = 0
    failure: PodFailure | None = None
    # The names of its PersistentVolumeClaims and of its ResourceClaims.
    claims: tuple[str, ...] = ()
    device_claims: tuple[str, ...] = ()


_read_object = msgspec.json.Decoder(_Object).decode
_read_pod_spec = msgspec.json.Decoder(_PodSpec).decode


def pod_fact(raw: bytes | Raw) -> PodFact | None:
    """None for a pod that has finished, and so takes no room."""
    pod = _read_object(raw)
    if pod.status.phase in ("Succeeded", "Failed"):
        return None
    metadata, spec, conditions = pod.metadata, _read_pod_spec(pod.spec), pod.status.conditions or ()
    node, spec.node_name = spec.node_name, ""
    is_gated, spec.scheduling_gates = bool(spec.scheduling_gates), None
    claims = tuple(
        volume.persistent_volume_claim.claim_name
        if volume.persistent_volume_claim
        else f"{metadata.name}-{volume.name}"
        for volume in spec.volumes or ()
        if volume.persistent_volume_claim or volume.ephemeral
    )
    devices = (*(spec.resource_claims or ()), *(pod.status.resource_claim_statuses or ()))
    spec.volumes = spec.resource_claims = None
    _count_resizes(spec, pod.status)
    labels = tuple(sorted(pair for pair in (metadata.labels or {}).items() if pair[0] not in _PER_POD_LABELS))
    wants = b""
    if not node or metadata.owner.startswith("DaemonSet/"):
        wants = _wants(pod.spec, with_affinity=not node)
    kind = _pod_kind(
        metadata.namespace, metadata.owner or f"Pod/{metadata.name}", labels, msgspec.json.encode(spec), wants
    )
    refused = next((c.last_transition_time for c in conditions if c.reason == "Unschedulable" and not node), None)
    times = {
        c.type: c.last_transition_time.timestamp() for c in conditions if c.last_transition_time and c.status == "True"
    }
    bound = times.get("PodScheduled", 0)
    made = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else bound
    is_puller = metadata.namespace == NAMESPACE and (COMPONENT, PULLER) in labels
    is_ready = any(condition.type == "Ready" and condition.status == "True" for condition in conditions)
    return PodFact(
        kind,
        node,
        is_ready,
        bool(metadata.deletion_timestamp),
        refused.timestamp() if refused else None,
        metadata.uid,
        metadata.annotations.cost if metadata.annotations else None,
        is_gated,
        (made, bound) if bound - made > 1 else None,
        times.get("Initialized", bound) - bound if is_puller and bound else 0,
        None if is_ready or metadata.deletion_timestamp else pod_failure(raw),
        claims,
        tuple(claim.resource_claim_name for claim in devices if claim.resource_claim_name),
    )


def failures_by_owner(pods: Iterable[PodFact | None]) -> dict[str, list[PodFailure]]:
    """By NAMESPACE/KIND/NAME of each of the pod's owners."""
    found: dict[str, list[PodFailure]] = {}
    for pod in pods:
        if pod and pod.failure:
            for owner in pod.kind.owners:
                found.setdefault(f"{pod.kind.namespace}/{owner}", []).append(pod.failure)
    return found


def _wants(spec: Raw, *, with_affinity: bool = True) -> bytes:
    wants = msgspec.json.decode(spec, type=_Wants)
    if not with_affinity:
        wants.affinity = None
    return _readable(msgspec.json.encode(wants))


def _count_resizes(spec: _PodSpec, status: _Status) -> None:
    """A pod that is resized in place holds the larger of its old and new requests; if that is refused, the old."""
    granted = {
        part.name: part for part in (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
    }
    is_refused = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions or ())
    for container in (*spec.containers, *(spec.init_containers or ())):
        if part := granted.get(container.name):
            container.resources = _held(container.resources, part, is_refused)
    # A pod's status includes its overhead, which would then count twice.
    if spec.resources and spec.resources.requests and not spec.overhead:
        spec.resources = _held(spec.resources, status, is_refused)


def _held(asked: _Resources | None, granted: _Granted, is_refused: bool) -> _Resources | None:
    wanted = (asked.requests if asked else None) or {}
    had = [part for part in (granted.allocated_resources, granted.resources and granted.resources.requests) if part]
    if all(part == wanted for part in had):
        return asked
    most = {} if is_refused else dict(wanted)
    for name, amount in (item for part in had for item in part.items()):
        most[name] = max(most.get(name, amount), amount, key=parse_quantity)
    return _Resources(wanted | most, asked.limits if asked else None)


@lru_cache(maxsize=8192)
def _pod_kind(namespace: str, owner: str, labels: Pairs, spec: bytes, wants: bytes) -> PodKind:
    body = msgspec.json.decode(spec)
    terms = dig(body, "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution")
    containers = {key: body[key] for key in ("containers", "initContainers") if key in body}
    named = msgspec.json.encode(containers) if sum(map(len, containers.values())) > 1 else b""
    for container in (container for found in containers.values() for container in found):
        container.pop("name", None)  # Pods that differ only by it share a shape.
    owners, shape = (owner, *_makers(owner, dict(labels))), _shape(msgspec.json.encode(body))
    return PodKind(namespace, owners, labels, shape, wants, msgspec.json.encode(terms) if terms else b"", named)


@lru_cache(maxsize=1024)
def _readable(wants: bytes) -> bytes:
    """The API server takes terms that the scheduler cannot read, such as `Gt` a word. Those suit no node."""
    asked = msgspec.json.decode(wants)
    required = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution"
    for term in dig_maps(asked, f"{required}/nodeSelectorTerms/*"):
        try:
            decode(NodeTerm, term)
        except (FieldError, InvalidFieldsError):
            term.clear()
    return msgspec.json.encode(asked)


@lru_cache(maxsize=4096)
def _shape(spec: bytes) -> Shape:
    body = msgspec.json.decode(spec)
    for part in (body, *body["containers"], *body.get("initContainers", ())):
        if limits := (part.get("resources") or {}).get("limits"):
            limits |= capped(limits)
    shape = shape_of(decode(PodSpec, body, "spec"))
    return shape._replace(limits=tuple((name, min(amount, MAX_AMOUNT)) for name, amount in shape.limits))


def capped(bounds: Json) -> Json:
    """A cluster may write "no bound" as a number that is past Moorage's limit for a quantity."""
    return {name: str(MAX_AMOUNT) if _is_vast(bound) else bound for name, bound in bounds.items()}


def _is_vast(bound: object) -> bool:
    try:
        parse_quantity(bound)
    except FieldError as error:
        return isinstance(error, VastQuantityError)
    return False


def _makers(owner: str, labels: dict[str, str]) -> list[str]:
    """The owner's own owner, where its name gives that away."""
    kind, _, name = owner.partition("/")
    stem, _, suffix = name.rpartition("-")
    if kind == "ReplicaSet":
        return [f"{maker}/{stem}" for label, maker in _HASH_LABELS.items() if labels.get(label) == suffix]
    return [f"CronJob/{stem}"] if kind == "Job" and re.fullmatch("[0-9]{8,}", suffix) else []


def daemon_set_fact(raw: bytes | Raw) -> PodKind | None:
    """What its pods are like, even if it has none. Its node affinity is not on them: the controller replaces it."""
    found = _read_object(raw)
    template = msgspec.json.decode(found.spec, type=_Templated).template
    if template is None or found.metadata.deletion_timestamp:
        return None
    spec, owner = _read_pod_spec(template.spec), f"DaemonSet/{found.metadata.name}"
    spec.volumes = spec.resource_claims = None
    return PodKind(found.metadata.namespace, (owner,), (), _shape(msgspec.json.encode(spec)), _wants(template.spec))


class _Template(Fields):
    spec: Raw


class _Templated(Fields):
    template: _Template | None = None
