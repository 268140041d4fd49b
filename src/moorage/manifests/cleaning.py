"""An object without what one cluster allocated for it, so that any cluster can take it."""

import json
from collections.abc import Callable
from typing import Any

from moorage.model import annotations
from moorage.model.objects import Json, Manifest, dig, dig_maps, with_value

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_LOCAL_ANNOTATIONS = (
    *annotations.STEERING,
    *annotations.MARKS,
    _LAST_APPLIED,
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "batch.kubernetes.io/job-tracking",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
)
_JOB_LABELS = tuple(prefix + key for prefix in ("", "batch.kubernetes.io/") for key in ("controller-uid", "job-name"))


def portable(manifest: Manifest) -> Json:
    ref = manifest.ref
    kept = {key: value for key, value in manifest.annotations.items() if not key.startswith(_LOCAL_ANNOTATIONS)}
    labels = {
        key: value for key, value in manifest.labels.items() if key not in (annotations.MANAGED_BY, annotations.FLEET)
    }
    fields = {"name": ref.name, "namespace": ref.namespace, "labels": labels, "annotations": kept}
    body = {
        "apiVersion": manifest.api_version,
        "kind": ref.kind,
        "metadata": {key: value for key, value in fields.items() if value},
    }
    body |= {key: value for key, value in manifest.body.items() if key not in body and key != "status"}
    clean = _BY_KIND.get(ref.type)
    return clean(body, manifest) if clean else body


def _is_export(manifest: Manifest) -> bool:
    metadata = manifest.body["metadata"]
    return any(metadata.get(key) for key in ("uid", "resourceVersion", "creationTimestamp"))


def _written(manifest: Manifest) -> Any:
    """What the user wrote, as far as can be told. In an export, the rest may be the cluster's."""
    if not _is_export(manifest):
        return manifest.body
    try:
        return json.loads(manifest.annotations.get(_LAST_APPLIED, "{}"))
    except (ValueError, RecursionError):
        return {}


def _without(body: Json, *pointers: str) -> Json:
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


def _service(body: Json, manifest: Manifest) -> Json:
    if "None" not in (dig(body, "/spec/clusterIP"), dig(body, "/spec/clusterIPs/0")):
        body = _without(body, "/spec/clusterIP", "/spec/clusterIPs")
    written = _written(manifest)
    chosen = [port.get("nodePort") for port in dig_maps(written, "/spec/ports/*")]
    for index, port in enumerate(dig_maps(body, "/spec/ports/*")):
        if port.get("nodePort") not in chosen:
            body = _without(body, f"/spec/ports/{index}/nodePort")
    return _without(body, *(at for at in ("/spec/healthCheckNodePort", "/spec/ipFamilies") if dig(written, at) is None))


def _claim(body: Json, manifest: Manifest) -> Json:
    bound_there = (
        dig(_written(manifest), "/spec/volumeName") is None
        or "pv.kubernetes.io/bound-by-controller" in manifest.annotations
    )
    return _without(body, "/spec/volumeName") if bound_there else body


def _volume(body: Json, manifest: Manifest) -> Json:
    return _without(body, "/spec/claimRef/uid", "/spec/claimRef/resourceVersion")


def _job(body: Json, manifest: Manifest) -> Json:
    if dig(body, "/spec/manualSelector") or dig(body, "/spec/selector") is None:
        return body
    for pointer in ("/metadata/labels", "/spec/template/metadata/labels"):
        body = _keeping(body, pointer, lambda key: key not in _JOB_LABELS)
    return _without(body, "/spec/selector")


def _account(body: Json, manifest: Manifest) -> Json:
    made = (f"{manifest.ref.name}-token-", f"{manifest.ref.name}-dockercfg-")
    for pointer in ("/secrets", "/imagePullSecrets"):
        body = _keeping(body, pointer, lambda entry: not str(dig(entry, "/name")).startswith(made))
    return body


def _pod(body: Json, manifest: Manifest) -> Json:
    if dig(_written(manifest), "/spec/nodeName") is None:
        body = _without(body, "/spec/nodeName")
    mounts = [
        f"/spec/{field}/{index}/volumeMounts"
        for field in ("containers", "initContainers")
        for index, _ in enumerate(dig_maps(body, f"/spec/{field}/*"))
    ]
    for pointer in ("/spec/volumes", *mounts):
        body = _keeping(body, pointer, lambda entry: not str(dig(entry, "/name")).startswith("kube-api-access-"))
    return _without(body, "/spec/ephemeralContainers", *["/spec/priority"] * _is_export(manifest))


def _namespace(body: Json, manifest: Manifest) -> Json:
    return _without(body, "/spec")


def _cluster_role(body: Json, manifest: Manifest) -> Json:
    """An aggregated role's rules are filled in by the cluster."""
    return _without(body, "/rules") if body.get("aggregationRule") else body


_BY_KIND: dict[tuple[str, str], Callable[[Json, Manifest], Json]] = {
    ("", "Service"): _service,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "PersistentVolume"): _volume,
    ("", "ServiceAccount"): _account,
    ("", "Pod"): _pod,
    ("", "Namespace"): _namespace,
    ("batch", "Job"): _job,
    ("rbac.authorization.k8s.io", "ClusterRole"): _cluster_role,
}
