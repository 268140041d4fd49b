"""Decides a group that would have to leave some targets to take in a new workload."""

from collections.abc import Callable, Sequence

from moorage.engine.assign.decider import Decider, Trace
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.result.obstacles import Obstacle
from moorage.engine.state.workload_info import WorkloadInfo, trial


class Joining(Decider):
    """It gathers only if all of it then fits. Otherwise the new ones wait, and the others are decided without them."""

    def __init__(
        self, ledger: Ledger, members: Sequence[WorkloadInfo], decider: Callable[[Sequence[WorkloadInfo]], Decider]
    ) -> None:
        super().__init__(ledger, members, traced=False)
        self._decider = decider
        self._new = [member for member in members if not member.pod_sets[0].count and not member.finished]
        self._current = decider([member for member in members if member not in self._new])
        self.traced, self._has_joined = self._current.traced, False

    def advance(self, *, growth: int | None) -> bool:
        if growth != 0 and not self._has_joined and self._fits():
            self._current, self._has_joined = self._decider(self.members), True
        changed = self._current.advance(growth=growth)
        for member in () if self._has_joined else self._new:
            member.unplaced = member.whole(None)
        self.wants_more = self._current.wants_more or not self._has_joined
        return changed

    def _fits(self) -> bool:
        saved = [(member, member.unplaced, member.stranded, member.rebalancing) for member in self.members]
        with trial(self.ledger, [pod_set for member in self.members for pod_set in member.pod_sets]):
            self._decider(self.members).advance(growth=None)
            fits = not any(member.unplaced or member.stranded for member in self.members)
        for member, unplaced, stranded, rebalancing in saved:
            member.unplaced, member.stranded, member.rebalancing = unplaced, stranded, rebalancing
        return fits

    def trace_of(self, member: WorkloadInfo) -> Trace | None:
        return self._current.trace_of(member)

    def obstacles(self, shortages: Shortages) -> dict[int, Obstacle]:
        return (self._current if self._has_joined else self._decider(self.members)).obstacles(shortages)
