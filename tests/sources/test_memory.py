"""Reading under a cap on memory, which is set so many MiB above what Moorage takes once it is loaded."""

import subprocess
import sys
from pathlib import Path

import pytest
from builders import cluster, config_map

from moorage.sources.yaml_writer import write_documents

CAPPED = """
import os, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import psutil, moorage.cli, moorage.service.planning
cap = psutil.Process().memory_info().vms + int(sys.argv.pop(1)) * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
moorage.cli.main()
"""
MIB = 2**20
PLAN = ("plan", "-f", "in/big.yaml")
WAYS = {
    "file": PLAN,
    "folder": ("plan", "-f", "in"),
    "pipe": ("plan", "-f", "-"),
    "dump": ("snapshot", "--from-dump", "in/big.yaml", "--cluster", "a", "--out", "out"),
}


def capped(spare, *args):
    with Path("in/big.yaml").open("rb") as stdin:
        command = [sys.executable, "-c", CAPPED, str(spare), *args]
        return subprocess.run(command, stdin=stdin, capture_output=True, text=True, timeout=120)


@pytest.fixture
def write(cli):
    def write(*parts):
        with Path("in/big.yaml").open("w") as file:
            for part in parts:
                file.writelines([part] if isinstance(part, str) else part)

    Path("in").mkdir()
    yield write
    Path("in/big.yaml").unlink()


@pytest.mark.parametrize("way", ["file", "folder", "pipe"])
def test_a_small_file_takes_little(write, way):
    write(write_documents([cluster("a")]))
    done = capped(24, *WAYS[way])
    assert done.returncode == 0, done.stderr


def test_a_small_kubeconfig_takes_little(write):
    write("contexts: []")
    assert "there is no context" in capped(24, "install", "--kubeconfig", "in/big.yaml", "--context", "c").stderr


@pytest.mark.parametrize("way", WAYS)
def test_a_huge_value_is_refused_before_it_is_read(write, way):
    write("kind: ConfigMap\ndata:\n  a: ", ["x" * MIB] * 100)
    assert "big.yaml:3: a value passes the limit of 16 MiB" in capped(64, *WAYS[way]).stderr.replace(
        "<stdin>", "big.yaml"
    )


@pytest.mark.parametrize(
    ("head", "line", "tail"),
    [("a: |\n", "  b: " + "x" * 1018 + "\n", ""), ('{"a": "', "b, " + "x" * 1021, '"}')],
    ids=["yaml", "json"],
)
def test_a_huge_value_that_looks_like_many_is_refused_too(write, head, line, tail):
    write(head, [line * 1024] * 64, tail)
    assert "a value passes the limit of 16 MiB" in capped(256, *PLAN).stderr


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", ["indented", "json"])
def test_deep_nesting_is_refused_before_the_rest_is_read(write, way, form):
    write((" " * n + "a:\n" for n in range(14_000)) if form == "indented" else [f'{{"{"a" * 60}":' * 2**14] * 100)
    assert "the nesting passes the limit of 100 levels" in capped(64, *WAYS[way]).stderr


def test_a_large_value_within_the_limit_is_read(write):
    write(write_documents([cluster("a"), config_map(value="VALUE")]).replace("VALUE", "x" * 15 * MIB))
    done = capped(512, *PLAN)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("spare", [4, 12, 20, 32, 48])
@pytest.mark.parametrize(
    ("head", "entry", "tail"), [("", "- {a: bb}\n", ""), ("[", '{"a": "bb"},', "0]")], ids=["yaml", "json"]
)
def test_running_out_of_memory_is_an_error_like_any_other(write, spare, head, entry, tail):
    write(head, entry * 600_000, tail)
    done = capped(spare, *PLAN)
    assert (done.returncode, done.stderr.partition(".")[0]) == (1, "error: Moorage ran out of memory"), done.stderr


@pytest.mark.parametrize(
    ("error", "is_memory"),
    [
        ("SystemError('<ufunc> returned NULL without setting an exception')", True),
        ("ImportError('a.so: failed to map segment from shared object')", True),
        ("OSError(12, 'Cannot allocate memory')", True),
        ("ImportError('No module named a')", False),
        ("OSError(5, 'Input/output error')", False),
    ],
)
def test_other_ways_to_run_out_of_memory_are_told_from_other_faults(error, is_memory):
    program = f"import moorage.cli as cli\ndef app(): raise {error}\ncli.app = app\ncli.main()"
    told = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120).stderr
    assert ("ran out of memory" in told, "Traceback" in told) == (is_memory, not is_memory)
