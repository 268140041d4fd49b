"""The manual's references of commands, fields and warnings are made from the code. `make reference` rewrites them."""

import os
import re
from pathlib import Path

import pytest
from msgspec import inspect
from typer.main import get_command

from moorage.cli import app
from moorage.hub.kinds import OWN_KINDS
from moorage.install.descriptions import describe
from moorage.model.core.units import Duration, Quantity, format_duration
from moorage.model.core.warnings import ADVICE

REFERENCE = Path(__file__).parent.parent / "docs/reference"
SCALARS = {
    inspect.StrType: "text",
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
}


def table(head, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", "\\|").replace("<", "&lt;") for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])


def leaves(command, path):
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, f"{path} {name}")
    if not hasattr(command, "commands"):
        yield path, command


def flag_row(param):
    choices = getattr(param.type, "choices", None)
    value = "" if getattr(param, "is_flag", False) else param.metavar or (choices and "CHOICE") or ""
    names = [name for name in (*param.opts, *param.secondary_opts) if name.startswith("-")]
    meaning = f"{param.help} One of: {', '.join(choices)}." if choices else param.help or ""
    default = getattr(param.default, "value", param.default)
    shown = "required" if param.required else "" if default in (None, False, "", (), []) else f"`{default}`"
    return [f"`{' '.join([', '.join(names), value]).strip() or param.name.upper()}`", shown, meaning]


def commands_page():
    parts = [
        "# Commands",
        "`moorage COMMAND --help` prints the same. See also [the exit status](plans.md#exit-status).",
    ]
    for path, command in leaves(get_command(app), "moorage"):
        parts += [f"## {path}", " ".join(command.help.split())]
        if examples := re.findall(r"^  (.+)$", command.epilog or "", re.MULTILINE):
            parts.append("\n".join(["```sh", *examples, "```"]))
        if rows := [flag_row(param) for param in command.params if not getattr(param, "hidden", False)]:
            parts.append(table(["Argument", "Default", "Meaning"], rows))
    return parts


def form_of(described):
    """Its name in words, and the object inside it with the steps that lead there."""
    match described:
        case inspect.Metadata():
            return form_of(described.type)
        case inspect.UnionType():
            forms = [form_of(member) for member in described.types if not isinstance(member, inspect.NoneType)]
            return " or ".join(name for name, _ in forms), next((inner for _, inner in forms if inner), None)
        case inspect.StructType():
            return "object", ("", described)
        case inspect.VarTupleType():
            name, inner = form_of(described.item_type)
            return "list" if inner else f"list of {name}", inner and (f"[]{inner[0]}", inner[1])
        case inspect.DictType():
            _, inner = form_of(described.value_type)
            return "map", inner and (f".NAME{inner[0]}", inner[1])
        case inspect.LiteralType():
            return ", ".join(f"`{value}`" for value in described.values if value != ""), None
        case inspect.CustomType():
            return {Quantity: "quantity", Duration: "duration"}.get(described.cls, "text"), None
    return SCALARS.get(type(described), "any"), None


def default_of(field):
    value = field.default
    if field.required:
        return "required"
    if isinstance(value, Duration):
        return f"`{format_duration(value)}`"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if type(value) in (str, int, float) and value != "" else ""


def field_rows(described, prefix, told):
    """A kind of object that was listed before is only named."""
    for field in described.fields:
        path, (form, inner) = prefix + field.encode_name, form_of(field.type)
        earlier = inner and told.setdefault(inner[1].cls, path)
        is_new = inner and earlier == path and inner[1].forbid_unknown_fields
        meaning = describe(field.encode_name, described.cls)
        if inner and earlier != path:
            meaning += f" Its fields are those of `{earlier}`."
        yield [f"`{path}`", form, default_of(field), meaning]
        if is_new:
            yield from field_rows(inner[1], f"{path}{inner[0]}.", told)


def fields_page():
    parts = [
        "# Fields",
        "These are the fields under `spec` of each of Moorage's kinds. All have `apiVersion: moorage.dev/v1alpha1`. "
        "`kubectl explain` shows the same on a hub, and so does an editor that has the output of `moorage schema`.",
    ]
    first_with = {}
    for kind, (resource, spec) in OWN_KINDS.items():
        scope = "It is namespaced." if resource.namespaced else "It is cluster-scoped."
        parts += [f"## {kind}", f"{describe(kind)} {scope}"]
        if kind == "Placement":
            parts.append("See [stored data](stored-data.md#placements).")
        elif (twin := first_with.setdefault(spec, kind)) != kind:
            parts.append(f"Its fields are those of [{twin}](#{twin.lower()}).")
        else:
            parts.append(table(["Field", "Type", "Default", "Meaning"], field_rows(inspect.type_info(spec), "", {})))
    return parts


def warnings_page():
    return [
        "# Warnings",
        "A warning does not stop a plan. It goes to standard error, as in `warning [UnusedPolicy] PlacementPolicy "
        "shop/web governs no object`. Programs should read its code from `-o json`, since its sentence may change.",
        table(["Code", "What it means, and what to do"], ([f"`{code}`", ADVICE[code]] for code in sorted(ADVICE))),
    ]


@pytest.mark.parametrize("make", [commands_page, fields_page, warnings_page])
def test_the_page_is_up_to_date(make):
    page = REFERENCE / f"{make.__name__.removesuffix('_page')}.md"
    title, *rest = make()
    text = "\n\n".join([title, "<!-- Made by `make reference`. -->", *rest]) + "\n"
    if os.environ.get("MOORAGE_UPDATE_DOCS"):
        page.write_text(text)
    assert page.read_text() == text
