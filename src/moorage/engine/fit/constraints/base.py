"""The interface of a constraint on where pods may go."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, Numbers, in_turn, level_out
from moorage.engine.fit.nodes import Nodes
from moorage.engine.fit.quotas import Quotas
from moorage.engine.result.obstacles import Obstacle
from moorage.model.pods.shapes import HOSTNAME, Shape

# For each component of one workload: how many of its pods are on each node.
Siblings = Mapping[str, Mapping[int, int]]


class Scope(Enum):
    NODE = "it allows a node or not, whatever runs there: implement `allowed_nodes` and `key`"
    CLUSTER = "it limits the pods in a whole cluster: implement `capacity` and `add`"
    PODS = "it depends on where other pods are: implement `on_cluster`"


class Request(NamedTuple):
    """What a constraint is prepared for: pods of one shape in one namespace, on the fleet's nodes."""

    shape: Shape
    namespace: str
    nodes: Nodes
    quotas: Quotas


@dataclass
class Site:
    """One cluster's nodes as these pods see them. The arrays have an entry for each node of the cluster."""

    nodes: Nodes
    here: slice
    # How many more of the pods each node holds. A constraint may lower it.
    capacity: Ints
    # Whether the node exists, or some pod has already made an autoscaler add it.
    is_open: Mask
    # How well kube-scheduler likes it.
    merit: Numbers
    siblings: Siblings
    # In a drill: whether it is lost.
    lost: Mask | None

    def count_by_domain(self, key: str, peers: Iterable[str], among: Mask | None = None) -> tuple[Ints, Ints, Mask]:
        """Each node's domain, the peers' pods in each domain, and which nodes have the label."""
        labels, start = self.nodes.domains(key)[self.here], self.here.start
        domain = np.arange(len(labels)) if key == HOSTNAME else labels + 1
        count = np.zeros(int(domain.max()) + 1, np.int64)
        for peer in peers:
            for node, present in self.siblings.get(peer, {}).items():
                if start <= node < self.here.stop and (among is None or among[node - start]):
                    count[domain[node - start]] += present
        return domain, count, labels >= 0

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


class Constraint(ABC):
    """One rule, prepared for one `Request`. Its `scope` says which of the methods it implements."""

    scope: Scope

    @classmethod
    @abstractmethod
    def prepare(cls, request: Request) -> Iterable[Self]:
        """None of them, if the pods have no such rule."""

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

    def on_cluster(self, site: Site) -> Tracker | None:
        """Lowers the site's capacity for the pods that are there. Gives a tracker if each new pod changes that."""
        raise NotImplementedError


def partly(room: int, wanted: int) -> str:
    """The detail of an obstacle that lets some pods through."""
    return f"room for {room} of {wanted}" if room else ""
