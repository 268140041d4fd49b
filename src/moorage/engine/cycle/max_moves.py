"""Limits a rebalance to `--max-moves`, and spends the moves where they help most."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from moorage.engine.decision import Decision
from moorage.engine.options import Options
from moorage.engine.result.plan import Placement, Plan
from moorage.model.core.objects import Ref


class _Wish(NamedTuple):
    """`misplaced` is the share of its replicas that would move; `relief`, how much busier their sources are."""

    misplaced: float
    relief: float
    moves: int
    is_divisible: bool
    ref: Ref


def rationed(decide: Callable[[Options], Decision], options: Options, budget: int) -> Decision:
    """Moves that the plan makes without a rebalance, as in a drain, are not counted."""
    quiet = decide(replace(options, rebalance=False))
    ideal = decide(replace(options, rebalance=True))
    if _moves(quiet.plan, ideal.plan) <= budget:
        return ideal
    wishes, allowed = sorted(_wishes(quiet, ideal), key=lambda wish: wish[:2], reverse=True), budget
    # One that moves alone may move otherwise than it would among all, so the result is counted again.
    while allowed > 0:
        decision = decide(replace(options, rebalance=False, moves=_allot(wishes, allowed)))
        if (excess := _moves(quiet.plan, decision.plan) - budget) <= 0:
            return decision
        allowed -= excess
    return quiet


def _leaving(before: Placement, after: Placement) -> dict[str, int]:
    return {name: gone for name, count in before.targets.items() if (gone := count - after.targets.get(name, 0)) > 0}


def _moves(before: Plan, after: Plan) -> int:
    return sum(sum(_leaving(*pair).values()) for pair in zip(before.placements, after.placements, strict=True))


def _wishes(quiet: Decision, ideal: Decision) -> list[_Wish]:
    load = {
        usage.target: max((use.used / use.capacity for use in usage.after.values() if use.capacity), default=0)
        for usage in quiet.plan.usage
    }

    def mean_load(counts: Mapping[str, int]) -> float:
        return sum(load.get(name, 0) * count for name, count in counts.items()) / max(1, sum(counts.values()))

    wishes = []
    for before, after in zip(quiet.plan.placements, ideal.plan.placements, strict=True):
        if before.previous and (leaving := _leaving(before, after)):
            assignment, moves = quiet.assignments[before.workload], sum(leaving.values())
            spec, relief = assignment.policy.spec, mean_load(leaving) - mean_load(_leaving(after, before))
            # Part of the way might break these.
            is_strict = spec.targets.max is not None or any(
                s.when_unsatisfiable == "DoNotSchedule" for s in spec.spread
            )
            share = moves / sum(before.targets.values())
            wishes.append(_Wish(share, relief, moves, assignment.is_divided and not is_strict, before.workload))
    return wishes


def _allot(wishes: list[_Wish], budget: int) -> dict[Ref, int]:
    allotted = {}
    for wish in wishes:
        if budget >= wish.moves or (budget and wish.is_divisible):
            allotted[wish.ref] = min(budget, wish.moves)
            budget -= allotted[wish.ref]
    return allotted
