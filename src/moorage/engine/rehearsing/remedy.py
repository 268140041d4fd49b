"""Finds the nodes, beyond today's ceilings, that would make a loss survivable."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from moorage.engine.assign.decider import Decider
from moorage.engine.assign.divided import Divided
from moorage.engine.assign.divided_group import DividedGroup
from moorage.engine.commit.usage import new_nodes
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.nodes import Nodes
from moorage.engine.rehearsing.losses import Loss
from moorage.engine.reserving.holds import Hold
from moorage.engine.result.obstacles import Obstacle
from moorage.engine.result.plan import NewNodes
from moorage.engine.state.pod_sets import DaemonPodSet, PodSet, Variant
from moorage.engine.state.workload_info import WorkloadInfo, trial
from moorage.model.pods.shapes import Shape

_MOST_NODES = 5_000


class Want(NamedTuple):
    """For each target that lacks only nodes, the pods to make room for there, all at once."""

    pods: Mapping[int, Sequence[tuple[Shape, int]]]

    @classmethod
    def of(cls, decider: Decider, lacking: Mapping[WorkloadInfo, int], obstacles: Mapping[int, Obstacle]) -> "Want":
        def pods_on(target: int) -> list[tuple[Shape, int]]:
            pod_sets = [(m, pod_set) for m in decider.members for pod_set in m.pod_sets if not m.workload.is_daemon]
            is_divided = isinstance(decider, Divided | DividedGroup)
            return [
                (p.at(target).pods.shape, lacking.get(m, 1) if is_divided else m.whole_at(p, target))
                for m, p in pod_sets
            ]

        return cls({t: pods_on(t) for t, obstacle in obstacles.items() if obstacle.why.nodes_help})

    @classmethod
    def of_units(cls, hold: Hold, count: int) -> "Want":
        pods = [(piece.shape, piece.replicas * count) for piece in hold.pieces]
        return cls(dict.fromkeys(hold.rules.eligible.nonzero()[0].tolist(), pods))


def nodes_for(wants: Sequence[Want], ledger: Ledger, loss: Loss, daemons: Sequence[PodSet]) -> tuple[NewNodes, ...]:
    """In as few clusters as will do."""
    wants = [want for want in wants if want.pods]
    if not wants:
        return ()
    size = min(_MOST_NODES, sum(max(sum(n for _, n in pods) for pods in want.pods.values()) for want in wants))
    scratch, used = _empty_nodes(ledger, loss, size), dict[int, None]()
    for daemon in daemons:
        for target in daemon.count:
            variant = Variant(scratch.pods(daemon.at(target).pods.shape, ""), 1)
            DaemonPodSet(scratch, "", [variant], {}).ensure({target: 1})
    for want in wants:
        for target in sorted(want.pods, key=lambda target: (target not in used, target)):
            pod_sets = [PodSet(scratch, "", [Variant(scratch.pods(s, ""), n)], {}) for s, n in want.pods[target]]
            with trial(scratch, pod_sets):
                fits = _fill(pod_sets, target)
            if fits:
                _fill(pod_sets, target)
                used[target] = None
                break
    return new_nodes(scratch)


def _fill(pod_sets: Sequence[PodSet], target: int) -> bool:
    for pod_set in pod_sets:
        pod_set.ensure({target: pod_set.variants[0].replicas}, dense=True)
    return all(pod_set.charged.get(target, 0) == pod_set.variants[0].replicas for pod_set in pod_sets)


def _empty_nodes(ledger: Ledger, loss: Loss, size: int) -> Ledger:
    """`size` more of each kind of node that survives."""
    nodes, fleet = ledger.nodes, ledger.fleet
    kinds = {
        (pool.target, pool.group): pool._replace(size=size, existing=0, names=())
        for number, pool in enumerate(nodes.pools)
        if not (fleet.is_shard[pool.target] or number in loss.pools)
    }
    return Ledger(fleet, Nodes(fleet, list(kinds.values())))
