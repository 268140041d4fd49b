"""The terms by which pods attract, repel and spread from other pods, and the labels that those terms see."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from moorage.model.core.selectors import Labels, LabelSelector, Requirement
from moorage.model.pods.specs import PodRule, PodSpec, PodTerm, TopologySpread

NAMESPACE_NAME = "kubernetes.io/metadata.name"
TEMPLATE_HASH = "pod-template-hash"
_POD_NAME = "statefulset.kubernetes.io/pod-name"
# Each pod has its own value of these, and like pods are counted together. So a value stands for all of them.
PER_POD_KEYS = (_POD_NAME, "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index")
_JOB_KEYS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_JOB_NAME_KEYS = ("job-name", "batch.kubernetes.io/job-name")
_GENERATED_KEYS = {
    "Deployment": (TEMPLATE_HASH,),
    "Rollout": ("rollouts-pod-template-hash",),
    "StatefulSet": ("controller-revision-hash",),
    "DaemonSet": ("controller-revision-hash", "pod-template-generation"),
    "Job": _JOB_KEYS,
    "CronJob": _JOB_KEYS + _JOB_NAME_KEYS,
}


def with_controller_labels(labels: Labels, kind: str, name: str) -> Labels:
    """A value that the controller generates becomes one that no other workload has, and that nobody can write."""
    if kind not in _GENERATED_KEYS:
        return labels
    added = dict.fromkeys(_GENERATED_KEYS[kind], f"{kind}/{name}")
    if kind == "Job":
        added |= dict.fromkeys(_JOB_NAME_KEYS, name) | {PER_POD_KEYS[2]: "*"}
    if kind == "StatefulSet":
        added |= {_POD_NAME: f"{name}-*", PER_POD_KEYS[1]: "*"}
    return {**added, **labels}


class PodSelector(NamedTuple):
    """It selects pods in the `namespaces`, and in those whose labels meet `of_namespace`."""

    requirements: tuple[Requirement, ...]
    namespaces: tuple[str, ...]
    of_namespace: tuple[Requirement, ...] | None = None

    def matches(self, labels: Labels) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def covers(self, namespace: str, labels: Labels) -> bool:
        """`labels` are the namespace's, with or without its name."""
        if namespace in self.namespaces or self.of_namespace is None:
            return namespace in self.namespaces
        labels = {**labels, NAMESPACE_NAME: namespace}
        return all(requirement.matches(labels) for requirement in self.of_namespace)

    @property
    def reads_namespace_labels(self) -> bool:
        return any(requirement.key != NAMESPACE_NAME for requirement in self.of_namespace or ())

    def __str__(self) -> str:
        return ", ".join(map(_written, self.requirements)) or "any labels"


def _written(requirement: Requirement) -> str:
    key, operator, values = requirement.key, requirement.operator, requirement.values
    if len(values) == 1 and "/" in values[0]:
        return f"{'its' if operator == 'In' else 'another'} {key}"
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator.lower()} ({', '.join(values)})" if values else key if operator == "Exists" else f"!{key}"


class Term(NamedTuple):
    """Without a selector, it is about no pod."""

    key: str
    selector: PodSelector | None


class Terms(NamedTuple):
    """A pod's required terms."""

    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[tuple[Term, TopologySpread], ...] = ()

    def selectors(self) -> Iterator[PodSelector]:
        terms = (*self.affinity, *self.anti_affinity, *(term for term, _ in self.spread))
        return (term.selector for term in terms if term.selector)


def has_terms(pod: PodSpec) -> bool:
    affinity = pod.affinity
    return bool(affinity and (affinity.pod_affinity.required or affinity.pod_anti_affinity.required)) or any(
        rule.when_unsatisfiable == "DoNotSchedule" for rule in pod.topology_spread_constraints
    )


def terms_of(pod: PodSpec, namespace: str, labels: Labels) -> Terms:
    """`labels` are the pod's, with its controller's."""
    hard = (rule for rule in pod.topology_spread_constraints if rule.when_unsatisfiable == "DoNotSchedule")
    return Terms(
        resolved(pod.affinity.pod_affinity.required if pod.affinity else (), namespace, labels),
        resolved(pod.affinity.pod_anti_affinity.required if pod.affinity else (), namespace, labels),
        tuple((_spread_term(rule, namespace, labels), rule) for rule in hard),
    )


def resolved(terms: Iterable[PodTerm], namespace: str, labels: Labels) -> tuple[Term, ...]:
    found = []
    for term in terms:
        requirements, selector = _requirements(term, labels), term.namespace_selector
        namespaces = term.namespaces if term.namespaces or selector else (namespace,)
        of_namespace = None if selector is None else _listed(selector)
        selects = None if requirements is None else PodSelector(requirements, namespaces, of_namespace)
        found.append(Term(term.topology_key, selects))
    return tuple(found)


def _spread_term(rule: TopologySpread, namespace: str, labels: Labels) -> Term:
    """kube-scheduler counts no pod for an empty selector here."""
    requirements = _requirements(rule, labels)
    return Term(rule.topology_key, PodSelector(requirements, (namespace,)) if requirements else None)


def _requirements(rule: PodRule, own: Labels) -> tuple[Requirement, ...] | None:
    """A key that the rule's own pod lacks is ignored."""
    if rule.label_selector is None:
        return None
    return (
        *map(_for_all_pods, _listed(rule.label_selector)),
        *(Requirement(key, "In", (own[key],)) for key in rule.match_label_keys if key in own),
        *(Requirement(key, "NotIn", (own[key],)) for key in rule.mismatch_label_keys if key in own),
    )


def _listed(selector: LabelSelector) -> tuple[Requirement, ...]:
    equal = (Requirement(key, "In", (value,)) for key, value in sorted(selector.match_labels.items()))
    return (*equal, *selector.match_expressions)


def _for_all_pods(requirement: Requirement) -> Requirement:
    if requirement.key not in PER_POD_KEYS or requirement.operator not in ("In", "NotIn"):
        return requirement
    values = tuple(re.sub("[0-9]+$", "*", value) for value in requirement.values)
    return Requirement(requirement.key, requirement.operator, values)
