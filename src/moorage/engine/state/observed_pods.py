"""Charging the pods that Snapshots show."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

import numpy as np

from moorage.engine.arrays import Mask, merged
from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.packing import choose_nodes
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.pod_owners import Sighting
from moorage.engine.state.pod_sets import Counts, DaemonPart, GatedPart, Part
from moorage.model.api.placements import Record
from moorage.model.api.reservations import COMPONENT, component_label
from moorage.model.api.snapshots import PodGroup
from moorage.model.pods.shapes import PORT, Amounts, Shape, digest_of


def charge_foreign(scene: Scene) -> None:
    charge_bound(scene.ledger, {scene.fleet.index[name]: groups for name, groups in scene.sightings.foreign.items()})


def charge_bound(ledger: Ledger, groups_on: Mapping[int, Iterable[PodGroup]]) -> None:
    """Like pods are charged at once for the whole fleet."""
    alike: dict[tuple[Shape, str], tuple[list[int], list[int]]] = {}
    for target, groups in groups_on.items():
        for group in groups:
            key = group.shape(), group.namespace if ledger.quotas.limit(group.namespace) else ""
            nodes, counts = alike.setdefault(key, ([], []))
            for named in (group.nodes, group.terminating):
                nodes += ledger.nodes.numbers(target, named)
                counts += named.values()
    for (shape, namespace), (nodes, counts) in alike.items():
        numbers = np.array(nodes, np.int64)
        is_there = numbers >= 0
        ledger.charge_each(
            _pods(ledger, shape, namespace), *merged(numbers[is_there], np.array(counts, np.int64)[is_there])
        )


def charge_foreign_pending(scene: Scene, but: Container[int]) -> None:
    """They use quota, and are ahead in the scheduler's queue, so they take what room they can find.

    `but` has the ids of groups that need no room of their own.
    """
    ledger = scene.ledger
    for name, groups in scene.sightings.foreign.items():
        target = scene.fleet.index[name]
        for group in (group for group in groups if group.pending or group.gated):
            ledger.charge_quota(_pods(ledger, group.shape(), group.namespace), target, group.pending + group.gated)
            if group.pending and id(group) not in but:
                pods = _pods(ledger, group.shape(), "")
                ledger.charge(pods, choose_nodes(ledger, pods, {target: group.pending}, {})[0])


def reschedule_foreign(scene: Scene, lost: Mask) -> None:
    """Others' pods on lost nodes start again in their own cluster, and so take room there too."""
    ledger = scene.ledger
    for name, groups in scene.sightings.foreign.items():
        target = scene.fleet.index[name]
        is_degraded = (here := lost[ledger.nodes.of(target)]).any() and not here.all()
        for group in (group for group in groups if group.owners and not group.is_daemon) if is_degraded else ():
            if count := sum(n for node, n in ledger.nodes.spots(target, group.nodes).items() if lost[node]):
                pods = _pods(ledger, group.shape(), "")
                ledger.charge(pods, choose_nodes(ledger, pods, {target: count}, {})[0])


def _pods(ledger: Ledger, shape: Shape, namespace: str) -> Pods:
    """A host port gets a row in the ledger only if the plan asks for it."""
    requests = tuple(item for item in shape.requests if item[0] in ledger.row_of or not item[0].startswith(PORT))
    return ledger.pods(shape._replace(requests=requests), namespace if ledger.quotas.limit(namespace) else "")


class OwnPods:
    """One workload's observed pods on one target."""

    def __init__(
        self, parts: Sequence[Part], target: int, sighting: Sighting, shapes: Mapping[str, str] | None
    ) -> None:
        """`shapes` has the digest that was recorded for each component. None: the parts are as recorded."""
        self._ledger, self._target, self._sighting = parts[0].ledger, target, sighting
        self._groups: dict[Part, list[PodGroup]] = {part: [] for part in parts}
        for group in sighting.groups:
            self._groups[max(parts, key=lambda part: self._likeness(part, group))].append(group)
        self._unchanged = [
            part for part in parts if not isinstance(part, DaemonPart | GatedPart) and self._is_unchanged(part, shapes)
        ]

    def _likeness(self, part: Part, group: PodGroup) -> tuple[bool, bool, int]:
        same = part.at(self._target).pods.shape.requests == group.shape().requests
        is_its_own = (
            group.labels.get(COMPONENT) == component_label(part.name) or part.labels.items() <= group.labels.items()
        )
        return is_its_own, same, len(part.labels)

    def _is_unchanged(self, part: Part, shapes: Mapping[str, str] | None) -> bool:
        shape = part.at(self._target).pods.shape
        if shapes is not None and not shapes.get(part.name):
            return all(group.shape().requests == shape.requests for group in self._groups[part])
        return shapes is None or shapes[part.name] == digest_of(shape)

    def charge(self, *, with_extras: bool) -> None:
        """Pods that are about to be replaced by another shape are left out: the new shape is packed in their stead.

        The extras belong to no part and are never released, so one ledger must get them only once.
        """
        ledger, target = self._ledger, self._target
        for part, groups in self._groups.items():
            pods = part.at(target).pods
            for group in groups:
                shape = group.shape()
                if with_extras:
                    ledger.charge(_pods(ledger, shape, group.namespace), ledger.nodes.spots(target, group.terminating))
                if isinstance(part, GatedPart) and with_extras:  # Somebody on the cluster has let them start.
                    ledger.charge(_pods(ledger, shape, ""), ledger.nodes.spots(target, group.nodes))
                if part in self._unchanged and not _beyond(pods.shape.requests, shape.requests):
                    spots = ledger.nodes.spots(target, group.nodes)
                    part.add(pods, spots, {target: sum(spots.values())})
                    # What a webhook added, such as a sidecar, takes room too.
                    extra = Shape(_beyond(shape.requests, pods.shape.requests), scopes=shape.scopes)
                    if extra.requests and with_extras:
                        ledger.charge(_pods(ledger, extra, group.namespace), spots)

    def set_limits(self) -> None:
        for part in self._unchanged:
            if any(group.stuck for group in self._groups[part]):
                part.limit[self._target] = sum(group.unstuck for group in self._groups[part])

    def excuse(self, running: Callable[[Part], Counts], *, with_extras: bool) -> None:
        """A replica that has only just lost its room does not move yet. One that a quota refuses never gets a pod."""
        target = self._target
        for part in self._unchanged if self._sighting.is_running else ():
            pods, existing = part.at(target).pods, sum(group.count for group in self._groups[part])
            due = min(running(part).get(target, 0), self._sighting.replicas)
            if not all(limit.capacity()[target] for limit in pods.cluster_limits):
                due = min(due, existing)
            if with_extras:  # A pod without a node uses quota all the same.
                self._ledger.charge_quota(pods, target, max(0, existing - part.charged.get(target, 0)))
            part.charged[target] = max(part.charged.get(target, 0), min(due, part.limit.get(target, due)))


def _beyond(asked: Amounts, other: Amounts) -> Amounts:
    less = dict(other)
    return tuple((name, amount - less.get(name, 0)) for name, amount in asked if amount > less.get(name, 0))


def own_pods(scene: Scene, record: Record, parts: Sequence[Part], *, as_recorded: bool) -> list[OwnPods]:
    found = []
    for name, sighting in scene.sightings.own.get(record.workload, {}).items():
        target = scene.fleet.index[name]
        if parts:
            shapes = {pods.component: pods.shape for e in record.spec.entries if e.name == name for pods in e.pods}
            found.append(OwnPods(parts, target, sighting, None if as_recorded else shapes))
        else:
            charge_bound(scene.ledger, {target: sighting.groups})
    return found
