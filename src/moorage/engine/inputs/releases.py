"""The releases among the inputs: which workloads, hooks and other objects are one application."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from moorage.engine.inputs.selection import Selection
from moorage.model.api.inputs import Inputs
from moorage.model.api.policies import Policy
from moorage.model.core import annotations, catalog
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.releases import instance_of
from moorage.model.workloads.hooks import Hook, wave_of

_SYSTEM = "kube-system"


@dataclass(eq=False)
class Release:
    """One without a `name` is a namespace's workloads, for the hooks and sync waves there that carry no label.

    `objects` are the selected ones that run no pods and carry its label.
    """

    namespace: str
    name: str
    workloads: dict[Ref, Policy] = field(default_factory=dict)
    hooks: list[Hook] = field(default_factory=list)
    objects: list[Ref] = field(default_factory=list)
    has_waves: bool = False

    def __str__(self) -> str:
        return f"the release {self.namespace}/{self.name}" if self.name else f"the namespace {self.namespace}"

    @property
    def is_ordered(self) -> bool:
        return self.has_waves or any(hook.runs for hook in self.hooks)

    @property
    def policies(self) -> dict[Ref, Policy]:
        return {policy.ref: policy for policy in self.workloads.values()}


class Releases:
    def __init__(self, inputs: Inputs, selection: Selection) -> None:
        self._inputs, self._selection = inputs, selection
        self._named: dict[str, dict[str, Release]] = {}
        self._unnamed: dict[str, Release] = {}
        for ref, workload in inputs.workloads.items():
            name = instance_of(workload.manifest)
            if name and ref.type != catalog.TENANT and (policy := selection.policy_of(workload.manifest)):
                release = self._named.setdefault(name, {}).setdefault(ref.namespace, Release(ref.namespace, name))
                release.workloads[ref] = policy
                release.has_waves |= bool(wave_of(workload.manifest))
        self._join_namespaces()
        for workload in inputs.workloads.values():
            if workload.manifest.annotations:
                self._note_wave(workload.manifest)
        for ref, manifest in inputs.passive.items():
            for release in self.labelled(manifest) if self._named else ():
                release.has_waves |= bool(wave_of(manifest))
                if selection.policy_of(manifest):
                    release.objects.append(ref)
            if manifest.annotations:
                self._note_wave(manifest)
        # Cluster-scoped hooks last, since those without a label go by the others.
        for hook in sorted(inputs.hooks.values(), key=lambda hook: not hook.ref.namespace):
            if annotations.switch(hook.manifest, annotations.FOLLOW) is not False:
                for release in self._of_hook(hook):
                    release.hooks.append(hook)
        self._by_workload: dict[Ref, list[Release]] = {}
        for release in self:
            for ref in release.workloads:
                self._by_workload.setdefault(ref, []).append(release)

    def _join_namespaces(self) -> None:
        """One name in two namespaces is two installs of a chart, unless it has cluster-scoped or kube-system objects.

        No chart with those can be installed twice under one name. A hub's tenants never join another's release.
        """
        spanning = {name: found for name, found in self._named.items() if len(found) > 1}
        others = (
            (*self._inputs.passive.values(), *(hook.manifest for hook in self._inputs.hooks.values()))
            if spanning
            else ()
        )
        unique = {instance_of(manifest) for manifest in others if not manifest.ref.namespace}
        tenants = {namespace for grant in self._inputs.grants for namespace in grant.namespaces}
        for name, by_namespace in spanning.items():
            namespaces = sorted(by_namespace.keys() - tenants, key=lambda found: (found == _SYSTEM, found))
            if name in unique or (_SYSTEM in namespaces and len(namespaces) == 2):
                for namespace in namespaces[1:]:
                    first, other = by_namespace[namespaces[0]], by_namespace[namespace]
                    first.workloads |= other.workloads
                    first.has_waves |= other.has_waves
                    by_namespace[namespace] = first

    def __iter__(self) -> Iterator[Release]:
        for by_namespace in (*self._named.values(), self._unnamed):
            yield from dict.fromkeys(by_namespace.values())

    def of_workload(self, ref: Ref) -> list[Release]:
        return self._by_workload.get(ref, [])

    def labelled(self, manifest: Manifest) -> list[Release]:
        """The releases whose label an object carries, and whose policies reach it.

        A label alone does not let one namespace of a hub into the release of another.
        """
        by_namespace = self._named.get(instance_of(manifest), {})
        if own := by_namespace.get(manifest.ref.namespace):
            return [own]
        selecting = self._selection.policy_of(manifest) if by_namespace else None

        def reaches(policy: Policy) -> bool:
            return not policy.ref.namespace and (not manifest.ref.namespace or policy is selecting)

        return [
            release for release in dict.fromkeys(by_namespace.values()) if any(map(reaches, release.policies.values()))
        ]

    def _of_hook(self, hook: Hook) -> list[Release]:
        policy = self._selection.policy_of(hook.manifest)
        if instance_of(hook.manifest):
            found = self.labelled(hook.manifest)
            return [r for r in found if policy or any(p.spec.followers for p in r.policies.values())]
        if policy is None:
            return []
        if not hook.ref.namespace:
            return [release for release in self if release.hooks and policy.ref in release.policies]
        return self._of_namespace(hook.ref.namespace, policy)

    def _note_wave(self, manifest: Manifest) -> None:
        if wave_of(manifest) and not instance_of(manifest) and (policy := self._selection.policy_of(manifest)):
            for release in self._of_namespace(manifest.ref.namespace, policy):
                release.has_waves = True

    @cached_property
    def _placed_by(self) -> dict[tuple[str, Ref], dict[Ref, str]]:
        """For each namespace and policy: the workloads, each with its label."""
        found: dict[tuple[str, Ref], dict[Ref, str]] = {}
        for ref, workload in self._inputs.workloads.items():
            if ref.type != catalog.TENANT and (policy := self._selection.policy_of(workload.manifest)):
                found.setdefault((ref.namespace, policy.ref), {})[ref] = instance_of(workload.manifest)
        return found

    def _of_namespace(self, namespace: str, policy: Policy) -> list[Release]:
        """What an object without the label belongs to: all that its policy places in its namespace."""
        workloads = self._placed_by.get((namespace, policy.ref), {})
        if not workloads:
            return []
        if len(names := set(workloads.values())) == 1 and (name := names.pop()):
            return [self._named[name][namespace]]
        release = self._unnamed.setdefault(namespace, Release(namespace, ""))
        release.workloads |= dict.fromkeys(workloads, policy)
        return [release]
