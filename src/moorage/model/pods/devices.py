"""What a ResourceClaim, or a template for one, asks for: devices by class and count."""

from collections import Counter
from typing import Any

from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.objects import Json, dig
from moorage.model.core.units import Count
from moorage.model.pods.specs import NodeTerm, NodeTerms

# Kubernetes' name for the devices of one class as a node's resource. The class follows it.
DEVICES = "deviceclass.resource.kubernetes.io/"


class DeviceClaim(Lenient, frozen=True, omit_defaults=True):
    """`asks_more` than a class and a count. One that has its devices is bound to their `nodes`, if to any."""

    devices: dict[str, Count] = {}
    asks_more: bool = False
    is_allocated: bool = False
    nodes: tuple[NodeTerm, ...] = ()


class _Exactly(Lenient, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: Count = 1
    selectors: tuple[Any, ...] = ()
    admin_access: bool = False


class _Request(_Exactly, frozen=True):
    """Before Kubernetes 1.33, the fields of `exactly` stood in the request itself."""

    exactly: _Exactly | None = None


class _Devices(Lenient, frozen=True):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[Any, ...] = ()


def read_device_claim(body: Json) -> DeviceClaim:
    """Raises FieldError or InvalidFieldsError."""
    path = ("spec", "spec", "devices") if dig(body, "/spec/spec") else ("spec", "devices")
    spec = decode(_Devices, dig(body, "/" + "/".join(path)), *path)
    devices, asks_more = Counter[str](), bool(spec.constraints)
    for request in (request.exactly or request for request in spec.requests):
        asks_more |= bool(request.selectors) or request.allocation_mode != "ExactCount" or not request.device_class_name
        if request.device_class_name and not request.admin_access:
            devices[request.device_class_name] += request.count
    allocation = dig(body, "/status/allocation")
    nodes = decode(NodeTerms, dig(allocation, "/nodeSelector")).node_selector_terms if allocation else ()
    return DeviceClaim(dict(devices), asks_more, bool(allocation), nodes)
