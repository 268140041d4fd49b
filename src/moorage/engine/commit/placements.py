"""Makes the plan's `Placement` of each workload."""

from collections.abc import Iterable

from moorage.engine.fleet import Fleet
from moorage.engine.options import Options
from moorage.engine.result.assignments import NOTHING
from moorage.engine.result.plan import Orphan, Placement, Queued, State
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import WorkloadInfo, total
from moorage.model.api.placements import Record, RecordedTarget


def placement_of(
    info: WorkloadInfo, state: CycleState, reason: str, preview: Counts | None, position: int | None
) -> Placement:
    manifest, record, fleet = info.workload.manifest, info.record, state.fleet
    previous = _recorded(record.spec.targets, fleet) if record else {}
    reached: State
    unplaced = info.unplaced + info.withheld
    if info.paused:
        reached = "Held" if info.paused == "Held" else "DryRun"
        targets, retiring = previous, _recorded(record.spec.retiring, fleet) if record else {}
    else:
        targets, retiring = fleet.named(info.counts()), {}
        if record:
            retiring = fleet.named(total(info.lingering(p, grow_only=state.options.grow_only) for p in info.pod_sets))
        reached = "Placed" if not unplaced else "Partial" if any(targets.values()) else "Unplaced"
        reached = "Reserved" if info.reserved and reached == "Placed" else reached
        if info.finished:
            reason = "it has finished, and is not started again"
        elif not targets and not reason:
            reason = "it is scaled to zero and has no target to keep"
    return Placement(
        workload=manifest.ref,
        api_version=manifest.api_version,
        state=reached,
        targets=targets,
        previous=previous,
        preview=None if preview is None else fleet.named(preview),
        retiring=retiring,
        unplaced=unplaced,
        stranded=info.stranded_count,
        reason=reason,
        policy=info.rules.policy.ref,
        queue=Queued(position, reason) if position else None,
        preempted={fleet.names[t]: found.by for t, found in info.evictions.items()} if info.evictions else NOTHING,
    )


def is_removed(orphan: Record, options: Options) -> bool:
    is_kept = options.grow_only or orphan.workload in options.spared or orphan.workload in options.held
    return (options.prune or orphan.spec.removed) and not is_kept


def orphan_of(record: Record, state: CycleState) -> Placement:
    previous, ref = _recorded(record.spec.targets, state.fleet), record.workload
    removed = is_removed(record, state.options)
    orphan = Orphan(is_among_inputs=ref in state.inputs.workloads, holds_data=ref in state.options.spared)
    return Placement(
        workload=ref,
        api_version=record.spec.workload.api_version,
        state="Removed" if removed else "Orphaned",
        targets={} if removed else previous,
        previous=previous,
        retiring={} if removed else _recorded(record.spec.retiring, state.fleet),
        reason=orphan.cause if removed else orphan.reason("until --prune"),
        orphan=None if removed else orphan,
    )


def _recorded(entries: Iterable[RecordedTarget], fleet: Fleet) -> dict[str, int]:
    return fleet.named({fleet.index[entry.name]: entry.replicas for entry in entries})
