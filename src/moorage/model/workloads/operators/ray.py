"""KubeRay."""

from functools import partial

from moorage.model.core.objects import Json, dig
from moorage.model.core.units import MAX_COUNT
from moorage.model.pods.specs import Container, Resources
from moorage.model.pods.workload_kinds import ComponentSpec, FollowerSpec
from moorage.model.workloads.operators.base import (
    COMPLETED,
    FAILED,
    NOT_RUNNING,
    READY,
    OperatorKind,
    Progress,
    by_condition,
    condition_of,
    followers,
    holds,
    number,
    requesting,
)
from moorage.model.workloads.pod_sets import PodSet, Source

_GROUP = "ray.io"
_IN_JOB, _IN_SERVICE = "/spec/rayClusterSpec", "/spec/rayClusterConfig"
_AUTOSCALER = requesting(cpu="500m", memory="512Mi")
_SUBMITTER = requesting(cpu="500m", memory="200Mi")


def _components(at: str, labels: dict[str, str], when: str | None = None) -> tuple[ComponentSpec, ...]:
    return (
        ComponentSpec(
            name="head",
            template=f"{at}/headGroupSpec/template",
            labels=labels | {"ray.io/node-type": "head"},
            when=when,
        ),
        ComponentSpec(
            name="worker",
            replicas=f"{at}/workerGroupSpecs/*/replicas",
            template=f"{at}/workerGroupSpecs/*/template",
            labels=labels | {"ray.io/node-type": "worker", "ray.io/group": "{entry}"},
        ),
    )


def _followers(at: str) -> tuple[FollowerSpec, ...]:
    redis = (f"{at}/gcsFaultToleranceOptions/redis{part}/valueFrom" for part in ("Username", "Password"))
    return (
        *followers("Secret", f"{at}/authOptions/secretName", *(f"{source}/secretKeyRef/name" for source in redis)),
        *followers("PersistentVolumeClaim", f"{at}/gcsFaultToleranceOptions/storage/claimName"),
    )


def _cluster_pods(at: str, pods: PodSet, source: Source) -> PodSet:
    is_autoscaled = source.find(f"{at}/enableInTreeAutoscaling") is True
    if source.spec.name == "head":
        if not is_autoscaled:
            return pods
        options = f"{at}/autoscalerOptions"
        sidecar = _AUTOSCALER
        if source.find(f"{options}/resources") is not None:
            sidecar = Container(resources=source.read(Resources, f"{options}/resources"))
        return pods.with_containers(sidecar).naming({"containers": [source.find(options)]}, source.owner.ref.namespace)

    group = f"{at}/workerGroupSpecs/*"
    asked = source.count(f"{group}/replicas", 0)
    replicas = max(source.count(f"{group}/minReplicas", 0), min(asked, source.count(f"{group}/maxReplicas", MAX_COUNT)))
    count = min(replicas * source.count(f"{group}/numOfHosts"), MAX_COUNT)
    if source.find(f"{group}/suspend") is True:
        count = 0
    is_writable = source.owner.ref.kind == "RayCluster" and 0 < count == asked == replicas and not is_autoscaled
    return pods._replace(replicas=count, pointer=pods.pointer if is_writable else None)


def _job_pods(pods: PodSet, source: Source) -> PodSet | None:
    mode = source.find("/spec/submissionMode") or "K8sJobMode"
    if source.spec.name == "submitter":
        if mode != "K8sJobMode":
            return None
        return pods if source.find("/spec/submitterPodTemplate") else pods.with_containers(_SUBMITTER)
    if source.find("/spec/clusterSelector"):  # It runs on a RayCluster that is there already.
        return None
    if source.spec.name == "head" and mode == "SidecarMode":
        pods = pods.with_containers(_SUBMITTER)
    return _cluster_pods(_IN_JOB, pods, source)


def _cluster_progress(body: Json) -> Progress:
    """KubeRay does not write a status in which only observedGeneration is new, so that field may lag for good."""
    state = dig(body, "/status/state")
    if dig(body, "/spec/suspend") is True:
        return READY
    if state != "ready":
        return Progress("its state is not ready")
    # The state stays ready when pods are lost or added.
    if condition_of(body, "HeadPodReady") and not holds(body, "HeadPodReady"):
        return Progress("its head is not ready")
    ready, wanted = number(body, "/status/readyWorkerReplicas"), number(body, "/status/desiredWorkerReplicas")
    return Progress(f"{ready} of {wanted} workers ready") if ready < wanted else READY


def _job_progress(body: Json) -> Progress:
    match dig(body, "/status/jobDeploymentStatus"):
        case "Complete":
            return FAILED if dig(body, "/status/jobStatus") == "FAILED" else COMPLETED
        case "Failed" | "ValidationFailed":
            return FAILED
        case "Running" | "Waiting" | "Suspended":
            return READY
    return READY if dig(body, "/spec/suspend") is True else NOT_RUNNING


def _service_progress(body: Json) -> Progress:
    if dig(body, "/spec/suspend") is True:
        return READY
    if holds(body, "UpgradeInProgress"):  # Ready then tells of the old cluster.
        return Progress("its condition UpgradeInProgress is True")
    return by_condition(body, "Ready")


_SUBMITTER_POD = ComponentSpec(
    name="submitter",
    pod="/spec/submitterPodTemplate/spec",
    metadata="/spec/submitterPodTemplate/metadata",
    labels={"ray.io/originated-from-cr-name": "{name}", "ray.io/originated-from-crd": "RayJob"},
)

KINDS = (
    OperatorKind(
        group=_GROUP,
        kind="RayCluster",
        components=_components("/spec", {"ray.io/cluster": "{name}"}),
        stateful=False,
        followers=_followers("/spec"),
        refine=partial(_cluster_pods, "/spec"),
        progress=_cluster_progress,
        images=("/spec/autoscalerOptions/image",),
    ),
    OperatorKind(
        group=_GROUP,
        kind="RayJob",
        components=(*_components(_IN_JOB, {}, when=_IN_JOB), _SUBMITTER_POD),
        stateful=False,
        followers=_followers(_IN_JOB),
        refine=_job_pods,
        progress=_job_progress,
        runs_to_completion=True,
        images=(f"{_IN_JOB}/autoscalerOptions/image",),
        makes="RayCluster",
    ),
    OperatorKind(
        group=_GROUP,
        kind="RayService",
        components=_components(_IN_SERVICE, {}),
        stateful=False,
        followers=_followers(_IN_SERVICE),
        refine=partial(_cluster_pods, _IN_SERVICE),
        progress=_service_progress,
        images=(f"{_IN_SERVICE}/autoscalerOptions/image",),
        makes="RayCluster",
    ),
)
