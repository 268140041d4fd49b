"""A plan as plain data, for -o json and -o yaml."""

from collections.abc import Iterable, Mapping

from moorage.engine.result.plan import (
    Change,
    Explanation,
    NewNodes,
    NodeGroupState,
    Placement,
    Reserved,
    Usage,
    Use,
    Wave,
)
from moorage.model.core.objects import Json
from moorage.model.core.units import format_time
from moorage.report.quotas import preemption_data, quota_data
from moorage.report.summary import Report

FORMAT = 1


def plan_data(report: Report) -> Json:
    plan = report.plan
    api_versions = {p.workload: p.api_version for p in plan.placements} if plan.preemptions else {}
    return {
        "format": FORMAT,
        "placements": [placement_data(p, report.waves.get(p.workload, ())) for p in plan.placements],
        "reservations": [reservation_data(reserved) for reserved in plan.reservations],
        "preemptions": [preemption_data(found, api_versions) for found in plan.preemptions],
        "quotas": [quota_data(use) for use in plan.quotas],
        "newNodes": new_nodes_data(plan.new_nodes),
        "nodeGroups": [_node_group(state) for state in plan.node_groups],
        "changes": [_change(change) for change in report.changes],
        "usage": [_usage(usage) for usage in plan.usage],
        "warnings": [{"code": warning.code, "message": warning.message} for warning in report.warnings],
    }


def _change(change: Change) -> Json:
    namespace, name, kind, group = change.object
    data: Json = {
        "target": change.target,
        "action": change.action,
        "group": group,
        "kind": kind,
        "namespace": namespace,
        "name": name,
    }
    if change.fields:
        data["fields"] = [field._asdict() for field in change.fields]
    if change.adopts:
        data["adopts"] = True
    return data


def new_nodes_data(added: Iterable[NewNodes]) -> list[Json]:
    return [{"cluster": n.cluster, "group": n.group, "count": n.nodes, "hourlyCost": n.hourly_cost} for n in added]


def _node_group(state: NodeGroupState) -> Json:
    return {
        "cluster": state.cluster,
        "group": state.name,
        "nodes": state.nodes,
        "maxNodes": state.max_nodes,
        "remaining": dict(state.remaining),
        "source": state.source,
        "reported": state.reported and format_time(state.reported),
        "paused": state.paused,
        "sizes": [dict(size) for size in state.sizes],
        "nodeSeconds": state.node_seconds,
        "pullSeconds": state.pull_seconds,
    }


def _shares(counts: Mapping[str, int]) -> list[Json]:
    return [{"name": name, "replicas": replicas} for name, replicas in counts.items()]


def placement_data(placement: Placement, waves: Iterable[Wave] = ()) -> Json:
    ref, policy = placement.workload, placement.policy
    return {
        "workload": {
            "apiVersion": placement.api_version,
            "kind": ref.kind,
            "namespace": ref.namespace,
            "name": ref.name,
        },
        "state": placement.state,
        "targets": _shares(placement.targets),
        "previous": _shares(placement.previous),
        "preview": None if placement.preview is None else _shares(placement.preview),
        "retiring": _shares(placement.retiring),
        "unplaced": placement.unplaced,
        "stranded": placement.stranded,
        "reason": placement.reason,
        "policy": policy and {"kind": policy.kind, "name": policy.name},
        "queue": placement.queue and {"position": placement.queue.position, "blockedBy": placement.queue.blocked_by},
        "waves": [list(wave.clusters) for wave in waves],
    }


def reservation_data(reserved: Reserved) -> Json:
    return {
        "namespace": reserved.reservation.namespace,
        "name": reserved.reservation.name,
        "mode": reserved.mode,
        "active": reserved.active,
        "targets": [{"name": name, "count": count} for name, count in reserved.targets.items()],
        "preview": [{"name": name, "count": count} for name, count in reserved.preview.items()],
        "leadSeconds": reserved.lead,
        "claimed": reserved.claimed,
        "warm": reserved.warm,
        "unplaced": reserved.unplaced,
        "stranded": reserved.stranded,
        "reason": reserved.reason,
        "newNodes": reserved.new_nodes,
        "idleNodes": reserved.idle_nodes,
        "hourlyCost": reserved.hourly_cost,
        "idleNodeHours": reserved.idle_node_hours,
        "idleCost": reserved.idle_cost,
        "windows": [
            {"start": format_time(w.start), "end": format_time(w.end), "count": w.units}
            | ({"localStart": format_time(w.start, w.offset)} if w.offset else {})
            | ({"timeZone": w.zone} if w.zone else {})
            for w in reserved.windows
        ],
    }


def _usage(usage: Usage) -> Json:
    def side(nodes: int, uses: Mapping[str, Use], cost: float | None) -> Json:
        return {
            "nodes": None if usage.is_shard else nodes,
            "resources": {name: use._asdict() for name, use in uses.items()},
            "hourlyCost": cost,
        }

    return {
        "target": usage.target,
        "ageSeconds": usage.age,
        "before": side(usage.nodes_before, usage.before, usage.cost_before),
        "after": side(usage.nodes_after, usage.after, usage.cost_after),
        "unpricedNodes": 0 if usage.is_shard else usage.unpriced,
    }


def explanation_data(placement: Placement, explanation: Explanation | None) -> Json:
    verdicts = [
        {
            "name": verdict.target,
            "before": verdict.before,
            "after": verdict.after,
            "holds": verdict.capacity,
            "load": round(verdict.load, 4),
            "excluded": verdict.excluded,
            "lostAt": verdict.lost_at,
            "scores": dict(verdict.scores),
            "noMore": verdict.no_more,
            "because": verdict.because,
        }
        for verdict in (explanation.verdicts if explanation else ())
    ]
    choice = explanation and {"of": explanation.choice, "winner": explanation.winner}
    remedies = list(explanation.remedies) if explanation else []
    return {
        "format": FORMAT,
        "placement": placement_data(placement),
        "choice": choice,
        "targets": verdicts,
        "remedies": remedies,
    }
