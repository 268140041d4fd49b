"""One cluster's node groups, declared or not: their nodes, their ceilings, and what their next nodes are like."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from moorage.model.api.node_groups import (
    GROUP_LABELS,
    INSTANCE_TYPE,
    KARPENTER_POOL,
    NodeSet,
    NodeTemplate,
    ObservedGroup,
    group_id,
    group_label,
    is_near,
    is_same_machine,
    templates_of,
)
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.api.targets import IMPLIED_LABELS, ClusterSpec, NodeGroup, Target
from moorage.model.core.errors import listed
from moorage.model.core.units import amounts, approximate_amount

DECLARED, ASSUMED = "declared", "assumed"
# Declared sizes are often rounded.
_ROUNDING = 0.05


@dataclass
class Group:
    """The nodes under one ceiling. `source` is where that came from, and is empty if the group cannot grow."""

    name: str
    declared: NodeGroup | None = None
    observed: list[ObservedGroup] = field(default_factory=list)
    members: list[NodeSet] = field(default_factory=list)
    source: str = ""
    # None: there is none, or only Karpenter's limits.
    max_nodes: int | None = None

    @property
    def nodes(self) -> int:
        return max(sum(len(like.names) for like in self.members), sum(seen.unmatched for seen in self.observed))

    @property
    def paused(self) -> str:
        is_paused = bool(self.observed) and all(seen.paused for seen in self.observed)
        return self.observed[0].paused if is_paused else ""

    def templates(self, target: Target) -> list[NodeTemplate]:
        """Empty if nothing tells what its nodes are like."""
        stopped = set() if self.paused else {seen.id for seen in self.observed if seen.paused}
        growing = [like for like in self.members if group_id(like) not in stopped]
        described = next((seen.described for seen in self.observed if seen.described), NodeTemplate({}))
        found = templates_of(growing, [key for seen in self.observed for key in seen.startup_taints])
        stated = self._stated(target, described)
        # What is stated may be newer than what is remembered, but is less exact.
        remembered = self._remembered(but=stopped)
        found += [t for t in remembered if growing or is_same_machine(stated.allocatable, t.allocatable)]
        if not found and stated.allocatable:
            found = [stated]
        return [self._as_described(template, described) for template in found]

    def _remembered(self, *, but: Container[str] = ()) -> list[NodeTemplate]:
        """The sizes of those of its autoscaler's groups that have no node now."""
        present = {group_id(like) for like in self.members}
        empty = (seen for seen in self.observed if seen.id not in present and seen.id not in but)
        return [template for seen in empty for template in seen.templates]

    def _as_described(self, template: NodeTemplate, described: NodeTemplate) -> NodeTemplate:
        """What an autoscaler says now is what it gives its next node. Only Karpenter names every taint."""
        kept = template.taints
        if not self.members and any(
            KARPENTER_POOL in seen.described.labels for seen in self.observed if seen.described
        ):
            kept = ()
        return replace(
            template,
            labels=template.labels | described.labels,
            taints=tuple({str(taint): taint for taint in (*kept, *described.taints)}.values()),
            zones=described.zones or template.zones,
        )

    def _stated(self, target: Target, described: NodeTemplate) -> NodeTemplate:
        declared = self.declared or NodeGroup("", {})
        return NodeTemplate(
            allocatable=declared.allocatable or described.allocatable,
            labels=IMPLIED_LABELS | target.labels | declared.labels | described.labels,
            taints=tuple(dict.fromkeys([*declared.taints, *described.taints])),
        )

    def contradictions(self) -> Iterator[str]:
        """What is declared of it, and is not true of its nodes."""
        declared, templates = self.declared, templates_of(self.members) or self._remembered()
        if not (declared and templates):
            return
        nodes: Sequence[NodeSet | NodeTemplate] = self.members or templates
        for name, amount in amounts(declared.allocatable).items():
            seen = sorted({amounts(template.allocatable).get(name, 0) for template in templates})
            if not any(is_near(amount, other, _ROUNDING) for other in seen):
                sizes = listed([approximate_amount(name, other) for other in seen])
                yield f"{name} {sizes}, not {approximate_amount(name, amount)}"
        for key, value in declared.labels.items():
            if all(like.labels.get(key) != value for like in nodes):
                yield f"no label {key}={value}"
        for taint in declared.taints:
            if all(str(taint) not in map(str, like.taints) for like in nodes):
                yield f"no taint {taint}"


def groups_of(target: Target, snapshot: SnapshotSpec) -> list[Group]:
    """A declared maxNodes is one ceiling over all of that group. Otherwise each autoscaler's group has its own."""
    assert isinstance(target.spec, ClusterSpec)
    declared = target.spec.node_groups
    observed = {seen.id: seen for seen in snapshot.node_groups}
    cloud_names = {group_label(like.labels) for like in snapshot.nodes} | {seen.name for seen in observed.values()}
    groups = {(found.name, ""): _group(found, None) for found in declared if found.max_nodes is not None}

    def join(found: NodeGroup | None, seen: ObservedGroup) -> Group:
        has_ceiling = found is not None and found.max_nodes is not None
        key = found.name if found else "", "" if has_ceiling else seen.id
        group = groups.setdefault(key, _group(found, seen))
        if seen not in group.observed:
            group.observed.append(seen)
        return group

    for like in snapshot.nodes:
        id_ = group_id(like)
        seen = observed.get(id_) or ObservedGroup(id_, id_)
        join(_declared_for(like, seen, declared, cloud_names), seen).members.append(like)
    for id_ in sorted(observed.keys() - {group_id(like) for like in snapshot.nodes}):
        join(_declared_for_empty(observed[id_], declared, cloud_names), observed[id_])
    found = list(groups.values())
    _share_ceilings(found)
    if target.may_grow and not any(group.source for group in found):
        for group in (group for group in found if group.name):
            group.source = ASSUMED
    order = {group.name: index for index, group in enumerate(declared)}
    return sorted(found, key=lambda group: order[group.name] if group.declared else len(order))


def _group(declared: NodeGroup | None, seen: ObservedGroup | None) -> Group:
    if declared and declared.max_nodes is not None:
        return Group(declared.name, declared, source=DECLARED, max_nodes=declared.max_nodes)
    assert seen
    return Group(declared.name if declared else seen.name, declared, source=seen.source, max_nodes=seen.max_nodes)


def _share_ceilings(groups: Sequence[Group]) -> None:
    """An autoscaler's group may be declared as several, one for each zone. Its room must not count once for each."""
    parts: dict[str, list[Group]] = {}
    for group in groups:
        for seen in group.observed if group.source else ():
            parts.setdefault(seen.id, []).append(group)
    for shared in (found for found in parts.values() if len(found) > 1):
        discovered = [group for group in shared if group.source != DECLARED]
        spare = max(0, (discovered[0].max_nodes or 0) - sum(group.nodes for group in shared)) if discovered else 0
        for rank, group in enumerate(discovered):
            if len(discovered) < len(shared) or (rank and group.observed[0].remaining):
                group.source = ""
            elif group.max_nodes is not None:
                group.max_nodes = group.nodes + len(range(rank, spare, len(shared)))


def _declared_for(
    nodes: NodeSet, seen: ObservedGroup, declared: Sequence[NodeGroup], cloud_names: set[str]
) -> NodeGroup | None:
    """By the name that a cloud gives it; else by the group's labels, the most specific first; else by size."""
    for name in (*(nodes.labels.get(key) for key in (*GROUP_LABELS, INSTANCE_TYPE)), seen.name, seen.id):
        if named := next((group for group in declared if group.name == name), None):
            return named
    is_control_plane = any(taint.key.startswith("node-role.kubernetes.io/") for taint in nodes.taints)
    has_name = bool(nodes.group or group_label(nodes.labels))

    def could_be(group: NodeGroup) -> bool:
        if (has_name and group.name in cloud_names) or not group.labels.items() <= nodes.labels.items():
            return False
        if group.labels or is_control_plane:
            return bool(group.labels)
        has_devices = all(name in nodes.allocatable for name in group.allocatable if "/" in name)
        return has_devices and (group.nodes > 0 or is_same_machine(group.allocatable, nodes.allocatable))

    cpu = nodes.allocatable.get("cpu", 0)
    return min(
        filter(could_be, declared),
        key=lambda group: (-len(group.labels), abs(group.allocatable.get("cpu", 0) - cpu)),
        default=None,
    )


def _declared_for_empty(seen: ObservedGroup, declared: Sequence[NodeGroup], cloud_names: set[str]) -> NodeGroup | None:
    if named := next((group for group in declared if group.name in (seen.name, seen.id)), None):
        return named
    if template := next(iter(seen.templates), seen.described):
        like = NodeSet((), template.allocatable, template.labels, template.taints, seen.id)
        if template.allocatable and (found := _declared_for(like, seen, declared, cloud_names)):
            return found
    # A cloud's name for a group that was never seen with a node has the group's own name in it.
    inside = (group for group in declared if not seen.templates and f"-{group.name}-" in f"-{seen.name}-")
    return max(inside, key=lambda group: len(group.name), default=None)
