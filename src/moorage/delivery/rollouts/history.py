"""The steps of one application's history: a new revision, its end, and what a person asks for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from moorage.delivery.rollouts.revisions import Revision
from moorage.model.api.rollout_requests import ApprovalSpec, RequestSpec
from moorage.model.api.rollout_states import Approval, Failure, RevisionNote, RolloutState, WentBack
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import Ref
from moorage.model.core.units import Time

KEPT_REVISIONS = 10
_KEPT_REQUESTS = 8
_KEPT_APPROVALS = 16
_MOST_IMAGES = 8
_NO_ATTEMPT: dict[str, Any] = {"progress": None, "failure": None, "awaiting": "", "gated_stages": (), "approvals": ()}


class Request(NamedTuple):
    uid: str
    workload: Ref
    spec: ApprovalSpec | RequestSpec


def _note(number: int, revision: Revision, now: int) -> RevisionNote:
    secrets = tuple(ref.path for ref in revision.secrets)
    return RevisionNote(number, revision.digest, Time(now), images=revision.images[:_MOST_IMAGES], secrets=secrets)


def _marked(state: RolloutState, digest: str, **fields: Any) -> tuple[RevisionNote, ...]:
    return tuple(replace(note, **fields) if note.digest == digest else note for note in state.revisions)


def first_state(revision: Revision, now: int, serial: int = 0) -> RolloutState:
    digest, note = revision.digest, replace(_note(1, revision, now), outcome="Stable")
    return RolloutState(digest, digest, digest, digest, (note,), serial)


def with_stable(state: RolloutState, revision: Revision) -> RolloutState:
    """The content of the stable revision is lost, and this one takes its place."""
    old, new = state.stable, revision.digest
    kept = (note for note in state.revisions if note.digest != new or old == new)
    notes = tuple(replace(note, digest=new) if note.digest == old else note for note in kept)
    return replace(state, stable=new, target=new if state.target == old else state.target, revisions=notes)


def with_inputs(state: RolloutState, revision: Revision, now: int) -> RolloutState:
    """A change of the inputs overtakes whatever is under way. Each cluster keeps what it has until its turn."""
    digest = revision.digest
    if digest == state.inputs:
        return state
    if digest == state.stable:
        return _back_to_stable(replace(state, inputs=digest), now)
    note = _note(max(note.number for note in state.revisions) + 1, revision, now)
    in_use = {state.stable, *state.clusters.values()}
    notes = [n for n in state.revisions if n.digest != digest and (n.outcome != "New" or n.digest in in_use)]
    spare = [n for n in notes if n.digest not in in_use][: max(0, len(notes) + 1 - KEPT_REVISIONS)]
    kept = (*(n for n in notes if n not in spare), note)
    return _restarted(replace(state, inputs=digest, revisions=kept), digest)


def _restarted(state: RolloutState, target: str) -> RolloutState:
    """The gates start a new attempt. Until then `progress` only says where pods were failing before the last one."""
    return replace(state, **_NO_ATTEMPT | {"progress": state.progress}, target=target, id="")


def _going_back(state: RolloutState, now: int) -> RolloutState:
    if not (state.clusters and state.progress):
        return state
    opened = {name: entry.unready for name, entry in state.progress.opened.items()}
    clusters = {name: opened.get(name, state.progress.before.get(name, {})) for name in state.clusters}
    return replace(state, went_back=WentBack(Time(now), clusters))


def _back_to_stable(state: RolloutState, now: int) -> RolloutState:
    state = _going_back(state, now)
    was_running = state.note(state.target).outcome == "Started"
    notes = _marked(state, state.target, outcome="Undone") if was_running else state.revisions
    return replace(state, **_NO_ATTEMPT, target=state.stable, clusters={}, revisions=notes)


def opened(state: RolloutState, clusters: Iterable[str]) -> RolloutState:
    is_known_good = state.note(state.target).outcome == "Stable"
    notes = state.revisions if is_known_good else _marked(state, state.target, outcome="Started")
    return replace(state, clusters=state.clusters | dict.fromkeys(clusters, state.target), revisions=notes)


def completed(state: RolloutState) -> RolloutState:
    notes = _marked(state, state.target, outcome="Stable")
    return replace(state, **_NO_ATTEMPT, stable=state.target, clusters={}, went_back=None, revisions=notes)


def failed(state: RolloutState, message: str, now: int, *, roll_back: bool) -> RolloutState:
    return replace(
        _going_back(state, now) if roll_back else state,
        failure=Failure(message, Time(now), roll_back),
        clusters={} if roll_back else state.clusters,
        awaiting="",
        revisions=_marked(state, state.target, outcome="Failed"),
    )


def after_request(state: RolloutState, spec: ApprovalSpec | RequestSpec, now: int) -> RolloutState:
    """Raises MoorageError if it does not apply."""
    is_under_way = state.target != state.stable and not state.failure
    if isinstance(spec, RequestSpec) and spec.action in ("Pause", "Resume"):
        return replace(state, paused_by=spec.user if spec.action == "Pause" else "")
    if spec.rollout_id != state.id:
        raise MoorageError("another rollout has begun meanwhile")
    if isinstance(spec, ApprovalSpec):
        if not (is_under_way and state.id):
            raise MoorageError("no rollout is under way, so there is nothing to approve")
        if any(approval.stage == spec.stage for approval in state.approvals):
            return state
        approval, awaiting = Approval(spec.stage, spec.user, Time(now)), state.awaiting
        noted = (*state.note(state.target).approvals, approval)[-_KEPT_APPROVALS:]
        return replace(
            state,
            approvals=(*state.approvals, approval),
            awaiting="" if awaiting == spec.stage else awaiting,
            revisions=_marked(state, state.target, approvals=noted),
        )
    if spec.action == "Retry":
        if state.is_settled or (is_under_way and state.target == state.inputs):
            raise MoorageError("no rollout has failed or was undone, so there is nothing to retry")
        target = state.target if state.failure else state.inputs
    else:
        target = _undo_target(state, spec.to_revision)
    return _back_to_stable(state, now) if target == state.stable else _restarted(state, target)


def _undo_target(state: RolloutState, number: int | None) -> str:
    if number is not None:
        if found := next((note for note in state.revisions if note.number == number), None):
            return found.digest
        kept = ", ".join(str(note.number) for note in state.revisions)
        raise MoorageError(f"there is no revision {number}. These are kept: {kept}")
    if state.target != state.stable:
        return state.stable
    running = state.note(state.stable).number
    if earlier := [note for note in state.revisions if note.outcome == "Stable" and note.number < running]:
        return earlier[-1].digest
    raise MoorageError(f"there is no good revision before revision {running}")


def concerns(request: Request, workloads: Iterable[Ref], state: RolloutState) -> bool:
    """What rolls out together is approved, paused and undone together, but only within the asker's namespace."""
    refs, spec = list(workloads), request.spec
    if request.workload in refs:
        return True
    if isinstance(spec, RequestSpec) and (spec.to_revision or (spec.action == "Pause" and state.is_settled)):
        return False
    is_nearby = any(ref.namespace == request.workload.namespace for ref in refs)
    return is_nearby and bool(state.id) and spec.rollout_id == state.id


def with_request(state: RolloutState, request: Request, now: int) -> RolloutState:
    """One that no longer applies changes nothing, and its asker can tell from `handled`."""
    if request.uid in state.handled:
        return state
    try:
        return replace(after_request(state, request.spec, now), handled=(*state.handled, request.uid)[-_KEPT_REQUESTS:])
    except MoorageError:
        return state
