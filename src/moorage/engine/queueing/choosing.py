"""Chooses victims node by node, and drops those that turn out not to be needed."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy

import numpy as np

from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger
from moorage.engine.queueing.accounts import Account
from moorage.engine.queueing.victims import Victim, release


class Budget:
    """What other quotas still borrow of the `resources` in question. Their work goes only while they do."""

    def __init__(self, own: Account | None, resources: Collection[str]) -> None:
        self._own, self._resources = own, resources
        self._borrowed: dict[Account, Mapping[str, int]] = {}

    def _left(self, account: Account) -> Mapping[str, int]:
        if account not in self._borrowed:
            self._borrowed[account] = {n: amount for n, amount in account.borrowed().items() if n in self._resources}
        return self._borrowed[account]

    def allows(self, victim: Victim) -> bool:
        if (account := victim.entry.account) is self._own or account is None:
            return account is self._own
        return any(amount > 0 and victim.requests[name] for name, amount in self._left(account).items())

    def take(self, victim: Victim) -> bool:
        if not self.allows(victim):
            return False
        if (account := victim.entry.account) and account is not self._own:
            self._borrowed[account] = {n: left - victim.requests[n] for n, left in self._left(account).items()}
        return True

    def copy(self) -> "Budget":
        other = copy(self)
        other._borrowed = dict(self._borrowed)
        return other

    def within(self, victims: Iterable[Victim]) -> list[Victim]:
        return list(filter(self.copy().take, victims))


def cost_of(victims: Sequence[Victim]) -> tuple[int, tuple[int, ...]]:
    return sum(victim.weight for victim in victims), max((victim.rank[::2] for victim in victims), default=())


class NodeSearch:
    """For use inside a trial, in which it releases what it has `chosen`."""

    def __init__(self, ledger: Ledger, on_node: Mapping[int, Sequence[Victim]], budget: Budget) -> None:
        self._ledger, self._on_node, self._budget = ledger, on_node, budget.copy()
        self.chosen: dict[Victim, None] = {}

    def make_room(self, pods: Pods, targets: Sequence[int], wanted: int) -> bool:
        """Until so many more fit on these targets together. It always takes the node where a pod costs least."""
        ledger, among = self._ledger, list(targets)
        missing = wanted - int(ledger.fit(pods).room[among].sum())
        nodes = np.fromiter(self._on_node, np.int64, len(self._on_node))
        nodes = nodes[ledger.fit(pods).allowed[nodes] & np.isin(ledger.nodes.target_of[nodes], among)]
        heap = [(o[0], node) for node in nodes.tolist() if missing > 0 and (o := self._offer(pods, node, missing))]
        heapq.heapify(heap)
        while missing > 0 and heap:
            price, node = heapq.heappop(heap)
            if (offer := self._offer(pods, node, missing)) is None:
                continue
            if offer[0] <= price:
                release(ledger, taken := list(filter(self._budget.take, offer[1])))
                self.chosen |= dict.fromkeys(taken)
                missing = wanted - int(ledger.fit(pods).room[among].sum())
            heapq.heappush(heap, (offer[0], node))
        return missing <= 0

    def _offer(self, pods: Pods, node: int, missing: int) -> tuple[tuple[object, ...], list[Victim]] | None:
        """The victims that make room for one more pod on the node, with their price for each pod that then fits."""
        free = {row: int(self._ledger.free[row, node]) for row, _ in pods.each}

        def holds(victims: Iterable[Victim]) -> int:
            freed = sum((victim.by_node[node] for victim in victims), Counter[int]())
            return max(0, min((free[row] + freed[row]) // amount for row, amount in pods.each))

        now = holds(())
        lacks = {row: short for row, amount in pods.each if (short := amount * (now + 1) - free[row]) > 0}

        def worth(victim: Victim) -> float:
            return sum(min(1, victim.by_node[node][row] / short) for row, short in lacks.items())

        there = [v for v in self._on_node[node] if v not in self.chosen and self._budget.allows(v) and worth(v)]
        offers = [[victim] for victim in there if worth(victim) == len(lacks)]
        several, budget = list[Victim](), self._budget.copy()
        for victim in filter(budget.take, sorted(there, key=lambda victim: victim.weight / worth(victim))):
            several.append(victim)
            if holds(several) > now:
                offers.append(several)
                break

        def price(victims: list[Victim]) -> tuple[object, ...]:
            weight, rank = cost_of(victims)
            return weight / min(missing, holds(victims) - now), rank

        return min(((price(offer), offer) for offer in offers), key=lambda pair: pair[0], default=None)


def fewest(victims: Sequence[Victim], suffice: Callable[[list[Victim]], bool]) -> list[Victim]:
    """A part of them that suffices and from which none can be spared. Earlier ones are preferred.

    This is Junker's QuickXplain, which asks far fewer times than there are victims.
    """

    def needed(base: list[Victim], rest: Sequence[Victim], *, has_grown: bool) -> list[Victim]:
        if has_grown and suffice(base):
            return []
        if len(rest) == 1:
            return list(rest)
        first, second = list(rest[: len(rest) // 2]), rest[len(rest) // 2 :]
        late = needed(base + first, second, has_grown=True)
        return needed(base + late, first, has_grown=bool(late)) + late

    return needed([], victims, has_grown=False)
