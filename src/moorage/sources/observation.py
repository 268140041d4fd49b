"""The facts about one cluster's objects, gathered into a Snapshot."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from moorage.model.api.node_groups import NodeSet, ObservedGroup
from moorage.model.api.snapshots import STUCK_SECONDS
from moorage.model.core.decoding import decode, encode
from moorage.model.core.objects import API_VERSION, Json, natural
from moorage.model.core.units import format_time, quantities
from moorage.sources.additions import added_to_pods
from moorage.sources.autoscalers import machine_deployment_fact, node_pool_fact, status_fact
from moorage.sources.claim_facts import CLAIM_READERS, ClusterClaims
from moorage.sources.controller_facts import ControllerFact, controller_fact, namespace_fact, rule_fact
from moorage.sources.facts import PodFact, PodKind, daemon_set_fact, pod_fact
from moorage.sources.node_facts import NodeFact, node_fact
from moorage.sources.node_groups import Membership, listed_groups, observed_groups
from moorage.sources.start_times import samples_of

_CONTROLLERS = ("Deployment", "StatefulSet", "Job")
Readers = dict[tuple[str, str], Callable[[Any], Any]]
# These tell only of the nodes that may come.
GROWTH_READERS: Readers = {
    ("apps", "DaemonSet"): daemon_set_fact,
    ("", "ConfigMap"): status_fact,
    ("karpenter.sh", "NodePool"): node_pool_fact,
    ("cluster.x-k8s.io", "MachineDeployment"): machine_deployment_fact,
}
# Only some workloads need these. Where they cannot be listed, those get a warning.
OPTIONAL_READERS: Readers = CLAIM_READERS | {("", "Namespace"): namespace_fact}
READERS: Readers = (
    GROWTH_READERS
    | OPTIONAL_READERS
    | {
        ("", "Node"): node_fact,
        ("", "Pod"): pod_fact,
        ("apps", "Deployment"): controller_fact,
        ("apps", "StatefulSet"): controller_fact,
        ("batch", "Job"): controller_fact,
        ("autoscaling", "HorizontalPodAutoscaler"): rule_fact,
        ("", "ResourceQuota"): rule_fact,
        ("", "LimitRange"): rule_fact,
        ("node.k8s.io", "RuntimeClass"): rule_fact,
    }
)
# By kind, and then by namespace and name.
Facts = Mapping[str, Mapping[tuple[str, str], Any]]


def snapshot_of(
    cluster: str,
    facts: Facts,
    now: int,
    served: Iterable[tuple[str, str]] | None = None,
    *,
    earlier: Sequence[ObservedGroup] = (),
    last_heard: float | None = None,
) -> Json:
    """`earlier` is what was known of its node groups. `last_heard` is for a dump: the latest heartbeat in it, or 0."""
    nodes, pods = facts.get("Node", {}).values(), facts.get("Pod", {}).values()
    claims = ClusterClaims(facts)
    alike = _by_kind(pods, claims)
    listed = listed_groups(cluster, facts, earlier, now, is_dump=last_heard is not None)
    node_sets = _node_sets(nodes, Membership(listed.values()), claims.offered())
    clock = now if last_heard is None else last_heard
    groups = observed_groups(listed, decode(list[NodeSet], node_sets), samples_of(nodes, pods), earlier, now, clock)
    controllers: dict[str, ControllerFact] = {
        f"{namespace}/{kind}/{name}": fact
        for kind in _CONTROLLERS
        for (namespace, name), fact in facts.get(kind, {}).items()
    }
    scales = {key: {"replicas": fact.replicas} for key, fact in controllers.items() if fact.replicas is not None}
    for (namespace, _), rule in facts.get("HorizontalPodAutoscaler", {}).items():
        scaled = rule.get("scaleTargetRef") or {}
        key = f"{namespace}/{scaled.get('kind')}/{scaled.get('name')}"
        scales.setdefault(key, {})["minReplicas"] = rule.get("minReplicas", 1)
    kinds: dict[str, list[str]] = {}
    for api_version, kind in sorted(served or ()):
        kinds.setdefault(api_version, []).append(kind)
    namespaces = {name: fact for (_, name), fact in sorted(facts.get("Namespace", {}).items()) if fact}
    optional = {
        "scales": dict(sorted(scales.items())),
        "quotas": {"/".join(key): rule for key, rule in sorted(facts.get("ResourceQuota", {}).items())},
        "limitRanges": {"/".join(key): rule for key, rule in sorted(facts.get("LimitRange", {}).items())},
        "runtimeClasses": {name: rule for (_, name), rule in sorted(facts.get("RuntimeClass", {}).items())},
        "nodeGroups": encode(groups),
        "served": kinds,
        "limits": dict(max((fact.limits for fact in controllers.values()), default=())),
        "added": added_to_pods(alike, controllers, namespaces),
        "namespaces": {name: fact.labels for name, fact in namespaces.items()},
    }
    spec = {
        "time": format_time(now),
        "nodes": node_sets,
        "pods": _pod_groups(alike, facts.get("DaemonSet", {}).values(), controllers, now),
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "Snapshot",
        "metadata": {"name": cluster},
        "spec": spec | _filled(optional) | claims.fields(),
    }


def _filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _node_sets(nodes: Iterable[NodeFact], membership: Membership, more: Mapping[str, Mapping[str, int]]) -> list[Json]:
    sets: dict[tuple[NodeFact, str], list[str]] = {}
    for node in sorted(nodes, key=lambda node: natural(node.name)):
        offered = (
            tuple(sorted({**more[node.name], **dict(node.allocatable)}.items()))
            if more.get(node.name)
            else node.allocatable
        )
        like = NodeFact("", node.labels, node.taints, offered, node.capacity)
        sets.setdefault((like, membership.of(node)), []).append(node.name)
    return [
        {"names": names, "allocatable": quantities(like.allocatable)}
        | _filled({"labels": dict(like.labels), "taints": [dict(taint) for taint in like.taints]})
        | _filled({"group": group, "capacity": quantities(like.capacity)})
        for (like, group), names in sets.items()
    ]


def _by_kind(pods: Iterable[PodFact | None], claims: ClusterClaims) -> dict[PodKind, list[PodFact]]:
    alike: dict[PodKind, list[PodFact]] = {}
    for pod in pods:
        if pod and (pod.node or not pod.is_leaving):
            alike.setdefault(claims.kind_of(pod) if pod.claims or pod.device_claims else pod.kind, []).append(pod)
    return alike


def _pod_groups(
    alike: Mapping[PodKind, list[PodFact]],
    daemon_sets: Iterable[PodKind | None],
    controllers: Mapping[str, ControllerFact],
    now: int,
) -> list[Json]:
    groups = [_pod_group(kind, found, controllers, now) for kind, found in alike.items()]
    for template in filter(None, daemon_sets):
        group = _pod_group(template, [], controllers, now)
        groups.append(group | {"daemon": msgspec.json.decode(template.wants), "fromTemplate": True})
    return sorted(groups, key=lambda group: (group["namespace"], group["owners"], msgspec.json.encode(group)))


def _pod_group(kind: PodKind, pods: list[PodFact], controllers: Mapping[str, ControllerFact], now: int) -> Json:
    owners, changed = list(kind.owners), 0.0
    for owner in kind.owners:
        if controller := controllers.get(f"{kind.namespace}/{owner}"):
            owners += [controller.owner] if controller.owner not in ("", *owners) else []
            changed = max(changed, controller.changed)
    # An edit may be the cure, so it starts the wait anew.
    waited = [now - max(pod.refused_since, changed) for pod in pods if pod.refused_since is not None]
    wants = msgspec.json.decode(kind.wants) if kind.wants else None
    is_bound = any(pod.node for pod in pods)
    group = _filled(
        {
            "namespace": kind.namespace or "default",
            "owners": owners,
            "labels": dict(kind.labels),
            "requests": quantities(kind.shape.requests),
            "limits": quantities(kind.shape.limits),
            "scopes": dict(kind.shape.scopes),
            "nodes": dict(sorted(Counter(pod.node for pod in pods if pod.node and not pod.is_leaving).items())),
            "ready": sum(pod.is_ready and not pod.is_leaving for pod in pods),
            "terminating": dict(sorted(Counter(pod.node for pod in pods if pod.is_leaving).items())),
            "pending": sum(not (pod.node or pod.is_gated) for pod in pods),
            "gated": sum(pod.is_gated for pod in pods),
            "stuck": sum(seconds >= STUCK_SECONDS for seconds in waited),
            "antiAffinity": msgspec.json.decode(kind.anti_affinity) if kind.anti_affinity else None,
            "exclusive": list(kind.shape.exclusive),
            "wants": wants if any(not pod.node for pod in pods) else None,
        }
    )
    return group | {"daemon": wants} if is_bound and wants is not None else group
