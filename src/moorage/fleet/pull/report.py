"""What an agent tells its hub: acknowledgements, the fleet's objects, a Snapshot. It holds no value of a Secret."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from moorage.delivery.copies import Copy, Kind, Unknown
from moorage.fleet.apply.desired_state import Cause
from moorage.kube.discovery import Discovery, Resource
from moorage.model.core import catalog
from moorage.model.core.annotations import PREFIX
from moorage.model.core.objects import Json, Ref
from moorage.model.pods.failures import PodFailure

# The sections. There may be several of copies.
STATUS, SERVED, SNAPSHOT, COPIES = "status", "served", "snapshot", "copies"
LONGEST_TEXT = 1000
Text = Annotated[str, Meta(max_length=LONGEST_TEXT)]
Number = Annotated[int, Meta(ge=0, le=2**53)]
Kinds = Annotated[tuple[Kind, ...], Meta(max_length=2000)]


class Status(Struct, frozen=True, omit_defaults=True):
    """`sequence` counts the reports of one run of the agent. Steps go by the ids of their orders."""

    session: Text
    fleet: Text
    sequence: Number = 0
    # That of the desired state which it holds.
    generation: Number = 0
    trouble: Text = ""
    # The kinds that it was asked to list, those that it follows, and those of them that are current.
    kinds: Kinds = ()
    tracked: Kinds = ()
    listed: Kinds = ()
    unknown: Annotated[tuple[tuple[Kind, Unknown], ...], Meta(max_length=2000)] = ()
    # Whether each finished step was written, or met an object that had changed.
    done: dict[str, bool] = {}
    delays: dict[str, tuple[Cause, Text]] = {}
    # The gated steps that it is about to take, by a name for the question.
    questions: Annotated[dict[Text, str], Meta(max_length=64)] = {}
    # The last probe that it has read, and why it could not read some of its objects.
    probed: str = ""
    unread: tuple[tuple[Ref, Text], ...] = ()
    # Of the fleet's pods, by NAMESPACE/KIND/NAME of their owners.
    failures: dict[str, tuple[PodFailure, ...]] = {}


class Served(Struct, frozen=True):
    """The preferred version of each kind comes first."""

    resources: Annotated[tuple[Resource, ...], Meta(max_length=20_000)]
    managed: tuple[Kind, ...]

    @classmethod
    def of(cls, found: Discovery) -> "Served":
        resources = dict.fromkeys([*sorted(found.preferred.values()), *sorted(found.by_version.values())])
        return cls(tuple(resources), tuple(sorted(found.managed)))

    def discovery(self) -> Discovery:
        found = Discovery(managed=set(self.managed))
        for resource in self.resources:
            found.add(resource, [])
        return found


class ReportedCopy(Struct, frozen=True, array_like=True):
    body: Json
    owned: str
    is_shared: bool


def encoded_copy(copy: Copy) -> bytes:
    """Of a Secret the hub learns only the keys. Who owns each is enough to tell that it has drifted."""
    body = copy.body
    if copy.ref.type == catalog.SECRET:
        # kubectl keeps the values in an annotation too.
        marks = {key: value for key, value in copy.annotations.items() if key.startswith(PREFIX)}
        metadata = body["metadata"] | {"annotations": dict.fromkeys(copy.annotations, "") | marks}
        body = body | {"metadata": metadata, "data": dict.fromkeys(body.get("data") or (), "")}
    return msgspec.json.encode(ReportedCopy(body, copy.owned.decode(), copy.is_shared))
