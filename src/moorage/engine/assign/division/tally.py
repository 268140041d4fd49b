"""One workload's counts while it grows or shrinks."""

import numpy as np
from msgspec import Struct

from moorage.engine.arrays import Ints, Mask, Numbers, sums
from moorage.engine.inputs.rules import Spreading
from moorage.engine.plugins.candidates import Candidates, Outlook
from moorage.engine.plugins.scoring import Scorer


class Tally(Struct):
    """Removal mirrors growth, so one tally serves both: `sign` is +1 or -1, and `bound` is where each count must stop.

    Fields that are None play no part. With `weight` the mode is Webster's; with `packs` it is Pack.
    """

    outlook: Outlook
    scorer: Scorer
    sign: int
    bound: Ints
    spreads: tuple[Spreading, ...] = ()
    floor: Ints | None = None
    tier: Ints | None = None
    soft: Ints | None = None
    weight: Numbers | None = None
    has_fixed_weights: bool = False
    packs: bool = False
    # It counts copies, of which a target has one at most.
    is_whole: bool = False
    max_targets: int | None = None
    # Where replicas run now, when all are being divided anew: an exact tie is no reason to move one.
    home: Ints | None = None

    @property
    def count(self) -> Ints:
        return self.outlook.count

    def left(self) -> Ints:
        """How many more steps each target can take."""
        return self.bound - self.outlook.count if self.sign > 0 else self.outlook.count - self.bound

    def move(self, targets: Ints | int, steps: Ints | int) -> int:
        self.count[targets] += steps * self.sign
        return steps if isinstance(steps, int) else int(steps.sum())

    def openings(self) -> int | None:
        """How many more targets may be used."""
        return None if self.max_targets is None else self.max_targets - int(np.count_nonzero(self.count))

    def able(self, among: Mask | None = None) -> Ints:
        """The targets that can take a step, by name: growth starts from the first, removal from the last."""
        able = self.bound > self.outlook.count if self.sign > 0 else self.bound < self.outlook.count
        if among is not None:
            able &= among
        if self.max_targets is not None and np.count_nonzero(self.count) >= self.max_targets:
            able &= self.count > 0
        return able.nonzero()[0] if self.sign > 0 else able.nonzero()[0][::-1]

    def levels(self, spread: Spreading) -> Ints:
        """Each domain's count, negated for removal, so that the lowest level is always next."""
        levels = sums(spread.domain, self.count, spread.domains)
        return levels if self.sign > 0 else -levels

    def lowest_level(self, spread: Spreading, levels: Ints, group: Ints) -> int:
        """Growth measures skew from the emptiest eligible domain, full or not. Removal, from the fullest one left."""
        return int(levels[spread.domain[self.outlook.eligible if self.sign > 0 else group]].min())

    def mode_key(self, index: Ints, counts: Ints) -> list[Numbers]:
        if self.weight is not None:
            return [self.weight[index] / (counts * (-2.0 * self.sign) - 1.0)]
        return [counts] if self.packs and self.sign < 0 else []

    def buys_by_score(self) -> bool:
        """Whether scores alone decide where nodes are added. A new node then fills before the next is added."""
        return self.outlook.per_new_node is not None and self.scorer.is_default and self.weight is None

    def keys(self, index: Ints, counts: Ints) -> list[Numbers]:
        """The order of future turns: the mode's and the scores' columns for targets at these counts."""
        if self.outlook.per_new_node is None or not self.buys_by_score():
            return self.mode_key(index, counts) + self.score_keys(index, counts)
        # Every turn on a node that is yet to be added ranks as the turn that adds it.
        beyond = np.maximum(counts - self.outlook.warm_now()[index], 0)
        return self.score_keys(index, counts - beyond % self.outlook.per_new_node[index])

    def score_keys(self, index: Ints, counts: Ints) -> list[Numbers]:
        keys = self.scorer.keys(Candidates(self.outlook, index, counts))
        return keys if self.home is None else [*keys, counts >= self.home[index]]
