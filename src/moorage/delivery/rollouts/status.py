"""How rollouts stand, for statuses, plans and `apply` to tell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from moorage.delivery.rollouts.applications import Application
from moorage.delivery.rollouts.evidence import Query
from moorage.delivery.rollouts.scope import Scope
from moorage.delivery.rollouts.waves import Health
from moorage.engine.result.plan import Wave
from moorage.model.api.rollout_states import Phase, RolloutState
from moorage.model.core.objects import Ref, natural
from moorage.model.core.warnings import Notice, Warn

_SKIPPED = {Health.SILENT: "it does not answer", Health.FAILING: "it was failing there before"}
_RUNNING = (Phase.PROGRESSING, Phase.SOAKING)


class RolloutStatus(NamedTuple):
    """Of one workload. `phase` is that of all that rolls out with it, and `waiting` says what for."""

    state: RolloutState
    phase: Phase
    waiting: str = ""
    coming: Sequence[Wave] = ()
    # Each cluster that is not waited for, with the reason.
    skipped: Mapping[str, str] = {}

    @property
    def is_running(self) -> bool:
        """Whether it will go on, or fail, without a person."""
        return self.phase in _RUNNING

    @property
    def message(self) -> str:
        state = self.state
        target, stable, inputs = (state.note(found).number for found in (state.target, state.stable, state.inputs))
        if state.failure:
            then = f"Its clusters go back to revision {stable}" if state.failure.rolled_back else "It is halted"
            return f"revision {target} has failed: {state.failure.message}. {then}"
        if self.phase is not Phase.COMPLETE:
            paused = state.paused_by and f"{state.paused_by} has paused it"
            waiting = paused or (state.awaiting and f"the stage {state.awaiting} waits for an approval") or self.waiting
            return f"revision {target} is rolling out" + (f": {waiting}" if waiting else "")
        undone = "" if state.is_settled else f", since revision {inputs} of the inputs was undone"
        return f"every cluster is to have revision {stable}{undone}"


@dataclass
class Rollouts:
    """How all rollouts stand after one look."""

    statuses: dict[Ref, RolloutStatus] = field(default_factory=dict)
    # The revisions to store before the Placements, by digest.
    revisions: Mapping[str, str] = field(default_factory=dict)
    # The workloads whose first state must wait until each of their clusters has been seen.
    provisional: set[Ref] = field(default_factory=set)
    # For each rollout: its workloads, and the objects that must not change before all their Placements are stored.
    guarded: list[tuple[frozenset[Ref], frozenset[Ref]]] = field(default_factory=list)
    queries: list[Query] = field(default_factory=list)
    due: int | None = None

    # Whether some rollout waits for a deadline, a soak or a check.
    is_timed: bool = False

    @cached_property
    def running(self) -> frozenset[Ref]:
        """The objects of the rollouts that may go on or fail without a person."""
        return frozenset(
            ref
            for refs, objects in self.guarded
            if not any(self.statuses[workload].state.failure for workload in refs)
            for ref in objects
        )

    def look_again_at(self, moment: int | None) -> None:
        if moment is not None:
            self.due = min(moment, self.due or moment)


def statuses_in(scope: Scope, waiting: str) -> dict[Ref, RolloutStatus]:
    phases = {application.state.phase for application in scope.applications}
    phase = next((found for found in (Phase.PAUSED, Phase.AWAITING_APPROVAL) if found in phases), None)
    phase = Phase.PAUSED if scope.on_hold else phase
    waiting = f"{scope.on_hold} is on hold" if scope.on_hold else waiting
    coming = scope.coming_waves()
    skipped = {found.name: _SKIPPED[found.health] for found in scope.pending() if found.health in _SKIPPED}
    for name, entry in scope.progress.opened.items():
        if entry.skipped or (entry.ready is None and 0 in entry.unready.values()):
            skipped[name] = _SKIPPED[Health.SILENT if entry.skipped == "Silent" else Health.FAILING]
    statuses = {}
    for application in scope.applications:
        approved = {approval.stage for approval in application.state.approvals}
        for assignment in application.workloads:
            waves = []
            for wave in coming:
                if names := sorted((found.name for found in wave if found.name in assignment.counts), key=natural):
                    waves.append(_wave(names, scope, application, approved))
            own = {name: why for name, why in skipped.items() if name in assignment.counts}
            status = RolloutStatus(application.state, phase or application.state.phase, waiting, waves, own)
            statuses[assignment.workload.ref] = status
    return statuses


def _wave(names: list[str], scope: Scope, application: Application, approved: set[str]) -> Wave:
    stages = [stage for owner, stage in scope.own_stages(names) if owner is application]
    needs_approval = any(stage.approval and stage.name not in approved for stage in stages)
    return Wave(tuple(names), scope.stage(names[0]).name if scope.spec.stages else "", needs_approval)


def rollout_notices(statuses: Mapping[Ref, RolloutStatus]) -> Iterator[Notice]:
    for ref, status in statuses.items():
        if status.state.failure:
            yield Warn.ROLLOUT_FAILED.about(ref, message=status.message)
        elif status.phase is Phase.PAUSED and status.state.paused_by:
            yield Warn.ROLLOUT_PAUSED.about(ref)
        elif status.phase is Phase.COMPLETE and not status.state.is_settled:
            yield Warn.ROLLOUT_UNDONE.about(ref, message=status.message)
        for name, why in status.skipped.items():
            yield Warn.ROLLOUT_SKIPS.about(ref, cluster=name, cause=why)
