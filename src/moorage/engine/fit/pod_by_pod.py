"""Fits pods that constrain each other onto one cluster's nodes, one at a time as kube-scheduler does."""

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints
from moorage.engine.fit.constraints.base import Siblings, Site
from moorage.engine.fit.free_resources import Pods
from moorage.engine.fit.ledger import Ledger


class PodByPod:
    def __init__(self, ledger: Ledger, pods: Pods, target: int, siblings: Siblings) -> None:
        fit, here = ledger.fit(pods), ledger.nodes.of(target)
        self._site = site = Site(
            nodes=ledger.nodes,
            target=target,
            capacity=fit.per_node[here].astype(np.int64),
            is_open=ledger.occupants[here] > 0,
            merit=np.maximum(fit.merit(target), -1),
            siblings=siblings,
            lost=None if ledger.lost is None else ledger.lost[here],
        )
        applying = (found for found in pods.among_pods if found.targets is None or found.targets[target])
        self._trackers = [tracker for constraint in applying if (tracker := constraint.on_site(site))]
        self._is_alone = len(self._trackers) == 1 and self._trackers[0].can_pack_alone

    def room(self, enough: int) -> tuple[int, int]:
        """All the room, and the room on open nodes. Exact up to `enough`."""
        found = []
        for capacity in (self._site.capacity, self._site.capacity * self._site.is_open):
            most = min([int(capacity.sum()), *(tracker.most(capacity) for tracker in self._trackers)])
            if self._trackers and not self._is_alone:
                reached = int(self._one_by_one(capacity, min(most, enough)).sum())
                most = most if reached >= enough else reached
            found.append(most)
        return found[0], min(found)

    def pack(self, wanted: int) -> Ints:
        """Each node's share."""
        capacity = self._site.capacity
        if not self._trackers:
            return self._site.deal(np.arange(len(capacity)), capacity, wanted)
        if wanted == 1 and (shares := self._one_by_one(capacity * self._site.is_open, 1)).any():
            return shares
        return self._trackers[0].pack_alone(wanted) if self._is_alone else self._one_by_one(capacity, wanted)

    def _one_by_one(self, capacity: Ints, wanted: int) -> Ints:
        shares, is_open = np.zeros_like(capacity), self._site.is_open.copy()
        trackers = [tracker.copy() for tracker in self._trackers]
        for _ in range(wanted):
            able = shares < capacity
            for tracker in trackers:
                able &= tracker.allowed_nodes(is_open)
            if not able.any():
                break
            node = int(np.where(able, self._site.merit - 4.0 * shares - UNLIMITED * ~is_open, -np.inf).argmax())
            shares[node] += 1
            is_open[node] = True
            for tracker in trackers:
                tracker.add(node)
        return shares
