"""The editors' schema and the reader of files agree."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

import moorage
from moorage.install.editor_schema import schema_text
from moorage.sources.yaml_reader import read_documents

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(schema_text())
VALIDATOR = Draft7Validator(SCHEMA)
EXAMPLES = [body for path in sorted(ROOT.glob("examples/*/*.yaml")) for body in read_documents(path.read_text())]


def faults(bodies):
    return [error.message for body in bodies for error in VALIDATOR.iter_errors(body)]


def loads(body):
    Path("in.json").write_text(json.dumps(body))
    try:
        moorage.load("in.json")
    except moorage.InputError as error:
        return str(error)
    return True


def test_it_is_a_schema():
    Draft7Validator.check_schema(SCHEMA)


def test_the_examples_the_manual_and_what_moorage_writes_pass(cli):
    manual = "".join(page.read_text() for page in sorted(ROOT.glob("docs/**/*.md")))
    blocks = re.findall(r"^```yaml(?![^\n]*invalid)[^\n]*\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    Path("kubeconfig").write_text("kind: Config")
    cli.run("init", "--kubeconfig", "kubeconfig")
    cli.run("render", "-f", ROOT / "examples/shop", "--out", "out")
    texts = [*blocks, Path("fleet.yaml").read_text(), Path("out/placements.yaml").read_text()]
    assert faults([*EXAMPLES, *(body for text in texts for body in read_documents(text))]) == []


def misspelt(value):
    """Copies, each with one letter added to one key."""
    if isinstance(value, dict):
        for key, entry in value.items():
            yield {name + "x" * (name == key): other for name, other in value.items()}
            yield from (value | {key: changed} for changed in misspelt(entry))
    elif isinstance(value, list):
        yield from ([changed, *value[1:]] for entry in value[:1] for changed in misspelt(entry))


def test_a_field_that_plan_does_not_know_is_marked(cli):
    own = {body["kind"]: body for body in EXAMPLES if body["apiVersion"].startswith("moorage")}
    typos = [typo for body in own.values() for typo in misspelt(body) if "unknown field" in str(loads(typo))]
    assert len(typos) > 40
    assert [typo for typo in typos if VALIDATOR.is_valid(typo)] == []


@pytest.mark.parametrize(
    ("kind", "spec", "is_valid"),
    [
        ("Tenant", "null", True),
        ("Tennant", "{}", False),
        ("Shard", "null", False),
        ("Shard", "{capacity: '10', softLimit: null}", True),
        ("Shard", "{capacity: ten}", False),
        ("Shard", "{capacity: -1}", False),
        ("Shard", "{capacity: 1.5}", False),
        ("Cluster", "{nodeGroups: [{name: a, allocatable: {cpu: 0.5, memory: 1e9, pods: '9'}}]}", True),
        ("Cluster", "{nodeGroups: [{name: a, allocatable: {memory: 16GB}}]}", False),
        ("PlacementPolicy", "{select: [{}], divide: Pack, partial: 'false', failover: {after: 1h30m}}", True),
        ("PlacementPolicy", "{select: [{}], divide: Pack, together: null, failover: {after: 0}}", True),
        ("PlacementPolicy", "{select: [{}], divide: Pack, failover: {after: 5}}", False),
        ("PlacementPolicy", "{select: [{}], divide: Pack, partial: maybe}", False),
        ("PlacementPolicy", "{select: [{}], divide: Pack, targets: {names: null}}", False),
        ("PlacementPolicy", "{select: [{}], divide: pack}", False),
        ("PlacementPolicy", "{select: [], divide: Pack}", False),
        ("OverridePolicy", "{select: [{}], rules: [{env: {A: b}, args: [a, {remove: [b]}], labels: {a: null}}]}", True),
        ("OverridePolicy", "{select: [{}], rules: [{env: [{name: A, valeu: b}]}]}", False),
        ("Placement", "{workload: {apiVersion: apps/v1, kind: Deployment, name: a}, targets: [], later: 1}", True),
    ],
)
def test_both_take_the_same_values(cli, kind, spec, is_valid):
    (body,) = read_documents(f"{{apiVersion: moorage.dev/v1alpha1, kind: {kind}, metadata: {{name: a}}, spec: {spec}}}")
    assert (loads(body) is True, VALIDATOR.is_valid(body)) == (is_valid, is_valid)
