"""Room for hooks. They hold none, but their pods must find some when they run."""

from collections.abc import Iterator, Mapping

from moorage.engine.arrays import Mask
from moorage.engine.inputs.releases import Release
from moorage.engine.result.obstacles import Obstacle, Why
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.pod_sets import Part, Variant, release_all
from moorage.engine.state.workload_info import Holding, total, trial
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref
from moorage.model.core.warnings import Notice, Warn
from moorage.model.workloads.hooks import Hook, Phase


def close_to_hooks(scene: Scene, holdings: Mapping[Ref, Holding]) -> None:
    """While the ledger is still empty: a release cannot go where one of its hooks would never start."""
    for release in scene.resolver.releases if scene.inputs.hooks else ():
        members = [holdings[ref] for ref in release.workloads]
        among = scene.fleet.mask(any(member.rules.selected[t] for member in members) for t in range(scene.fleet.size))
        for hook in _awaited(release):
            obstacle = Obstacle(Why.NO_NODE_FOR_HOOK, str(hook.ref))
            closed = dict.fromkeys(_without_room(scene, hook, among), obstacle)
            for member in members if closed else ():
                member.closed = closed | member.closed


def hook_notices(scene: Scene, holdings: Mapping[Ref, Holding]) -> Iterator[Notice]:
    """With the plan in the ledger. Only a hook that runs before an install has its release's room to itself."""
    for release in scene.resolver.releases if scene.inputs.hooks else ():
        members = [holdings[ref] for ref in release.workloads if not (holdings[ref].paused or holdings[ref].reserved)]
        targets = total(member.counts() for member in members)
        among = scene.fleet.mask(
            target in targets and not scene.fleet.unknown[target] for target in range(scene.fleet.size)
        )
        parts = [part for member in members for part in member.parts]
        for hook in _awaited(release):
            with trial(scene.ledger, parts):
                if not hook.on_upgrade and hook.on_install == {Phase.PRE_SYNC}:
                    release_all(parts)
                short = [scene.fleet.names[target] for target in _without_room(scene, hook, among)]
            if short:
                yield Warn.HOOK_SHORT.about(
                    members[0].workload.ref, hook=hook.ref, release=release, clusters=listed(short)
                )


def _awaited(release: Release) -> list[Hook]:
    return [hook for hook in release.hooks if hook.runs and hook.runs_to_completion]


def _without_room(scene: Scene, hook: Hook, among: Mask) -> list[int]:
    assert hook.workload
    found: list[int] = []
    for target, same in scene.variants.alike([hook.manifest], among):
        component = scene.variants.workload_at(hook.workload, target).components[0]
        pods = scene.ledger.pods(scene.admission.shape(component, target), hook.ref.namespace)
        capacity, _ = Part(scene.ledger, "", [Variant(pods, 1)], {}).capacity(same, 1)
        found += (same & (capacity < 1)).nonzero()[0].tolist()
    return sorted(found)
