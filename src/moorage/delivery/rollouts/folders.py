"""Stages for a rendered folder. It has no health to judge, so a person or a pipeline says how far a change may go."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from moorage.delivery.desired_objects import Baseline, Delivery
from moorage.delivery.rollouts.health import has_pods
from moorage.delivery.rollouts.revisions import UNSTAGED
from moorage.delivery.rollouts.running_copies import SHARES
from moorage.delivery.rollouts.waves import Candidate, Health, projected
from moorage.engine.decision import Decision
from moorage.engine.inputs.followers import FollowerGraph
from moorage.engine.result.assignments import Assignment
from moorage.engine.result.plan import Change, Wave
from moorage.manifests.shipments import Shipment, copy_of
from moorage.model.api.inputs import split_workloads
from moorage.model.api.rollout_specs import RolloutSpec
from moorage.model.core.errors import InputError, Problem, suggest
from moorage.model.core.objects import Json, Manifest, Ref, dig, natural, with_value
from moorage.model.core.releases import instance_of


def _rescaled(old: Json, new: Json, shipment: Shipment, counts: Collection[str]) -> Json:
    """The old copy with the new one's counts."""
    for pointer in (*counts, *dict(shipment.shares)):
        if dig(old, pointer.rpartition("/")[0]) is not None:
            old = with_value(old, pointer, dig(new, pointer))
    return old


class FolderRollouts:
    def __init__(self, decision: Decision, delivery: Delivery, baseline: Baseline) -> None:
        self._decision, self._delivery, self._baseline = decision, delivery, baseline
        self._counts: dict[Ref, list[str]] = {}
        for assignment in decision.assignments.values():
            for component in (component for component in assignment.workload.components if component.pointer):
                self._counts.setdefault(component.holder, []).append(component.pointer or "")
        # By cluster: the objects that are new there, or differ in more than their counts.
        self._changed: dict[str, set[Ref]] = {}
        for change in delivery.changes:
            if change.target in baseline and self._is_staged(change):
                self._changed.setdefault(change.target, set()).add(change.object)

    def _kept(self, change: Change) -> Json:
        ref, name = change.object, change.target
        old, new = self._baseline[name][ref].body, self._delivery.objects[name][ref]
        return _rescaled(old, new, self._delivery.sent[name][ref], self._counts.get(ref, ()))

    def _is_staged(self, change: Change) -> bool:
        ref, name = change.object, change.target
        if change.action == "delete" or ref.type in UNSTAGED or self._delivery.sent[name][ref].is_made:
            return False
        return change.action == "create" or self._kept(change) != self._delivery.objects[name][ref]

    def _uses(self, assignment: Assignment, cluster: str) -> set[Ref]:
        resolver, workload = self._decision.resolver, assignment.workload
        found = {workload.ref, *(member.ref for member in workload.members)}
        for release in resolver.releases.of_workload(workload.ref):
            found |= {*release.objects, *(hook.ref for hook in release.hooks)}
        return found | resolver.following(workload, assignment.policy, cluster).found

    def _changes_on(self, assignment: Assignment) -> list[str]:
        ref = assignment.workload.ref
        there = (name for name in assignment.counts if name in self._changed and ref in self._baseline[name])
        return [name for name in there if self._changed[name] & self._uses(assignment, name)]

    def waves(self) -> dict[Ref, list[Wave]]:
        found = ((ref, self._changes_on(a)) for ref, a in self._decision.assignments.items() if self._changed)
        return {ref: list(self._waves(self._decision.assignments[ref], names)) for ref, names in found if names}

    def _waves(self, assignment: Assignment, clusters: list[str]) -> Iterator[Wave]:
        spec, targets = assignment.policy.spec.rollout, self._decision.resolver.targets
        candidates = [
            Candidate(name, spec.stage_of(targets[name]), Health.READY, assignment.counts[name], frozenset([""]))
            if has_pods(assignment, name)
            else Candidate(name, spec.stage_of(targets[name]), Health.IDLE, 0, frozenset())
            for name in clusters
        ]
        for wave in projected(spec, candidates, (), set(), 0) if spec.is_staged else [candidates]:
            names, stage = sorted((found.name for found in wave), key=natural), wave[0].stage
            yield Wave(tuple(names), stage.name if spec.stages else "", stage.approval)

    def through(self, stage: str) -> Delivery:
        """The clusters of later stages keep their objects, and follow only in their counts. Raises InputError."""
        specs = {policy.ref: policy.spec.rollout for policy in self._decision.inputs.policies}
        reached = {ref: self._reached(spec, stage) for ref, spec in specs.items() if stage in _names(spec)}
        if not reached:
            remedy = suggest(stage, sorted({name for spec in specs.values() for name in _names(spec)}))
            remedy = remedy if any(spec.stages for spec in specs.values()) else "Give a policy rollout.stages."
            raise InputError([Problem("--through", 0, "", f'no policy has a stage "{stage}"', remedy)])
        anywhere = set[str]().union(*reached.values())
        delivery = replace(
            self._delivery, changes=[], objects=dict(self._delivery.objects), sent=dict(self._delivery.sent)
        )
        waiting: dict[str, set[Ref]] = {}
        for name in {change.target for change in self._delivery.changes} & delivery.objects.keys():
            waiting[name] = self._waiting_on(name, reached, anywhere)
            delivery.objects[name], delivery.sent[name] = dict(delivery.objects[name]), dict(delivery.sent[name])
        for change in self._delivery.changes:
            ref, name = change.object, change.target
            if ref in waiting.get(name, ()):
                old = self._baseline.get(name, {}).get(ref)
                body = self._kept(change) if change.action == "update" else old and old.body
                delivery.objects[name].pop(ref, None)
                delivery.objects[name] |= {ref: body} if body else {}
                if not old or body == old.body:
                    delivery.sent[name].pop(ref, None)
                    continue
            delivery.changes.append(change)
        return delivery

    def _reached(self, spec: RolloutSpec, stage: str) -> set[str]:
        passed = _names(spec)[: _names(spec).index(stage) + 1]
        return {
            name for name, target in self._decision.resolver.targets.items() if spec.stage_of(target).name in passed
        }

    def _waiting_on(self, cluster: str, reached: Mapping[Ref, set[str]], anywhere: set[str]) -> set[Ref]:
        """A policy without that stage changes only the clusters that another's stages have reached."""
        held, changed = self._baseline.get(cluster, {}), self._changed.get(cluster, set())
        waiting, arriving = set() if cluster in anywhere else set(changed), set[Ref]()
        staying = []
        for ref, assignment in self._decision.assignments.items():
            if cluster not in assignment.counts or cluster in reached.get(assignment.policy.ref, anywhere):
                continue
            if ref in held:
                waiting |= changed & self._uses(assignment, cluster)
                staying.append(ref)
            elif replaced := self._replaced_by(assignment, cluster):
                waiting |= {*replaced, *(changed & self._uses(assignment, cluster))}
                staying += replaced
            elif (self._changes_on(assignment) or self._leaves_an_old_copy(assignment)) and ref in self._delivery.sent[
                cluster
            ]:
                cause = f"{ref} would arrive on {cluster} with a change that has not reached that stage"
                raise InputError(
                    [Problem("--through", 0, "", cause, "Render the move and the change one after the other.")]
                )
            else:
                arriving |= self._uses(assignment, cluster) - held.keys()
        return (waiting - arriving) | self._still_needed(held, staying).difference(self._delivery.objects[cluster])

    def _replaced_by(self, assignment: Assignment, cluster: str) -> list[Ref]:
        """The workloads of its release that go from the cluster as it comes."""
        held, objects = self._baseline.get(cluster, {}), self._delivery.objects[cluster]
        name, namespace = instance_of(assignment.workload.manifest), assignment.workload.ref.namespace
        removed = (p.workload for p in self._decision.plan.placements if p.state == "Removed") if name else ()
        return [
            r
            for r in removed
            if r in held and r not in objects and (r.namespace, instance_of(held[r])) == (namespace, name)
        ]

    def _leaves_an_old_copy(self, assignment: Assignment) -> bool:
        manifest, decision = assignment.workload.manifest, self._decision
        for name in assignment.previous.keys() - assignment.counts.keys() - decision.resolver.missing:
            if old := self._baseline.get(name, {}).get(manifest.ref):
                new = copy_of(decision, Shipment(manifest), name)
                if _rescaled(old.body, new, Shipment(manifest), [*self._counts.get(manifest.ref, ()), *SHARES]) != new:
                    return True
        return False

    def _still_needed(self, held: Mapping[Ref, Manifest], staying: Collection[Ref]) -> set[Ref]:
        kinds = self._decision.inputs.kinds
        workloads, passive, _ = split_workloads(held, kinds)
        graph = FollowerGraph(passive, kinds)
        found = (graph.of_workload(workloads[ref], cluster_wide=True).found for ref in staying if ref in workloads)
        members = (member.ref for ref in staying if ref in workloads for member in workloads[ref].members)
        return set(members).union(*found)


def _names(spec: RolloutSpec) -> list[str]:
    return [stage.name for stage in spec.stages]
