"""Gives each document its identity, and refuses duplicates."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from moorage.model.api.inputs import KINDS
from moorage.model.core import annotations
from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.errors import (
    MOST_PROBLEMS,
    FieldError,
    FieldPath,
    InvalidFieldsError,
    Problem,
    closest,
    dotted,
    faults_of,
)
from moorage.model.core.objects import API_VERSION, GROUP, Json, Manifest, Ref, dig, group_of
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS
from moorage.model.workloads.hooks import ARGO_HOOK, HELM_HOOK
from moorage.sources.documents import Document
from moorage.sources.scopes import Scopes

NAMESPACE_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
TARGET_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,251}[A-Za-z0-9])?")
_NAME = re.compile(r"(?!\.\.?$)[^/%\x00-\x20\x7f-\x9f]{1,253}")
_TYPE = re.compile(r"(?:[a-z0-9][a-z0-9.-]{0,252}/)?[a-z][a-z0-9]{0,62} [A-Za-z][A-Za-z0-9-]{0,62}")
_APPS_KINDS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


class _Metadata(Lenient, frozen=True):
    name: str
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, Any] = {}


class _Envelope(Lenient, frozen=True):
    api_version: str
    kind: str
    metadata: _Metadata


def identify(documents: Sequence[tuple[Document, str]]) -> tuple[list[Manifest], list[Problem]]:
    """Each document comes with its default namespace."""
    return identify_each(documents, Scopes(document.body for document, _ in documents))


def identify_each(documents: Iterable[tuple[Document, str]], scopes: Scopes) -> tuple[list[Manifest], list[Problem]]:
    found: dict[Ref, Manifest] = {}
    problems: list[Problem] = []
    for document, namespace in documents:
        if len(problems) >= MOST_PROBLEMS:
            break
        try:
            manifest = _manifest(document, namespace, scopes)
        except (FieldError, InvalidFieldsError) as error:
            subject = " ".join(str(part) for at in ("/kind", "/metadata/name") if (part := dig(document.body, at)))
            problems += [document.origin.problem(subject[:100], fault) for fault in faults_of(error)]
            continue
        first = found.setdefault(manifest.ref, manifest)
        if first is not manifest and first.body != manifest.body:
            path = _first_difference(first.body, manifest.body)
            cause = f"defined twice: {dotted(path)} differs from {first.origin.file}:{first.origin.line(path)}"
            remedy = "Keep one of them, or give them different names or namespaces."
            problems.append(Problem(manifest.origin.file, manifest.origin.line(path), str(manifest.ref), cause, remedy))
    return list(found.values()), problems


def _manifest(document: Document, default_namespace: str, scopes: Scopes) -> Manifest:
    body = document.body
    if not isinstance(body, dict):
        raise FieldError(
            "this is not a Kubernetes object", "An object is a mapping with apiVersion, kind and metadata."
        )
    if dig(body, "/metadata/generateName") and not dig(body, "/metadata/name"):
        body = _named(body)
    envelope = decode(_Envelope, body)
    metadata, key = envelope.metadata, (group_of(envelope.api_version), envelope.kind)
    _check_type(envelope)
    namespace = "" if scopes.is_cluster_scoped(key) else metadata.namespace or default_namespace
    if namespace and not NAMESPACE_NAME.fullmatch(namespace):
        remedy = "Use at most 63 lower-case letters, digits and dashes."
        raise FieldError(f'"{namespace}" is not a namespace name', remedy, "metadata", "namespace")
    if not (TARGET_NAME if key in ((GROUP, "Cluster"), (GROUP, "Shard"), (GROUP, "Snapshot")) else _NAME).fullmatch(
        metadata.name
    ):
        remedy = "Use at most 253 letters, digits, dashes and dots."
        raise FieldError(f'"{metadata.name}" is not a valid name', remedy, "metadata", "name")

    settled = {field: value for field, value in body["metadata"].items() if field != "namespace"}
    if namespace:
        settled["namespace"] = namespace
    if metadata.labels:
        settled["labels"] = metadata.labels
    # Moorage's own annotations never reach a cluster, so an unquoted `true` does no harm there.
    foreign = {name: value for name, value in metadata.annotations.items() if not name.startswith(annotations.PREFIX)}
    if not all(type(value) is str for value in foreign.values()):
        settled["annotations"] = metadata.annotations | decode(dict[str, str], foreign, "metadata", "annotations")
    return Manifest(Ref(namespace, metadata.name, key[1], key[0]), body | {"metadata": settled}, document.origin)


def _named(body: Json) -> Json:
    """A hook is deleted before it runs again, so one name serves all its runs."""
    annotated, prefix = dig(body, "/metadata/annotations"), str(body["metadata"]["generateName"])
    if not (isinstance(annotated, dict) and annotated.keys() & {HELM_HOOK, ARGO_HOOK}):
        raise FieldError("Moorage tracks objects by name", "Use name in place of generateName.", "metadata")
    suffix = hashlib.sha256(f"{prefix} {annotated.get(ARGO_HOOK)} {annotated.get(HELM_HOOK)}".encode()).hexdigest()
    return body | {"metadata": body["metadata"] | {"name": prefix[:58] + suffix[:5]}}


def _check_type(envelope: _Envelope) -> None:
    """A misspelt workload would pass for an object without pods, and be shipped uncounted."""
    version, kind = envelope.api_version, envelope.kind
    group = group_of(version)
    if (group, kind) in BUILT_IN_KINDS and version.rpartition("/")[2].startswith("v"):
        return
    if not _TYPE.fullmatch(f"{version} {kind}"):
        raise FieldError(
            f'"{version}" and "{kind}" are not an apiVersion and a kind', "Write them like apps/v1 and Deployment."
        )
    if group != GROUP and group.startswith("moorage") and closest(group, [GROUP]):
        raise FieldError(f'unknown API group "{group}"', f'Did you mean "{API_VERSION}"?', "apiVersion")
    if "." not in group:
        if kind in KINDS:
            raise FieldError(f'no cluster serves {kind} in "{version}"', f'Did you mean "{API_VERSION}"?', "apiVersion")
        if kind in (*_APPS_KINDS, "Job", "CronJob"):
            right = "apps/v1" if kind in _APPS_KINDS else "batch/v1"
            raise FieldError(f'no cluster serves {kind} in "{version}"', f'Did you mean "{right}"?', "apiVersion")
        if group in ("apps", "batch") and kind != "ControllerRevision":
            match = closest(kind, (*_APPS_KINDS, "Job", "CronJob"))
            raise FieldError(f'unknown kind "{kind}"', f'Did you mean "{match}"?' if match else "Check it.", "kind")


def _first_difference(one: Any, other: Any) -> FieldPath:
    if isinstance(one, list) and isinstance(other, list):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, dict) and isinstance(other, dict):
        for key in (*other, *one):
            if key not in one or key not in other or one[key] != other[key]:
                return (key, *_first_difference(one.get(key), other.get(key)))
    return ()
