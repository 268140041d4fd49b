"""Decodes the objects that run no pods and that the engine looks into, once, as they are read."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from moorage.model.core import catalog
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Json, Manifest, Ref, dig
from moorage.model.core.selectors import LabelSelector
from moorage.model.pods.admission import LimitRangeSpec, QuotaSpec, RuntimeClass
from moorage.model.pods.devices import DeviceClaim, read_device_claim
from moorage.model.pods.specs import ClaimSpec
from moorage.model.pods.storage import StorageClass, Volume, read_claim, read_storage_class, read_volume
from moorage.model.workloads.autoscalers import BOUNDS, Autoscaler, read_autoscaler

T = TypeVar("T")
CLAIM, VOLUME = ("", "PersistentVolumeClaim"), ("", "PersistentVolume")
STORAGE_CLASS = ("storage.k8s.io", "StorageClass")
DEVICE_CLAIM, DEVICE_CLAIM_TEMPLATE = ("resource.k8s.io", "ResourceClaim"), ("resource.k8s.io", "ResourceClaimTemplate")


class _Decoded(Manifest, frozen=True):
    """`value` holds only while the body is still the one that it was read from."""

    read_from: Json
    value: object


def decoded(manifest: Manifest) -> Manifest:
    """The same, carrying its decoded spec. Raises FieldError or InvalidFieldsError."""
    if manifest.ref.type == catalog.SECRET:
        _check_secret(manifest)
    if (read := _READERS.get(manifest.ref.type)) is None:
        return manifest
    return _Decoded(manifest.ref, manifest.body, manifest.origin, manifest.body, read(manifest))


def _value(manifest: Manifest, read: Callable[[Manifest], T]) -> T:
    """A copy on a cluster, or one that an override has edited, was not decoded on the way in."""
    if isinstance(manifest, _Decoded) and manifest.read_from is manifest.body and _READERS[manifest.ref.type] is read:
        return cast("T", manifest.value)
    return read(manifest)


def quota_of(manifest: Manifest) -> QuotaSpec:
    return _value(manifest, _quota)


def limit_range_of(manifest: Manifest) -> LimitRangeSpec:
    return _value(manifest, _limit_range)


def runtime_class_of(manifest: Manifest) -> RuntimeClass:
    return _value(manifest, _runtime_class)


def claim_of(manifest: Manifest) -> ClaimSpec:
    return _value(manifest, _claim)


def volume_of(manifest: Manifest) -> Volume:
    return _value(manifest, _volume)


def storage_class_of(manifest: Manifest) -> StorageClass:
    return _value(manifest, _storage_class)


def device_claim_of(manifest: Manifest) -> DeviceClaim:
    return _value(manifest, _device_claim)


def pod_selector_of(manifest: Manifest) -> LabelSelector | None:
    """The pods that a Service, PodDisruptionBudget or NetworkPolicy selects."""
    return _value(manifest, _pod_selector)


def autoscaler_of(manifest: Manifest) -> Autoscaler:
    return _value(manifest, read_autoscaler)[1]


def autoscalers_among(objects: Mapping[Ref, Manifest]) -> dict[tuple[str, str, str], Autoscaler]:
    """By the namespace, name and kind of their workloads."""
    return dict(_value(manifest, read_autoscaler) for ref, manifest in objects.items() if ref.type in BOUNDS)


def _quota(manifest: Manifest) -> QuotaSpec:
    return decode(QuotaSpec, manifest.body.get("spec"), "spec")


def _limit_range(manifest: Manifest) -> LimitRangeSpec:
    return decode(LimitRangeSpec, manifest.body.get("spec"), "spec")


def _runtime_class(manifest: Manifest) -> RuntimeClass:
    return decode(RuntimeClass, manifest.body)


def _claim(manifest: Manifest) -> ClaimSpec:
    """A copy is sent without the volume that an export's cluster had chosen."""
    claim = read_claim(manifest.body)
    return replace(claim, volume_name="") if "pv.kubernetes.io/bound-by-controller" in manifest.annotations else claim


def _volume(manifest: Manifest) -> Volume:
    return read_volume(manifest.body)


def _storage_class(manifest: Manifest) -> StorageClass:
    return read_storage_class(manifest.body)


def _device_claim(manifest: Manifest) -> DeviceClaim:
    return read_device_claim({"spec": manifest.body.get("spec")})


def _pod_selector(manifest: Manifest) -> LabelSelector | None:
    match manifest.ref.type:
        case ("", "Service"):
            labels = decode(dict[str, str], dig(manifest.body, "/spec/selector"), "spec", "selector")
            return LabelSelector(match_labels=labels) if labels else None
        case ("policy", "PodDisruptionBudget"):
            raw = dig(manifest.body, "/spec/selector")
            return None if raw is None else decode(LabelSelector, raw, "spec", "selector")
        case ("networking.k8s.io", "NetworkPolicy"):
            return decode(LabelSelector, dig(manifest.body, "/spec/podSelector"), "spec", "podSelector")
    return None


def _check_secret(manifest: Manifest) -> None:
    for key, value in values.items() if isinstance(values := manifest.body.get("stringData"), dict) else ():
        if not isinstance(value, str | None):
            raise FieldError("expected text", "Put the value in quotes.", "stringData", key)


_READERS: dict[tuple[str, str], Callable[[Manifest], Any]] = {
    ("", "ResourceQuota"): _quota,
    ("", "LimitRange"): _limit_range,
    ("node.k8s.io", "RuntimeClass"): _runtime_class,
    CLAIM: _claim,
    VOLUME: _volume,
    STORAGE_CLASS: _storage_class,
    **dict.fromkeys((DEVICE_CLAIM, DEVICE_CLAIM_TEMPLATE), _device_claim),
    **dict.fromkeys(BOUNDS, read_autoscaler),
    **dict.fromkeys((catalog.SERVICE, catalog.PDB, ("networking.k8s.io", "NetworkPolicy")), _pod_selector),
}
