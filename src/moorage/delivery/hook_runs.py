"""Creating hooks on a member, telling how they ended, and deleting them as their policies say."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from moorage.delivery.copies import Copy, Listing
from moorage.delivery.hook_progress import Progress
from moorage.delivery.readiness import readiness
from moorage.delivery.steps import Blocker, Prospect, Stage, Step
from moorage.manifests.shipments import Shipment
from moorage.model.core.annotations import HOOK_RUN
from moorage.model.core.objects import Json, Ref, dig, dig_maps, with_value
from moorage.model.workloads.hooks import Hook
from moorage.model.workloads.workload import is_finished

_TTL = "/spec/ttlSecondsAfterFinished"


class HookRuns:
    """One phase of one run. A Job or a Pod is marked with that, and stays until its outcome is noted."""

    def __init__(
        self,
        held: Listing,
        bodies: Mapping[Ref, Json],
        sent: Mapping[Ref, Shipment],
        note: Copy,
        progress: Progress,
        needs: Mapping[Ref, Collection[Ref]],
    ) -> None:
        self._held, self._bodies, self._sent = held, bodies, sent
        self._note, self._needs = note, needs
        self._mark = f"{note.uid}/{progress.run}/{progress.phase.name}"
        # The hook that has just been found to have failed, in words.
        self.failed = ""

    def run(self, hooks: Sequence[Hook]) -> tuple[list[Step], Blocker | None]:
        """For hooks that may run at once."""
        outcomes = [self._run(hook) for hook in hooks]
        blockers = sorted(
            (blocker for _, blocker in outcomes if blocker), key=lambda blocker: blocker.prospect is not Prospect.FAILED
        )
        return [step for step, _ in outcomes if step], blockers[0] if blockers else None

    def _run(self, hook: Hook) -> tuple[Step | None, Blocker | None]:
        ref = hook.ref
        copy = self._held.find(ref)

        def waiting(what: str) -> Blocker:
            return Blocker(Prospect.WAITING, f"its hook {ref} {what}", ref)

        if ref not in self._sent:
            return None, Blocker(Prospect.FAILED, f"its hook {ref} exists and is not this fleet's", ref)
        if copy and copy.is_deleting:
            return None, waiting("is being deleted")
        is_current = copy is not None and self._is_current(copy)
        if not hook.runs_to_completion:
            if copy and not is_current and (copy.body.get("immutable") or "roleRef" in copy.body):
                return self._delete(copy), waiting("is to be made anew")
            if copy is None or not is_current:
                return self._write(ref, copy, self._bodies[ref]), waiting("is to be written")
            blocker = readiness(copy, hook.workload.kind).blocker if hook.workload and not hook.is_helms else ""
            return None, waiting(f"is not ready: {blocker}") if blocker else None
        if copy is None:
            # With a time to live, it could be gone before anybody has seen how it ended.
            return self._write(ref, None, self._marked(ref, self._mark, with_ttl=False)), waiting("is to run")
        if copy.annotations.get(HOOK_RUN) != self._mark:
            if is_current and not is_finished(copy):
                return None, waiting("has not ended its earlier run; delete it there to go on")
            return self._delete(copy), waiting("is to run again")
        if not is_finished(copy):
            return None, waiting("is running")
        if why := _failure(copy):
            self.failed = f"{ref} has failed: {why}"
            return None, Blocker(Prospect.FAILED, f"its hook {self.failed}", ref)
        return None, None

    def clean_up(self, hooks: Iterable[Hook]) -> list[Step]:
        """For hooks whose phase is over."""
        steps = []
        for hook in hooks:
            copy = self._held.own.get(hook.ref)
            if copy is None or copy.is_deleting or hook.ref not in self._sent:
                continue
            if hook.runs_to_completion and not is_finished(copy):
                continue
            if hook.deletes_on_failure if _failure(copy) else hook.deletes_on_success:
                steps.append(self._delete(copy))
            elif dig(self._bodies[hook.ref], _TTL) != dig(copy.body, _TTL) and self._is_current(copy):
                body = self._marked(hook.ref, copy.annotations.get(HOOK_RUN, ""), with_ttl=True)
                steps.append(self._write(hook.ref, copy, body))
        return steps

    def _is_current(self, copy: Copy) -> bool:
        return copy.is_of(self._bodies[copy.ref])

    def _marked(self, ref: Ref, mark: str, *, with_ttl: bool) -> Json:
        body = self._bodies[ref]
        body = with_value(body, "/metadata/annotations", body["metadata"]["annotations"] | {HOOK_RUN: mark})
        return dict(body if with_ttl else with_value(body, _TTL, None))

    def _write(self, ref: Ref, seen: Copy | None, body: Json) -> Step:
        wanted = (Ref("", ref.namespace, "Namespace", ""), *self._needs.get(ref, ()))
        needs = [found for found in wanted if found in self._sent]
        return Step(Stage.HOOK, "update" if seen else "create", ref, seen, body, needs, given=self._note)

    def _delete(self, copy: Copy) -> Step:
        return Step(Stage.HOOK, "delete", copy.ref, copy, given=self._note)


def _failure(copy: Copy) -> str:
    """Empty unless it is a Job or a Pod that has failed."""
    if copy.ref.kind == "Pod":
        return (
            str(dig(copy.body, "/status/reason") or "its pod failed")
            if dig(copy.body, "/status/phase") == "Failed"
            else ""
        )
    for condition in dig_maps(copy.body, "/status/conditions/*") if copy.ref.kind == "Job" else ():
        if (condition.get("type"), condition.get("status")) == ("Failed", "True"):
            return str(condition.get("message") or condition.get("reason") or "its pods failed")
    return ""
