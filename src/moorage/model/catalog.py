"""Facts about the kinds of Kubernetes and of its common add-ons."""

import re
from collections.abc import Container

from moorage.model.objects import GROUP, Manifest, Ref, dig, dig_maps, group_of

RBAC = "rbac.authorization.k8s.io"
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
HPA = ("autoscaling", "HorizontalPodAutoscaler")
JOB = ("batch", "Job")
TENANT = (GROUP, "Tenant")

BUILT_IN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
CLUSTER_CONFIG_MAPS = ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert")
# Deleting one of these deletes data, or other objects with it.
PRECIOUS = (NAMESPACE, CRD, ("", "PersistentVolume"), ("", "PersistentVolumeClaim"))

_CLUSTER_SCOPED = {
    "": "Namespace Node PersistentVolume ComponentStatus",
    GROUP: "Cluster Shard ShardPool WorkloadKind Grant Snapshot",
    "admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingWebhookConfiguration "
    "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding MutatingAdmissionPolicy MutatingAdmissionPolicyBinding",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "certificates.k8s.io": "CertificateSigningRequest",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "gateway.networking.k8s.io": "GatewayClass",
    "karpenter.sh": "NodePool",
    "networking.k8s.io": "IngressClass IPAddress ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodSecurityPolicy",
    "resource.k8s.io": "DeviceClass ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "snapshot.storage.k8s.io": "VolumeSnapshotClass VolumeSnapshotContent",
    "storage.k8s.io": "StorageClass CSIDriver CSINode VolumeAttachment VolumeAttributesClass",
}
_GROUPS_WITHOUT_PODS = re.compile(
    r"[a-z]*|.*\.k8s\.io|(.*\.)?(istio\.io|cert-manager\.io|external-secrets\.io|traefik\.io|cilium\.io|kyverno\.io)"
    r"|monitoring\.coreos\.com|route\.openshift\.io|bitnami\.com|keda\.sh|secrets-store\.csi\.x-k8s\.io"
)
_ALWAYS_GENERATED = ("Event", "Node", "ControllerRevision", "ComponentStatus", "CSINode", "VolumeAttachment")
_GENERATED_IF_OWNED = ("Pod", "ReplicaSet", "EndpointSlice")


def is_cluster_scoped(group: str, kind: str) -> bool:
    """For a kind whose definition is not among the inputs, a name like ClusterIssuer is the only sign."""
    return kind in _CLUSTER_SCOPED.get(group, "").split() or bool(re.match("Cluster[A-Z]", kind))


def is_precious(manifest: Manifest) -> bool:
    takes_claims = dig(manifest.body, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
    return manifest.ref.type in PRECIOUS or takes_claims


def may_run_pods(ref: Ref) -> bool:
    """Whether a kind that no WorkloadKind describes could have an operator that starts pods for it."""
    return ref.kind == "ScaledJob" or not _GROUPS_WITHOUT_PODS.fullmatch(ref.group)


def is_cluster_made(manifest: Manifest, inputs: Container[Ref]) -> bool:
    """Whether each cluster makes this object for itself, so that it must not be shipped."""
    ref, body = manifest.ref, manifest.body
    for owner in dig_maps(body, "/metadata/ownerReferences/*"):
        owner_ref = Ref(
            ref.namespace, str(owner.get("name")), str(owner.get("kind")), group_of(str(owner.get("apiVersion")))
        )
        if owner.get("controller") and (ref.kind in _GENERATED_IF_OWNED or owner_ref in inputs):
            return True
    if may_run_pods(ref):
        return False
    match ref.kind:
        case "ConfigMap":
            return ref.name in CLUSTER_CONFIG_MAPS
        case "Secret":
            return body.get("type") in ("kubernetes.io/service-account-token", "helm.sh/release.v1")
        case "Service":
            return ref.path == "default/kubernetes"
        case "ServiceAccount":
            customised = body.keys() & {"imagePullSecrets", "automountServiceAccountToken"} or manifest.annotations
            return ref.name == "default" and not customised
        case "Endpoints" | "EndpointSlice" | "Lease":
            return bool(dig(body, "/metadata/uid"))
    return ref.kind in _ALWAYS_GENERATED


def is_idle_helm_hook(manifest: Manifest) -> bool:
    """`helm template` prints hooks that an install never runs. A clean-up Job among them could destroy data."""
    hooks = str(manifest.annotations.get("helm.sh/hook") or "")
    return bool(hooks) and "install" not in hooks and "upgrade" not in hooks
