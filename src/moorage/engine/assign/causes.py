"""Says which rule set each target's count, from the trace that the decision left."""

from collections.abc import Mapping

from moorage.engine.assign.decider import Decider, Trace
from moorage.engine.assign.division.replay import Lost
from moorage.engine.assign.division.steps import Step
from moorage.engine.assign.whole import Whole
from moorage.engine.inputs.rules import Spreading
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.workload_info import WorkloadInfo, total

_BY_STEP = {
    Step.BELOW_MIN: "other {noun}s had to reach their min first",
    Step.AT_MIN: "it may not go below its min",
    Step.HIGHER_TIER: "the policy prefers {winner}, which is in a lower tier",
    Step.LOWER_TIER: "higher tiers give up replicas first",
    Step.SOFT_LIMIT: "it is at its softLimit, and {winner} is not",
    Step.PACK_IN_USE: "Pack fills {winner}, which is in use, before it opens another",
    Step.PACK_TIGHTEST: "Pack chose {winner}: the tightest fit for the rest, or else the roomiest",
    Step.PACK_SMALLEST: "Pack empties {winner} first, as it has fewer",
    Step.NAME: "it tied with {winner}, and the name decided",
}


class Causes:
    def __init__(self, decider: Decider, info: WorkloadInfo, trace: Trace, obstacles: Mapping[int, Obstacle]) -> None:
        self._decider, self._info, self._trace, self._obstacles = decider, info, trace, obstacles
        self._fleet, self._rules, self._is_whole = decider.ledger.fleet, info.rules, isinstance(decider, Whole)
        self._before, self._after = total(pod_set.previous for pod_set in info.pod_sets), info.counts()
        self._noun = "shard" if info.rules.for_shards else "cluster"

    def of(self, target: int) -> str:
        count, trace, obstacle = self._after.get(target, 0), self._trace, self._obstacles.get(target)
        if target in self._info.stranded:
            return f"it is {self._info.stranded[target][1]}, but its replicas cannot leave"
        if barred := trace.barred.get(target):
            return f"it is {barred}" + (", so it only keeps what it has" if count else "")
        if obstacle and not (self._is_whole and count):
            return _stopped(obstacle, count)
        if isinstance(self._decider, Whole) and self._decider.daemons_only:
            return "a DaemonSet runs on every cluster that the policy selects"
        if self._rules.has_floors and 0 < count == self._rules.floor[target] and not self._is_whole:
            return f"its min is {count}"
        if not trace.acted:
            return "nothing calls for a move, so it keeps what it has" if count else "no replica needs a new place"
        if self._is_whole and count and target in self._before and not trace.losses.get(target):
            return "it keeps the copy that it has"
        spreads = [self._by_spread(spread, target) for spread in self._rules.spreads]
        rivals = self._rivals(target)
        if spreads and (len(rivals) == 1 or not (count or sum(self._after.get(t, 0) for t in rivals))):
            return "; ".join(spreads) + (
                f", and it is the only {self._noun} there" if len(rivals) == 1 and count else ""
            )
        return "; ".join([*spreads, self._by_mode(target, rivals)])

    def _rivals(self, target: int) -> list[int]:
        """Those that it competes with once the spread has chosen its domain, itself included."""
        among = self._rules.eligible.copy()
        among[list(self._trace.barred)] = False
        for spread in self._rules.spreads:
            among &= spread.domain == spread.domain[target]
        among[target] = True
        rivals: list[int] = among.nonzero()[0].tolist()
        return rivals

    def _by_spread(self, spread: Spreading, target: int) -> str:
        counts = dict.fromkeys(self._after, 1) if self._is_whole else self._after
        share = sum(count for other, count in counts.items() if spread.domain[other] == spread.domain[target])
        value = self._fleet.targets[target].labels.get(spread.key, self._fleet.names[target])
        return f"the spread over {spread.key.rpartition('/')[2]} gives {value} {share} of {sum(counts.values())}"

    def _by_mode(self, target: int, rivals: list[int]) -> str:
        lost, weight, mode = self._trace.losses.get(target), self._trace.weight, self._rules.spec.divide
        if self._is_whole and target in self._after:
            return "every cluster with room gets a copy" if self._takes_all() else self._as_winner(target)
        is_in_turn = lost is None or lost.step in (Step.WEIGHT, Step.SCORE, Step.NAME)
        if weight is not None and is_in_turn and not self._is_whole and len(rivals) > 1:
            own, whole = weight[target], weight[rivals].sum()
            share = (
                f"its weight is {own:g} of {whole:g}"
                if mode == "Weighted"
                else f"it has {own / max(whole, 1):.0%} of the room"
            )
            if (
                lost
                and lost.step is not Step.WEIGHT
                and self._after.get(lost.turn.winner or 0, 0) > self._after.get(target, 0)
            ):
                return f"{share}, and for an odd replica {self._told(lost, target)}"
            return share
        return self._told(lost, target) if lost else self._as_winner(target)

    def _takes_all(self) -> bool:
        return self._rules.spec.divide == "Duplicate" and not self._rules.spec.targets.max

    def _as_winner(self, target: int) -> str:
        beaten = [lost.step for lost in self._trace.losses.values() if lost.turn.winner == target]
        if not beaten:
            return f"no other {self._noun} could take its turn"
        step = max(beaten, key=list(Step).index)
        by = {Step.SCORE: "its score", Step.NAME: "its name, on a tie", Step.WEIGHT: self._weighed()[1]}
        otherwise = "the rule of Pack" if self._rules.spec.divide == "Pack" else "the preferences"
        return f"it came first by {by.get(step, otherwise)}"

    def _weighed(self) -> tuple[str, str]:
        """What a winner has, and what that is called."""
        by_room = {"Capacity": ("more room", "its room"), "Pack": ("less room to spare", "the tightest fit")}
        return by_room.get(self._rules.spec.divide, ("a higher weight", "its weight"))

    def _told(self, lost: Lost, target: int) -> str:
        assert lost.turn.winner is not None
        winner = self._fleet.names[lost.turn.winner]
        if lost.step is Step.WEIGHT:
            return f"{winner} has {self._weighed()[0]}"
        if lost.step is not Step.SCORE:
            return _BY_STEP[lost.step].format(winner=winner, noun=self._noun)
        own, best = (lost.turn.scores.get(found, {}) for found in (target, lost.turn.winner))
        differing = [
            f"{name} {best[name]:g} against {own[name]:g}" for name in own if own[name] != best.get(name, own[name])
        ]
        did = "was the better one to shrink" if lost.turn.removing else "scored higher"
        return f"{winner} {did}" + (f" ({differing[0]})" if differing else "")


def _stopped(obstacle: Obstacle, count: int) -> str:
    if obstacle.why is Why.MAX_SKEW:
        return f"one more {obstacle}"
    what = f"it has {obstacle}" if obstacle.why is Why.INSUFFICIENT else f"it is {obstacle}"
    return f"no more fit: {what}" if count and obstacle.why.preemption_helps else what
