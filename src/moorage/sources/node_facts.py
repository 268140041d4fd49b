"""The few facts that a Snapshot needs of a Node, read straight from its JSON.

The readers raise msgspec.DecodeError, FieldError or InvalidFieldsError.
"""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Raw, field

from moorage.model.api.node_groups import KARPENTER_POOL
from moorage.model.core.decoding import decode
from moorage.model.core.objects import Json
from moorage.model.core.units import Quantity, amounts
from moorage.model.pods.shapes import HOSTNAME, Amounts
from moorage.sources.facts import Condition, Fields, Pairs


class _Annotations(Fields):
    machine_set: str = field(default="", name="cluster.x-k8s.io/owner-name")
    machine: str = field(default="", name="machine.openshift.io/machine")
    cluster: str = field(default="", name="cluster.x-k8s.io/cluster-name")


class _Metadata(Fields):
    name: str
    labels: dict[str, str] | None = None
    annotations: _Annotations | None = None
    creation_timestamp: datetime | None = None


class _Spec(Fields):
    taints: list[dict[str, str | None]] | None = None
    unschedulable: bool = False


class _Status(Fields):
    conditions: list[Condition] | None = None
    allocatable: Json | None = None
    capacity: Json | None = None


class _Node(Fields):
    metadata: _Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class NodeFact(NamedTuple):
    """`machine` and `cluster` are Cluster API's names. `ready` is when it last became so, or 0."""

    name: str
    labels: Pairs
    taints: tuple[Pairs, ...]
    allocatable: Amounts
    capacity: Amounts = ()
    machine: str = ""
    cluster: str = ""
    created: float = 0
    ready: float = 0


_read_node = msgspec.json.Decoder(_Node).decode


def node_fact(raw: bytes | Raw) -> NodeFact:
    node = _read_node(raw)
    metadata, status = node.metadata, node.status
    labels, notes = metadata.labels or {}, metadata.annotations or _Annotations()
    ready = next((condition for condition in status.conditions or () if condition.type == "Ready"), None)
    is_down = ready is not None and ready.status != "True"
    since = ready.last_transition_time if ready and not is_down else None
    taints = [{k: value for k in ("key", "value", "effect") if (value := t.get(k))} for t in node.spec.taints or ()]
    for fault, applies in (("unschedulable", node.spec.unschedulable), ("not-ready", is_down)):
        if applies and (taint := {"key": f"node.kubernetes.io/{fault}", "effect": "NoSchedule"}) not in taints:
            taints.append(taint)
    return NodeFact(
        name=metadata.name,
        labels=tuple(sorted(pair for pair in labels.items() if pair != (HOSTNAME, metadata.name))),
        taints=tuple(sorted(tuple(taint.items()) for taint in taints)),
        allocatable=_amounts(status.allocatable or status.capacity, "allocatable"),
        capacity=_amounts(status.capacity, "capacity") if KARPENTER_POOL in labels else (),
        machine=notes.machine_set or notes.machine.rpartition("/")[2],
        cluster=notes.cluster,
        created=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0,
        ready=since.timestamp() if since else 0,
    )


def _amounts(resources: Json | None, name: str) -> Amounts:
    offered = amounts(decode(dict[str, Quantity], resources, "status", name))
    return tuple(sorted(item for item in offered.items() if item[1]))


def last_heard(raw: bytes | Raw) -> float:
    """A node's latest heartbeat, or 0."""
    conditions = _read_node(raw).status.conditions or ()
    return max((c.last_heartbeat_time.timestamp() for c in conditions if c.last_heartbeat_time), default=0)
