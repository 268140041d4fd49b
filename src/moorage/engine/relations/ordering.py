"""Orders workloads that attract or repel each other, so that the result does not depend on their names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Mask
from moorage.engine.relations.selections import Selection, Use
from moorage.engine.state.workload_info import WorkloadInfo

# Longer chains, and circles, are left to the rounds that end a plan.
_LONGEST_CHAIN = 8


class Ordering(NamedTuple):
    # Workloads that have to do with each other, at any remove, share a number.
    circle: dict[WorkloadInfo, int]
    # For a partner: the new workloads of its namespace that must be near it.
    dependants: dict[WorkloadInfo, list[WorkloadInfo]]

    def useful_targets(self, partner: WorkloadInfo) -> Mask | None:
        """Where its dependants could go as well, if it has only one target to choose."""
        dependants = self.dependants.get(partner)
        is_on_one = partner.whole(None) == 1 if partner.is_divided else partner.rules.spec.divide != "Duplicate"
        if not dependants or not is_on_one or partner.pod_sets[0].previous or partner.workload.is_daemon:
            return None
        useful = np.ones_like(partner.rules.eligible)
        for dependant in dependants:
            useful &= dependant.rules.eligible
            for pod_set in dependant.pod_sets:
                if len(pod_set.variants) == 1:
                    useful &= pod_set.ledger.fit(pod_set.variants[0].pods).room > 0
        return useful


def ordering_of(selections: Iterable[Selection]) -> Ordering:
    """It also sets each pod set's `depth`."""
    selections = list(selections)
    attracting = [found for found in selections if found.use in (Use.AFFINITY, Use.AFFINITY_OF_RESERVED)]
    _set_depths(attracting)
    dependants: dict[WorkloadInfo, list[WorkloadInfo]] = {}
    for selection in attracting:
        partners = {member.info for member in selection.members}
        if len(partners) == 1:  # Of several, any one will do.
            partner = partners.pop()
            dependants.setdefault(partner, []).extend(
                holder.info
                for holder in selection.holders
                if holder.info is not partner and holder.info.workload.ref.namespace == partner.workload.ref.namespace
                if not holder.info.paused and (partner.group is None or holder.info.group != partner.group)
            )
    return Ordering(_circles([found for found in selections if found.is_shared]), dependants)


def _set_depths(attracting: Sequence[Selection]) -> None:
    for _ in range(_LONGEST_CHAIN):
        has_changed = False
        for selection in attracting:
            holders = {holder.pod_set for holder in selection.holders}
            depth = max((m.pod_set.depth + 1 for m in selection.members if m.pod_set not in holders), default=0)
            for pod_set in holders:
                has_changed |= depth > pod_set.depth
                pod_set.depth = max(pod_set.depth, depth)
        if not has_changed:
            return


def _circles(shared: Sequence[Selection]) -> dict[WorkloadInfo, int]:
    infos_of = {found: [template.info for template in (*found.holders, *found.members)] for found in shared}
    selections_of: dict[WorkloadInfo, list[Selection]] = {}
    for selection, infos in infos_of.items():
        for info in infos:
            selections_of.setdefault(info, []).append(selection)
    circle: dict[WorkloadInfo, int] = {}
    for number, first in enumerate(shared, 1):
        waiting = [first]
        while waiting:
            for info in infos_of.pop(waiting.pop(), ()):
                if info not in circle:
                    circle[info] = number
                    waiting += selections_of[info]
    return circle
