"""Works out how many pods a target holds, and chooses their nodes."""

from collections.abc import Mapping

import numpy as np

from moorage.engine.arrays import Ints, Mask, in_turn, level_out, nonzero
from moorage.engine.fit.constraints.base import Siblings
from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.node_counts import Fit
from moorage.engine.fit.pod_by_pod import PodByPod
from moorage.engine.fit.whole_fleet import WholeFleet


def room_for(ledger: Ledger, pods: Pods, siblings: Siblings, among: Mask, enough: int) -> tuple[Ints, Ints]:
    """For each target, how many more fit, and how many of those need no new node. Not to be changed.

    Where the pods constrain each other, it is worked out only `among` some targets and is exact up to `enough`.
    """
    fit = ledger.fit(pods)
    room, warm = fit.room, fit.warm
    if pods.among_pods:
        unsure = among
        if ledger.shortcuts:
            ledger.last_look = WholeFleet(ledger, fit, pods, siblings, ledger.lost)
            room, warm, unsure = ledger.last_look.room()
        room, warm = room * among, warm * among
        for target in (room * unsure).nonzero()[0].tolist():
            room[target], warm[target] = PodByPod(ledger, pods, target, siblings).room(enough)
    for limit in pods.cluster_limits:
        room = np.minimum(room, limit.capacity())
        warm = np.minimum(warm, room)
    return room, warm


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
    look = ledger.last_look if ledger.last_look and ledger.last_look.is_for(pods, siblings) else None
    singles = look.best_of_each([target for target, count in wants.items() if count == 1]) if look else {}
    for target, count in wants.items():
        if target in singles:
            spots[singles[target]] = taken[target] = 1
        elif count > 0 and look and (best := look.best_nodes(target, count)):
            spots.update(dict.fromkeys(sorted(best), 1))
            taken[target] = count
        elif count > 0 and fit.room[target]:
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
