"""Works out how many pods a target holds, and chooses their nodes."""

from collections.abc import Mapping

import numpy as np

from moorage.engine.arrays import Ints, Mask, in_turn, level_out, nonzero
from moorage.engine.fit.constraints.base import Siblings, Site
from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.node_counts import Fit
from moorage.engine.fit.pod_by_pod import PodByPod


def room_for(ledger: Ledger, pods: Pods, siblings: Siblings, among: Mask, enough: int) -> tuple[Ints, Ints]:
    """For each target, how many more fit, and how many of those need no new node. Not to be changed.

    Where the pods constrain each other, it is worked out only `among` some targets and is exact up to `enough`.
    """
    fit = ledger.fit(pods)
    room, warm = fit.room, fit.warm
    if pods.among_pods:
        room, warm, unsure = _at_once(ledger, pods, siblings) if ledger.shortcuts else (room, warm, among)
        room, warm = room * among, warm * among
        for target in (room * unsure).nonzero()[0].tolist():
            room[target], warm[target] = PodByPod(ledger, pods, target, siblings).room(enough)
    for limit in pods.cluster_limits:
        room = np.minimum(room, limit.capacity())
        warm = np.minimum(warm, room)
    return room, warm


def _at_once(ledger: Ledger, pods: Pods, siblings: Siblings) -> tuple[Ints, Ints, Mask]:
    """All the room and the warm room, from one look at the whole fleet. The targets of the mask need their own."""
    fit, unsure = ledger.fit(pods), np.zeros(ledger.fleet.size, np.bool_)
    for constraint in pods.among_pods:
        if constraint.targets is not None:
            unsure |= constraint.targets
    if not (general := [constraint for constraint in pods.among_pods if constraint.targets is None]):
        return fit.room, fit.warm, unsure
    is_open = ledger.occupants > 0
    site = Site(ledger.nodes, None, fit.per_node.astype(np.int64), is_open, fit.room[:0], siblings, ledger.lost)
    trackers = [tracker for constraint in general if (tracker := constraint.on_site(site))]
    found = []
    for capacity in (site.capacity, site.capacity * is_open) if ledger.can_add_nodes else (site.capacity,):
        counted = trackers[0].room_alone(capacity) if len(trackers) == 1 else None
        room, doubtful = counted or (ledger.nodes.per_target(capacity), bool(trackers))
        unsure |= doubtful
        found.append(room)
    return np.where(unsure, fit.room, found[0]), np.where(unsure, fit.warm, np.minimum(found[0], found[-1])), unsure


def choose_nodes(
    ledger: Ledger, pods: Pods, wants: Mapping[int, int], siblings: Siblings, *, dense: bool = False
) -> tuple[Spots, dict[int, int]]:
    """Nodes for as many of each target's pods as fit, and how many that is.

    Like kube-scheduler, it deals pods round the open nodes, the emptiest first. Like an autoscaler, it adds a node
    only when none has room. `dense` fills node after node, which wastes the least.
    """
    fit = ledger.fit(pods)
    bounds = ledger.nodes.bounds
    if pods.cluster_limits:
        allowed = np.minimum.reduce([limit.capacity() for limit in pods.cluster_limits]).tolist()
        wants = {target: min(count, allowed[target]) for target, count in wants.items()}
    spots: Spots = {}
    taken = {}
    for target, count in wants.items():
        if count > 0 and fit.room[target]:
            if any(found.targets is None or found.targets[target] for found in pods.among_pods):
                shares = PodByPod(ledger, pods, target, siblings).pack(count)
            else:
                shares = _shares(fit, target, ledger.nodes.of(target), count, dense=dense)
            spots.update((bounds[target] + node, share) for node, share in nonzero(shares).items())
            taken[target] = int(shares.sum())
    return spots, taken


def _shares(fit: Fit, target: int, nodes: slice, count: int, *, dense: bool) -> Ints:
    room, warm = fit.per_node[nodes].astype(np.int64), fit.per_open_node[nodes].astype(np.int64)
    shares = in_turn(warm, count) if dense else level_out(np.zeros_like(warm), warm, count, fit.merit(target))
    rest = count - int(shares.sum())
    return shares + in_turn(room - warm, rest) if rest else shares
