"""The sets of like pods that a WorkloadKind's components find in an object."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.errors import FieldError, FieldPath
from moorage.model.core.objects import Json, Manifest, dig, dig_maps, steps_of
from moorage.model.core.units import MAX_COUNT, Count
from moorage.model.followers.references import Reference, named_by_pod
from moorage.model.pods.specs import Container, PodSpec, Resources
from moorage.model.pods.spelling import check_absent, check_fields, path_of
from moorage.model.pods.workload_kinds import ComponentSpec

T = TypeVar("T")

# The first of these that an entry of a list has is its name.
_NAME_FIELDS = ("name", "groupName", "key")


class Source(NamedTuple):
    """Where one component is read: in `holder`, which is `owner` or a member of it.

    `keys` has the step that each `*` of its pointers stands for, and `entries` the names of those entries.
    """

    spec: ComponentSpec
    holder: Manifest
    owner: Manifest
    keys: tuple[str, ...] = ()
    entries: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        if not (self.spec.member or self.entries):
            return self.spec.name
        member = (self.holder.ref.name,) if self.spec.member else ()
        return "/".join(filter(None, (self.spec.name, *member, *self.entries)))

    def bound(self, pointer: str) -> str:
        if not self.keys:
            return pointer
        keys = iter(self.keys)
        return "/".join(next(keys) if step == "*" else step for step in pointer.split("/"))

    def path(self, pointer: str) -> FieldPath:
        return _path(self.bound(pointer))

    def find(self, pointer: str) -> Any:
        pointer = self.bound(pointer)
        found = dig(self.holder.body, pointer)
        if found is None:
            check_absent(self.holder.body, pointer)
            if self.spec.inherit:
                return dig(self.owner.body, self.spec.inherit + pointer.removeprefix("/spec"))
        return found

    def count(self, pointer: str, default: int = 1) -> int:
        found = self.find(pointer)
        if type(found) is int and 0 <= found <= MAX_COUNT:
            return found
        return default if found is None else decode(Count, found, *self.path(pointer))

    def read(self, kind: type[T], pointer: str) -> T:
        """A Struct, which has its defaults if the pointer leads nowhere."""
        return _decoded(kind, self.find(pointer), self.path(pointer))


class PodSet(NamedTuple):
    """`pointer` is where a count of these pods can be written without changing anything else."""

    replicas: int
    pointer: str | None
    labels: dict[str, str]
    pod: PodSpec
    references: tuple[Reference, ...]

    def with_containers(self, *containers: Container) -> "PodSet":
        return self._replace(pod=replace(self.pod, containers=(*self.pod.containers, *containers)))

    def naming(self, pod: Json, namespace: str) -> "PodSet":
        """With the references of these further fields of a pod's spec."""
        return self._replace(references=(*self.references, *named_by_pod(pod, namespace)))


class _PodMetadata(Lenient, frozen=True):
    labels: dict[str, str] = {}


def sources_of(spec: ComponentSpec, holder: Manifest, owner: Manifest) -> Iterator[Source]:
    """One for each entry that the component's `*` stands for, if its `when` holds."""
    for source in _expanded(Source(spec, holder, owner), spec.lists):
        if spec.when is None or _meets(source.find(spec.when), spec.equals):
            yield source


def _expanded(source: Source, lists: tuple[str, ...]) -> Iterator[Source]:
    if not lists:
        yield source
        return
    found = source.find(lists[0])
    if not isinstance(found, dict | list | None):
        raise FieldError("expected a list or a mapping", "Check the indentation.", *source.path(lists[0]))
    for key, name in _entries(found or ()):
        entry = source._replace(keys=(*source.keys, key), entries=(*source.entries, name))
        yield from _expanded(entry, lists[1:])


def _entries(found: Json | Sequence[Any]) -> list[tuple[str, str]]:
    """Each entry's step in a pointer, and its name. Only one without a name of its own is known by position."""
    if isinstance(found, dict):
        keys = (str(key) for key, entry in found.items() if entry is not None)
        return [(key.replace("~", "~0").replace("/", "~1"), key) for key in keys]
    names = {str(index): _name_of(entry) for index, entry in enumerate(found) if entry is not None}
    uses = Counter(names.values())
    return [(index, name if name and uses[name] == 1 else index) for index, name in names.items()]


def _name_of(entry: object) -> str:
    names = (entry.get(field) for field in _NAME_FIELDS) if isinstance(entry, dict) else ()
    return next((name for name in names if name and isinstance(name, str)), "")


def _meets(found: object, wanted: object) -> bool:
    if found is None or wanted is None:
        return found is not None
    return _as_text(found) == _as_text(wanted)


def _as_text(value: object) -> str:
    """Numbers and booleans may be quoted, here as everywhere."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def read_pod_set(source: Source, members: Sequence[Manifest]) -> PodSet:
    """Raises FieldError or InvalidFieldsError."""
    spec = source.spec
    replicas, pointer = _count(source)
    pod_at, metadata_at = spec.pod, spec.metadata
    if spec.template:
        pod_at, metadata_at = f"{spec.template}/spec", f"{spec.template}/metadata"
    raw_pod = source.find(pod_at) if pod_at else None
    metadata = source.find(metadata_at) if metadata_at else None
    if spec.template and raw_pod is None:
        raw_pod, metadata = _template_of_member(source.bound(spec.template), members)
    pod = _decoded(PodSpec, raw_pod, source.path(pod_at or ""))
    if spec.template and not pod.containers:
        remedy = "Add them, or check the indentation."
        raise FieldError("the pod template has no containers", remedy, *source.path(spec.template))
    if spec.resources or not pod.containers:
        parts = [source.read(Resources, at) if isinstance(at, str) else at for at in spec.container_resources]
        pod = replace(pod, containers=(*(Container(resources=p) for p in parts or [Resources()]), *pod.containers))
    labels = _decoded(_PodMetadata, metadata, source.path(metadata_at or "")).labels
    if spec.labels:
        name, entry = source.owner.ref.name, source.entries[-1] if source.entries else ""
        labels = {k: v.replace("{name}", name).replace("{entry}", entry) for k, v in spec.labels.items()} | labels
    return PodSet(replicas, pointer, labels, pod, tuple(named_by_pod(raw_pod or {}, source.owner.ref.namespace)))


def _count(source: Source) -> tuple[int, str | None]:
    spec, pointer = source.spec, source.spec.replicas_pointer
    if pointer is None:
        replicas = 1 if spec.replicas is None else int(spec.replicas)
    else:
        replicas = source.count(pointer)
        if pointer.endswith("/parallelism"):
            replicas = min(replicas, source.count(pointer.removesuffix("parallelism") + "completions", MAX_COUNT))
    times = source.count(spec.times) if spec.times else 1
    # An entry that a member only inherits is not there to be written to.
    is_inherited = source.keys and dig(source.holder.body, source.bound(spec.lists[-1])) is None
    if pointer is None or times != 1 or is_inherited:
        return min(replicas * times, MAX_COUNT), None
    return replicas, source.bound(pointer)


def _decoded(kind: type[T], raw: object, path: FieldPath) -> T:
    check_fields(kind, raw, path)
    return decode(kind, raw or {}, *path)


@lru_cache(maxsize=1024)
def _path(pointer: str) -> FieldPath:
    return path_of(steps_of(pointer))


def _template_of_member(pointer: str, members: Sequence[Manifest]) -> tuple[Json | None, Json | None]:
    for member in members:
        for template in dig_maps(member.body, pointer):
            return template.get("spec"), template.get("metadata")
    return None, None
