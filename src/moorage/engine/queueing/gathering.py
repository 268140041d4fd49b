"""Keeps the room that Jobs free for the gang at the head of a queue, so that smaller work cannot starve it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import Ints
from moorage.engine.fit.ledger import Ledger
from moorage.engine.queueing.entries import Entry
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.workloads.workload import runs_to_completion


class Head(NamedTuple):
    entry: Entry
    targets: frozenset[int]
    nodes: Ints
    amounts: Ints


class Gathering:
    """For one round. `release` must end it."""

    def __init__(self, ledger: Ledger, infos: Iterable[WorkloadInfo]) -> None:
        self._ledger, self._infos = ledger, infos
        self._of_jobs: Ints | None = None
        self._hopeless: set[Hashable] = set()
        self.heads: list[Head] = []

    def _add(self, amounts: Ints, pod_sets: Iterable[PodSet]) -> None:
        target_of = self._ledger.nodes.target_of
        for pod_set in pod_sets:
            for node, count in pod_set.spots.items():
                for row, amount in pod_set.at(target_of[node]).pods.each:
                    amounts[row, node] += amount * count

    def note_started(self, members: Sequence[WorkloadInfo]) -> None:
        if self._of_jobs is not None:
            self._add(self._of_jobs, _ending(members))

    def note_eviction(self) -> None:
        self._of_jobs = None
        self._hopeless.clear()

    def need_of(self, entry: Entry) -> Ints | None:
        """What it would take of each node once all running Jobs have ended. None if it would not fit even then.

        That does not depend on which Jobs run now, so every plan gathers in the same place.
        """
        ledger = self._ledger
        if entry.likeness in self._hopeless:
            return None
        if self._of_jobs is None:
            self._of_jobs = np.zeros_like(ledger.free)
            self._add(self._of_jobs, _ending(self._infos))
        nodes, needed = _nodes_in(self._of_jobs), None
        with ledger.trial():
            ledger.hold(nodes, self._of_jobs[:, nodes], -1)
            with entry.trying(None):
                if not entry.is_waiting:
                    needed = np.zeros_like(ledger.free)
                    self._add(needed, (pod_set for member in entry.members for pod_set in member.pod_sets))
        if needed is None and entry.likeness:
            self._hopeless.add(entry.likeness)
        return needed

    def gather(self, entry: Entry, needed: Ints) -> None:
        """kube-scheduler would put small pods on just the nodes that are emptying. So where it lacks a resource, that
        is closed on all of the cluster's nodes that suit it.
        """
        ledger, free = self._ledger, np.maximum(self._ledger.free, 0)
        amounts, targets = np.minimum(needed, free), frozenset(ledger.nodes.target_of[_nodes_in(needed)].tolist())
        for target in targets:
            here = ledger.nodes.of(target)
            pods = [pod_set.at(target).pods for member in entry.members for pod_set in member.pod_sets]
            suited = np.logical_or.reduce([ledger.fit(some).allowed[here] for some in pods])
            closed = (needed[:, here] > free[:, here]).any(axis=1, keepdims=True) & suited
            amounts[:, here] = np.where(closed, free[:, here], amounts[:, here])
        nodes = _nodes_in(amounts)
        self.heads.append(Head(entry, targets, nodes, amounts[:, nodes]))
        ledger.set_aside(nodes, self.heads[-1].amounts)

    def release(self) -> None:
        for head in self.heads:
            self._ledger.set_aside(head.nodes, head.amounts, -1)


def _ending(infos: Iterable[WorkloadInfo]) -> list[PodSet]:
    return [pod_set for info in infos if runs_to_completion(info.workload.kind) for pod_set in info.pod_sets]


def _nodes_in(amounts: Ints) -> Ints:
    return np.flatnonzero(amounts.any(axis=0))
