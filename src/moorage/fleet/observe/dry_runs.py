"""Asks each cluster what it would add to the pods of workloads that do not run there yet. Nothing is stored."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec
from msgspec import structs

from moorage.engine.inputs.selection import Selection
from moorage.fleet.observe.member import Member
from moorage.kube.discovery import Resource
from moorage.kube.errors import KubeError
from moorage.kube.tasks import in_batches, together
from moorage.model.api.inputs import Inputs
from moorage.model.api.snapshots import SnapshotSpec, scale_key
from moorage.model.api.targets import Target
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Json, dig
from moorage.model.pods.admission import Added
from moorage.model.workloads.workload import Workload
from moorage.sources.additions import added_in_dry_run

_PODS = Resource("v1", "Pod", "pods")
_AT_ONCE = 8
# The account and the classes may come only with the workload, and the rest may hold what is not meant for this cluster.
_LEFT_OUT = ("serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName", "nodeName")
_OF_CONTAINERS_LEFT_OUT = ("env", "envFrom", "command", "args")
# These name a workload or its version, and switch no webhook on or off.
_NAMING_LABELS = ("app", "name", "version", "release", "chart", "k8s-app", "component")
_NAMING_PREFIXES = ("app.kubernetes.io/", "helm.sh/", "checksum/")


async def with_dry_runs(inputs: Inputs, members: Mapping[str, Member]) -> Inputs:
    """Where a cluster refuses, as it does without the right to create pods, what its pods show stands."""
    selection, targets = Selection(inputs.policies), {target.name: target for target in inputs.targets}
    pods = [(w, pod, _likeness(pod)) for w in inputs.workloads.values() if (pod := _pod_of(w))]
    selected = [(*entry, policy) for entry in pods if (policy := selection.policy_of(entry[0].manifest))]

    async def learn(target: Target) -> SnapshotSpec:
        seen, alike = inputs.snapshots[target.name], dict[bytes, tuple[Json, list[str]]]()
        running = {f"{group.namespace}/{owner}" for group in seen.pods if group.nodes for owner in group.owners}
        for workload, pod, likeness, policy in selected:
            has_namespace = seen.namespaces is None or workload.ref.namespace in seen.namespaces
            if has_namespace and policy.spec.targets.matches(target) and scale_key(workload.ref) not in running:
                alike.setdefault(likeness, (pod, []))[1].append(scale_key(workload.ref))
        added = dict(seen.added)

        async def ask(pod: Json, keys: list[str]) -> None:
            with suppress(KubeError, FieldError, InvalidFieldsError):
                admitted = msgspec.json.decode(await members[target.name].client.create(_PODS, pod, dry_run=True))
                found = decode(Added, added_in_dry_run(pod["spec"], admitted["spec"]))
                if found != seen.added.get(pod["metadata"]["namespace"], Added()):
                    added.update(dict.fromkeys(keys, found))

        await in_batches((ask(*entry) for entry in alike.values()), at_once=_AT_ONCE)
        return structs.replace(seen, added=added)

    names = [name for name, member in members.items() if member.is_current and name not in inputs.hubs]
    learnt = await together(learn(targets[name]) for name in names)
    return replace(inputs, snapshots=inputs.snapshots | dict(zip(names, learnt, strict=True)))


def _pod_of(workload: Workload) -> Json | None:
    """For a kind with one pod template."""
    components = workload.kind.components
    template = dig(workload.manifest.body, components[0].template or "/-") if len(components) == 1 else None
    if not (spec := dig(template, "/spec")) or len(workload.components) > 1:
        return None
    spec = {key: value for key, value in spec.items() if key not in _LEFT_OUT}
    for key in spec.keys() & {"containers", "initContainers"}:
        spec[key] = [{k: v for k, v in c.items() if k not in _OF_CONTAINERS_LEFT_OUT} for c in spec[key] or ()]
    claims = [{"name": name, "emptyDir": {}} for name in workload.claim_templates]
    spec["volumes"] = [
        *claims,
        *(v for v in spec.get("volumes") or () if v.get("name") not in workload.claim_templates),
    ]
    marks = {key: dig(template, f"/metadata/{key}") or {} for key in ("labels", "annotations")}
    metadata = {"generateName": "moorage-dry-run-", "namespace": workload.ref.namespace, **marks}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _likeness(pod: Json) -> bytes:
    """Equal for pods that admission can be expected to treat alike, so that one of them is tried for all."""
    metadata, spec = pod["metadata"], pod["spec"]
    marks = metadata["labels"] | metadata["annotations"]
    marks = {k: v for k, v in marks.items() if k not in _NAMING_LABELS and not str(k).startswith(_NAMING_PREFIXES)}
    resources = {
        str(name) for c in spec["containers"] for name in dig(c, "/resources/limits") or () if "/" in str(name)
    }
    scheduling = [spec.get(key) for key in ("hostNetwork", "nodeSelector", "tolerations")]
    return msgspec.json.encode([metadata["namespace"], marks, sorted(resources), scheduling], order="sorted")
