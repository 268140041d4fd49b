"""The base class of deciders, which move workloads from where they are to where they should be."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from moorage.engine.arrays import Ints, Mask, Numbers
from moorage.engine.assign.division.replay import Lost, last_losses
from moorage.engine.assign.division.steps import Narrowing, narrowing
from moorage.engine.assign.division.tally import Tally
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.plugins.candidates import Candidates, Outlook
from moorage.engine.plugins.scoring import admitted
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.pods.shapes import SLOTS

NO_ROOM, OVER_MAX, TOO_MANY, REBALANCED = "without room", "above its max", "one target too many", "to be rebalanced"
LAST_READY = "the only holder that is known to be Ready"


@dataclass
class Trace:
    """What a decision saw, kept for `explain`: each target's capacity and load, and the first choice that it made."""

    capacity: Ints
    load: Sequence[float]
    barred: dict[int, Obstacle]
    choice: Narrowing
    acted: bool
    losses: dict[int, Lost]
    # What the mode divides by, if by anything.
    weight: Numbers | None


class Decider:
    """Brings some workloads from where they are towards where they should be. It can be run again and again."""

    def __init__(self, ledger: Ledger, members: Sequence[WorkloadInfo], *, traced: bool) -> None:
        self.ledger, self.members, self.rules = ledger, members, members[0].rules
        self.traced = traced
        self.trace: Trace | None = None
        self.refused: dict[int, Obstacle] = {}
        self.wants_more = False
        self.has_filters = bool(self.rules.filters)
        self.was_placed = False
        for member in members:
            self.has_filters |= bool(member.closed)
            self.was_placed |= bool(member.pod_sets[0].count)

    def advance(self, *, growth: int | None) -> bool:
        """Says whether anything changed. `growth` limits the replicas added; 0 only shrinks."""
        raise NotImplementedError

    def first_counts(self, room: Ints, warm: Ints) -> Ints | None:
        """The replicas that `advance` would give each target of a new workload, if it would place them all."""
        return None

    def is_settled(self) -> bool:
        """A quick test that `advance` would change nothing."""
        return False

    def obstacles(self, shortages: Shortages) -> dict[int, Obstacle]:
        """For each target that took no more in the last advance, why not."""
        raise NotImplementedError

    def trace_of(self, member: WorkloadInfo) -> Trace | None:
        return self.trace

    def _others(self) -> Ints:
        used = self.ledger.used
        for member in self.members:
            for pod_set in member.pod_sets:
                if pod_set.spots:
                    used = used - pod_set.own_load()
        return used

    def _filter(self, outlook: Outlook) -> Mask:
        """Narrows the outlook's eligible targets to those that serve the kind and pass the filter plugins."""
        self.refused = {}
        for member in self.members:
            if lacking := [target for target in sorted(member.closed) if outlook.eligible[target]]:
                self.refused |= {target: member.closed[target] for target in lacking}
                outlook.eligible = outlook.eligible.copy()
                outlook.eligible[lacking] = False
        for use in self.rules.filters:
            for member in self.members:
                if len(index := outlook.eligible.nonzero()[0]):
                    outlook.demand = member.demand
                    refused = index[~admitted(use, Candidates(outlook, index, outlook.count[index]))]
                    self.refused |= dict.fromkeys(refused.tolist(), Obstacle(Why.PLUGIN, subject=use.name))
                    outlook.eligible = outlook.eligible.copy()
                    outlook.eligible[refused] = False
        outlook.demand = self.members[0].demand
        return outlook.eligible

    def _until_soft(self, outlook: Outlook) -> Ints | None:
        if self.rules.soft_limit is None:
            return None
        taken: Ints = outlook.others[self.ledger.row_of[SLOTS]]
        return self.rules.soft_limit - taken

    def _note(self, tally: Tally, capacity: Ints, steps: int) -> None:
        """Keeps the first choice that is acted on; until there is one, what the next replica would meet."""
        if self.traced and (self.trace is None or not self.trace.acted):
            everyone = np.arange(len(capacity))
            load = Candidates(tally.outlook, everyone, tally.count).load
            choice = narrowing(tally, max(steps, 1))
            acted = steps > 0 and choice.winner is not None
            losses, weight = (
                last_losses(tally, steps) if acted else {},
                None if tally.weight is None else tally.weight.copy(),
            )
            self.trace = Trace(capacity.copy(), load, self.rules.barred | self.refused, choice, acted, losses, weight)
