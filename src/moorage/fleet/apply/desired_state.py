"""What passes between the delivery loop and each cluster's applier: desired state down, acknowledgements up."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from moorage.delivery.copies import Copy
from moorage.delivery.drift import Declared
from moorage.delivery.steps import Step
from moorage.fleet.observe.member_cache import MemberCache
from moorage.model.api.inputs import Kinds
from moorage.model.core.objects import Ref
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

# Steps by their object and verb.
Steps = Mapping[tuple[Ref, str], Step]


class Cause(Enum):
    WAITING = "something that is under way"
    FAILING = "an error that may pass"
    REFUSED = "an error that will not pass by itself"
    HELD = "a hold that a person has asked for"
    STOPPED = "a person's approval, or the end of a pause"
    IN_USE = "a pod or a workload that stays"


@dataclass
class Delay:
    step: Step
    cause: Cause
    message: str
    tries: int = 0
    until: float = 0


class DesiredState(NamedTuple):
    """All that is still to be written to one cluster. A later generation replaces an earlier one whole."""

    generation: int
    steps: Steps
    kinds: Kinds = BUILT_IN_KINDS
    # Objects to be read from the API server itself: a watch on a frozen cluster goes on showing its last good state.
    probes: frozenset[Ref] = frozenset()
    # For a member that pulls: all that it is to have, so that it can repair drift alone. None until that is planned.
    objects: Mapping[Ref, Declared] | None = None


class Acknowledgement(NamedTuple):
    """How far an applier has come. It has read the probes of all generations up to `probed`."""

    generation: int
    pending: Steps
    delays: Mapping[Ref, Delay]
    under_way: int
    probed: int
    # What its last reading of each probe found: the fleet's copy, none, or why it could not be read.
    readings: Mapping[Ref, Copy | str | None]

    def is_writing(self, ref: Ref) -> bool:
        return (ref, "create") in self.pending or (ref, "update") in self.pending


class Recipient(Protocol):
    """An applier as the delivery loop sees it: in this process, or in a member's agent."""

    @property
    def member(self) -> MemberCache: ...

    @property
    def acknowledgement(self) -> Acknowledgement: ...

    def accept(self, desired: DesiredState) -> None:
        """Earlier steps that it lacks are dropped, if they have not been started."""

    async def probed(self, generation: int) -> Acknowledgement:
        """Once it has read the probes of this generation."""

    async def run(self) -> None: ...
