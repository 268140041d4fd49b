"""What goes along with a workload: what it names, what selects it, and so on through any number of hops."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from moorage.model import annotations, catalog
from moorage.model.inputs import Kinds, pod_selector_of
from moorage.model.objects import Json, Manifest, Ref, dig, dig_all, dig_maps
from moorage.model.references import ANY_GROUP, Reference, named_by_object
from moorage.model.selectors import LabelSelector
from moorage.model.workloads import Workload

_ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
_BACKENDS = {
    ("networking.k8s.io", "Ingress"): ("/spec/defaultBackend/service", "/spec/rules/*/http/paths/*/backend/service"),
    ("route.openshift.io", "Route"): ("/spec/to", "/spec/alternateBackends/*"),
    **{("gateway.networking.k8s.io", kind): ("/spec/rules/*/backendRefs/*",) for kind in _ROUTES},
}
_SCALERS = (catalog.HPA, ("keda.sh", "ScaledObject"))


class Following(NamedTuple):
    found: frozenset[Ref]
    # Each required object that is not there, with the object that names it.
    missing: tuple[tuple[Ref, Ref], ...]


class FollowerGraph:
    def __init__(
        self, objects: Mapping[Ref, Manifest], kinds: Kinds, edited: Callable[[Manifest], Manifest] = lambda m: m
    ) -> None:
        self._objects, self._kinds, self._edited = objects, kinds, edited
        self._selectors: dict[tuple[str, tuple[str, str] | None], list[tuple[LabelSelector, Ref]]] = {}
        self._pointing_at: dict[tuple[str, str, str], list[Ref]] = {}
        for ref, manifest in objects.items():
            if ref.kind not in ("ConfigMap", "Secret"):
                self._file(edited(manifest))

    def _file(self, manifest: Manifest) -> None:
        ref = manifest.ref
        if (selector := pod_selector_of(manifest)) is not None:
            # Filed under one label that a pod must have. The longest value is the likeliest to be rare.
            mark = max(selector.match_labels.items(), key=lambda pair: (len(pair[1]), pair), default=None)
            self._selectors.setdefault((ref.namespace, mark), []).append((selector, ref))
        for kind, pointer in _pointers(manifest):
            namespace = pointer.get("namespace") or ref.namespace
            self._pointing_at.setdefault((str(namespace), kind, str(pointer.get("name"))), []).append(ref)

    @cached_property
    def _by_name(self) -> dict[tuple[str, str, str], Ref]:
        """For a follower named without its group. The core group wins."""
        ordered = sorted(self._objects, key=lambda ref: ref.group, reverse=True)
        return {(ref.namespace, ref.kind, ref.name): ref for ref in ordered}

    @cached_property
    def _definitions(self) -> dict[tuple[str, str], Ref]:
        return {
            (str(dig(manifest.body, "/spec/group")), str(dig(manifest.body, "/spec/names/kind"))): ref
            for ref, manifest in self._objects.items()
            if ref.type == catalog.CRD
        }

    def of_workload(self, workload: Workload, *, cluster_wide: bool) -> Following:
        ref = workload.ref
        linked = list(self._pointing_at.get((ref.namespace, ref.kind, ref.name), ()))
        for component in workload.components if self._selectors else ():
            for mark in (None, *component.labels.items()):
                selectors = self._selectors.get((ref.namespace, mark), ())
                linked += [follower for selector, follower in selectors if selector.matches(component.labels)]
        accounts = [found.ref.name for found in workload.references if found.ref.kind == "ServiceAccount"]
        references = [*workload.references, *(Reference(follower, required=False) for follower in linked)]
        if not accounts and self._objects:
            references.append(Reference(Ref(ref.namespace, "default", "ServiceAccount", ""), required=False))
        for own in (workload.manifest, *workload.members):
            references += self._definition_of(own.ref)
        return self._closure(ref, references, cluster_wide=cluster_wide)

    def named_by(self, workload: Workload) -> Following:
        """Without what only selects it or points at it."""
        return self._closure(workload.ref, workload.references, cluster_wide=True, pointers=False)

    def of_object(self, ref: Ref, *, cluster_wide: bool) -> Following:
        """What an object that runs no pods needs."""
        return self._closure(ref, self._named_by(ref), cluster_wide=cluster_wide, pointers=False)

    def definition_of(self, ref: Ref) -> Ref | None:
        return self._definitions.get(ref.type) if "." in ref.group else None

    def _definition_of(self, ref: Ref) -> list[Reference]:
        definition = self.definition_of(ref)
        return [Reference(definition, required=False)] if definition else []

    def _named_by(self, ref: Ref) -> list[Reference]:
        return [
            *named_by_object(self._edited(self._objects[ref]), self._kinds.get(ref.type)),
            *self._definition_of(ref),
        ]

    def _closure(
        self, leader: Ref, references: Iterable[Reference], *, cluster_wide: bool, pointers: bool = True
    ) -> Following:
        found: set[Ref] = set()
        missing = {}
        queue = [(leader, reference) for reference in references]
        while queue:
            referrer, (named, required) = queue.pop()
            ref = self._resolve(named)
            if (
                ref is None
                and required
                and not (named.kind == "ConfigMap" and named.name in catalog.CLUSTER_CONFIG_MAPS)
            ):
                missing[named] = referrer
            if ref in found or (ref and not cluster_wide and ref.namespace != leader.namespace):
                continue
            if ref and annotations.switch(self._objects[ref], annotations.FOLLOW) is False:
                continue
            if ref:
                found.add(ref)
                queue += [(ref, reference) for reference in self._named_by(ref)]
            # A ServiceAccount's bindings follow even if the account itself is made at run time.
            if pointers and (ref or named.kind == "ServiceAccount"):
                pointing = self._pointing_at.get((named.namespace, named.kind, named.name), ())
                queue += [(named, Reference(other, required=False)) for other in pointing]
        return Following(frozenset(found), tuple(sorted(missing.items())))

    def _resolve(self, named: Ref) -> Ref | None:
        for ref in (named, named._replace(namespace="")):
            if ref.group == ANY_GROUP and (match := self._by_name.get((ref.namespace, ref.kind, ref.name))):
                return match
            if ref in self._objects:
                return ref
        return None


def _pointers(manifest: Manifest) -> Iterator[tuple[str, Json]]:
    """The kind and the name of each object that this one points at, and so follows."""
    ref, body = manifest.ref, manifest.body
    for pointer in _BACKENDS.get(ref.type, ()):
        yield from ((str(backend.get("kind") or "Service"), backend) for backend in dig_maps(body, pointer))
    if ref.type in _SCALERS:
        yield from ((str(t.get("kind") or "Deployment"), t) for t in dig_maps(body, "/spec/scaleTargetRef"))
    if ref.group == catalog.RBAC:
        subjects = (subject for subject in dig_all(body, "/subjects/*") if isinstance(subject, dict))
        yield from (("ServiceAccount", subject) for subject in subjects if subject.get("kind") == "ServiceAccount")
