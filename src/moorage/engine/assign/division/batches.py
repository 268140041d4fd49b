"""Assigns many replicas at once. A batch only makes moves that `steps.pick` would make."""

from itertools import pairwise

import numpy as np

from moorage.engine.arrays import Ints, Mask, raised_to, sums, water_level
from moorage.engine.assign.division.ranked_batches import (
    by_quotient,
    by_rank,
    by_stride,
    by_turn,
    by_weight_alone,
    contenders,
)
from moorage.engine.assign.division.rounds import by_rounds
from moorage.engine.assign.division.steps import phases, pick
from moorage.engine.assign.division.tally import Tally
from moorage.engine.assign.division.walk import by_walk
from moorage.engine.inputs.rules import Spreading

# Up to this many steps are listed one by one. More are taken in strides or domain by domain.
MANY = 256
_FEW_TARGETS = 100


def advance(tally: Tally, amount: int, spreads: tuple[Spreading, ...] | None = None, among: Mask | None = None) -> int:
    """Takes up to `amount` steps, and says how many it took."""
    spreads = tally.spreads if spreads is None else spreads
    rest = amount
    while rest > 0 and len(able := tally.able(among)):
        moved = _batch(tally, able, rest, spreads) if tally.outlook.ledger.shortcuts else 0
        if not moved:
            if (target := pick(tally, rest, spreads, among)) is None:
                break
            tally.count[target] += tally.sign
            moved = 1
        rest -= moved
    return amount - rest


def _batch(tally: Tally, able: Ints, rest: int, spreads: tuple[Spreading, ...]) -> int:
    if tally.floor is None and tally.tier is None and tally.soft is None:
        group, room = able, tally.left()
    else:
        *_, (_, group, room) = phases(tally, able)
    openings = tally.openings()
    if openings is not None and max(openings, 0) >= len(group) - np.count_nonzero(tally.count[group]):
        openings = None
    if openings is None and len(group) <= rest and not (tally.sign > 0 and any(spread.hard for spread in spreads)):
        left = room[group]
        if sum(left.tolist()) <= rest:
            return tally.move(group, left)
    if spreads:
        return _batch_with_spread(tally, able, group, room, rest, spreads, openings) if rest > 1 else 0

    if _fades(tally, group):
        return (_many if rest > MANY else _few)(tally, group, room, rest, openings)
    if _by_weight(tally, group) and rest > MANY and openings is None:
        return by_stride(tally, group, room[group], rest, scored=False)
    if tally.packs and tally.sign > 0:
        return _pack(tally, group, room, rest)
    target = pick(tally, rest, (), _only(tally, group)) if _sticks(tally) else None
    return 0 if target is None else tally.move(target, min(rest, int(room[target])))


def _few(tally: Tally, group: Ints, room: Ints, rest: int, openings: int | None) -> int:
    if openings is not None:
        return by_walk(tally, group, room, rest, None, openings)
    if len(group) > _FEW_TARGETS:
        if tally.weight is not None and tally.sign > 0 and (moved := by_weight_alone(tally, group, rest)):
            return moved
        group = contenders(tally, group, rest)
    if rest > 1 and not tally.is_whole and _by_weight(tally, group):
        return by_quotient(tally, group, room[group], rest)
    return by_rank(tally, group, room[group], rest)


def _many(tally: Tally, group: Ints, room: Ints, rest: int, openings: int | None) -> int:
    if openings is not None:
        # Targets are first used in the order of their first turns, so the ones that will be used are known.
        unused = group[tally.count[group] == 0]
        late = unused[np.lexsort([unused, *tally.keys(unused, tally.count[unused])[::-1]])[openings:]]
        group = group[~np.isin(group, late)]
    return by_stride(tally, group, room[group], rest, scored=True)


def _by_weight(tally: Tally, group: Ints) -> bool:
    return tally.weight is not None and np.count_nonzero(tally.weight[group]) == len(group)


def _fades(tally: Tally, group: Ints) -> bool:
    """Whether each target's turns come ever later, whatever the other targets do."""
    scorer = tally.scorer
    return not tally.packs and (scorer.fades or (scorer.sticks and not scorer.is_sum and _by_weight(tally, group)))


def _sticks(tally: Tally) -> bool:
    """Whether a target that has a turn also has all the turns after it."""
    return tally.sign < 0 if tally.packs else tally.weight is None and tally.scorer.sticks and tally.home is None


def _batch_with_spread(
    tally: Tally, able: Ints, group: Ints, room: Ints, rest: int, spreads: tuple[Spreading, ...], openings: int | None
) -> int:
    is_simple = rest <= MANY and len(spreads) == 1 == spreads[0].max_skew and _fades(tally, group)
    if is_simple and by_rounds(tally, group, room, rest, spreads[0], openings):
        return rest
    hard, scorer = [spread.hard and tally.sign > 0 for spread in spreads], tally.scorer
    level = all(spread.max_skew == 1 for spread in spreads)
    if any(hard[1:]) or not (level or (len(spreads) == 1 and not tally.packs)) or not _nested(spreads):
        return 0
    if not level and 0 < (tally.openings() or 0) < np.count_nonzero(tally.count[able] == 0):
        return 0  # Which targets get the last places depends on which domains run ahead.
    fades, moved = _fades(tally, group), 0
    if rest > MANY and tally.packs and tally.sign > 0:
        moved = _pack_by_domain(tally, able if hard[0] else group, rest, spreads)
    elif rest > MANY and hard[0] and scorer.fades:
        # A hard spread comes before tiers and floors, so these are then worked out inside each domain.
        moved = _by_domain_within_max(tally, able, tally.left()[able], rest, spreads)
    elif rest > MANY and (
        fades or (level and _sticks(tally) and not scorer.is_sum and (scorer.fades or scorer.sticks))
    ):
        moved = _by_domain_within_max(tally, group, room[group], rest, spreads)
    if moved or not (fades and level):
        return moved
    if tally.buys_by_score() and (tally.count + np.minimum(room, rest) > tally.outlook.warm)[group].any():
        return 0
    if rest <= MANY and len(spreads) == 1:
        return by_walk(tally, group, room, rest, spreads[0], openings)
    return by_turn(tally, group, room[group], rest, spreads, openings)


def _by_domain_within_max(tally: Tally, group: Ints, left: Ints, rest: int, spreads: tuple[Spreading, ...]) -> int:
    """Domains know nothing of each other's targets, so a batch that uses too many is taken back and made shorter."""
    limit, start = tally.max_targets, tally.count.copy()
    tally.max_targets = None
    allowed = max(limit or len(start), int(np.count_nonzero(start)))
    while (moved := _by_domain(tally, group, left, rest, spreads)) and np.count_nonzero(tally.count) > allowed:
        tally.count[:] = start
        rest //= 4
    tally.max_targets = limit
    return moved


def _pack_by_domain(tally: Tally, able: Ints, rest: int, spreads: tuple[Spreading, ...]) -> int:
    """While each domain has one target in use, Pack gives it all of the domain's share."""
    domain, chosen, room = spreads[-1].domain, [], tally.left()
    for number in np.unique(domain[able]).tolist():
        *_, (_, group, left) = phases(tally, able[domain[able] == number])
        holders = group[tally.count[group] > 0]
        if len(holders) != 1:
            return 0
        chosen.append(holder := int(holders[0]))
        # Which target comes after a full one depends on all that is left to place.
        rest = min(rest, int(left[holder]))
    group = np.array(chosen, np.int64)
    if len(spreads) > 1 and spreads[0].hard:
        return 0
    return _by_domain(
        tally, group, room[group], rest - 2 * len(group) ** 2 * (len(spreads) > 1), spreads, whole_rounds=True
    )


def _only(tally: Tally, group: Ints) -> Mask:
    among = np.zeros(len(tally.count), np.bool_)
    among[group] = True
    return among


def _nested(spreads: tuple[Spreading, ...]) -> bool:
    """Whether each domain lies inside one domain of the spread before, as nodes do in zones."""
    for outer, inner in pairwise(spreads):
        parent = np.zeros(len(inner.domain) + 1, np.int64)
        parent[inner.domain] = outer.domain
        if (parent[inner.domain] != outer.domain).any():
            return False
    return True


def _by_domain(
    tally: Tally, group: Ints, left: Ints, rest: int, spreads: tuple[Spreading, ...], *, whole_rounds: bool = False
) -> int:
    """Raises the domains to one level, then divides each one's share inside it."""
    spread = spreads[0]
    levels = tally.levels(spread)
    room = sums(spread.domain[group], left, len(levels))
    domains = room.nonzero()[0]
    level = water_level(levels[domains], room[domains], rest)
    if spread.hard and tally.sign > 0:
        level = min(level, tally.lowest_level(spread, levels + room, group) + spread.max_skew)
    if spread.max_skew > 1:
        level -= 2 * spread.max_skew  # Domains may run ahead of each other, so the last rounds are left to the rule.
    moved = 0
    for domain, share in zip(domains.tolist(), raised_to(level, levels[domains], room[domains]).tolist(), strict=True):
        members = group[spread.domain[group] == domain]
        if len(members) == 1:
            moved += tally.move(int(members[0]), share)
        elif whole_rounds:
            moved += _by_domain(
                tally, members, left[spread.domain[group] == domain], share, spreads[1:], whole_rounds=True
            )
        else:
            moved += advance(tally, share, spreads[1:], _only(tally, members))
    return moved


def _pack(tally: Tally, group: Ints, left: Ints, rest: int) -> int:
    holders = group[tally.count[group].nonzero()]
    room = tally.left()
    if not len(holders) and room[tightest := _tightest(tally, group, room, rest)] >= rest:
        return tally.move(tightest, min(rest, int(left[tightest])))
    if len(holders) < 2 or room[holders].max() >= rest:
        target = pick(tally, rest, (), _only(tally, group))
        if target is None:
            return 0
        # A smaller holder becomes the tightest once it can take all the rest.
        smaller = room[holders[(room[holders] < rest) & (holders != target)]]
        return tally.move(target, min(rest - int(smaller.max(initial=0)), int(left[target])))
    # The roomiest holder is next, until one of them can take all the rest.
    low, high = 0, int(room[holders].max())
    while low < high:
        middle = (low + high) // 2
        steps = np.maximum(room[holders] - middle, 0)
        if rest - steps.sum() > middle and (steps <= left[holders]).all():
            high = middle
        else:
            low = middle + 1
    return tally.move(holders, np.maximum(room[holders] - low, 0))


def _tightest(tally: Tally, group: Ints, room: Ints, rest: int) -> int:
    """Of those that take all the rest, if any does."""
    spare = (room[group] - rest).view(np.uint64)  # Those that are too small wrap round to the top.
    tied = group[spare == spare[spare.argmin()]]
    if len(tied) > 1:
        tied = tied[np.lexsort([tied, *tally.score_keys(tied, tally.count[tied])[::-1]])]
    return int(tied[0])
