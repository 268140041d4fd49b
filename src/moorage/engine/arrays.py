"""Array types and the few array operations that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Numbers = NDArray[Any]

UNLIMITED = 2**40


def ints(size: int, values: dict[int, int]) -> Ints:
    array = np.zeros(size, np.int64)
    for index, value in values.items():
        array[index] = value
    return array


def nonzero(array: Ints) -> dict[int, int]:
    where = array.astype(np.bool_).nonzero()[0]  # Which is faster than searching the integers.
    return dict(zip(where.tolist(), array[where].tolist(), strict=True))


def sums(groups: Ints, values: Numbers, size: int) -> Ints:
    totals = np.zeros(size, np.int64)
    np.add.at(totals, groups, values.astype(np.int64, copy=False))  # Mixed types are twenty times as slow.
    return totals


def stable_order(numbers: Ints) -> Ints:
    """For numbers from 0. Small ones get a radix sort, which is several times as fast."""
    is_worth_it = len(numbers) > 200 and numbers.max() < 2**15
    return (numbers.astype(np.int16) if is_worth_it else numbers).argsort(kind="stable")


def rank_in_group(groups: Ints) -> Ints:
    """For each entry, how many earlier entries are in its group."""
    order = stable_order(groups)
    ordered = groups[order]
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - ordered.searchsorted(ordered)
    return ranks


def water_level(start: Ints, room: Ints, amount: int) -> int:
    """The highest level to which every entry can be raised, as far as its room goes, for at most `amount`."""
    low, high = int(start.min()), int((start + room).max())
    high = min(high, int(start.max()) + amount)
    if np.count_nonzero(room[start == low]) > amount:
        return low
    while low < high:
        middle = (low + high + 1) // 2
        if raised_to(middle, start, room).sum() <= amount:
            low = middle
        else:
            high = middle - 1
    return low


def raised_to(level: int, start: Ints, room: Ints) -> Ints:
    raised: Ints = np.minimum(np.maximum(level - start, 0), room)
    return raised


def level_out(start: Ints, room: Ints, amount: int, merit: Numbers) -> Ints:
    """Shares out `amount`, lowest entries first. The odd ones go to those of highest merit."""
    if room.sum() <= amount:
        return room.copy()
    level = water_level(start, room, amount)
    shares = raised_to(level, start, room)
    able = ((shares < room) & (start <= level)).nonzero()[0]
    shares[able[highest(merit[able], amount - int(shares.sum()))]] += 1
    return shares


def highest(values: Numbers, count: int) -> Ints:
    """The places of so many of the highest values. Of equal ones, the first are taken."""
    found: Ints
    if count == 1 and len(values):
        found = np.array([values.argmax()])
    elif 0 < 4 * count < len(values) - 200:
        among = (values >= np.partition(values, -count)[-count]).nonzero()[0]
        found = among[(-values[among]).argsort(kind="stable")[:count]]
    else:
        found = (-values).argsort(kind="stable")[:count]
    return found


def in_turn(room: Ints, amount: int) -> Ints:
    """Shares out `amount`, filling each entry before the next."""
    shares: Ints = np.clip(amount - (room.cumsum() - room), 0, room)
    return shares


def merged(keys: Ints, values: Ints) -> tuple[Ints, Ints]:
    """Each key once, with the sum of its values."""
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, sums(which, values, len(distinct))
