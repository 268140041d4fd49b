"""Removes from an object what one cluster allocated, defaulted or injected."""

from collections.abc import Callable, Iterator
from typing import Any

from moorage.model.core import annotations, catalog
from moorage.model.core.authorship import LAST_APPLIED, is_written
from moorage.model.core.objects import Json, Manifest, dig, dig_maps, with_value
from moorage.model.followers.webhooks import CLIENT_CONFIGS

_OURS = (*annotations.STEERING, *annotations.MARKS, LAST_APPLIED)
_CLUSTERS_ANNOTATIONS = (
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "batch.kubernetes.io/job-tracking",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "endpoints.kubernetes.io/",
)
_ACCOUNT_UID = "kubernetes.io/service-account.uid"
_JOB_LABELS = tuple(prefix + key for prefix in ("", "batch.kubernetes.io/") for key in ("controller-uid", "job-name"))
_CA_INJECTORS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
# Charts write these to pass validation until a hook or an operator fills in the real one.
_PLACEHOLDER_BUNDLES = ("", "Cg==")


def portable(edited: Manifest) -> Json:
    """Without the metadata and the status that belong to one cluster."""
    ref, metadata, is_export = edited.ref, edited.body["metadata"], catalog.is_export(edited.body)
    local = _OURS + _CLUSTERS_ANNOTATIONS if is_export else _OURS
    fields = {
        "name": ref.name,
        "generateName": None if is_export else metadata.get("generateName"),
        "namespace": ref.namespace,
        "labels": {k: v for k, v in edited.labels.items() if k not in (annotations.MANAGED_BY, annotations.FLEET)},
        "annotations": {key: value for key, value in edited.annotations.items() if not key.startswith(local)},
        "finalizers": None if is_export else metadata.get("finalizers"),
    }
    body = {
        "apiVersion": edited.api_version,
        "kind": ref.kind,
        "metadata": {key: value for key, value in fields.items() if value},
    }
    body |= {key: value for key, value in edited.body.items() if key not in body and key != "status"}
    clean = _GENERATED.get(ref.type)
    return clean(body, edited) if clean else body


def filled_in(manifest: Manifest) -> list[str]:
    """The fields that are not the user's. Unless an override sets them, they are left out."""
    found = list(_bundles(manifest)) if manifest.ref.type in CLIENT_CONFIGS else []
    if (fields := _FILLED_IN.get(manifest.ref.type)) and catalog.is_export(manifest.body):
        found += (pointer for pointer in fields(manifest) if dig(manifest.body, pointer) is not None)
    return found


def in_doubt(manifest: Manifest) -> list[str]:
    """The fields that are left out although nothing shows that the user did not write them."""
    if manifest.ref.type != catalog.SERVICE:
        return []
    chosen = (pointer for pointer in filled_in(manifest) if pointer.endswith(("clusterIP", "odePort")))
    return [pointer for pointer in chosen if is_written(manifest, pointer) is None]


def _service(manifest: Manifest) -> Iterator[str]:
    ports = (f"/spec/ports/{index}/nodePort" for index, _ in enumerate(dig_maps(manifest.body, "/spec/ports/*")))
    pointers = [*ports, "/spec/healthCheckNodePort", "/spec/ipFamilies"]
    if "None" not in (dig(manifest.body, "/spec/clusterIP"), dig(manifest.body, "/spec/clusterIPs/0")):
        pointers += ["/spec/clusterIP", "/spec/clusterIPs"]
    return (pointer for pointer in pointers if not is_written(manifest, pointer))


def _claim(manifest: Manifest) -> Iterator[str]:
    if "pv.kubernetes.io/bound-by-controller" in manifest.annotations or not is_written(manifest, "/spec/volumeName"):
        yield "/spec/volumeName"
    yield from _defaulted(manifest, "/spec/storageClassName", "/spec/volumeAttributesClassName")


def _defaulted(manifest: Manifest, *pointers: str) -> Iterator[str]:
    """In doubt a class stays: a cluster that lacks it says so, whereas its default would be taken silently."""
    return (pointer for pointer in pointers if is_written(manifest, pointer) is False)


def _pod_fields(manifest: Manifest) -> Iterator[str]:
    yield from (pointer for pointer in ("/spec/nodeName", "/spec/priority") if not is_written(manifest, pointer))
    yield from _defaulted(manifest, "/spec/priorityClassName", "/spec/preemptionPolicy", "/spec/overhead")


def _bundles(manifest: Manifest) -> Iterator[str]:
    at = CLIENT_CONFIGS[manifest.ref.type]
    count = len(list(dig_maps(manifest.body, at.partition("/*")[0] + "/*"))) if "*" in at else 1
    is_injected = any(key.startswith(_CA_INJECTORS) for key in manifest.annotations)
    for pointer in (f"{at}/caBundle".replace("*", str(index)) for index in range(count)):
        if (bundle := dig(manifest.body, pointer)) in _PLACEHOLDER_BUNDLES:
            yield pointer
        elif bundle and catalog.is_export(manifest.body):
            written = is_written(manifest, pointer)
            if written is False or (written is None and is_injected):
                yield pointer


_FILLED_IN: dict[tuple[str, str], Callable[[Manifest], Iterator[str]]] = {
    catalog.SERVICE: _service,
    catalog.POD: _pod_fields,
    ("", "PersistentVolumeClaim"): _claim,
    ("networking.k8s.io", "Ingress"): lambda manifest: _defaulted(manifest, "/spec/ingressClassName"),
}


def tells_authors_apart(kind: tuple[str, str]) -> bool:
    """Whether the copies of a kind depend on its objects' managedFields."""
    return kind in _FILLED_IN or kind in CLIENT_CONFIGS


def without(body: Json, *pointers: str) -> Json:
    for pointer in pointers:
        body = with_value(body, pointer, None)
    return body


def _keeping(body: Json, pointer: str, keep: Callable[[Any], bool]) -> Json:
    """Filters the list or the mapping's keys at a pointer, and drops it once it is empty."""
    found = dig(body, pointer)
    if isinstance(found, dict) and found:
        return dict(with_value(body, pointer, {key: value for key, value in found.items() if keep(key)} or None))
    if isinstance(found, list) and found:
        return dict(with_value(body, pointer, [entry for entry in found if keep(entry)] or None))
    return body


def _job(body: Json, manifest: Manifest) -> Json:
    if dig(body, "/spec/manualSelector") or dig(body, "/spec/selector") is None:
        return body
    for pointer in ("/metadata/labels", "/spec/template/metadata/labels"):
        body = _keeping(body, pointer, lambda key: key not in _JOB_LABELS)
    return without(body, "/spec/selector")


def _account(body: Json, manifest: Manifest) -> Json:
    def is_kept(entry: Any) -> bool:
        return not catalog.is_generated_name(str(dig(entry, "/name")), manifest.ref.name)

    return _keeping(_keeping(body, "/secrets", is_kept), "/imagePullSecrets", is_kept)


def _secret(body: Json, manifest: Manifest) -> Json:
    """Each cluster fills a token Secret with a token of its own. Another's is a credential that must not travel."""
    is_filled = catalog.is_export(manifest.body) or _ACCOUNT_UID in manifest.annotations
    if body.get("type") != catalog.TOKEN_SECRET or not is_filled:
        return body
    body = _keeping(body, "/data", lambda key: key not in ("token", "ca.crt", "namespace", "service-ca.crt"))
    body = _keeping(body, "/metadata/labels", lambda key: not key.startswith("kubernetes.io/legacy-token-"))
    return _keeping(body, "/metadata/annotations", lambda key: key != _ACCOUNT_UID)


def _pod(body: Json, manifest: Manifest) -> Json:
    mounts = [
        f"/spec/{field}/{index}/volumeMounts"
        for field in ("containers", "initContainers")
        for index, _ in enumerate(dig_maps(body, f"/spec/{field}/*"))
    ]
    for pointer in ("/spec/volumes", *mounts):
        body = _keeping(body, pointer, lambda entry: not str(dig(entry, "/name")).startswith("kube-api-access-"))
    return without(body, "/spec/ephemeralContainers")


def _deployment(body: Json, manifest: Manifest) -> Json:
    """A server refuses the defaults of a rolling update beside the type that an override has set."""
    return without(body, "/spec/strategy/rollingUpdate") if dig(body, "/spec/strategy/type") == "Recreate" else body


def _cluster_role(body: Json, manifest: Manifest) -> Json:
    """An aggregated role's rules are filled in by the cluster."""
    return without(body, "/rules") if body.get("aggregationRule") else body


# What only a cluster can have made, whoever wrote the file.
_GENERATED: dict[tuple[str, str], Callable[[Json, Manifest], Json]] = {
    ("", "PersistentVolume"): lambda body, _: without(body, "/spec/claimRef/uid", "/spec/claimRef/resourceVersion"),
    ("", "ServiceAccount"): _account,
    catalog.SECRET: _secret,
    catalog.POD: _pod,
    catalog.NAMESPACE: lambda body, _: without(body, "/spec"),
    catalog.JOB: _job,
    ("apps", "Deployment"): _deployment,
    (catalog.RBAC, "ClusterRole"): _cluster_role,
}
