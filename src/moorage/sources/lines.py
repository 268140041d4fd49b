"""The line on which a value stands. It is looked up only for errors, which keeps reading fast."""

from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import yaml

from moorage.model.core.errors import FieldPath
from moorage.sources.scalars import as_key, resolve

# Past this a line is not worth the wait. The error still names its object.
_MOST_EVENTS = 3_000_000

# For each key or index: its line, and what is below it.
_Tree = dict[str | int, tuple[int, Any]]


class Lines:
    def __init__(self, text: str, offset: int = 0) -> None:
        self._text, self._offset = text, offset

    def find(self, path: FieldPath) -> int:
        """The line of the value, or of the nearest one around it. The path starts with its document's number."""
        (tree, is_whole), line = self._index, 0
        for step in path:
            if not tree or step not in tree:
                if not is_whole and (tree is self._index[0] or isinstance(step, int)):
                    return 0
                break
            line, tree = tree[step]
        return (line or 1) + self._offset

    @cached_property
    def _index(self) -> tuple[_Tree, bool]:
        root: _Tree = {}
        stack: list[tuple[_Tree, bool]] = []
        tree, is_mapping, key, line = root, False, None, 0
        with suppress(yaml.YAMLError):  # Some JSON is not YAML. The lines found so far still serve.
            events: Any = iter(yaml.CBaseLoader(self._text).get_event, None)
            for event in islice(events, _MOST_EVENTS):
                if isinstance(event, yaml.CollectionEndEvent):
                    tree, is_mapping = stack.pop()
                elif not isinstance(event, yaml.NodeEvent) or not event.start_mark:
                    continue
                elif is_mapping and key is None:
                    word = getattr(event, "value", "")
                    key, line = word if getattr(event, "style", "") else as_key(resolve(word)), event.start_mark.line
                else:
                    below: _Tree | None = {} if isinstance(event, yaml.CollectionStartEvent) else None
                    tree[len(tree) if key is None else key] = (
                        (event.start_mark.line if key is None else line) + 1,
                        below,
                    )
                    key = None
                    if below is not None:
                        stack.append((tree, is_mapping))
                        tree, is_mapping = below, isinstance(event, yaml.MappingStartEvent)
            return root, next(events, None) is None
        return root, True
