"""How a person reaches a member: by a context of their own kubeconfig."""

from moorage.kube.config import Access, Kubeconfig
from moorage.kube.errors import KubeError
from moorage.model.core.objects import Json, dig


def own_access(config: Kubeconfig, hub: Access, name: str, cluster: Json) -> Access:
    """The controller's kubeconfig may have other names for its contexts. Raises KubeError."""
    if dig(cluster, "/spec/connection/local"):
        return hub
    names = [found for found in (dig(cluster, "/spec/connection/context"), name) if found]
    if context := next((found for found in names if found in config.contexts), None):
        return config.access(context)
    if dig(cluster, "/spec/connection/pull"):
        raise KubeError(f'it pulls, so the hub has no way to it, and your kubeconfig has no context "{names[0]}"')
    raise KubeError(f'your kubeconfig has no context "{names[0]}"')
