"""Finds the workloads to hold as they are, because a rule that they ran under is broken or gone."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from moorage.engine.decision import Decision
from moorage.hub.cache.bundles import Contents
from moorage.hub.tenancy.grants import Fault, Refusal, Tenancy
from moorage.model.api.inputs import Inputs
from moorage.model.api.placements import Record
from moorage.model.api.policies import ObjectSelector, targets_named
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError, listed
from moorage.model.core.objects import GROUP, Manifest, Ref, dig
from moorage.model.core.releases import instance_of
from moorage.model.workloads.hooks import is_hook


def governed(ref: Ref, inputs: Inputs, objects: Mapping[Ref, Manifest]) -> list[Ref]:
    """The objects that a policy, an override or a WorkloadKind would bear on if it were valid."""
    spec = objects[ref].body.get("spec") or {}
    if ref.kind == "WorkloadKind":
        return [found for found in objects if found.type == (spec.get("group"), spec.get("kind"))]
    if not ref.kind.endswith("Policy"):
        return []
    select: tuple[ObjectSelector, ...] = (ObjectSelector(),) * ref.kind.endswith("OverridePolicy")
    with suppress(FieldError, InvalidFieldsError):
        select = decode(tuple[ObjectSelector, ...], dig(spec, "/select")) or select

    def is_governed(found: Ref) -> bool:
        record = inputs.records.get(found)
        if record and record.spec.targets and ref.kind.endswith("PlacementPolicy"):
            return _policy_of(record) == ref
        return any(entry.matches(objects[found]) for entry in select)

    edited = inputs.passive if ref.kind.endswith("OverridePolicy") else ()
    return [
        found for found in (*inputs.workloads, *edited) if ref.namespace in ("", found.namespace) and is_governed(found)
    ]


def _policy_of(record: Record) -> Ref:
    kind, name = record.spec.policy.kind, record.spec.policy.name
    return Ref("" if kind.startswith("Cluster") else record.workload.namespace, name, kind, GROUP)


def beyond_grants(inputs: Inputs, tenancy: Tenancy) -> Iterator[tuple[Ref, Fault]]:
    """Those that run where their policy wants them, and no Grant allows it any more."""
    targets, policies = {t.name: t for t in inputs.targets}, {policy.ref: policy for policy in inputs.policies}
    for ref, record in inputs.records.items():
        rule = inputs.reservations.get(ref) or policies.get(_policy_of(record))
        if not (rule and (grants := tenancy.grants.get(rule.ref.namespace))):
            continue
        wanted = (t for entry in record.spec.targets if (t := targets.get(entry.name)) and rule.spec.targets.matches(t))
        if barred := [target.name for target in wanted if not any(g.targets.matches(target) for g in grants)]:
            remedy = f"it stays as it is until one does, or the targets of {rule.ref} leave that out"
            yield ref, Fault(Refusal.NOT_GRANTED, f"no Grant allows {listed(barred)} any more; {remedy}")


def under_old_names(inputs: Inputs) -> Iterator[tuple[Ref, Fault]]:
    """Those on a Cluster that was renamed, while a policy or an override of theirs still has its old name."""
    declared = {target.name for target in inputs.targets}
    policies = {policy.ref: policy.manifest for policy in inputs.policies}
    for ref, record in inputs.records.items():
        if not (former := set(record.spec.former_targets) - declared) or ref not in inputs.workloads:
            continue
        # An override of its followers counts too.
        overrides = (o.manifest for o in inputs.overrides if o.manifest.ref.namespace in ("", ref.namespace))
        for rule in filter(None, (policies.get(_policy_of(record)), *overrides)):
            if stale := sorted(former & targets_named(rule)):
                cause = f"the Cluster {listed(stale)} has been renamed, and {rule.ref} still has the old name"
                yield ref, Fault(Refusal.HELD, f"{cause}. It stays as it is until that is changed")


def under_unknown_names(inputs: Inputs) -> Iterator[tuple[Ref, Fault]]:
    """Those whose policy has dropped the name of their cluster, and has one that nothing has.

    That is a typing error, or the first half of a rename.
    """
    declared = {target.name for target in inputs.targets}
    named = {policy.ref: set(policy.spec.targets.names or ()) for policy in inputs.policies}
    doubtful = {ref: names for ref, names in named.items() if names - declared}
    for ref, record in inputs.records.items() if doubtful and not inputs.pools else ():
        names = doubtful.get(policy := _policy_of(record)) if ref in inputs.workloads else None
        if names and (dropped := [t.name for t in record.spec.targets if t.name in declared - names]):
            cause = f"{policy} names {listed(sorted(names - declared))}, which is not in the fleet"
            yield (
                ref,
                Fault(Refusal.HELD, f"{cause}. It stays on {listed(dropped)} until that is there, or is not named"),
            )


def without_their_hooks(
    inputs: Inputs, objects: Mapping[Ref, Manifest], faults: Mapping[Ref, Fault]
) -> Iterator[tuple[Ref, Fault]]:
    """A release must not change without a hook that is not accepted."""
    for hook, fault in faults.items():
        if hook in objects and is_hook(objects[hook]):
            for ref in _of_release(inputs, hook.namespace, instance_of(objects[hook]), objects_too=False):
                yield ref, Fault(fault.reason, f"its hook {hook} is not accepted: {fault.message}")


def with_their_holders(
    inputs: Inputs, contents: Mapping[Ref, Contents], holders: Mapping[Ref, Ref], faults: Mapping[Ref, Fault]
) -> dict[Ref, Fault]:
    """A bundle takes effect whole or not at all. Nor does a Helm release go without hooks that cannot be read."""
    refused: dict[Ref, Fault] = {}
    for ref, fault in faults.items():
        holder = holders.get(ref)
        if holder and holder.group == GROUP and fault.reason in (Refusal.INVALID, Refusal.NOT_GRANTED):
            refused.setdefault(holder, Fault(fault.reason, f"{ref}: {fault.message}"))
    found: dict[Ref, Fault] = {}
    for holder, inside in contents.items():
        reason = (
            Refusal.NOT_GRANTED
            if inside.is_ungranted
            else Refusal.INCOMPLETE
            if inside.is_incomplete
            else Refusal.INVALID
        )
        if not (own := faults.get(holder) or (Fault(reason, inside.fault) if inside.fault else refused.get(holder))):
            continue
        found[holder] = own
        if own.reason is not Refusal.INCOMPLETE:  # Until all its parts are there, the version before goes on.
            held = Fault(Refusal.HELD, f"it stays as it is while {holder} is not accepted: {own.message}")
            refs = [manifest.ref for manifest in inside.manifests if holders.get(manifest.ref) == holder]
            refs += _of_release(inputs, holder.namespace, inside.release, objects_too=False) if inside.release else ()
            found |= dict.fromkeys(refs, held)
    return {ref: fault for ref, fault in found.items() if ref not in faults}


def still_arriving(inputs: Inputs, releases: Iterable[tuple[str, str]]) -> Iterator[tuple[Ref, Fault]]:
    for namespace, name in releases:
        fault = Fault(Refusal.PENDING, "its release is still being written to the hub")
        yield from ((ref, fault) for ref in _of_release(inputs, namespace, name, objects_too=True))


def _of_release(inputs: Inputs, namespace: str, name: str, *, objects_too: bool) -> Iterator[Ref]:
    """Without a name, all workloads of the namespace."""
    manifests = [workload.manifest for workload in inputs.workloads.values()]
    if objects_too and name:
        manifests += inputs.passive.values()
    for manifest in manifests:
        is_near = manifest.ref.namespace == namespace or (bool(name) and "" in (namespace, manifest.ref.namespace))
        if is_near and name in ("", instance_of(manifest)) and manifest.ref.group != GROUP:
            yield manifest.ref


def taken_over(decision: Decision) -> Iterator[tuple[Ref, Fault]]:
    """Those that would lose replicas somewhere to another policy, because their own was deleted."""
    inputs = decision.inputs
    present = {policy.ref for policy in inputs.policies}
    for placement in decision.plan.placements:
        ref = placement.workload
        record = inputs.records.get(ref) if ref in decision.assignments and ref in inputs.workloads else None
        if not (record and record.spec.policy.name) or (gone := _policy_of(record)) in present:
            continue
        if losing := [t.name for t in record.spec.targets if placement.targets.get(t.name, -1) < t.replicas]:
            cause = f"{gone} is gone, and {placement.policy} would take replicas from {listed(losing)}"
            yield (
                ref,
                Fault(
                    Refusal.HELD, f"{cause}. To hand it over, create {gone.name} again and let it select other things"
                ),
            )
