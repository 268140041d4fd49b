"""Names the objects that go to no cluster, and the fields that copies lack, each with the reason."""

from collections.abc import Iterator, Mapping

from moorage.engine.decision import Decision
from moorage.engine.result.assignments import Assignment
from moorage.manifests.cleaning import in_doubt
from moorage.manifests.shipments import Shipments, is_paused
from moorage.model.api.policies import Policy
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import listed
from moorage.model.core.objects import Manifest, Ref
from moorage.model.core.releases import instance_of
from moorage.model.core.warnings import Notice, Warn
from moorage.model.followers.webhooks import services_called


def unsent_objects(decision: Decision, shipments: Shipments) -> dict[Ref, str]:
    """Why each selected object, hook or needed follower goes to no cluster. Workloads have their placements."""
    resolver, inputs = decision.resolver, decision.inputs
    if not (inputs.passive or inputs.hooks):
        return {}
    sent = {ref for here in shipments.values() for ref, shipment in here.items() if not shipment.tentative}
    # The followers of a copy that stands are not sent, and are there all the same.
    leaders: dict[Ref, Assignment] = {}
    reasons: dict[Ref, str] = {}
    needed: dict[Ref, str] = {}
    for assignment in (
        decision.assignments.values() if any(ref not in sent or not ref.namespace for ref in inputs.passive) else ()
    ):
        workload, policy = assignment.workload, assignment.policy
        followers = resolver.following(workload, policy, None).found
        leaders |= dict.fromkeys(followers, assignment)
        if assignment.counts and not assignment.reserved:
            sent |= {ref for ref in followers if not services_called(inputs.passive[ref])}
            why = f"{workload.ref} needs it, and only a ClusterPlacementPolicy reaches it"
            held = [shipments.get(target, {}) for target in assignment.counts]
            needed |= {
                ref: why for ref in resolver.out_of_reach(workload, policy) if any(ref not in there for there in held)
            }
    for ref, manifest in inputs.passive.items():
        if ref in sent or ref.type == catalog.NAMESPACE:
            continue
        selecting = resolver.selection.policy_of(manifest)
        if selecting or (ref in leaders and services_called(manifest)):
            reasons[ref] = _why_unsent(decision, manifest, selecting, leaders.get(ref), sent)
    for ref, hook in inputs.hooks.items():
        if hook.runs and ref not in sent:
            reasons[ref] = _why_no_hook(decision, hook.manifest)
    return {ref: why for ref, why in reasons.items() if why} | needed


def _why_unsent(
    decision: Decision, manifest: Manifest, policy: Policy | None, leader: Assignment | None, sent: set[Ref]
) -> str:
    if is_paused(manifest):
        return "it is a dry run, or on hold"
    if annotations.switch(manifest, annotations.FOLLOW) is False:
        return f'it is annotated {annotations.FOLLOW}: "false"'
    for service in sorted(services_called(manifest)):
        where = "has pods on no cluster" if service in decision.inputs.passive else "is not among the inputs"
        return f"it goes only with {service}, which {where}"
    definition = decision.resolver.graph(None).definition_of(manifest.ref)
    if definition and definition not in sent and services_called(decision.inputs.passive[definition]):
        return f"it goes only with {definition}, whose conversion webhook has pods on no cluster"
    if leader:
        return f"it follows {leader.workload.ref}, which {_why_nowhere(leader)}"
    if releases := decision.resolver.releases.labelled(manifest):
        return f"it goes with {releases[0]}, which runs nowhere"
    if policy and policy.spec.broadcast:
        return f"{policy.ref} has no eligible cluster"
    cause = f"it goes with the workloads of {policy and policy.ref}, and none runs"
    return f"{cause}. With broadcast: true, that policy would send it alone"


def _why_nowhere(assignment: Assignment) -> str:
    if assignment.paused or assignment.reserved:
        return "is only reserved" if assignment.reserved else "is only previewed"
    return "is placed nowhere"


def _why_no_hook(decision: Decision, manifest: Manifest) -> str:
    resolver = decision.resolver
    if is_paused(manifest):
        return "it is a dry run, or on hold, and its release waits for it"
    if annotations.switch(manifest, annotations.FOLLOW) is False:
        return f'it is annotated {annotations.FOLLOW}: "false"'
    if release := next((r for r in resolver.releases if any(hook.ref == manifest.ref for hook in r.hooks)), None):
        is_there = any(
            decision.assignments[ref].counts and not decision.assignments[ref].reserved for ref in release.workloads
        )
        return "" if is_there else f"it is a hook of {release}, which runs nowhere"
    if not manifest.ref.namespace and not resolver.selection.policy_of(manifest):
        return "it is a hook that only a ClusterPlacementPolicy reaches"
    if name := instance_of(manifest):
        return f'it is a hook, and no policy places a workload of the release "{name}" with it'
    return "it is a hook, and no policy selects both it and a workload of its namespace"


def unsent_notices(reasons: Mapping[Ref, str]) -> Iterator[Notice]:
    by_reason: dict[str, list[str]] = {}
    for ref, why in sorted(reasons.items()):
        by_reason.setdefault(why, []).append(str(ref))
    for why, names in by_reason.items():
        yield Warn.NOT_SENT.about(objects=", ".join(names), cause=why)


def field_notices(shipments: Shipments) -> Iterator[Notice]:
    manifests = {ref: s.manifest for here in shipments.values() for ref, s in here.items() if not s.is_made}
    unsure = []
    for ref, manifest in sorted(manifests.items()):
        if fields := in_doubt(manifest):
            unsure.append(f"{ref} ({', '.join(dict.fromkeys(field.rpartition('/')[2] for field in fields))})")
        if manifest.body["metadata"].get("ownerReferences") and not catalog.is_export(manifest.body):
            yield Warn.OWNERS_DROPPED.about(ref)
    if unsure:
        yield Warn.ALLOCATIONS_DROPPED.about(fields=listed(unsure))
