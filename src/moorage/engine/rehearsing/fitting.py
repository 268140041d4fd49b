"""How much more of one workload fits, once the whole plan has had its room."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

from msgspec import structs

from moorage.engine.assign.decider import Decider
from moorage.engine.assign.divided import Divided
from moorage.engine.assign.modes import decider_of
from moorage.engine.commit.usage import new_nodes
from moorage.engine.cycle.placing import Progress
from moorage.engine.cycle.planner import Cycle, run_cycle
from moorage.engine.fit.free_resources import Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.options import Options
from moorage.engine.queueing.requests import Requests, affordable, copy_of, lacking, replica_of, times
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.result.plan import NewNodes, Plan
from moorage.engine.state.pod_sets import Counts
from moorage.engine.state.workload_info import WorkloadInfo, together, total, trial
from moorage.model.api.inputs import Inputs
from moorage.model.core.objects import Ref
from moorage.model.core.units import format_amount

MOST_REPLICAS, MOST_INSTANCES = 100_000, 1_000


class Room(NamedTuple):
    """`targets` has the replicas that each would get, and `limits` what each target runs out of.

    `is_cut`: the count stopped here.
    """

    amount: int
    is_cut: bool
    targets: Mapping[str, int]
    limits: Mapping[str, str]
    new_nodes: tuple[NewNodes, ...]


class Fitting(NamedTuple):
    """Two answers, each as if the other were not taken. An instance is one more of it, with all that stays `together`.

    It has no `replicas` if it has several components.
    """

    workload: Ref
    together: tuple[Ref, ...]
    replicas: Room | None
    instances: Room


def fit(inputs: Inputs, options: Options, ref: Ref, progress: Progress | None = None) -> tuple[Plan, Fitting | None]:
    """None for a workload that no policy selects. Raises InputError or PluginError."""
    cycle = run_cycle(inputs, options, progress, is_for_trials=True)
    return cycle.plan, _fit(cycle, ref) if ref in cycle.infos else None


def _fit(cycle: Cycle, ref: Ref) -> Fitting:
    info, ledger = cycle.infos[ref], cycle.ledger
    members = next(group for group in together(cycle.infos.values()) if info in group)
    others = tuple(member.workload.ref for member in members if member is not info)
    account = cycle.accounts.of(info)

    def within_quota(each: Requests, most: int, measure: Callable[[int], Room]) -> Room:
        left = account.room(borrowing=True) if account else {}
        room = measure(min(most, allowed := affordable(each, left)))
        if not (account and room.is_cut and allowed < most):
            return room
        name = lacking(times(each, allowed + 1), left)
        cause = f"{account.ref} has a limit of {format_amount(name, account.limit[name])} {name}"
        names = [ledger.fleet.names[target] for target in info.rules.eligible.nonzero()[0].tolist()]
        return room._replace(is_cut=False, limits=dict.fromkeys(names, cause))

    replicas, copies = None, max(1, len(info.counts())) if info.rules.spec.divide == "Duplicate" else 1
    if len(info.pod_sets) == 1:
        each = times(replica_of(info.pod_sets[0]), copies)
        replicas = within_quota(each, MOST_REPLICAS, partial(_replicas, ledger, _beside(info, members)))
    whole = sum(
        (Counter(times(copy_of(_fresh(m)), 1 if m.workload.is_daemon else copies)) for m in members), Counter[str]()
    )
    return Fitting(ref, others, replicas, within_quota(whole, MOST_INSTANCES, partial(_instances, ledger, members)))


def _beside(info: WorkloadInfo, members: Sequence[WorkloadInfo]) -> WorkloadInfo:
    """More of one workload go only where the rest of its group is."""
    held = total(member.counts() for member in members if member is not info and not member.finished)
    if not held:
        return info
    others = set(range(info.pod_sets[0].ledger.fleet.size)) - held.keys()
    return structs.replace(info, closed=info.closed | dict.fromkeys(others, Obstacle(Why.WITHOUT_GROUP)))


def _fresh(info: WorkloadInfo) -> WorkloadInfo:
    """Another of the same, which is nowhere yet."""
    siblings: dict[str, Spots] = {}
    pod_sets = [type(pod_set)(pod_set.ledger, pod_set.name, pod_set.variants, siblings) for pod_set in info.pod_sets]
    return structs.replace(
        info,
        pod_sets=pod_sets,
        record=None,
        paused="",
        finished=False,
        rebalancing=False,
        stranded={},
        cap=None,
        most_copies=None,
    )


def _replicas(ledger: Ledger, info: WorkloadInfo, limit: int) -> Room:
    info = _fresh(info) if info.paused or info.finished else structs.replace(info, stranded={})
    info.rules, info.rebalancing = copy(info.rules), False
    info.rules.spec = structs.replace(info.rules.spec, partial=True)
    was_open = ledger.occupants > 0
    with trial(ledger, info.pod_sets):
        decider, before = decider_of(ledger, [info]), info.counts()
        if not isinstance(decider, Divided):
            return _growing_whole(ledger, decider, limit)
        decider.wanted = sum(before.values()) + limit
        decider.advance(growth=None)
        added = {target: count - before.get(target, 0) for target, count in info.counts().items()}
        amount = max(0, sum(added.values()))
        obstacles = decider.obstacles(Shortages(ledger))
        return _room(ledger, amount, amount >= limit, added, obstacles, new_nodes(ledger, was_open))


def _growing_whole(ledger: Ledger, decider: Decider, limit: int) -> Room:
    """Whole copies grow where they are, all alike."""
    info, was_open = decider.members[0], ledger.occupants > 0
    pod_set, rules, before = info.pod_sets[0], decider.rules, info.counts()
    if not before:
        decider.advance(growth=None)
    holders = info.counts()
    capacity = pod_set.capacity(rules.eligible, max(holders.values(), default=0) + limit)[0]
    most = {t: int(min(capacity[t], rules.most[t])) if rules.eligible[t] else n for t, n in holders.items()}
    amount = max(0, min(limit, min((most[t] - before.get(t, 0) for t in holders), default=0)))
    pod_set.ensure({target: before.get(target, 0) + amount for target in holders})
    shortages = Shortages(ledger)
    obstacles = decider.obstacles(shortages) if not holders else {}
    for target in (target for target in holders if most[target] - before.get(target, 0) <= amount):
        why = Obstacle(Why.AT_MAX) if most[target] < capacity[target] else None
        obstacles[target] = (
            rules.barred.get(target) or why or shortages.of(pod_set.at(target).pods).at(target, 0, 1, pod_set.siblings)
        )
    added = dict.fromkeys(holders, amount)
    return _room(ledger, amount, amount >= limit, added, obstacles, new_nodes(ledger, was_open))


def _instances(ledger: Ledger, members: Sequence[WorkloadInfo], limit: int) -> Room:
    added, was_open, amount = Counter[int](), ledger.occupants > 0, 0
    with ledger.trial():
        added_nodes = new_nodes(ledger, was_open)
        while amount < limit:
            decider = decider_of(ledger, fresh := [_fresh(member) for member in members])
            decider.advance(growth=None)
            if decider.wants_more or not any(count for member in fresh for count in member.counts().values()):
                break
            added.update(total(member.counts() for member in fresh if not member.workload.is_daemon))
            amount += 1
            added_nodes = new_nodes(ledger, was_open) if ledger.can_add_nodes else added_nodes
        obstacles = decider.obstacles(Shortages(ledger)) if amount < limit else {}
    return _room(ledger, amount, amount >= limit, added, obstacles, added_nodes)


def _room(
    ledger: Ledger,
    amount: int,
    is_cut: bool,
    added: Counts,
    obstacles: Mapping[int, Obstacle],
    added_nodes: tuple[NewNodes, ...],
) -> Room:
    names = ledger.fleet.names
    limits = {names[t]: str(why) for t, why in sorted(obstacles.items()) if why.is_candidate}
    return Room(amount, is_cut, {names[t]: added[t] for t in sorted(added) if added[t] > 0}, limits, added_nodes)
