"""A pulling member's desired state, as the hub writes it and the agent reads it. It holds the values of Secrets."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from moorage.delivery.copies import Copy, Kind
from moorage.delivery.drift import Declared
from moorage.delivery.steps import Stage, Step
from moorage.fleet.pull.parts import Document, Packed, Sections, packed
from moorage.model.core.annotations import MARKS
from moorage.model.core.objects import Json, Origin, Ref

_HEADER, _STEPS, _OBJECTS = "header", "steps", "objects"
_COMPARED = ("uid", "resourceVersion", "generation", "labels", "deletionTimestamp")


class Header(Struct, frozen=True, omit_defaults=True):
    """Without a `fleet`, the hub pushes to this member, and its agent must do nothing."""

    generation: int = 0
    fleet: str = ""
    heartbeat_seconds: float = 10
    # The kinds to list, the WorkloadKinds that users have declared, and what the hub remembers of node groups.
    kinds: tuple[Kind, ...] = ()
    workload_kinds: tuple[Json, ...] = ()
    node_groups: tuple[Json, ...] = ()
    # The run of the agent that was answering when the objects were last planned. For any other they may be outdated.
    planned_for: str = ""
    # The run of the agent for which the steps and the rest were made. No other may take them.
    session: str = ""
    # Objects to read from the API server itself, and the name under which to report that.
    probes: tuple[Ref, ...] = ()
    probe: str = ""
    # For each of the agent's questions: why the step must wait, or nothing.
    answers: dict[str, str] = {}
    staying: tuple[tuple[Ref, ...], ...] = ()

    def for_no_session(self) -> "Header":
        return replace(self, planned_for="", session="", probes=(), probe="", answers={}, staying=())


class Order(Struct, frozen=True, omit_defaults=True):
    """A Step. Of the copies it has only what tells whether they have changed, and `staying` is an index."""

    stage: Stage
    verb: str
    ref: Ref
    id: str = ""
    seen: Json | None = None
    body: Json | None = None
    needs: tuple[Ref, ...] = ()
    spread: tuple[str, ...] = ()
    keep: dict[str, int] = {}
    staying: int | None = None
    wave: int = 0
    outlives: tuple[Ref, ...] = ()
    given: tuple[Ref, Json] | None = None
    # It takes something away, so the agent asks the hub once more just before.
    is_gated: bool = False

    @classmethod
    def of(cls, step: Step) -> "Order":
        return cls(
            stage=step.stage,
            verb=step.verb,
            ref=step.ref,
            seen=_outline(step.seen) if step.seen else None,
            body=step.body,
            needs=tuple(step.needs),
            spread=step.spread,
            keep=dict(step.keep),
            wave=step.wave,
            outlives=tuple(step.outlives),
            given=(step.given.ref, _outline(step.given)) if step.given else None,
            is_gated=bool(step.awaits) or step.verb == "delete" or step.stage is Stage.SHRINK,
        )

    def step(self, there: Copy | None, staying: Sequence[Collection[Ref]]) -> Step:
        """`there` is the object as the agent sees it."""
        seen = Copy(self.ref, self.seen, Origin("")) if self.seen else None
        return Step(
            stage=self.stage,
            verb=self.verb,
            ref=self.ref,
            seen=there if seen and seen.is_like(there) else seen,
            body=self.body,
            needs=self.needs,
            spread=self.spread,
            keep=self.keep,
            staying=() if self.staying is None else staying[self.staying],
            wave=self.wave,
            outlives=self.outlives,
            given=Copy(*self.given, Origin("")) if self.given else None,
        )


def _outline(copy: Copy) -> Json:
    metadata = {key: value for key, value in copy.body["metadata"].items() if key in _COMPARED}
    marks = {key: value for key, value in copy.annotations.items() if key in MARKS}
    return {"apiVersion": copy.api_version, "metadata": metadata | {"annotations": marks}}


class Desired(NamedTuple):
    """Without `objects`, the hub has yet to plan, and the last ones stand."""

    header: Header
    orders: Sequence[Order] = ()
    objects: Mapping[Ref, Declared] | None = None


class DesiredEncoder:
    """It remembers what it has compressed."""

    def __init__(self) -> None:
        self._steps, self._objects = Sections(_STEPS), Sections(_OBJECTS)
        self._last: tuple[object, dict[str, Packed]] = None, {}

    def __call__(self, desired: Desired) -> dict[str, Packed]:
        encode, objects = msgspec.json.encode, desired.objects
        marks = {ref: (found.digest, *found[1:]) for ref, found in (objects or {}).items()}
        if objects is not None and marks != self._last[0]:
            self._last = marks, self._objects.of((ref, encode((ref, found))) for ref, found in objects.items())
        steps = self._steps.of((order.ref, encode(order)) for order in desired.orders)
        return with_header(steps | ({} if objects is None else self._last[1]), desired.header)


def with_header(document: Mapping[str, Packed], header: Header) -> dict[str, Packed]:
    return {**document, _HEADER: packed(msgspec.json.encode(header, order="sorted"))}


def objects_in(document: Document) -> dict[str, Packed]:
    return {name: document[name] for name in document.starting(_OBJECTS)}


def header_of(document: Document) -> Header:
    """Raises UnreadableError."""
    return document.decoded(_HEADER, Header)


def read_desired(document: Document) -> Desired:
    """Raises UnreadableError."""
    orders = [order for name in document.starting(_STEPS) for order in document.decoded(name, list[Order])]
    sections = [document.decoded(name, list[tuple[Ref, Declared]]) for name in document.starting(_OBJECTS)]
    return Desired(header_of(document), orders, dict(p for pairs in sections for p in pairs) if sections else None)
