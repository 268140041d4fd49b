"""Moorage on the only cluster that its user has, with no Cluster object."""

import json
import subprocess
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from builders import bare_pod, booking, cluster, group, reservation, thing
from clusters import Api, eventually
from hubs import Running, kubeconfig_for, token_of

import moorage
from moorage.model.core.objects import dig
from moorage.model.core.units import format_time
from moorage.sandbox import binaries
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

RESERVED, BOOKED = "moorage-reserved", "moorage-reservations"
USERS = {"nodeSelector": {"pool": "user"}, "tolerations": [{"key": "user"}]}
USER_NODES = {"labels": {"pool": "user"}, "taints": [{"key": "user", "effect": "NoSchedule"}]}
CAMPUS = cluster("campus", groups=[group(4, 1, "core"), group(4, 0, "user", "16Gi", maxNodes=6, **USER_NODES)])


@pytest.fixture(scope="module")
def campus(programs, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binaries, "programs", lambda version: programs)
        settings = Settings(node_delay=1, idle_after=3, new_pod_delay=4, pull_delay=2)
        running = Sandbox.up(tmp_path_factory.mktemp("campus"), moorage.load(CAMPUS).targets, settings)
    api = Api(running.kubeconfig, "campus", "jhub")
    api.enter()
    yield running, api
    api.close()
    running.down()


def outlook(end):
    def local(moment):
        return f"TZID=W. Europe Standard Time:{datetime.fromtimestamp(moment, ZoneInfo('Europe/Berlin')):%Y%m%dT%H%M%S}"

    event = f"UID:1\nSUMMARY:Workshop\nDESCRIPTION:- Workshop: 8\\n\nDTSTART;{local(end - 700)}\nDTEND;{local(end)}"
    return f"BEGIN:VCALENDAR\nPRODID:Microsoft Exchange Server 2010\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n"


@pytest.mark.slow
def test_a_booking_from_helm_warms_an_empty_group_seats_its_users_and_ends_without_the_controller(
    campus, programs, cli
):
    sandbox, api = campus
    claimants = {"podSelector": {"matchLabels": {"component": "server"}}, "podNamespaces": ["jhub"]}
    spec = booking(1, "", {"calendar": "configmap:calendars/team.ics"}, prePull=["lab"], claimants=claimants, **USERS)
    values = {
        "reservations": [{"name": "workshop", **spec["spec"]}],
        "calendars": {"team.ics": outlook(time.time() + 600)},
    }
    Path("values.json").write_text(json.dumps(values))
    helm = [programs["helm"], "install", "moorage", Path(__file__).parents[2] / "chart", "-f", "values.json"]
    where = ["-n", "moorage-system", "--create-namespace", "--kube-context", "campus"]
    subprocess.run([*helm, *where, "--kubeconfig", sandbox.kubeconfig], check=True)
    eventually(lambda: api.get("ClusterRole", "moorage").get("rules"))
    Path("controller").write_text(kubeconfig_for({"campus": (api, token_of(api, "moorage"))}))

    def status():
        found = api.get("Reservation", "workshop", BOOKED).get("status", {})
        return found | {condition["type"]: condition["reason"] for condition in found.get("conditions", ())}

    def remembered():
        groups = json.loads(
            dig(api.get("ConfigMap", "moorage-inventory-true-node-groups", "moorage-system"), "/data/nodeGroups")
        )
        return next(found for found in groups if found["name"] == "user")

    controller, counts = Running("controller", "controller", "--kubeconfig", "controller"), []
    try:
        eventually(lambda: status().get("Ready") == "Warm")
        assert (status()["warm"], len(api.names("Node", labels="pool=user"))) == (8, 2)
        eventually(lambda: remembered().keys() >= {"templates", "nodeStart", "imagePull"})
        with api.watching("Node", lambda nodes: counts.append(len(nodes))):
            api.create(*(bare_pod(f"user-{n}", labels={"component": "server"}, **USERS) for n in range(6)))
            eventually(lambda: [status().get(key) for key in ("claimed", "warm", "Ready")] == [6, 2, "Warm"])
            api.patch("ConfigMap", "calendars", {"data": {"team.ics": outlook(time.time() + 8)}}, namespace=BOOKED)
            eventually(lambda: api.list("Job", RESERVED)[0]["spec"]["activeDeadlineSeconds"] < 300)
            controller.end()
            assert api.ready(RESERVED)
            eventually(lambda: not api.pods(RESERVED))
    finally:
        controller.end()
        print(controller.log.read_text())
    assert (max(counts), len(api.ready())) == (3, 6)
    for name in api.names("Pod"):
        api.delete("Pod", name, gracePeriodSeconds=0)


def test_the_cron_job_of_a_rendered_folder_ends_its_reserved_pods(campus, programs, cli):
    """No container runs here, so its commands are run with its account's token."""
    sandbox, api = campus
    start = int(time.time())
    held = booking(2, "r", {"start": format_time(start), "duration": "1h"}, prePull=["lab"])
    cli.on("render", [CAMPUS, held], "--out", "out", "--kustomize", "--now", format_time(start))
    kubectl = [programs["kubectl"], "--kubeconfig", sandbox.kubeconfig, "--context", "campus"]
    subprocess.run([*kubectl, "apply", "-k", "out/campus"], check=True)
    eventually(lambda: len(api.ready(RESERVED)) == 3)
    (cron,) = api.list("CronJob", RESERVED)
    end = time.gmtime(start + 3600 + -start % 60)
    assert cron["spec"]["schedule"] == f"{end.tm_min} {end.tm_hour} {end.tm_mday}-31 {end.tm_mon} *"
    pod = dig(cron, "/spec/jobTemplate/spec/template/spec")
    api.create(thing("Pod", "admitted", pod, "v1", namespace=RESERVED))
    api.delete("Pod", "admitted", RESERVED, gracePeriodSeconds=0)
    Path("account").write_text(kubeconfig_for({"campus": (api, token_of(api, pod["serviceAccountName"], RESERVED))}))
    for container in pod["containers"]:
        subprocess.run([programs["kubectl"], *container["command"][1:], "--kubeconfig", "account"], check=True)
    eventually(lambda: not api.pods(RESERVED))


def definition(group_name, version, kind, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}]
    spec = {
        "group": group_name,
        "scope": scope,
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": versions,
    }
    notes = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
    return thing(
        "CustomResourceDefinition", f"{kind.lower()}s.{group_name}", spec, "apiextensions.k8s.io/v1", annotations=notes
    )


@pytest.mark.slow
def test_headroom_is_a_capacity_buffer_only_where_that_is_served_and_asked_for(campus, cli, monkeypatch):
    sandbox, api = campus
    monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig))

    def objects(*, asks):
        return [thing("Cluster", "campus", {"capacityBuffers": asks}), reservation(count=2, name="spare")]

    def created(*, asks):
        done = cli.on("plan --live -o json", objects(asks=asks))
        return {change["kind"] for change in done.json["changes"] if change["name"].startswith("spare")}

    assert created(asks=True) == {"Deployment"}
    api.create(definition("autoscaling.x-k8s.io", "v1beta1", "CapacityBuffer"))
    eventually(lambda: created(asks=True) == {"CapacityBuffer", "PodTemplate"})
    assert created(asks=False) == {"Deployment"}
    done = cli.on("apply --yes --timeout 2s", objects(asks=True))
    assert "no autoscaler has taken it up" in done.err
    (buffer,) = api.list("CapacityBuffer", RESERVED)
    assert (buffer["spec"]["replicas"], api.names("PodTemplate", RESERVED)) == (
        2,
        [buffer["spec"]["podTemplateRef"]["name"]],
    )
    cli.on("apply --yes", objects(asks=False))
    assert (api.names("CapacityBuffer", RESERVED), api.names("PodTemplate", RESERVED)) == ([], [])
    cli.on("apply --yes --prune", objects(asks=False)[:1])
    eventually(lambda: not api.pods(RESERVED))
