"""Rebuilds Placements from the copies that members hold, when they are lost or out of date."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import cache

from moorage.delivery.copies import Copy, Inventory, Kind, listings
from moorage.model.api.inputs import Inputs, split_workloads
from moorage.model.api.placements import Record, presumed_record
from moorage.model.api.reservations import NAMESPACE
from moorage.model.api.snapshots import scale_key
from moorage.model.core.objects import Ref, dig
from moorage.model.pods.workload_kinds import WorkloadKind
from moorage.model.workloads.hooks import is_hook
from moorage.model.workloads.workload import is_finished, runs_to_completion


def recovered(inputs: Inputs, members: Mapping[str, Inventory]) -> Inputs:
    """`members` are those that answer. Whatever is recorded about the others stands."""
    copies: dict[Ref, dict[str, Copy]] = {}
    for name, held in members.items():
        for copy in held.seen():
            kind = inputs.kinds.get(copy.ref.type)
            if kind and kind.components and not (copy.is_deleting or is_hook(copy) or copy.ref.namespace == NAMESPACE):
                copies.setdefault(copy.ref, {})[name] = copy
    records, counts = dict(inputs.records), _LiveCounts(inputs, members)
    answering = cache(lambda kind: listings(members, [kind]).keys())
    for ref, found in copies.items():
        record = records.get(ref)
        if record and not record.spec.reserved and found.keys() <= {entry.name for entry in record.spec.entries}:
            records[ref] = _with_excess_retiring(record, found, inputs, answering(ref.type))
        elif live := {name: count for name in found if (count := counts.of(name, ref)) is not None}:
            api_version = next(iter(found.values())).api_version
            records[ref] = _rebuilt(ref, api_version, record, live, inputs, answering(ref.type))
    records = {r: found for r, found in records.items() if r in copies or not _is_baseless(found, inputs, answering)}
    for ref, record in records.items():
        kind = inputs.kinds.get(ref.type)
        is_job = kind is not None and runs_to_completion(kind) and bool(record.spec.targets)
        if kind and is_job and _has_ended(record, kind, copies.get(ref, {}), answering(ref.type)):
            records[ref] = record.with_spec(finished=True)
    return replace(inputs, records=records)


def _is_baseless(record: Record, inputs: Inputs, answering: Callable[[Kind], Set[str]]) -> bool:
    """Of a record without copies: whether only copies ever told of it, as those in a stale list may have."""
    spec, ref = record.spec, record.workload
    is_rebuilt = bool(spec.awaiting) and not (spec.policy.name or spec.removed or spec.reserved)
    return is_rebuilt and ref not in inputs.workloads and {entry.name for entry in spec.entries} <= answering(ref.type)


def _rebuilt(
    ref: Ref, api_version: str, record: Record | None, live: Mapping[str, int], inputs: Inputs, answering: Set[str]
) -> Record:
    # A target that has left the inputs may be the very cluster on which these copies were found, under a new name.
    declared = {target.name for target in inputs.targets}
    silent, entries = declared - answering, record.spec.targets if record else ()
    unseen = {entry.name: entry.replicas for entry in entries if entry.name in silent}
    former = {*(record.spec.former_targets if record else ()), *(entry.name for entry in entries)} - declared
    rebuilt = presumed_record(ref, api_version, {**unseen, **live}, record)
    retiring = [entry for entry in dig(rebuilt.manifest.body, "/spec/retiring") or () if entry["name"] in silent]
    # It may have been in the middle of a move, so nothing shrinks until all that stays is ready.
    awaiting = sorted({*unseen, *live})
    return rebuilt.with_spec(retiring=retiring, reserved=None, awaiting=awaiting, formerTargets=sorted(former))


class _LiveCounts:
    def __init__(self, inputs: Inputs, members: Mapping[str, Inventory]) -> None:
        self._inputs, self._members = inputs, members
        self._found: dict[str, dict[Ref, int]] = {}

    def of(self, member: str, ref: Ref) -> int | None:
        """None for an object that is a part of another workload."""
        if member not in self._found:
            workloads = split_workloads(self._members[member].seen_by_ref, self._inputs.kinds)[0]
            self._found[member] = {ref: workload.replicas for ref, workload in workloads.items()}
        return self._found[member].get(ref)


def _with_excess_retiring(record: Record, copies: Mapping[str, Copy], inputs: Inputs, answering: Set[str]) -> Record:
    """If one target runs more than is recorded while another runs less, putting that right is a move."""
    workload, spec = inputs.workloads.get(record.workload), record.spec
    if len(spec.targets) < 2 or not (workload and workload.divisible and (pointer := workload.components[0].pointer)):
        return record
    live = {name: count for name, copy in copies.items() if isinstance(count := dig(copy.body, pointer), int)}
    behind = [e.name for e in spec.targets if e.name in answering and live.get(e.name, 0) < e.replicas]
    retiring = {entry.name for entry in spec.retiring}
    excess = [
        {"name": entry.name, "replicas": live[entry.name] - entry.replicas}
        for entry in spec.targets
        if live.get(entry.name, 0) > entry.replicas and entry.name not in retiring
    ]
    if not (behind and excess) or workload.leaves_count or _is_autoscaled(record.workload, inputs):
        return record
    earlier = dig(record.manifest.body, "/spec/retiring") or []
    return record.with_spec(retiring=earlier + excess, awaiting=sorted({*spec.awaiting, *behind}))


def _is_autoscaled(ref: Ref, inputs: Inputs) -> bool:
    scales = (snapshot.scales.get(scale_key(ref)) for snapshot in inputs.snapshots.values())
    return any(scale and scale.min_replicas is not None for scale in scales)


def _has_ended(record: Record, kind: WorkloadKind, found: Mapping[str, Copy], answering: Set[str]) -> bool:
    """A Job that was seen and is gone has been cleaned up after its end."""
    if record.spec.unplaced and record.spec.evictions:  # The copy that was evicted has yet to run again.
        return False
    gone = answering & set(record.spec.started)
    return all(is_finished(found[e.name], kind) if e.name in found else e.name in gone for e in record.spec.targets)
