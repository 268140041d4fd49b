"""Replacing files so that a reader never sees half of one, and a full disk changes none."""

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

TEMPORARY = ".moorage-*.tmp"


class File(NamedTuple):
    path: Path
    content: str | bytes
    private: bool = False

    @property
    def data(self) -> bytes:
        return self.content.encode() if isinstance(self.content, str) else self.content


def replace_files(files: Iterable[File], *, durable: bool = False) -> None:
    """Writes all beside their places, then renames them in order."""
    staged: list[tuple[Path, Path]] = []
    try:
        for file in files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            # Always the same name, so that the next write clears away what a killed one left.
            name = TEMPORARY.replace("*", sha256(os.fsencode(file.path.name)).hexdigest()[:16])
            staged.append((temporary := file.path.with_name(name), file.path))
            temporary.unlink(missing_ok=True)
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if file.private else 0o666)
            with os.fdopen(descriptor, "wb") as out:
                out.write(file.data)
                if durable:
                    out.flush()
                    os.fsync(descriptor)
        for temporary, path in staged:
            temporary.replace(path)
    except BaseException:
        for temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()
        raise
