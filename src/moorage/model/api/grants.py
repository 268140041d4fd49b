"""Grant: what the users of a hub's namespace may do."""

from typing import Literal

from moorage.model.api.target_selectors import TargetSelector
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.units import Count, Quantity

Right = Literal[
    "Tolerations", "Priorities", "RBAC", "Privileged", "ExistingNamespaces", "ClaimantNamespaces", "OtherKinds"
]


class Budget(Strict, frozen=True):
    requests: dict[str, Quantity] = {}
    nodes: Count = 0


class GrantSpec(Strict, frozen=True):
    namespaces: tuple[str, ...]
    targets: TargetSelector = TargetSelector()
    allow: tuple[Right, ...] = ()
    reservations: Budget | None = None

    def __post_init__(self) -> None:
        if not self.namespaces:
            raise FieldError("namespaces is empty", "Name at least one.", "namespaces")
