"""A workload: an object that runs pods or takes slots, read through its WorkloadKind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from moorage.model.core import annotations
from moorage.model.core.catalog import JOB, TENANT
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InputError, InvalidFieldsError, Problem
from moorage.model.core.objects import Manifest, Ref, dig, dig_maps
from moorage.model.followers.references import Reference, named_by_object
from moorage.model.pods.admission import Added, Limit, RuntimeClass
from moorage.model.pods.shapes import SLOT, Shape, shape_of
from moorage.model.pods.specs import ClaimSpec, ClaimTemplate, PodSpec
from moorage.model.pods.spelling import check_absent
from moorage.model.pods.terms import Terms, has_terms, terms_of, with_controller_labels
from moorage.model.pods.workload_kinds import MAX_COMPONENTS, ComponentSpec, WorkloadKind
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS
from moorage.model.workloads.operators.base import OperatorKind, holds
from moorage.model.workloads.own_rules import with_own_rules
from moorage.model.workloads.pod_sets import Source, read_pod_set, sources_of

_POD = ("", "Pod")
# Shared by all Tenants, of which there may be a hundred thousand.
_NO_POD, _NO_LABELS, _NO_TEMPLATES = PodSpec(), dict[str, str](), dict[str, ClaimSpec]()
_COMPLETION_MODES = {JOB: "/spec/completionMode", ("batch", "CronJob"): "/spec/jobTemplate/spec/completionMode"}
# Read outside the components, and checked for their letter case.
_OTHER_FIELDS = _COMPLETION_MODES | {("apps", "StatefulSet"): "/spec/volumeClaimTemplates"}


class Component(Struct, frozen=True):
    """Pods of one shape. A copy's count is written to `pointer` in the object `holder`, if there is a pointer."""

    name: str
    replicas: int
    holder: Ref
    pointer: str | None
    labels: dict[str, str]
    pod: PodSpec
    shape: Shape
    references: tuple[Reference, ...]
    # None if no pod of the workload has any.
    terms: Terms | None = None

    def admitted(
        self, limit_ranges: Sequence[Limit], runtime: RuntimeClass | None, added: Added | None = None
    ) -> Shape:
        own = self.shape
        shape = shape_of(
            added.to(self.pod) if added else self.pod,
            spread_keys=own.needs.keys,
            limit_ranges=limit_ranges,
            runtime=runtime,
        )
        return shape._replace(apart=own.apart, even=own.even, about_others=own.about_others)


class Workload(Struct, frozen=True):
    manifest: Manifest
    kind: WorkloadKind
    members: tuple[Manifest, ...]
    components: tuple[Component, ...]
    references: tuple[Reference, ...]
    divisible: bool
    stateful: bool
    finished: bool
    # A StatefulSet's, by name.
    claim_templates: Mapping[str, ClaimSpec] = {}
    # Whether some pod of it has volumes by a claim, or devices.
    has_claims: bool = False

    @property
    def ref(self) -> Ref:
        return self.manifest.ref

    @property
    def replicas(self) -> int:
        return sum(component.replicas for component in self.components)

    @property
    def kinds(self) -> set[tuple[str, str]]:
        """Its own, and those of its members."""
        return {self.ref.type, *(member.ref.type for member in self.members)}

    @property
    def leaves_count(self) -> bool:
        """Whether its manifest leaves its number of replicas to be set in the cluster."""
        return self.ref.group == "apps" and not self.is_daemon and dig(self.manifest.body, "/spec/replicas") is None

    @property
    def is_suspended(self) -> bool:
        """Whether it has no pods until a person or a queue resumes it. In other kinds the word may mean otherwise."""
        if not (self.ref.group == "batch" or isinstance(self.kind, OperatorKind)):
            return False
        return any(dig(self.manifest.body, at) is True for at in ("/spec/suspend", "/spec/runPolicy/suspend"))

    @property
    def is_gang(self) -> bool:
        """Whether it starts whole or waits: a Job, or a custom resource that is no plain set of replicas."""
        if self.ref.group in ("apps", TENANT[0]):
            return False
        return runs_to_completion(self.kind) or not (self.divisible or self.ref.group in ("", "batch"))

    @property
    def is_daemon(self) -> bool:
        return self.manifest.ref[2:] == ("DaemonSet", "apps")


def read_workload(manifest: Manifest, kind: WorkloadKind, members: Sequence[Manifest] = ()) -> Workload:
    """Raises InputError."""
    components = _components(manifest, kind, members)
    if not components:
        components = [Component("", 0, manifest.ref, None, {}, PodSpec(), shape_of(PodSpec()), ())]

    references = [*named_by_object(manifest, kind), *(found for c in components for found in c.references)]
    references += [found for member in members for found in named_by_object(member, None)]
    # A StatefulSet replaces a volume that is named like one of its claim templates.
    claims = kind.claim_templates if isinstance(kind, OperatorKind) else "/spec/volumeClaimTemplates/*"
    templated = [dig(claim, "/metadata/name") for claim in dig_maps(manifest.body, claims)]
    if templated:
        volumes = dig_maps(manifest.body, "/spec/template/spec/volumes/*")
        replaced = [
            dig(volume, "/persistentVolumeClaim/claimName") for volume in volumes if volume.get("name") in templated
        ]
        references = [r for r in references if r.ref.kind != "PersistentVolumeClaim" or r.ref.name not in replaced]
    divisible = annotations.switch(manifest, annotations.DIVISIBLE)
    return Workload(
        manifest=manifest,
        kind=kind,
        members=tuple(members),
        components=_with_own_rules(components, manifest.ref),
        references=tuple(dict.fromkeys(references)),
        divisible=(kind.divisible if divisible is None else divisible)
        and len(components) == 1
        and bool(components[0].pointer)
        and not _is_indexed(manifest),
        stateful=kind.stateful or bool(templated) or any(r.ref.kind == "PersistentVolumeClaim" for r in references),
        finished=is_finished(manifest, kind),
        claim_templates=_claim_templates(manifest) if templated else _NO_TEMPLATES,
        has_claims=bool(templated) or any(_has_claims(component.pod) for component in components),
    )


def _claim_templates(manifest: Manifest) -> dict[str, ClaimSpec]:
    if manifest.ref.type != ("apps", "StatefulSet"):
        return {}
    written = manifest.body["spec"]["volumeClaimTemplates"]
    try:
        templates = decode(tuple[ClaimTemplate, ...], written, "spec", "volumeClaimTemplates")
    except (FieldError, InvalidFieldsError) as error:
        raise InputError(manifest.problems(error)) from None
    return {str(dig(body, "/metadata/name")): found.spec for body, found in zip(written, templates, strict=True)}


def _has_claims(pod: PodSpec) -> bool:
    return bool(pod.resource_claims) or any(v.persistent_volume_claim or v.ephemeral for v in pod.volumes)


def _is_indexed(manifest: Manifest) -> bool:
    """Each copy of an Indexed Job would count from index 0, so some work would be done twice and some never."""
    pointer = _COMPLETION_MODES.get(manifest.ref.type)
    return pointer is not None and dig(manifest.body, pointer) == "Indexed"


def _components(manifest: Manifest, kind: WorkloadKind, members: Sequence[Manifest]) -> list[Component]:
    found: dict[str, Component] = {}
    problems: list[Problem] = []
    for spec, holder in _holders(manifest, kind, members):
        try:
            if pointer := _OTHER_FIELDS.get(holder.ref.type):
                check_absent(holder.body, pointer)
            for source in sources_of(spec, holder, manifest):
                if component := _read_component(source, kind, members):
                    _check_room_for(source, found)
                    found[component.name] = component
        except (FieldError, InvalidFieldsError) as error:
            problems += holder.problems(error)
    if problems:
        raise InputError(problems)
    components = list(found.values())
    if len(components) < 2:
        return components
    # A count that several components share cannot be written for one of them.
    uses = Counter((c.holder, c.pointer) for c in components)
    return [c if uses[c.holder, c.pointer] == 1 else replace(c, pointer=None) for c in components]


def _check_room_for(source: Source, found: dict[str, Component]) -> None:
    if len(found) < MAX_COMPONENTS and source.name not in found:
        return
    path = source.path(source.spec.lists[-1]) if source.keys else ()
    if source.name in found:
        raise FieldError(f'two components are named "{source.name}"', "Rename one.", *path)
    raise FieldError(f"the components pass the limit of {MAX_COMPONENTS}", "Use fewer.", *path)


def _holders(
    manifest: Manifest, kind: WorkloadKind, members: Sequence[Manifest]
) -> list[tuple[ComponentSpec, Manifest]]:
    of_members = [(spec, member) for spec in kind.components for member in members if member.ref.kind == spec.member]
    # Members that inherit from a part of the object take the place of the pods that this part describes.
    replaced = tuple(f"{spec.inherit}/" for spec, _ in of_members if spec.inherit)
    return of_members + [
        (spec, manifest)
        for spec in kind.components
        if not spec.member and not (spec.replicas_pointer or "").startswith(replaced)
    ]


def _read_component(source: Source, kind: WorkloadKind, members: Sequence[Manifest]) -> Component | None:
    holder, pointer = source.holder.ref, source.spec.replicas_pointer
    if pointer and source.owner.ref.type == TENANT:
        return Component("", source.count(pointer), holder, pointer, _NO_LABELS, _NO_POD, SLOT, ())
    pods = read_pod_set(source, members)
    if isinstance(kind, OperatorKind) and kind.refine:
        if (refined := kind.refine(pods, source)) is None:
            return None
        pods = refined
    shape = _shared(shape_of(pods.pod))
    return Component(source.name, pods.replicas, holder, pods.pointer, pods.labels, pods.pod, shape, pods.references)


@lru_cache(maxsize=4096)
def _shared(shape: Shape) -> Shape:
    """Equal shapes become one object, which makes them cheap to look up."""
    return shape


def _with_own_rules(components: Sequence[Component], ref: Ref) -> tuple[Component, ...]:
    if not any(has_terms(component.pod) for component in components):
        return tuple(components)
    labels = {c.name: with_controller_labels(c.labels, ref.kind, ref.name) for c in components}
    terms = {c.name: terms_of(c.pod, ref.namespace, labels[c.name]) for c in components}
    return tuple(
        replace(c, shape=_shared(with_own_rules(c.shape, c.name, ref.namespace, labels, terms)), terms=terms[c.name])
        for c in components
    )


def runs_to_completion(kind: WorkloadKind) -> bool:
    return (kind.group, kind.kind) in (JOB, _POD) or (isinstance(kind, OperatorKind) and kind.runs_to_completion)


def is_finished(manifest: Manifest, kind: WorkloadKind | None = None) -> bool:
    """Whether it has ended, well or not. Without `kind`, the built-in one applies."""
    body, kind = manifest.body, kind or BUILT_IN_KINDS.get(manifest.ref.type)
    if manifest.ref.type == _POD:
        return dig(body, "/status/phase") in ("Succeeded", "Failed")
    if manifest.ref.type == JOB:
        return bool(dig(body, "/status/completionTime")) or holds(body, "Complete") or holds(body, "Failed")
    return isinstance(kind, OperatorKind) and kind.progress is not None and kind.progress(body).finished
