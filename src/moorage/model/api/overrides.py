"""OverridePolicy and ClusterOverridePolicy: per-target edits."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from moorage.model.api.policies import ObjectSelector, check_select
from moorage.model.api.target_selectors import TargetSelector
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.images import TAG, Image
from moorage.model.core.objects import MAX_DEPTH, Json, Manifest, dig, dig_maps, is_too_deep, steps_of, with_value
from moorage.model.pods.workload_kinds import WorkloadKind
from moorage.model.workloads.operators.base import OperatorKind

# What an API server takes in one request.
MAX_OBJECT_BYTES = 3 * 2**20
MAX_OBJECT_VALUES = 100_000
MAX_COPIED_BYTES = 64 * 2**10
MAX_EDITS = 2_000
_IDENTITY = ("/kind", "/metadata/name", "/metadata/namespace")
_KEEP_IDENTITY = "An object keeps its kind, name and namespace on every target. Remove that edit."


class ContainerEdit(Strict, frozen=True):
    containers: tuple[str, ...] = ()

    def covers(self, container: Json) -> bool:
        return not self.containers or container.get("name") in self.containers


class ImageEdit(ContainerEdit, frozen=True):
    registry: str | None = None
    repository: str | None = None
    tag: str | None = None
    digest: str | None = None
    mode: Literal["Replace", "IfAbsent", "Append"] = "Replace"
    path: str = ""

    def __post_init__(self) -> None:
        if self.path and not self.path.startswith("/"):
            raise FieldError(f'"{self.path}" is not a JSON Pointer', "Write it like /spec/image.", "path")

    def applied(self, text: str) -> str:
        image = Image.parse(text)
        parts = {part: value for part in Image._fields if (value := getattr(self, part)) is not None}
        if self.mode == "IfAbsent":
            parts = {part: value for part, value in parts.items() if not getattr(image, part)}
        elif self.mode == "Append":
            parts = {part: getattr(image, part) + value for part, value in parts.items()}
            if "tag" in parts and ((image.digest and not image.tag) or not TAG.fullmatch(parts["tag"])):
                del parts["tag"]  # A suffix must not unpin an image, or stand alone as a tag that cannot be pulled.
        if parts.get("tag") and self.digest is None:
            parts["digest"] = ""  # The old digest would win over the new tag.
        edited = image._replace(**parts)
        is_renamed = self.mode == "Replace" and "repository" in parts
        leaves_docker_hub = image.is_on_docker_hub and not Image.parse(str(edited)).is_on_docker_hub
        if leaves_docker_hub and "registry" in parts and "/" not in image.repository and not is_renamed:
            # Only Docker Hub reads redis as library/redis.
            edited = edited._replace(repository=f"library/{edited.repository}")
        return str(edited)

    def edit_at_path(self, body: Json, path: str) -> None:
        for holder in dig_maps(body, path.rpartition("/")[0]):
            if self.covers(holder) and isinstance(holder.get(key := steps_of(path)[-1]), str):
                holder[key] = self.applied(holder[key])


class EnvEdit(ContainerEdit, frozen=True, kw_only=True):
    name: str
    value: str | None = None
    value_from: dict[str, Any] | None = None
    remove: bool = False
    when: Literal["Present", "Absent"] | None = None

    def applied(self, env: list[Json]) -> list[Json]:
        if self.when and any(entry.get("name") == self.name for entry in env) != (self.when == "Present"):
            return env
        new = {"name": self.name} | ({"valueFrom": self.value_from} if self.value_from else {"value": self.value or ""})
        if self.remove:
            return [entry for entry in env if entry.get("name") != self.name]
        if any(entry.get("name") == self.name for entry in env):
            return [new if entry.get("name") == self.name else entry for entry in env]
        return [*env, new]


class ArgsEdit(ContainerEdit, frozen=True):
    set: tuple[str, ...] | None = None
    remove: tuple[str, ...] = ()
    append: tuple[str, ...] = ()

    def applied(self, args: list[Any]) -> list[Any]:
        return [*(arg for arg in (args if self.set is None else self.set) if arg not in self.remove), *self.append]


class PatchStep(Strict, frozen=True):
    op: Literal["add", "remove", "replace", "move", "copy", "test"]
    path: str
    value: Any = msgspec.UNSET
    source: str | msgspec.UnsetType = field(default=msgspec.UNSET, name="from")
    when: Literal["Present", "Absent"] | None = None

    def __post_init__(self) -> None:
        if not self.path.startswith("/"):
            raise FieldError(f'"{self.path}" is not a JSON Pointer', "Write it like /spec/paused.", "path")
        if self.op in ("add", "replace", "test") and self.value is msgspec.UNSET:
            raise FieldError(f"{self.op} needs a value", "Add value.")
        if self.op in ("move", "copy") and not self.source:
            raise FieldError(f"{self.op} needs a source", "Add from.")
        if self.op != "test" and self.path in _IDENTITY:
            raise FieldError(f"this would change the object's {self.path.rpartition('/')[2]}", _KEEP_IDENTITY, "path")


class Rule(Strict, frozen=True):
    targets: TargetSelector = TargetSelector()
    images: tuple[ImageEdit, ...] = ()
    env: tuple[EnvEdit, ...] | dict[str, str] = ()
    command: tuple[ArgsEdit | str, ...] = ()
    args: tuple[ArgsEdit | str, ...] = ()
    labels: dict[str, str | None] = {}
    annotations: dict[str, str | None] = {}
    merge: dict[str, Any] = {}
    patch: tuple[PatchStep, ...] = ()

    def __post_init__(self) -> None:
        for pointer in ("/kind", "/metadata/name"):
            if dig(self.merge, pointer) is not None:
                raise FieldError(
                    f"this would change the object's {pointer.rpartition('/')[2]}", _KEEP_IDENTITY, "merge"
                )

    def applied(self, manifest: Manifest, kind: WorkloadKind | None) -> Manifest:
        """Raises FieldError, with a path inside this rule. Its message holds no value: the object may be a Secret."""
        before = msgspec.json.encode(manifest.body)
        body = msgspec.json.decode(before)
        for image in self.images:
            if image.path:
                image.edit_at_path(body, image.path)
        for path in kind.images if isinstance(kind, OperatorKind) else ():
            for image in self.images:
                if not image.path:
                    image.edit_at_path(body, path)
        # Two components may lead to one container, which is edited once.
        for container, field_name in {id(found[0]): found for found in _containers(body, kind)}.values():
            self._edit_container(container, field_name)
        for name, edits in (("labels", self.labels), ("annotations", self.annotations)):
            if edits:
                body = with_value(body, f"/metadata/{name}", _merged(dig(body, f"/metadata/{name}"), edits) or None)
        body = _merged(body, self.merge)
        if self.patch:
            body = self._patched(body, manifest)
        _check_growth(before, msgspec.json.encode(body), manifest)
        for pointer in _IDENTITY:
            if dig(body, pointer) != dig(manifest.body, pointer):
                raise FieldError(
                    f"this would change the {pointer.rpartition('/')[2]} of {manifest.ref}", _KEEP_IDENTITY
                )
        if str(body.get("apiVersion")).rpartition("/")[0] != manifest.ref.group:
            raise FieldError(f"this would change the API group of {manifest.ref}", _KEEP_IDENTITY)
        if not all(isinstance(body["metadata"].get(name) or {}, dict) for name in ("labels", "annotations")):
            raise FieldError(
                f"this would leave {manifest.ref} with malformed metadata", "Keep labels and annotations as mappings."
            )
        return Manifest(manifest.ref, body, manifest.origin)

    def _patched(self, body: Json, manifest: Manifest) -> Json:
        if self.merge:  # The steps edit in place, and must not reach this rule's own lists.
            body = msgspec.json.decode(msgspec.json.encode(body))
        copied = 0
        with suppress(RecursionError):
            for index, step in enumerate(self.patch):
                if step.op == "copy":
                    copied += len(msgspec.json.encode(dig(body, str(step.source))))
                    if copied > MAX_COPIED_BYTES:
                        cause = f"the copies in {manifest.ref} pass the limit of {MAX_COPIED_BYTES // 2**10} KiB"
                        raise FieldError(cause, "Copy less in one rule.", "patch", index)
                body = _after_step(body, step, manifest, index)
            if not is_too_deep(body):
                return body
        raise FieldError(f"this would nest {manifest.ref} past the limit of {MAX_DEPTH} levels", "Flatten it.", "patch")

    def _edit_container(self, container: Json, field_name: str) -> None:
        for image in self.images:
            if not image.path and image.covers(container) and isinstance(container.get("image"), str):
                container["image"] = image.applied(container["image"])
        if not field_name and "name" not in container:
            return  # It has an image, but is no container.
        is_init = field_name == "initContainers"
        edits = [EnvEdit(name=k, value=v) for k, v in self.env.items()] if isinstance(self.env, dict) else self.env
        for env in edits:
            if env.covers(container):
                container["env"] = env.applied(list(dig_maps(container, "/env/*")))
        for key, entries in (("command", self.command), ("args", self.args)):
            words = tuple(entry for entry in entries if isinstance(entry, str))
            for edit in ([ArgsEdit(set=words)] if words else []) + [e for e in entries if isinstance(e, ArgsEdit)]:
                if edit.covers(container) and (edit.containers or not is_init):
                    container[key] = edit.applied(container[key] if isinstance(container.get(key), list) else [])


class OverrideSpec(Strict, frozen=True):
    select: tuple[ObjectSelector, ...]
    rules: tuple[Rule, ...]

    def __post_init__(self) -> None:
        check_select(self.select)
        lists = ((r.images, r.env, r.command, r.args, r.patch) for r in self.rules)
        if sum(max(1, sum(map(len, edits))) for edits in lists) > MAX_EDITS:
            raise FieldError(f"the rules pass the limit of {MAX_EDITS:,} edits", "Use fewer.", "rules")


class Override(Struct, frozen=True):
    manifest: Manifest
    spec: OverrideSpec


def _check_growth(before: bytes, after: bytes, manifest: Manifest) -> None:
    if len(after) > len(before) and (len(after) > MAX_OBJECT_BYTES or after.count(b",") > MAX_OBJECT_VALUES):
        limit = f"{MAX_OBJECT_BYTES // 2**20} MiB or {MAX_OBJECT_VALUES:,} values"
        raise FieldError(f"this would take {manifest.ref} past the limit of {limit}", "Add less to it.")


def _containers(body: Json, kind: WorkloadKind | None) -> Iterator[tuple[Json, str]]:
    """Each with the field of the pod that lists it."""
    pods = [f"{c.template}/spec" if c.template else c.pod for c in kind.components] if kind else []
    for pointer in dict.fromkeys(filter(None, pods)):
        for pod in dig_maps(body, pointer):
            if "image" in pod:  # An operator's own field for its main container.
                yield pod, ""
            for name in ("containers", "initContainers"):
                yield from ((container, name) for container in dig_maps(pod, f"/{name}/*"))


def _merged(value: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), change)
    return merged


def _after_step(body: Json, step: PatchStep, manifest: Manifest, index: int) -> Any:
    import jsonpatch  # Few runs need it.

    if step.when and (dig(body, step.path) is None) == (step.when == "Present"):
        return body
    parent = step.path.rpartition("/")[0]
    if step.op == "add" and parent.endswith(("/metadata/labels", "/metadata/annotations")) and not dig(body, parent):
        body = with_value(body, parent, {})
    try:
        return jsonpatch.apply_patch(body, [msgspec.to_builtins(step)], in_place=True)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError, LookupError, ValueError):
        cause = f"cannot {step.op} {step.path} in {manifest.ref}"
        remedy = "Check that the path exists there, or narrow select. merge creates missing fields."
        raise FieldError(cause, remedy, "patch", index) from None
