"""What it costs to read 10,000 pods from a dump, and to start a sandbox."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from moorage.sandbox.lifecycle import Sandbox

MOORAGE = [sys.executable, "-m", "moorage"]


def pod(number: int) -> dict:
    app = f"app-{number // 10}"
    container = {
        "name": "app",
        "image": f"example.com/{app}:1.2.3",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}" * 4} for n in range(30)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": f"{100 + number // 10 % 300}m", "memory": "256Mi"}},
        "volumeMounts": [{"name": f"volume-{n}", "mountPath": f"/etc/{app}/{n}"} for n in range(8)],
    }
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    metadata = {
        "name": f"{app}-hash-{number}",
        "namespace": f"team-{number // 500}",
        "labels": {"app": app, "pod-template-hash": "hash"},
        "annotations": {f"example.com/note-{n}": "x" * 60 for n in range(10)},
        "ownerReferences": [{"kind": "ReplicaSet", "name": f"{app}-hash", "controller": True}],
    }
    conditions = [{"type": kind, "status": "True", "lastTransitionTime": "2027-01-01T00:00:00Z"} for kind in kinds]
    spec = {"nodeName": f"node-{number % 200}", "containers": [container]}
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Running", "conditions": conditions}}


def write_dump(path: Path) -> None:
    status = {"allocatable": {"cpu": "32", "memory": "128Gi", "pods": "110"}}
    nodes = [{"kind": "Node", "metadata": {"name": f"node-{n}"}, "status": status} for n in range(200)]
    with path.open("w") as file:
        json.dump({"kind": "List", "items": [*nodes, *map(pod, range(10_000))]}, file, indent=4)


def measure_dump(folder: Path) -> None:
    dump = folder / "dump.json"
    subprocess.run([sys.executable, __file__, str(dump)], check=True)  # A child's peak memory starts at its parent's.
    command = [*MOORAGE, "snapshot", "--from-dump", str(dump), "--cluster", "a", "--out", str(folder)]
    _, status, used = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    size, cpu = dump.stat().st_size / 1e6, used.ru_utime + used.ru_stime
    print(f"A dump of 10,000 pods ({size:.0f} MB): {cpu:.2f} CPU-s, {used.ru_maxrss / 1e3:.0f} MB")


def measure_sandbox(folder: Path) -> None:
    start, shop = time.monotonic(), Path(__file__).parent.parent / "examples/shop"
    subprocess.run([*MOORAGE, "sandbox", "up", "-f", shop, "--dir", folder], check=True, capture_output=True)
    seconds, sandbox = time.monotonic() - start, Sandbox(folder)
    try:
        processes: list[psutil.Process] = [p for plane in sandbox.description.planes for p in sandbox.processes(plane)]
        rss, pss = (sum(getattr(p.memory_full_info(), kind) for p in processes) / 1e9 for kind in ("rss", "pss"))
        print(
            f"A hub and three members: up in {seconds:.0f} s, {rss:.2f} GB resident, {pss:.2f} GB with sharing counted"
        )
    finally:
        sandbox.down()


if __name__ == "__main__":
    if sys.argv[1:]:
        write_dump(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            measure_dump(Path(name))
            measure_sandbox(Path(name, "sandbox"))
