"""Puts a decider's obstacles and trace into the words of a placement's reason and of `explain`."""

from collections.abc import Mapping

from moorage.engine.assign.causes import Causes
from moorage.engine.assign.decider import Decider
from moorage.engine.assign.remedies import remedies
from moorage.engine.assign.whole import Whole
from moorage.engine.fleet import Fleet
from moorage.engine.inputs.rules import OTHER_KIND
from moorage.engine.result.obstacles import Obstacle
from moorage.engine.result.plan import Explanation, Verdict
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo, total
from moorage.model.core import annotations
from moorage.model.core.errors import listed
from moorage.model.core.units import format_amount
from moorage.model.pods.shapes import PORT


def shortfall(info: WorkloadInfo, obstacles: Mapping[int, Obstacle], fleet: Fleet) -> str:
    """Counts the targets by what ruled them out."""
    clauses = []
    if info.stranded:
        causes = [f"{fleet.names[target]} is {why}" for target, (_, why) in sorted(info.stranded.items())]
        clauses.append(listed(causes))
        if info.keeps_its_work:
            clauses.append("a Job's completions are divided once, so it stays until it has finished")
        elif not info.movable:
            clauses.append(f'a stateful workload moves only if annotated {annotations.MOVABLE}: "true"')
    if info.unplaced or info.movable:
        clauses.insert(0, census(info, obstacles, fleet))
    if not info.rules.spec.partial:
        clauses.append("partial is false, so it grows by all that is missing or not at all")
    elif info.is_divided and info.workload.is_gang and info.unplaced > 1 and not info.counts():
        clauses.append(f"its {info.unplaced} pods start together or not at all")
    return "; ".join(clauses)


def census(info: WorkloadInfo, obstacles: Mapping[int, Obstacle], fleet: Fleet) -> str:
    noun = "shards" if info.rules.for_shards else "clusters"
    targets = int(((fleet.is_shard == info.rules.for_shards) & ~fleet.unknown).sum())
    if not targets:
        return f"0/0 {noun} fit: there is no {noun[:-1].capitalize()} among the inputs"
    by_label: dict[str, list[Obstacle]] = {}
    for _, obstacle in sorted(obstacles.items()):
        if obstacle.is_candidate:
            by_label.setdefault(obstacle.label, []).append(obstacle)
    groups = sorted(by_label.values(), key=lambda group: (-len(group), group[0].label))
    told = ", ".join(f"{len(group)} {max(group, key=lambda obstacle: obstacle.nearest)}" for group in groups)
    return f"{targets - sum(map(len, groups))}/{targets} {noun} fit" + (f": {told}" if told else "")


def explanation(
    decider: Decider, info: WorkloadInfo, obstacles: Mapping[int, Obstacle], fleet: Fleet
) -> Explanation | None:
    trace = decider.trace_of(info)
    if trace is None:
        return None
    before, after = total(pod_set.previous for pod_set in info.pod_sets), info.counts()
    has_one_shape = len(decider.members) == len(info.pod_sets) == 1 and not info.workload.is_daemon
    causes = Causes(decider, info, trace, obstacles)
    verdicts = tuple(
        Verdict(
            target=name,
            before=before.get(target),
            after=after.get(target),
            capacity=None if target in trace.barred or not has_one_shape else int(trace.capacity[target]),
            load=trace.load[target],
            excluded=str(trace.barred.get(target, "")),
            lost_at=str(trace.choice.dropped.get(target, "")),
            scores=trace.choice.scores.get(target, {}),
            no_more="" if target in trace.barred else str(obstacles.get(target, "")),
            because=causes.of(target),
        )
        for target, name in enumerate(fleet.names)
        if trace.barred.get(target) != OTHER_KIND and (not fleet.unknown[target] or target in before)
    )
    mode: str = info.rules.spec.divide
    if isinstance(decider, Whole) and decider.daemons_only:
        mode = "on every eligible cluster"
    elif isinstance(decider, Whole) and mode not in ("Single", "Duplicate"):
        what = "it" if len(decider.members) == 1 else "a workload of its group"
        mode = f"{mode}, placed as Single because {what} cannot be divided"
    return Explanation(
        mode=mode,
        choice="next" if not trace.acted else "remove" if trace.choice.removing else "add",
        winner=None if trace.choice.winner is None else fleet.names[trace.choice.winner],
        verdicts=verdicts,
        together=tuple(member.workload.ref for member in decider.members if member is not info),
        pods=() if info.rules.for_shards else tuple(map(_asks, info.pod_sets)),
        remedies=tuple(remedies(info, obstacles)),
    )


def _asks(pod_set: PodSet) -> str:
    requests = pod_set.variants[0].pods.shape.requests
    asked = [
        name if name.startswith(PORT) else f"{name} {format_amount(name, amount)}"
        for name, amount in requests
        if name != "pods"
    ]
    counted = f"{pod_set.name} ({pod_set.variants[0].replicas}): " if pod_set.name else ""
    return counted + (", ".join(asked) or "no requests") + (", before overrides" if len(pod_set.variants) > 1 else "")
