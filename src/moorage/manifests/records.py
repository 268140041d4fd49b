"""A plan as Placement records, from which the next plan starts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from moorage.engine.decision import Decision
from moorage.engine.holdings import Holding
from moorage.engine.parts import DaemonPart, Part
from moorage.engine.reserving.holds import Hold, Layer
from moorage.engine.results import Placement
from moorage.engine.scene import Scene
from moorage.model.objects import API_VERSION, Json, Ref, dig
from moorage.model.records import (
    Record,
    RecordedPods,
    RecordedTarget,
    RecordedWorkload,
    RecordSpec,
    envelope_for,
    presumed_record,
    unique_record_name,
)
from moorage.model.releases import instance_of
from moorage.model.reservations import NAMESPACE
from moorage.model.shapes import SLOT, Shape, digest_of
from moorage.model.units import format_time, quantities
from moorage.model.workloads import Workload


def records_of(decision: Decision) -> list[Json]:
    return list(records_by_workload(decision).values())


def records_by_workload(decision: Decision, *, with_nodes: bool = True) -> dict[Ref, Json]:
    """Held and orphaned workloads keep their records as they are. A dry run has none."""
    records, before = {}, decision.scene.inputs.records
    for placement in decision.plan.placements:
        ref, holding = placement.workload, decision.holdings.get(placement.workload)
        if holding and not holding.paused:
            records[ref] = _record(decision, holding, placement, with_nodes=with_nodes)
        elif ref in before and (placement.targets or placement.retiring):
            records[ref] = before[ref].manifest.body
    records |= {
        ref: _reservation_record(decision.scene, holds, with_nodes=with_nodes) for ref, holds in decision.holds.items()
    }
    taken = Counter((ref.namespace, body["metadata"]["name"]) for ref, body in records.items())
    return {
        ref: body
        if taken[ref.namespace, body["metadata"]["name"]] == 1
        else body | {"metadata": body["metadata"] | {"name": unique_record_name(ref)}}
        for ref, body in records.items()
    }


def _record(decision: Decision, holding: Holding, placement: Placement, *, with_nodes: bool) -> Json:
    scene, ref, rules = decision.scene, placement.workload, holding.rules
    old = holding.record.manifest.body if holding.record else {}
    # A rebalance that fell short is taken up again by the next plan.
    digest = holding.record.spec.policy.digest if holding.record and holding.rebalancing else rules.digest
    nodes = {part.name: _nodes_by_target(scene, part) if with_nodes else {} for part in holding.parts}
    lingering = {part.name: decision.lingering(holding, part) for part in holding.parts}

    def entries(field: str, counts: Mapping[str, int], by_part: Mapping[str, Mapping[int, int]]) -> list[Json]:
        earlier = {entry["name"]: entry for entry in dig(old, f"/spec/{field}") or ()}
        found = []
        for name, replicas in counts.items():
            target = scene.fleet.index[name]
            if scene.fleet.unknown[target] and dig(earlier.get(name), "/replicas") == replicas:
                found.append(earlier[name])
                continue
            notes = {note.get("component") or "": note for note in dig(earlier.get(name), "/pods") or ()}
            pods = [
                _keeping_unknown(notes.get(part.name), _pods(part, target, count, nodes[part.name]), RecordedPods)
                for part in holding.parts
                if (count := by_part[part.name].get(target)) and part.at(target).pods.shape is not SLOT
            ]
            new: Json = {"name": name, "replicas": replicas, "pods": None if holding.finished else pods or None}
            if name in scene.loads:
                has_grown = field == "targets" and replicas > placement.previous.get(name, 0)
                new["since"] = format_time(scene.options.now) if has_grown else dig(earlier.get(name), "/since")
            found.append(_keeping_unknown(earlier.get(name), new, RecordedTarget))
        return found

    workload: Json = {"apiVersion": placement.api_version, "kind": ref.kind, "name": ref.name}
    workload |= {} if ref.namespace else {"clusterScoped": True}
    policy = {"kind": rules.policy.ref.kind, "name": rules.policy.ref.name, "digest": digest or None}
    spec = {
        "workload": _keeping_unknown(dig(old, "/spec/workload"), workload, RecordedWorkload),
        "policy": {
            key: value for key, value in ((dig(old, "/spec/policy") or {}) | policy).items() if value is not None
        },
        "release": (holding.group and rules.spec.together == "Release" and instance_of(holding.workload.manifest))
        or None,
        "targets": entries("targets", placement.targets, {part.name: part.count for part in holding.parts}),
        "retiring": entries("retiring", placement.retiring, lingering) or None,
        "awaitsRelease": (holding.has_data and bool(placement.retiring)) or None,
        "tenant": dig(old, "/spec/tenant"),
        "autoscaled": holding.has_hpa or (holding.workload.leaves_count and dig(old, "/spec/autoscaled")) or None,
        "reserved": holding.reserved or None,
        "finished": holding.finished or None,
        "unplaced": placement.unplaced or None,
        "stranded": placement.stranded or None,
    }
    return (old or envelope_for(ref)) | {"spec": _keeping_unknown(old.get("spec"), spec, RecordSpec)}


def _reservation_record(scene: Scene, holds: Sequence[Hold], *, with_nodes: bool) -> Json:
    reservation, schedule = holds[0].reservation, holds[0].schedule
    old = record.manifest.body if (record := scene.inputs.records.get(reservation.ref)) else {}
    earlier = {entry["name"]: entry for entry in dig(old, "/spec/targets") or ()}
    entries = {
        target: _keeping_unknown(
            earlier.get(scene.fleet.names[target]), _held_on(scene, hold, target, with_nodes), RecordedTarget
        )
        for hold in holds
        for layer in hold.held.layers
        for target in layer.counts.keys() | hold.held.claimed.keys()
    }
    windows = reservation.spec.windows
    calendar = [
        {"window": w.window, "start": format_time(w.start), "end": format_time(w.end), "count": w.units}
        | ({"event": w.event} if w.event else {})
        for w in schedule.windows
        if windows[w.window].is_calendar
    ]
    spec = {
        "workload": {"apiVersion": API_VERSION, "kind": reservation.ref.kind, "name": reservation.ref.name},
        "policy": {"digest": holds[0].rules.digest},
        "targets": [entries[target] for target in sorted(entries)],
        "reserved": schedule.is_active or None,
        "unplaced": sum(hold.held.unplaced for hold in holds) or None,
        "stranded": sum(hold.held.stranded for hold in holds) or None,
        "calendar": calendar if any(window.is_calendar for window in windows) else None,
    }
    return (old or envelope_for(reservation.ref)) | {"spec": _keeping_unknown(old.get("spec"), spec, RecordSpec)}


def _held_on(scene: Scene, hold: Hold, target: int, with_nodes: bool) -> Json:
    nodes, layers = scene.ledger.nodes, hold.held.layers

    def named(layer: Layer, component: str) -> dict[str, int]:
        spots = sorted(layer.spots[component].items()) if with_nodes else []
        return {nodes.name(node): count for node, count in spots if nodes.target_of[node] == target}

    most = layers[-1].counts.get(target, 0)
    notes = (
        _note(piece.name, piece.shape, most * piece.replicas, named(layers[-1], piece.name)) for piece in hold.pieces
    )
    levels = [
        {"count": layer.level, "replicas": layer.counts.get(target, 0)}
        | ({"nodes": {piece.name: named(layer, piece.name) for piece in hold.pieces}} if with_nodes else {})
        for layer in layers
    ]
    return {
        "name": scene.fleet.names[target],
        "replicas": hold.shown.get(target, 0),
        "claimed": hold.held.claimed.get(target, 0),
        "pods": [_keeping_unknown(None, note, RecordedPods) for note in notes] if most else None,
        "levels": levels if len(levels) > 1 else None,
    }


def _keeping_unknown(old: Json | None, new: Json, known: Any) -> Json:
    """A later release may have written fields that this one does not know."""
    unknown = {key: value for key, value in (old or {}).items() if key not in known.__struct_encode_fields__}
    return {key: value for key, value in new.items() if value is not None} | unknown


def _nodes_by_target(scene: Scene, part: Part) -> dict[int, list[tuple[str, int]]]:
    nodes, found = scene.ledger.nodes, dict[int, list[tuple[str, int]]]()
    for node in () if isinstance(part, DaemonPart) else sorted(part.spots, reverse=True):
        found.setdefault(int(nodes.target_of[node]), []).append((nodes.name(node), part.spots[node]))
    return found


def _pods(part: Part, target: int, count: int, unnoted: dict[int, list[tuple[str, int]]]) -> Json:
    """Takes `count` pods' nodes out of `unnoted`, so that retiring pods get the ones that remain."""
    shape, nodes, rest = part.at(target).pods.shape, {}, count
    while rest and unnoted.get(target):
        name, there = unnoted[target].pop()
        nodes[name] = min(there, rest)
        rest -= nodes[name]
        if there > nodes[name]:
            unnoted[target].append((name, there - nodes[name]))
    return _note(part.name, shape, count, nodes)


def _note(component: str, shape: Shape, count: int, nodes: dict[str, int]) -> Json:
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
