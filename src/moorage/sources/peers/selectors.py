"""The peers' ways to choose objects and clusters, as Moorage's."""

from typing import Any

from moorage.model.core.decoding import decode
from moorage.model.core.objects import Json
from moorage.model.core.selectors import LabelSelector, Requirement, Toleration
from moorage.sources.peers.fields import Fields, pruned

CLUSTER_FIELD_LABELS = {
    "region": "topology.kubernetes.io/region",
    "zone": "topology.kubernetes.io/zone",
    "provider": "moorage.dev/provider",
}
WITHOUT_PODS = (
    *("ConfigMap", "Secret", "Service", "ServiceAccount", "Ingress", "Namespace", "PersistentVolumeClaim"),
    *("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "NetworkPolicy"),
    *("HorizontalPodAutoscaler", "PodDisruptionBudget", "ResourceQuota", "ServiceExport", "ServiceImport"),
)


def label_for(fields: Fields, key: str) -> str:
    """The label that stands in for a field of Karmada's Cluster."""
    field = fields.choice(key, CLUSTER_FIELD_LABELS)
    label = CLUSTER_FIELD_LABELS[field]
    fields.lose(key, f"a Cluster has no {field} field, so the label {label} is read", "Label your Clusters with it.")
    return label


def karmada_objects(spec: Fields) -> list[Json]:
    select = []
    for entry in spec.parts("resourceSelectors"):
        chosen: Json = {key: entry.required(key) for key in ("apiVersion", "kind")}
        chosen |= {key: entry.text(key) for key in ("namespace", "name")}
        labels = _label_selector(entry)
        entry.refuse_unknown()
        # Karmada ignores the labels once there is a name.
        select.append(pruned(chosen | {"labelSelector": None if chosen["name"] else labels}))
    return select


def karmada_clusters(affinity: Fields) -> Json:
    selector = _label_selector(affinity)
    terms = list(selector.get("matchExpressions") or ())
    for term in affinity.part("fieldSelector").parts("matchExpressions"):
        label, operator = label_for(term, "key"), term.choice("operator", ("In", "NotIn"))
        terms.append({"key": label, "operator": operator, "values": term.words("values")})
        if operator == "NotIn":  # Or a Cluster that is not labelled yet would pass.
            terms.append({"key": label, "operator": "Exists"})
    names, exclude = affinity.words("clusterNames"), affinity.words("exclude")
    affinity.refuse_unknown()
    return pruned({"names": names, "selector": pruned(selector | {"matchExpressions": terms}), "exclude": exclude})


def kubeadmiral_objects(kind: str, name: str) -> list[Json]:
    """A workload names its policies by labels."""
    purpose = "propagation" if "Propagation" in kind else "override"
    label = f"kubeadmiral.io/{'cluster-' * kind.startswith('Cluster')}{purpose}-policy-name"
    selector: Json = {"matchLabels": {label: name}}
    if kind == "ClusterPropagationPolicy":
        selector["matchExpressions"] = [{"key": "kubeadmiral.io/propagation-policy-name", "operator": "DoesNotExist"}]
    return [{"labelSelector": selector}]


def kubeadmiral_clusters(fields: Fields, names: list[str]) -> Json:
    alternatives = fields.parts("clusterAffinity")
    terms: list[Json] = []
    exclude: list[str] = []
    if alternatives:
        first, *others = alternatives
        terms = _requirements(first)
        by_name = first.parts("matchFields")
        for term in by_name:
            term.choice("key", ("metadata.name",))
            values = term.words("values")
            if term.choice("operator", ("In", "NotIn")) == "NotIn":
                exclude += values
            elif not (names := [name for name in values if not names or name in names]):
                raise term.fault("values", "no cluster can match")
        first.refuse_unknown()
        if not (terms or by_name):
            raise first.fault("", "an empty term matches no cluster")
        for other in others:
            if not by_name and (merged := _either(terms, other)):
                terms = merged
            else:
                other.lose("", "a selector has no alternatives, so this term's clusters are not selected")
            other.skip()
    selector = {"matchLabels": fields.get("clusterSelector", dict[str, str], {}), "matchExpressions": terms}
    return pruned({"names": names, "selector": pruned(selector), "exclude": exclude})


def tolerations(fields: Fields, key: str) -> list[tuple[Fields, Toleration]]:
    entries = fields.parts(key)
    for entry in entries:
        entry.skip()
    return [(entry, decode(Toleration, entry.raw, *entry.path)) for entry in entries]


def in_both(a: Json, b: Json) -> Json | None:
    """The clusters that two of Moorage's target selectors share, or None if their names have none in common."""
    names = a.get("names") or b.get("names") or []
    shared = [name for name in names if name in b.get("names", names)]
    if names and not shared:
        return None
    mine, theirs = a.get("selector", {}), b.get("selector", {})
    terms = [
        *mine.get("matchExpressions", ()),
        *theirs.get("matchExpressions", ()),
        *({"key": key, "operator": "In", "values": [value]} for key, value in theirs.get("matchLabels", {}).items()),
    ]
    selector = pruned(mine | {"matchExpressions": terms})
    return pruned({"names": shared, "selector": selector, "exclude": [*a.get("exclude", ()), *b.get("exclude", ())]})


def _label_selector(fields: Fields) -> Json:
    fields.get("labelSelector", LabelSelector, LabelSelector())
    return pruned(fields.get("labelSelector", dict[str, Any], {}))


def _requirements(term: Fields) -> list[Json]:
    term.get("matchExpressions", list[Requirement], [])
    return term.get("matchExpressions", list[dict[str, Any]], [])


def _either(terms: list[Json], other: Fields) -> list[Json]:
    """Two alternatives as one term, if each only lists values of the same label."""
    theirs = _requirements(other)
    if len(terms) == len(theirs) == len(other.raw) == 1:
        a, b = terms[0], theirs[0]
        if a["key"] == b["key"] and a["operator"] == b["operator"] == "In":
            return [a | {"values": list(dict.fromkeys(a["values"] + b["values"]))}]
    return []
