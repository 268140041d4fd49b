"""The state that all phases of one plan share: the inputs, the targets and the ledger."""

from copy import copy
from dataclasses import replace

from moorage.engine.fit.growth import Growth
from moorage.engine.fit.ledger import Ledger
from moorage.engine.fit.nodes import Nodes
from moorage.engine.fleet import Fleet
from moorage.engine.inputs.loads import with_loads
from moorage.engine.inputs.overrides import Variants
from moorage.engine.inputs.releases import Releases
from moorage.engine.inputs.resolver import Resolver
from moorage.engine.inputs.rules import Rules, RulesCache
from moorage.engine.inputs.selection import Selection
from moorage.engine.options import Options
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.admission import Admission
from moorage.engine.state.pod_owners import PodOwners
from moorage.model.api.inputs import Inputs
from moorage.model.api.policies import Policy
from moorage.model.core.annotations import FLEET
from moorage.model.core.errors import InputError, Problem, suggest
from moorage.model.core.objects import GROUP
from moorage.model.core.warnings import Warn
from moorage.model.workloads.workload import Workload

_SEND_DEFINITION = (
    f"its CRD would follow it under a ClusterPlacementPolicy, if among the inputs; on a hub, if labelled {FLEET}"
)


class CycleState:
    def __init__(self, inputs: Inputs, options: Options) -> None:
        inputs, self.loads = with_loads(inputs, options.now)
        selection = Selection(inputs.policies)
        if inputs.hooks:  # A hook is not placed, whatever a record says.
            inputs = replace(inputs, records={ref: r for ref, r in inputs.records.items() if ref not in inputs.hooks})
        releases = Releases(inputs, selection)
        self.pod_owners = PodOwners(inputs, selection)
        self.inputs = inputs = replace(inputs, records=self.pod_owners.records)
        if asked := {ref: r.spec.rebalance for ref, r in inputs.records.items() if r.spec.rebalance}:
            options = replace(options, moves={**asked, **options.moves})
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
        self.growth = Growth(self.fleet.targets, inputs.snapshots, self.pod_owners.foreign)
        nodes = Nodes(self.fleet, self.growth.pools, self.growth.limits)
        self.ledger = Ledger(self.fleet, nodes, shortcuts=options.shortcuts)
        self.variants = Variants(inputs, self.fleet)
        self.admission = Admission(inputs, self.variants, self.ledger)
        self._rules = RulesCache(self.fleet, options.now, options.drain)
        self.resolver = Resolver(inputs, selection, releases, self.variants, self._rules)
        self._unserved: dict[tuple[str, str], dict[int, Obstacle]] = {}

    def rules(self, policy: Policy, *, for_shards: bool = False) -> Rules:
        return self._rules.of(policy, for_shards=for_shards)

    def closed_to(self, workload: Workload, policy: Policy) -> dict[int, Obstacle]:
        """The clusters that cannot take it, whatever its policy says. One learns a kind whose definition follows."""
        ref, index = workload.ref, self.fleet.index
        if ref.group == GROUP:
            return {}
        if (key := (workload.manifest.api_version, ref.kind)) not in self._unserved:
            lacking = (index[name] for name, seen in self.inputs.snapshots.items() if not seen.serves(*key))
            self._unserved[key] = dict.fromkeys(lacking, Obstacle(Why.NOT_SERVED, _SEND_DEFINITION, subject=ref.kind))
        closed = self._unserved[key]
        if (
            closed
            and self.resolver.graph(None).definition_of(ref) in self.resolver.following(workload, policy, None).found
        ):
            closed = {}
        if taken := self.inputs.foreign_namespaces.get(ref.namespace):
            closed = closed | {index[name]: Obstacle(Why.FOREIGN_NAMESPACE) for name in taken}
        if self.inputs.unlisted:
            kinds = workload.kinds | {found.type for found in self.resolver.following(workload, policy, None).found}
            for name, unlisted in self.inputs.unlisted.items():
                if unknown := kinds.intersection(unlisted):
                    closed = closed | {index[name]: Obstacle(Why.NOT_LISTED, subject=min(unknown)[1])}
        if self.inputs.hubs:
            closed = closed | {index[name]: Obstacle(Why.HUB) for name in self.inputs.hubs}
        return closed

    def narrowed(self, resolver: Resolver, now: int) -> "CycleState":
        """The same targets, ledger and policies, for a few workloads and their followers."""
        state = copy(self)
        state.inputs, state.resolver, state.is_narrowed = resolver.inputs, resolver, True
        state.options = replace(self.options, now=now)
        return state
