"""`failover.unhealthyAfter`: decides when replicas leave a cluster on which they stay unhealthy."""

from collections.abc import Mapping

from msgspec.structs import replace

from moorage.delivery.copies import Inventory, listings
from moorage.delivery.readiness import readiness
from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.health import has_pods
from moorage.engine.result.assignments import Assignment
from moorage.model.api.rollout_states import FailoverState, RolloutState, UnhealthyTarget
from moorage.model.core.units import Time

_DAY = 86_400


def next_failover_state(
    assignment: Assignment, rollout: RolloutState, members: Mapping[str, Inventory], evidence: Evidence, after: int
) -> tuple[FailoverState, int | None]:
    """With the time at which to look again. The next plan moves whatever passes a limit."""
    state = (assignment.record and assignment.record.spec.failover) or FailoverState()
    now, workload = evidence.now, assignment.workload
    found = {
        name: readiness(held.own[workload.ref], workload.kind)
        for name, held in listings(members, workload.kinds).items()
        if workload.ref in held.own and has_pods(assignment, name)
    }
    healthy = {name for name, one in found.items() if not one.blocker}
    unhealthy = {}
    for name, one in found.items():
        # A revision that is on trial is the rollout's to judge.
        if one.blocker and one.replicas < assignment.counts[name] and name not in rollout.clusters:
            earlier = state.unhealthy.get(name)
            is_same = earlier is not None and earlier.revision == rollout.stable
            unhealthy[name] = earlier if earlier and is_same else UnhealthyTarget(Time(now), rollout.stable)
    until = state.backoff_until or 0
    # A cluster that has recovered before its replicas could leave keeps them.
    limits = {n: most for n, most in state.limits.items() if not (n in healthy and assignment.counts[n] > most)}
    state = replace(state, unhealthy=unhealthy, limits=limits if now < until or unhealthy else {})
    if until and now >= until + _DAY:
        state = replace(state, backoff_until=None, count=0)

    deadlines = {name: max(max(entry.since, evidence.since) + after, until) for name, entry in unhealthy.items()}
    overdue = [name for name, deadline in deadlines.items() if now >= deadline]
    if overdue and healthy - rollout.clusters.keys():
        staying = {name: found[name].replicas if assignment.is_divided else 0 for name in overdue}
        backoff = min(after * 2 ** min(state.count + 1, 20), _DAY)
        return replace(state, limits=limits | staying, backoff_until=Time(now + backoff), count=state.count + 1), now
    return state, min((moment for moment in (*deadlines.values(), until) if moment > now), default=None)
