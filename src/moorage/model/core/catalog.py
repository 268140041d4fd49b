"""Facts about the kinds of Kubernetes and of its common add-ons."""

import re
from collections.abc import Mapping

from moorage.model.core.authorship import is_made_by_kubernetes
from moorage.model.core.objects import GROUP, Json, Manifest, Ref, dig, dig_all, dig_maps, group_of

RBAC = "rbac.authorization.k8s.io"
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
HPA = ("autoscaling", "HorizontalPodAutoscaler")
SCALED_OBJECT = ("keda.sh", "ScaledObject")
PDB = ("policy", "PodDisruptionBudget")
SERVICE = ("", "Service")
POD = ("", "Pod")
JOB = ("batch", "Job")
TENANT = (GROUP, "Tenant")

TOKEN_SECRET = "kubernetes.io/service-account-token"
ACCOUNT_NAME = "kubernetes.io/service-account.name"
BUILT_IN_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
CLUSTER_CONFIG_MAPS = ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert")
# Deleting one of these deletes data, or other objects with it.
PRECIOUS = (NAMESPACE, CRD, ("", "PersistentVolume"), ("", "PersistentVolumeClaim"))

# Kubernetes' own API groups, each with its cluster-scoped kinds.
_KUBERNETES = {
    "": "Namespace Node PersistentVolume ComponentStatus",
    "admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingWebhookConfiguration "
    "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding MutatingAdmissionPolicy MutatingAdmissionPolicyBinding",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "apiregistration.k8s.io": "APIService",
    "certificates.k8s.io": "CertificateSigningRequest ClusterTrustBundle",
    "flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
    "networking.k8s.io": "IngressClass IPAddress ServiceCIDR",
    "node.k8s.io": "RuntimeClass",
    "policy": "PodSecurityPolicy",
    RBAC: "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "StorageClass CSIDriver CSINode VolumeAttachment VolumeAttributesClass",
    **dict.fromkeys(("apps", "autoscaling", "batch", "extensions"), ""),
    **dict.fromkeys(("coordination.k8s.io", "discovery.k8s.io", "events.k8s.io"), ""),
}
# The same for add-ons whose objects run no pods of their own.
_ADD_ONS = {
    "acme.cert-manager.io": "",
    "autoscaling.k8s.io": "",
    "bitnami.com": "",
    "cert-manager.io": "ClusterIssuer",
    "cilium.io": "CiliumClusterwideNetworkPolicy CiliumClusterwideEnvoyConfig CiliumCIDRGroup "
    "CiliumEgressGatewayPolicy CiliumLoadBalancerIPPool CiliumL2AnnouncementPolicy",
    "external-secrets.io": "ClusterSecretStore ClusterExternalSecret ClusterPushSecret",
    "gateway.networking.k8s.io": "GatewayClass",
    "generators.external-secrets.io": "ClusterGenerator",
    "karpenter.azure.com": "AKSNodeClass",
    "karpenter.k8s.aws": "EC2NodeClass",
    "karpenter.sh": "NodePool NodeClaim NodeOverlay",
    "keda.sh": "ClusterTriggerAuthentication",
    "eventing.keda.sh": "ClusterCloudEventSource",
    "kyverno.io": "ClusterPolicy ClusterCleanupPolicy GlobalContextEntry",
    "monitoring.coreos.com": "",
    "route.openshift.io": "",
    "secrets-store.csi.x-k8s.io": "",
    "snapshot.storage.k8s.io": "VolumeSnapshotClass VolumeSnapshotContent",
    "traefik.io": "",
    "trust.cert-manager.io": "Bundle",
    **dict.fromkeys((f"{name}.istio.io" for name in ("extensions", "networking", "security", "telemetry")), ""),
}
_CLUSTER_SCOPED = {group: frozenset(kinds.split()) for group, kinds in (_KUBERNETES | _ADD_ONS).items()}
_CLUSTER_SCOPED[GROUP] = frozenset(
    (
        "Cluster",
        "Shard",
        "ShardPool",
        "WorkloadKind",
        "Grant",
        "FleetQuota",
        "ClusterBundle",
        "Snapshot",
        "ClusterPlacementPolicy",
        "ClusterOverridePolicy",
    )
)
_ALWAYS_GENERATED = ("Event", "Node", "ControllerRevision", "ComponentStatus", "CSINode", "VolumeAttachment")
_GENERATED_IF_OWNED = ("Pod", "ReplicaSet", "EndpointSlice")


def is_kubernetes_own(group: str) -> bool:
    return group in _KUBERNETES


def is_cluster_scoped(group: str, kind: str) -> bool | None:
    """None for a kind that only its definition, or a cluster, can tell of."""
    if (group, kind) == ("argoproj.io", "ClusterAnalysisTemplate"):
        return True
    return kind in _CLUSTER_SCOPED[group] if group in _CLUSTER_SCOPED else None


# The kinds that heed their pods' deletion costs.
STEERABLE = (("apps", "Deployment"), ("apps", "ReplicaSet"), ("argoproj.io", "Rollout"))


def is_precious(manifest: Manifest) -> bool:
    takes_claims = dig(manifest.body, "/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
    return manifest.ref.type in PRECIOUS or takes_claims


def may_run_pods(ref: Ref) -> bool:
    """Whether a kind that no WorkloadKind describes could have an operator that starts pods for it."""
    return ref.kind == "ScaledJob" or not (ref.group in _KUBERNETES or ref.group in _ADD_ONS)


def is_export(body: Json) -> bool:
    """Whether it came from a cluster. What `kubectl create --dry-run` prints has a status, and a null creation time."""
    metadata = body["metadata"]
    if metadata.get("uid") or metadata.get("resourceVersion") or metadata.get("creationTimestamp"):
        return True
    return bool(body.get("status")) and "creationTimestamp" not in metadata


def is_cluster_made(manifest: Manifest, inputs: Mapping[Ref, Manifest], *, on_hub: bool = False) -> bool:
    """Whether a cluster makes this object for itself, so that it must not be shipped.

    On a hub that is whatever a controller owns: its owner may just have been deleted, or be of a kind that is not read.
    """
    ref, body = manifest.ref, manifest.body
    for owner in dig_maps(body, "/metadata/ownerReferences/*"):
        owner_ref = Ref(
            ref.namespace, str(owner.get("name")), str(owner.get("kind")), group_of(str(owner.get("apiVersion")))
        )
        if owner.get("controller") and (on_hub or ref.kind in _GENERATED_IF_OWNED or owner_ref in inputs):
            return True
    if ref.group not in _KUBERNETES:
        return False
    if ref.kind != "ServiceAccount" and is_made_by_kubernetes(body):
        return True
    match ref.kind:
        case "PersistentVolumeClaim":
            return is_export(body) and _is_of_stateful_set(ref, inputs)
        case "ConfigMap":
            return ref.name in CLUSTER_CONFIG_MAPS
        case "Secret":
            account = manifest.annotations.get(ACCOUNT_NAME)
            return body.get("type") == "helm.sh/release.v1" or bool(account and is_generated_name(ref.name, account))
        case "Service":
            return ref.path == "default/kubernetes"
        case "ServiceAccount":
            customised = body.keys() & {"imagePullSecrets", "automountServiceAccountToken"} or manifest.annotations
            return ref.name == "default" and not customised
        case "Endpoints" | "EndpointSlice":
            return is_export(body) and not _is_manual_endpoint(manifest, inputs)
        case "Lease":
            return is_export(body)
    return ref.kind in _ALWAYS_GENERATED


def is_generated_name(secret: str, account: str) -> bool:
    """Kubernetes before 1.24, and OpenShift, make Secrets for accounts. The random part of a name has no vowels."""
    return bool(re.fullmatch(f"{re.escape(account)}-(token|dockercfg)-[bcdfghjklmnpqrstvwxz2456789]{{5}}", secret))


def _is_of_stateful_set(claim: Ref, inputs: Mapping[Ref, Manifest]) -> bool:
    """Such a claim is named TEMPLATE-SET-ORDINAL."""
    stem, _, ordinal = claim.name.rpartition("-")
    for dash in (found.start() for found in re.finditer("-", stem) if ordinal.isdecimal()):
        owner = inputs.get(Ref(claim.namespace, stem[dash + 1 :], "StatefulSet", "apps"))
        if owner and stem[:dash] in dig_all(owner.body, "/spec/volumeClaimTemplates/*/metadata/name"):
            return True
    return False


def _is_manual_endpoint(manifest: Manifest, inputs: Mapping[Ref, Manifest]) -> bool:
    """No cluster makes those of a Service without a selector, though it mirrors such Endpoints into slices."""
    ref, name = manifest.ref, manifest.ref.name
    if ref.kind == "EndpointSlice":
        if manifest.labels.get("endpointslice.kubernetes.io/managed-by", "").endswith("-controller.k8s.io"):
            return False
        name = manifest.labels.get("kubernetes.io/service-name", "")
    service = inputs.get(Ref(ref.namespace, name, "Service", ""))
    return service is not None and service.ref.path != "default/kubernetes" and not dig(service.body, "/spec/selector")
