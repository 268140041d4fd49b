"""A WorkloadKind with code beside its pointers."""

from collections.abc import Callable
from typing import NamedTuple

from moorage.model.core.decoding import decode
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.pods.specs import Container, Resources
from moorage.model.pods.workload_kinds import FollowerSpec, WorkloadKind
from moorage.model.workloads.pod_sets import PodSet, Source


class Progress(NamedTuple):
    """What an object's status says. `blocker` is empty if it is ready."""

    blocker: str = ""
    has_failed: bool = False
    finished: bool = False


READY = Progress()
COMPLETED = Progress(finished=True)
FAILED = Progress("it has failed", has_failed=True, finished=True)
NOT_RUNNING = Progress("no pod runs")
UNSEEN = Progress("its controller has not seen the change")


class OperatorKind(WorkloadKind, frozen=True):
    """A user's WorkloadKind for the same kind replaces all of this."""

    # Turns what the pointers found into the pods that the operator makes. None: it makes none.
    refine: Callable[[PodSet, Source], PodSet | None] | None = None
    # Takes the place of `ready`.
    progress: Callable[[Json], Progress] | None = None
    runs_to_completion: bool = False
    # Pointers to images outside the components' containers.
    images: tuple[str, ...] = ()
    claim_templates: str = "/spec/volumeClaimTemplates/*"
    # The kind of the object that owns its pods, which has its name and a random suffix.
    makes: str = ""


def followers(kind: str, *pointers: str) -> tuple[FollowerSpec, ...]:
    return tuple(FollowerSpec(kind=kind, name=pointer) for pointer in pointers)


def requesting(**requests: str) -> Container:
    return Container(resources=decode(Resources, {"requests": requests}))


def condition_of(body: Json, name: str) -> Json:
    return next((found for found in dig_maps(body, "/status/conditions/*") if found.get("type") == name), {})


def holds(body: Json, condition: str) -> bool:
    return str(condition_of(body, condition).get("status")) == "True"


def number(value: object, pointer: str, default: int = 0) -> int:
    return found if isinstance(found := dig(value, pointer), int) else default


def is_stale(body: Json, condition: str = "") -> bool:
    """Whether the condition, or else the status, says that it tells of an earlier spec."""
    seen = str(condition_of(body, condition).get("observedGeneration") or dig(body, "/status/observedGeneration"))
    return seen.isdecimal() and int(seen) < number(body, "/metadata/generation")


def by_condition(body: Json, condition: str) -> Progress:
    if is_stale(body, condition):
        return UNSEEN
    return READY if holds(body, condition) else Progress(f"its condition {condition} is not True")
