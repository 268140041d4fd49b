"""A shortcut for pods that depend on other pods: one look at all nodes, in place of one for each cluster."""

from functools import cached_property

import numpy as np

from moorage.engine.arrays import Ints, Mask, highest
from moorage.engine.fit.constraints.base import Siblings, Site
from moorage.engine.fit.free_resources import FreeResources, Pods
from moorage.engine.fit.node_counts import Fit

# Between these, looking at all targets at once is quicker than looking at each.
_MANY_TARGETS, _NARROW = 4, 500


class WholeFleet:
    """It holds until the next charge. It leaves `unsure` the targets that need a look of their own."""

    def __init__(self, resources: FreeResources, fit: Fit, pods: Pods, siblings: Siblings, lost: Mask | None) -> None:
        self._resources, self._fit, self._for = resources, fit, (pods, siblings, resources.version)
        self._special = np.zeros(len(fit.room), np.bool_)
        for constraint in pods.among_pods:
            if constraint.targets is not None:
                self._special |= constraint.targets
        general = [constraint for constraint in pods.among_pods if constraint.targets is None]
        self._site, self._trackers = None, []
        if general:
            is_open = resources.occupants > 0
            self._site = site = Site(resources.nodes, None, fit.per_node.copy(), is_open, fit.room[:0], siblings, lost)
            self._trackers = [tracker for constraint in general if (tracker := constraint.on_site(site))]

    def is_for(self, pods: Pods, siblings: Siblings) -> bool:
        return self._for[0] is pods and self._for[1] is siblings and self._for[2] == self._resources.version

    def room(self) -> tuple[Ints, Ints, Mask]:
        """All the room, the warm room, and the targets that are unsure."""
        fit, site, unsure, found = self._fit, self._site, self._special.copy(), []
        if site is None:
            return fit.room, fit.warm, unsure
        for capacity in (
            (site.capacity, site.capacity * site.is_open) if self._resources.can_add_nodes else (site.capacity,)
        ):
            counted = self._trackers[0].room_alone(capacity) if len(self._trackers) == 1 else None
            room, doubtful = counted or (site.nodes.per_target(capacity), bool(self._trackers))
            unsure |= doubtful
            found.append(room)
        return np.where(unsure, fit.room, found[0]), np.where(unsure, fit.warm, np.minimum(found[0], found[-1])), unsure

    @cached_property
    def _takes_one(self) -> Mask:
        assert self._site
        able = (self._site.capacity > 0) & self._site.is_open
        for tracker in self._trackers:
            able &= tracker.allowed_nodes(self._site.is_open)
        return able

    def best_nodes(self, target: int, count: int) -> list[int] | None:
        """An open node of its own for each pod. None if it is not so simple."""
        if self._site is None or self._special[target] or (self._trackers and count > 1):
            return None
        here = self._site.nodes.of(target)
        able = self._takes_one[here].nonzero()[0]
        if len(able) < count:
            return None
        best: list[int] = (able[highest(np.maximum(self._fit.merit(target)[able], -1), count)] + here.start).tolist()
        return best

    def best_of_each(self, targets: list[int]) -> dict[int, int]:
        """The same for one pod on each of these targets, without those that have no such node."""
        if self._site is None or len(targets) < _MANY_TARGETS:
            return {}
        nodes, numbers = self._site.nodes, np.array(targets)
        width, starts, ends = nodes.widest, nodes.edges[numbers], nodes.edges[numbers + 1]
        if width > _NARROW:
            return {}
        places = starts[:, None] + np.arange(width)
        is_able = self._takes_one.take(places, mode="clip") & (places < ends[:, None])
        merit = np.where(is_able, np.maximum(self._fit.merits(targets).take(places), -1), -2)
        found = is_able.any(axis=1) & ~self._special[numbers]
        return dict(zip(numbers[found].tolist(), (merit.argmax(axis=1) + starts)[found].tolist(), strict=True))
