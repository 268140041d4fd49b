"""PlacementPolicy and ClusterPlacementPolicy: which objects go where."""

import hashlib
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

from moorage.model.api.rollout_specs import RolloutSpec
from moorage.model.api.target_selectors import TargetSelector
from moorage.model.core.annotations import CLAIM_FORM
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Manifest, Ref, dig_all, group_of
from moorage.model.core.selectors import LabelSelector, Toleration
from moorage.model.core.units import MAX_COUNT, Count, Duration, Positive

TARGET_KEY = "moorage.dev/target"
WHOLE_MODES = ("Single", "Duplicate")

Mode = Literal["Single", "Duplicate", "Weighted", "Capacity", "Pack", "Scored"]
Signed = Annotated[int, Meta(ge=-MAX_COUNT, le=MAX_COUNT)]


class ObjectSelector(Strict, frozen=True):
    null_is_empty: ClassVar[bool] = True
    api_version: str | msgspec.UnsetType = msgspec.UNSET
    kind: str | msgspec.UnsetType = msgspec.UNSET
    namespace: str | msgspec.UnsetType = msgspec.UNSET
    name: str | msgspec.UnsetType = msgspec.UNSET
    label_selector: LabelSelector = LabelSelector()

    def __post_init__(self) -> None:
        for field in ("kind", "namespace", "name"):
            if getattr(self, field) == "":
                raise FieldError(f"{field} is empty", "Fill it in, or leave it out to select any.", field)

    def matches(self, manifest: Manifest) -> bool:
        """The version is not compared: it is the same object in any version of its group."""
        ref = manifest.ref
        return (
            (not self.name or self.name == ref.name)
            and (not self.kind or self.kind == ref.kind)
            and (not self.namespace or self.namespace == ref.namespace)
            and (not self.api_version or group_of(self.api_version) == ref.group)
            and self.label_selector.matches(manifest.labels)
        )

    @property
    def specificity(self) -> int:
        return 3 if self.name else 2 if not self.label_selector.is_empty else 1 if self.kind else 0


def check_select(select: tuple[ObjectSelector, ...]) -> None:
    if not select:
        raise FieldError("select is empty", "List what to select, or write [{}] for everything.", "select")


class PolicyTargets(TargetSelector, frozen=True):
    tolerations: tuple[Toleration, ...] = ()
    max: Positive | None = None


class Preference(TargetSelector, frozen=True):
    weight: Count = 1
    min: Count = 0
    max: Count | None = None
    tier: Signed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max is not None and self.min > self.max:
            raise FieldError(f"min ({self.min}) is above max ({self.max})", "Lower min or raise max.", "min")


class Spread(Strict, frozen=True):
    topology_key: str = "topology.kubernetes.io/zone"
    max_skew: Positive = 1
    when_unsatisfiable: Literal["ScheduleAnyway", "DoNotSchedule"] = "ScheduleAnyway"


class PluginUse(Strict, frozen=True):
    name: str
    weight: Annotated[float, Meta(ge=0, le=1e6)] = 1
    args: dict[str, Any] = {}


class Plugins(Strict, frozen=True):
    filter: tuple[PluginUse, ...] = ()
    score: tuple[PluginUse, ...] = ()
    remove: tuple[PluginUse, ...] = ()


class Failover(Strict, frozen=True):
    after: Duration | None = None
    unhealthy_after: Duration | None = None

    def __post_init__(self) -> None:
        if self.after is None and self.unhealthy_after is None:
            raise FieldError("failover names no time", "Set after, unhealthyAfter or both, or remove failover.")
        if self.unhealthy_after == 0:
            raise FieldError("no pod starts in no time", "Allow more than a start takes, such as 5m.", "unhealthyAfter")


class PolicySpec(Strict, frozen=True):
    select: tuple[ObjectSelector, ...]
    divide: Mode
    targets: PolicyTargets = PolicyTargets()
    preferences: tuple[Preference, ...] = ()
    spread: tuple[Spread, ...] = ()
    plugins: Plugins = Plugins()
    together: Literal["Release", "Namespace", "Policy", "None"] = "Release"
    partial: bool = True
    followers: bool = True
    broadcast: bool = False
    failover: Failover | None = None
    priority: Signed = 0
    preemptible: bool = False
    precedence: Signed = 0
    claim: str | None = None
    rollout: RolloutSpec = RolloutSpec()

    def __post_init__(self) -> None:
        check_select(self.select)
        if self.claim is not None and not CLAIM_FORM.fullmatch(self.claim):
            raise FieldError(f'cannot read "{self.claim}"', "Write NAME or NAMESPACE/NAME.", "claim")

    def digest(self) -> str:
        """Changes exactly when placed replicas should be divided anew.

        Records store it, so what it covers is spelt out: a new field must not move every workload on an upgrade.
        """
        preferences = [
            [
                sorted(p.names or ()),
                sorted(p.selector.match_labels.items()),
                sorted([r.key, r.operator, *sorted(r.values)] for r in p.selector.match_expressions),
                [p.weight, p.min, p.max, p.tier],
                *sorted(p.exclude),
            ]
            for p in self.preferences
        ]
        spread = [[s.topology_key, s.max_skew, s.when_unsatisfiable] for s in self.spread]
        return hashlib.sha256(msgspec.json.encode([self.divide, preferences, spread])).hexdigest()[:16]


class Policy(Struct, frozen=True):
    manifest: Manifest
    spec: PolicySpec

    @property
    def ref(self) -> Ref:
        return self.manifest.ref


def check_reach(policy: Ref, select: tuple[ObjectSelector, ...]) -> None:
    for index, entry in enumerate(select):
        if policy.namespace and entry.namespace and entry.namespace != policy.namespace:
            cause = f'a {policy.kind} reaches only its own namespace, "{policy.namespace}"'
            remedy = f'Move it to "{entry.namespace}", or make it a Cluster{policy.kind}.'
            raise FieldError(cause, remedy, "spec", "select", index, "namespace")


def targets_named(rule: Manifest) -> set[str]:
    """The names of targets in a policy, an override, a reservation or a Grant."""
    holders = ("/spec/targets", "/spec/preferences/*", "/spec/rules/*/targets", "/spec/rollout/stages/*")
    return {str(name) for at in holders for key in ("names", "exclude") for name in dig_all(rule.body, f"{at}/{key}/*")}
