"""Which rights an object takes, beyond those of an ordinary workload."""

from collections.abc import Callable, Iterator
from typing import Any

from moorage.model.api.grants import Right
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import FieldPath
from moorage.model.core.objects import GROUP, Json, dig, group_of

# The baseline Pod Security level allows these.
_CAPABILITIES = {
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}  # fmt: skip
_VOLUMES = {
    "name", "configMap", "secret", "emptyDir", "projected", "downwardAPI", "persistentVolumeClaim", "ephemeral", "csi",
    "image",
}  # fmt: skip
_TEXT_FIELDS = ("data", "stringData", "binaryData", "labels", "matchLabels", "nodeSelector", "selector")


def _is_set(value: Any) -> bool:
    return bool(value)


def _is_unconfined(profile: Any) -> bool:
    return bool(dig(profile, "/type") == "Unconfined")


def _entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


# Fields are looked for at any depth, so that the pod templates of custom kinds are covered too.
_FIELDS: dict[str, tuple[Right, Callable[[Any], bool]]] = {
    **dict.fromkeys(
        ("privileged", "hostNetwork", "hostPID", "hostIPC", "hostPath", "hostPort", "hostProcess", "sysctls"),
        ("Privileged", _is_set),
    ),
    **dict.fromkeys(("seLinuxOptions", "externalIPs", "volumeName"), ("Privileged", _is_set)),
    **dict.fromkeys(("seccompProfile", "appArmorProfile"), ("Privileged", _is_unconfined)),
    **dict.fromkeys(("tolerations", "nodeName"), ("Tolerations", _is_set)),
    "priorityClassName": ("Priorities", _is_set),
    "procMount": ("Privileged", lambda value: value != "Default"),
    "capabilities": (
        "Privileged",
        lambda value: any(str(c) not in _CAPABILITIES for c in _entries(dig(value, "/add") or [])),
    ),
    "volumes": ("Privileged", lambda value: any(isinstance(v, dict) and v.keys() - _VOLUMES for v in _entries(value))),
    "dataSourceRef": ("Privileged", lambda value: bool(dig(value, "/namespace"))),
    "annotations": (
        "Privileged",
        lambda value: any("apparmor.security" in k and v == "unconfined" for k, v in _items(value)),
    ),
}


def _items(value: Any) -> list[tuple[str, Any]]:
    return list(value.items()) if isinstance(value, dict) else []


def rights_taken(body: Json) -> Iterator[tuple[Right, FieldPath]]:
    group, spec = group_of(body["apiVersion"]), body.get("spec") or {}
    if group == catalog.RBAC:
        yield "RBAC", ("kind",)
    if (group, body["kind"]) in (("", "Endpoints"), ("discovery.k8s.io", "EndpointSlice")):
        yield "Privileged", ("kind",)
    if str((body["metadata"].get("annotations") or {}).get(annotations.ADOPT)).strip().lower() == "true":
        yield "ExistingNamespaces", ("metadata", "annotations", annotations.ADOPT)
    if group == GROUP:
        yield from (("Priorities", ("spec", key)) for key in ("priority", "precedence") if (spec.get(key) or 0) > 0)
    if group == GROUP and set(dig(spec, "/claimants/podNamespaces") or ()) - {body["metadata"].get("namespace")}:
        yield "ClaimantNamespaces", ("spec", "claimants", "podNamespaces")  # Its status would tell of their pods.
    if not (group == GROUP and body["kind"] == "OverridePolicy"):  # What it makes of each copy is checked instead.
        yield from _in_fields(body, ())


def _in_fields(value: Any, path: FieldPath) -> Iterator[tuple[Right, FieldPath]]:
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _in_fields(entry, (*path, index))
    elif isinstance(value, dict):
        for key, entry in value.items():
            if (rule := _FIELDS.get(key)) and rule[1](entry):
                yield rule[0], (*path, key)
            elif key in ("namespaces", "namespaceSelector") and "topologyKey" in value and entry not in (None, []):
                yield "Privileged", (*path, key)  # Anti-affinity would keep other namespaces' pods off a node.
            elif key != "annotations" and not (key in _TEXT_FIELDS and _is_flat(entry)):
                yield from _in_fields(entry, (*path, key))


def _is_flat(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(entry, str) for entry in value.values())
