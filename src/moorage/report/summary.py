"""What every format says of a plan, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from moorage.engine.result.plan import (
    Change,
    Difference,
    Explanation,
    NewNodes,
    NodeGroupState,
    Placement,
    Plan,
    Reserved,
    Usage,
    Use,
    Wave,
    is_move,
)
from moorage.model.api.reservations import DEFAULT_LEAD
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref
from moorage.model.core.units import approximate_amount, format_duration, format_time
from moorage.model.core.warnings import Notice
from moorage.model.pods.shapes import SLOTS
from moorage.report.text import counted

SIGNS = {"create": "+", "update": "~", "delete": "-"}
_STATE_NOTES = {
    "DryRun": "dry run",
    "Held": "on hold",
    "Reserved": "reserved",
    "Orphaned": "orphaned",
    "Removed": "removed",
}
MOST_TARGETS = 12
_MOST_NODE_GROUPS = 20
_RECENT_SECONDS = 900
_MOST_FIELDS = 20
_MOST_OF_A_CODE = 8


class Report(NamedTuple):
    plan: Plan
    changes: Sequence[Change]
    warnings: Sequence[Notice]
    now: int = 0
    explanations: Mapping[Ref, Explanation] = {}
    # Where each workload's policy lets it go, in words. A page shows this for want of an explanation.
    allowances: Mapping[Ref, str] = {}
    waves: Mapping[Ref, Sequence[Wave]] = {}
    # What it was made from, in words.
    source: str = ""


class Row(NamedTuple):
    """A workload's sign is + new, ~ changed, - removed, ! short of room, ? a preview, or blank."""

    sign: str
    workload: str
    targets: str
    note: str
    reason: str


def rows(report: Report) -> list[Row]:
    updated = {change.object for change in report.changes} | report.waves.keys()
    return [row_of(placement, updated=placement.workload in updated) for placement in report.plan.placements]


def row_of(placement: Placement, *, updated: bool = False) -> Row:
    notes = [_STATE_NOTES[placement.state]] if placement.state in _STATE_NOTES else []
    notes += [f"{count} {word}" for word in ("unplaced", "stranded") if (count := getattr(placement, word))]
    if placement.queue:
        notes.append(f"number {placement.queue.position} in its queue")
    if placement.retiring:
        notes.append("retiring " + listed([f"{name}: {count}" for name, count in placement.retiring.items()]))
    sign = (
        "?" if placement.preview is not None else "!" if placement.unplaced or placement.stranded else action(placement)
    )
    shares = shares_of(placement)
    if len(shares) > MOST_TARGETS:
        shares.sort(key=lambda share: "→" not in share)
    where = listed(shares, most=MOST_TARGETS) or "nowhere"
    return Row(sign or "~" * updated, str(placement.workload), where, ", ".join(notes), placement.reason)


def shares_of(placement: Placement) -> list[str]:
    before, after = placement.previous, placement.targets if placement.preview is None else placement.preview
    return [
        f"{name}: {after[name]}" if not before or before.get(name) == after.get(name)
        else f"{name}: {before.get(name, 0)} → {after.get(name, 0)}"
        for name in {**before, **after}
    ]  # fmt: skip


def action(placement: Placement) -> str:
    if placement.state == "Removed":
        return "-"
    return "" if placement.targets == placement.previous else "~" if placement.previous else "+"


def rollouts(report: Report) -> Iterator[tuple[str, list[str]]]:
    """The workloads that have the same waves, and a line for each wave. A change that takes one step is left out."""
    alike: dict[tuple[Wave, ...], list[str]] = {}
    for ref, waves in report.waves.items():
        if len(waves) > 1 or any(wave.needs_approval for wave in waves):
            alike.setdefault(tuple(waves), []).append(str(ref))
    for waves, names in alike.items():
        yield listed(names), [f"{number}. {_wave(wave)}" for number, wave in enumerate(waves, 1)]


def _wave(wave: Wave) -> str:
    notes = ", ".join(filter(None, (wave.stage.strip("()"), "after an approval" if wave.needs_approval else "")))
    return listed(list(wave.clusters), most=MOST_TARGETS) + (f"  ({notes})" if notes else "")


def moves(placement: Placement) -> bool:
    return is_move(placement.previous, placement.targets)


def reservation_row(reserved: Reserved) -> tuple[Row, list[str]]:
    """With lines on its cost and its next windows."""
    state = "held ahead" if reserved.targets else "checked, not yet held" if reserved.preview else "not active"
    notes = [reserved.mode, "active" if reserved.active else state]
    if reserved.active and reserved.warm is not None:
        notes.append(f"{reserved.warm} warm")
    notes += [f"{count} {word}" for word in ("claimed", "unplaced", "stranded") if (count := getattr(reserved, word))]
    targets = reserved.targets or reserved.preview
    where = listed([f"{name}: {count}" for name, count in targets.items()], most=MOST_TARGETS) or "nowhere"
    sign = "!" if reserved.unplaced or reserved.stranded else ""
    details = [f"{counted(reserved.new_nodes, 'new node')}; {_idle_cost(reserved)}"] if targets else []
    details += [
        f"{format_time(w.start, w.offset)} for {format_duration(w.end - w.start)}: {w.units}"
        for w in reserved.windows[:3]
    ]
    if reserved.windows and reserved.lead != DEFAULT_LEAD:
        details.append(f"warms {format_duration(reserved.lead)} ahead")
    return Row(sign, reserved.reservation.path, where, ", ".join(notes), reserved.reason), details


def _idle_cost(reserved: Reserved) -> str:
    if reserved.idle_node_hours is not None:
        hours = f"unclaimed, {reserved.idle_node_hours:,g} idle node-hours"
        return f"{hours} for {reserved.idle_cost:,.2f}" if reserved.idle_cost else hours
    nodes = f"{reserved.idle_nodes:g} idle nodes"
    return f"{nodes}, {reserved.hourly_cost:,.2f} an hour" if reserved.hourly_cost else nodes


def usage_table(usages: Sequence[Usage]) -> list[list[str]]:
    """A header and a row for each target. They must all be clusters, or all shards."""
    resources = [SLOTS] if usages[0].is_shard else _worth_showing(usages)
    table = [["SHARD", "SLOTS"] if usages[0].is_shard else ["CLUSTER", "NODES", *map(str.upper, resources)]]
    for usage in usages:
        nodes = _from_to(str(usage.nodes_before), str(usage.nodes_after))
        nodes += f" (max {usage.max_nodes})" if usage.max_nodes > usage.nodes_before else ""
        cells = [_use(name, usage.before.get(name), usage.after.get(name)) for name in resources]
        table.append([usage.target, *([nodes] if not usage.is_shard else []), *cells])
    ages = [age_of(usage) for usage in usages]
    costs, notes = [cost_of([usage]) for usage in usages], [usage.note for usage in usages]
    for title, cells in (("COST/HOUR", costs), ("OBSERVED", ages), ("NOTE", notes)):
        if any(cells):
            table = [[*row, cell] for row, cell in zip(table, [title, *cells], strict=True)]
    return table


def cost_of(usages: Sequence[Usage], unit: str = "") -> str:
    """For an hour, before and after. Empty if no node has a price."""
    if all(usage.cost_after is None for usage in usages):
        return ""
    before, after = sum(u.cost_before or 0 for u in usages), sum(u.cost_after or 0 for u in usages)
    unpriced = sum(usage.unpriced for usage in usages if not usage.is_shard)
    rest = f", and {counted(unpriced, 'node')} without a price" if unpriced else ""
    return _from_to(f"{before:,.2f}", f"{after:,.2f}") + unit + rest


def fleet_cost(usages: Sequence[Usage]) -> str:
    """Empty if it would only repeat one cluster's."""
    is_a_sum = sum(usage.cost_after is not None for usage in usages) > 1
    return f"In all: {cost_of(usages, ' an hour')}" if is_a_sum else ""


def node_group_table(report: Report) -> list[list[str]]:
    """A header and a row for each observed group with a ceiling. In a large fleet, only for those that matter."""
    states, growing = report.plan.node_groups, {(new.cluster, new.group) for new in report.plan.new_nodes}
    if len(states) > _MOST_NODE_GROUPS:
        states = tuple(s for s in states if s.paused or (s.cluster, s.name) in growing)[:_MOST_NODE_GROUPS]
    rows = [
        [
            f"{state.cluster}/{state.name}",
            _ceiling(state),
            state.source + _reported(state, report.now),
            listed([_size(size) for size in state.sizes], most=2) or "not known",
            _start_time(state),
            state.paused,
        ]
        for state in states
    ]
    header = ["NODE GROUP", "NODES", "CEILING FROM", "NEW NODES", "READY IN", "NOT GROWING"]
    shown = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return [[row[column] for column in shown] for row in (header, *rows)] if rows else []


def _ceiling(state: NodeGroupState) -> str:
    nodes = f"{state.nodes}" if state.max_nodes is None else f"{state.nodes} of {state.max_nodes}"
    left = [f"{approximate_amount(name, amount)} {name}" for name, amount in state.remaining.items()]
    return f"{nodes}, {listed(left)} left" if left else nodes


def _reported(state: NodeGroupState, now: int) -> str:
    age = now - (state.reported or now)
    return f", {format_duration(age)} ago" if age > _RECENT_SECONDS else ""


def _size(size: Mapping[str, int]) -> str:
    devices = [f"{amount} {name}" for name, amount in size.items() if "/" in name]
    cpu, memory = (approximate_amount(name, size.get(name, 0)) for name in ("cpu", "memory"))
    return " + ".join([f"{cpu} cpu", memory, *devices])


def _start_time(state: NodeGroupState) -> str:
    times = (("node", state.node_seconds), ("images", state.pull_seconds))
    return ", ".join(f"{what} {format_duration(seconds)}" for what, seconds in times if seconds is not None)


def age_of(usage: Usage) -> str:
    return "" if usage.age is None else f"{format_duration(usage.age)} ago" if usage.age >= 60 else "just now"


def _worth_showing(usages: Sequence[Usage]) -> list[str]:
    """Real nodes offer much that nothing asks for."""
    uses = [(name, use) for usage in usages for name, use in usage.after.items()]
    return list(
        dict.fromkeys(name for name, use in uses if name in ("cpu", "memory", "pods") or "/" in name or use.used)
    )


def _from_to(before: str, after: str) -> str:
    return after if before == after else f"{before} → {after}"


def _use(resource: str, before: Use | None, after: Use | None) -> str:
    if before is None or after is None or not (before.capacity or after.capacity):
        return "-"
    if resource in (SLOTS, "pods") or "/" in resource:
        reserved = f" (+{after.reserved} reserved)" if after.reserved and resource != "pods" else ""
        return f"{_from_to(str(before.used), str(after.used))} of {after.capacity}{reserved}"
    reserved = f" (+{_percent(Use(after.reserved, after.capacity))} reserved)" if after.reserved else ""
    return f"{_from_to(_percent(before), _percent(after))} of {approximate_amount(resource, after.capacity)}{reserved}"


def _percent(use: Use) -> str:
    share = use.used * 100 / use.capacity if use.capacity else 0
    return "<1%" if 0 < share < 1 else "99%" if 99 < share < 100 else f"{share:.0f}%"


def new_nodes(added: Sequence[NewNodes]) -> list[str]:
    return [
        f"{entry.cluster}: {entry.nodes} in {entry.group}"
        + (f", {entry.hourly_cost:,.2f} an hour" if entry.hourly_cost else "")
        for entry in added
    ]


def object_changes(report: Report) -> Iterator[tuple[str, str, str]]:
    return ((sign, name, listed(targets, most=MOST_TARGETS)) for sign, name, targets in changed_objects(report))


def changed_objects(report: Report) -> Iterator[tuple[str, str, list[str]]]:
    """The sign, the object and its targets. A workload is left out where its own row tells the change."""
    told = {placement.workload for placement in report.plan.placements if action(placement)}
    grouped: dict[tuple[str, str], list[str]] = {}
    for change in report.changes:
        if change.object not in told:
            grouped.setdefault((SIGNS[change.action], str(change.object)), []).append(change.target)
    for (sign, name), targets in sorted(grouped.items(), key=lambda item: ("-~+".index(item[0][0]), item[0][1])):
        yield sign, name, targets


def differences(report: Report) -> Iterator[tuple[str, list[str]]]:
    """Each changed object with the targets on which it changes alike, and a line for each field."""
    grouped: dict[tuple[str, tuple[Difference, ...]], list[str]] = {}
    told = {placement.workload for placement in report.plan.placements if action(placement)}
    for change in (change for change in report.changes if change.fields or change.adopts):
        fields = tuple(f for f in change.fields if not (change.object in told and f.path == "spec.replicas"))
        if fields or change.adopts:
            grouped.setdefault((f"{change.object}{', adopted' * change.adopts}", fields), []).append(change.target)
    for (name, fields), targets in sorted(grouped.items(), key=lambda item: item[0][0]):
        lines = [
            f"+ {path}: {new}" if old is None else f"- {path}: {old}" if new is None else f"~ {path}: {old} → {new}"
            for path, old, new in fields[:_MOST_FIELDS]
        ]
        more = [f"and {len(fields) - _MOST_FIELDS} more; -o json lists them"] if len(fields) > _MOST_FIELDS else []
        yield f"{name} on {listed(targets, most=MOST_TARGETS)}", lines + more


def total(report: Report) -> str:
    placements, updated = report.plan.placements, {change.object for change in report.changes}
    signs = Counter(action(placement) or ("~" if placement.workload in updated else "") for placement in placements)
    actions = Counter(change.action for change in report.changes)
    words = f"Plan: {signs['+']} to place, {signs['~']} to change, {signs['-']} to remove."
    words += f" Objects: {actions['create']} to create, {actions['update']} to update, {actions['delete']} to delete."
    if not report.changes and signs.keys() <= {""}:
        words = "No changes."
    short = {word: sum(getattr(placement, word) for placement in placements) for word in ("unplaced", "stranded")}
    units = sum(reserved.unplaced + reserved.stranded for reserved in report.plan.reservations)
    lacks = [f"{counted(count, 'replica')} {word}." for word, count in short.items() if count]
    return " ".join([words, *lacks, *([f"{counted(units, 'reserved unit')} short."] if units else [])])


class MoreWarnings(NamedTuple):
    code: str
    message: str


def shown_warnings(warnings: Sequence[Notice]) -> Iterator[Notice | MoreWarnings]:
    """People get the first few of each code. Programs get all."""
    seen, totals = Counter[str](), Counter(warning.code for warning in warnings)
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MOST_OF_A_CODE:
            yield warning
        elif seen[warning.code] == _MOST_OF_A_CODE + 1:
            yield MoreWarnings(warning.code, f"and {totals[warning.code] - _MOST_OF_A_CODE} more; -o json lists them")
