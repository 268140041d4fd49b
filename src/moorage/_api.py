"""`load` and `plan`."""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from moorage.engine.cycle.collecting import without_collecting
from moorage.engine.cycle.planner import plan_only
from moorage.engine.options import Options
from moorage.engine.plugins.registry import configure
from moorage.engine.result.plan import Plan
from moorage.model.api.inputs import Inputs, assemble
from moorage.model.core.errors import InputError, Problem
from moorage.sources.calendar_sources import gather
from moorage.sources.cluster_profiles import with_profiles
from moorage.sources.files import Reading
from moorage.sources.identities import NAMESPACE_NAME, identify_each
from moorage.sources.scopes import Scopes, unscoped_among

__all__ = ["Plan", "load", "plan"]


def load(*sources: str | os.PathLike[str] | Mapping[str, Any], namespace: str = "default") -> Inputs:
    """Reads and checks the inputs of a plan.

    A source is whatever `-f` takes, or one object as a mapping. Raises InputError, with every problem found.
    """
    if not NAMESPACE_NAME.fullmatch(namespace):
        remedy = "Use at most 63 lower-case letters, digits and dashes."
        raise InputError([Problem("", 0, "", f'"{namespace}" is not a namespace name', remedy)])
    reading = Reading()
    with without_collecting():
        for number, source in enumerate(sources, 1):
            if isinstance(source, Mapping):
                reading.add_bytes(msgspec.json.encode(dict(source)), f"<source {number}>", namespace)
            else:
                reading.add_path(os.fspath(source), namespace, lambda: sys.stdin.buffer)
        scopes = Scopes(document.body for document, _ in reading.documents)
        manifests, unidentified = identify_each(reading.handed_over(), scopes)
        inputs, unsound = assemble(with_profiles(manifests), check_policy=configure)
    unread = gather(inputs, inputs.passive, from_files=True)
    if problems := reading.problems + unidentified + unsound + unread:
        raise InputError(problems)
    inputs.notices += reading.notices
    inputs.unscoped = unscoped_among(scopes, inputs)
    return inputs


def plan(
    inputs: Inputs,
    *,
    now: datetime | None = None,
    prune: bool = False,
    rebalance: bool = False,
    drain: Iterable[str] = (),
) -> Plan:
    """Decides where everything goes. The same inputs and time give the same plan. Raises InputError or PluginError."""
    seconds = int(now.timestamp() if now else time.time())
    drained = frozenset([drain] if isinstance(drain, str) else drain)
    return plan_only(inputs, Options(now=seconds, prune=prune, rebalance=rebalance, drain=drained))
