"""Builders for the objects that Moorage installs."""

from collections.abc import Iterable, Sequence

from moorage.model.core.catalog import RBAC
from moorage.model.core.objects import HOME, Json

READ = ("get", "list", "watch")


def manifest(
    api_version: str, kind: str, name: str, namespace: str = "", labels: Json | None = None, **body: object
) -> Json:
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}} | body


def rule(group: str, resources: Iterable[str], verbs: Sequence[str]) -> Json:
    return {"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}


def role(name: str, rules: list[Json], namespace: str = "", labels: Json | None = None) -> Json:
    return manifest(f"{RBAC}/v1", "Role" if namespace else "ClusterRole", name, namespace, labels, rules=rules)


def binding(name: str, account: str, namespace: str = "") -> Json:
    kind = "Role" if namespace else "ClusterRole"
    granted, subject = (
        {"apiGroup": RBAC, "kind": kind, "name": name},
        {"kind": "ServiceAccount", "name": account, "namespace": HOME},
    )
    return manifest(f"{RBAC}/v1", f"{kind}Binding", name, namespace, roleRef=granted, subjects=[subject])


def confined_pod(account: str, container: Json, kubeconfig: Json) -> Json:
    """It meets the restricted Pod Security Standard. The Secret that `kubeconfig` names is at /etc/moorage."""
    confinement = {
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "kubeconfig", "mountPath": "/etc/moorage"}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    return {
        "serviceAccountName": account,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container | confinement],
        "volumes": [{"name": "kubeconfig", "secret": kubeconfig}, {"name": "tmp", "emptyDir": {"medium": "Memory"}}],
    }
