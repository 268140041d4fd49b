"""Works out the pods that each cluster makes of a template: by LimitRanges, RuntimeClasses, webhooks and claims."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from moorage.engine.arrays import Ints, Mask
from moorage.engine.fit.ledger import Ledger
from moorage.engine.inputs.overrides import Variants
from moorage.engine.state.claims import Claims, with_claims
from moorage.model.api.inputs import Inputs
from moorage.model.api.snapshots import scale_key
from moorage.model.core.objects import Manifest, Ref
from moorage.model.pods.admission import Added, Limit, RuntimeClass
from moorage.model.pods.shapes import SLOT, Shape, digest_of
from moorage.model.workloads.passive import quota_of
from moorage.model.workloads.pod_defaults import PodDefaults
from moorage.model.workloads.workload import Component, Workload


class Admission:
    """Those among the inputs hold on every cluster, shipped or not, in place of any that are observed under
    their name.
    """

    def __init__(self, inputs: Inputs, variants: Variants, ledger: Ledger) -> None:
        self._written, self._variants, fleet = PodDefaults(inputs.passive), variants, ledger.fleet
        for ref, manifest in inputs.passive.items():
            if ref.type == ("", "ResourceQuota"):
                for target, same in variants.alike([manifest], ~fleet.is_shard):
                    spec = quota_of(variants.object_at(manifest, target))
                    ledger.quotas.add(ref.namespace, ref.name, spec, same)
        self.claims, self._size = Claims(inputs, variants, ledger), fleet.size
        self._profiles: dict[Hashable, Ints] = {}
        self._seen_added: dict[str, dict[int, Added]] = {}
        self._seen_limits: dict[str, dict[int, list[Limit]]] = {}
        self._seen_runtimes: dict[str, dict[int, RuntimeClass]] = {}
        for cluster, snapshot in inputs.snapshots.items():
            target = fleet.index[cluster]
            for key, added in snapshot.added.items():
                self._seen_added.setdefault(key, {})[target] = added
            for key, quota in snapshot.quotas.items():
                namespace, _, name = key.partition("/")
                ledger.quotas.note_use(namespace, target, quota)
                if Ref(namespace, name, "ResourceQuota", "") not in inputs.passive:
                    ledger.quotas.add(namespace, name, quota, np.arange(fleet.size) == target)
            for key, ranges in snapshot.limit_ranges.items():
                namespace, _, name = key.partition("/")
                if Ref(namespace, name, "LimitRange", "") not in inputs.passive:
                    self._seen_limits.setdefault(namespace, {}).setdefault(target, []).extend(ranges.limits)
            for name, runtime in snapshot.runtime_classes.items():
                self._seen_runtimes.setdefault(name, {})[target] = runtime

    def objects_for(self, workload: Workload) -> list[Manifest]:
        runtimes = [self._written.runtime(c) for c in workload.components if c.pod.runtime_class_name]
        claims = self.claims.objects_for(workload) if workload.has_claims else []
        return [*self._written.limit_ranges.get(workload.ref.namespace, ()), *filter(None, runtimes), *claims]

    def differs(self, workload: Workload) -> bool:
        """Whether this workload's pods may come out differently on some cluster."""
        if workload.has_claims or workload.ref.namespace in self._seen_limits:
            return True
        if self._seen_added and (
            workload.ref.namespace in self._seen_added or scale_key(workload.ref) in self._seen_added
        ):
            return workload.components[0].shape is not SLOT
        return bool(self._seen_runtimes) and any(c.pod.runtime_class_name for c in workload.components)

    def alike(self, workload: Workload, among: Mask) -> Iterator[tuple[int, Mask]]:
        """Sets of targets that make the same of its pods, each with one of its targets."""
        profiles = self._profiles_for(workload).copy()
        own = {target: repr(added) for target, added in self._seen_added.get(scale_key(workload.ref), {}).items()}
        own |= {target: str(target) for target in (self.claims.holders(workload) if workload.has_claims else ())}
        numbers: dict[tuple[int, str], int] = {}
        for target, mark in own.items():
            profiles[target] = numbers.setdefault((int(profiles[target]), mark), self._size + len(numbers))
        for number in np.unique(profiles[among]).tolist():
            same = among & (profiles == number)
            yield int(same.argmax()), same

    def _profiles_for(self, workload: Workload) -> Ints:
        """A number for each target, by all that does not depend on the workload's name."""
        namespace, runtimes = workload.ref.namespace, tuple(c.pod.runtime_class_name for c in workload.components)
        is_special = namespace in self._seen_limits or namespace in self._seen_added
        if (key := (namespace if is_special else "", runtimes, workload.has_claims)) not in self._profiles:
            seen: list[Mapping[int, object]] = [
                self._seen_limits.get(namespace, {}),
                self._seen_added.get(namespace, {}),
            ]
            seen += (self._seen_runtimes.get(name, {}) for name in runtimes)
            marks = (
                (repr([found.get(target) for found in seen]), workload.has_claims and self.claims.profile(target))
                for target in range(self._size)
            )
            numbers: dict[Hashable, int] = {}
            self._profiles[key] = np.array([numbers.setdefault(mark, len(numbers)) for mark in marks], np.int64)
        return self._profiles[key]

    def added(self, ref: Ref, target: int) -> Added | None:
        own = self._seen_added.get(scale_key(ref), {}).get(target)
        return own or self._seen_added.get(ref.namespace, {}).get(target)

    def shape(self, component: Component, target: int | None, workload: Workload | None = None) -> Shape:
        """With the `workload` come its claims, and what the target's webhooks add."""

        def edited(manifest: Manifest) -> Manifest:
            return manifest if target is None else self._variants.object_at(manifest, target)

        namespace, runtime_name = component.holder.namespace, component.pod.runtime_class_name
        has_limits = namespace in self._written.limit_ranges or namespace in self._seen_limits
        if component.shape is SLOT or not (has_limits or runtime_name or workload):
            return component.shape
        limits, runtime = self._written.read(component, edited)
        if target is not None:
            limits += self._seen_limits.get(namespace, {}).get(target, ())
            runtime = runtime or self._seen_runtimes.get(runtime_name, {}).get(target)
        shape = written = component.admitted(limits, runtime) if limits or runtime else component.shape
        if workload and target is not None:
            if added := self.added(workload.ref, target):
                shape = component.admitted(limits, runtime, added)
            if workload.has_claims:
                shape = with_claims(shape, self.claims.of(workload, component, target))
        return written if shape == written else shape._replace(written=digest_of(written))
