"""The LimitRanges and RuntimeClasses among the inputs, which admission applies to pods."""

from collections.abc import Callable, Mapping

from moorage.model.core.objects import Manifest, Ref
from moorage.model.pods.admission import Limit, RuntimeClass
from moorage.model.workloads.passive import limit_range_of, runtime_class_of
from moorage.model.workloads.workload import Component


class PodDefaults:
    def __init__(self, passive: Mapping[Ref, Manifest]) -> None:
        self._passive = passive
        self.limit_ranges: dict[str, list[Manifest]] = {}
        for ref, manifest in passive.items():
            if ref.type == ("", "LimitRange"):
                self.limit_ranges.setdefault(ref.namespace, []).append(manifest)

    def runtime(self, component: Component) -> Manifest | None:
        return self._passive.get(Ref("", component.pod.runtime_class_name, "RuntimeClass", "node.k8s.io"))

    def read(
        self, component: Component, edited: Callable[[Manifest], Manifest] = lambda manifest: manifest
    ) -> tuple[list[Limit], RuntimeClass | None]:
        ranges, runtime = self.limit_ranges.get(component.holder.namespace, ()), self.runtime(component)
        limits = [limit for found in ranges for limit in limit_range_of(edited(found)).limits]
        return limits, runtime_class_of(edited(runtime)) if runtime else None
