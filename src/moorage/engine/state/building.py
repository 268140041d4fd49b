"""Workloads and their records into holdings."""

from collections import Counter
from collections.abc import Container, Iterable

from moorage.engine.arrays import Mask
from moorage.engine.fit.free_resources import Spots
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.grouping import assign_groups
from moorage.engine.state.hooks import close_to_hooks
from moorage.engine.state.pod_owners import marks_of
from moorage.engine.state.pod_sets import Counts, DaemonPart, GatedPart, Part, Variant
from moorage.engine.state.workload_info import Holding
from moorage.model.api.placements import Record, RecordedTarget
from moorage.model.api.policies import Policy
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import FieldError, InputError, Problem
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.units import amounts
from moorage.model.workloads.autoscalers import BOUNDS, Autoscaler
from moorage.model.workloads.passive import autoscaler_of, autoscalers_among
from moorage.model.workloads.workload import Workload


def take_in(scene: Scene, but: Container[Ref]) -> dict[Ref, Holding]:
    """A holding for each workload that a policy selects. Raises InputError."""
    autoscalers = autoscalers_among(scene.inputs.passive)
    holdings: dict[Ref, Holding] = {}
    problems: list[Problem] = []
    for ref, workload in scene.inputs.workloads.items():
        if ref not in but and (policy := scene.resolver.selection.policy_of(workload.manifest)):
            try:
                for component in workload.components:
                    scene.ledger.check_size(component.shape)
                holdings[ref] = _holding(scene, workload, policy, autoscalers.get(ref[:3]))
            except FieldError as fault:
                problems += workload.manifest.problems(fault)
            except InputError as error:
                problems += error.problems
    if problems:
        raise InputError(problems)
    close_to_hooks(scene, holdings)
    assign_groups(holdings.values(), scene.resolver.releases)
    return holdings


def _holding(scene: Scene, workload: Workload, policy: Policy, autoscaler: Autoscaler | None) -> Holding:
    manifest = workload.manifest
    record = scene.inputs.records.get(manifest.ref)
    rules = scene.rules(policy, for_shards=manifest.ref.type == catalog.TENANT)
    relevant = rules.selected
    if record:
        relevant = relevant.copy()
        relevant[[scene.fleet.index[t.name] for t in record.spec.entries]] = True
    holding = Holding(workload, rules, parts_of(scene, workload, relevant), record, autoscaler)
    holding.finished = workload.finished or bool(record and record.spec.finished)
    holding.movable, holding.has_hpa = not workload.stateful, autoscaler is not None
    if autoscaler and autoscaler.manifest and scene.inputs.overrides:
        holding.floors = _overridden_floors(scene, autoscaler.manifest, relevant)
    if scene.inputs.snapshots:
        holding.closed = scene.closed_to(workload, policy)
        record = holding.record = record and _as_autoscaled(scene, holding, record)
    if record:
        _size_retiring(scene, holding, record)
        recall(scene, holding.parts, record.spec.targets, record.spec.retiring)
        changed = record.spec.policy.digest not in ("", rules.digest)
        holding.rebalancing = bool(record.spec.targets) and (changed or scene.options.rebalance)
        if not changed and workload.ref in scene.options.moves:
            holding.rebalancing, holding.most_moves = True, scene.options.moves[workload.ref]
    if manifest.annotations:
        holding.movable |= bool(annotations.switch(manifest, annotations.MOVABLE))
        released = annotations.entries(manifest, annotations.RELEASE)
        holding.released = frozenset(scene.fleet.index[name] for name in released if name in scene.fleet.index)
        is_running = record and record.spec.entries and not record.spec.reserved
        if annotations.switch(manifest, annotations.RESERVED) and not is_running:
            holding.reserved = True
        if annotations.switch(manifest, annotations.HOLD):
            holding.paused = "Held"
        elif annotations.switch(manifest, annotations.DRY_RUN) and not (record and record.spec.targets):
            holding.paused = "DryRun"
        elif annotations.switch(manifest, annotations.DRY_RUN) and record and record.spec.reserved:
            holding.reserved = True  # It is placed, but nothing of it may ship.
    holding.has_data = workload.stateful and not (holding.reserved or (record and record.spec.reserved))
    holding.movable |= not holding.has_data
    holding.has_data |= bool(record and record.spec.awaits_release)  # An edit does not empty the old copies.
    if record and holding.keeps_its_work:
        others = set(range(scene.fleet.size)) - holding.parts[0].previous.keys()
        holding.closed = dict.fromkeys(others, Obstacle(Why.NO_COMPLETIONS)) | holding.closed
        holding.movable = False
    holding.rebalancing &= holding.movable
    return holding


def _overridden_floors(scene: Scene, autoscaler: Manifest, relevant: Mask) -> Counts:
    floors: Counts = {}
    for target, same in scene.variants.alike([autoscaler], relevant):
        pointer = BOUNDS[autoscaler.ref.type][0]
        if pointer in scene.variants.overridden(autoscaler, target, [pointer]):
            floor = autoscaler_of(scene.variants.object_at(autoscaler, target)).min_replicas
            floors |= dict.fromkeys(same.nonzero()[0].tolist(), floor)
    return floors


def _size_retiring(scene: Scene, holding: Holding, record: Record) -> None:
    """A copy that retires whole is not sent again, so it takes no less than it did, whatever the inputs say now."""
    staying = {entry.name for entry in record.spec.targets} if record.spec.retiring else set()
    for entry in (entry for entry in record.spec.retiring if entry.name not in staying):
        target, noted = scene.fleet.index[entry.name], {pods.component: pods.requests for pods in entry.pods}
        for part in holding.parts:
            variant = part.at(target)
            shape = variant.pods.shape
            larger = Counter(dict(shape.requests)) | Counter(amounts(noted.get(part.name, {})))
            if (requests := tuple(sorted(larger.items()))) != shape.requests:
                pods = scene.ledger.pods(shape._replace(requests=requests), holding.workload.ref.namespace)
                only = scene.fleet.mask(name == entry.name for name in scene.fleet.names)
                others = [v._replace(targets=v.targets & ~only) for v in part.variants[1:] if v.targets is not None]
                part.variants[1:] = [*others, Variant(pods, variant.replicas, only)]


def _as_autoscaled(scene: Scene, holding: Holding, record: Record) -> Record:
    """Where an HPA or a person sets the count, the one that is seen replaces the recorded one, except in the
    middle of a move.
    """
    seen = {name: found for name, found in scene.sightings.own.get(record.workload, {}).items() if found.is_running}
    if holding.autoscaler is None:
        scaled = {name: found for name, found in seen.items() if found.scale.min_replicas is not None}
        if not (seen := seen if holding.workload.leaves_count else scaled):
            return record
        holding.foreign_hpa = bool(scaled)
        holding.autoscaler, holding.has_hpa = Autoscaler(), False
    holding.autoscaled = {scene.fleet.index[name]: found.replicas for name, found in seen.items()}
    counts = {entry.name: entry.replicas for entry in record.spec.targets}
    retiring = {entry.name for entry in record.spec.retiring}
    for name in (seen.keys() & counts.keys()) - retiring:
        counts[name] = max(seen[name].replicas, counts[name] * (name in record.spec.awaiting))
    return record.with_counts(counts)


def parts_of(scene: Scene, workload: Workload, relevant: Mask) -> list[Part]:
    """Overrides are applied only for the `relevant` targets: a patch need not suit a cluster that never gets it."""
    ledger, namespace = scene.ledger, workload.ref.namespace
    variants = {
        c.name: [Variant(ledger.pods(scene.admission.shape(c, None), namespace), c.replicas)]
        for c in workload.components
    }
    sets = []
    if scene.inputs.overrides:
        involved = [workload.manifest, *workload.members, *scene.admission.objects_for(workload)]
        sets = list(scene.variants.alike(involved, relevant)) if scene.variants.differ(involved) else []
    if scene.admission.differs(workload):
        sets = [found for _, same in sets or [(0, relevant)] for found in scene.admission.alike(workload, same)]
    copies = [scene.variants.workload_at(workload, target) for target, _ in sets]
    for (target, same), copy in zip(sets, copies, strict=True):
        components = {c.name: c for c in copy.components}
        for name in variants | components:
            if component := components.get(name):
                variant = Variant(ledger.pods(scene.admission.shape(component, target), namespace), component.replicas)
            else:
                variant = variants[name][0]._replace(replicas=0)
            first = variants.setdefault(name, [variant._replace(replicas=0)])[0]
            if variant.pods is not first.pods or variant.replicas != first.replicas:
                variants[name].append(variant._replace(targets=same))
    copies = copies or [workload]
    is_suspended = all(copy.is_suspended for copy in copies)
    siblings: dict[str, Spots] = {}
    parts: list[Part] = []
    for name, found in variants.items():
        if is_suspended:  # It has no pods, so it uses no quota either.
            found = [variant._replace(pods=ledger.pods(variant.pods.shape, "")) for variant in found]
        is_gated = all(c.pod.scheduling_gates for copy in copies for c in copy.components if c.name == name)
        kind = DaemonPart if workload.is_daemon else GatedPart if is_suspended or is_gated else Part
        parts.append(kind(ledger, name, found, siblings))
    for part, known in zip(parts, workload.components, strict=False):
        part.labels = marks_of(workload, known)
    return parts


def recall(
    scene: Scene, parts: list[Part], targets: Iterable[RecordedTarget], retiring: Iterable[RecordedTarget]
) -> None:
    for entries, field in ((targets, "previous"), (retiring, "retiring")):
        for entry in entries:
            target = scene.fleet.index[entry.name]
            for part, count in zip(parts, _split(entry, parts, target), strict=True):
                counts: Counts = getattr(part, field)
                counts[target] = count
    for part in parts:
        part.count = dict(part.previous)


def _split(entry: RecordedTarget, parts: list[Part], target: int) -> list[int]:
    """A recorded count by component. Where the record does not say, components are filled in order."""
    if isinstance(parts[0], DaemonPart):
        return [1]
    if len(parts) == 1 and entry.claimed is None:
        return [entry.replicas]
    noted = {pods.component: pods.replicas for pods in entry.pods}
    if sum(noted.values()) == entry.replicas or entry.claimed is not None:
        return [noted.get(part.name, 0) for part in parts]
    counts, rest = [], entry.replicas
    for part in parts:
        counts.append(min(rest, part.at(target).replicas))
        rest -= counts[-1]
    return counts
