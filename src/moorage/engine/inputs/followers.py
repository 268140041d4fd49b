"""Finds all followers of a workload, by walking the rules in `model/followers/`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from moorage.model.api.inputs import Kinds
from moorage.model.core import annotations, catalog
from moorage.model.core.objects import Manifest, Ref, dig
from moorage.model.core.selectors import LabelSelector
from moorage.model.followers import gateways
from moorage.model.followers.links import ACCOUNT, INGRESSES, SERVICE
from moorage.model.followers.pointers import ANY_NAME, backends_of, is_token, part_of, pointed_at
from moorage.model.followers.producers import Role, produces_in, products_of
from moorage.model.followers.references import ANY_GROUP, Reference, named_by_object, named_elsewhere, named_for_user
from moorage.model.workloads.passive import pod_selector_of
from moorage.model.workloads.workload import Workload


class Following(NamedTuple):
    found: frozenset[Ref]
    # Each required object that is not there, with the object that names it.
    missing: tuple[tuple[Ref, Ref], ...]


class _Reach(IntEnum):
    """What a walk takes. Each includes those before it."""

    NAMED = 0
    # What produces a named object, and what is part of it.
    NEEDED = 1
    # What only points at it.
    ALL = 2


class _Shared(NamedTuple):
    """An object that other applications use too. It comes without their routes and their certificates."""

    ref: Ref
    # What it names for this user alone.
    brings: tuple[Reference, ...] = ()


_Need = Reference | _Shared


class FollowerGraph:
    def __init__(
        self, objects: Mapping[Ref, Manifest], kinds: Kinds, edited: Callable[[Manifest], Manifest] = lambda m: m
    ) -> None:
        self._objects, self._kinds, self._edited = objects, kinds, edited
        self._selectors: dict[tuple[str, tuple[str, str] | None], list[tuple[LabelSelector, Ref]]] = {}
        # Keyed without the group, which a pointer may leave open.
        self._pointing_at: dict[tuple[str, ...], list[tuple[str, Ref]]] = {}
        self._parts: dict[Ref, list[Ref]] = {}
        self._producers: dict[Ref, list[tuple[Ref, Role]]] = {}
        self._grants: dict[str, list[Manifest]] = {}
        self._needs: dict[Ref, list[_Need]] = {}
        for ref, manifest in objects.items():
            if ref.group or ref.kind not in ("ConfigMap", "Secret") or is_token(manifest):
                self._file(edited(manifest))

    def _file(self, manifest: Manifest) -> None:
        ref = manifest.ref
        if (selector := pod_selector_of(manifest)) is not None:
            # Filed under one label that a pod must have. The longest value is the likeliest to be rare.
            mark = max(selector.match_labels.items(), key=lambda pair: (len(pair[1]), pair), default=None)
            self._selectors.setdefault((ref.namespace, mark), []).append((selector, ref))
            return
        for target in pointed_at(manifest):
            self._pointing_at.setdefault(target[:3], []).append((target.group, ref))
        for whole in part_of(manifest):
            # Each cluster writes the Endpoints of a Service that has a selector.
            if ref.kind != "Endpoints" or not self._runs_pods(whole):
                self._parts.setdefault(whole, []).append(ref)
        for product, role in products_of(manifest):
            self._producers.setdefault(product, []).append((ref, role))
        if ref.type == gateways.GRANT:
            self._grants.setdefault(ref.namespace, []).append(manifest)

    @cached_property
    def _by_name(self) -> dict[tuple[str, str, str], Ref]:
        """For a follower named without its group. The core group wins."""
        ordered = sorted(self._objects, key=lambda ref: ref.group, reverse=True)
        return {ref[:3]: ref for ref in ordered}

    @cached_property
    def _definitions(self) -> dict[tuple[str, str], Ref]:
        return {
            (str(dig(manifest.body, "/spec/group")), str(dig(manifest.body, "/spec/names/kind"))): ref
            for ref, manifest in self._objects.items()
            if ref.type == catalog.CRD
        }

    def of_workload(self, workload: Workload, *, cluster_wide: bool) -> Following:
        ref = workload.ref
        linked = self._pointers_to(ref)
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
        return _Walk(self, ref, _Reach.ALL, cluster_wide=cluster_wide).through(references)

    def named_by(self, workload: Workload) -> Following:
        """Without what only selects it, or points at or produces what it names."""
        return _Walk(self, workload.ref, _Reach.NAMED, cluster_wide=True).through(workload.references)

    def of_object(self, ref: Ref, *, cluster_wide: bool) -> Following:
        """What an object that runs no pods needs."""
        needs = [*self._needs_of(ref), *_optional(self._parts.get(ref, ()))]
        return _Walk(self, ref, _Reach.NEEDED, cluster_wide=cluster_wide).through(needs)

    def definition_of(self, ref: Ref) -> Ref | None:
        return self._definitions.get(ref.type) if "." in ref.group else None

    def _definition_of(self, ref: Ref) -> list[Reference]:
        definition = self.definition_of(ref)
        return [Reference(definition, required=False)] if definition else []

    def _manifest(self, ref: Ref) -> Manifest:
        return self._edited(self._objects[ref])

    def _resolve(self, named: Ref) -> Ref | None:
        if named in self._objects:
            return named
        if named.group == ANY_GROUP:
            return self._by_name.get(named[:3]) or self._by_name.get(("", named.name, named.kind))
        unscoped = Ref("", named.name, named.kind, named.group)
        return unscoped if unscoped in self._objects else None

    def _needs_of(self, ref: Ref) -> list[_Need]:
        if ref not in self._needs:
            manifest = self._manifest(ref)
            needs: list[_Need] = [*named_by_object(manifest, self._kinds.get(ref.type)), *self._definition_of(ref)]
            if self._grants:
                needs += self._granted(ref, named_elsewhere(manifest))
            if ref.type in gateways.WITH_PARENTS:
                needs += self._parents(manifest)
            if ref.type in gateways.ROUTES or ref.type in INGRESSES:
                needs += [_Shared(backend) for backend in backends_of(manifest) if self._is_external(backend, ref)]
            self._needs[ref] = needs
        return self._needs[ref]

    def _shared_needs_of(self, ref: Ref) -> list[_Need]:
        """Without the certificates of its listeners, and the ReferenceGrants for them."""
        certificates = gateways.certificates_of(gateways.listeners_of(self._manifest(ref)), ref.namespace)
        # Counted, since another field may name the same object.
        return list(Counter(self._needs_of(ref)) - Counter(self._granted(ref, certificates)))

    def _granted(self, referrer: Ref, references: Iterable[Reference]) -> Iterator[Reference]:
        """Those that stay in the referrer's namespace, and those that ReferenceGrants permit, with the grants."""
        for reference in references:
            named = reference.ref
            if named.namespace == referrer.namespace:
                yield reference
                continue
            grants = [g.ref for g in self._grants.get(named.namespace, ()) if gateways.permits(g, referrer, named)]
            if grants:
                yield from (reference, *_optional(grants))

    def _parents(self, child: Manifest) -> Iterator[_Shared]:
        for parent, field in gateways.parents_of(child):
            if parent in self._objects and parent.type in gateways.WITH_LISTENERS:
                labels = self._labels_of(child.ref.namespace)
                if (used := gateways.listeners_used(child, field, self._manifest(parent), labels)) is not None:
                    yield _Shared(
                        parent, tuple(self._granted(parent, gateways.certificates_of(used, parent.namespace)))
                    )

    def _is_external(self, backend: Ref, route: Ref) -> bool:
        """Whether no workload would ever bring a route's backend along, and the route may."""
        if backend not in self._objects or self._runs_pods(backend):
            return False
        return any(self._granted(route, [Reference(backend, required=False)]))

    def _runs_pods(self, backend: Ref) -> bool:
        has_selector = backend in self._objects and dig(self._manifest(backend).body, "/spec/selector")
        return bool(has_selector) or catalog.may_run_pods(backend)

    def _labels_of(self, namespace: str) -> dict[str, str]:
        ref = Ref("", namespace, "Namespace", "")
        written = self._manifest(ref).labels if ref in self._objects else {}
        return written | {"kubernetes.io/metadata.name": namespace}

    def _pointers_to(self, ref: Ref) -> list[Ref]:
        pointing = self._pointing_at.get(ref[:3], [])
        if self._grants and ref.type == SERVICE:
            pointing = pointing + self._pointing_at.get((ref.namespace, ANY_NAME, ref.kind), [])
        return [other for group, other in pointing if group in (ref.group, ANY_GROUP)] if pointing else []

    def _producers_of(self, ref: Ref) -> list[tuple[Ref, Role]]:
        everywhere = self._producers.get(ref._replace(namespace=""), ()) if ref.namespace else ()
        return self._producers.get(ref, []) + [
            (producer, role)
            for producer, role in everywhere
            if produces_in(self._manifest(producer), ref.namespace, self._labels_of(ref.namespace))
        ]


class _Walk:
    """One leader's way through a graph."""

    def __init__(self, graph: FollowerGraph, leader: Ref, reach: _Reach, *, cluster_wide: bool) -> None:
        self.graph, self.leader, self.reach, self.cluster_wide = graph, leader, reach, cluster_wide
        self.queue: list[tuple[Ref, _Need]] = []
        self.found: set[Ref] = set()
        self.shared: set[Ref] = set()
        self.missing: dict[Ref, Ref] = {}
        self.uses: set[tuple[Ref, Ref]] = set()
        # For each Secret that only Ingresses or Gateways ask cert-manager for: those.
        self.requests: dict[Ref, list[Ref]] = {}

    def through(self, needs: Iterable[_Need]) -> Following:
        self._add(self.leader, needs)
        while self.queue or self.requests:
            if not self.queue:
                self._meet_request()
                continue
            referrer, need = self.queue.pop()
            if isinstance(need, _Shared):
                self._take_shared(need)
            else:
                self._take(referrer, *need)
        return Following(frozenset(self.found | self.shared), tuple(sorted(self.missing.items())))

    def _add(self, referrer: Ref, needs: Iterable[_Need]) -> None:
        self.queue += [(referrer, need) for need in needs]

    def _is_in_reach(self, ref: Ref) -> bool:
        return self.cluster_wide or ref.namespace == self.leader.namespace

    def _opts_out(self, ref: Ref) -> bool:
        return annotations.switch(self.graph._objects[ref], annotations.FOLLOW) is False

    def _take(self, referrer: Ref, named: Ref, required: bool) -> None:
        graph = self.graph
        if (ref := graph._resolve(named)) is None:
            self._do_without(referrer, named, required)
            return
        if self._opts_out(ref):
            return
        if named.namespace and not ref.namespace and (referrer, named) not in self.uses:
            # A member may have the class or the store already, and still lack this namespace's Secret for it.
            self.uses.add((referrer, named))
            user = graph._manifest(referrer) if referrer in graph._objects else None
            self.queue += [(ref, need) for need in named_for_user(graph._manifest(ref), named.namespace, user)]
        if ref in self.found or not self._is_in_reach(ref):
            return
        self.found.add(ref)
        if needs := graph._needs_of(ref):
            self._add(ref, needs)
        if graph._producers:
            self._add_producers(ref)
        if ref in graph._parts and self.reach >= _Reach.NEEDED:
            self._add(ref, _optional(graph._parts[ref]))
        if (pointing := graph._pointers_to(ref)) and self.reach is _Reach.ALL:
            self._add(ref, _optional(pointing))

    def _do_without(self, referrer: Ref, named: Ref, required: bool) -> None:
        core = named._replace(group="") if named.group == ANY_GROUP else named
        is_made = bool(self.graph._producers) and self._add_producers(core)
        if required and not is_made and not (named.kind == "ConfigMap" and named.name in catalog.CLUSTER_CONFIG_MAPS):
            self.missing[named] = referrer
        # A ServiceAccount's bindings follow even if the account itself is made at run time.
        if self.reach is _Reach.ALL and core.type == ACCOUNT:
            self._add(named, _optional(self.graph._pointers_to(core)))

    def _take_shared(self, need: _Shared) -> None:
        ref = need.ref
        if self._opts_out(ref) or not self._is_in_reach(ref):
            return
        self._add(ref, need.brings)
        if ref not in self.shared:
            self.shared.add(ref)
            self._add(ref, self.graph._shared_needs_of(ref))
            if self.reach >= _Reach.NEEDED:
                self._add(ref, _optional(self.graph._parts.get(ref, ())))

    def _add_producers(self, ref: Ref) -> bool:
        """Whether one of them creates the object."""
        producers = self.graph._producers_of(ref)
        roles = {role for _, role in producers}
        if self.reach >= _Reach.NEEDED:
            # With the product's namespace, which a cluster-scoped producer reads in.
            writers = (p._replace(namespace=ref.namespace) for p, role in producers if role is not Role.REQUESTS)
            self._add(ref, _optional(writers))
            if Role.REQUESTS in roles and Role.CREATES not in roles and ref not in self.graph._objects:
                self.requests[ref] = [producer for producer, role in producers if role is Role.REQUESTS]
        return bool(roles - {Role.MERGES})

    def _meet_request(self) -> None:
        """Several applications may ask for one certificate. Another's Ingress comes only if none that follows does."""
        asking = self.requests.pop(min(self.requests))
        if not any(ref == self.leader or ref in self.found or ref in self.shared for ref in asking):
            willing = sorted(ref for ref in asking if not self._opts_out(ref))
            self._add(self.leader, map(_Shared, willing[:1]))


def _optional(refs: Iterable[Ref]) -> list[Reference]:
    return [Reference(ref, required=False) for ref in refs]
