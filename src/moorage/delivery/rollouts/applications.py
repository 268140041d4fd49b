"""Groups workloads into what has one history of revisions: a release, or a workload that is in none."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from moorage.delivery.rollouts.revisions import UNSTAGED, Item, Revision, RevisionStore
from moorage.engine.decision import Decision
from moorage.engine.inputs.releases import Release
from moorage.engine.result.assignments import Assignment
from moorage.manifests.shipments import is_paused
from moorage.model.api.rollout_states import RolloutState
from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.releases import instance_of

T = TypeVar("T")


@dataclass(eq=False)
class Application:
    """`workloads` are those that get copies now. The `held` ones stay as they are."""

    decision: Decision
    workloads: list[Assignment]
    held: list[Assignment]
    releases: list[Release]
    # All the fleet's workloads that have a Placement and no policy, and whether each is to be removed.
    absent: Mapping[Ref, bool]
    # Both are set by the tracker, before anything else reads them.
    state: RolloutState = field(init=False)
    # What the inputs describe.
    current: Revision = field(init=False)
    # Where it has no history yet: the clusters whose copies may be of an earlier revision, for all that is known.
    unseen: set[str] = field(default_factory=set)

    @cached_property
    def clusters(self) -> dict[str, list[Assignment]]:
        """Those on which some of it stays. A copy that only retires is never changed."""
        found: dict[str, list[Assignment]] = {}
        for assignment in self.workloads:
            for name in () if assignment.finished else assignment.counts:
                found.setdefault(name, []).append(assignment)
        return found

    @cached_property
    def present_on(self) -> set[str]:
        return {name for assignment in self.workloads for name in (*assignment.counts, *assignment.surplus)}

    def stored_state(self) -> RolloutState | None:
        """None if its workloads have no history, or none in common."""
        records = (assignment.record for assignment in self.workloads)
        states = [record.spec.rollout for record in records if record and record.spec.rollout]
        if len({state.origin for state in states}) != 1:
            return None
        return max(states, key=lambda state: state.serial)

    def replaced_state(self, store: RevisionStore) -> RolloutState | None:
        """That of a workload of its release which has left the inputs, as when the only one is given a new name."""
        names = {(release.namespace, release.name) for release in self.releases if release.name}
        for ref in self.absent if names else ():
            record = self.decision.inputs.records.get(ref)
            if record and record.spec.entries and (state := record.spec.rollout):
                stable = store.get(state.stable)
                items = (part.items[ref] for part in (stable, *stable.by_cluster.values()) if ref in part.items)
                if any((ref.namespace, instance_of(item.manifest)) in names for item in items):
                    return state
        return None

    def followers_of(self, assignment: Assignment) -> set[Ref]:
        """On any cluster that its policy selects, and with those of its release's hooks."""
        resolver, policy = self.decision.resolver, assignment.policy
        clusters: list[str | None] = [None]
        if resolver.inputs.overrides:
            clusters += {resolver.view_of(name): name for name in resolver.eligibility(policy).selected}.values()
        leaders = [assignment.workload, *(h.workload for r in self.releases for h in r.hooks if h.workload and h.runs)]
        return {ref for w in leaders for name in clusters for ref in resolver.following(w, policy, name).found}

    def revision(self, earlier: Callable[[], Revision]) -> Revision:
        """Of the inputs. What is on hold or set aside is not sent, and so is taken from the `earlier` revision."""
        resolver, revision = self.decision.resolver, Revision()
        passive, secrets = resolver.inputs.passive, set[Ref]()
        frozen = {ref for assignment in self.held for ref in self.followers_of(assignment)}
        common = [hook.manifest for release in self.releases for hook in release.hooks if hook.runs]
        common += [passive[ref] for release in self.releases for ref in release.objects]
        for assignment in self.workloads:
            workload, followers = assignment.workload, self.followers_of(assignment)
            manifests = {m.ref: m for m in (workload.manifest, *workload.members, *common)}
            manifests |= {ref: passive[ref] for ref in followers}
            named = (reference.ref for reference in workload.references)
            secrets.update(ref for ref in (*manifests, *named) if ref.type == catalog.SECRET)
            for ref, manifest in manifests.items():
                if ref.type in UNSTAGED or ref in revision.items:
                    continue
                is_follower = ref in passive or ref in resolver.inputs.hooks
                if not (ref in frozen or (is_follower and manifest.annotations and is_paused(manifest))):
                    revision.items[ref] = Item(manifest, resolver.rules_of(manifest), _counts(assignment, manifest))
                elif item := earlier().items.get(ref):
                    revision.items[ref] = item
            # One that is deleted while it is still named stays on the members, and a rollback will need it.
            missing = {ref for ref, _ in resolver.following(workload, assignment.policy, None).missing}
            revision.items |= {ref: earlier().items[ref] for ref in sorted(missing) if ref in earlier().items}
            revision.uses[workload.ref] = sorted((manifests.keys() | missing) & revision.items.keys())
            if assignment.policy.spec.rollout.restart_on_config_change:
                revision.restarting.append(workload.ref)
        if self.releases:
            self._carry_absent(revision, earlier())
        revision.secrets, revision.restarting = sorted(secrets), sorted(revision.restarting)
        return revision

    def _carry_absent(self, revision: Revision, earlier: Revision) -> None:
        """A workload that is held or orphaned runs on, so its absence is no change of the release."""
        for ref in earlier.uses.keys() - revision.uses.keys():
            record = self.decision.inputs.records.get(ref)
            if record and record.spec.entries and not self.absent.get(ref):
                revision.uses[ref] = earlier.uses[ref]
                revision.items = {used: earlier.items[used] for used in earlier.uses[ref]} | revision.items
                revision.restarting += [ref] if ref in earlier.restarting else []


def _counts(assignment: Assignment, manifest: Manifest) -> list[str]:
    return [c.pointer for c in assignment.workload.components if c.pointer and c.holder == manifest.ref]


def applications_of(decision: Decision) -> list[Application]:
    """Tenants and reserved workloads have no copies, and so no revisions."""
    releases = decision.resolver.releases
    sent = [a for a in decision.assignments.values() if not (a.for_shards or a.reserved)]
    placements = decision.plan.placements if decision.inputs.records else ()
    absent = {p.workload: p.state == "Removed" for p in placements if p.state in ("Removed", "Orphaned")}
    found = []
    for members in connected(sent, lambda assignment: releases.of_workload(assignment.workload.ref)):
        if workloads := [assignment for assignment in members if not assignment.paused]:
            held = [assignment for assignment in members if assignment.paused and assignment.previous]
            own = dict.fromkeys(r for assignment in members for r in releases.of_workload(assignment.workload.ref))
            found.append(Application(decision, workloads, held, list(own), absent))
    return found


def connected(things: Iterable[T], keys_of: Callable[[T], Iterable[object]]) -> list[list[T]]:
    """The groups of things that are linked by sharing a key, in the order in which they come."""
    things, first_with = list(things), dict[object, int]()
    parent = list(range(len(things)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for index, thing in enumerate(things):
        for key in keys_of(thing):
            parent[root(index)] = root(first_with.setdefault(key, index))
    groups: dict[int, list[T]] = {}
    for index, thing in enumerate(things):
        groups.setdefault(root(index), []).append(thing)
    return list(groups.values())
