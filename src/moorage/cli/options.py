"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from moorage.model.errors import FieldError, suggest

GATES = ("new-shortfall", "removal", "move", "change")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    MARKDOWN = "markdown"


def _time(text: str) -> int:
    from moorage.model.units import parse_time

    try:
        return parse_time(text)
    except FieldError as fault:
        raise BadParameter(f"{fault.cause}. {fault.remedy}") from None


def _gates(given: list[str] | None) -> list[str]:
    gates = [gate.strip() for entry in given or () for gate in entry.split(",")]
    for gate in gates:
        if gate not in GATES:
            raise BadParameter(f'"{gate}" is not a condition. {suggest(gate, GATES)}')
    return gates


Files = Annotated[
    list[str],
    Option(
        "-f",
        "--filename",
        metavar="PATH",
        help="A file, a folder, - for standard input, or NAMESPACE=PATH. Repeatable.",
    ),
]
Namespace = Annotated[str, Option("-n", "--namespace", metavar="NAME", help="The namespace of objects that name none.")]
Against = Annotated[Path | None, Option(metavar="DIR", help="Start from this rendered folder, and compare with it.")]
Now = Annotated[
    int | None, Option(metavar="TIME", parser=_time, help="Plan as if it were this time: 2027-03-01T12:00:00Z.")
]
Prune = Annotated[bool, Option("--prune", help="Remove what was placed but is no longer among the inputs or selected.")]
Rebalance = Annotated[bool, Option("--rebalance", help="Divide placed replicas anew, moving them where needed.")]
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
WithSecrets = Annotated[bool, Option("--with-secrets", help="Include Secrets, in the clear.")]
GrowOnly = Annotated[bool, Option("--grow-only", help="Add, but take nothing away: the first commit of a safe move.")]
