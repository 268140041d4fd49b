"""Which reserved pods a plan puts on each cluster, for reservations and for reserved workloads."""

from collections.abc import Iterator
from typing import TypedDict

from moorage.engine.decision import Decision
from moorage.engine.result.assignments import Assignment, summed
from moorage.manifests.placeholders import Placeholders
from moorage.model.api.reserved_units import Piece
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.api.targets import ClusterSpec, Target
from moorage.model.core.errors import listed
from moorage.model.core.warnings import Notice, Warn


class _Cluster(TypedDict):
    cluster: ClusterSpec
    assigns_users: bool


def placeholders_of(decision: Decision, *, recorded: bool = False) -> Iterator[tuple[str, Placeholders]]:
    """With `recorded`, those that the records imply."""
    resolver = decision.resolver

    def on(target: str) -> _Cluster:
        found = resolver.targets[target]
        spec = found.spec if isinstance(found.spec, ClusterSpec) else ClusterSpec()
        return {"cluster": spec, "assigns_users": _is_openshift(found, resolver.inputs.snapshots.get(found.name))}

    for ref, held in decision.reservations.items():
        spec = held.reservation.spec
        for target, tranches in (held.recorded_placeholders if recorded else held.placeholders).items():
            placeholders = Placeholders(
                owner=ref,
                pieces=held.pieces,
                tranches=tranches,
                scheduler=spec.scheduler_name,
                pre_pull=spec.pre_pull,
                keeps_nodes=spec.mode != "Headroom" and bool(spec.windows),
                uses_buffers=target in held.buffered,
                **on(target),
            )
            yield target, placeholders
    for ref, assignment in decision.assignments.items():
        as_recorded = recorded or bool(assignment.paused)
        if is_reserved(assignment, recorded=as_recorded) and not assignment.for_shards:
            counts = [(pods, pods.previous if as_recorded else pods.counts) for pods in assignment.pod_sets]
            for target in summed(found for _, found in counts):
                pieces = [Piece(p.name, found[target], p.shape_at(target)) for p, found in counts if found.get(target)]
                yield (
                    target,
                    Placeholders(owner=ref, pieces=pieces, tranches=[(1, None)], is_one_unit=True, **on(target)),
                )


def _is_openshift(target: Target, snapshot: SnapshotSpec | None) -> bool:
    nodes = snapshot.nodes if snapshot else ()
    return target.labels.get("vendor") == "OpenShift" or any("node.openshift.io/os_id" in n.labels for n in nodes)


def is_reserved(assignment: Assignment, *, recorded: bool) -> bool:
    return bool(assignment.record and assignment.record.spec.reserved) if recorded else assignment.reserved


def controller_notices(decision: Decision) -> Iterator[Notice]:
    """For a plan that is carried out once, and not kept up."""
    found = decision.reservations.items()
    timed = [ref.path for ref, held in found if held.windows or held.reservation.spec.mode == "Booking"]
    if timed:
        yield Warn.NEEDS_CONTROLLER.about(reservations=listed(timed))
