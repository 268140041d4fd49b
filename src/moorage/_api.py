"""`load` and `plan`."""

import os
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from moorage.engine.cycle.collecting import without_collecting
from moorage.engine.cycle.planner import plan_only
from moorage.engine.options import Options
from moorage.engine.plugins.registry import configure
from moorage.engine.result.plan import Plan
from moorage.model.api.inputs import Inputs, assemble
from moorage.model.core.errors import InputError
from moorage.sources.bundles import unpacked
from moorage.sources.calendar_sources import gather
from moorage.sources.cluster_profiles import with_profiles
from moorage.sources.manifests import read_manifests
from moorage.sources.scopes import unscoped_among

__all__ = ["Plan", "load", "plan"]


def load(*sources: str | os.PathLike[str] | Mapping[str, Any], namespace: str = "default") -> Inputs:
    """Reads and checks the inputs of a plan.

    A source is whatever `-f` takes, or one object as a mapping. Raises InputError, with every problem found.
    """
    with without_collecting():
        read = read_manifests(sources, namespace)
        manifests, unsound = unpacked(read.manifests)
        read.manifests.clear()
        inputs, invalid = assemble(with_profiles(manifests), check_policy=configure)
    unread = gather(inputs, inputs.passive, from_files=True)
    if problems := read.problems + unsound + invalid + unread:
        raise InputError(problems)
    inputs.notices += read.notices
    inputs.unscoped = unscoped_among(read.scopes, inputs)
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
