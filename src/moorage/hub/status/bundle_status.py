"""A bundle's status: it is Ready once its workloads are, and all its other objects have been sent."""

from collections.abc import Callable, Sequence

from moorage.engine.decision import Decision
from moorage.hub.scheduling.full_plan import Capture, FullPlan
from moorage.hub.status.placement_status import Told, condition_in
from moorage.model.api.policies import Policy
from moorage.model.core import catalog
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json, Ref


class BundleReports:
    def __init__(self) -> None:
        self.held: dict[Ref, list[Ref]] = {}
        self._unsent: dict[Ref, str] = {}

    def take_plan(self, capture: Capture, full_plan: FullPlan) -> None:
        self.held = {holder: [] for holder, inside in capture.contents.items() if not inside.release}
        for ref, holder in capture.holders.items():
            self.held.get(holder, []).append(ref)
        found, decision = full_plan.change_set, full_plan.sync_plan.decision
        self._unsent = {ref: found.unsent[ref] for ref in found.unsent.keys() & capture.holders.keys()}
        if not capture.holders:
            return
        written = {step.ref for steps in found.steps.values() for step in steps if step.body and not step.leader}
        taken = {ref: name for name, refs in found.conflicts.items() for ref in refs}
        for ref in capture.holders.keys() & decision.inputs.passive.keys() - self._unsent.keys():
            policy = decision.resolver.selection.policy_of(decision.inputs.passive[ref])
            if ref in taken:
                self._unsent[ref] = f"it exists on {taken[ref]}, and is not this fleet's"
            elif ref in written:
                self._unsent[ref] = "it is being sent"
            elif policy and policy.spec.broadcast and (unseen := _unseen(capture, decision, policy, ref)):
                self._unsent[ref] = f"it cannot be seen on {listed(unseen)}"
            elif ref.type != catalog.NAMESPACE and not (ref in found.sent or policy):
                self._unsent[ref] = "no policy selects it"

    def readiness(self, bundle: Ref, accepted: Sequence[Told], status_of: Callable[[Ref], Json | None]) -> Told:
        if refusal := next((told for told in accepted if not told[1]), None):
            return "Ready", False, refusal[2], refusal[3]
        ready = {ref: condition_in(status, "Ready") for ref in self.held[bundle] if (status := status_of(ref))}
        unready = {ref: found for ref, found in ready.items() if found["status"] != "True"}
        causes = {ref: found["message"] or found["reason"] for ref, found in unready.items()}
        causes |= {ref: self._unsent[ref] for ref in self.held[bundle] if ref in self._unsent}
        reason = "Failed" if any(found["reason"] == "Failed" for found in unready.values()) else "Progressing"
        message = listed([f"{ref}: {cause}" for ref, cause in causes.items()], most=3)
        return "Ready", not causes, reason if causes else "Ready", message[:2000]


def _unseen(capture: Capture, decision: Decision, policy: Policy, ref: Ref) -> list[str]:
    """The clusters that are to have the object, and do not answer or do not list its kind."""
    silent = {
        name for name, view in capture.clusters.items() if not view.inventory or ref.type in view.inventory.unknown
    }
    return [t.name for t in decision.inputs.targets if t.name in silent and policy.spec.targets.matches(t)]
