"""A shortcut that places many new one-slot Tenants from a heap, each where the rule would put it."""

from heapq import heapify, heappop, heapreplace

from moorage.engine.assign.decider import Decider
from moorage.engine.assign.divided import Divided
from moorage.engine.fit.free_resources import Spots
from moorage.engine.fit.ledger import Ledger
from moorage.engine.inputs.rules import Rules
from moorage.model.pods.shapes import SLOT, SLOTS


class TenantHeap:
    """The ledger is behind until `flush`, which must come before anything else looks at it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._rules: Rules | None = None
        self._heap: list[tuple[int, bool, float, int]] = []
        self._taken: Spots = {}
        self._used: list[int] = []
        self._capacity: list[int] = []

    def place(self, decider: Decider) -> bool:
        """False if the tenant needs the whole rule, or finds no room."""
        rules, info = decider.rules, decider.members[0]
        if not (rules.takes_the_least_loaded and isinstance(decider, Divided) and decider.wanted == 1):
            return False
        if (
            (pod_set := decider.pod_set).count
            or pod_set.charged
            or decider.traced
            or decider.has_filters
            or info.closed
        ):
            return False
        if rules is not self._rules:
            if SLOTS not in self._ledger.resources:
                return False
            self._begin(rules)
        if not self._heap:
            return False
        target = self._heap[0][-1]
        self._used[target] += 1
        if self._used[target] < self._capacity[target]:
            heapreplace(self._heap, self._key(rules, target))
        else:
            heappop(self._heap)
        node = self._ledger.nodes.bounds[target]
        self._taken[node] = self._taken.get(node, 0) + 1
        pod_set.count[target] = pod_set.charged[target] = pod_set.spots[node] = 1
        return True

    def _begin(self, rules: Rules) -> None:
        self.flush()
        ledger, self._rules = self._ledger, rules
        row = ledger.row_of[SLOTS]
        self._used, self._capacity = ledger.used[row].tolist(), ledger.capacity[row].tolist()
        self._heap = [
            self._key(rules, t) for t in rules.eligible.nonzero()[0].tolist() if self._used[t] < self._capacity[t]
        ]
        heapify(self._heap)

    def _key(self, rules: Rules, target: int) -> tuple[int, bool, float, int]:
        used = self._used[target]
        is_at_limit = rules.soft_limit is not None and used >= int(rules.soft_limit[target])
        return 0 if rules.tier is None else int(rules.tier[target]), is_at_limit, used / self._capacity[target], target

    def flush(self) -> None:
        if self._taken:
            self._ledger.charge(self._ledger.pods(SLOT, ""), self._taken)
        self._rules, self._taken = None, {}
