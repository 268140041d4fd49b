"""A pool grows after its tenants are placed, so a spread can be met only by moving them to the pods that then come."""

from collections.abc import Iterable

import numpy as np

from moorage.engine.arrays import ints
from moorage.engine.inputs.rules import Rules
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.workload_info import Holding
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.api.targets import ZONE
from moorage.model.pods.shapes import SLOTS


def mark_lopsided(scene: Scene, holdings: Iterable[Holding]) -> None:
    """Has a tenant divided anew if a pod with room lies in a domain that is more than the skew behind."""
    fleet, ledger = scene.fleet, scene.ledger
    if not scene.inputs.mailboxes:
        return
    row = ledger.row_of[SLOTS]
    has_room = fleet.mask(name in scene.inputs.mailboxes for name in fleet.names)
    has_room &= ledger.used[row] < ledger.capacity[row]
    for holding in holdings:
        rules, record = holding.rules, holding.record
        if record and not (record.spec.retiring or holding.paused) and _spread_comes_first(rules):
            spread, counts = rules.spreads[0], ints(fleet.size, holding.counts()) * rules.eligible
            held = np.bincount(spread.domain, counts)
            behind = held[spread.domain] < held.max() - spread.max_skew
            holding.rebalancing |= bool((behind & has_room & rules.eligible).any())


def _spread_comes_first(rules: Rules) -> bool:
    """Where another rule outranks it, dividing anew might leave the skew, and be tried for ever."""
    spec, spreads = rules.spec, rules.spreads
    if not (rules.for_shards and spreads and (spreads[0].hard or spreads[0].key == ZONE)):
        return False
    is_bound = rules.has_floors or rules.has_maxima or rules.tier is not None or rules.filters or spec.targets.max
    return not (is_bound or spec.divide in WHOLE_MODES or any(spread.hard for spread in spreads[1:]))
