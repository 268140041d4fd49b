"""CloudNativePG."""

from msgspec.structs import replace

from moorage.model.core.decoding import Lenient
from moorage.model.core.objects import Json, dig
from moorage.model.core.selectors import LabelSelector, Toleration
from moorage.model.pods.specs import Affinity, NodeAffinity, PodAffinity, PodTerm
from moorage.model.pods.workload_kinds import ComponentSpec
from moorage.model.workloads.operators.base import READY, OperatorKind, Progress, by_condition, followers, number
from moorage.model.workloads.pod_sets import PodSet, Source

_GROUP = "postgresql.cnpg.io"
_INSTANCE = {"cnpg.io/cluster": "{name}", "cnpg.io/podRole": "instance"}


class _Affinity(Lenient, frozen=True):
    """A Cluster's affinity holds more than a pod's does."""

    node_selector: dict[str, str] = {}
    node_affinity: NodeAffinity = NodeAffinity()
    tolerations: tuple[Toleration, ...] = ()
    enable_pod_anti_affinity: bool = True
    pod_anti_affinity_type: str = "preferred"
    topology_key: str = ""
    additional_pod_anti_affinity: PodAffinity = PodAffinity()


def _is_hibernated(body: Json) -> bool:
    return bool(dig(body, "/metadata/annotations/cnpg.io~1hibernation") == "on")


def _instances(pods: PodSet, source: Source) -> PodSet:
    given = source.read(_Affinity, "/spec/affinity")
    terms = given.additional_pod_anti_affinity.required
    if given.enable_pod_anti_affinity and given.pod_anti_affinity_type == "required":
        peers = LabelSelector(match_labels={key: pods.labels[key] for key in _INSTANCE})
        terms += (PodTerm(topology_key=given.topology_key or "kubernetes.io/hostname", label_selector=peers),)
    pod = replace(
        pods.pod,
        resources=None,  # They are the container's.
        node_selector=given.node_selector,
        tolerations=given.tolerations,
        affinity=Affinity(node_affinity=given.node_affinity, pod_anti_affinity=PodAffinity(required=terms)),
    )
    named = {
        "containers": [source.find("/spec")],  # For its env and envFrom.
        "volumes": [{"projected": source.find("/spec/projectedVolumeTemplate")}],
    }
    pods = pods.naming(named, source.owner.ref.namespace)._replace(pod=pod)
    return pods._replace(replicas=0, pointer=None) if _is_hibernated(source.owner.body) else pods


def _cluster_progress(body: Json) -> Progress:
    if _is_hibernated(body):
        return READY
    # The condition has no generation, so only the count shows that it is from before a scale-up.
    ready, wanted = number(body, "/status/readyInstances"), number(body, "/spec/instances", 1)
    return Progress(f"{ready} of {wanted} ready") if ready < wanted else by_condition(body, "Ready")


def _pooler_progress(body: Json) -> Progress:
    """A Pooler says how many pods it has, but not whether they are ready."""
    if (phase := dig(body, "/status/phase")) in ("inactive", "failed"):
        return Progress(f"its phase is {phase}")
    started, wanted = number(body, "/status/instances"), number(body, "/spec/instances", 1)
    return Progress(f"{started} of {wanted} started") if started < wanted else READY


_STORE_SECRETS = (
    "endpointCA",
    *(f"s3Credentials/{key}" for key in ("accessKeyId", "secretAccessKey", "sessionToken", "region")),
    *(f"azureCredentials/{key}" for key in ("connectionString", "storageAccount", "storageKey", "storageSasToken")),
    "googleCredentials/applicationCredentials",
)
_SQL = tuple(f"/spec/bootstrap/initdb/postInit{of}SQLRefs" for of in ("", "Application", "Template"))
_SECRETS = (
    "/spec/superuserSecret/name",
    "/spec/managed/roles/*/passwordSecret/name",
    "/spec/monitoring/customQueriesSecret/*/name",
    "/spec/postgresql/ldap/bindSearchAuth/bindPassword/name",
    *(f"/spec/bootstrap/{method}/secret/name" for method in ("initdb", "recovery", "pg_basebackup")),
    *(f"/spec/certificates/{use}Secret" for use in ("serverCA", "serverTLS", "clientCA", "replicationTLS")),
    *(f"/spec/externalClusters/*/{key}/name" for key in ("password", "sslCert", "sslKey", "sslRootCert")),
    *(f"/spec/{at}/barmanObjectStore/{key}/name" for at in ("backup", "externalClusters/*") for key in _STORE_SECRETS),
    *(f"{at}/secretRefs/*/name" for at in _SQL),
)
_CONFIG_MAPS = ("/spec/monitoring/customQueriesConfigMap/*/name", *(f"{at}/configMapRefs/*/name" for at in _SQL))
_POOLER_SECRETS = ("authQuery", "serverTLS", "serverCA", "clientTLS", "clientCA")

KINDS = (
    OperatorKind(
        group=_GROUP,
        kind="Cluster",
        components=(
            ComponentSpec(
                name="",
                replicas="/spec/instances",
                resources="/spec/resources",
                pod="/spec",
                metadata="/spec/inheritedMetadata",
                labels=_INSTANCE,
            ),
        ),
        followers=(*followers("Secret", *_SECRETS), *followers("ConfigMap", *_CONFIG_MAPS)),
        refine=_instances,
        progress=_cluster_progress,
        images=("/spec/imageName",),
    ),
    # It has no data, but counts as stateful so that it does not move away from its database.
    OperatorKind(
        group=_GROUP,
        kind="Pooler",
        components=(
            ComponentSpec(
                name="",
                replicas="/spec/instances",
                pod="/spec/template/spec",
                metadata="/spec/template/metadata",
                labels={"cnpg.io/poolerName": "{name}"},
            ),
        ),
        followers=followers("Secret", *(f"/spec/pgbouncer/{use}Secret/name" for use in _POOLER_SECRETS)),
        progress=_pooler_progress,
        images=("/spec/pgbouncer/image",),
    ),
)
