"""The anti-affinity and spread that hold among the pods of one workload, as parts of their shapes."""

import hashlib
from collections.abc import Mapping

import msgspec

from moorage.model.core.selectors import Labels
from moorage.model.pods.shapes import Apart, Even, Shape
from moorage.model.pods.specs import TopologySpread
from moorage.model.pods.terms import Term, Terms


def even_of(rule: TopologySpread, peers: tuple[str, ...]) -> Even:
    honors = rule.node_affinity_policy == "Honor", rule.node_taints_policy == "Honor"
    return Even(rule.topology_key, peers, rule.max_skew, rule.min_domains, *honors)


def with_own_rules(
    shape: Shape, name: str, namespace: str, labels: Mapping[str, Labels], terms: Mapping[str, Terms]
) -> Shape:
    """For the component `name`. `labels` and `terms` are those of all the workload's components."""

    def selected(term: Term) -> tuple[str, ...]:
        if term.selector is None or not term.selector.covers(namespace, {}):
            return ()
        return tuple(other for other in labels if term.selector.matches(labels[other]))

    own, apart, even = terms[name], [], []
    about_others: list[object] = list(own.affinity)
    for other in terms:
        for term in terms[other].anti_affinity:
            peers = selected(term)
            if other == name and peers:
                apart.append(Apart(term.key, peers, name in peers))
            elif name in peers:
                apart.append(Apart(term.key, (other,), from_itself=False))
            elif other == name:
                about_others.append(term)
    for term, rule in own.spread:
        if name in (peers := selected(term)):
            even.append(even_of(rule, peers))
        elif term.selector:
            about_others.append((term, rule.max_skew))
    return shape._replace(
        needs=shape.needs._replace(keys=tuple(sorted({term.key for term, _ in own.spread}))),
        apart=tuple(apart),
        even=tuple(even),
        about_others=hashlib.sha256(msgspec.json.encode(about_others)).hexdigest()[:12] if about_others else "",
    )
