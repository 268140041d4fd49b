"""Batches that rank every target's next turns, and take the best."""

from functools import lru_cache

import numpy as np

from moorage.engine.arrays import Floats, Ints, Mask, Numbers, rank_in_group, sums
from moorage.engine.assign.division.tally import Tally
from moorage.engine.inputs.rules import Spreading

_MOST_SEATS = 50_000


def contenders(tally: Tally, group: Ints, most: int, spread: Spreading | None = None) -> Ints:
    """Without the unused targets whose first turn surely comes after that of `most` others in their domain."""
    counts = tally.count[group]
    keys = tally.mode_key(group, counts) or tally.keys(group, counts)
    if len(group) <= most or not keys:
        return group
    first, is_used = keys[0].astype(np.float64), counts > 0
    if tally.max_targets is not None:
        first[is_used] = first[first.argmax()]  # They use up no opening, so they rule out nobody.
    if spread is None:
        ordered = first.copy()
        ordered.partition(most - 1)
        return group.compress((first <= ordered[most - 1]) | is_used)
    # One sort serves all domains: keys are squeezed into less than 1, which can only make more of them tie.
    domain = spread.domain[group]
    first = first / (4 * max(first[first.argmax()], -first[first.argmin()]) or 1) + domain
    ordered = np.sort(first)
    last = ordered.searchsorted(np.arange(spread.domains) - 0.5) + (most - 1)
    return group.compress((first <= ordered.take(last, mode="clip")[domain]) | is_used)


def by_weight_alone(tally: Tally, group: Ints, rest: int) -> int:
    """Among many unused targets, the heaviest get one each, if none is three times as heavy as the last of them."""
    assert tally.weight is not None
    if len(group) < rest or np.count_nonzero(tally.count):
        return 0
    weights = tally.weight[group]
    ordered = weights.copy()
    ordered.partition(-rest)
    if weights[weights.argmax()] >= 3 * (last := ordered[-rest]):
        return 0
    if len(chosen := group.compress(weights >= last)) > rest:
        chosen = chosen[_sorted(tally.keys(chosen, tally.count[chosen]), len(chosen))[:rest]]
    tally.count[chosen] = 1
    return rest


def by_rank(tally: Tally, group: Ints, left: Ints, rest: int) -> int:
    """A few steps, without spread. The target that is j-th now seldom takes more than 1/j of them."""
    count, sign = tally.count, tally.sign
    keys = tally.keys(group, count[group])
    if rest == 1 == len(keys):
        count[group[keys[0].argmin()]] += sign
        return 1
    ranked = _sorted(keys, len(group))[:rest]
    if rest == 1 or tally.is_whole:
        count[group[ranked]] += sign
        return len(ranked)
    rank, turn, is_last = _layout(rest, len(ranked))
    owner = ranked[rank]
    if left[left.argmin()] <= rest:
        possible = turn < left[owner]
        owner, turn, is_last = owner[possible], turn[possible], is_last[possible]
    targets = group[owner]
    keys = tally.keys(targets, count[targets] + turn if sign > 0 else count[targets] - turn)
    if len(keys) == 1 and len(owner) > rest:  # Unless there is a tie for the last place, the order does not matter.
        ordered = keys[0].copy()
        ordered.partition(rest)
        is_taken = keys[0] < ordered[rest]
        if len(taken := targets[is_taken]) == rest and not np.count_nonzero(is_taken & is_last):
            np.add.at(count, taken, sign)
            return rest
    order = np.lexsort([owner, *keys[::-1]])[:rest]
    order = _until(order, is_last[order])
    np.add.at(count, targets[order], sign)
    return len(order)


@lru_cache(maxsize=1024)
def _layout(picks: int, targets: int) -> tuple[Ints, Ints, Mask]:
    depth = picks // np.arange(1, targets + 1) + 1
    rank, turn = _seats(depth)
    return rank, turn, turn == depth[rank] - 1


def by_quotient(tally: Tally, group: Ints, left: Ints, rest: int) -> int:
    """A few of Webster's steps, without spread. Only the turns that tie for the last place need scores."""
    assert tally.weight is not None
    sign, counts, weights = tally.sign, tally.count[group], tally.weight[group]
    if np.count_nonzero(counts):
        steps, tied, excess = _webster(weights, counts * (-2.0 * sign), left, rest)
    elif not tally.has_fixed_weights:
        steps, tied, excess = _webster(weights, 0.0, left, rest)
    else:
        steps, tied, excess = _first_webster(weights.tobytes(), rest)
        if np.count_nonzero(steps > left):
            steps, tied, excess = _webster(weights, 0.0, left, rest)
    reached = counts + steps if sign > 0 else counts - steps
    if excess:
        keys = tally.score_keys(group[tied], reached[tied] - sign)
        reached[tied[_sorted(keys, len(tied))[-excess:]]] -= sign
    tally.count[group] = reached
    return rest


def _webster(weights: Numbers, first: Numbers | float, left: Ints | None, rest: int) -> tuple[Ints, Ints, int]:
    """The steps if all turns that tie for the last place are taken, whose those are, and how many too many that is."""
    weights, depth = weights.astype(np.float64), min(rest, 1 + 2 * rest // len(weights))
    while True:
        turns, odd = _turns(depth)
        quotients = weights / (first - odd)
        if left is not None and left[left.argmin()] <= depth:
            quotients[turns >= left] = np.inf
        listed = quotients.flatten()
        listed.partition(rest - 1)
        last, deepest = listed[rest - 1 : rest], quotients[-1]
        if depth >= rest or deepest[deepest.argmin()] > last[0]:
            break
        depth = min(rest, 3 * depth)
    owners = (quotients <= last).nonzero()[1]
    tied = (quotients == last).T.nonzero()[0] if len(owners) > rest else owners
    return np.bincount(owners, minlength=len(weights)), tied, len(owners) - rest


@lru_cache(maxsize=1024)
def _first_webster(weights: bytes, rest: int) -> tuple[Ints, Ints, int]:
    """A policy's weights divide every new workload of one size alike."""
    return _webster(np.frombuffer(weights, np.int64), 0.0, None, rest)


@lru_cache(maxsize=1024)
def _turns(depth: int) -> tuple[Ints, Floats]:
    """Columns of the turns up to `depth`, and of Webster's divisors for them."""
    turns = np.arange(depth + 1)[:, None]
    return turns, 2.0 * turns + 1


def by_stride(tally: Tally, group: Ints, left: Ints, rest: int, *, scored: bool) -> int:
    """Many steps, without spread. A pick is a stride of turns, and ranks as the last of them."""
    stride = max(1, rest // (8 * len(group)))
    # A pick is sure only while enough steps remain for all other targets' turns that may come before it.
    sure = rest - len(group) * (stride - scored)
    depth = np.minimum(_depth(tally, group, rest // stride, stride), -(-left // stride))
    owner, turn = _seats(depth)
    reached, targets = np.minimum((turn + 1) * stride, left[owner]), group[owner]
    keys = (tally.keys if scored else tally.mode_key)(targets, tally.count[targets] + (reached - 1) * tally.sign)
    order = _sorted(keys, len(owner))
    order = _until(order, ((turn == depth[owner] - 1) & (reached < left[owner]))[order])
    sizes = (reached - turn * stride)[order]
    end = int(sizes.cumsum().searchsorted(sure, side="right"))
    return tally.move(group, sums(owner[order[:end]], sizes[:end], len(group)))


def by_turn(
    tally: Tally, group: Ints, left: Ints, rest: int, spreads: tuple[Spreading, ...], openings: int | None
) -> int:
    """With spread of skew 1, or a limit on targets. Domains take turns, each with its own best pick."""
    count, sign = tally.count, tally.sign
    if rest <= len(group) and tally.weight is not None:
        depth = np.minimum(left, 3)
    else:
        depth = np.minimum(_depth(tally, group, min(rest, _MOST_SEATS), 1) + 1, left)
    owner, turn = _seats(depth)
    targets = group[owner]
    order = _sorted(tally.keys(targets, count[targets] + turn * sign), len(owner))
    for spread in reversed(spreads):
        levels, domains = tally.levels(spread), spread.domain[targets[order]]
        level = levels[domains] + rank_in_group(domains)
        by_level = level.argsort(kind="stable")
        order = order[by_level]
        if spread.hard and sign > 0:
            top = tally.lowest_level(spread, levels + np.bincount(domains, minlength=len(levels)), group)
            order = order[: level[by_level].searchsorted(top, side="right")]
    order = order[:rest]
    turn = turn[order]
    stops = turn == np.where(depth < left, depth - 1, -1)[owner[order]]
    if openings is not None:
        stops |= ((turn == 0) & (count[targets[order]] == 0)).cumsum() >= openings
    order = _until(order, stops)
    np.add.at(count, targets[order], sign)
    return len(order)


def _seats(depth: Ints) -> tuple[Ints, Ints]:
    """For each pick, whose it is, and which of that one's turns."""
    owner = np.arange(len(depth)).repeat(depth)
    return owner, np.arange(len(owner)) - (depth.cumsum() - depth)[owner]


def _sorted(keys: list[Numbers], size: int) -> Ints:
    if len(keys) == 1:
        return keys[0].argsort(kind="stable")
    return np.lexsort(keys[::-1]) if keys else np.arange(size)


def _until(order: Ints, stops: Mask) -> Ints:
    """Past a target's last listed pick, its unlisted ones might come first."""
    return order[: stops.argmax() + 1] if np.count_nonzero(stops) else order


def _depth(tally: Tally, group: Ints, picks: int, stride: int) -> Ints:
    """A guess at how many picks each target will take, and one to look ahead. Too few only costs another batch."""
    counts = tally.count[group]
    if tally.weight is not None and (total := (weights := tally.weight[group]).sum()) > 0:
        due = (weights * ((counts.sum() + tally.sign * picks * stride) / total) - counts) * (tally.sign / stride)
        depth: Ints = np.minimum(np.maximum(due + 2, 2), picks).astype(np.int64)
        return depth
    ranks = np.empty(len(group), np.int64)
    ranks[_sorted(tally.keys(group, counts), len(group))] = np.arange(1, len(group) + 1)
    return picks // ranks + 1
