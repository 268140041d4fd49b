"""Reads the paths given with -f into documents."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from moorage.model.core.errors import Problem, closest, listed
from moorage.model.core.warnings import Notice, Warn
from moorage.sources.documents import MAX_VALUES, Document, decode_text, most_values, parse
from moorage.sources.streams import read_up_to
from moorage.sources.yaml_reader import Aliases, TextError

MAX_FILE_BYTES = 256 * 2**20
# Records note the node of every replica, and so outgrow the manifests that they are of.
MAX_RENDERED_VALUES = 20_000_000
MAX_FILES = 200_000
RENDERED_MARK = "# Written by moorage render. Edits here are overwritten.\n"

_RENDERED = RENDERED_MARK.rstrip().encode()
_SUFFIXES = (".yaml", ".yml", ".json")
_NAMESPACED_PATH = re.compile(r"([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)=(.+)", re.DOTALL)
_TOOL_GROUPS = ("kustomize.config.k8s.io/", "skaffold/", "kind.x-k8s.io/", "kpt.dev/")


@dataclass
class Reading:
    """Documents, each with the namespace that it is in if it names none."""

    documents: list[tuple[Document, str]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    _read_stdin: bool = False
    _aliases: Aliases = field(default_factory=Aliases)

    def handed_over(self) -> Iterator[tuple[Document, str]]:
        """The documents, each forgotten as it is given, so that its memory can serve what is made of it."""
        self.documents.reverse()
        while self.documents:
            yield self.documents.pop()

    def add_path(self, given: str, namespace: str, stdin: Callable[[], BinaryIO]) -> None:
        if (match := _NAMESPACED_PATH.fullmatch(given)) and not os.path.lexists(given):
            namespace, given = match[1], os.path.expanduser(match[2])  # noqa: PTH111
        try:
            if given == "-":
                self._add_stdin(stdin(), namespace)
            elif given and Path(given).is_dir():
                self._add_folder(Path(given), namespace)
            else:
                self.add_bytes(_content(given), given, namespace)
        except TextError as error:
            self.problems.append(_refused(error, "<stdin>" if given == "-" else given))
        except OSError as error:
            self.problems.append(unreadable(error, given))

    def add_bytes(self, data: bytes, file: str, namespace: str, *, found_in_folder: bool = False) -> bool:
        """Whether it is a file of Kubernetes objects. In a folder, other files may lie about."""
        most = MAX_RENDERED_VALUES if is_rendered(data) else MAX_VALUES
        if passed := _limit_passed(len(data), most_values(data) if most < len(data) <= MAX_FILE_BYTES else 0, most):
            self.problems.append(Problem(file, 0, "", f"the file passes the limit of {passed}", "Split it."))
            return True
        if not data or data.isspace():
            self.notices.append(Warn.EMPTY_FILE.about(file))
        try:
            text = decode_text(data)
            if found_in_folder and text.startswith(RENDERED_MARK):
                return False
            documents = parse(text, file, self._aliases)
        except TextError as error:
            if found_in_folder and not re.search(rb"\b(apiVersion|kind)\b", data.replace(b"\0", b"")):
                return False
            self.problems.append(_refused(error, file))
            return True
        if found_in_folder and documents and not any(_looks_like_object(document.body) for document in documents):
            return False
        for document in documents:
            if _is_tool_setting(document.body):
                self._note_kustomization(document)
            else:
                self.documents.append((document, namespace))
        return True

    def _add_stdin(self, stdin: BinaryIO, namespace: str) -> None:
        if self._read_stdin:
            self.problems.append(Problem("<stdin>", 0, "", "standard input is named twice", "Give -f - once."))
            return
        self._read_stdin = True
        data = read_up_to(stdin, MAX_FILE_BYTES)
        if not data or data.isspace():
            # A failed `helm template` prints nothing, and that must not read as "no workloads".
            remedy = "Check that the command before the pipe succeeded."
            self.problems.append(Problem("<stdin>", 0, "", "standard input is empty", remedy))
        self.add_bytes(data, "<stdin>", namespace)

    def _add_folder(self, folder: Path, namespace: str) -> None:
        files, skipped = list(islice(_walk(folder), MAX_FILES + 1)), []
        passed = f"{MAX_FILES:,} files" if len(files) > MAX_FILES else ""
        contents, size, values = {}, 0, 0
        # All are measured before any is parsed, so that a refusal is quick.
        for path in files:
            if passed:
                break
            try:
                data = _content(path)
            except OSError as error:
                self.problems.append(unreadable(error, path))
                continue
            except TextError as error:
                self.problems.append(_refused(error, path))
                continue
            if data.startswith(_RENDERED):
                skipped.append(path)
                continue
            contents[path], size, values = data, size + len(data), values + most_values(data)
            passed = _limit_passed(size, values, MAX_VALUES)
        if passed:
            remedy = "Name only the folders that hold manifests, each with its own -f."
            self.problems.append(Problem(str(folder), 0, "", f"the folder passes the limit of {passed}", remedy))
            return
        for path, data in contents.items():
            if not self.add_bytes(data, path, namespace, found_in_folder=True):
                skipped.append(path)
        if len(skipped) == len(files):
            remedy = "Put .yaml, .yml or .json manifests there, or leave the folder out."
            self.problems.append(Problem(str(folder), 0, "", "the folder holds no manifests", remedy))
        elif skipped:
            skipped.sort()
            self.notices.append(Warn.NOT_MANIFESTS.about(files=listed(skipped)))

    def _note_kustomization(self, document: Document) -> None:
        edits = sorted(document.body.keys() - {"apiVersion", "kind", "metadata", "resources"})
        if edits and document.body.get("kind") in ("Kustomization", "Component"):
            self.notices.append(Warn.KUSTOMIZATION.about(document.origin.file, edits=listed(edits)))


def is_rendered(data: bytes) -> bool:
    return data.removeprefix(BOM_UTF8).startswith(_RENDERED)


def _limit_passed(size: int, values: int, most: int) -> str:
    if size > MAX_FILE_BYTES:
        return f"{MAX_FILE_BYTES // 2**20} MiB"
    return f"{most:,} values" if values > most else ""


def _content(path: str) -> bytes:
    """Raises OSError and TextError."""
    with open(path, "rb") as file:  # noqa: PTH123 - a Path costs as much as reading a small file, and makes "" into "."
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise TextError(0, f"the file passes the limit of {MAX_FILE_BYTES // 2**20} MiB", "Split it.")
        return read_up_to(file, MAX_FILE_BYTES)


def _refused(error: TextError, file: str) -> Problem:
    return Problem(file, error.line, "", error.cause, error.remedy)


def _walk(folder: Path) -> Iterator[str]:
    seen, waiting = set(), [folder]
    while waiting:
        if (real := (here := waiting.pop()).resolve()) in seen:
            continue
        seen.add(real)
        prefix, below = "" if here == Path() else str(here / "_")[:-1], []
        for entry in sorted(os.scandir(here), key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name in ("node_modules", "__MACOSX"):
                continue
            if entry.is_dir():
                below.append(here / entry.name)
            # Opening a named pipe would wait for ever. A broken link is kept, to be told of.
            elif entry.name.lower().endswith(_SUFFIXES) and (entry.is_file() or not Path(entry).exists()):
                yield prefix + entry.name
        waiting += reversed(below)


def _looks_like_object(body: object) -> bool:
    """Two of the three, so that a manifest with one field missing is an error and not a stray file."""
    if isinstance(body, dict) and body.get("kind") != "Config":
        return len(body.keys() & {"apiVersion", "kind", "metadata"}) >= 2
    return False


def _is_tool_setting(body: object) -> bool:
    return isinstance(body, dict) and str(body.get("apiVersion")).startswith(_TOOL_GROUPS)


def unreadable(error: OSError, given: str) -> Problem:
    name = str(error.filename or given)
    remedy = "Check the path and its permissions."
    if re.match("https?://", given):
        name, remedy = "<URL>", "Moorage fetches nothing. Download it, or pipe it into -f -."
    elif isinstance(error, FileNotFoundError) and (parent := Path(name).parent).is_dir():
        match = closest(Path(name).name, (path.name for path in parent.glob("*")))
        remedy = f'Did you mean "{parent / match}"?' if match else remedy
    return Problem(name, 0, "", f"cannot read it: {(error.strerror or 'unknown error').lower()}", remedy)
