"""Incremental planning: decides a few new or changed workloads on the ledger of a full plan."""

from collections.abc import Mapping
from dataclasses import replace

from moorage.engine.cycle.collecting import without_collecting
from moorage.engine.cycle.planner import Cycle, run_cycle
from moorage.engine.decision import Decision
from moorage.engine.inputs.selection import Selection
from moorage.engine.options import Options
from moorage.engine.state.pod_sets import release_all
from moorage.model.api.inputs import Inputs
from moorage.model.api.placements import Record
from moorage.model.api.policies import Policy
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import InputError
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.releases import instance_of
from moorage.model.pods.shapes import PORT
from moorage.model.workloads.hooks import wave_of
from moorage.model.workloads.workload import Workload

# What this shortcut supports. Anything else, and so anything new, is for a full plan.
_POLICY_FIELDS = frozenset(
    ("select", "divide", "targets", "preferences", "spread", "plugins", "together", "partial", "followers",
     "broadcast", "failover", "priority", "precedence", "rollout")
)  # fmt: skip
_ANNOTATIONS = frozenset(
    (annotations.DRY_RUN, annotations.HOLD, annotations.DIVISIBLE, annotations.MOVABLE, annotations.RELEASE,
     annotations.FOLLOW, annotations.FOLLOWERS, annotations.ADOPT)
)  # fmt: skip
# A new one of these changes neither the room nor the count of what is already placed.
_FOLLOWERS = frozenset(
    (("", "ConfigMap"), catalog.SECRET, catalog.SERVICE, ("", "ServiceAccount"), ("", "PersistentVolumeClaim"),
     ("networking.k8s.io", "Ingress"), ("networking.k8s.io", "NetworkPolicy"), catalog.PDB,
     (catalog.RBAC, "Role"), (catalog.RBAC, "RoleBinding"))
)  # fmt: skip


def _is_supported(manifest: Manifest) -> bool:
    return manifest.annotations.keys() & annotations.STEERING <= _ANNOTATIONS


def _has_queue(decision: Decision) -> bool:
    return any(
        found.unplaced and (found.workload.is_gang or found.evictions) for found in decision.assignments.values()
    )


class IncrementalPlanner:
    """It makes a full plan, and keeps its ledger. An amendment that is not carried out calls for a new one."""

    def __init__(self, inputs: Inputs, options: Options) -> None:
        """Raises InputError or PluginError."""
        with without_collecting():
            cycle = run_cycle(inputs, options)
            self.decision = cycle.decision()
        self._state, self._infos, self._resolver = cycle.state, cycle.infos, cycle.state.resolver
        self._settled, self._selections, self._linked = cycle.settled, cycle.selections, cycle.linked
        # Nothing may jump a queue, or take the room to which evicted work would come back.
        self.has_queue = _has_queue(self.decision)
        self._ordered = {ref.namespace for ref in self._state.inputs.hooks}
        self._ordered |= {release.namespace for release in self._resolver.releases if release.is_ordered}

    def can_add(self, manifest: Manifest) -> bool:
        inputs, passive = self._resolver.inputs, manifest.ref
        if not (self._state.options.shortcuts and passive.type in _FOLLOWERS and self._stands_alone(manifest)):
            return False
        is_member = any((m.group, m.kind) == passive.type for kind in inputs.kinds.values() for m in kind.members)
        return passive not in inputs.passive and not is_member

    def _stands_alone(self, manifest: Manifest) -> bool:
        """Whether it is part of no release, and no hook or sync wave nearby could make it one."""
        ref, old = manifest.ref, self._infos.get(manifest.ref)
        if instance_of(manifest) or (old and instance_of(old.workload.manifest)) or wave_of(manifest):
            return False
        return ref.type == catalog.TENANT or ref.namespace not in self._ordered

    def can_amend(self, workload: Workload) -> bool:
        """Whether it stands alone, and leaves no follower behind."""
        policy, old = self._resolver.selection.policy_of(workload.manifest), self._infos.get(workload.ref)
        if not (policy and self._state.options.shortcuts) or workload.kind.members or workload.is_daemon:
            return False
        rules = self._state.rules(policy, for_shards=workload.ref.type == catalog.TENANT)
        if not (rules.uses <= _POLICY_FIELDS and _is_supported(workload.manifest)):
            return False
        if not rules.for_shards and (self.has_queue or workload.ref.namespace in self._state.inputs.quota_of):
            return False
        if policy.spec.together in ("Namespace", "Policy") or not self._stands_alone(workload.manifest):
            return False
        if workload.ref.type == catalog.TENANT and self._state.inputs.mailboxes:
            return False  # A pod's ConfigMap has all its tenants.
        if workload.has_claims or workload.ref.namespace in self._state.ledger.quotas.of_objects:
            return False  # These depend on other objects, which may have come since.
        mirrors = (r.spec.unit.workloads for r in self._state.inputs.reservations.values() if r.spec.unit)
        if any(entry.matches(workload.manifest) for entries in mirrors for entry in entries):
            return False
        asked = {name for component in workload.components for name, _ in component.shape.requests}
        if any(name.startswith(PORT) for name in asked - self._state.ledger.row_of.keys()):
            return False  # Others' use of that port was not charged.
        if workload.ref.type != catalog.TENANT and (old in self._linked or not self._is_unrelated(workload)):
            return False
        if settled := self._settled.get(workload.ref):
            return settled.rules.policy.ref == policy.ref
        if old is None:
            return workload.ref not in self._state.inputs.records and workload.ref not in self._state.inputs.workloads
        if old.record and old.record.spec.autoscaled and not old.has_hpa:
            return False  # Whether its count is a person's is for a whole plan to tell.
        before = old.workload
        return (
            (old.rules.policy.ref, old.paused, before.references) == (policy.ref, "", workload.references)
            and [c.labels for c in before.components] == [c.labels for c in workload.components]
            and _is_supported(before.manifest)
        )

    def _is_unrelated(self, workload: Workload) -> bool:
        variants = self._state.variants
        sets = (
            variants.alike([workload.manifest], ~self._state.fleet.is_shard)
            if variants.differ([workload.manifest])
            else ()
        )
        try:
            return self._selections.stands_alone([workload, *(variants.workload_at(workload, t) for t, _ in sets)])
        except InputError:
            return False

    def amend(
        self,
        workloads: Mapping[Ref, Workload],
        added: Mapping[Ref, Manifest],
        records: Mapping[Ref, Record],
        now: int,
        policy: Policy | None = None,
    ) -> Decision:
        """The decision holds only these workloads.

        A `policy` takes the place of all others. Raises InputError or PluginError.
        """
        if added:
            grown = replace(self._resolver.inputs, passive={**self._resolver.inputs.passive, **added})
            self._resolver = self._resolver.for_inputs(grown, releases=self._resolver.releases)
        state, resolver = self._state, self._resolver
        needed = {Ref("", ref.namespace, "Namespace", "") for ref in workloads}
        views = {view: state.fleet.names[target] for target, view in enumerate(state.variants.view_of) if view}
        for ref, workload in workloads.items():
            self.retract(ref)
            for target in (None, *views.values()) if ref.type != catalog.TENANT else ():
                edited = workload if target is None else resolver.workload_at(workload, target)
                needed |= resolver.graph(target).of_workload(edited, cluster_wide=True).found
        passive = {ref: resolver.inputs.passive[ref] for ref in sorted(needed) if ref in resolver.inputs.passive}
        inputs = replace(
            state.inputs,
            workloads=dict(workloads),
            passive=passive,
            records=dict(records),
            hooks={},
            reservations={},
            mailboxes={},
            reverted={},
            notices=[],
        )
        narrowed = resolver.for_inputs(inputs, selection=Selection([policy]) if policy else None)
        cycle = Cycle(state.narrowed(narrowed, now))
        self._infos |= cycle.infos
        self._linked |= cycle.linked
        self._selections.learn(cycle.selections)
        decision = cycle.decision()
        self.has_queue |= _has_queue(decision)
        return decision

    def retract(self, ref: Ref) -> None:
        self._settled.release(ref)
        release_all(info.pod_sets if (info := self._infos.pop(ref, None)) else ())
