"""The status of each of Moorage's objects, from the last plan and the members as they are now."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from moorage.delivery.change_sets import ChangeSet, SyncPlan
from moorage.delivery.placeholder_readiness import PlaceholderReadiness, ReadyPlaceholders
from moorage.delivery.readiness import readiness
from moorage.delivery.steps import Blocker, Prospect
from moorage.engine.decision import Decision
from moorage.engine.result.plan import Placement
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.node_groups import NodeGroups
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.store import Store
from moorage.hub.loops.cluster_registry import CLUSTER, ClusterRegistry
from moorage.hub.scheduling.full_plan import Capture, FullPlan
from moorage.hub.settings import Settings
from moorage.hub.status.bundle_status import BundleReports
from moorage.hub.status.cluster_status import ClusterReports
from moorage.hub.status.placement_status import (
    Event,
    PlannedWorkload,
    TargetReadiness,
    Told,
    conditions,
    events_of,
    status_of,
    warning_events,
    with_generation,
)
from moorage.hub.status.quota_status import quota_statuses
from moorage.hub.status.reservation_status import Situation, reservation_events, reservation_status
from moorage.hub.status.workload_reports import WorkloadReports
from moorage.hub.status.writer import Report
from moorage.hub.tenancy.grants import WAS_GRANTED, Fault, Refusal
from moorage.model.api.inputs import Kinds
from moorage.model.api.reservations import RESERVATION
from moorage.model.api.snapshots import scale_key
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import listed
from moorage.model.core.objects import API_VERSION, GROUP, Json, Manifest, Ref
from moorage.model.core.warnings import Notice, Warn
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

# Those of a plan's warnings that show in the status of their subject.
_OF_RESERVATIONS = (
    Warn.SHORT_LEAD_TIME,
    Warn.BAD_EVENT,
    Warn.CALENDAR_FAILED,
    Warn.LATER_EVENTS_UNCHECKED,
    Warn.CLAIMANT_QUOTA,
)
_OF_WORKLOADS = (
    Warn.UNCHECKED,
    Warn.STUCK_UPDATE,
    Warn.DRY_RUN_SKIPPED,
    Warn.RESERVED_SKIPPED,
    Warn.UNKNOWN_RESERVATION,
    Warn.CLAIM_REFUSED,
    Warn.SPLIT_RELEASE,
    Warn.ABSENT_SERVICE,
    Warn.HOOK_SHORT,
)
_OF_STAGES = (Warn.EMPTY_STAGE, Warn.UNKNOWN_IN_STAGE)
_UNSELECTED = Fault(Refusal.UNSELECTED, "no policy selects it, or no Grant lists its namespace")


class Reports:
    def __init__(
        self,
        store: Store,
        placements: Placements,
        registry: ClusterRegistry,
        node_groups: NodeGroups,
        settings: Settings,
    ) -> None:
        self._store, self._placements, self._registry, self._settings = store, placements, registry, settings
        self.renames: dict[str, str] = {}
        self.planned_workloads: dict[Ref, PlannedWorkload] = {}
        self.faults: Mapping[Ref, Fault] = {}
        self.generations: dict[Ref, int] = {}
        self.never_granted: Collection[Ref] = ()
        self.withheld: Collection[Ref] = ()
        self._kinds: Kinds = BUILT_IN_KINDS
        self._shards: set[str] = set()
        self._situations: dict[Ref, Situation] = {}
        self.of_shards: Mapping[Ref, Json] = {}
        self._of_quotas: Mapping[Ref, Json] = {}
        self._placeholder_readiness: PlaceholderReadiness = {}
        self._conflicts: dict[Ref, dict[str, Ref]] = {}
        self._blockers: dict[Ref, dict[str, Blocker]] = {}
        # For each workload and target: the followers that the plan has to write there. Then the reverse.
        self._due: dict[Ref, dict[str, list[Ref]]] = {}
        self._leaders: dict[Ref, set[Ref]] = {}
        # The generation of each workload's Placement, as it was planned.
        self._planned: dict[Ref, int] = {}
        self.clusters = ClusterReports(placements, registry, node_groups)
        self._workloads, self._bundles = WorkloadReports(store, registry), BundleReports()

    def take_plan(self, capture: Capture, full_plan: FullPlan, withheld: Collection[Ref]) -> list[Ref]:
        """Gives the objects whose status may have changed."""
        decision = full_plan.sync_plan.decision
        self.planned_workloads, self._due, self._leaders, self._planned, self._blockers = {}, {}, {}, {}, {}
        self.faults, self.generations, self.withheld = full_plan.faults, dict(capture.generations), withheld
        self.never_granted = set(filter(full_plan.tenancy.is_idle, full_plan.faults))
        self.renames |= capture.renames
        self.of_shards, self._of_quotas = full_plan.shards.statuses, quota_statuses(decision)
        self._take(full_plan.sync_plan, full_plan.change_set, full_plan.reported, full_plan.unplaced)
        self._take_reservations(decision, full_plan.change_set)
        self.clusters.take_leftovers(full_plan.reported, full_plan.change_set)
        self._workloads.take_plan(capture, full_plan)
        self._bundles.take_plan(capture, full_plan)
        return [*self.planned_workloads, *capture.hook_jobs, *(ref for ref in capture.objects if ref.group == GROUP)]

    def take_amendment(self, sync_plan: SyncPlan, found: ChangeSet, generations: Mapping[Ref, int]) -> None:
        self.generations |= {ref: generations[ref] for ref in sync_plan.decision.assignments if ref in generations}
        self._take(sync_plan, found, sync_plan.decision.plan.placements)

    def _take(
        self, sync_plan: SyncPlan, found: ChangeSet, placements: Sequence[Placement], unplaced: Collection[Ref] = ()
    ) -> None:
        decision, resolver = sync_plan.decision, sync_plan.decision.resolver
        self._kinds, self._shards = resolver.inputs.kinds, {t.name for t in resolver.inputs.targets if t.is_shard}
        self._take_due(decision, found)
        for ref in (*unplaced, *(placement.workload for placement in placements), *decision.reservations):
            if entry := self._placements.entry(ref):
                self._planned[ref] = entry.generation
        for ref in unplaced:
            self.planned_workloads[ref] = PlannedWorkload(
                None, self.faults.get(ref, _UNSELECTED), self.generations.get(ref, 0)
            )
        for placement in placements:
            ref, assignment = placement.workload, decision.assignments.get(placement.workload)
            if assignment is None and ref in unplaced and not placement.targets:
                continue
            warnings = list(self._warnings(sync_plan, ref, found.unsent)) if assignment else []
            self.planned_workloads[ref] = PlannedWorkload(
                placement,
                self.faults.get(ref),
                self.generations.get(ref, 0),
                warnings,
                found.rollouts.statuses.get(ref),
            )
            self._blockers[ref] = {
                n: blocker for n in placement.targets if (blocker := found.blockers.get(n, {}).get(ref))
            }
            self._conflicts.pop(ref, None)
            for name in placement.targets.keys() & found.conflicts.keys() if assignment else ():
                assert assignment
                followers = resolver.following(assignment.workload, assignment.policy, name).found
                if taken := sorted(found.conflicts[name].keys() & {ref, *followers}):
                    self._conflicts.setdefault(ref, {})[name] = ref if ref in taken else taken[0]

    def _take_due(self, decision: Decision, found: ChangeSet) -> None:
        resolver = decision.resolver
        for name, steps in found.steps.items():
            written = {step.ref for step in steps if step.body and not step.leader}
            for ref, assignment in decision.assignments.items() if written else ():
                if name in assignment.counts:
                    needed = {*resolver.following(assignment.workload, assignment.policy, name).found}
                    needed.update(other for release in resolver.releases.of_workload(ref) for other in release.objects)
                    for follower in sorted(needed & written):
                        self._due.setdefault(ref, {}).setdefault(name, []).append(follower)
                        self._leaders.setdefault(follower, set()).add(ref)

    def concerned_with(self, ref: Ref) -> list[Ref]:
        """The workloads whose status tells of a write to this object."""
        return [found for found in (ref, *sorted(self._leaders.get(ref, ()))) if found in self.planned_workloads]

    def owning(self, owner: str) -> list[Ref]:
        """The workloads whose status tells of this owner's pods. It is NAMESPACE/KIND/NAME."""
        namespace, kind, name = owner.split("/", 2)
        refs = (Ref(namespace, name, kind, group) for group, known in self._kinds if known == kind)
        return [found for ref in refs for found in self.concerned_with(ref)]

    def on(self, cluster: str) -> list[Ref]:
        return [
            ref
            for ref, planned in self.planned_workloads.items()
            if planned.placement and cluster in planned.placement.targets
        ]

    def _take_reservations(self, decision: Decision, found: ChangeSet) -> None:
        self._situations, self._placeholder_readiness = {}, found.placeholder_readiness
        for reserved in decision.plan.reservations:
            ref = reserved.reservation
            notices = [n for n in decision.warnings_about(ref) if n.reason in _OF_RESERVATIONS]
            held = decision.reservations[ref]
            self._situations[ref] = Situation(reserved, held, found.placeholder_readiness.get(ref, {}), notices)
            placement = Placement(
                workload=ref,
                api_version=API_VERSION,
                state="Reserved",
                targets=reserved.targets if reserved.active else {},
                unplaced=held.unplaced,
                reason=reserved.reason,
            )
            self.planned_workloads[ref] = PlannedWorkload(placement, None, self.generations.get(ref, 0))

    @staticmethod
    def _warnings(sync_plan: SyncPlan, ref: Ref, unsent: Mapping[Ref, str]) -> Iterator[Notice]:
        assignment = sync_plan.decision.assignments[ref]
        yield from (n for n in sync_plan.decision.warnings_about(ref) if n.reason in _OF_WORKLOADS)
        yield from (n for n in sync_plan.decision.warnings_about(assignment.policy.ref) if n.reason in _OF_STAGES)
        if assignment.record and (failover := assignment.record.spec.failover) and failover.limits:
            yield Warn.FAILED_OVER.about(ref, clusters=listed(list(failover.limits)))
        for follower in sorted(
            sync_plan.decision.resolver.out_of_reach(assignment.workload, assignment.policy) & unsent.keys()
        ):
            yield Warn.NOT_SENT.about(follower, objects=follower, cause=unsent[follower])
        if assignment.workload.references and not assignment.reserved:
            for absent, _ in sync_plan.decision.resolver.following(
                assignment.workload, assignment.policy, None
            ).missing:
                yield Warn.FOLLOWER_NOT_ON_HUB.about(absent)

    def __call__(self, ref: Ref) -> Iterator[Report]:
        now = int(self._settings.now())
        if (planned := self.planned_workloads.get(ref)) and (entry := self._placements.entry(ref)):
            targets = self._readiness_by_target(ref, planned, entry.status)
            status = with_generation(
                status_of(planned, targets, entry.status, self.renames, now), self._planned.get(ref)
            )
            status |= {"witness": entry.uid} if self._placements.is_witnessed(ref, entry) else {}
            subject = (self._store.find(ref) or entry).manifest
            events = [*events_of(entry.status, status, self.renames), *warning_events(entry.status, planned.warnings)]
            yield entry, status, [(subject, event) for event in events if ref.type != RESERVATION]
            yield from self._workloads.of_workload(ref, planned, targets, status, now)
            holder = [inside.holder] if (inside := self._store.contained.get(ref)) else []
            for other in (*self._workloads.hooks_of.get(ref, ()), *holder):
                yield from self(other)
        yield from self._workloads.of_hook(ref, self._status_now, now)
        if planned and ref.type == catalog.TENANT and (tenant := self._store.find(ref)):
            # An HPA demands a selector, though a Tenant has no pods.
            placed = sum(planned.placement.targets.values()) if planned.placement else 0
            yield tenant, {"replicas": placed, "selector": f"{GROUP}/tenant={ref.digest}"}, []
        is_own = ref.group == GROUP and ref.type != catalog.TENANT
        if is_own and (entry := self._store.find(ref)) and (report := self._own(entry, now)):
            yield report

    def _status_now(self, ref: Ref) -> Json | None:
        """As its Placement is about to have it."""
        if (planned := self.planned_workloads.get(ref)) is None:
            return None
        earlier = entry.status if (entry := self._placements.entry(ref)) else {}
        return status_of(planned, self._readiness_by_target(ref, planned, earlier), earlier, self.renames, 0)

    def _own(self, entry: Entry, now: int) -> Report | None:
        ref, earlier = entry.manifest.ref, entry.status
        fault, others = self.faults.get(ref), list(earlier.get("conditions", ()))
        accepted: list[Told] = [
            ("Accepted", False, fault.reason.value, fault.message) if fault else ("Accepted", True, "Accepted", "")
        ]
        if ref not in self.generations:  # It has not been planned in this term, so what was said of it stands.
            told = (c for c in others if c.get("type") == "Accepted")
            accepted = [("Accepted", c["status"] == "True", c["reason"], c["message"]) for c in told]
        if ref.type == CLUSTER:
            return self.clusters.report(entry, accepted, self.generations.get(ref), now)
        if ref not in self.generations or (fault and fault.reason is Refusal.HELD):
            return None
        generation: Json = {"observedGeneration": self.generations[ref]}
        if ref.namespace:
            generation[WAS_GRANTED] = ref not in self.never_granted
        if situation := self._situations.get(ref):
            status = reservation_status(situation, earlier, accepted, now) | generation
            events = [*reservation_events(earlier, status), *warning_events(earlier, situation.notices)]
            return entry, status, [(entry.manifest, event) for event in events]
        if ref in self._bundles.held:
            told_ready = self._bundles.readiness(ref, accepted, self._status_now)
            observed = {"observedGeneration": self.generations[ref]}
            said = [condition | observed for condition in conditions(earlier, now, *accepted, told_ready)]
            return entry, generation | {"objects": len(self._bundles.held[ref]), "conditions": said}, []
        if ref in self._of_quotas:
            return entry, self._of_quotas[ref] | generation | {"conditions": conditions(earlier, now, *accepted)}, []
        # Whoever runs a shard says whether it is Ready.
        kept = [condition for condition in others if ref.kind == "Shard" and condition.get("type") != "Accepted"]
        known = self.of_shards.get(ref, {k: v for k, v in earlier.items() if k in ("load", "loads")})
        return entry, known | generation | {"conditions": kept + conditions(earlier, now, *accepted)}, []

    def _readiness_by_target(self, ref: Ref, planned: PlannedWorkload, earlier: Json) -> dict[str, TargetReadiness]:
        placement, record = planned.placement, self._placements.record(ref)
        readiness_by_target = {
            name: self._readiness_on(ref, name, count)
            for name, count in (placement.targets if placement else {}).items()
        }
        if record and record.spec.finished and earlier.get("state") == "Failed":
            # Its time to live may have taken the evidence away.
            readiness_by_target = {
                n: s if s.blocker else TargetReadiness(0, "it has failed", has_failed=True, is_finished=True)
                for n, s in readiness_by_target.items()
            }
        why = "the deletion budget holds back its deletion" if ref in self.withheld else "it is retiring there"
        for entry in record.spec.retiring if record else ():
            there = readiness_by_target.get(entry.name, TargetReadiness(0))
            is_gone = entry.name not in self._registry.connections and entry.name not in self._shards
            blocker = (
                "it runs on there until that Cluster is back. Delete this Placement to forget it" if is_gone else why
            )
            readiness_by_target[entry.name] = there._replace(blocker=there.blocker or blocker)
        return readiness_by_target

    def _readiness_on(self, ref: Ref, name: str, count: int) -> TargetReadiness:
        connection = self._registry.connections.get(name)
        if name in self._shards:
            return TargetReadiness(count)
        if not (connection and (member := connection.member) and connection.applier):
            return TargetReadiness(0, "it does not answer" if connection else "it is not in the fleet")
        record, kind = self._placements.record(ref), self._kinds.get(ref.type)
        if record and record.spec.reserved:
            warm = self._placeholder_readiness.get(ref, {}).get(name, ReadyPlaceholders())
            if warm.blocker:
                return TargetReadiness(min(count, warm.pods), warm.blocker)
            return TargetReadiness(count if ref in self._placeholder_readiness else 0, warm.blocker)
        if not member.is_listed(ref.type) and (unknown := member.unknown.get(ref.type)):
            return TargetReadiness(0, unknown.reason)
        found = readiness(member.own.get(ref), kind) if kind else None
        ready = found.replicas if found else 0
        if taken := self._conflicts.get(ref, {}).get(name):
            return TargetReadiness(
                ready, f"{taken} exists and is not this fleet's; see {annotations.ADOPT}", is_conflict=True
            )
        ack = connection.applier.acknowledgement
        if delay := ack.delays.get(ref):
            cause = next((d for r in delay.step.needs if (d := ack.delays.get(r))), delay)
            return TargetReadiness(ready, f"cannot {cause.step.verb} {cause.step.ref}: {cause.message}")
        if blocker := self._blockers.get(ref, {}).get(name):
            if delay := ack.delays.get(blocker.subject) if blocker.subject else None:
                return TargetReadiness(ready, f"cannot {delay.step.verb} {delay.step.ref}: {delay.message}")
            failure = member.newest_failure(scale_key(blocker.subject)) if blocker.subject else None
            why = f"{blocker.message}; {failure}" if failure else blocker.message
            return TargetReadiness(ready, why, has_failed=blocker.prospect is Prospect.FAILED)
        if ack.is_writing(ref):
            return TargetReadiness(ready, "it is being sent")
        for follower in self._due.get(ref, {}).get(name, ()):
            if delay := ack.delays.get(follower):
                return TargetReadiness(ready, f"cannot {delay.step.verb} {follower}: {delay.message}")
            if ack.is_writing(follower):
                return TargetReadiness(ready, f"{follower} is being sent")
        is_finished = bool(record and record.spec.finished)
        if is_finished and not (found and found.has_failed):
            return TargetReadiness(count, is_finished=True, is_written=True)
        if found is None:
            return TargetReadiness(0, "it is of a kind that is not known")
        failure = member.newest_failure(scale_key(ref)) if found.blocker else None
        why = f"{found.blocker}; {failure}" if failure else found.blocker
        return TargetReadiness(ready, why, has_failed=found.has_failed, is_finished=is_finished, is_written=True)


def lasting_faults(capture: Capture, full_plan: FullPlan) -> Iterator[tuple[Manifest, Event]]:
    """Those that are told as events, since many kinds of object have no status of Moorage's."""
    unsettled = {ref.namespace for ref in full_plan.unreadable} | ({""} if full_plan.unreadable else set())
    unsent = full_plan.change_set.unsent.items()
    told = {ref: Fault(Refusal.NOT_SENT, why) for ref, why in unsent if ref.namespace not in unsettled}
    told |= {
        ref: f
        for ref, f in full_plan.faults.items()
        if f.reason not in (Refusal.HELD, Refusal.PENDING, Refusal.INCOMPLETE)
    }
    for ref in (ref for ref in told if ref in capture.objects):
        yield capture.objects[ref], Event(told[ref].reason.value, told[ref].message, is_warning=True)
