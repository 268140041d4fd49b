"""The ledger: what is free on every node and under every quota. Every replica of a plan is charged here."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from moorage.engine.arrays import Floats, Ints, Mask, ints, merged, sums
from moorage.engine.fit.constraints.base import Constraint, Request, Scope
from moorage.engine.fit.constraints.registry import constraints_for
from moorage.engine.fit.free_resources import FreeResources, Pods, Spots
from moorage.engine.fit.locations import Listing
from moorage.engine.fit.node_counts import Fit
from moorage.engine.fit.nodes import UNCHECKED, Nodes, is_optional
from moorage.engine.fit.quotas import Quotas
from moorage.engine.fit.whole_fleet import WholeFleet
from moorage.engine.fleet import Fleet
from moorage.model.api.inputs import MAX_NODE_RESOURCES
from moorage.model.api.targets import ShardSpec
from moorage.model.core.errors import FieldError
from moorage.model.pods.shapes import PORT, PORT_SHARES, SLOTS, Shape

_CACHED_NODE_FITS = 20_000_000
_FEW_PODS = 3


class _Journal:
    """What a trial has charged. Charges only add up, so those of like pods are undone at once."""

    def __init__(self) -> None:
        self.charges: dict[tuple[int, bool], tuple[Pods, list[int], list[int]]] = {}
        self.holds: list[tuple[Ints, Ints, int]] = []
        self.draws: list[tuple[Pods, int, int]] = []

    def note(self, pods: Pods, nodes: list[int], counts: list[int], *, adds_nodes: bool) -> None:
        _, all_nodes, all_counts = self.charges.setdefault((id(pods), adds_nodes), (pods, [], []))
        all_nodes += nodes
        all_counts += counts


class Ledger(FreeResources):
    def __init__(self, fleet: Fleet, nodes: Nodes, *, shortcuts: bool = True) -> None:
        self.fleet, self.shortcuts = fleet, shortcuts
        self.quotas = Quotas(fleet.size)
        self.resources = list(
            dict.fromkeys(["cpu", "memory", "pods", *sorted({r for p in nodes.pools for r in p.usable})])
        )
        self.row_of = {name: row for row, name in enumerate(self.resources)}
        usable = [nodes.per_node([p.usable.get(r, 0) for p in nodes.pools]) for r in self.resources]
        super().__init__(nodes, np.stack(usable))
        for name in filter(is_optional, self.resources):
            self.free[self.row_of[name], nodes.per_node([name not in pool.usable for pool in nodes.pools]) > 0] = (
                UNCHECKED
            )
        self.empty: Ints = self.free.copy()
        self._with_spare = self.free, self.empty
        self.capacity: Ints = np.stack([sums(nodes.target_of, row, fleet.size) for row in self.usable])
        self.divisor: Floats = np.where(self.capacity > 0, self.capacity, np.inf)
        self.used: Ints = np.zeros_like(self.capacity)
        self._has_taken_ports = any(pool.ports for pool in nodes.pools)
        # In a drill: the nodes that are gone, and so are tainted as unreachable.
        self.lost: Mask | None = None
        self.last_look: WholeFleet | None = None
        self._journal: _Journal | None = None
        self._pods: dict[tuple[Shape, str], Pods] = {}
        self._fit_keys: dict[Hashable, int] = {}
        self._fits: dict[int, Fit] = {}
        self._costs: dict[Shape, Floats] = {}
        for number, target in enumerate(fleet.targets):
            if isinstance(target.spec, ShardSpec) and number in nodes.block_of:
                self.free[self.row_of[SLOTS], nodes.bounds[number]] -= target.spec.used
                self.used[self.row_of[SLOTS], number] += target.spec.used

    def pods(self, shape: Shape, namespace: str) -> Pods:
        if (found := self._pods.get((shape, namespace))) is None:
            self._add_rows([name for name, _ in shape.requests if name not in self.row_of])
            rows = np.array([self.row_of[name] for name, _ in shape.requests], np.int64)
            amounts = np.array([min(amount, UNCHECKED) for _, amount in shape.requests], np.int64)[:, None]
            requests, each = dict(shape.requests), tuple(zip(rows.tolist(), amounts[:, 0].tolist(), strict=True))
            load = np.array([min(requests.get(name, 0), UNCHECKED) for name in self.resources], np.int64)[:, None]
            constraints = constraints_for(Request(shape, namespace, self.nodes, self.quotas))
            filters = tuple((type(found), found.key) for found in constraints if found.scope is Scope.NODE)
            found = self._pods[shape, namespace] = Pods(
                shape=shape,
                rows=rows,
                amounts=amounts,
                load=load,
                constraints=constraints,
                cluster_limits=tuple(found for found in constraints if found.scope is Scope.CLUSTER),
                among_pods=tuple(found for found in constraints if found.scope is Scope.PODS),
                each=each,
                fit_key=self._fit_keys.setdefault((shape.requests, filters), len(self._fit_keys)),
                size=shape.size,
            )
        return found

    def constrained(self, pods: Pods, constraints: Iterable[Constraint], listings: Iterable[Listing] = ()) -> Pods:
        """The same pods, for one workload alone, with these constraints in place of theirs. Filters must stay."""
        constraints = tuple(sorted(constraints, key=lambda found: found.spares_open_nodes))
        return pods._replace(
            constraints=constraints,
            cluster_limits=tuple(found for found in constraints if found.scope is Scope.CLUSTER),
            among_pods=tuple(found for found in constraints if found.scope is Scope.PODS),
            listings=(*pods.listings, *listings),
        )

    def _add_rows(self, resources: list[str]) -> None:
        """Host ports, and resources that no node offers, get a row when a pod first asks for them."""
        if not resources:
            return
        had, size = len(self.free), len(self.free) + len(resources)
        if size > len(self._with_spare[0]):
            spare = np.empty((size - had + min(had, 64), self.nodes.size), np.int64)
            self._with_spare = np.vstack([self.free, spare]), np.vstack([self.empty, spare])
        self.free, self.empty = self._with_spare[0][:size], self._with_spare[1][:size]
        for row, name in enumerate(resources, had):
            self.row_of[name] = row
            self.free[row] = self.empty[row] = self._offered(name)
        self.rows = list(self.free)

    def _offered(self, resource: str) -> Ints | int:
        if not resource.startswith(PORT):
            return UNCHECKED if is_optional(resource) else 0
        if not self._has_taken_ports:
            return PORT_SHARES
        return self.nodes.per_node([max(0, PORT_SHARES - pool.ports.get(resource, 0)) for pool in self.nodes.pools])

    def check_size(self, shape: Shape) -> None:
        """Raises FieldError if the rows that it needs would not fit in memory."""
        more = sum(name not in self.row_of for name, _ in shape.requests)
        if more and (len(self.free) + more) * self.nodes.size > MAX_NODE_RESOURCES:
            cause = f"the nodes times the kinds of resource and host port pass the limit of {MAX_NODE_RESOURCES:,}"
            raise FieldError(cause, "Ask for fewer, or lower maxNodes.")

    def fit(self, pods: Pods) -> Fit:
        if (fit := self._fits.get(pods.fit_key)) is None:
            if len(self._fits) * self.nodes.size > _CACHED_NODE_FITS:
                del self._fits[next(iter(self._fits))]
            filters = [found.allowed_nodes() for found in pods.constraints if found.scope is Scope.NODE]
            allowed = np.logical_and.reduce(filters)
            fit = self._fits[pods.fit_key] = Fit(self, pods, allowed)
        if fit.seen < self.version:
            fit.catch_up()
        return fit

    def hourly_cost(self, pods: Pods) -> Floats:
        """For each target, one pod's share of the cheapest node that can run it. An unknown price is the highest."""
        if (costs := self._costs.get(pods.shape)) is None:
            allowed, costs = self.fit(pods).allowed, np.full(self.fleet.size, np.inf)
            for pool, first in zip(self.nodes.pools, self.nodes.first_of_pool, strict=False):
                shares = [amount / pool.usable[name] for name, amount in pods.shape.requests if pool.usable.get(name)]
                if (
                    pool.hourly_cost is not None
                    and allowed[first : first + pool.size].any()
                    and max(shares, default=2) <= 1
                ):
                    costs[pool.target] = min(costs[pool.target], pool.hourly_cost * max(shares))
            unknown = np.isinf(costs)
            costs[unknown] = 2 * costs[~unknown].max(initial=0) or 1
            self._costs[pods.shape] = costs
        return costs

    def charge(self, pods: Pods, spots: Spots, *, sign: int = 1, adds_nodes: bool = True) -> None:
        if spots:
            nodes = np.fromiter(spots, np.int64, len(spots))
            self.charge_each(
                pods, nodes, np.fromiter(spots.values(), np.int64, len(spots)) * sign, adds_nodes=adds_nodes
            )

    def deal(self, pods: Pods, wants: dict[int, int]) -> list[int] | None:
        """A shortcut for pods that only node filters constrain, where each finds an open node of its own.

        Then it is charged there, and the counts of its `Fit` are kept current. Otherwise nothing is charged.
        """
        if pods.cluster_limits or not self.shortcuts:
            return None
        if pods.among_pods and not all(constraint.spares_open_nodes for constraint in pods.among_pods):
            return None
        fit = self.fit(pods)
        if (best := self.take_best(pods, fit, wants)) is None:
            return None
        if len(wants) <= _FEW_PODS:
            for target, count in wants.items():
                fit.lose_room(target, count)
                self.used[:, target] += pods.load[:, 0] * count
        else:
            per_target = ints(self.fleet.size, wants)
            fit.lose_room(slice(None), per_target)
            self.used += pods.load * per_target
        return best

    def take_best(self, pods: Pods, fit: Fit, wants: dict[int, int]) -> list[int] | None:
        """The part of `deal` that concerns the nodes."""
        if (best := fit.best_nodes(wants)) is None or not all(map(fit.per_open_node.item, best)):
            return None
        if self._journal is not None:
            self._journal.note(pods, best, [1] * len(best), adds_nodes=True)
        # Indexing by one number costs a tenth of indexing by an array.
        for nodes in best if len(best) <= _FEW_PODS else [np.array(best, np.int64)]:
            self.take(pods, fit, nodes, 1)
        return best

    def take(self, pods: Pods, fit: Fit, nodes: Ints | int, counts: Ints | int) -> None:
        """Charges distinct open nodes. The caller sees to the clusters' counts and to a trial's journal."""
        self._occupy(pods, nodes, counts, adds_nodes=True)
        fit.take(nodes, counts)

    def _occupy(self, pods: Pods, nodes: Ints | int, counts: Ints | int, *, adds_nodes: bool) -> None:
        """The one place where pods take from nodes."""
        for row, amount in pods.each:
            self.rows[row][nodes] -= counts if amount == 1 else counts * amount
        if adds_nodes and self.can_add_nodes:
            self.occupants[nodes] += counts
        self.version += 1
        self.changed[nodes] = self.version
        if pods.listings:
            numbers = np.atleast_1d(nodes).tolist()
            spots = (
                dict.fromkeys(numbers, counts)
                if isinstance(counts, int)
                else dict(zip(numbers, counts.tolist(), strict=True))
            )
            for listing in pods.listings:
                listing.add(spots, self.nodes.target_of)

    def charge_each(self, pods: Pods, nodes: Ints, counts: Ints, *, adds_nodes: bool = True) -> None:
        """The nodes are distinct."""
        if self._journal is not None:
            self._journal.note(pods, nodes.tolist(), counts.tolist(), adds_nodes=adds_nodes)
        self._occupy(pods, nodes, counts, adds_nodes=adds_nodes)
        targets = self.nodes.target_of[nodes]
        per_target = sums(targets, counts, self.fleet.size)
        self.used += pods.load * per_target
        if pods.cluster_limits and not adds_nodes:  # A daemon has no pod on a node that is not there.
            per_target = sums(targets, counts * self.nodes.existing[nodes], self.fleet.size)
        for limit in pods.cluster_limits:
            limit.add(per_target)

    def charge_quota(self, pods: Pods, target: int, count: int) -> None:
        """For pods that exist and are on no node."""
        if pods.cluster_limits and count:
            if self._journal is not None:
                self._journal.draws.append((pods, target, count))
            for limit in pods.cluster_limits:
                limit.add(ints(self.fleet.size, {target: count}))
            self.version += 1

    def hold(self, nodes: Ints, amounts: Ints, sign: int = 1) -> None:
        """Charges room that is no one pod's. `amounts` has a column for each of the nodes, which are distinct."""
        if self._journal is not None:
            self._journal.holds.append((nodes, amounts, sign))
        self.free[: len(amounts), nodes] -= amounts * sign
        for row in range(len(self.resources)):
            self.used[row] += sums(self.nodes.target_of[nodes], amounts[row] * sign, self.fleet.size)
        if self.can_add_nodes:
            self.occupants[nodes] += sign
        self.version += 1
        self.changed[nodes] = self.version

    def set_aside(self, nodes: Ints, amounts: Ints, sign: int = 1) -> None:
        """Closes free room that nobody uses, so it adds to no load and adds no node. A trial does not undo it."""
        self.free[: len(amounts), nodes] -= amounts * sign
        self.version += 1
        self.changed[nodes] = self.version

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is charged or released inside is undone at the end."""
        outer = self._journal
        journal = self._journal = _Journal()
        try:
            yield
        finally:
            self._journal = None
            for (_, adds_nodes), (pods, nodes, counts) in journal.charges.items():
                self.charge_each(
                    pods, *merged(np.array(nodes, np.int64), -np.array(counts, np.int64)), adds_nodes=adds_nodes
                )
            for held, amounts, sign in journal.holds:
                self.hold(held, amounts, -sign)
            for pods, target, count in journal.draws:
                self.charge_quota(pods, target, -count)
            self._journal = outer
