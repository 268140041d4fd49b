"""Knative Serving."""

from moorage.model.pods.workload_kinds import ComponentSpec
from moorage.model.workloads.operators.base import OperatorKind, requesting
from moorage.model.workloads.pod_sets import PodSet, Source

_ANNOTATION = "/spec/template/metadata/annotations/autoscaling.knative.dev~1"
_QUEUE_PROXY = requesting(cpu="25m")


def _pods(pods: PodSet, source: Source) -> PodSet:
    """As many as a new revision needs to become ready. Its autoscaler owns the count from then on."""

    def scale(bound: str, default: int) -> int:
        return source.count(f"{_ANNOTATION}{bound}-scale", source.count(f"{_ANNOTATION}{bound}Scale", default))

    return pods.with_containers(_QUEUE_PROXY)._replace(replicas=max(scale("min", 0), scale("initial", 1)))


KINDS = (
    OperatorKind(
        group="serving.knative.dev",
        kind="Service",
        components=(
            ComponentSpec(name="", template="/spec/template", labels={"serving.knative.dev/service": "{name}"}),
        ),
        stateful=False,
        refine=_pods,
    ),
)
