"""The Reservation kind. It is read and checked; the engine does not plan it."""

from typing import Any, Literal

from moorage.model.decoding import Strict
from moorage.model.errors import FieldError
from moorage.model.policies import Mode, ObjectSelector, PolicyTargets, Preference, Signed, Spread
from moorage.model.selectors import LabelSelector, Toleration
from moorage.model.targets import Count, SecretRef
from moorage.model.units import Duration, Quantity, Time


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


class Window(Strict, frozen=True):
    start: Time | None = None
    end: Time | None = None
    cron: str | None = None
    duration: Duration | None = None
    calendar: str | None = None
    url_secret_ref: SecretRef | None = None
    time_zone: str | None = None
    match: str | None = None
    count: Count | None = None
    max_count: Count | None = None

    def __post_init__(self) -> None:
        if self.start is not None and self.end is not None and self.end <= self.start:
            raise FieldError("the window's end is not after its start", "Correct one of them.", "end")


class Claimants(Strict, frozen=True):
    pod_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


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
