"""The choices that a caller makes for one plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.model.core.objects import Ref


@dataclass(frozen=True, kw_only=True)
class Options:
    """`now` is in seconds since 1970. The decisions about the workloads in `explain` keep a trace."""

    now: int
    prune: bool = False
    rebalance: bool = False
    # The most replicas that a rebalance may move; and, once that is shared out, each workload's share.
    max_moves: int | None = None
    moves: Mapping[Ref, int] = field(default_factory=dict)
    grow_only: bool = False
    drain: frozenset[str] = frozenset()
    explain: frozenset[Ref] = frozenset()
    # Objects that run no pods and are known to have been deleted on purpose: these alone are pruned.
    deleted: frozenset[Ref] = frozenset()
    # Objects whose deletion would delete data, and that nobody has named. They run on, and keep their room.
    spared: frozenset[Ref] = frozenset()
    # Workloads that are left out of the inputs for want of their hooks. Their followers must not change meanwhile.
    held: frozenset[Ref] = frozenset()
    # Whether the decision names each pod's node, for Placements that are not read beside live clusters.
    with_nodes: bool = False
    # False turns off every faster way to the same result, so that tests can compare the two.
    shortcuts: bool = True
