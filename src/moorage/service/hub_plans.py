"""Plans from a hub's objects, with files in place of some. Nothing is written."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import structs

from moorage.delivery.change_sets import SyncPlan
from moorage.engine.cycle.max_moves import rationed
from moorage.engine.decision import Decision
from moorage.engine.options import Options
from moorage.engine.result.plan import Placement
from moorage.hub.cache.bundles import Bundles
from moorage.hub.cache.entries import Entry
from moorage.hub.cache.store import Store
from moorage.hub.cache.wanted_kinds import wanted_kinds
from moorage.hub.reader import Reader
from moorage.hub.scheduling import brakes
from moorage.hub.scheduling.full_plan import Capture, FullPlan, plan_fleet
from moorage.hub.settings import Settings
from moorage.hub.status.placement_status import reason_on_hub
from moorage.hub.tenancy.grants import Fault, Refusal
from moorage.kube.client import Client
from moorage.kube.config import Access, Kubeconfig
from moorage.kube.errors import ApiError
from moorage.kube.tasks import together
from moorage.model.api.bundles import is_secret_part
from moorage.model.api.inputs import Inputs
from moorage.model.api.targets import Target
from moorage.model.core import catalog
from moorage.model.core.annotations import FLEET
from moorage.model.core.errors import FieldError, InputError
from moorage.model.core.objects import GROUP, Manifest, Ref
from moorage.model.core.selectors import Taint
from moorage.model.core.units import MAX_COUNT
from moorage.model.core.warnings import Notice, Warn
from moorage.report.summary import Report
from moorage.service import planning
from moorage.service.planning import Say
from moorage.sources.manifests import read_manifests


class Hub(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    fleet: str

    def access(self) -> Access:
        return Kubeconfig.load(self.kubeconfig).access(self.context)

    def settings(self) -> Settings:
        config = Kubeconfig.load(self.kubeconfig)
        return Settings(identity="", kubeconfig=lambda: config, fleet=self.fleet, hub=self.access(), is_personal=True)


class HubState(NamedTuple):
    """What the controller would plan from."""

    capture: Capture
    inputs: Inputs
    options: Options
    faults: Mapping[Ref, Fault]

    @classmethod
    def of(cls, capture: Capture, full_plan: FullPlan, notices: Sequence[Notice] = ()) -> "HubState":
        decision, faults = full_plan.sync_plan.decision, full_plan.faults
        refused = [
            Warn.NOT_ACCEPTED.about(ref, reason=fault.reason.value, message=fault.message)
            for ref, fault in faults.items()
            if fault.reason not in (Refusal.HELD, Refusal.PENDING)
        ]
        inputs = replace(decision.inputs, notices=[*decision.inputs.notices, *notices, *refused])
        return cls(capture, inputs, decision.options, faults)

    def under(self, options: Options) -> Options:
        return replace(options, deleted=self.options.deleted, spared=self.options.spared, held=self.options.held)

    def report(self, decision: Decision) -> Report:
        capture = self.capture
        members = {name: view.inventory for name, view in capture.clusters.items() if view.inventory}
        sync_plan = SyncPlan(decision, capture.fleet, shares_namespaces=True, revisions=capture.revisions)
        delivery = sync_plan.preview(members, capture.evidence())
        return planning.report_of(as_on_hub(decision, self.faults), delivery)


def as_on_hub(decision: Decision, faults: Mapping[Ref, Fault]) -> Decision:
    """The engine knows a workload that was set aside only by its record, as it does an orphan."""

    def told(placement: Placement) -> Placement:
        if fault := faults.get(placement.workload):
            return structs.replace(placement, state="Held", reason=f"{fault.reason}: {fault.message}")
        return structs.replace(placement, reason=reason_on_hub(placement)) if placement.orphan else placement

    return replace(decision, plan=replace(decision.plan, placements=tuple(map(told, decision.plan.placements))))


def with_taints(inputs: Inputs, name: str, edit: Callable[[Sequence[Taint]], Sequence[Taint]]) -> Inputs:
    def edited(target: Target) -> Target:
        return structs.replace(target, spec=structs.replace(target.spec, taints=tuple(edit(target.spec.taints))))

    return replace(inputs, targets=[edited(target) if target.name == name else target for target in inputs.targets])


def rebalanced(
    state: HubState, options: Options, refs: Sequence[Ref], most: int | None, say: Say
) -> tuple[Decision, dict[Ref, int]]:
    """With how many replicas each workload moves. Asked for just those moves, the controller decides alike."""
    quiet = planning.run(state.inputs, options, say)
    before = {placement.workload: placement.targets for placement in quiet.plan.placements}

    def moves_in(decision: Decision) -> dict[Ref, int]:
        placements = (p for p in decision.plan.placements if p.workload in state.capture.records)
        counts = {
            p.workload: sum(max(0, n - p.targets.get(t, 0)) for t, n in before[p.workload].items()) for p in placements
        }
        return {ref: count for ref, count in counts.items() if count}

    def attempt(options: Options) -> Decision:
        among = dict.fromkeys(refs, MAX_COUNT) if options.rebalance else options.moves
        return planning.run(state.inputs, replace(options, rebalance=False, moves=among), say)

    moves = moves_in(attempt(replace(options, rebalance=True)) if most is None else rationed(attempt, options, most))
    decision = planning.run(state.inputs, replace(options, moves=moves), say)
    return decision, moves if moves_in(decision) else {}


def read_hub(hub: Hub, files: Sequence[str], namespace: str, now: int, say: Say) -> HubState:
    read = read_manifests(files, namespace)
    if read.problems:
        raise InputError(read.problems)

    async def run() -> tuple[Capture, list[Notice]]:
        async with Client.to(hub.access()) as client, Reader(client, hub.settings()).opened() as reader:
            store = reader.store
            Bundles(store).unpack()
            bundled, clusters = set(store.contained), {e.manifest.ref.name for e in store.of_kind((GROUP, "Cluster"))}
            notices = await _suppose(store, read.manifests)
            capture = await reader.capture()
            # A Cluster that is only in a file has the nodes that it declares.
            troubles = {name: cause for name, cause in reader.troubles().items() if name in clusters}
            views = {n: view for n, view in capture.clusters.items() if n in troubles or n not in reader.troubles()}
            notices += [Warn.UNREACHABLE.about(name, cause=cause) for name, cause in troubles.items()]
            notices += [Warn.PAUSED.about()] if brakes.switches(store, hub.fleet).is_paused else []
            return _without(replace(capture, clusters=views, now=now), bundled - capture.objects.keys()), notices

    say("Reading the hub and the clusters")
    capture, notices = asyncio.run(run())
    return HubState.of(capture, plan_fleet(capture), [*read.notices, *notices])


def _without(capture: Capture, dropped: set[Ref]) -> Capture:
    """For the objects that a new version of a bundle no longer has."""
    records = {
        ref: found.with_spec(removed=True) if ref in dropped else found for ref, found in capture.records.items()
    }
    return replace(capture, records=records, deleted=capture.deleted | (dropped - records.keys()))


async def _suppose(store: Store, manifests: Sequence[Manifest]) -> list[Notice]:
    """First those that say which others are read."""
    notices = []
    for are_first in (True, False):
        some = [
            m
            for m in manifests
            if (m.ref.group == GROUP or m.ref.type in (catalog.NAMESPACE, catalog.CRD)) == are_first
        ]
        await store.track(wanted_kinds(store))
        entries = await together(_as_stored(store, manifest) for manifest in some)
        for manifest, entry in sorted(zip(some, entries, strict=True), key=lambda pair: bool(pair[0].ref.namespace)):
            if cause := _why_unread(store, manifest, entry):
                notices.append(Warn.NOT_OF_FLEET.about(manifest.ref, cause=cause))
            elif entry:
                store.suppose(entry)
    return notices


async def _as_stored(store: Store, manifest: Manifest) -> Entry | None:
    """With the hub's defaults, so that a file which is already applied changes nothing."""
    if (resource := store.served.by_version.get((manifest.api_version, manifest.ref.kind))) is None:
        return None
    try:
        raw = await Client(store.client.transport, manager="kubectl").impose(resource, manifest.body, dry_run=True)
    except ApiError as error:
        if error.status not in (403, 404):
            raise InputError(
                manifest.problems(FieldError(f"the hub would refuse it: {error}", "Correct it."))
            ) from None
        raw = msgspec.json.encode(manifest.body)
    return Entry(resource, raw)


def _why_unread(store: Store, manifest: Manifest, entry: Entry | None) -> str:
    ref = manifest.ref
    if entry is None:
        return f"the hub does not serve {ref.kind} in {manifest.api_version}. A bundle can hold it"
    if not store.caches(ref.type):
        return "neither a WorkloadKind nor a ClusterPlacementPolicy names its kind"
    if ref.namespace:
        is_read = ref.namespace in store.namespaces or is_secret_part(manifest)
        return "" if is_read else f"its namespace lacks the label {FLEET}: {store.label}"
    label = entry.manifest.labels.get(FLEET, "true" if ref.group == GROUP else "")
    return "" if label == store.label else f"it lacks the label {FLEET}: {store.label}"
