"""The rules of docs/concepts/decisions.md, replica by replica, in exact arithmetic. Slow and obvious on purpose.

All replicas are alike, so a target's room is one number. Targets are listed in natural order of their names.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, inf


@dataclass(eq=False)
class Target:
    name: str
    capacity: int
    warm: int
    labels: dict
    per_node: int = 1
    used: int = 0
    soft: float = inf
    state: str = "open"  # or cordoned, drained
    weight: int = 1
    min: int = 0
    max: float = inf
    tier: int = 0


@dataclass
class Policy:
    mode: str
    spread: list = field(default_factory=list)  # of (key, maxSkew, is hard)
    score: list = field(default_factory=list)  # of (plugin, weight)
    remove: list = field(default_factory=list)
    max_targets: float = inf
    partial: bool = True


def best(candidates, key):
    top = max(map(key, candidates), default=None)
    return [candidate for candidate in candidates if key(candidate) == top]


class Division:
    def __init__(self, targets, policy, count, *, whole=None):
        """With `whole`, the counts are copies of that many replicas."""
        self.targets, self.policy, self.whole = targets, policy, whole
        self.count = {target: count.get(target.name, 0) for target in targets}
        hard = [key for key, _, is_hard in policy.spread if is_hard and key != "moorage.dev/target"]
        self.eligible = [
            t for t in targets if t.state == "open" and (t.weight or t.min) and all(key in t.labels for key in hard)
        ]

    def in_domain(self, target, key):
        if key == "moorage.dev/target":
            return self.count[target]
        return sum(n for other, n in self.count.items() if other.labels.get(key) == target.labels.get(key))

    def skew(self, target, key):
        return self.in_domain(target, key) + 1 - min(self.in_domain(other, key) for other in self.eligible)

    def use(self, target):
        return target.used + (0 if self.whole else self.count[target])

    def room(self, target):
        if self.whole:
            return int(not self.count[target] and self.whole <= min(target.capacity - target.used, target.max))
        return min(target.capacity - target.used, target.max if target.weight else target.min) - self.count[target]

    def weight(self, target):
        return target.capacity - target.used if self.policy.mode == "Capacity" else target.weight

    def raw(self, plugin, target, candidates, removing):
        load, ordinal = Fraction(self.use(target), target.capacity or 1), int(target.name.split("-")[1])
        if plugin == "EvenSpread":
            here = self.in_domain(target, "zone")
            return here if removing else -here
        return {"LeastLoaded": -load, "MostLoaded": load, "LowestOrdinal": -ordinal, "HighestOrdinal": ordinal}[plugin]

    def scored(self, candidates, plugins, removing):
        totals = dict.fromkeys(candidates, 0)
        for plugin, weight in plugins:
            raw = {target: self.raw(plugin, target, candidates, removing) for target in candidates}
            low, high = min(raw.values()), max(raw.values())
            for target in candidates:
                totals[target] += weight * (Fraction(raw[target] - low) * 100 / (high - low) if high > low else 100)
        if removing and any(plugin == "EvenSpread" and weight for plugin, weight in plugins):
            candidates = best(candidates, lambda target: self.in_domain(target, "zone") != 1)
        return best(candidates, totals.get)

    def add(self, rest, *, to_floor=False):
        policy, count = self.policy, self.count
        full_house = sum(map(bool, count.values())) >= policy.max_targets
        left = [t for t in self.eligible if self.room(t) > 0 and (count[t] or not full_house)]
        left = [t for t in left if all(self.skew(t, key) <= most for key, most, hard in policy.spread if hard)]
        if not self.whole:
            left = [t for t in left if count[t] < t.min] or ([] if to_floor else left)
        left = best(best(left, lambda t: -t.tier), lambda t: self.use(t) < t.soft)
        for key, most, _ in policy.spread:
            left = best(left, lambda t, key=key, most=most: -max(self.skew(t, key), most))
        if policy.mode == "Pack":
            left = best(left, lambda t: count[t] > 0)
            room = {t: min(self.room(t), t.min - count[t] if to_floor else inf) for t in left}
            left = best([t for t in left if room[t] >= rest], lambda t: -room[t]) or best(left, room.get)
        elif policy.mode != "Scored":
            left = best(left, lambda t: Fraction(self.weight(t), 2 * count[t] + 1))
        if not left:
            return False
        if not policy.score:
            left = best(
                left,
                lambda t: self.use(t) + (self.whole or 1) <= max(t.warm, ceil(self.use(t) / t.per_node) * t.per_node),
            )
        count[self.scored(left, policy.score or [("LeastLoaded", 1)], False)[0]] += 1
        return True

    def remove(self):
        policy, count = self.policy, self.count
        left = best(best([t for t in self.targets if count[t]], lambda t: count[t] > t.min), lambda t: t.tier)
        for key, most, _ in policy.spread:
            fullest = max(self.in_domain(t, key) for t in left)
            left = [t for t in left if self.in_domain(t, key) >= fullest - (most - 1)]
        if policy.mode == "Pack":
            left = best(left, lambda t: -count[t])
        elif policy.mode != "Scored":
            left = best(left, lambda t: -Fraction(self.weight(t), 2 * count[t] - 1))
        count[self.scored(left, policy.remove or [("MostLoaded", 1)], True)[-1]] -= 1

    def named(self):
        return {target.name: n * (self.whole or 1) for target, n in self.count.items() if n}


def divide(targets, policy, wanted, previous):
    """The counts, and how many are stranded."""
    allowed = {t.name: 0 if t.state == "drained" else max(0, min(t.capacity - t.used, t.max)) for t in targets}
    kept = {name: min(n, allowed[name]) for name, n in previous.items()}
    division = Division(targets, policy, kept)
    for _ in range(sum(kept.values()) - wanted):
        division.remove()
    for rest in range(wanted - sum(kept.values()), 0, -1):
        if not division.add(rest):
            division = division if policy.partial else Division(targets, policy, kept)
            break
    while sum(division.count.values()) == wanted:
        spare = sum(max(0, n - target.min) for target, n in division.count.items())
        moved = 0
        while moved < spare and division.add(spare - moved, to_floor=True):
            moved += 1
        if not moved:
            break
        for _ in range(moved):
            division.remove()
    counts = division.named()
    displaced = sum(max(0, n - counts.get(name, 0)) for name, n in previous.items())
    return counts, min(displaced, wanted - sum(counts.values()))


def duplicate(targets, policy, replicas):
    """The counts, and how many are unplaced, for a workload that is new."""
    division = Division(targets, policy, {}, whole=replicas)
    copies = max(1, min(1 if policy.mode == "Single" else policy.max_targets, len(division.eligible)))
    missing = sum(not division.add(1) for _ in range(copies))
    if missing and not policy.partial:
        return {}, copies * replicas
    return division.named(), missing * replicas
