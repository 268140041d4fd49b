"""What the gates need to know beyond the members' copies: the time, the pods' troubles and the checks' results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from moorage.delivery.rollouts.history import Request
from moorage.model.pods.failures import PodFailure


class Query(NamedTuple):
    """One check on one cluster, for one attempt at a rollout."""

    rollout_id: str
    url: str
    expression: str
    least: float | None
    most: float | None
    soak: int


class Answer(NamedTuple):
    """The answers to a Query so far. All since `since` were alike: within the bounds, or no answer for `trouble`."""

    since: int
    last: int
    trouble: str = ""
    # A value that was out of bounds. It stands, whatever comes later.
    violation: str = ""

    def has_held(self, seconds: int) -> bool:
        return not (self.trouble or self.violation) and self.last - self.since >= seconds


@dataclass(frozen=True, kw_only=True)
class Evidence:
    now: int
    # When this process began to watch. What went before was not seen.
    since: int = 0
    # For a cluster: the troubles of the pods of each NAMESPACE/KIND/NAME.
    pod_failures: Callable[[str], Mapping[str, Sequence[PodFailure]]] = lambda cluster: {}
    answers: Mapping[Query, Answer] = field(default_factory=dict)
    requests: Sequence[Request] = ()
    # To run `apply` again is to ask for a failed hook to be tried again.
    retries_hooks: bool = False
    # How long a change of several objects waits for the rest of them.
    gathering_seconds: int = 0
