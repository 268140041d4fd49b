"""What `moorage status` shows: the statuses that the controller has written, and whether they are up to date."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from moorage.hub.status.heartbeat import NO_CONTROLLER
from moorage.model.api.placements import WORKLOAD_NAMESPACE
from moorage.model.core.errors import listed
from moorage.model.core.objects import HOME, Json, Ref, dig, dig_maps, group_of, natural
from moorage.model.core.units import format_duration, parse_time
from moorage.report.terminal import table_lines
from moorage.report.text import Line, Span

# These are as their owners want them, though not Ready.
_AT_REST = ("DryRun", "Held", "Orphaned")


def condition(body: Json, kind: str) -> Json:
    return next((found for found in dig_maps(body, "/status/conditions/*") if found.get("type") == kind), {})


def _name(body: Json) -> str:
    return "/".join(filter(None, (body["metadata"].get("namespace"), body["metadata"]["name"])))


def _workload(placement: Json) -> str:
    return str(workload_of(placement))


def workload_of(placement: Json) -> Ref:
    named, namespace = placement["spec"]["workload"], placement["metadata"]["namespace"]
    if namespace == HOME:
        namespace = placement["metadata"].get("annotations", {}).get(WORKLOAD_NAMESPACE, HOME)
    return Ref(namespace, named.get("name"), named.get("kind"), group_of(named.get("apiVersion", "")))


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
            body
            for kind, found in self.objects.items()
            if kind.endswith(("Policy", "Reservation", "Bundle"))
            for body in found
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
            or (kind.endswith("Bundle") and condition(body, "Ready").get("reason") in ("Progressing", "Failed"))
        ]
        return [*dict.fromkeys(unread + refused)] + [
            name for name in sorted(placements.keys() | self.generations.keys()) if not is_settled(name)
        ]

    @property
    def warning(self) -> str:
        """A paused controller never catches up."""
        return "the fleet is paused" if self.is_paused and self.doubt != NO_CONTROLLER else self.doubt

    def total(self) -> str:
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

    def bundles(self) -> list[Json]:
        return [b for b in (*self.objects["ClusterBundle"], *self.objects["Bundle"]) if not dig(b, "/spec/partOf")]

    def shards(self) -> Iterator[list[str]]:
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
                str(dig(body, "/status/scheduling") or "-"),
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
        bundles = [
            [
                _name(body),
                str(dig(body, "/status/objects") or "-"),
                str(ready.get("status", "Unknown")),
                ready.get("message", ""),
            ]
            for body in self.bundles()
            for ready in [condition(body, "Ready")]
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
            (["CLUSTER", "READY", "SCHEDULING", "NODES", ""], clusters),
            (["SHARD", "SLOTS", "REPORTED", "READ", ""], list(self.shards())),
            (["WORKLOAD", "STATE", "READY", "TARGETS", ""], workloads),
            (["RESERVATION", "HELD", "WARM", "CLAIMED", "WINDOW", ""], reservations),
            (["BUNDLE", "OBJECTS", "READY", ""], bundles),
            (["NOT ACCEPTED", ""], refused),
            (["LEFT ON", "", ""], left),
        ):
            if rows:
                yield from (*table_lines([header, *rows], indent=0), [])
        yield [Span(self.total(), "bold")]
