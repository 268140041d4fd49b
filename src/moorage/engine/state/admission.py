"""Applies quotas, LimitRanges and RuntimeClasses to pods, whether observed or among the inputs."""

from collections.abc import Iterator

import numpy as np

from moorage.engine.arrays import Mask
from moorage.engine.fit.ledger import Ledger
from moorage.engine.inputs.overrides import Variants
from moorage.model.api.inputs import Inputs
from moorage.model.core.objects import Manifest, Ref
from moorage.model.pods.admission import Limit, RuntimeClass
from moorage.model.pods.shapes import SLOT, Shape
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
        self._seen_limits: dict[str, dict[int, list[Limit]]] = {}
        self._seen_runtimes: dict[str, dict[int, RuntimeClass]] = {}
        for cluster, snapshot in inputs.snapshots.items():
            target = fleet.index[cluster]
            for key, quota in snapshot.quotas.items():
                namespace, _, name = key.partition("/")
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
        return [*self._written.limit_ranges.get(workload.ref.namespace, ()), *filter(None, runtimes)]

    def differs(self, workload: Workload) -> bool:
        """Whether what was observed makes this workload's pods come out differently on some cluster."""
        return workload.ref.namespace in self._seen_limits or (
            bool(self._seen_runtimes) and any(c.pod.runtime_class_name for c in workload.components)
        )

    def alike(self, workload: Workload, among: Mask) -> Iterator[tuple[int, Mask]]:
        limits = self._seen_limits.get(workload.ref.namespace, {})
        runtimes = [self._seen_runtimes.get(c.pod.runtime_class_name, {}) for c in workload.components]
        sets: dict[str, Mask] = {}
        for target in among.nonzero()[0].tolist():
            seen = repr([limits.get(target), *(found.get(target) for found in runtimes)])
            sets.setdefault(seen, np.zeros_like(among))[target] = True
        return ((int(same.argmax()), same) for same in sets.values())

    def shape(self, component: Component, target: int | None) -> Shape:
        def edited(manifest: Manifest) -> Manifest:
            return manifest if target is None else self._variants.object_at(manifest, target)

        namespace, runtime_name = component.holder.namespace, component.pod.runtime_class_name
        has_limits = namespace in self._written.limit_ranges or namespace in self._seen_limits
        if component.shape is SLOT or not (has_limits or runtime_name):
            return component.shape
        limits, runtime = self._written.read(component, edited)
        if target is not None:
            limits += self._seen_limits.get(namespace, {}).get(target, ())
            runtime = runtime or self._seen_runtimes.get(runtime_name, {}).get(target)
        return component.admitted(limits, runtime) if limits or runtime else component.shape
