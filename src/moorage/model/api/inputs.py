"""Everything that a plan is made from, sorted by role and checked."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from moorage.model.api.fleet_quotas import FleetQuota, FleetQuotaSpec, assign_quotas, overlap_problems
from moorage.model.api.grants import GrantSpec
from moorage.model.api.overrides import Override, OverrideSpec
from moorage.model.api.placements import Record, RecordSpec
from moorage.model.api.policies import Policy, PolicySpec, check_reach
from moorage.model.api.reservations import NAMESPACE, Reservation, read_reservation
from moorage.model.api.shard_pools import Mailbox, ShardPool, ShardPoolSpec, ShardPoolStatus
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.api.targets import ClusterSpec, ShardSpec, Target, TargetStatus
from moorage.model.core import catalog
from moorage.model.core.annotations import (
    check_annotations,
    refuse_safety_annotations,
    refuse_steering_in,
)
from moorage.model.core.authorship import is_count_written, without_count
from moorage.model.core.decoding import Strict, decode
from moorage.model.core.errors import MOST_PROBLEMS, FieldError, InputError, InvalidFieldsError, Problem, suggest
from moorage.model.core.objects import (
    API_VERSION,
    GROUP,
    SET_BY_CLUSTERS,
    Manifest,
    Origin,
    Ref,
    dig,
    natural,
    ref_order,
)
from moorage.model.core.selectors import TERMINATING, Labels
from moorage.model.core.units import Count
from moorage.model.core.warnings import Notice, Warn
from moorage.model.pods.workload_kinds import WorkloadKind
from moorage.model.workloads.autoscalers import scales_a_tenant
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS
from moorage.model.workloads.hooks import Hook, is_hook, read_hook
from moorage.model.workloads.ignored_annotations import ignored_annotations
from moorage.model.workloads.passive import decoded
from moorage.model.workloads.workload import Workload, read_workload

KINDS = (
    "Cluster", "Shard", "ShardPool", "Tenant", "PlacementPolicy", "ClusterPlacementPolicy", "OverridePolicy",
    "ClusterOverridePolicy", "WorkloadKind", "Reservation", "Grant", "Placement", "Snapshot", "Bundle",
    "ClusterBundle", "FleetQuota",
)  # fmt: skip
MAX_FLEET_NODES = 5_000_000
# The ledger has a cell for every resource on every node, whether that node offers it or not.
MAX_NODE_RESOURCES = 30_000_000
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA_FIELDS = ("name", "namespace", "labels", "annotations", *SET_BY_CLUSTERS)

Kinds = Mapping[tuple[str, str], WorkloadKind]


class TenantSpec(Strict, frozen=True):
    replicas: Count = 1


@dataclass
class Inputs:
    """What `load` returns and `plan` takes. Its fields are not public."""

    targets: list[Target] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)
    overrides: list[Override] = field(default_factory=list)
    kinds: dict[tuple[str, str], WorkloadKind] = field(default_factory=lambda: dict(BUILT_IN_KINDS))
    workloads: dict[Ref, Workload] = field(default_factory=dict)
    passive: dict[Ref, Manifest] = field(default_factory=dict)
    hooks: dict[Ref, Hook] = field(default_factory=dict)
    # On a hub: the objects without pods that are not accepted, each with the reason.
    refused: dict[Ref, tuple[Manifest, str]] = field(default_factory=dict)
    # The kinds that are taken to be namespaced only because nothing says otherwise.
    unscoped: set[tuple[str, str]] = field(default_factory=set)
    records: dict[Ref, Record] = field(default_factory=dict)
    snapshots: dict[str, SnapshotSpec] = field(default_factory=dict)
    reservations: dict[Ref, Reservation] = field(default_factory=dict)
    # For each reservation and the number of its window: the calendar, or why it could not be had.
    calendars: dict[tuple[Ref, int], bytes | str] = field(default_factory=dict)
    # The addresses of those that must be fetched.
    feeds: dict[tuple[Ref, int], str] = field(default_factory=dict, repr=False)
    pools: list[ShardPool] = field(default_factory=list)
    are_pools_read: bool = False
    mailboxes: dict[str, Mailbox] = field(default_factory=dict)
    grants: list[GrantSpec] = field(default_factory=list)
    quotas: list[FleetQuota] = field(default_factory=list)
    quota_of: dict[str, FleetQuota] = field(default_factory=dict)
    # On a hub: the namespaces whose own policies may evict nothing of another namespace for its priority.
    without_priorities: set[str] = field(default_factory=set)
    # For a namespace, the clusters on which its name is taken.
    foreign_namespaces: dict[str, set[str]] = field(default_factory=dict)
    # For a cluster, the kinds that it does not list.
    unlisted: dict[str, Collection[tuple[str, str]]] = field(default_factory=dict)
    # The clusters that are the hub itself, and so get nothing but reserved pods and pools' assignments.
    hubs: set[str] = field(default_factory=set)
    # The revision that a workload really runs, where its manifest has been rolled back or undone.
    reverted: dict[Ref, Workload] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


def assemble(
    manifests: Iterable[Manifest],
    *,
    check_policy: Callable[[PolicySpec], object] = lambda spec: None,
    known: Mapping[Ref, Workload] = {},
    on_hub: bool = False,
) -> tuple[Inputs, list[Problem]]:
    """`manifests` have distinct identities.

    The order in which they come changes nothing. `known` workloads are not read again.
    """
    by_ref = {manifest.ref: manifest for manifest in sorted(manifests, key=lambda m: ref_order(m.ref))}
    inputs, problems, plain, hooks = Inputs(), [], {}, {}
    for ref, manifest in by_ref.items():
        try:
            if ref.group == GROUP:
                _add_own(manifest, inputs, check_policy)
            if ref.group != GROUP or ref.type == catalog.TENANT:
                if ref.namespace == NAMESPACE:
                    raise FieldError(f"{NAMESPACE} is for reserved pods alone", "Use another.", "metadata", "namespace")
                check_annotations(manifest)
                read = decoded(manifest)
                if catalog.is_cluster_made(manifest, by_ref, on_hub=on_hub):
                    continue
                if scales_a_tenant(manifest):
                    inputs.notices.append(Warn.SCALES_A_TENANT.about(ref))
                elif is_hook(manifest):
                    hooks[ref] = read_hook(manifest)
                else:
                    plain[ref] = without_count(manifest) if not on_hub and _has_default_count(manifest) else read
        except (FieldError, InvalidFieldsError) as error:
            problems += manifest.problems(error)
        except InputError as error:
            problems += error.problems
    inputs.workloads, inputs.passive, unreadable = split_workloads(plain, inputs.kinds, known)
    problems += _add_hooks(hooks.values(), inputs) + ignored_annotations(
        inputs.workloads.values(), inputs.passive.values(), inputs.hooks.values()
    )
    inputs.quota_of, overlaps = assign_quotas(inputs.quotas, namespaces_of(inputs) if inputs.quotas else {})
    problems += [problem for overlap in overlaps for problem in overlap_problems(*overlap)]
    _match_snapshots(inputs)
    inputs.targets.sort(key=lambda target: natural(target.name))
    if cause := _fleet_limit_passed(inputs):
        problems.append(Problem("", 0, "", cause, "Lower maxNodes, or plan the fleet in parts."))
    return inputs, problems + unreadable


def namespaces_of(inputs: Inputs) -> dict[str, Labels]:
    """Every namespace that has a manifest or takes room, with its labels."""
    used = (ref.namespace for ref in (*inputs.workloads, *inputs.reservations, *inputs.records) if ref.namespace)
    declared = {ref.name: found.labels for ref, found in inputs.passive.items() if ref.type == catalog.NAMESPACE}
    return {name: declared.get(name, {}) for name in (*used, *declared)}


def _has_default_count(manifest: Manifest) -> bool:
    is_one = manifest.ref.group == "apps" and dig(manifest.body, "/spec/replicas") == 1
    return is_one and catalog.is_export(manifest.body) and is_count_written(manifest) is False


def _add_hooks(hooks: Iterable[Hook], inputs: Inputs) -> list[Problem]:
    problems: list[Problem] = []
    for hook in hooks:
        if not hook.runs and hook.is_helms:
            inputs.notices.append(Warn.HELM_HOOK.about(hook.ref))
            continue
        kind = inputs.kinds.get(hook.ref.type)
        try:
            workload = read_workload(hook.manifest, kind) if kind and kind.components else None
            inputs.hooks[hook.ref] = replace(hook, workload=workload)
        except InputError as error:
            problems += error.problems
    return problems


def _fleet_limit_passed(inputs: Inputs) -> str:
    specs = {target.name: target.spec for target in inputs.targets if isinstance(target.spec, ClusterSpec)}
    nodes, resources = 0, {"cpu", "memory", "pods"}
    for name, spec in specs.items():
        seen = inputs.snapshots[name].nodes if name in inputs.snapshots else ()
        nodes += max(sum(group.ceiling for group in spec.node_groups), sum(len(like.names) for like in seen))
        resources.update(*(group.allocatable for group in spec.node_groups), *(like.allocatable for like in seen))
    if nodes > MAX_FLEET_NODES:
        return f"the clusters may grow to {nodes:,} nodes, which passes the limit of {MAX_FLEET_NODES:,}"
    if nodes * len(resources) > MAX_NODE_RESOURCES:
        return f"{nodes:,} nodes times {len(resources):,} kinds of resource pass the limit of {MAX_NODE_RESOURCES:,}"
    return ""


def _match_snapshots(inputs: Inputs) -> None:
    """Snapshots alone make a fleet.

    Beside Clusters they do not, or one left lying about would bring its cluster back.
    """
    if not inputs.targets:
        inputs.targets = [Target(name=name, labels={}, spec=ClusterSpec()) for name in inputs.snapshots]
    for name in sorted(inputs.snapshots.keys() - {target.name for target in inputs.targets if not target.is_shard}):
        del inputs.snapshots[name]
        inputs.notices.append(Warn.UNUSED_SNAPSHOT.about(name))


def _add_own(manifest: Manifest, inputs: Inputs, check_policy: Callable[[PolicySpec], object]) -> None:
    ref, spec = manifest.ref, manifest.body.get("spec")
    _check_envelope(manifest)
    if ref.type != catalog.TENANT:
        refuse_safety_annotations(manifest, f"it has no effect on a {ref.kind}", "Annotate the workloads.")
    match ref.kind:
        case "Cluster" | "Shard":
            _add_target(manifest, inputs)
        case "PlacementPolicy" | "ClusterPlacementPolicy":
            policy = decode(PolicySpec, spec, "spec")
            check_reach(ref, policy.select)
            check_policy(policy)
            inputs.policies.append(Policy(manifest, policy))
        case "OverridePolicy" | "ClusterOverridePolicy":
            override = decode(OverrideSpec, spec, "spec")
            check_reach(ref, override.select)
            for index, rule in enumerate(override.rules):
                refuse_steering_in(rule, "spec", "rules", index)
            inputs.overrides.append(Override(manifest, override))
        case "WorkloadKind":
            kind = decode(WorkloadKind, spec, "spec")
            key = (kind.group, kind.kind)
            if inputs.kinds.get(key) not in (None, kind, BUILT_IN_KINDS.get(key)):
                raise FieldError(f"another WorkloadKind describes {kind.kind} differently", "Keep one.", "spec", "kind")
            inputs.kinds[key] = kind
        case "Placement":
            record = Record(manifest, decode(RecordSpec, spec, "spec"))
            other = inputs.records.setdefault(record.workload, record)
            if other.manifest.body["spec"] != spec:
                cause = f"{other.manifest.ref} in {other.manifest.origin.file} also records {record.workload}"
                raise FieldError(cause, "Keep the one that is true.", "spec", "workload")
        case "Snapshot":
            inputs.snapshots[ref.name] = decode(SnapshotSpec, spec, "spec")
        case "Tenant":
            decode(TenantSpec, spec, "spec")
        case "Grant":
            inputs.grants.append(decode(GrantSpec, spec, "spec"))  # Only a hub heeds them.
        case "FleetQuota":
            inputs.quotas.append(FleetQuota(manifest, decode(FleetQuotaSpec, spec, "spec")))
        case "Reservation":
            inputs.reservations[ref] = read_reservation(manifest)
        case "ShardPool":
            status = decode(ShardPoolStatus, manifest.body.get("status"), "status")
            inputs.pools.append(ShardPool(manifest, decode(ShardPoolSpec, spec, "spec"), status))


def tenant_manifest(ref: Ref, labels: Mapping[str, str], replicas: int) -> Manifest:
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": dict(labels)}
    body = {"apiVersion": API_VERSION, "kind": ref.kind, "metadata": metadata, "spec": {"replicas": replicas}}
    return Manifest(ref, body, Origin(f"{ref.kind}.{ref.group}/{ref.path}"))


def _check_envelope(manifest: Manifest) -> None:
    body = manifest.body
    if body["apiVersion"] != API_VERSION:
        raise FieldError(f'unknown version "{body["apiVersion"]}"', f"Use {API_VERSION}.", "apiVersion")
    if manifest.ref.kind not in KINDS:
        raise FieldError(f'unknown kind "{manifest.ref.kind}"', suggest(manifest.ref.kind, KINDS), "kind")
    if manifest.ref.kind != "Placement":
        faults = [
            FieldError(f'unknown field "{key}"', suggest(key, known), *path, key)
            for holder, known, path in ((body, _TOP_FIELDS, ()), (body["metadata"], _METADATA_FIELDS, ("metadata",)))
            for key in islice(holder, MOST_PROBLEMS)
            if key not in known
        ]
        if faults:
            raise InvalidFieldsError(faults)


def _add_target(manifest: Manifest, inputs: Inputs) -> None:
    name, raw = manifest.ref.name, manifest.body.get("spec")
    if inputs.targets and inputs.targets[-1].name == name:
        raise FieldError("a Cluster and a Shard have this name", "Rename one.", "metadata", "name")
    spec = decode(ShardSpec, raw, "spec") if manifest.ref.kind == "Shard" else decode(ClusterSpec, raw, "spec")
    status = decode(TargetStatus, manifest.body.get("status"), "status")
    if manifest.body["metadata"].get("deletionTimestamp"):
        spec = replace(spec, taints=(*spec.taints, TERMINATING))
    inputs.targets.append(Target(name=name, labels=manifest.labels, spec=spec, status=status))


def split_workloads(
    objects: Mapping[Ref, Manifest], kinds: Kinds, known: Mapping[Ref, Workload] = {}
) -> tuple[dict[Ref, Workload], dict[Ref, Manifest], list[Problem]]:
    """The workloads with their members, the objects that run no pods, and what could not be read. Hooks are none."""
    members = _members(objects, kinds)
    taken = {member.ref for found in members.values() for member in found}
    workloads, passive = {}, {}
    problems: list[Problem] = []
    for ref, manifest in objects.items():
        kind = kinds.get(ref.type)
        if ref in taken or is_hook(manifest):
            continue
        if kind is None or not kind.components:
            passive[ref] = manifest
            continue
        if (old := known.get(ref)) and (old.manifest, old.kind, list(old.members)) == (
            manifest,
            kind,
            members.get(ref, []),
        ):
            workloads[ref] = old
            continue
        try:
            workloads[ref] = read_workload(manifest, kind, members.get(ref, ()))
        except InputError as error:
            problems += error.problems
    return workloads, passive, problems


def _members(objects: Mapping[Ref, Manifest], kinds: Kinds) -> dict[Ref, list[Manifest]]:
    members: dict[Ref, list[Manifest]] = {}
    by_label: dict[tuple[str, str], list[tuple[WorkloadKind, str]]] = {}
    for kind in kinds.values():
        for spec in kind.members:
            if spec.label:
                by_label.setdefault((spec.group, spec.kind), []).append((kind, spec.label))
    for ref, manifest in objects.items():
        for kind, label in by_label.get(ref.type, ()):
            owner = Ref(ref.namespace, manifest.labels.get(label, ""), kind.kind, kind.group)
            if owner in objects:
                members.setdefault(owner, []).append(manifest)
        for spec in kinds[ref.type].members if ref.type in kinds else ():
            named = Ref(ref.namespace, str(dig(manifest.body, spec.name)) if spec.name else "", spec.kind, spec.group)
            if named in objects:
                members.setdefault(ref, []).append(objects[named])
    return members
