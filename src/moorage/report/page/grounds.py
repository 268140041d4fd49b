"""Gathers what a page can say of each workload's targets, when the plan kept no trace."""

from dataclasses import replace

from moorage.engine.cycle.planner import decide
from moorage.engine.decision import Decision
from moorage.engine.inputs.resolver import Resolver
from moorage.engine.result.plan import Explanation, Plan
from moorage.model.api.policies import Policy
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref
from moorage.report.summary import action
from moorage.report.text import counted

MOST_VERDICTS = 50_000


def retraced(decision: Decision) -> dict[Ref, Explanation]:
    """Which workloads deserve a trace is known only from the plan, so the plan is made again."""
    if not (wanted := _worth_tracing(decision.plan)):
        return {}
    again = decide(decision.inputs, replace(decision.options, explain=wanted))
    # An explanation must be of the placement that it stands beside.
    shown = {p.workload: (p.targets, p.preview) for p in decision.plan.placements}
    same = {p.workload for p in again.plan.placements if shown.get(p.workload) == (p.targets, p.preview)}
    return {ref: found for ref, found in again.explanations.items() if ref in same}


def _worth_tracing(plan: Plan) -> frozenset[Ref]:
    """As many as make a file that one can pass around: all, or else those that are short, previews, and changes."""
    most = MOST_VERDICTS // max(1, len(plan.usage))
    if len(plan.placements) <= most:
        return frozenset(placement.workload for placement in plan.placements)
    ranks = [
        [p for p in plan.placements if p.unplaced or p.stranded],
        [p for p in plan.placements if p.preview is not None],
        [p for p in plan.placements if action(p) == "~"],
    ]
    refs = list(dict.fromkeys(placement.workload for rank in ranks for placement in rank))
    return frozenset(refs[:most])


def allowances(decision: Decision) -> dict[Ref, str]:
    """The targets that each workload's policy leaves open, and what closes the others. Worked out once a policy."""
    told: dict[tuple[Ref, bool], str] = {}
    found = {}
    for ref, assignment in decision.assignments.items():
        if not assignment.workload.is_daemon:  # It ignores the weights and the spread, which also bar targets.
            policy, for_shards = assignment.policy, assignment.for_shards
            if (policy.ref, for_shards) not in told:
                told[policy.ref, for_shards] = _allowance(decision.resolver, policy, for_shards=for_shards)
            found[ref] = told[policy.ref, for_shards]
    return found


def _allowance(resolver: Resolver, policy: Policy, *, for_shards: bool) -> str:
    barred = resolver.eligibility(policy, for_shards=for_shards).barred
    closed: dict[str, list[str]] = {}
    for target, obstacle in barred.items():
        if obstacle.is_candidate:
            closed.setdefault(obstacle.label, []).append(target)
    allowed = len(resolver.targets) - len(barred)
    total = counted(allowed + sum(map(len, closed.values())), "shard" if for_shards else "cluster")
    causes = (f"{label}: {listed(targets, most=3)}" for label, targets in closed.items())
    return "; ".join([f"{allowed:,} of {total}", *causes])
