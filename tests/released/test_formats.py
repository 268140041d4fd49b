"""What each release stored still opens, whole. The folders beside this file are never edited."""

import json
import shutil
from pathlib import Path

import pytest

from moorage.delivery.copies import read_copy, stamped
from moorage.delivery.differences import differs
from moorage.fleet.apply.state_file import State
from moorage.sources.yaml_reader import read_documents

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/inputs.yaml"))
NOW = ("--now", "2027-03-01T12:00:00Z")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name, autouse=True)
def _release(request, cli):
    shutil.copytree(request.param, cli.path, dirs_exist_ok=True)


def plan(cli, *args):
    done = cli.run("plan", "-f", "inputs.yaml", "-o", "json", *NOW, *args)
    assert done.status == 0, done.err
    return done.json


def counts(targets):
    return {target["name"]: target["replicas"] for target in targets}


def assert_stays_as_recorded(result, records):
    recorded = {record["spec"]["workload"]["name"]: counts(record["spec"]["targets"]) for record in records}
    assert {"web", "db", "acme"} <= recorded.keys()
    for placement in result["placements"]:
        assert counts(placement["previous"]) == counts(placement["targets"]) == recorded[placement["workload"]["name"]]


def missing(old, new, path=""):
    """The places where `new` no longer has what `old` had. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [lost for key in old for lost in missing(old[key], new.get(key, ...), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [lost for pair in zip(old, new, strict=True) for lost in missing(*pair, f"{path}[]")]
    return [] if old == new else [path]


def test_a_rendered_folder_changes_only_as_the_changelog_says(cli):
    before = {path: path.read_text() for path in Path("rendered").rglob("*.yaml")}

    done = cli.run("render", "-f", "inputs.yaml", "--out", "rendered", "-o", "json", *NOW)

    assert (done.status, done.changes) == (0, {"update Deployment/spare-e8fba8771c west"})
    assert set(Path("rendered").rglob("*.yaml")) == before.keys()
    for path, text in before.items():
        lost = missing(list(read_documents(text)), list(read_documents(path.read_text())))
        assert lost == (["[].spec.template.spec.securityContext.runAsUser"] if "spare" in path.name else []), path


@pytest.mark.parametrize("file", ["rendered/placements.yaml", "hub-placements.json"])
def test_placements_keep_their_workloads_where_they_are(cli, file):
    documents = list(read_documents(Path(file).read_text()))

    assert_stays_as_recorded(plan(cli, "-f", file), documents[0].get("items", documents))


def test_a_move_that_was_under_way_goes_on(cli):
    result = plan(cli, "-f", "moving.yaml", "--drain", "east", "--grow-only")

    (web,) = (placement for placement in result["placements"] if placement["workload"]["name"] == "web")
    assert (counts(web["previous"]), counts(web["targets"]), counts(web["retiring"])) == ({"west": 6},) * 2 + (
        {"east": 2},
    )


def test_a_state_file_is_read_and_kept():
    stored = json.loads(Path("state.json").read_text())

    state = State.read(Path("state.json"))
    state.save([record.manifest.body for record in state.records.values()])

    assert (state.fleet, state.clusters) == ("released", stored["clusters"])
    assert state.kinds == set(map(tuple, stored["kinds"]))
    assert {ref.name for ref in state.records} == {"web", "db", "acme", "spare"}
    kept = json.loads(Path("state.json").read_text())
    assert missing(*(sorted(s["placements"], key=lambda body: body["metadata"]["name"]) for s in (stored, kept))) == []


def test_a_copy_on_a_member_is_still_known_and_not_written_again():
    copy = read_copy("apps/v1", "Deployment", Path("member-copy.json").read_bytes())
    (rendered,) = read_documents(Path("rendered/west/store_deployment.apps_web.yaml").read_text())

    assert copy.fleet == "released"
    assert not differs(copy, stamped(rendered, "released"))


def test_snapshots_show_what_runs(cli):
    result = plan(cli, "-f", "snapshots")

    seen = {placement["workload"]["name"]: counts(placement["previous"]) for placement in result["placements"]}
    assert (seen["web"], seen["db"]) == ({"east": 2, "west": 4}, {"west": 2})
    assert {usage["target"]: usage["before"]["nodes"] for usage in result["usage"]} == {
        "east": 2,
        "west": 3,
        "s-1": None,
    }


def test_a_plan_still_says_all_that_it_said(cli):
    old, new = json.loads(Path("plan.json").read_text()), plan(cli)

    assert missing(old, new) == []
