"""One full plan of a hub's fleet, as a pure function. What is invalid is set aside, and stops nothing else."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from msgspec import structs

from moorage.delivery.change_sets import ChangeSet, SyncPlan
from moorage.delivery.pruning import precious_among
from moorage.delivery.recovery import recovered
from moorage.delivery.rollouts.capacity import with_reverted
from moorage.delivery.rollouts.evidence import Answer, Evidence, Query
from moorage.delivery.rollouts.history import Request
from moorage.engine.cycle.incremental import IncrementalPlanner
from moorage.engine.options import Options
from moorage.engine.plugins.registry import configure
from moorage.engine.result.plan import Placement
from moorage.fleet.shards.readings import Readings, add_shards
from moorage.hub.cache.bundles import Contents
from moorage.hub.cache.entries import origin_of
from moorage.hub.cache.own_cluster import OWN_CLUSTER
from moorage.hub.loops.cluster_registry import ClusterView
from moorage.hub.scheduling.held_workloads import (
    beyond_grants,
    governed,
    still_arriving,
    taken_over,
    under_old_names,
    under_unknown_names,
    with_their_holders,
    without_their_hooks,
)
from moorage.hub.scheduling.shard_loads import ShardOutcome, is_pin, shard_outcome, without_folded_pins
from moorage.hub.tenancy.budgets import over_budget
from moorage.hub.tenancy.grants import Accepted, Fault, Refusal, Tenancy
from moorage.hub.tenancy.quotas import add_quotas
from moorage.model.api.bundles import CLUSTER_BUNDLE
from moorage.model.api.fleet_quotas import FLEET_QUOTA
from moorage.model.api.inputs import Inputs, assemble, tenant_manifest
from moorage.model.api.node_groups import ObservedGroup
from moorage.model.api.placements import Record, presumed_record
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.api.targets import ClusterSpec, Target
from moorage.model.core import catalog
from moorage.model.core.authorship import without_count
from moorage.model.core.decoding import decode
from moorage.model.core.errors import InputError, PluginError, Problem
from moorage.model.core.objects import GROUP, HOME, Json, Manifest, Ref
from moorage.model.core.units import Time
from moorage.model.workloads.hooks import is_hook
from moorage.model.workloads.workload import Workload
from moorage.sources.calendar_sources import gather
from moorage.sources.observation import snapshot_of
from moorage.sources.pool_shards import PodShards

# kubectl sends a change one object at a time. Half of it must not become the last good revision.
_GATHERING_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Capture:
    """The hub and the members at one moment. Nothing changes it, so a thread may plan from it."""

    fleet: str
    now: int
    objects: Mapping[Ref, Manifest]
    records: Mapping[Ref, Record]
    clusters: Mapping[str, ClusterView]
    deleted: frozenset[Ref] = frozenset()
    known: Mapping[Ref, Workload] = field(default_factory=dict)
    readings: Readings = field(default_factory=Readings)
    calendars: Mapping[str, bytes | str] = field(default_factory=dict, repr=False)
    # The generation of each object on the hub, and the namespaces of the fleet.
    generations: Mapping[Ref, int] = field(default_factory=dict)
    namespaces: frozenset[str] = frozenset()
    # The workloads whose Placements have a status.
    with_status: Collection[Ref] = ()
    # The new name of each renamed Cluster. The records have it already, and the stored ones do not.
    renames: Mapping[str, str] = field(default_factory=dict)
    # What was last said of each of Moorage's objects.
    accepted: Mapping[Ref, Accepted] = field(default_factory=dict)
    # The namespaces and names of the releases that are still being written, and when to look again.
    arriving: Mapping[tuple[str, str], float] = field(default_factory=dict)
    # The workloads whose `replicas: 1` may be the hub's default.
    counts_in_doubt: Collection[Ref] = ()
    # What was last known of each cluster's node groups.
    node_groups: Mapping[str, Sequence[ObservedGroup]] = field(default_factory=dict)
    # For rollouts: the stored revisions, what people have asked for, the checks' answers, and since when it watches.
    revisions: Mapping[str, str] = field(default_factory=dict, repr=False)
    requests: Sequence[Request] = ()
    answers: Mapping[Query, Answer] = field(default_factory=dict)
    watching_since: int = 0
    # What each bundle and each Helm release holds, and the reverse. Then the UID of each hook's Job on the hub.
    contents: Mapping[Ref, Contents] = field(default_factory=dict, repr=False)
    holders: Mapping[Ref, Ref] = field(default_factory=dict)
    hook_jobs: Mapping[Ref, str] = field(default_factory=dict)

    def evidence(self) -> Evidence:
        return Evidence(
            now=self.now,
            since=self.watching_since,
            pod_failures=cache(lambda name: self.clusters[name].pod_failures()),
            answers=self.answers,
            requests=self.requests,
            gathering_seconds=_GATHERING_SECONDS,
        )


@dataclass(frozen=True)
class FullPlan:
    """`workloads` are all that could be read, placed or not."""

    sync_plan: SyncPlan
    change_set: ChangeSet
    faults: Mapping[Ref, Fault]
    tenancy: Tenancy
    workloads: Mapping[Ref, Workload]
    feeds: Collection[str] = field(repr=False)
    shards: ShardOutcome
    # It holds the plan's ledger, on which single changes are decided until the next full plan.
    planner: IncrementalPlanner
    # The workloads that are not placed, and those of them that were set aside.
    unplaced: frozenset[Ref]
    unreadable: frozenset[Ref]
    # The Placements that differ from the stored ones. None deletes one.
    changed_records: Mapping[Ref, Json | None]
    # The Tenants that give up slots, and the workloads that have a status to look at.
    shrinking: frozenset[Ref]
    reported: Sequence[Placement]


def plan_fleet(capture: Capture) -> FullPlan:
    capture = replace(capture, objects={**_requested_tenants(capture.records), **capture.objects})
    members = {name: view.inventory for name, view in capture.clusters.items() if view.inventory}
    manifests = [
        _as_meant(manifest, capture) for manifest in capture.objects.values() if manifest.ref.type != FLEET_QUOTA
    ]
    read, problems = assemble(manifests, check_policy=configure, known=capture.known, on_hub=True)
    quotas = (manifest for ref, manifest in capture.objects.items() if ref.type == FLEET_QUOTA)
    read.records = dict(capture.records)
    problems += add_quotas(read, quotas, capture.accepted)
    trusted = {ref for ref, holder in capture.holders.items() if holder.type == CLUSTER_BUNDLE}
    trusted -= {Ref("", name, "Namespace", "") for name in capture.namespaces}  # The hub's users write to these.
    tenancy, origins = Tenancy(read.grants, capture.accepted, trusted), {origin_of(ref): ref for ref in capture.objects}
    faults = _faults(problems + gather(read, capture.objects, from_files=False), origins)
    for ref, manifest in capture.objects.items():
        if (ref not in faults or tenancy.is_idle(ref)) and (fault := tenancy.fault(manifest)):
            faults[ref] = fault
    read.records = without_folded_pins(read)
    faults = over_budget(read, tenancy, faults) | faults
    feeds = {key: address for key, address in read.feeds.items() if key[0] not in faults}
    read.calendars |= {
        key: capture.calendars[address] for key, address in feeds.items() if address in capture.calendars
    }
    # Until its feeds have been asked, a reservation is left as it is.
    faults |= {
        key[0]: Fault(Refusal.HELD, "its calendar is being fetched") for key in feeds if key not in read.calendars
    }
    read.unlisted = {name: held.unknown.keys() for name, held in members.items() if held.unknown}
    declared = {target.name for target in read.targets}
    has_strangers = any(t.name not in declared for record in read.records.values() for t in record.spec.targets)
    found_there = recovered(read, members) if has_strangers else read
    faults = dict(beyond_grants(found_there, tenancy)) | faults
    faults = dict(under_unknown_names(found_there)) | dict(under_old_names(found_there)) | faults
    unhooked = dict(still_arriving(read, capture.arriving))
    _observe(read, capture)
    facts = {name: view.facts for name, view in capture.clusters.items() if view.facts is not None}
    of_pods = add_shards(read, capture.readings, facts, capture.now)
    spared = precious_among(held.seen_by_ref for held in members.values())
    # The release that is being written may turn out to replace them, and they must then run until it has rolled out.
    arriving = {namespace for namespace, _ in capture.arriving}
    deleted = {
        ref for ref, r in read.records.items() if r.spec.removed and r.spec.rollout and ref.namespace in arriving
    }
    while True:
        unhooked |= with_their_holders(read, capture.contents, capture.holders, unhooked | faults)
        unhooked |= without_their_hooks(read, capture.objects, faults)
        faults = unhooked | faults
        options = Options(
            now=capture.now, deleted=capture.deleted, spared=spared, held=frozenset({*unhooked, *deleted})
        )
        inputs = _without(read, faults, capture, tenancy)
        tenancy.confine(inputs, members)
        try:
            planner = IncrementalPlanner(with_reverted(recovered(inputs, members), capture.revisions), options)
            if displaced := dict(taken_over(planner.decision)):
                faults |= displaced
                continue
            return _full_plan(planner, capture, read, faults, tenancy, list(feeds.values()), of_pods)
        except (InputError, PluginError) as error:
            if isinstance(error, InputError):
                found = _faults(error.problems, origins)
            else:
                found = {
                    ref: Fault(Refusal.INVALID, str(error)) for ref in inputs.workloads if error.concerns(*ref[:3])
                }
            if found.keys() <= faults.keys():
                raise
            faults |= found


def _requested_tenants(records: Mapping[Ref, Record]) -> dict[Ref, Manifest]:
    """Those that were placed on request, and live only in their Placements."""
    asked = ((ref, record.spec.tenant) for ref, record in records.items())
    return {ref: tenant_manifest(ref, tenant.labels, tenant.replicas) for ref, tenant in asked if tenant}


def _full_plan(
    planner: IncrementalPlanner,
    capture: Capture,
    read: Inputs,
    faults: Mapping[Ref, Fault],
    tenancy: Tenancy,
    feeds: Collection[str],
    of_pods: Mapping[str, PodShards],
) -> FullPlan:
    """All that takes time in proportion to the fleet is worked out here, off the event loop."""
    decision, kinds = planner.decision, read.kinds
    sync_plan = SyncPlan(decision, capture.fleet, shares_namespaces=True, revisions=capture.revisions)
    members = {name: view.inventory for name, view in capture.clusters.items() if view.inventory}
    found = sync_plan.next_change_set(members, capture.evidence())
    refused = (ref for ref in faults if ref.type in kinds and kinds[ref.type].components)
    unreadable = {ref for ref in refused if not is_hook(capture.objects[ref])}
    unplaced = frozenset({*read.workloads, *unreadable} - decision.assignments.keys())
    wanted: dict[Ref, Json | None] = dict.fromkeys(capture.records)
    wanted |= blank_records({*unplaced, *decision.assignments} - found.records.keys(), capture.objects)
    at_home = {ref for ref, record in capture.records.items() if record.manifest.ref.namespace == HOME}
    wanted |= {
        ref: body
        for ref, body in found.records.items()
        if ref.namespace in capture.namespaces
        or is_pin(ref)
        or ref in at_home
        or (ref.namespace and ref in capture.holders)
    }

    def is_changed(ref: Ref, body: Json | None) -> bool:
        stored = capture.records.get(ref)
        return bool(capture.renames) or (body and body["spec"]) != (stored and stored.manifest.body["spec"])

    def is_reported(placement: Placement) -> bool:
        """Requests come by the hundred each second, so their Tenants get a status only if something is wrong."""
        ref, record = placement.workload, capture.records.get(placement.workload)
        is_routine = record and record.spec.tenant and placement.state == "Placed" and ref not in capture.with_status
        return not (is_pin(ref) or is_routine)

    return FullPlan(
        sync_plan=sync_plan,
        change_set=found,
        faults=faults,
        tenancy=tenancy,
        workloads=read.workloads,
        feeds=feeds,
        shards=shard_outcome(decision, found.records, of_pods),
        planner=planner,
        unplaced=unplaced,
        unreadable=frozenset(unreadable),
        changed_records={ref: body for ref, body in wanted.items() if is_changed(ref, body)},
        shrinking=frozenset(p.workload for p in decision.plan.placements if frees_slots(p)),
        reported=list(filter(is_reported, decision.plan.placements)),
    )


def blank_records(refs: Iterable[Ref], objects: Mapping[Ref, Manifest]) -> dict[Ref, Json]:
    """A workload that is placed nowhere still gets a Placement, to say why."""
    known = (ref for ref in sorted(refs) if ref.namespace and ref in objects)
    return {ref: presumed_record(ref, objects[ref].api_version, {}).manifest.body for ref in known}


def frees_slots(placement: Placement) -> bool:
    is_smaller = (placement.targets.get(name, 0) < count for name, count in placement.previous.items())
    return placement.workload.type == catalog.TENANT and any(is_smaller)


def _as_meant(manifest: Manifest, capture: Capture) -> Manifest:
    """As on one cluster, a count that an autoscaler has set outlives it, until a person is known to set another."""
    record = capture.records.get(manifest.ref) if manifest.ref in capture.counts_in_doubt else None
    return without_count(manifest) if record and record.spec.autoscaled else manifest


def _faults(problems: Iterable[Problem], origins: Mapping[str, Ref]) -> dict[Ref, Fault]:
    told: dict[Ref, list[str]] = {}
    for problem in sorted(problems):
        if problem.file not in origins:
            raise InputError([problem])
        told.setdefault(origins[problem.file], []).append(str(problem._replace(file="", object="")))
    return {ref: Fault(Refusal.INVALID, " ".join(messages)[:2000]) for ref, messages in told.items()}


def _observe(inputs: Inputs, capture: Capture) -> None:
    def as_seen(target: Target) -> Target:
        if not (isinstance(target.spec, ClusterSpec) and (view := capture.clusters.get(target.name))):
            return target
        if view.facts is not None:
            body = snapshot_of(
                target.name, view.facts, capture.now, view.served, earlier=capture.node_groups.get(target.name, ())
            )
            inputs.snapshots[target.name] = decode(SnapshotSpec, body["spec"])
        elif view.snapshot:
            inputs.snapshots[target.name] = structs.replace(view.snapshot, time=Time(capture.now))
        spec = structs.replace(target.spec, taints=target.spec.taints + view.taints)
        is_undeclared = capture.objects.get(Ref("", target.name, "Cluster", GROUP)) is OWN_CLUSTER
        return structs.replace(target, spec=spec, status=view.status, may_grow=is_undeclared)

    inputs.targets = [as_seen(target) for target in inputs.targets]


def _without(inputs: Inputs, faults: dict[Ref, Fault], capture: Capture, tenancy: Tenancy) -> Inputs:
    """A workload that is left out keeps its record, and so stays as it is."""
    for ref, fault in list(faults.items()):
        if ref.group == GROUP and ref in capture.objects and not tenancy.is_idle(ref):
            held = Fault(Refusal.HELD, f"it stays as it is while {ref} is not accepted: {fault.message}")
            faults |= {found: held for found in governed(ref, inputs, capture.objects) if found not in faults}
    return replace(
        inputs,
        policies=[policy for policy in inputs.policies if policy.ref not in faults],
        overrides=[override for override in inputs.overrides if override.manifest.ref not in faults],
        workloads={
            r: w for r, w in inputs.workloads.items() if faults.keys().isdisjoint([r, *(m.ref for m in w.members)])
        },
        # An object with a record has been a workload. Without its WorkloadKind it must not be shipped uncounted.
        passive={
            ref: found for ref, found in inputs.passive.items() if ref not in faults and ref not in inputs.records
        },
        hooks={ref: hook for ref, hook in inputs.hooks.items() if ref not in faults},
        refused={
            ref: (found, faults[ref].message)
            for ref, found in inputs.passive.items()
            if ref in faults and faults[ref].reason in (Refusal.NOT_GRANTED, Refusal.INVALID)
        },
        reservations={ref: found for ref, found in inputs.reservations.items() if ref not in faults},
        foreign_namespaces={},
    )
