"""A shortcut for new workloads whose clusters can be chosen without a look at any node. It is not for trials."""

from moorage.engine.arrays import nonzero
from moorage.engine.assign.decider import Decider
from moorage.engine.assign.tenant_heap import TenantHeap
from moorage.engine.fit.batch import Batch
from moorage.engine.fit.ledger import Ledger
from moorage.engine.state.pod_sets import PodSet


class Newcomers:
    """The ledger is behind until `flush`, which must come before anything else looks at it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._tenants = ledger, TenantHeap(ledger)
        self._batch: Batch | None = None

    def place(self, decider: Decider) -> bool:
        """False if it needs the whole rule, or does not find room for all."""
        if decider.rules.for_shards:
            self._flush_batch()
            return self._tenants.place(decider)
        if (pod_set := _plain_pod_set(decider)) is None:
            return False
        pods = pod_set.variants[0].pods
        if self._batch is None or self._batch.pods.fit_key != pods.fit_key:
            self.flush()
            self._batch = Batch(self._ledger, pods)
        if (counts := decider.first_counts(self._batch.fit.room, self._batch.fit.warm)) is None:
            return False
        pod_set.count = wants = nonzero(counts)
        if self._batch.add(pods, wants, counts, pod_set.spots):
            pod_set.charged = wants.copy()
        else:
            self.flush()
            pod_set.ensure(wants)
        return True

    def flush(self) -> None:
        self._tenants.flush()
        self._flush_batch()

    def _flush_batch(self) -> None:
        if self._batch:
            self._batch.flush()
            self._batch = None


def _plain_pod_set(decider: Decider) -> PodSet | None:
    """Of one workload with one kind of pod, which is alike everywhere and which only node filters constrain."""
    info, pod_set = decider.members[0], decider.members[0].pod_sets[0]
    if len(decider.members) > 1 or len(info.pod_sets) > 1 or len(pod_set.variants) > 1 or type(pod_set) is not PodSet:
        return None
    if pod_set.count or pod_set.charged or pod_set.previous or pod_set.limit or info.floors or info.finished:
        return None
    if decider.traced or decider.has_filters or not decider.rules.reads_only_loads:
        return None
    pods = pod_set.variants[0].pods
    return None if pods.cluster_limits or pods.among_pods else pod_set
