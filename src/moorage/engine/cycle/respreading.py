"""Marks Tenants to be divided again when a pool has grown into a zone that their spread needs."""

from collections.abc import Iterable

import numpy as np

from moorage.engine.arrays import ints
from moorage.engine.inputs.rules import Rules
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.api.targets import ZONE
from moorage.model.pods.shapes import SLOTS


def mark_lopsided(state: CycleState, infos: Iterable[WorkloadInfo]) -> None:
    """Has a tenant divided anew if a pod with room lies in a domain that is more than the skew behind."""
    fleet, ledger = state.fleet, state.ledger
    if not state.inputs.mailboxes:
        return
    row = ledger.row_of[SLOTS]
    has_room = fleet.mask(name in state.inputs.mailboxes for name in fleet.names)
    has_room &= ledger.used[row] < ledger.capacity[row]
    for info in infos:
        rules, record = info.rules, info.record
        if record and not (record.spec.retiring or info.paused) and _spread_comes_first(rules):
            spread, counts = rules.spreads[0], ints(fleet.size, info.counts()) * rules.eligible
            held = np.bincount(spread.domain, counts)
            behind = held[spread.domain] < held.max() - spread.max_skew
            info.rebalancing |= bool((behind & has_room & rules.eligible).any())


def _spread_comes_first(rules: Rules) -> bool:
    """Where another rule outranks it, dividing anew might leave the skew, and be tried for ever."""
    spec, spreads = rules.spec, rules.spreads
    if not (rules.for_shards and spreads and (spreads[0].hard or spreads[0].key == ZONE)):
        return False
    is_bound = rules.has_floors or rules.has_maxima or rules.tier is not None or rules.filters or spec.targets.max
    return not (is_bound or spec.divide in WHOLE_MODES or any(spread.hard for spread in spreads[1:]))
