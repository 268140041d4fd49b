"""Tracks each move: which sources still hold replicas, and which destinations they wait for."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import msgspec

from moorage.delivery.copies import Copy, Inventory, Listing, listings
from moorage.delivery.readiness import readiness
from moorage.engine.decision import Decision
from moorage.engine.result.assignments import Assignment, summed
from moorage.manifests.pool_config_maps import KEY
from moorage.model.core.errors import InputError
from moorage.model.core.objects import Ref, dig, natural
from moorage.model.workloads.workload import Workload, read_workload


class Awaited(NamedTuple):
    """A destination, which must be ready and set to run at least so many."""

    target: str
    workload: Workload
    replicas: int

    def blocker(self, held: Mapping[Ref, Copy] | None) -> str:
        """Empty once it is ready. `held` is None for a cluster that does not answer."""
        if held is None:
            return "it does not answer"
        if (count := live_count(self.workload, held)) is not None and count < self.replicas:
            return f"it is set to {count} of {self.replicas}"
        found = readiness(held.get(self.workload.ref), self.workload.kind)
        # One that is itself to shrink need not first ready the replicas that it will lose.
        return "" if 0 < self.replicas < (count or 0) and found.replicas >= self.replicas else found.blocker


class Move(NamedTuple):
    """`sources` have not been seen to give up their surplus. `blockers` says why each destination is not ready."""

    sources: frozenset[str]
    awaited: tuple[Awaited, ...]
    blockers: Mapping[str, str]


def live_count(workload: Workload, held: Mapping[Ref, Copy]) -> int | None:
    if (copy := held.get(workload.ref)) is None:
        return None
    try:
        return read_workload(copy, workload.kind, [held[m.ref] for m in workload.members if m.ref in held]).replicas
    except InputError:
        return 0


def moves_of(decision: Decision, members: Mapping[str, Inventory]) -> dict[Ref, Move]:
    moves = {}
    for ref, assignment in decision.assignments.items():
        if assignment.record and not (assignment.paused or assignment.reserved or assignment.for_shards):
            surplus = assignment.surplus
            if not surplus:
                continue
            held = listings(members, assignment.workload.kinds, (*surplus, *assignment.counts))
            if (move := _move(decision, assignment, set(surplus), held)).sources:
                moves[ref] = move
    return _joined(decision, moves)


def _joined(decision: Decision, moves: dict[Ref, Move]) -> dict[Ref, Move]:
    """Workloads that go together leave together, and a DaemonSet stays for the others of its policy."""
    peers: dict[Hashable, list[Ref]] = {}
    for ref in moves:
        assignment = decision.assignments[ref]
        for key in {assignment.group, assignment.policy.ref} - {None}:
            peers.setdefault(key, []).append(ref)
    joined = dict(moves)
    for ref, move in moves.items():
        assignment = decision.assignments[ref]
        if assignment.group or assignment.workload.is_daemon:
            refs = peers[assignment.group or assignment.policy.ref]
            others = [(o, moves[o]) for o in refs if o != ref and not move.sources.isdisjoint(moves[o].sources)]
            blockers = {target: f"{o}: {blocker}" for o, other in others for target, blocker in other.blockers.items()}
            awaited = (goal for _, other in others for goal in other.awaited)
            joined[ref] = Move(move.sources, (*move.awaited, *awaited), blockers | dict(move.blockers))
    return joined


def _ready_count(workload: Workload, held: Mapping[Ref, Copy]) -> int:
    found = readiness(held.get(workload.ref), workload.kind)
    return found.replicas if found.blocker else live_count(workload, held) or 0


def _too_weak(assignment: Assignment, ready: Mapping[str, int], awaiting: set[str]) -> set[str]:
    """The targets that stay and are not ready, if what is taken away elsewhere is doing their work.

    A plain scale-down only keeps the last ready replica. So does a move under way, which was weighed when it began.
    """
    counts, previous = assignment.counts, assignment.previous
    had = summed([previous, *(pod_set.was_retiring for pod_set in assignment.pod_sets)])
    is_plain = not awaiting and assignment.record and assignment.record.spec.policy.digest in ("", assignment.digest)
    needed = 1 if is_plain or counts == previous else assignment.wanted
    before = sum(min(count, had.get(target, 0)) for target, count in ready.items())
    weak = {target for target, count in counts.items() if ready.get(target, 0) < count}
    after = sum(count if t in awaiting else min(count, ready.get(t, 0)) for t, count in counts.items())
    return weak if after < min(before, needed) else set()


def _move(decision: Decision, assignment: Assignment, surplus: set[str], members: Mapping[str, Listing]) -> Move:
    workload, counts = assignment.workload, assignment.counts
    previous = assignment.previous
    held = {name: members[name].own for name in (*surplus, *counts) if name in members}
    live = {target: live_count(workload, own) for target, own in held.items()}
    for target in counts.keys() & held.keys():
        if live[target] is None:  # A copy that is being adopted has replicas to keep, too.
            live[target] = live_count(workload, members[target].foreign)

    awaiting = {t for t, n in counts.items() if n > previous.get(t, -1)}
    awaiting |= {t for t in counts if assignment.record and t in assignment.record.spec.awaiting}
    awaiting |= {t for t in counts.keys() & live.keys() if (live[t] or 0) < counts[t] and not assignment.autoscaler}
    if not surplus.isdisjoint(decision.resolver.eligibility(assignment.policy).evicts):
        awaiting |= counts.keys() & held.keys() or counts.keys()
    awaiting |= _too_weak(assignment, {target: _ready_count(workload, own) for target, own in held.items()}, awaiting)
    if workload.is_gang and surplus <= assignment.evictions.keys():
        awaiting = set()  # It starts again wherever it goes, so its old pods only stand in the way.
    awaited = {
        t: Awaited(t, workload, 0 if counts[t] <= assignment.autoscaled.get(t, -1) else counts[t])
        for t in sorted(() if assignment.finished else awaiting, key=natural)
    }
    blockers = {goal.target: blocker for target, goal in awaited.items() if (blocker := goal.blocker(held.get(target)))}

    def has_given_up(target: str) -> bool:
        if target not in live:
            return (
                target in decision.resolver.missing and not blockers
            )  # A drained cluster that is gone can only be forgotten.
        return (count := live[target]) is None or count <= counts.get(target, -1)

    # A plain scale-down is no move, unless it takes a whole copy away.
    sources = frozenset(t for t in surplus if (awaited or t not in counts) and not has_given_up(t))
    return Move(sources, tuple(awaited.values()), blockers)


def tenant_moves(decision: Decision, members: Mapping[str, Inventory]) -> dict[Ref, Move]:
    mailboxes = decision.inputs.mailboxes
    held = listings(members, [("", "ConfigMap")])
    told = {name: _told(held[cluster], ref) for name, (cluster, ref) in mailboxes.items() if cluster in held}
    moves = {}
    for ref, assignment in decision.assignments.items() if mailboxes else ():
        if assignment.for_shards and assignment.record and not assignment.paused:
            counts, surplus = (
                assignment.counts,
                assignment.surplus,
            )
            sources = frozenset(t for t in surplus if told.get(t, {}).get(ref.path, 0) > counts.get(t, 0))
            behind = (t for t, n in counts.items() if t in told and told[t].get(ref.path, 0) < n)
            if sources:
                moves[ref] = Move(sources, (), dict.fromkeys(behind, "its pod has not been told"))
    return moves


def _told(held: Listing, ref: Ref) -> dict[str, int]:
    try:
        return msgspec.json.decode(dig(held.own[ref].body, f"/data/{KEY}"), type=dict[str, int])
    except (KeyError, TypeError, msgspec.DecodeError):
        return {}
