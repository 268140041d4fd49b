"""Many steps at once. A leap only ever makes moves that `steps.pick` would make, so the result is the rule's."""

from itertools import pairwise

import numpy as np

from moorage.engine.arrays import Ints, Mask, raised_to, rank_in_group, sums, water_level
from moorage.engine.division.steps import phases, pick
from moorage.engine.division.tally import Spreading, Tally

# Up to this many steps are listed one by one. More are taken in strides or domain by domain.
MANY = 256
_MOST_SEATS = 50_000


def advance(tally: Tally, amount: int, spreads: tuple[Spreading, ...] | None = None, among: Mask | None = None) -> int:
    """Takes up to `amount` steps, and says how many it took."""
    spreads = tally.spreads if spreads is None else spreads
    rest = amount
    while rest > 0 and len(able := tally.able(among)):
        moved = _leap(tally, able, rest, spreads) if rest > 1 else 0
        if not moved:
            if (target := pick(tally, rest, spreads, among)) is None:
                break
            tally.count[target] += tally.sign
            moved = 1
        rest -= moved
    return amount - rest


def _move(tally: Tally, targets: Ints | int, steps: Ints | int) -> int:
    tally.count[targets] += steps * tally.sign
    return steps if isinstance(steps, int) else int(steps.sum())


def _leap(tally: Tally, able: Ints, rest: int, spreads: tuple[Spreading, ...]) -> int:
    *_, (_, group, left) = phases(tally, able)
    hard = [spread.hard and tally.sign > 0 for spread in spreads]
    openings = tally.openings()
    if openings is not None and openings >= np.count_nonzero(tally.count[group] == 0):
        openings = None
    if openings is None and not any(hard) and left[group].sum() <= rest:
        return _move(tally, group, left[group])

    # A target's turns either come ever later (it fades) or, once begun, run on (it sticks).
    by_weight = tally.weight is not None and bool(tally.weight[group].all())
    fades = not tally.packs and (tally.scorer.fades or (by_weight and tally.scorer.sticks and not tally.scorer.is_sum))
    sticks = (tally.packs and tally.sign < 0) or (
        not tally.packs and tally.weight is None and tally.scorer.sticks and tally.home is None
    )
    if not spreads:
        if fades or (by_weight and rest > MANY and openings is None):
            return _by_table(tally, group, left[group], rest, (), openings, scored=fades)
        if tally.packs and tally.sign > 0:
            return _pack(tally, group, left, rest)
        target = pick(tally, rest, (), _only(tally, group)) if sticks else None
        return 0 if target is None else _move(tally, target, min(rest, int(left[target])))

    if any(hard[1:]) or not _nested(spreads):
        return 0
    level = all(spread.max_skew == 1 for spread in spreads)
    separable = fades or (level and sticks and not tally.scorer.is_sum and (tally.scorer.fades or tally.scorer.sticks))
    if rest > MANY and openings is None and separable and (level or len(spreads) == 1):
        # A hard spread comes before tiers and floors, so these are then worked out inside each domain.
        members, room = (able, tally.left()) if hard[0] else (group, left)
        if (openings := tally.openings()) is None or openings >= len(members):
            openings = None
            if moved := _by_domain(tally, members, room[members], rest, spreads):
                return moved
    return _by_table(tally, group, left[group], rest, spreads, openings, scored=True) if fades and level else 0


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


def _by_domain(tally: Tally, group: Ints, left: Ints, rest: int, spreads: tuple[Spreading, ...]) -> int:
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
            moved += _move(tally, int(members[0]), share)
        else:
            moved += advance(tally, share, spreads[1:], _only(tally, members))
    return moved


def _pack(tally: Tally, group: Ints, left: Ints, rest: int) -> int:
    holders = group[tally.count[group] > 0]
    room = tally.left()
    if len(holders) < 2 or room[holders].max() >= rest:
        target = pick(tally, rest, (), _only(tally, group))
        return 0 if target is None else _move(tally, target, min(rest, int(left[target])))
    # The roomiest holder is next, until one of them can take all the rest.
    low, high = 0, int(room[holders].max())
    while low < high:
        middle = (low + high) // 2
        steps = np.maximum(room[holders] - middle, 0)
        if rest - steps.sum() > middle and (steps <= left[holders]).all():
            high = middle
        else:
            low = middle + 1
    return _move(tally, holders, np.maximum(room[holders] - low, 0))


def _by_table(
    tally: Tally,
    group: Ints,
    left: Ints,
    rest: int,
    spreads: tuple[Spreading, ...],
    openings: int | None,
    *,
    scored: bool,
) -> int:
    """Lists each target's next turns as seats, sorts them, and takes as many from the front as are sure."""
    count, sign = tally.count, tally.sign
    stride = 1 if spreads or openings is not None or rest <= MANY else max(1, rest // (8 * len(group)))
    # A seat of several turns is sure only while enough steps remain for every other target's turns before it.
    sure = rest - len(group) * (stride - scored)
    if sure <= 0:
        return 0
    if not spreads and stride == 1 and scored and len(group) > 2 * rest:
        best = np.sort(np.lexsort(tally.keys(group, count[group])[::-1])[:rest])
        group, left = group[best], left[best]
    depth = np.minimum(
        _depth(tally, group, min(rest // stride, _MOST_SEATS), stride) + bool(spreads), -(-left // stride)
    )
    owner = np.arange(len(group)).repeat(depth)
    before = (np.arange(len(owner)) - (depth.cumsum() - depth)[owner]) * stride
    reached = np.minimum(before + stride, left[owner]) if stride > 1 else before + 1
    targets = group[owner]
    keys = (tally.keys if scored else tally.mode_key)(targets, count[targets] + (reached - 1) * sign)
    order = np.lexsort(keys[::-1]) if keys else np.arange(len(owner))

    end = len(order)
    for spread in reversed(spreads):
        levels, domains = tally.levels(spread), spread.domain[targets[order]]
        turn = levels[domains] + rank_in_group(domains)
        by_level = turn.argsort(kind="stable")
        order = order[by_level]
        if spread.hard and sign > 0:
            top = tally.lowest_level(spread, levels + np.bincount(domains, minlength=len(levels)), group)
            end = int(turn[by_level].searchsorted(top, side="right"))
    order = order[: min(end, sure)]
    owner, before, reached = owner[order], before[order], reached[order]
    # Past a target's last listed seat, its unlisted ones might come first.
    stops = (before == (depth[owner] - 1) * stride) & (reached < left[owner])
    if openings is not None:
        stops |= ((before == 0) & (count[group[owner]] == 0)).cumsum() >= openings
    end = int(stops.argmax()) + 1 if stops.any() else len(order)
    sizes = (reached - before)[:end]
    if stride > 1:
        end = int(sizes.cumsum().searchsorted(sure, side="right"))
    return _move(tally, group, sums(owner[:end], sizes[:end], len(group)))


def _depth(tally: Tally, group: Ints, seats: int, stride: int) -> Ints:
    """A guess at how many seats each target will take, and one to look ahead. Too few only costs another leap."""
    counts = tally.count[group]
    if tally.weight is not None and (total := (weights := tally.weight[group]).sum()) > 0:
        due = (weights * ((counts.sum() + tally.sign * seats * stride) / total) - counts) * (tally.sign / stride)
        depth: Ints = np.minimum(np.maximum(due + 2, 2), seats).astype(np.int64)
        return depth
    keys = tally.keys(group, counts)
    ranks = np.arange(1, len(group) + 1)
    if keys:
        ranks[np.lexsort(keys[::-1])] = ranks.copy()
    return seats // ranks + 1
