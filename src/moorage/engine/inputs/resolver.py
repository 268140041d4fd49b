"""Answers what follows from the inputs alone: an object's policy, its overrides, its followers and its release."""

from collections.abc import Collection, Hashable, Mapping
from functools import cached_property

from moorage.engine.inputs.followers import FollowerGraph, Following
from moorage.engine.inputs.overrides import Variants
from moorage.engine.inputs.releases import Releases
from moorage.engine.inputs.rules import Eligibility, RulesCache
from moorage.engine.inputs.selection import Selection
from moorage.model.api.inputs import Inputs
from moorage.model.api.overrides import Override
from moorage.model.api.policies import Policy
from moorage.model.api.targets import Target
from moorage.model.core import catalog
from moorage.model.core.errors import InputError
from moorage.model.core.objects import Json, Manifest, Ref
from moorage.model.workloads.passive import pod_selector_of
from moorage.model.workloads.workload import Workload


class Resolver:
    """Targets are given by name. Answers are cached and never change, so any thread may ask."""

    def __init__(
        self, inputs: Inputs, selection: Selection, releases: Releases, variants: Variants, rules: RulesCache
    ) -> None:
        self.inputs, self.selection, self.releases = inputs, selection, releases
        self._variants, self._rules, self._fleet = variants, rules, rules.fleet
        self._graphs: dict[Hashable, FollowerGraph] = {}
        # By a workload's id, since it may have several revisions. Each entry keeps its workload alive.
        self._following: dict[Hashable, tuple[Workload, Following]] = {}
        self._out_of_reach: dict[int, tuple[Workload, frozenset[Ref]]] = {}

    def for_inputs(
        self, inputs: Inputs, *, selection: Selection | None = None, releases: Releases | None = None
    ) -> "Resolver":
        """For other objects under the same targets, policies and overrides."""
        releases = releases or Releases(inputs, self.selection)
        return Resolver(inputs, selection or self.selection, releases, self._variants, self._rules)

    def for_revisions(self, inputs: Inputs, overrides: Mapping[Ref, Override]) -> "Resolver":
        """For inputs in which some objects are of an earlier revision, each with the override that it had then."""
        variants = self._variants.pinning(overrides) if overrides else self._variants
        revised = Resolver(inputs, self.selection, Releases(inputs, self.selection), variants, self._rules)
        if not overrides and inputs.passive is self.inputs.passive and inputs.hooks is self.inputs.hooks:
            revised._graphs, revised._following, revised._out_of_reach = (
                self._graphs,
                self._following,
                self._out_of_reach,
            )
        return revised

    def rules_of(self, manifest: Manifest) -> list[Json]:
        """The override rules that select it, as they were written."""
        return self._variants.rules_of(manifest)

    @property
    def targets(self) -> Mapping[str, Target]:
        """In natural order, with those that are `missing`."""
        return self._fleet.by_name

    @property
    def missing(self) -> frozenset[str]:
        """The targets that only a Placement names."""
        return self._fleet.missing

    def is_shard(self, target: str) -> bool:
        return self._fleet.by_name[target].is_shard

    def eligibility(self, policy: Policy, *, for_shards: bool = False) -> Eligibility:
        return self._rules.of(policy, for_shards=for_shards).eligibility

    def view_of(self, target: str | None) -> Hashable:
        """Equal for targets whose overrides leave workloads with the same pods and followers."""
        return () if target is None else self._variants.view_of[self._fleet.index[target]]

    def object_at(self, manifest: Manifest, target: str) -> Manifest:
        """After the target's overrides. Raises InputError."""
        return self._variants.object_at(manifest, self._fleet.index[target])

    def workload_at(self, workload: Workload, target: str) -> Workload:
        return self._variants.workload_at(workload, self._fleet.index[target])

    def overridden(self, manifest: Manifest, target: str, pointers: Collection[str]) -> set[str]:
        return self._variants.overridden(manifest, self._fleet.index[target], pointers)

    def selects(self, ref: Ref, workload: Workload) -> bool:
        """Whether a Service, or another object with a pod selector, selects some of the workload's pods."""
        selector = pod_selector_of(self.inputs.passive[ref])
        return selector is not None and any(selector.matches(component.labels) for component in workload.components)

    def graph(self, target: str | None) -> FollowerGraph:
        """The objects that run no pods, as a target would get them. None: as they were written."""
        view = self.view_of(target)

        def edited(manifest: Manifest) -> Manifest:
            try:
                return self.object_at(manifest, target) if view and target is not None else manifest
            except InputError:
                return manifest  # It is an error only if the object goes there, and making the copy then says so.

        if view not in self._graphs:
            self._graphs[view] = FollowerGraph(self.inputs.passive, self.inputs.kinds, edited)
        return self._graphs[view]

    def following(self, workload: Workload, policy: Policy | None, target: str | None) -> Following:
        if policy and not policy.spec.followers:
            return Following(frozenset(), ())
        key = (id(workload), self.view_of(target))
        if key not in self._following:
            edited = workload if target is None else self.workload_at(workload, target)
            cluster_wide = policy is not None and not policy.ref.namespace
            found, missing = self.graph(target).of_workload(edited, cluster_wide=cluster_wide)
            missing = tuple(pair for pair in missing if pair[0] not in self.inputs.hooks)
            self._following[key] = workload, Following(found, missing)
        return self._following[key][1]

    def out_of_reach(self, workload: Workload, policy: Policy) -> frozenset[Ref]:
        """What would follow it, if its policy reached beyond its namespace."""
        if not (policy.ref.namespace and policy.spec.followers and self.inputs.passive):
            return frozenset()
        if id(workload) not in self._out_of_reach:
            followers = self.graph(None).of_workload(workload, cluster_wide=True).found
            self._out_of_reach[id(workload)] = workload, followers - self.following(workload, policy, None).found
        return self._out_of_reach[id(workload)][1]

    def withheld(self, workload: Workload, policy: Policy) -> dict[Ref, str]:
        """Why each follower that it cannot do without is not sent. For a class, its pods will tell."""
        found = {
            ref: "only a ClusterPlacementPolicy reaches it"
            for ref in sorted(self.out_of_reach(workload, policy))
            if ref.group == catalog.RBAC
        }
        if self.inputs.refused and policy.spec.followers:
            followers = self._graph_with_refused.of_workload(workload, cluster_wide=not policy.ref.namespace).found
            found |= {ref: self.inputs.refused[ref][1] for ref in sorted(followers) if ref in self.inputs.refused}
        return found

    @cached_property
    def _graph_with_refused(self) -> FollowerGraph:
        refused = {ref: manifest for ref, (manifest, _) in self.inputs.refused.items()}
        return FollowerGraph(self.inputs.passive | refused, self.inputs.kinds)
