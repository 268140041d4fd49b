"""Whatever users, clusters and calendars write stays text, in every command and format that needs no cluster."""

import json
import re
from pathlib import Path

import pytest
from builders import (
    as_list,
    bare_pod,
    cluster,
    config_map,
    container,
    deployment,
    group,
    policy,
    record,
    reservation,
    thing,
)
from markdown_it import MarkdownIt
from marks import CONTROLS, HOSTILE, MARKUP, calendar, controls_in

from moorage.fleet.files.folder import file_name
from moorage.model.core.objects import Ref

# The worst that an object's name may be.
NAME = "..\\" + MARKUP.replace("/", "") + "\u202e\u2066"
POD = {"containers": [container(2, HOSTILE, envFrom=[{"secretRef": {"name": HOSTILE}}])]}
LABELS = {HOSTILE: HOSTILE, "site": HOSTILE}
WORLD = [
    cluster("a", labels=LABELS, groups=[group(2, 1, HOSTILE, extra={f"e.com/{HOSTILE}": 1}, maxNodes=3)]),
    cluster("b", labels={"site": "b"}, taints=[{"key": HOSTILE, "value": HOSTILE, "effect": "NoSchedule"}]),
    policy(name=NAME, spread=[{"topologyKey": HOSTILE}]),
    deployment(NAME, 9, pod=POD, labels=LABELS, annotations=LABELS),
    record(deployment(HOSTILE), {HOSTILE: 1}) | {"metadata": {"name": NAME}},
    reservation(count=0, per="site", windows=[{"calendar": "configmap:events/k"}]),
    config_map("events", calendar(HOSTILE)),
]
PLAIN = ("table", "json", "yaml")
RICH = (*PLAIN, "markdown", "html")
RUNS = [
    *((command, form) for command in ("plan", "render --out deep/down/out", "drill --lose site") for form in RICH),
    *((f"{command} Deployment/{NAME}", form) for command in ("explain", "fit") for form in PLAIN),
]


def check(done, form="table"):
    assert "<b>" in (done.out + done.err).lower().replace("&lt;", "<").replace("&gt;", ">")
    assert controls_in(done.out + done.err) == []
    assert form == "html" or not re.search("(?m)^# x", done.out + done.err)
    if form == "markdown":
        outside = re.sub("<code>.*?</code>", "", MarkdownIt().enable("table").render(done.out))
        assert not re.search(r"<b>|&lt;|<a |<em>|<h1>|@x", outside)
    if form == "html":
        assert "<b>x" not in done.out.lower()


@pytest.mark.parametrize(("command", "form"), RUNS, ids=[f"{command.split()[0]}-{form}" for command, form in RUNS])
def test_results(cli, command, form):
    done = cli.on(command, WORLD, "-o", form)
    assert done.status in (0, 3), done.err
    check(done, form)
    written = {str(path.parent) for path in Path().rglob("*") if path.is_file()}
    assert written == ({".", "deep/down/out", "deep/down/out/a"} if command.startswith("render") else {"."})


@pytest.mark.parametrize(
    "broken",
    [
        config_map(HOSTILE),
        config_map(namespace=HOSTILE),
        thing(HOSTILE, "x", api=HOSTILE),
        cluster(HOSTILE),
        policy(HOSTILE),
        policy(**{HOSTILE: 1}),
        deployment(cpu=HOSTILE),
    ],
)
def test_errors(cli, broken):
    done = cli.on("render --out out", [broken])
    assert done.status == 1
    check(done)


def test_a_files_name(cli):
    Path(name := f"a{MARKUP}{CONTROLS}.yaml".replace("/", "")).write_text("[")
    check(cli.run("plan", "-f", name))


def test_a_dump_and_the_plan_from_it(cli):
    offered = {"cpu": "4", "pods": "9", f"e.com/{HOSTILE}": "1"}
    node = thing("Node", HOSTILE, {}, "v1", labels=LABELS, status={"allocatable": offered})
    Path("dump").write_text(json.dumps(as_list([node, bare_pod(HOSTILE, nodeName=HOSTILE)])))
    taking = ("snapshot", "--from-dump", "dump", "--out", "deep/down/out", "--cluster")
    assert [cli.run(*taking, name).status for name in ("../x", "a")] == [2, 0]
    for form in RICH:
        check(cli.on("plan -f deep", [policy(), deployment()], "-o", form), form)


def test_an_import(cli):
    spec = {"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": HOSTILE}], HOSTILE: 1}
    Path("old.json").write_text(json.dumps(thing("PropagationPolicy", "p", spec, "policy.karmada.io/v1alpha1")))
    check(cli.run("import", "-f", "old.json"), "yaml")


@pytest.mark.parametrize("part", Ref._fields)
def test_no_part_of_an_identity_reaches_a_file_name_as_it_is(part):
    ref = Ref("default", "web", "Deployment", "apps")._replace(**{part: HOSTILE})
    assert re.fullmatch(r"[a-z0-9._-]+\.yaml", file_name(ref))
