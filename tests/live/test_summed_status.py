"""The real kubectl and helm, against a hub that runs no workload controllers."""

import subprocess
from pathlib import Path

import pytest
from builders import cluster, container, daemon_set, deployment, job, policy, thing
from clusters import eventually
from hubs import install

import moorage
from moorage.model.core.objects import dig
from moorage.sandbox import binaries
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

pytestmark = pytest.mark.slow
CLUSTERS = [cluster("a", 8, 2), cluster("b", 8)]
CHART = Path(__file__).parent / "charts/shop"


@pytest.fixture(scope="module")
def sandbox(programs, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binaries, "programs", lambda version: programs)
        running = Sandbox.up(tmp_path_factory.mktemp("bare"), moorage.load(*CLUSTERS).targets, Settings())
    yield running
    running.down()


@pytest.fixture(scope="module")
def tokens(sandbox, programs):
    return install(sandbox, programs)


@pytest.fixture
def tool(hub, programs):
    hub.put(*(thing("Cluster", name, {}) for name in "ab"))
    hub.grant()
    hub.start()

    def run(program, *args):
        words = [programs[program], *map(str, args), "-n", hub.namespace]
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return done.returncode, done.stdout

    return run


def web(tag):
    return deployment(replicas=9, pod={"containers": [container("10m", image=f"example.com/app:{tag}")]})


def test_kubectl_tells_the_truth_about_every_kind(hub, fleet, tool):
    schedule = {"schedule": "* * * * *", "jobTemplate": {"spec": job(cpu="10m")["spec"]}}
    stateful = deployment("db", 2, "10m", kind="StatefulSet")
    hub.put(policy(), web("1"), stateful, daemon_set(cpu="10m"), job(cpu="10m"))
    hub.put(thing("CronJob", "nightly", schedule, "batch/v1"))
    for name in ("deployment/web", "statefulset/db", "daemonset/logs"):
        status, said = tool("kubectl", "rollout", "status", name, "--timeout=60s")
        assert status == 0, said
    assert [len(api.ready(labels="app=web")) for api in (fleet.a, fleet.b)] == [5, 4]
    assert tool("kubectl", "get", "deploy/web", "--no-headers")[1].split()[1:4] == ["9/9", "9", "9"]
    assert tool("kubectl", "get", "daemonset/logs", "--no-headers")[1].split()[1:4] == ["3", "3", "3"]
    assert tool("kubectl", "wait", "--for=condition=Available", "deploy/web", "--timeout=60s")[0] == 0
    assert tool("kubectl", "wait", "--for=condition=Complete", "job/migrate", "--timeout=60s")[0] == 0

    hub.put(web("2"))
    assert tool("kubectl", "rollout", "status", "deploy/web", "--timeout=60s")[0] == 0
    pods = [pod for api in (fleet.a, fleet.b) for pod in api.ready(labels="app=web")]
    assert [dig(pod, "/spec/containers/0/image") for pod in pods] == ["example.com/app:2"] * 9

    hub.put(web("ImagePullBackOff"))
    status, said = tool("kubectl", "rollout", "status", "deploy/web", "--timeout=90s")
    assert (status, "exceeded its progress deadline" in said) == (1, True), said
    assert "ImagePullBackOff" in hub.status()["conditions"][1]["message"]

    (member,) = (api for api in (fleet.a, fleet.b) if api.get("CronJob", "nightly"))
    member.patch("CronJob", "nightly", {"status": {"lastSuccessfulTime": "2027-01-01T00:00:00Z"}}, "status")
    eventually(lambda: dig(hub.api.get("CronJob", "nightly"), "/status/lastSuccessfulTime"))
    member.delete("CronJob", "nightly")


def test_helm_waits_for_a_release_and_its_hooks_on_every_cluster(hub, fleet, tool):
    hub.put(policy("Duplicate"))
    status, said = tool("helm", "install", "shop", CHART, "--wait", "--timeout=90s")
    assert status == 0, said
    for api in (fleet.a, fleet.b):
        assert [len(api.ready(labels=f"app={name}")) for name in ("web", "api")] == [1, 1]
        assert [dig(api.get("Job", name), "/status/succeeded") for name in ("a-migrate", "seed")] == [1, 1]
        assert api.get("Secret", "password")
    first = fleet.a.get("Job", "a-migrate")["metadata"]["uid"]

    status, said = tool("helm", "upgrade", "shop", CHART, "--set-string=version=2", "--wait", "--timeout=90s")
    assert status == 0, said
    for api in (fleet.a, fleet.b):
        assert {dig(pod, "/spec/containers/0/image") for pod in api.ready()} == {"example.com/shop:2"}
    assert fleet.a.get("Job", "a-migrate")["metadata"]["uid"] != first

    status, said = tool("helm", "uninstall", "shop", "--timeout=60s")
    assert status == 0, said
    eventually(lambda: not fleet.a.names("Deployment") and not fleet.b.names("Deployment"))
    assert "wipe" not in fleet.a.names("Job")
