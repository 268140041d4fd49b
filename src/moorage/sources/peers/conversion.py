"""Converts documents into Moorage's policies, and lists everything that did not carry over."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from moorage.model.api.overrides import OverrideSpec
from moorage.model.api.policies import ObjectSelector, PolicySpec, check_reach
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError, Problem, faults_of
from moorage.model.core.objects import API_VERSION, Json, Origin, Ref, dig, group_of
from moorage.sources.documents import Document
from moorage.sources.identities import identify
from moorage.sources.peers import karmada, knative, kubeadmiral, overriders
from moorage.sources.peers.fields import Fields, pruned
from moorage.sources.peers.selectors import kubeadmiral_objects

_KARMADA, _KUBEADMIRAL = "policy.karmada.io/v1alpha1", "core.kubeadmiral.io/v1alpha1"
_PEER_DOMAINS = ("karmada.io", "kubeadmiral.io")
_KINDS = {
    "PropagationPolicy": "PlacementPolicy",
    "ClusterPropagationPolicy": "ClusterPlacementPolicy",
    "OverridePolicy": "OverridePolicy",
    "ClusterOverridePolicy": "ClusterOverridePolicy",
}
_SERVER_METADATA = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"),
    *("managedFields", "finalizers", "ownerReferences", "generateName"),
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Imported(NamedTuple):
    ref: Ref
    metadata: Json
    spec: Json
    source_api: str
    subject: str
    origin: Origin

    @property
    def body(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": self.ref.kind, "metadata": self.metadata, "spec": self.spec}

    def problem(self, cause: str, remedy: str = "") -> Problem:
        return self.origin.problem(self.subject, FieldError(cause, remedy, "metadata", "name"))


@dataclass
class Conversion:
    policies: list[Json] = field(default_factory=list)
    losses: list[Problem] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Objects that are no peer's, and need no conversion."""


def convert(documents: Iterable[tuple[Document, str]]) -> Conversion:
    result, found = Conversion(), []
    for (body, origin), namespace in documents:
        if not isinstance(body, dict) or not body.get("apiVersion"):
            result.losses.append(origin.problem("", FieldError("it has no apiVersion, so it is left out", "")))
            continue
        fields, subject = Fields(body), f"{body.get('kind')} {dig(body, '/metadata/name') or ''}".strip()
        try:
            if _is_a_peers(body):
                policy = _Imported(*_policy(fields, namespace), str(body["apiVersion"]), subject, origin)
                _check_identity(policy)
                found += [policy, *_companions(policy, body)]
                fields.losses.extend(fields.unknown())
            else:
                result.others.append(subject)
                kubeadmiral.name_annotations(fields.part("metadata").part("annotations"))
                karmada.name_marks(fields.part("metadata"))
        except (FieldError, InvalidFieldsError) as error:
            fields.losses += [
                FieldError(f"{f.cause}, so it is not imported", f.remedy, *f.path) for f in faults_of(error)
            ]
        result.losses += [origin.problem(subject, loss) for loss in fields.losses]
    kept = _one_of_each(_without_lone_deschedulers(found, result.losses), result.losses)
    _rank_namespaced_first(kept)
    result.losses += _reordered_overrides(kept) + _rival_schedulers(kept)
    result.losses = sorted(set(result.losses))
    result.policies = [each.body for each in kept]
    return result


def _is_a_peers(body: Json) -> bool:
    """A policy with a mistyped apiVersion counts, so that it is named and not passed over."""
    group = group_of(str(body["apiVersion"]))
    has_their_kind = str(body.get("kind")) in _KINDS and group != group_of(API_VERSION)
    return has_their_kind or group.endswith(_PEER_DOMAINS) or knative.is_policy(body)


def _policy(fields: Fields, namespace: str) -> tuple[Ref, Json, Json]:
    api, source_kind, metadata = fields.text("apiVersion"), fields.text("kind"), fields.part("metadata")
    if source_kind != "ConfigMap" and (api not in (_KARMADA, _KUBEADMIRAL) or source_kind not in _KINDS):
        raise fields.fault("kind", f"Moorage has no converter for {source_kind} of {api}")
    name, kind = metadata.required("name"), _KINDS.get(source_kind, "ClusterPlacementPolicy")
    namespace = "" if kind.startswith("Cluster") else metadata.text("namespace") or namespace
    kept: Json = {"name": name, "namespace": namespace}
    if source_kind == "ConfigMap":
        spec = knative.policy_part(fields.part("data"), removes="descheduler" in name)
        kept["name"] = name.replace("descheduler", "scheduler")
    else:
        spec = _spec(fields.part("spec"), api, source_kind, name)
        for key in ("labels", "annotations"):
            kept[key] = {k: v for k, v in metadata.get(key, dict[str, str], {}).items() if k != _LAST_APPLIED}
    metadata.ignore("namespace", "labels", "annotations", *_SERVER_METADATA)
    fields.ignore("status")
    ref = Ref(namespace, kept["name"], kind, "")
    try:
        check_reach(ref, (decode(OverrideSpec, spec) if "Override" in kind else decode(PolicySpec, spec)).select)
    except (FieldError, InvalidFieldsError) as error:
        raise fields.fault("spec", f"Moorage would refuse the result ({error})") from None
    return ref, pruned(kept), spec


def _companions(policy: _Imported, original: Json) -> list[_Imported]:
    if policy.source_api != _KUBEADMIRAL or "Override" in policy.ref.kind:
        return []
    select = kubeadmiral_objects(original["kind"], policy.ref.name)
    spec, name = (
        kubeadmiral.copying_policy(policy.spec, original.get("spec") or {}, select),
        f"{policy.ref.name}-copied",
    )
    copied = policy._replace(ref=policy.ref._replace(name=name), metadata=policy.metadata | {"name": name}, spec=spec)
    return [copied] if spec else []


def _check_identity(policy: _Imported) -> None:
    _, problems = identify([(Document(policy.body, policy.origin), "")])
    if problems:
        raise FieldError(problems[0].cause, problems[0].remedy, "metadata")


def _spec(spec: Fields, api: str, kind: str, name: str) -> Json:
    if api == _KARMADA:
        return overriders.from_karmada(spec) if "Override" in kind else karmada.placement_policy(spec)
    converter = overriders.from_kubeadmiral if "Override" in kind else kubeadmiral.placement_policy
    return converter(spec, kubeadmiral_objects(kind, name))


def _without_lone_deschedulers(found: list[_Imported], losses: list[Problem]) -> list[_Imported]:
    """The limits are the scheduler's, so a policy without it would reach more shards."""
    subjects = {policy.subject for policy in found}
    lone = [each for each in found if each.source_api == "v1" and f"ConfigMap {each.ref.name}" not in subjects]
    for policy in lone:
        losses.append(policy.problem(f"it is half a policy without {policy.ref.name}, so it is not imported"))
    return [policy for policy in found if policy not in lone]


def _one_of_each(found: list[_Imported], losses: list[Problem]) -> list[_Imported]:
    kept: dict[Ref, _Imported] = {}
    sources: set[tuple[Ref, str]] = set()
    for policy in found:
        first = kept.setdefault(policy.ref, policy)
        if first.source_api == policy.source_api == "v1" and (policy.ref, policy.subject) not in sources:
            plugins = first.spec["plugins"] | policy.spec["plugins"]
            first.spec.update(policy.spec | {"plugins": plugins})
        elif first.spec != policy.spec:
            cause = f"another policy in {first.origin.file} has this name, so it is not imported"
            losses.append(policy.problem(cause, "Rename one, or import them apart."))
        sources.add((policy.ref, policy.subject))
    return list(kept.values())


def _rank_namespaced_first(policies: list[_Imported]) -> None:
    """In Karmada a namespaced policy beats every cluster policy. In Moorage it wins only a tie."""
    local, wide = (
        [each.spec for each in policies if each.source_api == _KARMADA and each.ref.kind == kind]
        for kind in ("PlacementPolicy", "ClusterPlacementPolicy")
    )
    if local and wide:
        excess = max(spec.get("precedence", 0) for spec in wide) - min(spec.get("precedence", 0) for spec in local)
        for spec in wide if excess > 0 else ():
            spec["precedence"] = spec.get("precedence", 0) - excess


def _reordered_overrides(policies: list[_Imported]) -> list[Problem]:
    """Karmada applies the more specific override later, and ranks no selector with a kind. Moorage goes by name."""
    overrides = [
        (policy, decode(list[ObjectSelector], policy.spec["select"]))
        for policy in sorted(policies, key=lambda policy: policy.ref)
        if policy.source_api == _KARMADA and "Override" in policy.ref.kind
    ]
    return [
        early.problem(f"it now applies before the less specific {late.ref.name}", "Rename it to sort after that one.")
        for (early, narrow), (late, broad) in combinations(overrides, 2)
        if early.ref.namespace == late.ref.namespace
        and early.ref.kind == late.ref.kind
        and any(
            a.specificity > max(b.specificity, 1) and (not b.kind or a.kind == b.kind) for a in narrow for b in broad
        )
    ]


def _rival_schedulers(policies: list[_Imported]) -> list[Problem]:
    schedulers = [policy for policy in policies if policy.source_api == "v1"]
    cause = "several Knative schedulers are imported, and each selects every Tenant"
    return [policy.problem(cause, "Narrow select and targets.") for policy in schedulers if len(schedulers) > 1]
