"""Says what would have to change for a workload's remaining replicas to fit."""

from collections.abc import Iterator, Mapping

from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.errors import listed

_MOST = 5
_BY_OBSTACLE = {
    Why.NOT_SELECTED: "add {targets} to the policy's targets",
    Why.TAINTED: "tolerate the taint of {targets} in the policy, or take it off",
    Why.NOT_READY: "bring {targets} back",
    Why.DRAINED: "end the drain of {targets}",
    Why.WEIGHT_ZERO: "give {targets} a weight",
    Why.NO_SPREAD_LABEL: "give {targets} the label {subject}",
    Why.MAX_SKEW: "make room in the {subject} that has the fewest, or raise maxSkew",
    Why.AT_MAX: "raise the max of {targets} in the policy's preferences",
    Why.MAX_BELOW_COPY: "raise the max of {targets} in the policy's preferences",
    Why.BEYOND_TARGETS_MAX: "raise targets.max",
    Why.NOT_SERVED: "install the definition of {subject} on {targets}",
    Why.LIMIT_RANGE: "change the pods' resources, or the LimitRange on {targets}",
    Why.QUOTA_NEEDS_VALUE: "set the requests and limits that the quota on {targets} demands",
    Why.OVER_QUOTA: "raise the quota on {targets}: {detail}",
    Why.NO_NODES: "give {targets} nodes",
    Why.NODE_AFFINITY: "give {targets} nodes that suit it: it {detail}",
    Why.NODE_TAINTS: "tolerate the taints of the nodes of {targets}",
    Why.UNBOUND_CLAIM: "create what its claim needs on {targets}: {detail}",
    Why.CLAIM_AFFINITY: "give {targets} nodes where its volumes and devices are",
    Why.CLAIM_IN_USE: "give each pod a claim of its own",
    Why.CLUSTER_LIMITS: "raise the autoscaler's limits for {targets}",
    Why.NO_PARTNER: "run the pods that it must be near on {targets}",
    Why.POD_AFFINITY: "make room beside the pods that it must be near on {targets}",
    Why.ANTI_AFFINITY: "add nodes or zones to {targets}, or make the anti-affinity preferred",
    Why.TOPOLOGY_SPREAD: "make room in the emptiest domain of {targets}, or raise the pods' maxSkew",
    Why.HOST_PORT: "add nodes to {targets}, since each has the host port {subject} only once",
    Why.NO_SLOTS: "raise the capacity of {targets}, or add a shard",
}


def remedies(info: WorkloadInfo, obstacles: Mapping[int, Obstacle]) -> Iterator[str]:
    """Each removes the first obstacle on some targets. The nearest misses come first."""
    if not (lacking := info.unplaced + (info.stranded_count if info.movable else 0)):
        return
    names, alike = info.pod_sets[0].ledger.fleet.names, dict[tuple[Why, str], list[int]]()
    for target, obstacle in sorted(obstacles.items(), key=lambda item: (not item[1].why.nodes_help, -item[1].nearest)):
        alike.setdefault((obstacle.why, obstacle.subject), []).append(target)
    for (why, subject), targets in list(alike.items())[:_MOST]:
        if why is Why.INSUFFICIENT:
            yield from (_more_nodes(info, target, lacking, subject) for target in targets[:3])
        elif why in _BY_OBSTACLE:
            named = listed([names[target] for target in targets], most=3)
            yield _BY_OBSTACLE[why].format(targets=named, subject=subject, detail=obstacles[targets[0]].detail)


def _more_nodes(info: WorkloadInfo, target: int, lacking: int, resource: str) -> str:
    name = info.pod_sets[0].ledger.fleet.names[target]
    best = [_best_group(pod_set, target) for pod_set in info.pod_sets if pod_set.at(target).replicas] or [("", 0)]
    if not all(per_node for _, per_node in best):
        return f"lower its {resource} request, or give {name} larger nodes"
    if len(info.pod_sets) > 1 or info.group:
        return f"add nodes to {name}, or free {resource} there"
    if not info.is_divided:
        pod_set = info.pod_sets[0]
        among = pod_set.ledger.fleet.mask(other == name for other in pod_set.ledger.fleet.names)
        lacking = info.whole(target) - int(pod_set.capacity(among, info.whole(target))[0][target])
    group, per_node = best[0]
    count = max(1, -(-lacking // per_node))
    return f"let {name} have at least {count:,} more {'node' if count == 1 else 'nodes'}" + (
        f" in {group}" if group else ""
    )


def _best_group(pod_set: PodSet, target: int) -> tuple[str, int]:
    """The group of which an empty node holds most of the pods, and how many that is."""
    ledger, pods = pod_set.ledger, pod_set.at(target).pods
    here = ledger.nodes.of(target)
    holds = (ledger.empty[:, here][pods.rows] // pods.amounts).min(axis=0) * ledger.fit(pods).allowed[here]
    node = int(holds.argmax())
    return ledger.nodes.pools[ledger.nodes.pool_of[here.start + node]].group, int(holds[node])
