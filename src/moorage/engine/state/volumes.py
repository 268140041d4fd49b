"""Works out what a pod's volumes demand of a cluster's nodes, as kube-scheduler's volume plugins do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moorage.engine.inputs.overrides import Variants
from moorage.model.api.inputs import Inputs
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.core.objects import Manifest, Ref
from moorage.model.pods.specs import ClaimSpec, NodeTerm
from moorage.model.pods.storage import ATTACHABLE, NO_PROVISIONER, StorageClass, Volume
from moorage.model.workloads.passive import CLAIM, STORAGE_CLASS, VOLUME, claim_of, storage_class_of, volume_of
from moorage.model.workloads.workload import Component, Workload

_Terms = tuple[NodeTerm, ...]


@dataclass
class Claimed:
    """What one pod's claims come to on one cluster. See `Shape`. `unchecked` names what is not known."""

    requests: Counter[str] = field(default_factory=Counter)
    nodes: list[_Terms] = field(default_factory=list)
    unbound: str = ""
    exclusive: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


class Written:
    """The claims, volumes and classes among the inputs. They are taken to be on every cluster that lacks its own."""

    def __init__(self, inputs: Inputs, variants: Variants) -> None:
        self._inputs, self._variants = inputs, variants

    @cached_property
    def classes(self) -> list[Manifest]:
        return [manifest for ref, manifest in self._inputs.passive.items() if ref.type == STORAGE_CLASS]

    @cached_property
    def volumes(self) -> dict[str, Manifest]:
        return {ref.name: manifest for ref, manifest in self._inputs.passive.items() if ref.type == VOLUME}

    def find(self, ref: Ref) -> Manifest | None:
        return self._inputs.hooks[ref].manifest if ref in self._inputs.hooks else self._inputs.passive.get(ref)

    def at(self, manifest: Manifest, target: int) -> Manifest:
        return self._variants.object_at(manifest, target)

    @cached_property
    def _stateful(self) -> list[Ref]:
        return [ref for ref, workload in self._inputs.workloads.items() if workload.stateful]

    def may_be_made(self, claim: Ref, user: Ref) -> bool:
        """A StatefulSet, like most operators, names its claims after itself."""
        return any(
            ref != user and ref.namespace == claim.namespace and ref.name in claim.name for ref in self._stateful
        )


def claim_ref(namespace: str, name: str) -> Ref:
    return Ref(namespace, name, CLAIM[1], CLAIM[0])


def named_claims(workload: Workload, component: Component) -> list[str]:
    volumes = (volume for volume in component.pod.volumes if volume.name not in workload.claim_templates)
    return list(dict.fromkeys(v.persistent_volume_claim.claim_name for v in volumes if v.persistent_volume_claim))


def claims_per_pod(workload: Workload, component: Component) -> Iterator[tuple[str, ClaimSpec]]:
    """Each with the stem of the claims' names, if they outlive their pods."""
    yield from ((f"{name}-{workload.ref.name}", spec) for name, spec in workload.claim_templates.items())
    yield from (("", v.ephemeral.volume_claim_template.spec) for v in component.pod.volumes if v.ephemeral)


class ClusterVolumes:
    """`offered` are the resources that some node of the cluster has."""

    def __init__(self, written: Written, target: int, seen: SnapshotSpec | None, offered: frozenset[str]) -> None:
        self._written, self._target, self._seen, self._offered = written, target, seen, offered
        self._claims: Mapping[str, ClaimSpec] = (seen and seen.claims) or {}
        self._volumes: Mapping[str, Volume] = (seen and seen.volumes) or {}
        self.classes = {m.ref.name: storage_class_of(written.at(m, target)) for m in written.classes}
        self.classes |= (seen and seen.storage_classes) or {}

    @cached_property
    def free(self) -> list[Volume]:
        written = (
            volume_of(self._written.at(m, self._target))
            for name, m in self._written.volumes.items()
            if name not in self._volumes
        )
        return [volume for volume in (*written, *self._volumes.values()) if volume.free is not None]

    def class_name_of(self, claim: ClaimSpec) -> str:
        if claim.storage_class_name is not None:
            return claim.storage_class_name
        return next((name for name, found in self.classes.items() if found.is_default), "")

    def add_to(self, claimed: Claimed, workload: Workload, component: Component) -> None:
        namespace = workload.ref.namespace
        for name in named_claims(workload, component):
            ref, claim = claim_ref(namespace, name), self._claims.get(f"{namespace}/{name}")
            if claim is None and (manifest := self._written.find(ref)):
                claim = claim_of(self._written.at(manifest, self._target))
            if claim is not None:
                self._add(claimed, f"the claim {name}", [claim], 1)
                claimed.exclusive += [f"{namespace}/{name}"] if "ReadWriteOncePod" in claim.access_modes else []
                if component.replicas > 1 and not claim.volume_name and "ReadWriteOnce" in claim.access_modes:
                    claimed.unchecked.append(f"the place of the claim {name}, which several pods share")
            elif self._seen and self._seen.claims is not None and not self._written.may_be_made(ref, workload.ref):
                claimed.unbound = claimed.unbound or f"there is no claim {name}"
            else:
                claimed.unchecked.append(f"the claim {name}")
        for stem, template in claims_per_pod(workload, component):
            made = [
                self._claims.get(f"{namespace}/{stem}-{n}")
                for n in range(component.replicas if stem and self._claims else 0)
            ]
            choices = [claim or template for claim in made or [None]]
            self._add(claimed, f"the claims {stem}-*" if stem else "its ephemeral volume", choices, component.replicas)

    def _add(self, claimed: Claimed, what: str, choices: Sequence[ClaimSpec], count: int) -> None:
        """Each pod has one of the `choices`, so a node will do that suits any. There are `count` claims in all."""
        found = [self._volumes_for(claim, count) for claim in {repr(claim): claim for claim in choices}.values()]
        if None in found:
            claimed.unchecked.append(f"the volume for {what}")
            return
        volumes = [volume for some in found if some for volume in some]
        if not volumes:
            name = self.class_name_of(choices[0])
            lacking = f"no StorageClass {name}" if name and name not in self.classes else "no volume"
            claimed.unbound = claimed.unbound or f"there is {lacking} for {what}"
            return
        if len(volumes) == 1:
            claimed.nodes += volumes[0].nodes
        elif all(volume.nodes for volume in volumes):
            claimed.nodes.append(tuple(dict.fromkeys(term for volume in volumes for term in volume.nodes[0])))
        if (resource := ATTACHABLE + volumes[0].driver) in self._offered:
            claimed.requests[resource] += 1

    def _volumes_for(self, claim: ClaimSpec, count: int) -> list[Volume] | None:
        """Those that it has or could get. None if that is not known."""
        seen = self._seen
        if name := claim.volume_name:
            if name in self._volumes:
                return [self._volumes[name]]
            if manifest := self._written.volumes.get(name):
                return [volume_of(self._written.at(manifest, self._target))]
            return [] if seen and seen.volumes is not None else None
        name = self.class_name_of(claim)
        stand_in = next((found for found in self.classes.values() if found.serves_any), None)
        found: StorageClass | None = self.classes.get(name, stand_in)
        size, modes = claim.resources.requests.get("storage", 0), set(claim.access_modes)
        free = [
            v
            for v in self.free
            if v.storage_class_name == name and (v.free or 0) >= size and modes <= {*v.access_modes}
        ]
        if found and found.provisioner != NO_PROVISIONER:
            # A free volume will do outside the class's topologies too, but a few must not pass for many.
            others = free if found.nodes and len(free) >= count else []
            return [Volume(found.provisioner, (found.nodes,) if found.nodes else ()), *others]
        is_known = seen and seen.volumes is not None and seen.storage_classes is not None
        return free if free or is_known else None
