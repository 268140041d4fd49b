"""The order in which records are stored, so that a slot is given up on the hub before it is taken again."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from moorage.model.api.placements import Record
from moorage.model.core import catalog
from moorage.model.core.objects import Json, Ref, dig_maps


class SlotChange(NamedTuple):
    """The shards on which a record gives up slots, and those on which it takes some."""

    frees: frozenset[str] = frozenset()
    takes: frozenset[str] = frozenset()


def slot_change(ref: Ref, old: Record | None, new: Json | None) -> SlotChange:
    if ref.type != catalog.TENANT:
        return SlotChange()
    before = Counter({entry.name: entry.replicas for entry in (old.spec.targets if old else ())})
    after = Counter({entry["name"]: int(entry["replicas"]) for entry in dig_maps(new, "/spec/targets/*")})
    return SlotChange(frozenset(before - after), frozenset(after - before))


def turns(changes: Mapping[Ref, SlotChange], failed: set[Ref]) -> Iterator[list[Ref]]:
    """Each turn may be stored at once. The caller adds to `failed`; what counted on those is added too.

    Records that wait for each other's shards go together, since no order serves them all.
    """
    waiting = dict(changes)
    while waiting:
        kept = {shard for ref in failed for shard in changes[ref].frees}
        turn = [ref for ref, change in waiting.items() if change.takes & kept]
        failed.update(turn)
        if not turn:
            freed = {shard for change in waiting.values() for shard in change.frees}
            turn = [ref for ref, change in waiting.items() if not change.takes & freed]
            turn = turn or [ref for ref, change in waiting.items() if change.frees]
            yield turn
        for ref in turn:
            del waiting[ref]
