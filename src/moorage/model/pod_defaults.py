"""The LimitRanges and RuntimeClasses among the inputs, which admission applies to pods."""

from collections.abc import Callable, Mapping

from moorage.model.admission import Limit, LimitRangeSpec, RuntimeClass
from moorage.model.decoding import decode
from moorage.model.objects import Manifest, Ref
from moorage.model.workloads import Component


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
        limits = [limit for found in ranges for limit in decode(LimitRangeSpec, edited(found).body.get("spec")).limits]
        return limits, decode(RuntimeClass, edited(runtime).body) if runtime else None
