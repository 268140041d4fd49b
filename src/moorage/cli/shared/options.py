"""The flags that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, BadParameter, Option

from moorage.model.core.errors import FieldError, suggest

GATES = ("new-shortfall", "removal", "move", "preemption", "change")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"
    HTML = "html"


class PlainFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"


def _fleet(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"(?!true$)[a-z0-9](?:[a-z0-9-]{0,38}[a-z0-9])?", name):
        raise BadParameter("use at most 40 lower-case letters, digits and dashes")
    return name


def moment(meaning: str) -> Any:
    return Option(metavar="TIME", parser=_time, help=meaning)


def _time(text: str) -> int:
    from moorage.model.core.units import parse_time

    try:
        return int(parse_time(text))
    except FieldError as fault:
        raise BadParameter(f"{fault.cause}. {fault.remedy}") from None


def _duration(text: str) -> int:
    from moorage.model.core.units import parse_duration

    try:
        return int(parse_duration(text))
    except FieldError as fault:
        raise BadParameter(f"{fault.cause}. {fault.remedy}") from None


def duration(meaning: str) -> Any:
    return Option(metavar="DURATION", parser=_duration, help=meaning)


def seconds(default: str) -> int:
    """A default for a `duration`. It stays text, which --help shows and the parser then reads."""
    return cast(int, default)


def _gates(given: list[str] | None) -> list[str]:
    gates = [gate.strip() for entry in given or () for gate in entry.split(",")]
    for gate in gates:
        if gate not in GATES:
            raise BadParameter(f'"{gate}" is not a condition. {suggest(gate, GATES)}')
    return gates


_FILES = Option(
    "-f",
    "--filename",
    metavar="PATH",
    help="A file, a folder, or - for standard input. NAMESPACE=PATH gives its objects a default namespace. Repeatable.",
)
Files = Annotated[list[str], _FILES]
OptionalFiles = Annotated[list[str] | None, _FILES]
Namespace = Annotated[str, Option("-n", "--namespace", metavar="NAME", help="The namespace of objects that name none.")]
Against = Annotated[Path | None, Option(metavar="DIR", help="Start from this rendered folder, and compare with it.")]
Now = Annotated[int | None, moment("Plan as if it were this time: 2027-03-01T12:00:00Z.")]
Prune = Annotated[bool, Option("--prune", help="Remove what was placed but is no longer among the inputs or selected.")]
Rebalance = Annotated[bool, Option("--rebalance", help="Divide placed replicas anew, moving them where needed.")]
MaxMoves = Annotated[int | None, Option(metavar="N", min=0, help="The most replicas that --rebalance may move.")]
Drain = Annotated[list[str] | None, Option(metavar="TARGET", help="Move everything off this target. Repeatable.")]
Delete = Annotated[
    list[str] | None,
    Option(metavar="KIND/NAME", help="Let this Namespace, CRD, volume or claim be deleted where it is no longer sent."),
]
FailOn = Annotated[
    list[str] | None,
    Option(
        metavar="LIST", callback=_gates, help=f"Exit with 4 on any of these, and on nothing else: {', '.join(GATES)}."
    ),
]
Output = Annotated[Format, Option("-o", "--output", help="The form of the result.")]
PlainOutput = Annotated[PlainFormat, Option("-o", "--output", help="The form of the result.")]
Workload = Annotated[str, Argument(metavar="KIND/NAME", help="The workload. NAMESPACE/KIND/NAME tells twins apart.")]
WithSecrets = Annotated[bool, Option("--with-secrets", help="Include Secrets, in the clear.")]
GrowOnly = Annotated[bool, Option("--grow-only", help="Add, but take nothing away: the first half of a move.")]
Live = Annotated[bool, Option("--live", help="Read the clusters first. Nothing is written to them.")]
Kubeconfig = Annotated[Path | None, Option(metavar="FILE", help="In place of KUBECONFIG and ~/.kube/config.")]
State = Annotated[Path, Option(metavar="FILE", help="Where apply keeps its records.")]
STATE = Path(".moorage-state.json")
Fleet = Annotated[
    str | None,
    Option(metavar="NAME", callback=_fleet, help="The label of this fleet's objects. Default: random, and kept."),
]
Adopt = Annotated[bool, Option("--adopt", help="Take over objects that exist and are not this fleet's.")]
Context = Annotated[str | None, Option(metavar="HUB", help="The kubeconfig's context. Default: the current one.")]
HubFleet = Annotated[str, Option("--fleet", metavar="NAME", callback=_fleet, help="Which of the hub's fleets.")]
Listen = Annotated[str, Option(metavar="HOST:PORT", help="Where to serve HTTP.")]
TlsCert = Annotated[Path | None, Option(metavar="FILE", help="Serve over TLS, with this certificate.")]
TlsKey = Annotated[Path | None, Option(metavar="FILE", help="The certificate's key.")]
OnHub = Annotated[
    bool, Option("--hub", help="Start from the hub's objects, which -f adds to or replaces. --context implies it.")
]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
LogLevel = Annotated[Level, Option(help="How much to log.")]
