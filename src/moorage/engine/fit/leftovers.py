"""Works out what a pod would leave free on the node that takes it."""

from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.packing import choose_nodes


def leftover(ledger: Ledger, pods: Pods, row: int, target: int, ahead: int) -> int | None:
    """Of one resource, when `ahead` more like it come to the target first. None if no node would take it."""
    fit, free, asked = ledger.fit(pods), ledger.rows[row], int(pods.load[row, 0])
    if not ahead and fit.warm[target] and not pods.among_pods and ledger.shortcuts:
        return int(free[ledger.nodes.bounds[target] + int(fit.merit(target).argmax())]) - asked
    before, after = (choose_nodes(ledger, pods, {target: count}, {})[0] for count in (ahead, ahead + 1))
    return min((int(free[node]) - n * asked for node, n in after.items() if n > before.get(node, 0)), default=None)
