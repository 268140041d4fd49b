"""The Shards of a pool, from what was read of its StatefulSet or of kcp."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from moorage.model.api.loads import IndexSource, Load
from moorage.model.api.shard_pools import POOL, Mailbox, PoolPod, ShardPool, StatefulSetRef
from moorage.model.api.snapshots import STUCK_SECONDS
from moorage.model.api.targets import ZONE, ShardSpec, Target, TargetStatus
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Json, Ref, dig, dig_maps
from moorage.model.core.selectors import Taint
from moorage.model.core.units import MAX_COUNT, parse_quantity
from moorage.model.pods.shapes import HOSTNAME
from moorage.sources.node_facts import NodeFact
from moorage.sources.observation import Facts

KCP_VERSION = "core.kcp.io/v1alpha1"
_CORDON = "experimental.core.kcp.io/unschedulable"
_FAULTS = {f"node.kubernetes.io/{why}" for why in ("unschedulable", "not-ready", "unreachable")}


class PodShards(NamedTuple):
    """`pods` are the ordinals that the StatefulSet is set to. The shards also have those that records still name."""

    shards: list[Target]
    mailboxes: dict[str, Mailbox]
    pods: list[PoolPod]
    zones: int


def pod_shards(
    pool: ShardPool, pods_of: StatefulSetRef, facts: Facts, recorded: Collection[str], now: int
) -> PodShards | None:
    """None if there is no such StatefulSet."""
    if (controller := facts.get("StatefulSet", {}).get((pods_of.namespace, pods_of.name))) is None:
        return None
    size, nodes = controller.replicas or 0, facts["Node"]
    beyond = (re.fullmatch(f"{re.escape(pods_of.name)}-([0-9]{{1,9}})", name) for name in recorded)
    zones = {dict(node.labels).get(ZONE) for node in nodes.values() if _is_sound(node)} - {None}
    found = PodShards([], {}, [], len(zones))
    for ordinal in sorted({*range(size), *(int(match[1]) for match in beyond if match)}):
        name = f"{pods_of.name}-{ordinal}"
        pod = facts["Pod"].get((pods_of.namespace, name))
        node = nodes.get(("", pod.node)) if pod and not pod.is_leaving else None
        is_usable = bool(node and _is_sound(node))
        is_stuck = bool(pod and pod.refused_since and now - pod.refused_since > STUCK_SECONDS)
        labels = {POOL: pool.name} | (
            {HOSTNAME: node.name} | {k: v for k, v in node.labels if k in (ZONE, HOSTNAME)} if node else {}
        )
        is_leaving = ordinal >= min(size, size if pool.status.compacting_to is None else pool.status.compacting_to)
        why = "moorage.dev/compacting" if is_leaving else "" if is_usable else "moorage.dev/unavailable"
        taints = (Taint(key=why, effect="NoExecute"),) if why else ()
        found.shards.append(Target(name=name, labels=labels, spec=ShardSpec(pool.spec.capacity, taints=taints)))
        found.mailboxes[name] = Mailbox(pods_of.cluster, Ref(pods_of.namespace, name, "ConfigMap", ""))
        if ordinal < size:
            found.pods.append(PoolPod(name, labels.get(ZONE, ""), is_usable, not (node or is_stuck)))
    return found


def _is_sound(node: NodeFact) -> bool:
    return not any(
        taint["key"] in _FAULTS and taint["effect"] != "PreferNoSchedule" for taint in map(dict, node.taints)
    )


def kcp_shards(pool: ShardPool, bodies: Iterable[Json]) -> list[Target]:
    """A cordoned shard keeps its workspaces. kcp's hard limit is the capacity, where it is below the pool's."""
    shards = []
    stale_after = pool.spec.kcp.stale_after if pool.spec.kcp else None
    load = Load(index=IndexSource(KCP_VERSION, "LogicalCluster"), stale_after=stale_after)
    for body in bodies:
        metadata = body["metadata"]
        name, capacity = metadata["name"], min(pool.spec.capacity, _limit(body, "hard") or MAX_COUNT)
        refuses = any(
            c.get("type") == "Schedulable" and c.get("status") == "False"
            for c in dig_maps(body, "/status/conditions/*")
        )
        is_cordoned = refuses or _CORDON in (metadata.get("annotations") or {})
        taints = (Taint(key=_CORDON, effect="NoSchedule"),) if is_cordoned else ()
        spec = ShardSpec(capacity, min(_limit(body, "soft") or capacity, capacity), taints=taints, load=load)
        labels = (metadata.get("labels") or {}) | {"name": name, POOL: pool.name}
        status = TargetStatus(load=pool.status.loads[name]) if name in pool.status.loads else TargetStatus()
        shards.append(Target(name=name, labels=labels, spec=spec, status=status))
    return shards


def _limit(shard: Json, kind: str) -> int:
    """Absent, zero or negative: there is none."""
    with suppress(FieldError):
        return parse_quantity(dig(shard, f"/spec/resourceLimits/{kind}/workspaces")) // 1000
    return 0
