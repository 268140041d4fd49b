import json
from pathlib import Path

import pytest
from builders import API, as_list, booking, cluster, config_map, container, deployment, policy, secret, shard, thing

import moorage
from moorage.model.core.units import amounts, format_amount, parse_duration, parse_quantity, parse_time
from moorage.sources.yaml_writer import write_documents

WORLD = [cluster("a", labels={"city": "Zürich"}), policy(), deployment(replicas=2)]
TEXT = write_documents(WORLD)
PLACED = [{"name": "a", "replicas": 2}]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("---\n", "---\n# Source: empty.yaml\n---\n\ufeff").encode(),
        f"---\n{TEXT}---\nnull\n---\n{{}}\n".encode(),
        TEXT.replace("replicas: 2", 'replicas: "2"\n  strategy:').replace("taints: []", "taints:").encode(),
        json.dumps(as_list([as_list(WORLD)]), indent="\t").encode(),
        "\n".join(map(json.dumps, WORLD)).encode(),
        "\n---\n".join(map(json.dumps, WORLD)).encode(),
        json.dumps(
            [
                *WORLD[:2],
                {
                    "apiVersion": "apps/v1",
                    "kind": "DeploymentList",
                    "items": [{k: WORLD[2][k] for k in ("metadata", "spec")}],
                },
            ]
        ).encode(),
        (TEXT + "---\n" + TEXT).encode(),
    ],
)
def test_files_as_people_and_tools_save_them(cli, data):
    assert cli.run("plan", "-f", "-", "-o", "json", stdin=data).json["placements"][0]["targets"] == PLACED


def test_a_folder_with_other_files_lying_about(cli):
    files = {
        "a b/ALL.YML": TEXT,
        "README.md": "# hi: [",
        "values.yaml": "replicas: 3",
        "Chart.yaml": "apiVersion: v2\nname: x",
        "kustomization.yaml": "resources: [a b]",
        "tsconfig.json": "{ // no\n",
        ".git/x.yaml": "kind: [",
        "k/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nnamePrefix: x-",
    }
    for name, text in files.items():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text(text)
    Path("in/loop").symlink_to(".")
    done = cli.run("plan", "-f", "in", "-o", "json")
    assert done.json["placements"][0]["targets"] == PLACED
    assert "is not applied (namePrefix)" in done.out


def test_the_locale_and_the_time_zone_change_nothing(cli):
    Path("Zürich 1").mkdir()
    Path("Zürich 1/café.ics").write_text("BEGIN:VCALENDAR\nEND:VCALENDAR\n")
    windows = {"calendar": "café.ics"}, {"cron": "0 12 * * *", "duration": "30m"}
    Path("Zürich 1/A B.YML").write_bytes(write_documents([*WORLD, booking(3, "r", *windows)]).encode())
    odd = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "Asia/Kathmandu"}
    found = cli.process("plan", "-f", "Zürich 1", "--now", "2027-03-01T12:00:00Z", "-o", "json", env=odd).json
    assert (found["placements"][0]["targets"], found["reservations"][0]["active"]) == (PLACED, True)


def test_namespaces_for_objects_that_name_none(cli):
    Path("fleet.json").write_text(json.dumps([cluster("a"), policy(kind="ClusterPlacementPolicy"), deployment("one")]))
    Path("app.json").write_text(json.dumps([deployment("two"), deployment("own", namespace="mine")]))
    found = cli.run("plan", "-f", "fleet.json", "-f", "shop=app.json", "-n", "base", "-o", "json").json["placements"]
    assert [entry["workload"]["namespace"] for entry in found] == ["base", "mine", "shop"]


def test_all_errors_of_a_run_come_together_and_nothing_is_written(cli):
    Path("one.yaml").write_text(
        f"apiVersion: {API}\nkind: PlacementPolicy\nmetadata: {{name: p}}\n"
        "spec:\n  select: [{}]\n  divide: weighted\n"
        "  preferences:\n  - names: [a]\n    wieght: 2\n  - min: 3\n    max: 2\n"
    )
    Path("two.yaml").write_text("kind: Secret\nstringData:\n  k: hunter2: x\n")
    assert cli.process("render", "-f", "one.yaml", "-f", "two.yaml", "-f", "tow.yaml", "--out", "out") == (
        1,
        "",
        """\
error: one.yaml:6: PlacementPolicy default/p: spec.divide: "weighted" is not allowed here
       Did you mean "Weighted"?
error: one.yaml:9: PlacementPolicy default/p: spec.preferences[0].wieght: unknown field "wieght"
       Did you mean "weight"?
error: one.yaml:10: PlacementPolicy default/p: spec.preferences[1].min: min (3) is above max (2)
       Lower min or raise max.
error: tow.yaml: cannot read it: no such file or directory
       Did you mean "two.yaml"?
error: two.yaml:3: invalid YAML: mapping values are not allowed in this context
       Check the indentation, and quote values that hold ": " or start with a sign such as * or @.
5 errors.
""",
    )
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([policy(select=[])], "select is empty"),
        ([policy(select=None)], "select is empty"),
        ([policy(select=[None])], "expected a mapping"),
        ([policy(select=[{"name": None}])], "name is empty"),
        ([policy(targets={"names": None})], "names is empty"),
        ([policy(targets={"names": [""]})], "names is empty"),
        ([policy(preferences=[{"names": []}])], "names is empty"),
        ([policy(together="release")], 'Did you mean "Release"'),
        ([policy(select=[{"namespace": "other"}])], "reaches only its own namespace"),
        ([policy(failover={"after": 5})], "not a duration"),
        ([thing("PlacementPolicy", "p", {"select": [{}]})], '"divide" is missing. Use one of: Capacity'),
        ([policy(kind="PlacementPolcy")], 'Did you mean "PlacementPolicy"'),
        ([policy() | {"apiVersion": "moorage.io/v1alpha1"}], f'Did you mean "{API}"'),
        ([policy() | {"sepc": {}}], 'Did you mean "spec"'),
        ([cluster("a", nodes=3, maxNodes=2)], "above maxNodes"),
        ([cluster("a", nodes=10**6)], "passes the limit of 100,000"),
        ([cluster("a", extra={"memroy": 1})], 'Did you mean "memory"'),
        ([cluster("a", labels={"country": False})], "Quote it"),
        ([cluster("a", down_since="2027-03-01T11:00:00")], "no time zone"),
        ([cluster("a"), shard("a")], "a Cluster and a Shard"),
        ([shard("a", 5, softLimit=6)], "above capacity"),
        ([deployment(replicas=-1)], "spec.replicas: -1 is too small"),
        ([deployment(replicas=2**31)], "passes the limit"),
        ([deployment(cpu="2 cores")], "not a Kubernetes quantity"),
        (
            [deployment(pod={"containers": [container(resources={"limits": {"memory": "2gb"}})]})],
            'Did you mean "2Gi" or "2G"',
        ),
        ([deployment(pod={"containers": [container(resources={"request": {}})]})], 'Did you mean "requests"'),
        ([deployment(pod={"containers": []})], "no containers"),
        ([deployment(kind="Deploymnet")], 'Did you mean "Deployment"'),
        ([deployment() | {"apiVersion": "v1"}], 'Did you mean "apps/v1"'),
        ([deployment(annotations={"moorage.dev/dryrun": "true"})], 'Did you mean "moorage.dev/dry-run"'),
        ([deployment(annotations={"moorage.dev/dry-run": "yes"})], "expected true or false"),
        ([deployment(labels={"moorage.dev/dry-run": "true"})], "not a label"),
        ([secret(), secret(value="other")], "defined twice: stringData.k differs"),
        ([config_map(namespace="../x")], "not a namespace name"),
        ([{"kind": "Service", "metadata": {"name": "x"}}], '"apiVersion" is missing'),
        (["text"], "not a Kubernetes object"),
        (
            [thing("Reservation", "r", {"mode": "Booking", "count": 1, "unit": {"requests": {"cpu": 1}}})],
            "needs a window",
        ),
    ],
)
def test_bad_input(objects, message):
    with pytest.raises(moorage.InputError) as caught:
        moorage.load(as_list(objects))
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_nothing_on_standard_input_is_an_error(cli):
    assert "standard input is empty" in cli.run("plan", "-f", "-", stdin="\n").err


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "0.1", 100),
        ("cpu", "100u", 1),
        ("cpu", 1e3, 10**6),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "129e6", 129 * 10**6),
        ("memory", "1500m", 2),
        ("memory", "1k", 1000),
    ],
)
def test_quantities(resource, text, amount):
    assert amounts({resource: parse_quantity(text)}) == {resource: amount}
    assert amounts({resource: parse_quantity(format_amount(resource, amount))}) == {resource: amount}


def test_durations_and_times():
    assert [parse_duration(text) for text in ("90s", "1h30m", "2d", "1.5h", 0)] == [90, 5400, 172800, 5400, 0]
    assert parse_time("1970-01-01T02:00:00+01:00") == parse_time("1970-01-01t01:00:00z") == 3600


def test_a_secrets_value_that_is_not_text_is_refused_without_being_shown(cli):
    done = cli.on("plan", [secret(value=31337)])
    assert (done.status, "stringData.k" in done.err, "31337" in done.err) == (1, True, False)
