"""Follower rules for the objects that an object names, such as a pod's ConfigMaps."""

import re
from collections.abc import Iterator

from moorage.model.core import annotations
from moorage.model.core.catalog import HPA, RBAC
from moorage.model.core.objects import Json, Manifest, Ref, dig, dig_maps
from moorage.model.followers.credentials import GENERATORS, credentials_of
from moorage.model.followers.gateways import GATEWAY, ROUTES, WITH_LISTENERS, certificates_of, listeners_of
from moorage.model.followers.links import (
    ANY_GROUP,
    CERT_MANAGER,
    EXTERNAL_SECRETS,
    GATEWAY_API,
    INGRESSES,
    KEDA,
    SECRETS_STORE,
    SERVICE,
    Link,
    Reference,
    linked,
    read_link,
    text,
)
from moorage.model.followers.pointers import account_of
from moorage.model.pods.workload_kinds import WorkloadKind

__all__ = ["ANY_GROUP", "Reference", "named_by_object", "named_by_pod", "named_elsewhere", "named_for_user"]

_STORAGE = "storage.k8s.io"
_SNAPSHOTS = "snapshot.storage.k8s.io"
_DEVICES = "resource.k8s.io"
_ADMISSION = "admissionregistration.k8s.io"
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


def _under(prefix: str, links: tuple[Link, ...]) -> tuple[Link, ...]:
    return tuple(link._replace(pointer=prefix + link.pointer) for link in links)


_IN_CLAIM = (
    Link("/spec/storageClassName", "StorageClass", _STORAGE),
    Link("/spec/volumeAttributesClassName", "VolumeAttributesClass", _STORAGE),
    Link("/spec/volumeName", "PersistentVolume"),
    Link("/spec/dataSource", "", typed=True),
    Link("/spec/dataSourceRef", "", typed=True, namespaced=True),
)
_CSI_CALLS = ("controllerPublish", "controllerExpand", "nodeStage", "nodePublish", "nodeExpand")
_IN_PERSISTENT_VOLUME = (
    Link("/spec/storageClassName", "StorageClass", _STORAGE),
    Link("/spec/volumeAttributesClassName", "VolumeAttributesClass", _STORAGE),
    Link("/spec/csi/driver", "CSIDriver", _STORAGE),
    *(Link(f"/spec/csi/{call}SecretRef", "Secret", required=True, namespaced=True) for call in _CSI_CALLS),
    *(Link(f"/spec/{volume}/secretRef", "Secret", required=True, namespaced=True) for volume in _SECRET_VOLUMES),
)
_IN_DEVICE_CLAIM = tuple(
    Link(f"/spec/devices/requests/*{request}/deviceClassName", "DeviceClass", _DEVICES)
    for request in ("", "/exactly", "/firstAvailable/*")
)
_STORE = Link("/secretStoreRef", "SecretStore", EXTERNAL_SECRETS, required=True, typed=True)
_GENERATOR = Link("/generatorRef", "", GENERATORS, typed=True)
_IN_EXTERNAL_SECRET = (
    _STORE,
    *_under("/data/*/sourceRef", (_STORE._replace(pointer="/storeRef"), _GENERATOR)),
    *_under("/dataFrom/*/sourceRef", (_STORE._replace(pointer="/storeRef"), _GENERATOR)),
    Link("/target/template/templateFrom/*/configMap", "ConfigMap", required=True),
    Link("/target/template/templateFrom/*/secret", "Secret", required=True),
)
_IN_PUSH_SECRET = (
    _STORE._replace(pointer="/secretStoreRefs/*"),
    _STORE._replace(pointer="/dataTo/*/storeRef"),
    _GENERATOR._replace(pointer="/selector/generatorRef"),
    Link("/selector/secret", "Secret", required=True),
)
_ISSUER = Link("/spec/issuerRef", "Issuer", CERT_MANAGER, required=True, typed=True)
_AUTHENTICATION = Link("/authenticationRef", "TriggerAuthentication", KEDA, required=True, typed=True)
_CLIENT_CA = Link("/validation/caCertificateRefs/*", "ConfigMap", typed=True, namespaced=True)
_EXTENSION = Link("/filters/*/extensionRef", "", typed=True)

_IN_POD: dict[str, tuple[Link, ...]] = {
    "imagePullSecrets": (Link("/*/name", "Secret", required=True),),
    "serviceAccountName": (Link("", "ServiceAccount", required=True),),
    "serviceAccount": (Link("", "ServiceAccount", required=True),),
    "subdomain": (Link("", "Service"),),
    "priorityClassName": (Link("", "PriorityClass", "scheduling.k8s.io"),),
    "runtimeClassName": (Link("", "RuntimeClass", "node.k8s.io"),),
    "resourceClaims": (
        Link("/*/resourceClaimName", "ResourceClaim", _DEVICES, required=True),
        Link("/*/resourceClaimTemplateName", "ResourceClaimTemplate", _DEVICES, required=True),
    ),
}
_LINKS_IN_VOLUME: dict[str, tuple[Link, ...]] = {
    "csi": (
        Link("/driver", "CSIDriver", _STORAGE),
        Link("/volumeAttributes/secretProviderClass", "SecretProviderClass", SECRETS_STORE, required=True),
    ),
    "glusterfs": (Link("/endpoints", "Endpoints", required=True),),
    "ephemeral": _under("/volumeClaimTemplate", _IN_CLAIM),
    "projected": (Link("/sources/*/clusterTrustBundle", "ClusterTrustBundle", "certificates.k8s.io"),),
}
_IN_OBJECT: dict[tuple[str, str], tuple[Link, ...]] = {
    **dict.fromkeys(
        (("apps", "StatefulSet"), ("apps.kruise.io", "StatefulSet")),
        (Link("/spec/serviceName", "Service"), *_under("/spec/volumeClaimTemplates/*", _IN_CLAIM)),
    ),
    ("", "ServiceAccount"): (Link("/imagePullSecrets/*", "Secret", required=True), Link("/secrets/*", "Secret")),
    ("", "PersistentVolumeClaim"): _IN_CLAIM,
    ("", "PersistentVolume"): _IN_PERSISTENT_VOLUME,
    (_STORAGE, "StorageClass"): (Link("/provisioner", "CSIDriver", _STORAGE),),
    (_SNAPSHOTS, "VolumeSnapshot"): (
        Link("/spec/volumeSnapshotClassName", "VolumeSnapshotClass", _SNAPSHOTS),
        Link("/spec/source/volumeSnapshotContentName", "VolumeSnapshotContent", _SNAPSHOTS),
        Link("/spec/source/persistentVolumeClaimName", "PersistentVolumeClaim"),
    ),
    (_SNAPSHOTS, "VolumeSnapshotContent"): (Link("/spec/volumeSnapshotClassName", "VolumeSnapshotClass", _SNAPSHOTS),),
    (_DEVICES, "ResourceClaim"): _IN_DEVICE_CLAIM,
    (_DEVICES, "ResourceClaimTemplate"): _under("/spec", _IN_DEVICE_CLAIM),
    **{
        (_ADMISSION, f"{kind}Binding"): (Link("/spec/policyName", kind, _ADMISSION),)
        for kind in ("ValidatingAdmissionPolicy", "MutatingAdmissionPolicy")
    },
    **dict.fromkeys(
        INGRESSES,
        (
            Link("/spec/tls/*/secretName", "Secret", required=True),
            Link("/spec/ingressClassName", "IngressClass", "networking.k8s.io"),
            Link("/spec/defaultBackend/resource", "", typed=True),
            Link("/spec/rules/*/http/paths/*/backend/resource", "", typed=True),
        ),
    ),
    ("networking.k8s.io", "IngressClass"): (Link("/spec/parameters", "", typed=True, namespaced=True),),
    ("route.openshift.io", "Route"): (Link("/spec/tls/externalCertificate", "Secret", required=True),),
    GATEWAY: (
        Link("/spec/gatewayClassName", "GatewayClass", GATEWAY_API),
        Link("/spec/infrastructure/parametersRef", "", typed=True),
        Link("/spec/tls/backend/clientCertificateRef", "Secret", typed=True, namespaced=True),
        *_under("/spec/tls/frontend/default", (_CLIENT_CA,)),
        *_under("/spec/tls/frontend/perPort/*/tls", (_CLIENT_CA,)),
    ),
    (GATEWAY_API, "GatewayClass"): (Link("/spec/parametersRef", "", typed=True, namespaced=True),),
    (GATEWAY_API, "BackendTLSPolicy"): (
        Link("/spec/validation/caCertificateRefs/*", "ConfigMap", required=True, typed=True),
    ),
    **dict.fromkeys(
        ROUTES, (*_under("/spec/rules/*", (_EXTENSION,)), *_under("/spec/rules/*/backendRefs/*", (_EXTENSION,)))
    ),
    (CERT_MANAGER, "Certificate"): (
        _ISSUER,
        *(Link(f"/spec/keystores/{store}/passwordSecretRef", "Secret", required=True) for store in ("jks", "pkcs12")),
    ),
    (CERT_MANAGER, "CertificateRequest"): (_ISSUER,),
    **{(KEDA, kind): _under("/spec/triggers/*", (_AUTHENTICATION,)) for kind in ("ScaledObject", "ScaledJob")},
    **{
        (f"eventing.{KEDA}", kind): _under("/spec", (_AUTHENTICATION,))
        for kind in ("CloudEventSource", "ClusterCloudEventSource")
    },
    (EXTERNAL_SECRETS, "ExternalSecret"): _under("/spec", _IN_EXTERNAL_SECRET),
    (EXTERNAL_SECRETS, "ClusterExternalSecret"): _under("/spec/externalSecretSpec", _IN_EXTERNAL_SECRET),
    (EXTERNAL_SECRETS, "PushSecret"): _under("/spec", _IN_PUSH_SECRET),
    (EXTERNAL_SECRETS, "ClusterPushSecret"): _under("/spec/pushSecretSpec", _IN_PUSH_SECRET),
}

# The commonest kinds, which name nothing outside a pod template.
_PLAIN = {("apps", "Deployment"), ("", "ConfigMap"), SERVICE, HPA}
_CLASSES = ((_STORAGE, "StorageClass"), (_SNAPSHOTS, "VolumeSnapshotClass"))
_SECRET_PARAMETER = re.compile(r"secret-?name$", re.IGNORECASE)
_USER_NAMESPACE = ("${pvc.namespace}", "${volumesnapshot.namespace}")
_USER_FIELD = re.compile(r"\$\{(?:pvc|volumesnapshot)\.(?:name|annotations\['([^']*)'\])\}")
_INJECTED = (
    (f"{CERT_MANAGER}/inject-ca-from", "Certificate", CERT_MANAGER),
    (f"{CERT_MANAGER}/inject-ca-from-secret", "Secret", ""),
)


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
            yield from linked(value, _IN_POD[field], namespace)
    for volume in dig_maps(pod.get("volumes"), "/*"):
        yield from _sources(volume, _IN_VOLUME, namespace)
        for field, source in volume.items():
            if field in _LINKS_IN_VOLUME:
                named = linked(source, _LINKS_IN_VOLUME[field], namespace)
                yield from (reference for reference in named if reference.ref.namespace == namespace)


def named_by_object(manifest: Manifest, kind: WorkloadKind | None) -> Iterator[Reference]:
    """What an object names outside its pod templates. Only a cluster-scoped one reaches into any namespace."""
    ref, body = manifest.ref, manifest.body
    for reference in () if ref.type in _PLAIN else _named(manifest):
        if ref.namespace == reference.ref.namespace:
            yield reference if ref.namespace else reference._replace(required=False)
        elif not ref.namespace:
            yield reference
    if kind and kind.followers:
        yield from linked(body, (Link(f.name, f.kind, f.group, required=True) for f in kind.followers), ref.namespace)
    for entry in annotations.entries(manifest, annotations.FOLLOWERS):
        qualified, _, name = entry.partition("/")
        follower_kind, _, group = qualified.partition(".")
        yield Reference(Ref(ref.namespace, name, follower_kind, group or ANY_GROUP), required=True)


def named_elsewhere(manifest: Manifest) -> list[Reference]:
    """What a namespaced object names in other namespaces, which takes a ReferenceGrant there."""
    namespace = manifest.ref.namespace
    return [reference for reference in _named(manifest) if reference.ref.namespace != namespace] if namespace else []


def named_for_user(manifest: Manifest, namespace: str, user: Manifest | None) -> Iterator[Reference]:
    """What a cluster-scoped object names anew for each namespace that uses it, or for each `user`, such as a claim."""
    for named, _ in _named(manifest):
        if not named.namespace and named.group != RBAC:
            yield Reference(named._replace(namespace=namespace), required=False)
    for home, name in _secret_parameters(manifest):
        if _is_template(home, name):
            for token in _USER_NAMESPACE:
                home, name = home.replace(token, namespace), name.replace(token, namespace)
            # Whoever writes a claim must not get to pick among another namespace's Secrets.
            if user and home == namespace:
                name = _filled_in(name, user)
            yield Reference(Ref(home, name, "Secret", ""), required=False)


def _named(manifest: Manifest) -> Iterator[Reference]:
    ref, body = manifest.ref, manifest.body
    yield from linked(body, _IN_OBJECT.get(ref.type, ()), ref.namespace)
    yield from credentials_of(manifest)
    yield from certificates_of(listeners_of(manifest), ref.namespace)
    yield from (Reference(account, required=account.name != "default") for account in account_of(manifest))
    if ref.type in INGRESSES or ref.type in WITH_LISTENERS:
        yield from _issuers(manifest)
    elif ref.group == RBAC and (role := dig(body, "/roleRef/name")):
        yield Reference(Ref(ref.namespace, str(role), str(dig(body, "/roleRef/kind")), RBAC), required=False)
    elif ref.type == ("monitoring.coreos.com", "Alertmanager") and not dig(body, "/spec/configSecret"):
        yield Reference(Ref(ref.namespace, f"alertmanager-{ref.name}", "Secret", ""), required=False)
    elif not ref.namespace:
        yield from _named_in_two_parts(manifest)


def _issuers(manifest: Manifest) -> Iterator[Reference]:
    name, kind, group, cluster_issuer = (
        manifest.annotations.get(f"{CERT_MANAGER}/{key}")
        for key in ("issuer", "issuer-kind", "issuer-group", "cluster-issuer")
    )
    for issuer in ({"name": name, "kind": kind, "group": group}, {"name": cluster_issuer, "kind": "ClusterIssuer"}):
        if reference := read_link(issuer, _ISSUER, manifest.ref.namespace):
            yield reference


def _named_in_two_parts(manifest: Manifest) -> Iterator[Reference]:
    """What a cluster-scoped object names by a namespace and a name that are not in one mapping of their own."""
    ref, spec = manifest.ref, manifest.body.get("spec")
    named = [
        Ref(home, name, "Secret", "") for home, name in _secret_parameters(manifest) if not _is_template(home, name)
    ]
    if ref.type == ("", "PersistentVolume"):
        for home, name, kind in (
            ("/azureFile/secretNamespace", "/azureFile/secretName", "Secret"),
            ("/glusterfs/endpointsNamespace", "/glusterfs/endpoints", "Endpoints"),
        ):
            named.append(Ref(text(dig(spec, home)), text(dig(spec, name)), kind, ""))
    for key, kind, group in _INJECTED:
        home, _, name = text(manifest.annotations.get(key)).partition("/")
        named.append(Ref(home, name, kind, group))
    return (Reference(found, required=True) for found in named if found.name)


def _secret_parameters(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """Namespaces and names. CSI's `...-secret-name` and the older `...SecretName` both pair with `...space`."""
    parameters = manifest.body.get("parameters")
    if manifest.ref.type in _CLASSES and isinstance(parameters, dict):
        for key, name in parameters.items():
            if _SECRET_PARAMETER.search(str(key)):
                yield text(parameters.get(f"{key}space")), text(name)


def _is_template(namespace: str, name: str) -> bool:
    return "${" in namespace or "${" in name


def _filled_in(template: str, user: Manifest) -> str:
    return _USER_FIELD.sub(lambda field: text(user.annotations.get(field[1])) if field[1] else user.ref.name, template)
