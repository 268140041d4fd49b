"""Works out the statuses of Shards and ShardPools, from which the next plan and the next leader start.

They also carry the count of others' slots from one leader to the next.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from moorage.engine.cycle.pool_sizes import pool_size
from moorage.engine.decision import Decision
from moorage.model.api.inputs import Inputs
from moorage.model.api.placements import Record
from moorage.model.api.shard_pools import POOL, StatefulSetRef
from moorage.model.api.targets import ShardSpec, Target
from moorage.model.core.objects import GROUP, HOME, Json, Ref
from moorage.model.core.units import format_time
from moorage.model.core.warnings import Warn
from moorage.model.pods.shapes import SLOTS
from moorage.sources.pool_shards import PodShards


class ShardOutcome(NamedTuple):
    statuses: Mapping[Ref, Json]
    sizes: Mapping[StatefulSetRef, tuple[int, int]]


def is_pin(ref: Ref) -> bool:
    """A pin is the record of one kcp workspace's shard. It lasts until the shard's report must have it."""
    return ref.namespace == HOME


def without_folded_pins(inputs: Inputs) -> dict[Ref, Record]:
    through = {name: load.through or 0 for pool in inputs.pools for name, load in pool.status.loads.items()}
    return {
        ref: record
        for ref, record in inputs.records.items()
        if not is_pin(ref) or any((entry.since or 0) > through.get(entry.name, 0) for entry in record.spec.targets)
    }


def shard_outcome(decision: Decision, records: Mapping[Ref, Json], of_pods: Mapping[str, PodShards]) -> ShardOutcome:
    resolver, statuses, sizes = decision.resolver, dict[Ref, Json](), {}
    used = {usage.target: usage.after[SLOTS].used for usage in decision.plan.usage if SLOTS in usage.after}
    loads = _loads(decision)
    for target in resolver.inputs.targets:
        if target.is_shard:
            load = {"load": loads[target.name]} if target.name in loads else {}
            statuses[Ref("", target.name, "Shard", GROUP)] = {"used": used.get(target.name, 0), **load}
    in_use = {
        entry["name"]
        for body in records.values()
        for field in ("targets", "retiring")
        for entry in body["spec"].get(field, ())
    }
    for pool in resolver.inputs.pools:
        shards = [target for target in resolver.inputs.targets if target.labels.get(POOL) == pool.name]
        troubles = [n.message for n in decision.warnings_about(pool.manifest.ref) if n.reason is Warn.POOL_UNREADABLE]
        status: Json = {
            "shards": sum(not shard.spec.taints for shard in shards),
            "used": sum(used.get(shard.name, 0) for shard in shards),
            "loads": {shard.name: loads[shard.name] for shard in shards if shard.name in loads}
            or (pool.manifest.body.get("status") or {}).get("loads"),
            "slots": {shard.name: f"{used.get(shard.name, 0)}/{_capacity(shard)}" for shard in shards} or None,
            "trouble": next(iter(troubles), None),
        }
        if (scale := pool.spec.autoscale) and (pods := pool.spec.stateful_set) and (found := of_pods.get(pool.name)):
            size = pool_size(pool, scale, found.pods, found.zones, decision, in_use)
            sizes[pods] = len(found.pods), size.replicas
            status |= {
                "slackSince": size.slack_since and format_time(size.slack_since),
                "compactingTo": size.compacting_to,
            }
        statuses[pool.manifest.ref] = {key: value for key, value in status.items() if value is not None}
    return ShardOutcome(statuses, sizes)


def _capacity(shard: Target) -> int:
    return shard.spec.capacity if isinstance(shard.spec, ShardSpec) else 0


def _loads(decision: Decision) -> dict[str, Json]:
    """Pins that a report has had time to show are folded into the others, in the same write that says so."""
    resolver, folded, newest = decision.resolver, Counter[str](), dict[str, int]()
    for entry in (
        entry for ref, record in resolver.inputs.records.items() if is_pin(ref) for entry in record.spec.targets
    ):
        if (
            (load := decision.loads.get(entry.name))
            and not load.doubt
            and (since := entry.since or 0) <= (load.settled or 0)
        ):
            folded[entry.name] += entry.replicas
            newest[entry.name] = max(newest.get(entry.name, 0), int(since))
    found = {}
    for name, load in decision.loads.items():
        seen = resolver.targets[name].status.load
        through = newest.get(name, seen.through)
        others = None if load.others is None else load.others + folded[name]
        fields = {
            "reported": seen.reported,
            # While readings succeed, the report is as new as the last probe, and its time would only cause writes.
            "time": format_time(seen.time) if seen.trouble and seen.time else None,
            "others": others,
            "doubt": load.doubt or None,
            "through": through and format_time(through),
        }
        found[name] = {key: value for key, value in fields.items() if value is not None}
    return found
