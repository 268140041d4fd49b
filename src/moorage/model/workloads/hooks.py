"""Helm's and Argo CD's hooks, and sync waves: the annotations that say in which order a release is applied."""

from contextlib import suppress
from enum import IntEnum

from msgspec import Struct

from moorage.model.core import catalog
from moorage.model.core.errors import FieldError, suggest
from moorage.model.core.objects import Manifest, Ref
from moorage.model.workloads.workload import Workload

HELM_HOOK = "helm.sh/hook"
ARGO_HOOK = "argocd.argoproj.io/hook"
SYNC_WAVE = "argocd.argoproj.io/sync-wave"
_HELM_WEIGHT = "helm.sh/hook-weight"
# Helm creates hooks of one weight and name in this order, and kinds that it does not know last.
_HELM_KINDS = (
    "PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget",
    "ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
    "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service", "DaemonSet",
    "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job",
    "CronJob", "IngressClass", "Ingress", "APIService",
)  # fmt: skip


class Phase(IntEnum):
    """The release's ordinary objects are written in SYNC."""

    PRE_SYNC = 0
    SYNC = 1
    POST_SYNC = 2
    DONE = 3


_HELM_INSTALL = {"pre-install": Phase.PRE_SYNC, "post-install": Phase.POST_SYNC}
_HELM_UPGRADE = {"pre-upgrade": Phase.PRE_SYNC, "post-upgrade": Phase.POST_SYNC}
_ARGO_PHASES = {"PreSync": Phase.PRE_SYNC, "Sync": Phase.SYNC, "PostSync": Phase.POST_SYNC}
_ARGO_HOOKS = (*_ARGO_PHASES, "Skip", "SyncFail", "PreDelete", "PostDelete")


class Hook(Struct, frozen=True):
    """An object that is created in certain phases of an install or an upgrade. `workload` is set if it runs pods."""

    manifest: Manifest
    on_install: frozenset[Phase]
    on_upgrade: frozenset[Phase]
    weight: int
    is_helms: bool
    deletes_on_success: bool
    deletes_on_failure: bool
    workload: Workload | None = None

    @property
    def ref(self) -> Ref:
        return self.manifest.ref

    @property
    def runs(self) -> bool:
        """Hooks for tests, deletions, rollbacks and failures do not."""
        return bool(self.on_install or self.on_upgrade)

    @property
    def runs_to_completion(self) -> bool:
        return self.ref.type in (catalog.JOB, catalog.POD)

    @property
    def order(self) -> tuple[int, str, int]:
        """Helm takes hooks one at a time. Argo CD takes those of one wave at once."""
        if not self.is_helms:
            return self.weight, "", 0
        kind = self.ref.kind
        return self.weight, self.ref.name, _HELM_KINDS.index(kind) if kind in _HELM_KINDS else len(_HELM_KINDS)


def is_hook(manifest: Manifest) -> bool:
    """Helm 2's crd-install only said that a definition comes first, as it does anyway."""
    annotations = manifest.annotations
    if HELM_HOOK not in annotations and ARGO_HOOK not in annotations:
        return False
    return bool(_words(manifest, ARGO_HOOK) or _words(manifest, HELM_HOOK) - {"crd-install"})


def read_hook(manifest: Manifest) -> Hook:
    """Where a hook is annotated for both tools, Helm's annotations count. Raises FieldError."""
    helm, argo = helm_events(manifest), _words(manifest, ARGO_HOOK)
    for word in sorted(argo.difference(_ARGO_HOOKS)):
        raise FieldError(f'unknown hook "{word}"', suggest(word, _ARGO_HOOKS), "metadata", "annotations", ARGO_HOOK)
    on_install, on_upgrade = _phases(helm, _HELM_INSTALL), _phases(helm, _HELM_UPGRADE)
    if is_helms := bool(on_install or on_upgrade or not argo):
        weight = _number(manifest, _HELM_WEIGHT)
        policies = {word.lower() for word in _words(manifest, f"{HELM_HOOK}-delete-policy")}
    else:
        on_install = on_upgrade = _phases(argo, _ARGO_PHASES)
        weight = _number(manifest, SYNC_WAVE if SYNC_WAVE in manifest.annotations else _HELM_WEIGHT)
        policies = _words(manifest, f"{ARGO_HOOK}-delete-policy")
    may_delete = not catalog.is_precious(manifest)
    return Hook(
        manifest=manifest,
        on_install=on_install,
        on_upgrade=on_upgrade,
        weight=weight,
        is_helms=is_helms,
        deletes_on_success=may_delete and not policies.isdisjoint(("hook-succeeded", "HookSucceeded")),
        deletes_on_failure=may_delete and not policies.isdisjoint(("hook-failed", "HookFailed")),
    )


def helm_events(manifest: Manifest) -> set[str]:
    return {word.lower() for word in _words(manifest, HELM_HOOK)}


def runs_for_helm(manifest: Manifest) -> bool:
    return not helm_events(manifest).isdisjoint((*_HELM_INSTALL, *_HELM_UPGRADE))


def wave_of(manifest: Manifest) -> int:
    return _number(manifest, SYNC_WAVE) if SYNC_WAVE in manifest.annotations else 0


def _phases(words: set[str], table: dict[str, Phase]) -> frozenset[Phase]:
    return frozenset(table[word] for word in words & table.keys())


def _words(manifest: Manifest, key: str) -> set[str]:
    return set(str(manifest.annotations.get(key) or "").replace(",", " ").split())


def _number(manifest: Manifest, key: str) -> int:
    """Both tools take anything that is not a whole number for 0."""
    with suppress(ValueError):
        return int(str(manifest.annotations.get(key))[:20])
    return 0
