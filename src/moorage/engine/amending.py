"""Deciding a few new or changed workloads on the ledger of an earlier plan, without making that plan again."""

from collections.abc import Mapping
from dataclasses import replace

from moorage.engine.decision import Decision
from moorage.engine.parts import release_all
from moorage.engine.planner import decide_more
from moorage.engine.selection import Selection
from moorage.model import annotations, catalog
from moorage.model.autoscalers import BOUNDS
from moorage.model.hooks import wave_of
from moorage.model.objects import Manifest, Ref
from moorage.model.policies import Policy
from moorage.model.records import Record
from moorage.model.releases import instance_of
from moorage.model.shapes import PORT
from moorage.model.workloads import Workload

# A new one of these changes the room, or the count, of workloads that are already placed.
_FAR_REACHING = (("", "ResourceQuota"), ("", "LimitRange"), ("node.k8s.io", "RuntimeClass"), catalog.CRD, *BOUNDS)


class Amender:
    """It uses up the decision's ledger. An amendment that is not carried out calls for a whole new plan."""

    def __init__(self, decision: Decision) -> None:
        self._scene, self._holdings = decision.scene, dict(decision.holdings)
        self._ordered = {ref.namespace for ref in self._scene.inputs.hooks}
        self._ordered |= {release.namespace for release in self._scene.releases if release.is_ordered}

    def can_add(self, manifest: Manifest) -> bool:
        inputs, passive = self._scene.inputs, manifest.ref
        if not self._stands_alone(manifest):
            return False
        is_member = any((m.group, m.kind) == passive.type for kind in inputs.kinds.values() for m in kind.members)
        return passive.type not in _FAR_REACHING and passive not in inputs.passive and not is_member

    def _stands_alone(self, manifest: Manifest) -> bool:
        """Whether it is part of no release, and no hook or sync wave nearby could make it one."""
        ref, old = manifest.ref, self._holdings.get(manifest.ref)
        if instance_of(manifest) or (old and instance_of(old.workload.manifest)) or wave_of(manifest):
            return False
        return ref.type == catalog.TENANT or ref.namespace not in self._ordered

    def can_amend(self, workload: Workload) -> bool:
        """Whether it stands alone, and leaves no follower behind."""
        policy, old = self._scene.selection.policy_of(workload.manifest), self._holdings.get(workload.ref)
        if not policy or policy.spec.claim or workload.kind.members or workload.is_daemon:
            return False
        if policy.spec.together in ("Namespace", "Policy") or not self._stands_alone(workload.manifest):
            return False
        if workload.ref.type == catalog.TENANT and self._scene.inputs.mailboxes:
            return False  # A pod's ConfigMap has all its tenants.
        mirrors = (r.spec.unit.workloads for r in self._scene.inputs.reservations.values() if r.spec.unit)
        if any(entry.matches(workload.manifest) for entries in mirrors for entry in entries):
            return False
        if not workload.manifest.annotations.keys().isdisjoint((annotations.CLAIM, annotations.RESERVED)):
            return False
        asked = {name for component in workload.components for name, _ in component.shape.requests}
        if any(name.startswith(PORT) for name in asked - self._scene.ledger.row_of.keys()):
            return False  # Others' use of that port was not charged.
        if old is None:
            return workload.ref not in self._scene.inputs.records and workload.ref not in self._scene.inputs.workloads
        if old.record and old.record.spec.autoscaled and not old.has_hpa:
            return False  # Whether its count is a person's is for a whole plan to tell.
        before = old.workload
        return (
            (old.rules.policy.ref, old.paused, before.references) == (policy.ref, "", workload.references)
            and [c.labels for c in before.components] == [c.labels for c in workload.components]
            and not before.manifest.annotations.keys() & {annotations.CLAIM, annotations.RESERVED}
        )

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
        scene = self._scene
        scene.add_passive(added)
        scene.variants.forget(workloads)
        needed = {Ref("", ref.namespace, "Namespace", "") for ref in workloads}
        views = {view: target for target, view in enumerate(scene.variants.view_of) if view}
        for ref, workload in workloads.items():
            release_all(old.parts if (old := self._holdings.get(ref)) else ())
            for target in (None, *views.values()):
                edited = workload if target is None else scene.variants.workload_at(workload, target)
                needed |= scene.graph(target).of_workload(edited, cluster_wide=True).found
        passive = {ref: scene.inputs.passive[ref] for ref in sorted(needed) if ref in scene.inputs.passive}
        inputs = replace(
            scene.inputs,
            workloads=dict(workloads),
            passive=passive,
            records=dict(records),
            hooks={},
            reservations={},
            mailboxes={},
            notices=[],
        )
        narrowed = scene.narrowed(inputs, now)
        narrowed.selection = Selection([policy]) if policy else narrowed.selection
        decision = decide_more(narrowed)
        self._holdings |= decision.holdings
        return decision

    def retract(self, ref: Ref) -> None:
        release_all(holding.parts if (holding := self._holdings.pop(ref, None)) else ())
