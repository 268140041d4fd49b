"""The gates of one rollout: when a wave has passed, when the next may open, and when it has failed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from moorage.delivery.rollouts import history
from moorage.delivery.rollouts.applications import Application
from moorage.delivery.rollouts.evidence import Evidence, Query
from moorage.delivery.rollouts.health import Judge, Verdict
from moorage.delivery.rollouts.scope import Scope
from moorage.delivery.rollouts.waves import Candidate, Health, next_wave, stages_of
from moorage.delivery.steps import Blocker
from moorage.model.api.rollout_specs import StageSpec
from moorage.model.api.rollout_states import OpenedCluster, Progress
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref
from moorage.model.core.units import Time, format_duration
from moorage.model.pods.failures import GRACE_SECONDS


class Delivered(NamedTuple):
    """For one cluster: the objects that are still to be written, and why its workloads are not whole."""

    unwritten: frozenset[Ref]
    blockers: Mapping[Ref, Blocker]


class Gates:
    """`advance` changes the applications' states. It then leaves what it waits for, the checks to run, and when to look
    again if nothing else happens.
    """

    def __init__(self, scope: Scope, evidence: Evidence, delivered: Callable[[str], Delivered]) -> None:
        self._scope, self._evidence, self._delivered, self._now = scope, evidence, delivered, Time(evidence.now)
        self._progress: Progress = scope.progress
        self.waiting = ""
        self.queries: list[Query] = []
        self.due: int | None = None

    def advance(self) -> None:
        if held := self._scope.on_hold:
            self._set(soaking_since=None, waiting_since=None)
            self._wait(f"{held} is on hold")
        elif self._has_passed():
            self._go_on()
        for application in self._scope.applications:
            if application.state.target != application.state.stable:
                application.state = replace(application.state, progress=self._progress)

    def _set(self, **fields: Any) -> None:
        self._progress = replace(self._progress, **fields)

    def _edit(self, cluster: str, **fields: Any) -> None:
        self._set(opened=self._progress.opened | {cluster: replace(self._progress.opened[cluster], **fields)})

    def _wait(self, why: str, until: int | None = None) -> bool:
        self.waiting = self.waiting or why
        if until is not None and until > self._now:
            self.due = min(until, self.due or until)
        return False

    def _fail(self, message: str) -> bool:
        roll_back = self._scope.may_roll_back()
        for application in self._scope.applications:
            application.state = history.failed(application.state, message, self._now, roll_back=roll_back)
        self._set(soaking_since=None)
        return False

    def _has_passed(self) -> bool:
        """Whether every cluster that has had its turn is healthy now, or is excused."""
        is_silent = self._note_silence()
        verdicts = self._verdicts()
        if failure := next((verdict.failure for verdict in verdicts.values() if verdict.failure), ""):
            return self._fail(failure)
        if unready := {name: verdict for name, verdict in verdicts.items() if verdict.waiting}:
            self._set(soaking_since=None, waiting_since=self._progress.waiting_since or self._now)
            if not self._excuse(unready, verdicts):
                return False
        if is_silent or self._awaits_a_fix(verdicts):
            return False
        proof = {key for verdict in verdicts.values() for key in verdict.proven}
        passed = [n for n, v in verdicts.items() if v.proven and self._progress.opened[n].ready is None]
        for name in passed:
            self._edit(name, ready=verdicts[name].ready, skipped="")
        proving_waves = self._progress.proving_waves + 1 if passed else self._progress.proving_waves
        self._set(proven=tuple(sorted({*self._progress.proven, *proof})), proving_waves=proving_waves)
        self._set(waiting_since=None)
        return True

    def _note_silence(self) -> bool:
        """Whether to wait for a cluster that has the change and does not answer: the change may be the cause."""
        scope, silent = self._scope, []
        for name, entry in self._progress.opened.items():
            if name not in scope.workloads_on or entry.ready is not None:
                continue
            if scope.listing(name) is None:
                silent += [] if entry.skipped else [name]
            elif entry.skipped == "Silent":
                self._edit(name, skipped="")
                self._set(waiting_since=self._now)
        since = self._progress.silent_since
        if not silent:
            self._set(silent_since=None, waiting_since=self._now if since else self._progress.waiting_since)
            return False
        self._set(silent_since=(since := since or self._now))
        if self._now < since + GRACE_SECONDS:
            return not self._wait(f"{listed(silent)} does not answer", since + GRACE_SECONDS)
        for name in silent:
            self._edit(name, skipped="Silent")
        self._set(silent_since=None)
        return False

    def _verdicts(self) -> dict[str, Verdict]:
        scope, progress, verdicts = self._scope, self._progress, {}
        judge = Judge(self._evidence, progress)
        for name, entry in progress.opened.items():
            if entry.skipped or (held := scope.listing(name)) is None:
                continue
            unwritten, blockers = self._delivered(name) if entry.ready is None else Delivered(frozenset(), {})
            workloads = scope.workloads_on[name]
            if behind := sorted(unwritten & scope.objects):
                verdicts[name] = self._unwritten(name, behind[0], [blockers.get(a.workload.ref) for a in workloads])
                continue
            verdict = judge.verdict(name, entry, workloads, scope.changed_on(name), held, blockers)
            of_jobs = judge.of_jobs(name, entry, scope.changed_jobs_on(name), held)
            verdicts[name] = of_jobs if of_jobs.failure or (of_jobs.waiting and not any(verdict[:2])) else verdict
        return verdicts

    def _unwritten(self, cluster: str, ref: Ref, blockers: Sequence[Blocker | None]) -> Verdict:
        """Its copies' health is still that of the revision before, and says nothing."""
        if (self._progress.waiting_since or self._now) < self._evidence.since:
            self._set(waiting_since=self._now)  # Nobody was there to write it.
        for blocker in filter(None, blockers):
            told = f"{cluster}: {blocker.message}"
            return Verdict(failure=told) if blocker.has_failed else Verdict(waiting=told)
        return Verdict(waiting=f"{ref} is not yet written to {cluster}")

    def _excuse(self, unready: Mapping[str, Verdict], verdicts: Mapping[str, Verdict]) -> bool:
        """At the deadline, a cluster that was degraded before is skipped if another has proven the revision."""
        since, deadline = self._progress.waiting_since or self._now, self._scope.deadline
        if self._now < since + deadline:
            self._wait("", since + GRACE_SECONDS)
            return self._wait(next(iter(unready.values())).waiting, since + deadline)
        is_proven = self._progress.proven or any(verdict.proven for verdict in verdicts.values())
        for verdict in unready.values():
            if not (verdict.is_excusable and is_proven):
                return self._fail(f"not ready within {format_duration(deadline)}: {verdict.waiting}")
        for name in unready:
            self._edit(name, skipped="Unready")
        return True

    def _awaits_a_fix(self, verdicts: Mapping[str, Verdict]) -> bool:
        """Where only failing clusters are left to try it on, each gets a moment to show that it is the fix."""
        since = self._progress.waiting_since
        if since is None or self._progress.proven or any(verdict.proven for verdict in verdicts.values()):
            return False
        pending = self._scope.pending()
        if any(found.can_prove for found in pending) or all(found.health is not Health.FAILING for found in pending):
            return False
        until = since + min(GRACE_SECONDS, self._scope.deadline)
        return self._now < until and not self._wait(f"it was failing on {listed(list(verdicts))} before", until)

    def _go_on(self) -> None:
        scope = self._scope
        pending = scope.pending()
        for application in scope.applications:
            application.state = replace(application.state, awaiting="", gated_stages=self._gated(application, pending))
        if paused_by := scope.paused_by:
            self._set(soaking_since=None)
            self._wait(f"{paused_by} has paused it")
            return
        if not self._has_shown_enough(pending):
            return
        for stage in stages_of(scope.spec):
            waiting = [found.name for found in pending if found.stage is stage]
            opened = [
                name for name in self._progress.opened if name in scope.workloads_on and scope.stage(name) is stage
            ]
            if not self._is_approved(waiting):
                return
            proven, size = frozenset(self._progress.proven), len(waiting) + len(opened)
            if wave := next_wave(scope.spec, stage, pending, size, proven, self._progress.proving_waves):
                self._open(wave)
                return
            if opened and stage.name not in self._progress.passed_stages and not self._has_soaked(stage, opened):
                return
        silent = [found.name for found in pending if found.changed] + self._silent()
        if silent and not self._progress.proven:
            self._wait(f"nothing has shown yet that it works, and {listed(silent)} does not answer")
            return
        if self._is_approved_for_later():
            for application in scope.applications:
                application.state = history.completed(application.state)

    def _gated(self, application: Application, pending: Sequence[Candidate]) -> tuple[str, ...]:
        """A stage that loses its replicas keeps its gate, since it gets the stable revision when they come back."""
        stages = [stage for owner, stage in self._scope.own_stages(c.name for c in pending) if owner is application]
        named = {
            *application.state.gated_stages,
            *(s.name for s in (*stages, *self._scope.stages_that_are_away(application))),
        }
        own = (stage for assignment in application.workloads for stage in assignment.policy.spec.rollout.stages)
        return tuple(dict.fromkeys(stage.name for stage in own if stage.approval and stage.name in named))

    def _is_approved_for_later(self) -> bool:
        for application in self._scope.applications:
            approved = {approval.stage for approval in application.state.approvals}
            if lacking := [name for name in application.state.gated_stages if name not in approved]:
                application.state = replace(application.state, awaiting=lacking[0])
                self._wait(f"the stage {lacking[0]} waits for an approval")
        return not any(application.state.awaiting for application in self._scope.applications)

    def _has_shown_enough(self, pending: Sequence[Candidate]) -> bool:
        """False if the pods that were to prove it were scaled away first, and no others are left to try it on."""
        trials = [entry.since for entry in self._progress.opened.values() if entry.is_trial and not entry.skipped]
        if self._progress.proven or not trials or any(found.health is not Health.IDLE for found in pending):
            return True
        if any(self._scope.changed_on(name) for name in self._progress.opened if name in self._scope.workloads_on):
            return True
        why, until = "it was scaled to zero before any new pod was ready", max(trials) + self._scope.deadline
        return self._wait(why, until) if self._now < until else self._fail(why)

    def _silent(self) -> list[str]:
        opened = self._progress.opened
        return [name for name in opened if opened[name].skipped == "Silent" and name in self._scope.workloads_on]

    def _is_approved(self, clusters: Sequence[str]) -> bool:
        """Each application by its own policies. A silent cluster counts, since it catches up without asking again."""
        lacking: dict[Application, str] = {}
        for application, stage in self._scope.own_stages(clusters):
            if stage.approval and all(approval.stage != stage.name for approval in application.state.approvals):
                lacking.setdefault(application, stage.name)
        for application, name in lacking.items():
            application.state = replace(application.state, awaiting=name)
            self._wait(f"the stage {name} waits for an approval")
        return not lacking

    def _open(self, wave: Sequence[Candidate]) -> None:
        scope, progress = self._scope, self._progress
        if len(silent := self._silent()) > 1 and not progress.proven:
            self._wait(f"{listed(silent)} each fell silent after getting it, so no other cluster gets it")
            return
        if not progress.opened and len(scope.objects) > 1:
            until = progress.started + self._evidence.gathering_seconds
            if self._now < until:
                self._wait("it is about to start", until)
                return
        number = max((entry.wave for entry in progress.opened.values()), default=0) + 1
        entries = {
            found.name: OpenedCluster(
                number, self._now, found.can_prove, scope.unready_on(found), scope.failed_runs_on(found.name)
            )
            for found in wave
        }
        self._set(opened=progress.opened | entries, waiting_since=self._now, soaking_since=None)
        for application in scope.applications:
            application.state = history.opened(application.state, entries)
        self._wait(f"it is being written to {listed(list(entries))}", self._now + scope.deadline)

    def _has_soaked(self, stage: StageSpec, clusters: Sequence[str]) -> bool:
        soak = max((own.soak for _, own in self._scope.own_stages(clusters)), default=0)
        if not self._is_watched(stage, clusters):
            return False
        self.queries = list(dict.fromkeys(self._queries(clusters, soak)))
        self._set(soaking_since=(since := self._progress.soaking_since or self._now))
        is_over = self._now >= since + soak
        for query in self.queries:
            answer, told = self._evidence.answers.get(query), f"the check `{query.expression}`"
            if answer and answer.violation:
                return self._fail(f"{told} gave {answer.violation}")
            if answer and answer.trouble:
                if self._now >= answer.since + self._scope.deadline:
                    return self._fail(
                        f"{told} got no answer for {format_duration(self._scope.deadline)}: {answer.trouble}"
                    )
                self._wait(f"{told} gets no answer: {answer.trouble}", answer.since + self._scope.deadline)
            is_over &= answer is not None and answer.has_held(soak)
        if not is_over:
            doing = f"soaks for {format_duration(soak)}" if soak else "waits for its checks"
            return self._wait(f"the stage {stage.name} {doing}", since + soak)
        self.queries = []
        self._set(soaking_since=None, passed_stages=(*self._progress.passed_stages, stage.name))
        return True

    def _is_watched(self, stage: StageSpec, clusters: Sequence[str]) -> bool:
        """A soak shows nothing once every cluster that passed is silent, and the change may be the cause."""
        scope = self._scope
        passed = [name for name in clusters if self._progress.opened[name].ready is not None]
        if (
            not passed
            or any(map(scope.listing, passed))
            or not any(s.soak or s.checks for _, s in scope.own_stages(passed))
        ):
            self._set(unwatched_since=None)
            return True
        self._set(soaking_since=None, unwatched_since=(since := self._progress.unwatched_since or self._now))
        why, until = f"{listed(passed)} fell silent in the soak of the stage {stage.name}", since + scope.deadline
        return self._wait(why, until) if self._now < until else self._fail(why)

    def _queries(self, clusters: Sequence[str], soak: int) -> Iterator[Query]:
        rollout_id = self._scope.applications[0].state.id
        for name in (name for name in clusters if self._scope.listing(name)):
            for _, stage in self._scope.own_stages([name]):
                for check in (check.prometheus for check in stage.checks):
                    yield Query(
                        rollout_id, check.url, check.query.replace("$cluster", name), check.min, check.max, soak
                    )
