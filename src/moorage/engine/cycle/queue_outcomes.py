"""Says why each entry of the queue is short, and where the waiting gangs stand."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from moorage.engine.assign.decider import Decider
from moorage.engine.cycle.queueing import Queue
from moorage.engine.queueing.entries import Entry, created_at
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref

# Fills in the reasons, and gives the targets that have an obstacle.
Explain = Callable[[Decider, Iterable[WorkloadInfo]], Iterable[int]]


def explain_queue(queue: Queue, state: CycleState, explain: Explain, reasons: dict[Ref, str]) -> dict[Ref, int]:
    """Adds to `reasons`. Gives the position of each waiting gang."""
    alike: dict[Hashable, tuple[str, set[int]]] = {}
    positions, ahead, evicted = dict[Ref, int](), Counter[object](), queue.preemptor.evicted_from()
    for entry in sorted(queue.entries, key=queue.order):
        first, blocked = entry.members[0].workload.ref, set[int]()
        if entry.decider and entry.is_waiting and entry.likeness in alike:
            reasons[first], blocked = alike[entry.likeness]
        elif entry.decider:
            blocked = set(explain(entry.decider, entry.decider.members))
            if entry.is_waiting and entry.likeness and first in reasons:
                alike[entry.likeness] = reasons[first], blocked
        ahead[entry.account] += 1 if entry.is_waiting and entry.shortfall() else 0
        for info in entry.members:
            ref = info.workload.ref
            _forget_old_evictions(info, state, evicted)
            if not (info.unplaced or info.withheld):
                continue
            lacks_room = info.unplaced and _gathered(entry, queue, blocked, state)
            clauses = [_preempted(info, state), info.withheld and _over_quota(entry), lacks_room or reasons.get(ref)]
            reasons[ref] = "; ".join(clause for clause in clauses if clause)
            if entry.is_waiting:
                positions[ref] = ahead[entry.account]
                info.queued_at = None if created_at(info) else entry.since
    return positions


def _over_quota(entry: Entry) -> str:
    if not (entry.account and entry.refusal):
        return ""
    head = "" if entry.quota_head is entry else f", behind {entry.quota_head.members[0].workload.ref}"
    return entry.account.refusal(*entry.refusal) + head


def _gathered(entry: Entry, queue: Queue, blocked: set[int], state: CycleState) -> str:
    for head in queue.gathering.heads[: entry.heads_ahead]:
        free = [state.fleet.names[t] for t in sorted(head.targets - blocked) if entry.rules.eligible[t]]
        if free and head.entry is not entry:
            return f"the room on {listed(free)} is kept for {head.entry.members[0].workload.ref}, which is ahead of it"
    return ""


def _preempted(info: WorkloadInfo, state: CycleState) -> str:
    if not info.evictions:
        return ""
    return "preempted " + listed([f"on {state.fleet.names[t]} by {found.by}" for t, found in info.evictions.items()])


def _forget_old_evictions(info: WorkloadInfo, state: CycleState, fresh: set[tuple[WorkloadInfo, int]]) -> None:
    if info.evictions and not (info.unplaced or info.withheld):
        ref, names, retiring = info.workload.ref, state.fleet.names, info.pod_sets[0].retiring
        info.evictions = {
            target: found
            for target, found in info.evictions.items()
            if (info, target) in fresh or target in retiring or (ref, names[target]) in state.pod_owners.stopping
        }
