"""Decodes an API server's JSON. A server takes objects that are nested more deeply than Python can follow."""

import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# Beyond what Moorage accepts, so that an object which was cut here is still refused.
_KEPT_LEVELS = 200
_TOKENS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def decoded(decode: Callable[[bytes], T], raw: bytes) -> T:
    """One such object must not stop the list or the watch of all others."""
    try:
        return decode(raw)
    except RecursionError:
        return decode(_cut(raw))


def _cut(raw: bytes) -> bytes:
    kept, depth, start = [], 0, 0
    for token in _TOKENS.finditer(raw):
        if token[0] in b"[{":
            depth += 1
            if depth == _KEPT_LEVELS:
                kept.append(raw[start : token.start()] + b"null")
        elif token[0] in b"]}":
            start = token.end() if depth == _KEPT_LEVELS else start
            depth -= 1
    return b"".join([*kept, raw[start:]])
