"""What an API server does to a pod before it is scheduled: LimitRanges, RuntimeClasses and quotas."""

from typing import Literal

from msgspec.structs import replace

from moorage.model.core.decoding import Lenient
from moorage.model.core.errors import FieldError
from moorage.model.core.selectors import Requirement, Toleration
from moorage.model.core.units import Quantity, amounts, format_amount
from moorage.model.pods.specs import Container, PodSpec

# After the name of a DeviceClass.
DEVICE_QUOTA = ".deviceclass.resource.k8s.io/devices"
_OBJECT_KEYS = frozenset(
    ("configmaps", "secrets", "services", "services.loadbalancers", "services.nodeports", "persistentvolumeclaims",
     "replicationcontrollers", "resourcequotas", "requests.storage")
)  # fmt: skip


class Limit(Lenient, frozen=True):
    type: str | None = None
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        # Others may add types under their own domain, as OpenShift does for images.
        if self.type not in (None, "Container", "Pod", "PersistentVolumeClaim") and "/" not in str(self.type):
            raise FieldError(f'unknown type "{self.type}"', "Use Container, Pod or PersistentVolumeClaim.", "type")

    def defaults(self) -> tuple[dict[str, int], dict[str, int]]:
        """Default requests and limits, with the gaps filled as the API server fills them."""
        limits = self.max | self.default
        return amounts(self.min | limits | self.default_request), amounts(limits)

    def refusal(self, requests: dict[str, int], limits: dict[str, int]) -> str:
        for name, least in amounts(self.min).items():
            if min(requests.get(name, 0), limits.get(name, least)) < least:
                return f"{name} is below the LimitRange's minimum of {format_amount(name, least)}"
        for name, most in amounts(self.max).items():
            if name not in limits or max(limits[name], requests.get(name, 0)) > most:
                return f"{name} is not within the LimitRange's maximum of {format_amount(name, most)}"
        for name, ratio in self.max_limit_request_ratio.items():
            if not requests.get(name) or not limits.get(name) or limits[name] * 1000 > ratio * requests[name]:
                return f"{name} is not within the LimitRange's limit-to-request ratio of {ratio / 1000:g}"
        return ""


class LimitRangeSpec(Lenient, frozen=True):
    limits: tuple[Limit, ...] = ()


class Overhead(Lenient, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class Scheduling(Lenient, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Lenient, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: Scheduling = Scheduling()


class Added(Lenient, frozen=True, omit_defaults=True):
    """What a cluster's webhooks and defaults add to a pod."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    priority_class_name: str = ""

    def to(self, pod: PodSpec) -> PodSpec:
        return replace(
            pod,
            containers=(*pod.containers, *self.containers),
            init_containers=(*self.init_containers, *pod.init_containers),
            node_selector=self.node_selector | pod.node_selector,
            tolerations=(*pod.tolerations, *self.tolerations),
            priority_class_name=pod.priority_class_name or self.priority_class_name,
        )


class Scope(Lenient, frozen=True):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = "Exists"
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.requirement()

    def requirement(self) -> Requirement:
        return Requirement(key=self.scope_name, operator=self.operator, values=self.values)


class ScopeSelector(Lenient, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


def counts_objects(key: str) -> bool:
    """Whether a quota's line is about objects or storage, and not about what pods ask of their nodes."""
    if key.startswith("count/"):
        return key != "count/pods"
    return key in _OBJECT_KEYS or ".storageclass.storage.k8s.io/" in key or key.endswith(DEVICE_QUOTA)


class QuotaSpec(Lenient, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()
    # Only in a Snapshot, and only of what is not counted pod by pod.
    used: dict[str, Quantity] = {}

    @property
    def is_scoped(self) -> bool:
        return bool(self.scopes or self.scope_selector.match_expressions)

    def covers(self, pod_scopes: dict[str, str]) -> bool:
        return all(scope in pod_scopes for scope in self.scopes) and all(
            scope.requirement().matches(pod_scopes) for scope in self.scope_selector.match_expressions
        )
