"""What became of each workload, by the names of targets."""

from collections.abc import Iterable

from moorage.engine.fleet import Fleet
from moorage.engine.options import Options
from moorage.engine.result.plan import Orphan, Placement, State
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import Holding, total
from moorage.model.api.placements import Record, RecordedTarget


def placement_of(holding: Holding, scene: Scene, reason: str, preview: Counts | None) -> Placement:
    manifest, record, fleet = holding.workload.manifest, holding.record, scene.fleet
    previous = _recorded(record.spec.targets, fleet) if record else {}
    reached: State
    if holding.paused:
        reached = "Held" if holding.paused == "Held" else "DryRun"
        targets, retiring = previous, _recorded(record.spec.retiring, fleet) if record else {}
    else:
        targets, retiring = fleet.named(holding.counts()), {}
        if record:
            retiring = fleet.named(
                total(holding.lingering(p, grow_only=scene.options.grow_only) for p in holding.parts)
            )
        reached = "Placed" if not holding.unplaced else "Partial" if any(targets.values()) else "Unplaced"
        reached = "Reserved" if holding.reserved and reached == "Placed" else reached
        if holding.finished:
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
        unplaced=holding.unplaced,
        stranded=holding.stranded_count,
        reason=reason,
        policy=holding.rules.policy.ref,
    )


def is_removed(orphan: Record, options: Options) -> bool:
    return (options.prune or orphan.spec.removed) and not options.grow_only and orphan.workload not in options.spared


def orphan_of(record: Record, scene: Scene) -> Placement:
    previous, ref = _recorded(record.spec.targets, scene.fleet), record.workload
    removed = is_removed(record, scene.options)
    orphan = Orphan(is_among_inputs=ref in scene.inputs.workloads, holds_data=ref in scene.options.spared)
    return Placement(
        workload=ref,
        api_version=record.spec.workload.api_version,
        state="Removed" if removed else "Orphaned",
        targets={} if removed else previous,
        previous=previous,
        retiring={} if removed else _recorded(record.spec.retiring, scene.fleet),
        reason=orphan.cause if removed else orphan.reason("until --prune"),
        orphan=None if removed else orphan,
    )


def _recorded(entries: Iterable[RecordedTarget], fleet: Fleet) -> dict[str, int]:
    return fleet.named({fleet.index[entry.name]: entry.replicas for entry in entries})
