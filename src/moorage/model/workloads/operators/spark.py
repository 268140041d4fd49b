"""Kubeflow's Spark operator. Spark works out its pods' requests from JVM settings."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.errors import FieldError, FieldPath
from moorage.model.core.objects import Json, dig, dig_maps
from moorage.model.core.units import Count, Quantity, parse_quantity
from moorage.model.pods.specs import Container, PodSpec, Resources
from moorage.model.pods.workload_kinds import ComponentSpec
from moorage.model.workloads.operators.base import (
    COMPLETED,
    FAILED,
    NOT_RUNNING,
    READY,
    OperatorKind,
    Progress,
    followers,
)
from moorage.model.workloads.pod_sets import PodSet, Source

_ROLES = ("driver", "executor")
_MIB = 2**20
_LEAST_OVERHEAD_MIB = 384
_JVM_SIZE = re.compile(r"([0-9]{1,18})(?:([kmgtp])b?|(b))?", re.IGNORECASE)
_Factor = Annotated[float, Meta(ge=0, le=1000)]


class _Gpu(Lenient, frozen=True):
    name: str = ""
    quantity: Quantity = Quantity(0)


class _Role(Lenient, frozen=True):
    """The fields of a driver or an executor that a pod's spec does not have."""

    gpu: _Gpu = _Gpu()
    sidecars: tuple[Container, ...] = ()


class _Application(Lenient, frozen=True):
    type: str = ""
    node_selector: dict[str, str] = {}


class _Setting(NamedTuple):
    value: Any
    path: FieldPath

    def count(self, default: int) -> int:
        return default if self.value is None else decode(Count, self.value, *self.path)

    def is_true(self) -> bool:
        return str(self.value).lower() == "true"

    def quantity(self) -> Quantity:
        return decode(Quantity, 1 if self.value is None else self.value, *self.path)

    def mebibytes(self, default: int, bare_unit: str = "m") -> int:
        if self.value is None:
            return default
        if not (match := _JVM_SIZE.fullmatch(str(self.value).strip())):
            remedy = "Write a whole number and a JVM unit, such as 512m or 4g."
            raise FieldError(f'"{str(self.value)[:60]}" is not a size that Spark reads', remedy, *self.path)
        unit = (match[2] or match[3] or bare_unit).lower()
        return (int(match[1]) << 10 * "bkmgtp".index(unit)) // _MIB


class _Settings(NamedTuple):
    source: Source
    at: str

    def first(self, *names: str) -> _Setting:
        """The first that is set. A name is a pointer into the application, or a key of its sparkConf."""
        for name in names:
            pointer = self.at + (name if name.startswith("/") else f"/sparkConf/{name}")
            if (value := self.source.find(pointer)) is not None:
                return _Setting(value, self.source.path(pointer))
        return _Setting(None, ())


def _executors(settings: _Settings) -> int:
    instances = settings.first("/executor/instances", "spark.executor.instances")
    if not settings.first("/dynamicAllocation/enabled", "spark.dynamicAllocation.enabled").is_true():
        return instances.count(1)
    floors = (
        settings.first(f"/dynamicAllocation/{name}", f"spark.dynamicAllocation.{name}")
        for name in ("initialExecutors", "minExecutors")
    )
    return max(setting.count(0) for setting in (instances, *floors))


def _memory_mib(settings: _Settings, role: str, language: str) -> int:
    heap = settings.first(f"/{role}/memory", f"spark.{role}.memory").mebibytes(1024)
    given = settings.first(
        f"spark.{role}.memoryOverheadFactor", "/memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor"
    )
    factor = 0.4 if language in ("Python", "R") else 0.1
    if given.value is not None:
        factor = decode(_Factor, given.value, *given.path)
    usual = max(int(heap * factor), _LEAST_OVERHEAD_MIB)
    memory = heap + settings.first(f"/{role}/memoryOverhead", f"spark.{role}.memoryOverhead").mebibytes(usual)
    if role == "executor" and language == "Python":
        memory += settings.first("spark.executor.pyspark.memory").mebibytes(0)
    if role == "executor" and settings.first("spark.memory.offHeap.enabled").is_true():
        memory += settings.first("spark.memory.offHeap.size").mebibytes(0, bare_unit="b")
    return memory


def _resources(settings: _Settings, role: str, language: str, gpu: _Gpu) -> Resources:
    cores = settings.first(
        f"/{role}/coreRequest", f"spark.kubernetes.{role}.request.cores", f"/{role}/cores", f"spark.{role}.cores"
    )
    limits = {"memory": parse_quantity(f"{_memory_mib(settings, role, language)}Mi")}
    if gpu.name and gpu.quantity:
        limits[gpu.name] = gpu.quantity
    requests = limits | {"cpu": cores.quantity()}
    if (most := settings.first(f"/{role}/coreLimit", f"spark.kubernetes.{role}.limit.cores")).value is not None:
        limits["cpu"] = most.quantity()
    return Resources(requests=requests, limits=limits)


def _pods(at: str, pods: PodSet, source: Source) -> PodSet:
    role, settings = source.spec.name, _Settings(source, at)
    application, own = source.read(_Application, at), source.read(_Role, f"{at}/{role}")
    raw_template = source.find(f"{at}/{role}/template/spec")
    template, fields = source.read(PodSpec, f"{at}/{role}/template/spec"), pods.pod

    # Spark makes its own container of one of the template's: the one with this name, or else the first.
    names = [container.get("name") for container in dig_maps(raw_template, "/containers/*")]
    main = names.index(name) if (name := f"spark-kubernetes-{role}") in names else 0
    others = [container for index, container in enumerate(template.containers) if index != main]
    spark = Container(resources=_resources(settings, role, application.type, own.gpu))
    pod = replace(
        template,
        containers=(spark, *others, *own.sidecars),
        init_containers=(*template.init_containers, *fields.init_containers),
        node_selector=template.node_selector | application.node_selector | fields.node_selector,
        affinity=fields.affinity or template.affinity,
        tolerations=(*template.tolerations, *fields.tolerations),
        host_network=fields.host_network or template.host_network,
        priority_class_name=fields.priority_class_name or template.priority_class_name,
    )
    namespace, raw = source.owner.ref.namespace, source.find(f"{at}/{role}")
    named = {"containers": [raw, *dig_maps(raw, "/sidecars/*")], "volumes": source.find(f"{at}/volumes")}
    pods = pods.naming(named, namespace).naming(raw_template or {}, namespace)
    return pods._replace(replicas=1 if role == "driver" else _executors(settings), pod=pod)


def _application_progress(body: Json) -> Progress:
    """The operator retries from every state but COMPLETED and FAILED."""
    match dig(body, "/status/applicationState/state"):
        case "COMPLETED":
            return COMPLETED
        case "FAILED":
            return FAILED
        case "RUNNING" | "SUCCEEDING":
            return READY
    return READY if dig(body, "/spec/suspend") is True else NOT_RUNNING


def _schedule_progress(body: Json) -> Progress:
    state = dig(body, "/status/scheduleState")
    if state == "FailedValidation":
        return Progress("its schedule is not valid", has_failed=True)
    return READY if state == "Scheduled" or dig(body, "/spec/suspend") is True else Progress("it is not scheduled")


def _kind(kind: str, at: str, label: str, progress: Callable[[Json], Progress]) -> OperatorKind:
    roles = [f"{at}/{role}" for role in _ROLES]
    containers = ("sidecars", "template/spec/containers", "template/spec/initContainers")
    return OperatorKind(
        group="sparkoperator.k8s.io",
        kind=kind,
        components=tuple(
            ComponentSpec(
                name=role,
                pod=f"{at}/{role}",
                metadata=f"{at}/{role}",
                labels={f"sparkoperator.k8s.io/{label}": "{name}", "spark-role": role},
            )
            for role in _ROLES
        ),
        stateful=False,
        followers=(
            *followers("ConfigMap", f"{at}/sparkConfigMap", f"{at}/hadoopConfigMap"),
            *followers("ConfigMap", *(f"{role}/configMaps/*/name" for role in roles)),
            *followers("Secret", f"{at}/imagePullSecrets/*"),
            *followers("Secret", *(f"{role}/{of}/*/name" for role in roles for of in ("secrets", "envSecretKeyRefs"))),
        ),
        refine=partial(_pods, at),
        progress=progress,
        runs_to_completion=kind == "SparkApplication",
        images=(f"{at}/image", *(f"{role}/{of}/*/image" for role in roles for of in containers)),
    )


KINDS = (
    _kind("SparkApplication", "/spec", "app-name", _application_progress),
    _kind("ScheduledSparkApplication", "/spec/template", "scheduled-app-name", _schedule_progress),
)
