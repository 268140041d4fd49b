"""Finds the clusters on which a Deployment could not replace its pods: it may take none away, and no more fits."""

import re

import numpy as np

from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.objects import dig
from moorage.model.pods.shapes import digest_of
from moorage.model.pods.terms import TEMPLATE_HASH


def without_surge(info: WorkloadInfo) -> list[int]:
    pod_set, workload = info.pod_sets[0], info.workload
    if not pod_set.previous or workload.ref.type != ("apps", "Deployment") or info.paused or info.reserved:
        return []
    pods, ledger = pod_set.variants[0].pods, pod_set.ledger
    room = ledger.fit(pods).room
    if (
        len(pod_set.variants) == 1
        and not (pods.among_pods or pods.cluster_limits)
        and all(map(room.item, pod_set.count))
    ):
        return []
    strategy = dig(workload.manifest.body, "/spec/strategy")
    running = {t: n for t, n in pod_set.count.items() if n and pod_set.previous.get(t) and t not in info.stranded}
    must_surge = [target for target, count in running.items() if _must_surge(strategy, count)]
    if not must_surge:
        return []
    terms = workload.components[0].terms
    if terms and any(found.key == TEMPLATE_HASH for selector in terms.selectors() for found in selector.requirements):
        return [target for target in must_surge if not ledger.fit(pod_set.at(target).pods).room[target]]
    among = np.zeros(ledger.fleet.size, np.bool_)
    among[must_surge] = True
    capacity, _ = pod_set.capacity(among, 1)
    return [target for target in must_surge if capacity[target] <= pod_set.charged.get(target, 0)]


def _must_surge(strategy: object, replicas: int) -> bool:
    """Kubernetes rounds a share of unavailable pods down, and allows one if it allows no surge."""
    if dig(strategy, "/type") == "Recreate" or str(dig(strategy, "/rollingUpdate/maxSurge")) in ("0", "0%"):
        return False
    unavailable = dig(strategy, "/rollingUpdate/maxUnavailable")
    match = re.fullmatch("([0-9]{1,9})(%?)", "25%" if unavailable is None else str(unavailable))
    return match is not None and int(match[1]) * (replicas if match[2] else 100) < 100


def is_reshaped(info: WorkloadInfo, target: int) -> bool:
    """Whether its Placement alone shows that its pods there will be replaced."""
    pod_set = info.pod_sets[0]
    entries = (
        (e for e in info.record.spec.targets if e.name == pod_set.ledger.fleet.names[target]) if info.record else ()
    )
    noted = {pods.shape for entry in entries for pods in entry.pods if pods.shape}
    return bool(noted) and digest_of(pod_set.at(target).pods.shape) not in noted and not info.counts_two_revisions
