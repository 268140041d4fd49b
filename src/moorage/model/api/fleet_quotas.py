"""FleetQuota: what some namespaces may request, summed over the whole fleet."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from msgspec import Meta, Struct

from moorage.model.api.targets import check_resource_names
from moorage.model.core.decoding import Strict
from moorage.model.core.errors import FieldError, Problem
from moorage.model.core.objects import GROUP, Manifest
from moorage.model.core.selectors import Labels, LabelSelector
from moorage.model.core.units import Quantity, amounts
from moorage.model.pods.shapes import SLOTS

FLEET_QUOTA = (GROUP, "FleetQuota")


class FleetQuotaSpec(Strict, frozen=True):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    guaranteed: dict[str, Quantity] = {}
    limit: dict[str, Quantity] = {}
    weight: Annotated[float, Meta(ge=0.001, le=1e6)] = 1

    def __post_init__(self) -> None:
        if not (self.namespaces or self.namespace_selector is not None):
            raise FieldError("it covers no namespace", "Set namespaces or namespaceSelector.", "namespaces")
        if not (self.guaranteed or self.limit):
            raise FieldError("it names no resource", "Set guaranteed, limit or both.", "guaranteed")
        for field in ("guaranteed", "limit"):
            for name in getattr(self, field):
                if name.startswith(("requests.", "limits.", "count/")) or name == SLOTS:
                    remedy = "Name a resource that pods request, such as cpu or nvidia.com/gpu."
                    raise FieldError(f'a FleetQuota cannot count "{name}"', remedy, field, name)
            check_resource_names(getattr(self, field), field)
        guaranteed = amounts(self.guaranteed)
        for name, most in amounts(self.limit).items():
            if most < guaranteed.get(name, 0):
                raise FieldError("the limit is below what is guaranteed", "Raise it, or leave it out.", "limit", name)

    def covers(self, namespace: str, labels: Labels) -> bool:
        selector, named = self.namespace_selector, {"kubernetes.io/metadata.name": namespace}
        return namespace in self.namespaces or (selector is not None and selector.matches({**labels, **named}))


class FleetQuota(Struct, frozen=True, eq=False):
    manifest: Manifest
    spec: FleetQuotaSpec


def assign_quotas(
    quotas: Iterable[FleetQuota], namespaces: Mapping[str, Labels]
) -> tuple[dict[str, FleetQuota], list[tuple[FleetQuota, FleetQuota, str]]]:
    """Each namespace's quota, which is the first to cover it. Then each later one, with the first and the namespace."""
    found: dict[str, FleetQuota] = {}
    overlaps = []
    for quota in quotas:
        spec = quota.spec
        selected = () if spec.namespace_selector is None else (n for n in namespaces if spec.covers(n, namespaces[n]))
        for name in dict.fromkeys((*spec.namespaces, *selected)):
            if (first := found.setdefault(name, quota)) is not quota:
                overlaps.append((quota, first, name))
    return found, overlaps


def overlap_problems(quota: FleetQuota, other: FleetQuota, namespace: str) -> list[Problem]:
    names = quota.spec.namespaces
    path = ("namespaces", names.index(namespace)) if namespace in names else ("namespaceSelector",)
    cause = f"the namespace {namespace} is in {other.manifest.ref} too"
    return quota.manifest.problems(FieldError(cause, "Take it out of one of them.", "spec", *path))
