"""The command `moorage snapshot`."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import FieldError, InputError, InvalidFieldsError, MoorageError, Problem
from moorage.model.core.objects import Json, dig

if TYPE_CHECKING:
    from moorage.model.api.node_groups import ObservedGroup

EXAMPLES = (
    "moorage snapshot -f fleet.yaml --out snapshots",
    "kubectl get nodes,pods -A -o json | moorage snapshot --from-dump - --cluster eu-1 --out snapshots",
    "moorage plan -f fleet.yaml -f snapshots -f apps/",
)


def snapshot(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write CLUSTER.json to.")],
    files: flag.OptionalFiles = None,
    kubeconfig: flag.Kubeconfig = None,
    dumps: Annotated[
        list[str] | None,
        typer.Option("--from-dump", metavar="FILE", help="Nodes and pods as kubectl prints them, or -. Repeatable."),
    ] = None,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="The cluster that the dump is of.")] = None,
    now: Annotated[int | None, flag.moment("When the dump was made. Default: its nodes' last heartbeat.")] = None,
) -> None:
    """Record each cluster's nodes and use in a file, to plan from later. It only reads."""
    if bool(dumps) != bool(cluster) or (dumps and files):
        raise typer.BadParameter("give either -f, or --from-dump with --cluster")
    if dumps and cluster:
        _write(out, _from_dumps(dumps, cluster, now, _earlier(out, cluster)))
    else:
        _from_clusters(files or [], kubeconfig, out)


def _earlier(out: Path, cluster: str) -> "Sequence[ObservedGroup]":
    """The Snapshot that is about to be replaced knows the shape of a group that has no nodes now."""
    import msgspec

    from moorage.model.api.node_groups import ObservedGroup
    from moorage.model.core.decoding import decode

    with suppress(OSError, msgspec.DecodeError, FieldError, InvalidFieldsError):
        body = msgspec.json.decode((out / f"{cluster}.json").read_bytes())
        return decode(tuple[ObservedGroup, ...], dig(body, "/spec/nodeGroups") or [])
    return ()


def _from_dumps(dumps: list[str], cluster: str, now: int | None, earlier: "Sequence[ObservedGroup]") -> Json:
    from moorage.sources.dumps import Dumps
    from moorage.sources.files import unreadable
    from moorage.sources.identities import TARGET_NAME
    from moorage.sources.observation import snapshot_of

    if not TARGET_NAME.fullmatch(cluster):
        raise typer.BadParameter("use letters, digits, dashes and dots", param_hint="--cluster")
    read, written = Dumps(), time.time()
    for name in dumps:
        try:
            if name == "-":
                read.add(sys.stdin.buffer, "<stdin>")
                continue
            with Path(name).open("rb") as file:
                read.add(file, name)
            written = min(written, Path(name).stat().st_mtime)
        except OSError as error:
            raise InputError([unreadable(error, name)]) from None
    output.warn(read.check(", ".join(dumps)))
    now = int(read.last_heard or written) if now is None else now
    return snapshot_of(cluster, read.facts, now, earlier=earlier, last_heard=read.last_heard)


def _from_clusters(files: list[str], kubeconfig: Path | None, out: Path) -> None:
    import asyncio

    from moorage._api import load
    from moorage.fleet.observe import contact

    async def run() -> None:
        async with contact.members_of(load(*files), kubeconfig) as members:
            output.warn(contact.contact_notices(members.values()))
            for member in members.values():
                if member.is_current:
                    _write(out, contact.snapshot(member, int(time.time()), _earlier(out, member.name)))
            if silent := [name for name, member in members.items() if not member.is_current]:
                raise MoorageError(f"there is no new snapshot of {', '.join(silent)}. Any earlier one is kept.")

    asyncio.run(run())


def _write(out: Path, body: Json) -> None:
    import msgspec

    from moorage.fleet.files.staging import File, replace_files
    from moorage.report.text import counted

    path, spec = out / f"{body['metadata']['name']}.json", body["spec"]
    try:
        if path.exists() and b'"kind": "Snapshot"' not in path.read_bytes()[:200]:
            raise InputError(
                [Problem(str(path), 0, "", "this file is not a Snapshot", "Move it, or use another folder.")]
            )
        replace_files([File(path, msgspec.json.format(msgspec.json.encode(body), indent=1).decode() + "\n")])
    except OSError as error:
        cause = f"cannot write it: {(error.strerror or '').lower()}"
        raise InputError([Problem(str(path), 0, "", cause, "Check the path and its permissions.")]) from None
    nodes = sum(len(like["names"]) for like in spec["nodes"])
    pods = sum(sum(group.get("nodes", {}).values()) + group.get("pending", 0) for group in spec["pods"])
    output.tell(f"{path}: {counted(nodes, 'node')} and {counted(pods, 'pod')}, at {spec['time']}")
