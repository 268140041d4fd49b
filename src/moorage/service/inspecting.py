"""Reads objects, events and logs from one cluster, for the commands that show them across a fleet."""

import re
from collections.abc import Callable, Iterator
from contextlib import aclosing
from typing import NamedTuple

import msgspec

from moorage.hub.status.writer import EVENTS
from moorage.kube.client import Client
from moorage.kube.discovery import PODS, Discovery
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import in_batches, together
from moorage.kube.transport import ANY, JSON, Request
from moorage.model.core.objects import Json, dig, dig_all, dig_maps

_TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1"
_FOR_EVER = 365 * 86400.0
# The alphabet of the suffixes that Kubernetes generates.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
# What follows a workload's name in the names of the objects that its controller makes.
_OFFSPRING = {
    "Deployment": f"-{_RANDOM}{{5,10}}(-{_RANDOM}{{5}})?",
    "StatefulSet": "-[0-9]+",
    "CronJob": f"-[0-9]{{8,}}(-[0-9]+)?(-{_RANDOM}{{5}})?",
    "Job": f"(-[0-9]+)?-{_RANDOM}{{5}}",
}


class Wanted(NamedTuple):
    """An empty namespace is all of them."""

    kind: str
    name: str = ""
    namespace: str = ""
    selector: str = ""

    @property
    def fields(self) -> str:
        return f"metadata.name={re.sub(r'([=,])', _escaped, self.name)}" if self.name else ""


def _escaped(sign: re.Match[str]) -> str:
    return "\\" + sign[0]


async def objects_of(client: Client, served: Discovery, wanted: Wanted) -> list[Json]:
    resource = served.named(wanted.kind)
    if wanted.name and (wanted.namespace or not resource.namespaced):
        found = list(filter(None, [await client.get(resource, wanted.namespace, wanted.name)]))
    else:
        found = await client.list(resource, wanted.namespace, labels=wanted.selector, fields=wanted.fields)
    bodies = [{"apiVersion": resource.api_version, "kind": resource.kind} | msgspec.json.decode(raw) for raw in found]
    for body in bodies:
        body["metadata"].pop("managedFields", None)
    return bodies


async def rows_of(client: Client, served: Discovery, wanted: Wanted, *, is_wide: bool) -> list[dict[str, str]]:
    """The server's own columns, as kubectl shows them."""
    resource, query = served.named(wanted.kind), {"labelSelector": wanted.selector, "fieldSelector": wanted.fields}
    is_one = bool(wanted.name) and (bool(wanted.namespace) or not resource.namespaced)
    path = resource.path(wanted.namespace, wanted.name if is_one else "")
    try:
        raw = await client.transport.send(
            Request("GET", path, {k: v for k, v in query.items() if v and not is_one}, accept=_TABLE)
        )
    except ApiError as error:
        if error.reason == "NotFound":
            return []
        raise
    table, rows = msgspec.json.decode(raw), []
    for row in table.get("rows") or ():
        cells = zip(table["columnDefinitions"], row["cells"], strict=False)
        home = (
            {"NAMESPACE": dig(row, "/object/metadata/namespace")}
            if resource.namespaced and not wanted.namespace
            else {}
        )
        shown = {
            c["name"].upper(): "" if cell is None else str(cell)
            for c, cell in cells
            if is_wide or not c.get("priority")
        }
        rows.append(home | shown)
    return rows


async def events_of(client: Client, served: Discovery, wanted: Wanted) -> list[Json]:
    """Those of a workload include its ReplicaSets', Jobs' and pods', even if these are gone."""
    events = [msgspec.json.decode(raw) for raw in await client.list(EVENTS, wanted.namespace)]
    if not wanted.name:
        return events
    kind = served.named(wanted.kind).kind
    offspring = re.compile(re.escape(wanted.name) + _OFFSPRING.get(kind, f"-{_RANDOM}{{5}}"))

    def concerns(about: Json) -> bool:
        if (about.get("kind"), about.get("name")) == (kind, wanted.name):
            return True
        return about.get("kind") in ("Pod", "ReplicaSet", "Job") and bool(offspring.fullmatch(about.get("name", "")))

    return [event for event in events if concerns(event.get("involvedObject") or {})]


def last_seen(event: Json) -> str:
    times = ("/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp")
    return next((str(found) for at in times if (found := dig(event, at))), "")


async def _pods_of(client: Client, served: Discovery, wanted: Wanted) -> list[Json]:
    found = await objects_of(client, served, wanted)
    if not found or found[0]["kind"] == "Pod":
        return found
    if found[0]["kind"] == "CronJob":
        jobs = await objects_of(client, served, wanted._replace(kind="jobs.batch", name=""))
        uid = found[0]["metadata"]["uid"]
        found = [job for job in jobs if uid in dig_all(job, "/metadata/ownerReferences/*/uid")]
    selectors = [",".join(_requirements(body)) for body in found]
    if not all(selectors):
        raise KubeError(f"a {found[0]['kind']} has no selector for its pods. Name a pod")
    lists = await together(objects_of(client, served, Wanted("pods", "", wanted.namespace, s)) for s in selectors)
    return [pod for pods in lists for pod in pods]


def _requirements(body: Json) -> Iterator[str]:
    selector = dig(body, "/spec/selector") or {}
    plain = selector if body["kind"] in ("Service", "ReplicationController") else selector.get("matchLabels") or {}
    yield from (f"{key}={value}" for key, value in plain.items())
    for term in dig_maps(selector, "/matchExpressions/*"):
        key, values = term["key"], ",".join(term.get("values") or ())
        yield {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}.get(
            term["operator"], f"!{key}"
        )


class LogOptions(NamedTuple):
    container: str
    follow: bool
    previous: bool
    tail: int | None
    since: int | None


async def stream_logs(
    client: Client,
    served: Discovery,
    wanted: Wanted,
    options: LogOptions,
    heard: Callable[[str, str], None],
    failed: Callable[[str, KubeError], None],
) -> int:
    """Each line is `heard` with its pod's name. Gives the number of pods."""

    async def read(pod: Json) -> None:
        name, default = (
            pod["metadata"]["name"],
            dig(pod, "/metadata/annotations/kubectl.kubernetes.io~1default-container"),
        )
        query = {
            "container": options.container or default or pod["spec"]["containers"][0]["name"],
            "follow": options.follow and "true",
            "previous": options.previous and "true",
            "tailLines": options.tail is not None and str(options.tail),
            "sinceSeconds": options.since and str(options.since),
        }
        path = PODS.path(wanted.namespace, name, "log")
        request = Request(
            "GET",
            path,
            {k: str(v) for k, v in query.items() if v},
            accept=ANY,
            seconds=_FOR_EVER if options.follow else 600,
        )
        try:
            async with aclosing(client.transport.stream(request)) as lines:
                async for line in lines:
                    heard(name, line.decode(errors="replace"))
        except KubeError as error:
            failed(name, error)

    pods = await _pods_of(client, served, wanted)
    await in_batches(map(read, pods), at_once=len(pods) if options.follow else 1)
    return len(pods)
