"""Replacing files so that a reader never sees half of one, and a full disk changes none."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class File(NamedTuple):
    path: Path
    text: str
    private: bool = False


def replace_files(files: Iterable[File], *, durable: bool = False) -> None:
    """Writes all beside their places, then renames them in order."""
    umask = os.umask(0)
    os.umask(umask)
    staged: list[tuple[Path, Path]] = []
    try:
        for file in files:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, name = tempfile.mkstemp(prefix=".moorage-", suffix=".tmp", dir=file.path.parent)
            staged.append((Path(name), file.path))
            with os.fdopen(descriptor, "wb") as out:
                out.write(file.text.encode())
                if durable:
                    out.flush()
                    os.fsync(descriptor)
            if not file.private:
                Path(name).chmod(0o666 & ~umask)
        for temporary, path in staged:
            temporary.replace(path)
    except BaseException:
        for temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()
        raise
