"""A peer's object, read so that no field can be passed over in silence."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, FieldPath, InvalidFieldsError, closest, suggest
from moorage.model.core.objects import Json

T = TypeVar("T")


class Fields:
    """One mapping. A key that no converter asks for is an unknown field.

    Where going on could select more than the original did, a converter raises FieldError instead of noting a loss.
    """

    def __init__(self, raw: Json, path: FieldPath = (), losses: list[FieldError] | None = None) -> None:
        self.raw, self.path = raw, path
        self.losses = [] if losses is None else losses
        self._asked: set[str] = set()
        self._parts: list[Fields] = []

    def has(self, key: str) -> bool:
        self._asked.add(key)
        return self.raw.get(key) not in (None, "", [], {})

    def get(self, key: str, kind: type[T], default: T) -> T:
        self._asked.add(key)
        return default if self.raw.get(key) is None else decode(kind, self.raw[key], *self.path, key)

    def text(self, key: str) -> str:
        return self.get(key, str, "")

    def required(self, key: str) -> str:
        if not self.text(key):
            raise self.fault(key, "the required field is missing")
        return self.text(key)

    def words(self, key: str) -> list[str]:
        return self.get(key, list[str], [])

    def choice(self, key: str, choices: Iterable[str], default: str = "") -> str:
        word = (self.text(key) or default) if default else self.required(key)
        if word not in choices:
            raise self.fault(key, f'"{word}" is not allowed here', suggest(word, choices))
        return word

    def part(self, key: str) -> "Fields":
        return self._adopt(self.get(key, dict[str, Any], {}), key)

    def parts(self, key: str) -> list["Fields"]:
        return [self._adopt(raw, key, index) for index, raw in enumerate(self.get(key, list[dict[str, Any]], []))]

    def _adopt(self, raw: Json, *steps: str | int) -> "Fields":
        self._parts.append(Fields(raw, (*self.path, *steps), self.losses))
        return self._parts[-1]

    def fault(self, key: str, cause: str, remedy: str = "") -> FieldError:
        return FieldError(cause, remedy, *self.path, *filter(None, [key]))

    def lose(self, key: str, cause: str, remedy: str = "") -> None:
        self._asked.add(key)
        self.losses.append(self.fault(key, cause, remedy))

    def lose_those_set(self, causes: Mapping[str, str]) -> None:
        for key, cause in causes.items():
            if self.has(key) and self.raw[key] is not False:
                self.lose(key, cause)

    def ignore(self, *keys: str) -> None:
        """For fields that have no effect in the peer either."""
        self._asked.update(keys)

    def skip(self) -> None:
        """For a part that was checked, or named, as a whole."""
        self._asked.update(self.raw)
        self._parts.clear()

    def unknown(self) -> Iterator[FieldError]:
        for key in self.raw:
            if key not in self._asked:
                match = closest(key, self._asked)
                yield self.fault(key, "unknown field", f'Did you mean "{match}"?' if match else "")
        for part in self._parts:
            yield from part.unknown()

    def refuse_unknown(self) -> None:
        """For a selector, where an unknown field may have been meant to narrow it."""
        if faults := list(self.unknown()):
            raise InvalidFieldsError(faults)

    def refuse_lookalikes(self, *narrowing: str) -> None:
        """The same for a misspelt or misplaced selector among other fields."""
        for key in self.raw:
            if key not in self._asked and (match := closest(key, narrowing)):
                raise self.fault(key, "unknown field", f'It looks like a misspelt or misplaced "{match}".')


def pruned(body: Json) -> Json:
    """Without the empty values, which are Moorage's defaults."""
    return {key: value for key, value in body.items() if value not in (None, "", [], {})}
