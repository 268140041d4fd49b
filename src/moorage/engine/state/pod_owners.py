"""Matches the pods that Snapshots show to the workloads that own them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec import structs

from moorage.engine.inputs.selection import Selection
from moorage.model.api.inputs import Inputs
from moorage.model.api.placements import Record, presumed_record
from moorage.model.api.reservations import NAMESPACE, OWNER
from moorage.model.api.snapshots import PodGroup, Scale, scale_key
from moorage.model.core.objects import Ref
from moorage.model.workloads.operators.base import OperatorKind
from moorage.model.workloads.workload import Component, Workload

# An object that an operator named after its owner. Older releases of KubeRay put a word before the random suffix.
_MADE = re.compile(r"(.+?)(?:-raycluster)?-[a-z0-9]{5}")


@dataclass
class ObservedWorkload:
    """What is seen of one workload on one cluster."""

    groups: list[PodGroup] = field(default_factory=list)
    scale: Scale = field(default_factory=Scale)

    @property
    def replicas(self) -> int:
        """The object's own count is better than that of its pods, which a rollout swells."""
        return sum(group.count for group in self.groups) if self.scale.replicas is None else self.scale.replicas

    @property
    def is_running(self) -> bool:
        return self.scale.replicas is not None or self.replicas > 0


def _is_operated(workload: Workload) -> bool:
    """Whether an operator makes its pods, which are then known by their labels."""
    return any(map(attrgetter("labels"), workload.kind.components))


def marks_of(workload: Workload, component: Component) -> dict[str, str]:
    """The labels by which its pods are known. Those of its kind will do: one that a user adds is not on them yet."""
    keys = [key for spec in workload.kind.components if spec.labels for key in spec.labels if key in component.labels]
    return {key: component.labels[key] for key in keys} if keys else component.labels


class PodOwners:
    """`own` has each workload's pods on the clusters that its record names. All other pods are `foreign`.

    `records` are those among the inputs, and one for each selected workload that has none and is seen to run.
    """

    def __init__(self, inputs: Inputs, selection: Selection) -> None:
        self.own: dict[Ref, dict[str, ObservedWorkload]] = {}
        self.foreign: dict[str, list[PodGroup]] = {name: [] for name in inputs.snapshots}
        self.records = inputs.records
        # Each workload and cluster on which evicted pods are still seen. Their room is somebody else's already.
        self.stopping: set[tuple[Ref, str]] = set()
        if not inputs.snapshots:
            return
        named = {key for snapshot in inputs.snapshots.values() for key in snapshot.owners()}
        selected = {
            ref: workload
            for ref, workload in inputs.workloads.items()
            if (scale_key(ref) in named or _is_operated(workload)) and selection.policy_of(workload.manifest)
        }
        self._by_key = {scale_key(ref): ref for ref in (*inputs.records, *selected)}
        self._by_digest = {ref.digest: ref for ref, record in inputs.records.items() if record.spec.reserved}
        self._by_digest |= {ref.digest: ref for ref in inputs.reservations}
        self._by_labels: dict[str, list[tuple[dict[str, str], Ref]]] = {}
        self._by_stem: dict[str, Ref] = {}
        for ref, workload in selected.items():
            if _is_operated(workload):
                self._learn_marks(ref, workload)
        for name, snapshot in sorted(inputs.snapshots.items()):
            is_hub = name in inputs.hubs  # A workload that is seen there is the input itself, and no copy.
            for key, scale in () if is_hub else snapshot.scales.items():
                if scaled := self._by_key.get(key):
                    self._observed(scaled, name).scale = scale
            for group in snapshot.pods:
                owner = None if is_hub and group.namespace != NAMESPACE else self._owner(group)
                (self._observed(owner, name).groups if owner else self.foreign[name]).append(group)
        self.records = inputs.records | dict(self._presumed(inputs, selected))
        for ref, seen in self.own.items():
            if ref not in inputs.reservations:  # Its pods yield, so they never count as another's use.
                self._drop_evicted(ref, seen)
                self._disown(seen, self.records.get(ref))

    def _learn_marks(self, ref: Ref, workload: Workload) -> None:
        marks = [labels for component in workload.components if (labels := marks_of(workload, component))]
        if isinstance(workload.kind, OperatorKind) and workload.kind.makes:
            self._by_stem[f"{ref.namespace}/{workload.kind.makes}/{ref.name}"] = ref
            # The other labels tell its components apart, but the pods of its neighbours have them too.
            named = {key for spec in workload.kind.components for key, text in spec.labels.items() if "{name}" in text}
            marks = [labels for labels in marks if named & labels.keys()]
        self._by_labels.setdefault(ref.namespace, []).extend((labels, ref) for labels in marks)

    def _observed(self, ref: Ref, cluster: str) -> ObservedWorkload:
        return self.own.setdefault(ref, {}).setdefault(cluster, ObservedWorkload())

    def _owner(self, group: PodGroup) -> Ref | None:
        if group.namespace == NAMESPACE:
            return None if group.is_daemon else self._by_digest.get(group.labels.get(OWNER, ""))
        for owner in group.owners:
            if ref := self._by_key.get(f"{group.namespace}/{owner}"):
                return ref
        for owner in group.owners if self._by_stem else ():
            if (made := _MADE.fullmatch(owner)) and (ref := self._by_stem.get(f"{group.namespace}/{made[1]}")):
                return ref
        marks = self._by_labels.get(group.namespace, ())
        return next((ref for labels, ref in marks if labels.items() <= group.labels.items()), None)

    def _presumed(self, inputs: Inputs, selected: Collection[Ref]) -> Iterator[tuple[Ref, Record]]:
        for ref, seen in self.own.items():
            record = inputs.records.get(ref)
            if ref in selected and not (record and (record.spec.entries or record.spec.preemption)):
                workload = inputs.workloads[ref]
                if counts := {
                    name: 1 if workload.is_daemon else s.replicas for name, s in seen.items() if s.is_running
                }:
                    yield ref, presumed_record(ref, workload.manifest.api_version, counts, record)

    def _drop_evicted(self, ref: Ref, seen: dict[str, ObservedWorkload]) -> None:
        if not ((record := self.records.get(ref)) and record.spec.preemption):
            return
        counts = {entry.name: entry.replicas for entry in record.spec.targets}
        for name in seen.keys() & record.spec.evictions.keys():
            groups = seen[name].groups
            if sum(group.count for group in groups) > counts.get(name, 0) or any(g.terminating for g in groups):
                self.stopping.add((ref, name))
            seen[name].groups = [structs.replace(group, terminating={}) for group in groups if name in counts]

    def _disown(self, seen: dict[str, ObservedWorkload], record: Record | None) -> None:
        recorded = {entry.name for entry in record.spec.entries} if record else set()
        for name in seen.keys() - recorded:
            self.foreign[name] += seen.pop(name).groups
