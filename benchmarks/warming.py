"""What users wait, and what nodes are paid for, under each kind of reservation. One sandbox cluster for each."""

import os
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from figures import percentiles, report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builders import bare_pod, cluster, reservation, thing
from clusters import Api, eventually
from hubs import Running

import moorage
from moorage.cli import app
from moorage.model.core.units import format_time
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

NODE_DELAY, LEAD, LENGTH = 20, 35, 70
# Seconds after the start, and how many users come then. Four fit on a node.
ARRIVALS = ((0, 30), (15, 5), (30, 5))
CLAIMANTS = {"podSelector": {"matchLabels": {"user": "yes"}}}
KINDS = {
    "Nothing": None,
    "Headroom of 12": ("Headroom", 12),
    "A floor of 10 nodes": ("Nodes", 10),
    "A Booking of 40": ("Booking", 40),
}


def measure(api: Api, hub: Api, kind: tuple[str, int] | None) -> str:
    created, bound, sizes = {}, {}, [(time.time(), 0)]
    start = int(time.time()) + LEAD + 2
    windows = [{"start": format_time(start), "end": format_time(start + LENGTH)}]

    def note_pods(pods: list[dict]) -> None:
        for pod in pods:
            if "nodeName" in pod["spec"]:
                bound.setdefault(pod["metadata"]["name"], time.time())

    with api.watching("Pod", note_pods), api.watching("Node", lambda nodes: sizes.append((time.time(), len(nodes)))):
        if kind:
            hub.create(reservation(*kind, windows=windows, leadTime=f"{LEAD}s", claimants=CLAIMANTS))
        for offset, count in ARRIVALS:
            time.sleep(max(0, start + offset - time.time()))
            names = [f"user-{offset}-{number}" for number in range(count)]
            created |= dict.fromkeys(names, time.time())
            api.create(*(bare_pod(name, labels={"user": "yes"}) for name in names))
        eventually(lambda: len(bound) == len(created))
        time.sleep(max(0, start + LENGTH - time.time()))
    sizes.append((time.time(), 0))
    minutes = sum((later[0] - earlier[0]) * earlier[1] for earlier, later in pairwise(sizes)) / 60
    waits = percentiles([bound[name] - created[name] for name in created])
    return f"{waits}; {max(size for _, size in sizes)} nodes, {minutes:.1f} node-min"


def run(kind: tuple[str, int] | None) -> str:
    declared = cluster("a", 4, 0, maxNodes=30)
    sandbox = Sandbox.up(Path("sandbox"), moorage.load(declared).targets, Settings(node_delay=NODE_DELAY))
    os.environ["KUBECONFIG"] = str(sandbox.kubeconfig)
    hub, member = (Api(sandbox.kubeconfig, name, "users") for name in ("hub", "a"))
    try:
        app(["install"], standalone_mode=False)
        hub.create(thing("Namespace", "users", api="v1", labels={"moorage.dev/fleet": "true"}))
        hub.create(declared, thing("Grant", "users", {"namespaces": ["users"]}))
        member.enter()
        controller = Running("controller", "controller")
        try:
            return measure(member, hub, kind)
        finally:
            controller.end()
    finally:
        hub.close()
        member.close()
        sandbox.down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for title, chosen in KINDS.items():
            report(f"The wait of 40 users for a node: {title}", run(chosen))
