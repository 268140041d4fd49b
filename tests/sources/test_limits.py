"""Each limit lets through what is at it, and names itself past it. The costly ones are scaled down."""

import io
import json
import os
from pathlib import Path

import pytest
from builders import as_list, booking, cluster, config_map, day, deployment, group, override, plan, policy, shard, thing

import moorage
from moorage.model.api import inputs
from moorage.model.calendars import title_patterns
from moorage.model.core.errors import FieldError
from moorage.sources import documents, dumps, files, lines, yaml_reader
from moorage.sources.yaml_writer import write_documents


def refusal(*sources):
    try:
        moorage.load(*sources)
    except moorage.InputError as error:
        return str(error)
    return ""


def fill(folder, count, extra=""):
    for number in range(count):
        (folder / f"{number}.yaml").write_text(write_documents([config_map(f"c{number}")]) + extra)


@pytest.mark.parametrize(
    ("module", "limit", "value", "words"),
    [
        (files, "MAX_FILES", 3, "the folder passes the limit of 3 files"),
        (files, "MAX_VALUES", 33, "the folder passes the limit of 33 values"),
        (files, "MAX_FILE_BYTES", 300, "the folder passes the limit of 0 MiB"),
        (yaml_reader, "MAX_ALIASED_VALUES", 9, "aliases expand past the limit of 9 values"),
    ],
)
def test_small_files_add_up(tmp_path, monkeypatch, module, limit, value, words):
    monkeypatch.setattr(module, limit, value)
    fill(tmp_path, 3, "a: &a [1, 2]\nb: *a\n")
    assert refusal(tmp_path) == ""
    fill(tmp_path, 4, "a: &a [1, 2]\nb: *a\n")
    assert words in refusal(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("entry", ["- 0\n", "-\n", "-\r", "0,", "? a\n", "a:\n", "["])
def test_no_form_of_value_escapes_the_count(entry, encoding):
    assert documents.most_values((entry * 50).encode(encoding)) >= 49


def test_a_file_with_too_many_values_or_objects(tmp_path, monkeypatch):
    (tmp_path / "a.json").write_text("[" + "0," * 8_000_000 + "0]")
    assert "the file passes the limit of 8,000,000 values" in refusal(tmp_path / "a.json")
    monkeypatch.setattr(documents, "MAX_OBJECTS", 1)
    assert refusal(as_list([shard("a")])) == ""
    assert "limit of 1 objects" in refusal(as_list([shard("a"), shard("b")]))


def test_what_render_wrote_may_hold_more_values(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_VALUES", 3)
    (tmp_path / "a.yaml").write_text(files.RENDERED_MARK + write_documents([config_map()]), newline="\r\n")
    assert refusal(tmp_path / "a.yaml") == ""
    monkeypatch.setattr(files, "MAX_RENDERED_VALUES", 4)
    assert "limit of 4 values" in refusal(tmp_path / "a.yaml")


def test_a_long_key_counts_each_time_that_an_alias_repeats_it(monkeypatch):
    monkeypatch.setattr(yaml_reader, "MAX_ALIASED_VALUES", 20)
    with pytest.raises(yaml_reader.TextError, match="aliases expand"):
        list(yaml_reader.read_documents(f"a: &a {{{'k' * 1000}: 1}}\nb: [*a, *a, *a]"))


def test_a_dump_that_is_too_large(tmp_path, monkeypatch):
    with (tmp_path / "dump").open("w+b") as file:
        file.truncate(2**30 + 1)
        with pytest.raises(moorage.InputError, match="limit of 1 GiB"):
            dumps.Dumps().add(file, "dump")
        assert file.tell() < 2**22
    monkeypatch.setattr(dumps, "MAX_DUMP_OBJECTS", 1)
    with pytest.raises(moorage.InputError, match="limit of 1 objects"):
        dumps.Dumps().add(io.BytesIO(json.dumps(as_list([config_map()] * 2)).encode()), "dump")


def test_a_dump_in_yaml_has_the_limits_of_a_file(monkeypatch):
    monkeypatch.setattr(dumps, "MAX_VALUES", 3)
    with pytest.raises(moorage.InputError, match="or 3 values"):
        dumps.Dumps().add(io.BytesIO(write_documents([config_map()]).encode()), "dump")


def test_a_flood_of_errors_is_cut_short():
    unknown = {f"k{number}": 1 for number in range(3000)}
    for flood in (as_list({"kind": key} for key in unknown), shard("s", **unknown), shard("s") | unknown):
        assert 900 < len(refusal(flood).splitlines()) < 1010


def test_an_error_too_far_into_a_file_has_no_line_rather_than_a_wrong_one(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_MOST_EVENTS", 30)
    (tmp_path / "a.yaml").write_text(write_documents([shard(name, "many") for name in "abcd"]))
    with pytest.raises(moorage.InputError) as caught:
        moorage.load(tmp_path / "a.yaml")
    assert {problem.object: problem.line for problem in caught.value.problems}.items() >= {
        ("Shard a", 6),
        ("Shard d", 0),
    }


def test_a_named_pipe_in_a_folder_is_passed_over_and_a_broken_link_is_not(tmp_path):
    fill(tmp_path, 1)
    os.mkfifo(tmp_path / "pipe.yaml")
    assert refusal(tmp_path) == ""
    Path(tmp_path, "link.yaml").symlink_to("absent")
    assert "link.yaml: cannot read it" in refusal(tmp_path)


def resources(count):
    return {f"example.com/r{number}": 1 for number in range(count)}


def crons(count):
    return [{"cron": "0 * * * *", "duration": "1m"}] * count


def components(count):
    return {"group": "a.io", "kind": "A", "components": [{"name": f"c{number}"} for number in range(count)]}


def matching(pattern):
    return [booking(1, "r", {"calendar": "https://calendar.invalid/a.ics", "match": pattern})]


@pytest.mark.parametrize(
    ("build", "most", "words"),
    [
        (lambda n: [cluster(f"c{i}", 8, 100_000, memory=1) for i in range(n)], 50, "limit of 5,000,000"),
        (lambda n: [cluster("a", 8, 100_000, extra=resources(n))], 297, "limit of 30,000,000"),
        (lambda n: [cluster("a", groups=[group(name=f"g{i}") for i in range(n)])], 1000, "limit of 1,000"),
        (lambda n: [thing("WorkloadKind", "k", components(n))], 100, "limit of 100"),
        (lambda n: [override({"args": ["a"] * n})], 2000, "limit of 2,000 edits"),
        (lambda n: [booking(1, "r", *[day(2)] * n)], 1000, "limit of 1,000 entries"),
        (lambda n: [booking(1, "r", *[{"calendar": "https://calendar.invalid/"}] * n)], 20, "20 calendars"),
        (lambda n: [booking(1, "r", *crons(n))], 6, "limit of 5,000 windows"),
        (lambda n: [booking(1, "r", *crons(1), leadTime=f"{n}d")], 208, "limit of 5,000 windows"),
        (lambda n: [booking(1, "r", leadTime=f"{n}d")], 365, "limit of 365 days"),
        (lambda n: [booking(1, "r", {"start": f"{n}-01-01T00:00:00Z", "duration": "1h"})], 8999, "1970 to 8999"),
        (lambda n: [policy(failover={"after": f"{n}d"})], 36_500, "limit of 36,500 days"),
        (lambda n: matching("a" * n), 200, "200 characters"),
    ],
)
def test_at_a_limit_and_past_it(build, most, words):
    assert refusal(as_list(build(most))) == ""
    assert words in refusal(as_list(build(most + 1)))


def test_the_nodes_of_snapshots_count(monkeypatch):
    nodes = [{"names": ["a", "b", "c"], "allocatable": {"cpu": 1}}]
    monkeypatch.setattr(inputs, "MAX_FLEET_NODES", 2)
    assert "3 nodes" in refusal(thing("Snapshot", "a", {"time": "2027-03-01T12:00:00Z", "nodes": nodes, "pods": []}))


@pytest.mark.parametrize("pattern", ["a{101}{100}", "a{99999999999999999999}", "a" * 201, "("])
def test_a_pattern_that_cannot_be_compiled_cheaply_is_refused(pattern):
    assert "windows[0].match" in refusal(as_list(matching(pattern)))


def test_a_pattern_gets_only_so_much_time(monkeypatch):
    pattern = r"(?i)^\s*(workshop|class|[*+?|]lab)\s+\d+"
    assert title_patterns.fitting(pattern, frozenset([" Class 7", "lunch", "+lab 1"])) == {" Class 7", "+lab 1"}
    monkeypatch.setattr(title_patterns, "_SECONDS", 0.05)
    with pytest.raises(FieldError, match="seconds on these titles"):
        title_patterns.fitting("(a|aa)+$", frozenset(["a" * 150 + "!"]))


def copy(source, path):
    return {"op": "copy", "from": source, "path": path}


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ([{"patch": [copy("/spec", f"/spec/x{n}") for n in range(20)]}], "limit of 64 KiB"),
        ([{"merge": {"x": [0] * 30_000}}, *({"patch": [copy("/x", f"/x{n}")]} for n in range(3))], "100,000 values"),
        ([{"merge": {"a": "a" * 3 * 2**20}}], "limit of 3 MiB"),
        ([{"merge": {"a": {}}, "patch": [copy("/a", "/a" * (2**n + 1)) for n in range(7)]}], "limit of 100 levels"),
        ([{"merge": {"a": {}}, "patch": [copy("/a", "/a" * (2**n + 1)) for n in range(12)]}], "limit of 100 levels"),
    ],
)
def test_an_override_cannot_blow_an_object_up(rules, words):
    with pytest.raises(moorage.InputError, match=words):
        plan(cluster("a"), policy(), deployment(), override(*rules))


def test_a_patch_does_not_edit_its_own_rule(cli):
    steps = [{"op": "add", "path": "/spec/b", "value": [1]}]
    steps += [{"op": "add", "path": f"/spec/{name}/-", "value": 2} for name in "ab"]
    rule = {"merge": {"spec": {"a": [1]}}, "patch": steps}
    cli.render([cluster("a"), policy(), deployment("one"), deployment("two"), override(rule)])
    assert {
        json.dumps([body["spec"]["a"], body["spec"]["b"]]) for body in cli.rendered("a").values() if "spec" in body
    } == {"[[1, 2], [1, 2]]"}
