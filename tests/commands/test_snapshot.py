import json
from pathlib import Path

import pytest
import yaml
from builders import as_list, bare_pod, thing

HEARD = [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2027-03-01T10:00:00Z"}]
NODE = thing("Node", "n1", {}, "v1", status={"allocatable": {"cpu": "4", "pods": "110"}, "conditions": HEARD})
DUMP = as_list([NODE, bare_pod("p", nodeName="n1"), thing("Service", "ignored", {}, "v1")])
KINDLESS = {"items": [{k: v for k, v in item.items() if k not in ("kind", "apiVersion")} for item in DUMP["items"]]}


def snapshot(cli, data):
    Path("dump").write_bytes(data)
    return cli.run("snapshot", "--from-dump", "dump", "--cluster", "a", "--out", "out")


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(DUMP).encode(),
        json.dumps(DUMP, indent=4).replace("\n", "\r\n").encode(),
        json.dumps(DUMP, indent=4).encode("utf-16"),
        json.dumps(DUMP, indent=4).encode("utf-8-sig"),
        json.dumps(KINDLESS).encode(),
        "\n".join(map(json.dumps, DUMP["items"])).encode(),
        yaml.safe_dump(DUMP).encode(),
    ],
    ids=["compact", "crlf", "utf-16", "bom", "kindless", "jq", "yaml"],
)
def test_a_dump_in_any_form_gives_the_same_plan(cli, data):
    assert snapshot(cli, data).status == 0
    (usage,) = cli.on("plan", [], "-f", "out", "-o", "json").json["usage"]
    assert (usage["before"]["resources"]["cpu"], usage["ageSeconds"]) == (
        {"used": 1000, "capacity": 4000, "reserved": 0},
        7200,
    )


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "empty"),
        (json.dumps(DUMP, indent=4)[:-200], "dump:"),
        (json.dumps(as_list([bare_pod("p")])), "no nodes"),
        (json.dumps(DUMP | {"metadata": {"continue": "x"}}), "one page"),
        (json.dumps(DUMP, indent=4).replace('"4"', '"four"'), "dump:14: status.allocatable.cpu"),
    ],
    ids=["empty", "cut short", "no nodes", "one page", "bad quantity"],
)
def test_a_partial_dump_is_refused(cli, text, told):
    done = snapshot(cli, text.encode())
    assert (done.status, told in done.err, Path("out").exists()) == (1, True, False), done.err


def test_it_overwrites_only_snapshots(cli):
    Path("out").mkdir()
    Path("out/a.json").write_text("mine")
    assert (snapshot(cli, json.dumps(DUMP).encode()).status, Path("out/a.json").read_text()) == (1, "mine")
