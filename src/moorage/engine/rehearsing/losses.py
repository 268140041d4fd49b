"""What can be lost at once: a cluster, or all that has one value of a label."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Mask
from moorage.engine.fit.ledger import Ledger
from moorage.model.core.errors import InputError, Problem, suggest
from moorage.model.core.objects import natural
from moorage.model.pods.shapes import HOSTNAME

CLUSTER = "cluster"
_SHORT_NAMES = {"region": "topology.kubernetes.io/region", "zone": "topology.kubernetes.io/zone"}


class Loss(NamedTuple):
    """`targets` are gone whole. `pools` and `nodes` are theirs, and the ones that others lose."""

    name: str
    targets: frozenset[int]
    pools: frozenset[int]
    nodes: Mask


def losses(ledger: Ledger, key: str) -> Iterator[Loss]:
    """Raises InputError."""
    fleet, nodes = ledger.fleet, ledger.nodes
    known = (~fleet.unknown).nonzero()[0].tolist()
    if key == CLUSTER and known:
        for target in known:
            pools = frozenset(number for number, pool in enumerate(nodes.pools) if pool.target == target)
            yield Loss(fleet.names[target], frozenset([target]), pools, nodes.target_of == target)
        return
    labels = [target.labels for target in fleet.targets] + [pool.labels for pool in nodes.pools]
    keys = {label for found in labels for label in found} - {HOSTNAME}
    key = key if key in keys else _SHORT_NAMES.get(key, key)
    if key not in keys:
        remedy = suggest(key, [CLUSTER, *sorted(keys)]) if known else "Add the fleet to the inputs."
        raise InputError([Problem("--lose", 0, "", f'no target and no node has the label "{key}"', remedy)])
    of_pools = [pool.labels.get(key, fleet.targets[pool.target].labels.get(key)) for pool in nodes.pools]
    of_targets = [target.labels.get(key) for target in fleet.targets]
    for value in sorted({value for value in (*of_pools, *of_targets) if value is not None}, key=natural):
        lost = nodes.per_node([found == value for found in of_pools]) > 0
        hit, spared = (set(np.unique(nodes.target_of[mask]).tolist()) for mask in (lost, ~lost))
        whole = (hit | {target for target in known if of_targets[target] == value}) - spared
        yield Loss(value, frozenset(whole), frozenset(n for n, found in enumerate(of_pools) if found == value), lost)
