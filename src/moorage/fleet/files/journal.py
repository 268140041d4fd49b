"""Changing many files of a folder as one.

What they held is noted first, and the note is removed last. While it is there, the change counts as not made.
"""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from moorage.fleet.files.staging import TEMPORARY, File, replace_files
from moorage.model.core.errors import InputError, Problem

_JOURNAL = ".moorage-journal"


class _Change(msgspec.Struct):
    """`after` is a digest. None stands for no file."""

    before: bytes | None
    private: bool
    after: str | None


def change(folder: Path, files: Collection[File], removed: Collection[Path]) -> None:
    """Raises OSError."""
    outcomes = {file.path: _digest(file.data) for file in files} | dict.fromkeys(removed)
    if not outcomes:
        return
    changes = {
        str(path.relative_to(folder)): _Change(_content(path), _is_private(path), after)
        for path, after in outcomes.items()
    }
    try:
        replace_files([File(folder / _JOURNAL, msgspec.json.encode(changes), private=True)], durable=True)
        # The records are the one file in the folder itself, and the one that nothing else can give back whole.
        replace_files(file for file in files if file.path.parent != folder)
        _remove(removed, folder)
        replace_files((file for file in files if file.path.parent == folder), durable=True)
    except BaseException:
        with suppress(OSError):
            roll_back(folder)
        raise
    (folder / _JOURNAL).unlink()


def before_unfinished(folder: Path) -> dict[Path, bytes | None]:
    """What the files held that an unfinished change was to touch. Raises OSError and InputError."""
    return {path: noted.before for path, noted in _unfinished(folder).items()}


def roll_back(folder: Path) -> None:
    """Undoes an unfinished change, and may itself be cut short. Raises OSError and InputError."""
    changes = _unfinished(folder)
    litter = [*folder.glob(TEMPORARY), *folder.glob(f"*/{TEMPORARY}")]
    _remove([path for path in litter if _is_within(path, folder)], folder)
    replace_files(
        File(path, noted.before, noted.private)
        for path, noted in changes.items()
        if noted.before is not None and noted.before != _content(path)
    )
    _remove([path for path, noted in changes.items() if noted.before is None], folder)
    if os.path.lexists(folder / _JOURNAL):
        (folder / _JOURNAL).unlink()


def _unfinished(folder: Path) -> dict[Path, _Change]:
    """Nothing, if somebody else has written to those files since, as a `git pull` does. Their work then stands."""
    if (data := _content(folder / _JOURNAL)) is None:
        return {}
    unsound = InputError([Problem(str(folder / _JOURNAL), 0, "", "this is not a journal of this folder", "Delete it.")])
    try:
        changes = {folder / name: noted for name, noted in msgspec.json.decode(data, type=dict[str, _Change]).items()}
    except msgspec.DecodeError:
        raise unsound from None
    if not all(path.suffix == ".yaml" and _is_within(path, folder) for path in changes):
        raise unsound
    is_untouched = all(
        _digest(_content(path)) in (_digest(noted.before), noted.after) for path, noted in changes.items()
    )
    return changes if is_untouched else {}


def _is_within(path: Path, folder: Path) -> bool:
    holder = path.parent
    return holder == folder or (holder.parent == folder and not holder.name.startswith(".") and not holder.is_symlink())


def _remove(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _is_private(path: Path) -> bool:
    return path.exists() and not path.stat().st_mode & 0o077


def _digest(data: bytes | None) -> str | None:
    return None if data is None else sha256(data).hexdigest()
