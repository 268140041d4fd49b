"""An incremental plan for new or changed workloads. It only adds; the rest waits for a full plan."""

from collections.abc import Collection, Iterator, Mapping

from moorage.delivery.change_sets import ChangeSet, SyncPlan
from moorage.delivery.copies import Copy, Inventory
from moorage.delivery.rollouts.evidence import Evidence
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.store import Store
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.scheduling.full_plan import FullPlan
from moorage.model.api.bundles import is_secret_part
from moorage.model.api.inputs import split_workloads
from moorage.model.api.placements import Record
from moorage.model.core import catalog
from moorage.model.core.annotations import check_annotations
from moorage.model.core.errors import FieldError, InputError, InvalidFieldsError, PluginError
from moorage.model.core.objects import GROUP, Ref
from moorage.model.workloads.hooks import is_hook
from moorage.model.workloads.passive import decoded

_MOST_AT_ONCE = 200


def amended(
    touched: Collection[Ref],
    last: FullPlan,
    store: Store,
    placements: Placements,
    registry: ClusterRegistry,
    now: int,
) -> tuple[SyncPlan, ChangeSet] | None:
    """None if only a whole plan will do."""
    objects = {ref: entry.manifest for ref in touched if (entry := store.find(ref))}
    inputs, tenancy, planner = last.sync_plan.decision.inputs, last.tenancy, last.planner
    members = {
        name: connection.member
        for name, connection in registry.connections.items()
        if connection.member and name in inputs.snapshots
    }
    # A rule that is not accepted may be meant for these objects.
    is_unsettled = any(
        ref.group == GROUP and ref.namespace in ("", *{r.namespace for r in touched}) for ref in last.faults
    )
    if (
        len(objects) != len(touched)
        or len(objects) > _MOST_AT_ONCE
        or members.keys() != inputs.snapshots.keys()
        or is_unsettled
        or not store.contained.keys().isdisjoint(touched)
        or any(map(is_secret_part, objects.values()))
    ):
        return None
    try:
        for manifest in objects.values():
            check_annotations(manifest)
            decoded(manifest)
            if tenancy.fault(manifest) or manifest.ref in last.faults or "ownerReferences" in manifest.body["metadata"]:
                return None
        if any(map(is_hook, objects.values())):
            return None
        plain = {
            ref: manifest for ref, manifest in objects.items() if not catalog.is_cluster_made(manifest, {}, on_hub=True)
        }
        workloads, added, problems = split_workloads(plain, inputs.kinds)
        if problems or not (
            all(map(planner.can_add, added.values())) and all(map(planner.can_amend, workloads.values()))
        ):
            return None
        records = {ref: record for ref in workloads if (record := placements.record(ref))}
        decision = planner.amend(workloads, added, records, now)
        refs = {*workloads, *decision.inputs.passive}
        kinds = {ref.type for ref in refs}
        if not all(member.tracks(kinds) and kinds.isdisjoint(member.unknown) for member in members.values()):
            return None
        concerned = {name for found in decision.assignments.values() for name in (*found.counts, *found.previous)}
        concerned |= {name for name, member in members.items() if not member.own.keys().isdisjoint(workloads)}
        held = {
            name: Inventory(_among(member.own, refs), _among(member.foreign, refs), member.unknown)
            for name, member in members.items()
            if name in concerned
        }
        sync_plan = SyncPlan(decision, last.sync_plan.fleet, shares_namespaces=True, revisions=last.sync_plan.revisions)
        found = sync_plan.next_change_set(held, Evidence(now=now))
    except (FieldError, InvalidFieldsError, InputError, PluginError):
        return None
    steps = [step for steps in found.steps.values() for step in steps]
    # Only a full plan sees who shares a workload's followers, and keeps the timers of rollouts and failovers.
    is_staged = (decision.assignments[ref].policy.spec.rollout.is_staged for ref in _rolled_out(found, records))
    if any(is_staged) or found.rollouts.due or not all(s.state.is_settled for s in found.rollouts.statuses.values()):
        return None
    if found.moves or any(step.verb in ("delete", "keep") and step.ref in workloads for step in steps):
        return None
    if any(ref not in records and ref in member.own for ref in workloads for member in members.values()):
        return None
    # A follower that is there already may be held for another workload.
    found.steps = {
        name: [s for s in due if s.verb == "create" or s.ref in workloads] for name, due in found.steps.items()
    }
    return sync_plan, found


def _rolled_out(found: ChangeSet, records: Mapping[Ref, Record]) -> Iterator[Ref]:
    """The workloads whose stable revision is another than it was."""
    for ref, status in found.rollouts.statuses.items():
        if (record := records.get(ref)) and (earlier := record.spec.rollout) and earlier.stable != status.state.stable:
            yield ref


def _among(copies: Mapping[Ref, Copy], refs: Collection[Ref]) -> dict[Ref, Copy]:
    return {ref: copies[ref] for ref in refs if ref in copies}
