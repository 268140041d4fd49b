"""What `moorage status` shows: the statuses that the controller has written, and whether they are up to date."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from moorage.hub.kinds import HOME, OWN_KINDS, REQUEST_KINDS, fleet_label, object_name
from moorage.hub.scheduling.brakes import Switches
from moorage.kube.client import Client
from moorage.kube.discovery import NAMESPACES, Discovery, Resource
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import together
from moorage.model.core import catalog
from moorage.model.core.annotations import FLEET, INERT
from moorage.model.core.authorship import is_made_by_kubernetes
from moorage.model.core.errors import listed
from moorage.model.core.objects import GROUP, Json, Manifest, Origin, Ref, dig, dig_maps, natural
from moorage.model.core.units import format_duration, parse_time
from moorage.model.workloads.hooks import is_hook
from moorage.report.terminal import table_lines
from moorage.report.text import Line, Span

_WORKLOADS = (
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "CronJob"),
    catalog.JOB,
    catalog.TENANT,
)
_CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
# These are as their owners want them, though not Ready.
_AT_REST = ("DryRun", "Held", "Orphaned")


def condition(body: Json, kind: str) -> Json:
    return next((found for found in dig_maps(body, "/status/conditions/*") if found.get("type") == kind), {})


def _name(body: Json) -> str:
    return "/".join(filter(None, (body["metadata"].get("namespace"), body["metadata"]["name"])))


def _workload(placement: Json) -> str:
    named = placement["spec"]["workload"]
    return f"{named.get('kind')} {placement['metadata']['namespace']}/{named.get('name')}"


@dataclass
class Overview:
    """`generations` are those of the workloads as they are now."""

    objects: dict[str, list[Json]]
    generations: dict[str, int]
    is_paused: bool
    # Why the statuses may not be true, if they may not.
    doubt: str = ""

    def pending(self) -> list[str]:
        """The workloads that are not ready, or whose latest change the controller has not planned."""
        placements = {
            _workload(b): b for b in self.objects["Placement"] if b.get("status") or "tenant" not in b["spec"]
        }

        def is_settled(name: str) -> bool:
            body = placements.get(name, {})
            is_current = (
                dig(body, "/status/workloadGeneration") == self.generations.get(name) or name not in self.generations
            )
            is_current &= dig(body, "/status/observedGeneration") == dig(body, "/metadata/generation")
            is_resting = dig(body, "/status/state") in _AT_REST and not dig(body, "/spec/removed")
            return is_current and (condition(body, "Ready").get("status") == "True" or is_resting)

        rules = (
            body for kind, found in self.objects.items() if kind.endswith(("Policy", "Reservation")) for body in found
        )
        unread = [
            f"{b['kind']} {_name(b)}"
            for b in rules
            if dig(b, "/status/observedGeneration") != b["metadata"]["generation"]
        ]
        refused = [
            f"{kind} {_name(body)}"
            for kind, found in self.objects.items()
            for body in found
            if condition(body, "Accepted").get("status") == "False"
        ]
        return [*dict.fromkeys(unread + refused)] + [
            name for name in sorted(placements.keys() | self.generations.keys()) if not is_settled(name)
        ]

    @property
    def warning(self) -> str:
        return self.doubt or ("the fleet is paused" if self.is_paused else "")

    def _total(self) -> str:
        if pending := len(self.pending()):
            return f"{pending} not ready."
        if self.warning:
            return "Whether all is ready is not known."
        clusters = self.objects["Cluster"]
        if ailing := [
            b for b in clusters if "False" in (condition(b, kind).get("status") for kind in ("Ready", "Listed"))
        ]:
            return f"The workloads are ready, but not {listed([_name(body) for body in ailing])}."
        is_left = any(dig(body, "/status/orphans") for body in clusters) or any(
            dig(body, "/status/state") in ("Held", "Orphaned") for body in self.objects["Placement"]
        )
        return "All is ready, but for what is held or orphaned." if is_left else "All is ready."

    def _shards(self) -> Iterator[list[str]]:
        for body in self.objects["Shard"]:
            slots = f"{dig(body, '/status/used') or 0}/{dig(body, '/spec/capacity')}"
            yield [_name(body), slots, *self._load(dig(body, "/status/load"))]
        for body in self.objects["ShardPool"]:
            loads = dig(body, "/status/loads") or {}
            for name, slots in sorted((dig(body, "/status/slots") or {}).items(), key=lambda item: natural(item[0])):
                yield [name, slots, *self._load(loads.get(name))]

    def _load(self, load: Json | None) -> list[str]:
        """What it reported, how long ago, and why that is in doubt."""
        if load is None or "reported" not in load:
            return ["-", "never" if load else "-", (load or {}).get("doubt", "")]
        age = "not known" if self.warning else "just now"
        if "time" in load:
            seconds = max(0, int(time.time()) - parse_time(load["time"]))
            age = f"{format_duration(seconds - seconds % 60)} ago" if seconds >= 60 else "under a minute ago"
        return [str(load["reported"]), age, load.get("doubt", "")]

    def lines(self) -> Iterator[Line]:
        if self.warning:
            yield from ([Span(f"{self.warning[0].upper()}{self.warning[1:]}.", "bold yellow")], [])
        clusters = [
            [
                _name(body),
                str(ready.get("status", "Unknown")),
                str(dig(body, "/status/nodes") or "-"),
                ready.get("message") or condition(body, "Listed").get("message", ""),
            ]
            for body in self.objects["Cluster"]
            for ready in [condition(body, "Ready")]
        ]
        workloads = [
            [
                _workload(body),
                *(str(dig(body, f"/status/{key}") or "-") for key in ("state", "ready", "where")),
                message,
            ]
            for body in self.objects["Placement"]
            if dig(body, "/spec/workload/kind") != "Reservation" or dig(body, "/status/state") != "Reserved"
            for message in [condition(body, "Ready").get("message", "")]
        ]
        reservations = [
            [
                _name(body),
                *(str(dig(body, f"/status/{key}") or 0) for key in ("held", "warm", "claimed")),
                str(dig(body, "/status/next") or "-"),
                condition(body, "AtRisk").get("message") or condition(body, "Ready").get("reason", ""),
            ]
            for body in self.objects["Reservation"]
        ]
        refused = [
            [f"{kind} {_name(body)}", accepted.get("message", "")]
            for kind, found in self.objects.items()
            for body in found
            if (accepted := condition(body, "Accepted")).get("status") == "False"
        ]
        left = [
            [_name(body), what, str(found)]
            for body in self.objects["Cluster"]
            for key, what in (
                ("orphans", "run on, outside the fleet's namespaces"),
                ("leftovers", "are no longer sent"),
            )
            if (found := dig(body, f"/status/{key}"))
        ]
        for header, rows in (
            (["CLUSTER", "READY", "NODES", ""], clusters),
            (["SHARD", "SLOTS", "REPORTED", "READ", ""], list(self._shards())),
            (["WORKLOAD", "STATE", "READY", "TARGETS", ""], workloads),
            (["RESERVATION", "HELD", "WARM", "CLAIMED", "WINDOW", ""], reservations),
            (["NOT ACCEPTED", ""], refused),
            (["LEFT ON", "", ""], left),
        ):
            if rows:
                yield from (*table_lines([header, *rows], indent=0), [])
        yield [Span(self._total(), "bold")]


async def read_overview(client: Client, served: Discovery, fleet: str, namespace: str) -> Overview:
    """With a namespace, what its user may not read is left out."""
    if (GROUP, "Placement") not in served.preferred:
        raise KubeError("this cluster is not a hub. Check --context, or run `moorage install`")
    label = fleet_label(fleet)

    async def every(resource: Resource, **narrowing: object) -> list[Json]:
        try:
            return [msgspec.json.decode(raw) for raw in await client.list(resource, namespace, **narrowing)]
        except ApiError as error:
            if error.status == 403 and namespace and resource.kind != "Placement":
                return []
            raise

    names = {namespace} if namespace else {_name(body) for body in await every(NAMESPACES, labels=f"{FLEET}={label}")}

    local = {_name(body) for body in await every(NAMESPACES, labels=f"{INERT}=false")}

    def is_ours(body: Json) -> bool:
        metadata = body["metadata"]
        return (
            metadata["namespace"] in names
            if "namespace" in metadata
            else metadata.get("labels", {}).get(FLEET, "true") == label
        )

    kinds = [kind for kind in OWN_KINDS if kind not in ("Tenant", *REQUEST_KINDS)]
    own = await together(every(OWN_KINDS[kind].resource) for kind in kinds)
    heads = await together(every(served.preferred[kind], metadata_only=True) for kind in _WORKLOADS)
    generations = {
        f"{kind} {_name(body)}": body["metadata"].get("generation", 0)
        for (_, kind), found in zip(_WORKLOADS, heads, strict=True)
        for body in found
        if is_ours(body)
        and (kind == "Tenant" or body["metadata"]["namespace"] not in local)
        and not (
            any(owner.get("controller") for owner in dig_maps(body, "/metadata/ownerReferences/*"))
            or is_made_by_kubernetes(body)
        )
        and not is_hook(Manifest(Ref("", "", kind, ""), body, Origin("")))
    }
    switches = None if namespace else await client.get(_CONFIG_MAPS, HOME, object_name(fleet))
    is_paused = bool(switches) and Switches.of(msgspec.json.decode(switches or b"").get("data") or {}).is_paused
    return Overview(
        {kind: list(filter(is_ours, found)) for kind, found in zip(kinds, own, strict=True)}, generations, is_paused
    )
