"""The fleet's nodes as pools: those that are there, and those that autoscalers may add."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, cycle, islice

from moorage.engine.fit.daemons import Daemons
from moorage.engine.fit.node_groups import DECLARED, Group, groups_of
from moorage.engine.fit.pools import Pool, declared_pools, growth_order, usable
from moorage.engine.result.plan import NodeGroupState
from moorage.model.api.node_groups import NodeTemplate, Timing
from moorage.model.api.snapshots import PodGroup, SnapshotSpec
from moorage.model.api.targets import ZONE, ClusterLimits, ShardSpec, Target
from moorage.model.core.errors import listed
from moorage.model.core.units import amounts
from moorage.model.core.warnings import Notice, Warn
from moorage.model.pods.shapes import PORT, SLOTS

# The ledger has a column for each node that may come, so a ceiling that nobody declared counts only so far.
_MOST_NEW_NODES = 1_000
_MOST_IN_THE_FLEET = 1_000_000
# Past so many groups, a cluster divides its share of those further, and takes no more from the other clusters.
_MOST_SHARES = 50


class Growth:
    """`pools` are in the order of their targets. `states` tell of the observed clusters' groups, by target."""

    def __init__(
        self,
        targets: Sequence[Target],
        snapshots: Mapping[str, SnapshotSpec],
        foreign: Mapping[str, Sequence[PodGroup]],
    ) -> None:
        self.pools: list[Pool] = []
        self.states: dict[int, list[NodeGroupState]] = {}
        self.notices: list[Notice] = []
        groups = {t.name: groups_of(t, snapshots[t.name]) for t in targets if t.name in snapshots}
        discovered = {name: sum(g.source not in ("", DECLARED) for g in found) for name, found in groups.items()}
        shares = sum(min(found, _MOST_SHARES) for found in discovered.values())
        self.limits: dict[int, ClusterLimits] = {}
        for number, target in enumerate(targets):
            seen = snapshots[target.name].limits if target.name in snapshots else None
            if not isinstance(target.spec, ShardSpec) and (limits := target.spec.limits or seen):
                self.limits[number] = limits
            if isinstance(target.spec, ShardSpec):
                self.pools.append(Pool(number, "shard", 1, 1, {SLOTS: target.spec.capacity}, target.labels))
            elif target.name in groups:
                own = max(1, discovered[target.name])
                self._most = min(_MOST_NEW_NODES, _MOST_IN_THE_FLEET * min(own, _MOST_SHARES) // max(1, shares) // own)
                self._add_observed(number, target, snapshots[target.name], groups[target.name], foreign[target.name])
            else:
                self.pools += declared_pools(number, target, target.spec.node_groups)

    def _add_observed(
        self, number: int, target: Target, snapshot: SnapshotSpec, groups: Sequence[Group], foreign: Sequence[PodGroup]
    ) -> None:
        group_of = {id(like): group for group in groups for like in group.members}
        for like in (like for like in snapshot.nodes if like.names):
            group, size = group_of[id(like)], len(like.names)
            offered = amounts(like.allocatable)
            self.pools.append(
                Pool(number, group.name, size, size, offered, like.labels, like.taints, _cost(group), like.names)
            )
        daemons = Daemons(foreign, snapshot.nodes) if any(group.source for group in groups) else None
        serials: dict[str, Iterator[int]] = {}
        coming: list[Pool] = []
        for group in groups:
            if differing := list(group.contradictions()):
                self.notices.append(
                    Warn.NODE_GROUP_DIFFERS.about(target.name, group=group.name, differences=listed(differing))
                )
            if group.source and daemons:
                templates = group.templates(target)
                coming += self._new_pools(number, group, templates, daemons, serials.setdefault(group.name, count()))
                self.states.setdefault(number, []).append(_state(target.name, group, templates))
        self.pools += sorted(coming, key=lambda pool: growth_order(pool.usable, pool.hourly_cost))
        if unknown := [state.name for state in self.states.get(number, ()) if state.may_add_unknown_nodes]:
            self.notices.append(Warn.UNKNOWN_NODE_SHAPE.about(target.name, groups=listed(unknown)))

    def _new_pools(
        self, number: int, group: Group, templates: Sequence[NodeTemplate], daemons: Daemons, serial: Iterator[int]
    ) -> Iterator[Pool]:
        """One for each size in each zone, the small sizes first. Those without room are kept for a drill's remedy."""
        rounds = max((len(template.zones) or 1 for template in templates), default=0)
        places = [
            (t, zone) for turn in range(rounds) for t in templates for zone in (t.zones or ("",))[turn : turn + 1]
        ]
        sizes = self._deal(group, [template for template, _ in places])
        siblings = {name for like in group.members for name in like.names}
        declared = amounts(group.declared.overhead) if group.declared and not siblings else {}
        for index in sorted(range(len(places)), key=lambda index: -templates.index(places[index][0])):
            template, zone = places[index]
            labels = template.labels | ({ZONE: zone} if zone else {})
            taken = daemons.overhead(labels, template.taints, siblings) | Counter(declared)
            yield Pool(
                target=number,
                group=group.name,
                size=sizes[index],
                existing=0,
                usable=usable(amounts(template.allocatable), taken),
                labels=labels,
                taints=template.taints,
                hourly_cost=_cost(group),
                names=[f"{group.name}+{n}" for n in islice(serial, sizes[index])],
                ports={name: amount for name, amount in taken.items() if name.startswith(PORT)},
            )

    def _deal(self, group: Group, templates: Sequence[NodeTemplate]) -> list[int]:
        """The nodes that the group may add, dealt round its sizes and zones, since any of them may come."""
        spare = self._most if group.max_nodes is None else max(0, group.max_nodes - group.nodes)
        if group.paused:
            spare = 0
        if group.source == DECLARED or not group.observed[0].remaining:
            spare = spare if group.source == DECLARED else min(spare, self._most)
            return [len(range(index, spare, len(templates))) for index in range(len(templates))]
        left, sizes, refused = amounts(group.observed[0].remaining), [0] * len(templates), 0
        costs = [amounts(template.capacity or template.allocatable) for template in templates]
        spare = min(spare, self._most)
        for index, cost in cycle(enumerate(costs)):
            if not spare or refused == len(costs):
                break
            if any(cost.get(name, 0) > amount for name, amount in left.items()):
                refused += 1
                continue
            left = {name: amount - cost.get(name, 0) for name, amount in left.items()}
            sizes[index] += 1
            spare, refused = spare - 1, 0
        return sizes


def _cost(group: Group) -> float | None:
    return group.declared.hourly_cost if group.declared else None


def _state(cluster: str, group: Group, templates: Sequence[NodeTemplate]) -> NodeGroupState:
    def longest(timings: Iterator[Timing | None]) -> int | None:
        return max((int(timing.took) for timing in timings if timing), default=None)

    is_limited = group.source != DECLARED and bool(group.observed)
    return NodeGroupState(
        cluster=cluster,
        name=group.name,
        nodes=group.nodes,
        max_nodes=group.max_nodes,
        remaining=amounts(group.observed[0].remaining) if is_limited else {},
        source=group.source,
        reported=group.observed[0].reported if is_limited else None,
        paused=group.paused,
        sizes=tuple(amounts(template.allocatable) for template in templates),
        node_seconds=longest(seen.node_start for seen in group.observed),
        pull_seconds=longest(seen.image_pull for seen in group.observed),
    )
