"""KubeAdmiral's PropagationPolicy and ClusterPropagationPolicy, and what workloads say beside them."""

from moorage.model.core.objects import Json
from moorage.sources.peers.fields import Fields, pruned
from moorage.sources.peers.selectors import kubeadmiral_clusters, tolerations

_NO_COUNTERPART = {
    "schedulingProfile": "profiles are not imported; a policy lists its own plugins",
    "autoMigration": "it cannot be tuned: replicas that have no room on a cluster move by themselves",
}
_LIMITED_KINDS = ("Deployment", "StatefulSet", "Job", "CronJob")
_COPIED_KINDS = ("StatefulSet", "Job", "CronJob", "Pod")
_NARROWING = ("placement", "clusterSelector", "clusterAffinity", "maxClusters")
_REPLACES_POLICY = "it replaces a part of the workload's policy, which Moorage does not allow; write it its own policy"
_ANNOTATIONS = {
    **dict.fromkeys(("scheduling-mode", "sticky-cluster", "tolerations", "placements"), _REPLACES_POLICY),
    **dict.fromkeys(("clusterSelector", "affinity", "maxClusters"), _REPLACES_POLICY),
    **dict.fromkeys(("conflict-resolution", "clusters-to-adopt"), "Moorage adopts objects with apply --adopt"),
    **dict.fromkeys(("orphan", "migration-configuration", "no-scheduling"), "Moorage does not read it"),
    **dict.fromkeys(("no-federated-resource", "follows-object"), "Moorage does not read it"),
    "dry-run": "Moorage reads moorage.dev/dry-run instead",
    "followers": "Moorage reads moorage.dev/followers instead",
    "disable-following": 'Moorage reads moorage.dev/follow: "false" instead',
    "retain-replicas": "Moorage leaves the count to an HPA that is among its inputs",
}


def placement_policy(spec: Fields, select: list[Json]) -> Json:
    entries = spec.parts("placement")
    targets = kubeadmiral_clusters(spec, [entry.required("cluster") for entry in entries])
    most = spec.get("maxClusters", int, -1)
    if most == 0:
        raise spec.fault("maxClusters", "it allows no cluster")
    # KubeAdmiral never reads tolerationSeconds, and neither does Moorage.
    tolerated = [entry.raw for entry, _ in tolerations(spec, "tolerations")]
    targets |= pruned({"tolerations": tolerated, "max": most if most > 0 else None})
    if most > 0:
        select = [entry | {"kind": kind} for entry in select for kind in _LIMITED_KINDS]
        cause = f"a DaemonSet would ignore it, so only these kinds are selected: {', '.join(_LIMITED_KINDS)}"
        spec.lose("maxClusters", cause, "Add other kinds to select.")
    divide, preferences = _division(spec, entries, most)
    for entry in entries:
        entry.refuse_unknown()
    followers = not spec.get("disableFollowerScheduling", bool, False)
    if followers:
        cause = "followers are on, and more objects follow in Moorage, such as the Services that select the workload"
        spec.lose("disableFollowerScheduling", cause, 'Annotate those that must stay moorage.dev/follow: "false".')
    spec.lose_those_set(_NO_COUNTERPART)
    _name_rescheduling(spec.part("reschedulePolicy"), divide)
    spec.refuse_lookalikes(*_NARROWING)
    body = {"select": select, "divide": divide, "targets": targets, "preferences": preferences}
    return pruned(body | {"followers": followers, "broadcast": most < 0})


def copying_policy(divided: Json, original: Json, select: list[Json]) -> Json:
    """Under Divide, KubeAdmiral still copies the kinds that it knows no replica count for. Empty under Duplicate."""
    if divided["divide"] == "Duplicate":
        return {}
    # Its differences are those that were named for the divided policy.
    spec = placement_policy(Fields(original | {"schedulingMode": "Duplicate"}), select)
    return spec | {"select": [entry | {"kind": kind} for entry in select for kind in _COPIED_KINDS], "precedence": 1}


def name_annotations(annotations: Fields) -> None:
    annotations.lose_those_set({f"kubeadmiral.io/{key}": cause for key, cause in _ANNOTATIONS.items()})


def _division(spec: Fields, entries: list[Fields], limit: int) -> tuple[str, list[Json]]:
    wishes = [(entry.text("cluster"), entry.part("preferences")) for entry in entries]
    copies = spec.choice("schedulingMode", ("Duplicate", "Divide"), "Duplicate") == "Duplicate"
    packs = spec.choice("replicasStrategy", ("Spread", "Binpack"), "Spread") == "Binpack" and not copies
    # The highest priority, then the first name: the order in which Binpack fills, and in which maxClusters keeps.
    ranked = [name for _, name in sorted((-wish.get("priority", int, 0), name) for name, wish in wishes)]
    chooses = 0 < limit < len(wishes) and any(wish.has("priority") for _, wish in wishes)
    tiers = {name: rank for rank, name in enumerate(ranked)} if packs or chooses else {}
    if copies:
        for _, wish in wishes:
            wish.ignore("weight", "minReplicas", "maxReplicas")
        return "Duplicate", [{"names": [name], "tier": tier} for name, tier in tiers.items()]
    if packs and not wishes:
        spec.lose("replicasStrategy", "without a placement list, Pack takes the tightest cluster, not the first name")
    if chooses and not packs:
        tiers = {name: max(rank - limit + 1, 0) for name, rank in tiers.items()}
        spec.lose("placement", "a cluster that priority puts beyond maxClusters gets only what the others cannot take")
    weighs = not packs and any(wish.has("weight") for _, wish in wishes)
    preferences = []
    for name, wish in wishes:
        weight = wish.get("weight", int, 0)
        least, most = wish.get("minReplicas", int, 0), wish.get("maxReplicas", int, -1)
        if least and not packs:
            wish.lose("minReplicas", "it becomes a floor, where KubeAdmiral adds the cluster's share on top of it")
        preference = {
            "weight": weight if weighs else None,
            "min": least or None,
            "max": most if most >= 0 else None,
            "tier": tiers.get(name) or None,
        }
        if pruned(preference):
            preferences.append({"names": [name]} | pruned(preference))
    return "Pack" if packs else "Weighted" if weighs else "Capacity", preferences


def _name_rescheduling(policy: Fields, divide: str) -> None:
    policy.lose_those_set({"disableRescheduling": "replicas still move when their cluster is no longer selected"})
    if not policy.part("replicaRescheduling").get("avoidDisruption", bool, True):
        policy.lose("replicaRescheduling", "Moorage always avoids disruption", "Plan with --rebalance.")
    triggers = policy.part("rescheduleWhen")
    in_moorage = {
        "policyContentChanged": True,
        "clusterJoined": divide == "Duplicate",
        "clusterLabelsChanged": True,
        "clusterAPIResourcesChanged": True,
    }
    for key, reacts in in_moorage.items():
        if triggers.get(key, bool, reacts) != reacts:
            triggers.lose(key, f"Moorage {'always reacts' if reacts else 'moves no replica in answer'} to this")
