"""A policy's `rollout`: in which order a change reaches the clusters, and what must hold on the way."""

import math
import re
from typing import Literal
from urllib.parse import urlsplit

from moorage.model.api.target_selectors import TargetSelector
from moorage.model.api.targets import Target
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.units import Duration

_DEFAULT_DEADLINE = Duration(600)


class PrometheusCheck(Strict, frozen=True):
    url: str
    query: str
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        if not _is_plain_address(self.url):
            remedy = "Write it like http://prometheus:9090, without a password, a query or a fragment."
            raise FieldError("this is not the address of a Prometheus", remedy, "url")
        if not self.query.strip():
            raise FieldError("the query is empty", "Write a PromQL expression.", "query")
        if self.min is None and self.max is None:
            raise FieldError("the check has no bound, so it cannot fail", "Add min, max or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise FieldError(f"min ({self.min:g}) is above max ({self.max:g})", "Lower min or raise max.", "min")
        if any(bound is not None and math.isnan(bound) for bound in (self.min, self.max)):
            raise FieldError("a bound is not a number", "Write a number, such as 0.01.")


def _is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_http and "@" not in parts.netloc and not (parts.query or parts.fragment)


class Check(Strict, frozen=True):
    prometheus: PrometheusCheck


class StageSpec(TargetSelector, frozen=True, kw_only=True):
    name: str
    soak: Duration = Duration(0)
    max_concurrent: int | str | None = None
    approval: bool = False
    checks: tuple[Check, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name.strip():
            raise FieldError("the stage has no name", "Give it one.", "name")
        if self.max_concurrent is not None and not re.fullmatch(
            r"[1-9][0-9]{0,8}|(100|[1-9][0-9]?) ?%", str(self.max_concurrent).strip()
        ):
            remedy = "Write a number of clusters from 1, or a share from 1% to 100%."
            raise FieldError(f'cannot read "{self.max_concurrent}"', remedy, "maxConcurrent")

    def at_once(self, clusters: int) -> int:
        """Of a stage with so many clusters. A share is rounded down, but never to none."""
        given = str(self.max_concurrent or "100%").strip()
        return max(1, clusters * int(given[:-1]) // 100) if given.endswith("%") else int(given)


# For the clusters that no stage matches.
LAST_STAGE = StageSpec(name="(others)")


class RolloutSpec(Strict, frozen=True):
    strategy: Literal["Staged", "AllAtOnce"] = "Staged"
    stages: tuple[StageSpec, ...] = ()
    deadline: Duration = _DEFAULT_DEADLINE
    on_failure: Literal["Rollback", "Halt"] | None = None
    restart_on_config_change: bool = False

    def __post_init__(self) -> None:
        if self.stages and not self.is_staged:
            raise FieldError("AllAtOnce would ignore the stages", "Remove the stages or the strategy.", "strategy")
        if not self.deadline:
            raise FieldError("no cluster is ready in no time", "Allow for a start, with 10m or so.", "deadline")
        for index, stage in enumerate(self.stages):
            earlier = self.stages[:index]
            if any(other.name == stage.name for other in (*earlier, LAST_STAGE)):
                raise FieldError(f'two stages are named "{stage.name}"', "Rename one.", "stages", index, "name")
            if taker := next((other for other in earlier if other.is_empty), None):
                cause = f'this stage can match nothing, since "{taker.name}" before it takes every cluster'
                raise FieldError(cause, f'Give "{taker.name}" names or a selector.', "stages", index)

    @property
    def is_staged(self) -> bool:
        return self.strategy == "Staged"

    def stage_of(self, target: Target) -> StageSpec:
        return next((stage for stage in self.stages if stage.matches(target)), LAST_STAGE)
