"""Holds workloads to the quotas on objects and storage, with all that comes to a cluster with them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from moorage.engine.arrays import Ints, ints
from moorage.engine.fit.constraints.object_quota import CountedObject, ObjectQuota
from moorage.engine.fit.quotas import Allowance
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.volumes import claims_per_pod
from moorage.engine.state.workload_info import WorkloadInfo, total
from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Ref, dig
from moorage.model.core.units import amounts
from moorage.model.pods.admission import DEVICE_QUOTA
from moorage.model.pods.devices import DEVICES
from moorage.model.pods.specs import ClaimSpec
from moorage.model.workloads.passive import CLAIM, claim_of

# What a controller makes of each, apart from pods.
_MAKES = {("apps", "Deployment"): "count/replicasets.apps", ("batch", "CronJob"): "count/jobs.batch"}


def limit_objects(state: CycleState, infos: Iterable[WorkloadInfo]) -> None:
    """What a cluster has already stays there, whatever is left of the quota."""
    lines, by_namespace = state.ledger.quotas.of_objects, dict[str, list[WorkloadInfo]]()
    for info in infos if lines else ():
        if info.workload.ref.namespace in lines and not (info.rules.for_shards or info.reserved):
            by_namespace.setdefault(info.workload.ref.namespace, []).append(info)
    for namespace, members in by_namespace.items():
        objects = {info: list(_objects_of(state, info)) for info in members}
        for allowance in lines[namespace]:
            _limit(state, namespace, allowance, objects)


def _limit(
    state: CycleState, namespace: str, allowance: Allowance, objects: dict[WorkloadInfo, list[Manifest]]
) -> None:
    size, left, key = state.fleet.size, allowance.left, allowance.key
    first = int(allowance.applies.argmax())
    unused = left - state.ledger.quotas.used(namespace, key)
    if key.removeprefix("count/") == "configmaps":
        left -= 1  # Every namespace has kube-root-ca.crt.
    counted: dict[Ref, CountedObject] = {}
    for info, manifests in objects.items():
        for manifest in (manifest for manifest in manifests if manifest.ref not in counted):
            counted[manifest.ref] = CountedObject(_takes(state, manifest, first)[key], _present(state, manifest.ref))
        own = [found for manifest in manifests if (found := counted[manifest.ref]).amount]
        for pod_set in info.pod_sets:
            recorded = total([pod_set.previous, pod_set.retiring])
            for found in own:
                found.users[list(recorded)] += 1
            per_pod, had = _per_pod(state, info, pod_set, first)[key], ints(size, recorded)
            left -= per_pod * had
            if own or per_pod:
                _constrain(pod_set, ObjectQuota(allowance, own, per_pod, had))
    for found in counted.values():
        left -= found.amount * np.sign(found.users)
    np.minimum(left, unused, out=left)


def _constrain(pod_set: PodSet, quota: ObjectQuota) -> None:
    for index, variant in enumerate(pod_set.variants):
        pods = pod_set.ledger.constrained(variant.pods, (quota, *variant.pods.constraints))
        pod_set.variants[index] = variant._replace(pods=pods)


def _present(state: CycleState, ref: Ref) -> Ints:
    users = np.zeros(state.fleet.size, np.int64)
    for name, seen in state.inputs.snapshots.items() if ref.type == CLAIM else ():
        users[state.fleet.index[name]] = ref.path in (seen.claims or ())
    return users


def _objects_of(state: CycleState, info: WorkloadInfo) -> Iterator[Manifest]:
    workload, resolver = info.workload, state.resolver
    yield from (workload.manifest, *workload.members)
    refs = set(resolver.following(workload, info.rules.policy, None).found)
    refs.update(ref for release in resolver.releases.of_workload(workload.ref) for ref in release.objects)
    yield from (state.inputs.passive[ref] for ref in sorted(refs) if ref.namespace == workload.ref.namespace)


def _takes(state: CycleState, manifest: Manifest, target: int) -> Counter[str]:
    ref = manifest.ref
    if ref.type == CLAIM:
        return _of_claims(state, [claim_of(manifest)], target)
    plural = _plural(ref.kind.lower())
    takes = Counter([f"count/{plural}.{ref.group}"] if ref.group else [f"count/{plural}", plural])
    takes[_MAKES.get(ref.type, "")] += 1
    if ref.type == catalog.SERVICE and (kind := dig(manifest.body, "/spec/type")) in ("NodePort", "LoadBalancer"):
        takes["services.loadbalancers"] += kind == "LoadBalancer"
        ports = dig(manifest.body, "/spec/ports") or ()
        is_chosen = kind == "LoadBalancer" and dig(manifest.body, "/spec/allocateLoadBalancerNodePorts") is False
        takes["services.nodeports"] += sum(1 for port in ports if not is_chosen or dig(port, "/nodePort"))
    return takes


def _plural(kind: str) -> str:
    if kind.endswith("y") and kind[-2:-1] not in "aeou":
        return f"{kind[:-1]}ies"
    return f"{kind}es" if kind.endswith(("s", "x", "ch")) else f"{kind}s"


def _of_claims(state: CycleState, claims: Sequence[ClaimSpec], target: int) -> Counter[str]:
    takes = Counter[str]()
    for claim in claims:
        name = state.admission.claims.volumes_on(target).class_name_of(claim)
        takes["count/persistentvolumeclaims"] += 1
        for prefix in ("", f"{name}.storageclass.storage.k8s.io/"):
            takes[f"{prefix}persistentvolumeclaims"] += 1
            takes[f"{prefix}requests.storage"] += amounts(claim.resources.requests).get("storage", 0)
    return takes


def _per_pod(state: CycleState, info: WorkloadInfo, pod_set: PodSet, target: int) -> Counter[str]:
    workload = info.workload
    components = (component for component in workload.components if component.name == pod_set.name)
    takes = _of_claims(state, [spec for found in components for _, spec in claims_per_pod(workload, found)], target)
    for name, count in pod_set.at(target).pods.shape.requests:
        if name.startswith(DEVICES):
            takes[name.removeprefix(DEVICES) + DEVICE_QUOTA] += count
    return takes
