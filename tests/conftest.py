import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from builders import as_list
from hypothesis import settings
from typer.testing import CliRunner

from moorage.cli import app
from moorage.cli.shared.output import fail
from moorage.kube.errors import KubeError
from moorage.model.core.errors import MoorageError
from moorage.sandbox import binaries
from moorage.sources.yaml_reader import read_documents

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def changes(self):
        return {f"{c['action']} {c['kind']}/{c['name']} {c['target']}" for c in self.json["changes"]}

    @property
    def codes(self):
        return {warning["code"] for warning in self.json["warnings"]}


class Workspace:
    """The command, run in an empty folder."""

    def __init__(self, path, capsys):
        self.path, self._capsys = path, capsys

    def run(self, *args, stdin=None):
        result = CliRunner().invoke(app, [str(arg) for arg in args], input=stdin)
        if isinstance(result.exception, MoorageError | KubeError):
            self._capsys.readouterr()
            fail(result.exception)
            return Done(1, result.stdout, result.stderr + self._capsys.readouterr().err)
        if result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        return Done(result.exit_code, result.stdout, result.stderr)

    def process(self, *args, env=None, stdin=""):
        command = [sys.executable, "-m", "moorage", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), input=stdin)
        return Done(done.returncode, done.stdout, done.stderr)

    def on(self, command, objects, *args):
        Path("in.json").write_text(json.dumps(as_list(objects), indent=1))
        return self.run(*command.split(), "-f", "in.json", "--now", "2027-03-01T12:00:00Z", *args)

    def render(self, objects, *args):
        return self.on("render", objects, "--out", "out", "--with-secrets", "-o", "json", *args)

    def rendered(self, cluster):
        found = [next(read_documents(path.read_text())) for path in Path("out", cluster).glob("*.yaml")]
        return {f"{body['kind']}/{body['metadata']['name']}": body for body in found}

    def files(self):
        return {str(path): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path, capsys)


@pytest.fixture(scope="session")
def programs():
    try:
        return binaries.programs(
            [*binaries.CONTROL_PLANE, "kubectl", "helm"], version=os.environ.get("MOORAGE_TEST_KUBERNETES")
        )
    except binaries.NoBinariesError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))
