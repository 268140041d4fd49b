"""The paths after -f into documents."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from moorage.model.errors import Notice, Problem, closest, listed
from moorage.sources.documents import Document, decode_text, parse
from moorage.sources.yaml_reader import TextError

MAX_FILE_BYTES = 256 * 2**20
RENDERED_MARK = "# Written by moorage render. Edits here are overwritten.\n"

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

    def add_path(self, given: str, namespace: str, stdin: Callable[[], BinaryIO]) -> None:
        if (match := _NAMESPACED_PATH.fullmatch(given)) and not os.path.lexists(given):
            namespace, given = match[1], os.path.expanduser(match[2])  # noqa: PTH111
        try:
            if given == "-":
                self._add_stdin(stdin(), namespace)
            elif given and Path(given).is_dir():
                self._add_folder(Path(given), namespace)
            else:
                with open(given, "rb") as file:  # noqa: PTH123 - Path would turn an empty name into "."
                    self.add_bytes(file.read(MAX_FILE_BYTES + 1), given, namespace)
        except OSError as error:
            self.problems.append(unreadable(error, given))

    def add_bytes(self, data: bytes, file: str, namespace: str, *, found_in_folder: bool = False) -> bool:
        """Whether it is a file of Kubernetes objects. In a folder, other files may lie about."""
        if len(data) > MAX_FILE_BYTES:
            cause = f"the file passes the limit of {MAX_FILE_BYTES // 2**20} MiB"
            self.problems.append(Problem(file, 0, "", cause, "Split it."))
            return True
        if not data.strip():
            self.notices.append(Notice("EmptyFile", f"{file} is empty"))
        text = data.decode(errors="replace")
        try:
            text = decode_text(data)
            if found_in_folder and text.startswith(RENDERED_MARK):
                return False
            documents = parse(text, file)
        except TextError as error:
            if found_in_folder and not re.search(r"\b(apiVersion|kind)\b", text.replace("\0", "")):
                return False
            self.problems.append(Problem(file, error.line, "", error.cause, error.remedy))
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
        data = stdin.read(MAX_FILE_BYTES + 1)
        if not data.strip():
            # A failed `helm template` prints nothing, and that must not read as "no workloads".
            remedy = "Check that the command before the pipe succeeded."
            self.problems.append(Problem("<stdin>", 0, "", "standard input is empty", remedy))
        self.add_bytes(data, "<stdin>", namespace)

    def _add_folder(self, folder: Path, namespace: str) -> None:
        files, skipped = list(_walk(folder, set())), []
        for path in files:
            try:
                with path.open("rb") as file:
                    data = file.read(MAX_FILE_BYTES + 1)
            except OSError as error:
                self.problems.append(unreadable(error, str(path)))
                continue
            if not self.add_bytes(data, str(path), namespace, found_in_folder=True):
                skipped.append(str(path))
        if len(skipped) == len(files):
            remedy = "Put .yaml, .yml or .json manifests there, or leave the folder out."
            self.problems.append(Problem(str(folder), 0, "", "the folder holds no manifests", remedy))
        elif skipped:
            self.notices.append(Notice("SkippedFile", f"not manifests, or Moorage's own output: {listed(skipped)}"))

    def _note_kustomization(self, document: Document) -> None:
        edits = sorted(document.body.keys() - {"apiVersion", "kind", "metadata", "resources"})
        if edits and document.body.get("kind") in ("Kustomization", "Component"):
            message = (
                f"{document.origin.file} is not applied ({listed(edits)}); pipe `kubectl kustomize` into -f - for that"
            )
            self.notices.append(Notice("SkippedFile", message))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("node_modules", "__MACOSX"):
            continue
        if path.is_dir():
            yield from _walk(path, seen)
        elif path.suffix.lower() in _SUFFIXES:
            yield path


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
