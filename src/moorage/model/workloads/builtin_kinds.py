"""The workload kinds that Moorage knows without being taught."""

from moorage.model.core.objects import GROUP
from moorage.model.pods.workload_kinds import ComponentSpec, FollowerSpec, MemberSpec, Readiness, WorkloadKind
from moorage.model.workloads.operators import cloudnative_pg, knative, kubeflow, pod_groups, ray, spark
from moorage.model.workloads.operators.base import followers

_STRIMZI = "kafka.strimzi.io"
_PROMETHEUS = "monitoring.coreos.com"


def _native(
    group: str, kind: str, replicas: str | None = "/spec/replicas", template: str = "/spec/template"
) -> WorkloadKind:
    component = ComponentSpec(name="", replicas=replicas, template=template)
    divisible = kind in ("Deployment", "ReplicaSet")
    return WorkloadKind(group=group, kind=kind, components=(component,), divisible=divisible, stateful=False)


def _strimzi_pods(kind: str, name: str, base: str, *, suffix: str, **fields: str | tuple[str, ...]) -> ComponentSpec:
    labels = {"strimzi.io/cluster": "{name}", "strimzi.io/kind": kind, "strimzi.io/name": f"{{name}}-{suffix}"}
    defaults = {
        "resources": f"{base}/resources",
        "pod": f"{base}/template/pod",
        "metadata": f"{base}/template/pod/metadata",
    }
    return ComponentSpec(name=name, labels=labels, **(defaults | fields))  # type: ignore[arg-type]


def _kafka_side(name: str, field: str, **fields: str | tuple[str, ...]) -> ComponentSpec:
    return _strimzi_pods("Kafka", name, f"/spec/{field}", suffix=name, when=f"/spec/{field}", **fields)


_KAFKA = WorkloadKind(
    group=_STRIMZI,
    kind="Kafka",
    components=(
        _strimzi_pods(
            "Kafka", "pool", "/spec", suffix="kafka", replicas="/spec/replicas", member="KafkaNodePool",
            inherit="/spec/kafka",
        ),
        _strimzi_pods(
            "Kafka", "kafka", "/spec/kafka", suffix="kafka", replicas="/spec/kafka/replicas",
            when="/spec/kafka/replicas",
        ),
        _kafka_side("zookeeper", "zookeeper", replicas="/spec/zookeeper/replicas"),
        _kafka_side(
            "entity-operator", "entityOperator",
            resources=("/spec/entityOperator/topicOperator/resources", "/spec/entityOperator/userOperator/resources"),
        ),
        _kafka_side("cruise-control", "cruiseControl"),
        _kafka_side("kafka-exporter", "kafkaExporter"),
    ),
    members=tuple(
        MemberSpec(group=_STRIMZI, kind=kind, label="strimzi.io/cluster")
        for kind in ("KafkaNodePool", "KafkaTopic", "KafkaUser", "KafkaRebalance")
    ),
    followers=(
        *followers(
            "ConfigMap",
            "/spec/kafka/metricsConfig/valueFrom/configMapKeyRef/name",
            "/spec/kafka/logging/valueFrom/configMapKeyRef/name",
            "/spec/zookeeper/metricsConfig/valueFrom/configMapKeyRef/name",
            "/spec/cruiseControl/metricsConfig/valueFrom/configMapKeyRef/name",
        ),
        *followers("Secret", "/spec/kafka/listeners/*/configuration/brokerCertChainAndKey/secretName"),
    ),
)  # fmt: skip


def _strimzi_client(kind: str, suffix: str, *members: str) -> WorkloadKind:
    return WorkloadKind(
        group=_STRIMZI,
        kind=kind,
        components=(_strimzi_pods(kind, "", "/spec", suffix=suffix, replicas="/spec/replicas"),),
        stateful=False,
        members=tuple(MemberSpec(group=_STRIMZI, kind=member, label="strimzi.io/cluster") for member in members),
        followers=(
            *followers("ConfigMap", "/spec/metricsConfig/valueFrom/configMapKeyRef/name"),
            *followers(
                "Secret",
                "/spec/tls/trustedCertificates/*/secretName",
                "/spec/authentication/passwordSecret/secretName",
                "/spec/authentication/certificateAndKey/secretName",
            ),
        ),
    )


def _prometheus(kind: str, app: str, *secrets: str) -> WorkloadKind:
    labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": "{name}", app: "{name}"}
    component = ComponentSpec(
        name="",
        replicas="/spec/replicas",
        times="/spec/shards",
        resources="/spec/resources",
        pod="/spec",
        metadata="/spec/podMetadata",
        labels=labels,
    )
    return WorkloadKind(
        group=_PROMETHEUS,
        kind=kind,
        components=(component,),
        ready=Readiness(condition="Available"),
        followers=(*followers("Secret", "/spec/secrets/*", *secrets), *followers("ConfigMap", "/spec/configMaps/*")),
    )


_ROLLOUT = WorkloadKind(
    group="argoproj.io",
    kind="Rollout",
    components=(ComponentSpec(name="", replicas="/spec/replicas", template="/spec/template"),),
    divisible=True,
    stateful=False,
    ready=Readiness(condition="Available"),
    members=(MemberSpec(group="apps", kind="Deployment", name="/spec/workloadRef/name"),),
    followers=(
        *followers("Service", *(f"/spec/strategy/canary/{role}Service" for role in ("stable", "canary"))),
        *followers("Service", *(f"/spec/strategy/blueGreen/{role}Service" for role in ("active", "preview"))),
        *(
            FollowerSpec(
                group="argoproj.io", kind="AnalysisTemplate", name=f"/spec/strategy/{at}/templates/*/templateName"
            )
            for at in (
                "canary/analysis",
                "canary/steps/*/analysis",
                "blueGreen/prePromotionAnalysis",
                "blueGreen/postPromotionAnalysis",
            )
        ),
    ),
)

_SCRAPE_SECRETS = ("/spec/additionalScrapeConfigs/name", "/spec/remoteWrite/*/basicAuth/password/name")

BUILT_IN_KINDS = {
    (kind.group, kind.kind): kind
    for kind in (
        _native("apps", "Deployment"),
        _native("apps", "ReplicaSet"),
        _native("apps", "StatefulSet"),
        _native("apps", "DaemonSet", None),
        _native("batch", "Job", "/spec/parallelism"),
        _native("batch", "CronJob", "/spec/jobTemplate/spec/parallelism", "/spec/jobTemplate/spec/template"),
        _native("", "ReplicationController"),
        WorkloadKind(
            group="",
            kind="Pod",
            components=(ComponentSpec(name="", pod="/spec", metadata="/metadata"),),
            stateful=False,
        ),
        WorkloadKind(
            group=GROUP,
            kind="Tenant",
            components=(ComponentSpec(name="", replicas="/spec/replicas"),),
            divisible=True,
            stateful=False,
        ),
        _KAFKA,
        _strimzi_client("KafkaConnect", "connect", "KafkaConnector"),
        _strimzi_client("KafkaMirrorMaker2", "mirrormaker2"),
        _strimzi_client("KafkaBridge", "bridge"),
        _prometheus("Prometheus", "prometheus", *_SCRAPE_SECRETS, "/spec/thanos/objectStorageConfig/name"),
        _prometheus("PrometheusAgent", "prometheus-agent", *_SCRAPE_SECRETS),
        _prometheus("Alertmanager", "alertmanager", "/spec/configSecret"),
        _prometheus("ThanosRuler", "thanos-ruler", "/spec/queryConfig/name", "/spec/objectStorageConfig/name"),
        _ROLLOUT,
        WorkloadKind(group="argoproj.io", kind="AnalysisTemplate"),
        WorkloadKind(group="argoproj.io", kind="ClusterAnalysisTemplate"),
        *cloudnative_pg.KINDS,
        *knative.KINDS,
        *kubeflow.KINDS,
        *pod_groups.KINDS,
        *ray.KINDS,
        *spark.KINDS,
    )
}
