"""What a plugin is given, and what it answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class Demand(NamedTuple):
    """The workload being placed. `requests` are one replica's, in millicores for CPU and whole units otherwise."""

    kind: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    replicas: int
    requests: Mapping[str, int]


class Targets(Protocol):
    """The candidates, as columns of equal length."""

    def __len__(self) -> int: ...

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def labels(self) -> Sequence[Mapping[str, str]]: ...

    @property
    def replicas(self) -> Sequence[int]:
        """This workload's replicas there so far. Under Single and Duplicate, its copies."""

    @property
    def load(self) -> Sequence[float]:
        """The share of capacity in use, from 0 to 1, by the most used resource."""


@runtime_checkable
class Filter(Protocol):
    def admits(self, demand: Demand, targets: Targets) -> Sequence[bool]:
        """One answer per target. A refused target keeps what it has and takes no more."""


@runtime_checkable
class Score(Protocol):
    def score(self, demand: Demand, targets: Targets) -> Sequence[float]:
        """One number per target, on any scale. The highest gains the next replica."""


@runtime_checkable
class Remove(Protocol):
    def removal_score(self, demand: Demand, targets: Targets) -> Sequence[float]:
        """One number per target, on any scale. The highest loses the next replica."""
