"""Chooses the targets for whole copies, and says why the others are not chosen."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, ints
from moorage.engine.assign.decider import Decider
from moorage.engine.assign.division.batches import advance
from moorage.engine.assign.division.tally import Tally
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.plugins.candidates import Outlook
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.pod_sets import DaemonPodSet, PodSet, release_all
from moorage.engine.state.workload_info import WorkloadInfo, total, trial

_OnMiss = Callable[[WorkloadInfo, PodSet, int, int], None]


class WholeChoice(Decider):
    def __init__(
        self, ledger: Ledger, members: Sequence[WorkloadInfo], *, traced: bool, anchors: Sequence[int] = ()
    ) -> None:
        """`anchors` are targets that the group cannot leave, because a member that is on hold is there."""
        super().__init__(ledger, members, traced=traced)
        self.anchors = set(anchors)
        spec = self.rules.spec
        self.daemons_only = members[0].workload.is_daemon and all(m.workload.is_daemon for m in members) and not anchors
        self.limit = (
            UNLIMITED if self.daemons_only else (spec.targets.max or UNLIMITED) if spec.divide == "Duplicate" else 1
        )
        if members[0].most_copies is not None:
            self.limit = min(self.limit, members[0].most_copies)
        self.pod_sets = [(member, pod_set) for member in members if not member.finished for pod_set in member.pod_sets]
        if len(self.pod_sets) > 1:
            self.pod_sets.sort(key=lambda p: p[1].precedence(), reverse=True)

    def _holders(self) -> set[int]:
        return self.anchors.union(*(pod_set.count for _, pod_set in self.pod_sets))

    def _look(self) -> Outlook:
        size, pods = self.ledger.fleet.size, self.pod_sets[0][1].variants[0].pods
        eligible = self.rules.reachable if self.daemons_only else self.rules.eligible
        copies = np.zeros(size, np.int64)
        step = np.zeros(pods.load.shape, np.int64)
        outlook = Outlook(
            self.ledger, pods, self.members[0].demand, self._others(), step, copies, eligible, copies.copy()
        )
        if self.has_filters:
            self._filter(outlook)
        return outlook

    def _sizes(self, member: WorkloadInfo, pod_set: PodSet) -> Ints | int:
        if self.ledger.fleet.size and (
            len(pod_set.variants) > 1 or (member.autoscaler and pod_set.previous) or member.floors
        ):
            return np.array([member.whole_at(pod_set, target) for target in range(self.ledger.fleet.size)], np.int64)
        return member.whole_at(pod_set, None)

    def _fit_whole(self, among: Mask, on_miss: _OnMiss | None = None) -> tuple[Mask, Mask, Ints]:
        """Where a whole copy fits, where it does so without a new node, and how many of its largest pods would."""
        fits, warm, most = among & self._within_max() if self.rules.has_maxima else among, among, None
        with (
            trial(self.ledger, [pod_set for _, pod_set in self.pod_sets[:-1]])
            if len(self.pod_sets) > 1
            else nullcontext()
        ):
            for member, pod_set in self.pod_sets:
                sizes = self._sizes(member, pod_set)
                capacity, open_capacity = pod_set.capacity(fits, sizes if isinstance(sizes, int) else int(sizes.max()))
                if on_miss:
                    for target in (fits & (capacity < sizes)).nonzero()[0].tolist():
                        on_miss(member, pod_set, target, int(capacity[target]))
                fits, warm = fits & (capacity >= sizes), warm & (open_capacity >= sizes)
                if most is None and (not isinstance(pod_set, DaemonPodSet) or pod_set is self.pod_sets[-1][1]):
                    most = capacity.copy()
                if pod_set is not self.pod_sets[-1][1]:
                    pod_set.ensure({target: member.whole_at(pod_set, target) for target in fits.nonzero()[0].tolist()})
        assert most is not None
        return fits, warm, most

    def _within_max(self) -> Mask:
        within = np.ones(self.ledger.fleet.size, np.bool_)
        for member in self.members if self.rules.has_maxima else ():
            if not member.workload.is_daemon:
                within &= sum(self._sizes(member, pod_set) for pod_set in member.pod_sets) <= self.rules.most
        return within

    def _choose(
        self, outlook: Outlook, fixed: set[int], among: Mask, copies: int, home: set[int], *, must_fit: bool = True
    ) -> set[int]:
        """The best targets for more copies, beside the `fixed` ones."""
        fits, warm, most = self._fit_whole(among)
        if home and len(self.pod_sets) > 1:  # Its own pods must not make the target where it is look the fuller.
            with trial(self.ledger, pod_sets := [pod_set for _, pod_set in self.pod_sets]):
                release_all(pod_sets)
                most = self._fit_whole(among)[2]
        outlook.warm, outlook.count = warm.astype(np.int64), ints(len(among), dict.fromkeys(fixed, 1))
        outlook.per_new_node = np.ones_like(most) if self.ledger.can_add_nodes else None
        tally = self._tally(outlook, fits, most)
        tally.home = ints(len(among), dict.fromkeys(home, 1)) if home else None
        if not must_fit:
            tally.spreads = tuple(spread._replace(hard=False) for spread in tally.spreads)
        self._note(tally, most, copies)
        copies -= advance(tally, copies)
        if not must_fit:  # Of the copies that cannot be whole, the largest stay.
            tally.bound = among.astype(np.int64)
            tally.weight = ints(len(among), total(pod_set.count for _, pod_set in self.pod_sets))
            advance(tally, copies)
        return set(tally.count.nonzero()[0].tolist()) - fixed

    def _tally(self, outlook: Outlook, fits: Mask, most: Ints) -> Tally:
        rules, mode = self.rules, self.rules.spec.divide
        weight = 1 / np.maximum(most, 1) if mode == "Pack" else most if mode == "Capacity" else rules.weight
        return Tally(
            outlook=outlook,
            scorer=rules.adding,
            sign=1,
            is_whole=True,
            bound=fits.astype(np.int64),
            spreads=() if self.daemons_only else rules.spreads,
            tier=rules.tier,
            soft=self._until_soft(outlook),
            weight=None if mode == "Scored" or (weight is rules.weight and rules.weighs_alike) else weight,
        )

    def _mask(self, targets: set[int]) -> Mask:
        return ints(self.ledger.fleet.size, dict.fromkeys(targets, 1)) > 0

    def obstacles(self, shortages: Shortages) -> dict[int, Obstacle]:
        if not self.pod_sets:
            return {}
        outlook = self._look()
        found = {t: why for t, why in self.rules.barred.items() if not outlook.eligible[t]} | self.refused
        too_small = (outlook.eligible & ~self._within_max()).nonzero()[0].tolist()
        found |= dict.fromkeys(too_small, Obstacle(Why.MAX_BELOW_COPY))

        def note(member: WorkloadInfo, pod_set: PodSet, target: int, capacity: int) -> None:
            own = pod_set.charged.get(target, 0)
            why = shortages.of(pod_set.at(target).pods).at(
                target, capacity - own, member.whole_at(pod_set, target) - own, pod_set.siblings
            )
            name = f"{member.workload.ref.name} {pod_set.name}".strip() if len(self.pod_sets) > 1 else ""
            found[target] = why._replace(detail=": ".join(filter(None, (name, why.detail))))

        fits, _, _ = self._fit_whole(outlook.eligible, note)
        holders = self._holders()
        if len(holders) < self.limit and any(spread.hard for spread in self.rules.spreads):
            keys = ", ".join(spread.key for spread in self.rules.spreads if spread.hard)
            found |= {t: Obstacle(Why.MAX_SKEW, subject=keys) for t in fits.nonzero()[0].tolist() if t not in holders}
        return found
