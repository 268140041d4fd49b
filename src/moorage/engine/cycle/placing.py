"""The place and preempt phases of a plan: the steps in which workloads and reservations get their room."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from moorage.engine.arrays import Mask
from moorage.engine.assign.decider import Decider
from moorage.engine.assign.newcomers import Newcomers
from moorage.engine.assign.whole import Whole
from moorage.engine.inputs.rules import FAILED_OVER
from moorage.engine.relations.ordering import Ordering
from moorage.engine.reserving.manager import ReservationManager
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo, total

Progress = Callable[[int, int], None]


@dataclass(slots=True)
class Turn:
    """Workloads that are decided as one. The paused ones only get a preview."""

    decider: Decider | None
    paused: Sequence[WorkloadInfo] = ()
    # The targets to try first, since others must be near it.
    useful_targets: Callable[[], Mask | None] | None = None
    # The targets that they cannot leave, because the paused ones are there.
    anchors: Sequence[int] = ()

    @property
    def members(self) -> Sequence[WorkloadInfo]:
        active = self.decider.members if self.decider else ()
        return [*active, *self.paused] if self.paused else active

    def urgency(self) -> tuple[int, bool, tuple[int, int, int], bool, bool]:
        """At equal priority: what already runs, then the pods that are hardest to fit later.

        Those are the largest, and then those that depend on other pods or on volumes.
        """
        members, size, runs, among_pods, has_places = self.members, (0, 0, 0), False, False, False
        for member in members:
            runs |= bool(member.pod_sets[0].previous)
            for pod_set in member.pod_sets:
                pods = pod_set.variants[0].pods
                if pods.size > size:
                    size = pods.size
                if pods.among_pods or pods.shape.claimed_nodes:
                    among_pods |= bool(pods.among_pods)
                    has_places |= bool(pods.shape.claimed_nodes)
        return members[0].rules.spec.priority, runs, size, among_pods, has_places


def in_order(turns: Iterable[Turn], ordering: Ordering) -> list[Turn]:
    """The most urgent first. Those that attract or repel each other follow the first of them at once.

    Among those, partners come before what must be near them, and then whatever has the fewest targets to choose from.
    """
    turns = sorted(turns, key=Turn.urgency, reverse=True)
    if not ordering.circle:
        return turns
    runs: dict[object, list[Turn]] = {}
    for turn in turns:
        circle = max(ordering.circle.get(member, 0) for member in turn.members)
        runs.setdefault((circle, *turn.urgency()[:2]) if circle else id(turn), []).append(turn)
        if circle and len(turn.members) == 1 and ordering.dependants.get(turn.members[0]):
            turn.useful_targets = partial(ordering.useful_targets, turn.members[0])

    def freedom(turn: Turn) -> tuple[int, int]:
        depth = max(pod_set.depth for member in turn.members for pod_set in member.pod_sets)
        return depth, int(turn.members[0].rules.eligible.sum())

    return [turn for run in runs.values() for turn in (sorted(run, key=freedom) if len(run) > 1 else run)]


class Placer:
    """`place` takes every step in order. A drill takes only those that follow a loss."""

    def __init__(self, state: CycleState, manager: ReservationManager) -> None:
        self.state, self.ledger, self.options, self.manager = state, state.ledger, state.options, manager

    def place(
        self, turns: Sequence[Turn], pending: list[Decider], preview: Callable[[Turn], None], progress: Progress | None
    ) -> None:
        """`pending` are the deciders of those turns that have something to decide."""
        running = [decider for decider in pending if decider.was_placed]
        self.scale_down(running)
        self.grow(decider for decider in pending if isinstance(decider, Whole) and decider.daemons_only)
        self.fail_over(running)
        self.reserve()
        self.preempt(pending)
        self.grow_in_order(turns, pending, preview, progress)
        self.release(running)  # A move frees its source only after everyone has had a turn.
        self.converge(pending)
        for member in (member for decider in running for member in decider.members):
            member.charge_stragglers(grow_only=self.options.grow_only)

    def scale_down(self, deciders: Iterable[Decider]) -> None:
        """It frees its room at once."""
        for decider in deciders:
            decider.advance(growth=0)
            self.release([decider])

    def grow(self, deciders: Iterable[Decider]) -> bool:
        """Says whether anything changed."""
        changes = [decider.advance(growth=None) for decider in deciders]
        return any(changes)

    def fail_over(self, deciders: Iterable[Decider]) -> None:
        """What has lost its cluster comes before anything new."""
        for decider in (decider for decider in deciders if decider.rules.spec.failover):
            counts = total(member.counts() for member in decider.members)
            if lost := sum(max(n, 1) for t, n in counts.items() if decider.rules.evicts.get(t) == FAILED_OVER):
                decider.advance(growth=lost)

    def reserve(self) -> None:
        self.manager.take_turn()

    def preempt(self, deciders: Iterable[Decider]) -> bool:
        """Claimants take the room of the reservations that they claim."""
        changes = [self.manager.serve(decider) for decider in deciders] if self.manager.claims.claimed_by else []
        return any(changes)

    def grow_in_order(
        self, turns: Sequence[Turn], pending: list[Decider], preview: Callable[[Turn], None], progress: Progress | None
    ) -> None:
        waiting = {id(decider) for decider in pending}
        queue, is_crowd = Newcomers(self.ledger), len(pending) > 1 and self.ledger.shortcuts
        for done, turn in enumerate(turns):
            is_alone = not is_crowd or turn.useful_targets
            if turn.decider and id(turn.decider) in waiting and (is_alone or not queue.place(turn.decider)):
                queue.flush()
                if turn.useful_targets and (useful := turn.useful_targets()) is not None:
                    self._grow_among(turn.decider, useful)
                turn.decider.advance(growth=None)
            if turn.paused:
                queue.flush()
                preview(turn)
            if progress and not done % 256:
                progress(done, len(turns))
        queue.flush()

    def _grow_among(self, decider: Decider, targets: Mask) -> None:
        member = decider.members[0]
        closed, has_filters, trace = member.closed, decider.has_filters, decider.trace
        member.closed = dict.fromkeys((~targets).nonzero()[0].tolist(), Obstacle(Why.WITHOUT_DEPENDANTS)) | closed
        decider.has_filters = True
        if not decider.advance(growth=None):
            decider.trace = trace
        member.closed, decider.has_filters, decider.refused = closed, has_filters, {}

    def converge(self, pending: list[Decider]) -> None:
        """Going on until nothing changes is what makes a plan from this plan's Placements the same plan."""
        changed = bool(pending)
        while changed:
            pending = [decider for decider in pending if decider.wants_more]
            changed = self.manager.catch_up()
            changed |= self.preempt(pending)
            changed |= self.grow(pending)
            version = self.ledger.version
            self.release(pending)
            changed |= self.ledger.version != version

    def release(self, deciders: Iterable[Decider]) -> None:
        self.release_members(member for decider in deciders for member in decider.members)

    def release_members(self, members: Iterable[WorkloadInfo]) -> None:
        for member in members:
            member.release(grow_only=self.options.grow_only or self._is_leaving_a_pod(member))

    def _is_leaving_a_pod(self, info: WorkloadInfo) -> bool:
        """A pool's pod serves a replica until the next has been told, so its slot is not free within this plan."""
        pod_set, names, mailboxes = info.pod_sets[0], self.state.fleet.names, self.state.inputs.mailboxes
        return (
            bool(mailboxes)
            and any(names[target] in mailboxes for target in pod_set.previous)
            and any(count > pod_set.previous.get(target, 0) for target, count in pod_set.count.items())
        )
