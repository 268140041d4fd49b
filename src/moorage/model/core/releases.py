"""The label that makes objects one release, as Helm and Argo CD set it."""

from moorage.model.core.objects import Manifest

INSTANCE = "app.kubernetes.io/instance"


def instance_of(manifest: Manifest) -> str:
    return manifest.labels.get(INSTANCE) or ""
