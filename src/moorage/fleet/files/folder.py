"""A rendered folder: one subfolder for each cluster, one file for each object, and the records."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from moorage.delivery.desired_objects import Delivery
from moorage.fleet.files import journal
from moorage.fleet.files.staging import File
from moorage.manifests.placements import records_from_copies
from moorage.model.api.inputs import Inputs, assemble, split_workloads
from moorage.model.api.placements import Record
from moorage.model.core import catalog
from moorage.model.core.errors import InputError, Problem
from moorage.model.core.objects import Json, Manifest, Ref
from moorage.sources.files import RENDERED_MARK, Reading, is_rendered
from moorage.sources.identities import identify
from moorage.sources.yaml_writer import write_documents

RECORDS_FILE = "placements.yaml"
_KUSTOMIZATION = "kustomization.yaml"


def file_name(ref: Ref) -> str:
    """Distinct for each object, also where file names ignore case."""
    kind = f"{ref.kind.lower()}.{ref.group}" if ref.group else ref.kind.lower()
    name = "_".join(filter(None, (ref.namespace, kind, ref.name)))
    if len(name) > 180 or not all(re.fullmatch("[a-z0-9.-]*", part) for part in (ref.namespace, kind, ref.name)):
        name = f"{re.sub('[^a-z0-9._-]', '-', name.lower())[:160]}_{ref.digest}"
    return f"{name}.yaml"


@dataclass
class Folder:
    """A file is Moorage's if it starts with the mark and has the name that Moorage gives its object."""

    path: Path
    objects: dict[str, dict[Ref, Manifest]] = field(default_factory=dict)
    records: dict[Ref, Record] = field(default_factory=dict)
    own_files: dict[Path, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Folder":
        """As the last whole render left it. A folder that does not exist is empty. Raises InputError."""
        folder, problems = cls(path), []
        try:
            before = journal.before_unfinished(path)
            for holder, paths in groupby(sorted({*_candidates(path), *before}), key=lambda found: found.parent):
                contents = ((found, before[found] if found in before else found.read_bytes()) for found in paths)
                present = ((found, data) for found, data in contents if data is not None)
                if holder != path:
                    problems += folder._read_cluster(holder.name, present)
                elif (data := dict(present).get(path / RECORDS_FILE)) is not None:
                    problems += folder._read_records(path / RECORDS_FILE, data)
        except OSError as error:
            problems.append(_failure(error, path, "read"))
        if problems:
            raise InputError(problems)
        return folder

    def _read_records(self, path: Path, data: bytes) -> list[Problem]:
        reading = Reading()
        reading.add_bytes(data, str(path), "default")
        manifests, problems = identify(reading.documents)
        is_ours = b"Placement" in data.replace(b"\0", b"") or is_rendered(data) or not data.strip()
        if not is_ours or any(manifest.ref.kind != "Placement" for manifest in manifests):
            cause = "Moorage keeps its records in this file, but it holds something else"
            return [Problem(str(path), 0, "", cause, "Move that away.")]
        inputs, unsound = assemble(manifests)
        self.records, self.own_files[path] = inputs.records, data.decode(errors="replace")
        return reading.problems + problems + unsound

    def _read_cluster(self, name: str, files: Iterable[tuple[Path, bytes]]) -> list[Problem]:
        problems, texts = [], {}
        reading = Reading()
        for path, data in files:
            if is_rendered(data):
                texts[path] = data.decode(errors="replace")
                if path.name == _KUSTOMIZATION:
                    self.own_files[path] = texts[path]
                else:
                    reading.add_bytes(data, str(path), "")
        for document in reading.documents:
            manifests, unidentified = identify([document])
            problems += unidentified
            for manifest in manifests:
                if (path := Path(manifest.origin.file)).name == file_name(manifest.ref):
                    self.objects.setdefault(name, {})[manifest.ref] = manifest
                    self.own_files[path] = texts[path]
        return reading.problems + problems

    def fresh(self) -> "Folder":
        """For a plan that started elsewhere, and so knows nothing of what was rendered here."""
        if self.objects or self.records:
            remedy = "Leave out --against to go on from this folder, or render to a new one."
            raise InputError([Problem(str(self.path), 0, "", "the folder holds an earlier render", remedy)])
        return self

    @property
    def has_secrets(self) -> bool:
        return any(ref.type == catalog.SECRET for held in self.objects.values() for ref in held)

    def starting_point(self, inputs: Inputs) -> Inputs:
        """The folder's records win over those among the inputs, and its copies stand in for records that are lost."""
        copies = [
            (name, workload)
            for name, held in self.objects.items()
            for workload in split_workloads(held, inputs.kinds)[0].values()
        ]
        return replace(inputs, records=records_from_copies(copies) | inputs.records | self.records)

    def write(self, delivery: Delivery, records: list[Json], *, with_kustomizations: bool = False) -> None:
        """All or nothing, so that the run after one that was cut short makes the same plan."""
        files = [
            File(self.path / name / file_name(ref), RENDERED_MARK + write_documents([body]), ref.type == catalog.SECRET)
            for name, objects in delivery.objects.items()
            for ref, body in objects.items()
            if ref in delivery.sent[name] or ref not in self.objects.get(name, ())
        ]
        wanted = {self.path / name / file_name(ref) for name, objects in delivery.objects.items() for ref in objects}
        listings = self._kustomizations(wanted, is_asked=with_kustomizations)
        files, wanted = files + listings, wanted | {file.path for file in listings}
        record_file = File(self.path / RECORDS_FILE, RENDERED_MARK + write_documents(records))
        try:
            journal.roll_back(self.path)
            self._check_free(files)
            changed = [file for file in (*files, record_file) if self.own_files.get(file.path) != file.content]
            journal.change(self.path, changed, sorted(self.own_files.keys() - wanted - {record_file.path}))
        except OSError as error:
            raise InputError([_failure(error, self.path, "write")]) from None

    def _kustomizations(self, wanted: set[Path], *, is_asked: bool) -> list[File]:
        """Once there, they are kept current. An emptied cluster keeps one, so that what syncs it sees it empty."""
        names: dict[Path, list[str]] = {path.parent: [] for path in self.own_files if path.name == _KUSTOMIZATION}
        for path in sorted(wanted) if is_asked or names else ():
            names.setdefault(path.parent, []).append(path.name)
        head = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
        return [
            File(folder / _KUSTOMIZATION, RENDERED_MARK + write_documents([head | {"resources": listed}]))
            for folder, listed in names.items()
        ]

    def _check_free(self, files: list[File]) -> None:
        problems = [
            Problem(str(file.path), 0, "", "Moorage did not write this file, and needs its name", "Move it away.")
            for file in files
            if file.path not in self.own_files and os.path.lexists(file.path)
        ]
        folders = {file.path.parent for file in files}
        for folder in folders:
            twins = (
                sum(other.name.lower() == folder.name.lower() for other in folders) if not folder.name.islower() else 1
            )
            if folder.is_symlink() or folder.is_file() or folder.name == RECORDS_FILE or twins > 1:
                cause = "a cluster's folder cannot be made here: the name is a link, or is taken"
                problems.append(Problem(str(folder), 0, "", cause, "Move that away, or rename the cluster."))
        if problems:
            raise InputError(problems)


def _candidates(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir() if os.path.lexists(folder) else ():
        if entry.name == RECORDS_FILE:
            yield entry
        elif entry.is_dir() and not (entry.name.startswith(".") or entry.is_symlink()):
            yield from (path for path in entry.glob("*.yaml") if path.is_file() and not path.is_symlink())


def _failure(error: OSError, path: Path, verb: str) -> Problem:
    cause = f"cannot {verb} it: {(error.strerror or 'unknown error').lower()}"
    return Problem(str(error.filename or path), 0, "", cause, "Check the path, its permissions and the free space.")
