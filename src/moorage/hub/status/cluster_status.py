"""A Cluster's status: whether it answers, which kinds it does not list, and what is left on it."""

from collections.abc import Sequence

from moorage.delivery.change_sets import ChangeSet
from moorage.engine.result.plan import Placement
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.node_groups import KEY, NodeGroups
from moorage.hub.cache.placements import Placements
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.status.placement_status import Event, Told, conditions
from moorage.hub.status.writer import Report
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json, Manifest, Ref, dig_all
from moorage.model.core.units import format_time


class ClusterReports:
    def __init__(self, placements: Placements, registry: ClusterRegistry, node_groups: NodeGroups) -> None:
        self._placements, self._registry, self._node_groups = placements, registry, node_groups
        self._left: dict[str, Json] = {}
        self._in_use: set[str] | None = None

    def take_leftovers(self, placements: Sequence[Placement], found: ChangeSet) -> None:
        """What runs on each cluster and is in no other status."""
        orphans: dict[str, list[Ref]] = {}
        for placement in placements:
            for name in placement.targets if not self._placements.entry(placement.workload) else ():
                orphans.setdefault(name, []).append(placement.workload)
        self._in_use = {name for p in placements for name in (*p.targets, *p.retiring)}
        self._in_use.update(name for name, steps in found.steps.items() if any(step.leader for step in steps))
        self._in_use.update(name for ref in found.moves for name in found.moves[ref].sources)
        self._left = {
            name: {
                key: listed([str(ref) for ref in sorted(refs)], most=20)
                for key, refs in (("orphans", orphans.get(name)), ("leftovers", found.leftovers.get(name)))
                if refs
            }
            for name in found.steps
        }

    def report(self, entry: Entry, told: list[Told], generation: int | None, now: int) -> Report | None:
        connection, earlier = self._registry.connections.get(entry.manifest.ref.name), entry.status
        # One failed probe is no outage.
        if not (connection and connection.tried.is_set()) or (connection.failing_since and not connection.down_since):
            return None
        reason = "Ready" if not connection.trouble else "Unreachable" if connection.down_since else "Misconfigured"
        reason = "HubCutOff" if connection.down_since and self._registry.is_cut_off else reason
        unknown = "; ".join(found.reason for _, found in sorted(connection.unknown.items()))[:2000]
        listing: Told = ("Listed", not unknown, "KindsUnknown" if unknown else "Listed", unknown)
        told = [
            ("Ready", not connection.trouble, reason, connection.trouble),
            *told,
            *([] if connection.trouble else [listing]),
        ]
        status: Json = earlier | {"conditions": conditions(earlier, now, *told)}
        if (left := self._left.get(connection.name)) is not None:
            status = {key: value for key, value in status.items() if key not in ("orphans", "leftovers")} | left
        if (groups := self._node_groups.shown(connection.name)) is not None and (groups or KEY in status):
            status[KEY] = groups
        if self._in_use is not None:
            status["scheduling"] = _scheduling(entry.manifest, is_in_use=connection.name in self._in_use)
        if generation:
            status["observedGeneration"] = generation
        if connection.down_since:
            status["conditions"][0]["lastTransitionTime"] = format_time(connection.down_since)
        if (member := connection.member) and member.uid == connection.uid:  # A new UID may be another Cluster's.
            held = member.kinds.intersection(ref.type for ref in member.own)
            kinds = {f"{kind}.{group}".rstrip(".") for group, kind in held} | set(earlier.get("kinds", ()))
            status |= {"uid": member.uid, "nodes": member.node_count, "kinds": sorted(kinds)}
        was = next((c.get("reason") for c in earlier.get("conditions", ()) if c.get("type") == "Ready"), "Ready")
        events: list[tuple[Manifest, Event]] = [
            (entry.manifest, Event(reason, connection.trouble or "It answers again", bool(connection.trouble)))
        ]
        return entry, status, events if reason != was else []


def _scheduling(cluster: Manifest, *, is_in_use: bool) -> str:
    effects = list(dig_all(cluster.body, "/spec/taints/*/effect"))
    if "NoExecute" in effects:
        return "Draining" if is_in_use else "Drained"
    return "Cordoned" if "NoSchedule" in effects or "deletionTimestamp" in cluster.body["metadata"] else "Open"
