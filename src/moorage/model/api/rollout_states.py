"""What a Placement stores of its workload's revisions, of the rollout between them, and of its failovers."""

from enum import StrEnum
from typing import Literal

import msgspec

from moorage.model.core.decoding import Lenient
from moorage.model.core.objects import Json
from moorage.model.core.units import Count, Quantity, Time, format_time


class Phase(StrEnum):
    COMPLETE = "Complete"
    PROGRESSING = "Progressing"
    SOAKING = "Soaking"
    AWAITING_APPROVAL = "AwaitingApproval"
    PAUSED = "Paused"
    HALTED = "Halted"
    ROLLED_BACK = "RolledBack"


class _Stored(Lenient, frozen=True, omit_defaults=True):
    def body(self) -> Json:
        body: Json = msgspec.json.decode(msgspec.json.encode(self, enc_hook=format_time))
        return body


class Approval(_Stored, frozen=True):
    stage: str
    user: str
    time: Time


class RevisionNote(_Stored, frozen=True):
    """One entry of the history. The revision's content is stored apart, under its digest."""

    number: Count
    digest: str
    time: Time
    # New: it has reached no cluster yet.
    outcome: Literal["New", "Started", "Stable", "Failed", "Undone"] = "New"
    images: tuple[str, ...] = ()
    # As NAMESPACE/NAME.
    secrets: tuple[str, ...] = ()
    approvals: tuple[Approval, ...] = ()


class OpenedCluster(_Stored, frozen=True):
    """A cluster whose gate has opened."""

    wave: Count
    since: Time
    # Whether its pods were to show that the revision works.
    is_trial: bool = False
    # The workloads that were not ready there beforehand, each with the ready replicas that it must have again.
    unready: dict[str, Count] = {}
    # The runs of hooks that had failed there, which this attempt repeats: each note's UID, and the run's number.
    failed_runs: dict[str, Count] = {}
    # Once it has passed: each workload's ready replicas at that time.
    ready: dict[str, Count] | None = None
    # It fell silent before it passed, or it is no worse than before and was not waited for any longer.
    skipped: Literal["", "Silent", "Unready"] = ""


class Progress(_Stored, frozen=True):
    """How far a rollout has come. Workloads that roll out together store the same."""

    started: Time
    opened: dict[str, OpenedCluster] = {}
    # By cluster: what `unready` was in the attempts that this one has overtaken.
    before: dict[str, dict[str, Count]] = {}
    # The clusters that had only just gone back, and whose pods may be down for that reason alone.
    recovering: tuple[str, ...] = ()
    # The workloads whose new pods have become ready somewhere, and the number of waves in which some did.
    proven: tuple[str, ...] = ()
    proving_waves: Count = 0
    passed_stages: tuple[str, ...] = ()
    waiting_since: Time | None = None
    silent_since: Time | None = None
    soaking_since: Time | None = None
    # Since when no cluster of the stage that soaks has answered.
    unwatched_since: Time | None = None

    @property
    def waves(self) -> list[list[str]]:
        numbers = sorted({entry.wave for entry in self.opened.values()})
        return [[name for name, entry in self.opened.items() if entry.wave == number] for number in numbers]


class Failure(_Stored, frozen=True):
    message: str
    time: Time
    rolled_back: bool = False


class WentBack(_Stored, frozen=True):
    """By cluster: what `unready` was in the attempt that was last taken back."""

    time: Time
    clusters: dict[str, dict[str, Count]] = {}


class RolloutState(_Stored, frozen=True):
    """Each workload of a release stores the same. Where they differ, the highest `serial` holds.

    Revisions are given by digest: the last good one, the one to reach, and the one that the inputs describe. The last
    two differ after an undo.
    """

    # The first revision. Workloads that differ in it have no history in common.
    origin: str
    stable: str
    target: str
    inputs: str
    revisions: tuple[RevisionNote, ...]
    serial: Count = 0
    # Of this attempt at `target`. Health, soak and approvals count only under it.
    id: str = ""
    # The clusters that have another revision than the stable one.
    clusters: dict[str, str] = {}
    # Digests of the identities of the objects that a rollout brought, and that going back removes.
    added: tuple[str, ...] = ()
    progress: Progress | None = None
    failure: Failure | None = None
    went_back: WentBack | None = None
    # The stage that waits for a person, all that this attempt must have approved, and its approvals.
    awaiting: str = ""
    gated_stages: tuple[str, ...] = ()
    approvals: tuple[Approval, ...] = ()
    paused_by: str = ""
    # The UIDs of the last few requests, so that none is carried out twice.
    handled: tuple[str, ...] = ()

    @property
    def phase(self) -> Phase:
        if self.failure:
            return Phase.ROLLED_BACK if self.failure.rolled_back else Phase.HALTED
        if self.target == self.stable:
            return Phase.COMPLETE
        if self.paused_by:
            return Phase.PAUSED
        if self.awaiting:
            return Phase.AWAITING_APPROVAL
        return Phase.SOAKING if self.progress and self.progress.soaking_since else Phase.PROGRESSING

    @property
    def is_settled(self) -> bool:
        """Whether every cluster is to have what the inputs say."""
        return self.inputs == self.target == self.stable

    @property
    def is_sound(self) -> bool:
        """False after an edit by hand that makes it name a revision which it does not list."""
        named = {self.stable, self.target, self.inputs, *self.clusters.values()}
        has_attempt = self.target == self.stable or self.progress is not None or not self.id
        return has_attempt and named <= {note.digest for note in self.revisions}

    def revision_on(self, cluster: str) -> str:
        return self.clusters.get(cluster, self.stable)

    def note(self, digest: str) -> RevisionNote:
        return next(note for note in self.revisions if note.digest == digest)


class StablePods(Lenient, frozen=True):
    """What one component's pods asked for on these targets before a rollout."""

    requests: dict[str, Quantity]
    targets: tuple[str, ...]
    component: str = ""


class UnhealthyTarget(_Stored, frozen=True):
    since: Time
    revision: str


class FailoverState(_Stored, frozen=True):
    """For `failover.unhealthyAfter`."""

    unhealthy: dict[str, UnhealthyTarget] = {}
    # The most replicas that each of these targets may have, until the back-off has ended and all is well.
    limits: dict[str, Count] = {}
    backoff_until: Time | None = None
    count: Count = 0
