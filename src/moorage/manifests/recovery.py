"""Records brought in line with the copies that members hold, for when they are lost, old or cut short."""

from collections.abc import Mapping
from dataclasses import replace

from moorage.manifests.copies import Copy, Inventory
from moorage.model.hooks import is_hook
from moorage.model.inputs import Inputs, split_workloads
from moorage.model.objects import Ref, dig
from moorage.model.records import Record, presumed_record
from moorage.model.reservations import NAMESPACE
from moorage.model.snapshots import scale_key
from moorage.model.workload_kinds import WorkloadKind
from moorage.model.workloads import is_finished, runs_to_completion


def recovered(inputs: Inputs, members: Mapping[str, Inventory]) -> Inputs:
    """`members` are those that answer. Whatever is recorded about the others stands."""
    copies: dict[Ref, dict[str, Copy]] = {}
    for name, held in members.items():
        for ref, copy in held.own.items():
            if (
                (kind := inputs.kinds.get(ref.type))
                and kind.components
                and not (copy.is_deleting or is_hook(copy))
                and ref.namespace != NAMESPACE
            ):
                copies.setdefault(ref, {})[name] = copy
    records, counts = dict(inputs.records), _LiveCounts(inputs, members)
    for ref, found in copies.items():
        record = records.get(ref)
        if record and not record.spec.reserved and found.keys() <= {entry.name for entry in record.spec.entries}:
            records[ref] = _with_excess_retiring(record, found, inputs, members)
        elif live := {name: count for name in found if (count := counts.of(name, ref)) is not None}:
            # A target that has left the inputs may be the very cluster on which these copies were found.
            silent = {target.name for target in inputs.targets} - members.keys()
            unseen = {e.name: e.replicas for e in record.spec.targets if e.name in silent} if record else {}
            rebuilt = presumed_record(ref, next(iter(found.values())).api_version, unseen | live, record)
            retiring = [e for e in dig(rebuilt.manifest.body, "/spec/retiring") or () if e["name"] in silent]
            # It may have been in the middle of a move, so nothing shrinks until all that stays is ready.
            records[ref] = rebuilt.with_spec(retiring=retiring, reserved=None, awaiting=sorted(unseen | live))
    for ref, record in records.items():
        kind = inputs.kinds.get(ref.type)
        if kind and runs_to_completion(kind) and record.spec.targets and _has_ended(record, kind, copies, members):
            records[ref] = record.with_spec(finished=True)
    return replace(inputs, records=records)


class _LiveCounts:
    def __init__(self, inputs: Inputs, members: Mapping[str, Inventory]) -> None:
        self._inputs, self._members = inputs, members
        self._found: dict[str, dict[Ref, int]] = {}

    def of(self, member: str, ref: Ref) -> int | None:
        """None for an object that is a part of another workload."""
        if member not in self._found:
            workloads = split_workloads(self._members[member].own, self._inputs.kinds)[0]
            self._found[member] = {ref: workload.replicas for ref, workload in workloads.items()}
        return self._found[member].get(ref)


def _with_excess_retiring(
    record: Record, copies: Mapping[str, Copy], inputs: Inputs, members: Mapping[str, Inventory]
) -> Record:
    """If one target runs more than is recorded while another runs less, putting that right is a move."""
    workload, spec = inputs.workloads.get(record.workload), record.spec
    if len(spec.targets) < 2 or not (workload and workload.divisible and (pointer := workload.components[0].pointer)):
        return record
    live = {name: count for name, copy in copies.items() if isinstance(count := dig(copy.body, pointer), int)}
    behind = [e.name for e in spec.targets if e.name in members and live.get(e.name, 0) < e.replicas]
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


def _has_ended(
    record: Record, kind: WorkloadKind, copies: Mapping[Ref, Mapping[str, Copy]], members: Mapping[str, Inventory]
) -> bool:
    """A Job that was seen and is gone has been cleaned up after its end."""
    found = copies.get(record.workload, {})
    return all(
        is_finished(found[entry.name], kind)
        if entry.name in found
        else entry.name in members.keys() & record.spec.started
        for entry in record.spec.targets
    )
