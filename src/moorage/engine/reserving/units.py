"""One unit of a reservation: which pods it is, and how units are charged."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from moorage.engine.arrays import Ints, Mask, ints
from moorage.engine.fit.free_resources import Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import Counts, PodSet, Variant
from moorage.engine.state.workload_info import total, trial
from moorage.model.api.reservations import BUFFER_VERSION, NAMESPACE, Reservation
from moorage.model.api.reserved_units import WHOLE_NODE, Piece, is_compound, mirrored, requests_of
from moorage.model.api.targets import ClusterSpec
from moorage.model.core.errors import FieldError, InputError
from moorage.model.core.units import MAX_COUNT, amounts
from moorage.model.pods.shapes import PORT, PORT_SHARES, Shape

# For each component of a unit, how many of its pods are on each node.
Notes = Mapping[str, Spots]


def pieces_of(reservation: Reservation, state: CycleState) -> list[Piece]:
    """The largest pods first. Raises InputError."""
    spec, pieces = reservation.spec, []
    for workload in [reservation.own] if reservation.own else mirrored(reservation, state.inputs.workloads):
        prefix = "" if reservation.own else f"{workload.ref.kind}/{workload.ref.name}/"
        for component in workload.components:
            shape = state.admission.shape(component, None)
            apart = tuple(rule._replace(peers=tuple(prefix + peer for peer in rule.peers)) for rule in shape.apart)
            even = tuple(rule._replace(peers=tuple(prefix + peer for peer in rule.peers)) for rule in shape.even)
            if component.replicas:
                pieces.append(
                    Piece(
                        prefix + component.name, component.replicas, Shape(shape.requests, (), shape.needs, apart, even)
                    )
                )
    if not pieces and spec.mode != "Nodes" and spec.unit and (spec.unit.workloads or spec.unit.components):
        fault = FieldError("the unit has no pods", "Give what it names at least one replica.", "spec", "unit")
        raise InputError(reservation.manifest.problems(fault))
    if not pieces:
        requests = amounts(spec.unit.requests if spec.unit else {}) | {"pods": 1}
        pieces = [Piece("", 1, Shape(tuple(sorted(item for item in requests.items() if item[1]))))]
    pieces.sort(key=lambda piece: piece.shape.size, reverse=True)
    if spec.mode == "Nodes":
        pieces = [
            Piece("", 1, Shape(((WHOLE_NODE, PORT_SHARES), ("pods", 1)), (), pieces[0].shape.needs._replace(keys=())))
        ]

    def confined(shape: Shape) -> Shape:
        selector = tuple(sorted((dict(shape.needs.selector) | spec.node_selector).items()))
        tolerations = tuple(dict.fromkeys(shape.needs.tolerations + spec.tolerations))
        return shape._replace(needs=shape.needs._replace(selector=selector, tolerations=tolerations))

    return [piece._replace(shape=confined(piece.shape)) for piece in pieces]


def uses_buffers(reservation: Reservation, target: int, state: CycleState) -> bool:
    """Whether the target keeps its units warm with CapacityBuffers, in place of pods."""
    spec, seen = state.fleet.targets[target].spec, state.inputs.snapshots.get(state.fleet.names[target])
    is_asked = isinstance(spec, ClusterSpec) and spec.capacity_buffers and reservation.spec.mode == "Headroom"
    return is_asked and (seen is None or seen.serves(BUFFER_VERSION, "CapacityBuffer"))


def share_of(asked: Mapping[str, int], pieces: Sequence[Piece]) -> Fraction:
    """How many units these requests come to, by their dominant resource."""
    unit = requests_of((piece.shape, piece.replicas) for piece in pieces)
    weighed = [name for name in unit if name != "pods" and not name.startswith(PORT)] or ["pods"]
    return max(Fraction(asked.get(name, 0), unit[name]) for name in weighed)


class Units(PodSet):
    """Counts whole units.

    Rules among a unit's pods hold inside each unit; a unit of one pod has them with the others.
    """

    __slots__ = ("_notes", "_pieces", "_slots")

    def __init__(self, ledger: Ledger, pieces: Sequence[Piece]) -> None:
        self._pieces = [(piece, ledger.pods(piece.shape, NAMESPACE)) for piece in pieces]
        super().__init__(ledger, "", [Variant(self._pieces[0][1], 0)], {})
        self._notes: dict[str, Spots] = {piece.name: {} for piece in pieces}
        # The n-th slot holds the n-th unit of each target. Units of one pod all share the first.
        self._slots: list[list[PodSet]] = []

    @property
    def _is_compound(self) -> bool:
        return is_compound([piece for piece, _ in self._pieces])

    def _slot(self, index: int) -> list[PodSet]:
        while len(self._slots) <= index:
            siblings: dict[str, Spots] = {}
            self._slots.append(
                [PodSet(self.ledger, p.name, [Variant(pods, p.replicas)], siblings) for p, pods in self._pieces]
            )
        return self._slots[index]

    def prefer(self, notes: Notes) -> None:
        """The nodes to try first, as far as it is not on them already."""
        for name, held in self.spots_by_piece().items():
            self._notes[name] = dict(Counter(notes.get(name, {})) - Counter(held))

    def pod_sets(self) -> Iterator[PodSet]:
        return (pod_set for slot in self._slots for pod_set in slot)

    def spots_by_piece(self) -> dict[str, Spots]:
        return {piece.name: total(slot[i].spots for slot in self._slots) for i, (piece, _) in enumerate(self._pieces)}

    def step(self) -> Ints:
        step: Ints = np.sum([pods.load * piece.replicas for piece, pods in self._pieces], axis=0)
        return step

    def capacity(self, among: Mask, enough: int) -> tuple[Ints, Ints]:
        if not self._is_compound:
            self._slot(0)[0].limit = self.limit
            return self._slot(0)[0].capacity(among, enough)
        size, is_open = len(among), self.ledger.occupants > 0
        with trial(self.ledger, [self]):
            self.ensure(dict.fromkeys(among.nonzero()[0].tolist(), enough))
            room, warm = ints(size, self.charged), ints(size, self.charged)
            for index, slot in reversed(list(enumerate(self._slots))):
                added_nodes = [node for pod_set in slot for node in pod_set.spots if not is_open[node]]
                warm[self.ledger.nodes.target_of[added_nodes]] = index
        return room, warm

    def ensure(self, counts: Counts, *, dense: bool = False) -> None:
        counts = {target: min(count, self.limit.get(target, count)) for target, count in counts.items()}
        if not self._is_compound:
            self._fill(self._slot(0)[0], counts)
            self.charged = dict(self._slot(0)[0].charged)
        index = min((self.charged.get(target, 0) for target in counts), default=0)
        while self._is_compound and (
            counts := {t: n for t, n in counts.items() if n > self.charged.get(t, 0) >= index}
        ):
            slot, due = self._slot(index), [target for target in counts if self.charged.get(target, 0) == index]
            for pod_set in slot:
                self._fill(pod_set, dict.fromkeys(due, pod_set.variants[0].replicas))
            for target in due:
                if all(pod_set.charged.get(target, 0) == pod_set.variants[0].replicas for pod_set in slot):
                    self.charged[target] = index + 1
                    continue
                for pod_set in slot:
                    pod_set.trim(target, 0)
            index += 1

    def _fill(self, pod_set: PodSet, counts: Counts) -> None:
        pods, notes, ledger = pod_set.variants[0].pods, self._notes[pod_set.name], self.ledger
        if notes:
            nodes = np.array(sorted(notes, key=lambda node: (-notes[node], node)), np.int64)
            room = ledger.holds(pods, nodes) * ledger.fit(pods).allowed[nodes]
            most = 1 if self._is_compound and pods.among_pods else MAX_COUNT
            for node, fits, target in zip(
                nodes.tolist(), room.tolist(), ledger.nodes.target_of[nodes].tolist(), strict=True
            ):
                if (taken := min(notes[node], fits, most, counts.get(target, 0) - pod_set.charged.get(target, 0))) > 0:
                    pod_set.add(pods, {node: taken}, {target: taken})
                    notes[node] -= taken
        pod_set.ensure(counts)

    def trim(self, target: int, keep: int) -> None:
        for slot in self._slots[keep:] if self._is_compound else self._slots:
            for pod_set in slot:
                pod_set.trim(target, 0 if self._is_compound else keep)
        self.charged[target] = min(self.charged.get(target, 0), keep)

    def save(self) -> Any:
        notes = {name: dict(spots) for name, spots in self._notes.items()}
        return (
            dict(self.count),
            dict(self.charged),
            notes,
            [[pod_set.save() for pod_set in slot] for slot in self._slots],
        )

    def restore(self, saved: Any) -> None:
        self.count, self.charged, self._notes, slots = saved
        del self._slots[len(slots) :]
        for slot, states in zip(self._slots, slots, strict=True):
            for pod_set, saved in zip(slot, states, strict=True):
                pod_set.restore(saved)
