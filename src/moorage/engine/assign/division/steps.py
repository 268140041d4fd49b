"""The rule that chooses which target gains or loses the next replica."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints, Mask, Numbers
from moorage.engine.assign.division.tally import Tally
from moorage.engine.inputs.rules import Spreading
from moorage.engine.plugins.candidates import Candidates


class Step(Enum):
    """What a target can lose a turn to. `{}` stands for a spread's key."""

    MAX_SKEW = "would pass maxSkew for {}"
    BELOW_MIN = "others are below their min"
    AT_MIN = "not above its min"
    HIGHER_TIER = "in a higher tier"
    LOWER_TIER = "in a lower tier"
    SOFT_LIMIT = "at its softLimit"
    SPREAD = "worse for spread over {}"
    PACK_IN_USE = "Pack fills the targets in use first"
    PACK_TIGHTEST = "Pack prefers the tightest that takes the rest, else the roomiest"
    PACK_SMALLEST = "Pack empties the smallest first"
    WEIGHT = "not its turn by weight"
    SCORE = "a lower score"
    NAME = "a tie, decided by name"


class Drop(NamedTuple):
    step: Step
    key: str = ""

    def __str__(self) -> str:
        return str(self.step.value).format(self.key)


@dataclass
class Narrowing:
    """The record of one choice: the step at which each candidate dropped out, and what the plugins said of all."""

    removing: bool
    dropped: dict[int, Drop] = field(default_factory=dict)
    scores: dict[int, dict[str, float]] = field(default_factory=dict)
    winner: int | None = None


def within_hard_skew(tally: Tally, group: Ints, spreads: tuple[Spreading, ...]) -> Iterator[tuple[str, Ints]]:
    for spread in spreads if tally.sign > 0 else ():
        if spread.hard and len(group):
            levels = tally.levels(spread)
            group = group[levels[spread.domain[group]] < tally.lowest_level(spread, levels, group) + spread.max_skew]
            yield spread.key, group


def phases(tally: Tally, group: Ints) -> Iterator[tuple[Step | None, Ints, Ints]]:
    """Floors, tiers and soft limits. With each narrowing comes how far its targets can go before it changes."""
    count, sign, left = tally.count, tally.sign, tally.left()
    yield None, group, left
    if tally.floor is not None:
        gap = (tally.floor - count) * sign
        if (pressing := gap[group] > 0).any():
            group, left = group[pressing], np.minimum(left, gap)
            yield Step.BELOW_MIN if sign > 0 else Step.AT_MIN, group, left
    if tally.tier is not None:
        tiers = tally.tier[group] * sign
        group = group[tiers == tiers.min()]
        yield Step.HIGHER_TIER if sign > 0 else Step.LOWER_TIER, group, left
    if tally.soft is not None and sign > 0:
        gap = tally.soft - count
        if (below := gap[group] > 0).any():
            yield Step.SOFT_LIMIT, group[below], np.minimum(left, gap)


def _steps(
    tally: Tally, group: Ints, rest: int, spreads: tuple[Spreading, ...], record: Narrowing | None
) -> Iterator[tuple[Step, str, Ints]]:
    def lowest(key: Numbers) -> Ints:
        return group.compress(key == key.min())

    for label, group in within_hard_skew(tally, group, spreads):  # noqa: B020
        yield Step.MAX_SKEW, label, group
    for why, group, _ in phases(tally, group):  # noqa: B020
        if why:
            yield why, "", group
    for spread in spreads:
        levels = tally.levels(spread)
        here = levels[spread.domain[group]]
        group = group[here <= max(tally.lowest_level(spread, levels, group) + spread.max_skew - 1, here.min())]
        yield Step.SPREAD, spread.key, group
    if tally.packs and tally.sign > 0:
        group = lowest(tally.count[group] == 0)
        yield Step.PACK_IN_USE, "", group
        left = tally.left()[group]
        group = lowest(np.where(left >= rest, left - 2**62, -left))
        yield Step.PACK_TIGHTEST, "", group
    for key in tally.mode_key(group, tally.count[group]):
        group = lowest(key)
        yield Step.PACK_SMALLEST if tally.packs else Step.WEIGHT, "", group
    if record is not None:
        for name, scores in tally.scorer.scores(Candidates(tally.outlook, group, tally.count[group])):
            for target, score in zip(group.tolist(), scores.tolist(), strict=True):
                record.scores.setdefault(target, {})[name] = round(score, 1)
    kept = np.arange(len(group))
    for key in tally.score_keys(group, tally.count[group]):
        kept = kept[key[kept] == key[kept].min()]
    yield Step.SCORE, "", group[kept]
    yield Step.NAME, "", group[kept[:1]]


def pick(
    tally: Tally, rest: int, spreads: tuple[Spreading, ...], among: Mask | None = None, record: Narrowing | None = None
) -> int | None:
    """None if no target can take the step."""
    group = tally.able(among)
    for step, key, narrowed in _steps(tally, group, rest, spreads, record) if len(group) else ():
        if record is not None:
            record.dropped |= dict.fromkeys(np.setdiff1d(group, narrowed).tolist(), Drop(step, key))
        group = narrowed
        if not len(group) or (len(group) == 1 and record is None and not any(s.hard for s in spreads)):
            break
    return int(group[0]) if len(group) else None


def narrowing(tally: Tally, rest: int) -> Narrowing:
    record = Narrowing(removing=tally.sign < 0)
    record.winner = pick(tally, rest, tally.spreads, record=record)
    return record
