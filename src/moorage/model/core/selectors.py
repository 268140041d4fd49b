"""Label selectors, taints and tolerations, with Kubernetes' meaning."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError

Labels = Mapping[str, str]


class Requirement(Strict, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.operator in ("In", "NotIn") and not self.values:
            raise FieldError(f"{self.operator} needs values", "List at least one.", "values")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            raise FieldError(f"{self.operator} takes no values", "Remove them, or use In or NotIn.", "values")
        if self.operator in ("Gt", "Lt") and (len(self.values) != 1 or _integer(self.values[0]) is None):
            raise FieldError(f"{self.operator} needs one whole number", 'Write it like ["4"].', "values")

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In" | "NotIn":
                return (value in self.values) == (self.operator == "In")
            case "Exists" | "DoesNotExist":
                return (value is not None) == (self.operator == "Exists")
        number, bound = _integer(value or ""), int(self.values[0])
        return number is not None and (number > bound if self.operator == "Gt" else number < bound)


def _integer(text: str) -> int | None:
    """Kubernetes reads 64 bits, and takes anything longer for no number."""
    return int(text) if re.fullmatch(r"[+-]?[0-9]{1,63}", text) and -(2**63) <= int(text) < 2**63 else None


class LabelSelector(Strict, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.match_labels or self.match_expressions)

    def matches(self, labels: Labels) -> bool:
        return self.match_labels.items() <= labels.items() and (
            not self.match_expressions or all(requirement.matches(labels) for requirement in self.match_expressions)
        )


class Taint(Strict, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""
    time_added: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


# Of a target that is being deleted. Nothing tolerates it.
TERMINATING = Taint(key="moorage.dev/terminating", effect="NoSchedule")
# Of a node that has stopped answering.
UNREACHABLE = (
    Taint(key="node.kubernetes.io/unreachable", effect="NoSchedule"),
    Taint(key="node.kubernetes.io/unreachable", effect="NoExecute"),
)


class Toleration(Strict, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key) or taint is TERMINATING:
            return False
        if self.operator in ("Gt", "Lt"):
            mine, theirs = _integer(self.value), _integer(taint.value)
            if mine is None or theirs is None:
                return False
            return theirs > mine if self.operator == "Gt" else theirs < mine
        return self.operator == "Exists" or self.value == taint.value


def barring(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    """The taints that keep new work away."""
    return [
        taint
        for taint in taints
        if taint.effect != "PreferNoSchedule" and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]
