"""One workload in one plan: what it wants, what it holds, and what became of it."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from moorage.engine.fit.ledger import Ledger
from moorage.engine.inputs.rules import Rules
from moorage.engine.plugins.protocols import Demand
from moorage.engine.result.obstacles import Obstacle
from moorage.engine.state.pod_sets import Counts, Part
from moorage.model.api.placements import Record
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.core import catalog
from moorage.model.core.objects import dig
from moorage.model.workloads.autoscalers import Autoscaler
from moorage.model.workloads.workload import Workload


class Holding(Struct, eq=False):
    workload: Workload
    rules: Rules
    parts: list[Part]
    record: Record | None = None
    autoscaler: Autoscaler | None = None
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

    @property
    def stranded_count(self) -> int:
        return sum(count for count, _ in self.stranded.values()) if self.stranded else 0

    @property
    def is_divided(self) -> bool:
        return self.workload.divisible and self.rules.spec.divide not in WHOLE_MODES

    @property
    def keeps_its_work(self) -> bool:
        """Whether it is a Job whose completions have been shared out. Those of a Job that exists cannot change."""
        manifest, previous = self.workload.manifest, self.parts[0].previous
        if manifest.ref.type != catalog.JOB or not self.is_divided or dig(manifest.body, "/spec/completions") is None:
            return False
        # One that has all the work can take it elsewhere.
        return len(previous) > 1 or (len(previous) == 1 and previous.keys().isdisjoint(self.rules.evicts))

    def counts(self) -> Counts:
        return self.parts[0].count.copy() if len(self.parts) == 1 else total(part.count for part in self.parts)

    def is_on(self, target: int) -> bool:
        """A copy without replicas will do only if none is wanted, or an autoscaler will add them."""
        counts = [part.count[target] for part in self.parts if target in part.count]
        return any(counts) or (bool(counts) and (self.autoscaler is not None or not self.whole(target)))

    def wanted(self) -> int:
        """The replicas of a divided workload. An autoscaler's count is the one recorded."""
        part = self.parts[0]
        if self.autoscaler:
            return max(self._floor(None), sum(part.previous.values()))
        if len(part.previous) > 1 and self.keeps_its_work:
            return max(part.variants[0].replicas, len(part.previous))
        return part.variants[0].replicas

    def _floor(self, target: int | None) -> int:
        assert self.autoscaler
        part = self.parts[0]
        floor = (
            self.autoscaler.min_replicas if target is None else self.floors.get(target, self.autoscaler.min_replicas)
        )
        if part.previous:
            return 0 if self.autoscaler.may_idle else floor
        # With a floor of 0 it starts as it would on one cluster. Otherwise it would arrive nowhere.
        return floor or max(1, min(part.variants[0].replicas, self.autoscaler.max_replicas))

    def whole_at(self, part: Part, target: int | None) -> int:
        """The size of a whole copy. An autoscaler's count is the one recorded, there or on the copy that must move."""
        if self.is_divided:
            return max(self.wanted(), 0 if target is None else self.floors.get(target, 0))
        if self.autoscaler is None or part is not self.parts[0]:
            return (part.variants[0] if target is None else part.at(target)).replicas
        moving = max(
            (n for t, n in part.previous.items() if t in self.rules.evicts or len(part.previous) == 1), default=0
        )
        return max(self._floor(target), moving if target is None else part.previous.get(target, moving))

    def whole(self, target: int | None) -> int:
        return sum(self.whole_at(part, target) for part in self.parts)

    def demand(self) -> Demand:
        manifest, requests = self.workload.manifest, dict(self.parts[0].variants[0].pods.shape.requests)
        ref = manifest.ref
        return Demand(
            ref.kind, ref.namespace, ref.name, manifest.labels, manifest.annotations, self.whole(None), requests
        )

    def lingering(self, part: Part, *, grow_only: bool) -> Counts:
        """The replicas that stay on as `retiring` after this plan."""
        if not (grow_only or self.has_data) or not (part.previous or part.retiring):
            return {}
        moved = any(count > part.previous.get(target, 0) for target, count in part.count.items())
        lingering = {}
        for target, had in total([part.previous, part.retiring]).items():
            gone, extra = target not in part.count, had - part.count.get(target, 0)
            awaits_data = target not in self.released and (gone or moved or target in part.retiring)
            if (gone or extra > 0) and (grow_only or awaits_data):
                lingering[target] = extra
        return lingering

    def charge_stragglers(self, *, grow_only: bool) -> None:
        """Replicas that stay where they found no room take it if it has since come free, as they would next time."""
        for part in self.parts if not self.finished else ():
            part.ensure(total([part.count, self.lingering(part, grow_only=grow_only)]))

    def release(self, *, grow_only: bool) -> None:
        """Frees the room of replicas that have left. Those that were already retiring have not been seen gone."""
        for part in self.parts:
            if part.charged == part.count:
                continue
            lingering = self.lingering(part, grow_only=grow_only)
            for target in list(part.charged):
                count = part.count.get(target, 0)
                unseen = min(count, part.previous.get(target, 0)) + part.retiring.get(target, 0)
                part.trim(target, max(count + lingering.get(target, 0), unseen))


def together(holdings: Iterable[Holding]) -> list[list[Holding]]:
    """The groups that are decided as one, in the order of their first members."""
    groups: dict[Hashable, list[Holding]] = {}
    for holding in holdings:
        groups.setdefault(holding.group or holding, []).append(holding)
    return list(groups.values())


def total(counts: Iterable[Counts]) -> Counts:
    summed: Counts = {}
    for more in counts:
        summed.update({target: summed.get(target, 0) + count for target, count in more.items()} if summed else more)
    return summed


@contextmanager
def trial(ledger: Ledger, parts: Iterable[Part]) -> Iterator[None]:
    """Whatever happens to these parts inside is undone at the end."""
    saved = [(part, part.save()) for part in parts]
    try:
        with ledger.trial():
            yield
    finally:
        for part, state in saved:
            part.restore(state)
