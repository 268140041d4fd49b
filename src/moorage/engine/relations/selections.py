"""Matches every required term to the pods that it is about: those of the plan, and those that Snapshots show."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from moorage.engine.arrays import Mask
from moorage.engine.fit.locations import Locations
from moorage.engine.relations.matching import Labelled, Namespaces, PodsByLabel, Selectors, both
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import PodSet
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.snapshots import PodGroup
from moorage.model.core.objects import Ref
from moorage.model.core.selectors import Labels
from moorage.model.pods.terms import PodSelector, Term, Terms, resolved, with_controller_labels
from moorage.model.workloads.workload import Workload

_NO_TERMS = Terms()


class Use(Enum):
    """What pods are counted for, which decides whether those count that are terminating, or only reserved."""

    AFFINITY = auto()
    AFFINITY_OF_RESERVED = auto()
    ANTI_AFFINITY = auto()
    SPREAD = auto()


@dataclass(eq=False, slots=True)
class Template:
    """A pod set's labels and terms, on the `targets` that get it so. None: on all."""

    info: WorkloadInfo
    pod_set: PodSet
    labels: Labels
    terms: Terms
    targets: Mask | None
    # What selects it, and on which targets.
    selected_by: "dict[Selection, Mask | None]" = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Selection:
    """The pods that meet all of some selectors. It serves every term that has those."""

    selectors: tuple[PodSelector, ...]
    use: Use
    selected: Locations = field(default_factory=Locations)
    members: list[Template] = field(default_factory=list)
    holders: list[Template] = field(default_factory=list)
    # For anti-affinity, by topology key: the pods that have the term.
    holding: dict[str, Locations] = field(default_factory=dict)
    # The workloads that it selects or that have it. None stands for others' pods.
    owners: set[Ref | None] = field(default_factory=set)

    @property
    def is_shared(self) -> bool:
        return len(self.owners) > 1


class _Seen(NamedTuple):
    target: int
    group: PodGroup


class Selections:
    def __init__(self, state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> None:
        self._state, self._infos, self._namespaces = state, infos, Namespaces(state.inputs, state.fleet)
        self.by_key: dict[tuple[tuple[PodSelector, ...], Use], Selection] = {}
        self.templates: list[Template] = []
        self._planned, self._observed = Selectors[Selection](), Selectors[Selection]()
        holders = {info: self._templates(info) for info in infos.values() if _has_terms(info)}
        for template in chain.from_iterable(holders.values()):
            self._hold(template)
        if not state.is_narrowed:
            self._match_observed()
        for ref, info in infos.items() if self._planned or self._observed else ():
            if info in holders or self._planned.may_select(ref.namespace) or self._observed.may_select(ref.namespace):
                for template in holders.get(info) or self._templates(info):
                    self._match(template)

    def of_affinity(self, template: Template) -> Selection:
        """Without a selector for each term, it selects nothing."""
        selectors = [term.selector for term in template.terms.affinity]
        use = Use.AFFINITY_OF_RESERVED if template.info.reserved else Use.AFFINITY
        return self._selection(() if None in selectors else tuple(filter(None, selectors)), use)

    def of(self, term: Term, use: Use) -> Selection:
        return self._selection((term.selector,) if term.selector else (), use)

    def _selection(self, selectors: tuple[PodSelector, ...], use: Use) -> Selection:
        if (found := self.by_key.get((selectors, use))) is None:
            found = self.by_key[selectors, use] = Selection(selectors, use)
        return found

    def _templates(self, info: WorkloadInfo) -> list[Template]:
        ref, found = info.workload.ref, []
        copies: Sequence[tuple[Workload, Mask | None]] = info.overridden or [(info.workload, None)]
        for workload, targets in copies:
            components = {component.name: component for component in workload.components}
            for pod_set in info.pod_sets:
                if component := components.get(pod_set.name):
                    labels = with_controller_labels(component.labels, ref.kind, ref.name)
                    found.append(Template(info, pod_set, labels, component.terms or _NO_TERMS, targets))
        return found

    def _hold(self, template: Template) -> None:
        terms = template.terms
        held = [self.of_affinity(template)] if terms.affinity else []
        held += [self.of(term, Use.SPREAD) for term, _ in terms.spread]
        for term in terms.anti_affinity:
            held.append(selection := self.of(term, Use.ANTI_AFFINITY))
            selection.holding.setdefault(term.key, Locations())
        for selection in held:
            if selection.selectors and not selection.holders:
                self._planned.add(selection.selectors[0], selection)
            selection.holders.append(template)
            selection.owners.add(template.info.workload.ref)

    def _selecting(
        self, among: Selectors[Selection], namespace: str, labels: Labels
    ) -> Iterator[tuple[Selection, Mask | None]]:
        for _, selection in among.selecting(namespace, labels):
            if all(selector.matches(labels) for selector in selection.selectors[1:]):
                targets = self._namespaces.covered(selection.selectors, namespace)
                if targets is None or targets.any():
                    yield selection, targets

    def _match(self, template: Template) -> None:
        ref = template.info.workload.ref
        for among in filter(None, (self._planned, self._observed)):
            for selection, targets in self._selecting(among, ref.namespace, template.labels):
                if not (selection.use is Use.AFFINITY and template.info.reserved):
                    template.selected_by[selection] = both(targets, template.targets)
                    selection.members.append(template)
                    selection.owners.add(ref)
        if template.selected_by or template.terms is not _NO_TERMS:
            self.templates.append(template)

    def _others(self) -> Iterator[_Seen]:
        """The pods that no pod set of the plan stands for."""
        index, owners = self._state.fleet.index, self._state.pod_owners
        for name, groups in owners.foreign.items():
            yield from (_Seen(index[name], group) for group in groups)
        for ref, seen in owners.own.items():
            if ref not in self._infos and ref not in self._state.inputs.reservations:
                yield from (_Seen(index[name], group) for name, found in seen.items() for group in found.groups)

    def _match_observed(self) -> None:
        nodes = self._state.ledger.nodes
        for target, group in self._others():
            if group.anti_affinity:
                spots = (nodes.spots(target, group.nodes), nodes.spots(target, group.terminating))
                for term in resolved(group.anti_affinity, group.namespace, group.labels):
                    self._hold_observed(term, spots)
            if not self._planned.may_select(group.namespace):
                continue
            for selection, targets in self._selecting(self._planned, group.namespace, _labels_of(group)):
                if targets is None or targets[target]:
                    selection.owners.add(None)
                    selection.selected.add(nodes.spots(target, group.nodes))
                    if selection.use is Use.ANTI_AFFINITY:
                        selection.selected.add(nodes.spots(target, group.terminating))

    def _hold_observed(self, term: Term, spots: Iterable[dict[int, int]]) -> None:
        selection = self.of(term, Use.ANTI_AFFINITY)
        if term.selector and not (selection.holders or selection.holding):
            self._observed.add(term.selector, selection)
        selection.owners.add(None)
        for found in spots:
            selection.holding.setdefault(term.key, Locations()).add(found)

    def stands_alone(self, copies: Iterable[Workload]) -> bool:
        """Whether a new or changed workload has to do with no other pods, by its terms or by theirs."""
        for workload in copies:
            ref = workload.ref
            for component in workload.components:
                terms, labels = (
                    component.terms or _NO_TERMS,
                    with_controller_labels(component.labels, ref.kind, ref.name),
                )
                selecting = (
                    found
                    for among in (self._planned, self._observed)
                    for _, found in among.selecting(ref.namespace, labels)
                )
                if terms.affinity or any(selection.owners != {ref} for selection in selecting):
                    return False
                if any(pods.owner != ref for found in terms.selectors() for pods in self._by_label.selected_by(found)):
                    return False
        return True

    def learn(self, later: "Selections") -> None:
        """Takes in the workloads that were decided since."""
        for selection in later.by_key.values():
            known = self._selection(selection.selectors, selection.use)
            if selection.selectors and not known.owners:
                self._planned.add(selection.selectors[0], known)
            known.owners |= selection.owners
        for info in later._infos.values() if "_by_label" in vars(self) else ():
            for pods in self._labelled(info):
                self._by_label.add(pods)

    def _labelled(self, info: WorkloadInfo) -> list[Labelled]:
        ref = info.workload.ref
        return [] if info.rules.for_shards else [Labelled(ref.namespace, t.labels, ref) for t in self._templates(info)]

    @cached_property
    def _by_label(self) -> PodsByLabel:
        seen = {(group.namespace, tuple(_labels_of(group).items())) for _, group in self._others()}
        observed = (Labelled(namespace, dict(labels), None) for namespace, labels in seen)
        return PodsByLabel(chain(observed, *map(self._labelled, self._infos.values())))


def _has_terms(info: WorkloadInfo) -> bool:
    if info.overridden:
        return any(workload.components[0].terms is not None for workload, _ in info.overridden)
    return info.workload.components[0].terms is not None


def _labels_of(group: PodGroup) -> Labels:
    kind, _, name = group.owners[0].partition("/") if group.owners else ("", "", "")
    return with_controller_labels(group.labels, kind, name)
