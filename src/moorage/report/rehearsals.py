"""A drill and a fitting, as tables for people and as data."""

from collections.abc import Iterator, Sequence

from moorage.engine.rehearsing.drill import DrillResult, Shortfall
from moorage.engine.rehearsing.fitting import Fitting, Room
from moorage.engine.result.plan import Plan
from moorage.model.core.errors import listed
from moorage.model.core.objects import Json, natural
from moorage.report import summary
from moorage.report.data import FORMAT, new_nodes_data
from moorage.report.markdown import code, table
from moorage.report.terminal import table_lines
from moorage.report.text import Line, Span, counted

_MOST_OF_A_KIND = 10
_SHORT_ALREADY = "The fleet is short before any loss: `moorage plan` shows where."


def _kinds(outcome: DrillResult) -> dict[str, Sequence[Shortfall]]:
    return {"homeless": outcome.homeless, "stranded": outcome.stranded, "short": outcome.reservations}


def drill_table(outcomes: Sequence[DrillResult]) -> list[list[str]]:
    rows = [["LOSS", "DISPLACED", "HOMELESS", "STRANDED", "UNITS SHORT", "NEW NODES", "SURVIVABLE"]]
    for outcome in outcomes:
        short = (sum(found.amount for found in kind) for kind in _kinds(outcome).values())
        figures = (outcome.displaced, *short, sum(new.nodes for new in outcome.new_nodes))
        rows.append([outcome.name, *map(str, figures), "yes" if outcome.is_survivable else "no"])
    return rows


def drill_details(outcome: DrillResult) -> list[str]:
    return [*drill_shortfalls(outcome, _MOST_OF_A_KIND), *drill_remedies(outcome)]


def drill_shortfalls(outcome: DrillResult, most: int) -> Iterator[str]:
    for word, kind in _kinds(outcome).items():
        yield from (f"{found.subject}: {found.amount} {word}; {found.reason}" for found in kind[:most])
        if len(kind) > most:
            yield f"and {len(kind) - most} more; -o json lists them"


def drill_remedies(outcome: DrillResult) -> Iterator[str]:
    for cluster, group, nodes, cost in outcome.remedy:
        price = f", {cost:,.2f} an hour" if cost else ""
        yield f"To make room, allow {counted(nodes, 'more node')} in group {group} of {cluster}{price}"


def drill_total(outcomes: Sequence[DrillResult], plan: Plan) -> str:
    survived = sum(outcome.is_survivable for outcome in outcomes)
    return f"Survivable: {survived} of {len(outcomes)}." + (f" {_SHORT_ALREADY}" if not plan.fits else "")


def drill_lines(outcomes: Sequence[DrillResult], plan: Plan) -> Iterator[Line]:
    yield from table_lines(drill_table(outcomes), indent=0)
    for outcome in (outcome for outcome in outcomes if not outcome.is_survivable):
        yield from ([], [Span(f"Without {outcome.name}", "bold red")])
        yield from ([Span(f"  {line}")] for line in drill_details(outcome))
    yield from ([], [Span(drill_total(outcomes, plan), "bold")])


def drill_markdown(outcomes: Sequence[DrillResult], plan: Plan) -> str:
    header, *rows = drill_table(sorted(outcomes, key=lambda outcome: outcome.is_survivable))
    details = [[code(outcome.name), code(line)] for outcome in outcomes for line in drill_details(outcome)]
    lines = ["### Moorage drill", "", f"**{drill_total(outcomes, plan)}**", ""]
    lines += table([title.capitalize() for title in header], [[code(name), *rest] for name, *rest in rows])
    lines += table(["Without", ""], details)
    return "\n".join(lines).rstrip() + "\n"


def drill_data(outcomes: Sequence[DrillResult], plan: Plan) -> Json:
    def listing(kind: Sequence[Shortfall]) -> list[Json]:
        return [
            {
                "group": ref.group,
                "kind": ref.kind,
                "namespace": ref.namespace,
                "name": ref.name,
                "count": count,
                "reason": reason,
            }
            for ref, count, reason in kind
        ]

    losses = [
        {
            "name": outcome.name,
            "survivable": outcome.is_survivable,
            "lost": list(outcome.lost),
            "degraded": list(outcome.degraded),
            "displaced": outcome.displaced,
            "homeless": listing(outcome.homeless),
            "stranded": listing(outcome.stranded),
            "reservations": listing(outcome.reservations),
            "newNodes": new_nodes_data(outcome.new_nodes),
            "remedy": new_nodes_data(outcome.remedy),
        }
        for outcome in outcomes
    ]
    return {"format": FORMAT, "fitsBefore": plan.fits, "losses": losses}


def fitting_lines(fitting: Fitting) -> Iterator[Line]:
    yield [Span(str(fitting.workload), "bold")]
    company = f", each with {listed([str(ref) for ref in fitting.together])}" if fitting.together else ""
    for noun, room, more in (("replica", fitting.replicas, ""), ("instance", fitting.instances, company)):
        if room:
            yield []
            at_least = "at least " if room.is_cut else ""
            yield [Span(f"Room for {at_least}{counted(room.amount, f'more {noun}')}{more}", "bold")]
            rows = [[name, str(room.targets.get(name, 0)), room.limits.get(name, "")] for name in _named(room)]
            yield from table_lines([["TARGET", "MORE REPLICAS", "NO MORE, BECAUSE"], *rows], indent=2) if rows else ()
            yield from ([Span(f"  + new nodes on {entry}", "green")] for entry in summary.new_nodes(room.new_nodes))


def _named(room: Room) -> list[str]:
    return sorted({**room.targets, **room.limits}, key=natural)


def fitting_data(fitting: Fitting) -> Json:
    def shown(room: Room) -> Json:
        targets = [
            {"name": n, "replicas": room.targets.get(n, 0), "limit": room.limits.get(n, "")} for n in _named(room)
        ]
        return {
            "count": room.amount,
            "atLeast": room.is_cut,
            "targets": targets,
            "newNodes": new_nodes_data(room.new_nodes),
        }

    ref = fitting.workload
    return {
        "format": FORMAT,
        "workload": {"group": ref.group, "kind": ref.kind, "namespace": ref.namespace, "name": ref.name},
        "replicas": fitting.replicas and shown(fitting.replicas),
        "instances": shown(fitting.instances),
    }
