"""Reservation: capacity held, and kept warm, for work that has not arrived."""

import hashlib
from typing import Any, Literal

from msgspec import Struct

from moorage.model.api.policies import (
    Mode,
    ObjectSelector,
    Policy,
    PolicySpec,
    PolicyTargets,
    Preference,
    Signed,
    Spread,
)
from moorage.model.api.targets import check_resource_names
from moorage.model.calendars.windows import Window, check_windows
from moorage.model.core.decoding import Strict, decode
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import GROUP, Manifest, Ref
from moorage.model.core.selectors import Labels, LabelSelector, Toleration
from moorage.model.core.units import Count, Duration, Quantity
from moorage.model.pods.workload_kinds import MAX_COMPONENTS, ComponentSpec, WorkloadKind
from moorage.model.workloads.workload import Workload, read_workload

RESERVATION = (GROUP, "Reservation")
NAMESPACE = "moorage-reserved"
# Labels of reserved pods: their owner's name for people, and digests of the owner and of the component.
NAME, OWNER, COMPONENT = "moorage.dev/reservation", "moorage.dev/owner", "moorage.dev/component"
# The component of the pods that pull images.
PULLER = "pull"
BUFFER_VERSION = "autoscaling.x-k8s.io/v1beta1"
DEFAULT_LEAD = 1800
MOST_UNITS = 100_000
MOST_COMPOUND_UNITS = 1_000


class UnitComponent(Strict, frozen=True):
    name: str
    template: dict[str, Any]
    replicas: Count = 1


class Unit(Strict, frozen=True):
    requests: dict[str, Quantity] = {}
    components: tuple[UnitComponent, ...] = ()
    workloads: tuple[ObjectSelector, ...] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.requests, self.components, self.workloads))) != 1:
            raise FieldError("a unit is given in exactly one way", "Use one of requests, components and workloads.")
        check_resource_names(self.requests, "requests")
        if len(self.components) > MAX_COMPONENTS:
            raise FieldError(f"the components pass the limit of {MAX_COMPONENTS}", "Use fewer.", "components")
        names = [component.name for component in self.components]
        if len(set(names)) < len(names):
            raise FieldError("two components have one name", "Rename one.", "components")


class Claimants(Strict, frozen=True):
    pod_selector: LabelSelector | None = None
    pod_namespaces: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None

    def include(self, namespace: str, labels: Labels) -> bool:
        selector, named = self.namespace_selector, {"kubernetes.io/metadata.name": namespace}
        return namespace in self.namespaces or (selector is not None and selector.matches({**labels, **named}))


class ReservationSpec(Strict, frozen=True):
    mode: Literal["Headroom", "Booking", "Nodes"]
    count: Count
    per: str | None = None
    unit: Unit | None = None
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    scheduler_name: str = "default-scheduler"
    pre_pull: tuple[str, ...] = ()
    targets: PolicyTargets = PolicyTargets()
    divide: Mode = "Pack"
    preferences: tuple[Preference, ...] = ()
    spread: tuple[Spread, ...] = ()
    priority: Signed = 0
    windows: tuple[Window, ...] = ()
    lead_time: Duration | None = None
    claimants: Claimants = Claimants()

    def __post_init__(self) -> None:
        if self.mode == "Booking" and not self.windows:
            raise FieldError("a Booking needs a window, so that it ends", "Add windows, or use mode: Headroom.", "mode")
        if self.mode != "Nodes" and self.unit is None:
            raise FieldError(f"a {self.mode} needs a unit", "Add unit, with requests, components or workloads.", "mode")
        check_windows(self.windows, self.lead)
        if self.most > MOST_UNITS:
            raise FieldError(f"a count passes the limit of {MOST_UNITS:,}", "Reserve less.", "count")

    @property
    def lead(self) -> int:
        return DEFAULT_LEAD if self.lead_time is None else self.lead_time

    @property
    def most(self) -> int:
        """The highest count that it states. A calendar without maxCount may ask for more."""
        counts = (self.count if window.count is None else window.count for window in self.windows)
        return max([*counts, *(window.max_count or 0 for window in self.windows)], default=self.count)


class Reservation(Struct, frozen=True):
    """`own` holds the unit's components, if they are written in the reservation itself."""

    manifest: Manifest
    spec: ReservationSpec
    own: Workload | None

    @property
    def ref(self) -> Ref:
        return self.manifest.ref

    @property
    def pod_namespaces(self) -> tuple[str, ...]:
        """Where its claimants' pods are."""
        return self.spec.claimants.pod_namespaces or (self.ref.namespace,)

    @property
    def policy(self) -> Policy:
        spec = self.spec
        return Policy(
            self.manifest,
            PolicySpec(
                (ObjectSelector(),), spec.divide, spec.targets, spec.preferences, spec.spread, priority=spec.priority
            ),
        )


def read_reservation(manifest: Manifest) -> Reservation:
    """Raises FieldError, InvalidFieldsError or InputError."""
    spec = decode(ReservationSpec, manifest.body.get("spec"), "spec")
    unit, components = spec.unit, []
    for index, selector in enumerate(unit.workloads if unit else ()):
        if selector.namespace and selector.namespace != manifest.ref.namespace:
            remedy = "Put the workloads in its namespace."
            raise FieldError("a unit mirrors only its own namespace", remedy, "spec", "unit", "workloads", index)
    for index, component in enumerate(unit.components if unit else ()):
        at = f"/spec/unit/components/{index}"
        components.append(ComponentSpec(component.name, f"{at}/replicas", f"{at}/template"))
    kind = WorkloadKind(GROUP, "Reservation", tuple(components), stateful=False)
    return Reservation(manifest, spec, read_workload(manifest, kind) if components else None)


def component_label(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:8]
