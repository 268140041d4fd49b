"""Kubeflow's training jobs. The number of workers is part of the computation, so no count is ever written."""

from moorage.model.core.objects import Json, dig
from moorage.model.pods.workload_kinds import ComponentSpec
from moorage.model.workloads.operators.base import COMPLETED, FAILED, NOT_RUNNING, READY, OperatorKind, Progress, holds
from moorage.model.workloads.pod_sets import PodSet, Source

_JOB, _OPERATOR, _TYPE, _ROLE = (
    f"training.kubeflow.org/{key}" for key in ("job-name", "operator-name", "replica-type", "job-role")
)


def _pods(pods: PodSet, source: Source) -> PodSet:
    role, replicas = source.entries[0].lower(), pods.replicas
    is_mpi = source.owner.ref.kind == "MPIJob"
    if is_mpi and role == "worker":
        replicas = source.count("/spec/mpiReplicaSpecs/*/replicas", 0)
    labels = {key: value for key, value in pods.labels.items() if key not in (_TYPE, _ROLE)}
    if is_mpi and source.owner.api_version != "kubeflow.org/v1":  # The later versions have an operator of their own.
        labels |= {_OPERATOR: "mpi-operator", _ROLE: role}
    else:
        labels[_TYPE] = role
    return pods._replace(replicas=replicas, pointer=None, labels=labels)


def _progress(body: Json) -> Progress:
    if holds(body, "Failed"):
        return FAILED
    if holds(body, "Succeeded"):
        return COMPLETED
    return READY if holds(body, "Running") or dig(body, "/spec/runPolicy/suspend") is True else NOT_RUNNING


def _job(kind: str, prefix: str) -> OperatorKind:
    at = f"/spec/{prefix}ReplicaSpecs/*"
    labels = {_JOB: "{name}", _OPERATOR: f"{kind.lower()}-controller", _TYPE: "{entry}", _ROLE: "{entry}"}
    return OperatorKind(
        group="kubeflow.org",
        kind=kind,
        components=(ComponentSpec(name="", replicas=f"{at}/replicas", template=f"{at}/template", labels=labels),),
        stateful=False,
        refine=_pods,
        progress=_progress,
        runs_to_completion=True,
    )


KINDS = (
    _job("PyTorchJob", "pytorch"),
    _job("TFJob", "tf"),
    _job("MPIJob", "mpi"),
    _job("XGBoostJob", "xgb"),
    _job("PaddleJob", "paddle"),
    _job("JAXJob", "jax"),
)
