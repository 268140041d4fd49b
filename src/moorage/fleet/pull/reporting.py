"""The agent's report: made anew when something has changed, and written only if it differs."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from moorage.delivery.copies import Copy
from moorage.fleet.observe.contact import snapshot
from moorage.fleet.observe.member import Member
from moorage.fleet.pull.parts import Packed, Parts, Sections, packed
from moorage.fleet.pull.report import COPIES, LONGEST_TEXT, SERVED, SNAPSHOT, STATUS, Served, Status, encoded_copy
from moorage.model.api.node_groups import ObservedGroup
from moorage.model.api.snapshots import scale_key
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Json, Ref

# A Snapshot is made at most this often, and takes at most a tenth of the time. Some of it changes with time alone.
_SHORTEST_PAUSE, _PACE, _LONGEST_PAUSE = 1.0, 10, 60.0
_FAILURES_PER_OWNER = 10


class Reporter:
    def __init__(self, member: Member, parts: Parts, now: Callable[[], float]) -> None:
        self._member, self._parts, self._now = member, parts, now
        self._clock = asyncio.get_running_loop().time
        self._sequence = 0
        self._last: dict[str, Packed] = {}
        self._copies, self._encoded = Sections(COPIES), dict[Ref, tuple[Copy, bytes]]()
        self._snapshot: dict[str, Packed] = {}
        self._node_groups: Sequence[ObservedGroup] | None = None
        self._earliest = self.snapshot_due = 0.0

    @property
    def newest(self) -> int:
        """The number of the report without which the hub is not up to date."""
        return self._sequence if self._last else self._sequence + 1

    def outdate(self) -> None:
        """After a time without contact, what was reported before proves nothing."""
        self._last = {}

    def facts_changed(self) -> bool:
        """Whether the next Snapshot is due sooner for that."""
        was_due, self.snapshot_due = self.snapshot_due, self._earliest
        return was_due > self._earliest

    async def report(self, status: Status, remembered: Sequence[Json]) -> None:
        """`remembered` is what the hub knows of node groups. Raises KubeError."""
        member = self._member
        if member.is_current and self._clock() >= self.snapshot_due:
            self._take_snapshot(remembered)
        served = packed(msgspec.json.encode(Served.of(member.served)))
        document, status = {SERVED: served} | self._snapshot | self._copy_sections(), self._observed(status)
        if _with_status(document, status, self._sequence) != self._last:
            self._sequence += 1
            self._last = _with_status(document, status, self._sequence)
        if not self._parts.holds(self._last):
            await self._parts.write(self._last)

    def _take_snapshot(self, remembered: Sequence[Json]) -> None:
        started = self._clock()
        if self._node_groups is None:
            self._node_groups = ()
            with suppress(FieldError, InvalidFieldsError):
                self._node_groups = decode(tuple[ObservedGroup, ...], remembered)
        spec = snapshot(self._member, int(self._now()), self._node_groups)["spec"]
        self._node_groups = decode(tuple[ObservedGroup, ...], spec.get("nodeGroups", ()))
        del spec["time"]  # It is as fresh as the last heartbeat.
        self._snapshot = {SNAPSHOT: packed(msgspec.json.encode(spec))}
        self._earliest = self._clock() + max(_SHORTEST_PAUSE, _PACE * (self._clock() - started))
        self.snapshot_due = max(self._earliest, self._clock() + _LONGEST_PAUSE)

    def _copy_sections(self) -> dict[str, Packed]:
        earlier, copies = self._encoded, self._member.foreign | self._member.own
        self._encoded = {
            ref: earlier[ref] if ref in earlier and earlier[ref][0] is copy else (copy, encoded_copy(copy))
            for ref, copy in copies.items()
        }
        return self._copies.of((ref, text) for ref, (_, text) in self._encoded.items())

    def _observed(self, status: Status) -> Status:
        member = self._member
        failing = ((key, member.observer.failures(key)) for key in map(scale_key, sorted(member.own)))
        return replace(
            status,
            trouble=str(member.trouble or "")[:LONGEST_TEXT],
            kinds=tuple(sorted(member.kinds)),
            tracked=tuple(sorted(member.tracked)),
            listed=tuple(sorted(filter(member.is_listed, member.tracked))),
            unknown=tuple(sorted(member.unknown.items())),
            failures={
                key: tuple(sorted(found, key=lambda one: (-one.restarts, -one.created, one.pod))[:_FAILURES_PER_OWNER])
                for key, found in failing
                if found
            },
        )


def _with_status(document: dict[str, Packed], status: Status, sequence: int) -> dict[str, Packed]:
    return document | {STATUS: packed(msgspec.json.encode(replace(status, sequence=sequence), order="sorted"))}
