"""Checks that each hook's pod will find a node. Hooks hold no capacity between runs."""

from collections.abc import Iterator, Mapping

from moorage.engine.arrays import Mask
from moorage.engine.inputs.releases import Release
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import PodSet, Variant, release_all
from moorage.engine.state.workload_info import WorkloadInfo, total, trial
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref
from moorage.model.core.warnings import Notice, Warn
from moorage.model.workloads.hooks import Hook, Phase


def close_to_hooks(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> None:
    """While the ledger is still empty: a release cannot go where one of its hooks would never start."""
    for release in state.resolver.releases if state.inputs.hooks else ():
        members = [infos[ref] for ref in release.workloads]
        among = state.fleet.mask(any(member.rules.selected[t] for member in members) for t in range(state.fleet.size))
        for hook in _awaited(release):
            obstacle = Obstacle(Why.NO_NODE_FOR_HOOK, str(hook.ref))
            closed = dict.fromkeys(_without_room(state, hook, among), obstacle)
            for member in members if closed else ():
                member.closed = closed | member.closed


def hook_notices(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> Iterator[Notice]:
    """With the plan in the ledger. Only a hook that runs before an install has its release's room to itself."""
    for release in state.resolver.releases if state.inputs.hooks else ():
        members = [infos[ref] for ref in release.workloads if not (infos[ref].paused or infos[ref].reserved)]
        targets = total(member.counts() for member in members)
        among = state.fleet.mask(
            target in targets and not state.fleet.unknown[target] for target in range(state.fleet.size)
        )
        pod_sets = [pod_set for member in members for pod_set in member.pod_sets]
        for hook in _awaited(release):
            with trial(state.ledger, pod_sets):
                if not hook.on_upgrade and hook.on_install == {Phase.PRE_SYNC}:
                    release_all(pod_sets)
                short = [state.fleet.names[target] for target in _without_room(state, hook, among)]
            if short:
                yield Warn.HOOK_SHORT.about(
                    members[0].workload.ref, hook=hook.ref, release=release, clusters=listed(short)
                )


def _awaited(release: Release) -> list[Hook]:
    return [hook for hook in release.hooks if hook.runs and hook.runs_to_completion]


def _without_room(state: CycleState, hook: Hook, among: Mask) -> list[int]:
    assert hook.workload
    found: list[int] = []
    for target, same in state.variants.alike([hook.manifest], among):
        component = state.variants.workload_at(hook.workload, target).components[0]
        pods = state.ledger.pods(state.admission.shape(component, target), hook.ref.namespace)
        capacity, _ = PodSet(state.ledger, "", [Variant(pods, 1)], {}).capacity(same, 1)
        found += (same & (capacity < 1)).nonzero()[0].tolist()
    return sorted(found)
