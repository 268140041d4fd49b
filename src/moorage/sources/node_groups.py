"""A cluster's node groups, from its nodes, its autoscalers' objects, and what was known of them before."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from moorage.model.api.node_groups import (
    INSTANCE_TYPE,
    KARPENTER_POOL,
    NodeSet,
    NodeTemplate,
    ObservedGroup,
    group_id,
    group_label,
    templates_of,
)
from moorage.model.api.targets import ZONE
from moorage.model.core.units import Time
from moorage.sources.autoscalers import AUTOSCALER, KARPENTER, STATUS_NAMESPACES, MachineDeployment
from moorage.sources.node_facts import NodeFact
from moorage.sources.start_times import Samples, longest

# The autoscaler deletes its status when it restarts. One that is silent for longer than this adds no nodes.
_SILENT_SECONDS = 1800
# An empty group that no autoscaler lists may have been deleted.
_FORGET_SECONDS = 90 * 86_400
_MOST_UNLISTED = 50
# The group's own name, inside the cloud's name for its scaling group.
_NAMES_IN_IDS = re.compile(
    r"eks-(.+)-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|eksctl-.+?-nodegroup-(.+)-NodeGroup-\w+|aks-(\w+)-\d+-vmss"
)


def listed_groups(
    cluster: str,
    facts: Mapping[str, Mapping[tuple[str, str], Any]],
    earlier: Iterable[ObservedGroup],
    now: int,
    *,
    is_dump: bool,
) -> dict[str, ObservedGroup]:
    """By id, those that an autoscaler tells of."""
    statuses = {namespace: status for (namespace, _), status in facts.get("ConfigMap", {}).items() if status}
    status = next((statuses[namespace] for namespace in STATUS_NAMESPACES if namespace in statuses), ())
    recent = (group for group in earlier if group.reported and now - group.reported < _SILENT_SECONDS)
    groups = {group.id: group for group in status or recent}
    deployments = [found for found in facts.get("MachineDeployment", {}).values() if found]
    own = _own_clusters(cluster, deployments, facts.get("Node", {}).values(), is_dump=is_dump)
    for name, group in deployments:
        if running := groups.get(group.id):
            paused = running.paused or group.paused
            groups[group.id] = replace(running, name=group.name, described=group.described, paused=paused)
        elif name in own:
            groups[group.id] = group
    return groups | {pool.id: pool for pool in facts.get("NodePool", {}).values() if pool}


def _own_clusters(
    cluster: str, deployments: Collection[MachineDeployment], nodes: Iterable[NodeFact], *, is_dump: bool
) -> set[str]:
    """A management cluster holds the MachineDeployments of others. Whoever dumps those of one cluster means it."""
    if of_nodes := {node.cluster for node in nodes if node.cluster}:
        return of_nodes
    names = {found.cluster for found in deployments}
    return names if is_dump and len(names) == 1 else {cluster}


class Membership:
    """Which listed group each node is in. Neither form of the autoscaler's status says so: it shows in the names."""

    def __init__(self, groups: Iterable[ObservedGroup]) -> None:
        groups = list(groups)
        self._pools = {group.id for group in groups if group.source == KARPENTER}
        self._by_stem = {_stem(group.id): group.id for group in groups if group.source != KARPENTER}
        self._by_name = {_name_in(id_): id_ for id_ in self._by_stem.values()}
        self._by_name |= {stem.partition(".")[0]: id_ for stem, id_ in self._by_stem.items() if "." in stem}  # kOps

    def of(self, node: NodeFact) -> str:
        labels = dict(node.labels)
        if (pool := labels.get(KARPENTER_POOL)) or not self._by_stem:
            return pool if pool and pool in self._pools else ""
        name = node.machine or node.name
        stems = [name, name.rsplit("-", 1)[0]]
        if not node.machine:  # A scale set's nodes have six more characters, and others' up to two more words.
            stems = [name, name[:-6], stems[1], name.rsplit("-", 2)[0]]
        if found := next((self._by_stem[stem] for stem in stems if stem in self._by_stem), ""):
            return found
        names = (group_label(labels), labels.get("doks.digitalocean.com/node-pool-id", ""))
        return next((ids[name] for name in names for ids in (self._by_stem, self._by_name) if name in ids), "")


def _stem(id_: str) -> str:
    """How its nodes' names start. An id may be a path, or an instance group's URL."""
    return id_.rpartition("/")[2].removesuffix("-grp")


def _name_in(id_: str) -> str:
    found = _NAMES_IN_IDS.fullmatch(id_)
    return next(filter(None, found.groups())) if found else _stem(id_)


def observed_groups(
    listed: Mapping[str, ObservedGroup],
    nodes: Sequence[NodeSet],
    samples: Samples,
    earlier: Sequence[ObservedGroup],
    now: int,
    clock: float,
) -> list[ObservedGroup]:
    """`clock` is the cluster's own time, or 0 if that is not known."""
    members: dict[str, list[NodeSet]] = {}
    for like in nodes:
        if id_ := group_id(like):
            members.setdefault(id_, []).append(like)
    before = {group.id: group for group in earlier}
    groups = {id_: _unless_silent(group, clock) for id_, group in listed.items()}
    for id_, alike in members.items():
        groups.setdefault(id_, ObservedGroup(id_, ""))
        groups[id_] = replace(groups[id_], name=groups[id_].name or _name_of(id_, alike[0]))
    # An autoscaler that reports, and no longer lists a group, has seen it deleted.
    unknown = ("",) if any(group.source == AUTOSCALER for group in listed.values()) else ("", AUTOSCALER)
    recent = [g for g in earlier if g.source in unknown and now - (g.empty_since or now) < _FORGET_SECONDS]
    for group in sorted(recent, key=lambda group: -(group.empty_since or now))[:_MOST_UNLISTED]:
        groups.setdefault(group.id, ObservedGroup(group.id, group.name))
    found = [_with_history(group, members.get(id_, ()), before.get(id_), samples, now) for id_, group in groups.items()]
    return sorted((_like_its_twin(group, found) for group in found), key=lambda group: (group.name, group.id))


def _unless_silent(group: ObservedGroup, clock: float) -> ObservedGroup:
    if group.reported and not group.paused and clock - group.reported > _SILENT_SECONDS:
        return replace(group, paused="without a running autoscaler")
    return group


def _name_of(id_: str, nodes: NodeSet) -> str:
    return group_label(nodes.labels) or (_name_in(id_) if nodes.group else nodes.labels[INSTANCE_TYPE])


def _with_history(
    group: ObservedGroup, members: Sequence[NodeSet], before: ObservedGroup | None, samples: Samples, now: int
) -> ObservedGroup:
    before = before or ObservedGroup(group.id, _name_in(group.id))
    names = [name for like in members for name in like.names]
    return replace(
        group,
        name=group.name or before.name,
        unmatched=0 if members else group.unmatched,
        templates=tuple(templates_of(members, group.startup_taints)) or before.templates,
        empty_since=None if members else before.empty_since or Time(now),
        node_start=longest(samples.node_starts, names, before.node_start, now),
        image_pull=longest(samples.image_pulls, names, before.image_pull, now),
    )


def _like_its_twin(group: ObservedGroup, groups: Sequence[ObservedGroup]) -> ObservedGroup:
    """A regional pool on GKE is an instance group in each zone. Their names differ only in a hash."""

    def pool_of(id_: str) -> str:
        return _stem(id_).rpartition("-")[0]

    zone = re.search("/zones/([^/]+)/", group.id)
    if group.templates or not zone:
        return group
    twin = next((other for other in groups if other.templates and pool_of(other.id) == pool_of(group.id)), None)
    if twin is None:
        return replace(group, described=NodeTemplate({}, zones=(zone[1],)))
    labels = [{key: value for key, value in t.labels.items() if not key.endswith("/zone")} for t in twin.templates]
    templates = (
        replace(template, labels=own | {ZONE: zone[1]}, zones=(zone[1],))
        for template, own in zip(twin.templates, labels, strict=True)
    )
    return replace(group, name=twin.name, templates=tuple(templates))
