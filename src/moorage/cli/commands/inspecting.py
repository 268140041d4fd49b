"""The commands `moorage get`, `logs` and `events`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.shared import options as flag
from moorage.cli.shared import output
from moorage.model.core.errors import MoorageError, listed
from moorage.report.text import Span

if TYPE_CHECKING:
    from collections.abc import Mapping

    from moorage.kube.client import Client
    from moorage.kube.discovery import Discovery
    from moorage.kube.errors import KubeError
    from moorage.model.core.objects import Json
    from moorage.service.hub_plans import Hub
    from moorage.service.inspecting import Wanted

EXAMPLES = {
    "get": ("moorage get pods -n shop", "moorage get deploy web -n shop -o yaml", "moorage get nodes --cluster eu-1"),
    "logs": ("moorage logs Deployment/web -n shop -f", "moorage logs Job/migrate --cluster eu-1 --tail 20"),
    "events": ("moorage events -n shop", "moorage events Deployment/web -n shop"),
}
CLUSTER = "moorage.dev/cluster"
Namespace = Annotated[
    str | None, typer.Option("-n", "--namespace", metavar="NAME", help="Default: that of the hub's context.")
]
Everywhere = Annotated[bool, typer.Option("-A", "--all-namespaces", help="In every namespace.")]
Only = Annotated[list[str] | None, typer.Option("--cluster", metavar="NAME", help="Only this cluster. Repeatable.")]


class Form(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    NAME = "name"
    JSON = "json"
    YAML = "yaml"


def _wanted(hub: "Hub", given: str, namespace: str | None, *, everywhere: bool = False) -> "Wanted":
    from moorage.service.inspecting import Wanted

    *scope, kind, name = given.split("/") if "/" in given else (given, "")
    if len(scope) > 1 or (everywhere and namespace):
        raise typer.BadParameter("write KIND/NAME, with either -n or -A")
    return Wanted(kind, name, "" if everywhere else "".join(scope) or namespace or hub.access().namespace or "default")


def _finish(failures: "Mapping[str, KubeError]") -> None:
    """What was shown is not all, so a script must not take it for that."""
    causes: dict[str, list[str]] = {}
    for name, error in failures.items():
        causes.setdefault(str(error), []).append(name)
    for cause, names in causes.items():
        output.tell(f"not shown: {listed(names, most=20)}: {cause}", "yellow")
    if failures:
        raise typer.Exit(1)


def _nothing(wanted: "Wanted", what: str, failures: "Mapping[str, KubeError]") -> str:
    place = f" in {wanted.namespace}" if wanted.namespace else ""
    return f"no {what}{place} on any cluster" + (" that answered" if failures else "")


def get(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="As kubectl takes it, or KIND/NAME.")],
    name: Annotated[
        str, typer.Argument(metavar="[NAME]", help="Only the objects of this name.", show_default=False)
    ] = "",
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Annotated[str, typer.Option("-l", "--selector", metavar="LABELS", help="A label selector.")] = "",
    only: Only = None,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    form: Annotated[Form, typer.Option("-o", "--output", help="The form of the result.")] = Form.TABLE,
) -> None:
    """List objects across a hub's clusters, with your own rights on each."""
    import asyncio

    from moorage.report.terminal import table_lines
    from moorage.service import inspecting
    from moorage.service.hub_plans import Hub
    from moorage.service.members import ask_members

    hub = Hub(kubeconfig, context, fleet)
    wanted = _wanted(hub, kind, namespace, everywhere=everywhere)
    if bool(name) + bool(wanted.name) + bool(selector) > 1:
        raise typer.BadParameter("give one name, or a selector")
    wanted, is_table = wanted._replace(name=name or wanted.name, selector=selector), form in (Form.TABLE, Form.WIDE)

    async def ask(cluster: str, client: "Client", served: "Discovery") -> "list[Json]":
        if is_table:
            return [
                {"CLUSTER": cluster} | row
                for row in await inspecting.rows_of(client, served, wanted, is_wide=form is Form.WIDE)
            ]
        bodies = await inspecting.objects_of(client, served, wanted)
        for body in bodies:
            body["metadata"].setdefault("annotations", {})[CLUSTER] = cluster
        return bodies

    found, failures = asyncio.run(ask_members(hub, wanted.namespace, only or (), ask))
    items = [item for some in found.values() for item in some]
    if form in (Form.JSON, Form.YAML):
        output.show_data({"apiVersion": "v1", "kind": "List", "items": items}, as_yaml=form is Form.YAML)
    elif form is Form.NAME:
        output.show(
            [Span(f"{b['metadata']['annotations'][CLUSTER]} {b['kind'].lower()}/{b['metadata']['name']}")]
            for b in items
        )
    elif items:
        header = list(dict.fromkeys(title for row in items for title in row))
        output.show(table_lines([header, *([row.get(title, "") for title in header] for row in items)], indent=0))
    if found and not items:
        output.tell(f"There is {_nothing(wanted, f'{wanted.kind} {wanted.name}'.strip(), failures)}.")
    _finish(failures)
    if wanted.name and not items:
        raise typer.Exit(1)


def logs(
    workload: Annotated[str, typer.Argument(metavar="KIND/NAME", help="A workload, a Service or a pod.")],
    namespace: Namespace = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Go on as these pods write more.")] = False,
    container: Annotated[
        str, typer.Option("-c", "--container", metavar="NAME", help="Default: the pod's own default.")
    ] = "",
    previous: Annotated[
        bool, typer.Option("-p", "--previous", help="Of the container before its last restart.")
    ] = False,
    tail: Annotated[int | None, typer.Option(metavar="N", min=0, help="Only each pod's last lines.")] = None,
    since: Annotated[int | None, flag.duration("Only the lines of this last while.")] = None,
    only: Only = None,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
) -> None:
    """Print the logs of a workload's pods on all of a hub's clusters, each line after its cluster and pod."""
    import asyncio

    from moorage.kube.errors import KubeError
    from moorage.service import inspecting
    from moorage.service.hub_plans import Hub
    from moorage.service.members import ask_members

    hub, unread = Hub(kubeconfig, context, fleet), list[str]()
    wanted = _wanted(hub, workload if "/" in workload else f"pod/{workload}", namespace)
    options = inspecting.LogOptions(container, follow, previous, tail, since)

    def failed(name: str, error: KubeError) -> None:
        unread.append(name)
        output.tell(f"not shown: {name}: {error}", "yellow")

    async def ask(cluster: str, client: "Client", served: "Discovery") -> int:
        def heard(pod: str, line: str) -> None:
            output.show([[Span(f"[{cluster}/{pod}] ", "cyan"), Span(line.removesuffix("\r").expandtabs())]])

        return await inspecting.stream_logs(
            client, served, wanted, options, heard, lambda pod, error: failed(f"{cluster}/{pod}", error)
        )

    found, _ = asyncio.run(ask_members(hub, wanted.namespace, only or (), ask, failed))
    if unread:
        raise typer.Exit(1)
    if not any(found.values()):
        raise MoorageError(f"there is {_nothing(wanted, f'pod of {workload}', {})}")


def events(
    workload: Annotated[
        str, typer.Argument(metavar="[KIND/NAME]", help="Only this object and its pods.", show_default=False)
    ] = "",
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    only: Only = None,
    context: flag.Context = None,
    kubeconfig: flag.Kubeconfig = None,
    fleet: flag.HubFleet = "default",
    form: flag.PlainOutput = flag.PlainFormat.TABLE,
) -> None:
    """List the events on a hub and on its clusters, the latest last."""
    import asyncio
    import time

    from moorage.kube.client import Client
    from moorage.kube.discovery import discover
    from moorage.kube.errors import KubeError, NotServedError
    from moorage.model.core.objects import dig
    from moorage.model.core.units import format_duration, parse_time
    from moorage.report.terminal import table_lines
    from moorage.service import inspecting
    from moorage.service.hub_plans import Hub
    from moorage.service.members import Answers, ask_members

    if workload and "/" not in workload:
        raise typer.BadParameter("write it like Deployment/web", param_hint="KIND/NAME")
    hub = Hub(kubeconfig, context, fleet)
    wanted = _wanted(hub, workload, namespace, everywhere=everywhere)

    async def read() -> "Answers[list[Json]]":
        answers = await ask_members(
            hub, wanted.namespace, only or (), lambda _, c, served: inspecting.events_of(c, served, wanted)
        )
        try:
            async with Client.to(hub.access()) as client:
                answers.found["(hub)"] = (
                    [] if only else await inspecting.events_of(client, await discover(client.transport), wanted)
                )
        except NotServedError:
            pass  # Its kind may be known only inside a bundle.
        except KubeError as error:
            answers.failures["(hub)"] = error
        return answers

    found, failures = asyncio.run(read())
    ordered = sorted(
        ((name, event) for name, some in found.items() for event in some),
        key=lambda pair: inspecting.last_seen(pair[1]),
    )
    if form is not flag.PlainFormat.TABLE:
        items = [
            event | {"metadata": event["metadata"] | {"managedFields": None, "annotations": {CLUSTER: name}}}
            for name, event in ordered
        ]
        output.show_data({"apiVersion": "v1", "kind": "List", "items": items}, as_yaml=form is flag.PlainFormat.YAML)
    elif ordered:
        rows = [
            [
                name,
                format_duration(max(0, int(time.time()) - parse_time(inspecting.last_seen(event)))),
                *(str(event.get(key) or "") for key in ("type", "reason")),
                "/".join(
                    filter(
                        None,
                        (
                            event["metadata"]["namespace"] if everywhere else "",
                            *(dig(event, f"/involvedObject/{key}") for key in ("kind", "name")),
                        ),
                    )
                ),
                str(event.get("message") or "").strip(),
            ]
            for name, event in ordered
        ]
        output.show(table_lines([["CLUSTER", "LAST SEEN", "TYPE", "REASON", "OBJECT", "MESSAGE"], *rows], indent=0))
    else:
        output.tell(f"There is {_nothing(wanted, 'event', failures)}.")
    _finish(failures)
