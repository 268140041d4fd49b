"""Placing one Tenant on request. Each is charged the moment that it is decided, so callers never share a slot."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from moorage.engine.amending import Amender
from moorage.hub.passes import Outcome
from moorage.hub.placements import Placements
from moorage.manifests.records import records_by_workload
from moorage.model.errors import InputError, PluginError
from moorage.model.objects import Json, Manifest, Ref
from moorage.model.policies import Policy
from moorage.model.shard_pools import POOL
from moorage.model.workloads import read_workload

_PATIENCE_SECONDS = 8


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Answer(NamedTuple):
    placement: Json
    is_new: bool


class Desk:
    """It is shut while a whole plan is made, and callers wait."""

    def __init__(self, placements: Placements, now: Callable[[], float], changed: Callable[[bool], None]) -> None:
        """`changed` hears whether the ledger can still be trusted."""
        self._placements, self._now, self._changed = placements, now, changed
        self._ledger: tuple[Outcome, Amender] | None = None
        self._is_open = asyncio.Event()
        self._writing: dict[Ref, asyncio.Task[set[Ref]]] = {}

    def open(self, outcome: Outcome, amender: Amender) -> None:
        self._ledger = outcome, amender
        self._is_open.set()

    async def shut(self) -> None:
        """Returns once every decision is stored, or known not to be."""
        self._is_open.clear()
        self._ledger = None
        if self._writing:
            await asyncio.wait(self._writing.values())

    async def _turn(self, ref: Ref) -> tuple[Outcome, Amender]:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while self._ledger is None or ref in self._writing:
                    await (asyncio.wait([self._writing[ref]]) if ref in self._writing else self._is_open.wait())
        except TimeoutError:
            raise RefusedError(503, "the fleet is paused, or is being planned") from None
        if self._placements.is_in_doubt(ref):
            raise RefusedError(503, "the hub has not confirmed its last write. Ask again")
        return self._ledger

    async def look_up(self, ref: Ref) -> Json:
        await self._turn(ref)
        if (record := self._placements.record(ref)) is None:
            raise RefusedError(404, f"{ref} is not placed")
        return record.manifest.body

    async def require_shards(self, ref: Ref, pool: str) -> None:
        """A pool that has not been read is not a full one."""
        outcome, _ = await self._turn(ref)
        if all(target.labels.get(POOL) != pool for target in outcome.course.decision.inputs.targets):
            raise RefusedError(503, f"no shard of the pool {pool} is known")

    async def place(self, tenant: Manifest, *, dry_run: bool, pinned_by: Policy | None = None) -> Answer:
        ref, (outcome, amender) = tenant.ref, await self._turn(tenant.ref)
        if (record := self._placements.record(ref)) and record.spec.targets:
            return Answer(record.manifest.body, is_new=False)
        resolver = outcome.course.decision.resolver
        if record or self._placements.is_declared(ref):
            raise RefusedError(409, f"{ref} is on the hub, and has no room. Its Placement says why")
        if not (policy := pinned_by or resolver.selection.policy_of(tenant)) or policy.spec.together in (
            "Namespace",
            "Policy",
        ):
            raise RefusedError(409, f"no accepted policy without `together` selects {ref}")
        if not (pinned_by or (ref.namespace in outcome.tenancy.grants and self._placements.serves(ref.namespace))):
            raise RefusedError(409, f"the namespace {ref.namespace} is not in the fleet, or has no Grant")
        try:
            workload = read_workload(tenant, resolver.inputs.kinds[ref.type])
            decision = amender.amend({ref: workload}, {}, {}, int(self._now()), policy)
        except (InputError, PluginError) as error:
            raise RefusedError(422, str(error)) from None
        (placement,) = decision.plan.placements
        body = records_by_workload(decision).get(ref)
        if dry_run or placement.unplaced or body is None:
            amender.retract(ref)
            if placement.unplaced or body is None:
                raise RefusedError(409, placement.reason)
            return Answer(body, is_new=False)
        if not pinned_by:
            body["spec"]["tenant"] = {"labels": tenant.labels, "replicas": workload.replicas}
        await self._store(ref, body)
        return Answer(self._stored(ref), is_new=True)

    def _stored(self, ref: Ref) -> Json:
        if (record := self._placements.record(ref)) is None:
            raise RefusedError(503, "the placement was not stored. Ask again")
        return record.manifest.body

    async def release(self, ref: Ref) -> None:
        _, amender = await self._turn(ref)
        if (record := self._placements.record(ref)) is None:
            return
        if record.spec.tenant is None:
            raise RefusedError(409, f"{ref} is an object on the hub. Delete it there")
        await self._store(ref, None)
        amender.retract(ref)

    async def _store(self, ref: Ref, body: Json | None) -> None:
        """The write goes on if the caller hangs up.

        If its fate is unknown, its slots stay charged until the hub is read.
        """

        def ended(task: "asyncio.Task[set[Ref]]") -> None:
            del self._writing[ref]
            self._changed(not (task.cancelled() or task.exception() or task.result()))

        task = self._writing[ref] = asyncio.create_task(self._placements.save({ref: body}))
        task.add_done_callback(ended)
        if await asyncio.shield(task):
            raise RefusedError(503, "the hub did not confirm the write. Ask again")
