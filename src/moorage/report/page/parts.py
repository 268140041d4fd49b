"""What the templates' shared parts show: a target's bars, a workload's states, and reservations by day."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import groupby
from math import ceil
from typing import NamedTuple

from moorage.engine.result.plan import Placement, Usage
from moorage.model.api.inputs import Inputs
from moorage.model.api.node_groups import NodeSet, Resources, group_id
from moorage.model.api.targets import ZONE, ClusterSpec
from moorage.model.calendars.time_zones import zone_of
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json
from moorage.model.core.selectors import Labels
from moorage.model.core.units import amounts, approximate_amount, format_duration
from moorage.model.pods.shapes import SLOTS
from moorage.report import summary
from moorage.report.text import counted

_ACTIONS = {"+": "new", "~": "changed", "-": "removed", "": "unchanged"}
_MOST_WEEKS = 6


class Bar(NamedTuple):
    """`shares` are percentages: used, planned and reserved."""

    resource: str
    shares: dict[str, float]
    text: str


def bars(usage: Usage) -> Iterator[Bar]:
    for name, after in usage.after.items():
        if after.capacity and (name in ("cpu", "memory", "pods", SLOTS) or "/" in name):
            kept = min(after.used, before.used if (before := usage.before.get(name)) else 0)
            amounts = {"used": kept, "planned": after.used - kept, "reserved": after.reserved}
            shares = {word: round(max(0, min(100, 100 * n / after.capacity)), 2) for word, n in amounts.items()}
            free = after.capacity - after.used - after.reserved
            words = [f"{approximate_amount(name, n)} {word}" for word, n in amounts.items() if n > 0]
            words.append(f"{approximate_amount(name, abs(free))} {'over' if free < 0 else 'free'}")
            freed = (before.used if before else 0) - kept
            yield Bar(
                name, shares, ", ".join(words) + (f" ({approximate_amount(name, freed)} released)" if freed > 0 else "")
            )


def fullest(usage: Usage) -> dict[str, float]:
    found = (bar.shares for bar in bars(usage) if bar.resource in ("cpu", "memory"))
    return max(found, key=lambda shares: sum(shares.values()), default={})


def node_sets(inputs: Inputs, cluster: str) -> list[list[str]]:
    """A row for each group of like nodes: as observed, or else as declared."""
    spec = next((found.spec for found in inputs.targets if found.name == cluster), None)
    declared = {group.name: group for group in spec.node_groups} if isinstance(spec, ClusterSpec) else {}
    if (snapshot := inputs.snapshots.get(cluster)) is None:
        return [
            _node_row(name, group.nodes, group.ceiling, group.allocatable, [group.labels], group.hourly_cost)
            for name, group in declared.items()
        ]
    observed, rows = {group.id: group for group in snapshot.node_groups}, []
    for (id_, *_), found in groupby(sorted(snapshot.nodes, key=_size_of), _size_of):
        like, seen = list(found), observed.get(id_)
        group = declared.get(name := seen.name if seen else id_)
        ceiling = group.max_nodes if group and group.max_nodes is not None else seen.max_nodes if seen else None
        count, labels = sum(len(nodes.names) for nodes in like), [nodes.labels for nodes in like]
        rows.append(_node_row(name, count, ceiling, like[0].allocatable, labels, group.hourly_cost if group else None))
    return rows


def _offer(allocatable: Resources) -> str:
    shown = (item for item in amounts(dict(allocatable)).items() if item[0] in ("cpu", "memory") or "/" in item[0])
    return ", ".join(f"{approximate_amount(name, amount)} {name}" for name, amount in shown if amount)


def _size_of(nodes: NodeSet) -> tuple[str, str]:
    return group_id(nodes), _offer(nodes.allocatable)


def _node_row(
    name: str, nodes: int, ceiling: int | None, allocatable: Resources, labels: Iterable[Labels], cost: float | None
) -> list[str]:
    zones = ", ".join(sorted({found[ZONE] for found in labels if ZONE in found}))
    most, price = "-" if ceiling is None else f"{ceiling:,}", "-" if cost is None else f"{cost:,.2f}"
    return [name or "no group", f"{nodes:,}", most, _offer(allocatable), zones or "-", price]


def quota_bars(data: Json) -> Iterator[Bar]:
    """`data` is as in a plan's JSON, or in a FleetQuota's status. What is borrowed has a colour of its own."""
    used, borrowed, limit = (amounts(data[key]) for key in ("used", "borrowed", "limit"))
    for name, most in limit.items():
        whole = max(most, used[name], 1)
        shares = {"used": 100 * (used[name] - borrowed[name]) / whole, "reserved": 100 * borrowed[name] / whole}
        words = [f"{data[key][name]} {key}" for key in ("used", "guaranteed", "borrowed")]
        yield Bar(name, shares, f"{', '.join(words)}, limit {data['limit'][name]}")


def states_of(placement: Placement, *, is_updated: bool = False) -> list[str]:
    """The one that matters most comes first."""
    if placement.preview is not None:
        return ["short", "preview"] if placement.reason else ["preview"]
    action = _ACTIONS[summary.action(placement) or ("~" if is_updated else "")]
    if not (placement.unplaced or placement.stranded):
        return [action]
    return ["short"] if action == "unchanged" else ["short", action]


def uncut(targets: Sequence[str]) -> str:
    """The whole of a list that a row cuts short."""
    return ", ".join(targets) if len(targets) > summary.MOST_TARGETS else ""


def day_of(moment: date) -> str:
    return f"{moment:%a} {moment.day} {moment:%b %Y}"


class Slot(NamedTuple):
    """One window, on the clock that it was written in."""

    start: datetime
    end: datetime
    zone: str
    size: str

    @property
    def text(self) -> str:
        end = f"{self.end:%H:%M}" if self.end.date() == self.start.date() else f"{day_of(self.end)}, {self.end:%H:%M}"
        return f"{day_of(self.start)}, {self.start:%H:%M} to {end} ({self.zone})"


class Booked(NamedTuple):
    name: str
    mode: str
    state: str
    # Why it is short or at risk.
    trouble: str
    facts: list[tuple[str, str]]
    slots: list[Slot]
    warnings: Sequence[str] = ()


def booked(name: str, mode: str, data: Json, risk: str = "") -> Booked:
    """`data` is as in a plan's JSON, or in a Reservation's status."""
    noun = {"Booking": "seat", "Nodes": "node"}.get(mode, "unit")
    targets = data.get("targets") or data.get("preview") or ()
    slots = [_slot(window, noun) for window in data.get("windows", ())]
    held, short = sum(target["count"] for target in targets), data.get("unplaced", 0) + data.get("stranded", 0)
    counts = [f"{data[word]:,} {word}" for word in ("warm", "claimed") if data.get(word)]
    cost = [
        f"{data[key]:,.2f} {unit}"
        for key, unit in (("idleCost", "for a window"), ("hourlyCost", "an hour"))
        if data.get(key)
    ]
    facts = {
        f"{noun.capitalize()}s": ", ".join(
            [
                f"{held:,} {'held' if data.get('targets') else 'would fit'}",
                *counts,
                *([f"{short:,} short"] if short else []),
            ]
        ),
        "Where": listed([f"{target['name']}: {target['count']:,}" for target in targets], most=summary.MOST_TARGETS),
        "On nodes": f"{ceil(data.get('idleNodes', 0)):,}, of which {data.get('newNodes', 0):,} are new"
        if targets
        else "",
        "Cost if unused": ", ".join(cost) or ("not known" if targets else ""),
        "Warm": f"{format_duration(data.get('leadSeconds', 0))} before each window" if slots else "",
    }
    state = (
        "active"
        if data.get("active")
        else "held ahead"
        if data.get("targets")
        else "not yet held"
        if slots
        else "not active"
    )
    trouble = risk or (str(data.get("reason") or "it lacks room") if short else "")
    shown = [fact for fact in facts.items() if fact[1]]
    return Booked(name, mode, state, trouble, shown, slots, data.get("warnings", ()))


def _slot(window: Json, noun: str) -> Slot:
    start = datetime.fromisoformat(window.get("localStart") or window["start"])
    zone: tzinfo = zone_of(window["timeZone"]) if window.get("timeZone") else start.tzinfo or UTC
    end = datetime.fromisoformat(window["end"]).astimezone(zone)
    return Slot(start, end, window.get("timeZone") or start.tzname() or "UTC", counted(window["count"], noun))


class Day(NamedTuple):
    day: date
    is_today: bool
    entries: list[tuple[Booked, Slot]]


def calendar(reservations: Iterable[Booked], now: int) -> list[Day]:
    """Whole weeks, from that of the first window. A window stands on the day on which it starts."""
    today, by_day = datetime.fromtimestamp(now, UTC).date(), dict[date, list[tuple[Booked, Slot]]]()
    for found, slot in sorted(((r, slot) for r in reservations for slot in r.slots), key=lambda pair: pair[1].start):
        by_day.setdefault(
            slot.start.date() if slot.start.timestamp() > now else max(slot.start.date(), today), []
        ).append((found, slot))
    if not by_day:
        return []
    monday = min(by_day) - timedelta(min(by_day).weekday())
    weeks = min(_MOST_WEEKS, (max(by_day) - monday).days // 7 + 1)
    days = (monday + timedelta(number) for number in range(7 * weeks))
    return [Day(day, day == today, by_day.get(day, [])) for day in days]
