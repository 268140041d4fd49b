"""Reads what `-f` names into manifests, each with its identity."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from moorage.model.core.errors import InputError, Problem
from moorage.model.core.objects import Manifest
from moorage.model.core.warnings import Notice
from moorage.sources.files import Reading
from moorage.sources.identities import NAMESPACE_NAME, identify_each
from moorage.sources.scopes import Scopes


class Read(NamedTuple):
    manifests: list[Manifest]
    problems: list[Problem]
    notices: list[Notice]
    scopes: Scopes


def read_manifests(sources: Iterable[str | os.PathLike[str] | Mapping[str, Any]], namespace: str) -> Read:
    """Raises InputError only for the `namespace`, which is that of the objects that name none."""
    if not NAMESPACE_NAME.fullmatch(namespace):
        remedy = "Use at most 63 lower-case letters, digits and dashes."
        raise InputError([Problem("", 0, "", f'"{namespace}" is not a namespace name', remedy)])
    reading = Reading()
    for number, source in enumerate(sources, 1):
        if isinstance(source, Mapping):
            reading.add_bytes(msgspec.json.encode(dict(source)), f"<source {number}>", namespace)
        else:
            reading.add_path(os.fspath(source), namespace, lambda: sys.stdin.buffer)
    scopes = Scopes(document.body for document, _ in reading.documents)
    manifests, unidentified = identify_each(reading.handed_over(), scopes)
    return Read(manifests, reading.problems + unidentified, reading.notices, scopes)
