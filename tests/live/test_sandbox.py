import json
from pathlib import Path

import psutil
import pytest
from builders import cluster, thing
from clusters import eventually
from marks import planted_secret, reveals

from moorage.model.core.objects import dig
from moorage.sandbox.lifecycle import Sandbox


@pytest.mark.slow
def test_up_faults_and_down_leave_no_process_and_keep_other_files(cli, programs, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(Path(programs["kube-apiserver"]).parent))
    Path("fleet.json").write_text(json.dumps([thing("Cluster", "one", {}), planted_secret()]))
    done = cli.process("sandbox", "up", "-f", "fleet.json", "--dir", "my box")
    try:
        assert done.out == f"export KUBECONFIG='{Path('my box/kubeconfig').resolve()}'\n", done.err
        kept = (path for path in Path("my box").rglob("*") if path.is_file() and "etcd" not in path.parts)
        assert not any(map(reveals, [done.err, *(path.read_text(errors="replace") for path in kept)]))
        sandbox = Sandbox(Path("my box"))
        processes = [process for plane in sandbox.description.planes for process in sandbox.processes(plane)]
        listening = [c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        assert "is running" in cli.run("sandbox", "up", "-f", "fleet.json", "--dir", "my box").err
        for verb, state in (("stop", "stopped"), ("restart", "running"), ("freeze", "frozen")):
            cli.run("sandbox", verb, "one", "--dir", "my box")
            assert f"one      {state}" in cli.run("sandbox", "status", "--dir", "my box").out
        processes += sandbox.processes(sandbox.plane("one"))
        Path("my box/notes.txt").write_text("mine")
    finally:
        cli.run("sandbox", "down", "--dir", "my box")
    assert [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert [path.name for path in Path("my box").iterdir()] == ["notes.txt"]


def test_it_refuses_what_it_cannot_do_safely(cli):
    Path("fleet.json").write_text(json.dumps(cluster("hub")))
    assert "called hub" in cli.run("sandbox", "up", "-f", "fleet.json", "--dir", "box").err
    Path("fleet.json").write_text(json.dumps(cluster("a")))
    Path("kubeconfig").write_text("mine")
    assert "needs this name" in cli.run("sandbox", "up", "-f", "fleet.json", "--dir", ".").err
    assert "no sandbox here" in cli.run("sandbox", "down", "--dir", ".").err
    assert Path("kubeconfig").read_text() == "mine"


@pytest.mark.slow
def test_a_pod_that_no_event_wakes_is_tried_again(fleet):
    def tries():
        events = fleet.a.list("Event", fields="reason=FailedScheduling")
        return sum(dig(event, "/series/count") or 1 for event in events)

    fleet.a.enter()
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}
    fleet.a.create(thing("Pod", "parked", {"containers": [{"name": "c", "image": "c"}], "volumes": [volume]}, "v1"))
    eventually(lambda: tries() > 1)
