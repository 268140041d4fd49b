"""Every line of surface.txt is promised. MOORAGE_UPDATE_DOCS=1 adds lines, and never takes one away."""

import asyncio
import dataclasses
import inspect
import os
from pathlib import Path
from unittest.mock import MagicMock

import msgspec
import typer.main

import moorage
import moorage.plugins
from moorage.cli import app
from moorage.console.on_controller import add_view
from moorage.engine.plugins.builtin import BUILT_IN
from moorage.engine.result import plan as results
from moorage.hub.http.server import application
from moorage.hub.metrics import Metrics
from moorage.model.core import annotations
from moorage.model.core.errors import Problem
from moorage.model.core.objects import Ref
from moorage.model.core.warnings import Notice, Warn
from moorage.sources.yaml_reader import read_documents

SURFACE = Path(__file__).with_name("surface.txt")
REACHED_FROM_A_PLAN = (
    *(results.Placement, results.Reserved, results.Window, results.NewNodes, results.Usage, results.Use),
    *(Problem, Ref),
)


def members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = {*fields, *getattr(kind, "_fields", ()), *getattr(kind, "__struct_fields__", ())}
    return sorted(own | {name for name in vars(kind) if not name.startswith("_")})


def parameters(function):
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else number
        yield f"({place}: {parameter.replace(annotation=parameter.empty)})"


def python():
    for module in (moorage, moorage.plugins):
        for name in module.__all__:
            found, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isfunction(found):
                yield from (path + parameter for parameter in parameters(found))
            for member in members(found) if inspect.isclass(found) else ():
                yield f"{path}.{member}"
                if inspect.isfunction(method := getattr(found, member, None)):
                    yield from (f"{path}.{member}{parameter}" for parameter in parameters(method))
    for kind in REACHED_FROM_A_PLAN:
        fields = getattr(kind, "_fields", None) or kind.__struct_fields__
        yield from (f"{kind.__name__}.{field}" for field in fields if field != "orphan")
    yield from (f"Notice.{field}" for field in ("code", "message") if hasattr(Notice, field))


def flags(command, path="moorage"):
    yield path
    for parameter in command.params:
        if not getattr(parameter, "hidden", False):
            choices = list(getattr(parameter.type, "choices", ())) or [""]
            names = parameter.opts if parameter.opts[0].startswith("-") else ["ARGUMENT"]
            yield from (f"{path} {name} {choice}".strip() for name in names for choice in choices)
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{path} {name}") if not inner.hidden else ()


def fields(schema, path):
    yield path
    for value in schema.get("enum", ()):
        yield f"{path} = {value}"
    for name, inner in schema.get("properties", {}).items():
        yield from fields(inner, f"{path}.{name}")
    if "items" in schema:
        yield from fields(schema["items"], f"{path}[]")


async def routes():
    add_view(web_app := application(MagicMock(), MagicMock()), MagicMock(), MagicMock())
    served = web_app.router.routes()
    return [f"{route.method} {route.resource.canonical}" for route in served if route.method != "HEAD"]


def surface(cli):
    yield from (f"python {name}" for name in python())
    yield from (f"command {flag}" for flag in flags(typer.main.get_command(app)))
    yield from (f"route {route}" for route in asyncio.run(routes()))
    yield from (f"metric {metric.name}" for metric in Metrics().registry.collect() if metric.name.startswith("moorage"))
    yield from (f"annotation {name}" for name in annotations.STEERING)
    yield from (f"warning {reason.code}" for reason in Warn)
    for name, plugin in BUILT_IN.items():
        yield from (
            f"plugin {name} {arg}".strip() for arg in ("", *(f.encode_name for f in msgspec.structs.fields(plugin)))
        )
    for definition in read_documents(cli.run("install", "--crds-only", "--print").out):
        spec = definition["spec"]
        yield from (
            f"field {path}" for path in fields(spec["versions"][0]["schema"]["openAPIV3Schema"], spec["names"]["kind"])
        )


def test_the_public_surface_only_grows_and_only_on_purpose(cli):
    today, promised = set(surface(cli)), set(SURFACE.read_text().splitlines())
    if os.environ.get("MOORAGE_UPDATE_DOCS"):
        promised |= today
        SURFACE.write_text("".join(f"{line}\n" for line in sorted(promised)))

    assert promised - today == set(), "these were promised"
    assert today - promised == set(), "these would be promised for good"
