"""Charges the pods that Snapshots show to the ledger."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

import numpy as np

from moorage.engine.arrays import Mask, merged
from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.packing import choose_nodes
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_owners import ObservedWorkload
from moorage.engine.state.pod_sets import Counts, DaemonPodSet, GatedPodSet, PodSet
from moorage.model.api.placements import Record
from moorage.model.api.reservations import COMPONENT, component_label
from moorage.model.api.snapshots import PodGroup
from moorage.model.core.units import amounts
from moorage.model.pods.shapes import PORT, Amounts, Shape, digest_of


def charge_foreign(state: CycleState) -> None:
    _charge_finished(state)
    charge_bound(state.ledger, {state.fleet.index[name]: groups for name, groups in state.pod_owners.foreign.items()})


def _charge_finished(state: CycleState) -> None:
    """`count/pods` counts them too. They are what a cluster says is used, beyond the pods that it shows."""
    for name, snapshot in state.inputs.snapshots.items():
        target = state.fleet.index[name]
        for key, quota in snapshot.quotas.items():
            if (used := amounts(quota.used).get("count/pods")) and not quota.is_scoped:
                groups = (group for group in snapshot.pods if group.namespace == key.partition("/")[0])
                shown = sum(group.count + sum(group.terminating.values()) for group in groups)
                state.ledger.quotas.take(key, "count/pods", target, max(0, used - shown))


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


def charge_foreign_pending(state: CycleState, but: Container[int]) -> None:
    """They use quota, and are ahead in the scheduler's queue, so they take what room they can find.

    `but` has the ids of groups that need no room of their own.
    """
    ledger = state.ledger
    for name, groups in state.pod_owners.foreign.items():
        target = state.fleet.index[name]
        for group in (group for group in groups if group.pending or group.gated):
            ledger.charge_quota(_pods(ledger, group.shape(), group.namespace), target, group.pending + group.gated)
            if group.pending and id(group) not in but:
                pods = _pods(ledger, group.shape(), "")
                ledger.charge(pods, choose_nodes(ledger, pods, {target: group.pending}, {})[0])


def reschedule_foreign(state: CycleState, lost: Mask) -> None:
    """Others' pods on lost nodes start again in their own cluster, and so take room there too."""
    ledger = state.ledger
    for name, groups in state.pod_owners.foreign.items():
        target = state.fleet.index[name]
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
        self, pod_sets: Sequence[PodSet], target: int, observed: ObservedWorkload, shapes: Mapping[str, str] | None
    ) -> None:
        """`shapes` has the digest that was recorded for each component. None: the pod sets are as recorded."""
        self._ledger, self._target, self._observed = pod_sets[0].ledger, target, observed
        self._groups: dict[PodSet, list[PodGroup]] = {pod_set: [] for pod_set in pod_sets}
        for group in observed.groups:
            self._groups[max(pod_sets, key=lambda pod_set: self._likeness(pod_set, group))].append(group)
        self._unchanged = [
            pod_set
            for pod_set in pod_sets
            if not isinstance(pod_set, DaemonPodSet | GatedPodSet) and self._is_unchanged(pod_set, shapes)
        ]

    def _likeness(self, pod_set: PodSet, group: PodGroup) -> tuple[bool, bool, int]:
        same = pod_set.at(self._target).pods.shape.requests == group.shape().requests
        is_its_own = (
            group.labels.get(COMPONENT) == component_label(pod_set.name)
            or pod_set.labels.items() <= group.labels.items()
        )
        return is_its_own, same, len(pod_set.labels)

    def _is_unchanged(self, pod_set: PodSet, shapes: Mapping[str, str] | None) -> bool:
        shape = pod_set.at(self._target).pods.shape
        if shapes is not None and not shapes.get(pod_set.name):
            return all(group.shape().requests == shape.requests for group in self._groups[pod_set])
        return shapes is None or shapes[pod_set.name] == digest_of(shape)

    def charge(self, *, with_extras: bool) -> None:
        """Pods that are about to be replaced by another shape are left out: the new shape is packed in their stead.

        The extras belong to no part and are never released, so one ledger must get them only once.
        """
        ledger, target = self._ledger, self._target
        for pod_set, groups in self._groups.items():
            pods = pod_set.at(target).pods
            for group in groups:
                shape = group.shape()
                if with_extras:
                    ledger.charge(_pods(ledger, shape, group.namespace), ledger.nodes.spots(target, group.terminating))
                if isinstance(pod_set, GatedPodSet) and with_extras:  # Somebody on the cluster has let them start.
                    ledger.charge(_pods(ledger, shape, ""), ledger.nodes.spots(target, group.nodes))
                if pod_set in self._unchanged and not _beyond(pods.shape.requests, shape.requests):
                    spots = ledger.nodes.spots(target, group.nodes)
                    pod_set.add(pods, spots, {target: sum(spots.values())})
                    # What a webhook added, such as a sidecar, takes room too.
                    extra = Shape(_beyond(shape.requests, pods.shape.requests), scopes=shape.scopes)
                    if extra.requests and with_extras:
                        ledger.charge(_pods(ledger, extra, group.namespace), spots)

    def set_limits(self) -> None:
        for pod_set in self._unchanged:
            if any(group.stuck for group in self._groups[pod_set]):
                unstuck = sum(group.unstuck for group in self._groups[pod_set])
                pod_set.limit[self._target] = min(unstuck, pod_set.limit.get(self._target, unstuck))

    def excuse(self, running: Callable[[PodSet], Counts], *, with_extras: bool) -> None:
        """A replica that has only just lost its room does not move yet. One that a quota refuses never gets a pod."""
        target = self._target
        for pod_set in self._unchanged if self._observed.is_running else ():
            pods, existing = pod_set.at(target).pods, sum(group.count for group in self._groups[pod_set])
            due = min(running(pod_set).get(target, 0), self._observed.replicas)
            if not all(limit.capacity()[target] for limit in pods.cluster_limits):
                due = min(due, existing)
            if with_extras:  # A pod without a node uses quota all the same.
                self._ledger.charge_quota(pods, target, max(0, existing - pod_set.charged.get(target, 0)))
            charged = max(pod_set.charged.get(target, 0), due)
            pod_set.charged[target] = min(charged, pod_set.limit.get(target, charged))


def _beyond(asked: Amounts, other: Amounts) -> Amounts:
    less = dict(other)
    return tuple((name, amount - less.get(name, 0)) for name, amount in asked if amount > less.get(name, 0))


def own_pods(state: CycleState, record: Record, pod_sets: Sequence[PodSet], *, as_recorded: bool) -> list[OwnPods]:
    found = []
    for name, observed in state.pod_owners.own.get(record.workload, {}).items():
        target = state.fleet.index[name]
        if pod_sets:
            shapes = {pods.component: pods.shape for e in record.spec.entries if e.name == name for pods in e.pods}
            found.append(OwnPods(pod_sets, target, observed, None if as_recorded else shapes))
        else:
            charge_bound(state.ledger, {target: observed.groups})
    return found
