"""Keeps the pod deletion costs of autoscaled workloads current, since an HPA scales down without asking."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from moorage.delivery.deletion_costs import spread_keys
from moorage.engine.decision import Decision
from moorage.fleet.apply.applier import Applier
from moorage.hub.loops.cluster_registry import ClusterConnection, ClusterRegistry
from moorage.kube.errors import KubeError
from moorage.kube.lease import DeposedError
from moorage.kube.tasks import stop
from moorage.model.core.catalog import STEERABLE
from moorage.model.core.objects import Ref


class DeletionCostController:
    def __init__(self, registry: ClusterRegistry) -> None:
        self._registry = registry
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def assign(self, decision: Decision | None) -> None:
        """Each member is steered on its own, or by its agent. One that is still at it is left to finish."""
        inventory = decision.assignments.items() if decision else ()
        wanted = {
            ref: spread_keys(assignment.policy.spec)
            for ref, assignment in inventory
            if assignment.autoscaler and not assignment.paused and ref.type in STEERABLE
        }
        self._tasks = {
            name: task for name, task in self._tasks.items() if not task.done() and (wanted or not task.cancel())
        }
        for name, connection in self._registry.connections.items() if wanted else ():
            if name not in self._tasks and not connection.pulls:
                self._tasks[name] = asyncio.create_task(self._steer(connection, wanted))

    async def _steer(self, connection: ClusterConnection, wanted: Mapping[Ref, tuple[str, ...]]) -> None:
        if connection.member and isinstance(connection.applier, Applier):
            with suppress(KubeError, DeposedError):
                await connection.applier.writer.steer_all(wanted)

    async def close(self) -> None:
        await stop(self._tasks.values())
