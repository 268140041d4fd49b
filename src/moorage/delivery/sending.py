"""Makes the body to send to a live cluster for each object, given what the cluster holds."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from moorage.delivery.copies import Copy, Inventory, Unknown, stamped
from moorage.delivery.differences import differs, owns, owns_all
from moorage.engine.decision import Decision
from moorage.engine.result.assignments import Assignment
from moorage.engine.result.plan import Action
from moorage.manifests.placeholders import FIXTURES
from moorage.manifests.shipments import Shipment, copy_of
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Json, Manifest, Ref, dig, with_value
from moorage.model.core.units import parse_time

_RESTARTED_AT = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt"


@dataclass
class BodyCache:
    """For the Senders of one decision."""

    # Each entry keeps the manifest alive whose id is in its key.
    bodies: dict[Hashable, tuple[Manifest, Json]] = field(default_factory=dict)
    owns_all: dict[tuple[str, bytes], bool] = field(default_factory=dict)


@dataclass
class Sender:
    """`conflicts` gathers, for each cluster, the objects that are in the way and not ours; `unknown`, those of
    which that cannot be told.
    """

    decision: Decision
    members: Mapping[str, Inventory]
    fleet: str
    adopt: bool = False
    shares_namespaces: bool = False
    # For the clusters that are to have other revisions.
    decision_on: Mapping[str, Decision] = field(default_factory=dict)
    cache: BodyCache = field(default_factory=BodyCache)
    conflicts: dict[str, dict[Ref, Copy]] = field(default_factory=dict)
    unknown: dict[str, dict[Ref, Unknown]] = field(default_factory=dict)

    def __call__(self, shipment: Shipment, target: str) -> tuple[Json, Action | None] | None:
        """None: nothing is sent, and nothing of ours is there."""
        name, ref = target, shipment.manifest.ref
        if name not in self.members:
            return None
        if isinstance(
            held := self.members[name].of([ref.type, catalog.JOB] if shipment.expiry else [ref.type]), Unknown
        ):
            self.unknown.setdefault(name, {})[ref] = held
            return None
        copy, other = held.own.get(ref), held.foreign.get(ref)
        adopts = self.adopt or annotations.switch(shipment.manifest, annotations.ADOPT)
        is_implied = ref.type == catalog.NAMESPACE and (shipment.standing or (self.shares_namespaces and not adopts))
        is_implied |= ref in FIXTURES
        if copy is None and (other if is_implied else shipment.standing or self._has_run(ref, name)):
            return None
        # Every namespace comes with a default account, which is nobody's until it is customised.
        if (
            copy is None
            and other
            and not (adopts or (ref.kind == "ServiceAccount" and catalog.is_cluster_made(other, {})))
        ):
            self.conflicts.setdefault(name, {})[ref] = other
            return None
        decision = self.decision_on.get(target, self.decision)
        if shipment.expiry or shipment.shares or shipment.ceiling is not None:
            body = copy_of(decision, shipment, target, copy or other)
            body = self._stamped(
                self._expiring(body, ref, *shipment.expiry, held.own) if shipment.expiry else body, shipment
            )
        else:
            body = self._shared_body(decision, shipment, target)
        if shipment.hook:
            return body, None  # It is written when its turn comes.
        action: Action | None = "create" if not (copy or other) else "update"
        body = with_later_restart(body, copy)
        if copy and not self._differs(copy, body):
            action = None
        if shipment.free_count:
            body, is_moved = self._with_count(body, ref, shipment.free_count, target, copy or other)
            action = action or ("update" if is_moved else None)
        return body, action

    def _stamped(self, body: Json, shipment: Shipment) -> Json:
        body = with_value(body, shipment.free_count[0], None) if shipment.free_count else body
        return stamped(body, self.fleet, is_follower=shipment.is_follower)

    def _shared_body(self, decision: Decision, shipment: Shipment, target: str) -> Json:
        """Most clusters get the same few copies, so each is made once."""
        manifest = shipment.manifest
        edited = manifest if shipment.is_made else decision.resolver.object_at(manifest, target)
        free = shipment.free_count and shipment.free_count[0]
        key = id(edited), shipment.counts, shipment.autoscaled, shipment.stamps, shipment.is_follower, free
        if key not in self.cache.bodies:
            self.cache.bodies[key] = edited, self._stamped(copy_of(decision, shipment, target), shipment)
        return self.cache.bodies[key][1]

    def _differs(self, copy: Copy, body: Json) -> bool:
        if not copy.is_of(body):
            return True
        key = copy.annotations[annotations.DIGEST], copy.owned
        if key not in self.cache.owns_all:
            self.cache.owns_all[key] = owns_all(copy, body)
        return not self.cache.owns_all[key] and differs(copy, body)

    def _expiring(self, body: Json, ref: Ref, job: Ref, end: int, own: Mapping[Ref, Copy]) -> Json:
        """A Job's deadline counts from its start, by the cluster's own clock."""
        there = own[job] if job in own and not own[job].is_deleting else None
        if ref == job:
            started = there and (dig(there.body, "/status/startTime") or dig(there.body, "/metadata/creationTimestamp"))
            seconds = end - (parse_time(started) if started else self.decision.options.now)
            return dict(with_value(body, "/spec/activeDeadlineSeconds", max(1, seconds)))
        owner = there and {"apiVersion": "batch/v1", "kind": "Job", "name": job.name, "uid": there.uid}
        return dict(with_value(body, "/metadata/ownerReferences", [owner] if owner else None))

    def _has_run(self, ref: Ref, cluster: str) -> bool:
        record = self.decision.inputs.records.get(ref)
        return record is not None and cluster in record.spec.started

    def _with_count(
        self, body: Json, ref: Ref, count: tuple[str, int], target: str, there: Copy | None
    ) -> tuple[Json, bool]:
        """The count is not Moorage's, except when the copy is new or the plan moves replicas."""
        pointer, planned = count
        if there is None:
            return with_value(body, pointer, planned), False
        assignment, live = self.decision.assignments.get(ref), dig(there.body, pointer) or 0
        seen = _count_planned_from(assignment, target, live) if assignment else planned
        if planned > max(seen, live) or planned < min(seen, live):
            return with_value(body, pointer, planned), True
        return with_live_count(body, pointer, there), False


def _count_planned_from(assignment: Assignment, target: str, live: int) -> int:
    """A Snapshot may not show a copy yet. That its count differs from the recorded one is then no move."""
    if target in assignment.autoscaled:
        return assignment.autoscaled[target]
    spec = assignment.record.spec if assignment.record else None
    if spec is None or any(entry.name == target for entry in spec.retiring):
        return live
    recorded = assignment.previous.get(target, live)
    return min(recorded, live) if target in spec.awaiting else recorded


def with_live_count(body: Json, pointer: str, there: Copy) -> Json:
    """A field that its only owner stops declaring goes back to its default, which is one replica."""
    return dict(with_value(body, pointer, (dig(there.body, pointer) or 0) if owns(there, pointer) else None))


def with_later_restart(body: Json, copy: Copy | None) -> Json:
    """`kubectl rollout restart` on a member is no drift. Undoing it would restart the pods once more."""
    if copy and (ours := dig(body, _RESTARTED_AT)) and (theirs := dig(copy.body, _RESTARTED_AT)):
        with suppress(FieldError):
            if parse_time(theirs) > parse_time(ours):
                return dict(with_value(body, _RESTARTED_AT, theirs))
    return body
