"""Works out what each cluster should hold, and the creations, updates and deletions that lead there."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

from msgspec import structs

from moorage.delivery.copies import Copy
from moorage.delivery.differences import differences
from moorage.delivery.pruning import Fate, PruneCandidates
from moorage.engine.decision import Decision
from moorage.engine.result.plan import Action, Change, Wave
from moorage.manifests.placeholders import FIXTURES
from moorage.manifests.shipments import Shipment, Shipments, copy_of, shipments_of
from moorage.manifests.unsent import field_notices, unsent_notices, unsent_objects
from moorage.model.api.reservations import RESERVATION
from moorage.model.core import catalog
from moorage.model.core.errors import InputError, Problem, listed
from moorage.model.core.objects import Json, Manifest, Ref, dig, natural
from moorage.model.core.warnings import Notice, Warn

# The objects that were last delivered to each cluster.
Baseline = Mapping[str, Mapping[Ref, Manifest]]
# For a shipment to a target: the copy, and what must be done for the target to hold it.
Send = Callable[[Shipment, str], tuple[Json, Action | None] | None]
# Sets of clusters that are to have other revisions than the inputs describe, each with the decision as they get it.
Revised = Sequence[tuple[frozenset[str], Decision]]


@dataclass
class Delivery:
    """`objects` is all that each cluster should hold. Those in `sent` are from the inputs; the rest are unchanged."""

    objects: dict[str, dict[Ref, Json]] = field(default_factory=dict)
    sent: dict[str, dict[Ref, Shipment]] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    # Why each of these goes to no cluster.
    unsent: dict[Ref, str] = field(default_factory=dict)
    leftovers: dict[str, list[Ref]] = field(default_factory=dict)
    # For each changed workload: the order in which its clusters get the change.
    waves: Mapping[Ref, Sequence[Wave]] = field(default_factory=dict)

    def add_changes(self, changes: Iterable[Change]) -> None:
        if more := list(changes):
            self.changes = _ordered(self.changes + more)

    def account_for(self, decision: Decision, shipments: Shipments) -> None:
        self.unsent = unsent_objects(decision, shipments)
        self.notices += [*unsent_notices(self.unsent), *field_notices(shipments), *_quota_notices(decision, shipments)]


def _quota_notices(decision: Decision, shipments: Shipments) -> Iterator[Notice]:
    inputs = decision.inputs
    for ref in inputs.passive:
        if ref.type == ("", "ResourceQuota") and ref.namespace not in inputs.quota_of:
            clusters = sum(ref in sent for sent in shipments.values())
            yield from [Warn.QUOTA_PER_CLUSTER.about(ref, clusters=clusters)] if clusters > 1 else ()


def deliver(
    decision: Decision,
    baseline: Baseline,
    *,
    with_secrets: bool,
    delete: Collection[Ref] = (),
    send: Send | None = None,
    unlisted: Mapping[str, Collection[tuple[str, str]]] = {},
    revised: Revised = (),
    replaced: Collection[Ref] = (),
    keeps_secret: Callable[[Ref, str], bool] = lambda ref, cluster: False,
) -> Delivery:
    """`unlisted` are the kinds that the baseline lacks, because a cluster did not list them.

    The `replaced` workloads are to be removed, but not yet.

    Raises InputError if an override does not apply.
    """
    resolver, delivery = decision.resolver, Delivery()
    decision_on = {name: view for names, view in revised for name in names}

    def as_file(shipment: Shipment, target: str) -> tuple[Json, Action | None]:
        there = baseline.get(target, {}).get(shipment.manifest.ref)
        body = copy_of(decision_on.get(target, decision), shipment, target, there)
        return body, "create" if there is None else "update" if there.body != body else None

    present = {name: held for name, held in baseline.items() if name in resolver.targets}
    shipments = shipments_of(decision, present=present, is_live=send is not None)
    _check_overrides(decision, shipments)
    delivery.account_for(decision, shipments)
    for names, view in revised:
        earlier = shipments_of(view, present=present, is_live=send is not None, only=names)
        shipments |= {name: earlier.get(name, {}) for name in names}
    for ref in (ref for ref, hook in decision.inputs.hooks.items() if send and not hook.runs):
        delivery.notices.append(Warn.ARGO_HOOK.about(ref))
    placements = {placement.workload: placement for placement in decision.plan.placements}
    for ref in replaced:
        counts = {entry.name: entry.replicas for entry in decision.inputs.records[ref].spec.entries}
        placements[ref] = structs.replace(placements[ref], state="Orphaned", targets=counts)
        delivery.notices.append(Warn.KEPT_UNTIL_REPLACED.about(ref))
    clusters = {target: sent for target, sent in shipments.items() if not resolver.is_shard(target)}
    secrets: set[str] = set()
    resets: list[str] = []
    stay: dict[Fate, list[str]] = {fate: [] for fate in Fate}

    for name in sorted(clusters.keys() | baseline.keys(), key=natural):
        held, sent = baseline.get(name, {}), clusters.get(name, {})
        candidates = PruneCandidates(decision_on.get(name, decision), placements, name, held)
        objects, fresh = delivery.objects.setdefault(name, {}), delivery.sent.setdefault(name, {})
        for ref, shipment in sent.items():
            withheld = ref.type == catalog.SECRET and not with_secrets
            if withheld:
                secrets.add(ref.path)
            if ref in held and (shipment.standing or withheld or ref in candidates.frozen):
                objects[ref] = held[ref].body
            elif not (shipment.tentative or withheld) and (made := (send or as_file)(shipment, name)):
                (objects[ref], action), fresh[ref] = made, shipment
                if action:
                    delivery.changes.append(Change(name, action, ref))
                if action == "update" and not send and _drops_count(shipment, held[ref].body, objects[ref]):
                    resets.append(f"{ref} on {name}")
                if action == "update" and _is_stuck(decision, ref, name, held.get(ref), objects[ref]):
                    delivery.notices.append(Warn.STUCK_UPDATE.about(ref, cluster=name))
                if ref in placements and placements[ref].state == "Held":
                    delivery.notices.append(Warn.HOLD_WITHOUT_COPY.about(ref, cluster=name))
        for ref, fate in candidates.fates(sent, named=delete, unlisted=unlisted.get(name, ())).items():
            if ref.type == catalog.SECRET and keeps_secret(ref, name):
                objects[ref] = held[ref].body
            elif fate is Fate.DELETE:
                delivery.changes.append(Change(name, "delete", ref))
            else:
                objects[ref] = held[ref].body
                if fate is not Fate.KEEP and ref.type != catalog.NAMESPACE:
                    stay[fate].append(f"{ref} on {name}")
                    if ref not in placements:
                        delivery.leftovers.setdefault(name, []).append(ref)

    remaining = {ref for objects in delivery.objects.values() for ref in objects}
    changes = [
        structs.replace(c, remains=c.object in remaining) if c.action == "delete" else c for c in delivery.changes
    ]
    delivery.changes = _ordered([*changes, *_tenant_changes(decision)])
    if secrets:
        delivery.notices.append(Warn.SECRETS_LEFT_OUT.about(secrets=listed(sorted(secrets))))
    if resets:
        delivery.notices.append(Warn.COUNT_DROPPED.about(copies=listed(resets)))
    for fate, reason in ((Fate.LEFTOVER, Warn.KEPT_UNTIL_PRUNED), (Fate.PRECIOUS, Warn.KEPT_UNTIL_NAMED)):
        if stay[fate]:
            delivery.notices.append(reason.about(copies=listed(sorted(stay[fate]))))
    return delivery


def _is_stuck(decision: Decision, ref: Ref, cluster: str, old: Manifest | None, new: Json) -> bool:
    assignment = decision.assignments.get(ref)
    if not (old and assignment and cluster in assignment.without_surge):
        return False
    if isinstance(old, Copy):
        return any(difference.path.startswith("spec.template") for difference in differences(old, new))
    return bool(dig(old.body, "/spec/template") != dig(new, "/spec/template"))


def _drops_count(shipment: Shipment, before: Json, after: Json) -> bool:
    """Applying a manifest that has lost a field puts that field back to its default."""
    if not shipment.free_count:
        return False
    had, has = (dig(body, shipment.free_count[0]) for body in (before, after))
    return has is None and isinstance(had, int) and had > 1


def presumed_delivery(decision: Decision) -> Delivery:
    """With nothing to compare against, targets are taken to hold the inputs at the recorded counts."""
    after = shipments_of(decision)
    _check_overrides(decision, after)
    before = shipments_of(decision, recorded=True) if decision.inputs.records else {}
    remaining = {ref for sent in after.values() for ref in sent} if before else set()
    changes = []
    for target, sent in after.items():
        had, name = before.get(target, {}), target
        changes += [
            Change(name, "create", ref) for ref, sending in sent.items() if not (ref in had or sending.tentative)
        ]
        changes += [
            Change(name, "update", ref) for ref in had if ref in sent and _counts(had[ref]) != _counts(sent[ref])
        ]
    for target, had in before.items():
        gone = [
            ref
            for ref in had
            if ref not in after.get(target, ()) and ref.type not in catalog.PRECIOUS and ref not in FIXTURES
        ]
        changes += [Change(target, "delete", ref, ref in remaining) for ref in gone]
    for placement in decision.plan.placements:
        if placement.state == "Removed" and placement.workload.type != RESERVATION:
            changes += [Change(name, "delete", placement.workload, remains=False) for name in placement.previous]
    delivery = Delivery(changes=_ordered(changes))
    delivery.account_for(decision, after)
    return delivery


def _counts(shipment: Shipment) -> object:
    return shipment.counts[shipment.autoscaled :], shipment.shares, shipment.ceiling


def _tenant_changes(decision: Decision) -> Iterator[Change]:
    for placement in decision.plan.placements:
        if placement.workload.type == catalog.TENANT:
            before, after = placement.previous, {**placement.retiring, **placement.targets}
            for name in {**before, **after}:
                if name not in after:
                    yield Change(name, "delete", placement.workload, bool(after))
                elif before.get(name) != placement.targets.get(name, 0) + placement.retiring.get(name, 0):
                    yield Change(name, "update" if name in before else "create", placement.workload)


def _ordered(changes: list[Change]) -> list[Change]:
    by_target: dict[str, list[Change]] = {}
    for change in changes:
        by_target.setdefault(change.target, []).append(change)
    ordered = (sorted(by_target[name], key=attrgetter("object")) for name in sorted(by_target, key=natural))
    return list(chain.from_iterable(ordered))


def _check_overrides(decision: Decision, shipments: Shipments) -> None:
    problems: list[Problem] = []
    for target, sent in shipments.items() if decision.inputs.overrides else ():
        for shipment in (shipment for shipment in sent.values() if not shipment.is_made):
            try:
                decision.resolver.object_at(shipment.manifest, target)
            except InputError as error:
                problems += error.problems
    if problems:
        raise InputError(problems)
