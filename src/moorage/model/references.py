"""The objects that an object names."""

from collections.abc import Iterator
from typing import NamedTuple

from moorage.model import annotations
from moorage.model.catalog import RBAC
from moorage.model.objects import Json, Manifest, Ref, dig, dig_all, dig_maps
from moorage.model.workload_kinds import WorkloadKind

ANY_GROUP = "*"


class Reference(NamedTuple):
    """`ref` has the referrer's namespace, whatever the scope of its kind. A missing `required` one is warned about."""

    ref: Ref
    required: bool


_STORAGE = "storage.k8s.io"
_SECRET_VOLUMES = ("cephfs", "cinder", "flexVolume", "rbd", "scaleIO", "iscsi", "storageos")

# Under a top-level field: a pointer to a mapping, the key of the name in it, and the kind that it names.
_Sources = dict[str, tuple[tuple[str, str, str], ...]]
_IN_CONTAINER: _Sources = {
    "env": (("/*/valueFrom/configMapKeyRef", "name", "ConfigMap"), ("/*/valueFrom/secretKeyRef", "name", "Secret")),
    "envFrom": (("/*/configMapRef", "name", "ConfigMap"), ("/*/secretRef", "name", "Secret")),
}
_IN_VOLUME: _Sources = {
    "configMap": (("", "name", "ConfigMap"),),
    "secret": (("", "secretName", "Secret"),),
    "azureFile": (("", "secretName", "Secret"),),
    "projected": (("/sources/*/configMap", "name", "ConfigMap"), ("/sources/*/secret", "name", "Secret")),
    "csi": (("/nodePublishSecretRef", "name", "Secret"),),
    "persistentVolumeClaim": (("", "claimName", "PersistentVolumeClaim"),),
    **dict.fromkeys(_SECRET_VOLUMES, (("/secretRef", "name", "Secret"),)),
}

# A pointer to a name, its kind and group, and whether the referrer is broken without it.
_Link = tuple[str, str, str, bool]
_IN_POD: dict[str, tuple[_Link, ...]] = {
    "imagePullSecrets": (("/*/name", "Secret", "", True),),
    "serviceAccountName": (("", "ServiceAccount", "", True),),
    "serviceAccount": (("", "ServiceAccount", "", True),),
    "subdomain": (("", "Service", "", False),),
    "priorityClassName": (("", "PriorityClass", "scheduling.k8s.io", False),),
    "runtimeClassName": (("", "RuntimeClass", "node.k8s.io", False),),
    "resourceClaims": (
        ("/*/resourceClaimName", "ResourceClaim", "resource.k8s.io", True),
        ("/*/resourceClaimTemplateName", "ResourceClaimTemplate", "resource.k8s.io", True),
    ),
    "volumes": (
        ("/*/csi/driver", "CSIDriver", _STORAGE, False),
        ("/*/glusterfs/endpoints", "Endpoints", "", True),
        ("/*/ephemeral/volumeClaimTemplate/spec/storageClassName", "StorageClass", _STORAGE, False),
    ),
}
_IN_OBJECT: dict[str, tuple[_Link, ...]] = {
    "StatefulSet": (
        ("/spec/serviceName", "Service", "", False),
        ("/spec/volumeClaimTemplates/*/spec/storageClassName", "StorageClass", _STORAGE, False),
    ),
    "ServiceAccount": (("/imagePullSecrets/*/name", "Secret", "", True), ("/secrets/*/name", "Secret", "", False)),
    "Ingress": (
        ("/spec/tls/*/secretName", "Secret", "", True),
        ("/spec/ingressClassName", "IngressClass", "networking.k8s.io", False),
    ),
    "Route": (("/spec/tls/externalCertificate/name", "Secret", "", True),),
    "Gateway": (("/spec/listeners/*/tls/certificateRefs/*/name", "Secret", "", False),),
    "PersistentVolumeClaim": (
        ("/spec/storageClassName", "StorageClass", _STORAGE, False),
        ("/spec/volumeAttributesClassName", "VolumeAttributesClass", _STORAGE, False),
        ("/spec/volumeName", "PersistentVolume", "", False),
    ),
}


def _linked(value: object, links: tuple[_Link, ...], namespace: str) -> Iterator[Reference]:
    for pointer, kind, group, required in links:
        for name in dig_all(value, pointer):
            if name and isinstance(name, str):
                always_there = (kind, name) == ("ServiceAccount", "default")
                yield Reference(Ref(namespace, name, kind, group), required and not always_there)


def _sources(holder: Json, table: _Sources, namespace: str) -> Iterator[Reference]:
    for field in holder:
        for pointer, key, kind in table.get(field, ()):
            for source in dig_maps(holder[field], pointer):
                if (name := source.get(key)) and isinstance(name, str):
                    yield Reference(Ref(namespace, name, kind, ""), source.get("optional") is not True)


def named_by_pod(pod: Json, namespace: str) -> Iterator[Reference]:
    for field, value in pod.items():
        if field in ("containers", "initContainers", "ephemeralContainers"):
            for container in dig_maps(value, "/*"):
                yield from _sources(container, _IN_CONTAINER, namespace)
        elif field in _IN_POD:
            yield from _linked(value, _IN_POD[field], namespace)
    for volume in dig_maps(pod.get("volumes"), "/*"):
        yield from _sources(volume, _IN_VOLUME, namespace)


def named_by_object(manifest: Manifest, kind: WorkloadKind | None) -> Iterator[Reference]:
    """What an object names outside its pod templates."""
    ref, body = manifest.ref, manifest.body
    yield from _linked(body, _IN_OBJECT.get(ref.kind, ()), ref.namespace)
    if kind and kind.followers:
        yield from _linked(body, tuple((f.name, f.kind, f.group, True) for f in kind.followers), ref.namespace)
    if ref.group == RBAC and (role := dig(body, "/roleRef/name")):
        role_kind = str(dig(body, "/roleRef/kind"))
        yield Reference(Ref(ref.namespace, str(role), role_kind, RBAC), required=False)
    if ref.kind == "Alertmanager" and not dig(body, "/spec/configSecret"):
        yield Reference(Ref(ref.namespace, f"alertmanager-{ref.name}", "Secret", ""), required=False)
    for entry in annotations.entries(manifest, annotations.FOLLOWERS):
        qualified, _, name = entry.partition("/")
        follower_kind, _, group = qualified.partition(".")
        yield Reference(Ref(ref.namespace, name, follower_kind, group or ANY_GROUP), required=True)
