"""The quotas, LimitRanges and RuntimeClasses among the inputs, brought to bear on pods."""

from moorage.engine.room.ledger import Ledger
from moorage.engine.variants import Variants
from moorage.model.admission import LimitRangeSpec, QuotaSpec, RuntimeClass
from moorage.model.decoding import decode
from moorage.model.inputs import Inputs
from moorage.model.objects import Manifest, Ref
from moorage.model.shapes import SLOT, Shape
from moorage.model.workloads import Component, Workload


class Admission:
    """These hold on every cluster, whether or not a policy ships them."""

    def __init__(self, inputs: Inputs, variants: Variants, ledger: Ledger) -> None:
        self._passive, self._variants = inputs.passive, variants
        self._limit_ranges: dict[str, list[Manifest]] = {}
        for ref, manifest in inputs.passive.items():
            if ref.type == ("", "LimitRange"):
                self._limit_ranges.setdefault(ref.namespace, []).append(manifest)
            elif ref.type == ("", "ResourceQuota"):
                for target, same in variants.alike([manifest], ~ledger.fleet.is_shard):
                    spec = decode(QuotaSpec, variants.object_at(manifest, target).body.get("spec"))
                    ledger.quotas.add(ref.namespace, ref.name, spec, same)

    def objects_for(self, workload: Workload) -> list[Manifest]:
        runtimes = [self._runtime(component) for component in workload.components if component.pod.runtime_class_name]
        return [*self._limit_ranges.get(workload.ref.namespace, ()), *filter(None, runtimes)]

    def _runtime(self, component: Component) -> Manifest | None:
        return self._passive.get(Ref("", component.pod.runtime_class_name, "RuntimeClass", "node.k8s.io"))

    def shape(self, component: Component, target: int | None) -> Shape:
        def body(manifest: Manifest) -> dict[str, object]:
            return (manifest if target is None else self._variants.object_at(manifest, target)).body

        ranges = self._limit_ranges.get(component.holder.namespace, ())
        runtime = self._runtime(component) if component.pod.runtime_class_name else None
        if component.shape is SLOT or not (ranges or runtime):
            return component.shape
        limits = [limit for found in ranges for limit in decode(LimitRangeSpec, body(found).get("spec")).limits]
        return component.admitted(limits, decode(RuntimeClass, body(runtime)) if runtime else None)
