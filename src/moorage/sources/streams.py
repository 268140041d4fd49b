"""Reads a stream piece by piece, so that a huge one is refused early."""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

from moorage.sources.documents import most_values
from moorage.sources.yaml_reader import MAX_SCALAR_BYTES, TOO_LONG, TextError, check_nesting

_CHUNK = 2**16
# A stream that is shorter than this is soon parsed whole, and a look at its start would only slow that down.
_LARGE = 4 * 2**20
_START = 2**18


def read_up_to(stream: BinaryIO, most: int) -> bytes:
    """More than `most` bytes if the stream has more, but not all of them. Raises TextError."""
    data = io.BytesIO()
    for chunk in screened(iter(partial(stream.read, _CHUNK), b"")):
        data.write(chunk)
        if data.tell() > most:
            break
    return data.getvalue()


def screened(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Raises TextError for what the parser is sure to refuse."""
    start, size, lines = b"", 0, 0
    unbroken, unbroken_from = 0, 0
    for chunk in chunks:
        start += chunk[: _START - len(start)]
        if size <= _LARGE < (size := size + len(chunk)):
            check_nesting(start)
        lines += chunk.count(b"\n")
        if most_values(chunk):
            unbroken, unbroken_from = 0, lines
        elif (unbroken := unbroken + len(chunk)) > MAX_SCALAR_BYTES:
            raise TextError(unbroken_from + 1, *TOO_LONG)
        yield chunk
