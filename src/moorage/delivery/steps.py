"""One write to a member, and the reasons that can keep a workload from being complete there."""

from collections.abc import Collection, Mapping
from enum import Enum, IntEnum
from typing import NamedTuple

from moorage.delivery.copies import Copy
from moorage.delivery.moves import Awaited
from moorage.model.core.objects import Json, Ref


class Stage(IntEnum):
    FOUNDATION = 0
    FOLLOWER = 1
    # What is to go is marked on the member first, so that the next run knows, and can call it off.
    MARK = 2
    WORKLOAD = 3
    HOOK = 4
    # What calls a Service goes before the pods behind it.
    WEBHOOK = 5
    SHRINK = 6
    SWEEP = 7
    PRECIOUS = 8


class Step(NamedTuple):
    """One write, meant for the object as it was `seen`. `verb` is create, update, retire, keep or delete.

    It is made only once all that it `needs` is on the same cluster, and every destination that it `awaits` is ready.
    """

    stage: Stage
    verb: str
    ref: Ref
    seen: Copy | None
    body: Json | None = None
    needs: Collection[Ref] = ()
    awaits: tuple[Awaited, ...] = ()
    # For a scale-down: the node labels over which the pods that stay should be spread.
    spread: tuple[str, ...] = ()
    # And for an eviction: the nodes to vacate first, each with the pods that may stay there.
    keep: Mapping[str, int] = {}
    # Moorage wrote the object itself.
    is_made: bool = False
    # The workload that the object is, or is a part of.
    leader: Ref | None = None
    # For a deletion: the objects that stay on the cluster.
    staying: Collection[Ref] = ()
    # The pods of one wave reach the scheduler before those of the next.
    wave: int = 0
    # Objects that must be gone from the cluster first.
    outlives: Collection[Ref] = ()
    # An object that must still be as it was seen, by the cluster's own word.
    given: Copy | None = None


class Prospect(Enum):
    WAITING = "it is under way"
    FAILED = "it will not pass by itself"
    HELD = "a person has asked for it"


class Blocker(NamedTuple):
    """Why a workload is not whole on a cluster, whatever its pods say."""

    prospect: Prospect
    message: str
    # The object that it waits for.
    subject: Ref | None = None

    @property
    def has_failed(self) -> bool:
        """Whether a hook or a sync wave has failed, as against something that is missing or in the way."""
        return self.prospect is Prospect.FAILED and self.subject is not None
