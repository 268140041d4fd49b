"""Makes a first revision from the copies that run, for workloads whose Placements have none."""

from collections.abc import Mapping
from typing import Any

import msgspec

from moorage.delivery.copies import Copy, Inventory, Listing, listings, stamped
from moorage.delivery.differences import differences, has_key
from moorage.delivery.rollouts.applications import Application
from moorage.delivery.rollouts.health import has_pods, is_serving
from moorage.delivery.rollouts.revisions import UNSTAGED, Item, Revision
from moorage.engine.inputs.followers import FollowerGraph
from moorage.engine.result.assignments import Assignment
from moorage.manifests.cleaning import portable, without
from moorage.manifests.shipments import Shipment, copy_of
from moorage.model.api.inputs import split_workloads
from moorage.model.core import catalog
from moorage.model.core.objects import Json, Manifest, Origin, Ref, dig, steps_of, with_value
from moorage.model.workloads.workload import runs_to_completion

_CRON_COMPLETIONS = "/spec/jobTemplate/spec/completions"
# Shares of a divided workload, which differ from the manifest although nothing has changed.
SHARES = ("/spec/completions", _CRON_COMPLETIONS, "/spec/minAvailable", "/spec/maxUnavailable")
_RESTARTED_AT = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt"


def running_revision(application: Application, members: Mapping[str, Inventory]) -> tuple[Revision, list[str]] | None:
    """With the clusters that already have what the inputs say. None if no copy that is seen differs from those."""
    kinds = {ref.type for ref in application.current.items}
    found: dict[str, Revision] = {}
    current, serving = [], []
    for name in sorted(application.present_on & members.keys()):
        held = members[name].of(kinds)
        if not isinstance(held, Listing):
            continue
        if running := [a for a in application.workloads if a.workload.ref in held.own]:
            found[name] = _revision_on(application, running, held.own)
            if not any(_differs(application, assignment, name, held) for assignment in running):
                current.append(name)
            if all(is_serving(assignment, held) for assignment in running if has_pods(assignment, name)):
                serving.append(name)
    if len(current) == len(found):
        return None
    # A cluster that has the change already is no witness of what came before it.
    first, *others = (revision for name, revision in found.items() if name not in current)
    if application.current.is_alike_everywhere and all(other.digest == first.digest for other in others):
        return first, current
    found = {name: revision for name, revision in found.items() if name not in current or name in serving}
    return Revision(secrets=sorted({ref for part in found.values() for ref in part.secrets}), by_cluster=found), current


def unseen_holders(application: Application, members: Mapping[str, Inventory]) -> set[str]:
    """The clusters that are recorded as running it, and do not show their copies now."""
    holders = {
        name for assignment in application.workloads for name in assignment.previous if name in assignment.counts
    }
    seen = listings(members, {ref.type for ref in application.current.items}, holders)
    return holders - seen.keys() - application.decision.resolver.missing


def _differs(application: Application, assignment: Assignment, cluster: str, held: Listing) -> bool:
    decision, revision = application.decision, application.current
    for ref in revision.uses[assignment.workload.ref]:
        if ref in decision.inputs.hooks or ref in held.foreign:
            continue
        if ref not in held.own:
            if ref in decision.resolver.following(assignment.workload, assignment.policy, cluster).found:
                return True
            continue
        item, copy = revision.items[ref], held.own[ref]
        ignored = {".".join(steps_of(pointer)) for pointer in (*item.counts, *SHARES)}
        body = without(copy_of(decision, Shipment(item.manifest), cluster), *item.counts)
        if dig(body, _RESTARTED_AT):
            body = with_value(body, _RESTARTED_AT, dig(copy.body, _RESTARTED_AT))
        if any(difference.path not in ignored for difference in differences(copy, stamped(body, copy.fleet or ""))):
            return True
    return False


def _revision_on(application: Application, running: list[Assignment], own: Mapping[Ref, Copy]) -> Revision:
    """A disruption budget and a Job are left out, since a copy has only its share of them."""
    inputs, revision, secrets = application.decision.inputs, Revision(), set[Ref]()
    namespaces = {"", *(assignment.workload.ref.namespace for assignment in running)}
    nearby = {ref: copy for ref, copy in own.items() if ref.namespace in namespaces}
    workloads, passive, _ = split_workloads(nearby, inputs.kinds)
    graph = FollowerGraph(passive, inputs.kinds)
    for assignment in running:
        workload = workloads.get(assignment.workload.ref)
        if workload is None or runs_to_completion(workload.kind):
            continue
        refs = {workload.ref, *(member.ref for member in workload.members)}
        refs |= graph.of_workload(workload, cluster_wide=not assignment.policy.ref.namespace).found
        refs |= {ref for ref in application.current.uses[workload.ref] if ref in own and ref in inputs.passive}
        secrets |= {ref for ref in refs if ref.type == catalog.SECRET}
        revision.uses[workload.ref] = sorted(r for r in refs if r.type not in UNSTAGED and r.type != catalog.PDB)
        for ref in revision.uses[workload.ref]:
            counts = [c.pointer for c in workload.components if c.pointer and c.holder == ref]
            revision.items[ref] = Item(_as_applied(own[ref], application.current.items.get(ref)), counts=counts)
    revision.secrets = sorted(secrets)
    return revision


def _as_applied(copy: Copy, current: Item | None) -> Manifest:
    """The fields that Moorage owns, so that applying them again changes no pod."""
    body = _owned(copy.body, msgspec.json.decode(copy.owned)) | {"apiVersion": copy.api_version, "kind": copy.ref.kind}
    body = portable(Manifest(copy.ref, {"metadata": {}} | body, Origin("")))
    if current:  # The whole, of which each cluster is given its share again.
        body = with_value(body, _CRON_COMPLETIONS, dig(current.manifest.body, _CRON_COMPLETIONS))
    return Manifest(copy.ref, body, Origin(""))


def _owned(value: Any, fields: Json) -> Any:
    """`fields` is a part of managedFields. An empty one stands for the whole value."""
    if isinstance(value, dict) and fields:
        return {key: _owned(entry, fields[f"f:{key}"]) for key, entry in value.items() if f"f:{key}" in fields}
    if isinstance(value, list) and fields:
        keys = [(msgspec.json.decode(key[2:]), inner) for key, inner in fields.items() if key[:2] in ("k:", "v:")]
        return [_owned(entry, inner) for entry in value for key, inner in keys if has_key(entry, key)]
    return value
