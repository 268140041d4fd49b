"""Decides whether to delete each object that a cluster holds and the plan does not send. In doubt, it stays."""

from collections.abc import Collection, Container, Iterable, Mapping
from enum import Enum
from functools import cached_property

from moorage.delivery.copies import Kind
from moorage.delivery.hook_progress import PROGRESS, is_progress
from moorage.engine.decision import Decision
from moorage.engine.inputs.followers import FollowerGraph
from moorage.engine.result.plan import Placement
from moorage.manifests.expiry import RIGHTS
from moorage.manifests.placeholders import FIXTURES
from moorage.manifests.pool_config_maps import KEY
from moorage.manifests.shipments import Shipment
from moorage.model.api.inputs import Kinds, split_workloads
from moorage.model.api.reservations import NAMESPACE, OWNER
from moorage.model.api.shard_pools import POOL
from moorage.model.core import annotations, catalog
from moorage.model.core.objects import GROUP, Manifest, Ref
from moorage.model.core.releases import instance_of
from moorage.model.followers.webhooks import services_called
from moorage.model.workloads.hooks import is_hook
from moorage.model.workloads.passive import pod_selector_of
from moorage.model.workloads.workload import Workload

# Kinds that name nothing.
_LEAVES = (catalog.SECRET, ("", "ConfigMap"))


class Fate(Enum):
    DELETE = "the plan takes it away"
    KEEP = "something that stays still needs it"
    LEFTOVER = "nothing says that it should go: only --prune deletes it"
    PRECIOUS = "deleting it could delete data: only --delete does"


class PruneCandidates:
    """One cluster's objects as they were last delivered, read against the plan."""

    def __init__(
        self, decision: Decision, placements: Mapping[Ref, Placement], target: str, held: Mapping[Ref, Manifest]
    ) -> None:
        self.decision, self.resolver, self.target, self.held = decision, decision.resolver, target, held
        # Whether the inputs or some Placement name the cluster.
        self.is_named = target in self.resolver.targets
        self.placements = placements

    @cached_property
    def _split(self) -> tuple[dict[Ref, Workload], dict[Ref, Manifest], object]:
        return split_workloads(self.held, self.resolver.inputs.kinds)

    @property
    def workloads(self) -> dict[Ref, Workload]:
        return self._split[0]

    @property
    def passive(self) -> dict[Ref, Manifest]:
        return self._split[1]

    @cached_property
    def _graph(self) -> FollowerGraph:
        return FollowerGraph(self.passive, self.resolver.inputs.kinds)

    def _with_followers(self, refs: Collection[Ref]) -> set[Ref]:
        found = set(refs)
        for ref in refs:
            if workload := self.workloads.get(ref):
                found |= {member.ref for member in workload.members}
                found |= self._graph.of_workload(workload, cluster_wide=True).found
        return found

    def _stays(self, ref: Ref) -> bool:
        placement = self.placements.get(ref)
        return placement is None or self.target in placement.targets or self.target in placement.retiring

    @cached_property
    def frozen(self) -> set[Ref]:
        """Held workloads and their followers, shared ones too."""
        on_hold = (ref for ref in self.held if ref in self.placements and self.placements[ref].state == "Held")
        return self._with_followers([*on_hold, *(self.decision.options.held & self.held.keys())])

    @cached_property
    def _awaited(self) -> set[Ref]:
        """Workloads that were evicted from here and may come back, with all that came with them."""
        resolver, found = self.resolver, set[Ref]()
        for ref, placement in self.placements.items():
            if self.target in placement.preempted and placement.unplaced and ref in self.decision.assignments:
                assignment = self.decision.assignments[ref]
                found |= {ref, *resolver.following(assignment.workload, assignment.policy, self.target).found}
                for release in resolver.releases.of_workload(ref):
                    found |= {*release.objects, *(hook.ref for hook in release.hooks)}
                selected = (other for other in self.passive.keys() & resolver.inputs.passive.keys())
                found |= {
                    other
                    for other in selected
                    if resolver.selection.policy_of(resolver.inputs.passive[other]) is assignment.policy
                }
        return found

    @cached_property
    def _with_missing_copies(self) -> set[str]:
        """The namespaces of workloads that are recorded here, and that neither the inputs nor the cluster show.

        Nothing tells which followers are theirs.
        """
        records = self.resolver.inputs.records
        return {
            ref.namespace
            for ref, placement in self.placements.items()
            if placement.state == "Orphaned" and placement.targets.get(self.target) and ref not in self.held
            if ref.group != GROUP and not (records[ref].spec.finished or records[ref].spec.reserved)
        }

    def fates(
        self, sent: Mapping[Ref, Shipment], *, named: Collection[Ref], unlisted: Collection[Kind] = ()
    ) -> dict[Ref, Fate]:
        """For each object that is here and is not `sent`. `named` are those that the user asked to delete."""
        unsent = [ref for ref in self.held if ref not in sent]
        fates = {ref: self._placeholder_fate(ref) for ref in unsent if ref.namespace == NAMESPACE or ref in FIXTURES}
        fates |= {ref: self._mailbox_fate(self.held[ref].labels[POOL]) for ref in unsent if self._is_mailbox(ref)}
        fates |= {
            ref: Fate.KEEP if unlisted else self._progress_fate(self.held[ref])
            for ref in unsent
            if is_progress(self.held[ref])
        }
        unsent = [ref for ref in unsent if ref not in fates]
        if all(ref.type == catalog.NAMESPACE and ref not in named for ref in unsent):
            return fates | dict.fromkeys(unsent, Fate.PRECIOUS)
        owner_of = {m.ref: ref for ref, w in self.workloads.items() for m in w.members}
        options = self.decision.options
        is_unknown = not self.is_named or self.target in self.resolver.missing
        # Copies that stay unchanged need the followers that they came with, whatever the inputs say now.
        unchanged = [r for r in self.held if (r in self.workloads or r in self.placements) and self._stays(r)]
        unchanged = [ref for ref in unchanged if (ref not in sent or sent[ref].standing) and ref.namespace != NAMESPACE]
        spared = [
            ref for ref in unsent if ref in self.workloads and ref not in named and catalog.is_precious(self.held[ref])
        ]
        needed = self._with_followers(unchanged) | (self._with_followers(spared) - set(spared))
        needed |= {
            ref
            for ref in self._awaited & self.held.keys()
            if ref not in self.placements and not services_called(self.held[ref])
        }
        ever_led = self._with_followers(self.workloads)
        still_led = self._still_led(sent)
        for ref in unsent:
            owner, is_marked = owner_of.get(ref, ref), annotations.RETIRING in self.held[ref].annotations
            if ref in needed or options.grow_only or (ref.kind, ref.name) == ("ServiceAccount", "default"):
                fate = Fate.KEEP
            elif owner in self.placements and self.is_named:
                fate = Fate.LEFTOVER if self._stays(owner) else Fate.DELETE
            elif is_unknown and self.target not in options.drain and unchanged:
                fate = Fate.KEEP
            elif self.is_named and (called := self._webhook_fate(self.held[ref], sent)):
                fate = called
            elif is_hook(self.held[ref]) and any(self._is_of_one_release(ref, other) for other in unchanged):
                fate = Fate.KEEP
            elif (
                ref.namespace in self._with_missing_copies
                or not self.is_named
                or (ref in still_led and (ref in self.resolver.inputs.passive or not is_marked))
            ):
                fate = Fate.LEFTOVER
            else:
                was_led = ref in ever_led or is_marked or annotations.FOLLOWER in self.held[ref].annotations
                has_left = self._release_has_left(ref) or self._policy_has_left(ref, unchanged)
                fate = Fate.DELETE if was_led or has_left else Fate.LEFTOVER
            if fate is not Fate.KEEP and catalog.is_precious(self.held[ref]):
                fate = Fate.DELETE if ref in named else Fate.PRECIOUS
            fates[ref] = Fate.DELETE if fate is Fate.LEFTOVER and (options.prune or ref in options.deleted) else fate
            if owner not in self.placements and unlisted and self._may_be_needed_by(ref, unlisted):
                fates[ref] = Fate.KEEP
            if ref in options.deleted and ref.group == catalog.RBAC:
                fates[ref] = Fate.DELETE  # Access ends when it is revoked, whatever is held.
        return fates

    def _may_be_needed_by(self, ref: Ref, unlisted: Collection[Kind]) -> bool:
        """Nearly anything may lead to a follower. One that was deleted on purpose stays only for a workload."""
        kinds = self.resolver.inputs.kinds
        if all(kind in _LEAVES for kind in unlisted):
            return False
        return ref not in self.decision.options.deleted or any(
            kind in kinds and kinds[kind].components for kind in unlisted
        )

    def backends(self, service: Ref) -> list[Ref]:
        """The workloads here whose pods a Service here selects."""
        selector = pod_selector_of(self.passive[service]) if service in self.passive else None
        return [
            ref
            for ref, workload in self.workloads.items()
            if selector and ref.namespace == service.namespace
            if any(selector.matches(component.labels) for component in workload.components)
        ]

    def _webhook_fate(self, manifest: Manifest, sent: Mapping[Ref, Shipment]) -> Fate | None:
        """One that outlived the pods of its Service would break the cluster's API. None for any other object."""
        services, inputs = services_called(manifest), self.resolver.inputs
        if not services or annotations.switch(inputs.passive.get(manifest.ref, manifest), annotations.FOLLOW) is False:
            return None
        for service in services:
            backends = self.backends(service)
            if backends and not any(map(self._keeps_pods, backends)):
                return Fate.DELETE
            if service not in self.held and service not in sent and {service, manifest.ref} <= inputs.passive.keys():
                return Fate.DELETE
        stands = (ref not in sent or sent[ref].standing for service in services for ref in self.backends(service))
        return Fate.KEEP if any(stands) else None

    def _keeps_pods(self, ref: Ref) -> bool:
        placement, assignment = self.placements.get(ref), self.decision.assignments.get(ref)
        if placement is None or (assignment and assignment.autoscaler and self._stays(ref)):
            return True
        return bool(placement.targets.get(self.target) or placement.retiring.get(self.target))

    def _is_of_one_release(self, ref: Ref, workload: Ref) -> bool:
        name = instance_of(self.held[ref])
        return name == instance_of(self.held[workload]) if name else ref.namespace in ("", workload.namespace)

    def _progress_fate(self, manifest: Manifest) -> Fate:
        """The note of which hooks have run stays as long as any of its release does."""
        namespace, name = manifest.ref.namespace, manifest.labels[PROGRESS]
        workloads = [
            ref for ref in self.workloads if ref.namespace == namespace and name in ("", instance_of(self.held[ref]))
        ]
        for release in self.resolver.releases:
            workloads += release.workloads if (release.namespace, release.name) == (namespace, name) else ()
        is_needed = (
            any(self._stays(ref) or ref in self._awaited for ref in workloads) or namespace in self._with_missing_copies
        )
        return Fate.KEEP if self.decision.options.grow_only or is_needed else Fate.DELETE

    def _release_has_left(self, ref: Ref) -> bool:
        """An object that came with its release leaves with the last of that release's workloads."""
        inputs, releases = self.resolver.inputs, self.resolver.releases
        if ref in inputs.hooks:
            found = [release for release in releases if inputs.hooks[ref] in release.hooks]
        else:
            found = releases.labelled(inputs.passive[ref]) if ref in inputs.passive else []
        workloads = {workload: policy for release in found for workload, policy in release.workloads.items()}
        if not workloads or any(map(self._stays, workloads)):
            return False
        return any(w in self.held or self.target in self.resolver.eligibility(p).evicts for w, p in workloads.items())

    def _placeholder_fate(self, ref: Ref) -> Fate:
        """Reserved pods do no work, so they go unless something says that they stay."""
        owner = self.held[ref].labels.get(OWNER, "")
        is_left_alone = owner in self._left_alone or (owner, self.target) in self.decision.warming
        is_unknown = not self.is_named and self.target not in self.decision.options.drain
        return (
            Fate.KEEP
            if ref in FIXTURES or ref in RIGHTS or is_left_alone or is_unknown or self.decision.options.grow_only
            else Fate.DELETE
        )

    def _is_mailbox(self, ref: Ref) -> bool:
        held = self.held[ref]
        return ref.kind == "ConfigMap" and POOL in held.labels and list(held.body.get("data") or ()) == [KEY]

    def _mailbox_fate(self, pool: str) -> Fate:
        """Only a pool that was read can say that one of its pods is gone."""
        inputs, options = self.resolver.inputs, self.decision.options
        is_read = any(target.labels.get(POOL) == pool and target.name in inputs.mailboxes for target in inputs.targets)
        return Fate.KEEP if options.grow_only else Fate.DELETE if is_read or options.prune else Fate.LEFTOVER

    @cached_property
    def _left_alone(self) -> set[str]:
        return {ref.digest for ref, placement in self.placements.items() if placement.state in ("Orphaned", "Held")}

    def _still_led(self, sent: Mapping[Ref, Shipment]) -> set[Ref]:
        """What the workloads that are sent would lead if nothing had been left out of the inputs."""
        inputs, resolver = self.resolver.inputs, self.resolver
        if not self.is_named or not self.passive:
            return set()
        objects = self.passive | {
            ref: resolver.object_at(s.manifest, self.target) for ref, s in sent.items() if ref in inputs.passive
        }
        graph, found = FollowerGraph(objects, inputs.kinds), set[Ref]()
        for ref in sent:
            if workload := inputs.workloads.get(ref):
                found |= graph.of_workload(resolver.workload_at(workload, self.target), cluster_wide=True).found
            elif ref in objects and not sent[ref].is_follower:
                found |= graph.of_object(ref, cluster_wide=True).found
        return found

    def _policy_has_left(self, ref: Ref, unchanged: Collection[Ref]) -> bool:
        """An object that came with its policy's workloads leaves with the last of them."""
        manifest = self.resolver.inputs.passive.get(ref)
        policy = self.resolver.selection.policy_of(manifest) if manifest else None
        if policy is None or any(r not in self.placements or self.placements[r].policy is None for r in unchanged):
            return False
        return policy.ref not in self._policies[True] and (
            policy.ref in self._policies[False] or self.target in self.resolver.eligibility(policy).evicts
        )

    @cached_property
    def _policies(self) -> dict[bool, set[Ref | None]]:
        """The policies with a workload that stays here, and those with one that leaves."""
        found: dict[bool, set[Ref | None]] = {True: set(), False: set()}
        for ref, placement in self.placements.items():
            if self._stays(ref) or ref in self.held:
                found[self._stays(ref)].add(placement.policy)
        return found


def precious_among(held: Iterable[Mapping[Ref, Manifest]]) -> frozenset[Ref]:
    return frozenset(ref for objects in held for ref, manifest in objects.items() if catalog.is_precious(manifest))


def users_of(
    held: Mapping[Ref, Manifest], pods: Mapping[Ref, Manifest], staying: Container[Ref], kinds: Kinds
) -> dict[Ref, Manifest]:
    """For each held object that some pod or held workload still needs, one that does, and a lasting one if any.

    What is on its way out keeps all its followers, and so does an old pod. What stays needs only what it names.
    """
    workloads, passive, _ = split_workloads({**held, **pods}, kinds)
    graph, leaving, lasting = FollowerGraph(passive, kinds), dict[Ref, Manifest](), dict[Ref, Manifest]()
    current: set[Ref] = set()
    for ref, workload in sorted(workloads.items(), key=lambda item: item[0] in pods):
        if workload.finished and ref in pods:
            continue
        followers = graph.of_workload(workload, cluster_wide=True).found
        if "deletionTimestamp" in workload.manifest.body["metadata"] or (ref in held and ref not in staying):
            leaving |= dict.fromkeys(followers, workload.manifest)
            continue
        current |= followers if ref in held else set()
        needed = graph.named_by(workload).found | (followers - current)
        lasting |= {found: workload.manifest for found in needed if found not in lasting}
    return leaving | lasting
