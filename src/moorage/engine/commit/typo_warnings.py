"""Warnings about input that is valid, and very likely not what its author meant."""

from collections.abc import Iterable, Iterator, Mapping

from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.policies import TARGET_KEY, ObjectSelector, Policy, Spread
from moorage.model.api.targets import ClusterSpec
from moorage.model.core.errors import closest, listed
from moorage.model.core.objects import Ref
from moorage.model.core.warnings import Notice, Warn

# No pod starts in less memory than this, and no node has so little. In bytes.
_TOO_LITTLE = 2**20
_SIZES = ("memory", "ephemeral-storage")


def slip_notices(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> Iterator[Notice]:
    inputs = state.inputs
    kinds = {ref.kind for ref in (*inputs.workloads, *inputs.passive, *inputs.hooks)}
    for policy in inputs.policies:
        yield from _unknown_kinds(policy.ref, policy.spec.select, kinds, state)
        yield from _unknown_keys(policy.ref, policy.spec.spread, state)
        yield from _idle_stages(policy, state)
    for override in inputs.overrides:
        yield from _unknown_kinds(override.manifest.ref, override.spec.select, kinds, state)
    for ref, reservation in inputs.reservations.items():
        yield from _unknown_keys(ref, reservation.spec.spread, state)
        if unit := reservation.spec.unit:
            yield from _unknown_kinds(ref, unit.workloads, kinds, state)
            yield from _tiny_sizes(ref, unit.requests)
    for ref, info in infos.items():
        for component in info.workload.components:
            for container in (*component.pod.containers, *component.pod.init_containers):
                yield from _tiny_sizes(ref, container.resources.requests)
                yield from _tiny_sizes(ref, container.resources.limits)
    for target in inputs.targets:
        for group in target.spec.node_groups if isinstance(target.spec, ClusterSpec) else ():
            yield from _tiny_sizes(f"the node group {group.name} of {target.name}", group.allocatable)


def _idle_stages(policy: Policy, state: CycleState) -> Iterator[Notice]:
    """Without its canary, a change would go straight to the next stage."""
    fleet, origin, stages = state.fleet, policy.manifest.origin, policy.spec.rollout.stages
    if not (stages and state.inputs.targets):
        return
    selected = fleet.matching(policy.spec.targets) & ~fleet.is_shard & ~fleet.unknown
    left = selected.copy()

    def place(*path: str | int) -> str:
        line = origin.line(("spec", "rollout", "stages", *path))
        return f"{origin.file}:{line}: " if line else ""

    for index, stage in enumerate(stages):
        for name in (name for name in stage.names or () if name not in fleet.index):
            hint = f'; did you mean "{match}"?' if (match := closest(name, fleet.names)) else ""
            yield Warn.UNKNOWN_IN_STAGE.about(
                policy.ref, place=place(index, "names"), stage=stage.name, name=name, hint=hint
            )
        matching = fleet.matching(stage)
        if not (matching & left).any():
            cause = " that an earlier stage has left" if (matching & selected).any() else " of the policy"
            yield Warn.EMPTY_STAGE.about(policy.ref, place=place(index), stage=stage.name, cause=cause)
        left &= ~matching


def _unknown_kinds(
    owner: Ref, select: Iterable[ObjectSelector], kinds: set[str], state: CycleState
) -> Iterator[Notice]:
    for entry in select:
        if entry.kind and entry.kind not in kinds:
            known = kinds | {kind for _, kind in state.inputs.kinds}
            spellings = {
                form: kind for kind in known for form in (kind.lower(), f"{kind.lower()}s", f"{kind.lower()}es")
            }
            match = spellings.get(entry.kind.lower()) or _near(entry.kind, kinds)
            if match and entry.kind not in known:
                yield Warn.UNKNOWN_SELECTOR.about(owner, kind=entry.kind, meant=match)


def _near(kind: str, kinds: set[str]) -> str | None:
    """A kind of which there is no object yet may be like another, as ClusterRole is like Role."""
    match = closest(kind, kinds)
    return match if match and abs(len(match) - len(kind)) <= 1 and match[:2].lower() == kind[:2].lower() else None


def _unknown_keys(owner: Ref, spreads: Iterable[Spread], state: CycleState) -> Iterator[Notice]:
    for key in (spread.topology_key for spread in spreads):
        if key == TARGET_KEY or not state.inputs.targets or state.fleet.domains(key).any():
            continue
        labels = {label for target in state.inputs.targets for label in target.labels}
        by_end = (label for label in sorted(labels) if label.rpartition("/")[2] == key.rpartition("/")[2].lower())
        if match := next(by_end, None) or closest(key, {*labels, TARGET_KEY}):
            hint = f'did you mean "{match}"?'
        else:
            hint = f"they have {listed(sorted(labels))}" if labels else f'label them, or spread by "{TARGET_KEY}"'
        yield Warn.UNKNOWN_SPREAD_KEY.about(owner, key=key, hint=hint)


def _tiny_sizes(owner: Ref | str, resources: Mapping[str, int]) -> Iterator[Notice]:
    """Quantities are in thousandths, so that of `2048m` is 2048."""
    for name in _SIZES:
        if 0 < (thousandths := resources.get(name, 0)) < 1000 * _TOO_LITTLE:
            size = thousandths / 1000
            # Whole bytes may have been written as 2000m or as 2.
            meant = (
                f'"{thousandths}Mi"' if thousandths % 1000 else f'"{size:.0f}Gi"' if size <= 64 else f'"{size:.0f}Mi"'
            )
            yield Warn.SUSPICIOUS_QUANTITY.about(owner, size=f"{size:g}", resource=name, meant=meant)
