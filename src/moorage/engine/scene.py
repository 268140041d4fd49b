"""Everything that one plan works with."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from moorage.engine.admission import Admission
from moorage.engine.fleet import Fleet
from moorage.engine.followers import FollowerGraph, Following
from moorage.engine.loads import with_loads
from moorage.engine.obstacles import Obstacle, Why
from moorage.engine.releases import Releases
from moorage.engine.room.growth import Growth
from moorage.engine.room.ledger import Ledger
from moorage.engine.room.nodes import Nodes
from moorage.engine.rules import Rules
from moorage.engine.selection import Selection
from moorage.engine.sightings import Sightings
from moorage.engine.variants import Variants
from moorage.model import catalog
from moorage.model.annotations import FLEET
from moorage.model.errors import InputError, Problem, suggest
from moorage.model.inputs import Inputs
from moorage.model.objects import GROUP, Manifest, Ref
from moorage.model.policies import Policy
from moorage.model.warnings import Warn
from moorage.model.workloads import Workload

_SEND_DEFINITION = (
    f"its CRD would follow it under a ClusterPlacementPolicy, if among the inputs; on a hub, if labelled {FLEET}"
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """`now` is in seconds since 1970. The decisions about the workloads in `explain` keep a trace."""

    now: int
    prune: bool = False
    rebalance: bool = False
    # The most replicas that a rebalance may move; and, once that is shared out, each workload's share.
    max_moves: int | None = None
    moves: Mapping[Ref, int] = field(default_factory=dict)
    grow_only: bool = False
    drain: frozenset[str] = frozenset()
    explain: frozenset[Ref] = frozenset()
    # Objects that run no pods and are known to have been deleted on purpose: these alone are pruned.
    deleted: frozenset[Ref] = frozenset()
    # Objects whose deletion would delete data, and that nobody has named. They run on, and keep their room.
    spared: frozenset[Ref] = frozenset()
    # Workloads that are left out of the inputs for want of their hooks. Their followers must not change meanwhile.
    held: frozenset[Ref] = frozenset()
    # False turns off every faster way to the same result, so that tests can compare the two.
    shortcuts: bool = True


class Scene:
    def __init__(self, inputs: Inputs, options: Options) -> None:
        inputs, self.loads = with_loads(inputs, options.now)
        self.selection = Selection(inputs.policies)
        if inputs.hooks:  # A hook is not placed, whatever a record says.
            inputs = replace(inputs, records={ref: r for ref, r in inputs.records.items() if ref not in inputs.hooks})
        self.releases = Releases(inputs, self.selection)
        self.sightings = Sightings(inputs, self.selection)
        self.inputs = inputs = replace(inputs, records=self.sightings.records)
        self.options, self.is_narrowed = options, False
        recorded = {t.name for record in inputs.records.values() for t in record.spec.entries}
        self.fleet = Fleet(inputs.targets, recorded)
        if strangers := sorted(options.drain - self.fleet.index.keys()):
            raise InputError(
                Problem("--drain", 0, "", f'no target is named "{n}"', suggest(n, self.fleet.names)) for n in strangers
            )
        if options.prune and (
            empty := [notice.message for notice in inputs.notices if notice.reason is Warn.EMPTY_FILE]
        ):
            remedy = "A failed export leaves such a file. Write it again, delete it, or put a comment in it."
            raise InputError(Problem("--prune", 0, "", message, remedy) for message in empty)
        self.growth = Growth(self.fleet.targets, inputs.snapshots, self.sightings.foreign)
        self.ledger = Ledger(self.fleet, Nodes(self.fleet, self.growth.pools), shortcuts=options.shortcuts)
        self.variants = Variants(inputs, self.fleet)
        self.admission = Admission(inputs, self.variants, self.ledger)
        self._rules: dict[tuple[Ref, bool], Rules] = {}
        self._unserved: dict[tuple[str, str], dict[int, Obstacle]] = {}
        self._graphs: dict[tuple[int, ...], FollowerGraph] = {}
        self._following: dict[tuple[Ref, tuple[int, ...]], Following] = {}
        self._out_of_reach: dict[Ref, frozenset[Ref]] = {}

    def rules(self, policy: Policy, *, for_shards: bool = False) -> Rules:
        key = (policy.ref, for_shards)
        if key not in self._rules:
            self._rules[key] = Rules(
                policy, self.fleet, for_shards=for_shards, now=self.options.now, drain=self.options.drain
            )
        return self._rules[key]

    def closed_to(self, workload: Workload, policy: Policy) -> dict[int, Obstacle]:
        """The clusters that cannot take it, whatever its policy says. One learns a kind whose definition follows."""
        ref, index = workload.ref, self.fleet.index
        if ref.group == GROUP:
            return {}
        if (key := (workload.manifest.api_version, ref.kind)) not in self._unserved:
            lacking = (index[name] for name, seen in self.inputs.snapshots.items() if not seen.serves(*key))
            self._unserved[key] = dict.fromkeys(lacking, Obstacle(Why.NOT_SERVED, _SEND_DEFINITION, subject=ref.kind))
        closed = self._unserved[key]
        if closed and self.graph(None).definition_of(ref) in self.following(workload, policy, None).found:
            closed = {}
        if taken := self.inputs.foreign_namespaces.get(ref.namespace):
            closed = closed | {index[name]: Obstacle(Why.FOREIGN_NAMESPACE) for name in taken}
        if self.inputs.unlisted:
            kinds = workload.kinds | {found.type for found in self.following(workload, policy, None).found}
            for name, unlisted in self.inputs.unlisted.items():
                if unknown := kinds.intersection(unlisted):
                    closed = closed | {index[name]: Obstacle(Why.NOT_LISTED, subject=min(unknown)[1])}
        if self.inputs.hubs:
            closed = closed | {index[name]: Obstacle(Why.HUB) for name in self.inputs.hubs}
        return closed

    def narrowed(self, inputs: Inputs, now: int) -> "Scene":
        """The same targets, ledger and policies, for a few workloads and their followers."""
        scene = copy(self)
        scene.inputs, scene.options = inputs, replace(self.options, now=now)
        scene.is_narrowed, scene.releases = True, Releases(inputs, self.selection)
        scene.variants.forget(inputs.workloads)
        scene._graphs, scene._following, scene._out_of_reach = {}, {}, {}
        return scene

    def add_passive(self, objects: Mapping[Ref, Manifest]) -> None:
        if objects:
            self.inputs.passive.update(objects)
            self._graphs, self._following, self._out_of_reach = {}, {}, {}

    def graph(self, target: int | None) -> FollowerGraph:
        """The objects that run no pods, as a target would get them. None: as they were written."""
        view = () if target is None else self.variants.view_of[target]

        def edited(manifest: Manifest) -> Manifest:
            try:
                return self.variants.object_at(manifest, target) if view and target is not None else manifest
            except InputError:
                return manifest  # It is an error only if the object goes there, and making the copy then says so.

        if view not in self._graphs:
            self._graphs[view] = FollowerGraph(self.inputs.passive, self.inputs.kinds, edited)
        return self._graphs[view]

    def following(self, workload: Workload, policy: Policy | None, target: int | None) -> Following:
        if policy and not policy.spec.followers:
            return Following(frozenset(), ())
        key = (workload.ref, () if target is None else self.variants.view_of[target])
        if key not in self._following:
            edited = workload if target is None else self.variants.workload_at(workload, target)
            cluster_wide = policy is not None and not policy.ref.namespace
            found, missing = self.graph(target).of_workload(edited, cluster_wide=cluster_wide)
            self._following[key] = Following(found, tuple(pair for pair in missing if pair[0] not in self.inputs.hooks))
        return self._following[key]

    def out_of_reach(self, workload: Workload, policy: Policy) -> frozenset[Ref]:
        """What would follow it, if its policy reached beyond its namespace."""
        if not (policy.ref.namespace and policy.spec.followers and self.inputs.passive):
            return frozenset()
        if workload.ref not in self._out_of_reach:
            followers = self.graph(None).of_workload(workload, cluster_wide=True).found
            self._out_of_reach[workload.ref] = followers - self.following(workload, policy, None).found
        return self._out_of_reach[workload.ref]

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
