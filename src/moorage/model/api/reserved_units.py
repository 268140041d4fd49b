"""The pods that make up one unit of a reservation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from moorage.model.api.reservations import Reservation
from moorage.model.core.errors import FieldError, InputError
from moorage.model.core.objects import Ref
from moorage.model.pods.shapes import PORT, Shape
from moorage.model.workloads.workload import Workload

# Every Nodes reservation asks for all of this on each of its nodes, so that they add up.
WHOLE_NODE = f"{PORT}node"


class Piece(NamedTuple):
    name: str
    replicas: int
    shape: Shape


def mirrored(reservation: Reservation, workloads: Mapping[Ref, Workload]) -> list[Workload]:
    """Raises InputError."""
    found: dict[Ref, Workload] = {}
    for index, selector in enumerate(reservation.spec.unit.workloads if reservation.spec.unit else ()):
        near = (w for ref, w in workloads.items() if ref.namespace == reservation.ref.namespace and not w.is_daemon)
        if not (matching := {w.ref: w for w in near if selector.matches(w.manifest) and w.ref.kind != "Tenant"}):
            fault = FieldError(
                "no workload in its namespace matches", "Add it to the inputs.", "spec", "unit", "workloads", index
            )
            raise InputError(reservation.manifest.problems(fault))
        found |= matching
    return list(found.values())


def requests_of(pods: Iterable[tuple[Shape, int]]) -> Counter[str]:
    summed = Counter[str]()
    for shape, count in pods:
        summed.update({name: amount * count for name, amount in shape.requests})
    return summed


def is_compound(pieces: Sequence[Piece]) -> bool:
    return sum(piece.replicas for piece in pieces) > 1
