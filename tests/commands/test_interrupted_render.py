"""A render that is cut short, anywhere, is as if it had not begun."""

import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from builders import cluster, config_map, deployment, policy, secret, service, using

from moorage.fleet.files.staging import File, replace_files

FLEET = [cluster("a", 4), cluster("b", 4)]
APPS = [policy("Single"), deployment("web", 3, pod=using("conf")), config_map(), service()]
OTHERS = [deployment("api", 2, pod=using("key", kind="secretRef")), secret()]
STORIES = {
    "first": (None, [*FLEET, *APPS, *OTHERS], ()),
    "move": ([*FLEET, *APPS], [*FLEET, *APPS], ("--drain", "a")),
    "grow": ([*FLEET, *APPS], [*FLEET, *APPS], ("--drain", "a", "--grow-only", "--kustomize")),
    "prune": ([*FLEET, *APPS, *OTHERS], [*FLEET, *APPS[:2], config_map(value="new")], ("--prune",)),
}


class Killed(BaseException):
    pass


@contextmanager
def cut_after(operations, *, is_killed=True):
    """Nothing that a killed process would do in a handler reaches the disk."""
    done = []

    def counted(operation):
        def run(*args, **options):
            if is_killed and len(done) > operations:
                raise Killed
            result = operation(*args, **options)
            done.append(operation)
            if len(done) == operations + 1:
                raise Killed
            return result

        return run

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("open", "fsync", "chmod", "mkdir", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, counted(getattr(os, name)))
        yield done


def tree():
    return {str(p): (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in Path("out").rglob("*")}


def start_from(name):
    shutil.rmtree("out", ignore_errors=True)
    if Path(name).exists():
        shutil.copytree(name, "out")


@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "interrupted"])
@pytest.mark.parametrize("story", STORIES)
def test_the_rerun_decides_and_writes_the_same(cli, story, is_killed):
    before, after, flags = STORIES[story]
    if before:
        cli.render(before)
        shutil.copytree("out", "start")
    with cut_after(10_000) as operations:
        whole = cli.render(after, *flags)
    wanted = tree()
    # The last operation is the one that finishes it.
    for cut in range(len(operations) - 1):
        start_from("start")
        with cut_after(cut, is_killed=is_killed):
            cli.render(after, *flags)
        assert (cli.render(after, *flags).json, tree()) == (whole.json, wanted), cut


def cut_in_the_middle(cli):
    cli.render([*FLEET, *APPS])
    shutil.copytree("out", "start")
    for cut in count():
        start_from("start")
        with cut_after(cut):
            cli.render([*FLEET, *APPS], "--drain", "a")
        if not Path("out/a").exists():
            return


def test_a_rerun_with_other_inputs_starts_from_the_last_whole_render_and_may_be_cut_too(cli):
    cut_in_the_middle(cli)
    shutil.copytree("out", "cut")
    seen = tree()
    assert (cli.on("plan", [*FLEET, *APPS], "--against", "out", "-o", "json").changes, tree()) == (set(), seen)
    with cut_after(10_000) as operations:
        cli.render([*FLEET, *APPS])
    start_from("start")
    wanted = tree()
    for cut in range(len(operations)):
        start_from("cut")
        with cut_after(cut):
            cli.render([*FLEET, *APPS])
        assert (cli.render([*FLEET, *APPS]).changes, tree()) == (set(), wanted), cut


def test_a_later_render_that_was_checked_out_over_a_cut_one_is_not_undone(cli):
    later = [*FLEET, *APPS[:2], config_map(value="later"), service()]
    cli.render(later, "--drain", "a")
    wanted = tree()
    Path("out").rename("later")
    cut_in_the_middle(cli)
    shutil.copytree("later", "out", dirs_exist_ok=True)
    assert (cli.render(later).changes, tree()) == (set(), wanted)


def test_temporary_files_of_earlier_releases_go(cli):
    cli.render([*FLEET, *APPS])
    wanted = tree()
    Path("out/gone").mkdir()
    for folder in ("out", "out/a", "out/gone"):
        Path(folder, ".moorage-k3j2h1g0.tmp").write_text("half")
    cli.render([*FLEET, *APPS])
    assert tree() == wanted


@pytest.mark.parametrize("name", ["../outside.yaml", "link/outside.yaml"])
def test_a_journal_reaches_nothing_outside_the_folder(cli, name):
    Path("out").mkdir()
    Path("out/link").symlink_to("..")
    Path("out/.moorage-journal").write_text(f'{{"{name}": {{"before": "eA==", "private": false, "after": null}}}}')
    assert "is not a journal" in cli.render([*FLEET, *APPS]).err
    assert not Path("outside.yaml").exists()


def test_a_state_or_snapshot_that_was_cut_short_leaves_nothing_once_it_is_written_again(tmp_path):
    with cut_after(0):
        replace_files([File(tmp_path / "state.json", "one")])
    with cut_after(1):
        replace_files([File(tmp_path / "state.json", "one")])
    replace_files([File(tmp_path / "state.json", "two")])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"state.json": "two"}
