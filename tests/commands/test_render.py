"""A file that goes missing from a rendered folder is a deletion in a cluster."""

import json
import os
from pathlib import Path

import pytest
from builders import as_list, cluster, config_map, database, deployment, policy, secret, service, thing, using

A, B = cluster("a"), cluster("b")
SINGLE = policy("Single", select=[{"kind": "Deployment"}])
WEB = deployment(replicas=2, pod=using("conf"))
WORLD = [A, B, SINGLE, WEB, config_map(), service()]
MOVED_IN = {"create Deployment/web b", "create ConfigMap/conf b", "create Service/web b"}
MOVED_OUT = {"delete Deployment/web a", "delete ConfigMap/conf a", "delete Service/web a"}


def test_the_same_inputs_give_the_same_bytes_under_any_hash_seed(cli):
    world = [*WORLD, *(deployment(f"w{n}", n, pod=using("conf"), namespace="default") for n in range(9))]
    outputs = []
    for seed, objects in (("1", world), ("2", world[::-1])):
        Path("in.json").write_text(json.dumps(as_list(objects)))
        done = cli.process("render", "-f", "in.json", "--out", "out", "-o", "json", env={"PYTHONHASHSEED": seed})
        outputs.append((done.status, done.out, cli.files()))
        Path("out").rename(f"out-{seed}")
    assert outputs[0] == outputs[1]
    assert outputs[0][0] == 0


def test_a_second_render_touches_no_file(cli):
    cli.render(WORLD)
    before = {path: path.stat().st_ino for path in Path("out").rglob("*")}
    assert cli.render(WORLD).changes == set()
    assert {path: path.stat().st_ino for path in Path("out").rglob("*")} == before


def test_a_move_takes_its_followers_along(cli):
    cli.render(WORLD)
    assert cli.on("plan", WORLD, "--against", "out", "--drain", "a", "-o", "json").changes == MOVED_IN | MOVED_OUT
    assert cli.render(WORLD, "--drain", "a").changes == MOVED_IN | MOVED_OUT
    assert cli.rendered("a") == {}


def test_a_safe_move_is_two_renders(cli):
    cli.render(WORLD)
    assert cli.render(WORLD, "--drain", "a", "--grow-only").changes == MOVED_IN
    assert cli.render(WORLD, "--grow-only").changes == set()
    assert cli.render(WORLD).changes == MOVED_OUT


def test_grow_only_lowers_no_count_and_prunes_nothing(cli):
    cli.render([A, B, policy(), deployment(replicas=6), deployment("old")])
    skewed = [A, B, policy(preferences=[{"names": ["b"], "weight": 5}]), deployment(replicas=6)]
    assert cli.render(skewed, "--grow-only", "--prune").changes == {"update Deployment/web b"}
    assert [cli.rendered(name)["Deployment/web"]["spec"]["replicas"] for name in "ab"] == [3, 5]
    assert cli.render(skewed).changes == {"update Deployment/web a"}


@pytest.mark.parametrize("forgotten", range(len(WORLD)))
def test_leaving_out_any_one_input_deletes_nothing(cli, forgotten):
    cli.render(WORLD)
    before = cli.rendered("a")
    for _ in range(2):
        assert cli.render(WORLD[:forgotten] + WORLD[forgotten + 1 :]).changes == set()
    assert cli.rendered("a") == before


@pytest.mark.parametrize(
    "opted_out",
    [
        [policy("Single", select=[{"kind": "Deployment"}], followers=False), config_map()],
        [SINGLE, config_map(annotations={"moorage.dev/follow": "false"})],
    ],
)
def test_a_follower_that_is_still_named_stays_until_pruned(cli, opted_out):
    cli.render([A, SINGLE, WEB, config_map()])
    assert cli.render([A, WEB, *opted_out]).changes == set()
    assert cli.render([A, WEB, *opted_out], "--prune").changes == {"delete ConfigMap/conf a"}


def test_a_follower_that_is_no_longer_named_leaves(cli):
    cli.render(WORLD)
    done = cli.render([A, B, SINGLE, deployment(replicas=2, pod=using("conf-2")), config_map("conf-2"), service()])
    assert done.changes == {"update Deployment/web a", "create ConfigMap/conf-2 a", "delete ConfigMap/conf a"}


def test_an_orphan_keeps_a_follower_that_another_leader_takes_away(cli):
    cli.render([A, SINGLE, WEB, deployment("api", pod=using("conf")), config_map()])
    assert cli.render([A, B, SINGLE, WEB, config_map()], "--drain", "a").changes == MOVED_IN - {
        "create Service/web b"
    } | {"delete Deployment/web a"}


def test_an_object_that_came_with_its_policy_leaves_with_it_and_not_for_a_dry_run(cli):
    world = [A, B, policy("Single"), deployment(), config_map()]
    cli.render(world)
    trying = deployment("try", pod=using("conf"), annotations={"moorage.dev/dry-run": "true"})
    assert cli.render([*world, trying]).changes == set()
    assert "delete ConfigMap/conf a" in cli.render(world, "--drain", "a").changes


def test_prune_removes_a_workload_but_its_data_only_by_name(cli):
    web = deployment(namespace="shop", pod={"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]})
    cli.render([A, policy(namespace="shop"), web, thing("PersistentVolumeClaim", "data", {}, "v1", namespace="shop")])
    assert cli.render([A], "--prune").changes == {"delete Deployment/web a"}
    assert cli.rendered("a").keys() == {"Namespace/shop", "PersistentVolumeClaim/data"}
    assert cli.render([A], "--delete", "pvc/data").changes == {"delete PersistentVolumeClaim/data a"}


def test_a_retiring_stateful_copy_stays_as_it_was(cli):
    movable = {"moorage.dev/movable": "true"}
    cli.render([A, B, policy("Single"), database(annotations=movable, pod=using("conf")), config_map()])
    before = cli.rendered("a")
    for _ in range(2):
        cli.render([A, B, policy("Single"), database(cpu=2, annotations=movable)], "--drain", "a", "--prune")
    assert (cli.rendered("a"), cli.rendered("b").keys()) == (before, {"StatefulSet/db"})


def test_lost_records_are_rebuilt_from_the_copies(cli):
    cli.render([B, *WORLD[2:]])
    Path("out/placements.yaml").unlink()
    assert cli.render(WORLD).changes == set()


def test_secrets_are_rendered_only_on_request_and_never_dropped_for_lack_of_it(cli):
    world = [A, policy(), deployment(pod=using("key", kind="secretRef")), secret()]
    done = cli.on("render", world, "--out", "out")
    assert "SecretsLeftOut" in done.err
    assert not any(b"hunter2" in data for data in cli.files().values())
    assert cli.on("plan", world, "--against", "out", "--fail-on", "change").status == 0
    assert "hunter2" not in "".join(cli.render(world)[1:])
    assert Path("out/a/default_secret_key.yaml").stat().st_mode & 0o077 == 0
    cli.on("render", world, "--out", "out", "--prune")
    assert "Secret/key" in cli.rendered("a")


def test_files_that_moorage_did_not_write_are_left_alone(cli):
    cli.render(WORLD)
    mine = {
        "out/README.md": b"hi",
        "out/a/mine.yaml": Path("out/a/default_service_web.yaml").read_bytes(),
        "out/a/bad.yaml": b"{{",
    }
    for name, data in mine.items():
        Path(name).write_bytes(data)
    cli.render([A], "--prune")
    assert {name: data for name, data in cli.files().items() if "placements" not in name} == mine


def test_a_file_in_the_way_stops_the_render_before_it_writes(cli):
    Path("out/a").mkdir(parents=True)
    Path("out/a/default_service_web.yaml").write_text("mine")
    assert "Moorage did not write this file" in cli.render(WORLD).err
    assert cli.files() == {"out/a/default_service_web.yaml": b"mine"}


def test_a_full_disk_changes_nothing(cli, monkeypatch):
    cli.render(WORLD)
    before, opened, fdopen = cli.files(), [], os.fdopen

    def fill_up(*args):
        opened.append(1)
        if len(opened) > 2:
            raise OSError(28, "No space left on device")
        return fdopen(*args)

    monkeypatch.setattr(os, "fdopen", fill_up)
    assert "no space left" in cli.render(WORLD, "--drain", "a").err
    assert cli.files() == before


def test_names_stay_inside_the_folder_and_apart(cli):
    roles = [
        thing("ClusterRole", name, api="rbac.authorization.k8s.io/v1")
        for name in ("a:b", "a-b", "A-b", "..\\x", "x" * 253)
    ]
    cli.render([A, policy(kind="ClusterPlacementPolicy", broadcast=True), *roles])
    assert len({name.lower() for name in cli.files()}) == len(roles) + 1
    assert cli.render([cluster("../x")]).status == 1


def test_the_output_may_lie_among_the_inputs(cli):
    cli.render(WORLD)
    assert cli.run("render", "-f", ".", "--out", "out", "-o", "json").changes == set()


def test_an_empty_file_is_no_reason_to_prune(cli):
    cli.render([cluster("a"), policy(), deployment()])
    before = cli.files()
    Path("apps.yaml").write_text("")
    assert "EmptyFile" in cli.render([cluster("a"), policy()], "-f", "apps.yaml").codes
    refused = cli.render([cluster("a"), policy()], "-f", "apps.yaml", "--prune")
    assert (refused.status, cli.files()) == (1, before)
    assert "apps.yaml is empty" in refused.err
