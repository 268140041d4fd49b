"""What ends reserved pods in the member cluster itself, so that they go on time even if Moorage is down.

Live, a Job owns them and has a deadline. A rendered file cannot name its owner's UID, so there a CronJob ends them.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from moorage.manifests.pause_pods import PRIORITY_CLASS, RESTRICTED, made_manifest, pod_security
from moorage.model.api.reservations import COMPONENT, NAMESPACE
from moorage.model.core.catalog import RBAC
from moorage.model.core.objects import Json, Manifest, Ref

# A cron expression has no year.
FURTHEST_END = 330 * 86_400
_NAME = "moorage-expiry"
_RESOURCES = {"Deployment": "apps", "DaemonSet": "apps", "CapacityBuffer": "autoscaling.x-k8s.io"}
# Flux would otherwise undo the change within minutes.
_LEAVE_ALONE = {"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}}
_NO_PODS = {"spec": {"replicas": 0}}
_NO_NODES = {"spec": {"template": {"spec": {"nodeSelector": {"moorage.dev/expired": "true"}}}}}


def owning_job(ref: Ref, labels: dict[str, str]) -> Manifest:
    """It runs no pod. At its deadline the cluster deletes it, and all that it owns."""
    # A Job's template cannot be changed, so this one depends on no setting.
    pod = {
        "priorityClassName": PRIORITY_CLASS.name,
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": pod_security(assigns_users=False),
        "containers": [{"name": "reserved", "image": "never-pulled", "securityContext": RESTRICTED}],
        "restartPolicy": "Never",
    }
    spec = {"parallelism": 0, "completions": 1, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}}
    return made_manifest(ref, "batch/v1", labels, spec=spec)


def ending_cron_job(
    ref: Ref, labels: dict[str, str], end: int, objects: Sequence[Ref], image: str, *, assigns_users: bool
) -> Manifest:
    """It runs again on each later day of that month, for a folder that was synced after the end."""
    moment = datetime.fromtimestamp(end + -end % 60, UTC)
    containers = [
        _patching(kind, names, image)
        for kind in _RESOURCES
        if (names := [found.name for found in objects if found.kind == kind])
    ]
    pod = {
        "serviceAccountName": _NAME,
        "restartPolicy": "OnFailure",
        "enableServiceLinks": False,
        # The reserved nodes may be the only ones with room.
        "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": pod_security(assigns_users=assigns_users),
        "containers": containers,
    }
    template = {"metadata": {"labels": {COMPONENT: _NAME}}, "spec": pod}
    spec = {
        "schedule": f"{moment.minute} {moment.hour} {moment.day}-31 {moment.month} *",
        "timeZone": "Etc/UTC",
        "concurrencyPolicy": "Replace",
        "jobTemplate": {"spec": {"ttlSecondsAfterFinished": 600, "template": template}},
    }
    return made_manifest(ref, "batch/v1", labels, spec=spec)


def _patching(kind: str, names: Sequence[str], image: str) -> Json:
    patch = _LEAVE_ALONE | (_NO_NODES if kind == "DaemonSet" else _NO_PODS)
    options = [f"--namespace={NAMESPACE}", f"--field-manager={_NAME}", "--type=merge", f"--patch={json.dumps(patch)}"]
    little = {"cpu": "50m", "memory": "128Mi"}
    return {
        "name": kind.lower(),
        "image": image,
        "command": ["kubectl", "patch", f"{kind.lower()}s.{_RESOURCES[kind]}", *names, *options],
        "resources": {"requests": little, "limits": {"memory": little["memory"]}},
        "securityContext": RESTRICTED,
    }


# What the CronJobs of a cluster share.
RIGHTS = {
    manifest.ref: manifest
    for manifest in (
        made_manifest(Ref(NAMESPACE, _NAME, "ServiceAccount", ""), "v1", {}),
        made_manifest(
            Ref(NAMESPACE, _NAME, "Role", RBAC),
            f"{RBAC}/v1",
            {},
            rules=[
                {"apiGroups": [group], "resources": [f"{kind.lower()}s"], "verbs": ["get", "patch"]}
                for kind, group in _RESOURCES.items()
            ],
        ),
        made_manifest(
            Ref(NAMESPACE, _NAME, "RoleBinding", RBAC),
            f"{RBAC}/v1",
            {},
            roleRef={"apiGroup": RBAC, "kind": "Role", "name": _NAME},
            subjects=[{"kind": "ServiceAccount", "name": _NAME, "namespace": NAMESPACE}],
        ),
        made_manifest(
            Ref(NAMESPACE, _NAME, "NetworkPolicy", "networking.k8s.io"),
            "networking.k8s.io/v1",
            {},
            spec={"podSelector": {"matchLabels": {COMPONENT: _NAME}}, "policyTypes": ["Egress"], "egress": [{}]},
        ),
    )
}
