"""A shard's load: its report, plus the decisions that the report does not yet reflect, each counted once.

A count does not say which decisions are in it. But what is not Moorage's lies between two bounds: the report less all
that Moorage has placed, and the report less what it placed so long before that it must be in there. Within those bounds
that share is taken to be what it was, so a decision stays counted until a report proves it to be.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from moorage.model.api.inputs import Inputs
from moorage.model.api.loads import LoadStatus
from moorage.model.api.targets import ShardSpec, Target
from moorage.model.core import catalog
from moorage.model.core.units import format_duration
from moorage.model.core.warnings import Notice, Warn


class ShardLoad(NamedTuple):
    """`doubt` says why it is not known. `settled` is the time up to which all decisions are in the report."""

    others: int | None
    doubt: str
    settled: int | None


def others_share(report: int, placed: int, settled: int, earlier: int | None) -> int:
    most = max(0, report - settled)
    return most if earlier is None else min(max(earlier, report - placed), most)


def with_loads(inputs: Inputs, now: int) -> tuple[Inputs, dict[str, ShardLoad]]:
    """Each Shard with a live load gets its `used`."""
    shards = {
        t.name: (t.spec.load.shelf_life, t) for t in inputs.targets if isinstance(t.spec, ShardSpec) and t.spec.load
    }
    if not shards:
        return inputs, {}
    cutoffs = {name: t.status.load.time - life for name, (life, t) in shards.items() if t.status.load.time is not None}
    placed, settled = Counter[str](), Counter[str]()
    for ref, record in inputs.records.items():
        for entry in record.spec.entries if ref.type == catalog.TENANT else ():
            placed[entry.name] += entry.replicas
            if (entry.since or 0) <= cutoffs.get(entry.name, 0):
                settled[entry.name] += entry.replicas
    loads = {}
    for name, (life, target) in shards.items():
        seen = target.status.load
        others = (
            seen.others
            if seen.reported is None
            else others_share(seen.reported, placed[name], settled[name], seen.others)
        )
        loads[name] = ShardLoad(others, _doubt(seen, now, life), cutoffs.get(name))

    def loaded(target: Target) -> Target:
        if target.name not in loads or not isinstance(target.spec, ShardSpec):
            return target
        # A report fills a shard, but drives nothing off it.
        used = min(loads[target.name].others or target.spec.used, max(0, target.spec.capacity - placed[target.name]))
        return structs.replace(
            target, spec=structs.replace(target.spec, used=used), is_in_doubt=bool(loads[target.name].doubt)
        )

    notices = [*inputs.notices, *_notices(loads)]
    return replace(inputs, targets=list(map(loaded, inputs.targets)), notices=notices), loads


def _doubt(seen: LoadStatus, now: int, life: int) -> str:
    if seen.reported is None or seen.time is None:
        return seen.trouble or "it has not been read"
    return (
        f"its last report is over {format_duration(life)} old" + (f": {seen.trouble}" if seen.trouble else "")
        if now - seen.time > life
        else ""
    )


def _notices(loads: dict[str, ShardLoad]) -> Iterator[Notice]:
    for name, load in loads.items():
        if load.doubt:
            yield Warn.UNKNOWN_LOAD.about(name, cause=load.doubt)
