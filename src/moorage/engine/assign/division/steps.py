"""The rule that chooses which target gains or loses the next replica."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from moorage.engine.arrays import Ints, Mask, Numbers
from moorage.engine.assign.division.tally import Tally
from moorage.engine.inputs.rules import Spreading
from moorage.engine.plugins.candidates import Candidates
from moorage.engine.result.obstacles import Obstacle, Why


@dataclass
class Narrowing:
    """The record of one choice: the step at which each candidate dropped out, and what the plugins said of all."""

    removing: bool
    dropped: dict[int, str] = field(default_factory=dict)
    scores: dict[int, dict[str, float]] = field(default_factory=dict)
    winner: int | None = None


def within_hard_skew(tally: Tally, group: Ints, spreads: tuple[Spreading, ...]) -> Iterator[tuple[str, Ints]]:
    for spread in spreads if tally.sign > 0 else ():
        if spread.hard and len(group):
            levels = tally.levels(spread)
            group = group[levels[spread.domain[group]] < tally.lowest_level(spread, levels, group) + spread.max_skew]
            yield spread.key, group


def phases(tally: Tally, group: Ints) -> Iterator[tuple[str, Ints, Ints]]:
    """Floors, tiers and soft limits. With each narrowing comes how far its targets can go before it changes."""
    count, sign, left = tally.count, tally.sign, tally.left()
    yield "", group, left
    if tally.floor is not None:
        gap = (tally.floor - count) * sign
        if (pressing := gap[group] > 0).any():
            group, left = group[pressing], np.minimum(left, gap)
            yield "others are below their min" if sign > 0 else "not above its min", group, left
    if tally.tier is not None:
        tiers = tally.tier[group] * sign
        group = group[tiers == tiers.min()]
        yield "in a higher tier" if sign > 0 else "in a lower tier", group, left
    if tally.soft is not None and sign > 0:
        gap = tally.soft - count
        if (below := gap[group] > 0).any():
            yield "at its softLimit", group[below], np.minimum(left, gap)


def _steps(
    tally: Tally, group: Ints, rest: int, spreads: tuple[Spreading, ...], record: Narrowing | None
) -> Iterator[tuple[str, Ints]]:
    def lowest(key: Numbers) -> Ints:
        return group.compress(key == key.min())

    for label, group in within_hard_skew(tally, group, spreads):  # noqa: B020
        yield str(Obstacle(Why.MAX_SKEW, subject=label)), group
    for why, group, _ in phases(tally, group):  # noqa: B020
        yield why, group
    for spread in spreads:
        levels = tally.levels(spread)
        here = levels[spread.domain[group]]
        group = group[here <= max(tally.lowest_level(spread, levels, group) + spread.max_skew - 1, here.min())]
        yield f"worse for spread over {spread.key}", group
    if tally.packs and tally.sign > 0:
        group = lowest(tally.count[group] == 0)
        yield "Pack fills the targets in use first", group
        left = tally.left()[group]
        group = lowest(np.where(left >= rest, left - 2**62, -left))
        yield "Pack prefers the tightest that takes the rest, else the roomiest", group
    for key in tally.mode_key(group, tally.count[group]):
        group = lowest(key)
        yield "Pack empties the smallest first" if tally.packs else "not its turn by weight", group
    if record is not None:
        for name, scores in tally.scorer.scores(Candidates(tally.outlook, group, tally.count[group])):
            for target, score in zip(group.tolist(), scores.tolist(), strict=True):
                record.scores.setdefault(target, {})[name] = round(score, 1)
    kept = np.arange(len(group))
    for key in tally.score_keys(group, tally.count[group]):
        kept = kept[key[kept] == key[kept].min()]
    yield "a lower score", group[kept]
    yield "a tie, decided by name", group[kept[:1]]


def pick(
    tally: Tally, rest: int, spreads: tuple[Spreading, ...], among: Mask | None = None, record: Narrowing | None = None
) -> int | None:
    """None if no target can take the step."""
    group = tally.able(among)
    for why, narrowed in _steps(tally, group, rest, spreads, record) if len(group) else ():
        if record is not None:
            record.dropped |= dict.fromkeys(np.setdiff1d(group, narrowed).tolist(), why)
        group = narrowed
        if not len(group) or (len(group) == 1 and record is None and not any(s.hard for s in spreads)):
            break
    return int(group[0]) if len(group) else None


def narrowing(tally: Tally, rest: int) -> Narrowing:
    record = Narrowing(removing=tally.sign < 0)
    record.winner = pick(tally, rest, tally.spreads, record=record)
    return record
