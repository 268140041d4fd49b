import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from builders import CORDONED, cluster, config_map, deployment, policy, record, shard, tenant, thing, using

from moorage.sources.yaml_reader import read_documents

A, B = cluster("a", 4), cluster("b", 4)
WEB = deployment(replicas=3, pod=using("conf"))
WORLD = [A, B, policy("Single"), WEB, config_map()]


def test_the_table(cli):
    world = [
        cluster("a", 4, maxNodes=3, hourlyCost=0.5),
        policy(),
        deployment(replicas=6),
        record(WEB, {"a": 2}),
        deployment("big", cpu=9),
    ]
    done = cli.on("plan", world)
    assert done == (
        3,
        """\
Workloads
  ! Deployment default/big  nowhere  (1 unplaced)
      0/1 clusters fit: 1 insufficient cpu (needs 9, best node has 4)
  ~ Deployment default/web  a: 2 → 6

CLUSTER  NODES          CPU             MEMORY     PODS          COST/HOUR
a        1 → 2 (max 3)  50% → 75% of 8  0% of 2Ti  2 → 6 of 220  0.50 → 1.00

New nodes
  + a: 1 in general, 0.50 an hour

Plan: 0 to place, 1 to change, 0 to remove. Objects: 0 to create, 1 to update, 0 to delete. 1 replica unplaced.
""",
        "",
    )


def test_json_and_yaml_say_the_same(cli):
    data = cli.on("plan", WORLD, "-o", "json").json
    assert list(read_documents(cli.on("plan", WORLD, "-o", "yaml").out)) == [data]
    assert data["placements"] == [
        {
            "workload": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web"},
            "state": "Placed",
            "targets": [{"name": "a", "replicas": 3}],
            "previous": [],
            "preview": None,
            "retiring": [],
            "unplaced": 0,
            "stranded": 0,
            "reason": "",
            "policy": {"kind": "PlacementPolicy", "name": "p"},
            "queue": None,
            "waves": [],
        }
    ]


@pytest.mark.parametrize(
    ("world", "args", "trips"),
    [
        (WORLD, [], set()),
        ([*WORLD[:4], config_map(value="new")], [], {"change"}),
        (WORLD, ["--drain", "a"], {"move", "change"}),
        (WORLD, ["--drain", "a", "--drain", "b"], {"new-shortfall"}),
        (WORLD[:3], [], set()),
        (WORLD[:3], ["--prune"], {"removal", "change"}),
        ([*WORLD[:3], deployment(replicas=3)], [], {"removal", "change"}),
    ],
)
def test_fail_on(cli, world, args, trips):
    too_big = deployment("big", cpu=9)
    assert cli.render([*WORLD, too_big]).status == 3
    before = cli.files()
    for gate in ("new-shortfall", "removal", "move", "change"):
        assert cli.on("plan", [*world, too_big], "--against", "out", "--fail-on", gate, *args).status == 4 * (
            gate in trips
        ), gate
    if trips:
        assert (cli.render([*world, too_big], "--fail-on", ",".join(trips), *args).status, cli.files()) == (4, before)


def test_tenants_are_changes_but_no_files(cli):
    world = [shard("s-1"), shard("s-2"), policy("Scored"), tenant()]
    assert cli.render(world).changes == {"create Tenant/t s-1"}
    assert cli.render(world, "--drain", "s-1").changes == {"delete Tenant/t s-1", "create Tenant/t s-2"}
    assert cli.files().keys() == {"out/placements.yaml"}


@pytest.mark.parametrize(
    "args", [[], ["-f", "x", "--now", "noon"], ["-f", "x", "--fail-on", "moves"], ["-f", "x", "-o", "xml"]]
)
def test_usage_errors(cli, args):
    assert cli.run("plan", *args).status == 2


def test_a_missing_baseline_is_not_an_empty_one(cli):
    assert "there is no such folder" in cli.on("plan", WORLD, "--against", "typo").err


def test_users_text_stays_text(cli):
    nasty = "`x`|<b>@all</b>[a](b)\x1b[2J\n# h"
    world = [cluster("a", taints=[{"key": nasty, "effect": "NoSchedule"}]), policy(), WEB]
    for form in ("table", "markdown", "json", "yaml"):
        done = cli.on("plan", world, "-o", form)
        assert "\x1b" not in done.out + done.err
    assert "| `` `x`\\|<b>@all</b>[a](b)\\x1b[2J\\n# h:NoSchedule `` |" in cli.on("plan", world, "-o", "markdown").out


def test_markdown_fits_a_pull_request_and_starts_with_what_matters(cli):
    world = [
        cluster("a", 9000, 30),
        policy(),
        *(deployment(f"w-{n}") for n in range(3000)),
        record(deployment("zz"), {"a": 1}),
    ]
    text = cli.on("plan", world, "--prune", "-o", "markdown").out
    assert len(text) < 65_536
    assert text.splitlines()[6].startswith("| **removed** | `Deployment default/zz`")


def test_explain_gives_each_target_its_rule_or_its_scores(cli):
    fleet = [A, cluster("b", 8), cluster("c", taints=CORDONED), cluster("d", 2), cluster("e"), cluster("f")]
    the_policy = policy("Single", targets={"names": list("abcde")}, preferences=[{"names": ["e"], "tier": 1}])
    busy = deployment("busy")
    world = [*fleet, the_policy, WEB, busy, record(busy, {"a": 1})]
    assert cli.on("explain deploy/web", world).out == (
        """\
Deployment default/web is Placed
  Replicas  b: 3
  Policy    PlacementPolicy default/p (Single)
  Pods      cpu 1

  TARGET  REPLICAS  ROOM FOR  LOAD BEFORE  WHY
  a       -         3         25%          b scored higher (LeastLoaded 100 against 0)
  b       3         8         0%           it came first by its score
  c       -                   0%           it is tainted (maintenance:NoSchedule)
  d       -         2         0%           it has insufficient cpu (room for 2 of 3)
  e       -         100       0%           the policy prefers b, which is in a lower tier
  f       -                   0%           it is not selected
"""
    )
    (only,) = cli.on("explain Deployment/web", world, "--target", "a", "-o", "json").json["targets"]
    assert (only["name"], only["scores"]["LeastLoaded"]) == ("a", 0)


def test_explain_tells_of_a_removal(cli):
    data = cli.on("explain web", [A, B, policy(), WEB, record(WEB, {"a": 3, "b": 1})], "-o", "json").json
    assert data["choice"] == {"of": "remove", "winner": "a"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Deployment/wbe", 'Did you mean "Deployment/web"'),
        ("twin", "Name one of: x/Deployment.apps/twin, y/"),
        ("x/deploy/twin", "no policy selects it"),
    ],
)
def test_explain_needs_one_selected_workload(cli, name, message):
    assert message in cli.on(f"explain {name}", [*WORLD, *(deployment("twin", namespace=space) for space in "xy")]).err


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(cli, env, coloured):
    cli.on("plan", WORLD)
    reader, terminal = pty.openpty()
    env = {key: value for key, value in os.environ.items() if key != "NO_COLOR"} | {"TERM": "xterm"} | env
    subprocess.run([sys.executable, "-m", "moorage", "plan", "-f", "in.json"], stdout=terminal, env=env, check=True)
    assert (b"\x1b[32m" in os.read(reader, 65536)) == coloured


def test_the_entry_points_and_completion():
    scripts = Path(sys.executable).parent
    assert (
        "Examples:"
        in subprocess.run([scripts / "kubectl-moorage", "plan", "-h"], capture_output=True, text=True).stdout
    )
    env = os.environ | {"_MOORAGE_COMPLETE": "complete_bash", "COMP_WORDS": "moorage plan --reb", "COMP_CWORD": "2"}
    assert subprocess.run([scripts / "moorage"], env=env, capture_output=True, text=True).stdout.split() == [
        "--rebalance"
    ]


def test_a_cluster_of_which_no_nodes_are_known_is_named(cli):
    objects = [thing("Cluster", "a", {}), cluster("b", 1), policy(), deployment(replicas=2)]
    for command in ("plan", "explain Deployment/web"):
        assert "no nodes are known of a. Add --live" in cli.on(command, objects).err
