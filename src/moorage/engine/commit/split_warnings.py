"""The warning SplitApplication: parts of one application that will not be on the same clusters."""

import re
from collections.abc import Iterator, Mapping

from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo, total
from moorage.model.core import catalog
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json, Ref, dig, dig_all, dig_maps
from moorage.model.core.warnings import Notice, Warn
from moorage.model.workloads.workload import Workload

# A host: after a scheme or a user, before a port, or as a whole value. A word of a path or a sentence is none.
_LABEL = r"[a-z0-9][a-z0-9.-]{0,252}"
_HOST = re.compile(rf"(?:://|@)({_LABEL})|(?<![\w./-])({_LABEL}):[0-9]|(?:^|[=,])({_LABEL})(?:$|,)", re.MULTILINE)


def split_notices(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> Iterator[Notice]:
    yield from _scattered_releases(state, infos)
    yield from _absent_services(state, infos)


def _is_running(info: WorkloadInfo) -> bool:
    return not (info.finished or info.reserved or info.paused == "DryRun") and bool(info.counts())


def _scattered_releases(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> Iterator[Notice]:
    for release in state.resolver.releases:
        members = [infos[ref] for ref in release.workloads if _is_running(infos[ref])]
        if not release.name or all(member.rules.spec.together == "None" for member in members):
            continue
        everywhere = total(member.counts() for member in members).keys()
        if not (lacking := [member for member in members if not all(map(member.is_on, everywhere))]):
            continue
        absent = listed([state.fleet.names[t] for t in sorted(everywhere) if not lacking[0].is_on(t)])
        policies = sorted({str(member.rules.policy.ref) for member in members})
        if len(policies) > 1:
            remedy = f"it is placed by {listed(policies)}. Let one policy select all of it"
        elif lacking[0].group:
            remedy = "it has no room there, or is held"
        elif all(member.movable for member in members):
            remedy = "it was placed apart, and stays so until --rebalance"
        else:
            remedy = "it was placed apart, and what holds data is not moved"
        yield Warn.SPLIT_RELEASE.about(lacking[0].workload.ref, release=release, clusters=absent, cause=remedy)


def _absent_services(state: CycleState, infos: Mapping[Ref, WorkloadInfo]) -> Iterator[Notice]:
    passive = state.inputs.passive
    if not any(ref.type == catalog.SERVICE for ref in passive):
        return
    running = [info for info in infos.values() if _is_running(info)]
    served: dict[Ref, set[int]] = {}
    for info in infos.values():
        for ref in state.resolver.following(info.workload, info.rules.policy, None).found:
            if ref.type == catalog.SERVICE and state.resolver.selects(ref, info.workload):
                served.setdefault(ref, set()).update(info.counts() if _is_running(info) else ())
    for info in running if served else ():
        for service in sorted(served.keys() & set(_hosts_named(state, info.workload))):
            if absent := [state.fleet.names[target] for target in sorted(info.counts().keys() - served[service])]:
                yield Warn.ABSENT_SERVICE.about(info.workload.ref, service=service, clusters=listed(absent))


def _hosts_named(state: CycleState, workload: Workload) -> Iterator[Ref]:
    namespace = workload.ref.namespace
    pods = (f"{spec.template}/spec" if spec.template else spec.pod for spec in workload.kind.components)
    for pod in (found for pointer in filter(None, pods) for found in dig_maps(workload.manifest.body, pointer)):
        for container in (*dig_maps(pod, "/containers/*"), *dig_maps(pod, "/initContainers/*")):
            for text in _settings(state, container, namespace):
                for match in _HOST.finditer(text[:4096]) if isinstance(text, str) else ():
                    name, *domain = match[match.lastindex or 0].rstrip(".").split(".")
                    if domain[1:2] in ([], ["svc"]):
                        yield Ref(domain[0] if domain else namespace, name, "Service", "")


def _settings(state: CycleState, container: Json, namespace: str) -> Iterator[object]:
    """A container's arguments and environment, with what that takes from ConfigMaps."""

    def data_of(source: Json) -> Json:
        found = state.inputs.passive.get(Ref(namespace, str(source.get("name")), "ConfigMap", ""))
        return data if found and isinstance(data := found.body.get("data"), dict) else {}

    for pointer in ("/args/*", "/env/*/value"):
        yield from dig_all(container, pointer)
    if isinstance(command := dig(container, "/command"), list):
        yield from command[1:]
    for source in dig_maps(container, "/envFrom/*/configMapRef"):
        yield from data_of(source).values()
    for source in dig_maps(container, "/env/*/valueFrom/configMapKeyRef"):
        yield data_of(source).get(str(source.get("key")))
