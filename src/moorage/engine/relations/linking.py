"""Gives pods the constraints that other workloads' pods put on them, and has the ledger say where they are."""

from collections.abc import Iterator
from functools import partial

from moorage.engine.arrays import Mask
from moorage.engine.fit.constraints.anti_affinity import PodAntiAffinity
from moorage.engine.fit.constraints.base import Constraint
from moorage.engine.fit.constraints.pod_affinity import PodAffinity
from moorage.engine.fit.constraints.topology_spread import PodTopologySpread
from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.fit.locations import Listing
from moorage.engine.relations.selections import Selection, Selections, Template, Use
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.pods.shapes import Apart
from moorage.model.workloads.own_rules import even_of


def link(selections: Selections) -> set[WorkloadInfo]:
    """Gives the workloads that it concerns."""
    linked = {template.info for template in selections.templates if _needs_more_than_a_shape(template, selections)}
    by_pod_set: dict[PodSet, list[Template]] = {}
    for template in selections.templates:
        if template.info in linked:
            by_pod_set.setdefault(template.pod_set, []).append(template)
    for pod_set, templates in by_pod_set.items():
        listings = [listing for template in templates for listing in _listings(template, selections)]
        for index, variant in enumerate(pod_set.variants):
            pods = variant.pods
            kept = (c for c in pods.constraints if not isinstance(c, PodAntiAffinity | PodTopologySpread))
            added = (found for template in templates for found in _constraints(template, pods, selections))
            pod_set.variants[index] = variant._replace(pods=pod_set.ledger.constrained(pods, (*kept, *added), listings))
    return linked


def _needs_more_than_a_shape(template: Template, selections: Selections) -> bool:
    terms = template.terms
    if terms.affinity or any(selection.is_shared for selection in template.selected_by):
        return True
    repelled = [selections.of(term, Use.ANTI_AFFINITY) for term in terms.anti_affinity]
    spread = [selections.of(term, Use.SPREAD) for term, _ in terms.spread]
    return (
        any(selection.is_shared for selection in (*repelled, *spread))
        or any(selection.members and selection not in template.selected_by for selection in spread)
        or any(selector.reads_namespace_labels for selector in terms.selectors())
    )


def _listings(template: Template, selections: Selections) -> Iterator[Listing]:
    for selection, targets in template.selected_by.items():
        yield Listing(selection.selected, targets)
    for term in template.terms.anti_affinity:
        yield Listing(selections.of(term, Use.ANTI_AFFINITY).holding[term.key], template.targets)


def _constraints(template: Template, pods: Pods, selections: Selections) -> Iterator[Constraint]:
    terms, selected_by = template.terms, template.selected_by

    def on(targets: Mask | None, constraint: Constraint) -> Constraint:
        constraint.targets = targets
        return constraint

    if terms.affinity:
        selection, keys = selections.of_affinity(template), [term.key for term in terms.affinity]
        about = "pods with " + " and ".join(map(str, selection.selectors)) if selection.selectors else "a labelSelector"
        leaving, nodes = partial(_leaving, selection, template), template.pod_set.ledger.nodes
        yield on(
            template.targets, PodAffinity(nodes, keys, selection.selected, leaving, selection in selected_by, about)
        )
    own = {(selections.of(term, Use.ANTI_AFFINITY), term.key) for term in terms.anti_affinity}
    for term in terms.anti_affinity:
        selection = selections.of(term, Use.ANTI_AFFINITY)
        apart, about = Apart(term.key, (), selection in selected_by), f"it keeps away from pods with {term.selector}"
        yield on(template.targets, PodAntiAffinity(apart, selection.selected, about))
    for selection, targets in selected_by.items():
        for key, holding in selection.holding.items():
            if selection.is_shared or len(selection.holders) > 1 or (selection, key) not in own:
                about = f"other pods keep away from {selection.selectors[0]}"
                yield on(targets, PodAntiAffinity(Apart(key, (), from_itself=False), holding, about))
    for term, rule in terms.spread:
        selection, even = selections.of(term, Use.SPREAD), even_of(rule, ())
        spread = PodTopologySpread(even, pods.shape.needs, selection.selected, selects_itself=selection in selected_by)
        yield on(template.targets, spread)


def _leaving(selection: Selection, dependant: Template) -> Spots:
    """The partners' pods on clusters that they have left in this plan. A group comes and goes as one."""
    spots: Spots = {}
    for member in selection.members:
        info, pod_set = member.info, member.pod_set
        is_with_it = info is dependant.info or (info.group is not None and info.group == dependant.info.group)
        if (pod_set.previous or pod_set.retiring) and not is_with_it:
            for target in (pod_set.previous.keys() | pod_set.retiring.keys()) - pod_set.count.keys():
                for node, count in pod_set.spots_on(target).items():
                    spots[node] = spots.get(node, 0) + count
    return spots
