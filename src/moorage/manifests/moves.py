"""How far each move has come: which sources still hold replicas, and which destinations they wait for."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from moorage.engine.decision import Decision
from moorage.engine.holdings import Holding, total
from moorage.manifests.copies import Copy, Inventory, Listing, listings
from moorage.manifests.readiness import readiness
from moorage.model.errors import InputError
from moorage.model.objects import Ref
from moorage.model.workloads import Workload, read_workload


class Awaited(NamedTuple):
    """A destination, which must be ready and set to run at least so many."""

    target: str
    workload: Workload
    replicas: int

    def lack(self, held: Mapping[Ref, Copy] | None) -> str:
        """Empty once it is ready. `held` is None for a cluster that does not answer."""
        if held is None:
            return "it does not answer"
        if (count := live_count(self.workload, held)) is not None and count < self.replicas:
            return f"it is set to {count} of {self.replicas}"
        found = readiness(held.get(self.workload.ref), self.workload.kind)
        # One that is itself to shrink need not first ready the replicas that it will lose.
        return "" if 0 < self.replicas < (count or 0) and found.replicas >= self.replicas else found.lack


class Move(NamedTuple):
    """`sources` have not been seen to give up their surplus. `lacks` says why each destination is not ready."""

    sources: frozenset[int]
    awaited: tuple[Awaited, ...]
    lacks: Mapping[str, str]


def live_count(workload: Workload, held: Mapping[Ref, Copy]) -> int | None:
    if (copy := held.get(workload.ref)) is None:
        return None
    try:
        return read_workload(copy, workload.kind, [held[m.ref] for m in workload.members if m.ref in held]).replicas
    except InputError:
        return 0


def moves_of(decision: Decision, members: Mapping[str, Inventory]) -> dict[Ref, Move]:
    moves = {}
    for ref, holding in decision.holdings.items():
        if holding.record and not (holding.paused or holding.reserved or holding.rules.for_shards):
            surplus = total(holding.lingering(part, grow_only=True) for part in holding.parts)
            if not surplus:
                continue
            if (move := _move(decision, holding, set(surplus), listings(members, holding.workload.kinds))).sources:
                moves[ref] = move
    return _joined(decision, moves)


def _joined(decision: Decision, moves: dict[Ref, Move]) -> dict[Ref, Move]:
    """Workloads that go together leave together, and a DaemonSet stays for the others of its policy."""
    peers: dict[Hashable, list[Ref]] = {}
    for ref in moves:
        holding = decision.holdings[ref]
        for key in {holding.group, holding.rules.policy.ref} - {None}:
            peers.setdefault(key, []).append(ref)
    joined = dict(moves)
    for ref, move in moves.items():
        holding = decision.holdings[ref]
        if holding.group or holding.workload.is_daemon:
            refs = peers[holding.group or holding.rules.policy.ref]
            others = [(o, moves[o]) for o in refs if o != ref and not move.sources.isdisjoint(moves[o].sources)]
            lacks = {target: f"{o}: {lack}" for o, other in others for target, lack in other.lacks.items()}
            awaited = (goal for _, other in others for goal in other.awaited)
            joined[ref] = Move(move.sources, (*move.awaited, *awaited), lacks | dict(move.lacks))
    return joined


def _ready_count(workload: Workload, held: Mapping[Ref, Copy]) -> int:
    found = readiness(held.get(workload.ref), workload.kind)
    return found.replicas if found.lack else live_count(workload, held) or 0


def _too_weak(holding: Holding, ready: Mapping[int, int], awaiting: set[int]) -> set[int]:
    """The targets that stay and are not ready, if what is taken away elsewhere is doing their work.

    A plain scale-down only keeps the last ready replica. So does a move under way, which was weighed when it began.
    """
    counts, previous = holding.counts(), total(part.previous for part in holding.parts)
    had = total([previous, *(part.retiring for part in holding.parts)])
    is_plain = not awaiting and holding.record and holding.record.spec.policy.digest in ("", holding.rules.digest)
    needed = 1 if is_plain or counts == previous else holding.whole(None)
    before = sum(min(count, had.get(target, 0)) for target, count in ready.items())
    weak = {target for target, count in counts.items() if ready.get(target, 0) < count}
    after = sum(count if t in awaiting else min(count, ready.get(t, 0)) for t, count in counts.items())
    return weak if after < min(before, needed) else set()


def _move(decision: Decision, holding: Holding, surplus: set[int], members: Mapping[str, Listing]) -> Move:
    fleet, workload, counts = decision.scene.fleet, holding.workload, holding.counts()
    previous = total(part.previous for part in holding.parts)
    held = {t: members[name].own for t in (*surplus, *counts) if (name := fleet.names[t]) in members}
    live = {target: live_count(workload, own) for target, own in held.items()}
    for target in counts.keys() & held.keys():
        if live[target] is None:  # A copy that is being adopted has replicas to keep, too.
            live[target] = live_count(workload, members[fleet.names[target]].foreign)

    awaiting = {t for t, n in counts.items() if n > previous.get(t, -1)}
    awaiting |= {t for t in counts if holding.record and fleet.names[t] in holding.record.spec.awaiting}
    awaiting |= {t for t in counts.keys() & live.keys() if (live[t] or 0) < counts[t] and not holding.autoscaler}
    if not surplus.isdisjoint(holding.rules.evicts):
        awaiting |= counts.keys() & held.keys() or counts.keys()
    awaiting |= _too_weak(holding, {target: _ready_count(workload, own) for target, own in held.items()}, awaiting)
    awaited = {
        t: Awaited(fleet.names[t], workload, 0 if counts[t] <= holding.autoscaled.get(t, -1) else counts[t])
        for t in sorted(() if holding.finished else awaiting)
    }
    lacks = {goal.target: lack for target, goal in awaited.items() if (lack := goal.lack(held.get(target)))}

    def has_given_up(target: int) -> bool:
        if target not in live:
            return bool(fleet.unknown[target]) and not lacks  # A drained cluster that is gone can only be forgotten.
        return (count := live[target]) is None or count <= counts.get(target, -1)

    # A plain scale-down is no move, unless it takes a whole copy away.
    sources = frozenset(t for t in surplus if (awaited or t not in counts) and not has_given_up(t))
    return Move(sources, tuple(awaited.values()), lacks)
