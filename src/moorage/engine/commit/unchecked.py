"""Warns of whatever a placed workload's pods ask for that the plan could not check."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.errors import listed
from moorage.model.core.warnings import Notice, Warn
from moorage.model.pods.terms import PER_POD_KEYS
from moorage.model.workloads.workload import Component

# The labels and annotations, of a pod or its namespace, that ask well-known webhooks for a sidecar.
_INJECTING = frozenset(
    ("istio-injection", "istio.io/rev", "sidecar.istio.io/inject", "linkerd.io/inject", "kuma.io/sidecar-injection",
     "consul.hashicorp.com/connect-inject", "vault.hashicorp.com/agent-inject", "dapr.io/enabled",
     "sidecar.opentelemetry.io/inject")
)  # fmt: skip
_OFF = ("false", "disabled")


def unchecked_notices(state: CycleState, infos: Iterable[WorkloadInfo]) -> Iterator[Notice]:
    injected = {
        ref.name: asked
        for ref, manifest in state.inputs.passive.items()
        if ref.kind == "Namespace" and (asked := _injecting(manifest.labels | manifest.annotations))
    }
    for info in infos:
        workload = info.workload
        found = [what for component in workload.components for what in _of_pod(state, info, component)]
        if workload.has_claims:
            found += _of_claims(state, info)
        if asked := _asks_for_a_sidecar(info, injected):
            found += _of_sidecar(state, info, asked)
        if found and not info.finished and info.counts():
            yield Warn.UNCHECKED.about(workload.ref, what=listed(list(dict.fromkeys(found))))


def _of_pod(state: CycleState, info: WorkloadInfo, component: Component) -> Iterator[str]:
    pod = component.pod
    if pod.scheduler_name not in ("", "default-scheduler"):
        yield f"the rules of the scheduler {pod.scheduler_name}"
    for volume in pod.volumes:
        if volume.is_inline_disk:
            yield f"the disk {volume.name}"
    for selector in component.terms.selectors() if component.terms else ():
        for requirement in selector.requirements:
            if requirement.key in PER_POD_KEYS and requirement.values:
                yield f"which one pod has the label {requirement.key}"
        snapshots = (state.inputs.snapshots.get(state.fleet.names[target]) for target in info.counts())
        if selector.reads_namespace_labels and any(seen and seen.namespaces is None for seen in snapshots):
            yield "the labels of namespaces"


def _of_claims(state: CycleState, info: WorkloadInfo) -> Iterator[str]:
    placed = np.zeros(state.fleet.size, np.bool_)
    placed[list(info.counts())] = True
    for target, _ in state.admission.alike(info.workload, placed):
        copy = state.variants.workload_at(info.workload, target)
        for component in copy.components:
            yield from state.admission.claims.of(copy, component, target).unchecked


def _injecting(marks: Mapping[str, object]) -> str:
    return min((key for key in _INJECTING.intersection(marks) if marks[key] not in _OFF), default="")


def _asks_for_a_sidecar(info: WorkloadInfo, injected: dict[str, str]) -> str:
    workload = info.workload
    manifest = workload.manifest
    template = manifest.body["spec"].get("template") if manifest.ref.group in ("apps", "batch") else None
    metadata = template.get("metadata") or {} if isinstance(template, dict) else {}
    for marks in (workload.components[0].labels, metadata.get("annotations") or {}):
        if not _INJECTING.isdisjoint(marks):
            return _injecting(marks)
    return "" if info.rules.for_shards else injected.get(manifest.ref.namespace, "")


def _of_sidecar(state: CycleState, info: WorkloadInfo, asked: str) -> Iterator[str]:
    if not all(state.admission.added(info.workload.ref, target) for target in info.counts()):
        yield f"the sidecar that {asked} asks for"
