"""Finding plugins by name, and making them from a policy's arguments."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import msgspec

from moorage.engine.plugins.builtin import BUILT_IN, MaxLoad, Ranker
from moorage.engine.plugins.protocols import Filter, Remove, Score
from moorage.model.api.policies import PluginUse, PolicySpec
from moorage.model.core.decoding import Strict, decode
from moorage.model.core.errors import FieldError, InvalidFieldsError, faults_of, suggest

ENTRY_POINT_GROUP = "moorage.plugins"
_SERVES: dict[str, tuple[type, ...]] = {
    "filter": (Filter, MaxLoad),
    "score": (Score, Ranker),
    "remove": (Remove,),
}


class Configured(NamedTuple):
    name: str
    weight: float
    plugin: Any


class PolicyPlugins(NamedTuple):
    filter: tuple[Configured, ...]
    score: tuple[Configured, ...]
    remove: tuple[Configured, ...]


def configure(policy: PolicySpec) -> PolicyPlugins:
    """Raises InvalidFieldsError."""
    faults: list[FieldError] = []
    made: dict[str, list[Configured]] = {role: [] for role in _SERVES}
    for role, plugins in made.items():
        for index, use in enumerate(getattr(policy.plugins, role)):
            try:
                plugins.append(Configured(use.name, use.weight, _make(use, role)))
            except (FieldError, InvalidFieldsError) as error:
                faults += [fault.under("spec", "plugins", role, index) for fault in faults_of(error)]
    if faults:
        raise InvalidFieldsError(faults)
    return PolicyPlugins(*(tuple(plugins) for plugins in made.values()))


@cache
def _installed() -> dict[str, Callable[[], Any]]:
    from importlib.metadata import entry_points  # Slow, and needed only for a name that is not built in.

    return {entry.name: entry.load for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _serves(kind: type, role: str) -> bool:
    if role == "remove" and issubclass(kind, Ranker):
        return kind.removes
    return issubclass(kind, _SERVES[role])


def _make(use: PluginUse, role: str) -> object:
    kind = BUILT_IN.get(use.name) or _load(use.name)
    if not _serves(kind, role):
        roles = [other for other in _SERVES if _serves(kind, other)]
        remedy = f"List it under {' or '.join(roles)}." if roles else "It has none of admits, score and removal_score."
        raise FieldError(f"{use.name} is not a {role} plugin", remedy, "name")
    if issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind):
        plugin: object = decode(kind, use.args, "args", strict_fields=True)
        return plugin
    decode(Strict, use.args, "args")
    try:
        return kind()
    except TypeError:
        raise FieldError(f"{use.name} cannot be made", "A plugin with arguments must be a dataclass.", "name") from None


def _load(name: str) -> type:
    if name not in _installed():
        raise FieldError(f'unknown plugin "{name}"', suggest(name, [*BUILT_IN, *_installed()]), "name")
    try:
        kind = _installed()[name]()
    except Exception as error:
        raise FieldError(f"the plugin {name} failed to load: {error}", "Reinstall its package.", "name") from None
    if not isinstance(kind, type):
        raise FieldError(f"the plugin {name} is not a class", "Correct its entry point.", "name")
    return kind
