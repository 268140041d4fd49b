"""Builds a `WorkloadInfo` from each selected workload and its Placement."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

from moorage.engine.arrays import Mask
from moorage.engine.fit.free_resources import Pods, Spots
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.evictions import recall_evictions
from moorage.engine.state.grouping import assign_groups
from moorage.engine.state.hooks import close_to_hooks
from moorage.engine.state.pod_owners import marks_of
from moorage.engine.state.pod_sets import Counts, DaemonPodSet, GatedPodSet, PodSet, Variant
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.placements import Record, RecordedTarget
from moorage.model.api.policies import Policy
from moorage.model.api.rollout_states import StablePods
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import FieldError, InputError, Problem
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.units import Quantity, amounts
from moorage.model.workloads.autoscalers import BOUNDS, Autoscaler
from moorage.model.workloads.passive import autoscaler_of, autoscalers_among
from moorage.model.workloads.workload import Workload


def build_infos(state: CycleState, but: Container[Ref]) -> dict[Ref, WorkloadInfo]:
    """One for each workload that a policy selects. Raises InputError."""
    autoscalers = autoscalers_among(state.inputs.passive)
    infos: dict[Ref, WorkloadInfo] = {}
    problems: list[Problem] = []
    for ref, workload in state.inputs.workloads.items():
        if ref not in but and (policy := state.resolver.selection.policy_of(workload.manifest)):
            try:
                for component in workload.components:
                    state.ledger.check_size(component.shape)
                infos[ref] = _info(state, workload, policy, autoscalers.get(ref[:3]))
            except FieldError as fault:
                problems += workload.manifest.problems(fault)
            except InputError as error:
                problems += error.problems
    if problems:
        raise InputError(problems)
    recall_evictions(state, infos)
    close_to_hooks(state, infos)
    assign_groups(infos.values(), state.resolver.releases)
    return infos


def _info(state: CycleState, workload: Workload, policy: Policy, autoscaler: Autoscaler | None) -> WorkloadInfo:
    manifest = workload.manifest
    record = state.inputs.records.get(manifest.ref)
    rules = state.rules(policy, for_shards=manifest.ref.type == catalog.TENANT)
    relevant = rules.selected
    if record:
        relevant = relevant.copy()
        relevant[[state.fleet.index[t.name] for t in record.spec.entries]] = True
    running = state.inputs.reverted.get(manifest.ref, workload) if record else workload
    info = WorkloadInfo(workload, rules, pod_sets_of(state, running, relevant), record, autoscaler)
    if state.inputs.overrides and state.variants.differ(involved := [running.manifest, *running.members]):
        sets = state.variants.alike(involved, relevant)
        info.overridden = [(state.variants.workload_at(running, target), same) for target, same in sets]
    info.finished = workload.finished or bool(record and record.spec.finished)
    info.movable, info.has_hpa = not workload.stateful, autoscaler is not None
    if autoscaler and autoscaler.manifest and state.inputs.overrides:
        info.floors = _overridden_floors(state, autoscaler.manifest, relevant)
    if state.inputs.snapshots:
        info.closed = state.closed_to(workload, policy)
        record = info.record = record and _as_autoscaled(state, info, record)
    if record:
        if record.spec.rollout and rules.spec.rollout.is_staged:
            _size_for_both_revisions(state, info, record)
        if record.spec.failover and rules.spec.failover and rules.spec.failover.unhealthy_after:
            _limit_unhealthy(state, info, record.spec.failover.limits)
        _size_retiring(state, info, record)
        recall(state, info.pod_sets, record.spec.targets, record.spec.retiring)
        changed = record.spec.policy.digest not in ("", rules.digest)
        info.rebalancing = bool(record.spec.targets) and (changed or state.options.rebalance)
        if not changed and workload.ref in state.options.moves:
            info.rebalancing, info.most_moves = True, state.options.moves[workload.ref]
    if manifest.annotations:
        info.movable |= bool(annotations.switch(manifest, annotations.MOVABLE))
        released = annotations.entries(manifest, annotations.RELEASE)
        info.released = frozenset(state.fleet.index[name] for name in released if name in state.fleet.index)
        is_running = record and record.spec.entries and not record.spec.reserved
        if annotations.switch(manifest, annotations.RESERVED) and not is_running:
            info.reserved = True
        if annotations.switch(manifest, annotations.HOLD):
            info.paused = "Held"
        elif annotations.switch(manifest, annotations.DRY_RUN) and not (record and record.spec.targets):
            info.paused = "DryRun"
        elif annotations.switch(manifest, annotations.DRY_RUN) and record and record.spec.reserved:
            info.reserved = True  # It is placed, but nothing of it may ship.
    info.has_data = workload.stateful and not (info.reserved or (record and record.spec.reserved))
    info.movable |= not info.has_data
    info.has_data |= bool(record and record.spec.awaits_release)  # An edit does not empty the old copies.
    if record and info.keeps_its_work:
        others = set(range(state.fleet.size)) - info.pod_sets[0].previous.keys()
        info.closed = dict.fromkeys(others, Obstacle(Why.NO_COMPLETIONS)) | info.closed
        info.movable = False
    info.rebalancing &= info.movable
    return info


def _overridden_floors(state: CycleState, autoscaler: Manifest, relevant: Mask) -> Counts:
    floors: Counts = {}
    for target, same in state.variants.alike([autoscaler], relevant):
        pointer = BOUNDS[autoscaler.ref.type][0]
        if pointer in state.variants.overridden(autoscaler, target, [pointer]):
            floor = autoscaler_of(state.variants.object_at(autoscaler, target)).min_replicas
            floors |= dict.fromkeys(same.nonzero()[0].tolist(), floor)
    return floors


def _at_least(state: CycleState, info: WorkloadInfo, variant: Variant, requests: Mapping[str, Quantity]) -> Pods | None:
    """The variant's pods with at least these requests. None if they have them already."""
    shape = variant.pods.shape
    larger = tuple(sorted((Counter(dict(shape.requests)) | Counter(amounts(requests))).items()))
    if larger == shape.requests:
        return None
    return state.ledger.pods(shape._replace(requests=larger), info.workload.ref.namespace)


def _size_for_both_revisions(state: CycleState, info: WorkloadInfo, record: Record) -> None:
    """Until a rollout is complete, any cluster may run the pods of either revision."""
    noted = record.spec.stable_pods
    if noted is None:
        noted = tuple(StablePods(p.requests, (t.name,), p.component) for t in record.spec.targets for p in t.pods)
    for pod_set in info.pod_sets:
        for earlier in (earlier for earlier in noted if earlier.component == pod_set.name):
            targets = (state.fleet.index[name] for name in earlier.targets if name in state.fleet.index)
            in_use = {id(pod_set.at(target)) for target in targets}
            for index, variant in enumerate(pod_set.variants):
                if id(variant) in in_use and (pods := _at_least(state, info, variant, earlier.requests)):
                    pod_set.variants[index], info.counts_two_revisions = variant._replace(pods=pods), True


def _limit_unhealthy(state: CycleState, info: WorkloadInfo, limits: Mapping[str, int]) -> None:
    for pod_set in info.pod_sets:
        pod_set.limit |= {state.fleet.index[name]: most for name, most in limits.items() if name in state.fleet.index}


def _size_retiring(state: CycleState, info: WorkloadInfo, record: Record) -> None:
    """A copy that retires whole is not sent again, so it takes no less than it did, whatever the inputs say now."""
    staying = {entry.name for entry in record.spec.targets} if record.spec.retiring else set()
    for entry in (entry for entry in record.spec.retiring if entry.name not in staying):
        target, noted = state.fleet.index[entry.name], {pods.component: pods.requests for pods in entry.pods}
        for pod_set in info.pod_sets:
            variant = pod_set.at(target)
            if pods := _at_least(state, info, variant, noted.get(pod_set.name, {})):
                only = state.fleet.mask(name == entry.name for name in state.fleet.names)
                others = [v._replace(targets=v.targets & ~only) for v in pod_set.variants[1:] if v.targets is not None]
                pod_set.variants[1:] = [*others, Variant(pods, variant.replicas, only)]


def _as_autoscaled(state: CycleState, info: WorkloadInfo, record: Record) -> Record:
    """Where an HPA or a person sets the count, the one that is seen replaces the recorded one, except in the
    middle of a move.
    """
    seen = {name: found for name, found in state.pod_owners.own.get(record.workload, {}).items() if found.is_running}
    if info.autoscaler is None:
        scaled = {name: found for name, found in seen.items() if found.scale.min_replicas is not None}
        if not (seen := seen if info.workload.leaves_count else scaled):
            return record
        info.foreign_hpa = bool(scaled)
        info.autoscaler, info.has_hpa = Autoscaler(), False
    info.autoscaled = {state.fleet.index[name]: found.replicas for name, found in seen.items()}
    counts = {entry.name: entry.replicas for entry in record.spec.targets}
    retiring = {entry.name for entry in record.spec.retiring}
    for name in (seen.keys() & counts.keys()) - retiring:
        awaited = counts[name] if name in record.spec.awaiting else 0
        counts[name] = max(seen[name].replicas, awaited)
    return record.with_counts(counts)


def pod_sets_of(state: CycleState, workload: Workload, relevant: Mask) -> list[PodSet]:
    """Overrides are applied only for the `relevant` targets: a patch need not suit a cluster that never gets it."""
    ledger, namespace = state.ledger, workload.manifest.ref.namespace
    if len(workload.components) == 1 and not (state.inputs.overrides or state.admission.differs(workload)):
        sole = workload.components[0]
        if not (workload.is_daemon or workload.is_suspended or sole.pod.scheduling_gates):  # As most are.
            variant = Variant(ledger.pods(state.admission.shape(sole, None), namespace), sole.replicas)
            only = PodSet(ledger, sole.name, [variant], {})
            only.labels = marks_of(workload, sole)
            return [only]
    variants = {
        c.name: [Variant(ledger.pods(state.admission.shape(c, None), namespace), c.replicas)]
        for c in workload.components
    }
    sets = []
    if state.inputs.overrides:
        involved = [workload.manifest, *workload.members, *state.admission.objects_for(workload)]
        sets = list(state.variants.alike(involved, relevant)) if state.variants.differ(involved) else []
    if state.admission.differs(workload):
        sets = [found for _, same in sets or [(0, relevant)] for found in state.admission.alike(workload, same)]
    copies = [state.variants.workload_at(workload, target) for target, _ in sets]
    for (target, same), copy in zip(sets, copies, strict=True):
        components = {c.name: c for c in copy.components}
        for name in variants | components:
            if component := components.get(name):
                pods = ledger.pods(state.admission.shape(component, target, copy), namespace)
                variant = Variant(pods, component.replicas)
            else:
                variant = variants[name][0]._replace(replicas=0)
            _add_variant(variants.setdefault(name, [variant._replace(replicas=0)]), variant, same)
    for found in variants.values() if sets else ():
        # What every target gets alike needs no variant, and keeps the shortcuts open.
        if (
            len(found) == 2
            and found[0].replicas == found[1].replicas
            and found[1].targets is not None
            and (found[1].targets == relevant).all()
        ):
            found[:] = [found[1]._replace(targets=None)]
    copies = copies or [workload]
    is_suspended = all(copy.is_suspended for copy in copies)
    siblings: dict[str, Spots] = {}
    pod_sets: list[PodSet] = []
    for name, found in variants.items():
        if is_suspended:  # It has no pods, so it uses no quota either.
            found = [variant._replace(pods=ledger.pods(variant.pods.shape, "")) for variant in found]
        is_gated = all(c.pod.scheduling_gates for copy in copies for c in copy.components if c.name == name)
        kind = DaemonPodSet if workload.is_daemon else GatedPodSet if is_suspended or is_gated else PodSet
        pod_sets.append(kind(ledger, name, found, siblings))
    for pod_set, known in zip(pod_sets, workload.components, strict=False):
        pod_set.labels = marks_of(workload, known)
    return pod_sets


def _add_variant(known: list[Variant], variant: Variant, targets: Mask) -> None:
    for index, other in enumerate(known):
        if other.pods is variant.pods and other.replicas == variant.replicas:
            known[index] = other if other.targets is None else other._replace(targets=other.targets | targets)
            return
    known.append(variant._replace(targets=targets))


def recall(
    state: CycleState, pod_sets: list[PodSet], targets: Iterable[RecordedTarget], retiring: Iterable[RecordedTarget]
) -> None:
    for entries, field in ((targets, "previous"), (retiring, "retiring")):
        for entry in entries:
            target = state.fleet.index[entry.name]
            for pod_set, count in zip(pod_sets, _split(entry, pod_sets, target), strict=True):
                counts: Counts = getattr(pod_set, field)
                counts[target] = count
    for pod_set in pod_sets:
        pod_set.count = dict(pod_set.previous)


def _split(entry: RecordedTarget, pod_sets: list[PodSet], target: int) -> list[int]:
    """A recorded count by component. Where the record does not say, components are filled in order."""
    if isinstance(pod_sets[0], DaemonPodSet):
        return [1]
    if len(pod_sets) == 1 and entry.claimed is None:
        return [entry.replicas]
    noted = {pods.component: pods.replicas for pods in entry.pods}
    if sum(noted.values()) == entry.replicas or entry.claimed is not None:
        return [noted.get(pod_set.name, 0) for pod_set in pod_sets]
    counts, rest = [], entry.replicas
    for pod_set in pod_sets:
        counts.append(min(rest, pod_set.at(target).replicas))
        rest -= counts[-1]
    return counts
