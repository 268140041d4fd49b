import base64
import json
from pathlib import Path

import pytest
import yaml
from builders import as_list, cluster, config_map, deployment, policy, secret, thing, using, webhook

from moorage.sources.yaml_reader import read_documents

APP = [deployment(pod=using("conf")), config_map(), secret()]


def bundled(cli, objects, *args):
    return cli.run("bundle", "shop", "-f", "-", *args, stdin=json.dumps(as_list(objects)))


def kinds(done):
    return [body["kind"] for body in read_documents(done.out)]


def test_a_bundle_renders_as_its_objects_would(cli):
    Path("bundle.yaml").write_text(bundled(cli, APP).out)
    assert cli.render([cluster("a"), policy()], "-f", "bundle.yaml").status == 0
    assert cli.rendered("a").keys() >= {"Deployment/web", "ConfigMap/conf", "Secret/key"}


def test_secret_values_are_only_in_secrets_and_change_no_other_part(cli):
    first, second = (list(read_documents(bundled(cli, [*APP[:2], secret(value=v)]).out)) for v in ("hunter2", "x"))
    assert [body["kind"] for body in first] == ["Secret", "Bundle"]
    assert (first[1] == second[1], b"hunter2" in base64.b64decode(first[0]["data"]["manifests"])) == (True, True)


def test_what_is_beyond_one_namespace_makes_a_cluster_bundle_and_policies_stay_beside_it(cli):
    assert kinds(bundled(cli, [deployment(), webhook()])) == ["ClusterBundle"]
    assert kinds(bundled(cli, [deployment(), deployment(namespace="other")])) == ["ClusterBundle"]
    assert kinds(bundled(cli, [deployment()], "--cluster-wide")) == ["ClusterBundle"]
    assert kinds(bundled(cli, [deployment(), policy()])) == ["PlacementPolicy", "Bundle"]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([], "nothing to bundle"),
        ([config_map(value="x" * 1_500_000)], "passes the limit"),
        ([deployment(namespace="moorage-system")], "Moorage's own namespace"),
        ([deployment(replicas=-1)], "replicas"),
    ],
)
def test_nothing_is_printed_for_what_cannot_be_bundled(cli, objects, cause):
    done = bundled(cli, objects)
    assert (done.status, done.out, cause in done.err) == (1, "", True), done.err


@pytest.mark.parametrize(
    ("inside", "cause"),
    [
        (secret(), "belong in a Secret"),
        (webhook(), "only objects of its own namespace"),
        (deployment(namespace="other"), "only objects of its own namespace"),
        (thing("Grant", "g", {"namespaces": ["default"]}), "Moorage's own kinds"),
    ],
)
def test_a_bundle_that_was_written_by_hand_gets_no_further(cli, inside, cause):
    done = cli.on("plan", [cluster("a"), policy(), thing("Bundle", "b", {"manifests": [inside]})])
    assert (done.status, cause in done.err, "hunter2" in done.err) == (1, True, False), done.err


def test_a_missing_part_is_named(cli):
    *_, main = read_documents(bundled(cli, APP).out)
    Path("bundle.yaml").write_text(yaml.safe_dump(main))
    assert "its part Secret default/shop.secrets-1 is not there" in cli.run("plan", "-f", "bundle.yaml").err
