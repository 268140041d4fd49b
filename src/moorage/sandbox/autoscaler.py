"""Which nodes a cluster autoscaler would add and remove."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from moorage.model.api.targets import NODE_GROUP
from moorage.model.core.decoding import decode
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.core.selectors import LabelSelector, barring
from moorage.model.pods.shapes import HOSTNAME, PORT, PORT_SHARES, Shape, shape_of
from moorage.model.pods.specs import PodSpec
from moorage.sandbox.layout import Group, Settings

# As in cluster-autoscaler: pods below this priority neither add nor keep a node.
CUTOFF = -10
# A pod that seems to fit a node, and still waits after this long, is kept off it by a rule that is not modelled here.
_PATIENCE_SECONDS = 8


@dataclass(frozen=True)
class Pod:
    uid: str
    node: str
    labels: dict[str, str]
    shape: Shape
    priority: int
    preempts: bool
    is_daemon: bool
    is_unschedulable: bool
    repels: tuple[LabelSelector, ...]

    @classmethod
    def of(cls, body: Json) -> "Pod":
        metadata, raw, spec = body["metadata"], body["spec"], decode(PodSpec, body["spec"])
        terms = spec.affinity.pod_anti_affinity.required if spec.affinity else ()
        refused = any(c.get("reason") == "Unschedulable" for c in dig_maps(body, "/status/conditions/*"))
        return cls(
            uid=metadata["uid"],
            node=spec.node_name or body["status"].get("nominatedNodeName", ""),
            labels=metadata.get("labels") or {},
            shape=shape_of(spec),
            priority=raw.get("priority", 0),
            preempts=raw.get("preemptionPolicy") != "Never",
            is_daemon=dig(metadata, "/ownerReferences/0/kind") == "DaemonSet",
            is_unschedulable=refused and "deletionTimestamp" not in metadata,
            repels=tuple(t.label_selector for t in terms if t.topology_key == HOSTNAME and t.label_selector),
        )


@dataclass
class _Machine:
    name: str
    group: Group
    pods: list[Pod] = field(default_factory=list)
    is_real: bool = False

    def takes(self, pod: Pod) -> bool:
        needs, group = pod.shape.needs, self.group
        if not needs.suits(group.labels | {HOSTNAME: self.name}, self.name) or barring(group.taints, needs.tolerations):
            return False
        yields = self.is_real and pod.preempts
        staying = [other for other in self.pods if other.is_daemon or not (yields and other.priority < pod.priority)]
        for other in staying:
            if any(s.matches(other.labels) for s in pod.repels) or any(s.matches(pod.labels) for s in other.repels):
                return False
        return all(
            amount + sum(dict(other.shape.requests).get(name, 0) for other in staying)
            <= (PORT_SHARES if name.startswith(PORT) else group.allocatable.get(name, 0))
            for name, amount in pod.shape.requests
        )


class Autoscaler:
    def __init__(self, groups: Sequence[Group], settings: Settings) -> None:
        self._groups, self._settings = {group.name: group for group in groups}, settings
        self._ordered: dict[str, tuple[Group, float]] = {}
        self._waiting_since: dict[str, float] = {}
        self._unused_room_since: dict[str, float] = {}
        self._idle_since: dict[str, float] = {}

    def due(self, nodes: Mapping[str, Json], pods: Sequence[Pod], now: float) -> list[tuple[Group, str]]:
        """Orders nodes for the pods that wait, and gives those whose start-up time is over."""
        self._ordered = {name: order for name, order in self._ordered.items() if name not in nodes}
        waiting = [p for p in pods if p.is_unschedulable and not (p.node or p.is_daemon) and p.priority >= CUTOFF]
        self._waiting_since = {pod.uid: self._waiting_since.get(pod.uid, now) for pod in waiting}
        self._unused_room_since = {u: t for u, t in self._unused_room_since.items() if u in self._waiting_since}
        waiting = [pod for pod in waiting if now - self._waiting_since[pod.uid] >= self._settings.new_pod_delay]
        machines = list(self._machines(nodes, pods)) if waiting else []
        for pod in sorted(waiting, key=lambda pod: (pod.priority, pod.shape.size), reverse=True):
            self._find_room(pod, machines, nodes, pods, now)
        return [(group, name) for name, (group, arrival) in self._ordered.items() if arrival <= now]

    def _find_room(
        self, pod: Pod, machines: list[_Machine], nodes: Mapping[str, Json], pods: Sequence[Pod], now: float
    ) -> None:
        fitting = [machine for machine in machines if machine.takes(pod)]
        useless = {machine.group.name for machine in fitting if machine.is_real}
        if not useless:
            self._unused_room_since.pop(pod.uid, None)
        elif now - self._unused_room_since.setdefault(pod.uid, now) > _PATIENCE_SECONDS:
            fitting = [machine for machine in fitting if machine.group.name not in useless]
        for group in () if fitting else self._groups.values():
            if group.name not in useless and self._size(group, nodes) < group.max_nodes:
                name = next(n for i in count() if (n := f"{group.name}-{i}") not in nodes and n not in self._ordered)
                if (machine := _Machine(name, group, _daemons_of(group, nodes, pods))).takes(pod):
                    self._ordered[name] = group, now + self._settings.node_delay
                    machines.append(machine)
                    fitting = [machine]
                    break
        if fitting:
            fitting[0].pods.append(pod)

    def _size(self, group: Group, nodes: Mapping[str, Json]) -> int:
        ordered = sum(other is group for other, _ in self._ordered.values())
        return ordered + sum(_group_name(node) == group.name for node in nodes.values())

    def _machines(self, nodes: Mapping[str, Json], pods: Sequence[Pod]) -> Iterator[_Machine]:
        for name, node in nodes.items():
            if (group := self._groups.get(_group_name(node))) and not dig(node, "/spec/unschedulable"):
                yield _Machine(name, group, [pod for pod in pods if pod.node == name], is_real=True)
        for name, (group, _) in self._ordered.items():
            yield _Machine(name, group, _daemons_of(group, nodes, pods))

    def status(self, nodes: Mapping[str, Json]) -> Json:
        """As cluster-autoscaler reports it, of the groups that it manages."""

        def of(group: Group) -> Json:
            count, target = sum(_group_name(node) == group.name for node in nodes.values()), self._size(group, nodes)
            health = {
                "status": "Healthy",
                "nodeCounts": {"registered": {"total": count, "ready": count, "notStarted": 0}},
                "cloudProviderTarget": target,
                "minSize": group.nodes,
                "maxSize": group.max_nodes,
            }
            scale_up = {"status": "InProgress" if target > count else "NoActivity"}
            return {"name": group.name, "health": health, "scaleUp": scale_up}

        groups = [of(group) for group in self._groups.values() if group.max_nodes > group.nodes]
        return {"autoscalerStatus": "Running", "clusterWide": {"health": {"status": "Healthy"}}, "nodeGroups": groups}

    def idle(self, nodes: Mapping[str, Json], pods: Iterable[Pod], now: float) -> list[Json]:
        """The nodes to remove. A group never falls below the count that it started with."""
        busy = {pod.node for pod in pods if not pod.is_daemon and pod.priority >= CUTOFF}
        self._idle_since = {name: self._idle_since.get(name, now) for name in nodes if name not in busy}
        leaving: list[Json] = []
        for group in self._groups.values():
            names = sorted((n for n in nodes if _group_name(nodes[n]) == group.name), key=lambda n: (-len(n), n))
            spent = [n for n in names if now - self._idle_since.get(n, now) > self._settings.idle_after]
            leaving += [nodes[name] for name in spent[: max(0, len(names) - group.nodes)]]
        return leaving


def _group_name(node: Json) -> str:
    return str((node["metadata"].get("labels") or {}).get(NODE_GROUP, ""))


def _daemons_of(group: Group, nodes: Mapping[str, Json], pods: Sequence[Pod]) -> list[Pod]:
    """What a new node will carry: as on one of its kind, or else the declared overhead."""
    if like := next((name for name, node in nodes.items() if _group_name(node) == group.name), None):
        return [pod for pod in pods if pod.is_daemon and pod.node == like]
    return [Pod("", "", {}, Shape(tuple(group.overhead.items())), 0, False, True, False, ())]
