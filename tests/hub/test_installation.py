import json
import os
import subprocess
from pathlib import Path

import pytest

from moorage.install.definitions import definitions
from moorage.install.installation import member_objects, shared_objects
from moorage.sandbox.dense_packing import PROFILE
from moorage.sources.observation import READERS
from moorage.sources.yaml_reader import read_documents
from moorage.sources.yaml_writer import write_documents

CHART = Path(__file__).parents[2] / "chart"


@pytest.mark.parametrize(("file", "objects"), [("crds/definitions.yaml", definitions), ("shared.yaml", shared_objects)])
def test_the_charts_generated_files_are_current(file, objects):
    text = "# Written by `make reference`.\n" + write_documents(objects())
    if os.environ.get("MOORAGE_UPDATE_DOCS"):
        (CHART / file).write_text(text)
    assert (CHART / file).read_text() == text


@pytest.mark.parametrize("fleet", ["default", "batch"])
def test_the_chart_and_install_give_the_same_objects(cli, programs, fleet):
    command = [programs["helm"], "template", CHART, "-n", "moorage-system", "--include-crds", "--set", f"fleet={fleet}"]
    charted = subprocess.run(command, capture_output=True, check=True, text=True).stdout

    def by_name(text):
        return {
            (o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]): o
            for o in read_documents(text)
            if o and o["kind"] != "Namespace"
        }

    assert by_name(charted) == by_name(cli.run("install", "--print", "--fleet", fleet).out)


def test_the_charts_dense_scheduler_has_the_profile_that_the_sandbox_tests(programs):
    command = [programs["helm"], "template", CHART, "-n", "moorage-system", "--set", "denseScheduler.enabled=true"]
    objects = read_documents(subprocess.run(command, capture_output=True, check=True, text=True).stdout)
    (config,) = (o["data"]["config.yaml"] for o in objects if o and o["kind"] == "ConfigMap")
    assert next(read_documents(config))["profiles"] == [PROFILE]


def controller_pod(programs, setting):
    command = [programs["helm"], "template", CHART, "-n", "moorage-system", "--set", "shared=false", "--set", setting]
    (deployment,) = filter(None, read_documents(subprocess.check_output(command, text=True)))
    return deployment["spec"]["template"]["spec"]


@pytest.mark.parametrize("setting", ["tlsSecret=serving", "extraArgs={--tls-cert,a.crt,--tls-key,a.key}"])
def test_the_probes_use_tls_when_the_controller_does(programs, setting):
    (container,) = controller_pod(programs, setting)["containers"]
    assert [container[probe]["httpGet"]["scheme"] for probe in ("livenessProbe", "readinessProbe")] == ["HTTPS"] * 2


def test_the_shards_credentials_are_read_where_their_secret_is_mounted(programs):
    pod = controller_pod(programs, "shardCredentialsSecret=loads")
    (container,) = pod["containers"]
    (volume,) = (v["name"] for v in pod["volumes"] if v.get("secret") == {"secretName": "loads"})
    (folder,) = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == volume)
    assert f"--shard-credentials-dir={folder}" in container["args"]


def test_the_certificate_is_read_where_its_secret_is_mounted(programs):
    pod = controller_pod(programs, "tlsSecret=serving")
    (container,) = pod["containers"]
    (volume,) = (v["name"] for v in pod["volumes"] if v.get("secret") == {"secretName": "serving"})
    (folder,) = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == volume)
    assert {f"--tls-cert={folder}/tls.crt", f"--tls-key={folder}/tls.key"} <= set(container["args"])


def test_the_chart_takes_reservations_pull_secrets_environment_and_annotations(programs, tmp_path, cli):
    feed = {"calendar": "https://outlook.example.com/x/calendar.ics"}
    values = {
        "reservations": [{"name": "floor", "mode": "Nodes", "count": 3}, {"name": "fed", "spec": {"windows": [feed]}}],
        "imagePullSecrets": [{"name": "registry"}],
        "env": [{"name": "NO_PROXY", "value": "*"}],
        "serviceAccount": {"annotations": {"example.com/role": "a: b"}},
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    command = [programs["helm"], "template", CHART, "-n", "moorage-system", "-f", tmp_path / "values.json"]
    text = subprocess.check_output(command, text=True)
    objects = {(o["kind"], o["metadata"]["name"]): o for o in read_documents(text) if o}
    pod = objects["Deployment", "moorage"]["spec"]["template"]["spec"]
    assert (pod["imagePullSecrets"], pod["containers"][0]["env"][1:]) == (values["imagePullSecrets"], values["env"])
    assert "--calendar-host=outlook.example.com" in pod["containers"][0]["args"]
    assert objects["ServiceAccount", "moorage"]["metadata"]["annotations"] == {"example.com/role": "a: b"}
    assert objects["Reservation", "floor"]["spec"] == {"mode": "Nodes", "count": 3}
    assert "runAsUser" not in text


def test_a_members_account_may_list_every_kind_that_is_observed():
    rules = [rule for body in member_objects() for rule in body.get("rules", ()) if "list" in rule["verbs"]]
    allowed = {(rule["apiGroups"][0], plural) for rule in rules for plural in rule["resources"]}
    observed = {(group, kind.lower() + ("es" if kind.endswith("s") else "s")) for group, kind in READERS}
    assert observed - allowed == set()
