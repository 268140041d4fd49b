"""Chooses targets by name and by label, for policies, overrides, stages and Grants."""

import msgspec

from moorage.model.api.targets import Target
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.selectors import LabelSelector


class TargetSelector(Strict, frozen=True):
    names: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    selector: LabelSelector = LabelSelector()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.names is not msgspec.UNSET and not (self.names and all(self.names)):
            raise FieldError("names is empty", "Name at least one target, or leave names out to mean all.", "names")

    def matches(self, target: Target) -> bool:
        is_named = (not self.names or target.name in self.names) and target.name not in self.exclude
        return is_named and self.selector.matches(target.labels)

    @property
    def is_empty(self) -> bool:
        return not (self.names or self.exclude) and self.selector.is_empty
