"""Writes the rollouts' and the failovers' states into the Placements."""

from collections.abc import Mapping

from moorage.delivery.copies import Inventory
from moorage.delivery.rollouts.capacity import stable_pods
from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.failover import next_failover_state
from moorage.delivery.rollouts.status import Rollouts
from moorage.engine.decision import Decision
from moorage.model.core.objects import Json, Ref, dig, with_value


def add_rollouts(
    records: dict[Ref, Json],
    decision: Decision,
    rollouts: Rollouts,
    members: Mapping[str, Inventory],
    evidence: Evidence,
) -> None:
    for ref, status in rollouts.statuses.items():
        assignment, spec = decision.assignments[ref], dict(records[ref]["spec"])
        if ref in rollouts.provisional:
            spec["rollout"] = None
        elif not (assignment.record and assignment.record.spec.rollout == status.state):
            spec["rollout"] = status.state.body()
        spec["stablePods"], spec["failover"] = stable_pods(assignment, status.state), None
        if (failover := assignment.policy.spec.failover) and failover.unhealthy_after:
            state, due = next_failover_state(assignment, status.state, members, evidence, failover.unhealthy_after)
            spec["failover"] = state.body() or None
            rollouts.look_again_at(due)
        records[ref] = records[ref] | {"spec": {key: value for key, value in spec.items() if value is not None}}
    for ref, assignment in decision.assignments.items():
        if assignment.paused and dig(records.get(ref), "/spec/rollout/progress"):  # Nobody watches it on hold.
            for clock in ("soakingSince", "waitingSince"):
                records[ref] = with_value(records[ref], f"/spec/rollout/progress/{clock}", None)
