"""Picks the decider for a workload or a group: divided over targets, or as whole copies."""

from collections.abc import Sequence

from moorage.engine.assign.decider import Decider
from moorage.engine.assign.divided import Divided
from moorage.engine.assign.divided_group import DividedGroup
from moorage.engine.assign.joining import Joining
from moorage.engine.assign.whole import Whole
from moorage.engine.fit.ledger import Ledger
from moorage.engine.state.grouping import most_targets
from moorage.engine.state.workload_info import WorkloadInfo, total


def decider_of(
    ledger: Ledger, members: Sequence[WorkloadInfo], *, traced: bool = False, anchors: Sequence[int] = ()
) -> Decider:
    first = members[0]
    if len(members) == 1 and not anchors:
        if first.is_divided and not first.finished:
            return Divided(ledger, first, traced=traced)
        return Whole(ledger, members, traced=traced)
    old = [member for member in members if member.pod_sets[0].count and not member.finished]
    if old and most_targets(members) < min(most_targets(old), len(total(member.counts() for member in old))):
        return Joining(ledger, members, lambda some: _of_group(ledger, some, traced=traced, anchors=anchors))
    return _of_group(ledger, members, traced=traced, anchors=anchors)


def _of_group(ledger: Ledger, members: Sequence[WorkloadInfo], *, traced: bool, anchors: Sequence[int]) -> Decider:
    running = [member for member in members if not member.finished]
    placed = [member for member in running if not member.workload.is_daemon]
    if placed and all(member.is_divided for member in placed):
        if len(running) == 1 and not anchors:
            return Divided(ledger, running[0], traced=traced)
        if most_targets(running) > 1 or len(set(anchors)) > 1:
            return DividedGroup(ledger, running, traced=traced, anchors=anchors)
    return Whole(ledger, members, traced=traced, anchors=anchors)
