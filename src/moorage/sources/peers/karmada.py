"""Karmada's PropagationPolicy and ClusterPropagationPolicy."""

from moorage.model.objects import Json
from moorage.sources.peers.fields import Fields, pruned
from moorage.sources.peers.selectors import karmada_clusters, karmada_objects, label_for, tolerations

_NO_COUNTERPART = {
    "association": "Karmada has deprecated it for propagateDeps, which is read instead",
    "dependentOverrides": "Moorage applies the overrides that it is given, and waits for none",
    "activationPreference": "a changed policy takes effect at the next plan",
    "preserveResourcesOnDeletion": "no policy keeps copies for good: they stay only until they are pruned",
    "schedulePriority": "Moorage's priority is a number in the policy, and no PriorityClass is looked up for it",
}
_NARROWING = ("placement", "clusterAffinity", "clusterAffinities", "spreadConstraints", "suspension")
_DIVISIBLE = ("Deployment", "ReplicaSet")
_WITHOUT_REPLICAS = ("ConfigMap", "Secret", "Service", "ServiceAccount", "Ingress", "Namespace", "DaemonSet")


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
    targets, tiers = _targets(placement, can_overflow=divide in ("Capacity", "Pack"))
    most, spread = _spread(placement, is_ignored=divide == "Weighted")
    targets |= pruned({"tolerations": tolerations(placement, "clusterTolerations"), "max": most})
    placement.refuse_unknown()
    if divide != "Duplicate" and (kinds := {entry["kind"] for entry in select} - {*_DIVISIBLE, *_WITHOUT_REPLICAS}):
        cause = f"a workload of kind {', '.join(sorted(kinds))} goes whole to one cluster unless it is divisible"
        scheduling.lose("", cause, 'Annotate it moorage.dev/divisible: "true", or say so in its WorkloadKind.')
    if most:
        _check_limit(placement, {entry["kind"] for entry in select})
    followers = spec.get("propagateDeps", bool, False)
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
            "preferences": preferences or tiers,
            "spread": spread,
            "followers": followers,
            "broadcast": not most,  # Karmada sends a selected ConfigMap to every eligible cluster.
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


def _targets(placement: Fields, *, can_overflow: bool) -> tuple[Json, list[Json]]:
    if not placement.has("clusterAffinities"):
        return karmada_clusters(placement.part("clusterAffinity")), []
    if placement.has("clusterAffinity"):
        raise placement.fault("clusterAffinities", "Karmada does not allow it beside clusterAffinity")
    first, *fallbacks = placement.parts("clusterAffinities")
    for group in fallbacks:
        group.skip()
        cause = "there are no fallback groups, so only the first group is selected"
        group.lose("", cause, "To spill over into these clusters, select them and give them a higher tier.")
    groups = [first, *first.parts("overflowAffinities")]
    for group in groups:
        group.text("affinityName")
    # The first group comes last, since its check for unknown fields covers the groups inside it.
    tiers = [karmada_clusters(group) for group in reversed(groups)][::-1]
    if len(tiers) > 1 and can_overflow and all(tier.keys() == {"names"} for tier in tiers):
        names = list(dict.fromkeys(name for tier in tiers for name in tier["names"]))
        return {"names": names}, [tier | {"tier": number} for number, tier in enumerate(tiers)]
    if len(tiers) > 1:
        cause = "only lists of names, under dynamic or aggregated division, become tiers; the first group is selected"
        first.lose("overflowAffinities", cause)
    return tiers[0], []


def _spread(placement: Fields, *, is_ignored: bool) -> tuple[int | None, list[Json]]:
    limits, spread = [], []
    for entry in placement.parts("spreadConstraints"):
        if is_ignored:
            entry.skip()
            entry.lose("", "Karmada ignores it under static weights, so it is left out")
            continue
        field, label = entry.text("spreadByField") or "cluster", entry.text("spreadByLabel")
        if label:
            entry.lose("spreadByLabel", "Karmada never reads it; it becomes a spread over this label")
        elif field != "cluster":
            label = label_for(entry, "spreadByField")
        if label:
            spread.append({"topologyKey": label, "whenUnsatisfiable": "DoNotSchedule"})
        if most := entry.get("maxGroups", int, 0):
            limits.append(most)
            if label:
                entry.lose("maxGroups", "only clusters can be counted, so it limits the number of clusters")
        if entry.get("minGroups", int, 1) > 1:
            entry.lose("minGroups", "there is no least number of groups: Moorage places what it can on fewer")
    return min(limits, default=None), spread


def _check_limit(placement: Fields, kinds: set[str]) -> None:
    if "DaemonSet" in kinds:
        raise placement.fault("spreadConstraints", "a DaemonSet would go to every eligible cluster despite the limit")
    if kinds - {*_DIVISIBLE, "StatefulSet", "Job", "CronJob", "Pod"}:
        placement.lose("spreadConstraints", "a selected object that runs no pods goes where this policy's workloads go")


def _name_the_rest(spec: Fields) -> None:
    spec.lose_those_set(_NO_COUNTERPART)
    if spec.text("schedulerName") not in ("", "default-scheduler"):
        spec.lose("schedulerName", "Moorage has one scheduler", "Write that scheduler's rules as plugins.")
    if spec.choice("preemption", ("Always", "Never"), "Always") == "Never":
        spec.lose("preemption", "the higher precedence always wins, also an object that another policy has placed")
    if spec.choice("conflictResolution", ("Abort", "Overwrite"), "Abort") == "Overwrite":
        spec.lose("conflictResolution", "no policy takes over existing objects", "Use moorage apply --adopt.")
    spec.part("failover").lose_those_set(
        {
            "application": "Moorage does not move a workload because it is unhealthy",
            "cluster": "purge modes and state preservation have no counterpart; failover.after empties a lost cluster",
        }
    )
