"""The Dockerfile, built on a base from debootstrap. The controller and an agent run from it as their pods would."""

import base64
import json
import os
import shutil
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from builders import deployment, on
from clusters import eventually
from hubs import HOME, Running

from moorage.install.installation import deployment as controller_deployment
from moorage.model.core.objects import dig

HAS_TOOLS = os.geteuid() == 0 and shutil.which("buildah") and shutil.which("debootstrap")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not HAS_TOOLS, reason="it takes root, buildah and debootstrap")]
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    storage = ["--storage-driver", "vfs", "--root", folder / "storage", "--runroot", folder / "run"]

    def run(*args):
        return subprocess.run(
            ["buildah", *storage, *args], check=True, stdout=subprocess.PIPE, text=True
        ).stdout.strip()

    base = run("from", "scratch")
    root = Path(run("mount", base))
    subprocess.run(["debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root], check=True)
    # The build fetches packages as this machine does.
    shutil.copy(os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile, root / "etc/authorities.crt")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/authorities.crt\n")
    run("commit", "--rm", base, "base")
    run("build", "--isolation", "chroot", "--pull-never", "--build-arg", "BASE=localhost/base", "-t", "moorage", ROOT)
    yield run
    shutil.rmtree(folder)


def start_pod(buildah, name, pod, api, token, kubeconfig=None):
    """With the image's own user, environment and entry point, and the files that a kubelet would mount."""
    image = json.loads(buildah("inspect", "--type", "image", "moorage"))["OCIv1"]["config"]
    root = Path(buildah("mount", buildah("from", "--pull-never", "moorage")))
    account = root / "run/secrets/kubernetes.io/serviceaccount"
    for folder in (account, root / "etc/moorage"):
        folder.mkdir(parents=True)
    (account / "token").write_text(token)
    (account / "namespace").write_text(HOME)
    (account / "ca.crt").write_bytes(base64.b64decode(api.access.server.certificate_authority_data))
    if kubeconfig:
        (root / "etc/moorage/kubeconfig").write_bytes(base64.b64decode(kubeconfig))
    (container,), (host, port) = pod["containers"], api.access.server.server.removeprefix("https://").split(":")
    env = [*image["Env"], f"KUBERNETES_SERVICE_HOST={host}", f"KUBERNETES_SERVICE_PORT={port}"]
    env += [f"{entry['name']}={entry['value']}" for entry in container.get("env", ())]
    program = ["chroot", f"--userspec={image['User']}:{image['User']}", root, "env", "-i", *env, *image["Entrypoint"]]
    return Running(name, *container["args"], program=program)


def test_the_controller_and_an_agent_run_from_the_image_as_a_user_other_than_root(buildah, hub, fleet, tokens):
    name, flags = f"moorage-{fleet.namespace}-agent", ("--hub-context", "hub", "--fleet", fleet.namespace)
    eventually(lambda: fleet.cli.run("join", "a", "--context", "a", *flags).status == 0, 180)
    with ExitStack() as stack:
        stack.callback(hub.api.delete, "Cluster", "a")
        stack.callback(fleet.a.delete, "Deployment", name, HOME)
        pod = dig(controller_deployment(fleet.namespace, "moorage"), "/spec/template/spec")
        hub.controllers.append(start_pod(buildah, "controller", pod, hub.api, tokens["hub"]))
        pod = dig(fleet.a.get("Deployment", name, HOME), "/spec/template/spec")
        kubeconfig = dig(fleet.a.get("Secret", name, HOME), "/data/kubeconfig")
        hub.agents.append(start_pod(buildah, "agent", pod, fleet.a, tokens["a"], kubeconfig))
        hub.grant()
        hub.put(on("a"), deployment(replicas=2))
        hub.ready("a: 2")
        assert hub.controllers[0].metric("leader") == 1
        assert [psutil.Process(found.process.pid).uids().real for found in hub.controllers + hub.agents] == [65532] * 2
