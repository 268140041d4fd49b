"""Reads an agent's report. Whoever holds one member can write anything there, so it has limits and a fixed form."""

from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, structs

from moorage.delivery.copies import Copy
from moorage.fleet.pull.parts import Document, Packed, UnreadableError
from moorage.fleet.pull.report import COPIES, LONGEST_TEXT, SERVED, SNAPSHOT, STATUS, ReportedCopy, Served, Status, Text
from moorage.kube.discovery import Discovery
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Json, Origin, Ref, group_of, is_too_deep
from moorage.model.core.units import Count, Time, format_time, parse_time

MOST_BYTES = 16 * 2**20
_MOST_SECTIONS, _DEEPEST_FIELD = 8, 100
# Several times what Kubernetes itself is made for.
_MOST_NODES, _MOST_POD_GROUPS, _MOST_NODE_GROUPS, _MOST_RESOURCES = 20_000, 150_000, 500, 64
# They are kept in the Cluster's status.
_MOST_GROUP_BYTES, _MOST_NODE_SIZES = 2**19, 2_000
_ORIGIN = Origin("")
_Message = Annotated[str, Meta(max_length=32_768)]


class _Metadata(Struct, rename="camel"):
    name: str
    uid: Text
    resource_version: str
    namespace: str = ""
    generation: Count = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: Time | None = None
    owner_references: list[Json] = []


class _Object(Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _Metadata


class _Spec(Struct, rename="camel"):
    replicas: Count = 0
    parallelism: Count = 0
    completions: Count = 0


class _Status(Struct, rename="camel"):
    """What is summed or compared of a built-in workload's status."""

    observed_generation: Count = 0
    replicas: Count = 0
    updated_replicas: Count = 0
    ready_replicas: Count = 0
    available_replicas: Count = 0
    desired_number_scheduled: Count = 0
    current_number_scheduled: Count = 0
    updated_number_scheduled: Count = 0
    number_ready: Count = 0
    number_available: Count = 0
    number_unavailable: Count = 0
    number_misscheduled: Count = 0
    active: Count | list[Json] = 0
    ready: Count = 0
    succeeded: Count = 0
    failed: Count = 0
    start_time: Time | None = None
    completion_time: Time | None = None
    last_schedule_time: Time | None = None
    last_successful_time: Time | None = None
    conditions: Annotated[list[dict[str, _Message | int | None]], Meta(max_length=100)] = []


class _Workload(Struct):
    spec: _Spec
    status: _Status | None = None


def status_in(document: Document) -> Status:
    """Raises UnreadableError."""
    status = document.decoded(STATUS, Status, MOST_BYTES)
    failures = {
        owner: tuple(f._replace(pod=f.pod[:253], reason=f.reason[:100], detail=f.detail[:LONGEST_TEXT]) for f in found)
        for owner, found in status.failures.items()
        if owner.count("/") > 1
    }
    return structs.replace(status, failures=failures)


def copies_in(document: Document, section: str) -> dict[Ref, Copy]:
    """Raises UnreadableError."""
    if len(document.starting(COPIES)) > _MOST_SECTIONS:
        raise UnreadableError("it has too many sections")
    copies = {}
    for found in document.decoded(section, list[ReportedCopy], MOST_BYTES):
        try:
            head = msgspec.convert(found.body, _Object, dec_hook=_time)
            ref = Ref(head.metadata.namespace, head.metadata.name, head.kind, group_of(head.api_version))
            if ref.group in ("apps", "batch") and ref.kind != "ControllerRevision":
                msgspec.convert(found.body, _Workload, dec_hook=_time)
            if is_too_deep(found.body) or not _is_field_set(msgspec.json.decode(found.owned or "{}")):
                raise ValueError
        except (ValueError, RecursionError):
            raise UnreadableError("one of its objects is not valid") from None
        copies[ref] = Copy(ref, found.body, _ORIGIN, found.owned.encode(), found.is_shared)
    return copies


def _time(kind: type, value: object) -> object:
    return parse_time(value)


def _is_field_set(fields: object, depth: int = 0) -> bool:
    """Raises ValueError for a key of a list's item that is not JSON."""
    if not isinstance(fields, dict) or depth > _DEEPEST_FIELD:
        return False
    keys = [msgspec.json.decode(key[2:]) for key in fields if key[:2] in ("k:", "v:")]
    return not is_too_deep(keys) and all(_is_field_set(inner, depth + 1) for inner in fields.values())


def served_in(document: Document) -> Discovery:
    """Raises UnreadableError."""
    return _served(document.get(SERVED, ()))


@lru_cache(maxsize=64)
def _served(section: Packed) -> Discovery:
    """Most members serve the same."""
    return Document({SERVED: section}).decoded(SERVED, Served, MOST_BYTES).discovery()


def snapshot_in(document: Document) -> SnapshotSpec:
    """Its time is yet to be set. Raises UnreadableError."""
    spec: Any = document.decoded(SNAPSHOT, dict[str, Any], MOST_BYTES) | {"time": format_time(0)}
    try:
        snapshot = decode(SnapshotSpec, spec)
    except (FieldError, InvalidFieldsError, msgspec.ValidationError, RecursionError):
        raise UnreadableError("its Snapshot is not valid") from None
    sizes = [size for group in snapshot.node_groups for size in (*group.templates, group.described) if size]
    named = [*(like.allocatable for like in snapshot.nodes), *(size.allocatable for size in sizes)]
    counts = {
        "nodes": (sum(len(like.names) for like in snapshot.nodes), _MOST_NODES),
        "groups of pods": (len(snapshot.pods), _MOST_POD_GROUPS),
        "node groups": (len(snapshot.node_groups), _MOST_NODE_GROUPS),
        "bytes of node groups": (len(msgspec.json.encode(spec.get("nodeGroups"))), _MOST_GROUP_BYTES),
        "sizes of node, zone by zone": (sum(len(size.zones) or 1 for size in sizes), _MOST_NODE_SIZES),
        "resources": (len({name for amounts in named for name in amounts}), _MOST_RESOURCES),
    }
    for what, (found, most) in counts.items():
        if found > most:
            raise UnreadableError(f"its Snapshot has {found:,} {what}, and the limit is {most:,}")
    return snapshot
