"""The interface of a constraint on where pods may go."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, Numbers, in_turn, level_out
from moorage.engine.fit.locations import Locations, arrays_of
from moorage.engine.fit.nodes import Nodes, Topology
from moorage.engine.fit.quotas import Quotas
from moorage.engine.result.obstacles import Obstacle
from moorage.model.pods.shapes import Shape

# For each component of one workload: how many of its pods are on each node.
Siblings = Mapping[str, Mapping[int, int]]


class Scope(Enum):
    NODE = "it allows a node or not, whatever runs there: implement `allowed_nodes` and `key`"
    CLUSTER = "it limits the pods in a whole cluster: implement `capacity` and `add`"
    PODS = "it depends on where other pods are: implement `on_site`"


class Request(NamedTuple):
    """What a constraint is prepared for: pods of one shape in one namespace, on the fleet's nodes."""

    shape: Shape
    namespace: str
    nodes: Nodes
    quotas: Quotas


@dataclass
class Site:
    """Nodes as these pods see them: those of one `target`, or of all. The arrays have an entry for each of them."""

    nodes: Nodes
    target: int | None
    # How many more of the pods each node holds. A constraint may lower it.
    capacity: Numbers
    # Whether the node exists, or some pod has already made an autoscaler add it.
    is_open: Mask
    # How well kube-scheduler likes it. Only for one target.
    merit: Numbers
    siblings: Siblings
    # In a drill: whether it is lost.
    lost: Mask | None

    @property
    def here(self) -> slice:
        return slice(0, self.nodes.size) if self.target is None else self.nodes.of(self.target)

    def topology(self, key: str) -> Topology:
        return self.nodes.topology(key, self.target)

    def _among_its_own(self, pods: Iterable[tuple[Ints, Ints]]) -> Iterator[tuple[Ints, Ints]]:
        here = self.here
        for nodes, counts in pods:
            if self.target is not None and len(nodes):
                is_here = (nodes >= here.start) & (nodes < here.stop)
                nodes, counts = nodes[is_here] - here.start, counts[is_here]
            if len(nodes):
                yield nodes, counts

    def nodes_of(self, pods: Iterable[tuple[Ints, Ints]]) -> Iterator[Ints]:
        return (nodes for nodes, _ in self._among_its_own(pods))

    def count(self, topology: Topology, pods: Iterable[tuple[Ints, Ints]], among: Mask | None = None) -> Ints:
        """For each domain, how many of these pods it has. They are given as nodes and counts."""
        totals = np.zeros(len(topology.target_of), np.int64)
        for nodes, counts in self._among_its_own(pods):
            np.add.at(totals, topology.domain[nodes], counts if among is None else counts * among[nodes])
        return totals

    def pods(self, peers: Iterable[str], others: Locations | None) -> list[tuple[Ints, Ints]]:
        """Those of some of the workload's own components, or else those in the index."""
        if others:
            return [others.arrays()]
        return [arrays_of(spots) for peer in peers if (spots := self.siblings.get(peer))]

    def deal(self, members: Ints, capacity: Ints, wanted: int) -> Ints:
        """Round the open ones of these nodes, and then onto new ones, each filled in turn."""
        warm = capacity * self.is_open[members]
        shares = level_out(np.zeros_like(warm), warm, wanted, self.merit[members])
        return shares + in_turn(capacity - warm, wanted - int(shares.sum()))


class Tracker(ABC):
    """A constraint's count of the pods on one cluster, while more are placed one by one."""

    # Whether it has a shortcut for when no other tracker applies: `pack_alone`, and a `most` that is exact.
    can_pack_alone = False

    @abstractmethod
    def allowed_nodes(self, is_open: Mask) -> Mask:
        """Those that may take the next pod."""

    @abstractmethod
    def add(self, node: int) -> None: ...

    @abstractmethod
    def copy(self) -> Self: ...

    def most(self, capacity: Ints) -> int:
        """No more than this many fit."""
        return UNLIMITED

    def pack_alone(self, wanted: int) -> Ints:
        """Each node's share at once."""
        raise NotImplementedError

    def room_alone(self, capacity: Ints) -> tuple[Ints, Mask] | None:
        """A shortcut for a site of all targets: the room on each, and those for which that may be wrong."""
        return None


class Constraint(ABC):
    """One rule, prepared for one `Request`. Its `scope` says which of the methods it implements."""

    scope: Scope
    # For the scope PODS: where it applies, if not everywhere.
    targets: Mask | None = None
    # Whether it only limits which nodes are added. It then comes after all others.
    spares_open_nodes = False

    @classmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        """None of them, if the pods have no such rule, or if it takes more than a shape to tell."""
        return ()

    @abstractmethod
    def explain(self, target: int, room: int, wanted: int) -> Obstacle:
        """For a cluster that it has held to `room` more pods."""

    @property
    def key(self) -> Hashable:
        """Equal for two that allow the same nodes, so that they share their counts."""
        raise NotImplementedError

    def allowed_nodes(self) -> Mask:
        """For every node of the fleet."""
        raise NotImplementedError

    def capacity(self) -> Ints:
        """How many more pods each cluster admits."""
        raise NotImplementedError

    def add(self, pods: Ints) -> None:
        """For each cluster, the pods that are added. Those that are removed count below zero."""
        raise NotImplementedError

    def on_site(self, site: Site) -> Tracker | None:
        """Lowers the site's capacity for the pods that are there. Gives a tracker if each new pod changes that."""
        raise NotImplementedError


def partly(room: int, wanted: int) -> str:
    """The detail of an obstacle that lets some pods through."""
    return f"room for {room} of {wanted}" if room else ""
