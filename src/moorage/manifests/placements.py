"""Renders a decision as Placement objects, from which the next plan starts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from moorage.engine.decision import Decision
from moorage.engine.result.assignments import AssignedPods, Assignment, HeldUnits, Replicas, ReservationAssignment
from moorage.engine.result.plan import Placement
from moorage.model.api.placements import (
    Record,
    RecordedPods,
    RecordedTarget,
    RecordedWorkload,
    RecordSpec,
    envelope_for,
    presumed_record,
    unique_record_name,
)
from moorage.model.api.reservations import NAMESPACE
from moorage.model.api.reserved_units import Piece
from moorage.model.core.decoding import encode
from moorage.model.core.objects import API_VERSION, Json, Ref, dig
from moorage.model.core.releases import instance_of
from moorage.model.core.units import format_time, quantities
from moorage.model.pods.shapes import SLOT, Shape, digest_of
from moorage.model.workloads.workload import Workload


def records_of(decision: Decision) -> list[Json]:
    return list(records_by_workload(decision).values())


def records_by_workload(decision: Decision) -> dict[Ref, Json]:
    """Held and orphaned workloads keep their records as they are. A dry run has none."""
    records, before = {}, decision.inputs.records
    for placement in decision.plan.placements:
        ref, assignment = placement.workload, decision.assignments.get(placement.workload)
        if assignment and not assignment.paused:
            records[ref] = _record(decision, assignment, placement)
        elif ref in before and (placement.targets or placement.retiring):
            records[ref] = before[ref].manifest.body
    records |= {ref: _reservation_record(held, before.get(ref)) for ref, held in decision.reservations.items()}
    taken = Counter((ref.namespace, body["metadata"]["name"]) for ref, body in records.items())
    return {
        ref: body
        if taken[ref.namespace, body["metadata"]["name"]] == 1
        else body | {"metadata": body["metadata"] | {"name": unique_record_name(ref)}}
        for ref, body in records.items()
    }


def _record(decision: Decision, assignment: Assignment, placement: Placement) -> Json:
    resolver, ref, rules = decision.resolver, placement.workload, assignment.policy
    old = assignment.record.manifest.body if assignment.record else {}
    # A rebalance that fell short is taken up again by the next plan.
    digest = assignment.record.spec.policy.digest if assignment.record and assignment.rebalancing else assignment.digest
    nodes = {
        pods.name: {target: list(found.items())[::-1] for target, found in pods.nodes.items()}
        for pods in assignment.pod_sets
    }
    lingering = {pod_set.name: decision.retiring(assignment, pod_set) for pod_set in assignment.pod_sets}

    def entries(field: str, counts: Mapping[str, int], by_part: Mapping[str, Replicas]) -> list[Json]:
        earlier = {entry["name"]: entry for entry in dig(old, f"/spec/{field}") or ()}
        found = []
        for name, replicas in counts.items():
            if name in resolver.missing and dig(earlier.get(name), "/replicas") == replicas:
                found.append(earlier[name])
                continue
            notes = {note.get("component") or "": note for note in dig(earlier.get(name), "/pods") or ()}
            pods = [
                _keeping_unknown(
                    notes.get(pod_set.name), _pods(pod_set, name, count, nodes[pod_set.name]), RecordedPods
                )
                for pod_set in assignment.pod_sets
                if (count := by_part[pod_set.name].get(name)) and pod_set.shape_at(name) is not SLOT
            ]
            new: Json = {"name": name, "replicas": replicas, "pods": None if assignment.finished else pods or None}
            if name in decision.loads:
                has_grown = field == "targets" and replicas > placement.previous.get(name, 0)
                new["since"] = format_time(decision.options.now) if has_grown else dig(earlier.get(name), "/since")
            found.append(_keeping_unknown(earlier.get(name), new, RecordedTarget))
        return found

    workload: Json = {"apiVersion": placement.api_version, "kind": ref.kind, "name": ref.name}
    workload |= {} if ref.namespace else {"clusterScoped": True}
    policy = {"kind": rules.ref.kind, "name": rules.ref.name, "digest": digest or None}
    spec = {
        "workload": _keeping_unknown(dig(old, "/spec/workload"), workload, RecordedWorkload),
        "policy": {
            key: value for key, value in ((dig(old, "/spec/policy") or {}) | policy).items() if value is not None
        },
        "release": (assignment.group and rules.spec.together == "Release" and instance_of(assignment.workload.manifest))
        or None,
        "targets": entries(
            "targets", placement.targets, {pod_set.name: pod_set.counts for pod_set in assignment.pod_sets}
        ),
        "retiring": entries("retiring", placement.retiring, lingering) or None,
        "awaitsRelease": (assignment.has_data and bool(placement.retiring)) or None,
        "tenant": dig(old, "/spec/tenant"),
        "autoscaled": assignment.has_hpa or (assignment.workload.leaves_count and dig(old, "/spec/autoscaled")) or None,
        "reserved": assignment.reserved or None,
        "finished": assignment.finished or None,
        "unplaced": placement.unplaced or None,
        "stranded": placement.stranded or None,
        "preemption": {"targets": {n: encode(e) for n, e in assignment.evictions.items()}}
        if assignment.evictions
        else None,
        "queuedAt": format_time(assignment.queued_at) if assignment.queued_at else dig(old, "/spec/queuedAt"),
    }
    spec |= {key: dig(old, f"/spec/{key}") for key in ("rollout", "stablePods", "failover")}  # Delivery keeps these.
    return (old or envelope_for(ref)) | {"spec": _keeping_unknown(old.get("spec"), spec, RecordSpec)}


def _reservation_record(held: ReservationAssignment, record: Record | None) -> Json:
    reservation, old = held.reservation, record.manifest.body if record else {}
    earlier = {entry["name"]: entry for entry in dig(old, "/spec/targets") or ()}
    entries = [
        _keeping_unknown(earlier.get(name), _held_on(name, units, held.pieces), RecordedTarget)
        for name, units in held.targets.items()
    ]
    windows = reservation.spec.windows
    calendar = [
        {"window": w.window, "start": format_time(w.start), "end": format_time(w.end), "count": w.units}
        | ({"event": w.event} if w.event else {})
        for w in held.windows
        if windows[w.window].is_calendar
    ]
    spec = {
        "workload": {"apiVersion": API_VERSION, "kind": reservation.ref.kind, "name": reservation.ref.name},
        "policy": {"digest": held.digest},
        "targets": entries,
        "reserved": held.is_active or None,
        "unplaced": held.unplaced or None,
        "stranded": held.stranded or None,
        "calendar": calendar if any(window.is_calendar for window in windows) else None,
    }
    return (old or envelope_for(reservation.ref)) | {"spec": _keeping_unknown(old.get("spec"), spec, RecordSpec)}


def _held_on(name: str, units: HeldUnits, pieces: Sequence[Piece]) -> Json:
    most = units.levels[-1]
    notes = (_note(p.name, p.shape, most.units * p.replicas, most.nodes.get(p.name, {})) for p in pieces)
    levels = [
        {"count": level.level, "replicas": level.units} | ({"nodes": level.nodes} if level.nodes else {})
        for level in units.levels
    ]
    return {
        "name": name,
        "replicas": units.units,
        "claimed": units.claimed,
        "pods": [_keeping_unknown(None, note, RecordedPods) for note in notes] if most.units else None,
        "levels": levels if len(levels) > 1 else None,
    }


def _keeping_unknown(old: Json | None, new: Json, known: Any) -> Json:
    """A later release may have written fields that this one does not know."""
    unknown = {key: value for key, value in (old or {}).items() if key not in known.__struct_encode_fields__}
    return {key: value for key, value in new.items() if value is not None} | unknown


def _pods(pod_set: AssignedPods, target: str, count: int, unnoted: dict[str, list[tuple[str, int]]]) -> Json:
    """Takes `count` pods' nodes out of `unnoted`, so that retiring pods get the ones that remain."""
    shape, nodes, rest = pod_set.shape_at(target), {}, count
    while rest and unnoted.get(target):
        name, there = unnoted[target].pop()
        nodes[name] = min(there, rest)
        rest -= nodes[name]
        if there > nodes[name]:
            unnoted[target].append((name, there - nodes[name]))
    return _note(pod_set.name, shape, count, nodes)


def _note(component: str, shape: Shape, count: int, nodes: Mapping[str, int]) -> Json:
    return {
        "component": component or None,
        "replicas": count,
        "shape": digest_of(shape),
        "requests": quantities(shape.requests),
        "limits": quantities(shape.limits) or None,
        "nodes": nodes or None,
    }


def records_from_copies(copies: Iterable[tuple[str, Workload]]) -> dict[Ref, Record]:
    """A workload without a record starts from where its copies are."""
    counts: dict[Ref, dict[str, int]] = {}
    versions = {}
    for target, workload in (copy for copy in copies if copy[1].ref.namespace != NAMESPACE):
        counts.setdefault(workload.ref, {})[target] = workload.replicas
        versions[workload.ref] = workload.manifest.api_version
    return {ref: presumed_record(ref, versions[ref], found) for ref, found in counts.items()}
