import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from builders import seeds
from simulation.story import FAULTS

BATCH = 12


def simulate(first, count, *flags):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent), "PYTHONHASHSEED": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "simulation.story", str(first), str(count), *flags],
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("batch", seeds(1))
def test_every_promise_holds_and_the_end_is_that_of_an_undisturbed_run(batch):
    struck = ast.literal_eval(simulate(batch * 20, 20).partition("Struck: ")[2])
    assert struck.keys() == set(FAULTS)


@pytest.mark.parametrize("batch", seeds(1))
def test_every_promise_holds_whatever_users_drain_hold_or_delete(batch):
    assert f"{BATCH} seeds, 0 failed" in simulate(batch * BATCH, BATCH, "-w")


@pytest.mark.slow
def test_a_seed_replays():
    assert simulate(7, 2) == simulate(7, 2)


@pytest.mark.parametrize("batch", seeds(1))
def test_every_promise_holds_whatever_an_administrator_revokes_renames_or_deletes(batch):
    assert f"{BATCH} seeds, 0 failed" in simulate(batch * BATCH, BATCH, "-a")


@pytest.mark.parametrize("seed", [130, 540, 1533, 2236, 6359])
def test_renames_beside_a_deletion_or_a_stale_list(seed):
    assert "0 failed" in simulate(seed, 1, "-a")


@pytest.mark.parametrize("batch", seeds(1))
def test_no_cluster_gets_a_revision_before_its_gate_opens_and_a_failed_one_never_spreads(batch):
    assert f"{BATCH} seeds, 0 failed" in simulate(batch * BATCH, BATCH, "-r")


@pytest.mark.parametrize("seed", [4, 155])
def test_a_revision_does_not_come_before_a_follower_that_a_lagging_watch_hides(seed):
    assert "0 failed" in simulate(seed, 1, "-r")


@pytest.mark.parametrize("batch", seeds(1))
@pytest.mark.parametrize("story", [(), ("-w",), ("-r",)], ids=["moves", "whims", "rollouts"])
def test_every_promise_holds_where_members_pull(story, batch):
    assert "4 seeds, 0 failed" in simulate(batch * 4, 4, "-p", *story)
