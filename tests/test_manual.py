"""The README and the manual are true: their examples run, their links lead somewhere, and the site builds.

What happens to a code block depends on its language and its title:

- A title that starts with `examples/` names a file of the repository, which the block must equal.
- `yaml` is written to the file that its title names, and planned. Only `invalid.yaml` must be refused.
- `python` is run.
- `console` is run, all blocks of a page in one shell, and must print what is shown. `...` stands for any output of a
  command that succeeds.
- `sh` is not run. Its `moorage` command lines are checked against the real commands.

MOORAGE_UPDATE_DOCS=1 rewrites the pages with what the examples print.
"""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pytest
from typer.main import get_command

from moorage.cli import app

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
STARTS_A_SANDBOX = "$ moorage sandbox up"
COMMAND_SECONDS = 180

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


class Shell:
    """One bash for a whole page, so that `export`, `&` and `$!` work as they do for a reader."""

    def __init__(self, folder, env):
        self.outputs, self.count = folder / ".outputs", 0
        self.outputs.mkdir()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self.process = subprocess.Popen(["bash"], cwd=folder, env=env, start_new_session=True, **pipes)

    def run(self, command):
        """The exit status, and all that the command printed."""
        self.count += 1
        output = self.outputs / str(self.count)
        self.process.stdin.write(f"{{ {command}\n}} </dev/null >{shlex.quote(str(output))} 2>&1; echo $?\n")
        self.process.stdin.flush()
        has_ended, _, _ = select.select([self.process.stdout], [], [], COMMAND_SECONDS)
        assert has_ended, f"{command} did not end:\n{output.read_text()}"
        return int(self.process.stdout.readline()), output.read_text()

    def close(self):
        """Also ends what the page left running in the background."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def install_example_plugin(site):
    """As pip would, without a build."""
    project = tomllib.loads((ROOT / "examples/plugin/pyproject.toml").read_text())["project"]
    info = site / "moorage_carbon-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    ((group, entries),) = project["entry-points"].items()
    (info / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))
    shutil.copy(ROOT / "examples/plugin/moorage_carbon.py", site)


@pytest.fixture
def shell(page, tmp_path, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    install_example_plugin(tmp_path / ".site")
    has_sandbox = STARTS_A_SANDBOX in page.read_text()
    programs = request.getfixturevalue("programs").values() if has_sandbox else ()
    folders = [str(Path(program).parent) for program in (sys.executable, *programs)]
    env = os.environ | {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(map(str, [tmp_path / ".site", ROOT / "src"])),
        "KUBECONFIG": str(tmp_path / "no-kubeconfig"),  # An example must never reach the developer's own clusters.
        "LC_ALL": "C",
    }
    running = Shell(tmp_path, env)
    yield running
    running.close()
    if has_sandbox:
        down = [sys.executable, "-m", "moorage", "sandbox", "down", "--dir", "sandbox"]
        subprocess.run(down, cwd=tmp_path, env=env, capture_output=True)


def in_steady_order(output):
    """Writes of one stage are made side by side, and are told as they end."""
    runs = re.compile(r"(?:^  [-+~] [\w-]+: [A-Z].*\n)+", re.MULTILINE)
    stage = {"Namespace": 0, "Deployment": 1, "DaemonSet": 1}

    def order(line):
        is_deletion, kind = line[2] == "-", line.split()[2]
        if is_deletion and kind == "Namespace":
            return 2, 3, line
        return "+~-".index(line[2]), stage.get(kind, 2 if is_deletion else 0.5), line

    return runs.sub(lambda run: "".join(sorted(run[0].splitlines(keepends=True), key=order)), output)


def transcript(block, shell):
    text = ""
    for command, elided in re.findall(r"^\$ (.*)\n(\.\.\.\n)?", block, re.MULTILINE):
        status, output = shell.run(command)
        assert not elided or status == 0, f"$ {command}\n{output}"
        text += f"$ {command}\n{elided or in_steady_order(output)}"
    return text


@each_page
def test_examples(page, shell, tmp_path):
    def as_it_runs(block):
        language, notes, body = block.groups()
        title = found[1] if (found := re.search('title="(.*)"', notes)) else ""
        if title.startswith("examples/"):
            body = (ROOT / title).read_text()
        elif language == "yaml":
            name = title or "example.yaml"
            (tmp_path / name).write_text(body)
            status, output = shell.run(f"moorage plan -f {name}")
            assert (status == 1) == (name == "invalid.yaml"), output
        elif language == "python":
            status, output = shell.run(shlex.join([sys.executable, "-c", body]))
            assert status == 0, output
        elif language == "console":
            body = transcript(body, shell)
        return f"```{language}{notes}\n{body}```"

    text = BLOCK.sub(as_it_runs, page.read_text())
    if os.environ.get("MOORAGE_UPDATE_DOCS"):
        page.write_text(text)
    assert text == page.read_text()


def test_only_the_two_walkthroughs_start_a_sandbox():
    """Each takes about half a minute."""
    starts = [str(page.relative_to(ROOT)) for page in PAGES for _ in range(page.read_text().count(STARTS_A_SANDBOX))]
    assert starts == ["docs/guides/controller.md", "docs/tutorial.md"]


def moorage_calls(script):
    """The arguments of each `moorage` command in a shell script, in pipes and lists too."""
    for line in script.replace("\\\n", " ").splitlines():
        if call := re.search(r"(?:^|[|&;])\s*(?:\w+=\S+ )*moorage (.*)", line):
            words = shlex.shlex(call[1], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: word[0] not in "|&;<>", words))
            yield from moorage_calls(call[1])


def parse(arguments):
    """Raises for an unknown command or flag, a bad value or a missing argument. It runs no command."""
    command, name = get_command(app), "moorage"
    while hasattr(command, "commands"):
        name, *arguments = arguments
        command = command.commands[name]
    command.make_context(name, arguments)


@each_page
def test_shell_blocks_use_real_commands_and_flags(page):
    for language, _, body in BLOCK.findall(page.read_text()):
        if language == "sh":
            for arguments in moorage_calls(body):
                parse(arguments)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("moorage plann -f a", "plann"),
        ("helm template . | moorage plan -f - --liv > plan.md", "No such option"),
        ("moorage init && moorage sandbox up \\\n  -f a", "Missing"),
        ("moorage plan -f a -o pdf  # a comment", "pdf"),
    ],
)
def test_a_wrong_command_line_is_noticed(script, complaint):
    with pytest.raises(Exception, match=complaint):
        list(map(parse, moorage_calls(script)))


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_site_builds_strictly_and_shows_every_code_block(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for page in DOCS.rglob("*.md"):
        html = (tmp_path / page.relative_to(DOCS)).with_suffix(".html").read_text()
        assert html.count("<pre>") == len(BLOCK.findall(page.read_text())), page
        assert not re.search(r'<(?:link|script|img)[^>]*(?:href|src)="(?:https?:)?//', html), page
