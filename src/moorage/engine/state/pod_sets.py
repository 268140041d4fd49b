"""The working state of one component of a workload: its counts, and the nodes that it is charged on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, in_turn, ints, level_out
from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.packing import choose_nodes, room_for
from moorage.model.core.selectors import Labels
from moorage.model.core.units import MAX_COUNT

Counts = dict[int, int]


class Variant(NamedTuple):
    """The pods as some targets get them. The first variant serves all targets that no later one claims."""

    pods: Pods
    replicas: int
    targets: Mask | None = None


class PodSet:
    """`count` is what the plan puts on each target. `charged` is what the ledger holds for it there, on `spots`.

    They differ while replicas are on their way out, and where placed replicas have no room. A target on which pods
    are seen to find no node, or from which they fail over, has a `limit`.
    """

    __slots__ = (
        "charged",
        "count",
        "depth",
        "labels",
        "ledger",
        "limit",
        "name",
        "previous",
        "retiring",
        "siblings",
        "spots",
        "variants",
    )

    def __init__(self, ledger: Ledger, name: str, variants: list[Variant], siblings: dict[str, Spots]) -> None:
        self.ledger, self.name, self.variants, self.siblings = ledger, name, variants, siblings
        self.count: Counts = {}
        self.previous: Counts = {}
        self.retiring: Counts = {}
        self.charged: Counts = {}
        self.limit: Counts = {}
        self.labels: Labels = {}
        self.spots: Spots = {}
        # How long the chain of pods is that must be there first, by its pod affinity.
        self.depth = 0
        siblings[name] = self.spots

    def precedence(self) -> tuple[object, ...]:
        """Daemons first, as they take from every node. Then partners, and the largest pods: the hardest to fit."""
        return isinstance(self, DaemonPodSet), -self.depth, self.variants[0].pods.size

    def at(self, target: int) -> Variant:
        for variant in self.variants[1:]:
            if variant.targets is not None and variant.targets[target]:
                return variant
        return self.variants[0]

    def capacity(self, among: Mask, enough: int) -> tuple[Ints, Ints]:
        """How many each target could hold, those it has included, in all and without a new node. Not to be kept."""
        room, warm = room_for(self.ledger, self.variants[0].pods, self.siblings, among, enough)
        for pods, _, targets in self.variants[1:]:
            assert targets is not None
            other_room, other_warm = room_for(self.ledger, pods, self.siblings, among & targets, enough)
            room, warm = np.where(targets, other_room, room), np.where(targets, other_warm, warm)
        if not (self.charged or self.limit):
            return room, warm
        own = ints(len(room), self.charged)
        room, warm = room + own, warm + own
        for target, limit in self.limit.items():
            room[target], warm[target] = min(room[target], limit), min(warm[target], limit)
        return room, warm

    def per_new_node(self, capacity: Ints, warm: Ints) -> Ints:
        """How many replicas a new node holds, on average."""
        addable = self.ledger.fit(self.variants[0].pods).addable
        per_node: Ints = np.maximum((capacity - warm) // np.maximum(addable, 1), 1)
        return per_node

    def step(self) -> Ints:
        """What one replica adds to a target's load."""
        step = self.variants[0].pods.load
        for pods, _, targets in self.variants[1:]:
            step = np.where(targets, pods.load, step)  # type: ignore[arg-type]
        return step

    def own_load(self) -> Ints:
        return self.step() * ints(self.ledger.fleet.size, self.charged)

    def ensure(self, counts: Counts, *, dense: bool = False) -> None:
        """Charges up to these counts, as far as there is room."""
        charged = self.charged
        wants = counts = {t: min(n, self.limit.get(t, n)) for t, n in counts.items()} if self.limit else counts
        if charged or not all(counts.values()):
            wants = {t: n - charged.get(t, 0) for t, n in counts.items() if n > charged.get(t, 0)}
        for variant in self.variants if wants else ():
            mine = wants if len(self.variants) == 1 else {t: n for t, n in wants.items() if self.at(t) is variant}
            if mine:
                self._place(variant.pods, mine, dense=dense)

    def _place(self, pods: Pods, wants: Counts, *, dense: bool) -> None:
        if not dense and (nodes := self.ledger.deal(pods, wants)):
            self._note(dict.fromkeys(nodes, 1), wants)
        else:
            self.add(pods, *choose_nodes(self.ledger, pods, wants, self.siblings, dense=dense))

    def _charge(self, pods: Pods, spots: Spots, sign: int) -> None:
        self.ledger.charge(pods, spots, sign=sign)

    def add(self, pods: Pods, spots: Spots, per_target: Counts) -> None:
        self._charge(pods, spots, 1)
        self._note(spots, per_target)

    def _note(self, spots: Spots, per_target: Counts) -> None:
        for held, more in ((self.spots, spots), (self.charged, per_target)):
            held.update({key: held.get(key, 0) + amount for key, amount in more.items()} if held else more)

    def spots_on(self, target: int) -> Spots:
        nodes = self.ledger.nodes.of(target)
        return {node: count for node, count in self.spots.items() if nodes.start <= node < nodes.stop}

    def trim(self, target: int, keep: int) -> None:
        """Releases all but `keep`. New nodes are emptied first; then, as a ReplicaSet does, the most crowded."""
        if self.charged.get(target, 0) > keep:
            self._release(target, self._leaving(self.spots_on(target), keep), keep)

    def vacate(self, target: int, spots: Spots) -> None:
        """Releases the pods on exactly these nodes of one target."""
        self._release(target, spots, self.charged[target] - sum(spots.values()))

    def _leaving(self, spots: Spots, keep: int) -> Spots:
        if (excess := sum(spots.values()) - keep) <= 0:
            return {}
        if not keep or len(spots) == 1:
            return dict.fromkeys(spots, excess) if keep else spots
        nodes = np.array(sorted(spots, reverse=True), np.int64)
        counts = np.array([spots[node] for node in nodes.tolist()], np.int64)
        exists = self.ledger.nodes.existing[nodes]
        shape = self.variants[0].pods.shape
        gone = in_turn(counts * ~exists, 0 if shape.even else excess)
        gone += level_out(gone - counts, counts - gone, excess - int(gone.sum()), nodes)
        return {node: count for node, count in zip(nodes.tolist(), gone.tolist(), strict=True) if count}

    def _release(self, target: int, spots: Spots, keep: int) -> None:
        self._charge(self.at(target).pods, spots, -1)
        for node, count in spots.items():
            self.spots[node] -= count
            if not self.spots[node]:
                del self.spots[node]
        self.charged[target] = keep

    def release_all(self) -> None:
        if len(self.variants) == 1 and self.spots:
            self._charge(self.variants[0].pods, self.spots, -1)
            self.spots.clear()
            self.charged = dict.fromkeys(self.charged, 0)
        for target in list(self.charged):
            self.trim(target, 0)

    def forget(self, target: int) -> None:
        """For a target that is lost whole in a trial. The ledger stays charged, since nobody can use that room."""
        for node in self.spots_on(target):
            del self.spots[node]
        self.charged[target] = 0

    def evict(self, nodes: Mask) -> Counts:
        """Releases what is on these nodes, and says how many that were on each target."""
        lost: dict[int, Spots] = {}
        for node, count in self.spots.items():
            if nodes[node]:
                lost.setdefault(int(self.ledger.nodes.target_of[node]), {})[node] = count
        for target, spots in lost.items():
            self.vacate(target, spots)
        return {target: sum(spots.values()) for target, spots in lost.items()}

    def save(self) -> tuple[Counts, Counts, Spots]:
        return self.count.copy(), self.charged.copy(), self.spots.copy()

    def restore(self, saved: tuple[Counts, Counts, Spots]) -> None:
        self.count, self.charged = saved[0], saved[1]
        self.spots.clear()
        self.spots.update(saved[2])


class DaemonPodSet(PodSet):
    """One pod on every node that suits it, added or not. It adds no node, and counts as one replica per target."""

    __slots__ = ()

    def capacity(self, among: Mask, enough: int) -> tuple[Ints, Ints]:
        unlimited = np.full(len(among), UNLIMITED, np.int64)
        return unlimited, unlimited

    def own_load(self) -> Ints:
        nodes = self.ledger.nodes.target_of[list(self.spots)]
        return self.step() * np.bincount(nodes, minlength=self.ledger.fleet.size)

    def _place(self, pods: Pods, wants: Counts, *, dense: bool) -> None:
        ledger, taken = self.ledger, dict.fromkeys(wants, 1)
        suited = ledger.fit(pods).allowed & np.isin(ledger.nodes.target_of, list(taken))
        # A pod that is too large for the empty node never starts there, and so takes nothing from it.
        suited &= (ledger.empty[pods.rows] >= pods.amounts).all(axis=0)
        self.add(pods, dict.fromkeys(suited.nonzero()[0].tolist(), 1), taken)

    def _charge(self, pods: Pods, spots: Spots, sign: int) -> None:
        self.ledger.charge(pods, spots, sign=sign, adds_nodes=False)

    def _leaving(self, spots: Spots, keep: int) -> Spots:
        return spots

    def nodes_without_room(self, target: int) -> int:
        """Open nodes that suit the daemon but that it does not fit."""
        ledger, pods, here = self.ledger, self.at(target).pods, self.ledger.nodes.of(target)
        fits = np.zeros(ledger.nodes.size, np.bool_)
        fits[list(self.spots_on(target))] = True
        fits = fits[here] & (ledger.free[:, here][pods.rows] >= 0).all(axis=0)
        return int((ledger.fit(pods).allowed[here] & (ledger.occupants[here] > 0) & ~fits).sum())


class GatedPodSet(PodSet):
    """Pods that wait behind a scheduling gate, or for their Job to be resumed. They take no node.

    They go only where some node could hold one, since they are meant to run in the end.
    """

    __slots__ = ()

    def _room(self, pods: Pods) -> Ints:
        ledger = self.ledger
        suited = ledger.fit(pods).allowed & (ledger.empty[pods.rows] >= pods.amounts).all(axis=0)
        room = np.where(np.bincount(ledger.nodes.target_of[suited], minlength=ledger.fleet.size), MAX_COUNT, 0)
        for limit in pods.cluster_limits:
            room = np.minimum(room, limit.capacity())
        return room

    def capacity(self, among: Mask, enough: int) -> tuple[Ints, Ints]:
        room = self._room(self.variants[0].pods)
        for pods, _, targets in self.variants[1:]:
            room = np.where(targets, self._room(pods), room)  # type: ignore[arg-type]
        room = room + ints(len(room), self.charged)
        return room, room

    def own_load(self) -> Ints:
        return np.zeros_like(self.ledger.used)

    def _place(self, pods: Pods, wants: Counts, *, dense: bool) -> None:
        room = self._room(pods)
        taken = {target: min(count, int(room[target])) for target, count in wants.items()}
        for target, count in taken.items():
            self.ledger.charge_quota(pods, target, count)
        self._note({}, taken)

    def _release(self, target: int, spots: Spots, keep: int) -> None:
        self.ledger.charge_quota(self.at(target).pods, target, keep - self.charged[target])
        self.charged[target] = keep


def release_all(pod_sets: Iterable[PodSet]) -> None:
    for pod_set in pod_sets:
        pod_set.release_all()
