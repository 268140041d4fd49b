"""A cluster's volumes and devices for its Snapshot: what its nodes offer of them, and what its pods hold.

The readers raise msgspec.DecodeError, FieldError or InvalidFieldsError.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from moorage.model.core.decoding import encode
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.pods.devices import DEVICES, DeviceClaim, read_device_claim
from moorage.model.pods.shapes import Amounts
from moorage.model.pods.storage import ATTACHABLE, read_claim, read_storage_class, read_volume
from moorage.sources.facts import PodFact, PodKind

# A driver, a pool and a name.
_DeviceId = tuple[str, str, str]
_QUOTED = r"""["']([^"']*)["']"""
_CLAUSE = re.compile(rf"device\.(?:driver|attributes\[{_QUOTED}\]\.(\w+))\s*==\s*{_QUOTED}")
# A device with one of these is not simply free or taken.
_SHARED = ("consumesCounters", "allowMultipleAllocations", "taints")


class _Device(NamedTuple):
    """`values` has its driver under the empty key, and its attributes by their full names."""

    id: _DeviceId
    node: str
    values: dict[str, str]
    is_plain: bool


class _Slice(NamedTuple):
    pool: tuple[str, str]
    generation: int
    devices: list[_Device]


class _Allocated(NamedTuple):
    claim: DeviceClaim
    devices: tuple[_DeviceId, ...]


def _attach_limits(body: Json) -> Amounts:
    counts = ((driver["name"], dig(driver, "/allocatable/count")) for driver in dig_maps(body, "/spec/drivers/*"))
    return tuple((ATTACHABLE + name, count) for name, count in counts if isinstance(count, int))


def _device_class(body: Json) -> dict[str, str] | None:
    """The values that it demands. None unless its CEL only compares drivers and attributes with texts."""
    expressions = (str(dig(selector, "/cel/expression")) for selector in dig_maps(body, "/spec/selectors/*"))
    clauses = [_CLAUSE.fullmatch(clause.strip()) for expression in expressions for clause in expression.split("&&")]
    return None if None in clauses else {f"{m[1]}/{m[2]}" if m[2] else "": m[3] for m in clauses if m}


def _slice(body: Json) -> _Slice:
    driver, pool, devices = str(dig(body, "/spec/driver")), str(dig(body, "/spec/pool/name")), []
    for entry in dig_maps(body, "/spec/devices/*"):
        device = entry.get("basic") or entry
        attributes = (device.get("attributes") or {}).items()
        values = {name if "/" in name else f"{driver}/{name}": value.get("string", "") for name, value in attributes}
        node = device.get("nodeName") or dig(body, "/spec/nodeName") or ""
        is_plain = bool(node) and not any(map(device.get, _SHARED))
        devices.append(_Device((driver, pool, entry["name"]), node, values | {"": driver}, is_plain))
    return _Slice((driver, pool), dig(body, "/spec/pool/generation") or 0, devices)


def _device_claim(body: Json) -> _Allocated:
    results = (
        found for found in dig_maps(body, "/status/allocation/devices/results/*") if not found.get("adminAccess")
    )
    return _Allocated(read_device_claim(body), tuple((r["driver"], r["pool"], r["device"]) for r in results))


def _from_json(read: Callable[[Json], Any]) -> Callable[[bytes | Raw], Any]:
    return lambda raw: read(msgspec.json.decode(raw))


CLAIM_READERS = {
    kind: _from_json(read)
    for kind, read in {
        ("", "PersistentVolumeClaim"): read_claim,
        ("", "PersistentVolume"): read_volume,
        ("storage.k8s.io", "StorageClass"): read_storage_class,
        ("storage.k8s.io", "CSINode"): _attach_limits,
        ("resource.k8s.io", "DeviceClass"): _device_class,
        ("resource.k8s.io", "ResourceSlice"): _slice,
        ("resource.k8s.io", "ResourceClaim"): _device_claim,
        ("resource.k8s.io", "ResourceClaimTemplate"): _device_claim,
    }.items()
}


class ClusterClaims:
    """What one cluster's volumes and devices add to its nodes, its pods and its Snapshot."""

    def __init__(self, facts: Mapping[str, Mapping[tuple[str, str], Any]]) -> None:
        self._facts = facts
        self._offered = {name: Counter(dict(found or ())) for (_, name), found in facts.get("CSINode", {}).items()}
        self._limited = {resource for found in self._offered.values() for resource in found}
        self._classes_of: dict[_DeviceId, list[str]] = {}
        self._node_of: dict[_DeviceId, str] = {}
        self._taken: set[_DeviceId] = set()
        self._states = (
            self._count_devices() if {"DeviceClass", "ResourceSlice", "ResourceClaim"} <= facts.keys() else None
        )

    def _count_devices(self) -> dict[str, str]:
        slices: list[_Slice] = list(filter(None, self._facts["ResourceSlice"].values()))
        newest = {found.pool: found.generation for found in sorted(slices, key=lambda found: found.generation)}
        devices = [device for found in slices if found.generation == newest[found.pool] for device in found.devices]
        states = {}
        for (_, name), demands in sorted(self._facts["DeviceClass"].items()):
            members = [device for device in devices if demands is not None and demands.items() <= device.values.items()]
            states[name] = "Counted" if demands is not None and all(d.is_plain for d in members) else "Uncounted"
            for device in members if states[name] == "Counted" else ():
                self._offered.setdefault(device.node, Counter())[DEVICES + name] += 1
                self._classes_of.setdefault(device.id, []).append(name)
                self._node_of[device.id] = device.node
        overlapping = {name for names in self._classes_of.values() if len(names) > 1 for name in names}
        return states | dict.fromkeys(overlapping, "Overlapping")

    def kind_of(self, pod: PodFact) -> PodKind:
        """With its attached volumes and its devices among its requests. A shared device counts for its first pod."""
        kind, more, exclusive = pod.kind, Counter[str](), []
        for name in pod.claims:
            if claim := self._facts.get("PersistentVolumeClaim", {}).get((kind.namespace, name)):
                volume = self._facts.get("PersistentVolume", {}).get(("", claim.volume_name))
                storage_class = self._facts.get("StorageClass", {}).get(("", claim.storage_class_name))
                resource = ATTACHABLE + (
                    volume.driver if volume else storage_class.provisioner if storage_class else ""
                )
                more.update([resource] if resource in self._limited else [])
                exclusive += (
                    [f"{kind.namespace}/{name}"] if "ReadWriteOncePod" in claim.access_modes and pod.node else []
                )
        for name in pod.device_claims:
            allocated = self._facts.get("ResourceClaim", {}).get((kind.namespace, name))
            for device in set(allocated.devices if allocated else ()) - self._taken:
                self._taken.add(device)
                more.update(DEVICES + found for found in self._classes_of.get(device, ()))
        requests = tuple(sorted((Counter(dict(kind.shape.requests)) + more).items()))
        return kind._replace(shape=kind.shape._replace(requests=requests, exclusive=tuple(exclusive)))

    def offered(self) -> dict[str, Counter[str]]:
        """More allocatable, by node. Call it after `kind_of`: it leaves out devices that claims without a pod hold."""
        offered = {node: resources.copy() for node, resources in self._offered.items()}
        claims = filter(None, self._facts.get("ResourceClaim", {}).values())
        for device in {device for claim in claims for device in claim.devices} - self._taken:
            for name in self._classes_of.get(device, ()):
                offered[self._node_of[device]][DEVICES + name] -= 1
        return offered

    def fields(self) -> Json:
        """Of a Snapshot's spec. A kind that was not listed is left out, and one with no objects is not."""
        facts, fields = self._facts, dict[str, Any]()
        for key, kind in (
            ("claims", "PersistentVolumeClaim"),
            ("volumes", "PersistentVolume"),
            ("storageClasses", "StorageClass"),
        ):
            if kind in facts and None not in facts[kind].values():
                fields[key] = encode({_path(name): fact for name, fact in sorted(facts[kind].items())})
        kinds = ("ResourceClaim", "ResourceClaimTemplate")
        if all(kind in facts for kind in kinds):
            named = (
                ((ns, kind, name), fact) for kind in kinds for (ns, name), fact in sorted(facts[kind].items()) if fact
            )
            fields["deviceClaims"] = encode({_path(name): fact.claim for name, fact in named})
        return fields if self._states is None else fields | {"deviceClasses": self._states}


def _path(parts: Iterable[str]) -> str:
    return "/".join(filter(None, parts))
