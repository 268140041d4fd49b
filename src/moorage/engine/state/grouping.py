"""Groups the workloads that stay `together`, and limits the targets that a group can use."""

from collections.abc import Collection, Hashable, Iterable, Sequence

from moorage.engine.arrays import UNLIMITED
from moorage.engine.inputs.releases import Releases
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.core.releases import instance_of


def assign_groups(infos: Iterable[WorkloadInfo], releases: Releases) -> None:
    groups: dict[Hashable, list[WorkloadInfo]] = {}
    for info in infos:
        if key := _key_of(info, releases):
            groups.setdefault(key, []).append(info)
    for key, members in groups.items():
        if members[0].rules.spec.together != "Release" or not _stays_scattered(members):
            for member in members:
                member.group = key


def _key_of(info: WorkloadInfo, releases: Releases) -> Hashable:
    rules, manifest = info.rules, info.workload.manifest
    match rules.spec.together:
        case "Release" if not rules.for_shards and instance_of(manifest):
            return id(rules), releases.of_workload(manifest.ref)[0]
        case "Namespace":
            return id(rules), manifest.ref.namespace
        case "Policy":
            return (id(rules),)
    return None


def _stays_scattered(members: Sequence[WorkloadInfo]) -> bool:
    """Workloads that were placed apart are gathered only by a rebalance, and those that hold data not even then."""
    placed = [member for member in members if member.pod_sets[0].previous and not member.finished]
    if len(members) == 1 or not placed:
        return False
    evicts, name = placed[0].rules.evicts, instance_of(placed[0].workload.manifest)
    places = {frozenset(member.pod_sets[0].previous.keys() - evicts.keys()) for member in placed} - {frozenset()}
    fixed = {target for member in placed if not member.movable for target in member.pod_sets[0].previous}
    if placed[0].rules.spec.divide != "Duplicate" and len(fixed) > most_targets(members):
        return True
    were_grouped = all(member.record and member.record.spec.release == name for member in placed)
    return len(places) > 1 and not were_grouped and not any(member.rebalancing for member in placed)


def most_targets(members: Collection[WorkloadInfo]) -> int:
    """Each needs a replica on every target. What is scaled to zero, or runs on every node, sets no limit."""
    spec = next(iter(members)).rules.spec
    if spec.divide in WHOLE_MODES:
        return 1 if spec.divide == "Single" else spec.targets.max or UNLIMITED
    most = spec.targets.max or UNLIMITED
    for member in members:
        if member.finished or member.workload.is_daemon:
            continue
        if not member.is_divided:
            return 1
        if wanted := member.wanted():
            # An autoscaler's count at one moment is no reason to leave a cluster.
            most = min(most, max(wanted, len(member.pod_sets[0].previous)) if member.autoscaler else wanted)
    return most
