"""The templates' environment, which escapes every value. The saved pages and the console share it."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from moorage.report import rehearsals, summary
from moorage.report.explanation import verdict_cells
from moorage.report.page import parts
from moorage.report.text import counted, printable

PACKAGE = "moorage.report.page"


class Script(NamedTuple):
    text: Markup
    digest: Markup


@cache
def script(package: str, name: str) -> Script:
    text = files(package).joinpath(name).read_text("utf-8")
    return Script(Markup(text), Markup(base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()))


def _as_text(value: object) -> object:
    return value if isinstance(value, Markup) else "\n".join(map(printable, str(value).split("\n")))


def _sentence(text: str) -> str:
    """A file's or a cluster's name keeps its case."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def _clock(seconds: int) -> str:
    return f"{parts.day_of(moment := datetime.fromtimestamp(seconds, UTC))}, {moment:%H:%M:%S} UTC"


@cache
def environment(package: str = PACKAGE) -> Environment:
    found = Environment(
        loader=ChoiceLoader([PackageLoader(name, ".") for name in dict.fromkeys((package, PACKAGE))]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    found.globals |= {"parts": parts, "summary": summary, "rehearsals": rehearsals, "verdict_cells": verdict_cells}
    found.globals["style"] = Markup(files(PACKAGE).joinpath("page.css").read_text("utf-8"))
    found.filters |= {"counted": counted, "clock": _clock, "sentence": _sentence}
    return found
