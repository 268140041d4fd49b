"""The pause switch, and the budget that stops a runaway deletion."""

from collections.abc import Iterable
from typing import NamedTuple

from moorage.delivery.change_sets import SyncPlan
from moorage.delivery.steps import Stage, Step
from moorage.hub.cache.store import Store
from moorage.hub.kinds import object_name
from moorage.model.api.reservations import NAMESPACE
from moorage.model.core.objects import HOME, Json, Ref

DEFAULT_BUDGET = 50
WINDOW_SECONDS = 600


class Switches(NamedTuple):
    is_paused: bool
    deletion_budget: int

    @classmethod
    def of(cls, data: Json) -> "Switches":
        """A value that cannot be read errs towards doing nothing."""
        budget = str(data.get("deletionBudget", DEFAULT_BUDGET)).strip()
        is_paused = str(data.get("paused", "false")).strip().lower() != "false"
        return cls(is_paused, int(budget[:9]) if budget.isascii() and budget.isdecimal() else 0)


def switches(store: Store, fleet: str) -> Switches:
    entry = store.find(Ref(HOME, object_name(fleet), "ConfigMap", ""))
    return Switches.of((entry.manifest.body.get("data") or {}) if entry else {})


class DeletionBudget:
    """Counts the objects that lose copies which nothing replaces. If more are due than are left, none goes."""

    def __init__(self) -> None:
        self._spent: dict[Ref, float] = {}

    def withheld(self, sync_plan: SyncPlan, steps: Iterable[Step], budget: int, now: float) -> set[Ref]:
        self._spent = {ref: time for ref, time in self._spent.items() if now - time < WINDOW_SECONDS}
        due = {step.ref for step in steps if _is_a_loss(sync_plan, step)} - self._spent.keys()
        if len(due) + len(self._spent) > budget:
            return due
        self._spent |= dict.fromkeys(due, now)
        return set()


def _is_a_loss(sync_plan: SyncPlan, step: Step) -> bool:
    decision = sync_plan.decision
    if step.verb == "retire":
        return step.ref in decision.options.deleted
    if (step.stage, step.verb) != (Stage.SHRINK, "delete") or step.ref.namespace == NAMESPACE:
        return False
    assignment = decision.assignments.get(step.ref)
    if assignment and assignment.evictions and assignment.surplus.keys() <= assignment.evictions.keys():
        return False  # Its policy allows this, and it is queued again.
    return (
        not (assignment and step.awaits)
        or assignment.policy.spec.divide == "Duplicate"
        or assignment.workload.is_daemon
    )
