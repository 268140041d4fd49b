"""Karmada's PropagationPolicy and ClusterPropagationPolicy."""

from moorage.model.core.objects import Json
from moorage.sources.peers.fields import Fields, pruned
from moorage.sources.peers.selectors import (
    WITHOUT_PODS,
    in_both,
    karmada_clusters,
    karmada_objects,
    label_for,
    tolerations,
)

_NO_COUNTERPART = {
    "association": "Karmada has deprecated it for propagateDeps, which is read instead",
    "dependentOverrides": "Moorage applies the overrides that it is given, and waits for none",
    "activationPreference": "a changed policy takes effect at the next plan",
    "preserveResourcesOnDeletion": "no policy keeps copies for good: they stay only until they are pruned",
    "schedulePriority": "Moorage's priority is a number in the policy, and no PriorityClass is looked up for it",
}
_NARROWING = ("placement", "clusterAffinity", "clusterAffinities", "spreadConstraints", "suspension")
_DIVISIBLE = ("Deployment", "ReplicaSet")
_WORKLOADS = (*_DIVISIBLE, "StatefulSet", "Job", "CronJob", "Pod")
_WITHOUT_REPLICAS = (*WITHOUT_PODS, "DaemonSet")
_OUTAGE_TAINTS = ("cluster.karmada.io/not-ready", "cluster.karmada.io/unreachable")


def placement_policy(spec: Fields) -> Json:
    select = karmada_objects(spec)
    if not select:
        raise spec.fault("resourceSelectors", "the required field is missing")
    _refuse_suspension(spec.part("suspension"))
    placement = spec.part("placement")
    if placement.has("workloadAffinity"):
        remedy = "To keep workloads on the same clusters, see together."
        raise placement.fault("workloadAffinity", "without it, workloads could reach clusters that it bars", remedy)
    scheduling = placement.part("replicaScheduling")
    divide, preferences = _division(scheduling, is_given=placement.raw.get("replicaScheduling") is not None)
    kinds = {entry["kind"] for entry in select}
    has_static_weights = divide == "Weighted" and bool(preferences or scheduling.raw.get("weightPreference") is None)
    most, keys = _spread(placement, is_ignored=has_static_weights)
    groups = _groups(placement, divide, most, kinds)
    targets = groups[0]
    if len(groups) > 1:
        targets, preferences = _tiered(groups, preferences)
    if keys:  # Karmada passes over a cluster that is in no group.
        present = {"selector": {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}}
        targets = in_both(targets, present) or targets
    tolerated, failover = _tolerations(placement)
    targets |= pruned({"tolerations": tolerated, "max": most})
    placement.refuse_unknown()
    if divide != "Duplicate" and (whole := kinds - {*_DIVISIBLE, *_WITHOUT_REPLICAS}):
        cause = f"a workload of kind {', '.join(sorted(whole))} goes whole to one cluster unless it is divisible"
        scheduling.lose("", cause, 'Annotate it moorage.dev/divisible: "true", or say so in its WorkloadKind.')
    if most:
        _check_limit(placement, kinds)
    followers = spec.get("propagateDeps", bool, False) or "ServiceImport" in kinds  # Karmada turns it on for them.
    if followers:
        cause = "more objects follow in Moorage, such as the Services that select the workload"
        spec.lose("propagateDeps", cause, 'Annotate those that must stay moorage.dev/follow: "false".')
    precedence = spec.get("priority", int, 0)
    _name_the_rest(spec)
    spec.refuse_lookalikes(*_NARROWING)
    return pruned(
        {
            "select": select,
            "divide": divide,
            "targets": targets,
            "preferences": preferences,
            "spread": [{"topologyKey": key} for key in keys],
            "partial": False if divide in ("Capacity", "Pack") else None,  # Short of room, Karmada adds nothing.
            "followers": followers,
            # Karmada sends a selected ConfigMap to every eligible cluster, but of one group only.
            "broadcast": not most and len(groups) == 1,
            "failover": failover,
            "precedence": precedence or None,
        }
    )


def _refuse_suspension(suspension: Fields) -> None:
    if suspension.get("dispatching", bool, False) or suspension.part("dispatchingOnClusters").words("clusterNames"):
        remedy = 'Remove it, and annotate the workloads moorage.dev/hold: "true".'
        raise suspension.fault("", "without it, changes would reach the suspended clusters", remedy)
    suspension.refuse_unknown()


def _division(scheduling: Fields, *, is_given: bool) -> tuple[str, list[Json]]:
    kind = scheduling.choice("replicaSchedulingType", ("Divided", "Duplicated"), "Divided")
    preference = scheduling.choice("replicaDivisionPreference", ("Weighted", "Aggregated"), "Weighted")
    weights = scheduling.part("weightPreference")
    weights.ignore("dynamicWeight", "staticWeightList")
    if not is_given or kind == "Duplicated" or preference == "Aggregated":
        return "Pack" if is_given and kind == "Divided" else "Duplicate", []
    if weights.has("dynamicWeight"):
        weights.choice("dynamicWeight", ("AvailableReplicas",))
        return "Capacity", []
    entries = [
        karmada_clusters(entry.part("targetCluster")) | {"weight": entry.get("weight", int, 0)}
        for entry in weights.parts("staticWeightList")
    ]
    # In Karmada a cluster takes its largest weight, or none. Here it takes the first that matches, or 1.
    entries.sort(key=lambda entry: -entry["weight"])
    return "Weighted", [*entries, {"weight": 0}] if entries else []


def _groups(placement: Fields, divide: str, most: int | None, kinds: set[str]) -> list[Json]:
    """The clusters to select, in the order in which they fill."""
    if not placement.has("clusterAffinities"):
        return [karmada_clusters(placement.part("clusterAffinity"))]
    if placement.has("clusterAffinity"):
        raise placement.fault("clusterAffinities", "Karmada does not allow it beside clusterAffinity")
    # Tiers do not hold back a DaemonSet, an object without pods, or copies that are meant for every cluster.
    has_tiers = "DaemonSet" not in kinds and bool(kinds - {*WITHOUT_PODS}) and (divide != "Duplicate" or most == 1)
    groups: list[Json] = []
    for group in placement.parts("clusterAffinities"):
        if groups and not has_tiers:
            group.skip()
            cause = "only divided workloads and single copies can fall back, so only the first group is selected"
            group.lose("", cause)
            continue
        if groups and divide != "Duplicate":
            cause = "it becomes a tier, which takes the replicas that do not fit before it; Karmada moves them all"
            group.lose("", cause)
        overflow = []
        if has_tiers and divide in ("Capacity", "Pack"):
            overflow = [_group(each) for each in group.parts("overflowAffinities")]
        else:
            cause = "only workloads under dynamic or aggregated division overflow, so these clusters are not selected"
            group.lose_those_set({"overflowAffinities": cause})
        groups += [_group(group), *overflow]
    if len(groups) > 1 and kinds - {*_WORKLOADS}:
        placement.lose("clusterAffinities", "a selected object that runs no pods goes where this policy's workloads go")
    return groups


def _group(group: Fields) -> Json:
    group.text("affinityName")
    return karmada_clusters(group)


def _tiered(groups: list[Json], weights: list[Json]) -> tuple[Json, list[Json]]:
    """The targets and preferences of several groups. A selector has no alternatives, so weight 0 bars the rest."""
    preferences = []
    for tier, group in enumerate(groups):
        shares = [
            both | {"weight": entry["weight"]} for entry in weights[:-1] if (both := in_both(group, entry)) is not None
        ]
        preferences += [share | {"tier": tier} for share in shares or [group]]
    named = [name for group in groups for name in group.get("names", ())]
    targets = {"names": list(dict.fromkeys(named))} if all("names" in group for group in groups) else {}
    is_covered = not weights and all(group.keys() == {"names"} for group in groups)
    return targets, preferences if is_covered else [*preferences, {"weight": 0}]


def _tolerations(placement: Fields) -> tuple[list[Json], Json]:
    """And the failover: how long a policy tolerates Karmada's own taints is how long it bears an outage."""
    kept, waits = [], []
    for entry, toleration in tolerations(placement, "clusterTolerations"):
        seconds = toleration.toleration_seconds if toleration.effect in ("", "NoExecute") else None
        if toleration.key in _OUTAGE_TAINTS and seconds is not None:
            waits.append(max(seconds, 0))
            cause = "the shortest such wait becomes failover.after, even if Karmada's Failover gate was off"
            entry.lose("tolerationSeconds", cause)
        elif seconds is not None:
            cause = "a toleration cannot expire, so this one is left out"
            entry.lose("tolerationSeconds", cause, "For a cluster that is not Ready, set failover.after.")
        else:
            kept.append(entry.raw)
            if toleration.key in _OUTAGE_TAINTS and toleration.effect != "NoExecute":
                entry.lose("key", "Moorage adds no replica to a cluster that is not Ready, whatever is tolerated")
    return kept, {"after": f"{min(waits)}s"} if waits else {}


def _spread(placement: Fields, *, is_ignored: bool) -> tuple[int | None, list[str]]:
    """The most clusters, and the labels to spread over."""
    limits, keys = [], []
    for entry in placement.parts("spreadConstraints"):
        if is_ignored:
            entry.skip()
            entry.lose("", "Karmada ignores it under static weights, so it is left out")
            continue
        field, label = entry.text("spreadByField") or "cluster", entry.text("spreadByLabel")
        most, least = entry.get("maxGroups", int, 0), entry.get("minGroups", int, 1)
        if label or field != "cluster":
            keys.append(label or label_for(entry, "spreadByField"))
            entry.lose("", f"it becomes a spread that keeps replicas level over {keys[-1]} where there is room")
        if label or field not in ("cluster", "region"):
            entry.lose_those_set(dict.fromkeys(("minGroups", "maxGroups"), "Karmada counts only clusters and regions"))
            continue
        if most:
            limits.append(most)
        if most and field == "region":
            entry.lose("maxGroups", "only clusters can be counted, so it limits the number of clusters")
        if not most and field == "cluster":
            entry.lose("maxGroups", "without it Karmada selects no cluster, and Moorage sets no limit")
        if least > 1:
            entry.lose("minGroups", "there is no least number of groups: Moorage places what it can on fewer")
    return min(limits, default=None), keys


def _check_limit(placement: Fields, kinds: set[str]) -> None:
    if "DaemonSet" in kinds:
        raise placement.fault("spreadConstraints", "a DaemonSet would go to every eligible cluster despite the limit")
    if kinds - {*_WORKLOADS}:
        placement.lose("spreadConstraints", "a selected object that runs no pods goes where this policy's workloads go")


def _name_the_rest(spec: Fields) -> None:
    spec.lose_those_set(_NO_COUNTERPART)
    if spec.text("schedulerName") not in ("", "default-scheduler"):
        spec.lose("schedulerName", "Moorage has one scheduler", "Write that scheduler's rules as plugins.")
    if spec.choice("preemption", ("Always", "Never"), "Always") == "Never":
        spec.lose("preemption", "the higher precedence always wins, also an object that another policy has placed")
    if spec.choice("conflictResolution", ("Abort", "Overwrite"), "Abort") == "Overwrite":
        spec.lose("conflictResolution", "no policy takes over existing objects", "Use moorage apply --adopt.")
    failover = spec.part("failover")
    failover.lose_those_set({"application": "Moorage does not move a workload because it is unhealthy"})
    # It says how to leave a cluster, not when. Moorage's way is the graceful one.
    cluster = failover.part("cluster")
    cluster.lose_those_set({"statePreservation": "no state is handed from the old copy to the new one"})
    if cluster.choice("purgeMode", ("Gracefully", "Directly"), "Gracefully") == "Directly":
        cluster.lose("purgeMode", "the old copy stays until the new one is ready, so both may run at once")


def name_marks(metadata: Fields) -> None:
    """What a workload tells Karmada beside its policies."""
    metadata.part("labels").lose_those_set(
        {"resourcetemplate.karmada.io/retain-replicas": "Moorage leaves the count to an HPA that is among its inputs"}
    )
    metadata.part("annotations").lose_those_set(
        {"work.karmada.io/conflict-resolution": "Moorage adopts objects with apply --adopt"}
    )
