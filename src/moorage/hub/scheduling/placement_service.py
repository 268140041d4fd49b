"""Places one Tenant on request. Each is charged as it is decided, so callers never share a slot."""

import asyncio
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

from moorage.hub.cache.placements import Placements
from moorage.hub.scheduling.full_plan import FullPlan
from moorage.manifests.placements import records_by_workload
from moorage.model.api.placements import Record, RecordSpec
from moorage.model.api.policies import Policy
from moorage.model.api.shard_pools import POOL
from moorage.model.core.decoding import decode
from moorage.model.core.errors import InputError, PluginError
from moorage.model.core.objects import Json, Manifest, Origin, Ref
from moorage.model.workloads.workload import Workload, read_workload

_PATIENCE_SECONDS = 8
_REPLAYED_AT_ONCE = 50


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Answer(NamedTuple):
    placement: Json
    is_new: bool


class _Request(NamedTuple):
    """A Tenant that was placed on request, or released if it has no `record`."""

    record: Json | None
    workload: Workload | None = None
    pinned_by: Policy | None = None


class PlacementService:
    """It places on the last full plan's ledger, also while the next is made. While it is shut, callers wait."""

    def __init__(self, placements: Placements, now: Callable[[], float], changed: Callable[[bool], None]) -> None:
        """`changed` hears whether the ledger can still be trusted."""
        self._placements, self._now, self._changed = placements, now, changed
        self._full_plan: FullPlan | None = None
        self._is_open = asyncio.Event()
        self._writing: dict[Ref, asyncio.Task[set[Ref]]] = {}
        self._being_written: dict[Ref, _Request] = {}
        # The requests that the plan which is being made may not have seen.
        self._journal: dict[Ref, _Request] | None = None

    def open(self, full_plan: FullPlan) -> None:
        self._full_plan = full_plan
        self._is_open.set()

    def begin_plan(self) -> None:
        self._journal = dict(self._being_written)

    async def take_over(self, full_plan: FullPlan) -> set[Ref] | None:
        """Replays on the new plan's ledger what was requested since `begin_plan`, and gives those Tenants.

        None if the plan has given their slots away. It must then be dropped, and callers wait for the next.
        """
        replayed: set[Ref] = set()
        if full_plan.shrinking:
            await self.shut()  # Its slots are free in the new ledger, and not yet on the hub.
        while self._journal:
            batch = {ref: self._journal.pop(ref) for ref in list(islice(self._journal, _REPLAYED_AT_ONCE))}
            replayed.update(batch)
            if not self._replay(batch, full_plan):
                self._journal = None
                await self.shut()
                return None
            await asyncio.sleep(0)
        self._journal = None
        if self._full_plan:
            self._full_plan = full_plan
        return replayed

    def _replay(self, requests: Mapping[Ref, _Request], full_plan: FullPlan) -> bool:
        """Says whether each Tenant has kept the slots that it was given."""
        decision, planner = full_plan.sync_plan.decision, full_plan.planner
        planned = (decision.assignments[ref] for ref in requests if ref in decision.assignments)
        if any(assignment.counts != assignment.previous for assignment in planned):
            return False
        by_policy: dict[int, tuple[Policy | None, dict[Ref, Workload], dict[Ref, Record]]] = {}
        for ref, (body, workload, pinned_by) in requests.items():
            if body is None or workload is None:
                if not self._placements.record(ref) and not self._placements.is_in_doubt(ref):
                    planner.retract(ref)
            elif not (pinned_by and ref in decision.inputs.records):  # A pin is charged by its Placement alone.
                _, workloads, records = by_policy.setdefault(id(pinned_by), (pinned_by, {}, {}))
                workloads[ref] = workload
                records[ref] = Record(Manifest(ref, body, Origin("")), decode(RecordSpec, body["spec"]))
        return all(
            placement.targets == placement.previous and not placement.stranded
            for policy, workloads, records in by_policy.values()
            for placement in planner.amend(workloads, {}, records, int(self._now()), policy).plan.placements
        )

    async def shut(self) -> None:
        """Returns once every decision is stored, or known not to be."""
        self._is_open.clear()
        self._full_plan = None
        if self._writing:
            await asyncio.wait(self._writing.values())

    async def _turn(self, ref: Ref) -> FullPlan:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while self._full_plan is None or ref in self._writing:
                    await (asyncio.wait([self._writing[ref]]) if ref in self._writing else self._is_open.wait())
        except TimeoutError:
            raise RefusedError(503, "the fleet is paused, or is being planned") from None
        if self._placements.is_in_doubt(ref):
            raise RefusedError(503, "the hub has not confirmed its last write. Ask again")
        return self._full_plan

    async def look_up(self, ref: Ref) -> Json:
        await self._turn(ref)
        if (record := self._placements.record(ref)) is None:
            raise RefusedError(404, f"{ref} is not placed")
        return record.manifest.body

    async def require_shards(self, ref: Ref, pool: str) -> None:
        """A pool that has not been read is not a full one."""
        full_plan = await self._turn(ref)
        if all(target.labels.get(POOL) != pool for target in full_plan.sync_plan.decision.inputs.targets):
            raise RefusedError(503, f"no shard of the pool {pool} is known")

    async def place(self, tenant: Manifest, *, dry_run: bool, pinned_by: Policy | None = None) -> Answer:
        ref, full_plan = tenant.ref, await self._turn(tenant.ref)
        if (record := self._placements.record(ref)) and record.spec.targets:
            return Answer(record.manifest.body, is_new=False)
        resolver = full_plan.sync_plan.decision.resolver
        if record or self._placements.is_declared(ref):
            raise RefusedError(409, f"{ref} is on the hub, and has no room. Its Placement says why")
        if not (policy := pinned_by or resolver.selection.policy_of(tenant)) or policy.spec.together in (
            "Namespace",
            "Policy",
        ):
            raise RefusedError(409, f"no accepted policy without `together` selects {ref}")
        if not (pinned_by or (ref.namespace in full_plan.tenancy.grants and self._placements.serves(ref.namespace))):
            raise RefusedError(409, f"the namespace {ref.namespace} is not in the fleet, or has no Grant")
        try:
            workload = read_workload(tenant, resolver.inputs.kinds[ref.type])
            decision = full_plan.planner.amend({ref: workload}, {}, {}, int(self._now()), policy)
        except (InputError, PluginError) as error:
            raise RefusedError(422, str(error)) from None
        (placement,) = decision.plan.placements
        body = records_by_workload(decision).get(ref)
        if dry_run or placement.unplaced or body is None:
            full_plan.planner.retract(ref)
            if placement.unplaced or body is None:
                raise RefusedError(409, placement.reason)
            return Answer(body, is_new=False)
        if not pinned_by:
            body["spec"]["tenant"] = {"labels": tenant.labels, "replicas": workload.replicas}
        await self._store(ref, _Request(body, workload, pinned_by))
        return Answer(self._stored(ref), is_new=True)

    def _stored(self, ref: Ref) -> Json:
        if (record := self._placements.record(ref)) is None:
            raise RefusedError(503, "the placement was not stored. Ask again")
        return record.manifest.body

    async def release(self, ref: Ref) -> None:
        await self._turn(ref)
        if (record := self._placements.record(ref)) is None:
            return
        if record.spec.tenant is None:
            raise RefusedError(409, f"{ref} is an object on the hub. Delete it there")
        await self._store(ref, _Request(None))

    async def _store(self, ref: Ref, request: _Request) -> None:
        """The write goes on if the caller hangs up.

        If its fate is unknown, its slots stay charged until the hub is read.
        """

        def ended(task: "asyncio.Task[set[Ref]]") -> None:
            del self._writing[ref], self._being_written[ref]
            is_sure = not (task.cancelled() or task.exception() or task.result())
            if is_sure and request.record is None and self._full_plan:
                self._full_plan.planner.retract(ref)
            if request.record is None and self._journal is not None:
                self._journal[ref] = request  # It may have been replayed while its slots were still taken.
            self._changed(is_sure)

        self._being_written[ref] = request
        if self._journal is not None:
            self._journal[ref] = request
        task = self._writing[ref] = asyncio.create_task(self._placements.save({ref: request.record}))
        task.add_done_callback(ended)
        if await asyncio.shield(task):
            raise RefusedError(503, "the hub did not confirm the write. Ask again")
