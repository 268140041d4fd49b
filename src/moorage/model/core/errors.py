"""The errors for bad input, each with its file, line, cause and remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

FieldPath = tuple[str | int, ...]
# Checking stops here, since each problem costs a search for its line and its remedy.
MOST_PROBLEMS = 1_000


class MoorageError(Exception):
    """The root of every error that Moorage raises on purpose."""


class Problem(NamedTuple):
    """One fault in the input. `line` is 0 and `object` is empty where they do not apply."""

    file: str
    line: int
    object: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        told = ": ".join(part for part in (place, self.object, self.cause) if part)
        return f"{told}. {self.remedy}" if self.remedy else told


class InputError(MoorageError):
    """Every problem that one run found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__("\n".join(map(str, self.problems)))


class PluginError(MoorageError):
    """A plugin failed, or answered in a form that the engine cannot use."""

    def __init__(self, message: str, workload: tuple[str, str, str] = ("", "", "")) -> None:
        super().__init__(message)
        self._workload = workload

    def concerns(self, namespace: str, name: str, kind: str) -> bool:
        return self._workload == (namespace, name, kind)


class FieldError(ValueError):
    """A fault at a path inside one object, found by code that does not know the object's file."""

    def __init__(self, cause: str, remedy: str, *path: str | int) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.path: FieldPath = path

    def under(self, *prefix: str | int) -> "FieldError":
        return FieldError(self.cause, self.remedy, *prefix, *self.path)


class InvalidFieldsError(Exception):
    """All the faults of one object."""

    def __init__(self, faults: Sequence[FieldError]) -> None:
        super().__init__("; ".join(fault.cause for fault in faults))
        self.faults = faults


def faults_of(error: FieldError | InvalidFieldsError) -> Sequence[FieldError]:
    return error.faults if isinstance(error, InvalidFieldsError) else [error]


def closest(word: str, choices: Iterable[str]) -> str | None:
    return _closest(word, tuple(sorted(choices)))


@lru_cache(maxsize=64)  # A template makes the same slip in every object.
def _closest(word: str, choices: tuple[str, ...]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:300].lower(), by_lower, n=1, cutoff=0.65)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A remedy for a word that is not among the choices."""
    ordered = sorted(choices)
    if match := closest(word, ordered):
        return f'Did you mean "{match}"?'
    return f"Use one of: {listed(ordered, most=16)}." if ordered else "Remove it."


def listed(names: Sequence[str], *, most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def dotted(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
