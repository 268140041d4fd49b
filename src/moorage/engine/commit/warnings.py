"""The warnings of a plan."""

from collections.abc import Iterable, Iterator, Mapping

from moorage.engine.commit.typo_warnings import slip_notices
from moorage.engine.fit.free_resources import Pods
from moorage.engine.state.cycle_state import Scene
from moorage.engine.state.pod_sets import DaemonPart
from moorage.engine.state.settled_tenants import Settled, SettledTenants
from moorage.engine.state.workload_info import Holding
from moorage.model.api.policies import TargetSelector
from moorage.model.api.reserved_units import mirrored
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import closest, listed
from moorage.model.core.objects import Ref
from moorage.model.core.units import format_duration
from moorage.model.core.warnings import Notice, Warn
from moorage.model.followers.references import ANY_GROUP
from moorage.model.pods.shapes import SLOT

_STALE_SECONDS = 3600


def notices(
    scene: Scene, holdings: Mapping[Ref, Holding], settled: SettledTenants, *, is_whole: bool
) -> Iterator[Notice]:
    if is_whole:
        yield from _about_policies(scene, [*holdings.values(), *settled.values()])
        yield from _about_targets(scene)
        yield from scene.growth.notices
        yield from slip_notices(scene, holdings)
    yield from _about_followers(scene, holdings.values())
    patterns = {
        w.ref
        for reservation in scene.inputs.reservations.values()
        for w in mirrored(reservation, scene.inputs.workloads)
    }
    for ref in scene.inputs.workloads:
        if ref not in holdings and ref not in settled and ref not in patterns:
            yield Warn.UNSELECTED.about(ref)
    without_requests = []
    for ref, holding in holdings.items():
        manifest, parts = holding.workload.manifest, holding.parts
        if manifest.annotations and not holding.paused and annotations.switch(manifest, annotations.DRY_RUN):
            yield Warn.DRY_RUN_SKIPPED.about(ref)
        if manifest.annotations and not holding.reserved and annotations.switch(manifest, annotations.RESERVED):
            yield Warn.RESERVED_SKIPPED.about(ref)
        if holding.foreign_hpa:
            yield Warn.FOREIGN_AUTOSCALER.about(ref)
        if any(_asks_nothing(part.variants[-1].pods) for part in parts) and not holding.finished:
            without_requests.append(str(ref))
        if isinstance(daemon := parts[0], DaemonPart) and not holding.paused:
            for target in daemon.count:
                if nodes := daemon.nodes_without_room(target):
                    yield Warn.DAEMON_SET_SHORT.about(ref, nodes=nodes, cluster=scene.fleet.names[target])
    if without_requests:
        yield Warn.NO_REQUESTS.about(workloads=listed(without_requests))


def _asks_nothing(pods: Pods) -> bool:
    return not any(pods.size) and pods.shape.asks_nothing


def _about_policies(scene: Scene, selected: Iterable[Holding | Settled]) -> Iterator[Notice]:
    inputs = scene.inputs
    in_use = {found.rules.policy.ref for found in selected}
    unknown_kinds: dict[tuple[str, str], list[str]] = {}
    for ref, manifest in inputs.passive.items():
        if policy := scene.resolver.selection.policy_of(manifest):
            in_use.add(policy.ref)
            if ref.type not in inputs.kinds and catalog.may_run_pods(ref):
                unknown_kinds.setdefault(ref.type, []).append(ref.path)
    for (group, kind), names in unknown_kinds.items():
        yield Warn.UNKNOWN_KIND.about(f"{kind}.{group}", objects=listed(names))
    for group, kind in sorted(inputs.unscoped):
        yield Warn.UNKNOWN_SCOPE.about(f"{kind}.{group}")
    in_use |= {
        found.ref for hook in inputs.hooks.values() if (found := scene.resolver.selection.policy_of(hook.manifest))
    }
    for policy in inputs.policies:
        if policy.ref not in in_use:
            yield Warn.UNUSED_POLICY.about(policy.ref)
        yield from _unknown_names(scene, policy.ref, (policy.spec.targets, *policy.spec.preferences))
    for ref, reservation in inputs.reservations.items():
        yield from _unknown_names(scene, ref, (reservation.spec.targets, *reservation.spec.preferences))
    for override in inputs.overrides:
        yield from _unknown_names(scene, override.manifest.ref, (rule.targets for rule in override.spec.rules))


def _unknown_names(scene: Scene, owner: Ref, selectors: Iterable[TargetSelector]) -> Iterator[Notice]:
    for name in sorted({name for selector in selectors for name in selector.names or ()} - scene.fleet.index.keys()):
        hint = f'; did you mean "{match}"?' if (match := closest(name, scene.fleet.names)) else ""
        yield Warn.UNKNOWN_NAME.about(owner, name=name, hint=hint)


def _about_targets(scene: Scene) -> Iterator[Notice]:
    for pool in () if scene.inputs.are_pools_read else scene.inputs.pools:
        yield Warn.POOL_NOT_READ.about(pool.manifest.ref)
    for name, snapshot in scene.inputs.snapshots.items():
        if (age := scene.options.now - snapshot.time) > _STALE_SECONDS:
            yield Warn.STALE_SNAPSHOT.about(name, age=format_duration(age))
    for target in scene.fleet.unknown.nonzero()[0].tolist():
        name = scene.fleet.names[target]
        if name not in scene.options.drain:
            there = [str(ref) for ref, r in scene.inputs.records.items() if any(t.name == name for t in r.spec.targets)]
            what = f"{listed(there, most=3)} stay{'s' * (len(there) == 1)}" if there else "what is retiring stays"
            yield Warn.TARGET_LEFT_OUT.about(name, what=what)


def _about_followers(scene: Scene, holdings: Iterable[Holding]) -> Iterator[Notice]:
    missing: dict[Ref, set[str]] = {}
    any_passive = bool(scene.inputs.passive)
    for holding in holdings:
        workload = holding.workload
        if workload.components[0].shape is SLOT or holding.reserved:
            continue
        targets: list[str | None] = [None]
        if scene.inputs.overrides and holding.parts[0].count:
            targets = list({scene.variants.view_of[t]: scene.fleet.names[t] for t in holding.parts[0].count}.values())
        elif not (workload.references or any_passive):
            continue
        for target in targets:
            for absent, referrer in scene.resolver.following(workload, holding.rules.policy, target).missing:
                missing.setdefault(absent, set()).add(f"{referrer.kind} {referrer.name}")
    for ref, referrers in sorted(missing.items()):
        is_workload = ref.group == ANY_GROUP and any(w[:3] == ref[:3] for w in scene.inputs.workloads)
        reason = Warn.FOLLOWER_RUNS_PODS if is_workload or ref in scene.inputs.workloads else Warn.MISSING_FOLLOWER
        yield reason.about(ref, referrers=listed(sorted(referrers), most=3))
