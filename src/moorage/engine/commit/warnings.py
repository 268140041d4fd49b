"""Gives a plan's warnings about policies, targets, workloads and followers."""

from collections.abc import Iterable, Iterator, Mapping

from moorage.engine.commit.surges import is_reshaped, without_surge
from moorage.engine.commit.typo_warnings import slip_notices
from moorage.engine.commit.unchecked import unchecked_notices
from moorage.engine.fit.free_resources import Pods
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.pod_sets import DaemonPodSet
from moorage.engine.state.settled_tenants import Settled, SettledTenants
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.reserved_units import mirrored
from moorage.model.api.target_selectors import TargetSelector
from moorage.model.api.targets import ClusterSpec
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import closest, listed
from moorage.model.core.objects import Ref
from moorage.model.core.units import format_duration
from moorage.model.core.warnings import Notice, Warn
from moorage.model.followers.references import ANY_GROUP
from moorage.model.pods.shapes import SLOT

_STALE_SECONDS = 3600


def notices(
    state: CycleState, infos: Mapping[Ref, WorkloadInfo], settled: SettledTenants, *, is_whole: bool
) -> Iterator[Notice]:
    if is_whole:
        yield from _about_policies(state, [*infos.values(), *settled.values()])
        yield from _about_targets(state)
        yield from state.growth.notices
        yield from slip_notices(state, infos)
    yield from _about_followers(state, infos.values())
    yield from unchecked_notices(state, infos.values())
    patterns = {
        w.ref
        for reservation in state.inputs.reservations.values()
        for w in mirrored(reservation, state.inputs.workloads)
    }
    for ref in state.inputs.workloads:
        if ref not in infos and ref not in settled and ref not in patterns:
            yield Warn.UNSELECTED.about(ref)
    without_requests = []
    for ref, info in infos.items():
        manifest, pod_sets = info.workload.manifest, info.pod_sets
        if manifest.annotations and not info.paused and annotations.switch(manifest, annotations.DRY_RUN):
            yield Warn.DRY_RUN_SKIPPED.about(ref)
        if manifest.annotations and not info.reserved and annotations.switch(manifest, annotations.RESERVED):
            yield Warn.RESERVED_SKIPPED.about(ref)
        if info.record and (stuck := [target for target in without_surge(info) if is_reshaped(info, target)]):
            yield from (Warn.STUCK_UPDATE.about(ref, cluster=state.fleet.names[target]) for target in stuck)
        if info.foreign_hpa:
            yield Warn.FOREIGN_AUTOSCALER.about(ref)
        if any(_asks_nothing(pod_set.variants[-1].pods) for pod_set in pod_sets) and not info.finished:
            without_requests.append(str(ref))
        if isinstance(daemon := pod_sets[0], DaemonPodSet) and not info.paused:
            for target in daemon.count:
                if nodes := daemon.nodes_without_room(target):
                    yield Warn.DAEMON_SET_SHORT.about(ref, nodes=nodes, cluster=state.fleet.names[target])
    if without_requests:
        yield Warn.NO_REQUESTS.about(workloads=listed(without_requests))


def _asks_nothing(pods: Pods) -> bool:
    return not any(pods.size) and pods.shape.asks_nothing


def _about_policies(state: CycleState, selected: Iterable[WorkloadInfo | Settled]) -> Iterator[Notice]:
    inputs = state.inputs
    in_use = {found.rules.policy.ref for found in selected}
    unknown_kinds: dict[tuple[str, str], list[str]] = {}
    for ref, manifest in inputs.passive.items():
        if policy := state.resolver.selection.policy_of(manifest):
            in_use.add(policy.ref)
            if ref.type not in inputs.kinds and catalog.may_run_pods(ref):
                unknown_kinds.setdefault(ref.type, []).append(ref.path)
    for (group, kind), names in unknown_kinds.items():
        yield Warn.UNKNOWN_KIND.about(f"{kind}.{group}", objects=listed(names))
    for group, kind in sorted(inputs.unscoped):
        yield Warn.UNKNOWN_SCOPE.about(f"{kind}.{group}")
    in_use |= {
        found.ref for hook in inputs.hooks.values() if (found := state.resolver.selection.policy_of(hook.manifest))
    }
    for policy in inputs.policies:
        if policy.ref not in in_use:
            yield Warn.UNUSED_POLICY.about(policy.ref)
        yield from _unknown_names(state, policy.ref, (policy.spec.targets, *policy.spec.preferences))
    for ref, reservation in inputs.reservations.items():
        yield from _unknown_names(state, ref, (reservation.spec.targets, *reservation.spec.preferences))
    for override in inputs.overrides:
        yield from _unknown_names(state, override.manifest.ref, (rule.targets for rule in override.spec.rules))


def _unknown_names(state: CycleState, owner: Ref, selectors: Iterable[TargetSelector]) -> Iterator[Notice]:
    for name in sorted({name for selector in selectors for name in selector.names or ()} - state.fleet.index.keys()):
        hint = f'; did you mean "{match}"?' if (match := closest(name, state.fleet.names)) else ""
        yield Warn.UNKNOWN_NAME.about(owner, name=name, hint=hint)


def _about_targets(state: CycleState) -> Iterator[Notice]:
    for pool in () if state.inputs.are_pools_read else state.inputs.pools:
        yield Warn.POOL_NOT_READ.about(pool.manifest.ref)
    undeclared = (t for t in state.inputs.targets if isinstance(t.spec, ClusterSpec) and not t.spec.node_groups)
    if unread := [t.name for t in undeclared if t.name not in state.inputs.snapshots and not t.status.outage]:
        yield Warn.NOT_OBSERVED.about(clusters=listed(unread))
    for name, snapshot in state.inputs.snapshots.items():
        if (age := state.options.now - snapshot.time) > _STALE_SECONDS:
            yield Warn.STALE_SNAPSHOT.about(name, age=format_duration(age))
    for target in state.fleet.unknown.nonzero()[0].tolist():
        name = state.fleet.names[target]
        if name not in state.options.drain:
            there = [str(ref) for ref, r in state.inputs.records.items() if any(t.name == name for t in r.spec.targets)]
            verb = "stays" if len(there) == 1 else "stay"
            what = f"{listed(there, most=3)} {verb}" if there else "what is retiring stays"
            yield Warn.TARGET_LEFT_OUT.about(name, what=what)


def _about_followers(state: CycleState, infos: Iterable[WorkloadInfo]) -> Iterator[Notice]:
    missing: dict[Ref, set[str]] = {}
    # A workload misses only what it names, its CRD names, or something of its namespace that points at it names.
    namespaces = {ref.namespace for ref in state.inputs.passive}
    for info in infos:
        workload = info.workload
        if workload.components[0].shape is SLOT or info.reserved:
            continue
        targets: list[str | None] = [None]
        if state.inputs.overrides and info.pod_sets[0].count:
            targets = list({state.variants.view_of[t]: state.fleet.names[t] for t in info.pod_sets[0].count}.values())
        elif not (workload.references or workload.ref.namespace in namespaces or "." in workload.ref.group):
            continue
        for target in targets:
            for absent, referrer in state.resolver.following(workload, info.rules.policy, target).missing:
                missing.setdefault(absent, set()).add(f"{referrer.kind} {referrer.name}")
    for ref, referrers in sorted(missing.items()):
        is_workload = ref.group == ANY_GROUP and any(w[:3] == ref[:3] for w in state.inputs.workloads)
        reason = Warn.FOLLOWER_RUNS_PODS if is_workload or ref in state.inputs.workloads else Warn.MISSING_FOLLOWER
        yield reason.about(ref, referrers=listed(sorted(referrers), most=3))
