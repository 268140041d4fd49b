"""Checks with an API server itself before a write that a lagging watch would make harmful."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from moorage.delivery.change_sets import ChangeSet
from moorage.delivery.hook_progress import progress_ref
from moorage.delivery.steps import Stage
from moorage.engine.decision import Decision
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.hub.cache.store import Store
from moorage.hub.loops.cluster_registry import ClusterConnection
from moorage.kube.errors import KubeError
from moorage.kube.tasks import together
from moorage.model.api.placements import Record
from moorage.model.core.objects import GROUP, Manifest, Ref

# All planning waits for this.
_READING_SECONDS = 10


async def ahead_of_followers(
    store: Store, decision: Decision, found: ChangeSet, known: Mapping[Ref, Manifest]
) -> set[Ref]:
    """The workloads about to be sent that name a follower which the hub has, and that is not `known`.

    If the hub lacks it too, the workload may have changed since, and left that follower behind.
    """
    leaders: dict[Ref, set[Ref]] = {}
    for ref in {step.leader for steps in found.steps.values() for step in steps if step.leader and step.body}:
        assignment = decision.assignments[ref]
        for absent, _ in decision.resolver.following(assignment.workload, assignment.policy, None).missing:
            if store.caches(absent.type) and absent not in known:
                leaders.setdefault(absent, set()).add(ref)

    async def is_there(ref: Ref) -> bool:
        with suppress(KubeError):
            return await store.fetch(ref) is not None
        return True

    answers = await together(map(is_there, leaders))
    ahead = {ref for refs, there in zip(leaders.values(), answers, strict=True) if there for ref in refs}
    others = [ref for ref in set[Ref]().union(*leaders.values()) - ahead if ref in known]
    answers = await together(_is_as_planned(store, known[ref]) for ref in others)
    return ahead | {ref for ref, is_same in zip(others, answers, strict=True) if not is_same}


async def _is_as_planned(store: Store, manifest: Manifest) -> bool:
    with suppress(KubeError):
        entry = await store.fetch(manifest.ref)
        return entry is not None and entry.manifest.body == manifest.body
    return False


async def ahead_of_hooks(
    store: Store, decision: Decision, found: ChangeSet, planned: Mapping[Ref, Manifest]
) -> set[Ref]:
    """The workloads of releases that are about to enter a phase, while the hub has another version than was planned."""
    noted = {step.ref for steps in found.steps.values() for step in steps if step.stage is Stage.HOOK and step.is_made}
    releases = [release for release in decision.resolver.releases if noted and progress_ref(release) in noted]
    parts = ([*(hook.ref for hook in release.hooks), *release.workloads] for release in releases)
    answers = await together(together(_is_as_planned(store, planned[ref]) for ref in refs) for refs in parts)
    return {ref for release, same in zip(releases, answers, strict=True) if not all(same) for ref in release.workloads}


async def may_linger(
    records: Iterable[Record], connections: Mapping[str, ClusterConnection], loop: DeliveryLoop
) -> set[Ref]:
    """The workloads whose records must not go yet: a copy that no watch has shown is there, or is being made."""

    async def may_hold(ref: Ref, connection: ClusterConnection) -> bool:
        if not (connection.member and connection.applier):
            return False  # The plan has already kept the record for a member that does not answer.
        if (ref, "create") in connection.applier.acknowledgement.pending:
            return True
        return await loop.read(connection.name, ref, _READING_SECONDS) is not None

    asked = [
        (record.workload, connections[entry.name])
        for record in records
        if record.spec.removed and not record.spec.reserved and record.workload.group != GROUP
        for entry in record.spec.entries
        if entry.name in connections
    ]
    answers = await together(may_hold(*pair) for pair in asked)
    return {ref for (ref, _), holds in zip(asked, answers, strict=True) if holds}
