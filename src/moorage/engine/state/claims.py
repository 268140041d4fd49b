"""Adds to a pod's shape what its volume claims and its ResourceClaims come to on each cluster."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property

from moorage.engine.fit.ledger import Ledger
from moorage.engine.inputs.overrides import Variants
from moorage.engine.state.volumes import Claimed, ClusterVolumes, Written, claim_ref, claims_per_pod, named_claims
from moorage.model.api.inputs import Inputs
from moorage.model.api.snapshots import SnapshotSpec, scale_key
from moorage.model.core.objects import Manifest, Ref
from moorage.model.pods.devices import DEVICES
from moorage.model.pods.shapes import Shape
from moorage.model.pods.storage import ATTACHABLE
from moorage.model.workloads.passive import DEVICE_CLAIM, DEVICE_CLAIM_TEMPLATE, claim_of, device_claim_of
from moorage.model.workloads.workload import Component, Workload


class Claims:
    def __init__(self, inputs: Inputs, variants: Variants, ledger: Ledger) -> None:
        self._inputs, self._ledger, self._written = inputs, ledger, Written(inputs, variants)
        self._clusters: dict[int, ClusterVolumes] = {}

    def _seen(self, target: int) -> SnapshotSpec | None:
        return self._inputs.snapshots.get(self._ledger.fleet.names[target])

    @cached_property
    def _offered(self) -> list[frozenset[str]]:
        """For each target, the attach limits and the device classes that its nodes have."""
        offered: list[set[str]] = [set() for _ in range(self._ledger.fleet.size)]
        for pool in self._ledger.nodes.pools:
            offered[pool.target].update(name for name in pool.usable if name.startswith((ATTACHABLE, DEVICES)))
        return list(map(frozenset, offered))

    def volumes_on(self, target: int) -> ClusterVolumes:
        if target not in self._clusters:
            self._clusters[target] = ClusterVolumes(self._written, target, self._seen(target), self._offered[target])
        return self._clusters[target]

    def profile(self, target: int) -> Hashable:
        """Equal for clusters that do the same with a claim which they do not have yet."""
        if (seen := self._seen(target)) is None:
            return self._offered[target]
        free = [volume for volume in (seen.volumes or {}).values() if volume.free is not None]
        is_listed = [found is not None for found in (seen.claims, seen.volumes, seen.device_claims)]
        return self._offered[target], repr([seen.storage_classes, seen.device_classes, free, is_listed])

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        holders: dict[str, list[int]] = {}
        for name, seen in self._inputs.snapshots.items():
            stems = {key.rstrip("0123456789") for key in seen.claims or ()}
            for key in (*stems, *(seen.claims or ()), *(seen.volumes or ()), *(seen.device_claims or ())):
                holders.setdefault(key, []).append(self._ledger.fleet.index[name])
        return holders

    def holders(self, workload: Workload) -> set[int]:
        """The targets that have some of its claims or volumes already."""
        namespace, keys = workload.ref.namespace, list[str]()
        for component in workload.components:
            keys += (f"{namespace}/{name}" for name in named_claims(workload, component))
            keys += (f"{namespace}/{stem}-" for stem, _ in claims_per_pod(workload, component))
            keys += map(scale_key, _device_refs(workload, component))
        keys += (
            claim_of(found).volume_name for found in self._named(workload) if found.ref.kind == "PersistentVolumeClaim"
        )
        return {target for key in keys for target in self._holders.get(key, ())}

    def _named(self, workload: Workload) -> list[Manifest]:
        namespace, refs = workload.ref.namespace, list[Ref]()
        for component in workload.components:
            refs += (claim_ref(namespace, name) for name in named_claims(workload, component))
            refs += _device_refs(workload, component)
        return list(filter(None, map(self._written.find, refs)))

    def objects_for(self, workload: Workload) -> list[Manifest]:
        """Those among the inputs by whose overrides its claims may differ between clusters."""
        return [*self._named(workload), *self._written.classes, *self._written.volumes.values()]

    def of(self, workload: Workload, component: Component, target: int) -> Claimed:
        claimed, seen = Claimed(), self._seen(target)
        self.volumes_on(target).add_to(claimed, workload, component)
        if seen is None and not self._has_places(target):
            claimed.unchecked.clear()
        for ref in _device_refs(workload, component):
            self._add_devices(claimed, ref, component, target)
        return claimed

    def _has_places(self, target: int) -> bool:
        """Whether a declared cluster's nodes differ in anything that a volume could depend on."""
        nodes = self._ledger.nodes
        zones = nodes.topology("topology.kubernetes.io/zone").bounds
        return zones[target + 1] - zones[target] > 1 or any(
            name.startswith(ATTACHABLE) for name in self._offered[target]
        )

    def _add_devices(self, claimed: Claimed, ref: Ref, component: Component, target: int) -> None:
        seen, manifest = self._seen(target), self._written.find(ref)
        claim = seen.device_claims.get(scale_key(ref)) if seen and seen.device_claims else None
        if claim is None and manifest:
            claim = device_claim_of(self._written.at(manifest, target))
        if claim is None and seen and seen.device_claims is not None:
            claimed.unbound = claimed.unbound or f"there is no {ref.kind} {ref.name}"
        elif claim is None:
            claimed.unchecked.append(f"the {ref.kind} {ref.name}")
        elif claim.is_allocated:
            claimed.nodes += [claim.nodes] if claim.nodes else []
        else:
            if claim.asks_more or (ref.type == DEVICE_CLAIM and component.replicas > 1):
                claimed.unchecked.append(f"what the {ref.kind} {ref.name} asks beyond a class and a count for each pod")
            for name, count in claim.devices.items():
                state = self._state_of(name, seen)
                claimed.requests[DEVICES + name] += 0 if state == "Uncounted" else count
                claimed.unchecked += [] if state == "Counted" else [f"the devices of the class {name}"]

    def _state_of(self, device_class: str, seen: SnapshotSpec | None) -> str:
        if seen is None:  # Whoever declares a class on some cluster means the others to have none.
            return "Counted" if DEVICES + device_class in self._ledger.resources else "Uncounted"
        is_coming = Ref("", device_class, "DeviceClass", DEVICE_CLAIM[0]) in self._inputs.passive
        if seen.device_classes is None or (is_coming and device_class not in seen.device_classes):
            return "Uncounted"
        return seen.device_classes.get(device_class, "Counted")


def with_claims(shape: Shape, claimed: Claimed) -> Shape:
    return shape._replace(
        requests=tuple(sorted((Counter(dict(shape.requests)) + claimed.requests).items())),
        claimed_nodes=tuple(dict.fromkeys(claimed.nodes)),
        unbound=claimed.unbound,
        exclusive=tuple(claimed.exclusive),
    )


def _device_refs(workload: Workload, component: Component) -> Iterator[Ref]:
    for claim in component.pod.resource_claims:
        group, kind = DEVICE_CLAIM if claim.resource_claim_name else DEVICE_CLAIM_TEMPLATE
        yield Ref(workload.ref.namespace, claim.resource_claim_name or claim.resource_claim_template_name, kind, group)
