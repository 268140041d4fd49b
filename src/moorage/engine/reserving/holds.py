"""What one reservation holds, on all its targets or on those with one value of its `per` label."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints
from moorage.engine.assign.decider import NO_ROOM
from moorage.engine.assign.divided import Divided
from moorage.engine.assign.explaining import census, shortfall
from moorage.engine.assign.whole import Whole
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.shortage import Shortages
from moorage.engine.inputs.rules import Rules
from moorage.engine.reserving.schedule import Schedule
from moorage.engine.reserving.units import Notes, Units
from moorage.engine.state.pod_sets import Counts, release_all
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.api.reservations import Reservation
from moorage.model.api.reserved_units import Piece
from moorage.model.pods.workload_kinds import WorkloadKind
from moorage.model.workloads.workload import Workload

# More different counts than this are rounded up to the next that is kept.
_MOST_LEVELS = 8


class Layer(NamedTuple):
    """What is held at the times when `level` units are needed. `amounts` has a column for each of `nodes`."""

    level: int
    counts: Counts
    spots: Notes
    nodes: Ints
    amounts: Ints


class Held(NamedTuple):
    """The layers ascend."""

    layers: tuple[Layer, ...] = ()
    claimed: Counts = {}
    unplaced: int = 0
    stranded: int = 0
    reason: str = ""
    # The part of the reason that counts the targets by what rules them out.
    census: str = ""

    def at(self, count: int) -> Layer | None:
        return next((layer for layer in self.layers if layer.level >= count), None) if count else None


@dataclass(eq=False)
class Hold:
    """Before its first turn, `start` is what the record and the reserved pods say.

    `limit` is where those find no node.
    """

    reservation: Reservation
    schedule: Schedule
    pieces: Sequence[Piece]
    rules: Rules
    is_wanted: bool = True
    start: Held = field(default_factory=Held)
    held: Held = field(default_factory=Held)
    warm: Counts = field(default_factory=dict)
    limit: Counts = field(default_factory=dict)
    rebalancing: bool = False
    # The most units that its FleetQuota admits, and why no more.
    cap: tuple[int, str] | None = None

    @property
    def units(self) -> int:
        """The most that it holds at any time."""
        return max((sum(layer.counts.values()) for layer in (self.held.layers or self.start.layers)), default=0)

    @property
    def levels(self) -> list[int]:
        levels = sorted({count for _, count in self.schedule.steps if count})
        kept = {self.schedule.count, *levels[:: -math.ceil(len(levels) / _MOST_LEVELS) or 1]}
        return [level for level in levels if level in kept]

    @property
    def shown(self) -> Counts:
        """What it holds now; or if it is not active, the most that it holds ahead of time."""
        layer = self.held.at(self.schedule.count) or (self.held.layers[-1] if self.held.layers else None)
        return {target: count for target, count in sorted(layer.counts.items()) if count} if layer else {}

    def whole_units(self, shares: dict[int, Fraction]) -> Counts:
        """Claims are summed and then rounded up. The odd units go to the targets with the largest remainders."""
        shares = {target: share for target, share in shares.items() if share and self.rules.selected[target]}
        claimed = {target: math.floor(share) for target, share in shares.items()}
        odd = math.ceil(sum(shares.values())) - sum(claimed.values())
        for target in sorted(shares, key=lambda t: (claimed[t] - shares[t], t))[:odd]:
            claimed[target] += 1
        return {target: count for target, count in claimed.items() if count}

    def settle(
        self, ledger: Ledger, claimed: Counts, beside: Callable[[int], AbstractContextManager[None]], *, grows: bool
    ) -> Held:
        """Leaves the ledger as it was. `beside` charges what others hold at the times when a level is needed."""
        earlier = self.held if self.held.layers else self.start
        units = Units(ledger, self.pieces)
        units.limit, held = self.limit, Held(claimed=claimed)
        for level in self.levels:
            layer = earlier.at(level) or (earlier.layers[-1] if earlier.layers else None)
            units.prefer(layer.spots if layer else {})
            with beside(level):
                held = self._reach(level, units, self._guide(layer, earlier, claimed), held, grows=grows)
        release_all(units.pod_sets())
        return held

    def _guide(self, layer: Layer | None, earlier: Held, claimed: Counts) -> Counts:
        """Where its units were. A Booking's claim takes a unit where it lands, and gives it back there."""
        counts = dict(layer.counts) if layer else {}
        for target in (
            claimed.keys() | earlier.claimed.keys() if layer and self.reservation.spec.mode == "Booking" else ()
        ):
            counts[target] = counts.get(target, 0) + earlier.claimed.get(target, 0) - claimed.get(target, 0)
        return {target: count for target, count in sorted(counts.items()) if count > 0}

    def _reach(self, level: int, units: Units, guide: Counts, below: Held, *, grows: bool) -> Held:
        spec, ledger = self.reservation.spec, units.ledger
        taken = sum(below.claimed.values()) if spec.mode == "Booking" else 0
        wanted = max(0, level - taken) if self.is_wanted else 0
        withheld = max(0, wanted - self.cap[0]) if self.cap else 0
        wanted, lower = wanted - withheld, dict(units.count)
        units.count = {t: max(guide.get(t, 0), lower.get(t, 0)) for t in sorted(guide.keys() | lower.keys())}
        units.previous, units.variants = dict(units.count), [units.variants[0]._replace(replicas=wanted)]
        units.ensure(units.count)
        workload = Workload(self.reservation.manifest, WorkloadKind("", ""), (), (), (), True, False, False)
        info = WorkloadInfo(workload, self.rules, [units], rebalancing=self.rebalancing and grows)
        is_whole = spec.divide in WHOLE_MODES
        decider = Whole(ledger, [info], traced=False) if is_whole else Divided(ledger, info, traced=False)
        for growth in (0, None) if grows and wanted else (0,):
            decider.advance(growth=growth)
            for target in list(units.charged):
                units.trim(target, units.count.get(target, 0))
        reason, counted = below.reason, below.census
        if decider.wants_more:
            obstacles = decider.obstacles(Shortages(ledger))
            reason, counted = shortfall(info, obstacles, ledger.fleet), census(info, obstacles, ledger.fleet)
        elif withheld and self.cap:
            reason = counted = self.cap[1]
        # Units that have lost their room are simply short. Those that wait for a node go on asking for it.
        lost = {t: n for t, (n, why) in info.stranded.items() if why == NO_ROOM and t not in self.limit}
        units.count = {t: left for t, n in units.count.items() if (left := n - lost.get(t, 0))}
        unplaced, stranded = info.unplaced + withheld + sum(lost.values()), info.stranded_count
        layers = (*below.layers, _layer(level, units))
        return Held(
            layers, below.claimed, max(unplaced, below.unplaced), stranded - sum(lost.values()), reason, counted
        )


def _layer(level: int, units: Units) -> Layer:
    spots = units.spots_by_piece()
    nodes = np.array(sorted({node for found in spots.values() for node in found}), np.int64)
    amounts = np.zeros((len(units.ledger.free), len(nodes)), np.int64)
    for pod_set in units.pod_sets():
        for row, amount in pod_set.variants[0].pods.each:
            amounts[row, nodes.searchsorted(np.array(list(pod_set.spots), np.int64))] += amount * np.array(
                list(pod_set.spots.values()), np.int64
            )
    return Layer(level, dict(units.count), spots, nodes, amounts)
