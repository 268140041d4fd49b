"""Lists the objects that go to each target: workloads, their followers, and what else policies select."""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from moorage.engine.decision import Decision
from moorage.engine.inputs.releases import Release
from moorage.engine.result.assignments import Assignment, Replicas, summed
from moorage.manifests.cleaning import filled_in, portable, without
from moorage.manifests.config_stamps import config_stamps
from moorage.manifests.placeholders import FIXTURES, Placeholders
from moorage.manifests.pool_config_maps import mailboxes_of
from moorage.manifests.reserved_pods import is_reserved, placeholders_of
from moorage.manifests.shares import (
    Shares,
    bounds,
    budget,
    completions,
    keeping_completions,
    under_ceiling,
    with_shares,
)
from moorage.model.api.policies import Policy
from moorage.model.core import annotations, catalog
from moorage.model.core.objects import Json, Manifest, Origin, Ref, dig, with_value
from moorage.model.followers.webhooks import CLIENT_CONFIGS, services_called
from moorage.model.workloads.hooks import Hook


class Shipment(NamedTuple):
    """An object as it was written, and the counts to write into its copy, by JSON Pointer.

    If an HPA owns the first count, the object is `autoscaled`. `shares` are values that are divided with a workload.
    A `standing` object stays as the target has it. A `tentative` one is not sent to a target that lacks it.
    """

    manifest: Manifest
    counts: tuple[tuple[str, int], ...] = ()
    autoscaled: bool = False
    shares: Shares = ()
    # For an autoscaler: the most replicas that a FleetQuota lets it run here, whatever an override says.
    ceiling: int | None = None
    standing: bool = False
    tentative: bool = False
    is_follower: bool = False
    # A count that others may set on a live cluster, with the plan's value for it.
    free_count: tuple[str, int] | None = None
    # Moorage has made it for this target, to keep the room of `owner` warm. No override applies.
    is_made: bool = False
    owner: Ref | None = None
    # On a live cluster: the Job that owns it, or that it is, and that Job's deadline.
    expiry: tuple[Ref, int] | None = None
    hook: Hook | None = None
    # Digests of its ConfigMaps for its pod templates, by JSON Pointer, if its policy asks for them.
    stamps: tuple[tuple[str, str], ...] = ()


Shipments = dict[str, dict[Ref, Shipment]]


def copy_of(decision: Decision, shipment: Shipment, target: str, there: Manifest | None = None) -> Json:
    """`there` is what the target has of it. Raises InputError if an override does not apply."""
    manifest, resolver = shipment.manifest, decision.resolver
    if shipment.is_made:
        return manifest.body
    edited = resolver.object_at(manifest, target)
    body, unwritten = portable(edited), filled_in(edited)
    if unwritten or shipment.shares:
        overridden = resolver.overridden(manifest, target, [*filled_in(manifest), *dict(shipment.shares)])
        if unwritten and edited is not manifest:  # An override may also have added a field, or moved one.
            before = [dig(manifest.body, pointer) for pointer in filled_in(manifest) if pointer not in overridden]
            unwritten = [pointer for pointer in unwritten if dig(edited.body, pointer) in before]
        shared = tuple(share for share in shipment.shares if share[0] not in overridden)
        body = keeping_completions(with_shares(without(body, *unwritten), shared, manifest.ref.type), shared, there)
    if shipment.ceiling is not None:
        body = under_ceiling(body, shipment.ceiling, manifest.ref.type)
    for index, (pointer, count) in enumerate(shipment.counts):
        body = with_value(body, pointer, None if shipment.autoscaled and not index else count)
    for pointer, digest in shipment.stamps:
        body = with_value(body, pointer, digest)
    return body


def shipments_of(
    decision: Decision,
    *,
    recorded: bool = False,
    is_live: bool = False,
    present: Mapping[str, Container[Ref]] | None = None,
    only: Set[str] | None = None,
) -> Shipments:
    """With `recorded`, what the records imply instead of what the plan decided. `present` is what targets hold.

    With `only`, the result holds only for those targets.
    """
    shipper = _Shipper(decision, present or {}, only)
    for assignment in decision.assignments.values():
        shipper.add_workload(assignment, recorded=recorded or bool(assignment.paused))
    shipper.add_budgets()
    shipper.add_hooks(is_live=is_live)
    shipper.add_selected()
    shipper.add_webhooks()
    shipper.add_namespaces()
    for name in decision.inputs.hubs:
        shipper.shipments.pop(name, None)
    for target, placeholders in placeholders_of(decision, recorded=recorded):
        shipper.add_placeholders(target, placeholders, is_live=is_live)
    for target, mailbox in mailboxes_of(decision):
        shipper.shipments.setdefault(target, {})[mailbox.ref] = Shipment(mailbox, is_made=True)
    return shipper.shipments


class _Shipper:
    def __init__(self, decision: Decision, present: Mapping[str, Container[Ref]], only: Set[str] | None) -> None:
        self.only, self.is_for_all = decision.resolver.targets.keys() if only is None else only, only is None
        self.decision, self.resolver, self.present = decision, decision.resolver, present
        self.passive = decision.inputs.passive
        self.unknown = decision.resolver.missing
        self.shipments: Shipments = {}
        self.led: dict[Ref, set[Ref]] = {}
        # By policy, and by workload: the targets that have a copy. Then those on which it stays, and is not paused.
        self.presence: dict[Ref, set[str]] = {}
        self.running: dict[Ref, Replicas] = {}
        self.active: dict[Ref, Replicas] = {}
        self.budgets: dict[Ref, dict[Assignment, Replicas]] = {}

    def add_workload(self, assignment: Assignment, *, recorded: bool) -> None:
        resolver, workload, policy = self.resolver, assignment.workload, assignment.policy
        staying, counts, running = _counts(self.decision, assignment, recorded=recorded)
        divided = assignment.is_divided
        led = self.led.setdefault(policy.ref, set())
        led.add(_namespace_ref(workload.ref.namespace))
        if self.passive:
            led |= resolver.following(workload, policy, None).found
        if is_reserved(assignment, recorded=recorded):
            return
        targets = list(running) if self.is_for_all else [target for target in self.only if target in running]
        if running and not assignment.for_shards:
            self.presence.setdefault(policy.ref, set()).update(targets)
            self.running[workload.ref] = running
            self.active[workload.ref] = {} if assignment.paused else staying
        # Most targets get the same few copies, unless something beside the count tells them apart.
        is_alike = len(counts) == 1 and not assignment.foreign_hpa and not (divided and workload.ref.group == "batch")
        made: dict[object, dict[Ref, Shipment]] = {}
        stands, view_of = bool(assignment.paused) or assignment.finished, resolver.view_of
        for target in targets:
            replicas = running[target]
            here = self.shipments.setdefault(target, {})
            standing = stands or target not in staying or target in self.unknown
            if (key := (replicas, standing, view_of(target)) if is_alike else target) not in made:
                made[key] = dict(self._own(assignment, counts, target, divided=divided, standing=standing))
            here.update(made[key])
            if divided and not is_alike and not standing:
                here[workload.ref] = here[workload.ref]._replace(shares=completions(assignment, staying, target))
            if assignment.for_shards:
                continue
            # A copy that stands keeps the followers that it has. It must not get those of a change that is on hold.
            if self.passive and not (standing and workload.ref in self.present.get(target, ())):
                followers = resolver.following(workload, policy, target).found
                led |= followers
                self._add_all(followers, target, as_followers=True)
                scaler = assignment.autoscaler.manifest if divided and assignment.autoscaler else None
                if scaler and scaler.ref in followers:
                    shrinks_later = running[target] > staying.get(target, 0)
                    shares = bounds(scaler, running if standing else staying, target)
                    shipment = here[scaler.ref]
                    here[scaler.ref] = shipment._replace(shares=shares, standing=shipment.standing or shrinks_later)
                capped = assignment.autoscaler if target in assignment.ceilings else None
                if capped and capped.manifest and (ref := capped.manifest.ref) in here:
                    here[ref] = here[ref]._replace(ceiling=max(assignment.ceilings[target], replicas))
                for ref in followers if assignment.policy.spec.divide != "Duplicate" and not workload.is_daemon else ():
                    if ref.type == catalog.PDB and resolver.selects(ref, workload):
                        self.budgets.setdefault(ref, {})[assignment] = staying

    def add_budgets(self) -> None:
        for ref, selected in self.budgets.items():
            for target in summed(selected.values()).keys() & self.only:
                if shipment := self.shipments[target].get(ref):
                    shares = budget(shipment.manifest, list(selected.items()), target)
                    self.shipments[target][ref] = shipment._replace(shares=shares)

    def _targets_of(self, release: Release) -> dict[str, bool]:
        """For each target that has some of it: whether it only stands there."""
        active = summed(self.active.get(ref, {}) for ref in release.workloads).keys() - self.unknown
        running = summed(self.running.get(ref, {}) for ref in release.workloads)
        return {target: target not in active for target in running if target in self.only}

    def add_hooks(self, *, is_live: bool) -> None:
        """Argo CD runs its hooks for deletions and failures itself, so a folder gets those too."""
        for release in self.resolver.releases if self.resolver.inputs.hooks else ():
            policy = min(release.policies.values(), key=lambda policy: policy.ref)
            for target, stands in self._targets_of(release).items():
                for hook in (hook for hook in release.hooks if hook.runs or not is_live):
                    paused = stands or is_paused(hook.manifest)
                    self.shipments[target][hook.ref] = Shipment(
                        hook.manifest, standing=paused, tentative=paused, hook=hook
                    )
                    if hook.workload and not paused:
                        followers = self.resolver.following(hook.workload, policy, target).found
                        self._add_all(followers, target, as_followers=True)

    def add_webhooks(self) -> None:
        """What calls a Service goes only where that Service has pods, and under a cluster-wide policy follows it."""
        for ref, manifest in self.passive.items():
            services = services_called(manifest) if ref.type in CLIENT_CONFIGS else set()
            if not services or annotations.switch(manifest, annotations.FOLLOW) is False:
                continue
            backends = [backends_of(self.decision, service) for service in services]
            policies = [assignment.policy for found in backends for assignment in found]
            follows = ref.type != catalog.CRD and any(not p.ref.namespace and p.spec.followers for p in policies)
            selecting = self.resolver.selection.policy_of(manifest)
            for target, here in self.shipments.items():
                if not (
                    all(service in here for service in services) and all(self._serves(b, target) for b in backends)
                ):
                    here.pop(ref, None)
                    definition_of = self.resolver.graph(None).definition_of
                    for resource in [r for r in here if r in self.passive and definition_of(r) == ref]:
                        del here[resource]
                elif follows or (selecting and target in self.resolver.eligibility(selecting).selected):
                    self._add_all([ref], target)

    def _serves(self, backends: Sequence[Assignment], target: str) -> bool:
        counts = ((assignment, self.running.get(assignment.workload.ref, {}).get(target)) for assignment in backends)
        return not backends or any(count or (count == 0 and assignment.autoscaler) for assignment, count in counts)

    def add_placeholders(self, target: str, placeholders: Placeholders, *, is_live: bool) -> None:
        here, assignment = self.shipments.setdefault(target, {}), self.decision.assignments.get(placeholders.owner)
        standing = bool(target in self.unknown or (assignment and assignment.paused))
        objects = placeholders.live_objects() if is_live else placeholders.rendered_objects(self.decision.options.now)
        for manifest, expiry in objects:
            here[manifest.ref] = Shipment(
                manifest, standing=standing, is_made=True, owner=placeholders.owner, expiry=expiry
            )
            here |= {ref: Shipment(fixture, standing=True, is_made=True) for ref, fixture in FIXTURES.items()}

    def _own(
        self, assignment: Assignment, counts: Mapping[str, Replicas], target: str, *, divided: bool, standing: bool
    ) -> Iterator[tuple[Ref, Shipment]]:
        workload = assignment.workload
        components = self.resolver.workload_at(workload, target).components
        pointer = components[0].pointer
        autoscaled = bool(pointer) and (
            assignment.has_hpa or (assignment.foreign_hpa and target in assignment.autoscaled)
        )
        is_free = assignment.autoscaler is not None or workload.leaves_count
        # An earlier revision may have a component that the plan has not counted. That keeps its own count.
        first = counts.get(components[0].name)
        free_count = (pointer, first.get(target, 0)) if pointer and is_free and first is not None else None
        for manifest in (workload.manifest, *workload.members):
            edits = tuple(
                (component.pointer, count)
                for component in components
                if component.pointer and component.holder == manifest.ref and component.name in counts
                if (count := counts[component.name].get(target, 0)) != component.replicas
                or divided
                or autoscaled
                or isinstance(dig(manifest.body, component.pointer), str)
            )
            shipment = Shipment(
                manifest, edits, standing=standing, tentative=assignment.finished and not assignment.record
            )
            if assignment.policy.spec.rollout.restart_on_config_change:
                shipment = shipment._replace(stamps=config_stamps(self.resolver, assignment, manifest, target))
            if manifest.ref == components[0].holder and free_count:
                shipment = shipment._replace(autoscaled=autoscaled, free_count=free_count)
            yield manifest.ref, shipment

    def _add_all(
        self, refs: Iterable[Ref], target: str, *, tentative: bool = False, as_followers: bool = False
    ) -> None:
        here = self.shipments.setdefault(target, {})
        for ref in refs:
            if ref not in here or here[ref].tentative:
                manifest = self.passive[ref]
                paused = is_paused(manifest)
                here[ref] = Shipment(
                    manifest, standing=paused or tentative, tentative=paused or tentative, is_follower=as_followers
                )

    def add_selected(self) -> None:
        """Selected objects that no workload of their policy leads go with their release, or else with that policy."""
        carried: dict[tuple[Ref, tuple[Release, ...]], tuple[Policy, list[Ref]]] = {}
        for ref, manifest in self.passive.items():
            if policy := self.resolver.selection.policy_of(manifest):
                opted_out = annotations.switch(manifest, annotations.FOLLOW) is False
                if policy.spec.broadcast or not (opted_out or ref in self.led.get(policy.ref, ())):
                    releases = tuple(r for r in self.resolver.releases.labelled(manifest) if policy.ref in r.policies)
                    carried.setdefault((policy.ref, releases), (policy, []))[1].append(ref)
        for (_, releases), (policy, refs) in carried.items():
            rules = self.resolver.eligibility(policy)
            targets = dict.fromkeys(self.presence.get(policy.ref, ()), False)
            if releases:
                targets = {t: False for release in releases for t in self._targets_of(release) if t in targets}
            for target in sorted(rules.selected) if policy.spec.broadcast else ():
                if target not in rules.evicts:
                    targets.setdefault(target, target not in rules.reachable)
            needed: dict[Hashable, set[Ref]] = {}
            for target, tentative in (item for item in targets.items() if item[0] in self.only):
                if (view := self.resolver.view_of(target)) not in needed:
                    graph, wide = self.resolver.graph(target), not policy.ref.namespace
                    named = (graph.of_object(ref, cluster_wide=wide).found for ref in refs if policy.spec.followers)
                    needed[view] = set(refs).union(*named)
                self._add_all(needed[view], target, tentative=tentative)

    def add_namespaces(self) -> None:
        for target, here in self.shipments.items():
            names = {ref.namespace for ref, shipment in here.items() if ref.namespace and not shipment.tentative}
            for ref in map(_namespace_ref, () if self.resolver.is_shard(target) else names):
                if ref in self.passive:
                    if annotations.switch(self.passive[ref], annotations.FOLLOW) is not False:
                        self._add_all([ref], target)
                elif ref.name not in catalog.BUILT_IN_NAMESPACES:
                    body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ref.name}}
                    here[ref] = Shipment(Manifest(ref, body, Origin("")), standing=True)


def _counts(
    decision: Decision, assignment: Assignment, *, recorded: bool
) -> tuple[Replicas, dict[str, Replicas], Replicas]:
    """The replicas that stay, and those that run for now: by component, and in all."""
    first = assignment.pod_sets[0]
    if len(assignment.pod_sets) == 1 and not (recorded or decision.retiring(assignment, first)):
        return first.counts, {first.name: first.counts}, first.counts
    staying = summed(pod_set.previous if recorded else pod_set.counts for pod_set in assignment.pod_sets)
    counts: dict[str, Replicas] = {
        pods.name: summed(
            [pods.previous, pods.was_retiring] if recorded else [pods.counts, decision.retiring(assignment, pods)]
        )
        for pods in assignment.pod_sets
    }
    return staying, counts, summed(counts.values())


def is_paused(manifest: Manifest) -> bool:
    return any(annotations.switch(manifest, key) for key in (annotations.HOLD, annotations.DRY_RUN))


def backends_of(decision: Decision, service: Ref) -> list[Assignment]:
    """The placed workloads whose pods a Service selects."""
    if service not in decision.inputs.passive:
        return []
    nearby = (assignment for ref, assignment in decision.assignments.items() if ref.namespace == service.namespace)
    return [assignment for assignment in nearby if decision.resolver.selects(service, assignment.workload)]


def _namespace_ref(name: str) -> Ref:
    return Ref("", name, "Namespace", "")
