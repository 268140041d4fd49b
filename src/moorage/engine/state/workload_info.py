"""The working state of one workload: what it wants, what it holds, and what became of it."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from moorage.engine.arrays import Mask
from moorage.engine.fit.ledger import Ledger
from moorage.engine.inputs.rules import Rules
from moorage.engine.plugins.protocols import Demand
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.pod_sets import Counts, PodSet
from moorage.model.api.placements import Eviction, Record
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.core import catalog
from moorage.model.core.objects import dig
from moorage.model.workloads.autoscalers import Autoscaler
from moorage.model.workloads.workload import Workload


class WorkloadInfo(Struct, eq=False):
    workload: Workload
    rules: Rules
    pod_sets: list[PodSet]
    record: Record | None = None
    autoscaler: Autoscaler | None = None
    # Where overrides change its pods: what each set of targets gets.
    overridden: Sequence[tuple[Workload, Mask]] = ()
    # The autoscaler's floor on the targets where an override sets it.
    floors: Counts = {}
    # Workloads with the same group are decided as one.
    group: Hashable = None
    # DryRun or Held: decided on trial only.
    paused: str = ""
    movable: bool = True
    has_data: bool = False
    reserved: bool = False
    finished: bool = False
    counts_two_revisions: bool = False
    released: frozenset[int] = frozenset()
    rebalancing: bool = False
    most_moves: int | None = None
    closed: dict[int, Obstacle] = {}
    # The count that somebody else was seen to have set on each target: an HPA among the inputs, a foreign one, or a
    # person.
    autoscaled: Counts = {}
    has_hpa: bool = False
    foreign_hpa: bool = False
    unplaced: int = 0
    # For each target with replicas that should leave and cannot: how many, and why they should.
    stranded: dict[int, tuple[int, str]] = {}
    # What its FleetQuota admits: replicas in all or in one copy, and copies. The replicas beyond that are `withheld`.
    cap: int | None = None
    most_copies: int | None = None
    withheld: int = 0
    ceilings: Counts | None = None
    # By target, if it has made way for others in this plan or an earlier one.
    evictions: dict[int, Eviction] | None = None
    queued_at: int | None = None

    @property
    def stranded_count(self) -> int:
        return sum(count for count, _ in self.stranded.values()) if self.stranded else 0

    @property
    def is_divided(self) -> bool:
        return self.workload.divisible and self.rules.spec.divide not in WHOLE_MODES

    @property
    def is_scalable(self) -> bool:
        """Whether a copy works with fewer replicas than it asks for."""
        return self.workload.divisible or self.workload.ref.type == ("apps", "StatefulSet")

    @property
    def keeps_its_work(self) -> bool:
        """Whether it is a Job whose completions have been shared out. Those of a Job that exists cannot change."""
        manifest, previous = self.workload.manifest, self.pod_sets[0].previous
        if manifest.ref.type != catalog.JOB or not self.is_divided or dig(manifest.body, "/spec/completions") is None:
            return False
        # One that has all the work can take it elsewhere.
        return len(previous) > 1 or (len(previous) == 1 and previous.keys().isdisjoint(self.rules.evicts))

    def counts(self) -> Counts:
        return (
            self.pod_sets[0].count.copy()
            if len(self.pod_sets) == 1
            else total(pod_set.count for pod_set in self.pod_sets)
        )

    def is_on(self, target: int) -> bool:
        """A copy without replicas will do only if none is wanted, or an autoscaler will add them."""
        counts = [pod_set.count[target] for pod_set in self.pod_sets if target in pod_set.count]
        return any(counts) or (bool(counts) and (self.autoscaler is not None or not self.whole(target)))

    def wanted(self) -> int:
        """The replicas of a divided workload, as far as they are admitted."""
        return self._asked() if self.cap is None else min(self._asked(), self.cap)

    def _asked(self) -> int:
        """An autoscaler's count is the one recorded."""
        pod_set = self.pod_sets[0]
        if self.autoscaler:
            return max(self._floor(None), sum(pod_set.previous.values()))
        if len(pod_set.previous) > 1 and self.keeps_its_work:
            return max(pod_set.variants[0].replicas, len(pod_set.previous))
        return pod_set.variants[0].replicas

    def _floor(self, target: int | None) -> int:
        assert self.autoscaler
        pod_set = self.pod_sets[0]
        floor = (
            self.autoscaler.min_replicas if target is None else self.floors.get(target, self.autoscaler.min_replicas)
        )
        if pod_set.previous:
            return 0 if self.autoscaler.may_idle else floor
        # With a floor of 0 it starts as it would on one cluster. Otherwise it would arrive nowhere.
        return floor or max(1, min(pod_set.variants[0].replicas, self.autoscaler.max_replicas))

    def whole_at(self, pod_set: PodSet, target: int | None) -> int:
        """The size of a whole copy. An autoscaler's count is the one recorded, there or on the copy that must move."""
        if self.is_divided:
            return max(self.wanted(), 0 if target is None or self.cap is not None else self.floors.get(target, 0))
        size = self._copy_size(pod_set, target)
        if self.cap is None:
            return size
        held = 0 if target is None else pod_set.count.get(target, 0)
        return min(size, max(self.cap, held))

    def _copy_size(self, pod_set: PodSet, target: int | None) -> int:
        if self.autoscaler is None or pod_set is not self.pod_sets[0]:
            return (pod_set.variants[0] if target is None else pod_set.at(target)).replicas
        moving = max(
            (n for t, n in pod_set.previous.items() if t in self.rules.evicts or len(pod_set.previous) == 1), default=0
        )
        return max(self._floor(target), moving if target is None else pod_set.previous.get(target, moving))

    def whole(self, target: int | None) -> int:
        return sum(self.whole_at(pod_set, target) for pod_set in self.pod_sets)

    def note_evictions(self, evictions: dict[int, Eviction], stopping: Collection[int], targets: int) -> None:
        """It does not grow again where its evicted pods are still `stopping`, or the cluster would keep just those.

        Data stays where it is, so the replicas come back there.
        """
        self.evictions, self.released = evictions, self.released.union(evictions)
        closed = {t: why for t, why in self.closed.items() if self.keeps_its_work or why.why is not Why.NO_COMPLETIONS}
        held = self.pod_sets[0].count.keys()
        if self.workload.stateful and not self.movable:
            closed = (
                dict.fromkeys(set(range(targets)) - evictions.keys() - held, Obstacle(Why.WITHOUT_ITS_DATA)) | closed
            )
        self.closed = dict.fromkeys(set(stopping) - held, Obstacle(Why.STILL_STOPPING)) | closed
        for pod_set in self.pod_sets:
            pod_set.limit = pod_set.limit | {target: pod_set.count.get(target, 0) for target in stopping}

    def demand(self) -> Demand:
        manifest, requests = self.workload.manifest, dict(self.pod_sets[0].variants[0].pods.shape.requests)
        ref = manifest.ref
        return Demand(
            ref.kind, ref.namespace, ref.name, manifest.labels, manifest.annotations, self.whole(None), requests
        )

    def lingering(self, pod_set: PodSet, *, grow_only: bool) -> Counts:
        """The replicas that stay on as `retiring` after this plan."""
        if not (grow_only or self.has_data) or not (pod_set.previous or pod_set.retiring):
            return {}
        moved = any(count > pod_set.previous.get(target, 0) for target, count in pod_set.count.items())
        lingering = {}
        for target, had in total([pod_set.previous, pod_set.retiring]).items():
            gone, extra = target not in pod_set.count, had - pod_set.count.get(target, 0)
            awaits_data = target not in self.released and (gone or moved or target in pod_set.retiring)
            if (gone or extra > 0) and (grow_only or awaits_data):
                lingering[target] = extra
        return lingering

    def charge_stragglers(self, *, grow_only: bool) -> None:
        """Replicas that stay where they found no room take it if it has since come free, as they would next time."""
        for pod_set in self.pod_sets if not self.finished else ():
            pod_set.ensure(total([pod_set.count, self.lingering(pod_set, grow_only=grow_only)]))

    def release(self, *, grow_only: bool) -> None:
        """Frees the room of replicas that have left. Those that were already retiring have not been seen gone."""
        for pod_set in self.pod_sets:
            if pod_set.charged == pod_set.count:
                continue
            lingering = self.lingering(pod_set, grow_only=grow_only)
            for target in list(pod_set.charged):
                count = pod_set.count.get(target, 0)
                unseen = min(count, pod_set.previous.get(target, 0)) + pod_set.retiring.get(target, 0)
                pod_set.trim(target, max(count + lingering.get(target, 0), unseen))


def together(infos: Iterable[WorkloadInfo]) -> list[list[WorkloadInfo]]:
    """The groups that are decided as one, in the order of their first members."""
    groups: dict[Hashable, list[WorkloadInfo]] = {}
    for info in infos:
        groups.setdefault(info.group or info, []).append(info)
    return list(groups.values())


def total(counts: Iterable[Counts]) -> Counts:
    summed: Counts = {}
    for more in counts:
        summed.update({target: summed.get(target, 0) + count for target, count in more.items()} if summed else more)
    return summed


@contextmanager
def trial(ledger: Ledger, pod_sets: Iterable[PodSet]) -> Iterator[None]:
    """Whatever happens to these pod sets inside is undone at the end."""
    saved = [(pod_set, pod_set.save()) for pod_set in pod_sets]
    try:
        with ledger.trial():
            yield
    finally:
        for pod_set, state in saved:
            pod_set.restore(state)
