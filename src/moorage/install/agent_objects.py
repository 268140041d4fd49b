"""What `moorage join` puts on the hub and on the member."""

import base64

from moorage.fleet.pull.names import AGENT, MEMBER, REPORT, REPORT_PARTS, namespace_of, part_name
from moorage.hub.kinds import object_name
from moorage.install.installation import MEMBER_ACCOUNT, member_account
from moorage.install.objects import READ, binding, confined_pod, manifest, role, rule
from moorage.model.core.objects import API_VERSION, HOME, Json


def on_hub(cluster: str, uid: str) -> list[Json]:
    """The Cluster owns them all, so the agent's tokens end with it."""
    namespace, reports = namespace_of(cluster), [REPORT, *(part_name(REPORT, n) for n in range(REPORT_PARTS))]
    rights = [
        rule("", ["secrets", "configmaps"], READ),
        rule("", ["configmaps"], ["create", "patch"]) | {"resourceNames": reports},
        rule("coordination.k8s.io", ["leases"], ["get", "create", "patch", "update"]) | {"resourceNames": [AGENT]},
        rule("", ["serviceaccounts/token"], ["create"]) | {"resourceNames": [AGENT]},
    ]
    agent = {"kind": "ServiceAccount", "name": AGENT, "namespace": namespace}
    objects = [
        manifest("v1", "Namespace", namespace, labels={MEMBER: namespace}),
        manifest("v1", "ServiceAccount", AGENT, namespace, automountServiceAccountToken=False),
        role(AGENT, rights, namespace),
        binding(AGENT, AGENT, namespace) | {"subjects": [agent]},
        role("moorage", [rule("", ["secrets"], ["create", "patch"])], namespace),
        binding("moorage", "moorage", namespace),
    ]
    owner = {"apiVersion": API_VERSION, "kind": "Cluster", "name": cluster, "uid": uid}
    return [body | {"metadata": body["metadata"] | {"ownerReferences": [owner]}} for body in objects]


def on_member(cluster: str, fleet: str, image: str, hub_kubeconfig: str, *, all_kinds: bool) -> list[Json]:
    name = f"{object_name(fleet)}-agent"
    labels = {"app.kubernetes.io/name": "moorage-agent", "app.kubernetes.io/instance": fleet}
    container = {
        "name": "agent",
        "image": image,
        "args": ["member", f"--cluster={cluster}", "--hub-kubeconfig=/etc/moorage/kubeconfig"],
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
    }
    pod = confined_pod(MEMBER_ACCOUNT, container, {"secretName": name})
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return [
        *member_account(all_kinds=all_kinds),
        manifest("v1", "Secret", name, HOME, data={"kubeconfig": base64.b64encode(hub_kubeconfig.encode()).decode()}),
        manifest("apps/v1", "Deployment", name, HOME, spec=spec),
    ]
