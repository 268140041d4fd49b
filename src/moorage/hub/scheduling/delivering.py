"""The hub's part in delivery: storing Placements, holding back what is in doubt, and the brakes."""

import asyncio
import logging
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from moorage.delivery.change_sets import ChangeSet
from moorage.delivery.steps import Step
from moorage.engine.decision import Decision
from moorage.fleet.apply.delivery_loop import DeliveryLoop
from moorage.hub.cache.placements import Placements
from moorage.hub.cache.revisions import Revisions
from moorage.hub.cache.rollout_requests import delete_handled
from moorage.hub.cache.store import Store
from moorage.hub.loops.cluster_registry import ClusterConnection, ClusterRegistry
from moorage.hub.scheduling import brakes
from moorage.hub.scheduling.full_plan import Capture, FullPlan, blank_records
from moorage.hub.scheduling.preconditions import ahead_of_followers, ahead_of_hooks, may_linger
from moorage.hub.tenancy.grants import Tenancy
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json, Ref

_log = logging.getLogger(__name__)


class Delivered(NamedTuple):
    """A full plan, once it has been handed to the appliers."""

    capture: Capture
    full_plan: FullPlan
    # The workloads for which nothing is done yet, and the objects whose deletion the budget holds back.
    unrecorded: set[Ref]
    withheld: set[Ref]
    # Whether some Placement stays because a copy may still be on its way.
    is_lingering: bool


class HubDelivery:
    def __init__(
        self,
        store: Store,
        placements: Placements,
        revisions: Revisions,
        registry: ClusterRegistry,
        loop: DeliveryLoop,
        check: Callable[[], None],
    ) -> None:
        self._store, self._placements, self._registry, self._loop = store, placements, registry, loop
        self._revisions, self._check = revisions, check
        self._budget = brakes.DeletionBudget()
        self._withheld: set[Ref] = set()

    def pause(self) -> None:
        self._loop.withdraw()

    async def deliver(self, capture: Capture, full_plan: FullPlan, budget: int, but: Collection[Ref]) -> Delivered:
        """The Placements of the workloads in `but` have been written since the capture, and are left as they are."""
        decision, found = full_plan.sync_plan.decision, full_plan.change_set
        wanted = {ref: body for ref, body in full_plan.changed_records.items() if ref not in but}
        ending = (capture.records[ref] for ref, body in wanted.items() if body is None and ref in capture.records)
        lingering = await may_linger(ending, self._registry.connections, self._loop)

        async def store() -> set[Ref]:
            failed = await self._save(found, {ref: body for ref, body in wanted.items() if ref not in lingering})
            failed |= await ahead_of_followers(self._store, decision, found, capture.objects)
            failed |= await ahead_of_hooks(self._store, decision, found, capture.objects)
            self._withhold(full_plan, budget)
            return failed

        def permits(target: str, step: Step) -> bool:
            return step.ref not in self._withheld and step.leader not in self._withheld

        unrecorded = await self._loop.deliver(found, decision.inputs.kinds, store=store, permits=permits)
        await delete_handled(self._store, capture.requests, {ref.namespace for ref in unrecorded}, self._check)
        return Delivered(capture, full_plan, unrecorded, self._withheld, bool(lingering))

    async def _save(self, found: ChangeSet, records: Mapping[Ref, Json | None]) -> set[Ref]:
        """A revision is stored before the Placement that names it. Gives the workloads that are not recorded."""
        new, statuses = found.rollouts.revisions, found.rollouts.statuses
        users = [(ref, d) for ref, status in statuses.items() for d in (status.state.stable, status.state.inputs)]
        lost = await self._revisions.save(new, {digest: ref.namespace for ref, digest in users}) if new else set()
        failed = {ref for ref, digest in users if digest in lost}
        return failed | await self._placements.save({ref: body for ref, body in records.items() if ref not in failed})

    def _withhold(self, full_plan: FullPlan, budget: int) -> None:
        steps = [step for steps in full_plan.change_set.steps.values() for step in steps]
        withheld = self._budget.withheld(full_plan.sync_plan, steps, budget, asyncio.get_running_loop().time())
        if withheld and withheld != self._withheld:
            names = listed([str(ref) for ref in sorted(withheld)])
            _log.warning("the deletion budget of %d is exceeded, so none of these is deleted: %s", budget, names)
        self._withheld = withheld

    async def deliver_amended(self, decision: Decision, found: ChangeSet) -> set[Ref]:
        """Gives the workloads for which nothing is done yet."""
        placed = decision.assignments

        async def store() -> set[Ref]:
            objects = {ref: assignment.workload.manifest for ref, assignment in placed.items()}
            failed = await self._save(
                found, blank_records(placed.keys() - found.records.keys(), objects) | found.records
            )
            return failed | await ahead_of_followers(self._store, decision, found, objects)

        return await self._loop.deliver(
            found, decision.inputs.kinds, store=store, permits=lambda target, step: True, only=placed.keys()
        )


def objection(
    store: Store, fleet: str, connection: ClusterConnection | None, tenancy: Tenancy | None, step: Step
) -> str:
    """The last check before a write, by the hub and the member as they are now."""
    if brakes.switches(store, fleet).is_paused:
        return "the fleet is paused"
    if not (connection and connection.member and tenancy):
        return connection.trouble if connection else "it has left the fleet"
    if step.is_made or not step.body:
        return ""
    if (
        step.ref.namespace
        and (served := connection.member.served.preferred.get(step.ref.type))
        and not served.namespaced
    ):
        return f"a {step.ref.kind} has no namespace there, so only an administrator may send it, and without one"
    return tenancy.step_objection(
        step.ref, step.body, Ref("", step.ref.namespace, "Namespace", "") in connection.member.foreign
    )
